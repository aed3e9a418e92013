//! Maximum likelihood for Poisson counts, by expectation maximisation over ordered subsets.

use std::fmt;

use super::Spect;
use crate::operators::Linear;
use crate::tensor::{DynTensor, Holds, Unary, items_of};
use crate::{Error, Result};

/// A bin that expects less than this, or a voxel that is seen less, takes no part in an update.
const NEGLIGIBLE: f64 = 1e-20;

/// OSEM for one scan; with a single subset it is MLEM. Every update is differentiable, and reads
/// nothing back.
#[derive(Clone)]
pub struct Osem<T> {
    spect: Spect<T>,
    subsets: Vec<Subset<T>>,
}

#[derive(Clone)]
struct Subset<T> {
    views: Vec<usize>,
    spect: Spect<T>,
    counts: T,
    background: Option<T>,
    /// One at the voxels that these views do not see, and zero elsewhere.
    unseen: T,
    /// The back-projection of ones, plus `unseen`.
    divisor: T,
}

impl<T> fmt::Debug for Osem<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Osem({:?}, {} subsets)", self.spect, self.subsets.len())
    }
}

impl<T: DynTensor> Osem<T> {
    /// `counts` are `[items, views, bins, slices]`, and subset `s` has every view that is `s` modulo
    /// `subsets`. This reads the counts back once, to refuse any that is negative or not finite.
    pub fn new<Y>(spect: &Spect<T>, counts: Y, subsets: usize) -> Result<Self>
    where
        T: Holds<Y>,
    {
        let all = spect.orbit.views;
        if !(1..=all).contains(&subsets) {
            let expected = format!("1 to {all}, the number of views");
            return Err(Error::value("subsets", expected, subsets));
        }
        let counts = checked(spect, "counts", T::wrap("counts", counts)?)?;
        let subset = |first: usize| {
            let views = Vec::from_iter((first..all).step_by(subsets));
            let (spect, counts) = (spect.subset(&views)?, counts.clone().select(1, &views)?);
            let sensitivity =
                spect.adjoint(counts.full(&[&[1][..], &spect.sides()[1]].concat(), 1.0)?)?;
            items_of("counts", counts.shape()[0], sensitivity.shape()[0])?;
            let unseen = negligible(&sensitivity)?;
            let divisor = sensitivity.add(unseen.clone())?;
            Ok(Subset { views, spect, counts, background: None, unseen, divisor })
        };
        Ok(Self { spect: spect.clone(), subsets: (0..subsets).map(subset).collect::<Result<_>>()? })
    }

    /// Adds expected counts that do not come from the activity, such as scatter. They are checked as
    /// the counts are, and one item may serve all.
    pub fn with_background<Y>(mut self, background: Y) -> Result<Self>
    where
        T: Holds<Y>,
    {
        let background = checked(&self.spect, "background", T::wrap("background", background)?)?;
        for subset in &mut self.subsets {
            items_of("background", background.shape()[0], subset.counts.shape()[0])?;
            subset.background = Some(background.clone().select(1, &subset.views)?);
        }
        Ok(self)
    }

    /// The activity after `iterations` passes over all subsets, from a start of ones.
    pub fn solve<X>(&self, iterations: usize) -> Result<X>
    where
        T: Holds<X>,
    {
        if iterations == 0 {
            return Err(Error::value("iterations", "1 or more", 0));
        }
        let model = &self.subsets[0].unseen;
        let mut updates = (0..iterations).flat_map(|_| &self.subsets);
        updates
            .try_fold(model.full(&model.shape(), 1.0)?, |activity, subset| subset.update(activity))?
            .unwrap()
    }

    /// One update of an `activity` that is not negative, by subset `subset`.
    pub fn update<X>(&self, activity: X, subset: usize) -> Result<X>
    where
        T: Holds<X>,
    {
        let Some(chosen) = self.subsets.get(subset) else {
            let expected = format!("an index below {}", self.subsets.len());
            return Err(Error::value("subset", expected, subset));
        };
        chosen.update(T::wrap("activity", activity)?)?.unwrap()
    }
}

fn checked<T: DynTensor>(spect: &Spect<T>, what: &'static str, counts: T) -> Result<T> {
    spect.check(what, &counts, 1)?;
    let values = counts.read()?;
    let Some(index) = values.iter().position(|count| !(0.0..f64::INFINITY).contains(count)) else {
        return Ok(counts);
    };
    let found = format!("{} at index {index}", values[index]);
    Err(Error::value(what, "finite numbers, 0 or more", found))
}

/// One where `values` are negligible, and zero elsewhere.
fn negligible<T: DynTensor>(values: &T) -> Result<T> {
    let seen = values.full(&values.shape(), 1.0)?.zero_where(values.clone(), NEGLIGIBLE)?;
    seen.unary(Unary::Times(-1.0))?.unary(Unary::Plus(1.0))
}

impl<T: DynTensor> Subset<T> {
    fn update(&self, activity: T) -> Result<T> {
        let mut expected = self.spect.forward(activity.clone())?;
        if let Some(background) = &self.background {
            expected = expected.add(background.clone())?;
        }
        // Divisors are raised before dividing, so that no gradient meets a zero.
        let inverse = expected
            .full(&expected.shape(), 1.0)?
            .div(negligible(&expected)?.add(expected.clone())?)?;
        let ratios = self.counts.clone().mul(inverse.zero_where(expected, NEGLIGIBLE)?)?;
        let factors =
            self.spect.adjoint(ratios)?.add(self.unseen.clone())?.div(self.divisor.clone())?;
        activity.mul(factors)
    }
}
