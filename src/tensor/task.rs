//! What a framework is asked to run: planning, and one task on the memory of its tensors.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
#[cfg(feature = "kernels")]
use cube_nufft_kernels::Launcher;

use crate::engine::cpu::{Cpu, project, reduce_rows, zeros};
#[cfg(feature = "kernels")]
use crate::engine::gpu::{Gpu, Rows};
use crate::engine::{Correlation, Engine, Field, Fused, Maps};
use crate::plan::{Call, CloudShape, Job, Pipeline, Signature};
use crate::recipe::{Orbit, Projection};
use crate::{Real, Result};

/// A pipeline on whichever engine serves the device and dtype.
pub(crate) trait AnyPipeline: Any + Send + Sync {
    fn signature(&self) -> &Signature;
    fn output_len(&self, call: Call, vectors: usize) -> Result<usize>;
}

impl<E: Engine> AnyPipeline for Pipeline<E> {
    fn signature(&self) -> &Signature {
        self.signature()
    }

    fn output_len(&self, call: Call, vectors: usize) -> Result<usize> {
        self.output_len(call, vectors)
    }
}

/// What tasks hold on to. It has no tensors, so a queued task keeps no autodiff graph alive.
pub struct Shared {
    pub(crate) job: Job,
    pub(crate) clouds: Vec<CloudShape>,
    pub(crate) pipeline: Box<dyn AnyPipeline>,
    /// Whether it can do [`Work::PointGradient`].
    pub(crate) fuses_gradient: bool,
}

impl Shared {
    fn on<E: Engine>(&self) -> &Pipeline<E> {
        let pipeline: &dyn Any = &*self.pipeline;
        pipeline.downcast_ref().expect("devices and dtypes have been checked")
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}, {:?}", self.job, self.clouds)
    }
}

/// What a pipeline is built from. `previous` has the same device and dtype.
pub struct Request<'a> {
    pub(crate) job: Job,
    pub(crate) clouds: Vec<CloudShape>,
    pub(crate) previous: Option<&'a Shared>,
}

impl Request<'_> {
    pub(crate) fn on_cpu<T: Real>(self, coordinates: &[&[T]]) -> Result<Shared> {
        let previous = self.previous.map(Shared::on::<Cpu<T>>);
        let engine = previous.map_or_else(Cpu::new, |previous| previous.engine().clone());
        let pipeline = Pipeline::new(engine, &self.job, &self.clouds, coordinates, previous)?;
        Ok(self.served_by(false, pipeline))
    }

    #[cfg(feature = "kernels")]
    pub(crate) fn on_gpu<L: Launcher>(
        self,
        engine: Gpu<L>,
        coordinates: &[Rows<L::Buffer>],
    ) -> Result<Shared> {
        let (coordinates, previous) = (Vec::from_iter(coordinates), self.previous.map(Shared::on));
        let pipeline = Pipeline::new(engine, &self.job, &self.clouds, &coordinates, previous)?;
        Ok(self.served_by(pipeline.fuses_gradient(), pipeline))
    }

    fn served_by(self, fuses_gradient: bool, pipeline: impl AnyPipeline) -> Shared {
        Shared { job: self.job, clouds: self.clouds, pipeline: Box::new(pipeline), fuses_gradient }
    }
}

/// One op, as the framework sees it.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) work: Work,
    /// The result's. Its dtype is that of the inputs.
    pub(crate) shape: Vec<usize>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Work<B = Batch> {
    /// Of values, and then maps and a spectrum if it has them.
    Transform(B, Call, Fields),
    /// Of modes and values.
    PointGradient(B),
    /// Of weights, and then the slopes along each axis.
    Correlate(Correlation),
    /// Of the rows of one flat input, the largest magnitudes; of two, the inner products. With the
    /// number of rows and their length.
    Reduce([usize; 2]),
    /// Of a table, an attenuation, and counts and activity as far as they are needed. With the number
    /// of items of those, and of the attenuation.
    Spect(Orbit, Projection, [usize; 2]),
}

