//! Every transform, written once over an [`Engine`].
//!
//! A transform is up to three stages: spread from points, FFT along each axis, interpolate at
//! points. Type 1 has the first two, type 3 all three, gridding only the first, and the uniform FFT
//! only the second. The adjoint runs the same stages backwards, so type 2 needs no plan of its own.

mod build;
mod shape;
#[cfg(feature = "gpu")]
mod slopes;

use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;

pub(crate) use build::{Job, fft_vector};
pub(crate) use shape::{CloudShape, Signature};

use crate::Result;
use crate::engine::{At, Direction, Engine, Slab};
use build::{PlannedFft, Tables};

/// One call of a [`Pipeline`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub direction: Direction,
    /// For the adjoint of type 1 or of spreading: the axis along which to differentiate at the
    /// points. Type 2 multiplies each mode by its frequency, and interpolation gives the slope per
    /// cell.
    pub slope: Option<usize>,
}

impl From<Direction> for Call {
    fn from(direction: Direction) -> Self {
        Self { direction, slope: None }
    }
}

impl Call {
    /// Which of a [`Signature`]'s sides are the input and the output.
    pub fn sides(self) -> [usize; 2] {
        match self.direction {
            Direction::Forward => [0, 1],
            Direction::Adjoint => [1, 0],
        }
    }
}

/// A planned transform.
pub(crate) struct Pipeline<E: Engine> {
    engine: E,
    signature: Signature,
    /// None if there is nothing to sum.
    tables: Option<Arc<Tables<E>>>,
    sources: Option<E::Points>,
    targets: Option<E::Points>,
}

enum Stage<'a, E: Engine> {
    Spread(&'a E::Points),
    Fft(&'a E::Fft),
    Interpolate(&'a E::Points, Option<usize>),
}

impl<E: Engine> Pipeline<E> {
    pub fn engine(&self) -> &E {
        &self.engine
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// How many values the output of `vectors` vectors has, if one buffer can hold them.
    pub fn output_len(&self, call: Call, vectors: usize) -> Result<usize> {
        let len = self.signature.len(call.sides()[1]);
        self.engine.check_buffer("values in the output", &[vectors, len])
    }

    /// Transforms `vectors` vectors, of which each point set has an equal, consecutive share.
    pub fn run(&self, call: Call, vectors: usize, input: &E::Values, output: &mut E::Values) {
        let output_len = self.signature.len(call.sides()[1]);
        if self.tables.is_none() {
            return self.engine.clear(output, vectors * output_len);
        }
        self.run_until_last(call, vectors, input, |stage, first, slab, from| {
            let to = At { values: &mut *output, start: first * output_len };
            self.run_stage(stage, call.direction, slab, from, to);
        });
    }

    /// Takes each slab through all stages but the last, then calls
    /// `finish(last stage, first vector, slab, that stage's input)`.
    fn run_until_last(
        &self,
        call: Call,
        vectors: usize,
        input: &E::Values,
        mut finish: impl FnMut(&Stage<'_, E>, usize, Slab, At<&E::Values>),
    ) {
        let (engine, sets) = (&self.engine, self.signature.sets());
        let [input_len, output_len] = call.sides().map(|side| self.signature.len(side));
        let Some(tables) = &self.tables else { return };
        let stages = self.stages(tables, call, output_len);
        let scratch = |(stage, len): &(Stage<'_, E>, usize)| match stage {
            Stage::Spread(points) => engine.spread_scratch(points).max(*len),
            _ => *len,
        };
        let widest = stages.iter().map(scratch).fold(input_len, usize::max);

        for (first, slab) in slabs(sets, vectors / sets, engine.slab_len() / widest) {
            let mut previous: Option<E::Buffer> = None;
            for (index, (stage, len)) in stages.iter().enumerate() {
                let from = match &previous {
                    Some(buffer) => At { values: buffer.borrow(), start: 0 },
                    None => At { values: input, start: first * input_len },
                };
                if index + 1 == stages.len() {
                    finish(stage, first, slab, from);
                } else {
                    let mut next = engine.allocate(slab.vectors() * len);
                    self.run_stage(
                        stage,
                        call.direction,
                        slab,
                        from,
                        At { values: next.borrow_mut(), start: 0 },
                    );
                    previous = Some(next);
                }
            }
        }
    }

    fn run_stage(
        &self,
        stage: &Stage<'_, E>,
        direction: Direction,
        slab: Slab,
        from: At<&E::Values>,
        to: At<&mut E::Values>,
    ) {
        match *stage {
            Stage::Spread(points) => self.engine.spread(points, slab, direction, from, to),
            Stage::Fft(fft) => self.engine.fft(fft, slab.vectors(), direction, from, to),
            Stage::Interpolate(points, slope) => {
                self.engine.interpolate(points, slab, direction, slope, from, to)
            }
        }
    }

    /// The stages in order, each with the length of the vectors that it writes.
    fn stages<'a>(
        &'a self,
        tables: &'a Tables<E>,
        call: Call,
        output_len: usize,
    ) -> Vec<(Stage<'a, E>, usize)> {
        let mut ends = [self.sources.as_ref(), self.targets.as_ref()];
        let fft = |fft: &'a PlannedFft<E>| {
            (fft.get(&self.engine, call.slope == Some(fft.step.axis)), fft.step.sizes())
        };
        let mut ffts: Vec<_> = tables.ffts.iter().map(fft).collect();
        let slope = call.slope.filter(|_| ffts.is_empty());
        if call.direction == Direction::Adjoint {
            ends.reverse();
            ffts.reverse();
            ffts.iter_mut().for_each(|(_, sizes)| sizes.reverse());
        }
        let grid_len = ffts.first().map_or(output_len, |(_, sizes)| sizes[0]);
        let spread = ends[0].map(|points| (Stage::Spread(points), grid_len));
        let ffts = ffts.into_iter().map(|(fft, sizes)| (Stage::Fft(fft), sizes[1]));
        let interpolate = ends[1].map(|points| (Stage::Interpolate(points, slope), output_len));
        spread.into_iter().chain(ffts).chain(interpolate).collect()
    }
}

/// Cuts a batch into even slabs of at most `room` vectors, or one. Each is whole sets or a part of
/// one set, and comes with the index of its first vector.
fn slabs(sets: usize, stack: usize, room: usize) -> impl Iterator<Item = (usize, Slab)> {
    let even =
        |total: usize, most: usize| total.div_ceil(total.div_ceil(most.max(1)).max(1)).max(1);
    // Vectors share work in twos and fours, so an odd slab would waste some.
    let room = if room < stack && room > 4 { room / 4 * 4 } else { room };
    let stack_step = even(stack, room).next_multiple_of(4).min(room.max(1));
    let set_step = even(sets, room / stack.max(1));
    (0..sets).step_by(set_step).flat_map(move |first_set| {
        (0..stack).step_by(stack_step).map(move |first| {
            let slab = Slab {
                first_set,
                sets: set_step.min(sets - first_set),
                stack: stack_step.min(stack - first),
            };
            (first_set * stack + first, slab)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_cover_a_batch_in_order_and_within_their_room() {
        for (sets, stack, room) in (0..6 * 14 * 40).map(|case| (case % 6, case / 6 % 14, case / 84))
        {
            let mut next = 0;
            for (first, slab) in slabs(sets, stack, room) {
                assert_eq!((first, slab.first_set), (next, next / stack));
                assert!(slab.vectors() <= room.max(1) && (slab.sets == 1 || slab.stack == stack));
                next += slab.vectors();
            }
            assert_eq!(next, sets * stack);
        }
    }
}
