//! FFTs along one axis. Each SIMD lane takes a line, so that butterflies need no shuffles.

mod butterfly;
mod contiguous;
mod job;
mod lanes;
mod port;
mod serial;
mod split;
mod strided;

use std::sync::{Arc, OnceLock};

use num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use super::cost::missed;
use super::memory::{Disjoint, Pool};
use super::threads::threads_for;
use crate::engine::Direction;
use crate::recipe::FftStep;
use crate::{Real, Sign};
use job::Job;
use lanes::{Lanes, radices};
use port::Port;
use split::Split;

/// Contiguous lines longer than this are split, as a line for each lane would outgrow the cache.
const LONG: usize = 4096;

#[derive(Clone, Copy)]
enum Method {
    Strided,
    Contiguous,
    Split,
    Serial,
}

impl Method {
    /// For `planes` planes of lines whose length has `radices`, or has none.
    fn new<T: Real>(length: usize, smooth: bool, planes: usize, inner: usize) -> Self {
        match inner {
            _ if !smooth => Self::Serial,
            1 if length > LONG => Self::Split,
            1 if 2 * planes >= T::LANES => Self::Contiguous,
            _ if 4 * inner > T::LANES => Self::Strided,
            _ => Self::Serial,
        }
    }
}

pub(crate) struct Fft<T> {
    length: usize,
    smooth: bool,
    outer: usize,
    inner: usize,
    sign: Sign,
    ports: [Port<T>; 2],
    cost: f64,
    /// The method depends on the batch, so each one's tables are made when it is first used.
    lanes: OnceLock<Lanes<T>>,
    split: OnceLock<Split<T>>,
    /// For the step and for its adjoint.
    serial: [OnceLock<Arc<dyn rustfft::Fft<T>>>; 2],
}

/// The nanoseconds that one core takes for a vector.
pub(super) fn cost<T: Real>(step: &FftStep) -> f64 {
    let FftStep { length, outer, inner, .. } = *step;
    let radices = radices(length);
    let method = Method::new::<T>(length, radices.is_some(), outer, inner);
    let passes = radices.iter().flatten().map(|&radix| 0.05 + 0.006 * radix as f64).sum::<f64>();
    let unfilled = |lines: usize| lines.next_multiple_of(T::LANES) as f64 / lines as f64;
    let per_value = match method {
        Method::Strided => (0.55 + passes) * unfilled(inner),
        Method::Contiguous => (0.55 + passes) * unfilled(outer),
        Method::Split => 1.5 + passes,
        Method::Serial => 0.1 * (length as f64).log2() + if inner > 1 { 2.0 } else { 0.3 },
    };
    let bytes = (step.sizes().iter().sum::<usize>() * size_of::<Complex<T>>()) as f64;
    let memory = 0.05 * bytes * missed(bytes);
    (outer * length * inner) as f64 * per_value * size_of::<T>() as f64 / 4.0 + memory
}

impl<T: Real> Fft<T> {
    pub(super) fn new(step: &FftStep) -> Self {
        let FftStep { length, outer, inner, sign, scale, ref sides, .. } = *step;
        Self {
            length,
            smooth: radices(length).is_some(),
            outer,
            inner,
            sign,
            ports: [Port::new(&sides[0], length, 1.0), Port::new(&sides[1], length, scale)],
            cost: cost::<T>(step),
            lanes: OnceLock::new(),
            split: OnceLock::new(),
            serial: Default::default(),
        }
    }

    pub(super) fn run(
        &self,
        pool: &Pool<Complex<T>>,
        vectors: usize,
        direction: Direction,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
    ) {
        let side = usize::from(direction == Direction::Adjoint);
        let plus = [self.sign, -self.sign][side] == Sign::Plus;
        let job = Job {
            load: &self.ports[side],
            store: &self.ports[1 - side],
            input,
            output: Disjoint::new(output),
            planes: vectors * self.outer,
            inner: self.inner,
            real_line: usize::from(plus),
            threads: threads_for(self.cost * vectors as f64),
            pool,
        };
        let lanes = || self.lanes.get_or_init(|| Lanes::new(self.length));
        match Method::new::<T>(self.length, self.smooth, job.planes, self.inner) {
            Method::Strided => strided::run(&job, lanes()),
            Method::Contiguous => contiguous::run(&job, lanes()),
            Method::Split => self.split.get_or_init(|| Split::new(self.length)).run(&job),
            Method::Serial => {
                let direction = if plus { FftDirection::Inverse } else { FftDirection::Forward };
                let plan = || FftPlanner::new().plan_fft(self.length, direction);
                serial::run(&job, &**self.serial[side].get_or_init(plan));
            }
        }
    }
}
