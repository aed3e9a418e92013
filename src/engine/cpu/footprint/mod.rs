//! The inner loops: points against a tile, a row of a window at a time.
//!
//! Rows are whole, aligned lines. Unaligned stores would straddle cache lines, and stall the next
//! point's loads wherever the two overlap.

mod interpolate;
mod spread;
mod walk;

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};
use num_complex::Complex;

use super::memory::{Disjoint, Line};
use super::points::Points;
use super::tiling::Tiling;
use crate::Real;
use crate::engine::Direction;
use walk::Walk;

/// How many planes or rows apart two windows may start, and still be spread together.
const APART: usize = 4;
const MAX_WIDTH: usize = 16;

/// Wider windows would never be the fastest in `f32`.
const fn widest<T: Real>() -> usize {
    if T::LANES == 16 { 9 } else { MAX_WIDTH }
}

pub(super) fn is_compiled<T: Real>(tiling: &Tiling) -> bool {
    tiling.window.width <= widest::<T>()
}

/// Calls the method of `Walk` that is specialised for the tiling and the best instruction set.
macro_rules! specialised {
    ($footprint:ident.$method:ident $arguments:tt) => {
        match $footprint.points.tiling.dims {
            1 => specialised!(@lines 1, $footprint.$method $arguments),
            2 => specialised!(@lines 2, $footprint.$method $arguments),
            _ => specialised!(@lines 3, $footprint.$method $arguments),
        }
    };
    (@lines $dims:literal, $footprint:ident $($call:tt)+) => {
        match $footprint.points.tiling.lines {
            1 if const { $dims > 1 } => specialised!(@level $dims, 1, $footprint $($call)+),
            2 => specialised!(@level $dims, 2, $footprint $($call)+),
            3 if const { T::LANES == 8 } => specialised!(@level $dims, 3, $footprint $($call)+),
            4 if const { T::LANES == 8 } => specialised!(@level $dims, 4, $footprint $($call)+),
            5 if const { T::LANES == 8 } => specialised!(@level $dims, 5, $footprint $($call)+),
            _ => unreachable!("only tilings that are compiled are chosen"),
        }
    };
    (@level $dims:literal, $lines:literal, $footprint:ident.$method:ident($($argument:expr),+)) => {
        dispatch!($footprint.level, simd => {
            Walk::<_, T, $dims, $lines>::new(simd, $footprint)
                .$method(&mut $footprint.block, $($argument),+)
        })
    };
}

/// For each axis but the last, a line for each tap, whose lanes are points. Zeros lie either side.
type OuterTaps = [[Line; APART + MAX_WIDTH + APART]; 2];

/// As many points as a line has lanes. They go through each step together, as steps with short
/// chains of operations let the processor overlap many points.
struct Block<T> {
    outer: OuterTaps,
    /// For each point, the lines of [`shifted`](super::taps::Polynomials::shifted) taps.
    inner: [[Line; 3]; 16],
    /// For each point, the terms that add up to its value.
    terms: [Line; 16],
    values: [Complex<T>; 16],
}

/// One thread's means of spreading and interpolating.
pub(super) struct Footprint<'a, T> {
    level: Level,
    points: &'a Points<T>,
    direction: Direction,
    slope: Option<usize>,
    block: Block<T>,
}

impl<'a, T: Real> Footprint<'a, T> {
    /// Along `slope`, the window is replaced by its derivative.
    pub fn new(points: &'a Points<T>, direction: Direction, slope: Option<usize>) -> Self {
        let (outer, inner, terms, values) = Zeroable::zeroed();
        Self {
            level: Level::new(),
            points,
            direction,
            slope,
            block: Block { outer, inner, terms, values },
        }
    }

    /// Adds the `values` of some sorted points to their tile.
    pub fn spread(&mut self, points: Range<usize>, values: &[Complex<T>], tile: &mut [Line]) {
        specialised!(self.spread(points, values, tile))
    }

    /// Writes the values of some sorted points, among those from `start` on.
    ///
    /// # Safety
    /// No other thread may be using those points' values.
    pub unsafe fn interpolate(
        &mut self,
        points: Range<usize>,
        tile: &[Line],
        values: &Disjoint<'_, Complex<T>>,
        start: usize,
    ) {
        let values = values.after(start);
        // SAFETY: the caller's promise is the same.
        unsafe { specialised!(self.interpolate(points, tile, values)) }
    }
}
