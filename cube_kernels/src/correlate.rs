//! The last step of a gradient by points: a sum of products over the batch, in a fixed order.

use cubecl::prelude::*;

use crate::complex::{Cx, Pair};
use crate::launch::{UNITS, launch, scalars};
use crate::real::constant;
use crate::{Constants, Launcher, Precision, Span};

scalars!(Correlated { total, count, stack, spacing });

/// Writes `Re(factors[d] * Σ conj(weights) * slopes[d])` as `[sets, count, dims]`, summing over the
/// middle axis of arrays of `[sets, stack, count]`.
///
/// # Safety
/// There must be 1 to 3 slopes, each with a factor and without padding. Every buffer must hold its
/// shape from its start, in fewer than `2^31` values.
pub unsafe fn correlate<L: Launcher>(
    launcher: &L,
    precision: Precision,
    [sets, stack, count]: [usize; 3],
    weights: Span<'_, L::Buffer>,
    slopes: &[&L::Buffer],
    factors: &[[f64; 2]],
    output: &L::Buffer,
) {
    let total = sets * count;
    let slope = |axis: usize| slopes[axis % slopes.len()];
    let factors: Constants = factors.as_flattened().iter().copied().collect();
    // SAFETY: the caller vouches for the buffers; those past the last axis are not read.
    unsafe {
        launch!(
            launcher, sum_products::SumProducts[precision], cubes: total.div_ceil(UNITS), units: UNITS,
            reads: [weights.buffer, slope(0), slope(1), slope(2)], writes: [output],
            Correlated { total, count, stack, spacing: weights.spacing }, factors,
        );
    }
}

#[cube(launch_unchecked)]
fn sum_products<F: Float>(
    weights: &[Pair<F>],
    first: &[Pair<F>],
    second: &[Pair<F>],
    third: &[Pair<F>],
    output: &mut [F],
    sizes: Correlated,
    #[comptime] factors: Constants,
) {
    let point = CUBE_POS * UNITS + UNIT_POS as usize;
    if point >= sizes.total {
        terminate!();
    }
    let dims = comptime![factors.len() / 2];
    let mut sums = Array::<F>::new(dims);
    #[unroll]
    for axis in 0..dims {
        sums[axis] = F::new(0.0f32);
    }
    let start = point / sizes.count * sizes.stack * sizes.count + point % sizes.count;
    for vector in 0..sizes.stack {
        let at = start + vector * sizes.count;
        let weight = Cx::<F>::load(weights[at * sizes.spacing]).conjugated_if(true);
        #[unroll]
        for axis in 0..dims {
            let slope = if comptime![axis == 0] {
                first[at]
            } else if comptime![axis == 1] {
                second[at]
            } else {
                third[at]
            };
            let re = constant::<F>(comptime![factors.get(2 * axis)]);
            let factor = Cx::<F>::new(re, constant::<F>(comptime![factors.get(2 * axis + 1)]));
            sums[axis] += weight.times(Cx::<F>::load(slope)).times(factor).re;
        }
    }
    #[unroll]
    for axis in 0..dims {
        output[point * dims + axis] = sums[axis];
    }
}
