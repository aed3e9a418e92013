//! The seam on CubeCL's own runtimes.

use std::sync::Arc;

use cubecl::InfoBuilder;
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
        let mut bound = KernelArguments::new();
        let mut info = InfoBuilder::default();
        let groups = [
            (arguments.reads, BufferIOAttr::ReadOnly),
            (arguments.writes, BufferIOAttr::ReadWrite),
        ];
        for (buffers, access) in groups {
            for &buffer in buffers {
                // No kernel asks a slice for its length, but the layout has a place for it.
                info.metadata.register_buffer(u32::MAX.into(), AddressType::U32);
                bound.resources.push(KernelResource::Buffer(buffer.clone().binding()));
                bound.declared_io.push(access);
            }
        }
        for &scalar in arguments.scalars {
            info.scalars.push_raw(&scalar.to_le_bytes(), ElemType::Index);
        }
        bound.info = info.finish(AddressType::U32);
        Client::launch(self, kernel, CubeCount::Static(x, y, z), bound);
    }
}
