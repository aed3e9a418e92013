//! Generates every kernel as CUDA, HIP and Metal with no GPU, and compiles the first two. With
//! `CUBE_NUFFT_DUMP` set to a folder, the sources are kept there.

mod offline;

use std::ffi::CString;
use std::ptr::null_mut;

use cube_nufft_kernels::Precision::{F32, F64};
use cube_nufft_kernels::cuda::CudaModel;
use cubecl::Compiler;
use cubecl::prelude::CubeKernel;
use cubecl_cpp::MslCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};
use cubecl_cpp::target::Hip;
use cubecl_hip_sys as hip;

use offline::every_kernel;

const HOPPER: CudaModel = CudaModel {
    architecture: 90,
    processors: 132,
    shared_bytes: 227 << 10,
    memory_bytes: 80 << 30,
};

fn keep(kernel: &dyn CubeKernel, extension: &str, source: &str) {
    if let Some(folder) = std::env::var_os("CUBE_NUFFT_DUMP") {
        let name = format!("{}.{extension}", kernel.define().settings.kernel_name);
        let commented = format!("// {:?}\n{source}", kernel.id());
        std::fs::write(std::path::Path::new(&folder).join(name), commented).unwrap();
    }
}

#[test]
fn every_kernel_compiles_as_cuda() {
    for kernel in every_kernel(HOPPER.properties(), true, &[F32, F64]) {
        let program = HOPPER.compile(&*kernel).unwrap();
        keep(&*kernel, "cu", &program.source);
        assert!(program.ptx.to_src().contains(&program.name));
        assert!(program.shared_bytes <= HOPPER.shared_bytes);
    }
}

/// Or NVRTC would not find them in its cache.
#[test]
fn cuda_sources_repeat() {
    for kernel in every_kernel(HOPPER.properties(), true, &[F32]) {
        let [first, second] = [(); 2].map(|()| HOPPER.compile(&*kernel).unwrap().source);
        assert!(first == second, "{}", kernel.name());
    }
}

/// The size of the code object, or the compiler's log.
fn hiprtc(source: &str) -> Result<usize, String> {
    let source = CString::new(source).unwrap();
    let mut options =
        [c"--std=c++17", c"-O3", c"--offload-arch=gfx90a"].map(|option| option.as_ptr());
    let (mut program, mut size) = (null_mut(), 0);
    // SAFETY: every string ends in a zero and outlives its call, and the log has the size it asks for.
    unsafe {
        let name = c"kernel".as_ptr();
        hip::hiprtcCreateProgram(&mut program, source.as_ptr(), name, 0, null_mut(), null_mut());
        let result = if hip::hiprtcCompileProgram(program, 3, options.as_mut_ptr()) == 0 {
            hip::hiprtcGetCodeSize(program, &mut size);
            Ok(size)
        } else {
            hip::hiprtcGetProgramLogSize(program, &mut size);
            let mut log = vec![0u8; size + 1];
            hip::hiprtcGetProgramLog(program, log.as_mut_ptr().cast());
            Err(String::from_utf8_lossy(&log).into_owned())
        };
        hip::hiprtcDestroyProgram(&mut program);
        result
    }
}

#[test]
fn every_kernel_compiles_as_hip() {
    let mut properties = CudaModel { shared_bytes: 64 << 10, ..HOPPER }.properties();
    (properties.hardware.plane_size_min, properties.hardware.plane_size_max) = (64, 64);
    let options = CompilationOptions { warp_size: 64, ..Default::default() };
    for kernel in every_kernel(properties, false, &[F32, F64]) {
        let compiled = CppCompiler::<Hip>::default().compile(kernel.define(), &options).unwrap();
        keep(&*kernel, "hip", &compiled.to_string());
        assert!(compiled.shared_memory_size <= 64 << 10);
        let size = hiprtc(&compiled.to_string());
        assert!(size.unwrap_or_else(|log| panic!("{}: {log}", kernel.name())) > 0);
    }
}

/// Metal's compiler exists on Apple's systems only.
#[test]
fn every_kernel_generates_metal_without_f64() {
    let properties = CudaModel { shared_bytes: 32 << 10, ..HOPPER }.properties();
    for kernel in every_kernel(properties, false, &[F32]) {
        let compiled =
            MslCompiler::default().compile(kernel.define(), &Default::default()).unwrap();
        let source = compiled.to_string();
        keep(&*kernel, "metal", &source);
        assert!(compiled.shared_memory_size <= 32 << 10);
        assert!(source.contains("[[kernel]]") && !source.contains("double"), "{}", kernel.name());
    }
}
