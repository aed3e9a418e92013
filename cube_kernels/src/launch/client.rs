//! The seam on CubeCL's own runtimes.

use std::iter::repeat_n;
use std::sync::Arc;

use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments, KernelResource};

use super::{Arguments, DeviceError, Kernel, Launcher};

/// Below this, a page too many matters less than the time to avoid it.
const LARGE_PAGE_BYTES: u64 = 32 << 20;

impl Launcher for Client {
    type Buffer = Handle;

    fn properties(&self) -> &DeviceProperties {
        Client::properties(self)
    }

    fn target(&self) -> (Arc<DeviceProperties>, Arc<TargetProperties>) {
        (self.properties_shared(), self.target_properties_shared())
    }

    fn is_cuda(&self) -> bool {
        self.name() == "cuda"
    }

    fn has_relaxed_atomics(&self) -> bool {
        self.name() != "wgpu<spirv>"
    }

    fn allocate(&self, bytes: usize) -> Handle {
        // A binding holds at least one element of the widest type that a kernel reads.
        self.empty(bytes.max(16))
    }

    /// CubeCL's pages are as large as the largest buffer so far, so a small buffer that follows a large
    /// one would take a whole page more. This makes one page that holds both.
    fn expect(&self, bytes: usize) {
        if (LARGE_PAGE_BYTES..=self.properties().memory.max_page_size).contains(&(bytes as u64)) {
            drop(self.empty(bytes));
        }
    }

    fn upload(&self, bytes: &[u8]) -> Handle {
        self.create_from_slice(bytes)
    }

    fn download(&self, buffer: &Handle) -> Result<Vec<u8>, DeviceError> {
        match self.read_one(buffer.clone()) {
            Ok(bytes) => Ok(bytes.to_vec()),
            Err(error) => Err(DeviceError(error.to_string())),
        }
    }

    fn skip(&self, buffer: &Handle, bytes: usize) -> Handle {
        buffer.clone().offset_start(bytes as u64)
    }

    unsafe fn launch(&self, kernel: Kernel, [x, y, z]: [u32; 3], arguments: Arguments<'_, Handle>) {
        let bind = |buffer: &Handle| KernelResource::Buffer(buffer.clone().binding());
        let read = repeat_n(BufferIOAttr::ReadOnly, arguments.reads.iter().flatten().count());
        let written = repeat_n(BufferIOAttr::ReadWrite, arguments.writes.iter().flatten().count());
        let mut bound = KernelArguments::new();
        bound.resources.reserve_exact(read.len() + written.len());
        bound.resources.extend(arguments.buffers().map(bind));
        bound.declared_io.extend(read.chain(written));
        bound.info = arguments.info();
        let cubes = CubeCount::Static(x, y, z);
        #[cfg(feature = "cuda-runtime")]
        if kernel.is_new && self.is_cuda() {
            let kernel = super::cuda::ahead::Ahead::start(self, kernel);
            return Client::launch(self, Box::new(kernel), cubes, bound);
        }
        Client::launch(self, Box::new(kernel), cubes, bound);
    }
}
