//! A wgpu device that was opened without `f64`, as on Metal, and which so rejects any kernel that
//! uses one.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use burn::tensor::wgpu::{WgpuSetup, wgpu};
use burn::tensor::{DType, Device, Tensor, TensorData};

use crate::harness::*;
use crate::resources::alone;

fn device_without_f64() -> Device {
    let (_, setup) = Device::wgpu_options().init_with_setup().unwrap();
    let absent = wgpu::Features::SHADER_F64 | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
    let descriptor = wgpu::DeviceDescriptor {
        required_features: setup.adapter.features()
            - absent
            - wgpu::Features::all_experimental_mask(),
        required_limits: setup.device.limits(),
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
    let values = upload(bytemuck::cast_slice(&problem.values), [1, 1, problem.lens()[0], 2], on);
    let output = problem.apply(values, cloud(&problem.points), cloud(&problem.targets));
    let data = output
        .map_err(|error| error.to_string())?
        .try_into_data()
        .map_err(|error| error.to_string())?;
    Ok(bytemuck::cast_slice(&data.iter::<f64>().collect::<Vec<_>>()).to_vec())
}

/// CubeCL takes `f64` support from the adapter, so the `f64` kernels are launched, and fail.
#[test]
fn f64_is_an_error_and_f32_still_meets_2e_6_at_a_million_modes() {
    alone(|| {
        let device = device_without_f64();
        for kind in [Kind::Type1, Kind::Type2, Kind::Type3] {
            assert!(run_on(&device, &Problem::random(kind, DType::F64, &[30], 20)).is_err());
            let problem = Problem::random(kind, DType::F32, &[1_000_000], 40).within(2e-6);
            assert_within(&run_on(&device, &problem).unwrap(), &problem.exact(), 2e-6, problem);
        }
    });
}
