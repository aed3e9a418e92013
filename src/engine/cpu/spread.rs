//! Spreading, with no locks and in a fixed order.
//!
//! Each task owns a stretch of the grid's first axis. What it spreads past the end of that stretch
//! goes to a buffer of its own, which is added to the grid afterwards.

use std::borrow::BorrowMut;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;

use super::footprint::{BLOCK, Footprint, with_footprint};
use super::memory::Pool;
use super::points::{Points, Run, Set};
use super::tiling::Tiling;
use super::{for_each, parts_per_vector, weighted};
use crate::Real;
use crate::engine::{Direction, Slab};

struct Task<'a, T> {
    set: &'a Set<T>,
    runs: &'a [Run],
    values: &'a [Complex<T>],
    target: Stretch<'a, T>,
}

/// A task's cells of the grid, and those after them.
struct Stretch<'a, T> {
    start: usize,
    own: &'a mut [Complex<T>],
    /// Own cells are cleared just before their first use, while that brings them into cache.
    cleared: usize,
    spill: Vec<Complex<T>>,
}

impl<T: Real> Stretch<'_, T> {
    #[inline(always)]
    fn clear_to(&mut self, end: usize) {
        let end = (end - self.start).min(self.own.len());
        if end > self.cleared {
            bytemuck::fill_zeroes(&mut self.own[self.cleared..end]);
            self.cleared = end;
        }
    }

    #[inline(always)]
    fn add(&mut self, cell: usize, values: &[Complex<T>]) {
        let at = cell - self.start;
        let (inside, outside) =
            values.split_at(self.own.len().saturating_sub(at).min(values.len()));
        if !inside.is_empty() {
            add(&mut self.own[at..], inside);
        }
        if !outside.is_empty() {
            let at = at + inside.len() - self.own.len();
            if self.spill.len() < at + outside.len() {
                self.spill.resize(at + outside.len(), Complex::new(T::zero(), T::zero()));
            }
            add(&mut self.spill[at..], outside);
        }
    }
}

#[inline(always)]
fn add<T: Real>(sums: &mut [Complex<T>], terms: &[Complex<T>]) {
    for (sum, &term) in cast_slice_mut::<_, T>(sums).iter_mut().zip(cast_slice::<_, T>(terms)) {
        *sum += term;
    }
}

pub(super) fn spread<T: Real>(
    pool: &Pool<Complex<T>>,
    points: &Points<T>,
    slab: Slab,
    direction: Direction,
    values: &[Complex<T>],
    grids: &mut [Complex<T>],
) {
    let tiling = &points.tiling;
    let cells = tiling.cells();
    let grids = &mut grids[..slab.vectors() * cells];
    let (threads, parts) = parts_per_vector(points, slab, 1);

    let mut tasks = Vec::new();
    for (vector, mut rest) in grids.chunks_mut(cells).enumerate() {
        let set = &points.sets[slab.first_set + vector / slab.stack];
        let values = &values[vector * points.count..][..points.count];
        for part in 0..parts {
            let (first, end) = (set.boundary(part, parts), set.boundary(part + 1, parts));
            let start = cells - rest.len();
            let stop = set.runs.get(end).map_or(cells, |run| first_cell(tiling, run.tile));
            let own = rest.split_off_mut(..stop - start).expect("runs are in the grid's order");
            let target = Stretch { start, own, cleared: 0, spill: Vec::new() };
            tasks.push(Task { set, runs: &set.runs[first..end], values, target });
        }
    }
    let spills = for_each(threads, tasks, |mut task| {
        task.run(pool, tiling, direction);
        (task.target.start + task.target.own.len(), task.target.spill)
    });

    let merges = grids.chunks_mut(cells).zip(spills.chunks(parts)).collect();
    for_each(threads.min(slab.vectors()), merges, |(grid, spills)| {
        for (start, spill) in spills {
            let (head, wrapped) = spill.split_at(spill.len().min(cells - start));
            add(&mut grid[*start..], head);
            add(grid, wrapped);
        }
    });
}

/// The first cell of the grid that `tile`, or any after it, can reach without wrapping.
fn first_cell<T: Real>(tiling: &Tiling<T>, tile: u32) -> usize {
    tiling.origin(tile as usize)[3 - tiling.dims] * tiling.slice_len()
}

impl<T: Real> Task<'_, T> {
    fn run(&mut self, pool: &Pool<Complex<T>>, tiling: &Tiling<T>, direction: Direction) {
        let mut tile = pool.take(tiling.tile_len());
        let tile: &mut [Complex<T>] = tile.borrow_mut();
        bytemuck::fill_zeroes(tile);
        let mut wide: Vec<f64> = Vec::new();
        let mut gathered: [Complex<T>; BLOCK] = bytemuck::Zeroable::zeroed();
        let reach = tiling.padded[3 - tiling.dims] * tiling.slice_len();
        with_footprint!(tiling, None, footprint => {
            let mut blocks = self.set.blocks(self.runs, tiling.dims, self.values.as_ptr());
            let mut next = blocks.next();
            let mut summed = 0;
            while let Some(block) = next {
                if summed + block.tags.len() > tiling.sum_limit {
                    wide.resize(2 * tile.len(), 0.0);
                    for (sum, term) in wide.iter_mut().zip(cast_slice_mut::<_, T>(tile)) {
                        *sum += std::mem::replace(term, T::zero()).into();
                    }
                    summed = 0;
                }
                summed += block.tags.len();
                for (value, tag) in gathered.iter_mut().zip(block.tags) {
                    *value = self.values[tag.index as usize];
                }
                weighted(&mut gathered, block.weights, direction);
                footprint.spread(block.tags, block.offsets, &gathered, tile);

                next = blocks.next();
                if next.as_ref().is_none_or(|next| next.tile != block.tile) {
                    for (sum, earlier) in cast_slice_mut::<_, T>(tile).iter_mut().zip(&wide) {
                        *sum = T::narrow((*sum).into() + earlier);
                    }
                    wide.clear();
                    self.target.clear_to(first_cell(tiling, block.tile) + reach);
                    tiling.pieces(block.tile as usize, false, #[inline(always)] |start, cell, len| {
                        self.target.add(cell, &tile[start..][..len]);
                    });
                    bytemuck::fill_zeroes(tile);
                    summed = 0;
                }
            }
        });
        self.target.clear_to(usize::MAX);
    }
}
