//! The device under test, seeded inputs, and problems that know their exact answer.

#[path = "../../examples/common/device.rs"]
mod backend;

use std::f64::consts::PI;

use burn::backend::Dispatch;
use burn::backend::ops::FloatTensorOps;
use burn::tensor::{DType, Device, Tensor, TensorData};
use clap::ValueEnum;
use cube_nufft::burn::{Plan, Type3Plan};
use cube_nufft::{Complex, Options, Order, Result, Sign, direct};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub type C = Complex<f64>;

pub fn device_name() -> String {
    std::env::var("CUBE_NUFFT_DEVICE").unwrap_or("cpu".into())
}

pub fn in_candle() -> bool {
    match std::env::var("CUBE_NUFFT_FRAMEWORK").as_deref() {
        Err(_) | Ok("burn") => false,
        Ok("candle") if cfg!(feature = "candle") => true,
        Ok(other) => panic!("this build has no framework `{other}`"),
    }
}

/// Burn's, which is the CPU while candle is under test.
pub fn device() -> Device {
    let name = if in_candle() { "cpu".into() } else { device_name() };
    backend::Backend::from_str(&name, true).unwrap().device().unwrap()
}

pub fn on_cpu() -> bool {
    device_name() == "cpu"
}

/// The dtypes that the device has. `errors` checks that any other is refused.
pub fn dtypes() -> Vec<DType> {
    [DType::F32, DType::F64].into_iter().filter(|&dtype| device().supports_dtype(dtype)).collect()
}

pub fn default_tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 1e-5 } else { 1e-10 }
}

/// Random numbers that `f32` holds exactly, so that both dtypes get the same problem.
pub struct Random(pub StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn uniform(&mut self, len: usize, center: f64, half_width: f64) -> Vec<f64> {
        (0..len).map(|_| rounded(center + half_width * self.0.random_range(-1.0..1.0))).collect()
    }

    pub fn angles(&mut self, len: usize) -> Vec<f64> {
        self.uniform(len, 0.0, PI)
    }

    pub fn complex(&mut self, len: usize) -> Vec<C> {
        let mut normal = || rounded(self.0.sample(StandardNormal));
        (0..len).map(|_| C::new(normal(), normal())).collect()
    }
}

pub fn rounded(value: f64) -> f64 {
    f64::from(value as f32)
}

pub fn tensor<const R: usize>(reals: &[f64], shape: &[usize], dtype: DType) -> Tensor<R> {
    Tensor::from_data(TensorData::new(reals.to_vec(), shape.to_vec()), (&device(), dtype))
}

pub fn complex_tensor<const R: usize>(values: &[C], shape: &[usize], dtype: DType) -> Tensor<R> {
    tensor(bytemuck::cast_slice(values), &[shape, &[2]].concat(), dtype)
}

pub fn reals<const R: usize>(tensor: Tensor<R>) -> Vec<f64> {
    tensor.into_data().iter::<f64>().collect()
}

pub fn complexes<const R: usize>(tensor: Tensor<R>) -> Vec<C> {
    reals(tensor).chunks(2).map(|pair| C::new(pair[0], pair[1])).collect()
}

/// `Tensor::reshape` would read an empty axis as "keep this one".
pub fn reshape<const I: usize, const O: usize>(tensor: Tensor<I>, shape: &[usize]) -> Tensor<O> {
    Tensor::from_dispatch(Dispatch::float_reshape(tensor.into_dispatch(), shape.to_vec().into()))
}

/// The relative l2 error; NaN if anything is.
pub fn error<V: Copy + Into<C>>(found: &[V], exact: &[V]) -> f64 {
    assert_eq!(found.len(), exact.len());
    let largest = exact.iter().map(|&value| value.into().norm()).fold(f64::MIN_POSITIVE, f64::max);
    let square = |value: C| value.unscale(largest).norm_sqr();
    let misses: f64 = found.iter().zip(exact).map(|(&a, &b)| square(a.into() - b.into())).sum();
    if misses == 0.0 {
        0.0
    } else {
        (misses / exact.iter().map(|&b| square(b.into())).sum::<f64>()).sqrt()
    }
}

