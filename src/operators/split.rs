//! One SENSE operator whose parts lie on several devices.

use super::encoding::{Encoding, checked_maps};
use super::{Linear, Operator, Route, total};
use crate::tensor::{DynTensor, Holds, Transform};
use crate::{Error, Result};

/// What the parts of a [split operator](Operator::split_sense) share out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Each part has all the points, and some of the maps.
    Coils,
    /// Each part has some of the points, and all the maps.
    Points,
}

impl<T: DynTensor> Operator<T> {
    /// [`Self::sense`] in parts, each a plan and its maps on a device of their own. The samples are
    /// those of the parts, joined in order along the coils or the points.
    ///
    /// An input may be on any device, and the result comes back there. The normal operator moves only
    /// images. Transfers are the framework's own, and gradients follow them.
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// # use burn::tensor::{Device, Distribution, Tensor};
    /// # use cube_nufft::Options;
    /// # use cube_nufft::burn::{Operator, Plan};
    /// # let device = Device::flex();
    /// # let points = Tensor::<2>::random([300, 2], Distribution::Uniform(-3.0, 3.0), &device);
    /// # use cube_nufft::operators::Split;
    /// # let (devices, maps) = ([Device::flex(), Device::flex()], Tensor::<5>::ones([1, 8, 16, 16, 2], &device));
    /// let mut parts = Vec::new();
    /// for (device, maps) in devices.iter().zip(maps.chunk(devices.len(), 1)) {
    ///     let plan = Plan::new(points.clone().to_device(device), &[16, 16], Options::new())?;
    ///     parts.push((plan, maps.to_device(device)));
    /// }
    /// let sense = Operator::split_sense(Split::Coils, parts)?;
    ///
    /// let samples: Tensor<4> = sense.forward(Tensor::<4>::ones([1, 16, 16, 2], &device))?;
    /// assert_eq!(samples.dims(), [1, 8, 300, 2]);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn split_sense<M>(
        split: Split,
        parts: impl IntoIterator<Item = (T::Plan, M)>,
    ) -> Result<Self>
    where
        T: Holds<M>,
    {
        let axis = if split == Split::Coils { 1 } else { 2 };
        let mut first: Option<Vec<usize>> = None;
        let part = |(plan, maps): (T::Plan, M)| {
            let maps: T = checked_maps(&plan, maps, 0)?;
            let [sets, count] = plan.sets_and_count();
            let mut axes =
                [&[sets.max(maps.shape()[0]), maps.shape()[1], count], plan.grid()].concat();
            let len = std::mem::take(&mut axes[axis]);
            if *first.get_or_insert(axes.clone()) != axes {
                let expected = "the same items, grid, and coils or points in each";
                return Err(Error::shape("parts", expected, format!("{first:?} and {axes:?}")));
            }
            let model = plan.points().detached();
            Ok(Part { operator: Self::new(Encoding { plan, maps: Some(maps) }), model, len })
        };
        let parts: Vec<_> = parts.into_iter().map(part).collect::<Result<_>>()?;
        if parts.is_empty() {
            return Err(Error::shape("parts", "at least one", 0));
        }
        Ok(Self::new(Joined { parts, axis: Some(axis) }))
    }
}

#[derive(Clone)]
struct Part<T> {
    operator: Operator<T>,
    /// A tensor on its device.
    model: T,
    /// Its share of the axis.
    len: usize,
}

/// Parts whose outputs are joined along `axis`, or else added up.
struct Joined<T> {
    parts: Vec<Part<T>>,
    axis: Option<usize>,
}

impl<T: DynTensor> Joined<T> {
    /// Each part's share of `tensor` along `axis`, or all of it, on that part's device.
    fn deal(&self, what: &'static str, tensor: &T, axis: Option<usize>) -> Result<Vec<T>> {
        let (shape, all) = (tensor.shape(), self.parts.iter().map(|part| part.len).sum());
        if let Some(axis) = axis.filter(|&axis| shape.get(axis) != Some(&all)) {
            return Err(Error::shape(
                what,
                format!("{all} along axis {axis}"),
                format!("{shape:?}"),
            ));
        }
        let mut end = 0;
        let share = |part: &Part<T>| {
            end += part.len;
            let share = axis.map_or(Ok(tensor.clone()), |axis| {
                tensor.clone().narrow(axis, end - part.len, part.len)
            })?;
            share.moved_to(&part.model)
        };
        self.parts.iter().map(share).collect()
    }

    /// Every device gets its work before any result is fetched.
    fn each(
        &self,
        input: &T,
        axis: Option<usize>,
        apply: fn(&dyn Linear<T>, T) -> Result<T>,
    ) -> Result<Vec<T>> {
        let shares = self.parts.iter().zip(self.deal("input", input, axis)?);
        let results = shares
            .map(|(part, share)| apply(&*part.operator.linear, share))
            .collect::<Result<Vec<_>>>()?;
        results.into_iter().map(|result| result.moved_to(input)).collect()
    }

    fn with(
        &self,
        operators: impl IntoIterator<Item = Operator<T>>,
        axis: Option<usize>,
    ) -> Operator<T> {
        let parts: Vec<_> = self
            .parts
            .iter()
            .zip(operators)
            .map(|(part, operator)| Part { operator, ..part.clone() })
            .collect();
        let leakage = parts.iter().map(|part| part.operator.leakage).fold(0.0, f64::max);
        Operator { leakage, ..Operator::new(Self { parts, axis }) }
    }
}

impl<T: DynTensor> Linear<T> for Joined<T> {
    fn forward(&self, image: T) -> Result<T> {
        let results = self.each(&image, None, |part, image| part.forward(image))?;
        match self.axis {
            Some(axis) => T::concat(results, axis),
            None => total(results.into_iter().map(Ok)),
        }
    }

    fn adjoint(&self, output: T) -> Result<T> {
        total(self.each(&output, self.axis, |part, share| part.adjoint(share))?.into_iter().map(Ok))
    }

    fn is_tracked(&self) -> bool {
        self.parts.iter().any(|part| part.operator.linear.is_tracked())
    }

    fn detached(&self) -> Operator<T> {
        self.with(self.parts.iter().map(|part| part.operator.linear.detached()), self.axis)
    }

    /// The sum of the parts' normal operators, each by whichever route.
    fn toeplitz(&self, weights: Option<&T>, route: Route) -> Result<Option<Operator<T>>> {
        let Some(axis) = self.axis else { return Ok(None) };
        let shares = match weights.map(|weights| (weights, weights.shape())) {
            None => vec![None; self.parts.len()],
            Some((weights, shape)) if matches!(shape[..], [len] | [_, len] if len > 1) => {
                let by_points = (axis == 2).then(|| shape.len() - 1);
                self.deal("weights", weights, by_points)?.into_iter().map(Some).collect()
            }
            Some(_) => return Ok(None),
        };
        let normal = |(part, weights): (&Part<T>, _)| {
            part.operator.clone().with_route(route).normal_with(weights)
        };
        let normals = self.parts.iter().zip(shares).map(normal).collect::<Result<Vec<_>>>()?;
        Ok(Some(self.with(normals, None)))
    }
}
