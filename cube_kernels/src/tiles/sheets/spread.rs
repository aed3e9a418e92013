//! A sheet as the product, over its points, of their column terms and their row taps.

use cubecl::prelude::*;

use super::{PLANE, Sums, Tables, fixed, group, member, multiply_add, row_start, stride, term_at};
use crate::atomics::accumulate;
use crate::complex::{Cx, Pair};
use crate::tiles::work::{Batch, Job, Share, Work, weighted};

/// Adds each sheet to a zeroed grid, which is a [`fixed`] one if the tiling is deterministic.
#[cube(launch_unchecked)]
pub(in crate::tiles) fn spread_sheets(
    items: &[u32],
    sorted: &[u32],
    weights: &[Pair<f64>],
    values: &[Pair<f64>],
    bounds: &[u32],
    grid: &mut [Atomic<f64>],
    batch: Batch,
    #[comptime] job: Job,
) {
    let tiling = comptime![job.tiling.clone()];
    let mut tables = Tables::new(comptime![job.clone()]);
    let mut terms = Shared::<[Pair<f64>]>::new_slice(comptime![tiling.width * stride(&tiling)]);
    let share = Share::of_cube(items, batch, 1usize);
    let mut inverse = 1.0f64;
    if comptime![tiling.deterministic] {
        inverse = fixed::inverse_bound(bounds, share.first_vector);
    }
    for item in share.first_item..share.end_item {
        let work = Work::new(items, item, share, batch, comptime![tiling.clone()]);
        for start in range_stepped(work.start, work.end, tiling.units) {
            let (unit, count) = (UNIT_POS as usize, min(work.end - start, tiling.units));
            let slot = start + min(unit, count - 1);
            let tag = sorted[slot];
            let value = Cx::<f64>::load(values[work.value_address(tag, 0usize)]);
            let (first_sheet, taps) = tables.enter(sorted, slot, batch.total, unit < count);
            let value =
                weighted::<f64>(value, weights, slot, tag, comptime![job.clone()]).scaled(inverse);
            #[unroll]
            for step in 0..tiling.width {
                let sheet = first_sheet + step;
                terms[term_at(sheet, unit, comptime![tiling.clone()])] =
                    value.scaled(taps[step]).pair();
            }
            sync_cube();
            let (first, end) = tables.sheets(count);
            for sheet in range_stepped(first, end, comptime![tiling.units / PLANE]) {
                let (first_point, end_point) = tables.points(sheet);
                if first_point < end_point {
                    let sums = sum(&tables, &terms, sheet, first_point, end_point);
                    add_to_grid(&work, sheet, &sums, grid, tiling.deterministic);
                }
            }
            sync_cube();
        }
    }
}

/// For each half of the columns and then of the rows: real parts over imaginary ones, by row.
#[cube]
fn sum(
    tables: &Tables,
    terms: &Shared<[Pair<f64>]>,
    sheet: usize,
    first: usize,
    end: usize,
) -> Array<Sums> {
    let mut sums = Array::<Sums>::new(4usize);
    #[unroll]
    for quarter in 0..4usize {
        sums[quarter] = Sums::new(0.0f64);
    }
    let tiling = comptime![tables.job.tiling.clone()];
    for eight in range_stepped(first, end, 8usize) {
        let mut rows = Sequence::<f64>::new();
        let mut columns = Sequence::<Pair<f64>>::new();
        #[unroll]
        for four in 0..2usize {
            let wanted = eight + 4 * four + member();
            let point = min(wanted, end - 1);
            let term = terms[term_at(sheet, point, comptime![tiling.clone()])];
            #[unroll]
            for half in 0..2usize {
                rows.push(select(wanted < end, tables.row_tap(group(), 8 * half, point), 0.0f64));
                columns.push(term * Pair::<f64>::new(tables.column_tap(group(), 8 * half, point)));
            }
        }
        #[unroll]
        for quarter in 0..4usize {
            let (column, row) = comptime![(quarter / 2, quarter % 2)];
            let right = Cx::<f64>::new(rows[row], rows[comptime![2 + row]]).pair();
            sums[quarter] =
                multiply_add(columns[column], columns[comptime![2 + column]], right, sums[quarter]);
        }
    }
    sums
}

/// Units trade imaginary parts for real ones, so that each half of a plane adds to whole cells.
#[cube]
fn add_to_grid(
    work: &Work,
    sheet: usize,
    sums: &Array<Sums>,
    grid: &mut [Atomic<f64>],
    #[comptime] is_fixed: bool,
) {
    let part = group() / 2 % 2;
    #[unroll]
    for own_row in 0..4usize {
        let (half, odd) = comptime![(own_row / 2, own_row % 2)];
        let start = row_start(work, sheet, 8 * half + 2 * member() + odd);
        #[unroll]
        for columns in 0..2usize {
            let quarter = sums[2 * columns + half];
            let (re, im) = (quarter.extract(odd), quarter.extract(comptime![2 + odd]));
            let traded = plane_shuffle_xor(select(part == 0, im, re), 8u32);
            #[unroll]
            for pair in 0..2usize {
                let value = if comptime![pair == 0] {
                    select(part == 0, re, traded)
                } else {
                    select(part == 0, traded, im)
                };
                let cell =
                    start + work.wrapped(8 * columns + 2 * pair + group() - 2 * part, 2usize);
                if u64::reinterpret(value) != 0 {
                    let real = 2 * work.grid_address(cell, 0usize) + part;
                    if is_fixed {
                        fixed::add_fraction(&grid[real], value);
                    } else {
                        accumulate::<f64>(&grid[real], value, true);
                    }
                }
            }
        }
    }
}
