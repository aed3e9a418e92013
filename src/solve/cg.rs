//! Conjugate gradients, and the gradient of their solution.

use std::sync::Arc;

use crate::operators::Operator;
use crate::tensor::{DynTensor, Factor, Holds, Parent, Unary};
use crate::{Error, Result};

/// The settings of conjugate gradients, which start from zero.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Cg {
    iterations: usize,
    tolerance: Option<f64>,
}

/// Under the square of any tolerance, and still a normal `f32`.
const NEGLIGIBLE: f64 = 1e-37;
const TIGHTEST: f64 = 1e-15;

impl Cg {
    /// This many iterations, in the solve and again in its backward pass.
    pub const fn new(iterations: usize) -> Self {
        Self { iterations, tolerance: None }
    }

    /// The relative residual at which an item stops changing: by default 1e-6 in `f32` and 1e-12 in
    /// `f64`, so that extra iterations do not amplify rounding. With no regulariser, a convolution
    /// stops at its plan's tolerance instead. Stopping saves no time, as nothing is read back.
    pub const fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Solves `(operator + damping) x = right`.
    ///
    /// With `M` that sum, `dx = M⁻¹(d right - dM x)`. So `x` depends on everything through the residual
    /// `right - M x` at a fixed `x`, and the gradient by that residual is one more solve.
    pub(super) fn solve<T: DynTensor>(
        mut self,
        operator: &Operator<T>,
        damping: Option<T>,
        right: T,
    ) -> Result<T> {
        // Past this residual, an undamped solve would fit a convolution's errors in its null space.
        if damping.is_none() && operator.leakage > 0.0 {
            self.tolerance.get_or_insert(operator.leakage);
        }
        let shape = right.shape();
        let system = System {
            operator: operator.linear.detached(),
            damping: damping.as_ref().map(T::detached),
            shape: shape.clone(),
        };
        let (right, system) = (right.rows()?, Arc::new(system));
        let value = self.iterate(&system, right.detached())?;

        // Each pass is a Newton step of length zero, which makes one more derivative exact.
        let mut solution = value.clone();
        for pass in 0..=usize::from(T::differentiates_twice()) {
            // Only the gradients of these terms matter, so those that have none are left out.
            let mut residual = right.clone();
            if operator.linear.is_tracked() || solution.is_tracked() {
                residual = residual
                    .sub(operator.linear.forward(solution.clone().reshape(&shape)?)?.rows()?)?;
            }
            if let Some(damping) =
                damping.as_ref().filter(|it| it.is_tracked() || solution.is_tracked())
            {
                residual = residual.sub(solution.clone().scaled(damping.clone())?)?;
            }
            let parent = self.inverse(&system, &residual, 1);
            solution = match pass {
                0 => value.clone().with_parent(parent)?,
                _ => solution.add(value.zeros(&value.shape())?.with_parent(parent)?)?,
            };
        }
        solution.reshape(&shape)
    }

    /// `right` as the parent of its solution, in a derivative of this `order`. The system is its own
    /// adjoint.
    fn inverse<T: DynTensor>(self, system: &Arc<System<T>>, right: &T, order: usize) -> Parent<T> {
        let system = system.clone();
        Parent::new(right, move |gradient: T| {
            if order > 2 {
                return Err(Error::Option {
                    option: "a third derivative",
                    transform: "the solver",
                });
            }
            self.iterate(&system, gradient.detached())?.with_parent(self.inverse(
                &system,
                &gradient,
                order + 1,
            ))
        })
    }

