//! Spreading, with no locks and in a fixed order.
//!
//! Each task owns a stretch of the grid's first axis. What it spreads past the end of that stretch
//! goes to a buffer of its own, which is added to the grid afterwards.

use std::borrow::{Borrow, BorrowMut};

use bytemuck::{cast_slice_mut, fill_zeroes};
use fearless_simd::{Level, dispatch};
use num_complex::Complex;

use super::footprint::Footprint;
use super::memory::{Pool, Pooled, lines_of_mut};
use super::points::{Points, Run};
use super::rows::{Rows, Transfer};
use super::threads::{for_each, for_each_with, threads_for};
use super::tiling::{Piece, Tiling};
use crate::Real;
use crate::engine::{Direction, Slab};

/// The cells of a grid that one task adds the spills to.
const MERGED_CELLS: usize = 1 << 15;

/// Cells that are cleared just before their first use, while that brings them into cache.
struct Stretch<'a, T> {
    start: usize,
    cells: &'a mut [Complex<T>],
    cleared: usize,
}

impl<'a, T: Real> Stretch<'a, T> {
    /// With `keep`, the cells hold earlier sums.
    fn new(start: usize, cells: &'a mut [Complex<T>], keep: bool) -> Self {
        Self { start, cleared: if keep { cells.len() } else { 0 }, cells }
    }

    fn clear_to(&mut self, end: usize) {
        let end = end.saturating_sub(self.start).clamp(self.cleared, self.cells.len());
        fill_zeroes(&mut self.cells[self.cleared..end]);
        self.cleared = end;
    }
}

/// What a task spreads past its own cells.
struct Spill<T> {
    start: usize,
    cells: Pooled<Complex<T>>,
}

pub(super) fn spread<T: Real>(
    pool: &Pool<Complex<T>>,
    points: &Points<T>,
    slab: Slab,
    direction: Direction,
    values: &[Complex<T>],
    grids: &mut [Complex<T>],
) {
    let job = Job { pool, points, slab, direction, values };
    let cells = points.tiling.cells();
    let grids = &mut grids[..slab.vectors() * cells];
    let (threads, parts) = points.share(slab, 1);
    if parts > 1 {
        return (0..points.per_set).for_each(|chunk| job.in_parts(chunk, threads, parts, grids));
    }
    for_each_with(
        threads,
        grids.chunks_mut(cells).enumerate(),
        || job.spreader(),
        |spreader, (vector, grid)| {
            for chunk in 0..points.per_set {
                let (runs, _) = points.chunk(slab, vector, chunk).part(0, 1);
                job.run(spreader, vector, runs, Stretch::new(0, grid, chunk > 0))
                    .add_to(0, grid, cells);
            }
        },
    );
}

struct Job<'a, T> {
    pool: &'a Pool<Complex<T>>,
    points: &'a Points<T>,
    slab: Slab,
    direction: Direction,
    values: &'a [Complex<T>],
}

impl<'a, T: Real> Job<'a, T> {
    fn spreader(&self) -> Spreader<'a, T> {
        let tiling = &self.points.tiling;
        let mut tile = self.pool.take(tiling.tile_len());
        fill_zeroes::<Complex<T>>(tile.borrow_mut());
        Spreader {
            tiling,
            footprint: Footprint::new(self.points, self.direction, None),
            tile,
            wide: Vec::new(),
        }
    }

    fn run(
        &self,
        spreader: &mut Spreader<'_, T>,
        vector: usize,
        runs: &[Run],
        own: Stretch<'_, T>,
    ) -> Spill<T> {
        let (count, end) = (self.points.count, own.start + own.cells.len());
        let reach = runs.last().map_or(end, |run| self.points.tiling.reach(run.tile).end);
        let mut spill = Spill { start: end, cells: self.pool.take(reach.saturating_sub(end)) };
        let targets = [own, Stretch::new(end, spill.cells.borrow_mut(), false)];
        spreader.run(runs, &self.values[vector * count..][..count], targets);
        spill
    }

    /// Spreads one chunk of each vector, with several tasks for each.
    fn in_parts(&self, chunk: usize, threads: usize, parts: usize, grids: &mut [Complex<T>]) {
        let (tiling, cells) = (&self.points.tiling, self.points.tiling.cells());
        let mut tasks = Vec::new();
        for (vector, mut rest) in grids.chunks_mut(cells).enumerate() {
            for part in 0..parts {
                let (runs, next) = self.points.chunk(self.slab, vector, chunk).part(part, parts);
                let (start, end) =
                    (cells - rest.len(), next.map_or(cells, |run| tiling.reach(run.tile).start));
                let own = rest.split_off_mut(..end - start).expect("runs are in the grid's order");
                tasks.push((vector, runs, Stretch::new(start, own, chunk > 0)));
            }
        }
        let mut spills: Vec<_> = tasks.iter().map(|_| None).collect();
        let tasks = tasks.into_iter().zip(&mut spills);
        for_each_with(
            threads,
            tasks,
            || self.spreader(),
            |spreader, ((vector, runs, own), spill)| {
                *spill = Some(self.run(spreader, vector, runs, own));
            },
        );

        let spilled: usize = spills.iter().flatten().map(|spill| spill.cells().len()).sum();
        let merges =
            grids.chunks_mut(cells).zip(spills.chunks(parts)).flat_map(|(grid, spills)| {
                grid.chunks_mut(MERGED_CELLS)
                    .enumerate()
                    .map(move |(index, piece)| (index, piece, spills))
            });
        for_each(threads_for(spilled as f64 / 2.0), merges, |(index, piece, spills)| {
            spills
                .iter()
                .flatten()
                .for_each(|spill| spill.add_to(index * MERGED_CELLS, piece, cells));
        });
    }
}