#[track_caller]
pub fn assert_within<V: Copy + Into<C>>(
    found: &[V],
    exact: &[V],
    tolerance: f64,
    case: impl std::fmt::Debug,
) {
    let error = error(found, exact);
    assert!(error <= tolerance, "error {error:.2e} is over {tolerance:.0e} for {case:?}");
}

pub fn dot(a: &[C], b: &[C]) -> C {
    a.iter().zip(b).map(|(a, b)| a.conj() * b).sum()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Type1,
    Type2,
    Type3,
}

/// One transform of `[items, stack, ..]` values.
#[derive(Clone)]
pub struct Problem {
    pub kind: Kind,
    pub dtype: DType,
    /// The modes. For type 3, the width of the targets' box.
    pub shape: Vec<usize>,
    pub tolerance: f64,
    pub sign: Sign,
    pub order: Order,
    pub deterministic: bool,
    pub items: usize,
    pub stack: usize,
    pub points: Cloud,
    /// Used by type 3 only.
    pub targets: Cloud,
    pub values: Vec<C>,
}

#[derive(Clone)]
pub struct Cloud {
    pub coordinates: Vec<f64>,
    pub sets: usize,
}

impl std::fmt::Debug for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { kind, dtype, shape, sign, order, items, stack, .. } = self;
        let points = self.cloud_shape(&self.points);
        write!(
            formatter,
            "{kind:?} {dtype:?} {shape:?} {sign:?} {order:?}, {items}x{stack} vectors, points {points:?}"
        )
    }
}

impl Problem {
    /// Random points and values, with the default settings.
    pub fn random(kind: Kind, dtype: DType, shape: &[usize], count: usize) -> Self {
        let mut random = Random::new((count + shape.iter().sum::<usize>()) as u64);
        let target =
            |index: usize| random.uniform(1, 0.0, shape[index % shape.len()] as f64 / 2.0)[0];
        let targets = (0..(count / 2 + 3) * shape.len()).map(target).collect();
        Self {
            kind,
            dtype,
            shape: shape.to_vec(),
            tolerance: default_tolerance(dtype),
            sign: if kind == Kind::Type2 { Sign::Minus } else { Sign::Plus },
            order: Order::Centered,
            deterministic: false,
            items: 1,
            stack: 1,
            points: Cloud { coordinates: random.angles(count * shape.len()), sets: 1 },
            targets: Cloud { coordinates: targets, sets: 1 },
            values: Vec::new(),
        }
        .batched(1, 1)
    }

    /// Types 1 and 2, in each dtype.
    pub fn gridded(shape: &[usize], count: usize) -> Vec<Self> {
        Self::all(shape, count).into_iter().filter(|problem| problem.kind != Kind::Type3).collect()
    }

    /// Each type in each dtype.
    pub fn all(shape: &[usize], count: usize) -> Vec<Self> {
        let kinds = |dtype| {
            [Kind::Type1, Kind::Type2, Kind::Type3]
                .map(|kind| Self::random(kind, dtype, shape, count))
        };
        dtypes().into_iter().flat_map(kinds).collect()
    }

    /// With new random values for this batch.
    pub fn batched(mut self, items: usize, stack: usize) -> Self {
        (self.items, self.stack) = (items, stack);
        self.values = Random::new(7).complex(items * stack * self.lens()[0]);
        self
    }

    /// With these shared points, and new random values for them.
    pub fn at(mut self, coordinates: Vec<f64>) -> Self {
        self.points = Cloud { coordinates, sets: 1 };
        let (items, stack) = (self.items, self.stack);
        self.batched(items, stack)
    }

    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    pub fn cloud_shape(&self, cloud: &Cloud) -> [usize; 3] {
        [cloud.sets, cloud.coordinates.len() / self.shape.len() / cloud.sets, self.shape.len()]
    }

    /// The values in one vector of the input, and of the output.
    pub fn lens(&self) -> [usize; 2] {
        let (count, modes) = (self.cloud_shape(&self.points)[1], self.shape.iter().product());
        match self.kind {
            Kind::Type1 => [count, modes],
            Kind::Type2 => [modes, count],
            Kind::Type3 => [count, self.cloud_shape(&self.targets)[1]],
        }
    }

