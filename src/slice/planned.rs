//! A pipeline on the CPU, behind checks of slice lengths.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex;

use super::Points;
use crate::engine::Direction;
use crate::engine::cpu::{Cpu, zeros};
use crate::plan::{Call, Job, Pipeline};
use crate::{Error, Real, Result};

#[derive(Clone)]
pub(super) struct Planned<T: Real> {
    job: Arc<Job>,
    /// None for the uniform FFT.
    dims: Option<usize>,
    pipeline: Arc<Pipeline<Cpu<T>>>,
}

impl<T: Real> fmt::Debug for Planned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}, {:?}", self.job, self.pipeline.signature())
    }
}

impl<T: Real> Planned<T> {
    pub fn new(job: Job, clouds: &[Points<'_, T>]) -> Result<Self> {
        Self::build(Arc::new(job), clouds, None)
    }

    pub fn renewed(&self, clouds: &[Points<'_, T>]) -> Result<Self> {
        Self::build(self.job.clone(), clouds, Some(self))
    }

    fn build(job: Arc<Job>, clouds: &[Points<'_, T>], previous: Option<&Self>) -> Result<Self> {
        let shapes: Vec<_> = clouds.iter().map(|cloud| &cloud.shape[..]).collect();
        let shapes = job.clouds(&shapes, previous.and_then(|previous| previous.dims))?;
        for (Points { coordinates, shape }, parsed) in clouds.iter().zip(&shapes) {
            let len = parsed.sets() * parsed.count * parsed.dims;
            if coordinates.len() != len {
                return Err(Error::shape(
                    "coordinates",
                    format!("{len} for shape {shape:?}"),
                    coordinates.len(),
                ));
            }
        }
        let coordinates: Vec<_> = clouds.iter().map(|cloud| cloud.coordinates).collect();
        let previous = previous.map(|previous| &*previous.pipeline);
        let engine = previous.map_or_else(Cpu::new, |previous| previous.engine().clone());
        let pipeline = Arc::new(Pipeline::new(engine, &job, &shapes, &coordinates, previous)?);
        Ok(Self { job, dims: shapes.first().map(|shape| shape.dims), pipeline })
    }

    pub fn apply(&self, direction: Direction, values: &[Complex<T>]) -> Result<Vec<Complex<T>>> {
        let call = Call::from(direction);
        let signature = self.pipeline.signature();
        let (len, sets) = (signature.len(call.sides()[0]), signature.sets());
        // With no points, the length of the input cannot tell how many vectors it is.
        let vectors = values.len().checked_div(len).unwrap_or(sets);
        if vectors * len != values.len() || !vectors.is_multiple_of(sets) {
            let expected = format!("a length that is a multiple of {}", sets * len);
            return Err(Error::shape("values", expected, values.len()));
        }
        let mut output = zeros(self.pipeline.output_len(call, vectors)?);
        self.pipeline.run(call, vectors, values, &mut output);
        Ok(output)
    }
}
