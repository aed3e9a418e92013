//! Spreading and interpolation as matrix products, on the `f64` tensor cores of CUDA devices.
//!
//! A 3D tile is a pencil: long along its first axis, with its points in that order, and so narrow that
//! each padded cross-section, or *sheet*, is [`SIDE`] by `SIDE` cells. The points that reach a sheet are
//! consecutive, and one plane of units multiplies their taps with it, holding the sheet in registers.

mod fixed;
mod interpolate;
mod spread;

use cubecl::prelude::*;

pub(super) use fixed::rounding;
use fixed::{MEASURERS, make_floats, measure_values};
pub(super) use interpolate::interpolate_sheets;
use spread::spread_sheets;

use super::Tiling;
use super::footprint::taps;
use super::work::{Batch, Job, Work, small};
use crate::clear::counters;
use crate::complex::Pair;
use crate::launch::{UNITS, launch};
use crate::{Launcher, SortedPoints};

pub(super) const SIDE: usize = 16;
const PLANE: usize = 32;
/// A product may read this many points past the last.
const OVERRUN: usize = 16;

/// A unit's share of a 16 by 8 result: columns `2t` and `2t + 1` of row `g`, then of row `g + 8`,
/// where `g` and `t` are its [`group`] and [`member`].
type Sums = Vector<f64, Const<4>>;

/// The distance between the rows of a table, which puts four rows of four points in different banks.
fn stride(tiling: &Tiling) -> usize {
    tiling.units + 4
}

pub(super) fn shared_bytes(tiling: &Tiling) -> usize {
    8 * (2 * (SIDE + tiling.width) * stride(tiling) + 2 * OVERRUN) + 4 * tiling.units
}

#[cube]
fn group() -> usize {
    UNIT_POS as usize % PLANE / 4
}

#[cube]
fn member() -> usize {
    UNIT_POS as usize % 4
}

impl<L: Launcher> SortedPoints<L> {
    /// # Safety
    /// As for [`spread`](Self::spread), whose arguments these are. The grid has been cleared.
    pub(super) unsafe fn spread_sheets(
        &self,
        batch: Batch,
        job: Job,
        values: &L::Buffer,
        grid: &L::Buffer,
    ) {
        let Self { launcher, tiling, items, sorted, .. } = self;
        let (vectors, weights) = (batch.cubes / batch.shares, self.weights.as_ref());
        let bounds = tiling.deterministic.then(|| counters(launcher, vectors));
        // SAFETY: there is a bound for each vector if the tiling is deterministic.
        unsafe {
            if let Some(bounds) = &bounds {
                let shares = batch.shares.min(MEASURERS);
                let batch = Batch { shares, cubes: vectors * shares, ..batch };
                launch!(
                    launcher, measure_values::MeasureValues, cubes: batch.cubes, units: UNITS,
                    reads: [items, sorted, weights, values], writes: [bounds], batch, job.clone(),
                );
            }
            launch!(
                launcher, spread_sheets::SpreadSheets, cubes: batch.cubes, units: tiling.units,
                reads: [items, sorted, weights, values, bounds.as_ref()], writes: [grid], batch, job,
            );
            if let Some(bounds) = &bounds {
                let (cells, rounds) = (self.grid.iter().product(), 4);
                let sizes = fixed::Sums { start: batch.grid_start, cells, total: vectors * cells };
                launch!(
                    launcher, make_floats::MakeFloats, cubes: sizes.total.div_ceil(rounds * UNITS), units: UNITS,
                    reads: [bounds], writes: [grid], sizes, rounds,
                );
            }
        }
    }
}

/// `sums` plus the product of a 16 by 8 and an 8 by 8 matrix. For each `k` of `t` and `t + 4`, a unit
/// brings rows `g` and `g + 8` of column `k` of the first, and row `k` of column `g` of the second.
#[cube]
fn multiply_add(low: Pair<f64>, high: Pair<f64>, right: Pair<f64>, sums: Sums) -> Sums {
    let result: Sums;
    // Reals, since a vector that was built in place would be passed by pointer.
    gpu_asm!(
        "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {result}, {{{a0}, {a1}, {a2}, {a3}}}, {{{b0}, {b1}}}, {{{c0}, {c1}, {c2}, {c3}}};",
        result = out(_) result,
        a0 = in(_) low.extract(0usize), a1 = in(_) low.extract(1usize),
        a2 = in(_) high.extract(0usize), a3 = in(_) high.extract(1usize),
        b0 = in(_) right.extract(0usize), b1 = in(_) right.extract(1usize),
        c0 = in(_) sums.extract(0usize), c1 = in(_) sums.extract(1usize),
        c2 = in(_) sums.extract(2usize), c3 = in(_) sums.extract(3usize),
        options(nomem)
    );
    result
}

