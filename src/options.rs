//! What a caller can choose.

/// The sign of the exponent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Sign {
    /// `exp(+i k·x)`
    Plus,
    /// `exp(-i k·x)`
    Minus,
}

impl Sign {
    pub(crate) fn value(self) -> f64 {
        match self {
            Self::Plus => 1.0,
            Self::Minus => -1.0,
        }
    }
}

impl std::ops::Neg for Sign {
    type Output = Self;

    fn neg(self) -> Self {
        match self {
            Self::Plus => Self::Minus,
            Self::Minus => Self::Plus,
        }
    }
}

/// Where each of an axis's `N` integer frequencies is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub enum Order {
    /// Ascending from `-⌊N/2⌋`, so zero is at index `⌊N/2⌋`.
    Centered,
    /// Ascending from zero, and then from `-⌊N/2⌋`.
    Fft,
}

impl Order {
    /// The index of frequency zero.
    pub(crate) fn origin(self, len: usize) -> usize {
        match self {
            Self::Centered => len / 2,
            Self::Fft => 0,
        }
    }

    /// The frequencies of an axis, as they are stored.
    pub(crate) fn frequencies(self, len: usize) -> impl Iterator<Item = f64> {
        let shift = len / 2 - self.origin(len);
        (0..len).map(move |index| ((index + shift) % len) as f64 - (len / 2) as f64)
    }
}

/// The settings of a non-uniform transform.
///
/// ```
/// use cube_nufft::{Options, Order};
/// let options = Options::new().tolerance(1e-4).order(Order::Fft).unitary(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
#[must_use]
pub struct Options {
    pub(crate) tolerance: Option<f64>,
    /// The sign from points to modes or targets.
    pub(crate) sign: Sign,
    pub(crate) order: Order,
    pub(crate) unitary: bool,
    pub(crate) deterministic: bool,
}

impl Options {
    /// The defaults: tolerance 1e-5 in `f32` and 1e-10 in `f64`, sign `+` for types 1 and 3 and
    /// `-` for type 2, centred modes, no scaling.
    pub const fn new() -> Self {
        Self {
            tolerance: None,
            sign: Sign::Plus,
            order: Order::Centered,
            unitary: false,
            deterministic: false,
        }
    }

    /// The relative l2 error to stay under: at least 1e-6 in `f32`, and 1e-12 in `f64`.
    pub const fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The sign of type 1. Type 2 takes the other, so that the two stay each other's adjoint.
    pub const fn type1_sign(self, sign: Sign) -> Self {
        Self { sign, ..self }
    }

    /// The sign of type 2. Type 1 takes the other, so that the two stay each other's adjoint.
    pub fn type2_sign(self, sign: Sign) -> Self {
        self.type1_sign(-sign)
    }

    /// The sign of type 3, which is the same setting as that of type 1.
    pub const fn type3_sign(self, sign: Sign) -> Self {
        self.type1_sign(sign)
    }

    /// The order of the modes of types 1 and 2.
    pub const fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Whether types 1 and 2 divide by the square root of the number of modes.
    pub const fn unitary(self, unitary: bool) -> Self {
        Self { unitary, ..self }
    }

    /// Whether results and gradients must repeat bit for bit on one device. The CPU's always do,
    /// for a given number of threads.
    pub const fn deterministic(self, deterministic: bool) -> Self {
        Self { deterministic, ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings of a uniform FFT.
///
/// ```
/// use cube_nufft::{FftOptions, Order, Sign};
/// let to_kspace = FftOptions::new().order(Order::Centered).unitary(true);
/// let to_image = to_kspace.sign(Sign::Plus);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
#[must_use]
pub struct FftOptions {
    pub(crate) sign: Sign,
    pub(crate) order: Order,
    pub(crate) unitary: bool,
}

impl FftOptions {
    /// The defaults: sign `-`, FFT order, no scaling.
    pub const fn new() -> Self {
        Self { sign: Sign::Minus, order: Order::Fft, unitary: false }
    }

    /// The sign of the exponent.
    pub const fn sign(self, sign: Sign) -> Self {
        Self { sign, ..self }
    }

    /// The order of both input and output. Centred is `fftshift(fft(ifftshift(x)))`.
    pub const fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// Whether to divide by the square root of the transformed lengths, which makes the opposite
    /// sign the inverse.
    pub const fn unitary(self, unitary: bool) -> Self {
        Self { unitary, ..self }
    }
}

impl Default for FftOptions {
    fn default() -> Self {
        Self::new()
    }
}
