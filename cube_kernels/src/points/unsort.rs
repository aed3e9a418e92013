//! From sorted order back to the caller's, by gathering. A scattered store costs nearly three times
//! a scattered load, which outweighs the extra pass when windows are small.

use cubecl::prelude::*;

use crate::launch::{UNITS, launch, scalars};
use crate::{Launcher, Slab};

const ROUNDS: usize = 4;

scalars!(Gathered { cubes, blocks, count, stack, first_set, output_start });

/// Sets `output[v][j]` to `input[v][places[set][j]]` for the slab's vectors `v`, whose elements are
/// `words` words each.
///
/// # Safety
/// `places` must be below `count`, and every buffer must hold its shape.
pub(crate) unsafe fn unsort<L: Launcher>(
    launcher: &L,
    words: usize,
    slab: Slab,
    count: usize,
    places: &L::Buffer,
    input: &L::Buffer,
    (output, output_start): (&L::Buffer, usize),
) {
    let Slab { first_set, sets, stack } = slab;
    let blocks = count.div_ceil(UNITS * ROUNDS);
    let sizes =
        Gathered { cubes: sets * stack * blocks, blocks, count, stack, first_set, output_start };
    // SAFETY: the caller vouches for the places and the buffers.
    unsafe {
        launch!(
            launcher, gather::Gather, cubes: sizes.cubes, units: UNITS,
            reads: [places, input], writes: [output], sizes, words,
        );
    }
}

#[cube(launch_unchecked)]
fn gather<N: Size>(
    places: &[u32],
    input: &[Vector<u32, N>],
    output: &mut [Vector<u32, N>],
    sizes: Gathered,
) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let vector = CUBE_POS / sizes.blocks;
    let first = CUBE_POS % sizes.blocks * ROUNDS * UNITS + UNIT_POS as usize;
    let set_start = (sizes.first_set + vector / sizes.stack) * sizes.count;
    let mut loaded = Sequence::<Vector<u32, N>>::new();
    #[unroll]
    for round in 0..ROUNDS {
        let place = places[set_start + min(first + round * UNITS, sizes.count - 1)];
        loaded.push(input[vector * sizes.count + place as usize]);
    }
    #[unroll]
    for round in 0..ROUNDS {
        let index = first + round * UNITS;
        if index < sizes.count {
            output[sizes.output_start + vector * sizes.count + index] = loaded[round];
        }
    }
}
