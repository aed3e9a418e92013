//! A pass's loads and stores of global memory.
//!
//! One leg of all butterflies covers a run of the line that is known when the kernel is built. So is
//! whether that run is padding, and where it is stored, and most legs cost no arithmetic.

use cubecl::prelude::*;

use super::layout::{COIL_RUN, FINE_STEPS, FactorKind, Pass, Port, Strides};
use super::pass::Lines;
use crate::atomics::accumulate_complex;
use crate::complex::{Cx, Pair};
use crate::launch::narrow;
use crate::real::constant;

/// Where a line of one pass lies.
#[derive(CubeType)]
pub(super) struct Place {
    /// The index over the axes before the transformed one.
    outer: usize,
    /// Which decimated part of the whole line this is.
    part: usize,
    /// The index over the axes after the transformed one.
    column: usize,
    /// What stands for `outer` in images and in the maps, and the line's row in a spectrum or marks.
    image: usize,
    map: usize,
    field_row: usize,
    #[cube(comptime)]
    pass: Pass,
}

/// Where a value is stored within its line: at `near + far`.
#[derive(CubeType)]
struct Stored {
    exists: bool,
    near: usize,
    #[cube(comptime)]
    far: usize,
}

/// For position `first + offset` of a line of `length`, where `offset` is below `span`.
#[cube]
#[allow(clippy::needless_range_loop, reason = "kernels unroll ranges only")]
fn stored(
    offset: usize,
    #[comptime] first: usize,
    #[comptime] span: usize,
    #[comptime] length: usize,
    #[comptime] port: Port,
) -> Stored {
    let pieces = comptime![port.pieces_within(length, first, span)];
    if comptime![pieces.len() == 1 && pieces[0].0.len() == span] {
        Stored { exists: true.runtime(), near: offset, far: comptime![pieces[0].1] }
    } else {
        let mut exists = false;
        let mut near = 0usize;
        #[unroll]
        for piece in 0..comptime![pieces.len()] {
            let within = offset - comptime![pieces[piece].0.start];
            if within < comptime![pieces[piece].0.len()] {
                exists = true;
                near = within + comptime![pieces[piece].1];
            }
        }
        Stored { exists, near, far: 0usize }
    }
}

#[cube]
impl Place {
    pub fn new(line: usize, lines: Lines, #[comptime] pass: Pass) -> Place {
        let parts = comptime![pass.length / pass.size];
        let row = line / pass.inner;
        let mut outer = row / parts;
        let mut image = outer;
        let mut map = 0usize;
        let mut field_row = 0usize;
        if comptime![pass.maps || pass.combines] {
            let (turn, coil) = (outer / COIL_RUN, outer % COIL_RUN);
            outer = turn % lines.images * lines.coils + turn / lines.images * COIL_RUN + coil;
            let vector = lines.first_vector + outer;
            image = vector / lines.coils - lines.first_vector / lines.coils;
            map += vector / lines.map_stack * lines.coils + vector % lines.coils;
        }
        if comptime![pass.filters || pass.skips()] {
            let set = (lines.first_vector + outer / lines.rows) / lines.row_stack;
            field_row += set * lines.rows + outer % lines.rows;
        }
        Place { outer, part: row % parts, column: line % pass.inner, image, map, field_row, pass }
    }

    /// Where the line's spectrum starts, or else the factors that all lines share.
    pub fn spectrum(&self) -> usize {
        self.field_row * comptime![if self.pass.filters { self.pass.length } else { 0 }]
    }

    pub fn is_marked<F: Float>(&self, marks: &[F]) -> bool {
        marks[self.field_row] != F::new(0.0f32)
    }

    fn address(
        &self,
        start: usize,
        outer: usize,
        at: &Stored,
        #[comptime] strides: Strides,
    ) -> usize {
        let (room, nest, spacing) = comptime![(strides.room, strides.nest, strides.spacing)];
        let column = if comptime![nest.row == self.pass.inner] {
            self.column
        } else {
            self.column + self.column / nest.row * comptime![nest.pitch - nest.row]
        };
        let near = start + ((outer * room + at.near) * nest.inner + column) * spacing;
        // Padded arrays may need all 32 bits.
        (if comptime![spacing == 1] { narrow(near) } else { near })
            + comptime![at.far * nest.inner * spacing]
    }

