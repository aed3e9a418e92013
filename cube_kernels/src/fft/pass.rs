//! The FFT kernel: global memory to registers, in-place stages in shared memory, and back.
//!
//! Stages decimate in frequency, so each butterfly writes where it read and one barrier separates
//! two stages. The last stage undoes the digit reversal by choosing which block each unit reads.
//! A pass that returns goes on from there through the transposes of its stages, last to first.

use cubecl::prelude::*;

use super::butterfly::dft;
use super::layout::{FactorKind, Pass};
use super::place::Place;
use crate::complex::{Cx, Pair};
use crate::launch::{cube_from_last, narrow, scalars};

scalars!(Lines {
    /// How many lines of the pass's size there are.
    total,
    input_start,
    output_start,
    /// The rest place a line within the [`Fields`](super::Fields).
    first_vector,
    coils,
    map_stack,
    /// How many whole images take turns at each [`COIL_RUN`] of the maps that they share; else 1.
    images,
    rows,
    row_stack,
});

#[cube(launch_unchecked)]
pub(super) fn fft<F: Float>(
    twiddles: &[Pair<F>],
    input: &[Pair<F>],
    load_factors: &[F],
    store_factors: &[F],
    maps: &[Pair<F>],
    output: &mut [Pair<F>],
    lines: Lines,
    #[comptime] pass: Pass,
) {
    let stages = comptime![pass.radices.len()];
    let mut shared = Shared::<[Pair<F>]>::new_slice(comptime![pass.shared_len()]);
    let cube = if comptime![pass.backwards] { cube_from_last() } else { CUBE_POS };
    #[unroll]
    for step in 0..comptime![pass.steps()] {
        let stage = comptime![(stages - 1) - step.abs_diff(stages - 1)];
        let radix = comptime![pass.radices[stage]];
        let per_line = comptime![pass.size / radix];
        let butterflies = comptime![per_line * pass.lines];
        let across = comptime![if stage == 0 { pass.load.across } else { pass.store.across }];
        #[unroll]
        for round in 0..comptime![butterflies.div_ceil(pass.units)] {
            let task = UNIT_POS as usize + comptime![round * pass.units];
            let local_line = if across { task % pass.lines } else { task / per_line };
            let butterfly = if across { task / pass.lines } else { task % per_line };
            let line = cube * pass.lines + local_line;
            let mut wanted = task < butterflies && line < lines.total;
            if comptime![pass.skips()] {
                let place = Place::new(min(line, lines.total - 1), lines, comptime![pass.clone()]);
                let is_zero = comptime![pass.load.factors == FactorKind::Marks];
                let marked = if is_zero {
                    place.is_marked(load_factors)
                } else {
                    place.is_marked(store_factors)
                };
                if comptime![is_zero && step + 1 == pass.steps()] {
                    let is_empty = wanted && !marked;
                    if is_empty {
                        #[unroll]
                        for leg in 0..radix {
                            place.clear(output, lines, butterfly, leg * per_line, per_line);
                        }
                    }
                }
                wanted = wanted && marked;
            }
            if wanted {
                let place = Place::new(line, lines, comptime![pass.clone()]);
                let first = local_line * comptime![pass.line_stride()]
                    + first_slot(butterfly, stage, comptime![pass.clone()]);
                let stride = comptime![pass.leg_stride(stage)];
                let span = comptime![pass.block(stage + 1)];
                let offset = butterfly / comptime![per_line / span];

                let mut values = Sequence::<Cx<F>>::new();
                #[unroll]
                for leg in 0..radix {
                    if comptime![step == 0] {
                        let before = comptime![leg * per_line];
                        let value = if comptime![pass.in_place] {
                            place.load(&*output, maps, lines, load_factors, butterfly, before)
                        } else {
                            place.load(input, maps, lines, load_factors, butterfly, before)
                        };
                        values.push(place.joined(value, twiddles, butterfly + before));
                    } else if comptime![step < stages || leg == 0] {
                        values.push(Cx::<F>::load(shared[first + comptime![leg * stride]]));
                    } else {
                        let twiddle =
                            twiddles[offset + comptime![pass.twiddle_start(stage) + leg * span]];
                        let value = Cx::<F>::load(shared[first + comptime![leg * stride]]);
                        values.push(value.times(Cx::<F>::load(twiddle)));
                    }
                }
                let values = dft::<F>(values, radix);
                let values = if comptime![pass.returns && step + 1 == stages] {
                    let mut filtered = Sequence::<Cx<F>>::new();
                    #[unroll]
                    for leg in 0..radix {
                        let at = narrow(place.spectrum() + butterfly) + comptime![leg * per_line];
                        // Between two conjugations, a DFT is the inverse one.
                        filtered.push(values[leg].scaled(store_factors[at]).conjugated_if(true));
                    }
                    dft::<F>(filtered, radix)
                } else {
                    values
                };

                #[unroll]
                for leg in 0..radix {
                    if comptime![step + 1 == pass.steps()] {
                        let before = comptime![leg * per_line];
                        place.store(
                            values[leg],
                            output,
                            maps,
                            lines,
                            store_factors,
                            butterfly,
                            before,
                            per_line,
                        );
                    } else if comptime![leg == 0 || step + 1 >= stages] {
                        shared[first + comptime![leg * stride]] = values[leg].pair();
                    } else {
                        let twiddle =
                            twiddles[offset + comptime![pass.twiddle_start(stage) + leg * span]];
                        shared[first + comptime![leg * stride]] =
                            values[leg].times(Cx::<F>::load(twiddle)).pair();
                    }
                }
            }
        }
        if comptime![step + 1 < pass.steps()] {
            sync_cube();
        }
    }
}

/// Where in its line's shared memory a butterfly's first leg lies. The low digits of `butterfly`
/// are the frequencies that earlier stages fixed, and the rest is its offset in that block.
#[cube]
fn first_slot(butterfly: usize, #[comptime] stage: usize, #[comptime] pass: Pass) -> usize {
    let mut rest = butterfly;
    let mut slot = 0usize;
    #[unroll]
    for before in 0..stage {
        let radix = comptime![pass.radices[before]];
        let stride = comptime![pass.leg_stride(before)];
        slot += rest % radix * stride;
        rest /= radix;
    }
    slot + rest * comptime![pass.value_stride()]
}
