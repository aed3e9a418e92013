//! Planning: checks a job, takes the cheapest recipe, and sorts the points.

use std::sync::{Arc, OnceLock};

use super::shape::broadcast;
use super::{CloudShape, Pipeline, Signature};
use crate::engine::{Cloud, Engine, Level, Load, Purpose, pick};
use crate::error::bounded;
use crate::recipe::{
    Boxes, FftStep, Gridding, MAX_CELLS, MAX_POINTS, Slopes, Type3Recipe, longest, padded_shape,
};
use crate::{Error, FftOptions, Options, Order, Result, Sign};

/// What to plan, apart from the points.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Job {
    /// Type 1, and so type 2.
    Modes {
        shape: Vec<usize>,
        options: Options,
    },
    /// Spreading, and so interpolation.
    Grid {
        shape: Vec<usize>,
        options: Options,
    },
    Type3 {
        options: Options,
    },
    Fft {
        shape: Vec<usize>,
        axes: Vec<usize>,
        options: FftOptions,
    },
    /// The product with a real spectrum, on the [`padded_shape`].
    Convolution {
        shape: Vec<usize>,
        order: Order,
        deterministic: bool,
    },
}

impl Job {
    /// The names of a job's point arrays, in order.
    pub const CLOUDS: [&str; 2] = ["points", "targets"];

    /// Checks the job and the shapes of its point arrays, which have `dims` axes if that is given.
    pub fn clouds(&self, shapes: &[&[usize]], mut dims: Option<usize>) -> Result<Vec<CloudShape>> {
        if let Self::Modes { shape, .. } | Self::Grid { shape, .. } = self {
            if !(1..=3).contains(&shape.len()) || shape.contains(&0) {
                return Err(Error::shape("grid", "1 to 3 axes, none empty", format!("{shape:?}")));
            }
            bounded("cells of the grid", shape, MAX_CELLS)?;
            dims = Some(shape.len());
        }
        let option = "unitary scaling";
        match self {
            Self::Grid { options, .. } if options.unitary => {
                Err(Error::Option { option, transform: "gridding" })
            }
            Self::Type3 { options } if options.unitary => {
                Err(Error::Option { option, transform: "type 3" })
            }
            _ => Ok(()),
        }?;
        let parse = |(shape, what): (&&[usize], &'static str)| {
            CloudShape::parse(what, shape, dims).inspect(|cloud| dims = Some(cloud.dims))
        };
        shapes.iter().zip(Job::CLOUDS).map(parse).collect()
    }

    fn is_deterministic(&self) -> bool {
        match self {
            Self::Modes { options, .. } | Self::Grid { options, .. } | Self::Type3 { options } => {
                options.deterministic
            }
            Self::Convolution { deterministic, .. } => *deterministic,
            Self::Fft { .. } => true,
        }
    }

    fn signature(&self, clouds: &[CloudShape]) -> Result<Signature> {
        let items = match clouds.iter().filter_map(|cloud| cloud.items).collect::<Vec<_>>()[..] {
            [points, targets] => Some(broadcast(points, targets).ok_or_else(|| {
                Error::shape(
                    "targets",
                    format!("{points} batch items, as the points have"),
                    targets,
                )
            })?),
            ref items => items.first().copied(),
        };
        for cloud in clouds {
            bounded("points in one plan", &[items.unwrap_or(1), cloud.count], MAX_POINTS)?;
        }
        let sides = match self {
            Self::Modes { shape, .. } | Self::Grid { shape, .. } => {
                [vec![clouds[0].count], shape.clone()]
            }
            Self::Type3 { .. } => [vec![clouds[0].count], vec![clouds[1].count]],
            Self::Fft { shape, .. } | Self::Convolution { shape, .. } => {
                [shape.clone(), shape.clone()]
            }
        };
        Ok(Signature { items, sides })
    }
}

