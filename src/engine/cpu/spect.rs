//! The SPECT projector and its transposes, one plane of one view at a time.

use fearless_simd::{Level, dispatch};

use super::threads::{for_each, threads_for};
use super::zeros;
use crate::Real;
use crate::recipe::{Orbit, Projection};

/// What one sample of a plane costs.
const SAMPLE_NANOSECONDS: f64 = 5.0;

/// Fills the zeroed `output`. `inputs` are the table, the attenuation, and then the counts and the
/// activity as far as the projection needs them.
pub(crate) fn project<T: Real>(
    orbit: &Orbit,
    projection: Projection,
    inputs: &[&[T]],
    output: &mut [T],
) {
    let (voxels, detector) = (orbit.volume.iter().product(), orbit.bins * orbit.volume[2]);
    let volume = |input: usize, item: usize| {
        let volumes: &[T] = inputs[input];
        &volumes[item * voxels % volumes.len()..][..voxels]
    };
    let view = |item: usize, view: usize| View {
        orbit,
        row: &inputs[0][view * orbit.row_len()..],
        attenuation: volume(1, item),
    };
    let threads = threads_for((orbit.views * orbit.depths * detector) as f64 * SAMPLE_NANOSECONDS);
    if projection == Projection::Forward {
        return for_each(threads, output.chunks_mut(detector).enumerate(), |(index, counts)| {
            let (item, at) = (index / orbit.views, index % orbit.views);
            dispatch!(Level::new(), _ => view(item, at).forward(volume(2, item), counts));
        });
    }

    // Each task has its own views and its own volume, so sums are in a fixed order.
    let tasks = threads.min(orbit.views).min(16);
    let mut others: Vec<T> = zeros((tasks - 1) * voxels);
    for (item, output) in output.chunks_mut(voxels).enumerate() {
        let activity = (projection == Projection::Gradient).then(|| volume(3, item));
        let volumes = [&mut *output].into_iter().chain(others.chunks_mut(voxels));
        for_each(tasks, volumes.enumerate(), |(task, sums)| {
            for at in (task..orbit.views).step_by(tasks) {
                let counts = &inputs[2][(item * orbit.views + at) * detector..][..detector];
                dispatch!(Level::new(), _ => view(item, at).back(counts, activity, sums));
            }
        });
        for other in others.chunks_mut(voxels) {
            add(output, T::one(), other);
            other.fill(T::zero());
        }
    }
}

#[inline(always)]
fn add<T: Real>(sums: &mut [T], weight: T, terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += weight * term);
}

/// Adds `input` to `output`, blurred over neighbours that lie `stride` apart.
#[inline(always)]
fn add_blurred<T: Real>(output: &mut [T], weights: &[T], stride: usize, input: &[T]) {
    add(output, weights[0], input);
    for (distance, &weight) in weights.iter().enumerate().skip(1) {
        add(output, weight, &input[distance * stride..]);
        add(&mut output[distance * stride..], weight, input);
    }
}

struct View<'a, T> {
    orbit: &'a Orbit,
    row: &'a [T],
    attenuation: &'a [T],
}

/// The voxels that a sample reads, as where their line starts and its weight.
struct Corners<T>([Option<(usize, T)>; 4]);

impl<T: Real> Corners<T> {
    #[inline(always)]
    fn sample(&self, volume: &[T], line: &mut [T]) {
        line.fill(T::zero());
        self.0.iter().flatten().for_each(|&(start, weight)| add(line, weight, &volume[start..]));
    }

    #[inline(always)]
    fn scatter(&self, line: &[T], volume: &mut [T]) {
        self.0
            .iter()
            .flatten()
            .for_each(|&(start, weight)| add(&mut volume[start..], weight, line));
    }
}

