//! Interpolation: each tile is copied to a buffer that has no seam, and read from there.

use std::borrow::BorrowMut;

use num_complex::Complex;

use super::footprint::{BLOCK, Footprint, with_footprint};
use super::memory::{Disjoint, Pool};
use super::points::Points;
use super::{for_each, parts_per_vector, weighted};
use crate::Real;
use crate::engine::{Direction, Slab};

pub(super) fn interpolate<T: Real>(
    pool: &Pool<Complex<T>>,
    points: &Points<T>,
    slab: Slab,
    direction: Direction,
    slope: Option<usize>,
    grids: &[Complex<T>],
    values: &mut [Complex<T>],
) {
    let tiling = &points.tiling;
    let (threads, parts) = parts_per_vector(points, slab, 4);
    let values = Disjoint::new(values);
    for_each(threads, (0..slab.vectors() * parts).collect(), |task| {
        let (vector, part) = (task / parts, task % parts);
        let set = &points.sets[slab.first_set + vector / slab.stack];
        let runs = &set.runs[set.boundary(part, parts)..set.boundary(part + 1, parts)];
        let grid = &grids[vector * tiling.cells()..][..tiling.cells()];
        let mut tile = pool.take(tiling.tile_len());
        let tile: &mut [Complex<T>] = tile.borrow_mut();
        // Cells that no window reaches still meet a zero tap, so they must be finite.
        bytemuck::fill_zeroes(tile);
        let mut results: [Complex<T>; BLOCK] = bytemuck::Zeroable::zeroed();
        let (start, mut loaded) = (vector * points.count, None);
        with_footprint!(tiling, slope, footprint => {
            for block in set.blocks(runs, tiling.dims, values.as_ptr().wrapping_add(start)) {
                if loaded.replace(block.tile) != Some(block.tile) {
                    tiling.pieces(block.tile as usize, true, #[inline(always)] |start, cell, len| {
                        tile[start..][..len].copy_from_slice(&grid[cell..][..len]);
                    });
                }
                footprint.interpolate(block.tags, block.offsets, tile, &mut results);
                weighted(&mut results, block.weights, direction);
                for (tag, result) in block.tags.iter().zip(&results) {
                    // SAFETY: each point is in one run, and each run of a vector in one task.
                    let value = unsafe { values.part(start + tag.index as usize, 1) };
                    value[0] = *result;
                }
            }
        });
    });
}
