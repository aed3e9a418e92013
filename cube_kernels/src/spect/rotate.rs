//! Between the volume and a view's planes, by bilinear interpolation, with attenuation on the way.

use cubecl::prelude::*;

use super::Views;
use crate::launch::UNITS;
use crate::real::{Real, exponential};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum March {
    /// Writes the activity that reaches the detector.
    Emit,
    /// Multiplies planes by the share that does.
    Attenuate,
    /// Replaces planes by the gradient of their product with that activity, by the attenuation.
    Differentiate,
}

/// A view's rotation about the middle of the volume.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Rotation<F: Real> {
    cosine: F,
    sine: F,
    sizes: Views,
}

#[cube]
fn middle<F: Real>(len: usize) -> F {
    F::cast_from(len - 1) * F::new(0.5f32)
}

/// Rounds down, from -4 on. Shader compilers lack a `floor` of `f64`.
#[cube]
fn floor<F: Real>(value: F) -> i32 {
    i32::cast_from(max(value + F::new(4.0f32), F::new(0.0f32))) - 4
}

#[cube]
fn tent<F: Real>(position: F, index: i32) -> F {
    max(F::new(1.0f32) - (position - F::cast_from(index)).abs(), F::new(0.0f32))
}

#[cube]
fn inside(index: i32, len: usize) -> bool {
    index >= 0 && index < len as i32
}

#[cube]
impl<F: Real> Rotation<F> {
    fn of(table: &[F], view: usize, sizes: Views) -> Rotation<F> {
        let row = sizes.table_row(view);
        Rotation::<F> { cosine: table[row], sine: table[row + 1], sizes }
    }

    /// The row and column of a sample. Both directions round these alike, and so are transposes.
    fn place(&self, depth: i32, bin: i32) -> (F, F) {
        let ahead = middle::<F>(self.sizes.depths) - F::cast_from(depth);
        let across = F::cast_from(bin) - middle::<F>(self.sizes.bins);
        (
            fma(ahead, self.cosine, fma(-across, self.sine, middle::<F>(self.sizes.rows))),
            fma(ahead, self.sine, fma(across, self.cosine, middle::<F>(self.sizes.columns))),
        )
    }

    /// Interpolates the slice that starts at `start`.
    fn sample(&self, volume: &[F], start: usize, row: F, column: F) -> F {
        let mut sum = F::new(0.0f32);
        #[unroll]
        for corner in 0..4i32 {
            let (i, j) = (floor::<F>(row) + corner / 2, floor::<F>(column) + corner % 2);
            if inside(i, self.sizes.rows) && inside(j, self.sizes.columns) {
                let voxel = (i as usize * self.sizes.columns + j as usize) * self.sizes.slices;
                sum = fma(tent::<F>(row, i) * tent::<F>(column, j), volume[start + voxel], sum);
            }
        }
        sum
    }
}

/// One unit walks each ray, from the detector in.
#[cube(launch_unchecked)]
pub(super) fn march_rays<F: Real>(
    table: &[F],
    attenuation: &[F],
    activity: &[F],
    planes: &mut [F],
    sizes: Views,
    #[comptime] kind: March,
) {
    let at = CUBE_POS * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let detector = sizes.bins * sizes.slices;
    let (view, ray) = (at / detector, at % detector);
    let (bin, slice) = (ray / sizes.slices, ray % sizes.slices);
    let rotation = Rotation::<F>::of(table, view, sizes);
    let half_step = table[sizes.table_row(view) + 2] * F::new(0.5f32);
    let first = view * sizes.depths * detector + ray;

    let mut path = F::new(0.0f32);
    for depth in 0..sizes.depths {
        let (row, column) = rotation.place(depth as i32, bin as i32);
        let half =
            half_step * rotation.sample(attenuation, sizes.attenuation_start + slice, row, column);
        let mut value = exponential::<F>(-(path + half));
        path += half + half;
        if comptime![kind != March::Attenuate] {
            value *= rotation.sample(activity, sizes.volume_start + slice, row, column);
        }
        if comptime![kind != March::Emit] {
            value *= planes[first + depth * detector];
        }
        planes[first + depth * detector] = value;
    }
    if comptime![kind == March::Differentiate] {
        // A sample attenuates all that lies behind it, and half of itself.
        let mut behind = F::new(0.0f32);
        for step in 0..sizes.depths {
            let cell = first + (sizes.depths - 1 - step) * detector;
            let own = planes[cell];
            planes[cell] = -half_step * (behind + behind + own);
            behind += own;
        }
    }
}

/// One unit gathers for each voxel, from the `near` by `near` samples around it in every view. Those
/// that read the voxel lie within `√2` of it.
#[cube(launch_unchecked)]
pub(super) fn unrotate<F: Real>(
    table: &[F],
    planes: &[F],
    volume: &mut [F],
    sizes: Views,
    #[comptime] near: i32,
) {
    let at = CUBE_POS * UNITS + UNIT_POS as usize;
    if at >= sizes.total {
        terminate!();
    }
    let (line, slice) = (at / sizes.slices, at % sizes.slices);
    let (i, j) = ((line / sizes.columns) as i32, (line % sizes.columns) as i32);
    let down = F::cast_from(i) - middle::<F>(sizes.rows);
    let right = F::cast_from(j) - middle::<F>(sizes.columns);
    let mut sum = F::new(0.0f32);
    if sizes.first_view > 0 {
        sum = volume[sizes.volume_start + at];
    }
    for view in 0..sizes.views {
        let rotation = Rotation::<F>::of(table, view, sizes);
        let ahead = down * rotation.cosine + right * rotation.sine;
        let across = right * rotation.cosine - down * rotation.sine;
        let first_depth = floor::<F>(middle::<F>(sizes.depths) - ahead - F::new(0.5f32));
        let first_bin = floor::<F>(middle::<F>(sizes.bins) + across - F::new(0.5f32));
        #[unroll]
        for sample in 0..near * near {
            let (depth, bin) = (first_depth + sample / near, first_bin + sample % near);
            let (row, column) = rotation.place(depth, bin);
            let weight = tent::<F>(row, i) * tent::<F>(column, j);
            if weight > F::new(0.0f32) && inside(depth, sizes.depths) && inside(bin, sizes.bins) {
                let line = (view * sizes.depths + depth as usize) * sizes.bins + bin as usize;
                sum = fma(weight, planes[line * sizes.slices + slice], sum);
            }
        }
    }
    volume[sizes.volume_start + at] = sum;
}
