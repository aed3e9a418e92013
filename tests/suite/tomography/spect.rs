use std::f64::consts::TAU;

use burn::tensor::Tensor;
use cube_nufft::burn::Spect;
use cube_nufft::tomography::{Camera, Collimator};

use super::*;
use crate::errors::assert_names;

/// `function(row, column, slice)`, in voxels from the middle.
pub fn volume(shape: [usize; 3], function: impl Fn(f64, f64, f64) -> f64) -> Vec<f64> {
    let centered = |at: usize, axis: usize| {
        (at / shape[axis + 1..].iter().product::<usize>() % shape[axis]) as f64
            - (shape[axis] - 1) as f64 / 2.0
    };
    (0..shape.iter().product())
        .map(|at| function(centered(at, 0), centered(at, 1), centered(at, 2)))
        .collect()
}

fn batch(values: &[f64], shape: [usize; 3], dtype: DType) -> Tensor<4> {
    tensor(values, &[&[values.len() / shape.iter().product::<usize>()][..], &shape].concat(), dtype)
}

fn project(
    camera: &Camera,
    shape: [usize; 3],
    dtype: DType,
    attenuation: &[f64],
    activity: &[f64],
) -> Vec<f64> {
    let spect = Spect::new(camera, batch(attenuation, shape, dtype)).unwrap();
    reals::<4>(spect.project(batch(activity, shape, dtype)).unwrap())
}

/// A small scan with every effect.
pub fn camera() -> Camera {
    let collimator = Collimator::linear(0.05, 0.1).with_intrinsic(0.2);
    Camera::new(&[0.0, 0.7, TAU / 4.0, 2.356, -2.0], &[3.0, 6.0, 4.0, 9.0, 1.0], [0.5, 0.8])
        .collimator(collimator)
}

#[test]
fn a_gaussian_is_blurred_by_its_distance_on_a_non_circular_orbit() {
    let (shape, voxel, width, [row, column]) = ([48, 44, 25], [0.4, 0.6], 1.4, [2.0, -1.2]);
    let (angles, radii) = ([0.0, 1.0, 2.5, 4.4], [12.0, 25.0, 16.0, 30.0]);
    let camera = Camera::new(&angles, &radii, voxel)
        .collimator(Collimator::linear(0.04, 0.1).with_intrinsic(0.3));
    let gaussian = |at: f64, deviation: f64| (-0.5 * (at / deviation).powi(2)).exp();
    let activity = volume(shape, |i, j, k| {
        gaussian((i * voxel[0] - row).hypot(j * voxel[0] - column).hypot(k * voxel[1]), width)
    });
    let view = |(angle, radius): (f64, f64)| {
        let (ahead, across) =
            (row * angle.cos() + column * angle.sin(), column * angle.cos() - row * angle.sin());
        // Each plane through the source is a Gaussian, which its own blur widens.
        volume([1, 48, 25], |_, bin, slice| {
            let plane = |step: i32| {
                let offset = f64::from(step) * voxel[0];
                let blurred = width.hypot((0.04 * (radius - ahead - offset) + 0.1).hypot(0.3));
                gaussian(offset, width)
                    * (width / blurred).powi(2)
                    * gaussian((bin * voxel[0] - across).hypot(slice * voxel[1]), blurred)
            };
            (-20..=20).map(plane).sum()
        })
    };
    let exact = Vec::from_iter(angles.into_iter().zip(radii).flat_map(view));
    for dtype in dtypes() {
        // What is left is the smoothing of bilinear interpolation.
        assert_within(
            &project(&camera, shape, dtype, &vec![0.0; activity.len()], &activity),
            &exact,
            5e-3,
            dtype,
        );
    }
}