/// The job for an FFT of an array of `shape`, unless it changes nothing. Axes before the first
/// transformed one are batch axes.
pub(crate) fn fft_vector(
    shape: &[usize],
    axes: &[usize],
    options: FftOptions,
) -> Result<Option<Job>> {
    let mut sorted = axes.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    if sorted.len() < axes.len() || sorted.last().is_some_and(|&axis| axis >= shape.len()) {
        let expected = format!("distinct axes below {}", shape.len());
        return Err(Error::shape("axes", expected, format!("{axes:?}")));
    }
    sorted.retain(|&axis| shape[axis] != 1);
    let Some(&first) = sorted.first().filter(|_| !shape.contains(&0)) else { return Ok(None) };
    bounded("values from the first transformed axis on", &shape[first..], MAX_CELLS)?;
    let axes = sorted.iter().map(|axis| axis - first).collect();
    Ok(Some(Job::Fft { shape: shape[first..].to_vec(), axes, options }))
}

/// What a pipeline keeps when its points change.
pub(super) struct Tables<E: Engine> {
    pub ffts: Vec<PlannedFft<E>>,
    /// One for each point array.
    tilings: Vec<E::Tiling>,
    pub placement: Placement<E>,
    pub deterministic: bool,
    /// The nanoseconds that a vector is expected to take.
    cost: f64,
    /// Once tracked points have come: the tables that give their gradient from one FFT, if any do
    /// and save time.
    for_slopes: OnceLock<Option<Arc<Self>>>,
}

pub(super) struct PlannedFft<E: Engine> {
    pub step: FftStep,
    plain: E::Fft,
    moment: OnceLock<E::Fft>,
}

impl<E: Engine> PlannedFft<E> {
    /// With `moment`, each mode is also multiplied by its frequency along this axis.
    pub fn get(&self, engine: &E, moment: bool) -> &E::Fft {
        if !moment {
            return &self.plain;
        }
        self.moment.get_or_init(|| {
            let mut step = self.step.clone();
            step.sides[1].moment = true;
            engine.prepare_fft(&step).expect("a step of this size has been prepared")
        })
    }
}

pub(super) enum Placement<E: Engine> {
    None,
    Periodic(E::Frames, Gridding),
    Type3(Type3Recipe),
}

/// One way to do a job: a gridding for each point array, and the FFT steps.
struct Candidate {
    griddings: Vec<Gridding>,
    steps: Vec<FftStep>,
}

impl<E: Engine> Tables<E> {
    /// The tables of the candidate that the engine expects to be fastest.
    fn cheapest(engine: &E, job: &Job, candidates: Vec<Candidate>, loads: &[Load]) -> Result<Self> {
        let mut refusal = None;
        let mut choices = Vec::new();
        for candidate in candidates {
            let fits = |gridding: &Gridding| {
                engine.check_buffer("values in the working grid", &[gridding.cells()?])
            };
            if let Err(error) = candidate.griddings.iter().try_for_each(|it| fits(it).map(drop)) {
                refusal.get_or_insert(error);
                continue;
            }
            let tile = |(gridding, &load)| engine.tiling(gridding, load);
            let tiled: Option<(Vec<_>, Vec<_>)> =
                candidate.griddings.iter().zip(loads).map(tile).collect();
            let Some((tilings, costs)) = tiled else { continue };
            let cost = candidate.steps.iter().map(|step| engine.fft_cost(step)).chain(costs).sum();
            choices.push(((candidate, tilings), cost));
        }
        let Some(((Candidate { griddings, steps }, tilings), cost)) = pick(Level::Grid, choices)
        else {
            let message = "its shared memory cannot hold a window for this tolerance; loosen it";
            return Err(refusal.unwrap_or(Error::Failed(message.into())));
        };
        let prepare = |step| {
            Ok(PlannedFft { plain: engine.prepare_fft(&step)?, step, moment: OnceLock::new() })
        };
        let placement = match (job, &griddings[..]) {
            (Job::Type3 { .. }, [sources, targets]) => {
                let lengths = steps.iter().map(|step| step.length).collect();
                Placement::Type3(Type3Recipe {
                    sources: sources.clone(),
                    targets: targets.clone(),
                    lengths,
                })
            }
            (_, [gridding]) => Placement::Periodic(
                engine.frames(gridding.periodic_frames(if loads[0].slopes {
                    Slopes::WIDER
                } else {
                    0
                })),
                gridding.clone(),
            ),
            _ => Placement::None,
        };
        Ok(Self {
            ffts: steps.into_iter().map(prepare).collect::<Result<_>>()?,
            tilings,
            placement,
            deterministic: job.is_deterministic(),
            cost,
            for_slopes: OnceLock::new(),
        })
    }

