//! A unit's values, which spreading needs twice: for their scale, and then to add them. The first
//! few stay in registers, as gathering them is a large part of the work.

use cubecl::prelude::*;

use super::scale::Magnitudes;
use super::work::{Job, Work, weighted};
use crate::complex::{Cx, Pair};
use crate::real::Real;

#[derive(CubeType)]
pub(super) struct Queue<F: Real> {
    /// By round, then by vector.
    held: Array<Pair<F>>,
    tags: Array<u32>,
    #[cube(comptime)]
    job: Job,
}

#[cube]
fn slot_of(work: &Work, #[comptime] round: usize, #[comptime] units: usize) -> usize {
    work.start + UNIT_POS as usize + comptime![round * units]
}

#[cube]
impl<F: Real> Queue<F> {
    /// Starts every load before it waits for any.
    pub fn request(
        work: &Work,
        sorted: &[u32],
        values: &[Pair<F>],
        #[comptime] job: Job,
    ) -> Queue<F> {
        let (vectors, units) = comptime![(job.tiling.vectors, job.tiling.units)];
        let mut held = Array::<Pair<F>>::new(comptime![job.held * vectors]);
        let mut tags = Array::<u32>::new(job.held);
        #[unroll]
        for round in 0..job.held {
            tags[round] = 0u32;
            if slot_of(work, round, units) < work.end {
                tags[round] = sorted[slot_of(work, round, units)];
            }
        }
        #[unroll]
        for round in 0..job.held {
            #[unroll]
            for vector in 0..vectors {
                held[round * vectors + vector] = Pair::<F>::new(F::new(0.0f32));
                if slot_of(work, round, units) < work.end {
                    held[round * vectors + vector] =
                        values[work.value_address(tags[round], vector)];
                }
            }
        }
        Queue::<F> { held, tags, job }
    }

    /// Weighs the values, and adds all of the unit's to `magnitudes`.
    pub fn measure(
        &mut self,
        work: &Work,
        sorted: &[u32],
        weights: &[Pair<F>],
        values: &[Pair<F>],
        magnitudes: &mut Magnitudes<F>,
    ) {
        let job = comptime![self.job.clone()];
        let (vectors, units) = comptime![(job.tiling.vectors, job.tiling.units)];
        #[unroll]
        for round in 0..job.held {
            let slot = slot_of(work, round, units);
            if slot < work.end {
                #[unroll]
                for vector in 0..vectors {
                    let value = Cx::<F>::load(self.held[round * vectors + vector]);
                    let value = weighted::<F>(
                        value,
                        weights,
                        slot,
                        self.tags[round],
                        comptime![job.clone()],
                    );
                    self.held[round * vectors + vector] = value.pair();
                    magnitudes.add(vector, value);
                }
            }
        }
        for slot in range_stepped(slot_of(work, job.held, units), work.end, units) {
            let gathered = gather::<F>(work, sorted, weights, values, slot, comptime![job.clone()]);
            #[unroll]
            for vector in 0..vectors {
                magnitudes.add(vector, gathered[vector]);
            }
        }
    }

    /// Each vector's weighted value at `slot`, which is the unit's next.
    pub fn take(
        &mut self,
        work: &Work,
        sorted: &[u32],
        weights: &[Pair<F>],
        values: &[Pair<F>],
        slot: usize,
    ) -> Sequence<Cx<F>> {
        let job = comptime![self.job.clone()];
        let vectors = comptime![job.tiling.vectors];
        if slot >= slot_of(work, job.held, job.tiling.units) {
            let gathered = gather::<F>(work, sorted, weights, values, slot, comptime![job.clone()]);
            #[unroll]
            for vector in 0..vectors {
                self.held[vector] = gathered[vector].pair();
            }
        }
        let mut next = Sequence::new();
        #[unroll]
        for vector in 0..vectors {
            next.push(Cx::<F>::load(self.held[vector]));
        }
        // Registers cannot be indexed, so they move up.
        #[unroll]
        for at in vectors..comptime![job.held * vectors] {
            self.held[comptime![at - vectors]] = self.held[at];
        }
        next
    }
}

#[cube]
pub(super) fn gather<F: Real>(
    work: &Work,
    sorted: &[u32],
    weights: &[Pair<F>],
    values: &[Pair<F>],
    slot: usize,
    #[comptime] job: Job,
) -> Sequence<Cx<F>> {
    let tag = sorted[slot];
    let mut gathered = Sequence::new();
    #[unroll]
    for vector in 0..job.tiling.vectors {
        let value = Cx::<F>::load(values[work.value_address(tag, vector)]);
        gathered.push(weighted::<F>(value, weights, slot, tag, comptime![job.clone()]));
    }
    gathered
}
