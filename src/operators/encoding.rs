//! From an image to its samples at a plan's points, with or without coil maps.

use super::normal::Toeplitz;
use super::{Linear, Operator, Route, any_then, check_axes, complex_batch, fused};
use crate::Result;
use crate::tensor::{DynTensor, Holds, Transform, items_of, with_items};

impl<T: DynTensor> Operator<T> {
    /// The plan's type 2, from `[items, .., N.., 2]` to `[items, .., M, 2]`.
    pub fn nufft(plan: &T::Plan) -> Self {
        Self::new(Encoding { plan: plan.clone(), maps: None })
    }

    /// SENSE: each coil's view of the image, and then the plan's type 2. It takes `[items, N.., 2]` to
    /// `[items, coils, M, 2]`, with `maps` of `[items, coils, N.., 2]`.
    pub fn sense<M>(plan: &T::Plan, maps: M) -> Result<Self>
    where
        T: Holds<M>,
    {
        let maps = checked_maps(plan, maps, 0)?;
        Ok(Self::new(Encoding { plan: plan.clone(), maps: Some(maps) }))
    }
}

/// Maps of `[items, coils, .., N.., 2]`, with `extra` image axes before the plan's.
pub(super) fn checked_maps<T: Holds<M>, M>(plan: &T::Plan, maps: M, extra: usize) -> Result<T> {
    let maps: T = complex_batch("maps", maps)?;
    check_axes("maps", &maps, &plan.points(), any_then(1 + extra, plan.grid()))?;
    items_of("maps", maps.shape()[0], plan.sets_and_count()[0])?;
    Ok(maps)
}

#[derive(Clone)]
pub(super) struct Encoding<T: DynTensor> {
    pub plan: T::Plan,
    pub maps: Option<T>,
}

impl<T: DynTensor> Encoding<T> {
    /// Checks an image, and gives it every item that the points and maps have.
    pub fn image(&self, image: T) -> Result<T> {
        self.checked("image", image, None, self.plan.grid())
    }

    fn checked(
        &self,
        what: &'static str,
        values: T,
        coils: Option<usize>,
        axes: &[usize],
    ) -> Result<T> {
        let (points, sets) = (self.plan.points(), self.plan.sets_and_count()[0]);
        let Some(maps) = &self.maps else {
            let batch_axes = values.shape().len().saturating_sub(axes.len() + 2);
            check_axes(what, &values, &points, any_then(batch_axes, axes))?;
            return with_items(what, values, sets);
        };
        check_axes(what, &values, maps, coils.map(Some).into_iter().chain(any_then(0, axes)))?;
        with_items(what, values, items_of("maps", maps.shape()[0], sets)?)
    }

    pub fn without_tracking(&self) -> Self {
        Self { plan: self.plan.detached(), maps: self.maps.as_ref().map(T::detached) }
    }
}

impl<T: DynTensor> Linear<T> for Encoding<T> {
    fn forward(&self, image: T) -> Result<T> {
        let image = self.image(image)?;
        match &self.maps {
            Some(maps) => fused::sense_forward(&self.plan, image, maps),
            None => self.plan.to_points(image),
        }
    }

    fn adjoint(&self, samples: T) -> Result<T> {
        let coils = self.maps.as_ref().map(|maps| maps.shape()[1]);
        let samples = self.checked("samples", samples, coils, &self.plan.sets_and_count()[1..])?;
        match &self.maps {
            Some(maps) => fused::sense_adjoint(&self.plan, samples, maps),
            None => self.plan.to_grid(samples),
        }
    }

    fn is_tracked(&self) -> bool {
        self.plan.points().is_tracked() || self.maps.as_ref().is_some_and(T::is_tracked)
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(self.without_tracking())
    }

    fn toeplitz(&self, weights: Option<&T>, route: Route) -> Result<Option<Operator<T>>> {
        let arithmetic = self.plan.points().arithmetic();
        let leakage = arithmetic.tolerance(self.plan.options().tolerance, 1.0)?;
        Ok(Toeplitz::new(self, weights, route)?.map(|it| Operator { leakage, ..Operator::new(it) }))
    }
}
