//! The transforms on Burn tensors, whose ranks are types.

#[path = "../common/device.rs"]
mod device;

use anyhow::{Context, Result, anyhow, bail, ensure};
use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{Device, Tensor, TensorData};
use clap::ValueEnum;
use cube_nufft::burn::{Gridder, Operator, Plan, Radon, Spect, Type3Plan, fft};
use cube_nufft::io::Array;
use cube_nufft::tomography::Filter;

use crate::arguments::Kind;
use crate::job::{Framework, Job};

/// Evaluates `$body` with `$name` as `$tensor`, typed by its rank `$rank`, which must be listed.
macro_rules! ranked {
    ($what:expr, $name:ident = $tensor:expr, $rank:ident in [$($ranks:literal),+] => $body:expr) => {{
        let tensor: DispatchTensor = $tensor;
        match tensor.rank() {
            $($ranks => {
                const $rank: usize = $ranks;
                let $name = Tensor::<$rank>::from_dispatch(tensor);
                $body
            })+
            _ => bail!("`{}`: expected a number of axes in {:?}, got {:?}", $what, [$($ranks),+], &tensor.shape()[..]),
        }
    }};
}

pub struct Burn(Device);

impl Burn {
    pub fn open(name: &str) -> Result<Self> {
        let backend =
            device::Backend::from_str(name, false).map_err(|error| anyhow!("--device: {error}"))?;
        backend.device().map(Self)
    }
}

pub enum Planned {
    Nothing,
    /// With the grid's number of axes.
    Modes(Plan, usize),
    Gridder(Gridder, usize),
    Normal(Plan, Operator),
    Type3(Type3Plan),
    Radon(Box<Radon>),
    Spect(Box<Spect>),
}

fn flat(tensor: DispatchTensor) -> Tensor<1> {
    let len = tensor.shape().num_elements();
    Tensor::from_dispatch(Dispatch::float_reshape(tensor, [len].into()))
}

fn modes(job: &Job<'_, Burn>, points: DispatchTensor, previous: Option<&Planned>) -> Result<Plan> {
    Ok(ranked!("points", points = points, P in [2, 3] => match previous {
        Some(Planned::Modes(plan, _) | Planned::Normal(plan, _)) => plan.with_points(points)?,
        _ => Plan::new(points, job.arguments.grid(&job.axes)?, job.arguments.options())?,
    }))
}

fn normal(job: &Job<'_, Burn>, plan: &Plan) -> Result<Operator> {
    let operator = match job.maps.clone() {
        Some(maps) => ranked!("maps", maps = maps, R in [4, 5, 6] => Operator::sense(plan, maps)?),
        None => Operator::nufft(plan),
    };
    let operator = operator.with_route(job.arguments.route());
    Ok(match job.weights.clone() {
        Some(weights) => {
            ranked!("weights", weights = weights, R in [1, 2] => operator.weighted_normal(weights)?)
        }
        None => operator.normal()?,
    })
}

impl Framework for Burn {
    type Tensor = DispatchTensor;
    type Planned = Planned;

    /// Flat at first, since Burn pads short rows on CUDA.
    fn upload(&self, array: &Array) -> Result<DispatchTensor> {
        let len: usize = array.shape().iter().product();
        let data = TensorData::from(Array::new(&[len], array.values().clone())?);
        let dtype = data.dtype();
        ensure!(self.0.supports_dtype(dtype), "{:?} lacks {}", self.0, dtype.name());
        Self::reshape(Tensor::<1>::from_data(data, (&self.0, dtype)).into_dispatch(), array.shape())
    }

    fn download(tensor: DispatchTensor) -> Result<Array> {
        let shape = Self::shape(&tensor);
        Ok(Array::new(&shape, Array::try_from(flat(tensor).try_into_data()?)?.into_values())?)
    }

    fn shape(tensor: &DispatchTensor) -> Vec<usize> {
        tensor.shape().to_vec()
    }

    /// `Tensor::reshape` would read an empty axis as "keep this one".
    fn reshape(tensor: DispatchTensor, shape: &[usize]) -> Result<DispatchTensor> {
        Ok(Dispatch::float_reshape(tensor, shape.to_vec().into()))
    }

    /// Autodiff makes no use of the rank in a tensor's type.
    fn leaf(tensor: DispatchTensor) -> Result<DispatchTensor> {
        Ok(Tensor::<1>::from_dispatch(tensor).autodiff().require_grad().into_dispatch())
    }

    fn gradients(
        output: DispatchTensor,
        cotangent: Option<DispatchTensor>,
        leaves: &[DispatchTensor],
    ) -> Result<Vec<DispatchTensor>> {
        let gradients = cotangent
            .map(flat)
            .into_iter()
            .fold(Tensor::<1>::from_dispatch(output), Tensor::mul)
            .backward();
        let gradient =
            |leaf: &DispatchTensor| Tensor::<1>::from_dispatch(leaf.clone()).grad(&gradients);
        leaves
            .iter()
            .map(|leaf| gradient(leaf).map(Tensor::into_dispatch).context("a gradient is missing"))
            .collect()
    }

