//! The SPECT projector pair, and its gradients.

use std::fmt;

use super::Camera;
use crate::engine::MAX_INDEXED;
use crate::error::bounded;
use crate::operators::{Linear, Operator};
use crate::recipe::{Orbit, Projection};
use crate::tensor::{DynTensor, Holds, Parent, Task, Work, with_items};
use crate::{Error, Result};

/// From activity `[items, rows, columns, slices]` to expected counts `[items, views, bins, slices]`.
///
/// Each view rotates the volume by bilinear interpolation, attenuates each sample on its way to the
/// detector, blurs each plane by its distance, and sums them. With no attenuation a voxel of 1 gives
/// one count a view, and activity that is not negative gives counts that are not. Both directions are
/// differentiable in their input and, once, in the attenuation. Results repeat bit for bit.
#[derive(Clone)]
pub struct Spect<T> {
    pub(super) orbit: Orbit,
    /// The views' rows, flat.
    table: T,
    attenuation: T,
}

impl<T> fmt::Debug for Spect<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Spect({:?}, {} views)", self.orbit.volume, self.orbit.views)
    }
}

impl<T: DynTensor> Spect<T> {
    /// `attenuation` is `[items, rows, columns, slices]`, where one item may serve all. It gives the
    /// volume's shape, device and dtype; for none, pass zeros.
    pub fn new<A>(camera: &Camera, attenuation: A) -> Result<Self>
    where
        T: Holds<A>,
    {
        let attenuation = T::wrap("attenuation", attenuation)?;
        let shape = attenuation.shape();
        let Some(&[_, rows, columns, slices]) = shape.as_array().filter(|_| !shape.contains(&0))
        else {
            let expected = "shape [items, rows, columns, slices], none empty";
            return Err(Error::shape("attenuation", expected, format!("{shape:?}")));
        };
        bounded("voxels of the attenuation", &shape, MAX_INDEXED)?;
        let (orbit, table) = camera.orbit([rows, columns, slices])?;
        let table = attenuation.constant(table, &[orbit.views * orbit.row_len()])?;
        Ok(Self { orbit, table, attenuation })
    }

    /// The same camera with another attenuation of the same volume, for less than a new one costs.
    pub fn with_attenuation<A>(&self, attenuation: A) -> Result<Self>
    where
        T: Holds<A>,
    {
        let attenuation = T::wrap("attenuation", attenuation)?;
        self.check("attenuation", &attenuation, 0)?;
        if attenuation.shape()[0] == 0 {
            return Err(Error::shape("attenuation", "at least one item", 0));
        }
        Ok(Self { attenuation, ..self.clone() })
    }

    /// The projector of these views alone, in this order.
    pub fn subset(&self, views: &[usize]) -> Result<Self> {
        let (orbit, all) = (Orbit { views: views.len(), ..self.orbit }, self.orbit.views);
        if views.is_empty() || views.iter().any(|&view| view >= all) {
            return Err(Error::value(
                "views",
                format!("one or more indices below {all}"),
                format!("{views:?}"),
            ));
        }
        let len = bounded(
            "weights of the blurs of all views",
            &[orbit.views, orbit.row_len()],
            MAX_INDEXED,
        )?;
        let table = self
            .table
            .clone()
            .reshape(&[all, orbit.row_len()])?
            .select(0, views)?
            .reshape(&[len])?;
        Ok(Self { orbit, table, attenuation: self.attenuation.clone() })
    }

    /// From activity to expected counts.
    pub fn project<X, Y>(&self, activity: X) -> Result<Y>
    where
        T: Holds<X> + Holds<Y>,
    {
        self.forward(T::wrap("activity", activity)?)?.unwrap()
    }

    /// The adjoint: from counts to a volume.
    pub fn back_project<Y, X>(&self, counts: Y) -> Result<X>
    where
        T: Holds<Y> + Holds<X>,
    {
        self.adjoint(T::wrap("counts", counts)?)?.unwrap()
    }

