//! The order in which a unit goes through its point's window, so that no two units meet in a bank.
//!
//! Sixteen units must start in sixteen different banks, but chance gives some banks a third more points
//! than others. Where a tile [staggers](super::Tiling::staggers), each cell of a plane of a window is
//! one bank on from the cell before it, even across rows. A *late* unit takes the plane's last cell first,
//! and so stays one bank behind. Each point thus has a choice of two banks, and dealing evens them out.

use cubecl::prelude::*;

use super::Tiling;
use super::footprint::Footprint;
use super::work::small;
use crate::real::Real;

/// A footprint as rows of steps. The first step of a late unit's row ends the row before.
#[derive(CubeType)]
pub(super) struct Walk<F: Real> {
    /// The tap of each step along a row.
    pub inner: Array<F>,
    late: bool,
    /// In the first plane, the cells of the first step of the first row and of the second row, and of
    /// the second step.
    starts: Sequence<usize>,
    #[cube(comptime)]
    tiling: Tiling,
}

#[cube]
impl<F: Real> Walk<F> {
    pub fn over(footprint: &Footprint<F>, #[comptime] tiling: Tiling) -> Walk<F> {
        let width = comptime![tiling.width];
        let late = lateness(footprint.cell, comptime![tiling.clone()]);
        let inner = in_steps::<F>(&footprint.inner, width, late);
        let (pitch, last) = comptime![(tiling.padded()[2], width - 1)];
        let mut starts = Sequence::new();
        starts.push(small(footprint.cell + late * comptime![last * (pitch + 1)]));
        starts.push(small(footprint.cell + pitch - late * comptime![pitch - last]));
        starts.push(small(footprint.cell + 1 - late));
        Walk::<F> { inner, late: late == 1, starts, tiling }
    }

    /// The product of both taps of the first step of `row`.
    pub fn leading(&self, footprint: &Footprint<F>, row: usize) -> F {
        stepped::<F>(&footprint.middle, row, comptime![self.tiling.reach(1)], self.late)
            * self.inner[0]
    }

    /// The first two steps of `row`, in the plane that is `plane` cells on. The others follow the second.
    pub fn row(&self, plane: usize, row: usize) -> (Step, Step) {
        let pitch = comptime![self.tiling.padded()[2]];
        let start = select(row == 0, self.starts[0], self.starts[1]);
        let first = Step { start, offset: plane + (max(row, 1) - 1) * pitch };
        (first, Step { start: self.starts[2], offset: plane + row * pitch })
    }
}

/// The cell at the sum of these. Where loops are unrolled the offset is a constant, and kept apart it
/// costs no instruction.
#[derive(CubeType)]
pub(super) struct Step {
    pub start: usize,
    pub offset: usize,
}

/// One if the unit is late for a window that starts at `cell`. A point was dealt to the unit of its own
/// bank, or to the one before.
#[cube]
pub(super) fn lateness(cell: usize, #[comptime] tiling: Tiling) -> usize {
    (cell + UNIT_POS as usize) & comptime![usize::from(tiling.staggers())]
}

/// The tap of each step along a row.
#[cube]
pub(super) fn in_steps<F: Real>(taps: &Array<F>, #[comptime] len: usize, late: usize) -> Array<F> {
    let mut steps = Array::<F>::new(len);
    #[unroll]
    for step in 0..len {
        steps[step] = stepped::<F>(taps, step, len, late == 1);
    }
    steps
}

/// Tap `step` of `len`, or for a `late` unit the one before it.
#[cube]
pub(super) fn stepped<F: Real>(
    taps: &Array<F>,
    step: usize,
    #[comptime] len: usize,
    late: bool,
) -> F {
    select(late, taps[select(step == 0, len, step) - 1], taps[step])
}
