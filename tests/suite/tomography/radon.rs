use std::f64::consts::{PI, TAU};

use burn::tensor::Tensor;
use cube_nufft::burn::{LeastSquares, Radon};
use cube_nufft::solve::Cg;
use cube_nufft::tomography::{Detector, Filter};

use super::*;
use crate::errors::assert_names;

const SHAPE: [usize; 2] = [45, 48];
/// Where a Gaussian lies from the axis, in rows and columns, and its deviation.
const BLOB: [f64; 3] = [3.0, -4.5, 3.0];

fn blob() -> Vec<f64> {
    let pixel = |at: usize| {
        let (row, column) = ((at / 48) as f64 - 22.0 - BLOB[0], (at % 48) as f64 - 24.0 - BLOB[1]);
        (-0.5 * (row.hypot(column) / BLOB[2]).powi(2)).exp()
    };
    (0..45 * 48).map(pixel).collect()
}

fn shadow(angles: &[f64], positions: &[f64]) -> Vec<f64> {
    let view = |angle: f64| {
        let center = BLOB[1] * angle.cos() - BLOB[0] * angle.sin();
        positions
            .iter()
            .map(move |at| TAU.sqrt() * BLOB[2] * (-0.5 * ((at - center) / BLOB[2]).powi(2)).exp())
    };
    angles.iter().copied().flat_map(view).collect()
}

fn detectors() -> [(Detector, Vec<f64>); 3] {
    [(50, 1.0, 25.0), (97, 0.5, 44.25), (33, 1.5, 16.0)].map(|(bins, spacing, center)| {
        let positions = (0..bins).map(|bin| (bin as f64 - center) * spacing).collect();
        (Detector::new(bins).spacing(spacing).center(center), positions)
    })
}

#[test]
fn a_gaussian_casts_its_analytic_shadow_with_angles_per_item() {
    let angles = Random::new(1).angles(2 * 7);
    for (dtype, (detector, positions)) in dtypes().into_iter().cycle().zip(detectors()) {
        let radon = Radon::new(tensor::<2>(&angles, &[2, 7], dtype), SHAPE, detector).unwrap();
        let sinogram: Tensor<3> = radon.project(tensor::<3>(&blob(), &[1, 45, 48], dtype)).unwrap();
        assert_eq!(sinogram.dims(), [2, 7, positions.len()]);
        assert_within(&reals(sinogram), &shadow(&angles, &positions), 1e-5, detector);
    }
}

#[test]
fn filtered_back_projection_gives_the_gaussian_back() {
    let angles = Vec::from_iter((0..60).map(|view| rounded(PI * f64::from(view) / 60.0)));
    let seen = |image: Vec<f64>| {
        let is_seen = |at: &usize| ((at / 48) as f64 - 22.0).hypot((at % 48) as f64 - 24.0) < 20.0;
        Vec::from_iter((0..image.len()).filter(is_seen).map(|at| image[at]))
    };
    for (detector, positions) in detectors() {
        let radon = Radon::new(tensor::<1>(&angles, &[60], DType::F32), SHAPE, detector).unwrap();
        let sinogram =
            tensor::<3>(&shadow(&angles, &positions), &[1, 60, positions.len()], DType::F32);
        let miss = |filter| {
            let image: Tensor<3> = radon.filtered_back_project(sinogram.clone(), filter).unwrap();
            error(&seen(reals(image)), &seen(blob()))
        };
        let misses = [Filter::Ramp, Filter::SheppLogan, Filter::Cosine, Filter::Hann].map(miss);
        assert!(
            misses[0] < 2e-3 && misses.is_sorted() && misses[3] < 0.2,
            "{misses:?} for {detector:?}"
        );
    }
}

