//! Every kind of op on a server, against the same on a local device.

use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::{
    Gridder, LeastSquares, Operator, Osem, Plan, Radon, Spect, Type3Plan, fft, type1,
};
use cube_nufft::operators::{Calibration, Route, Split, coil_maps, density_weights};
use cube_nufft::solve::Cg;
use cube_nufft::tomography::{Camera, Collimator, Detector, Filter};
use cube_nufft::{Error, FftOptions, Options, Order, Result, Sign};

use crate::harness::*;

/// Hands out inputs, and collects results and then the gradients by the tracked inputs.
struct Trial {
    device: Device,
    dtype: DType,
    seed: usize,
    tracked: Vec<Tensor<1>>,
    results: Vec<Tensor<1>>,
}

impl Trial {
    fn constant<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        self.seed += 1;
        noise(self.seed, shape, &self.device, self.dtype)
    }

    fn tracked<const D: usize>(&mut self, shape: [usize; D]) -> Tensor<D> {
        let flat = self.constant([shape.iter().product()]).require_grad();
        self.tracked.push(flat.clone());
        flat.reshape(shape)
    }

    fn keep<const D: usize>(&mut self, result: Tensor<D>) {
        self.results.push(result.reshape([-1]));
    }

    fn run(device: Device, dtype: DType, case: fn(&mut Self) -> Result<()>) -> Vec<Vec<f64>> {
        let mut trial = Self { device, dtype, seed: 0, tracked: Vec::new(), results: Vec::new() };
        case(&mut trial).unwrap();
        let all = Tensor::cat(trial.results.clone(), 0);
        let gradients = (trial.constant(all.dims()) * all).sum().backward();
        let gradients = trial.tracked.iter().map(|input| input.grad(&gradients).unwrap());
        trial.results.into_iter().chain(gradients).map(values).collect()
    }
}

/// To the default tolerance of each dtype. The `f64` run also checkpoints its gradients.
fn assert_as_local(case: fn(&mut Trial) -> Result<()>) {
    let server = Server::start();
    let devices = [server.device.clone().autodiff(), local().autodiff()];
    let [found, expected] = devices.clone().map(|device| Trial::run(device, DType::F32, case));
    assert_within(&found, &expected, 1e-5);
    let [found, expected] =
        devices.map(|device| Trial::run(device.gradient_checkpointing(), DType::F64, case));
    assert_within(&found, &expected, 1e-10);
}

#[test]
fn types_1_and_2() {
    assert_as_local(|it| {
        let options = Options::new().order(Order::Fft).type1_sign(Sign::Minus).unitary(true);
        let plan = Plan::new(it.tracked([2, 30, 2]) * 3.0, &[7, 6], options)?;
        let modes: Tensor<5> = plan.type1(it.tracked([2, 3, 30, 2]))?;
        let renewed = plan.with_points(it.tracked([11, 2]) * 3.0)?;
        it.keep::<4>(renewed.type2(modes.clone())?);
        it.keep(modes);
        Ok(())
    });
}

#[test]
fn type_3() {
    assert_as_local(|it| {
        let plan = Type3Plan::new(it.tracked([30, 1]), it.tracked([20, 1]) * 9.0, Options::new())?;
        let values: Tensor<2> = plan.type3(it.tracked([30, 2]))?;
        it.keep::<2>(plan.adjoint(values.clone())?);
        it.keep(values);
        Ok(())
    });
}

#[test]
fn gridding_and_the_fft() {
    assert_as_local(|it| {
        let gridder = Gridder::new(it.tracked([30, 1]) * 3.0, &[34], Options::new())?;
        let grid: Tensor<3> = gridder.spread(it.tracked([2, 30, 2]))?;
        let spectrum = fft(grid, &[0, 1], FftOptions::new().order(Order::Centered))?;
        it.keep::<3>(gridder.interpolate(spectrum.clone())?);
        it.keep(spectrum);
        Ok(())
    });
}

#[test]
fn sense_and_its_solver() {
    assert_as_local(|it| {
        let plan = Plan::new(it.constant([40, 2]) * 3.0, &[6, 5], Options::new().unitary(true))?;
        let (weights, kspace): (Tensor<1>, _) =
            (density_weights(&plan, 3)?, it.tracked([2, 3, 40, 2]));
        let maps: Tensor<5> = coil_maps(&plan, it.constant([1, 3, 40, 2]), Calibration::new())?;
        for route in [Route::Pair, Route::Toeplitz] {
            let sense = Operator::sense(&plan, maps.clone())?.with_route(route);
            let problem = LeastSquares::weighted(&sense, kspace.clone(), weights.clone())?;
            it.keep::<4>(problem.solve(1.0, Cg::new(8))?);
        }
        Ok(())
    });
}

