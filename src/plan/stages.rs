//! The stages of one call, and the walk of a batch through them.

use std::borrow::{Borrow, BorrowMut};

use super::build::{PlannedFft, Tables};
use super::slabs::slabs;
use super::{Call, Pipeline};
use crate::engine::{At, Direction, Engine, Fused, Maps, Slab};

pub(super) enum Stage<'a, E: Engine> {
    Spread(&'a E::Points, Direction),
    Fft(&'a E::Fft, Direction),
    GridFft(&'a E::Fft, &'a E::Points, Direction),
    FusedFft(&'a E::Fft, [usize; 2], Fused<'a, E>),
    Interpolate(&'a E::Points, Direction, Option<usize>),
    Combine(Option<&'a E::Fft>, &'a Maps<'a, E::Values>, usize),
}

impl<E: Engine> Stage<'_, E> {
    /// `first` is the index of the slab's first vector in the batch.
    pub fn run(
        &self,
        engine: &E,
        first: usize,
        slab: Slab,
        from: At<&E::Values>,
        to: At<&mut E::Values>,
    ) {
        let vectors = first..first + slab.vectors();
        match *self {
            Self::Spread(points, direction) => engine.spread(points, slab, direction, from, to),
            Self::Fft(fft, direction) => engine.fft(fft, slab.vectors(), direction, from, to),
            Self::GridFft(fft, points, direction) => {
                engine.grid_fft(fft, points, slab, direction, from, to)
            }
            Self::FusedFft(fft, sizes, ref fused) => {
                engine.fused_fft(fft, sizes, vectors, fused, from, to)
            }
            Self::Interpolate(points, direction, slope) => {
                engine.interpolate(points, slab, direction, slope, from, to)
            }
            Self::Combine(fft, maps, cells) => {
                engine.combine(fft, maps, vectors, cells, from.values, to)
            }
        }
    }

    /// How many values it may hold for each vector, besides its input and output.
    fn scratch(&self, engine: &E) -> usize {
        match self {
            Self::Spread(points, _) => engine.spread_scratch(points),
            Self::FusedFft(_, [grid, _], _) => *grid,
            _ => 0,
        }
    }
}

impl<E: Engine> Pipeline<E> {
    /// At most how many values the grids of a slab have, in a batch of `vectors`.
    #[cfg(feature = "gpu")]
    pub fn grids_len(&self, vectors: usize) -> usize {
        let first = self.tables.as_ref().and_then(|tables| tables.ffts.first());
        let Some(fft) = first.filter(|_| self.sources.is_some()) else { return 0 };
        let (sets, cells) = (self.signature.sets(), fft.step.sizes()[0]);
        let mut slabs = slabs(sets, vectors / sets, self.engine.slab_len() / cells);
        slabs.next().map_or(0, |(_, slab)| slab.vectors() * cells)
    }

    /// Takes each slab through all stages but the last, then calls
    /// `finish(last stage, first vector, slab, that stage's input)`.
    pub(super) fn run_until_last(
        &self,
        call: Call,
        vectors: usize,
        fused: &Fused<'_, E>,
        input: &E::Values,
        mut finish: impl FnMut(&Stage<'_, E>, usize, Slab, At<&E::Values>),
    ) {
        let (engine, sets) = (&self.engine, self.signature.sets());
        let Some(tables) = &self.tables else { return };
        let stages = self.stages(tables, call, fused);
        let [earlier @ .., (last, _)] = &stages[..] else { return };
        let input_len = self.signature.len(call.sides()[0]);
        let widths = stages.iter().map(|(stage, len)| stage.scratch(engine).max(len.unwrap_or(0)));
        let widest = widths.fold(input_len, usize::max);
        let coils = match &stages[0].0 {
            Stage::FusedFft(.., Fused { maps: Some(maps), .. }) => maps.coils,
            _ => 1,
        };

        for (first, slab) in slabs(sets, vectors / sets, engine.slab_len() / widest) {
            let mut previous: Option<E::Buffer> = None;
            let input = At { values: input, start: first / coils * input_len };
            for (stage, len) in earlier {
                let mut next = match len {
                    Some(len) => engine.allocate(slab.vectors() * len),
                    None => previous.take().expect("no first stage is in place"),
                };
                let from = previous.as_ref().map_or(input, |buffer| At::start_of(buffer.borrow()));
                stage.run(engine, first, slab, from, At::start_of(next.borrow_mut()));
                previous = Some(next);
            }
            finish(
                last,
                first,
                slab,
                previous.as_ref().map_or(input, |buffer| At::start_of(buffer.borrow())),
            );
        }
    }

    /// The stages in order, each with the length of the vectors that it writes, unless it is in place.
    fn stages<'a>(
        &'a self,
        tables: &'a Tables<E>,
        call: Call,
        fused: &Fused<'a, E>,
    ) -> Vec<(Stage<'a, E>, Option<usize>)> {
        let (ffts, direction) = (&tables.ffts, call.direction);
        let output_len = self.signature.len(call.sides()[1]);
        let table =
            |fft: &'a PlannedFft<E>| fft.get(&self.engine, call.slope == Some(fft.step.axis));
        let plain = |fft: &'a PlannedFft<E>, direction| match (&self.sources, &self.targets) {
            (Some(points), None) if fft.step.axis > 0 && fft.step.axis + 1 == ffts.len() => {
                Stage::GridFft(table(fft), points, direction)
            }
            _ => Stage::Fft(table(fft), direction),
        };
        let room =
            |fft: &PlannedFft<E>, side: usize| (!fft.step.in_place).then(|| fft.step.rooms()[side]);
        let to_grid = |(index, fft): (usize, &'a PlannedFft<E>)| {
            let maps = fused.maps.filter(|_| index + 1 == ffts.len());
            match (maps, fused.spectrum.filter(|_| index == 0)) {
                (None, None) => (plain(fft, Direction::Adjoint), room(fft, 0)),
                (maps, spectrum) => {
                    let stage =
                        Stage::FusedFft(table(fft), fft.step.sizes(), Fused { maps, spectrum });
                    (stage, room(fft, usize::from(spectrum.is_some())))
                }
            }
        };
        let to_grid = ffts.iter().enumerate().rev().map(to_grid);
        let from_grid = |fft| (plain(fft, Direction::Forward), room(fft, 1));
        let from_grid = ffts.iter().map(from_grid);
        let combined = |mut stages: Vec<_>| {
            if let Some(maps) = fused.maps {
                let fuses = self.engine.combines_in_fft() && !tables.deterministic;
                let fft = match stages.pop_if(|(last, _)| fuses && matches!(last, Stage::Fft(..))) {
                    Some((Stage::Fft(fft, _), _)) => Some(fft),
                    _ => None,
                };
                stages.push((Stage::Combine(fft, maps, output_len), Some(output_len)));
            }
            stages
        };
        if fused.spectrum.is_some() {
            return combined(to_grid.chain(from_grid.skip(1)).collect());
        }

        let slope = call.slope.filter(|_| ffts.is_empty());
        let spread = |points: &'a Option<E::Points>, grid: Option<usize>| {
            Some((Stage::Spread(points.as_ref()?, direction), grid.or(Some(output_len))))
        };
        let interpolate = |points: &'a Option<E::Points>| {
            Some((Stage::Interpolate(points.as_ref()?, direction, slope), Some(output_len)))
        };
        match direction {
            Direction::Forward => {
                let spread = spread(&self.sources, ffts.first().map(|fft| fft.step.sizes()[0]));
                combined(
                    spread.into_iter().chain(from_grid).chain(interpolate(&self.targets)).collect(),
                )
            }
            Direction::Adjoint => {
                let spread = spread(&self.targets, ffts.last().map(|fft| fft.step.sizes()[1]));
                spread.into_iter().chain(to_grid).chain(interpolate(&self.sources)).collect()
            }
        }
    }
}
