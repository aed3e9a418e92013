//! Interpolation: each tile is copied to a buffer that has no seam, and read from there.

use std::borrow::BorrowMut;

use fearless_simd::{Level, dispatch};
use num_complex::Complex;

use super::footprint::Footprint;
use super::memory::{Disjoint, Pool, lines_of};
use super::points::Points;
use super::rows::{Rows, Transfer};
use super::threads::for_each_with;
use super::tiling::Tiling;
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
    let (threads, parts) = points.share(slab, 4);
    let values = Disjoint::new(values);
    let scratch = || (Footprint::new(points, direction, slope), pool.take(tiling.tile_len()), None);
    for_each_with(
        threads,
        0..slab.vectors() * points.per_set * parts,
        scratch,
        |(footprint, tile, last), task| {
            let (vector, tile): (_, &mut [Complex<T>]) =
                (task / parts / points.per_set, tile.borrow_mut());
            // Cells that no window reaches still meet a zero tap, so they must not be another's NaN.
            if last.replace(vector) != Some(vector) {
                bytemuck::fill_zeroes(tile);
            }
            let grid = &grids[vector * tiling.cells()..][..tiling.cells()];
            let (runs, _) =
                points.chunk(slab, vector, task / parts % points.per_set).part(task % parts, parts);
            for runs in runs.chunk_by(|a, b| a.tile == b.tile) {
                load(tiling, runs[0].tile, grid, tile);
                let sorted = runs[0].points().start..runs[runs.len() - 1].points().end;
                // SAFETY: each point is in one run, and each run of a vector in one task.
                unsafe {
                    footprint.interpolate(sorted, lines_of(tile), &values, vector * points.count)
                };
            }
        },
    );
}

fn load<T: Real>(tiling: &Tiling, index: u32, grid: &[Complex<T>], tile: &mut [Complex<T>]) {
    let (tile_stride, ahead) = (tiling.strides[1] * tiling.line_cells, tiling.ahead());
    dispatch!(Level::new(), simd => {
        tiling.pieces(index, true, #[inline(always)] |piece| {
            let rows = Rows { count: piece.rows, len: piece.len, strides: [tiling.grid[2], tile_stride], ahead };
            rows.transfer(simd, Transfer::Copy, &grid[piece.cell..], &mut tile[piece.start..]);
        });
    });
}
