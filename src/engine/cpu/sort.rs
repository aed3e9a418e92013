//! A counting sort of points by tile.
//!
//! It is stable, so the order does not depend on the threads. Points are located once to count them
//! and again to place them, which is quicker than keeping what the first pass found.

use std::borrow::BorrowMut;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::{Level, dispatch};
use num_complex::Complex;

use super::cost::{CACHED_LINES, Costs};
use super::fold::{BATCH, Coordinates, Fold, Positions, integer, quotient, separate};
use super::memory::{Disjoint, Pool, prefetch};
use super::points::{Chunk, LOOK_AHEAD, Place, Point, Points};
use super::taps::Polynomials;
use super::threads::{for_each, threads_for};
use super::tiling::Tiling;
use super::unroll::unroll;
use super::weights::Weigher;
use crate::Real;
use crate::engine::Cloud;
use crate::recipe::{Frame, Weights};

const POINT_NANOSECONDS: f64 = 5.0;
/// The fewest points that a bin should have, on average.
const POINTS_PER_BIN: usize = 2;

/// What to sort.
pub(super) struct Request<'a, T> {
    pub tiling: &'a Tiling,
    pub cloud: &'a Cloud<'a, [T]>,
    pub sets: usize,
    pub frames: &'a [Frame],
    pub weights: Option<&'a Weights>,
}

pub(super) fn sort<T: Real>(pool: &Pool<Complex<T>>, request: &Request<'_, T>) -> Points<T> {
    match request.cloud.dims {
        1 => sort_sets::<T, 1>(pool, request),
        2 => sort_sets::<T, 2>(pool, request),
        _ => sort_sets::<T, 3>(pool, request),
    }
}

fn sort_sets<T: Real, const D: usize>(
    pool: &Pool<Complex<T>>,
    request: &Request<'_, T>,
) -> Points<T> {
    let Request { tiling: tiling @ Tiling { window, .. }, cloud, frames, .. } = *request;
    let (count, total) = (cloud.count, request.sets * cloud.count);
    // An even number of points is a whole number of complex values.
    let bytes = (total + T::LANES + LOOK_AHEAD).next_multiple_of(2) * size_of::<Point<T, D>>();
    let mut storage = pool.take(bytes / size_of::<Complex<T>>());
    let mut weights = request.weights.map(|_| pool.take(total + T::LANES));
    let costs = Costs::new(tiling);
    let per_set = costs.chunks(tiling, count).0;
    let mut chunks: Vec<_> = (0..request.sets * per_set).map(|_| Chunk::default()).collect();

    let bins = Bins::new(tiling, count / per_set);
    let threads = threads_for(POINT_NANOSECONDS * total as f64);
    // Each part counts every bin, so there are no more of them than the points pay for.
    let parts = (threads / chunks.len()).min(4 * count / per_set / bins.len).max(1);
    let sorted = Disjoint::new(cast_slice_mut::<Complex<T>, _>(storage.borrow_mut()));
    let weighed = Disjoint::new(weights.as_mut().map_or(&mut [][..], BorrowMut::borrow_mut));
    for_each(threads, chunks.iter_mut().enumerate(), |(index, chunk)| {
        let set = index / per_set;
        let frames = &frames[set * D % frames.len()..];
        let sorter = Sorter::<T, D> {
            bins: &bins,
            coordinates: &cloud.coordinates.as_chunks().0[set % cloud.sets * count..][..count],
            folds: std::array::from_fn(|axis| Fold::new(&frames[axis], tiling.grid[axis + 3 - D])),
            weigher: request.weights.map(|weights| Weigher::new(weights, set)),
        };
        let start = |part: usize| (index % per_set * parts + part) * count / (per_set * parts);
        let range = |part: usize| start(part)..start(part + 1);
        let mut slots = vec![vec![0; bins.len]; parts];
        for_each(parts, slots.iter_mut().enumerate(), |(part, counts)| {
            sorter.count(range(part), counts)
        });
        let mut next = (set * count + start(0)) as u32;
        for (tile, first) in (0..bins.len).step_by(bins.per_tile).enumerate() {
            let before = next;
            for bin in first..first + bins.per_tile {
                for slots in &mut slots {
                    next += std::mem::replace(&mut slots[bin], next);
                }
            }
            chunk.push(tile as u32, before..next, costs);
        }
        for_each(parts, slots.iter_mut().enumerate(), |(part, slots)| {
            // SAFETY: each bin of each part of each chunk was given its own slots, as many as counted.
            unsafe { sorter.place(range(part), slots, &sorted, &weighed) };
        });
    });
    let polynomials = [
        Polynomials::new(tiling, &window.taps, 1.0),
        Polynomials::new(tiling, &window.slopes(), -1.0),
    ];
    Points { tiling: *tiling, polynomials, count, per_set, chunks, storage, weights }
}

/// What points are sorted by. A tile that outgrows the cache has several bins, so that consecutive
/// points meet mostly the same lines.
struct Bins {
    len: usize,
    per_tile: usize,
    step: f64,
    axes: [Axis; 3],
}

/// What a window's plane, row or step adds to its bin and to its place.
#[derive(Clone, Copy)]
struct Axis {
    tile_bits: u32,
    tile_stride: u32,
    bin_bits: u32,
    bin_stride: u32,
    place_stride: u32,
}

