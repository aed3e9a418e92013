//! Planning, applying, differentiating and timing, for either framework.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cube_nufft::io::{Array, write_safetensors};

use crate::arguments::{Arguments, Kind};
use crate::arrays::Arrays;
use crate::timing::median_ms;

pub trait Framework: Sized {
    /// Of any rank.
    type Tensor: Clone;
    type Planned;

    fn upload(&self, array: &Array) -> Result<Self::Tensor>;
    fn download(tensor: Self::Tensor) -> Result<Array>;
    fn shape(tensor: &Self::Tensor) -> Vec<usize>;
    fn reshape(tensor: Self::Tensor, shape: &[usize]) -> Result<Self::Tensor>;
    fn leaf(tensor: Self::Tensor) -> Result<Self::Tensor>;
    /// Of the sum of a flat `output`, times `cotangent` if there is one.
    fn gradients(
        output: Self::Tensor,
        cotangent: Option<Self::Tensor>,
        leaves: &[Self::Tensor],
    ) -> Result<Vec<Self::Tensor>>;
    fn sync(&self) -> Result<()>;

    fn plan(
        job: &Job<'_, Self>,
        parameters: &[Self::Tensor],
        previous: Option<&Self::Planned>,
    ) -> Result<Self::Planned>;
    fn apply(
        job: &Job<'_, Self>,
        planned: &Self::Planned,
        values: Self::Tensor,
    ) -> Result<Self::Tensor>;
}

pub struct Job<'a, F: Framework> {
    pub arguments: &'a Arguments,
    pub arrays: &'a Arrays,
    /// The transformed axes of the values.
    pub axes: Vec<usize>,
    pub maps: Option<F::Tensor>,
    pub weights: Option<F::Tensor>,
}

/// How the axes of `values` divide. A framework sees two batch axes, so that few ranks occur.
struct Layout {
    batch: Vec<usize>,
    stacked: Vec<usize>,
    axes: Vec<usize>,
}

impl Layout {
    fn of(kind: Kind, arrays: &Arrays) -> Result<Self> {
        let shape = arrays.get("values")?.shape();
        let (axes, complex) = match kind {
            Kind::Fft | Kind::Spect => {
                return Ok(Self { batch: Vec::new(), stacked: shape.to_vec(), axes: Vec::new() });
            }
            Kind::Radon | Kind::Fbp => (2, 0),
            Kind::Type1 | Kind::Type3 | Kind::Spread => (1, 1),
            _ => match *arrays.get("points")?.shape() {
                [_, dims @ 1..=3] | [_, _, dims @ 1..=3] => (dims, 1),
                ref shape => bail!(
                    "`points`: expected shape [M, D] or [B, M, D] with D from 1 to 3, got {shape:?}"
                ),
            },
        };
        let Some(batch_axes) = shape.len().checked_sub(axes + complex) else {
            bail!("`values`: expected at least {} axes, got {shape:?}", axes + complex)
        };
        let (batch, rest) = shape.split_at(batch_axes);
        let (&items, stack) = batch.split_first().unwrap_or((&1, &[]));
        let mut stacked = [&[items, stack.iter().product()], rest].concat();
        if arrays.find("maps").is_some() && matches!(kind, Kind::Normal | Kind::Cg) {
            ensure!(stacked.remove(1) == 1, "`values`: with `maps`, expected one image an item");
        }
        Ok(Self { batch: batch.to_vec(), stacked, axes: rest[..axes].to_vec() })
    }

    /// The shape of a result, with the caller's batch axes again.
    fn unstacked(&self, kind: Kind, mut shape: Vec<usize>, per_item: bool) -> Vec<usize> {
        if !self.axes.is_empty() {
            let complex = usize::from(!matches!(kind, Kind::Radon | Kind::Fbp));
            let first = usize::from(per_item || !self.batch.is_empty());
            shape.splice(
                first..self.stacked.len() - self.axes.len() - complex,
                self.batch.iter().skip(1).copied(),
            );
        }
        shape
    }
}

