//! From a kernel to PTX, which needs NVRTC and the CUDA headers but no GPU.

use cubecl::Compiler;
use cubecl::features::{AtomicUsage, Plane};
use cubecl::ir::{self, ElemType, FloatKind, Type};
use cubecl::prelude::*;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, register_supported_types};
use cubecl_cpp::target::Cuda;
use cudarc::nvrtc::{CompileOptions, Ptx, compile_ptx_with_opts};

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
        let mut options = CompilationOptions::default();
        options.supports_features.grid_constants = true;
        let definition = kernel.define();
        let name = definition.settings.kernel_name.clone();
        let compiled = CppCompiler::<Cuda>::default().compile(definition, &options);
        let compiled = compiled.map_err(|error| DeviceError(error.to_string()))?;
        let source = compiled.to_string();

        let toolkit = std::env::var("CUDA_PATH").unwrap_or("/usr/local/cuda".into());
        let options = CompileOptions {
            include_paths: vec![format!("{toolkit}/include/cccl"), format!("{toolkit}/include")],
            options: vec![format!("--gpu-architecture=sm_{}", self.architecture)],
            ..Default::default()
        };
        let ptx = compile_ptx_with_opts(&source, options).map_err(|error| {
            DeviceError(format!("NVRTC, with the headers under CUDA_PATH={toolkit}: {error}"))
        })?;
        Ok(CudaProgram { name, source, ptx, shared_bytes: compiled.shared_memory_size })
    }
}
