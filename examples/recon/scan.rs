//! A scan in BART's files and conventions, as tensors in ours.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use cube_nufft::Complex;
use cube_nufft::io::{self, Array, Values};
use cube_nufft::trajectory::Units;

/// BART's dimension for coils.
const COIL_DIM: usize = 3;

pub struct Scan {
    /// The image's.
    pub shape: Vec<usize>,
    /// `[M, D]`, in radians.
    pub points: Tensor<2>,
    /// `[1, coils, M, 2]`
    pub kspace: Tensor<4>,
}

fn finite_values(path: &Path, array: Array) -> Result<Vec<Complex<f32>>> {
    match array.into_values() {
        Values::Complex32(values) if values.iter().all(|value| value.is_finite()) => Ok(values),
        _ => bail!("{}: expected finite values, got NaN or infinity", path.display()),
    }
}

fn flat(values: &[Complex<f32>], device: &Device) -> Tensor<1> {
    Tensor::from_floats(bytemuck::cast_slice::<_, f32>(values), device)
}

impl Scan {
    /// The image is flat if the trajectory never leaves a plane. By default its `size` is twice the
    /// trajectory's reach.
    pub fn read(
        trajectory: &Path,
        kspace: &Path,
        size: Option<u32>,
        device: &Device,
    ) -> Result<Self> {
        let (positions, samples) = (io::read_cfl(trajectory)?, io::read_cfl(kspace)?);
        let layout = positions.shape();
        ensure!(layout[0] == 3, "expected a trajectory of 3 x samples x spokes, got {layout:?}");
        let (count, layout) = (layout[1..].iter().product(), samples.shape());
        let (scan, coils) = layout.split_at(COIL_DIM.min(layout.len()));
        ensure!(
            scan.iter().product::<usize>() == count && coils.len() <= 1,
            "expected k-space with the trajectory's {count} samples and then coils, got {layout:?}"
        );

        let positions = finite_values(trajectory, positions.transposed())?;
        let dims = if positions.chunks(3).all(|point| point[2].re == 0.0) { 2 } else { 3 };
        let coordinates = positions.chunks(3).flat_map(|point| &point[..dims]);
        let coordinates = Vec::from_iter(coordinates.map(|x| f64::from(x.re)));
        let reach = coordinates.iter().fold(2.0, |reach: f64, x| reach.max(x.abs()));
        let shape = vec![size.map_or((2.0 * reach.round()) as usize, |size| size as usize); dims];
        let radians = Units::Bart.to_radians(&coordinates, &shape)?;
        let samples = flat(&finite_values(kspace, samples.transposed())?, device);
        Ok(Self {
            shape,
            points: Tensor::from_data(TensorData::new(radians, [count, dims]), device),
            kspace: samples.reshape([1, coils.iter().product(), count, 2]),
        })
    }

    pub fn coils(&self) -> usize {
        self.kspace.dims()[1]
    }

    /// BART's dimensions of the coil maps.
    fn maps_layout(&self) -> [usize; 4] {
        [self.shape[0], self.shape[1], self.shape.get(2).copied().unwrap_or(1), self.coils()]
    }

    /// `[1, coils, ..shape, 2]`
    pub fn read_maps<const M: usize>(&self, path: &Path) -> Result<Tensor<M>> {
        let (maps, expected) = (io::read_cfl(path)?, self.maps_layout());
        let found = maps.shape();
        ensure!(
            expected.strip_prefix(found).is_some_and(|rest| rest.iter().all(|&len| len == 1)),
            "expected maps of {expected:?}, got {found:?}; --size sets the image's"
        );
        let by_pixel = flat(&finite_values(path, maps)?, &self.points.device());
        let shape = [&[1, self.coils()], &self.shape[..], &[2]].concat();
        let by_coil = by_pixel.reshape([-1, self.coils() as i32, 2]).permute([1, 0, 2]);
        Ok(by_coil.reshape(<[usize; M]>::try_from(&shape[..])?))
    }

    pub fn write_maps<const M: usize>(&self, path: &Path, maps: Tensor<M>) -> Result<()> {
        let by_pixel = maps.reshape([self.coils() as i32, -1, 2]).permute([1, 0, 2]);
        write(path, by_pixel, &self.maps_layout())
    }
}

/// Writes complex values under BART's dimensions `layout`.
pub fn write<const R: usize>(path: &Path, values: Tensor<R>, layout: &[usize]) -> Result<()> {
    let values = Array::try_from(values.try_into_data()?)?.into_complex()?.into_values();
    Ok(io::write_cfl(path, &Array::new(layout, values)?)?)
}
