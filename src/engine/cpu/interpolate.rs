//! Interpolation: each tile is copied to a buffer that has no seam, and read from there.

use bytemuck::cast_slice;
use num_complex::Complex;

use super::footprint::{Footprint, with_footprint};
use super::memory::Disjoint;
use super::points::Points;
use super::tiling::RUN_POINTS;
use super::{for_each, parts_per_vector, weighted};
use crate::Real;
use crate::engine::{Direction, Slab};

pub(super) fn interpolate<T: Real>(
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
        let mut tile: Vec<Complex<T>> = bytemuck::zeroed_vec(tiling.tile_len());
        let mut results: [Complex<T>; RUN_POINTS] = bytemuck::Zeroable::zeroed();
        with_footprint!(tiling, slope, footprint => {
            for runs in runs.chunk_by(|a, b| a.tile == b.tile) {
                tiling.pieces(runs[0].tile as usize, true, #[inline(always)] |start, cell, len| {
                    tile[start..][..len].copy_from_slice(&grid[cell..][..len]);
                });
                for run in runs {
                    let run = set.points(run, tiling.dims);
                    footprint.interpolate(&run, cast_slice(&tile), &mut results);
                    weighted(&mut results, run.weights, direction);
                    for (tag, result) in run.tags.iter().zip(&results) {
                        // SAFETY: each point is in one run, and each run of a vector in one task.
                        let value = unsafe { values.part(vector * points.count + tag.index as usize, 1) };
                        value[0] = *result;
                    }
                }
            }
        });
    });
}