/// The taps of a round of points, one for each unit, as `[SIDE, points]` tables in shared memory.
#[derive(CubeType)]
struct Tables {
    /// A row's or column's place in a table is its place in a sheet.
    rows: Shared<[f64]>,
    columns: Shared<[f64]>,
    /// Where each window starts along the pencil.
    starts: Shared<[u32]>,
    #[cube(comptime)]
    job: Job,
}

#[cube]
impl Tables {
    fn new(#[comptime] job: Job) -> Tables {
        let len = comptime![SIDE * stride(&job.tiling) + OVERRUN];
        Tables {
            rows: Shared::<[f64]>::new_slice(len),
            columns: Shared::<[f64]>::new_slice(len),
            starts: Shared::<[u32]>::new_slice(job.tiling.units),
            job,
        }
    }

    /// Enters the unit's point, and returns its first sheet and its taps along the pencil.
    /// A unit with none reaches no sheet.
    fn enter(
        &mut self,
        sorted: &[u32],
        slot: usize,
        total: usize,
        live: bool,
    ) -> (usize, Array<f64>) {
        let job = comptime![self.job.clone()];
        let tiling = comptime![job.tiling.clone()];
        let (row, row_taps) = taps::<f64>(sorted, slot, total, 1usize, comptime![job.clone()]);
        fill(&mut self.rows, row, &row_taps, comptime![tiling.clone()]);
        let (column, column_taps) =
            taps::<f64>(sorted, slot, total, 2usize, comptime![job.clone()]);
        fill(&mut self.columns, column, &column_taps, comptime![tiling.clone()]);
        let (start, taps) = taps::<f64>(sorted, slot, total, 0usize, comptime![job.clone()]);
        self.starts[UNIT_POS as usize] = select(live, start as u32, 0xffffu32);
        (start, taps)
    }

    /// The first sheet for the unit's plane, and the end of those that `count` points reach.
    fn sheets(&self, count: usize) -> (usize, usize) {
        let first = self.starts[0] as usize + UNIT_POS as usize / PLANE;
        (first, self.starts[count - 1] as usize + comptime![self.job.tiling.width])
    }

    /// The range of points that reach `sheet`.
    fn points(&self, sheet: usize) -> (usize, usize) {
        let tiling = comptime![self.job.tiling.clone()];
        let mut counts = 0u32;
        #[unroll]
        for round in 0..comptime![tiling.units / PLANE] {
            let start = self.starts[round * PLANE + UNIT_POS as usize % PLANE] as usize;
            counts += u32::cast_from(start + tiling.width <= sheet);
            counts += u32::cast_from(start <= sheet) << 16;
        }
        let counts = plane_sum(counts) as usize;
        (counts & 0xffff, counts >> 16)
    }

    /// Of `row + offset`.
    fn row_tap(&self, row: usize, #[comptime] offset: usize, point: usize) -> f64 {
        let stride = comptime![stride(&self.job.tiling)];
        self.rows[small(row * stride + point) + offset * stride]
    }

    fn column_tap(&self, column: usize, #[comptime] offset: usize, point: usize) -> f64 {
        let stride = comptime![stride(&self.job.tiling)];
        self.columns[small(column * stride + point) + offset * stride]
    }
}

#[cube]
fn fill(table: &mut Shared<[f64]>, first: usize, taps: &Array<f64>, #[comptime] tiling: Tiling) {
    #[unroll]
    for tap in 0..SIDE {
        let at = (first + tap) % SIDE * comptime![stride(&tiling)] + UNIT_POS as usize;
        if comptime![tap < tiling.width] {
            table[at] = taps[tap];
        } else {
            table[at] = 0.0f64;
        }
    }
}

/// Where a point's term for `sheet` is, in a table with a row for each sheet that it reaches.
#[cube]
fn term_at(sheet: usize, point: usize, #[comptime] tiling: Tiling) -> usize {
    sheet % tiling.width * comptime![stride(&tiling)] + point
}

/// The grid's cell at which a row of a sheet has column 0.
#[cube]
fn row_start(work: &Work, sheet: usize, row: usize) -> usize {
    (work.wrapped(sheet, 0usize) * work.cells(1usize) + work.wrapped(row, 1usize))
        * work.cells(2usize)
}