    fn sync(&self) -> Result<()> {
        Ok(self.0.sync()?)
    }

    fn plan(
        job: &Job<'_, Self>,
        parameters: &[DispatchTensor],
        previous: Option<&Planned>,
    ) -> Result<Planned> {
        let (arguments, options) = (job.arguments, job.arguments.options());
        let Some(first) = parameters.first().cloned() else { return Ok(Planned::Nothing) };
        Ok(match arguments.kind {
            Kind::Type3 => Planned::Type3(ranked!("points", points = first, P in [2, 3] => {
                ranked!("targets", targets = parameters[1].clone(), T in [2, 3] => match previous {
                    Some(Planned::Type3(plan)) => plan.with_points(points, targets)?,
                    _ => Type3Plan::new(points, targets, options)?,
                })
            })),
            Kind::Spread | Kind::Interpolate => {
                let grid = arguments.grid(&job.axes)?;
                let gridder = ranked!("points", points = first, P in [2, 3] => match previous {
                    Some(Planned::Gridder(gridder, _)) => gridder.with_points(points)?,
                    _ => Gridder::new(points, grid, options)?,
                });
                Planned::Gridder(gridder, grid.len())
            }
            Kind::Spect => Planned::Spect(Box::new(
                ranked!("attenuation", map = first, R in [4] => match previous {
                    Some(Planned::Spect(spect)) => spect.with_attenuation(map)?,
                    _ => Spect::new(&arguments.camera(&job.arrays.numbers("angles")?, &job.arrays.numbers("radii")?)?, map)?,
                }),
            )),
            Kind::Radon | Kind::Fbp => {
                let (shape, detector) = arguments.detector(&job.axes)?;
                Planned::Radon(Box::new(
                    ranked!("angles", angles = first, R in [1, 2] => Radon::new(angles, shape, detector)?),
                ))
            }
            Kind::Normal | Kind::Cg => {
                let plan = modes(job, first, previous)?;
                Planned::Normal(plan.clone(), normal(job, &plan)?)
            }
            _ => Planned::Modes(modes(job, first, previous)?, arguments.grid(&job.axes)?.len()),
        })
    }

    fn apply(
        job: &Job<'_, Self>,
        planned: &Planned,
        values: DispatchTensor,
    ) -> Result<DispatchTensor> {
        let arguments = job.arguments;
        /// For results of rank `$rank`.
        macro_rules! call {
            ($input:tt, $x:ident => $call:expr, $rank:expr) => {
                ranked!("values", $x = values, R in $input => Tensor::<{ $rank }>::into_dispatch($call?))
            };
        }
        Ok(match (planned, arguments.kind) {
            (Planned::Nothing, _) => {
                let (axes, options) = arguments.fft(values.rank())?;
                call!([1, 2, 3, 4, 5, 6, 7, 8, 9], x => fft(x, &axes, options), R)
            }
            (Planned::Modes(plan, 1), Kind::Type1) => call!([4], x => plan.type1(x), 4),
            (Planned::Modes(plan, 2), Kind::Type1) => call!([4], x => plan.type1(x), 5),
            (Planned::Modes(plan, _), Kind::Type1) => call!([4], x => plan.type1(x), 6),
            (Planned::Modes(plan, _), _) => call!([4, 5, 6], x => plan.type2(x), 4),
            (Planned::Gridder(gridder, 1), Kind::Spread) => call!([4], x => gridder.spread(x), 4),
            (Planned::Gridder(gridder, 2), Kind::Spread) => call!([4], x => gridder.spread(x), 5),
            (Planned::Gridder(gridder, _), Kind::Spread) => call!([4], x => gridder.spread(x), 6),
            (Planned::Gridder(gridder, _), _) => call!([4, 5, 6], x => gridder.interpolate(x), 4),
            (Planned::Normal(_, normal), Kind::Cg) => {
                call!([3, 4, 5, 6], x => normal.solve(x, arguments.regulariser, arguments.cg()), R)
            }
            (Planned::Normal(_, normal), _) => call!([3, 4, 5, 6], x => normal.forward(x), R),
            (Planned::Type3(plan), _) => call!([4], x => plan.type3(x), 4),
            (Planned::Radon(radon), Kind::Fbp) => {
                call!([4], x => radon.filtered_back_project(x, Filter::Ramp), 4)
            }
            (Planned::Radon(radon), _) => call!([4], x => radon.project(x), 4),
            (Planned::Spect(spect), _) => call!([4], x => spect.project(x), 4),
        })
    }
}
