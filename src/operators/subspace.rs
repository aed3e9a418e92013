//! Image series that lie in the span of a few temporal basis functions.

use super::algebra::scale;
use super::{Linear, Operator, total};
use crate::tensor::{DynTensor, Holds, Parts};
use crate::{Error, Result};

impl<T: DynTensor> Operator<T> {
    /// This operator for a series whose frame `t` is `Σ_k basis[k, t]·image_k`. The input gains an
    /// axis of `K` coefficient images after the item, and the output stays as it was.
    ///
    /// `basis` is complex, `[K, frames, 2]`. The plan has the points of all frames, frame after frame
    /// and equally many of each; for any other order, give the basis at every point. It costs `K`
    /// applications of this operator, however many frames there are.
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// # use burn::tensor::{Device, Distribution, Tensor};
    /// # use cube_nufft::Options;
    /// # use cube_nufft::burn::{Operator, Plan};
    /// # let device = Device::flex();
    /// # let points = Tensor::<2>::random([300, 2], Distribution::Uniform(-3.0, 3.0), &device);
    /// # let basis = Tensor::<3>::ones([4, 10, 2], &device);
    /// // Ten frames of 30 points, and a basis of `[4, 10, 2]`.
    /// let series = Operator::nufft(&Plan::new(points, &[16, 16], Options::new())?).subspace(basis)?;
    /// let coefficients: Tensor<5> = series.adjoint(Tensor::<3>::ones([1, 300, 2], &device))?;
    /// assert_eq!(coefficients.dims(), [1, 4, 16, 16, 2]);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn subspace<B>(&self, basis: B) -> Result<Self>
    where
        T: Holds<B>,
    {
        let basis = T::wrap("basis", basis)?;
        match basis.shape()[..] {
            [(1..), (1..), 2] => Ok(Self::new(Subspace { inner: self.clone(), basis })),
            ref shape => Err(Error::shape("basis", "shape [K, frames, 2]", format!("{shape:?}"))),
        }
    }
}

struct Subspace<T> {
    inner: Operator<T>,
    basis: T,
}

impl<T: DynTensor> Subspace<T> {
    /// Each frame's samples times its value of basis function `index`, or the conjugate.
    fn modulated(&self, samples: T, index: usize, conjugate: bool) -> Result<T> {
        let (shape, frames) = (samples.shape(), self.basis.shape()[1]);
        let (batch, count) = (&shape[..shape.len() - 2], shape[shape.len() - 2]);
        if !count.is_multiple_of(frames) {
            let expected = format!("a number of frames that divides the {count} points");
            return Err(Error::shape("basis", expected, frames));
        }
        let function = self.basis.clone().narrow(0, index, 1)?.reshape(&[1, frames, 1, 2])?;
        let samples = samples.reshape(&[batch.iter().product(), frames, count / frames, 2])?;
        scale("basis", samples, Parts::of(function)?, conjugate)?.reshape(&shape)
    }
}

impl<T: DynTensor> Linear<T> for Subspace<T> {
    fn forward(&self, images: T) -> Result<T> {
        let (shape, rank) = (images.shape(), self.basis.shape()[0]);
        if shape.len() < 4 || shape[1] != rank {
            let expected = format!("shape [items, {rank}, N.., 2]");
            return Err(Error::shape("coefficient images", expected, format!("{shape:?}")));
        }
        let one = [&shape[..1], &shape[2..]].concat();
        total((0..rank).map(|index| {
            let image = images.clone().narrow(1, index, 1)?.reshape(&one)?;
            self.modulated(self.inner.linear.forward(image)?, index, false)
        }))
    }

    fn adjoint(&self, samples: T) -> Result<T> {
        let image = |index| {
            let image =
                self.inner.linear.adjoint(self.modulated(samples.clone(), index, true)?)?;
            let shape = image.shape();
            image.reshape(&[&shape[..1], &[1], &shape[1..]].concat())
        };
        T::concat((0..self.basis.shape()[0]).map(image).collect::<Result<_>>()?, 1)
    }

    fn is_tracked(&self) -> bool {
        self.inner.linear.is_tracked() || self.basis.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(Self { inner: self.inner.linear.detached(), basis: self.basis.detached() })
    }
}
