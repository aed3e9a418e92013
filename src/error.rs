//! Everything that can go wrong.

use std::path::PathBuf;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Inputs are never changed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An array has the wrong shape, rank or length.
    #[error("{what}: expected {expected}, got {found}")]
    Shape {
        /// Which argument.
        what: &'static str,
        /// What would have been right.
        expected: String,
        /// What came.
        found: String,
    },
    /// A tensor has the wrong element type, or one that its device lacks.
    #[error("{what}: expected dtype {expected}, got {found}")]
    DType {
        /// Which argument.
        what: &'static str,
        /// What would have been right.
        expected: String,
        /// What came.
        found: String,
    },
    /// A tensor is on the wrong device.
    #[error("{what}: expected device {expected}, got {found}")]
    Device {
        /// Which argument.
        what: &'static str,
        /// What would have been right.
        expected: String,
        /// What came.
        found: String,
    },
    /// A number or a setting is outside its range.
    #[error("{what}: expected {expected}, got {found}")]
    Value {
        /// Which argument.
        what: &'static str,
        /// What would have been right.
        expected: String,
        /// What came.
        found: String,
    },
    /// The tolerance is not a number below 1, or is tighter than the precision allows.
    #[error("tolerance: expected {tightest:e} or more, and less than 1, got {requested:e}")]
    Tolerance {
        /// What was asked for.
        requested: f64,
        /// The tightest tolerance that can be met.
        tightest: f64,
    },
    /// An option does not apply to this transform.
    #[error("{option} does not apply to {transform}")]
    Option {
        /// The option that was set.
        option: &'static str,
        /// The kind of transform.
        transform: &'static str,
    },
    /// The job is past a limit of this crate or of the device. Nothing large was allocated.
    #[error("{what}: expected at most {limit}, got {needed:.4e}")]
    TooLarge {
        /// What was counted.
        what: &'static str,
        /// How many the job needs, which may exceed any integer.
        needed: f64,
        /// How many there may be.
        limit: u64,
    },
    /// A coordinate in host memory is NaN or infinite.
    #[error("{what}: expected finite coordinates, got {value} at point {index}, axis {axis}")]
    NonFinite {
        /// Which argument.
        what: &'static str,
        /// The point, counted through all batch items.
        index: usize,
        /// Which of its coordinates.
        axis: usize,
        /// The coordinate.
        value: f64,
    },
    /// A file could not be read, or is not what its format says.
    #[error("reading {}: {problem}", path.display())]
    Read {
        /// Which file.
        path: PathBuf,
        /// What went wrong.
        problem: String,
    },
    /// A file could not be written. Any old one is as it was.
    #[error("writing {}: {problem}", path.display())]
    Write {
        /// Which file.
        path: PathBuf,
        /// What went wrong.
        problem: String,
    },
    /// The device or the allocator reported a failure.
    #[error("the device failed: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn shape(what: &'static str, expected: impl ToString, found: impl ToString) -> Self {
        Self::Shape { what, expected: expected.to_string(), found: found.to_string() }
    }

    pub(crate) fn unlike(what: &'static str, others: &str, found: &str) -> Self {
        let expected = format!("{others}, as the other tensors have");
        Self::DType { what, expected, found: found.into() }
    }

    pub(crate) fn value(what: &'static str, expected: impl ToString, found: impl ToString) -> Self {
        Self::Value { what, expected: expected.to_string(), found: found.to_string() }
    }
}

/// The product of `factors`, if it is within `limit`.
pub(crate) fn bounded(what: &'static str, factors: &[usize], limit: usize) -> Result<usize> {
    let needed: f64 = factors.iter().map(|&factor| factor as f64).product();
    if needed <= limit as f64 {
        Ok(needed as usize)
    } else {
        Err(Error::TooLarge { what, needed, limit: limit as u64 })
    }
}

/// `value`, if it is above zero and within the range of `f32`.
pub(crate) fn positive(what: &'static str, value: f64) -> Result<f64> {
    if value > 0.0 && (value as f32).is_finite() {
        Ok(value)
    } else {
        Err(Error::value(what, "a finite number above 0", value))
    }
}
