//! Problems on candle tensors, and the tests of what only candle has.

mod adapter;
mod operators;
mod second_order;
mod tomography;

use candle_core::{DType, Device, Tensor, Var};
use cube_nufft::Result;
use cube_nufft::candle::{Plan, Type3Plan};

use crate::harness::{C, Cloud, Kind, Problem, device_name};

/// Tensors of two `Device`s do not mix, even on one GPU.
pub fn device() -> &'static Device {
    static DEVICE: std::sync::LazyLock<Device> = std::sync::LazyLock::new(|| {
        let on_gpu = crate::harness::in_candle() && device_name() == "cuda";
        if on_gpu { Device::new_cuda(0).unwrap() } else { Device::Cpu }
    });
    &DEVICE
}

pub fn tensor(reals: &[f64], shape: &[usize], dtype: burn::tensor::DType) -> Tensor {
    let dtype = if dtype == burn::tensor::DType::F32 { DType::F32 } else { DType::F64 };
    let on_host = Tensor::from_vec(reals.to_vec(), shape, &Device::Cpu).unwrap();
    on_host.to_dtype(dtype).unwrap().to_device(device()).unwrap()
}

pub fn reals(tensor: &Tensor) -> Vec<f64> {
    let on_host = tensor.flatten_all().unwrap().to_device(&Device::Cpu).unwrap();
    on_host.to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

pub fn complexes(tensor: &Tensor) -> Vec<C> {
    bytemuck::cast_slice(&reals(tensor)).to_vec()
}

pub fn leaf(tensor: Tensor, tracked: bool) -> Tensor {
    if tracked { Var::from_tensor(&tensor).unwrap().into_inner() } else { tensor }
}

/// `Σ tensor·factors`
pub fn weighted_sum(tensor: &Tensor, factors: &[f64]) -> Tensor {
    let factors = Tensor::from_vec(factors.to_vec(), tensor.shape(), &Device::Cpu).unwrap();
    let factors = factors.to_dtype(tensor.dtype()).unwrap().to_device(device()).unwrap();
    (tensor * factors).unwrap().sum_all().unwrap()
}

/// Values, points and targets.
pub fn tensors(problem: &Problem) -> [Tensor; 3] {
    let cloud =
        |cloud: &Cloud| tensor(&cloud.coordinates, &problem.cloud_shape(cloud), problem.dtype);
    let axes =
        if problem.kind == Kind::Type2 { problem.shape.clone() } else { vec![problem.lens()[0]] };
    let shape = [&[problem.items, problem.stack], &axes[..], &[2]].concat();
    let values = tensor(bytemuck::cast_slice(&problem.values), &shape, problem.dtype);
    [values, cloud(&problem.points), cloud(&problem.targets)]
}

pub fn apply(problem: &Problem, [values, points, targets]: &[Tensor; 3]) -> Result<Tensor> {
    let plan = || Plan::new(points, &problem.shape, problem.options());
    match problem.kind {
        Kind::Type1 => plan()?.type1(values),
        Kind::Type2 => plan()?.type2(values),
        Kind::Type3 => Type3Plan::new(points, targets, problem.options())?.type3(values),
    }
}

pub fn run(problem: &Problem) -> Result<Vec<C>> {
    apply(problem, &tensors(problem)).map(|output| complexes(&output))
}

pub fn gradients(problem: &Problem, tracked: [bool; 3], cotangent: &[C]) -> [Option<Vec<f64>>; 3] {
    let inputs = tensors(problem);
    let inputs = [0, 1, 2].map(|input| leaf(inputs[input].clone(), tracked[input]));
    let output = apply(problem, &inputs).unwrap();
    let gradients = weighted_sum(&output, bytemuck::cast_slice(cotangent)).backward().unwrap();
    inputs.map(|input| gradients.get(&input).map(reals))
}

/// As in the tests of errors.
pub fn attempt(
    kind: Kind,
    points: &[usize],
    grid: &[usize],
    values: &[usize],
    options: cube_nufft::Options,
) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::new(0f32, device()).unwrap().broadcast_as(shape).unwrap();
    match kind {
        Kind::Type1 => Plan::new(&zeros(points), grid, options)?.type1(&zeros(values)),
        Kind::Type2 => Plan::new(&zeros(points), grid, options)?.type2(&zeros(values)),
        Kind::Type3 => Type3Plan::new(&zeros(points), &zeros(grid), options)?.type3(&zeros(values)),
    }
    .map(drop)
}