impl<T: Real> Spill<T> {
    fn cells(&self) -> &[Complex<T>] {
        self.cells.borrow()
    }

    /// Adds what falls on `piece`, the cells from `first` on of a grid that wraps after `period`.
    fn add_to(&self, first: usize, piece: &mut [Complex<T>], period: usize) {
        for first in [first, first + period] {
            let sums = piece.iter_mut().skip(self.start.saturating_sub(first));
            let terms = self.cells().get(first.saturating_sub(self.start)..).unwrap_or_default();
            sums.zip(terms).for_each(|(sum, term)| *sum += term);
        }
    }
}

/// One thread's means of spreading.
struct Spreader<'a, T> {
    tiling: &'a Tiling,
    footprint: Footprint<'a, T>,
    /// Zero between tiles.
    tile: Pooled<Complex<T>>,
    /// The earlier sums of a crowded tile.
    wide: Vec<f64>,
}

impl<T: Real> Spreader<'_, T> {
    /// Spreads onto `targets`, of which the second follows the first on the grid.
    fn run(&mut self, runs: &[Run], values: &[Complex<T>], mut targets: [Stretch<'_, T>; 2]) {
        let (tiling, tile): (_, &mut [Complex<T>]) = (self.tiling, self.tile.borrow_mut());
        for runs in runs.chunk_by(|a, b| a.tile == b.tile) {
            let (first, end) = (runs[0].points().start, runs[runs.len() - 1].points().end);
            for start in (first..end).step_by(tiling.sum_limit) {
                if start > first {
                    set_aside(tile, &mut self.wide);
                }
                self.footprint.spread(
                    start..end.min(start + tiling.sum_limit),
                    values,
                    lines_of_mut(tile),
                );
            }
            take_back(tile, &mut self.wide);
            let reach = tiling.reach(runs[0].tile).end;
            targets.iter_mut().for_each(|target| target.clear_to(reach));
            flush(tiling, runs[0].tile, tile, &mut targets);
            fill_zeroes(tile);
        }
        targets.iter_mut().for_each(|target| target.clear_to(usize::MAX));
    }
}

fn set_aside<T: Real>(tile: &mut [Complex<T>], wide: &mut Vec<f64>) {
    wide.resize(2 * tile.len(), 0.0);
    dispatch!(Level::new(), _ => {
        for (sum, term) in wide.iter_mut().zip(cast_slice_mut::<_, T>(tile)) {
            *sum += std::mem::replace(term, T::zero()).into();
        }
    });
}

fn take_back<T: Real>(tile: &mut [Complex<T>], wide: &mut Vec<f64>) {
    dispatch!(Level::new(), _ => {
        for (sum, earlier) in cast_slice_mut::<_, T>(tile).iter_mut().zip(&*wide) {
            *sum = T::narrow((*sum).into() + earlier);
        }
    });
    wide.clear();
}

fn flush<T: Real>(
    tiling: &Tiling,
    index: u32,
    tile: &[Complex<T>],
    targets: &mut [Stretch<'_, T>; 2],
) {
    let (strides, ahead) =
        ([tiling.strides[1] * tiling.line_cells, tiling.grid[2]], tiling.ahead());
    let boundary = targets[1].start;
    dispatch!(Level::new(), simd => {
        tiling.pieces(index, false, #[inline(always)] |piece| {
            for (piece, target) in split(piece, boundary, strides).into_iter().zip(&mut *targets) {
                if piece.rows * piece.len > 0 {
                    let rows = Rows { count: piece.rows, len: piece.len, strides, ahead };
                    let sums = &mut target.cells[piece.cell - target.start..];
                    rows.transfer(simd, Transfer::Add, &tile[piece.start..], sums);
                }
            }
        });
    });
}

/// The parts of `piece` before the cell `boundary`, and from it on. Only a lone row can cross it.
#[inline(always)]
fn split(piece: Piece, boundary: usize, [tile_stride, grid_stride]: [usize; 2]) -> [Piece; 2] {
    let Piece { start, cell, rows, len } = piece;
    let before = boundary.saturating_sub(cell);
    if before >= (rows - 1) * grid_stride + len {
        [piece, Piece { rows: 0, ..piece }]
    } else if rows == 1 {
        let after = Piece { start: start + before, cell: cell + before, rows, len: len - before };
        [Piece { len: before, ..piece }, after]
    } else {
        let head = before.div_ceil(grid_stride);
        let after = Piece {
            start: start + head * tile_stride,
            cell: cell + head * grid_stride,
            rows: rows - head,
            len,
        };
        [Piece { rows: head, ..piece }, after]
    }
}
