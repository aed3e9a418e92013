//! Runs a client's plans and tasks on the server's own devices.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use burn::backend::ir::BackendIr;
use burn::backend::{BackendTensor, DispatchDevice, DispatchKindConversion, DispatchTensor, Flex};
use burn::server::{CustomOpIr, HandleContainer, RemoteServer};
use burn::tensor::{Device, FloatDType};

use super::protocol::{Message, OP, Outline, Refusal, to_answer};
use crate::burn::checks::check_dtype;
use crate::burn::{AnyTensor, ops};
use crate::engine::Direction::{self, Adjoint, Forward};
use crate::plan::{CloudShape, Job};
use crate::tensor::{Batch, DynTensor, Request, Shared, Task};
use crate::{Error, Result};

/// Burn's server for `devices`, with this crate's ops registered. Add an authorizer or ops of your
/// own, and then serve it on one of Burn's transports.
///
/// The devices are all Flex or all GPUs. A client's word is taken for the sizes of its tensors, which
/// kernels do not check again, so serve only clients that you trust.
pub fn server(devices: impl IntoIterator<Item = Device>) -> RemoteServer {
    let devices = Vec::from_iter(devices.into_iter().map(Device::without_autodiff));
    let with_ops = match devices.first().map(Device::as_dispatch) {
        Some(DispatchDevice::Flex(_)) => with_ops::<Flex>,
        #[cfg(feature = "gpu")]
        Some(DispatchDevice::Cube(_)) => with_ops::<burn_cubecl::Cube>,
        // Burn refuses to serve these, and says why.
        _ => with_ops::<Flex>,
    };
    with_ops(RemoteServer::new(devices))
}

fn with_ops<B: BackendIr>(server: RemoteServer) -> RemoteServer
where
    DispatchTensor: DispatchKindConversion<B>,
{
    thread_local! {
        /// Burn gives each session a thread, so a client's plans are its own, and go when it does.
        static SESSION: RefCell<Session> = RefCell::default();
    }
    let census = Census::default();
    server.with_custom_op::<B, _>(OP, move |handles, op, device| {
        SESSION.with_borrow_mut(|session| session.handle::<B>(&census, handles, op, device));
    })
}

/// Each plan of a server holds a clone, so that the references count them.
type Census = Arc<()>;

#[derive(Default)]
struct Session {
    plans: HashMap<u64, Held>,
}

struct Held {
    plan: Arc<Shared>,
    tasks_run: u64,
    /// Known once the client has dropped the plan.
    tasks_in_all: Option<u64>,
    _census: Census,
}

impl Session {
    /// Panics on what no client of this version sends, and Burn then closes the session.
    fn handle<B: BackendIr>(
        &mut self,
        census: &Census,
        handles: &mut HandleContainer<B::Handle>,
        op: &CustomOpIr,
        device: &B::Device,
    ) where
        DispatchTensor: DispatchKindConversion<B>,
    {
        let inputs = op.inputs.iter().map(|input| handles.get_float_tensor::<B>(input));
        let inputs = inputs.map(BackendTensor::<B>::Float).map(DispatchTensor::from_backend);
        let inputs = Vec::from_iter(inputs);
        let output = match Message::from_scalars(&op.scalars).expect("the op has a message") {
            Message::Plan { plan, job, clouds, previous } => {
                let outline = self.build(job, clouds, previous, inputs).map(|built| {
                    let outline = outline(&built);
                    self.plans.insert(plan, Held::new(built, census));
                    outline
                });
                B::float_from_data(to_answer(&outline.map_err(Refusal::from)), device)
            }
            Message::Run(work) => {
                let work = work.map_batch(|(plan, vectors)| Batch {
                    plan: self.update(plan, |held| held.tasks_run += 1),
                    vectors,
                });
                let output = ops::run(Task { work, shape: op.outputs[0].shape.to_vec() }, inputs);
                DispatchTensor::try_into_backend(output).expect("it stays on its device").float()
            }
            Message::Release { plan, tasks } => {
                self.update(plan, |held| held.tasks_in_all = Some(tasks));
                B::float_empty(op.outputs[0].shape.clone(), device, FloatDType::F32)
            }
            Message::Count => {
                B::float_from_data(to_answer(&(Arc::strong_count(census) - 1)), device)
            }
        };
        handles.register_float_tensor::<B>(&op.outputs[0].id, output);
    }

    fn build(
        &self,
        job: Job,
        clouds: Vec<CloudShape>,
        previous: Option<u64>,
        mut inputs: Vec<DispatchTensor>,
    ) -> Result<Shared> {
        let model = inputs.remove(0);
        check_dtype(if clouds.is_empty() { "values" } else { "points" }, &model)?;
        let previous = previous.map(|previous| &*self.plans[&previous].plan);
        let coordinates = inputs.into_iter().map(AnyTensor).collect();
        AnyTensor(model).plan(Request { job, clouds, previous }, coordinates)
    }

    /// The plan, which the session lets go if `change` leaves it with no task to come.
    fn update(&mut self, number: u64, change: impl FnOnce(&mut Held)) -> Arc<Shared> {
        let held = self.plans.get_mut(&number).expect("the client has made this plan");
        change(held);
        let plan = held.plan.clone();
        if held.tasks_in_all == Some(held.tasks_run) {
            self.plans.remove(&number);
        }
        plan
    }
}

impl Held {
    fn new(plan: Shared, census: &Census) -> Self {
        Self { plan: Arc::new(plan), tasks_run: 0, tasks_in_all: None, _census: census.clone() }
    }
}

fn outline(plan: &Shared) -> Outline {
    // An engine names its limit when it refuses. Only a plan with two empty sides never does.
    let limit = |direction: Direction| match plan.pipeline.output_len(direction.into(), usize::MAX)
    {
        Err(Error::TooLarge { limit, .. }) => Some(limit as usize),
        _ => None,
    };
    Outline {
        signature: plan.pipeline.signature().clone(),
        output_limit: [Forward, Adjoint].into_iter().find_map(limit).unwrap_or(0),
        fuses_gradient: plan.fuses_gradient,
    }
}
