//! A pipeline with its point arrays, as a differentiable function behind checks of its arguments.

use std::fmt;
use std::iter::zip;
use std::sync::{Arc, Mutex, PoisonError};

use super::gradient::by_points;
use super::task::{Batch, Fields, Request, Shared, Task, Work};
use super::{DynTensor, Parent};
use crate::engine::{Direction, MAX_INDEXED};
use crate::error::bounded;
use crate::plan::{Call, Job, Signature};
use crate::{Options, Result, Window};

/// What the public plans of each framework wrap.
#[derive(Clone)]
pub struct Planned<T> {
    pub(super) shared: Arc<Shared>,
    /// An untracked tensor with the plan's device and dtype.
    model: T,
    pub(super) clouds: Vec<T>,
    /// Whether autodiff tracks any of the point arrays.
    tracked: bool,
    /// Plans of other jobs on these points or earlier ones, kept for their tables.
    relatives: Arc<Mutex<Vec<Arc<Shared>>>>,
}

impl<T> fmt::Debug for Planned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.fmt(formatter)
    }
}

impl<T: DynTensor> Planned<T> {
    /// Plans for the device and dtype of the first point array.
    pub(crate) fn new(job: Job, clouds: Vec<T>) -> Result<Self> {
        Self::build(job, &clouds[0].clone(), clouds, None)
    }

    /// Spreading and interpolation, and their window.
    pub(crate) fn gridder(points: T, shape: &[usize], options: Options) -> Result<(Self, Window)> {
        Self::new(Job::Grid { shape: shape.to_vec(), options }, vec![points])?.with_window()
    }

    pub(crate) fn with_window(self) -> Result<(Self, Window)> {
        let (shape, options) = self.settings();
        Window::for_grid(shape, options, self.model.arithmetic()).map(|window| (self, window))
    }

    pub(crate) fn renewed(&self, clouds: Vec<T>) -> Result<Self> {
        let planned =
            Self::build(self.shared.job.clone(), &self.model, clouds, Some(&self.shared))?;
        Ok(Self { relatives: self.relatives.clone(), ..planned })
    }

    /// A plan for another job on the same points.
    pub(crate) fn with_job(&self, job: Job) -> Result<Self> {
        let relatives = || self.relatives.lock().unwrap_or_else(PoisonError::into_inner);
        let known = relatives().iter().find(|relative| relative.job == job).cloned();
        let planned = Self::build(job, &self.model, self.clouds.clone(), known.as_deref())?;
        if known.is_none() {
            relatives().push(planned.shared.clone());
        }
        Ok(planned)
    }

    pub(super) fn build(
        job: Job,
        model: &T,
        clouds: Vec<T>,
        previous: Option<&Shared>,
    ) -> Result<Self> {
        let model = model.detached();
        for (cloud, what) in clouds.iter().zip(Job::CLOUDS) {
            model.accepts(what, cloud)?;
            clouds[0].accepts(what, cloud)?;
        }
        let shapes: Vec<_> = clouds.iter().map(T::shape).collect();
        let shapes: Vec<_> = shapes.iter().map(Vec::as_slice).collect();
        let mut shapes = job.clouds(&shapes, previous.map(|previous| previous.clouds[0].dims))?;
        // A gradient that is to be differentiated again is made of tensor ops, which need no planning.
        let planned_for = |cloud: &T| cloud.is_tracked() && !T::differentiates_twice();
        zip(&mut shapes, &clouds).for_each(|(shape, cloud)| shape.tracked = planned_for(cloud));
        let untracked = clouds.iter().map(T::detached).collect();
        let shared = model.plan(Request { job, clouds: shapes, previous }, untracked)?;
        Ok(Self {
            shared: Arc::new(shared),
            model: clouds.first().map_or(model, T::detached),
            tracked: clouds.iter().any(T::is_tracked),
            clouds,
            relatives: Arc::default(),
        })
    }

    pub(crate) fn detached(&self) -> Self {
        Self {
            clouds: self.clouds.iter().map(T::detached).collect(),
            tracked: false,
            ..self.clone()
        }
    }

    pub(crate) fn is_tracked(&self) -> bool {
        self.tracked
    }

    /// The plan as a backward pass is to use it.
    pub(super) fn saved(&self) -> Self {
        if T::differentiates_twice() { self.clone() } else { self.detached() }
    }

    pub(super) fn serves(&self, job: &Job, values: &T) -> bool {
        self.shared.job == *job && self.model.accepts("values", values).is_ok()
    }

    /// The grid and options of a plan between points and a grid.
    pub(crate) fn settings(&self) -> (&[usize], Options) {
        match &self.shared.job {
            Job::Modes { shape, options } | Job::Grid { shape, options } => (shape, *options),
            _ => unreachable!("this plan is between points and a grid"),
        }
    }

    pub(super) fn signature(&self) -> &Signature {
        self.shared.pipeline.signature()
    }

