//! The stages of a transform, as each kind of hardware runs them.

pub(crate) mod cpu;
#[cfg(feature = "kernels")]
pub(crate) mod gpu;
mod pick;

use std::borrow::BorrowMut;
use std::ops::Range;

#[cfg(feature = "tuning")]
pub use pick::pass_over;
pub(crate) use pick::{Level, pick};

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
#[derive(Clone, Copy)]
pub(crate) struct At<V> {
    pub values: V,
    pub start: usize,
}

impl<V> At<V> {
    pub fn start_of(values: V) -> Self {
        Self { values, start: 0 }
    }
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
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Direction {
    Forward,
    Adjoint,
}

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
    pub purpose: Purpose,
    pub deterministic: bool,
    /// Whether the points are only to have every axis's slope read at them, from one grid.
    pub slopes: bool,
}

/// What points are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Types 1 and 2, whose grid only [`Engine::grid_fft`] sees.
    Modes,
    /// A grid that the caller sees.
    Grid,
    /// The two sides of a type 3.
    Sources,
    Targets,
}

impl Load {
    /// The share of calls that are expected to spread from the points, and not to interpolate at them.
    /// A type 3 runs as its adjoint only for gradients.
    pub fn spreading(&self) -> f64 {
        match self.purpose {
            _ if self.slopes => 0.0,
            Purpose::Modes | Purpose::Grid => 0.5,
            Purpose::Sources => 0.8,
            Purpose::Targets => 0.2,
        }
    }
}

/// The most values in a [`Field`] or a [`Correlation`], so that kernels can index them with 32 bits.
pub(crate) const MAX_INDEXED: usize = (1 << 31) - 1;

/// `Re(factors[d] * Σ conj(weights) * slopes[d])`, for each point and axis `d`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Correlation {
    /// `[sets, stack, count]`; the sum is over the stack.
    pub shape: [usize; 3],
    pub factors: Vec<num_complex::Complex64>,
}

/// An array with one part for every `stack` consecutive vectors of a batch.
pub(crate) struct Field<'a, V: ?Sized> {
    pub values: &'a V,
    pub stack: usize,
}

/// Coil maps, `[sets, coils, cells]`. Vector `v` is image `v / coils` times map `v % coils`.
pub(crate) struct Maps<'a, V: ?Sized> {
    pub field: Field<'a, V>,
    pub coils: usize,
}

/// What an FFT step multiplies by on its way.
pub(crate) struct Fused<'a, E: Engine> {
    /// The input is then images. Only along the first axis.
    pub maps: Option<&'a Maps<'a, E::Values>>,
    /// Real factors on the whole grid, after which each line is transformed back. Only along the
    /// last axis.
    pub spectrum: Option<&'a Field<'a, E::Coordinates>>,
}

impl<E: Engine> Fused<'_, E> {
    pub const NONE: Self = Self { maps: None, spectrum: None };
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

    /// Whether it plans for [`Load::slopes`].
    const READS_SLOPES: bool = false;
    /// Whether FFT steps may have nests, and be in place. Those then ignore their `input`.
    const NESTS: bool = false;

    fn arithmetic(&self) -> Arithmetic;

    /// Whether [`Self::combine`] takes an FFT. Its sums are then in no fixed order.
    fn combines_in_fft(&self) -> bool {
        false
    }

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
    /// The FFT step next to the grid of these `points`, which were sorted for [`Purpose::Modes`].
    fn grid_fft(
        &self,
        fft: &Self::Fft,
        _points: &Self::Points,
        slab: Slab,
        direction: Direction,
        input: At<&Self::Values>,
        output: At<&mut Self::Values>,
    ) {
        self.fft(fft, slab.vectors(), direction, input, output);
    }
    /// The adjoint of an FFT step for these `vectors` of a batch, whose `sizes` are the step's.
    fn fused_fft(
        &self,
        fft: &Self::Fft,
        sizes: [usize; 2],
        vectors: Range<usize>,
        fused: &Fused<'_, Self>,
        input: At<&Self::Values>,
        output: At<&mut Self::Values>,
    );
    /// Sums `vectors`, each times its conjugate map, into their images. An image whose first coils
    /// came before is added to. With `fft`, they go through that first.
    fn combine(
        &self,
        fft: Option<&Self::Fft>,
        maps: &Maps<'_, Self::Values>,
        vectors: Range<usize>,
        cells: usize,
        input: &Self::Values,
        images: At<&mut Self::Values>,
    );
}
