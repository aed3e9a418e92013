//! Candle's tensors as those that plans, operators and solvers are written over.

use std::sync::LazyLock;

use candle_core::{DType, Device, Tensor};

use super::{Plan, cpu, node};
use crate::error::bounded;
use crate::tensor::{
    Binary, DynTensor, Factor, Holds, MAX_VALUES, Parent, Request, Shared, Task, Unary,
    broadcast_operands,
};
use crate::{Error, Result};

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Error> for candle_core::Error {
    fn from(error: Error) -> Self {
        Self::wrap(error)
    }
}

impl Holds<Tensor> for Tensor {
    fn wrap(what: &'static str, value: Self) -> Result<Self> {
        match value.dtype() {
            DType::F32 | DType::F64 => Ok(value),
            dtype => Err(Error::DType {
                what,
                expected: "f32 or f64".into(),
                found: dtype.as_str().into(),
            }),
        }
    }

    fn unwrap(self) -> Result<Self> {
        Ok(self)
    }
}

impl Factor<Tensor> for Tensor {
    fn factor(&self, what: &'static str, value: Self) -> Result<Option<Self>> {
        Self::wrap(what, value).map(Some)
    }
}

fn unserved(device: &Device) -> Error {
    let expected = "Cpu, or Cuda with the feature candle-cuda on cube-nufft".into();
    Error::Device { what: "input", expected, found: format!("{:?}", device.location()) }
}

impl DynTensor for Tensor {
    type Plan = Plan;

    fn shape(&self) -> Vec<usize> {
        self.dims().to_vec()
    }

    fn is_double(&self) -> bool {
        self.dtype() == DType::F64
    }

    fn is_on_cpu(&self) -> bool {
        self.device().is_cpu()
    }

    fn accepts(&self, what: &'static str, other: &Self) -> Result<()> {
        if !self.device().same_device(other.device()) {
            let [expected, found] = [self, other].map(|tensor| format!("{:?}", tensor.device()));
            return Err(Error::Device { what, expected, found });
        }
        if self.dtype() != other.dtype() {
            return Err(Error::unlike(what, self.dtype().as_str(), other.dtype().as_str()));
        }
        Ok(())
    }

    fn zeros(&self, shape: &[usize]) -> Result<Self> {
        bounded("values in a tensor", shape, MAX_VALUES)?;
        Ok(Self::zeros(shape, self.dtype(), self.device())?)
    }

    fn constant(&self, values: Vec<f64>, shape: &[usize]) -> Result<Self> {
        Ok(Self::from_vec(values, shape, &Device::Cpu)?
            .to_dtype(self.dtype())?
            .to_device(self.device())?)
    }

    fn read(&self) -> Result<Vec<f64>> {
        Ok(self.detach().flatten_all()?.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.to_vec1()?)
    }

    fn moved_to(self, model: &Self) -> Result<Self> {
        Ok(self.to_device(model.device())?)
    }

    fn reshape(self, shape: &[usize]) -> Result<Self> {
        Ok(if self.dims() == shape { self } else { Self::reshape(&self, shape)? })
    }

    fn expand(self, shape: &[usize]) -> Result<Self> {
        Ok(self.broadcast_as(shape)?)
    }

    fn narrow(self, axis: usize, start: usize, len: usize) -> Result<Self> {
        Ok(Self::narrow(&self, axis, start, len)?)
    }

    fn select(self, axis: usize, indices: &[usize]) -> Result<Self> {
        let indices = Self::from_iter(indices.iter().map(|&index| index as i64), self.device())?;
        Ok(self.contiguous()?.index_select(&indices, axis)?)
    }

    fn concat(parts: Vec<Self>, axis: usize) -> Result<Self> {
        Ok(Self::cat(&parts, axis)?)
    }

    fn unary(self, function: Unary) -> Result<Self> {
        Ok(match function {
            Unary::Plus(term) => self.affine(1.0, term)?,
            // Candle would drop the node of a zero factor from the graph, and then miss its gradient.
            Unary::Times(0.0) => self.broadcast_mul(&DynTensor::zeros(&self, &[])?)?,
            Unary::Times(factor) => self.affine(factor, 0.0)?,
            Unary::Sqrt => self.sqrt()?,
            Unary::Sin => self.sin()?,
            Unary::Cos => self.cos()?,
        })
    }

    fn binary(self, operation: Binary, other: Self) -> Result<Self> {
        broadcast_operands(&self, &other)?;
        Ok(match operation {
            Binary::Add => self.broadcast_add(&other)?,
            Binary::Subtract => self.broadcast_sub(&other)?,
            Binary::Multiply => self.broadcast_mul(&other)?,
            Binary::Divide => self.broadcast_div(&other)?,
        })
    }

    fn sum(self, axis: usize) -> Result<Self> {
        Ok(self.sum_keepdim(axis)?)
    }

    fn zero_where(self, test: Self, limit: f64) -> Result<Self> {
        Ok(test.detach().le(limit)?.where_cond(&self.zeros_like()?, &self)?)
    }

    fn is_tracked(&self) -> bool {
        self.track_op()
    }

    fn detached(&self) -> Self {
        self.detach()
    }

    fn differentiates_twice() -> bool {
        static KEEPS_GRAPH: LazyLock<bool> = LazyLock::new(|| {
            std::env::var("CANDLE_GRAD_DO_NOT_DETACH")
                .is_ok_and(|value| !["", "0"].contains(&&*value))
        });
        *KEEPS_GRAPH
    }

    fn with_parent(self, parent: Parent<Self>) -> Result<Self> {
        Ok(if parent.tensor.track_op() { node::attach_copy(&self, parent)? } else { self })
    }

    fn plan(&self, request: Request<'_>, clouds: Vec<Self>) -> Result<Shared> {
        match self.device() {
            Device::Cpu => cpu::plan(request, self.dtype(), &clouds),
            #[cfg(feature = "candle-cuda")]
            Device::Cuda(device) => super::cuda::plan(request, device, self.dtype(), &clouds),
            device => Err(unserved(device)),
        }
    }

    fn compute(task: Task, inputs: Vec<Self>, parents: Vec<Parent<Self>>) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(Self::detach).collect();
        let result = match inputs[0].device() {
            Device::Cpu => cpu::run(&task, &inputs)?,
            #[cfg(feature = "candle-cuda")]
            Device::Cuda(device) => super::cuda::run(&task, device, &inputs)?,
            device => return Err(unserved(device)),
        };
        Ok(node::attach(result, &task.shape, parents)?)
    }
}
