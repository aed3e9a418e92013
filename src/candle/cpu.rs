//! The CPU engine on candle's host memory.

use candle_core::{DType, Storage, Tensor, WithDType};

use crate::tensor::{Request, Shared, Task};
use crate::{Real, Result};

pub(super) fn plan(request: Request<'_>, dtype: DType, clouds: &[Tensor]) -> Result<Shared> {
    match dtype {
        DType::F32 => with_reals::<f32, _>(clouds, |clouds| request.on_cpu(clouds))?,
        _ => with_reals::<f64, _>(clouds, |clouds| request.on_cpu(clouds))?,
    }
}

pub(super) fn run(task: &Task, inputs: &[Tensor]) -> Result<Storage> {
    fn run<T: Real + WithDType>(task: &Task, inputs: &[Tensor]) -> Result<Storage> {
        let output = with_reals::<T, _>(inputs, |inputs| task.run_on_cpu(inputs))?;
        Ok(Storage::Cpu(T::to_cpu_storage_owned(output)))
    }
    match inputs[0].dtype() {
        DType::F32 => run::<f32>(task, inputs),
        _ => run::<f64>(task, inputs),
    }
}

/// Calls `work` on the tensors' elements in order, which are copied only if they do not lie so.
fn with_reals<T: WithDType, R>(tensors: &[Tensor], work: impl FnOnce(&[&[T]]) -> R) -> Result<R> {
    let dense = tensors.iter().map(Tensor::contiguous).collect::<Result<Vec<_>, _>>()?;
    let held: Vec<_> = dense.iter().map(Tensor::storage_and_layout).collect();
    let mut reals = Vec::new();
    for (storage, layout) in &held {
        let Storage::Cpu(storage) = &**storage else { unreachable!("devices have been checked") };
        reals.push(match layout.shape().elem_count() {
            0 => &[],
            len => &storage.as_slice::<T>()?[layout.start_offset()..][..len],
        });
    }
    Ok(work(&reals))
}
