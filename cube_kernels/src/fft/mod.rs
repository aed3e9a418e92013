//! A pruned mixed-radix FFT along one axis, with padding, cropping, shifts and factors fused into
//! its loads and stores.

mod butterfly;
mod layout;
mod pass;
mod place;

use std::sync::Arc;

use cubecl::prelude::*;

pub use layout::LARGEST_PRIME;
use layout::{COIL_RUN, FactorKind, Pass, Port};
use pass::{Lines, fft};

use crate::launch::launch;
use crate::{Launcher, Maps, Precision, Span};

/// What each stored value is multiplied by, in stored order.
#[derive(Clone, Copy)]
pub enum Factors<'a> {
    /// Nothing.
    None,
    /// A real number.
    Real(&'a [f64]),
    /// A complex number, as real and imaginary part.
    Complex(&'a [[f64; 2]]),
}

/// Which values of a line are stored on one side of the transform. The rest are zero going in and
/// dropped coming out.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// How many values are stored.
    pub len: usize,
    /// How many of them are the line's last values; the others are its first.
    pub negative: usize,
    /// Where the line's first value is stored. The others follow it cyclically.
    pub rotation: usize,
    /// The factor for each.
    pub factors: Factors<'a>,
    /// Without this, the array is dense.
    pub nest: Option<Nest>,
}

/// A larger array whose corner holds the values. Its lines have room for the transform's whole length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nest {
    /// The distance between a line's values.
    pub inner: usize,
    /// Neighbouring lines come in rows of this many.
    pub row: usize,
    /// The distance between those rows.
    pub pitch: usize,
}

impl Side<'_> {
    /// The whole line in its own order.
    pub fn whole(len: usize) -> Self {
        Self { len, negative: 0, rotation: 0, factors: Factors::None, nest: None }
    }

    fn port(&self) -> Port {
        let factors = match self.factors {
            Factors::None => FactorKind::None,
            Factors::Real(_) => FactorKind::Real,
            Factors::Complex(_) => FactorKind::Complex { conjugate: false },
        };
        let Self { len, negative, rotation, nest, .. } = *self;
        Port { len, negative, rotation, nest, factors, conjugate: false, across: false }
    }

    fn table(&self) -> &[f64] {
        match self.factors {
            Factors::None => &[],
            Factors::Real(factors) => factors,
            Factors::Complex(factors) => factors.as_flattened(),
        }
    }
}

/// Arrays that vary from line to line, which a transform multiplies by on its way.
pub struct Fields<'a, B> {
    /// The index of this call's first vector in the whole batch.
    pub first_vector: usize,
    /// With these, the input is images, and each stands for one vector per coil. Only for the first
    /// axis.
    pub maps: Option<Maps<'a, B>>,
    /// Whether the maps are for the output instead: it is images, to which each vector is added times its
    /// conjugate map, in any order. Only for `f32` on a [Hopper](Launcher::is_hopper).
    pub combines: bool,
    /// With this, each line is transformed, multiplied by it, and transformed back. Only for the
    /// last axis, with sides that have no factors.
    pub spectrum: Option<Spectrum<'a, B>>,
    /// With this, the other lines count as zero on the first side, which has no factors, and the adjoint
    /// leaves them unwritten. Only for the last axis, and with no other field.
    pub reached: Option<Reached<'a, B>>,
}

impl<B> Fields<'_, B> {
    /// A plain transform.
    pub const NONE: Self =
        Self { first_vector: 0, maps: None, combines: false, spectrum: None, reached: None };
}

/// Real factors as `[sets, rows, length]`.
pub struct Spectrum<'a, B> {
    /// The reals.
    pub buffer: &'a B,
    /// How many lines a vector has.
    pub rows: usize,
    /// How many consecutive vectors share a set.
    pub stack: usize,
}

/// Which lines matter, as reals `[sets, rows]` that are not zero.
pub struct Reached<'a, B> {
    /// The reals.
    pub marks: &'a B,
    /// The set of the call's first vector, which is the first to have it.
    pub first_set: usize,
    /// How many lines a vector has.
    pub rows: usize,
    /// How many consecutive vectors share a set.
    pub stack: usize,
}

