//! The operator norm by power iteration.

use super::cg::{System, normalised};
use crate::operators::Operator;
use crate::tensor::{DynTensor, Holds, Unary};
use crate::{Error, Result};

impl<T: DynTensor> Operator<T> {
    /// The largest singular value for each item, `[items]`, approached from below by power iteration.
    /// `start` is an input to begin from, best a random one. The result is not tracked.
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// use burn::tensor::{Device, Tensor};
    /// use cube_nufft::burn::Operator;
    ///
    /// let factors = Tensor::<3>::from_floats([[[1.0, 0.0], [3.0, 4.0]]], &Device::flex());
    /// let norm: Tensor<1> = Operator::diagonal(factors.clone())?.norm(factors.ones_like(), 10)?;
    /// assert!((norm.into_scalar::<f32>() - 5.0).abs() < 1e-4);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn norm<X, N>(&self, start: X, iterations: usize) -> Result<N>
    where
        T: Holds<X> + Holds<N>,
    {
        if iterations == 0 {
            return Err(Error::value("iterations", "1 or more", iterations));
        }
        let start = self.take(0, "start", start)?.detached();
        let shape = start.shape();
        let operator = self.linear.detached().normal()?;
        let system = System { operator, damping: None, shape: shape.clone() };
        let unit = |rows: T| -> Result<(T, T)> {
            let (rows, peak) = rows.levelled()?;
            let (rows, length) = normalised(rows)?;
            Ok((rows, length.mul(peak)?))
        };
        let (_, growth) = (0..iterations)
            .try_fold(unit(start.rows()?)?, |(vector, _), _| unit(system.apply(&vector)?))?;
        growth.unary(Unary::Sqrt)?.reshape(&shape[..1])?.unwrap()
    }
}