    pub fn options(&self) -> Options {
        let options = Options::new()
            .tolerance(self.tolerance)
            .order(self.order)
            .deterministic(self.deterministic);
        match self.kind {
            Kind::Type1 => options.type1_sign(self.sign),
            Kind::Type2 => options.type2_sign(self.sign),
            Kind::Type3 => options.type3_sign(self.sign),
        }
    }

    /// Values as `[items, stack, len, 2]`, points, and targets.
    pub fn tensors(&self) -> (Tensor<4>, Tensor<3>, Tensor<3>) {
        let cloud =
            |cloud: &Cloud| tensor(&cloud.coordinates, &self.cloud_shape(cloud), self.dtype);
        let values =
            complex_tensor(&self.values, &[self.items, self.stack, self.lens()[0]], self.dtype);
        (values, cloud(&self.points), cloud(&self.targets))
    }

    /// The transform of tensors like [`Self::tensors`].
    pub fn apply(
        &self,
        values: Tensor<4>,
        points: Tensor<3>,
        targets: Tensor<3>,
    ) -> Result<Tensor<4>> {
        if self.kind == Kind::Type3 {
            return Type3Plan::new(points, targets, self.options())?.type3(values);
        }
        let plan = Plan::new(points, &self.shape, self.options())?;
        match self.shape.len() {
            1 => self.apply_plan::<4>(&plan, values),
            2 => self.apply_plan::<5>(&plan, values),
            _ => self.apply_plan::<6>(&plan, values),
        }
    }

    fn apply_plan<const G: usize>(&self, plan: &Plan, values: Tensor<4>) -> Result<Tensor<4>> {
        let batch = &values.dims()[..2];
        if self.kind == Kind::Type1 {
            let modes: Tensor<G> = plan.type1(values)?;
            let shape = [&modes.dims()[..2], &[self.lens()[1], 2]].concat();
            Ok(reshape(modes, &shape))
        } else {
            plan.type2(reshape::<4, G>(values, &[batch, &self.shape, &[2]].concat()))
        }
    }

    /// The reals of the values, the points or the targets.
    pub fn input_mut(&mut self, input: usize) -> &mut [f64] {
        match input {
            0 => bytemuck::cast_slice_mut(&mut self.values),
            1 => &mut self.points.coordinates,
            _ => &mut self.targets.coordinates,
        }
    }

    pub fn run(&self) -> Result<Vec<C>> {
        #[cfg(feature = "candle")]
        if in_candle() {
            return crate::candle::run(self);
        }
        let (values, points, targets) = self.tensors();
        self.apply(values, points, targets).map(complexes)
    }

    /// The coordinates of `cloud` that vector `vector` uses.
    pub fn set<'a>(&self, cloud: &'a Cloud, vector: usize) -> &'a [f64] {
        let len = cloud.coordinates.len() / cloud.sets;
        &cloud.coordinates[vector / self.stack % cloud.sets * len..][..len]
    }

    pub fn exact(&self) -> Vec<C> {
        let Self { shape, sign, order, .. } = self;
        let len = self.lens()[0];
        let sum = |vector: usize| {
            let (points, values) =
                (self.set(&self.points, vector), &self.values[vector * len..][..len]);
            match self.kind {
                Kind::Type1 => direct::type1(points, values, shape, *sign, *order),
                Kind::Type2 => direct::type2(points, values, shape, *sign, *order),
                Kind::Type3 => direct::type3(
                    points,
                    values,
                    self.set(&self.targets, vector),
                    shape.len(),
                    *sign,
                ),
            }
        };
        (0..self.items * self.stack).flat_map(|vector| sum(vector).unwrap()).collect()
    }

    /// Asserts that the whole batch meets the tolerance.
    #[track_caller]
    pub fn check(&self) {
        assert_within(&self.run().unwrap(), &self.exact(), self.tolerance, self);
    }

    /// Asserts that each vector meets the tolerance.
    #[track_caller]
    pub fn check_each(&self) {
        let (found, exact, len) = (self.run().unwrap(), self.exact(), self.lens()[1]);
        assert_eq!(found.len(), exact.len());
        for (vector, (found, exact)) in found.chunks(len).zip(exact.chunks(len)).enumerate() {
            assert_within(found, exact, self.tolerance, (vector, self));
        }
    }
}
