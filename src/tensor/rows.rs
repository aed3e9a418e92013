//! Reductions of the long rows of `[items, len]` tensors, as solvers need them. They are tasks of our
//! own, because Burn gives each row to a single unit unless it is built with autotuning.

use super::task::{Task, Work};
use super::{DynTensor, Parent};
use crate::error::bounded;
use crate::{Error, Result};

/// The inner products of two inputs' rows, or the largest magnitudes of one's.
fn reduce<T: DynTensor>(inputs: &[&T], parents: Vec<Parent<T>>) -> Result<T> {
    let (shape, last) = (inputs[0].shape(), inputs[inputs.len() - 1]);
    inputs[0].accepts("operand", last)?;
    if last.shape() != shape {
        return Err(Error::shape(
            "operand",
            format!("shape {shape:?}"),
            format!("{:?}", last.shape()),
        ));
    }
    let most = if last.is_on_cpu() { usize::MAX } else { u32::MAX as usize };
    let len = bounded("reals in a solver's batch", &shape, most)?;
    if len == 0 {
        return last.clone().sum(1);
    }
    let flat = inputs.iter().map(|input| input.detached().reshape(&[len]));
    let task = Task { work: Work::Reduce([shape[0], shape[1]]), shape: vec![shape[0], 1] };
    T::compute(task, flat.collect::<Result<_>>()?, parents)
}

pub(super) fn dot<T: DynTensor>(first: &T, second: &T) -> Result<T> {
    let parent = |(own, other): (&T, &T)| {
        let other = other.saved();
        own.is_tracked().then(|| Parent::new(own, move |upstream| other.clone().mul(upstream)))
    };
    reduce(
        &[first, second],
        [(first, second), (second, first)].into_iter().filter_map(parent).collect(),
    )
}

pub(super) fn peaks<T: DynTensor>(rows: &T) -> Result<T> {
    reduce(&[&rows.detached()], Vec::new())
}

pub(super) fn scaled<T: DynTensor>(rows: T, column: T) -> Result<T> {
    if !column.is_tracked() || T::differentiates_twice() || rows.shape().contains(&0) {
        return rows.mul(column);
    }
    let (saved, shared) = (rows.saved(), column.shape()[0] == 1);
    let parent = Parent::new(&column, move |upstream: T| {
        let by_row = upstream.dot(&saved)?;
        if shared { by_row.sum(0) } else { Ok(by_row) }
    });
    let by_column = rows.zeros(&rows.shape())?.with_parent(parent)?;
    rows.mul(column.detached())?.add(by_column)
}
