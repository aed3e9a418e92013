//! The factor that type 3 gives each point: a phase, over the window's spectrum at the targets.

use std::f64::consts::TAU;

use cubecl::prelude::*;

use super::turns::Turns;
use super::{Frames, INDEX_MASK};
use crate::Constants;
use crate::complex::{Cx, Pair};
use crate::launch::{UNITS, scalars};
use crate::real::{Real, constant, polynomial};

/// A division by `spectrum(2u² - 1)` along each axis, where `u` is the point's frequency over
/// `band`.
pub struct Correction<B> {
    /// From coordinates to frequencies, in turns per cell.
    pub frames: Frames<B>,
    /// The highest frequency.
    pub band: f64,
    /// A polynomial, lowest power first.
    pub spectrum: Constants,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Weighing {
    pub dims: usize,
    /// The bits of the band, and the spectrum.
    pub correction: Option<(u64, Constants)>,
}

scalars!(Weighed { total, count, stored_sets, stride, phase_frames, band_frames });

#[cube(launch_unchecked)]
pub(super) fn weigh<F: Real>(
    coordinates: &[F],
    sorted: &[u32],
    phase_frames: &[u32],
    band_frames: &[u32],
    weights: &mut [Pair<F>],
    sizes: Weighed,
    #[comptime] spec: Weighing,
) {
    let slot = CUBE_POS * UNITS + UNIT_POS as usize;
    if slot >= sizes.total {
        terminate!();
    }
    let set = slot / sizes.count;
    let point = set % sizes.stored_sets * sizes.count + (sorted[slot] & INDEX_MASK) as usize;
    let mut high = 0u32;
    let mut low = 0u32;
    let mut divisor = F::new(1.0f32);
    #[unroll]
    for axis in 0..spec.dims {
        let coordinate = coordinates[point * sizes.stride + axis];
        let frame = set * spec.dims + axis;
        let phase = Turns::of::<F>(coordinate, phase_frames, frame % sizes.phase_frames);
        let sum = phase.plus(Turns { high, low });
        high = sum.high;
        low = sum.low;
        if comptime![spec.correction.is_some()] {
            let (band, spectrum) = comptime![spec.correction.clone().unwrap()];
            let frequency = Turns::of::<F>(coordinate, band_frames, frame % sizes.band_frames);
            let u =
                frequency.centered::<F>() * constant::<F>(comptime![1.0 / f64::from_bits(band)]);
            let argument = fma(u + u, u, F::new(-1.0f32));
            divisor *= polynomial::<F>(argument, comptime![spectrum.to_vec()]);
        }
    }
    weights[slot] = unit_circle::<F>(Turns { high, low }).scaled(F::new(1.0f32) / divisor).pair();
}

/// The Taylor series of `cos 2πx`, or of `sin 2πx / x`, in `x²`.
fn series(first_power: usize, terms: usize) -> Vec<f64> {
    let term = |power: usize| (1..=power).map(|factor| TAU / factor as f64).product::<f64>();
    (0..terms).map(|k| (-1f64).powi(k as i32) * term(first_power + 2 * k)).collect()
}

/// `exp(2πi * turns)`. The built-in sine is too coarse under Vulkan, and absent for `f64`.
#[cube]
fn unit_circle<F: Real>(turns: Turns) -> Cx<F> {
    let precision = F::precision();
    let terms = comptime![2 + 4 * precision.words()];
    let quadrant = (turns.high + 0x2000_0000) >> 30;
    let x = Turns { high: turns.high - (quadrant << 30), low: turns.low }.centered::<F>();
    let cosine = polynomial::<F>(x * x, comptime![series(0, terms)]);
    let sine = x * polynomial::<F>(x * x, comptime![series(1, terms)]);
    let swap = quadrant % 2 == 1;
    let turned = Cx::<F>::new(select(swap, -sine, cosine), select(swap, cosine, sine));
    turned.scaled(select(quadrant >= 2, F::new(-1.0f32), F::new(1.0f32)))
}
