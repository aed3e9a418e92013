//! A night on a lopsided ring with an array like the Event Horizon Telescope, from closed formulas.

use std::f64::consts::{PI, TAU};

use cube_nufft::Complex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::imaging::{EXTENDED_WIDTH, MICROARCSECOND, gaussian_visibility};
use crate::observation::{Sample, Visibility};

/// In µas, before the blur.
const DIAMETER: f64 = 42.0;
const BLUR: f64 = 12.0;
/// Brightness goes round the ring as `1 + CONTRAST · cos(angle - BRIGHT_SIDE)`.
const CONTRAST: f64 = 0.5;
/// In degrees east of north.
const BRIGHT_SIDE: f64 = 160.0;
/// In janskys, of the ring and again of the extended emission.
const FLUX: f64 = 0.6;
const DECLINATION: f64 = 12.4;
const LEAST_ELEVATION: f64 = 10.0;
/// In wavelengths of 1.3 mm.
const EARTH_RADIUS: f64 = 6.371e6 / 1.3e-3;
const SCANS: usize = 48;

/// Name, rough latitude and longitude, and the noise in janskys between two such stations.
const STATIONS: [(&str, f64, f64, f64); 7] = [
    ("AA", -23.029, -67.755, 0.0002),
    ("AP", -23.006, -67.759, 0.007),
    ("AZ", 32.702, -109.891, 0.015),
    ("JC", 19.823, -155.477, 0.015),
    ("LM", 18.986, -97.315, 0.007),
    ("PV", 37.066, -3.393, 0.003),
    ("SM", 19.824, -155.478, 0.009),
];

/// One sample for each baseline and scan, with new station gains in each scan.
pub fn observe(seed: u64) -> Vec<Sample> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut normal = || Complex::new(random.sample(StandardNormal), random.sample(StandardNormal));
    let mut samples = Vec::new();
    for hours in (0..SCANS).map(|scan| 12.0 * scan as f64 / SCANS as f64) {
        let mut earlier: Vec<(&str, [f64; 2], Complex<f64>, f64)> = Vec::new();
        for (name, latitude, longitude, noise) in STATIONS {
            let Some(place) = seen_from_source(latitude, longitude + 15.0 * hours) else {
                continue;
            };
            let draw: Complex<f64> = normal();
            let gain = Complex::new(0.2 * draw.re, TAU * draw.im).exp();
            for &(other, other_place, other_gain, other_noise) in &earlier {
                let uv = [0, 1].map(|axis| other_place[axis] - place[axis]);
                let (gains, sigma) = (other_gain * gain.conj(), (noise * other_noise).sqrt());
                let value = gains * (source(uv) + normal() * sigma);
                let visibility = Visibility { uv, value, sigma: sigma * gains.norm() };
                samples.push(Sample::new(hours, [other.into(), name.into()], visibility));
            }
            earlier.push((name, place, gain, noise));
        }
    }
    samples
}

/// A station's place to the east and north, in wavelengths, if the source is high enough there.
fn seen_from_source(latitude: f64, hour_angle: f64) -> Option<[f64; 2]> {
    let [latitude, hour, tilt] = [latitude, hour_angle, DECLINATION].map(f64::to_radians);
    let equatorial = Complex::from_polar(latitude.cos(), hour);
    let tilted = Complex::new(equatorial.re, latitude.sin()) * Complex::cis(-tilt);
    (tilted.re > LEAST_ELEVATION.to_radians().sin())
        .then_some([EARTH_RADIUS * equatorial.im, EARTH_RADIUS * tilted.im])
}

fn source(uv @ [u, v]: [f64; 2]) -> Complex<f64> {
    let phase = PI * DIAMETER * MICROARCSECOND * u.hypot(v);
    let lopsided = CONTRAST * (u.atan2(v) - BRIGHT_SIDE.to_radians()).cos();
    let ring = Complex::new(libm::j0(phase), lopsided * libm::j1(phase));
    FLUX * (ring * gaussian_visibility(BLUR, uv) + gaussian_visibility(EXTENDED_WIDTH, uv))
}
