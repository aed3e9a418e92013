//! From a kernel to PTX, which needs NVRTC and the CUDA headers but no GPU.

use std::path::Path;

use cubecl::Compiler;
use cubecl::features::{AtomicUsage, Plane};
use cubecl::ir::{self, ElemType, FloatKind, Type};
use cubecl::prelude::*;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, register_supported_types};
use cubecl_cpp::target::Cuda;
use cudarc::driver::CudaContext;
use cudarc::nvrtc::{CompileOptions, Ptx, compile_ptx_with_opts};

use super::repeatable;
use crate::DeviceError;

/// What differs between NVIDIA GPUs, from compute capability 7.0 on.
#[derive(Clone, Copy, Debug)]
pub struct CudaModel {
    /// The compute capability times ten.
    pub architecture: u32,
    /// How many streaming multiprocessors it has.
    pub processors: u32,
    /// The most shared memory that a cube may opt in to.
    pub shared_bytes: usize,
    /// All of its memory.
    pub memory_bytes: u64,
}

/// A compiled kernel.
pub struct CudaProgram {
    /// Its entry point.
    pub name: String,
    /// Its CUDA C++.
    pub source: String,
    /// What NVRTC made of that.
    pub ptx: Ptx,
    /// The dynamic shared memory that it needs.
    pub shared_bytes: usize,
}

impl CudaModel {
    /// The limits and features that CubeCL's own runtime would report, as far as our kernels ask.
    pub fn properties(&self) -> DeviceProperties {
        let hardware = ir::HardwareProperties {
            load_width: 128,
            vector_register_count: None,
            plane_size_min: 32,
            plane_size_max: 32,
            max_bindings: 1024,
            max_shared_memory_size: self.shared_bytes,
            max_cube_count: (i32::MAX as u32, 65535, 65535),
            max_units_per_cube: 1024,
            max_cube_dim: (1024, 1024, 64),
            num_streaming_multiprocessors: Some(self.processors),
            num_tensor_cores: None,
            min_tensor_cores_dim: None,
            num_cpu_cores: None,
            last_level_cache_size: None,
            max_vector_size: usize::MAX,
            cube_mma_reserved_shared_memory: 0,
        };
        let memory = ir::MemoryDeviceProperties::new(self.memory_bytes, 512);
        let timing = cubecl::profile::TimingMethod::Device;
        let mut properties =
            DeviceProperties::new(Default::default(), memory, hardware, timing, Default::default());
        properties.identity.fingerprint = format!("ptx_sm{}", self.architecture);
        register_supported_types(&mut properties);
        let atomic = Type::atomic(ElemType::Float(FloatKind::F64));
        properties.register_atomic_type_usage(atomic, AtomicUsage::Add);
        properties.features.plane.insert(Plane::Ops);
        properties
    }

    /// Compiles `kernel`, with the headers under `CUDA_PATH` or else `/usr/local/cuda`.
    pub fn compile(&self, kernel: &dyn CubeKernel) -> Result<CudaProgram, DeviceError> {
        let toolkit = std::env::var_os("CUDA_PATH").unwrap_or("/usr/local/cuda".into());
        CudaProgram::new(kernel, self.architecture, toolkit.as_ref())
    }
}

/// As [`CudaModel::architecture`].
pub(super) fn architecture(context: &CudaContext) -> Result<u32, DeviceError> {
    let (major, minor) = context.compute_capability()?;
    Ok((10 * major + minor) as u32)
}

impl CudaProgram {
    /// The source and the options are those of CubeCL's runtime to the letter, as they are NVRTC's key to its cache.
    pub(super) fn new(
        kernel: &dyn CubeKernel,
        architecture: u32,
        toolkit: &Path,
    ) -> Result<Self, DeviceError> {
        let mut options = CompilationOptions::default();
        options.supports_features.grid_constants = true;
        let definition = repeatable::define(kernel);
        let name = definition.settings.kernel_name.clone();
        let compiled = CppCompiler::<Cuda>::default().compile(definition, &options);
        let compiled = compiled.map_err(|error| DeviceError(error.to_string()))?;
        let source = compiled.to_string();

        let suffix = if architecture >= 90 { "a" } else { "" };
        let headers = toolkit.join("include");
        let include = |path: &Path| format!("--include-path={}", path.display());
        let mut options = vec![
            format!("--gpu-architecture=sm_{architecture}{suffix}"),
            include(&headers),
            "-lineinfo".into(),
        ];
        options.extend(
            Some(headers.join("cccl")).filter(|path| path.exists()).as_deref().map(include),
        );
        let options = CompileOptions { options, ..Default::default() };
        let ptx = compile_ptx_with_opts(&source, options).map_err(|error| {
            DeviceError(format!(
                "NVRTC, with the headers under CUDA_PATH={}: {error}",
                toolkit.display()
            ))
        })?;
        Ok(Self { name, source, ptx, shared_bytes: compiled.shared_memory_size })
    }
}
