//! How the shapes of arguments split into batch axes and transformed axes.

use crate::error::bounded;
use crate::recipe::MAX_POINTS;
use crate::{Error, Result};

/// The shape of an array of points: `[count, dims]`, or `[items, count, dims]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct CloudShape {
    pub items: Option<usize>,
    pub count: usize,
    pub dims: usize,
    /// Whether a gradient by these points is to be planned for.
    pub tracked: bool,
}

impl CloudShape {
    /// `dims` is the number of axes that the points must have, if that is known.
    pub fn parse(what: &'static str, shape: &[usize], dims: Option<usize>) -> Result<Self> {
        let fits = |found: usize| dims.map_or((1..=3).contains(&found), |dims| dims == found);
        let parsed = match *shape {
            [count, dims] if fits(dims) => Self { items: None, count, dims, tracked: false },
            [items, count, dims] if fits(dims) => {
                Self { items: Some(items), count, dims, tracked: false }
            }
            _ => {
                let expected = match dims {
                    Some(dims) => format!("shape [M, {dims}] or [B, M, {dims}]"),
                    None => "shape [M, D] or [B, M, D] with D from 1 to 3".into(),
                };
                return Err(Error::shape(what, expected, format!("{shape:?}")));
            }
        };
        bounded("points in one plan", &[parsed.sets(), parsed.count], MAX_POINTS)?;
        Ok(parsed)
    }

    pub fn sets(&self) -> usize {
        self.items.unwrap_or(1)
    }
}

/// The length of an axis on which two arrays meet, if one of them has it or has 1.
pub(crate) fn broadcast(a: usize, b: usize) -> Option<usize> {
    (a == b || b == 1).then_some(a).or((a == 1).then_some(b))
}

/// The axes of one vector on each side of a transform, and the batch items that it has points for.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Signature {
    pub items: Option<usize>,
    /// The input's axes, then the output's, as planned.
    pub sides: [Vec<usize>; 2],
}

impl Signature {
    pub fn sets(&self) -> usize {
        self.items.unwrap_or(1)
    }

    pub fn len(&self, side: usize) -> usize {
        self.sides[side].iter().product()
    }

    /// The shape of a tensor on `side`.
    pub fn shape(&self, side: usize, batch: &[usize]) -> Vec<usize> {
        [batch, &self.sides[side], &[2]].concat()
    }

    /// The batch axes of the result, for a tensor of `shape` on `side`. With points per item, the
    /// first of them is the item; values that lack it, or have only one, serve every item.
    pub fn batch_axes(&self, side: usize, shape: &[usize]) -> Result<Vec<usize>> {
        let trailing = self.shape(side, &[]);
        let leading =
            shape.strip_suffix(&trailing[..]).and_then(|leading| match (self.items, leading) {
                (None, _) => Some(leading.to_vec()),
                (Some(items), []) => Some(vec![items]),
                (Some(items), [first, rest @ ..]) => {
                    Some([&[broadcast(items, *first)?], rest].concat())
                }
            });
        leading.ok_or_else(|| {
            let first = self.items.filter(|&items| items != 1).map(|items| format!("{items}, "));
            let axes: Vec<_> = trailing.iter().map(usize::to_string).collect();
            let expected = format!("shape [{}.., {}]", first.unwrap_or_default(), axes.join(", "));
            Error::shape("values", expected, format!("{shape:?}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_item_axis_broadcasts() {
        let axes = |items, shape: &[usize]| {
            Signature { items, sides: [vec![7], vec![4, 5]] }.batch_axes(1, shape).ok()
        };
        assert_eq!(axes(None, &[4, 5, 2]), Some(vec![]));
        assert_eq!(axes(None, &[3, 6, 4, 5, 2]), Some(vec![3, 6]));
        assert_eq!(axes(Some(3), &[4, 5, 2]), Some(vec![3]));
        assert_eq!(axes(Some(3), &[1, 6, 4, 5, 2]), Some(vec![3, 6]));
        assert_eq!(axes(Some(1), &[8, 6, 4, 5, 2]), Some(vec![8, 6]));
        assert_eq!(axes(Some(3), &[6, 4, 5, 2]), None);
        assert_eq!(axes(None, &[5, 4, 2]), None);
    }
}