    /// The pair as an operator.
    pub fn operator(&self) -> Operator<T> {
        Operator::new(self.clone())
    }

    /// The axes of one item's volume, and of its counts.
    pub(super) fn sides(&self) -> [[usize; 3]; 2] {
        [self.orbit.volume, [self.orbit.views, self.orbit.bins, self.orbit.volume[2]]]
    }

    /// Checks a volume, on side 0, or counts, on side 1.
    pub(super) fn check(&self, what: &'static str, tensor: &T, side: usize) -> Result<()> {
        self.attenuation.accepts(what, tensor)?;
        let (shape, [a, b, c]) = (tensor.shape(), self.sides()[side]);
        if shape.get(1..) != Some(&[a, b, c]) {
            return Err(Error::shape(
                what,
                format!("shape [items, {a}, {b}, {c}]"),
                format!("{shape:?}"),
            ));
        }
        self.sides().iter().try_for_each(|axes| {
            bounded("values in a batch", &[shape[0], axes.iter().product()], MAX_INDEXED).map(drop)
        })
    }

    /// `inputs` have all the items, and are counts and then activity as far as they are needed.
    fn compute(&self, projection: Projection, inputs: &[&T], parents: Vec<Parent<T>>) -> Result<T> {
        let (items, maps) = (inputs[0].shape()[0], self.attenuation.shape()[0]);
        let shape =
            [&[items][..], &self.sides()[usize::from(projection == Projection::Forward)]].concat();
        // Flat, so that no framework pads their rows.
        let flat = |&tensor: &&T| tensor.clone().reshape(&[tensor.shape().iter().product()]);
        let inputs = [&self.table, &self.attenuation]
            .iter()
            .chain(inputs)
            .map(flat)
            .collect::<Result<_>>()?;
        T::compute(
            Task { work: Work::Spect(self.orbit, projection, [items, maps]), shape },
            inputs,
            parents,
        )
    }

    /// From side 0, activity, or from side 1, counts.
    fn apply(&self, side: usize, input: T) -> Result<T> {
        let what = ["activity", "counts"][side];
        self.check(what, &input, side)?;
        let input = with_items(what, input, self.attenuation.shape()[0])?;
        self.check(what, &input, side)?;
        let saved = Self { attenuation: self.attenuation.saved(), ..self.clone() };
        let mut parents = Vec::new();
        if input.is_tracked() {
            let spect = saved.clone();
            parents.push(Parent::new(&input, move |upstream| spect.apply(1 - side, upstream)));
        }
        if self.attenuation.is_tracked() {
            let input = input.saved();
            parents.push(Parent::new(&self.attenuation, move |upstream| match side {
                0 => saved.by_attenuation(&upstream, &input),
                _ => saved.by_attenuation(&input, &upstream),
            }));
        }
        self.compute([Projection::Forward, Projection::Back][side], &[&input], parents)
    }

    fn by_attenuation(&self, counts: &T, activity: &T) -> Result<T> {
        let parents = Parent::refusing(
            [counts, activity, &self.attenuation],
            "a second derivative by attenuation",
            "SPECT",
        );
        let gradient = self.compute(Projection::Gradient, &[counts, activity], parents)?;
        if self.attenuation.shape()[0] == 1 { gradient.sum(0) } else { Ok(gradient) }
    }
}

impl<T: DynTensor> Linear<T> for Spect<T> {
    fn forward(&self, activity: T) -> Result<T> {
        self.apply(0, activity)
    }

    fn adjoint(&self, counts: T) -> Result<T> {
        self.apply(1, counts)
    }

    fn real_sides(&self) -> [bool; 2] {
        [true; 2]
    }

    fn is_tracked(&self) -> bool {
        self.attenuation.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(Self { attenuation: self.attenuation.detached(), ..self.clone() })
    }
}