/// As `Lines::images`, for `vectors` from `first` on.
fn sharing<B>(&Maps { coils, stack, .. }: &Maps<'_, B>, first: usize, vectors: usize) -> usize {
    let whole = first.is_multiple_of(coils) && vectors.is_multiple_of(coils);
    let shared = first % stack + vectors <= stack;
    if whole && shared && coils.is_multiple_of(COIL_RUN) { vectors / coils } else { 1 }
}

/// The tables for one axis, which serve the transform and its adjoint.
pub struct LineFft<L: Launcher> {
    launcher: L,
    precision: Precision,
    length: usize,
    inner: usize,
    positive: bool,
    scale: f64,
    /// The input side, then the output side, each with its factors.
    sides: [(Port, Option<L::Buffer>); 2],
    /// Each pass's radices and twiddles.
    passes: Vec<(Arc<[usize]>, L::Buffer)>,
}

impl<L: Launcher> LineFft<L> {
    /// Prepares DFTs of `length`, times `scale`, over values that lie `inner` apart. `positive` is
    /// the exponent's sign.
    ///
    /// # Panics
    /// If `length` has a prime factor above [`LARGEST_PRIME`].
    pub fn new(
        launcher: &L,
        precision: Precision,
        length: usize,
        inner: usize,
        positive: bool,
        scale: f64,
        sides: [Side<'_>; 2],
    ) -> Self {
        let upload = |table: &[f64]| launcher.upload(&precision.encode(table.iter().copied()));
        let mut done = 1;
        let passes = layout::pass_sizes(launcher.properties(), precision, length, inner > 1)
            .into_iter()
            .map(|size| {
                let radices = layout::radices(precision, size, launcher.is_cuda());
                let twiddles = layout::twiddles(&radices, (done > 1).then_some(done * size));
                done *= size;
                (radices.into(), upload(&twiddles))
            })
            .collect();
        let sides = sides
            .map(|side| (side.port(), (!side.table().is_empty()).then(|| upload(side.table()))));
        Self {
            launcher: launcher.clone(),
            precision,
            length,
            inner,
            positive,
            scale,
            sides,
            passes,
        }
    }

    /// How many times a transform of this length passes over global memory.
    pub fn passes(launcher: &L, precision: Precision, length: usize, inner: usize) -> usize {
        layout::pass_sizes(launcher.properties(), precision, length, inner > 1).len()
    }

    /// Transforms `[outer, len, inner]` arrays, or applies the adjoint. With no `input`, that is in
    /// `output`, and each line must have the same room on both sides.
    ///
    /// # Safety
    /// Each span must hold `outer * len * inner` values, with its side's `len`, or its whole nest. That
    /// and `outer * length * inner` must be under `2^31`. So must the values of each field, which must
    /// have a set for every vector. With maps, one end holds the images of these vectors instead.
    pub unsafe fn run(
        &self,
        adjoint: bool,
        outer: usize,
        fields: &Fields<'_, L::Buffer>,
        input: Option<Span<'_, L::Buffer>>,
        output: Span<'_, L::Buffer>,
    ) {
        // SAFETY: the caller vouches for the two ends, and the middle holds whole lines.
        unsafe {
            if fields.spectrum.is_none() || self.passes.len() == 1 {
                return self.run_passes(adjoint, outer, fields, input, output);
            }
            let bytes = outer * self.length * self.precision.complex_bytes();
            let filtered = &self.launcher.allocate(bytes);
            let (input, filtered) = (input.unwrap_or(output), Span::whole(filtered));
            self.run_passes(adjoint, outer, fields, Some(input), filtered);
            self.run_passes(!adjoint, outer, &Fields::NONE, Some(filtered), output);
        }
    }

    /// Like [`Self::run`], but a filtered line comes back only if it takes a single pass.
    unsafe fn run_passes(
        &self,
        adjoint: bool,
        outer: usize,
        Fields { first_vector, maps, combines, spectrum, reached }: &Fields<'_, L::Buffer>,
        input: Option<Span<'_, L::Buffer>>,
        output: Span<'_, L::Buffer>,
    ) {
        let Self { launcher, precision, length, inner, .. } = self;
        let returns = spectrum.is_some() && self.passes.len() == 1;
        let in_place = input.is_none() && self.passes.len() == 1;
        let input = input.unwrap_or(output);
        let end = |side: usize| {
            let (mut port, factors) = self.sides[side ^ usize::from(adjoint)].clone();
            port.conjugate = self.positive != adjoint;
            if let FactorKind::Complex { conjugate } = &mut port.factors {
                *conjugate = adjoint;
            }
            (port, factors)
        };
        let [first_vector, rows, row_stack] = match (spectrum, reached) {
            (Some(Spectrum { rows, stack, .. }), _) => [*first_vector, *rows, *stack],
            (_, Some(Reached { first_set, rows, stack, .. })) => [first_set * stack, *rows, *stack],
            _ => [*first_vector, 0, 0],
        };
        let between = || (Side::whole(*length).port(), None);
        let values = outer * length * inner;
        let mut source = input.bind(launcher, *precision);
        let mut done = 1;
        for (radices, twiddles) in &self.passes {
            let size: usize = radices.iter().product();
            let last = done * size == *length;
            let (mut load, mut load_factors) = if done == 1 { end(0) } else { between() };
            let (mut store, mut store_factors) = if last { end(1) } else { between() };
            if let Some(spectrum) = spectrum.as_ref().filter(|_| last) {
                store_factors = Some(spectrum.buffer.clone());
                store = match returns {
                    true => Port { conjugate: !load.conjugate, ..load },
                    false => Port { factors: FactorKind::Real, ..store },
                };
            }
            if let Some(reached) =
                reached.as_ref().filter(|_| if adjoint { last } else { done == 1 })
            {
                let (port, factors) = match adjoint {
                    true => (&mut store, &mut store_factors),
                    false => (&mut load, &mut load_factors),
                };
                (port.factors, *factors) = (FactorKind::Marks, Some(reached.marks.clone()));
            }
            load.across = *inner > 1 || size < *length;
            store.across = *inner > 1 || done > 1;
            let target = if last {
                output.bind(launcher, *precision)
            } else {
                (launcher.allocate(values * precision.complex_bytes()), 0)
            };
            let mut pass = Pass {
                length: *length,
                size,
                done,
                radices: radices.clone(),
                inner: *inner,
                spacings: [
                    if done == 1 { input.spacing } else { 1 },
                    maps.as_ref().map_or(1, |maps| maps.spacing),
                ],
                load,
                store,
                scale: self.scale.powi(i32::from(last) + i32::from(returns)).to_bits(),
                maps: maps.is_some() && !combines && done == 1,
                combines: *combines && last,
                filters: spectrum.is_some() && last,
                returns,
                in_place,
                backwards: *inner == 1 && done == 1,
                lines: 0,
                units: 0,
            };
            let total = values / size;
            pass.fit(launcher.properties(), *precision, total);
            let lines = Lines {
                total,
                input_start: source.1,
                output_start: target.1,
                first_vector,
                coils: maps.as_ref().map_or(0, |maps| maps.coils),
                map_stack: maps.as_ref().map_or(0, |maps| maps.stack),
                images: maps.as_ref().map_or(1, |maps| sharing(maps, first_vector, outer)),
                rows,
                row_stack,
            };
            // SAFETY: the caller vouches for the two ends, and buffers between passes hold all
            // `values`. The pass says which reads are absent.
            unsafe {
                launch!(
                    launcher, fft::Fft[*precision], cubes: total.div_ceil(pass.lines), units: pass.units,
                    reads: [
                        twiddles, (!in_place).then_some(&source.0),
                        load_factors.as_ref(), store_factors.as_ref(), maps.as_ref().map(|maps| maps.buffer)
                    ],
                    writes: [&target.0], lines, pass,
                );
            }
            source = target;
            done *= size;
        }
    }
}