    /// Vectors are rows, and each row has its own step sizes.
    fn iterate<T: DynTensor>(self, system: &System<T>, right: T) -> Result<T> {
        let tolerance = self.tolerance.unwrap_or(if right.is_double() { 1e-12 } else { 1e-6 });
        if !(TIGHTEST..1.0).contains(&tolerance) {
            return Err(Error::Tolerance { requested: tolerance, tightest: TIGHTEST });
        }
        if self.iterations == 0 {
            return Err(Error::value("iterations", "1 or more", 0));
        }
        let (right, peak) = right.levelled()?;
        let (mut residual, length) = normalised(right)?;
        let mut direction = residual.clone();
        let mut solution = residual.zeros(&residual.shape())?;
        let mut square = residual.dot(&residual)?;
        // A zero here makes every later step zero. It is formed at each use, since Burn is twice as slow
        // to update rows in a kernel that also has to store a column.
        let live = |square: &T| square.clone().zero_where(square.clone(), tolerance * tolerance);
        for iteration in 1..=self.iterations {
            let applied = system.apply(&direction)?;
            let curvature = direction.dot(&applied)?;
            let step = live(&square)?.div_or_zero(curvature)?;
            solution = solution.add(direction.clone().mul(step.clone())?)?;
            if iteration == self.iterations {
                break;
            }
            residual = residual.sub(applied.mul(step)?)?;
            let next = residual.dot(&residual)?;
            let memory = live(&next)?.div(square.unary(Unary::Plus(NEGLIGIBLE))?)?;
            direction = residual.clone().add(direction.mul(memory)?)?;
            square = next;
        }
        solution.mul(length)?.mul(peak)
    }
}

/// Rows of unit length, or of zeros, and their former lengths.
pub(super) fn normalised<T: DynTensor>(rows: T) -> Result<(T, T)> {
    let length = rows.dot(&rows)?.unary(Unary::Sqrt)?;
    Ok((rows.div(length.clone().unary(Unary::Plus(NEGLIGIBLE))?)?, length))
}

/// An untracked `operator + damping`, on rows that stand for tensors of `shape`.
pub(super) struct System<T> {
    pub operator: Operator<T>,
    pub damping: Option<T>,
    pub shape: Vec<usize>,
}

impl<T: DynTensor> System<T> {
    pub fn apply(&self, rows: &T) -> Result<T> {
        let applied = self.operator.linear.forward(rows.clone().reshape(&self.shape)?)?;
        if applied.shape() != self.shape {
            let expected = format!("the shape of its input, {:?}", self.shape);
            let found = format!("{:?}", applied.shape());
            return Err(Error::shape("the operator's output", expected, found));
        }
        if applied.is_tracked() {
            let (expected, found) = ("functions that capture no tracked tensor", "one that does");
            return Err(Error::value("operator", expected, found));
        }
        let applied = applied.detached().rows()?;
        match &self.damping {
            Some(damping) => applied.add(rows.clone().mul(damping.clone())?),
            None => Ok(applied),
        }
    }
}

/// A caller's regulariser as a column for the items of `batch`.
pub(super) fn damping<T: Factor<L>, L>(batch: &T, regulariser: L) -> Result<Option<T>> {
    const WHAT: &str = "regulariser";
    let Some(values) = batch.factor(WHAT, regulariser)? else { return Ok(None) };
    batch.accepts(WHAT, &values)?;
    let items = batch.shape()[0];
    match values.shape()[..] {
        [len] if len == 1 || len == items => values.reshape(&[len, 1]).map(Some),
        ref shape => {
            Err(Error::shape(WHAT, format!("shape [1] or [{items}]"), format!("{shape:?}")))
        }
    }
}

impl<T: DynTensor> Operator<T> {
    /// Solves `(self + λ) x = right`, for an operator that is its own adjoint and has no negative
    /// eigenvalue, such as a normal operator. `λ` is as for [`LeastSquares`](super::LeastSquares).
    pub fn solve<X, L>(&self, right: X, regulariser: L, cg: Cg) -> Result<X>
    where
        T: Holds<X> + Factor<L>,
    {
        let right: T = self.take(0, "right-hand side", right)?;
        cg.solve(self, damping(&right, regulariser)?, right)?.unwrap()
    }
}
