//! How the shapes of operands meet. The first axis is always the batch item.

use super::{DynTensor, MAX_VALUES};
use crate::error::bounded;
use crate::{Error, Result, plan};

/// The shape of an elementwise result, if the operands go together.
pub(crate) fn broadcast_operands<T: DynTensor>(left: &T, right: &T) -> Result<Vec<usize>> {
    left.accepts("operand", right)?;
    let (left, right) = (left.shape(), right.shape());
    let axes = left.iter().zip(&right).map(|(&a, &b)| plan::broadcast(a, b));
    let Some(shape) = axes.collect::<Option<Vec<_>>>().filter(|_| left.len() == right.len()) else {
        let expected = format!("a shape that goes with {left:?}");
        return Err(Error::shape("operand", expected, format!("{right:?}")));
    };
    bounded("values in a tensor", &shape, MAX_VALUES).map(|_| shape)
}

/// The batch size on which `items` and the first axis of `what` agree. Either may be 1.
pub(crate) fn items_of(what: &'static str, found: usize, items: usize) -> Result<usize> {
    plan::broadcast(items, found)
        .ok_or_else(|| Error::shape(what, format!("{items} batch items, or 1"), found))
}

/// Repeats a single item, if a batch of `items` has no use for it as it is.
pub(crate) fn with_items<T: DynTensor>(what: &'static str, tensor: T, items: usize) -> Result<T> {
    let shape = tensor.shape();
    let items = items_of(what, shape[0], items)?;
    if items == shape[0] {
        return Ok(tensor);
    }
    let zeros = tensor.zeros(&[items, 1])?;
    tensor.rows()?.add(zeros)?.reshape(&[&[items], &shape[1..]].concat())
}

/// Gives `factor` the rank of `target`, with new axes after the item. Each of its other axes must be
/// that of `target` or 1. A lone axis is not the item.
pub(crate) fn aligned<T: DynTensor>(what: &'static str, factor: T, target: &[usize]) -> Result<T> {
    let shape = factor.shape();
    let (items, axes) = match &shape[..] {
        [items, axes @ ..] if !axes.is_empty() => (*items, axes),
        axes => (1, axes),
    };
    let fits = axes.len() < target.len()
        && axes.iter().rev().zip(target.iter().rev()).all(|(&axis, &of)| axis == of || axis == 1);
    if !fits {
        let expected = format!("the item axis and then the last axes of {target:?}");
        return Err(Error::shape(what, expected, format!("{shape:?}")));
    }
    items_of(what, items, target[0])?;
    factor.reshape(&[&[items], &vec![1; target.len() - 1 - axes.len()][..], axes].concat())
}
