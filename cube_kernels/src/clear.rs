//! Filling memory with zeros.

use cubecl::prelude::*;

use crate::launch::{UNITS, cube_from_last, launch, scalars};
use crate::{Launcher, Precision, Span};

const ROUNDS: usize = 8;

scalars!(Range { start, len });

/// Sets `len` complex values to zero.
///
/// # Safety
/// `span` must hold that many.
pub unsafe fn clear<L: Launcher>(
    launcher: &L,
    precision: Precision,
    span: Span<'_, L::Buffer>,
    len: usize,
) {
    let (buffer, start) = span.bind(launcher, precision);
    let (start, len) = (start * precision.words(), len * precision.words());
    // SAFETY: the kernel writes `len` pairs of words from `start`, which the caller vouches for.
    unsafe {
        launch!(
            launcher, zero::Zero, cubes: len.div_ceil(UNITS * ROUNDS), units: UNITS,
            reads: [], writes: [&buffer], Range { start, len }, ROUNDS,
        );
    }
}

/// A buffer of `count` counters at zero.
pub(crate) fn counters<L: Launcher>(launcher: &L, count: usize) -> L::Buffer {
    let pairs = count.div_ceil(2);
    let buffer = launcher.allocate(8 * pairs);
    // SAFETY: the buffer was just sized for `pairs` values of 8 bytes.
    unsafe { clear(launcher, Precision::F32, Span::whole(&buffer), pairs) };
    buffer
}

#[cube(launch_unchecked)]
fn zero(words: &mut [Vector<u32, Const<2>>], range: Range, #[comptime] rounds: usize) {
    // Backwards, so that what the next kernel starts on is still in cache.
    let cube = cube_from_last();
    #[unroll]
    for round in 0..rounds {
        let index = (cube * rounds + round) * UNITS + UNIT_POS as usize;
        if index < range.len {
            words[range.start + index] = Vector::new(0u32);
        }
    }
}
