//! The collimator's blur, one axis at a time. Each is symmetric, and so its own transpose.

use cubecl::prelude::*;

use super::{HEADER, Views};
use crate::launch::UNITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Blur {
    /// Planes to planes, along the slices.
    Axial,
    /// Planes to counts: along the bins, and summed over depth.
    Sum,
    /// Its transpose.
    Smear,
}

#[cube(launch_unchecked)]
pub(super) fn blur_planes<F: Float>(
    table: &[F],
    input: &[F],
    output: &mut [F],
    sizes: Views,
    #[comptime] kind: Blur,
) {
    let at = CUBE_POS * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let detector = sizes.bins * sizes.slices;
    let (plane, ray) = (at / detector, at % detector);
    let (bin, slice) = (ray / sizes.slices, ray % sizes.slices);
    let per_depth = 2 * (sizes.taps + 1);
    if comptime![kind == Blur::Sum] {
        let mut sum = F::new(0.0f32);
        for depth in 0..sizes.depths {
            let blur = sizes.table_row(plane) + HEADER + depth * per_depth;
            let center = (plane * sizes.depths + depth) * detector + ray;
            sum += convolved::<F>(table, blur, input, center, bin, sizes.bins, sizes.slices);
        }
        output[sizes.counts_start + at] = sum;
    } else {
        let view = plane / sizes.depths;
        let blur = sizes.table_row(view) + HEADER + plane % sizes.depths * per_depth;
        if comptime![kind == Blur::Axial] {
            output[at] = convolved::<F>(
                table,
                blur + sizes.taps + 1,
                input,
                at,
                slice,
                sizes.slices,
                1usize,
            );
        } else {
            let center = sizes.counts_start + view * detector + ray;
            output[at] = convolved::<F>(table, blur, input, center, bin, sizes.bins, sizes.slices);
        }
    }
}

/// The blur at `center`, which is value `index` of a line of `len` that lie `stride` apart.
#[cube]
fn convolved<F: Float>(
    table: &[F],
    blur: usize,
    input: &[F],
    center: usize,
    index: usize,
    len: usize,
    stride: usize,
) -> F {
    let reach = u32::cast_from(table[blur]) as usize;
    let mut sum = table[blur + 1] * input[center];
    for distance in 1..reach + 1 {
        let mut pair = F::new(0.0f32);
        if distance <= index {
            pair += input[center - distance * stride];
        }
        if index + distance < len {
            pair += input[center + distance * stride];
        }
        sum = fma(table[blur + 1 + distance], pair, sum);
    }
    sum
}