#[test]
fn a_disc_is_attenuated_along_each_chord_and_toward_the_detector() {
    let (shape, radius, voxel, coefficient) = ([96, 96, 1], 40.0, 0.25, 0.15);
    let disc = volume(shape, |i, j, _| (radius + 0.5 - i.hypot(j)).clamp(0.0, 1.0));
    let attenuation = Vec::from_iter(disc.iter().map(|inside| inside * coefficient));
    let camera = Camera::circular(&[0.0, 0.4, TAU / 8.0, TAU / 2.0], 20.0, [voxel; 2]);
    let chord = |bin: f64| 2.0 * (radius * radius - bin * bin).max(0.0).sqrt();
    let exact = volume([4, 96, 1], |_, bin, _| {
        (1.0 - (-coefficient * voxel * chord(bin)).exp()) / (coefficient * voxel)
    });
    for dtype in dtypes() {
        assert_within(&project(&camera, shape, dtype, &attenuation, &disc), &exact, 2e-2, dtype);
        // 20.5 voxels toward the first view's detector, and as far from the last one's.
        let spot = volume(shape, |i, j, _| f64::from((i, j) == (20.5, 0.5)));
        let counts = project(&camera, shape, dtype, &attenuation, &spot);
        let exact = [-20.5, 20.5].map(|depth| (-coefficient * voxel * (radius + depth)).exp());
        assert_within(&[counts[48], counts[3 * 96 + 47]], &exact, 1e-3, dtype);
    }
}

#[test]
fn the_pair_is_adjoint_and_keeps_signs_on_any_shape() {
    let mut random = Random::new(3);
    for (shape, maps) in [([9, 6, 5], 2), ([4, 11, 1], 1), ([1, 1, 3], 2)] {
        let (voxels, bins) = (shape.iter().product::<usize>(), shape[0].max(shape[1]));
        let (x, y) = (
            random.uniform(2 * voxels, 0.0, 1.0),
            random.uniform(2 * 5 * bins * shape[2], 0.0, 1.0),
        );
        let attenuation = random.uniform(maps * voxels, 0.3, 0.3);
        for dtype in dtypes() {
            let spect = Spect::new(&camera(), batch(&attenuation, shape, dtype)).unwrap();
            let back =
                reals::<4>(spect.back_project(batch(&y, [5, bins, shape[2]], dtype)).unwrap());
            let there = |activity: &[f64]| project(&camera(), shape, dtype, &attenuation, activity);
            assert_adjoint(
                [&x, &there(&x)],
                [&y, &back],
                if dtype == DType::F32 { 1e-6 } else { 1e-14 },
            );
            assert!(
                there(&Vec::from_iter(x.iter().map(|x| x.max(0.0))))
                    .iter()
                    .all(|&count| count >= 0.0)
            );
        }
    }
}

#[test]
fn both_directions_have_gradients_by_input_and_attenuation() {
    let (dtype, mut random, shape) = (widest(), Random::new(4), [7, 6, 4]);
    let activity = batch(&random.uniform(2 * 168, 1.0, 1.0), shape, dtype);
    let counts = batch(&random.uniform(2 * 5 * 28, 1.0, 1.0), [5, 7, 4], dtype);
    type Apply = fn(&Spect, Tensor<4>) -> cube_nufft::Result<Tensor<4>>;
    let cases: [(Apply, _, _, usize); 2] =
        [(Spect::project, &activity, &counts, 1), (Spect::back_project, &counts, &activity, 2)];
    for (function, input, upstream, maps) in cases {
        let attenuation = batch(&random.uniform(maps * 168, 0.3, 0.3), shape, dtype);
        let loss = |[attenuation, input]: [Tensor<4>; 2]| {
            (function(&Spect::new(&camera(), attenuation).unwrap(), input).unwrap()
                * upstream.clone())
            .sum()
        };
        let inputs = [attenuation, input.clone()];
        let leaves = inputs.clone().map(|input| input.autodiff().require_grad());
        let gradients = loss(leaves.clone()).backward();
        for (index, leaf) in leaves.iter().enumerate() {
            assert_slope(
                &reals(leaf.grad(&gradients).unwrap()),
                &reals(inputs[index].clone()),
                dtype,
                |values| {
                    let mut moved = inputs.clone();
                    moved[index] = tensor(values, &leaf.dims(), dtype);
                    reals(loss(moved))[0]
                },
            );
        }
    }
}

