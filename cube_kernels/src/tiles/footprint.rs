//! From a sorted point's words to the cells that its window covers, and its taps.

use cubecl::prelude::*;

use super::work::{Job, Work};
use crate::real::{Real, constant, polynomial};

/// The coordinates of a unit's next point, which it loads while it works on another.
#[derive(CubeType)]
pub(super) struct Upcoming {
    words: Array<u32>,
    total: usize,
    #[cube(comptime)]
    job: Job,
}

#[cube]
impl Upcoming {
    pub fn first(work: &Work, sorted: &[u32], #[comptime] job: Job) -> Upcoming {
        let words = Array::<u32>::new(comptime![job.tiling.packing().words()]);
        let mut upcoming = Upcoming { words, total: work.total(), job };
        upcoming.request(work, sorted, work.start + UNIT_POS as usize);
        upcoming
    }

    fn request(&mut self, work: &Work, sorted: &[u32], slot: usize) {
        if slot < work.end {
            #[unroll]
            for word in 0..comptime![self.job.tiling.packing().words()] {
                self.words[word] = sorted[word * self.total + slot];
            }
        }
    }

    /// The point at `slot`, which is the unit's next.
    pub fn take(&mut self, work: &Work, sorted: &[u32], slot: usize) -> Point {
        let mut words = Sequence::new();
        #[unroll]
        for word in 0..comptime![self.job.tiling.packing().words()] {
            words.push(self.words[word]);
        }
        self.request(work, sorted, slot + comptime![self.job.tiling.units]);
        Point { words }
    }
}

#[derive(CubeType)]
pub(super) struct Point {
    words: Sequence<u32>,
}

#[cube]
impl Point {
    pub fn tag(&self) -> u32 {
        self.words[0]
    }

    pub fn taps<F: Real>(
        &self,
        #[comptime] axis: usize,
        #[comptime] job: Job,
    ) -> (usize, Array<F>) {
        let (first, second) = comptime![job.words_of(axis)];
        taps_at::<F>(self.words[first], self.words[second], axis, job)
    }

    pub fn footprint<F: Real>(&self, #[comptime] job: Job) -> Footprint<F> {
        let (first0, outer) = self.taps::<F>(0usize, comptime![job.clone()]);
        let (first1, middle) = self.taps::<F>(1usize, comptime![job.clone()]);
        let (first2, inner) = self.taps::<F>(2usize, comptime![job.clone()]);
        let padded = comptime![job.tiling.padded()];
        let cell = (first0 * comptime![padded[1]] + first1) * comptime![padded[2]] + first2;
        Footprint::<F> { cell, outer, middle, inner }
    }
}

/// The cells that a point's window covers, and its taps along each axis.
#[derive(CubeType)]
pub(super) struct Footprint<F: Real> {
    /// The first cell, within the padded tile.
    pub cell: usize,
    pub outer: Array<F>,
    pub middle: Array<F>,
    pub inner: Array<F>,
}

#[cube]
pub(super) fn taps<F: Real>(
    sorted: &[u32],
    slot: usize,
    total: usize,
    #[comptime] axis: usize,
    #[comptime] job: Job,
) -> (usize, Array<F>) {
    let (first, second) = comptime![job.words_of(axis)];
    taps_at::<F>(sorted[first * total + slot], sorted[second * total + slot], axis, job)
}

/// The first cell and the taps along `axis`, of a point with these words for it.
#[cube]
fn taps_at<F: Real>(
    word: u32,
    second: u32,
    #[comptime] axis: usize,
    #[comptime] job: Job,
) -> (usize, Array<F>) {
    let dims = comptime![job.tiling.dims];
    let width = comptime![job.tiling.reach(axis)];
    let mut taps = Array::<F>::new(width);
    let mut first = 0usize;
    if comptime![axis + dims < 3] {
        taps[0] = F::new(1.0f32);
    } else {
        let bits = comptime![job.tiling.packing().cell_bits(axis)];
        first += (word >> (32 - bits)) as usize;

        let coarse = F::cast_from(i32::reinterpret((word << bits) ^ 0x8000_0000));
        let fine = if comptime![job.tiling.precision.words() == 2] {
            let unit = constant::<F>(comptime![0.5f64.powi(63 - bits as i32)]);
            F::cast_from(second) * unit
        } else {
            // The middle of the bits that were dropped.
            constant::<F>(comptime![0.5f64.powi(32 - bits as i32)])
        };
        let offset = fma(coarse, constant::<F>(comptime![0.5f64.powi(31)]), fine);
        let slope = comptime![job.slope == Some(axis + dims - 3)];
        #[unroll]
        for tap in 0..comptime![width.div_ceil(2)] {
            let halves = comptime![job.tiling.halves(tap, slope)];
            let even = polynomial::<F>(offset * offset, comptime![halves[0].clone()]);
            if comptime![2 * tap + 1 == width && !slope] {
                taps[tap] = even;
            } else {
                let odd = polynomial::<F>(offset * offset, comptime![halves[1].clone()]);
                let mirrored = fma(-offset, odd, even);
                taps[comptime![width - 1 - tap]] = if slope { -mirrored } else { mirrored };
                taps[tap] = fma(offset, odd, even);
            }
        }
    }
    (first, taps)
}
