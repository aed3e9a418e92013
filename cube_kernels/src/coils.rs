//! Coil maps, and the sum over coils that ends a transform with them.

use std::ops::Range;

use cubecl::prelude::*;

use crate::complex::{Cx, Pair};
use crate::launch::{UNITS, cube_from_last, launch, scalars};
use crate::{Launcher, Precision, Span};

/// Loads that a unit has in flight together, as there may be few cells and many coils.
const LOADS: usize = 8;

/// Complex factors as `[sets, coils, cells]`. Vector `v` is image `v / coils` times map `v % coils`.
pub struct Maps<'a, B> {
    /// The values.
    pub buffer: &'a B,
    /// As [`Span::spacing`].
    pub spacing: usize,
    /// How many maps a set has.
    pub coils: usize,
    /// How many consecutive vectors share a set: a multiple of `coils`.
    pub stack: usize,
}

scalars!(Combined { total, cells, first_vector, end_vector, coils, stack, spacing, images_start });

/// Sums `vectors`, each times its conjugate map, into their images. An image whose first coils came
/// before is added to, and the others are overwritten.
///
/// # Safety
/// `input` must hold these vectors, of `cells` each, and `images` theirs. The maps must have a set
/// for each vector. Each of the three must be fewer than `2^31` values.
pub unsafe fn combine_coils<L: Launcher>(
    launcher: &L,
    precision: Precision,
    &Maps { buffer: maps, spacing, coils, stack }: &Maps<'_, L::Buffer>,
    vectors: Range<usize>,
    cells: usize,
    input: &L::Buffer,
    images: Span<'_, L::Buffer>,
) {
    let Range { start: first_vector, end: end_vector } = vectors;
    let total = (end_vector.div_ceil(coils) - first_vector / coils) * cells;
    let (images, images_start) = images.bind(launcher, precision);
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        launch!(
            launcher, combine::Combine[precision], cubes: total.div_ceil(UNITS), units: UNITS,
            reads: [input, maps], writes: [&images],
            Combined { total, cells, first_vector, end_vector, coils, stack, spacing, images_start }, LOADS,
        );
    }
}

#[cube(launch_unchecked)]
fn combine<F: Float>(
    input: &[Pair<F>],
    maps: &[Pair<F>],
    images: &mut [Pair<F>],
    sizes: Combined,
    #[comptime] loads: usize,
) {
    // Backwards, as the last vectors are still in cache.
    let at = cube_from_last() * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let cell = at % sizes.cells;
    let own = (sizes.first_vector / sizes.coils + at / sizes.cells) * sizes.coils;
    let first_map = own / sizes.stack * sizes.coils;
    let (start, end) = (max(own, sizes.first_vector), min(own + sizes.coils, sizes.end_vector));
    let zero = Pair::<F>::new(F::new(0.0f32));
    let mut sum = zero;
    if start > own {
        sum = images[sizes.images_start + at];
    }
    for first in range_stepped(start, end, loads) {
        #[unroll]
        for load in 0..loads {
            let vector = min(first + load, end - 1);
            let value = Cx::<F>::load(input[(vector - sizes.first_vector) * sizes.cells + cell]);
            let map = maps[((first_map + vector - own) * sizes.cells + cell) * sizes.spacing];
            let term = value.times(Cx::<F>::load(map).conjugated_if(true)).pair();
            sum += select(first + load < end, term, zero);
        }
    }
    images[sizes.images_start + at] = sum;
}
