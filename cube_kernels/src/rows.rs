//! Reductions of long rows, in a fixed order. Frameworks give a row to one unit or one cube.

use cubecl::prelude::*;

use crate::launch::{UNITS, launch, scalars};
use crate::real::{Real, magnitude_word};
use crate::{Launcher, Precision};

/// The reals that a unit takes at a time.
const LOADS: usize = 8;
const BLOCK: usize = LOADS * UNITS;
const GROUP: usize = 16;

/// What a row is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum of its values.
    Sum,
    /// Its inner product with the same row of a second array.
    Dot,
    /// Its largest magnitude, or NaN if it has one.
    Peak,
}

scalars!(Reduced { cubes, blocks, len });

/// Reduces each of `rows` rows of `len` reals. Only [`Reduction::Dot`] reads the second input.
///
/// # Safety
/// The inputs must hold their rows, none empty and fewer than `2^32` reals in all, and `output` a real
/// for each.
pub unsafe fn reduce_rows<L: Launcher>(
    launcher: &L,
    precision: Precision,
    reduction: Reduction,
    [rows, len]: [usize; 2],
    [first, second]: [&L::Buffer; 2],
    output: &L::Buffer,
) {
    let blocks = len.div_ceil(BLOCK);
    let cubes = rows * blocks;
    let partial = (blocks > 1).then(|| launcher.allocate(cubes * precision.complex_bytes() / 2));
    // SAFETY: the caller vouches for the ends, and `partial` has a real for each block.
    unsafe {
        launch!(
            launcher, reduce_blocks::ReduceBlocks[precision], cubes: cubes, units: UNITS,
            reads: [first, second], writes: [partial.as_ref().unwrap_or(output)],
            Reduced { cubes, blocks, len }, reduction,
        );
        if let Some(partial) = &partial {
            let rest = if reduction == Reduction::Dot { Reduction::Sum } else { reduction };
            reduce_rows(launcher, precision, rest, [rows, blocks], [partial; 2], output);
        }
    }
}

#[cube]
fn combined<F: Real>(a: F, b: F, #[comptime] reduction: Reduction) -> F {
    if comptime![reduction == Reduction::Peak] {
        // Compared as integers, NaN is the largest.
        let (high_a, high_b) = (magnitude_word::<F>(a), magnitude_word::<F>(b));
        select(high_a > high_b || high_a == high_b && F::low_word(a) > F::low_word(b), a, b).abs()
    } else {
        a + b
    }
}

#[cube(launch_unchecked)]
fn reduce_blocks<F: Real>(
    first: &[F],
    second: &[F],
    output: &mut [F],
    sizes: Reduced,
    #[comptime] reduction: Reduction,
) {
    if CUBE_POS >= sizes.cubes {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let mut own = F::new(0.0f32);
    #[unroll]
    for load in 0..LOADS {
        let column = CUBE_POS % sizes.blocks * BLOCK + load * UNITS + unit;
        let at = CUBE_POS / sizes.blocks * sizes.len + min(column, sizes.len - 1);
        let term =
            if comptime![reduction == Reduction::Dot] { first[at] * second[at] } else { first[at] };
        own = combined::<F>(own, select(column < sizes.len, term, F::new(0.0f32)), reduction);
    }
    let mut shared = Shared::<[F]>::new_slice(UNITS);
    shared[unit] = own;
    #[unroll]
    for level in 0..2usize {
        let left = comptime![UNITS / GROUP.pow(level as u32 + 1)];
        sync_cube();
        if unit < left {
            #[unroll]
            for member in 1..GROUP {
                own = combined::<F>(own, shared[unit + member * left], reduction);
            }
            shared[unit] = own;
        }
    }
    if unit == 0 {
        output[CUBE_POS] = own;
    }
}
