//! A framework's plan for types 1 and 2, as operators use it.

use super::{DynTensor, Planned};
use crate::engine::Direction::{Adjoint, Forward};
use crate::plan::Job;
use crate::{Options, Result, Window};

pub trait Transform: Clone + Send + Sync + 'static {
    type Tensor: DynTensor<Plan = Self>;

    fn planned(&self) -> &Planned<Self::Tensor>;
    fn of(planned: Planned<Self::Tensor>) -> Self;

    /// `[M, D]` or `[B, M, D]`, tracked if they were when the plan was made.
    fn points(&self) -> Self::Tensor {
        self.planned().clouds[0].clone()
    }

    /// How many point sets there are, and how many points each has.
    fn sets_and_count(&self) -> [usize; 2] {
        let cloud = self.planned().shared.clouds[0];
        [cloud.sets(), cloud.count]
    }

    fn grid(&self) -> &[usize] {
        self.planned().settings().0
    }

    fn options(&self) -> Options {
        self.planned().settings().1
    }

    /// Type 1, or spreading.
    fn to_grid(&self, values: Self::Tensor) -> Result<Self::Tensor> {
        self.planned().apply(Forward, values)
    }

    /// Type 2, or interpolation.
    fn to_points(&self, grid: Self::Tensor) -> Result<Self::Tensor> {
        self.planned().apply(Adjoint, grid)
    }

    fn detached(&self) -> Self {
        Self::of(self.planned().detached())
    }

    /// Types 1 and 2 between the same points and other modes.
    fn with_modes(&self, shape: &[usize], options: Options) -> Result<Self> {
        self.planned().with_job(Job::Modes { shape: shape.to_vec(), options }).map(Self::of)
    }

    /// Spreading and interpolation between the same points and a grid.
    fn gridder(&self, shape: &[usize], options: Options) -> Result<(Self, Window)> {
        let planned = self.planned().with_job(Job::Grid { shape: shape.to_vec(), options })?;
        planned.with_window().map(|(planned, window)| (Self::of(planned), window))
    }
}