/// A plan, and how many vectors it is applied to.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub plan: Arc<Shared>,
    pub vectors: usize,
}

/// The leading axes of what a transform multiplies by.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Fields {
    /// Sets and coils.
    pub maps: Option<[usize; 2]>,
    /// Sets.
    pub spectrum: Option<usize>,
}

impl Task {
    /// `inputs` are dense.
    pub(crate) fn run_on_cpu<T: Real>(&self, inputs: &[&[T]]) -> Vec<T> {
        let mut output = zeros(self.shape.iter().product());
        match &self.work {
            _ if output.is_empty() => {}
            Work::Transform(batch, call, fields) => {
                let complex = |index: usize| cast_slice(inputs[index]);
                let (spectrum, output) = (inputs[inputs.len() - 1], cast_slice_mut(&mut output));
                batch.transform::<Cpu<T>>(*call, *fields, complex, spectrum, output);
            }
            Work::PointGradient(_) => unreachable!("only plans on a GPU fuse their gradient"),
            Work::Correlate(product) => {
                let inputs: Vec<_> = inputs.iter().map(|input| cast_slice(input)).collect();
                Cpu::<T>::new().correlate(product, inputs[0], &inputs[1..], &mut output);
            }
            Work::Reduce([_, len]) => reduce_rows(*len, inputs, &mut output),
            Work::Spect(orbit, projection, _) => project(orbit, *projection, inputs, &mut output),
        }
        output
    }

    /// At most the complex values of the working grids that it holds at a time.
    #[cfg(feature = "gpu")]
    pub(crate) fn grids_len<L: Launcher>(&self) -> usize {
        let Work::Transform(Batch { plan, vectors }, ..) = &self.work else { return 0 };
        plan.on::<Gpu<L>>().grids_len(*vectors)
    }

    /// All but the points and complex values of a transform are dense, and `output` has room for the
    /// result.
    #[cfg(feature = "kernels")]
    pub(crate) fn run_on_gpu<L: Launcher>(
        &self,
        engine: &Gpu<L>,
        inputs: &[Rows<L::Buffer>],
        output: L::Buffer,
    ) {
        let output = &mut Rows { buffer: output, stride: self.shape[self.shape.len() - 1] };
        match &self.work {
            _ if self.shape.contains(&0) => {}
            Work::Transform(batch, call, fields) => {
                let spectrum = &inputs[inputs.len() - 1];
                batch.transform::<Gpu<L>>(*call, *fields, |index| &inputs[index], spectrum, output);
            }
            Work::PointGradient(Batch { plan, vectors }) => {
                plan.on::<Gpu<L>>().point_gradient(*vectors, &inputs[0], &inputs[1], output);
            }
            Work::Correlate(product) => {
                engine.correlate(product, &inputs[0], &Vec::from_iter(&inputs[1..]), output);
            }
            Work::Reduce(shape) => engine.reduce_rows(*shape, inputs, output),
            Work::Spect(orbit, projection, items) => {
                engine.project(orbit, *projection, *items, inputs, output)
            }
        }
    }
}

impl Batch {
    fn transform<'a, E: Engine>(
        &self,
        call: Call,
        fields: Fields,
        complex_input: impl Fn(usize) -> &'a E::Values,
        spectrum: &E::Coordinates,
        output: &mut E::Values,
    ) {
        let stack = |sets: usize| self.vectors / sets;
        let maps = fields.maps.map(|[sets, coils]| Maps {
            field: Field { values: complex_input(1), stack: stack(sets) },
            coils,
        });
        let spectrum = fields.spectrum.map(|sets| Field { values: spectrum, stack: stack(sets) });
        let fused = Fused { maps: maps.as_ref(), spectrum: spectrum.as_ref() };
        self.plan.on::<E>().run_fused(call, self.vectors, &fused, complex_input(0), output);
    }
}
