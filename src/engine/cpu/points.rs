//! Folding points onto the grid and sorting them by tile.
//!
//! Each chunk of the caller's order is sorted on its own, which needs no sharing between threads
//! and keeps the order the same from run to run.

use std::ops::Range;

use num_complex::Complex;
use rayon::prelude::*;

use super::footprint::BLOCK;
use super::memory::prefetch;
use super::tiling::Tiling;
use super::{for_each, threads_for};
use crate::Real;
use crate::engine::Cloud;
use crate::recipe::{Frame, Weights, angle};

/// A chunk's points fit in the second-level cache while they are sorted.
const CHUNK_POINTS: usize = 1 << 15;
/// The most points in a run, which is the smallest piece of work that a task can take.
const RUN_POINTS: usize = 1024;
/// How many blocks ahead of their use the caller's values are asked for.
const BLOCKS_AHEAD: usize = 3;
/// The fewest points that a chunk should have for each tile.
const POINTS_PER_TILE: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Tag {
    /// The point's place in the caller's order.
    pub index: u32,
    /// The first cell of its window, in a tile's buffer.
    pub cell: u32,
}

/// Consecutive sorted points of one tile.
pub(super) struct Run {
    pub tile: u32,
    chunk: u32,
    points: Range<u32>,
    /// The expected nanoseconds for this run and those before it.
    cumulative_cost: f64,
}

struct Chunk<T> {
    tags: Vec<Tag>,
    /// For each point and axis, the argument of the taps' polynomials.
    offsets: Vec<T>,
    /// Empty if points have no weights.
    weights: Vec<Complex<T>>,
    /// Where each tile's points start, and the last one's end.
    starts: Vec<u32>,
}

/// One sorted point set.
pub(super) struct Set<T> {
    chunks: Vec<Chunk<T>>,
    /// In the order of their tiles.
    pub runs: Vec<Run>,
}

pub(crate) struct Points<T> {
    pub(super) tiling: Tiling<T>,
    pub(super) count: usize,
    pub(super) sets: Vec<Set<T>>,
}

/// At most [`BLOCK`] points of one tile.
pub(super) struct Block<'a, T> {
    pub tile: u32,
    pub tags: &'a [Tag],
    pub offsets: &'a [T],
    pub weights: &'a [Complex<T>],
}

impl<T: Real> Points<T> {
    pub(super) fn new(
        tiling: &Tiling<T>,
        cloud: &Cloud<'_, [T]>,
        sets: usize,
        frames: &[Frame],
        weights: Option<&Weights>,
    ) -> Self {
        let Cloud { count, dims, .. } = *cloud;
        let tiles: usize = tiling.tiles().iter().product();
        let chunks = (count / CHUNK_POINTS.max(POINTS_PER_TILE * tiles)).max(1);
        let threads = threads_for(10.0 * (sets * count) as f64);
        let chunks = if chunks > threads { chunks / threads * threads } else { chunks };
        let chunk_len = count.div_ceil(chunks);

        let sort = |task: usize| {
            let (set, first) = (task / chunks, task % chunks * chunk_len);
            let coordinates = &cloud.coordinates[set % cloud.sets * count * dims..][..count * dims];
            let frames = &frames[set * dims % frames.len()..][..dims];
            let range = first.min(count)..count.min(first + chunk_len);
            let mut chunk = match dims {
                1 => Chunk::sort::<1>(tiling, coordinates, range, frames),
                2 => Chunk::sort::<2>(tiling, coordinates, range, frames),
                _ => Chunk::sort::<3>(tiling, coordinates, range, frames),
            };
            if let Some(weights) = weights {
                let of = |tag: &Tag| {
                    weight(weights, set, &coordinates[tag.index as usize * dims..][..dims])
                };
                chunk.weights = chunk.tags.par_iter().with_min_len(1 << 12).map(of).collect();
            }
            chunk
        };
        let mut sorted = for_each(threads, (0..sets * chunks).collect(), sort).into_iter();
        let sets =
            (0..sets).map(|_| Set::new(tiling, sorted.by_ref().take(chunks).collect())).collect();
        Self { tiling: tiling.clone(), count, sets }
    }
}

fn weight<T: Real>(weights: &Weights, set: usize, point: &[T]) -> Complex<T> {
    let turns =
        |frames: &[Frame], axis: usize| frames[set * point.len() + axis].turns(point[axis].into());
    let phase = (0..point.len()).map(|axis| turns(&weights.phase, axis)).fold(0, u64::wrapping_add);
    let divisor = weights.correction.as_ref().map_or(1.0, |(window, frames)| {
        (0..point.len()).map(|axis| window.spectrum_at(angle(turns(frames, axis)))).product()
    });
    Complex::from_polar(T::narrow(1.0 / divisor), T::narrow(angle(phase)))
}