#[test]
fn the_pair_is_adjoint_and_has_gradients_by_input_and_angles() {
    let (dtype, mut random) = (widest(), Random::new(2));
    let (angles, x, y) = (
        random.angles(5),
        random.uniform(2 * 3 * 42, 0.0, 1.0),
        random.uniform(2 * 3 * 45, 0.0, 1.0),
    );
    let radon = |angles| Radon::new::<Tensor<1>>(angles, [6, 7], Detector::new(9)).unwrap();
    let at = |angles: &[f64]| tensor::<1>(angles, &[5], dtype);
    let (image, sinogram) =
        (tensor::<4>(&x, &[2, 3, 6, 7], dtype), tensor::<4>(&y, &[2, 3, 5, 9], dtype));
    type Apply = fn(&Radon, Tensor<4>) -> cube_nufft::Result<Tensor<4>>;
    let (project, back): (Apply, Apply) = (Radon::project, Radon::back_project);
    let apply = |function: Apply, angles: &[f64], input: &Tensor<4>| {
        reals(function(&radon(at(angles)), input.clone()).unwrap())
    };
    assert_adjoint(
        [&x, &apply(project, &angles, &image)],
        [&y, &apply(back, &angles, &sinogram)],
        1e-6,
    );

    let filtered: Apply = |radon, sinogram| radon.filtered_back_project(sinogram, Filter::Hann);
    for (function, input, upstream) in
        [(project, &image, &sinogram), (back, &sinogram, &image), (filtered, &sinogram, &image)]
    {
        let leaves =
            (at(&angles).autodiff().require_grad(), input.clone().autodiff().require_grad());
        let output = function(&radon(leaves.0.clone()), leaves.1.clone()).unwrap();
        let gradients = (output * upstream.clone()).sum().backward();
        let loss = |angles: &[f64], input: &Tensor<4>| {
            inner(&apply(function, angles, input), &reals(upstream.clone()))
        };
        assert_slope(&reals(leaves.0.grad(&gradients).unwrap()), &angles, dtype, |angles| {
            loss(angles, input)
        });
        let by_input = |moved: &[f64]| loss(&angles, &tensor(moved, &input.dims(), dtype));
        assert_slope(
            &reals(leaves.1.grad(&gradients).unwrap()),
            &reals(input.clone()),
            dtype,
            by_input,
        );
    }
}

#[test]
fn as_an_operator_it_is_solved_by_conjugate_gradients() {
    let angles = Vec::from_iter((0..60).map(|view| rounded(PI * f64::from(view) / 60.0)));
    let [(detector, positions), ..] = detectors();
    let radon = Radon::new(tensor::<1>(&angles, &[60], DType::F32), SHAPE, detector).unwrap();
    let sinogram = tensor::<3>(&shadow(&angles, &positions), &[1, 60, 50], DType::F32);
    let weights = Tensor::<1>::full([50], 2.0, &device());
    let problem = LeastSquares::weighted(&radon.operator(), sinogram, weights).unwrap();
    assert_within(&reals::<3>(problem.solve(0.0, Cg::new(25)).unwrap()), &blob(), 1e-2, "CG");
}

#[test]
fn impossible_geometry_and_wrong_shapes() {
    let (angles, detector) = (|| Tensor::<1>::zeros([4], &device()), Detector::new(9));
    assert_names(Radon::new(angles(), [6, 7], Detector::new(0)), &["bins", "0"]);
    assert_names(Radon::new(angles(), [6, 7], detector.spacing(-1.0)), &["spacing", "-1"]);
    assert_names(Radon::new(angles(), [6, 7], detector.spacing(1e-30)), &["period", "at most"]);
    assert_names(Radon::new(angles(), [6, 7], detector.center(f64::NAN)), &["center", "NaN"]);
    assert_names(Radon::new(angles(), [6, 0], detector), &["none empty", "[6, 0]"]);
    assert_names(
        Radon::new(tensor::<1>(&[], &[0], DType::F32), [6, 7], detector),
        &["angles", "[0]"],
    );
    let (radon, wrong) =
        (Radon::new(angles(), [6, 7], detector).unwrap(), Tensor::<3>::zeros([1, 7, 6], &device()));
    assert_names(radon.project::<_, Tensor<3>>(wrong.clone()), &["[items, .., 6, 7]", "[1, 7, 6]"]);
    assert_names(
        radon.filtered_back_project::<_, Tensor<3>>(wrong, Filter::Ramp),
        &["[items, .., 4, 9]"],
    );
}