#[test]
fn the_other_operators() {
    assert_as_local(|it| {
        let plan = Plan::new(it.tracked([12, 2]) * 3.0, &[6, 5], Options::new())?;
        let stack = Operator::stack_of_stars(&plan, it.tracked([1, 2, 3, 6, 5, 2]), &[1, -1])?;
        let samples: Tensor<5> = stack.forward(it.tracked([1, 3, 6, 5, 2]))?;
        it.keep::<5>(stack.adjoint(samples)?);

        let series = Operator::nufft(&plan)
            .off_resonance(it.tracked([1, 6, 5]), &[0.0, 0.1, 0.2], 1e-4)?
            .subspace(it.tracked([2, 4, 2]))?;
        let samples: Tensor<3> = series.forward(it.tracked([1, 2, 6, 5, 2]))?;
        it.keep::<5>(series.adjoint(samples)?);
        Ok(())
    });
}

#[test]
fn sense_split_between_the_server_and_the_client() {
    assert_as_local(|it| {
        let (points, maps) = (it.tracked([20, 2]) * 3.0, it.tracked([1, 2, 6, 5, 2]));
        let part = |coil: usize, device: &Device| {
            let plan = Plan::new(points.clone().to_device(device), &[6, 5], Options::new())?;
            Ok::<_, Error>((plan, maps.clone().narrow(1, coil, 1).to_device(device)))
        };
        let sense =
            Operator::split_sense(Split::Coils, [part(0, &it.device)?, part(1, &local())?])?;
        let samples: Tensor<4> = sense.forward(it.tracked([1, 6, 5, 2]))?;
        it.keep::<4>(sense.adjoint(samples)?);
        Ok(())
    });
}

#[test]
fn tomography() {
    assert_as_local(|it| {
        let radon = Radon::new(it.tracked([5]), [8, 8], Detector::new(10))?;
        let sinogram: Tensor<3> = radon.project(it.tracked([2, 8, 8]))?;
        it.keep::<3>(radon.filtered_back_project(sinogram, Filter::Hann)?);

        let camera = Camera::circular(&[0.0, 1.0, 2.0, 4.0], 9.0, [1.0, 1.0]);
        let camera = camera.collimator(Collimator::linear(0.05, 0.3));
        let spect = Spect::new(&camera, it.tracked([1, 5, 5, 3]) * 0.05 + 0.1)?;
        let counts: Tensor<4> = spect.project(it.tracked([2, 5, 5, 3]) + 2.0)?;
        it.keep::<4>(Osem::new(&spect, counts, 2)?.solve(1)?);
        Ok(())
    });
}

#[test]
fn no_points_give_zeros() {
    let server = Server::start();
    let (points, none) = (Tensor::<2>::zeros([0, 1], &server.device), [0, 2]);
    let modes = type1(points, Tensor::<2>::zeros(none, &server.device), &[3], Options::new());
    assert_eq!(values::<2>(modes.unwrap()), [0.0; 6]);
}

#[test]
fn refusals_are_the_local_ones_and_leave_the_session_usable() {
    let refusals = |device: &Device| {
        let points = |shape| noise(0, shape, device, DType::F32);
        let options = Options::new();
        let plan = Plan::new(points([1, 4, 2]), &[1024, 1024], options).unwrap();
        let refusals = [
            Plan::new(points([1, 4, 1]), &[8], options.tolerance(1e-9)).err(),
            Type3Plan::new(points([2, 4, 1]), points([3, 4, 1]), options).err(),
            Type3Plan::new(points([1, 4, 2]) * 1e6, points([1, 4, 2]) * 1e6, options).err(),
            plan.type1::<3, 4>(points([1, 5, 2])).err(),
            plan.type1::<3, 4>(points([1, 4, 2]).expand([1 << 20, 4, 2])).err(),
            // Only the CPU looks.
            Plan::new(points([1, 4, 1]).abs() * f32::INFINITY + 1.0, &[8], options).err(),
        ];
        assert!(refusals[..5].iter().all(Option::is_some), "{refusals:?}");
        plan.with_points(points([1, 9, 2])).unwrap();
        format!("{refusals:?}")
    };
    assert_eq!(refusals(&Server::start().device), refusals(&local()));
}
