//! Complex arithmetic on real tensors.

use super::DynTensor;
use crate::Result;

/// A complex tensor as two real ones, without its last axis.
#[derive(Clone)]
pub(crate) struct Parts<T> {
    pub re: T,
    pub im: T,
}

impl<T: DynTensor> Parts<T> {
    /// `pairs` is `[.., 2]`.
    pub fn of(pairs: T) -> Result<Self> {
        let shape = pairs.shape();
        let last = shape.len() - 1;
        let part = |index| pairs.clone().narrow(last, index, 1)?.reshape(&shape[..last]);
        Ok(Self { re: part(0)?, im: part(1)? })
    }

    pub fn real(re: T) -> Result<Self> {
        Ok(Self { im: re.zeros(&re.shape())?, re })
    }

    /// Back to `[.., 2]`.
    pub fn pairs(self) -> Result<T> {
        let shape = [self.re.shape(), vec![1]].concat();
        T::concat(vec![self.re.reshape(&shape)?, self.im.reshape(&shape)?], shape.len() - 1)
    }

    /// Applies a real linear function.
    pub fn map(self, function: impl Fn(T) -> Result<T>) -> Result<Self> {
        Ok(Self { re: function(self.re)?, im: function(self.im)? })
    }

    /// The product with `factor`, or with its conjugate. Axes of length 1 broadcast.
    pub fn times(self, factor: Self, conjugate: bool) -> Result<Self> {
        let product = |a: &T, b: &T| a.clone().mul(b.clone());
        let [re_re, im_im] = [product(&self.re, &factor.re)?, product(&self.im, &factor.im)?];
        let [im_re, re_im] = [product(&self.im, &factor.re)?, product(&self.re, &factor.im)?];
        Ok(if conjugate {
            Self { re: re_re.add(im_im)?, im: im_re.sub(re_im)? }
        } else {
            Self { re: re_re.sub(im_im)?, im: im_re.add(re_im)? }
        })
    }
}