impl<T: Real> Chunk<T> {
    /// A counting sort of the points in `range`.
    fn sort<const D: usize>(
        tiling: &Tiling<T>,
        coordinates: &[T],
        range: Range<usize>,
        frames: &[Frame],
    ) -> Self {
        let tiles = tiling.tiles();
        let strides = [tiling.padded[1] * tiling.row_stride, tiling.row_stride, 1];
        let shifts = tiling.tile.map(usize::trailing_zeros);
        let mut starts = vec![0u32; tiles.iter().product::<usize>() + 2];
        let locate = |point: &[T; D]| {
            let (mut tile, mut local, mut offsets) = (0, 0, [T::zero(); D]);
            for axis in 0..D {
                let padded_axis = axis + 3 - D;
                let position = u128::from(frames[axis].turns(point[axis].into()))
                    * tiling.grid[padded_axis] as u128;
                let cell = (position >> 64) as usize;
                tile = tile * tiles[padded_axis] + (cell >> shifts[padded_axis]);
                local += (cell & (tiling.tile[padded_axis] - 1)) * strides[padded_axis];
                offsets[axis] = T::narrow((position as i64 ^ i64::MIN) as f64 / -(i64::MIN as f64));
            }
            starts[tile + 2] += 1;
            (tile as u32, local as u32, offsets)
        };
        let located: Vec<_> = coordinates.as_chunks().0[range.clone()].iter().map(locate).collect();

        for tile in 2..starts.len() {
            starts[tile] += starts[tile - 1];
        }
        let mut tags = vec![Tag { index: 0, cell: 0 }; range.len()];
        let mut offsets = vec![[T::zero(); D]; range.len()];
        for (index, (tile, cell, offset)) in range.zip(located) {
            // Moving each start along as its tile fills leaves it at the next tile's start.
            let slot = &mut starts[tile as usize + 1];
            tags[*slot as usize] = Tag { index: index as u32, cell };
            offsets[*slot as usize] = offset;
            *slot += 1;
        }
        starts.pop();
        Self { tags, offsets: offsets.into_flattened(), weights: Vec::new(), starts }
    }
}

impl<T: Real> Set<T> {
    fn new(tiling: &Tiling<T>, mut chunks: Vec<Chunk<T>>) -> Self {
        let [point_cost, tile_cost] = tiling.costs();
        let longest = RUN_POINTS;
        let starts: Vec<_> =
            chunks.iter_mut().map(|chunk| std::mem::take(&mut chunk.starts)).collect();
        let mut runs: Vec<Run> = Vec::new();
        let mut cumulative_cost = 0.0;
        for tile in 0..starts[0].len() - 1 {
            let mut opening = tile_cost;
            for (chunk, starts) in starts.iter().enumerate() {
                for start in (starts[tile]..starts[tile + 1]).step_by(longest) {
                    let points = start..starts[tile + 1].min(start + longest as u32);
                    cumulative_cost +=
                        std::mem::take(&mut opening) + point_cost * points.len() as f64;
                    runs.push(Run {
                        tile: tile as u32,
                        chunk: chunk as u32,
                        points,
                        cumulative_cost,
                    });
                }
            }
        }
        Self { chunks, runs }
    }

    pub fn cost(&self) -> f64 {
        self.runs.last().map_or(0.0, |run| run.cumulative_cost)
    }

    /// The first run of part `part`, when the runs are cut into `parts` of about equal cost.
    pub fn boundary(&self, part: usize, parts: usize) -> usize {
        let cost = self.cost() * (part as f64 / parts as f64);
        self.runs.partition_point(|run| run.cumulative_cost <= cost)
    }

    /// The points of `runs`. Each block comes some time after its part of `values` was prefetched.
    #[inline(always)]
    pub fn blocks<'a>(
        &'a self,
        runs: &'a [Run],
        dims: usize,
        values: *const Complex<T>,
    ) -> Blocks<'a, T> {
        let cursor = Cursor { runs, done: 0 };
        let mut blocks = Blocks { set: self, dims, values, current: cursor, ahead: cursor };
        for _ in 0..BLOCKS_AHEAD {
            blocks.look_ahead();
        }
        blocks
    }
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    runs: &'a [Run],
    /// The points of the first run that are behind.
    done: u32,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn advance(&mut self) -> Option<(&'a Run, Range<usize>)> {
        let run = self.runs.first()?;
        let start = run.points.start + self.done;
        let end = run.points.end.min(start + BLOCK as u32);
        *self = if end == run.points.end {
            Self { runs: &self.runs[1..], done: 0 }
        } else {
            Self { done: self.done + BLOCK as u32, ..*self }
        };
        Some((run, start as usize..end as usize))
    }
}

pub(super) struct Blocks<'a, T> {
    set: &'a Set<T>,
    dims: usize,
    /// Only ever prefetched.
    values: *const Complex<T>,
    current: Cursor<'a>,
    ahead: Cursor<'a>,
}

impl<T> Blocks<'_, T> {
    #[inline(always)]
    fn look_ahead(&mut self) {
        let Some((run, points)) = self.ahead.advance() else { return };
        for tag in &self.set.chunks[run.chunk as usize].tags[points] {
            prefetch(self.values, tag.index as usize);
        }
        // The hardware cannot follow one short run in each of many chunks.
        if let (0, Some(run)) = (self.ahead.done, self.ahead.runs.get(2)) {
            let chunk = &self.set.chunks[run.chunk as usize];
            for point in run.points.clone().step_by(8).take(8) {
                prefetch(chunk.tags.as_ptr(), point as usize);
                prefetch(chunk.offsets.as_ptr(), point as usize * self.dims);
            }
        }
    }
}

impl<'a, T> Iterator for Blocks<'a, T> {
    type Item = Block<'a, T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Block<'a, T>> {
        let (run, points) = self.current.advance()?;
        self.look_ahead();
        let chunk = &self.set.chunks[run.chunk as usize];
        Some(Block {
            tile: run.tile,
            offsets: &chunk.offsets[points.start * self.dims..points.end * self.dims],
            weights: chunk.weights.get(points.clone()).unwrap_or_default(),
            tags: &chunk.tags[points],
        })
    }
}
