//! Points in the order of their tiles.
//!
//! A large set is cut into chunks of the caller's order, which are sorted and visited in turn, so
//! that the values that are being gathered or scattered stay in cache.

use std::borrow::Borrow;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice};
use num_complex::Complex;

use super::cost::Costs;
use super::memory::Pooled;
use super::taps::Polynomials;
use super::threads::threads_for;
use super::tiling::Tiling;
use crate::Real;
use crate::engine::Slab;

/// The most points in a run, which is the smallest piece of work that a task can take.
const RUN_POINTS: usize = 1024;
/// How many points ahead the inner loops ask for values.
pub(super) const LOOK_AHEAD: usize = 48;

/// Where a window starts in its tile, as fields that add up.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Place(pub u32);

impl Place {
    /// The units of the fields above the line.
    pub const SHIFT: u32 = 1 << 16;
    pub const ROW: u32 = 1 << 19;
    pub const PLANE: u32 = 1 << 26;

    /// The window's first line in the tile's buffer.
    #[inline(always)]
    pub fn line(self) -> usize {
        (self.0 % Self::SHIFT) as usize
    }

    /// The cells of that line before the window.
    #[inline(always)]
    pub fn shift(self) -> usize {
        (self.0 % Self::ROW / Self::SHIFT) as usize
    }

    #[inline(always)]
    pub fn plane_and_row(self) -> [usize; 2] {
        [(self.0 / Self::PLANE) as usize, (self.0 % Self::PLANE / Self::ROW) as usize]
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Point<T, const D: usize> {
    /// In the caller's order.
    pub index: u32,
    pub place: Place,
    /// For each axis, the argument of the taps' polynomials.
    pub offsets: [T; D],
}

// SAFETY: eight bytes of integers and then `f32`s or `f64`s have no padding, and any bits are valid.
unsafe impl<T: Real, const D: usize> Zeroable for Point<T, D> {}
// SAFETY: as above.
unsafe impl<T: Real, const D: usize> Pod for Point<T, D> {}

/// Consecutive points of one tile.
pub(super) struct Run {
    pub tile: u32,
    /// Among the points of all sets.
    points: Range<u32>,
    /// The expected nanoseconds for this run and those before it in its chunk.
    cumulative_cost: f64,
}

impl Run {
    pub fn points(&self) -> Range<usize> {
        self.points.start as usize..self.points.end as usize
    }
}

/// The runs of one chunk, in the order of their tiles.
#[derive(Default)]
pub(super) struct Chunk {
    runs: Vec<Run>,
}

impl Chunk {
    /// Adds the `points` of the next tile.
    pub fn push(&mut self, tile: u32, points: Range<u32>, costs: Costs) {
        let mut cumulative_cost = self.cost() + costs.tile;
        for start in points.clone().step_by(RUN_POINTS) {
            let points = start..points.end.min(start + RUN_POINTS as u32);
            cumulative_cost += costs.point * points.len() as f64;
            self.runs.push(Run { tile, points, cumulative_cost });
        }
    }

    fn cost(&self) -> f64 {
        self.runs.last().map_or(0.0, |run| run.cumulative_cost)
    }

    /// The runs of one of `parts` of about equal cost, and the run after them.
    pub fn part(&self, part: usize, parts: usize) -> (&[Run], Option<&Run>) {
        let [start, end] = [part, part + 1].map(|part| {
            let cost = self.cost() * (part as f64 / parts as f64);
            self.runs.partition_point(|run| run.cumulative_cost <= cost)
        });
        (&self.runs[start..end], self.runs.get(end))
    }
}

pub(crate) struct Points<T> {
    pub(super) tiling: Tiling,
    /// Of the taps, and of their slopes.
    pub(super) polynomials: [Polynomials<T>; 2],
    /// The points of one set.
    pub(super) count: usize,
    /// How many chunks each set has.
    pub(super) per_set: usize,
    pub(super) chunks: Vec<Chunk>,
    /// Holds each chunk's [`Point`]s in turn.
    pub(super) storage: Pooled<Complex<T>>,
    /// In the same order.
    pub(super) weights: Option<Pooled<Complex<T>>>,
}

impl<T: Real> Points<T> {
    /// The points of all sets, and then any values for [`LOOK_AHEAD`] and a line's lanes more.
    #[inline(always)]
    pub(super) fn sorted<const D: usize>(&self) -> &[Point<T, D>] {
        cast_slice::<Complex<T>, _>(self.storage.borrow())
    }

    /// A chunk of one of a slab's vectors.
    pub(super) fn chunk(&self, slab: Slab, vector: usize, chunk: usize) -> &Chunk {
        &self.chunks[(slab.first_set + vector / slab.stack) * self.per_set + chunk]
    }

    /// The threads for a slab, and how many tasks a chunk is cut into to give each thread `each`.
    pub(super) fn share(&self, slab: Slab, each: usize) -> (usize, usize) {
        let per_vector = self.chunk(slab, 0, 0).cost() + self.tiling.cells() as f64 / 4.0;
        let threads = threads_for(per_vector * slab.vectors() as f64);
        let evenly = slab.vectors().is_multiple_of(threads) && each == 1;
        let tasks =
            if threads == 1 || evenly { 1 } else { threads * each.max(slab.vectors().min(4)) };
        (threads, tasks.div_ceil(slab.vectors()))
    }
}
