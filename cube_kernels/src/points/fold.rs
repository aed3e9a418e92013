//! From a point's coordinates to its tile, and to the words that it is stored as.

use cubecl::prelude::*;

use super::turns::Turns;
use super::{POISONED, Packing, Sorting};
use crate::real::{Real, is_finite};
use crate::tiles::pick;

#[derive(CubeType)]
pub(super) struct Folded {
    pub tile: usize,
    /// As [`Packing`] describes them.
    pub words: Array<u32>,
}

/// How many tiles cover the grid along one of three axes.
#[cube]
pub(super) fn tiles_along(
    sizes: Sorting,
    #[comptime] axis: usize,
    #[comptime] packing: Packing,
) -> usize {
    pick(sizes.cells0, sizes.cells1, sizes.cells2, axis).div_ceil(comptime![packing.tile[axis]])
}

/// A point's coordinates.
#[cube]
pub(super) fn read<F: Real>(
    coordinates: &[F],
    set: usize,
    index: usize,
    sizes: Sorting,
    #[comptime] dims: usize,
) -> Array<F> {
    let start = (set % sizes.stored_sets * sizes.count + index) * sizes.stride;
    let mut point = Array::<F>::new(dims);
    #[unroll]
    for axis in 0..dims {
        point[axis] = coordinates[start + axis];
    }
    point
}

/// The first of the words is left without the point's index.
#[cube]
pub(super) fn fold<F: Real>(
    point: &Array<F>,
    frames: &[u32],
    set: usize,
    sizes: Sorting,
    #[comptime] packing: Packing,
) -> Folded {
    let dims = comptime![packing.dims];
    let mut words = Array::<u32>::new(comptime![packing.words()]);
    let mut tile = 0usize;
    let mut finite = true;
    #[unroll]
    for axis in 0..dims {
        let padded_axis = comptime![axis + 3 - dims];
        let cells = pick(sizes.cells0, sizes.cells1, sizes.cells2, padded_axis);
        let length = comptime![packing.tile[padded_axis]];
        let bits = comptime![packing.cell_bits(padded_axis)];
        let coordinate = point[axis];
        finite = finite && is_finite::<F>(coordinate);
        let turns = Turns::of::<F>(coordinate, frames, set * dims % sizes.frames + axis);
        let (cell, fraction) = turns.in_cells(cells as u32);
        tile = tile * tiles_along(sizes, padded_axis, packing) + cell as usize / length;
        words[1 + axis] = (cell % length as u32) << (32 - bits) | fraction.high >> bits;
        if comptime![packing.precision.words() == 2] {
            words[1 + dims + axis] = fraction.high << (32 - bits) | fraction.low >> bits;
        }
    }
    words[0] = select(finite, 0u32, POISONED);
    Folded { tile, words }
}
