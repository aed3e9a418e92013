//! The input file, which holds reals of one dtype and is never converted.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytemuck::pod_collect_to_vec;
use cube_nufft::io::{Array, Values};
use safetensors::{Dtype, SafeTensors};

pub struct Arrays(BTreeMap<String, Array>);

impl Arrays {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let file = SafeTensors::deserialize(&bytes)?;
        let expected =
            file.tensor("values").ok().context("the input has no tensor `values`")?.dtype();
        let mut arrays = BTreeMap::new();
        for (name, view) in file.tensors() {
            let (shape, found) = (view.shape(), view.dtype());
            let array = match found {
                Dtype::F32 => Array::new(shape, pod_collect_to_vec::<_, f32>(view.data()))?,
                Dtype::F64 => Array::new(shape, pod_collect_to_vec::<_, f64>(view.data()))?,
                _ => bail!("`{name}`: expected dtype F32 or F64, got {found}"),
            };
            ensure!(
                found == expected,
                "`{name}`: expected dtype {expected}, as `values` has, got {found}"
            );
            arrays.insert(name, array);
        }
        Ok(Self(arrays))
    }

    pub fn find(&self, name: &str) -> Option<&Array> {
        self.0.get(name)
    }

    pub fn get(&self, name: &str) -> Result<&Array> {
        self.find(name).with_context(|| format!("the input has no tensor `{name}`"))
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        Ok(match self.get(name)?.values() {
            Values::F32(values) => values.iter().map(|&value| value.into()).collect(),
            Values::F64(values) => values.clone(),
            _ => unreachable!("only reals are loaded"),
        })
    }
}