    /// `boxes` are those of a type 3's sources and targets.
    fn new(
        engine: &E,
        job: &Job,
        clouds: &[CloudShape],
        boxes: &[Boxes],
        slopes: bool,
    ) -> Result<Self> {
        let arithmetic = engine.arithmetic();
        // So that counts which vary a little lead to the same kernels.
        let rounded = |cloud: &CloudShape| {
            ((2.0 * (cloud.count as f64).log2()).round() / 2.0).exp2() as usize
        };
        let count = clouds.iter().map(rounded).min().unwrap_or(0);
        let deterministic = job.is_deterministic();
        let candidates = match job {
            Job::Modes { shape, options } => {
                let tolerance = arithmetic.tolerance(options.tolerance, longest(shape))?;
                let Options { sign, order, unitary, .. } = *options;
                let candidate = |gridding: Gridding| {
                    let (window, options) =
                        (Some(gridding.window), FftOptions { sign, order, unitary });
                    let mut steps = FftStep::to_modes(&gridding.grid, shape, window, options);
                    if E::NESTS {
                        FftStep::nest(&mut steps);
                    }
                    Candidate { griddings: vec![gridding], steps }
                };
                let griddings = Gridding::for_modes(shape, count, tolerance, arithmetic);
                griddings.into_iter().map(candidate).collect()
            }
            Job::Grid { shape, options } => {
                let griddings = vec![Gridding::on_grid(shape, options.tolerance, arithmetic)?];
                vec![Candidate { griddings, steps: Vec::new() }]
            }
            Job::Type3 { options } => {
                let modes = boxes[0].modes(&boxes[1]);
                let needed: f64 = modes.iter().map(|modes| modes.max(1.0)).product();
                if needed > MAX_CELLS as f64 {
                    let what = "cells for the extents of points and targets";
                    return Err(Error::TooLarge { what, needed, limit: MAX_CELLS as u64 });
                }
                let tolerance = arithmetic
                    .tolerance(options.tolerance, modes.into_iter().fold(0.0, f64::max))?;
                let candidate = |recipe: Type3Recipe| Candidate {
                    steps: recipe.steps(options.sign),
                    griddings: vec![recipe.sources, recipe.targets],
                };
                let recipes =
                    Type3Recipe::candidates(&boxes[0], &boxes[1], count, tolerance, arithmetic);
                recipes.into_iter().map(candidate).collect()
            }
            Job::Fft { shape, axes, options } => {
                let steps =
                    axes.iter().map(|&axis| FftStep::along(shape, axis, *options)).collect();
                vec![Candidate { griddings: Vec::new(), steps }]
            }
            Job::Convolution { shape, order, .. } => {
                let (padded, options) =
                    (padded_shape(shape), FftOptions::new().sign(Sign::Plus).order(*order));
                bounded("cells of the padded grid", &padded, MAX_CELLS)?;
                engine.check_buffer("values in the padded grid", &padded)?;
                let mut steps = FftStep::to_modes(&padded, shape, None, options);
                // It takes its lines there and back.
                steps[0].in_place = E::NESTS && shape.len() > 1;
                vec![Candidate { griddings: Vec::new(), steps }]
            }
        };
        let purposes: &[Purpose] = match job {
            Job::Type3 { .. } => &[Purpose::Sources, Purpose::Targets],
            Job::Modes { .. } => &[Purpose::Modes],
            _ => &[Purpose::Grid],
        };
        let load =
            |(cloud, &purpose)| Load { count: rounded(cloud), purpose, deterministic, slopes };
        Self::cheapest(
            engine,
            job,
            candidates,
            &Vec::from_iter(clouds.iter().zip(purposes).map(load)),
        )
    }

