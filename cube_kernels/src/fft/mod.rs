//! A pruned mixed-radix FFT along one axis, with padding, cropping, shifts and factors fused into
//! its loads and stores.

mod butterfly;
mod layout;
mod pass;

use cubecl::prelude::*;

pub use layout::LARGEST_PRIME;
use layout::{FactorKind, Pass, Port};
use pass::{Lines, fft};

use crate::launch::launch;
use crate::{Launcher, Precision, Span};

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
}

impl Side<'_> {
    /// The whole line in its own order.
    pub fn whole(len: usize) -> Self {
        Self { len, negative: 0, rotation: 0, factors: Factors::None }
    }

    fn port(&self) -> Port {
        let factors = match self.factors {
            Factors::None => FactorKind::None,
            Factors::Real(_) => FactorKind::Real,
            Factors::Complex(_) => FactorKind::Complex { conjugate: false },
        };
        let Self { len, negative, rotation, .. } = *self;
        Port { len, negative, rotation, factors, conjugate: false, across: false }
    }

    fn table(&self) -> &[f64] {
        match self.factors {
            Factors::None => &[],
            Factors::Real(factors) => factors,
            Factors::Complex(factors) => factors.as_flattened(),
        }
    }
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
    passes: Vec<(Vec<usize>, L::Buffer)>,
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
        let passes = layout::pass_sizes(&launcher.properties(), precision, length, inner > 1)
            .into_iter()
            .map(|size| {
                let radices = layout::radices(precision, size);
                let twiddles = layout::twiddles(&radices, (done > 1).then_some(done * size));
                done *= size;
                (radices, upload(&twiddles))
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
        layout::pass_sizes(&launcher.properties(), precision, length, inner > 1).len()
    }

    /// Transforms `[outer, len, inner]` arrays, or applies the adjoint.
    ///
    /// # Safety
    /// Each span must hold `outer * len * inner` values, with its side's `len`, and
    /// `outer * length * inner` must be under `2^31`.
    pub unsafe fn run(
        &self,
        adjoint: bool,
        outer: usize,
        input: Span<'_, L::Buffer>,
        output: Span<'_, L::Buffer>,
    ) {
        let Self { launcher, precision, length, inner, .. } = self;
        let end = |side: usize| {
            let (mut port, factors) = self.sides[side ^ usize::from(adjoint)].clone();
            port.conjugate = self.positive != adjoint;
            if let FactorKind::Complex { conjugate } = &mut port.factors {
                *conjugate = adjoint;
            }
            (port, factors)
        };
        let between = || (Side::whole(*length).port(), None);
        let values = outer * length * inner;
        let mut source = input.bind(launcher, *precision);
        let mut done = 1;
        for (radices, twiddles) in &self.passes {
            let size: usize = radices.iter().product();
            let last = done * size == *length;
            let (mut load, load_factors) = if done == 1 { end(0) } else { between() };
            let (mut store, store_factors) = if last { end(1) } else { between() };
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
                strided: *inner > 1,
                load,
                store,
                scale: [if last { self.scale } else { 1.0 }].into_iter().collect(),
                lines: 0,
                units: 0,
            };
            let total = values / size;
            pass.fit(&launcher.properties(), *precision, total);
            let lines = Lines {
                total,
                inner: *inner,
                input_start: source.1,
                input_spacing: if done == 1 { input.spacing } else { 1 },
                output_start: target.1,
            };
            // SAFETY: the caller vouches for the two ends, and buffers between passes hold all
            // `values`. A side with no factors never reads the table that stands in for them.
            unsafe {
                launch!(
                    launcher, fft::Fft[*precision], cubes: total.div_ceil(pass.lines), units: pass.units,
                    reads: [
                        &source.0, twiddles,
                        load_factors.as_ref().unwrap_or(twiddles),
                        store_factors.as_ref().unwrap_or(twiddles)
                    ],
                    writes: [&target.0], lines, pass,
                );
            }
            source = target;
            done *= size;
        }
    }
}
