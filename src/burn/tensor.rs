//! Burn's tensors as those that plans, operators and solvers are written over.

use std::f64::consts::{FRAC_PI_2, TAU};

use burn::backend::DispatchAutodiffContext::Disabled;
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, DispatchDevice, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device, Slice, Tensor, TensorData};

use super::checks::{
    check_alike, check_dtype, check_strategies, device_of, typed, unserved, untracked,
};
use super::{Plan, backward, flex, ops};
use crate::error::bounded;
use crate::tensor::{
    Binary, DynTensor, Factor, Holds, MAX_VALUES, Parent, Request, Shared, Task, Unary,
    broadcast_operands,
};
use crate::{Error, Result};

/// A float tensor of any rank. It appears in types only: you pass and receive `Tensor<D>`.
#[derive(Clone, Debug)]
pub struct AnyTensor(pub(super) DispatchTensor);

impl<const D: usize> Holds<Tensor<D>> for AnyTensor {
    fn wrap(what: &'static str, value: Tensor<D>) -> Result<Self> {
        let tensor = value.into_dispatch();
        check_dtype(what, &tensor)?;
        Ok(Self(tensor))
    }

    fn unwrap(self) -> Result<Tensor<D>> {
        typed(self.0)
    }
}

impl Factor<Tensor<1>> for AnyTensor {
    fn factor(&self, what: &'static str, value: Tensor<1>) -> Result<Option<Self>> {
        Self::wrap(what, value).map(Some)
    }
}

impl AnyTensor {
    /// For the methods of `Tensor` that make no use of the rank in its type.
    fn rankless(&self) -> Tensor<1> {
        Tensor::from_dispatch(self.0.clone())
    }

    fn is_empty(&self) -> bool {
        self.0.shape().contains(&0)
    }

    /// Shader compilers give garbage for the sine of an `f64`.
    fn sine_by_series(self) -> Result<Self> {
        let turns = Self(Dispatch::float_round(self.detached().unary(Unary::Times(1.0 / TAU))?.0));
        let angle = self.sub(turns.unary(Unary::Times(TAU))?)?;
        let square = angle.clone().mul(angle.clone())?;
        let term = |rest: Self, power: i32| {
            rest.mul(square.clone())?
                .unary(Unary::Times(-1.0 / f64::from(power * (power + 1))))?
                .unary(Unary::Plus(1.0))
        };
        (1..=14)
            .rev()
            .map(|half| 2 * half)
            .try_fold(angle.full(&angle.shape(), 1.0)?, term)?
            .mul(angle)
    }

    /// Zeros of `shape` that depend on `inputs`, with zero gradients. Burn's own kernels and backward
    /// passes cannot all take empty tensors.
    fn nothing(shape: &[usize], inputs: &[&Self]) -> Result<Self> {
        let zeros = inputs[0].zeros(shape)?;
        let mut parts = inputs.iter().filter(|input| input.is_tracked()).map(|&input| {
            let (model, shape) = (zeros.clone(), input.shape());
            zeros.clone().with_parent(Parent::new(input, move |_| model.zeros(&shape)))
        });
        let first = parts.next().unwrap_or_else(|| Ok(zeros.clone()))?;
        parts.try_fold(first, |sum, part| Ok(Self(Dispatch::float_add(sum.0, part?.0))))
    }
}

impl DynTensor for AnyTensor {
    type Plan = Plan;

    fn shape(&self) -> Vec<usize> {
        self.0.shape().to_vec()
    }

    fn is_double(&self) -> bool {
        self.0.dtype() == DType::F64
    }

    fn is_on_cpu(&self) -> bool {
        device_of(&self.0) == Device::flex()
    }

    fn accepts(&self, what: &'static str, other: &Self) -> Result<()> {
        check_alike(what, &other.0, &device_of(&self.0), self.0.dtype())?;
        check_strategies(what, [&self.0, &other.0])
    }

    fn zeros(&self, shape: &[usize]) -> Result<Self> {
        let len = bounded("values in a tensor", shape, MAX_VALUES)?;
        let flat = Tensor::<1>::zeros([len], (&device_of(&self.0), self.0.dtype()));
        Self(flat.into_dispatch()).reshape(shape)
    }

    fn constant(&self, values: Vec<f64>, shape: &[usize]) -> Result<Self> {
        let len = values.len();
        let options = (&device_of(&self.0), self.0.dtype());
        Self(Tensor::<1>::from_data(TensorData::new(values, [len]), options).into_dispatch())
            .reshape(shape)
    }

    fn read(&self) -> Result<Vec<f64>> {
        let flat = self.detached().reshape(&[self.0.shape().num_elements()])?.rankless();
        let data = flat.try_into_data().map_err(|error| Error::Failed(error.to_string()))?;
        Ok(data.iter::<f64>().collect())
    }

    fn moved_to(self, model: &Self) -> Result<Self> {
        let device = device_of(&model.0);
        if device == device_of(&self.0) {
            return Ok(self);
        }
        if self.0.dtype() != model.0.dtype() {
            return Err(Error::unlike("input", model.0.dtype().name(), self.0.dtype().name()));
        }
        Ok(Self(self.rankless().to_device(&device).into_dispatch()))
    }

    fn reshape(self, shape: &[usize]) -> Result<Self> {
        if self.0.shape()[..] == *shape {
            return Ok(self);
        }
        Ok(Self(Dispatch::float_reshape(self.0, shape.to_vec().into())))
    }

    fn expand(self, shape: &[usize]) -> Result<Self> {
        Ok(Self(Dispatch::float_expand(self.0, shape.to_vec().into())))
    }

    fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self> {
        let mut shape = self.shape();
        if std::mem::replace(&mut shape[axis], len) == len {
            return Ok(self);
        }
        if shape.contains(&0) {
            return Self::nothing(&shape, &[&self]);
        }
        let mut slices: Vec<_> = shape.iter().map(|&len| Slice::from(0..len)).collect();
        slices[axis] = Slice::from(start..start + len);
        Ok(Self(Dispatch::float_slice(self.0, &slices)))
    }

    fn select(self, axis: usize, indices: &[usize]) -> Result<Self> {
        let mut shape = self.shape();
        shape[axis] = indices.len();
        if shape.contains(&0) {
            return Self::nothing(&shape, &[&self]);
        }
        bounded("length of an indexed axis", &[self.0.shape()[axis]], i32::MAX as usize)?;
        let data = TensorData::new(indices.iter().map(|&at| at as i32).collect(), [indices.len()]);
        let indices = Dispatch::int_from_data(data, device_of(&self.0).as_dispatch());
        Ok(Self(Dispatch::float_select(self.0, axis, indices)))
    }

    fn concat(mut parts: Vec<Self>, axis: usize) -> Result<Self> {
        let mut shape = parts[0].shape();
        shape[axis] = parts.iter().map(|part| part.0.shape()[axis]).sum();
        if bounded("values in a tensor", &shape, MAX_VALUES)? == 0 {
            return Self::nothing(&shape, &Vec::from_iter(&parts));
        }
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        // Unlike binary ops, `cat` wants autodiff on for all of its inputs or for none.
        if let Some(model) = parts.iter().find(|part| part.rankless().is_autodiff()).cloned() {
            parts =
                parts.into_iter().map(|part| Self(backward::lifted(part.0, &model.0))).collect();
        }
        Ok(Self(Dispatch::float_cat(parts.into_iter().map(|part| part.0).collect(), axis)))
    }

    fn unary(self, function: Unary) -> Result<Self> {
        Ok(match function {
            _ if self.is_empty() => self,
            Unary::Plus(term) => Self(Dispatch::float_add_scalar(self.0, term.into())),
            Unary::Times(factor) => Self(Dispatch::float_mul_scalar(self.0, factor.into())),
            Unary::Sqrt => Self(Dispatch::float_sqrt(self.0)),
            Unary::Sin if self.is_double() && !self.is_on_cpu() => self.sine_by_series()?,
            Unary::Cos if self.is_double() && !self.is_on_cpu() => {
                self.unary(Unary::Plus(FRAC_PI_2))?.sine_by_series()?
            }
            Unary::Sin => Self(Dispatch::float_sin(self.0)),
            Unary::Cos => Self(Dispatch::float_cos(self.0)),
        })
    }

    fn binary(self, operation: Binary, other: Self) -> Result<Self> {
        let shape = broadcast_operands(&self, &other)?;
        if shape.contains(&0) {
            return Self::nothing(&shape, &[&self, &other]);
        }
        let apply = match operation {
            Binary::Add => Dispatch::float_add,
            Binary::Subtract => Dispatch::float_sub,
            Binary::Multiply => Dispatch::float_mul,
            Binary::Divide => Dispatch::float_div,
        };
        Ok(Self(apply(self.0, other.0)))
    }

    fn sum(self, axis: usize) -> Result<Self> {
        let mut shape = self.shape();
        if std::mem::replace(&mut shape[axis], 1) == 1 {
            return Ok(self);
        }
        if self.is_empty() {
            return Self::nothing(&shape, &[&self]);
        }
        Ok(Self(Dispatch::float_sum_dim(self.0, axis)))
    }

    fn zero_where(self, test: Self, limit: f64) -> Result<Self> {
        if self.is_empty() {
            return Ok(self);
        }
        let mask = test.detached().rankless().lower_equal_elem(limit).into_dispatch();
        Ok(Self(Dispatch::float_mask_fill(self.0, mask, 0.0.into())))
    }

    fn is_tracked(&self) -> bool {
        self.rankless().is_tracked()
    }

    fn detached(&self) -> Self {
        Self(untracked(&self.0))
    }

    fn differentiates_twice() -> bool {
        false
    }

    fn with_parent(self, parent: Parent<Self>) -> Result<Self> {
        if !parent.tensor.is_tracked() {
            return Ok(Self(backward::lifted(self.0, &parent.tensor.0)));
        }
        backward::attach(self, vec![parent])
    }

    fn plan(&self, request: Request<'_>, clouds: Vec<Self>) -> Result<Shared> {
        let (device, clouds) =
            (device_of(&self.0), clouds.into_iter().map(|cloud| cloud.0).collect());
        match device.as_dispatch() {
            DispatchDevice::Flex(_) => flex::plan(request, self.0.dtype(), clouds),
            #[cfg(feature = "gpu")]
            DispatchDevice::Cube(device) => {
                super::cube::plan(request, device.client(), self.0.dtype(), clouds)
            }
            #[cfg(feature = "remote")]
            DispatchDevice::Remote(device) => {
                super::remote::client::plan(device, request, self.0.clone(), clouds)
            }
            _ => Err(unserved(&device)),
        }
    }

    fn compute(task: Task, inputs: Vec<Self>, parents: Vec<Parent<Self>>) -> Result<Self> {
        let model = inputs.iter().find(|input| input.0.autodiff != Disabled).cloned();
        let plain = |input: Self| if model.is_some() { untracked(&input.0) } else { input.0 };
        let result = ops::run(task, inputs.into_iter().map(plain).collect());
        match model {
            _ if !parents.is_empty() => backward::attach(Self(result), parents),
            Some(model) => Ok(Self(backward::lifted(result, &model.0))),
            None => Ok(Self(result)),
        }
    }
}