    fn suits(&self, boxes: &[Boxes]) -> bool {
        match &self.placement {
            Placement::Type3(recipe) => recipe.suits(&boxes[0], &boxes[1]),
            _ => true,
        }
    }
}

impl<E: Engine> Pipeline<E> {
    /// Plans `job` for point arrays that [`Job::clouds`] has checked. A `previous` pipeline of the
    /// same job lends its tables where they suit.
    pub fn new(
        engine: E,
        job: &Job,
        shapes: &[CloudShape],
        coordinates: &[&E::Coordinates],
        previous: Option<&Self>,
    ) -> Result<Self> {
        let signature = job.signature(shapes)?;
        let sets = signature.sets();
        let mut pipeline =
            Self { engine, signature, tables: None, sources: None, targets: None, sloped: None };
        let engine = &pipeline.engine;
        let cloud = |(shape, coordinates): (&CloudShape, _)| Cloud {
            coordinates,
            sets: shape.sets(),
            count: shape.count,
            dims: shape.dims,
        };
        let clouds: Vec<_> = shapes.iter().zip(coordinates.iter().copied()).map(cloud).collect();
        clouds
            .iter()
            .zip(Job::CLOUDS)
            .try_for_each(|(cloud, what)| engine.check_finite(what, cloud))?;
        if let Job::Modes { options, .. } | Job::Grid { options, .. } | Job::Type3 { options } = job
        {
            engine.arithmetic().tolerance(options.tolerance, 1.0)?;
        }
        if sets * pipeline.signature.len(0) == 0 || pipeline.signature.len(1) == 0 {
            return Ok(pipeline);
        }

        let bound = |cloud: &Cloud<'_, _>| Ok(Boxes::new(&engine.extents(cloud)?, cloud.dims));
        let boxes: Vec<_> = match job {
            Job::Type3 { .. } => clouds.iter().map(bound).collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        let tables = match previous.and_then(|previous| previous.tables.clone()) {
            Some(tables) if tables.suits(&boxes) => tables,
            _ => Arc::new(Tables::new(engine, job, shapes, &boxes, false)?),
        };
        if E::READS_SLOPES && matches!(job, Job::Modes { .. }) && shapes[0].tracked {
            pipeline.sloped = pipeline.for_slopes(job, shapes, &clouds[0], &tables).map(Box::new);
        }
        let sort = |index: usize, frames: &E::Frames, weights| {
            engine.sort(&tables.tilings[index], &clouds[index], sets, frames, weights).map(Some)
        };
        match (&tables.placement, job) {
            (Placement::Periodic(frames, _), _) => pipeline.sources = sort(0, frames, None)?,
            (Placement::Type3(recipe), Job::Type3 { options }) => {
                let [sources, targets] =
                    recipe.placements(&boxes[0], &boxes[1], sets, options.sign);
                pipeline.sources = sort(0, &engine.frames(sources.0), Some(sources.1))?;
                pipeline.targets = sort(1, &engine.frames(targets.0), Some(targets.1))?;
            }
            _ => {}
        }
        pipeline.tables = Some(tables);
        Ok(pipeline)
    }

    /// The same points, sorted for a grid from which all their slopes can be read. With none, each
    /// axis takes its own type 2.
    fn for_slopes(
        &self,
        job: &Job,
        shapes: &[CloudShape],
        cloud: &Cloud<'_, E::Coordinates>,
        own: &Tables<E>,
    ) -> Option<Self> {
        let Self { engine, signature, .. } = self;
        let saves_time = |tables: &Tables<E>| tables.cost < own.cost * cloud.dims as f64;
        let plan =
            || Tables::new(engine, job, shapes, &[], true).ok().filter(saves_time).map(Arc::new);
        let tables = own.for_slopes.get_or_init(plan).clone()?;
        let Placement::Periodic(frames, _) = &tables.placement else { return None };
        let sources =
            engine.sort(&tables.tilings[0], cloud, signature.sets(), frames, None).ok()?;
        Some(Self {
            engine: engine.clone(),
            signature: signature.clone(),
            tables: Some(tables),
            sources: Some(sources),
            targets: None,
            sloped: None,
        })
    }
}
