//! Complex arithmetic in registers.

use cubecl::prelude::*;

/// A complex value as it lies in memory.
pub(crate) type Pair<F> = Vector<F, Const<2>>;

#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(crate) struct Cx<F: Float> {
    pub re: F,
    pub im: F,
}

/// Lets kernels copy a value out of a `Sequence`.
impl<F: Float> DerefExpand for CxExpand<F> {
    type Target = Self;

    fn __expand_deref_method(&self, _: &Scope) -> Self {
        *self
    }
}

#[cube]
impl<F: Float> Cx<F> {
    pub fn new(re: F, im: F) -> Cx<F> {
        Cx::<F> { re, im }
    }

    pub fn load(pair: Pair<F>) -> Cx<F> {
        Cx::<F>::new(pair.extract(0usize), pair.extract(1usize))
    }

    pub fn pair(&self) -> Pair<F> {
        let mut pair = Pair::<F>::new(self.re);
        pair.insert(1usize, self.im);
        pair
    }

    pub fn plus(&self, other: Cx<F>) -> Cx<F> {
        Cx::<F>::new(self.re + other.re, self.im + other.im)
    }

    pub fn minus(&self, other: Cx<F>) -> Cx<F> {
        Cx::<F>::new(self.re - other.re, self.im - other.im)
    }

    pub fn times(&self, other: Cx<F>) -> Cx<F> {
        Cx::<F>::new(
            fma(self.re, other.re, -(self.im * other.im)),
            fma(self.re, other.im, self.im * other.re),
        )
    }

    /// The real part of the product with the conjugate.
    pub fn dot(&self, other: Pair<F>) -> F {
        fma(self.re, other.extract(0usize), self.im * other.extract(1usize))
    }

    pub fn scaled(&self, factor: F) -> Cx<F> {
        Cx::<F>::new(self.re * factor, self.im * factor)
    }

    pub fn conjugated_if(&self, #[comptime] conjugate: bool) -> Cx<F> {
        if conjugate { Cx::<F>::new(self.re, -self.im) } else { Cx::<F>::new(self.re, self.im) }
    }
}
