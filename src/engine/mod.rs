//! The stages of a transform, as each kind of hardware runs them.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;

use std::borrow::BorrowMut;

use crate::Result;
use crate::recipe::{Arithmetic, FftStep, Frame, Gridding, Weights};

/// Point sets where the engine can read them: `[sets, count, dims]`.
pub(crate) struct Cloud<'a, C: ?Sized> {
    pub coordinates: &'a C,
    pub sets: usize,
    pub count: usize,
    pub dims: usize,
}

/// The complex values of a buffer from `start` on.
pub(crate) struct At<V> {
    pub values: V,
    pub start: usize,
}

/// The vectors that go through the stages together: `stack` for each of `sets` point sets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slab {
    pub first_set: usize,
    pub sets: usize,
    pub stack: usize,
}

impl Slab {
    pub fn vectors(&self) -> usize {
        self.sets * self.stack
    }
}

/// Whether a transform runs as it was planned, or as its adjoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Adjoint,
}

#[cfg(feature = "burn")]
impl Direction {
    pub fn reversed(self) -> Self {
        if self == Self::Forward { Self::Adjoint } else { Self::Forward }
    }
}

/// What spreading and interpolation will have to do, as far as a plan knows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    /// The points of one set.
    pub count: usize,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "the CPU always is"))]
    pub deterministic: bool,
}

/// The most values that a [`Correlation`] sums, so that kernels can index them with 32 bits.
#[cfg(feature = "burn")]
pub(crate) const MAX_CORRELATED: usize = (1 << 31) - 1;

/// `Re(factors[d] * Σ conj(weights) * slopes[d])`, for each point and axis `d`.
#[cfg(feature = "burn")]
#[derive(Clone, Debug)]
pub(crate) struct Correlation {
    /// `[sets, stack, count]`; the sum is over the stack.
    pub shape: [usize; 3],
    pub factors: Vec<num_complex::Complex64>,
}

/// Stages on buffers. Callers size every buffer for the slab; engines may rely on that.
pub(crate) trait Engine: Clone + Send + Sync + 'static {
    type Coordinates: ?Sized;
    type Values: ?Sized;
    type Buffer: BorrowMut<Self::Values>;
    /// How a grid is cut up for spreading. New points on the same grid reuse it.
    type Tiling: Clone + Send + Sync;
    type Frames: Send + Sync;
    type Points: Send + Sync;
    type Fft: Send + Sync;

    fn arithmetic(&self) -> Arithmetic;

    /// The best tiling that meets the gridding's allowances, and its expected nanoseconds a vector.
    fn tiling(&self, gridding: &Gridding, load: Load) -> Option<(Self::Tiling, f64)>;
    /// The expected nanoseconds a vector.
    fn fft_cost(&self, step: &FftStep) -> f64;
    /// The product of `factors`, if a buffer of that many complex values can be had.
    fn check_buffer(&self, what: &'static str, factors: &[usize]) -> Result<usize>;
    /// How many complex values the buffers between stages should have, if one vector is smaller.
    fn slab_len(&self) -> usize;

    /// Refuses non-finite coordinates, where they can be seen without waiting.
    fn check_finite(&self, what: &'static str, cloud: &Cloud<'_, Self::Coordinates>) -> Result<()>;
    /// The least and greatest finite coordinate, by set and axis.
    fn extents(&self, cloud: &Cloud<'_, Self::Coordinates>) -> Result<Vec<[f64; 2]>>;
    fn frames(&self, frames: Vec<Frame>) -> Self::Frames;
    /// Folds and sorts `sets` point sets, which repeat the cloud's if it has only one.
    fn sort(
        &self,
        tiling: &Self::Tiling,
        cloud: &Cloud<'_, Self::Coordinates>,
        sets: usize,
        frames: &Self::Frames,
        weights: Option<Weights>,
    ) -> Result<Self::Points>;
    /// How many complex values spreading holds for each vector, besides the grid.
    fn spread_scratch(&self, points: &Self::Points) -> usize;
    fn prepare_fft(&self, step: &FftStep) -> Result<Self::Fft>;

    /// A buffer with any contents.
    fn allocate(&self, len: usize) -> Self::Buffer;
    fn clear(&self, values: &mut Self::Values, len: usize);
    /// Overwrites the grid. The adjoint conjugates the points' weights.
    fn spread(
        &self,
        points: &Self::Points,
        slab: Slab,
        direction: Direction,
        values: At<&Self::Values>,
        grid: At<&mut Self::Values>,
    );
    /// With `slope`, gives the derivative along that axis instead, per cell.
    fn interpolate(
        &self,
        points: &Self::Points,
        slab: Slab,
        direction: Direction,
        slope: Option<usize>,
        grid: At<&Self::Values>,
        values: At<&mut Self::Values>,
    );
    /// Writes `[sets, count, dims]`.
    #[cfg(feature = "burn")]
    fn correlate(
        &self,
        product: &Correlation,
        weights: &Self::Values,
        slopes: &[&Self::Values],
        output: &mut Self::Coordinates,
    );
    fn fft(
        &self,
        fft: &Self::Fft,
        vectors: usize,
        direction: Direction,
        input: At<&Self::Values>,
        output: At<&mut Self::Values>,
    );
}
