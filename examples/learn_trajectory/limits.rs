//! What a scanner's gradients can play, and the nearest trajectory that they can.

use std::f64::consts::{PI, TAU};

use anyhow::{Result, ensure};
use cube_nufft::Complex;

use crate::fitting::not_negative;

/// Of protons, in hertz per tesla.
const GYROMAGNETIC_RATIO: f64 = 42.577e6;
/// A point's position, and its first and second differences along a shot.
const STENCILS: [&[f64]; 3] = [&[1.0], &[-1.0, 1.0], &[1.0, -2.0, 1.0]];

/// The scanner.
#[derive(clap::Args)]
pub struct Hardware {
    /// The largest gradient, in mT/m.
    #[arg(long, default_value_t = 30.0, value_parser = not_negative)]
    max_gradient: f64,
    /// The largest slew rate, in T/m/s.
    #[arg(long, default_value_t = 150.0, value_parser = not_negative)]
    max_slew: f64,
    /// The time between samples, in microseconds.
    #[arg(long, default_value_t = 10.0, value_parser = not_negative)]
    dwell: f64,
    /// The field of view, in millimetres.
    #[arg(long, default_value_t = 220.0, value_parser = not_negative)]
    fov: f64,
}

/// Bounds on the length of each of the [`STENCILS`], in radians, for shots of `samples` points.
pub struct Limits<'a> {
    hardware: &'a Hardware,
    bounds: [f64; 3],
    samples: usize,
}

fn apply(stencil: &[f64], points: &[Complex<f64>]) -> Complex<f64> {
    stencil.iter().zip(points).map(|(weight, point)| weight * point).sum()
}

impl<'a> Limits<'a> {
    pub fn new(hardware: &'a Hardware, size: usize, samples: usize) -> Result<Self> {
        let (dwell, pixel) = (hardware.dwell * 1e-6, hardware.fov * 1e-3 / size as f64);
        let radians = TAU * GYROMAGNETIC_RATIO * dwell * pixel;
        let bounds =
            [PI, radians * hardware.max_gradient * 1e-3, radians * hardware.max_slew * dwell];
        ensure!(
            !bounds.contains(&0.0),
            "expected limits, a dwell time and a field of view above 0"
        );
        Ok(Self { hardware, bounds, samples })
    }

    /// The largest use that `points` make of each bound, as a fraction of it.
    fn usage(&self, points: &[[f64; 2]]) -> [f64; 3] {
        std::array::from_fn(|kind| {
            let shots = bytemuck::cast_slice(points).chunks(self.samples);
            let windows = shots.flat_map(|shot| shot.windows(STENCILS[kind].len()));
            let largest = windows.map(|it| apply(STENCILS[kind], it).norm()).fold(0.0, f64::max);
            largest / self.bounds[kind]
        })
    }

    /// The largest gradient in mT/m, and slew rate in T/m/s.
    pub fn peaks(&self, points: &[[f64; 2]]) -> [f64; 2] {
        let [_, gradient, slew] = self.usage(points);
        [gradient * self.hardware.max_gradient, slew * self.hardware.max_slew]
    }

    pub fn check(&self, points: &[[f64; 2]]) -> Result<()> {
        let ([gradient, _], limit) = (self.peaks(points), self.hardware.max_gradient);
        ensure!(
            gradient <= limit,
            "a straight spoke needs {gradient:.1} mT/m, over --max-gradient {limit}; raise that or --dwell"
        );
        Ok(())
    }

    /// Moves towards the nearest trajectory within the limits, by sweeps of Dykstra's projections.
    pub fn approach(&self, points: &mut [[f64; 2]], sweeps: usize) {
        for shot in bytemuck::cast_slice_mut::<_, Complex<f64>>(points).chunks_mut(self.samples) {
            // How far each constraint has pushed its points so far.
            let mut pushes =
                STENCILS.map(|stencil| vec![Complex::ZERO; shot.len() + 1 - stencil.len()]);
            for _ in 0..sweeps {
                for ((stencil, bound), pushes) in STENCILS.iter().zip(self.bounds).zip(&mut pushes)
                {
                    let square: f64 = stencil.iter().map(|weight| weight * weight).sum();
                    for (at, push) in pushes.iter_mut().enumerate() {
                        let free = apply(stencil, &shot[at..]) + *push * square;
                        let needed =
                            free * (1.0 - bound / free.norm_sqr().sqrt()).max(0.0) / square;
                        for (point, weight) in shot[at..].iter_mut().zip(*stencil) {
                            *point -= (needed - *push) * weight;
                        }
                        *push = needed;
                    }
                }
            }
        }
    }

    /// Brings `points` strictly within the limits, with room for rounding to `f32`.
    pub fn enforce(&self, points: &mut [[f64; 2]]) {
        self.approach(points, 5000);
        let rounding = self.bounds.map(|bound| 4.0 * PI * f64::from(f32::EPSILON) / bound);
        let usage = self.usage(points);
        let scale = (0..3).map(|kind| (1.0 - rounding[kind]) / usage[kind]).fold(1.0, f64::min);
        points.as_flattened_mut().iter_mut().for_each(|coordinate| *coordinate *= scale);
    }
}
