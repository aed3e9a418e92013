//! How a line is cut into passes and stages, and how one pass uses a cube.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use cubecl::prelude::DeviceProperties;

use super::Nest;
use crate::Precision;

/// The largest prime factor that a line's length may have.
pub const LARGEST_PRIME: usize = 13;
/// Twiddles between passes are the product of a coarse and a fine one, this many steps apart.
pub(super) const FINE_STEPS: usize = 1024;
/// Shared memory for one cube, unless more saves a pass: small enough for two cubes to overlap loads
/// with arithmetic.
const SHARED_BYTES: usize = 100_000;
/// Images that share their maps take turns at this many of them, which then stay in cache.
pub(super) const COIL_RUN: usize = 4;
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

fn shared_values(properties: &DeviceProperties, precision: Precision, most_bytes: usize) -> usize {
    // The margin covers the padding of `Pass::line_stride`.
    let bytes = most_bytes.min(properties.hardware.max_shared_memory_size * 7 / 8);
    bytes / precision.complex_bytes()
}

/// The sizes of the passes over global memory: one if the line fits in shared memory.
pub(super) fn pass_sizes(
    properties: &DeviceProperties,
    precision: Precision,
    length: usize,
    strided: bool,
) -> Vec<usize> {
    let sector = SECTOR_BYTES / precision.complex_bytes();
    if length * if strided { sector } else { 1 }
        <= shared_values(properties, precision, 3 * SHARED_BYTES / 2)
    {
        vec![length]
    } else {
        balanced_factors(length, shared_values(properties, precision, SHARED_BYTES) / sector)
    }
}

/// The radices of the stages within one pass, bounded by the registers that a unit has.
pub(super) fn radices(precision: Precision, size: usize, cuda: bool) -> Vec<usize> {
    let largest = match precision {
        Precision::F32 if cuda => 32,
        Precision::F32 => 25,
        Precision::F64 => 16,
    };
    // The largest comes last, where it needs no twiddles, and where a pass that returns does it twice.
    balanced_factors(size, largest).into_iter().rev().collect()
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
    Complex {
        conjugate: bool,
    },
    /// None, and the buffer says which lines matter.
    Marks,
}

/// How a pass reads or writes global memory; see [`Side`](super::Side).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Port {
    pub len: usize,
    pub negative: usize,
    pub rotation: usize,
    pub nest: Option<Nest>,
    pub factors: FactorKind,
    /// Conjugating on the way in and out turns the exponent's sign.
    pub conjugate: bool,
    /// Whether neighbours in memory are neighbouring lines, rather than values of one line.
    pub across: bool,
}

impl Port {
    /// The runs of a line of `length` that are stored in one piece: their positions, and where the
    /// first is stored.
    fn pieces(&self, length: usize) -> [(Range<usize>, usize); 4] {
        let (positive, gap) = (self.len - self.negative, length - self.len);
        let wrap = self.len - self.rotation;
        let piece = |Range { start, end }: Range<usize>, gap: usize| {
            (start + gap..end + gap, (start + self.rotation) % self.len)
        };
        [
            piece(0..positive.min(wrap), 0),
            piece(wrap..positive, 0),
            piece(positive..wrap, gap),
            piece(positive.max(wrap)..self.len, gap),
        ]
    }

    /// The same within `span` positions from `first`, counted from there, and not from the line's start.
    pub fn pieces_within(
        &self,
        length: usize,
        first: usize,
        span: usize,
    ) -> Vec<(Range<usize>, usize)> {
        let clipped = |(run, stored): (Range<usize>, usize)| {
            let (start, end) = (run.start.max(first), run.end.min(first + span));
            (start < end).then(|| (start - first..end - first, stored + start - run.start))
        };
        self.pieces(length).into_iter().filter_map(clipped).collect()
    }
}

/// One Stockham step of radix `size` over lines of `length`, itself done in stages in one cube.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pass {
    pub length: usize,
    pub size: usize,
    /// The product of the sizes of the passes before.
    pub done: usize,
    pub radices: Arc<[usize]>,
    /// The distance between a line's values in global memory, and between the input's and the maps'.
    pub inner: usize,
    pub spacings: [usize; 2],
    pub load: Port,
    pub store: Port,
    /// The bits of an `f64`.
    pub scale: u64,
    /// Whether the input is multiplied by maps, and the result by a spectrum.
    pub maps: bool,
    pub filters: bool,
    /// As [`Fields::combines`](super::Fields::combines).
    pub combines: bool,
    /// Whether the filtered line is transformed back before it is stored.
    pub returns: bool,
    /// Whether the input is in the output. A cube has read all of its lines before it stores a value.
    pub in_place: bool,
    /// Whether cubes take the lines from last to first. The kernels before and after go forwards,
    /// so each starts on what the one before it left in cache.
    pub backwards: bool,
    pub lines: usize,
    pub units: usize,
}

/// The distances in an array that a pass reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Strides {
    /// How many values a line has room for.
    pub room: usize,
    pub nest: Nest,
    /// What all distances are multiplied by.
    pub spacing: usize,
}

impl Pass {
    pub fn strides(&self, Port { len, nest, .. }: Port, spacing: usize) -> Strides {
        let (room, dense) = (nest.map_or(len, |_| self.length), self.inner);
        Strides {
            room,
            nest: nest.unwrap_or(Nest { inner: dense, row: dense, pitch: dense }),
            spacing,
        }
    }

    /// Those of the maps, which go with the side that has images.
    pub fn map_strides(&self) -> Strides {
        self.strides(if self.combines { self.store } else { self.load }, self.spacings[1])
    }

    /// Chooses the lines and units of a cube for `total` lines in all.
    pub fn fit(&mut self, properties: &DeviceProperties, precision: Precision, total: usize) {
        let hardware = &properties.hardware;
        let most_units = crate::launch::most_units(properties);
        let across = self.load.across || self.store.across;
        // Cubes of strided lines are large, and more of them fit if units take several small butterflies.
        let per_line = self.size / self.radices[if across { self.radices.len() - 1 } else { 0 }];
        let units = if across { 256 } else { 128 };
        let values = |bytes: usize| if across { bytes / precision.complex_bytes() } else { 1 };
        let mut lines =
            values(CACHE_LINE_BYTES).max((units / per_line + 1).next_power_of_two() / 2);
        let processors = hardware.num_streaming_multiprocessors.unwrap_or(0) as usize;
        let roomy = SHARED_BYTES.min(hardware.max_shared_memory_size * 4 / 9);
        let exceeds =
            |lines: usize, bytes| lines * self.size > shared_values(properties, precision, bytes);
        while lines > 1 && exceeds(lines, usize::MAX)
            || lines > values(SECTOR_BYTES)
                && (exceeds(lines, roomy)
                    || lines * per_line > most_units
                    || lines * per_line > 64 && total / lines < processors)
        {
            lines /= 2;
        }
        self.lines = lines;
        let rounds = (lines * per_line).div_ceil(most_units);
        self.units = (lines * per_line).div_ceil(rounds).next_multiple_of(32);
    }

    /// Whether either port has marks.
    pub fn skips(&self) -> bool {
        [self.load, self.store].iter().any(|port| port.factors == FactorKind::Marks)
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