pub fn run<F: Framework>(arguments: &Arguments, framework: F) -> Result<()> {
    let (kind, input) = (arguments.kind, &arguments.input);
    let arrays = &Arrays::load(input).with_context(|| format!("reading {}", input.display()))?;
    let layout = Layout::of(kind, arrays)?;
    let optional = |name| arrays.find(name).map(|array| framework.upload(array)).transpose();
    let job = Job {
        arguments,
        arrays,
        axes: layout.axes.clone(),
        maps: optional("maps")?,
        weights: optional("weights")?,
    };

    let names = [&["values"], kind.parameters()].concat();
    let upload =
        |name: &&str| framework.upload(arrays.get(name)?).with_context(|| format!("`{name}`"));
    let mut inputs = names.iter().map(upload).collect::<Result<Vec<_>>>()?;
    inputs[0] = F::reshape(inputs[0].clone(), &layout.stacked)?;
    framework.sync()?;
    let start = Instant::now();
    let planned = F::plan(&job, &inputs[1..], None)?;
    let output = F::apply(&job, &planned, inputs[0].clone())?;
    framework.sync()?;
    let first_ms = start.elapsed().as_secs_f64() * 1e3;

    let shared_rank = if matches!(kind, Kind::Radon | Kind::Fbp) { 1 } else { 2 };
    let per_item = inputs[1..].iter().any(|parameter| F::shape(parameter).len() > shared_rank);
    let shape = layout.unstacked(kind, F::shape(&output), per_item);
    let mut results =
        BTreeMap::from([("output".to_owned(), F::download(F::reshape(output, &shape)?)?)]);

    // Flat, so that no framework pads the gradient that it starts from.
    let flat = |tensor| F::reshape(tensor, &[shape.iter().product()]);
    let tracked = if arguments.fixed_points { 1 } else { inputs.len() };
    let track = |(index, input): (usize, &F::Tensor)| {
        if index < tracked { F::leaf(input.clone()) } else { Ok(input.clone()) }
    };
    let leaves = || inputs.iter().enumerate().map(track).collect::<Result<Vec<_>>>();
    if let Some(cotangent) = arrays.find("cotangent") {
        ensure!(
            cotangent.shape() == shape,
            "`cotangent`: expected shape {shape:?}, got {:?}",
            cotangent.shape()
        );
        let leaves = leaves()?;
        let output =
            F::apply(&job, &F::plan(&job, &leaves[1..], Some(&planned))?, leaves[0].clone())?;
        let cotangent = flat(framework.upload(cotangent)?)?;
        for (name, gradient) in
            names.iter().zip(F::gradients(flat(output)?, Some(cotangent), &leaves[..tracked])?)
        {
            results.insert(
                format!("grad_{name}"),
                F::download(F::reshape(gradient, arrays.get(name)?.shape())?)?,
            );
        }
    }
    write_safetensors(&arguments.output, &results)?;

    #[cfg(feature = "tuning")]
    if arguments.sweep {
        println!("{}", serde_json::json!({ "choices_ms": sweep(&framework, &job, &inputs)? }));
    }
    if arguments.time {
        let sync = || framework.sync();
        let execute_ms = median_ms(sync, || F::apply(&job, &planned, inputs[0].clone()))?;
        let points_ms = median_ms(sync, || F::plan(&job, &inputs[1..], Some(&planned)))?;
        let mut times = serde_json::json!({ "first_ms": first_ms, "execute_ms": execute_ms, "points_ms": points_ms });
        if arrays.find("cotangent").is_some() {
            let leaves = leaves()?;
            let planned = F::plan(&job, &leaves[1..], Some(&planned))?;
            let both = || {
                F::gradients(
                    flat(F::apply(&job, &planned, leaves[0].clone())?)?,
                    None,
                    &leaves[..tracked],
                )
            };
            times["backward_ms"] = (median_ms(sync, both)? - execute_ms).into();
        }
        println!("{times}");
    }
    Ok(())
}

/// Several of these may run side by side: they compile together, and take turns to be timed.
#[cfg(feature = "tuning")]
fn sweep<F: Framework>(framework: &F, job: &Job<'_, F>, inputs: &[F::Tensor]) -> Result<Vec<f64>> {
    let turn = std::fs::File::open(std::env::current_exe()?)?;
    turn.lock_shared()?;
    let mut plans = Vec::new();
    for (grids, tilings) in (0..5).flat_map(|grids| (0..3).map(move |tilings| (grids, tilings))) {
        cube_nufft::pass_over(grids, tilings);
        let Ok(planned) = F::plan(job, &inputs[1..], None) else { continue };
        F::download(F::apply(job, &planned, inputs[0].clone())?)?;
        plans.push(planned);
    }
    cube_nufft::pass_over(0, 0);
    turn.unlock()?;
    turn.lock()?;
    let time =
        |planned| median_ms(|| framework.sync(), || F::apply(job, planned, inputs[0].clone()));
    // The better of two rounds, as the first ones meet a GPU that has been idle.
    let first = plans.iter().map(time).collect::<Result<Vec<_>>>()?;
    plans.iter().zip(first).map(|(planned, first)| Ok(time(planned)?.min(first))).collect()
}
