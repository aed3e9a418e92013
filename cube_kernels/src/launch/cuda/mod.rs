//! The seam on a CUDA stream and on memory that belong to another library, with no CubeCL runtime.

#[cfg(feature = "cuda-runtime")]
pub(super) mod ahead;
mod compile;
#[cfg(feature = "cuda-runtime")]
mod exit;
mod pool;
mod repeatable;

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use cubecl::prelude::*;
use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, DevicePtr, DriverError, result,
};

pub use compile::{CudaModel, CudaProgram};
use pool::Pool;

use super::{Arguments, DeviceError, Kernel, Launcher};

impl From<DriverError> for DeviceError {
    fn from(error: DriverError) -> Self {
        Self(error.to_string())
    }
}

/// What all streams of one GPU share, for as long as the process runs.
struct Gpu {
    model: CudaModel,
    properties: Arc<DeviceProperties>,
    target: Arc<TargetProperties>,
    pool: Pool,
    kernels: RwLock<HashMap<KernelId, Arc<Loaded>>>,
}

struct Loaded {
    function: CudaFunction,
    shared_bytes: u32,
}

impl Gpu {
    fn of(context: &Arc<CudaContext>) -> Result<Arc<Self>, DeviceError> {
        static GPUS: Mutex<Vec<(usize, Arc<Gpu>)>> = Mutex::new(Vec::new());
        let mut gpus = GPUS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, gpu)) = gpus.iter().find(|(ordinal, _)| *ordinal == context.ordinal()) {
            return Ok(gpu.clone());
        }
        let shared_bytes = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        let model = CudaModel {
            architecture: compile::architecture(context)?,
            processors: context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
            shared_bytes: context.attribute(shared_bytes)? as usize,
            memory_bytes: context.total_mem()? as u64,
        };
        if model.architecture < 70 {
            let (major, minor) = (model.architecture / 10, model.architecture % 10);
            let found = format!("expected compute capability 7.0 or more, got {major}.{minor}");
            return Err(DeviceError(found));
        }
        let gpu = Arc::new(Self {
            model,
            properties: Arc::new(model.properties()),
            target: Arc::default(),
            pool: Pool::new(context)?,
            kernels: RwLock::default(),
        });
        gpus.push((context.ordinal(), gpu.clone()));
        Ok(gpu)
    }

    fn load(
        &self,
        context: &Arc<CudaContext>,
        id: &KernelId,
        kernel: &dyn CubeKernel,
    ) -> Result<Arc<Loaded>, DeviceError> {
        if let Some(loaded) = self.kernels.read().unwrap_or_else(PoisonError::into_inner).get(id) {
            return Ok(loaded.clone());
        }
        let CudaProgram { name, ptx, shared_bytes, .. } = self.model.compile(kernel)?;
        let function = context.load_module(ptx)?.load_function(&name)?;
        function
            .set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes as i32)?;
        let loaded = Arc::new(Loaded { function, shared_bytes: shared_bytes as u32 });
        // Another thread may have launched its own copy by now, which must then stay loaded.
        let mut kernels = self.kernels.write().unwrap_or_else(PoisonError::into_inner);
        Ok(kernels.entry(id.clone()).or_insert(loaded).clone())
    }
}

/// Memory on a CUDA device.
#[derive(Clone, Default)]
pub struct CudaBuffer {
    address: u64,
    /// None if the memory is borrowed, or could not be had.
    owner: Option<Arc<CudaSlice<u8>>>,
}

impl CudaBuffer {
    /// Memory that someone else owns.
    ///
    /// # Safety
    /// It must stay allocated, in the order of the launcher's stream, until its last launch has run.
    pub unsafe fn borrowed(address: u64) -> Self {
        Self { address, owner: None }
    }
}

thread_local! {
    /// The first failure within [`CudaLauncher::checked`]. Calls after it do nothing.
    static FAILURE: RefCell<Option<DeviceError>> = const { RefCell::new(None) };
}

