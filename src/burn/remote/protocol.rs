//! What a client and a server say to each other, through one custom op of Burn's.
//!
//! Such an op carries only scalars there and tensors back. So a message is packed into the former,
//! and an answer is a tensor with a byte in each value.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use burn::backend::ir::ScalarIr;
use burn::tensor::TensorData;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::{CloudShape, Job, Signature};
use crate::tensor::Work;
use crate::{Error, Result};

/// Messages change between versions, so a server knows no op of any other.
pub(super) const OP: &str = concat!("cube-nufft ", env!("CARGO_PKG_VERSION"));

/// A client declares an op's outputs beforehand, so all answers have this many bytes.
pub(super) const ANSWER_LEN: usize = 1024;
/// A device's own report may be of any length. This many characters fit in an answer.
const REPORT_LEN: usize = ANSWER_LEN / 4 - 16;

/// Plans go by numbers that the client gives them.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// Of a tensor with the plan's dtype, and then the point arrays. The answer is an [`Outline`] or
    /// a [`Refusal`].
    Plan { plan: u64, job: Job, clouds: Vec<CloudShape>, previous: Option<u64> },
    /// A task, on the op's inputs. Its batch is a plan and a number of vectors.
    Run(Work<(u64, usize)>),
    /// The client has dropped a plan, after giving it this many `tasks`. Burn queues each thread's
    /// ops apart, so some of those may be still to come.
    Release { plan: u64, tasks: u64 },
    /// The answer is the number of plans that the server holds.
    Count,
}

impl Message {
    pub fn to_scalars(&self) -> Vec<ScalarIr> {
        let mut bytes = encode(self);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes.as_chunks().0.iter().map(|&word| ScalarIr::UInt(u64::from_le_bytes(word))).collect()
    }

    pub fn from_scalars(scalars: &[ScalarIr]) -> Result<Self> {
        decode(scalars.iter().flat_map(|word| word.elem::<u64>().to_le_bytes()))
    }
}

pub(super) fn to_answer(value: &impl Serialize) -> TensorData {
    let mut bytes = Vec::from_iter(encode(value).into_iter().map(f32::from));
    bytes.resize(ANSWER_LEN, 0.0);
    TensorData::new(bytes, [ANSWER_LEN])
}

pub(super) fn from_answer<V: DeserializeOwned>(answer: &TensorData) -> Result<V> {
    decode(answer.iter::<f32>().map(|byte| byte as u8))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("it is plain data")
}

fn decode<V: DeserializeOwned>(bytes: impl Iterator<Item = u8>) -> Result<V> {
    rmp_serde::from_slice(&Vec::from_iter(bytes))
        .map_err(|error| Error::Failed(format!("expected a message of {OP}: {error}")))
}

impl<B> Work<B> {
    /// The same work, with its batch in another form.
    pub(super) fn map_batch<C>(self, convert: impl FnOnce(B) -> C) -> Work<C> {
        match self {
            Self::Transform(batch, call, fields) => Work::Transform(convert(batch), call, fields),
            Self::PointGradient(batch) => Work::PointGradient(convert(batch)),
            Self::Correlate(product) => Work::Correlate(product),
            Self::Reduce(shape) => Work::Reduce(shape),
            Self::Spect(orbit, projection, items) => Work::Spect(orbit, projection, items),
        }
    }
}

/// What a client must know of a plan to check its arguments without asking.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline {
    pub signature: Signature,
    /// The most complex values in a result.
    pub output_limit: usize,
    pub fuses_gradient: bool,
}

/// The errors of planning, with their fields in the same order.
#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    Shape(String, String, String),
    DType(String, String, String),
    Tolerance(f64, f64),
    TooLarge(String, f64, u64),
    NonFinite(String, usize, usize, f64),
    Failed(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let failed = |report: String| Self::Failed(report.chars().take(REPORT_LEN).collect());
        match error {
            Error::Shape { what, expected, found } => Self::Shape(what.into(), expected, found),
            Error::DType { what, expected, found } => Self::DType(what.into(), expected, found),
            Error::Tolerance { requested, tightest } => Self::Tolerance(requested, tightest),
            Error::TooLarge { what, needed, limit } => Self::TooLarge(what.into(), needed, limit),
            Error::NonFinite { what, index, axis, value } => {
                Self::NonFinite(what.into(), index, axis, value)
            }
            Error::Failed(report) => failed(report),
            other => failed(other.to_string()),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Shape(what, expected, found) => Self::shape(interned(what), expected, found),
            Refusal::DType(what, expected, found) => {
                Self::DType { what: interned(what), expected, found }
            }
            Refusal::Tolerance(requested, tightest) => Self::Tolerance { requested, tightest },
            Refusal::TooLarge(what, needed, limit) => {
                Self::TooLarge { what: interned(what), needed, limit }
            }
            Refusal::NonFinite(what, index, axis, value) => {
                Self::NonFinite { what: interned(what), index, axis, value }
            }
            Refusal::Failed(report) => Self::Failed(report),
        }
    }
}

/// Errors name their arguments by literals, of which there are few, so each is leaked once.
fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}
