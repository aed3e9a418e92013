//! Measures a ring by following its ridge along rays, from the centre that makes it roundest.

use std::f32::consts::TAU;

use cube_nufft::Complex;
use image::imageops::interpolate_bilinear;
use image::{ImageBuffer, Luma};

const RAYS: usize = 36;
const RAY_SAMPLES: usize = 96;
/// Centres are tried this many steps either way, over an eighth of the picture.
const CENTRE_STEPS: i32 = 12;
/// Anything less round, or with a brighter centre, is not a ring.
const MOST_SCATTER: f32 = 0.25;
const MOST_CENTRE_BRIGHTNESS: f32 = 0.75;

/// Square, with north up and east left.
pub type Picture = ImageBuffer<Luma<f32>, Vec<f32>>;

pub struct Ring {
    /// In pixels.
    pub diameter: f32,
    /// Of the bright side, in degrees east of north.
    pub position_angle: f32,
    /// As a share of the ridge's mean.
    pub centre_brightness: f32,
    /// The standard deviation of the radius, as a share of its mean.
    scatter: f32,
}

pub fn find(picture: &Picture) -> Option<Ring> {
    let (mut moment, mut total) = (Complex::<f32>::ZERO, 0.0);
    for (x, y, Luma([brightness])) in picture.enumerate_pixels() {
        moment += Complex::new(x as f32, y as f32) * brightness;
        total += brightness;
    }
    let step = picture.width() as f32 / 8.0 / CENTRE_STEPS as f32;
    let offsets = || (-CENTRE_STEPS..=CENTRE_STEPS).map(|steps| steps as f32 * step);
    let centres = offsets().flat_map(|x| offsets().map(move |y| Complex::new(x, y)));
    centres
        .map(|offset| around(picture, moment / total + offset))
        .filter(|ring| {
            ring.scatter < MOST_SCATTER && ring.centre_brightness < MOST_CENTRE_BRIGHTNESS
        })
        .min_by(|a, b| a.scatter.total_cmp(&b.scatter))
}

fn around(picture: &Picture, centre: Complex<f32>) -> Ring {
    let brightness = |at: Complex<f32>| {
        interpolate_bilinear(picture, at.re, at.im).map_or(0.0, |Luma([brightness])| brightness)
    };
    let step = picture.width() as f32 / 2.0 / RAY_SAMPLES as f32;
    let (mut radii, mut ridge, mut lopsidedness) = (Vec::new(), 0.0, Complex::<f32>::ZERO);
    for angle in (0..RAYS).map(|ray| TAU * ray as f32 / RAYS as f32) {
        let direction = -Complex::new(angle.sin(), angle.cos());
        let (radius, peak) = (0..RAY_SAMPLES)
            .map(|sample| sample as f32 * step)
            .map(|radius| (radius, brightness(centre + direction * radius)))
            .fold((0.0, 0.0), |best, next| if next.1 > best.1 { next } else { best });
        radii.push(radius);
        ridge += peak / RAYS as f32;
        lopsidedness += Complex::from_polar(peak, angle);
    }
    let radius = radii.iter().sum::<f32>() / RAYS as f32;
    let variance = radii.iter().map(|it| (it - radius).powi(2)).sum::<f32>() / RAYS as f32;
    Ring {
        diameter: 2.0 * radius,
        position_angle: lopsidedness.arg().to_degrees().rem_euclid(360.0),
        centre_brightness: brightness(centre) / ridge,
        scatter: variance.sqrt() / radius,
    }
}
