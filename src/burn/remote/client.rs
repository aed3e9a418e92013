//! Sends plans and tasks to a server.

use std::any::Any;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use burn::backend::ir::{CustomOpIr, TensorIr};
use burn::backend::{
    BackendTensor, DispatchDevice, DispatchKindConversion, DispatchTensor, Remote, RemoteDevice,
    TensorMetadata,
};
use burn::remote::CustomOpClient;
use burn::tensor::{DType, Device, Shape, Tensor};
use serde::de::DeserializeOwned;

use super::protocol::{ANSWER_LEN, Message, OP, Outline, Refusal, from_answer};
use crate::error::bounded;
use crate::plan::{Call, Signature};
use crate::tensor::{AnyPipeline, Batch, Request, Shared, Task};
use crate::{Error, Result};

/// How many plans the server of a remote `device` holds, for all its clients. This waits for the
/// ops that the calling thread has queued, and fails if the server is lost or lacks this crate's ops.
pub fn plans_held(device: &Device) -> Result<usize> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Remote(remote) => {
            // Fusion may reorder ops that share no tensor.
            device.sync().map_err(lost)?;
            ask(remote, &Message::Count, Vec::new())
        }
        _ => {
            let (expected, found) = ("on a remote server".into(), format!("{device:?}"));
            Err(Error::Device { what: "plans held", expected, found })
        }
    }
}

/// Stands for a pipeline on the server, and releases it when dropped.
struct Proxy {
    device: RemoteDevice,
    number: u64,
    outline: Outline,
    tasks: AtomicU64,
}

impl Proxy {
    fn of(plan: &Shared) -> &Self {
        let pipeline: &dyn Any = &*plan.pipeline;
        pipeline.downcast_ref().expect("devices have been checked")
    }
}

impl AnyPipeline for Proxy {
    fn signature(&self) -> &Signature {
        &self.outline.signature
    }

    fn output_len(&self, call: Call, vectors: usize) -> Result<usize> {
        let len = self.signature().len(call.sides()[1]);
        bounded("values in the output", &[vectors, len], self.outline.output_limit)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // Sending may run queued ops, and a second panic would abort. The session's end frees the plan.
        if !std::thread::panicking() {
            let message = Message::Release { plan: self.number, tasks: *self.tasks.get_mut() };
            send(&self.device, &message, Vec::new(), [1].into(), DType::F32);
        }
    }
}

/// The device of a tensor that has autodiff off, if it is remote.
pub(in crate::burn) fn device_of(tensor: &DispatchTensor) -> Option<RemoteDevice> {
    match tensor.device() {
        DispatchDevice::Remote(device) => Some(device),
        _ => None,
    }
}

/// Plans for the dtype of `model`.
pub(in crate::burn) fn plan(
    device: &RemoteDevice,
    Request { job, clouds, previous }: Request<'_>,
    model: DispatchTensor,
    coordinates: Vec<DispatchTensor>,
) -> Result<Shared> {
    static PLANS: AtomicU64 = AtomicU64::new(0);
    let number = PLANS.fetch_add(1, Relaxed);
    let previous = previous.map(|previous| Proxy::of(previous).number);
    let message =
        Message::Plan { plan: number, job: job.clone(), clouds: clouds.clone(), previous };
    let inputs = [model].into_iter().chain(coordinates).collect();
    let outline = ask::<Result<Outline, Refusal>>(device, &message, inputs)??;
    let fuses_gradient = outline.fuses_gradient;
    let proxy = Proxy { device: device.clone(), number, outline, tasks: AtomicU64::new(0) };
    Ok(Shared { job, clouds, pipeline: Box::new(proxy), fuses_gradient })
}

pub(in crate::burn) fn run(
    device: &RemoteDevice,
    Task { work, shape }: Task,
    inputs: Vec<DispatchTensor>,
) -> DispatchTensor {
    let work = work.map_batch(|Batch { plan, vectors }| {
        let proxy = Proxy::of(&plan);
        proxy.tasks.fetch_add(1, Relaxed);
        (proxy.number, vectors)
    });
    let dtype = inputs[0].dtype();
    send(device, &Message::Run(work), inputs, shape.into(), dtype)
}

/// Waits for the answer to `message`.
fn ask<V: DeserializeOwned>(
    device: &RemoteDevice,
    message: &Message,
    inputs: Vec<DispatchTensor>,
) -> Result<V> {
    let answer = send(device, message, inputs, [ANSWER_LEN].into(), DType::F32);
    from_answer(&Tensor::<1>::from_dispatch(answer).try_into_data().map_err(lost)?)
}

fn lost(error: impl Display) -> Error {
    Error::Failed(format!("the remote server is lost, or lacks the ops of {OP}: {error}"))
}

/// Queues an op whose output has `shape` and `dtype`. Burn's fusion panics over an op with no tensors,
/// so every message has one.
fn send(
    device: &RemoteDevice,
    message: &Message,
    inputs: Vec<DispatchTensor>,
    shape: Shape,
    dtype: DType,
) -> DispatchTensor {
    let client = CustomOpClient::new(device);
    let describe = |input| {
        let input = Tensor::<1>::from_dispatch(input).try_into_primitive::<Remote>();
        input.expect("the device is remote").into_ir()
    };
    let inputs = Vec::from_iter(inputs.into_iter().map(describe));
    let output = TensorIr::uninit(client.create_empty_handle(), shape, dtype);
    let op = CustomOpIr::with_scalars(OP, &inputs, &[output], message.to_scalars());
    DispatchTensor::from_backend(BackendTensor::<Remote>::Float(client.register(op).remove(0)))
}