impl<T: Real> View<'_, T> {
    /// None for a sample outside the volume.
    #[inline(always)]
    fn corners(&self, depth: usize, bin: usize) -> Option<Corners<T>> {
        let [cosine, sine, _] = Orbit::header(self.row).map(Into::<f64>::into);
        let ([rows, columns, slices], middle) =
            (self.orbit.volume, |len: usize| (len - 1) as f64 / 2.0);
        let (ahead, across) = (self.orbit.ahead(depth), bin as f64 - middle(self.orbit.bins));
        let row = middle(rows) + ahead * cosine - across * sine;
        let column = middle(columns) + ahead * sine + across * cosine;
        let corners = [0, 1, 2, 3].map(|corner| {
            let (i, j) =
                (row.floor() + f64::from(corner / 2), column.floor() + f64::from(corner % 2));
            let inside = (0.0..rows as f64).contains(&i) && (0.0..columns as f64).contains(&j);
            let weight = (1.0 - (row - i).abs()) * (1.0 - (column - j).abs());
            inside.then(|| ((i as usize * columns + j as usize) * slices, T::narrow(weight)))
        });
        corners.iter().any(Option::is_some).then_some(Corners(corners))
    }

    /// Multiplies a sample's `line` by the share that reaches the detector, and takes `path` past it.
    #[inline(always)]
    fn attenuate(&self, corners: &Corners<T>, path: &mut [T], scratch: &mut [T], line: &mut [T]) {
        corners.sample(self.attenuation, scratch);
        let half_step = Orbit::header(self.row)[2] * T::narrow(0.5);
        for ((value, path), &coefficient) in line.iter_mut().zip(path).zip(&*scratch) {
            let half = half_step * coefficient;
            *value *= (-(*path + half)).exp();
            *path = *path + half + half;
        }
    }

    #[inline(always)]
    fn forward(&self, activity: &[T], counts: &mut [T]) {
        let slices = self.orbit.volume[2];
        let [mut paths, mut plane] = [(); 2].map(|()| vec![T::zero(); counts.len()]);
        let [mut line, mut scratch] = [(); 2].map(|()| vec![T::zero(); slices]);
        for depth in 0..self.orbit.depths {
            let [across, along] = self.orbit.blurs(self.row, depth);
            plane.fill(T::zero());
            for (bin, (blurred, path)) in
                plane.chunks_mut(slices).zip(paths.chunks_mut(slices)).enumerate()
            {
                let Some(corners) = self.corners(depth, bin) else { continue };
                corners.sample(activity, &mut line);
                self.attenuate(&corners, path, &mut scratch, &mut line);
                add_blurred(blurred, along, 1, &line);
            }
            add_blurred(counts, across, slices, &plane);
        }
    }

    /// Adds the back-projection to `volume`, or with an `activity` the gradient.
    #[inline(always)]
    fn back(&self, counts: &[T], activity: Option<&[T]>, volume: &mut [T]) {
        let slices = self.orbit.volume[2];
        let [mut paths, mut plane] = [(); 2].map(|()| vec![T::zero(); counts.len()]);
        let [mut line, mut scratch] = [(); 2].map(|()| vec![T::zero(); slices]);
        let (mut samples, mut terms) = (Vec::new(), Vec::new());
        for depth in 0..self.orbit.depths {
            let [across, along] = self.orbit.blurs(self.row, depth);
            plane.fill(T::zero());
            add_blurred(&mut plane, across, slices, counts);
            for (bin, (smeared, path)) in
                plane.chunks(slices).zip(paths.chunks_mut(slices)).enumerate()
            {
                let Some(corners) = self.corners(depth, bin) else { continue };
                line.fill(T::zero());
                add_blurred(&mut line, along, 1, smeared);
                self.attenuate(&corners, path, &mut scratch, &mut line);
                let Some(activity) = activity else {
                    corners.scatter(&line, volume);
                    continue;
                };
                corners.sample(activity, &mut scratch);
                terms.extend(line.iter().zip(&scratch).map(|(&weight, &emitted)| weight * emitted));
                samples.push((bin, corners));
            }
        }

        // A sample attenuates all that lies behind it, and half of itself.
        let half_step = Orbit::header(self.row)[2] * T::narrow(0.5);
        plane.fill(T::zero());
        for ((bin, corners), terms) in samples.iter().zip(terms.chunks(slices)).rev() {
            for ((slope, behind), &own) in
                line.iter_mut().zip(&mut plane[bin * slices..]).zip(terms)
            {
                *slope = -half_step * (*behind + *behind + own);
                *behind += own;
            }
            corners.scatter(&line, volume);
        }
    }
}