#[test]
fn a_subset_is_those_views() {
    let (mut random, shape) = (Random::new(5), [7, 6, 4]);
    let (attenuation, activity) = (random.uniform(168, 0.3, 0.3), random.uniform(168, 1.0, 1.0));
    let all = project(&camera(), shape, DType::F32, &attenuation, &activity);
    let spect = Spect::new(&camera(), batch(&[0.0; 168], shape, DType::F32)).unwrap();
    let spect = spect
        .with_attenuation(batch(&attenuation, shape, DType::F32))
        .unwrap()
        .subset(&[3, 1])
        .unwrap();
    let found = reals::<4>(spect.operator().forward(batch(&activity, shape, DType::F32)).unwrap());
    assert_eq!(found, [&all[3 * 28..4 * 28], &all[28..2 * 28]].concat());
}

/// A GPU takes these views in several launches.
#[test]
fn many_views_add_up() {
    let (shape, views) = ([1, 256, 256], 5);
    let camera = Camera::circular(&vec![0.0; views], 20.0, [1.0; 2]);
    let spect = Spect::new(&camera, batch(&vec![0.0; 1 << 16], shape, DType::F32)).unwrap();
    let counts = volume([views, 256, 256], |view, bin, _| view + bin + 200.0);
    let exact = volume(shape, |_, bin, _| views as f64 * (bin + 200.0));
    let back: Tensor<4> =
        spect.back_project(batch(&counts, [views, 256, 256], DType::F32)).unwrap();
    assert_within(&reals(back.clone()), &exact, 1e-6, "back");
    assert_within(&reals::<4>(spect.project(back).unwrap()), &exact.repeat(views), 1e-6, "forward");
}

#[test]
fn impossible_geometry_and_wrong_shapes() {
    let zeros = |shape: [usize; 4]| Tensor::<4>::zeros(shape, &device());
    let circular = Camera::circular;
    for (camera, parts) in [
        (circular(&[], 20.0, [1.0; 2]), ["angles", "at least one"]),
        (circular(&[f64::NAN], 20.0, [1.0; 2]), ["angles", "NaN"]),
        (circular(&[0.0], -20.0, [1.0; 2]), ["radius", "-20"]),
        (circular(&[0.0], 20.0, [1.0, 0.0]), ["voxel size", "0"]),
        (Camera::new(&[0.0, 1.0], &[20.0], [1.0; 2]), ["radii", "expected 2"]),
        (camera().collimator(Collimator::linear(-0.1, 0.0)), ["collimator", "-0.1"]),
        (camera().collimator(Collimator::linear(1e9, 0.0)), ["collimator", "one unit"]),
    ] {
        assert_names(Spect::new(&camera, zeros([1, 4, 4, 2])), &parts);
    }
    assert_names(
        Spect::new(&camera(), Tensor::<3>::zeros([4, 4, 2], &device())),
        &["attenuation", "[4, 4, 2]"],
    );
    let spect = Spect::new(&camera(), zeros([2, 4, 6, 3])).unwrap();
    assert_names(
        spect.project::<_, Tensor<4>>(zeros([2, 6, 4, 3])),
        &["[items, 4, 6, 3]", "[2, 6, 4, 3]"],
    );
    assert_names(spect.project::<_, Tensor<4>>(zeros([3, 4, 6, 3])), &["2 batch items", "3"]);
    assert_names(
        spect.back_project::<_, Tensor<4>>(zeros([2, 5, 4, 3])),
        &["counts", "[items, 5, 6, 3]"],
    );
    assert_names(spect.subset(&[1, 5]), &["below 5", "[1, 5]"]);
}
