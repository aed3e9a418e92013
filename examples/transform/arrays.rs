//! Arrays of any rank, between safetensors files and Burn tensors.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use burn::tensor::{DType, Device, Tensor, TensorData};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// A flat tensor, and the shape that it stands for.
#[derive(Clone)]
pub struct Array {
    pub flat: Tensor<1>,
    pub shape: Vec<usize>,
}

impl Array {
    pub fn new<const R: usize>(tensor: Tensor<R>, shape: &[usize]) -> Self {
        Self { flat: reshape(tensor, &[shape.iter().product()]), shape: shape.to_vec() }
    }
}

/// `Tensor::reshape` would read an empty axis as "keep this one".
pub fn reshape<const I: usize, const O: usize>(tensor: Tensor<I>, shape: &[usize]) -> Tensor<O> {
    use burn::backend::Dispatch;
    use burn::backend::ops::FloatTensorOps;
    Tensor::from_dispatch(Dispatch::float_reshape(tensor.into_dispatch(), shape.to_vec().into()))
}

pub fn load(path: &Path, device: &Device) -> Result<HashMap<String, Array>> {
    let bytes = std::fs::read(path)?;
    let mut arrays = HashMap::new();
    for (name, view) in SafeTensors::deserialize(&bytes)?.tensors() {
        let dtype = match view.dtype() {
            Dtype::F32 => DType::F32,
            Dtype::F64 => DType::F64,
            other => bail!("`{name}`: expected dtype F32 or F64, got {other}"),
        };
        ensure!(
            device.supports_dtype(dtype),
            "`{name}` is {}, which {device:?} lacks",
            view.dtype()
        );
        let data = TensorData::from_bytes_vec(
            view.data().to_vec(),
            [view.data().len() / dtype.size()],
            dtype,
        );
        let flat = Tensor::from_data(data, (device, dtype));
        arrays.insert(name, Array { flat, shape: view.shape().to_vec() });
    }
    Ok(arrays)
}

pub fn save(path: &Path, arrays: Vec<(String, Array)>) -> Result<()> {
    let read = |(name, array): (_, Array)| Ok((name, array.flat.try_into_data()?, array.shape));
    let arrays: Vec<_> = arrays.into_iter().map(read).collect::<Result<_>>()?;
    let mut views = Vec::new();
    for (name, data, shape) in &arrays {
        let dtype = if data.dtype() == DType::F32 { Dtype::F32 } else { Dtype::F64 };
        views.push((name, TensorView::new(dtype, shape.clone(), data.as_bytes())?));
    }
    safetensors::serialize_to_file(views, None, path)
        .with_context(|| format!("writing {}", path.display()))
}