/// Launches on a cudarc stream. It may only be used within [`Self::checked`].
#[derive(Clone)]
pub struct CudaLauncher {
    stream: Arc<CudaStream>,
    gpu: Arc<Gpu>,
}

impl CudaLauncher {
    /// A launcher on `stream`. Launchers on one GPU share their compiled kernels.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, DeviceError> {
        Ok(Self { gpu: Gpu::of(stream.context())?, stream })
    }

    /// Runs `work`, and reports the first allocation, compilation or launch of it that failed.
    pub fn checked<T>(&self, work: impl FnOnce() -> T) -> Result<T, DeviceError> {
        self.stream.context().bind_to_thread()?;
        FAILURE.set(None);
        let result = work();
        FAILURE.take().map_or(Ok(result), Err)
    }

    /// Uninitialised memory that the caller may hand on to the stream's owner.
    pub fn allocate_slice<T>(&self, len: usize) -> Result<CudaSlice<T>, DeviceError> {
        self.gpu.pool.allocate(&self.stream, len)
    }

    fn attempt<T: Default>(&self, call: impl FnOnce() -> Result<T, DeviceError>) -> T {
        if FAILURE.with_borrow(Option::is_some) {
            return T::default();
        }
        call().unwrap_or_else(|error| {
            FAILURE.set(Some(error));
            T::default()
        })
    }

    fn own(&self, slice: CudaSlice<u8>) -> CudaBuffer {
        let address = slice.device_ptr(&self.stream).0;
        CudaBuffer { address, owner: Some(Arc::new(slice)) }
    }
}

impl Launcher for CudaLauncher {
    type Buffer = CudaBuffer;

    fn properties(&self) -> &DeviceProperties {
        &self.gpu.properties
    }

    fn target(&self) -> (Arc<DeviceProperties>, Arc<TargetProperties>) {
        (self.gpu.properties.clone(), self.gpu.target.clone())
    }

    fn is_cuda(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> CudaBuffer {
        self.attempt(|| Ok(self.own(self.allocate_slice(bytes)?)))
    }

    fn upload(&self, bytes: &[u8]) -> CudaBuffer {
        self.attempt(|| {
            let mut slice = self.allocate_slice(bytes.len())?;
            self.stream.memcpy_htod(bytes, &mut slice)?;
            Ok(self.own(slice))
        })
    }

    fn download(&self, buffer: &CudaBuffer) -> Result<Vec<u8>, DeviceError> {
        if let Some(failure) = FAILURE.with_borrow(Clone::clone) {
            return Err(failure);
        }
        let bytes = self.stream.clone_dtoh(&**buffer.owner.as_ref().expect("we allocated it"))?;
        self.stream.synchronize()?;
        Ok(bytes)
    }

    fn skip(&self, buffer: &CudaBuffer, bytes: usize) -> CudaBuffer {
        CudaBuffer { address: buffer.address + bytes as u64, owner: buffer.owner.clone() }
    }

    unsafe fn launch(&self, kernel: Kernel, cubes: [u32; 3], arguments: Arguments<'_, CudaBuffer>) {
        self.attempt(|| {
            let id = kernel.id();
            let loaded = self.gpu.load(self.stream.context(), &id, &kernel)?;
            let info = arguments.info();
            let addresses = arguments.buffers().map(|buffer| &raw const buffer.address);
            let mut parameters: Vec<*mut c_void> =
                addresses.chain([info.data.as_ptr()]).map(|at| at.cast_mut().cast()).collect();
            let (function, stream) = (loaded.function.cu_function(), self.stream.cu_stream());
            let units = (id.cube_dim.x, id.cube_dim.y, id.cube_dim.z);
            let shared = loaded.shared_bytes;
            // SAFETY: a kernel takes its buffers' addresses and then `info` by value, all of which
            // the driver copies now. The caller vouches for what it does with them.
            unsafe {
                result::launch_kernel(
                    function,
                    cubes.into(),
                    units,
                    shared,
                    stream,
                    &mut parameters,
                )?;
            }
            Ok(())
        });
    }
}
