//! Burn's plans as those that operators are written over.

use super::{AnyTensor, Plan};
use crate::engine::Direction::{Adjoint, Forward};
use crate::plan::Job;
use crate::tensor::Transform;
use crate::{Options, Result, Window};

impl Plan {
    fn settings(&self) -> (&[usize], Options) {
        match self.0.job() {
            Job::Modes { shape, options } | Job::Grid { shape, options } => (shape, *options),
            _ => unreachable!("a plan is between points and a grid"),
        }
    }
}

impl Transform for Plan {
    type Tensor = AnyTensor;

    fn points(&self) -> AnyTensor {
        AnyTensor(self.0.clouds()[0].clone())
    }

    fn grid(&self) -> &[usize] {
        self.settings().0
    }

    fn options(&self) -> Options {
        self.settings().1
    }

    fn to_grid(&self, values: AnyTensor) -> Result<AnyTensor> {
        self.0.apply_ranked(Forward, values.0, None).map(AnyTensor)
    }

    fn to_points(&self, grid: AnyTensor) -> Result<AnyTensor> {
        self.0.apply_ranked(Adjoint, grid.0, None).map(AnyTensor)
    }

    fn detached(&self) -> Self {
        Self(self.0.detached())
    }

    fn with_modes(&self, shape: &[usize], options: Options) -> Result<Self> {
        self.0.with_job(Job::Modes { shape: shape.to_vec(), options }).map(Self)
    }

    fn gridder(&self, shape: &[usize], options: Options) -> Result<(Self, Window)> {
        let planned = self.0.with_job(Job::Grid { shape: shape.to_vec(), options })?;
        let window = Window::for_grid(shape, options, planned.arithmetic())?;
        Ok((Self(planned), window))
    }
}