    /// The pass's value `before + butterfly`, for a butterfly of its first stage.
    pub fn load<F: Float>(
        &self,
        input: &[Pair<F>],
        maps: &[Pair<F>],
        lines: Lines,
        factors: &[F],
        butterfly: usize,
        #[comptime] before: usize,
    ) -> Cx<F> {
        let pass = comptime![self.pass.clone()];
        let (length, size, port) = comptime![(pass.length, pass.size, pass.load)];
        let (parts, span) = comptime![(length / size, length / pass.radices[0])];
        let at = stored(self.part + butterfly * parts, before * parts, span, length, port);
        // Unlike a positive zero, this one drops out of sums.
        let mut pair = Pair::<F>::new(constant::<F>(comptime![-0.0]));
        if at.exists {
            let source = if comptime![pass.maps] { self.image } else { self.outer };
            let strides = comptime![pass.strides(port, pass.spacings[0])];
            let value = Cx::<F>::load(input[self.address(lines.input_start, source, &at, strides)]);
            let value = if comptime![self.pass.maps] {
                let address = self.address(0usize, self.map, &at, comptime![pass.map_strides()]);
                value.times(Cx::<F>::load(maps[address]))
            } else {
                value
            };
            pair = weighted::<F>(value, factors, 0usize, &at, port)
                .conjugated_if(port.conjugate)
                .pair();
        }
        Cx::<F>::load(pair)
    }

    /// Applies the twiddle between this pass and those before it.
    pub fn joined<F: Float>(&self, value: Cx<F>, twiddles: &[Pair<F>], index: usize) -> Cx<F> {
        let pass = comptime![self.pass.clone()];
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

    /// Where the pass's result `before + butterfly` goes, for one of `butterflies`.
    fn result(
        &self,
        butterfly: usize,
        #[comptime] before: usize,
        #[comptime] butterflies: usize,
    ) -> Stored {
        let pass = comptime![self.pass.clone()];
        let done = comptime![pass.done];
        let offset = (self.part / done * pass.size + butterfly) * done + self.part % done;
        let span = comptime![pass.length - (pass.size - butterflies) * done];
        stored(offset, before * done, span, pass.length, pass.store)
    }

    /// Stores a zero as that result.
    pub fn clear<F: Float>(
        &self,
        output: &mut [Pair<F>],
        lines: Lines,
        butterfly: usize,
        #[comptime] before: usize,
        #[comptime] butterflies: usize,
    ) {
        let at = self.result(butterfly, before, butterflies);
        if at.exists {
            let strides = comptime![self.pass.strides(self.pass.store, 1)];
            output[self.address(lines.output_start, self.outer, &at, strides)] =
                Pair::<F>::new(F::new(0.0f32));
        }
    }

    #[allow(clippy::too_many_arguments, reason = "a kernel's slices cannot be put in a struct")]
    pub fn store<F: Float>(
        &self,
        value: Cx<F>,
        output: &mut [Pair<F>],
        maps: &[Pair<F>],
        lines: Lines,
        factors: &[F],
        butterfly: usize,
        #[comptime] before: usize,
        #[comptime] butterflies: usize,
    ) {
        let pass = comptime![self.pass.clone()];
        let port = comptime![pass.store];
        let at = self.result(butterfly, before, butterflies);
        if at.exists {
            let scale = constant::<F>(comptime![f64::from_bits(pass.scale)]);
            let value = value.conjugated_if(port.conjugate).scaled(scale);
            let value = weighted::<F>(value, factors, self.spectrum(), &at, port);
            let strides = comptime![pass.strides(port, 1)];
            if comptime![pass.combines] {
                let map = maps[self.address(0usize, self.map, &at, comptime![pass.map_strides()])];
                let term = value.times(Cx::<F>::load(map).conjugated_if(true));
                let address = self.address(lines.output_start, self.image, &at, strides);
                accumulate_complex::<F>(&mut output[address], term);
            } else {
                output[self.address(lines.output_start, self.outer, &at, strides)] = value.pair();
            }
        }
    }
}

#[cube]
fn weighted<F: Float>(
    value: Cx<F>,
    factors: &[F],
    start: usize,
    at: &Stored,
    #[comptime] port: Port,
) -> Cx<F> {
    let stored = narrow(start + at.near) + comptime![at.far];
    match comptime![port.factors] {
        FactorKind::None => value,
        FactorKind::Marks => value,
        FactorKind::Real => value.scaled(factors[stored]),
        FactorKind::Complex { conjugate } => {
            let factor = Cx::<F>::new(factors[2 * stored], factors[2 * stored + 1]);
            value.times(factor.conjugated_if(conjugate))
        }
    }
}
