//! The lines of the grid, along its last axis, that any window can reach. Clustered points leave most of
//! them empty, and those need neither clearing nor an FFT.

use cubecl::prelude::*;

use super::cover::Cover;
use crate::complex::Pair;
use crate::launch::{UNITS, cube_from_last, launch, scalars};
use crate::points::{Packing, Starts};
use crate::{Launcher, Reached, Slab, SortedPoints, Span};

const ROUNDS: usize = 8;

scalars!(Marked { total, cells0, cells1, tiles0, tiles1, tiles2, chunks, bin_starts });
scalars!(Cleared { start, len, first_set, stack });

impl<L: Launcher> SortedPoints<L> {
    /// For each set and line, a real that is zero if no tile with points covers it.
    ///
    /// # Safety
    /// The table must have the starts of the bins, as they were counted, from `bin_starts` on.
    pub(crate) unsafe fn mark_lines(&self, bin_starts: usize) -> L::Buffer {
        let Self { launcher, tiling, grid: [cells0, cells1, _], chunks, .. } = self;
        let (total, [tiles0, tiles1, tiles2]) =
            (self.sets * cells0 * cells1, tiling.tiles(self.grid));
        let marks = launcher.allocate(total * tiling.precision.complex_bytes() / 2);
        let sizes = Marked {
            total,
            cells0: *cells0,
            cells1: *cells1,
            tiles0,
            tiles1,
            tiles2,
            chunks: *chunks,
            bin_starts,
        };
        // SAFETY: the caller vouches for the table, and there is a mark for each line.
        unsafe {
            launch!(
                launcher, mark::Mark[tiling.precision], cubes: total.div_ceil(UNITS), units: UNITS,
                reads: [&self.table], writes: [&marks], sizes, tiling.packing(),
            );
        }
        marks
    }

    /// The lines of the slab's grids that matter, if the tiling skips the others.
    pub fn reached(&self, slab: Slab) -> Option<Reached<'_, L::Buffer>> {
        let Slab { first_set, stack, .. } = slab;
        Some(Reached {
            marks: self.marks.as_ref()?,
            first_set,
            rows: self.grid[0] * self.grid[1],
            stack,
        })
    }

    /// Clears the slab's grids, as far as they matter.
    ///
    /// # Safety
    /// As for [`spread`](Self::spread).
    pub(super) unsafe fn clear_lines(&self, slab: Slab, grid: Span<'_, L::Buffer>) {
        let Self { launcher, tiling, .. } = self;
        let len = slab.sets * slab.stack * self.grid.iter().product::<usize>();
        // SAFETY: the caller vouches for the span and the sets, which each have their marks.
        unsafe {
            let Some(Reached { marks, first_set, rows, stack }) = self.reached(slab) else {
                return crate::clear(launcher, tiling.precision, grid, len);
            };
            let (grid, start) = grid.bind(launcher, tiling.precision);
            launch!(
                launcher, clear_marked::ClearMarked[tiling.precision], cubes: len.div_ceil(ROUNDS * UNITS), units: UNITS,
                reads: [marks], writes: [&grid], Cleared { start, len, first_set, stack }, [rows, self.grid[2]],
            );
        }
    }
}

#[cube(launch_unchecked)]
fn mark<F: Float>(table: &[Starts], marks: &mut [F], sizes: Marked, #[comptime] packing: Packing) {
    let line = CUBE_POS * UNITS + UNIT_POS as usize;
    if line >= sizes.total {
        terminate!();
    }
    let (plane, tiles) = (line / sizes.cells1, sizes.tiles0 * sizes.tiles1 * sizes.tiles2);
    let set_start = sizes.bin_starts + plane / sizes.cells0 * (sizes.chunks * tiles + 1);
    let outer = Cover::new(plane % sizes.cells0, sizes.cells0, 0usize, packing);
    let middle = Cover::new(line % sizes.cells1, sizes.cells1, 1usize, packing);
    let mut points = 0u32;
    for row in 0..outer.count * middle.count {
        let (tile0, _) = outer.get(row / middle.count);
        let (tile1, _) = middle.get(row % middle.count);
        for chunk in 0..sizes.chunks {
            let first = set_start + chunk * tiles + (tile0 * sizes.tiles1 + tile1) * sizes.tiles2;
            points |= (table[first + sizes.tiles2] - table[first]).extract(0usize);
        }
    }
    marks[line] = F::cast_from(min(points, 1));
}

/// `shape` is the lines of a grid and their length.
#[cube(launch_unchecked)]
fn clear_marked<F: Float>(
    marks: &[F],
    grid: &mut [Pair<F>],
    sizes: Cleared,
    #[comptime] shape: [usize; 2],
) {
    let (rows, length) = comptime![(shape[0], shape[1])];
    // Backwards, so that what the next kernel starts on is still in cache.
    let first = cube_from_last() * ROUNDS * UNITS + UNIT_POS as usize;
    let mut own = Sequence::<F>::new();
    #[unroll]
    for round in 0..ROUNDS {
        let line = min(first + round * UNITS, sizes.len - 1) / length;
        own.push(marks[(sizes.first_set + line / rows / sizes.stack) * rows + line % rows]);
    }
    #[unroll]
    for round in 0..ROUNDS {
        let cell = first + round * UNITS;
        if cell < sizes.len && own[round] != F::new(0.0f32) {
            grid[sizes.start + cell] = Pair::<F>::new(F::new(0.0f32));
        }
    }
}
