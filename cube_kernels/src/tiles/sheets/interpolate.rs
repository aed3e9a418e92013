//! Each point's term from a sheet: the product of the sheet and its row taps, times its column taps.

use cubecl::prelude::*;

use super::{PLANE, Sums, Tables, group, member, multiply_add, row_start, stride, term_at};
use crate::complex::{Cx, Pair};
use crate::tiles::work::{Batch, Job, Share, Work, weighted};

#[cube(launch_unchecked)]
pub(in crate::tiles) fn interpolate_sheets(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<f64>],
    grid: &[Pair<f64>],
    values: &mut [Pair<f64>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let tiling = comptime![job.tiling.clone()];
    let mut tables = Tables::new(comptime![job.clone()]);
    let mut terms = Shared::<[f64]>::new_slice(comptime![2 * tiling.width * stride(&tiling)]);
    let share = Share::of_cube(items, batch, 1usize);
    for item in share.first_item..share.end_item {
        let work = Work::new(items, item, share, batch, comptime![tiling.clone()]);
        for start in range_stepped(work.start, work.end, tiling.units) {
            let (unit, count) = (UNIT_POS as usize, min(work.end - start, tiling.units));
            let slot = start + min(unit, count - 1);
            let tag = sorted[slot];
            let (first_sheet, taps) = tables.enter(sorted, slot, batch.total, unit < count);
            sync_cube();
            let (first, end) = tables.sheets(count);
            for sheet in range_stepped(first, end, comptime![tiling.units / PLANE]) {
                let (first_point, end_point) = tables.points(sheet);
                if first_point < end_point {
                    let cells = load(&work, sheet, grid);
                    for sixteen in range_stepped(first_point, end_point, 16usize) {
                        read(&tables, &cells, sheet, sixteen, end_point, &mut terms);
                    }
                }
            }
            sync_cube();

            let mut re = 0.0f64;
            let mut im = 0.0f64;
            #[unroll]
            for step in 0..tiling.width {
                let sheet = first_sheet + step;
                let at = 2 * term_at(sheet, unit, comptime![tiling.clone()]);
                re = fma(terms[at], taps[step], re);
                im = fma(terms[at + 1], taps[step], im);
            }
            if unit < count {
                let sum = Cx::<f64>::new(re, im);
                values[work.value_address(tag, 0usize)] =
                    weighted::<f64>(sum, weights, slot, tag, comptime![job.clone()]).pair();
            }
        }
    }
}

/// The unit's cells, for each quarter of the rows and then each half of the columns.
#[cube]
fn load(work: &Work, sheet: usize, grid: &[Pair<f64>]) -> Sequence<Pair<f64>> {
    let mut cells = Sequence::<Pair<f64>>::new();
    #[unroll]
    for quarter in 0..4usize {
        let start = row_start(work, sheet, 4 * quarter + member());
        #[unroll]
        for half in 0..2usize {
            let cell = start + work.wrapped(8 * half + group(), 2usize);
            cells.push(grid[work.grid_address(cell, 0usize)]);
        }
    }
    cells
}

/// The point of a product's column, in an order that keeps reads of both tables in different banks.
#[cube]
fn point_of(first: usize, column: usize) -> usize {
    first + (column ^ (column / 4))
}

/// Writes the terms of up to sixteen points from `first`. The eight units of a column add up, each
/// passing on the half that it does not keep.
#[cube]
fn read(
    tables: &Tables,
    cells: &Sequence<Pair<f64>>,
    sheet: usize,
    first: usize,
    end: usize,
    terms: &mut Shared<[f64]>,
) {
    let (part, odd, later) = (group() / 4, group() / 2 % 2, group() % 2);
    let mut eights = Sequence::<f64>::new();
    #[unroll]
    for eight in 0..2usize {
        let low = by_column(tables, cells, first + 8 * eight, 0usize);
        let high = by_column(tables, cells, first + 8 * eight, 1usize);
        let mut halves = Sequence::<f64>::new();
        #[unroll]
        for column in 0..2usize {
            let point = point_of(first + 8 * eight, 2 * member() + column);
            let taps = (
                tables.column_tap(group(), 0usize, point),
                tables.column_tap(group(), 8usize, point),
            );
            let below = comptime![2 + column];
            let re = fma(low.extract(column), taps.0, high.extract(column) * taps.1);
            let im = fma(low.extract(below), taps.0, high.extract(below) * taps.1);
            halves.push(traded_sum(re, im, part, 16u32));
        }
        eights.push(traded_sum(halves[0], halves[1], odd, 8u32));
    }
    let term = traded_sum(eights[0], eights[1], later, 4u32);
    let point = point_of(first + 8 * later, 2 * member() + odd);
    if point < end {
        terms[2 * term_at(sheet, point, comptime![tables.job.tiling.clone()]) + part] = term;
    }
}

/// One `half` of the sheet's columns, summed over the rows for eight points: real parts over
/// imaginary ones.
#[cube]
fn by_column(
    tables: &Tables,
    cells: &Sequence<Pair<f64>>,
    first: usize,
    #[comptime] half: usize,
) -> Sums {
    let point = point_of(first, group());
    let mut sums = Sums::new(0.0f64);
    #[unroll]
    for rows in 0..2usize {
        let taps = Cx::<f64>::new(
            tables.row_tap(member(), 8 * rows, point),
            tables.row_tap(member(), 8 * rows + 4, point),
        );
        sums = multiply_add(
            cells[comptime![4 * rows + half]],
            cells[comptime![4 * rows + 2 + half]],
            taps.pair(),
            sums,
        );
    }
    sums
}

/// The sum of `first`, or if `keeps` is 1 of `second`, over this unit and the one `distance` away.
#[cube]
fn traded_sum(first: f64, second: f64, keeps: usize, distance: u32) -> f64 {
    select(keeps == 0, first, second)
        + plane_shuffle_xor(select(keeps == 0, second, first), distance)
}
