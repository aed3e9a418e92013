//! Images to train on and images to hold out: generated phantoms, or the slices of a volume.

use std::f32::consts::PI;
use std::path::Path;

use anyhow::{Result, ensure};
use image::imageops::{FilterType, overlay, resize};
use image::{ImageBuffer, Luma};
use nifti::{IntoNdArray, NiftiObject, ReaderOptions};
use rand::RngExt;
use rand::rngs::StdRng;

const PHANTOMS: usize = 512;
const HELD_OUT: usize = 16;

/// Square and row-major, from 0 to 1.
pub type Image = Vec<f32>;

pub struct Images {
    pub training: Vec<Image>,
    pub held_out: Vec<Image>,
    pub description: String,
}

impl Images {
    pub fn phantoms(size: usize, random: &mut StdRng) -> Self {
        let mut draw = |count: usize| (0..count).map(|_| phantom(size, random)).collect();
        let description = "generated phantoms; others held out".into();
        Self { training: draw(PHANTOMS), held_out: draw(HELD_OUT), description }
    }

    /// Neighbouring slices are nearly the same picture, so a whole slab is held out, and a gap
    /// either side of it is not used at all.
    pub fn slices(path: &Path, size: usize) -> Result<Self> {
        let volume = ReaderOptions::new().read_file(path)?.into_volume().into_ndarray::<f32>()?;
        let shape = volume.shape();
        ensure!(
            shape.len() >= 3 && shape[3..].iter().all(|&len| len == 1),
            "expected one 3D volume, got shape {shape:?}"
        );
        let (width, height) = (shape[0], shape[1]);
        // Masked volumes mark their background with NaN.
        let voxels: Vec<f32> = volume
            .t()
            .iter()
            .map(|&voxel| if voxel.is_finite() { voxel.max(0.0) } else { 0.0 })
            .collect();
        let white = voxels.iter().copied().fold(f32::MIN_POSITIVE, f32::max);

        let side = width.max(height) as u32;
        let square = |slice: &[f32]| {
            let pixel = |x: u32, y: u32| {
                Luma([slice[(height - 1 - y as usize) * width + x as usize] / white])
            };
            let mut square = ImageBuffer::new(side, side);
            let margin = |len: usize| i64::from(side - len as u32) / 2;
            overlay(
                &mut square,
                &ImageBuffer::from_fn(width as u32, height as u32, pixel),
                margin(width),
                margin(height),
            );
            resize(&square, size as u32, size as u32, FilterType::CatmullRom).into_raw()
        };
        let shows_something = |slice: &&[f32]| {
            slice.iter().filter(|&&voxel| voxel > 0.05 * white).count() * 20 > slice.len()
        };
        let slices: Vec<Image> =
            voxels.chunks(width * height).filter(shows_something).map(square).collect();
        let count = slices.len();
        ensure!(count >= 5, "expected at least 5 slices that are not empty, got {count}");

        let (len, gap) = ((count / 10).clamp(1, HELD_OUT), (count / 16).max(1));
        let first = (count - len) * 11 / 20;
        Ok(Self {
            training: [&slices[..first - gap], &slices[first + len + gap..]].concat(),
            held_out: slices[first..first + len].to_vec(),
            description: format!(
                "{count} slices of one volume; {len} from slice {first} on held out, and {gap} either side unused"
            ),
        })
    }
}

/// A head-like ellipse with a bright rim, and smaller ellipses inside it.
fn phantom(size: usize, random: &mut StdRng) -> Image {
    let mut image = vec![0.0f32; size * size];
    let mut add = |center: [f32; 2], radii: [f32; 2], angle: f32, brightness: f32| {
        let (sine, cosine) = angle.sin_cos();
        for (pixel, value) in image.iter_mut().enumerate() {
            let [x, y] = [0, 1].map(|axis| {
                2.0 * [pixel / size, pixel % size][axis] as f32 / size as f32 - 1.0 - center[axis]
            });
            let radius =
                ((x * cosine + y * sine) / radii[0]).hypot((y * cosine - x * sine) / radii[1]);
            let pixels_inside = (1.0 - radius) * radii[0].min(radii[1]) * size as f32 / 2.0;
            *value += brightness * (pixels_inside + 0.5).clamp(0.0, 1.0);
        }
    };
    let mut between = |low: f32, high: f32| random.random_range(low..high);
    let (head, tilt) = ([between(0.75, 0.9), between(0.6, 0.8)], between(-0.4, 0.4));
    add([0.0; 2], head, tilt, between(0.8, 1.0));
    add([0.0; 2], head.map(|radius| radius - 0.08), tilt, between(-0.6, -0.4));
    for _ in 0..10 {
        let center = [between(-0.35, 0.35), between(-0.3, 0.3)];
        add(
            center,
            [between(0.04, 0.3), between(0.04, 0.2)],
            between(0.0, PI),
            between(-0.25, 0.3),
        );
    }
    image.iter().map(|value| value.clamp(0.0, 1.0)).collect()
}

/// One of the image's eight turns and mirror images.
pub fn reoriented(image: &Image, size: usize, random: &mut StdRng) -> Image {
    let [transpose, flip_rows, flip_columns]: [bool; 3] = random.random();
    let flip = |index: usize, flip: bool| if flip { size - 1 - index } else { index };
    let pixel = |at: usize| {
        let (row, column) = (flip(at / size, flip_rows), flip(at % size, flip_columns));
        image[if transpose { column * size + row } else { row * size + column }]
    };
    (0..image.len()).map(pixel).collect()
}
