//! Operators from factors, from functions and from other operators.

use std::sync::Arc;

use super::{Linear, Operator, Route, complex_batch};
use crate::Result;
use crate::tensor::{DynTensor, Holds, Parts, aligned};

impl<T: DynTensor> Operator<T> {
    /// Multiplies by complex `factors`: `[items, .., 2]`, with the input's last axes. Any of them may
    /// have length 1.
    pub fn diagonal<F>(factors: F) -> Result<Self>
    where
        T: Holds<F>,
    {
        Ok(Self::new(Diagonal(complex_batch("factors", factors)?)))
    }

    /// An operator of your own, from a linear function and its adjoint.
    ///
    /// Gradients flow through the functions as usual. The solver cannot detach what they capture,
    /// so it refuses them if that is tracked: compose with [`Self::diagonal`] for learned factors.
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// use burn::tensor::{Device, Tensor};
    /// use cube_nufft::burn::{Operator, fft};
    /// use cube_nufft::{FftOptions, Sign};
    ///
    /// let options = FftOptions::new().unitary(true);
    /// let cartesian = Operator::from_functions(
    ///     move |image: Tensor<4>| fft(image, &[1, 2], options),
    ///     move |kspace: Tensor<4>| fft(kspace, &[1, 2], options.sign(Sign::Plus)),
    /// );
    /// let image = Tensor::<4>::ones([1, 8, 8, 2], &Device::flex());
    /// let back: Tensor<4> = cartesian.normal()?.forward(image.clone())?;
    /// assert!((back - image).abs().max().into_scalar::<f32>() < 1e-5);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn from_functions<I, O>(
        forward: impl Fn(I) -> Result<O> + Send + Sync + 'static,
        adjoint: impl Fn(O) -> Result<I> + Send + Sync + 'static,
    ) -> Self
    where
        T: Holds<I> + Holds<O>,
    {
        const RESULT: &str = "the function's result";
        Self::new(Functions::<T> {
            forward: Arc::new(move |input| complex_batch(RESULT, forward(input.unwrap()?)?)),
            adjoint: Arc::new(move |output| complex_batch(RESULT, adjoint(output.unwrap()?)?)),
        })
    }

    /// This operator and then `next`: `next·self`.
    #[must_use]
    pub fn then(&self, next: &Self) -> Self {
        let composed = Self::new(Composed { first: self.clone(), second: next.clone() });
        Self { route: next.route, leakage: self.leakage.max(next.leakage), ..composed }
    }

    /// `Aᴴ` as an operator.
    #[must_use]
    pub fn hermitian(&self) -> Self {
        Self { leakage: self.leakage, ..Self::new(Hermitian(self.clone())) }
    }
}

/// `values` times `factors` or their conjugates. The factors are [`aligned`] with the values.
pub(super) fn scale<T: DynTensor>(
    what: &'static str,
    values: T,
    factors: Parts<T>,
    conjugate: bool,
) -> Result<T> {
    factors.re.accepts("input", &values)?;
    let values = Parts::of(values)?;
    let factors = factors.map(|part| aligned(what, part, &values.re.shape()))?;
    values.times(factors, conjugate)?.pairs()
}

struct Diagonal<T>(T);

impl<T: DynTensor> Linear<T> for Diagonal<T> {
    fn forward(&self, input: T) -> Result<T> {
        scale("factors", input, Parts::of(self.0.clone())?, false)
    }

    fn adjoint(&self, output: T) -> Result<T> {
        scale("factors", output, Parts::of(self.0.clone())?, true)
    }

    fn is_tracked(&self) -> bool {
        self.0.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(Self(self.0.detached()))
    }
}

type Function<T> = Arc<dyn Fn(T) -> Result<T> + Send + Sync>;

#[derive(Clone)]
struct Functions<T> {
    forward: Function<T>,
    adjoint: Function<T>,
}

impl<T: DynTensor> Linear<T> for Functions<T> {
    fn forward(&self, input: T) -> Result<T> {
        (self.forward)(input)
    }

    fn adjoint(&self, output: T) -> Result<T> {
        (self.adjoint)(output)
    }

    fn is_tracked(&self) -> bool {
        false
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(self.clone())
    }
}

struct Composed<T> {
    first: Operator<T>,
    second: Operator<T>,
}

impl<T: DynTensor> Linear<T> for Composed<T> {
    fn forward(&self, input: T) -> Result<T> {
        let between = self.first.linear.forward(input)?;
        self.second.linear.forward(self.second.checked(0, "input", between)?)
    }

    fn adjoint(&self, output: T) -> Result<T> {
        let between = self.second.linear.adjoint(output)?;
        self.first.linear.adjoint(self.first.checked(1, "input", between)?)
    }

    fn real_sides(&self) -> [bool; 2] {
        [self.first.linear.real_sides()[0], self.second.linear.real_sides()[1]]
    }

    fn is_tracked(&self) -> bool {
        self.first.linear.is_tracked() || self.second.linear.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        self.first.linear.detached().then(&self.second.linear.detached())
    }

    fn toeplitz(&self, weights: Option<&T>, route: Route) -> Result<Option<Operator<T>>> {
        let middle = self.second.linear.toeplitz(weights, route)?;
        Ok(middle.map(|middle| self.first.then(&middle).then(&self.first.hermitian())))
    }
}

struct Hermitian<T>(Operator<T>);

impl<T: DynTensor> Linear<T> for Hermitian<T> {
    fn forward(&self, input: T) -> Result<T> {
        self.0.linear.adjoint(input)
    }

    fn adjoint(&self, output: T) -> Result<T> {
        self.0.linear.forward(output)
    }

    fn real_sides(&self) -> [bool; 2] {
        let [input, output] = self.0.linear.real_sides();
        [output, input]
    }

    fn is_tracked(&self) -> bool {
        self.0.linear.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        self.0.linear.detached().hermitian()
    }
}
