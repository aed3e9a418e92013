//! How a line is cut into passes and stages, and how one pass uses a cube.

use std::f64::consts::TAU;
use std::sync::Arc;

use cubecl::prelude::DeviceProperties;

use crate::Precision;

/// The largest prime factor that a line's length may have.
pub const LARGEST_PRIME: usize = 13;
/// Twiddles between passes are the product of a coarse and a fine one, this many steps apart.
pub(super) const FINE_STEPS: usize = 1024;
/// Shared memory for one cube: small enough for two cubes to overlap loads with arithmetic.
const SHARED_BYTES: usize = 100_000;
/// Neighbouring strided lines are read together, ideally a cache line and at least a sector.
const CACHE_LINE_BYTES: usize = 128;
const SECTOR_BYTES: usize = 32;

/// The fewest factors of `len` that are at most `limit`, as even as possible, largest first.
fn balanced_factors(len: usize, limit: usize) -> Vec<usize> {
    fn search(len: usize, count: u32, limit: usize) -> Option<Vec<usize>> {
        if count == 1 {
            return (len <= limit).then(|| vec![len]);
        }
        (2..=limit.min(len))
            .filter(|&first| len.is_multiple_of(first) && first.saturating_pow(count) >= len)
            .find_map(|first| Some([vec![first], search(len / first, count - 1, first)?].concat()))
    }
    (1..usize::BITS).find_map(|count| search(len, count, limit)).expect("the length is smooth")
}

fn shared_values(properties: &DeviceProperties, precision: Precision) -> usize {
    // The margin covers the padding of `Pass::line_stride`.
    let bytes = SHARED_BYTES.min(properties.hardware.max_shared_memory_size * 7 / 8);
    bytes / precision.complex_bytes()
}

/// The sizes of the passes over global memory: one if the line fits in shared memory.
pub(super) fn pass_sizes(
    properties: &DeviceProperties,
    precision: Precision,
    length: usize,
    strided: bool,
) -> Vec<usize> {
    let room = shared_values(properties, precision);
    let sector = SECTOR_BYTES / precision.complex_bytes();
    if length * if strided { sector } else { 1 } <= room {
        vec![length]
    } else {
        balanced_factors(length, room / sector)
    }
}

/// The radices of the stages within one pass, bounded by the registers that a unit has.
pub(super) fn radices(precision: Precision, size: usize) -> Vec<usize> {
    balanced_factors(size, if precision == Precision::F32 { 25 } else { 16 })
}

/// `exp(-2πi * step / len)`.
fn twiddle(step: usize, len: usize) -> [f64; 2] {
    let (sine, cosine) = (TAU * (step % len) as f64 / len as f64).sin_cos();
    [cosine, -sine]
}

/// One pass's table: each stage's twiddles in the order that units read them, then the fine and
/// coarse twiddles that join it to the passes before.
pub(super) fn twiddles(radices: &[usize], joined_len: Option<usize>) -> Vec<f64> {
    let mut table = Vec::new();
    let mut block: usize = radices.iter().product();
    for &radix in radices {
        let span = block / radix;
        table.extend((0..block).flat_map(|at| twiddle(at / span * (at % span), block)));
        block = span;
    }
    if let Some(len) = joined_len {
        let steps = (0..FINE_STEPS).chain((0..len).step_by(FINE_STEPS));
        table.extend(steps.flat_map(|step| twiddle(step, len)));
    }
    table
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FactorKind {
    None,
    Real,
    Complex { conjugate: bool },
}

/// How a pass reads or writes global memory; see [`Side`](super::Side).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Port {
    pub len: usize,
    pub negative: usize,
    pub rotation: usize,
    pub factors: FactorKind,
    /// Conjugating on the way in and out turns the exponent's sign.
    pub conjugate: bool,
    /// Whether neighbours in memory are neighbouring lines, rather than values of one line.
    pub across: bool,
}

/// One Stockham step of radix `size` over lines of `length`, itself done in stages in one cube.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pass {
    pub length: usize,
    pub size: usize,
    /// The product of the sizes of the passes before.
    pub done: usize,
    pub radices: Arc<[usize]>,
    pub strided: bool,
    pub load: Port,
    pub store: Port,
    /// The bits of an `f64`.
    pub scale: u64,
    /// Whether the input is multiplied by maps, and the result by a spectrum.
    pub maps: bool,
    pub filters: bool,
    /// Whether the filtered line is transformed back before it is stored.
    pub returns: bool,
    pub lines: usize,
    pub units: usize,
}

impl Pass {
    /// Chooses the lines and units of a cube for `total` lines in all.
    pub fn fit(&mut self, properties: &DeviceProperties, precision: Precision, total: usize) {
        let hardware = &properties.hardware;
        let most_units = crate::launch::most_units(properties);
        let per_line = self.size / self.radices[self.radices.len() - 1];
        let across = self.load.across || self.store.across;
        let values = |bytes: usize| if across { bytes / precision.complex_bytes() } else { 1 };
        let mut lines = values(CACHE_LINE_BYTES).max((256 / per_line + 1).next_power_of_two() / 2);
        let processors = hardware.num_streaming_multiprocessors.unwrap_or(0) as usize;
        while lines > 1 && lines * self.size > shared_values(properties, precision)
            || lines > values(SECTOR_BYTES)
                && (lines * per_line > most_units
                    || lines * per_line > 64 && total / lines < processors)
        {
            lines /= 2;
        }
        self.lines = lines;
        let rounds = (lines * per_line).div_ceil(most_units);
        self.units = (lines * per_line).div_ceil(rounds).next_multiple_of(32);
    }

    /// How many times the units take up butterflies.
    pub fn steps(&self) -> usize {
        if self.returns { 2 * self.radices.len() - 1 } else { self.radices.len() }
    }

    /// The size of the independent blocks that `stage` works on.
    pub fn block(&self, stage: usize) -> usize {
        self.radices[stage..].iter().product()
    }

    /// Where `stage`'s twiddles start; past the last stage, where the joining ones do.
    pub fn twiddle_start(&self, stage: usize) -> usize {
        (0..stage).map(|before| self.block(before)).sum()
    }

    fn interleaves_lines(&self) -> bool {
        self.load.across && self.store.across
    }

    /// In shared memory, the distance between a line's neighbouring values.
    pub fn value_stride(&self) -> usize {
        if self.interleaves_lines() { self.lines } else { 1 }
    }

    /// The distance between the blocks that the first stage leaves; odd, to spread over banks.
    fn block_stride(&self) -> usize {
        (self.block(1) | 1) * self.value_stride()
    }

    /// The distance between the legs of one of `stage`'s butterflies.
    pub fn leg_stride(&self, stage: usize) -> usize {
        if stage == 0 { self.block_stride() } else { self.block(stage + 1) * self.value_stride() }
    }

    /// The distance between lines.
    pub fn line_stride(&self) -> usize {
        match (self.load.across, self.store.across) {
            (true, true) => 1,
            (false, false) => self.radices[0] * self.block_stride(),
            _ => (self.radices[0] * self.block_stride()) | 1,
        }
    }

    pub fn shared_len(&self) -> usize {
        if self.interleaves_lines() {
            self.radices[0] * self.block_stride()
        } else {
            self.lines * self.line_stride()
        }
    }
}
