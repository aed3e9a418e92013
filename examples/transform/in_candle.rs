//! The transforms on candle tensors.

#[path = "../common/candle_device.rs"]
mod device;

use anyhow::{Context, Result, bail};
use candle_core::{DType, Device, Tensor, Var};
use cube_nufft::candle::{Gridder, Operator, Plan, Radon, Spect, Type3Plan, fft};
use cube_nufft::io::{Array, Values};
use cube_nufft::tomography::Filter;

use crate::arguments::Kind;
use crate::job::{Framework, Job};

pub struct Candle(Device);

impl Candle {
    pub fn open(name: &str) -> Result<Self> {
        device::open(name).map(Self)
    }
}

pub enum Planned {
    Nothing,
    Modes(Plan),
    Normal(Plan, Operator),
    Type3(Type3Plan),
    Gridder(Gridder),
    Radon(Radon),
    Spect(Spect),
}

impl Framework for Candle {
    type Tensor = Tensor;
    type Planned = Planned;

    fn upload(&self, array: &Array) -> Result<Tensor> {
        Ok(match array.values() {
            Values::F32(values) => Tensor::from_slice(values, array.shape(), &self.0)?,
            Values::F64(values) => Tensor::from_slice(values, array.shape(), &self.0)?,
            _ => bail!("expected reals"),
        })
    }

    fn download(tensor: Tensor) -> Result<Array> {
        Ok(match tensor.dtype() {
            DType::F32 => Array::new(tensor.dims(), tensor.flatten_all()?.to_vec1::<f32>()?)?,
            _ => Array::new(tensor.dims(), tensor.flatten_all()?.to_vec1::<f64>()?)?,
        })
    }

    fn shape(tensor: &Tensor) -> Vec<usize> {
        tensor.dims().to_vec()
    }

    fn reshape(tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
        Ok(tensor.reshape(shape)?)
    }

    fn leaf(tensor: Tensor) -> Result<Tensor> {
        Ok(Var::from_tensor(&tensor)?.into_inner())
    }

    fn gradients(
        output: Tensor,
        cotangent: Option<Tensor>,
        leaves: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let gradients =
            cotangent.map_or(Ok(output.clone()), |cotangent| output * cotangent)?.backward()?;
        leaves
            .iter()
            .map(|leaf| gradients.get(leaf).cloned().context("a gradient is missing"))
            .collect()
    }

    fn sync(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }

    fn plan(
        job: &Job<'_, Self>,
        parameters: &[Tensor],
        previous: Option<&Planned>,
    ) -> Result<Planned> {
        let (arguments, options) = (job.arguments, job.arguments.options());
        let [first, ..] = parameters else { return Ok(Planned::Nothing) };
        let modes = || match previous {
            Some(Planned::Modes(plan) | Planned::Normal(plan, _)) => {
                anyhow::Ok(plan.with_points(first)?)
            }
            _ => Ok(Plan::new(first, arguments.grid(&job.axes)?, options)?),
        };
        Ok(match (arguments.kind, previous) {
            (_, Some(Planned::Type3(plan))) => {
                Planned::Type3(plan.with_points(first, &parameters[1])?)
            }
            (_, Some(Planned::Gridder(gridder))) => Planned::Gridder(gridder.with_points(first)?),
            (_, Some(Planned::Spect(spect))) => {
                Planned::Spect(spect.with_attenuation(first.clone())?)
            }
            (Kind::Type3, _) => Planned::Type3(Type3Plan::new(first, &parameters[1], options)?),
            (Kind::Spread | Kind::Interpolate, _) => {
                Planned::Gridder(Gridder::new(first, arguments.grid(&job.axes)?, options)?)
            }
            (Kind::Spect, _) => {
                let camera = arguments
                    .camera(&job.arrays.numbers("angles")?, &job.arrays.numbers("radii")?)?;
                Planned::Spect(Spect::new(&camera, first.clone())?)
            }
            (Kind::Radon | Kind::Fbp, _) => {
                let (shape, detector) = arguments.detector(&job.axes)?;
                Planned::Radon(Radon::new(first.clone(), shape, detector)?)
            }
            (Kind::Normal | Kind::Cg, _) => {
                let plan = modes()?;
                let operator = job
                    .maps
                    .clone()
                    .map_or(Ok(Operator::nufft(&plan)), |maps| Operator::sense(&plan, maps))?;
                let operator = operator.with_route(arguments.route());
                Planned::Normal(
                    plan,
                    job.weights.clone().map_or_else(
                        || operator.normal(),
                        |weights| operator.weighted_normal(weights),
                    )?,
                )
            }
            _ => Planned::Modes(modes()?),
        })
    }

    fn apply(job: &Job<'_, Self>, planned: &Planned, values: Tensor) -> Result<Tensor> {
        let arguments = job.arguments;
        Ok(match (planned, arguments.kind) {
            (Planned::Nothing, _) => {
                let (axes, options) = arguments.fft(values.rank())?;
                fft(&values, &axes, options)
            }
            (Planned::Modes(plan), Kind::Type1) => plan.type1(&values),
            (Planned::Modes(plan), _) => plan.type2(&values),
            (Planned::Normal(_, normal), Kind::Cg) => {
                normal.solve(values, arguments.regulariser, arguments.cg())
            }
            (Planned::Normal(_, normal), _) => normal.forward(values),
            (Planned::Type3(plan), _) => plan.type3(&values),
            (Planned::Gridder(gridder), Kind::Spread) => gridder.spread(&values),
            (Planned::Gridder(gridder), _) => gridder.interpolate(&values),
            (Planned::Radon(radon), Kind::Fbp) => radon.filtered_back_project(values, Filter::Ramp),
            (Planned::Radon(radon), _) => radon.project(values),
            (Planned::Spect(spect), _) => spect.project(values),
        }?)
    }
}
