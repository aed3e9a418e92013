//! The GPU engine on candle's CUDA memory and stream.

use candle_core::cuda::cudarc::driver::{DevicePtr, DevicePtrMut};
use candle_core::cuda::{CudaDType, CudaStorageSlice};
use candle_core::{CudaDevice, CudaStorage, DType, Storage, Tensor};
use cube_nufft_kernels::cuda::{CudaBuffer, CudaLauncher};

use crate::Result;
use crate::engine::gpu::{Gpu, Rows};
use crate::tensor::{Request, Shared, Task};

pub(super) fn plan(
    request: Request<'_>,
    device: &CudaDevice,
    dtype: DType,
    clouds: &[Tensor],
) -> Result<Shared> {
    let launcher = CudaLauncher::new(device.cuda_stream())?;
    let engine = Gpu::new(launcher.clone(), dtype == DType::F64);
    with_rows(device, clouds, |clouds| launcher.checked(|| request.on_gpu(engine, clouds)))??
}

pub(super) fn run(task: &Task, device: &CudaDevice, inputs: &[Tensor]) -> Result<Storage> {
    fn run<T: CudaDType>(task: &Task, device: &CudaDevice, inputs: &[Tensor]) -> Result<Storage> {
        let stream = device.cuda_stream();
        let launcher = CudaLauncher::new(stream.clone())?;
        let engine = Gpu::new(launcher.clone(), size_of::<T>() == 8);
        let mut output = launcher.allocate_slice::<T>(task.shape.iter().product())?;
        let (address, written) = output.device_ptr_mut(&stream);
        // SAFETY: the slice is freed on this stream, after the launches.
        let target = unsafe { CudaBuffer::borrowed(address) };
        with_rows(device, inputs, |inputs| {
            launcher.checked(|| task.run_on_gpu(&engine, inputs, target))
        })??;
        drop(written);
        Ok(Storage::Cuda(CudaStorage::wrap_cuda_slice(output, device.clone())))
    }
    match inputs[0].dtype() {
        DType::F32 => run::<f32>(task, device, inputs),
        _ => run::<f64>(task, device, inputs),
    }
}

/// Calls `work` on the tensors' rows, which are copied only if they are not dense, or do not start
/// where a complex value may.
fn with_rows<R>(
    device: &CudaDevice,
    tensors: &[Tensor],
    work: impl FnOnce(&[Rows<CudaBuffer>]) -> R,
) -> Result<R> {
    let dense = |tensor: &Tensor| match tensor.layout().contiguous_offsets() {
        _ if tensor.elem_count() == 0 => Ok(tensor.clone()),
        Some((start, _)) if start.is_multiple_of(2) => Ok(tensor.clone()),
        _ => tensor.force_contiguous(),
    };
    let dense = tensors.iter().map(dense).collect::<Result<Vec<_>, _>>()?;
    let held: Vec<_> = dense.iter().map(Tensor::storage_and_layout).collect();
    let stream = device.cuda_stream();
    // Dropping these tells cudarc that the launches before have read the tensors.
    let mut reads = Vec::new();
    let mut rows = Vec::new();
    for (storage, layout) in &held {
        let Storage::Cuda(storage) = &**storage else { unreachable!("devices have been checked") };
        let ((address, read), bytes) = match &storage.slice {
            CudaStorageSlice::F32(slice) => (slice.device_ptr(&stream), 4),
            CudaStorageSlice::F64(slice) => (slice.device_ptr(&stream), 8),
            _ => unreachable!("dtypes have been checked"),
        };
        // SAFETY: candle frees the tensor on this stream, after the launches.
        let buffer =
            unsafe { CudaBuffer::borrowed(address + bytes * layout.start_offset() as u64) };
        rows.push(Rows { buffer, stride: layout.dims()[layout.dims().len() - 1] });
        reads.push(read);
    }
    Ok(work(&rows))
}
