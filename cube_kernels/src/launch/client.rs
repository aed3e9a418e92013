//! The seam on CubeCL's own runtimes.

use std::iter::repeat_n;
use std::sync::Arc;

use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments, KernelResource};

use super::{Arguments, DeviceError, Launcher};

impl Launcher for Client {
    type Buffer = Handle;

    fn properties(&self) -> Arc<DeviceProperties> {
        self.properties_shared()
    }

    fn target(&self) -> Arc<TargetProperties> {
        self.target_properties_shared()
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

    unsafe fn launch(
        &self,
        kernel: Box<dyn CubeKernel>,
        [x, y, z]: [u32; 3],
        arguments: Arguments<'_, Handle>,
    ) {
        let Arguments { reads, writes, .. } = arguments;
        let bind = |&buffer: &&Handle| KernelResource::Buffer(buffer.clone().binding());
        let read = repeat_n(BufferIOAttr::ReadOnly, reads.len());
        let mut bound = KernelArguments::new();
        bound.resources.extend(reads.iter().chain(writes).map(bind));
        bound.declared_io.extend(read.chain(repeat_n(BufferIOAttr::ReadWrite, writes.len())));
        bound.info = arguments.info();
        Client::launch(self, kernel, CubeCount::Static(x, y, z), bound);
    }
}
