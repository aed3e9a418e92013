//! A memory pool of our own. CUDA's default one returns its pages at every sync, and mapping a grid
//! again takes longer than transforming it.

use std::sync::Arc;

use cudarc::driver::result::mem_pool;
use cudarc::driver::sys::{self, CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream};

use crate::DeviceError;

/// The share of the device's memory that the pool keeps when it is not in use.
const KEPT_SHARE: u64 = 16;

pub(super) struct Pool(sys::CUmemoryPool);

// SAFETY: the handle is never destroyed, and the driver serves it on any thread.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    pub fn new(context: &CudaContext) -> Result<Self, DeviceError> {
        if !context.has_async_alloc() {
            return Err(DeviceError("expected a driver with CUDA memory pools".into()));
        }
        context.bind_to_thread()?;
        let mut kept = context.total_mem()? as u64 / KEPT_SHARE;
        // SAFETY: zero is the default of every field, and the attribute is a `u64`.
        unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            // Its fields' names differ between CUDA releases, and their layout does not.
            let location =
                [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, context.cu_device()];
            properties.location = std::mem::transmute::<[i32; 2], sys::CUmemLocation>(location);
            let pool = mem_pool::create(&properties)?;
            mem_pool::set_attribute(
                pool,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut kept).cast(),
            )?;
            Ok(Self(pool))
        }
    }

    pub fn allocate<T>(
        &self,
        stream: &Arc<CudaStream>,
        len: usize,
    ) -> Result<CudaSlice<T>, DeviceError> {
        stream.context().bind_to_thread()?;
        // SAFETY: the slice is the only owner of the new memory, and frees it on the same stream.
        unsafe {
            let address =
                mem_pool::alloc_async(self.0, (len * size_of::<T>()).max(16), stream.cu_stream())?;
            Ok(stream.upgrade_device_ptr(address, len))
        }
    }
}
