//! wgpu devices that are opened with less than the adapter has, and so reject kernels that need more.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use burn::tensor::wgpu::{WgpuSetup, wgpu};
use burn::tensor::{DType, Device, Tensor, TensorData};

use cube_nufft::burn::Spect;

use crate::gradients;
use crate::harness::*;
use crate::resources::alone;

fn open(absent: wgpu::Features, limits: Option<wgpu::Limits>) -> Device {
    let (_, setup) = Device::wgpu_options().init_with_setup().unwrap();
    let absent = absent | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let descriptor = wgpu::DeviceDescriptor {
        required_features: setup.adapter.features()
            - absent
            - wgpu::Features::all_experimental_mask(),
        required_limits: limits.unwrap_or(setup.device.limits()),
        ..Default::default()
    };
    // Native adapters answer at once.
    let Poll::Ready(opened) = pin!(setup.adapter.request_device(&descriptor))
        .poll(&mut Context::from_waker(Waker::noop()))
    else {
        panic!("the adapter did not answer")
    };
    let (device, queue) = opened.unwrap();
    Device::wgpu_options().setup(WgpuSetup { device, queue, ..setup }).init().unwrap()
}

fn run_on(device: &Device, problem: &Problem) -> Result<Vec<C>, String> {
    fn upload<const R: usize>(reals: &[f64], shape: [usize; R], on: (&Device, DType)) -> Tensor<R> {
        Tensor::from_data(TensorData::new(reals.to_vec(), shape), on)
    }
    let on = (device, problem.dtype);
    let cloud = |cloud: &Cloud| upload(&cloud.coordinates, problem.cloud_shape(cloud), on);
    let values = upload(
        bytemuck::cast_slice(&problem.values),
        [problem.items, problem.stack, problem.lens()[0], 2],
        on,
    );
    let output = problem.apply(values, cloud(&problem.points), cloud(&problem.targets));
    let data = output
        .map_err(|error| error.to_string())?
        .try_into_data()
        .map_err(|error| error.to_string())?;
    Ok(bytemuck::cast_slice(&data.iter::<f64>().collect::<Vec<_>>()).to_vec())
}

/// As on Metal. CubeCL takes `f64` support from the adapter, so the `f64` kernels are launched, and fail.
#[test]
fn f64_is_an_error_and_f32_still_meets_2e_6_at_a_million_modes() {
    alone(|| {
        let device = open(wgpu::Features::SHADER_F64, None);
        for kind in [Kind::Type1, Kind::Type2, Kind::Type3] {
            assert!(run_on(&device, &Problem::random(kind, DType::F64, &[30], 20)).is_err());
            let problem = Problem::random(kind, DType::F32, &[1_000_000], 40).within(2e-6);
            assert_within(&run_on(&device, &problem).unwrap(), &problem.exact(), 2e-6, problem);
        }
    });
}

/// What every browser has: 16 KB of shared memory, 256 units, and 8 storage buffers. Deterministic
/// plans use the kernels of a device with no floating-point atomics.
#[test]
fn every_kernel_runs_within_the_minimum_limits_of_webgpu() {
    alone(|| {
        let device = open(wgpu::Features::empty(), Some(wgpu::Limits::defaults()));
        for (shape, count) in [(&[5000][..], 300), (&[40, 33], 5000), (&[12, 9, 14], 300)] {
            for (kind, tolerance) in [(Kind::Type1, 1e-6), (Kind::Type2, 1e-3), (Kind::Type3, 1e-5)]
            {
                let problem =
                    Problem::random(kind, DType::F32, shape, count).within(tolerance).batched(1, 2);
                for deterministic in [false, true] {
                    let problem = Problem { deterministic, ..problem.clone() };
                    assert_within(
                        &run_on(&device, &problem).unwrap(),
                        &problem.exact(),
                        tolerance,
                        problem,
                    );
                }
            }
        }
        for tolerance in [1e-3, 1e-5] {
            let problem = Problem::random(Kind::Type2, DType::F32, &[40, 33], 50).within(tolerance);
            gradients::check(&problem, [true; 3], &device.clone().autodiff());
        }
        let ones = Tensor::<4>::ones([1, 7, 6, 4], &device);
        let spect = Spect::new(&crate::tomography::spect::camera(), ones.clone() * 0.1).unwrap();
        let counts: Tensor<4> = spect.project(ones).unwrap();
        let back: Tensor<4> = spect.back_project(counts.clone()).unwrap();
        assert_within(&reals(back.sum()), &reals(counts.powi_scalar(2).sum()), 1e-5, "SPECT");
    });
}