impl Bins {
    fn new(tiling: &Tiling, count: usize) -> Self {
        let (extent, tiles) = (tiling.extent, tiling.tiles());
        assert!(tiling.tile_lines() <= Place::SHIFT as usize, "a place cannot hold the line");
        let tile_count: usize = tiles.iter().product();
        let mut split = [1; 3];
        let most = if tiling.tile_lines() > CACHED_LINES {
            count / POINTS_PER_BIN / tile_count
        } else {
            1
        };
        // Steps are told apart first, and then rows and planes in turn.
        for axis in [2, 2, 2].into_iter().chain([1, 0].repeat(6)) {
            if split[axis] < extent[axis] && 2 * split.iter().product::<usize>() <= most {
                split[axis] *= 2;
            }
        }
        let per_tile: usize = split.iter().product();
        let axes = [0, 1, 2].map(|axis| Axis {
            tile_bits: extent[axis].ilog2(),
            tile_stride: (per_tile * tiles[axis + 1..].iter().product::<usize>()) as u32,
            bin_bits: (extent[axis] / split[axis]).ilog2(),
            bin_stride: split[..axis].iter().product::<usize>() as u32,
            place_stride: tiling.strides[axis] as u32 + [Place::PLANE, Place::ROW, 0][axis],
        });
        Self { len: tile_count * per_tile, per_tile, step: tiling.step as f64, axes }
    }
}

/// A batch of points on the grid.
struct Located<T, const D: usize> {
    axes: [Coordinates; D],
    positions: Positions,
    bins: [u32; BATCH],
    places: [u32; BATCH],
    offsets: [[T; BATCH]; D],
}

impl<T: Real, const D: usize> Located<T, D> {
    fn new() -> Self {
        let offsets = [[T::zero(); BATCH]; D];
        Self {
            axes: [[0.0; BATCH]; D],
            positions: Positions::ZERO,
            bins: [0; BATCH],
            places: [0; BATCH],
            offsets,
        }
    }
}

struct Sorter<'a, T, const D: usize> {
    bins: &'a Bins,
    coordinates: &'a [[T; D]],
    folds: [Fold<'a>; D],
    weigher: Option<Weigher<'a, D>>,
}

impl<T: Real, const D: usize> Sorter<'_, T, D> {
    /// Finds the bins and, with `FULLY`, the rest.
    fn locate<const FULLY: bool>(&self, points: &[[T; D]], to: &mut Located<T, D>) {
        dispatch!(Level::new(), _ => {
            separate(points, &mut to.axes);
            unroll!(axis < D => {
                self.folds[axis].apply::<T>(&to.axes[axis], &mut to.positions);
                self.folds[axis].wrap(&mut to.positions);
                let Axis { tile_bits, tile_stride, bin_bits, bin_stride, place_stride } =
                    self.bins.axes[axis + 3 - D];
                let (step, inverse) = (self.bins.step, 1.0 / self.bins.step);
                for point in 0..BATCH {
                    let cell = to.positions.cells[point];
                    let steps = quotient(cell, inverse);
                    let [index, shift] =
                        if axis + 1 < D { [integer(cell), 0] } else { [integer(steps), integer(cell - steps * step)] };
                    let within = index & ((1 << tile_bits) - 1);
                    let [bin, place] = if axis == 0 { [0; 2] } else { [to.bins[point], to.places[point]] };
                    to.bins[point] = bin + (index >> tile_bits) * tile_stride + (within >> bin_bits) * bin_stride;
                    if FULLY {
                        to.places[point] = place + within * place_stride + shift * Place::SHIFT;
                        to.offsets[axis][point] = T::narrow(2.0 * to.positions.fractions[point] - 1.0);
                    }
                }
            });
        });
    }

    fn count(&self, range: Range<usize>, counts: &mut [u32]) {
        let mut located = Located::new();
        for points in self.coordinates[range].chunks(BATCH) {
            self.locate::<false>(points, &mut located);
            for &bin in &located.bins[..points.len()] {
                counts[bin as usize] += 1;
            }
        }
    }

    /// # Safety
    /// From each bin's slot on, as many as `range` has points in it must be this call's alone.
    unsafe fn place(
        &self,
        range: Range<usize>,
        slots: &mut [u32],
        sorted: &Disjoint<'_, Point<T, D>>,
        weighed: &Disjoint<'_, Complex<T>>,
    ) {
        let mut located = Located::new();
        let mut weights: [Complex<T>; BATCH] = Zeroable::zeroed();
        for (first, points) in
            range.clone().step_by(BATCH).zip(self.coordinates[range].chunks(BATCH))
        {
            self.locate::<true>(points, &mut located);
            // Slots are claimed first, so that their lines are on the way before they are written.
            let claimed = &mut located.bins[..points.len()];
            for bin in claimed.iter_mut() {
                let slot = &mut slots[*bin as usize];
                prefetch(sorted.as_ptr(), *slot as usize + 1);
                (*bin, *slot) = (*slot, *slot + 1);
            }
            for (point, &slot) in claimed.iter().enumerate().take(BATCH) {
                // SAFETY: the caller vouches for the slot.
                let target = unsafe { sorted.part(slot as usize, 1) };
                target[0] = Point {
                    index: (first + point) as u32,
                    place: Place(located.places[point]),
                    offsets: std::array::from_fn(|axis| located.offsets[axis][point]),
                };
            }
            let Some(weigher) = &self.weigher else { continue };
            claimed.iter().for_each(|&slot| prefetch(weighed.as_ptr(), slot as usize));
            dispatch!(Level::new(), _ => weigher.apply(&located.axes, &mut located.positions, &mut weights));
            for (&slot, &weight) in claimed.iter().zip(&weights) {
                // SAFETY: as above.
                let target = unsafe { weighed.part(slot as usize, 1) };
                target[0] = weight;
            }
        }
    }
}