    /// The transform of an array with these batch axes, if its result is within the limits.
    pub(super) fn task(&self, call: Call, batch: &[usize], fields: Fields) -> Result<Task> {
        let vectors = bounded("vectors in a batch", batch, 1 << 40)?;
        let combines = fields.maps.is_some()
            && (call.direction == Direction::Forward || fields.spectrum.is_some());
        let batch = &batch[..batch.len() - usize::from(combines)];
        self.shared.pipeline.output_len(call, batch.iter().product())?;
        let shape = self.signature().shape(call.sides()[1], batch);
        Ok(Task {
            work: Work::Transform(Batch { plan: self.shared.clone(), vectors }, call, fields),
            shape,
        })
    }

    pub(crate) fn apply(&self, direction: Direction, mut values: T) -> Result<T> {
        let (call, side) = (Call::from(direction), Call::from(direction).sides()[0]);
        self.model.accepts("values", &values)?;
        let batch = self.signature().batch_axes(side, &values.shape())?;
        let task = self.task(call, &batch, Fields::default())?;
        let vectors = batch.iter().product();
        let whole = self.signature().shape(side, &batch);
        if values.shape() != whole {
            self.shared.pipeline.output_len(direction.reversed().into(), vectors)?;
            values = values.reshape(&[&[1], &whole[1..]].concat())?.expand(&whole)?;
        }

        let mut parents = Vec::new();
        if values.is_tracked() {
            let plan = self.saved();
            parents.push(Parent::new(&values, move |upstream| {
                plan.apply(direction.reversed(), upstream)
            }));
        }
        for (near, cloud) in
            self.clouds.iter().enumerate().filter(|(_, cloud)| self.tracked && cloud.is_tracked())
        {
            // Refused now, as a backward pass may have no way to report it.
            cloud.accepts("values", &values)?;
            bounded(
                "values at tracked points",
                &[vectors, self.shared.clouds[near].count],
                MAX_INDEXED,
            )?;
            let (plan, input, batch) = (self.saved(), values.saved(), batch.clone());
            parents.push(Parent::new(cloud, move |upstream| {
                let [near_values, far_values] = if near == side {
                    [input.clone(), upstream]
                } else {
                    [upstream, input.clone()]
                };
                by_points(&plan, near, &batch, near_values, far_values)
            }));
        }
        T::compute(task, vec![values], parents)
    }

    /// Type 2 of modes whose shape gives the grid, at points that are used once.
    pub(crate) fn type2_once(points: T, modes: T, options: Options) -> Result<T> {
        let (shape, dims) = (modes.shape(), points.shape().last().copied().unwrap_or(0));
        let Some(first) = shape.len().checked_sub(dims + 1) else {
            let expected = format!("{dims} grid axes, as the points have, and then 2");
            return Err(crate::Error::shape("modes", expected, format!("{shape:?}")));
        };
        let job = Job::Modes { shape: shape[first..first + dims].to_vec(), options };
        Self::new(job, vec![points])?.apply(Direction::Adjoint, modes)
    }

    /// Whether [`Self::apply_fused`] may be given `maps`.
    pub(crate) fn fuses(&self, maps: &T) -> bool {
        !self.tracked && fusable(maps)
    }

    /// The transform with coil maps `[items, coils, N.., 2]` at its modes' end, or a convolution by a
    /// spectrum `[items, L..]`. These are constants, of one item or of as many as the values have.
    pub(crate) fn apply_fused(
        &self,
        direction: Direction,
        values: T,
        maps: Option<&T>,
        spectrum: Option<&T>,
    ) -> Result<T> {
        let fields = Fields {
            maps: maps.map(|maps| [0, 1].map(|axis| maps.shape()[axis])),
            spectrum: spectrum.map(|spectrum| spectrum.shape()[0]),
        };
        let call = Call::from(direction);
        let mut batch = self.signature().batch_axes(call.sides()[0], &values.shape())?;
        if direction == Direction::Adjoint {
            batch.extend(fields.maps.map(|[_, coils]| coils));
        }
        let task = self.task(call, &batch, fields)?;
        let parent = values.is_tracked().then(|| {
            let (plan, [maps, spectrum]) =
                (self.detached(), [maps, spectrum].map(|field| field.map(T::detached)));
            // A convolution is its own adjoint.
            let back = if spectrum.is_some() { direction } else { direction.reversed() };
            Parent::new(&values, move |upstream| {
                plan.apply_fused(back, upstream, maps.as_ref(), spectrum.as_ref())
            })
        });
        let inputs = [Some(values), maps.cloned(), spectrum.cloned()];
        T::compute(task, inputs.into_iter().flatten().collect(), Vec::from_iter(parent))
    }
}

/// Whether kernels can take `maps` as constants.
pub(crate) fn fusable<T: DynTensor>(maps: &T) -> bool {
    !maps.is_tracked() && (1..=MAX_INDEXED).contains(&(maps.shape().iter().product::<usize>() / 2))
}
