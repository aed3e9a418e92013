//! The FFT kernel: global memory to registers, in-place stages in shared memory, and back.
//!
//! Stages decimate in frequency, so each butterfly writes where it read and one barrier separates
//! two stages. The last stage undoes the digit reversal by choosing which block each unit reads.
//! A pass that returns goes on from there through the transposes of its stages, last to first.

use cubecl::prelude::*;

use super::butterfly::dft;
use super::layout::{FINE_STEPS, FactorKind, Pass, Port};
use crate::complex::{Cx, Pair};
use crate::launch::scalars;
use crate::real::constant;

scalars!(Lines {
    /// How many lines of the pass's size there are.
    total,
    /// The distance between a line's values in global memory.
    inner,
    input_start,
    input_spacing,
    output_start,
    /// The rest place a line within the [`Fields`](super::Fields).
    first_vector,
    coils,
    map_stack,
    map_spacing,
    rows,
    spectrum_stack,
});

#[cube(launch_unchecked)]
pub(super) fn fft<F: Float>(
    input: &[Pair<F>],
    twiddles: &[Pair<F>],
    load_factors: &[F],
    store_factors: &[F],
    maps: &[Pair<F>],
    output: &mut [Pair<F>],
    lines: Lines,
    #[comptime] pass: Pass,
) {
    let stages = comptime![pass.radices.len()];
    let mut shared = Shared::<[Pair<F>]>::new_slice(comptime![pass.shared_len()]);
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
            let line = CUBE_POS * pass.lines + local_line;
            if task < butterflies && line < lines.total {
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
                        let index = butterfly + comptime![leg * per_line];
                        let value = place.load(
                            input,
                            maps,
                            lines,
                            load_factors,
                            index,
                            comptime![pass.clone()],
                        );
                        values.push(place.joined(value, twiddles, index, comptime![pass.clone()]));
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
                        let at = place.spectrum + butterfly + comptime![leg * per_line];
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
                        let index = butterfly + comptime![leg * per_line];
                        let start = lines.output_start;
                        place.store(
                            values[leg],
                            output,
                            start,
                            store_factors,
                            index,
                            comptime![pass.clone()],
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

/// Where a line of one pass lies in global memory.
#[derive(CubeType)]
struct Place {
    /// The index over the axes before the transformed one.
    outer: usize,
    /// Which decimated part of the whole line this is.
    part: usize,
    /// The index over the axes after the transformed one, and their size.
    column: usize,
    inner: usize,
    /// What stands for `outer` in the input and in the maps, and where the line's spectrum starts.
    source: usize,
    map: usize,
    spectrum: usize,
}

#[cube]
impl Place {
    fn new(line: usize, lines: Lines, #[comptime] pass: Pass) -> Place {
        let parts = comptime![pass.length / pass.size];
        let inner = if comptime![pass.strided] { lines.inner } else { 1usize.runtime() };
        let row = line / inner;
        let outer = row / parts;
        let mut source = outer;
        let mut map = 0usize;
        let mut spectrum = 0usize;
        if comptime![pass.maps] {
            let vector = lines.first_vector + outer;
            source = vector / lines.coils - lines.first_vector / lines.coils;
            map += vector / lines.map_stack * lines.coils + vector % lines.coils;
        }
        if comptime![pass.filters] {
            let set = (lines.first_vector + outer / lines.rows) / lines.spectrum_stack;
            spectrum += (set * lines.rows + outer % lines.rows) * pass.length;
        }
        Place { outer, part: row % parts, column: line % inner, inner, source, map, spectrum }
    }

    fn address(&self, outer: usize, stored: usize, #[comptime] port: Port) -> usize {
        outer * port.len * self.inner + self.column + stored * self.inner
    }

    fn load<F: Float>(
        &self,
        input: &[Pair<F>],
        maps: &[Pair<F>],
        lines: Lines,
        factors: &[F],
        index: usize,
        #[comptime] pass: Pass,
    ) -> Cx<F> {
        let position = self.part + index * comptime![pass.length / pass.size];
        let mut pair = Pair::<F>::new(F::new(0.0f32));
        if is_stored(position, pass.length, pass.load) {
            let stored = stored_index(position, pass.length, pass.load);
            let address = self.address(self.source, stored, pass.load) * lines.input_spacing;
            let value = Cx::<F>::load(input[lines.input_start + address]);
            let value = if comptime![pass.maps] {
                let address = self.address(self.map, stored, pass.load) * lines.map_spacing;
                value.times(Cx::<F>::load(maps[address]))
            } else {
                value
            };
            pair = weighted::<F>(value, factors, stored, pass.load).pair();
        }
        Cx::<F>::load(pair).conjugated_if(pass.load.conjugate)
    }

    /// Applies the twiddle between this pass and those before it.
    fn joined<F: Float>(
        &self,
        value: Cx<F>,
        twiddles: &[Pair<F>],
        index: usize,
        #[comptime] pass: Pass,
    ) -> Cx<F> {
        if comptime![pass.done == 1] {
            value
        } else {
            let start = comptime![pass.twiddle_start(pass.radices.len())];
            let step = index * (self.part % pass.done);
            let fine = Cx::<F>::load(twiddles[start + step % FINE_STEPS]);
            let coarse = Cx::<F>::load(twiddles[start + FINE_STEPS + step / FINE_STEPS]);
            value.times(fine.times(coarse))
        }
    }

    fn store<F: Float>(
        &self,
        value: Cx<F>,
        output: &mut [Pair<F>],
        start: usize,
        factors: &[F],
        index: usize,
        #[comptime] pass: Pass,
    ) {
        let position =
            (self.part / pass.done * pass.size + index) * pass.done + self.part % pass.done;
        if is_stored(position, pass.length, pass.store) {
            let stored = stored_index(position, pass.length, pass.store);
            let scale = constant::<F>(comptime![f64::from_bits(pass.scale)]);
            let value = value.conjugated_if(pass.store.conjugate).scaled(scale);
            output[start + self.address(self.outer, stored, pass.store)] =
                weighted::<F>(value, factors, self.spectrum + stored, pass.store).pair();
        }
    }
}

#[cube]
fn is_stored(position: usize, #[comptime] length: usize, #[comptime] port: Port) -> bool {
    if comptime![port.len == length] {
        true.runtime()
    } else {
        position < comptime![port.len - port.negative]
            || position >= comptime![length - port.negative]
    }
}

#[cube]
fn stored_index(position: usize, #[comptime] length: usize, #[comptime] port: Port) -> usize {
    let mut index = position;
    if comptime![port.len < length && port.negative > 0] {
        let gap = comptime![length - port.len];
        index = select(index < comptime![port.len - port.negative], index, index - gap);
    }
    if comptime![port.rotation > 0] {
        let wrap = comptime![port.len - port.rotation];
        index = select(index < wrap, index + port.rotation, index - wrap);
    }
    index
}

#[cube]
fn weighted<F: Float>(value: Cx<F>, factors: &[F], stored: usize, #[comptime] port: Port) -> Cx<F> {
    match comptime![port.factors] {
        FactorKind::None => value,
        FactorKind::Real => value.scaled(factors[stored]),
        FactorKind::Complex { conjugate } => {
            let factor = Cx::<F>::new(factors[2 * stored], factors[2 * stored + 1]);
            value.times(factor.conjugated_if(conjugate))
        }
    }
}
