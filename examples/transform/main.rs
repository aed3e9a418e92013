//! One transform, and optionally its gradients, from a safetensors file to another. The benchmarks
//! drive the crate through this; `benches/README.md` describes the files.

mod arrays;
#[path = "../common/device.rs"]
mod device;
#[path = "../common/timing.rs"]
mod timing;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use burn::tensor::{Device, Tensor};
use clap::{Parser, ValueEnum};
use cube_nufft::burn::{Gridder, Operator, Plan, Type3Plan, fft};
use cube_nufft::operators::Route;
use cube_nufft::solve::Cg;
use cube_nufft::{FftOptions, Options, Order, Sign};

use arrays::{Array, reshape};
use timing::median_ms;

/// Applies one transform to the tensors of a safetensors file.
#[derive(Parser)]
struct Arguments {
    input: PathBuf,
    output: PathBuf,
    #[arg(long = "type")]
    kind: Kind,
    /// The grid, for type 1 and spreading.
    #[arg(long, value_delimiter = ',')]
    shape: Option<Vec<usize>>,
    #[arg(long, allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// The sign of the exponent.
    #[arg(long, allow_negative_numbers = true, value_parser = ["1", "-1"])]
    sign: Option<String>,
    /// By default centered, and for `fft` FFT order.
    #[arg(long)]
    order: Option<Ordering>,
    /// The axes of `fft`, comma-separated, from the front. By default all.
    #[arg(long, num_args = 0..=1, default_missing_value = "")]
    axes: Option<String>,
    #[arg(long, default_value = "cpu")]
    device: device::Backend,
    #[arg(long, default_value = "burn", value_parser = ["burn"])]
    framework: String,
    #[arg(long)]
    deterministic: bool,
    /// How `normal` and `cg` apply the normal operator. By default the cheaper way.
    #[arg(long, value_parser = ["pair", "toeplitz"])]
    route: Option<String>,
    /// Of `cg`.
    #[arg(long, default_value_t = 10)]
    iterations: usize,
    /// Of `cg`.
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    regulariser: f64,
    /// Takes no gradient by points or targets.
    #[arg(long)]
    fixed_points: bool,
    /// Prints `execute_ms` and `points_ms` as JSON; with a cotangent, `backward_ms` too.
    #[arg(long)]
    time: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    #[value(name = "1")]
    Type1,
    #[value(name = "2")]
    Type2,
    #[value(name = "3")]
    Type3,
    Normal,
    Cg,
    Fft,
    Spread,
    Interpolate,
}

#[derive(Clone, Copy, ValueEnum)]
enum Ordering {
    Centered,
    Fft,
}

type Arrays = HashMap<String, Array>;

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => run(&arguments),
        Err(usage) if usage.use_stderr() => Err(usage.into()),
        Err(help) => help.exit(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("transform: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = arguments.device.device()?;
    let arrays = arrays::load(&arguments.input, &device)
        .with_context(|| format!("reading {}", arguments.input.display()))?;
    let values = get(&arrays, "values")?;
    for (name, array) in &arrays {
        let (expected, found) = (values.flat.dtype().name(), array.flat.dtype().name());
        ensure!(
            expected == found,
            "`{name}`: expected dtype {expected}, as `values` has, got {found}"
        );
    }
    let job = Job { arguments, device, arrays: &arrays };
    match (arguments.kind, values.shape.len()) {
        (Kind::Fft, 1) => job.fft::<1>(),
        (Kind::Fft, 2) => job.fft::<2>(),
        (Kind::Fft, 3) => job.fft::<3>(),
        (Kind::Fft, 4) => job.fft::<4>(),
        (Kind::Fft, 5) => job.fft::<5>(),
        (Kind::Fft, 6) => job.fft::<6>(),
        (Kind::Fft, 7) => job.fft::<7>(),
        (Kind::Fft, 8) => job.fft::<8>(),
        (Kind::Fft, 9) => job.fft::<9>(),
        (Kind::Fft, rank) => bail!("`values`: expected 1 to 9 axes, got {rank}"),
        (Kind::Type3, _) => job.type3(),
        _ => match get(&arrays, "points")?.shape.last() {
            Some(2) => job.gridded::<5, 4>(),
            Some(3) => job.gridded::<6, 5>(),
            _ => job.gridded::<4, 3>(),
        },
    }
}

fn get<'a>(arrays: &'a Arrays, name: &str) -> Result<&'a Array> {
    arrays.get(name).with_context(|| format!("the input has no tensor `{name}`"))
}

struct Job<'a> {
    arguments: &'a Arguments,
    device: Device,
    arrays: &'a Arrays,
}

/// Point arrays as `[B, M, D]`, where a shared one has `B = 1`.
type Clouds = Vec<Tensor<3>>;

impl Job<'_> {
    fn sign(&self, default: Sign) -> Sign {
        self.arguments
            .sign
            .as_deref()
            .map_or(default, |sign| if sign == "1" { Sign::Plus } else { Sign::Minus })
    }

    fn order(&self, default: Order) -> Order {
        self.arguments.order.map_or(default, |order| match order {
            Ordering::Centered => Order::Centered,
            Ordering::Fft => Order::Fft,
        })
    }

    fn options(&self) -> Options {
        let Arguments { kind, tolerance, deterministic, .. } = *self.arguments;
        let options =
            Options::new().order(self.order(Order::Centered)).deterministic(deterministic);
        let options = tolerance.map_or(options, |tolerance| options.tolerance(tolerance));
        match kind {
            Kind::Type2 | Kind::Normal | Kind::Cg => options.type2_sign(self.sign(Sign::Minus)),
            _ => options.type1_sign(self.sign(Sign::Plus)),
        }
    }

    fn fft<const R: usize>(&self) -> Result<()> {
        let shape = &get(self.arrays, "values")?.shape;
        let axes: Vec<usize> = match &self.arguments.axes {
            Some(axes) => axes
                .split_terminator(',')
                .map(str::parse)
                .collect::<Result<_, _>>()
                .context("--axes")?,
            None => (0..R - 1).collect(),
        };
        let options = FftOptions::new().sign(self.sign(Sign::Minus)).order(self.order(Order::Fft));
        let apply = |(): &(), values: Tensor<R>| Ok(fft(values, &axes, options)?);
        self.execute(&[], R - 1, shape, |_, _| Ok(()), apply)
    }

    fn type3(&self) -> Result<()> {
        let plan = |clouds: Clouds, previous: Option<&Type3Plan>| {
            let (points, targets) = (clouds[0].clone(), clouds[1].clone());
            Ok(match previous {
                Some(previous) => previous.with_points(points, targets),
                None => Type3Plan::new(points, targets, self.options()),
            }?)
        };
        let apply = |plan: &Type3Plan, values: Tensor<4>| Ok(plan.type3::<4, 4>(values)?);
        self.execute(&["points", "targets"], 1, &self.stacked(1)?, plan, apply)
    }

    /// Everything between points and a grid. `G` is the rank of `[B, stack, ..grid, 2]`, and `I` is one less.
    fn gridded<const G: usize, const I: usize>(&self) -> Result<()> {
        let kind = self.arguments.kind;
        let axes = if matches!(kind, Kind::Type1 | Kind::Spread) { 1 } else { G - 3 };
        let stacked = self.stacked(axes)?;
        let grid = match (&self.arguments.shape, kind) {
            (Some(shape), _) => &shape[..],
            (None, Kind::Type1 | Kind::Spread) => bail!("this type needs --shape"),
            (None, _) => &stacked[2..G - 1],
        };
        let plan = |mut clouds: Clouds, previous: Option<&Plan>| {
            Ok(match previous {
                Some(previous) => previous.with_points(clouds.remove(0)),
                None => Plan::new(clouds.remove(0), grid, self.options()),
            }?)
        };
        let gridder = |mut clouds: Clouds, previous: Option<&Gridder>| {
            Ok(match previous {
                Some(previous) => previous.with_points(clouds.remove(0)),
                None => Gridder::new(clouds.remove(0), grid, self.options()),
            }?)
        };
        let names = &["points"];
        match kind {
            Kind::Type1 => {
                self.execute(names, axes, &stacked, plan, |it, x| Ok(it.type1::<4, G>(x)?))
            }
            Kind::Type2 => {
                self.execute(names, axes, &stacked, plan, |it, x| Ok(it.type2::<G, 4>(x)?))
            }
            Kind::Spread => {
                self.execute(names, axes, &stacked, gridder, |it, x| Ok(it.spread::<4, G>(x)?))
            }
            Kind::Interpolate => {
                self.execute(names, axes, &stacked, gridder, |it, x| Ok(it.interpolate::<G, 4>(x)?))
            }
            _ => {
                let normal = |clouds, previous: Option<&(Plan, Operator)>| {
                    let plan = plan(clouds, previous.map(|(plan, _)| plan))?;
                    Ok((plan.clone(), self.normal::<G>(&plan)?))
                };
                let apply = |(_, normal): &(Plan, Operator), values: Tensor<G>| {
                    if !self.arrays.contains_key("maps") {
                        return self.apply_or_solve(normal, values);
                    }
                    ensure!(stacked[1] == 1, "`values`: with `maps`, expected one image an item");
                    let image: Tensor<I> =
                        reshape(values, &[&stacked[..1], &stacked[2..]].concat());
                    let result = self.apply_or_solve(normal, image)?;
                    let shape = [&result.dims()[..1], &stacked[1..]].concat();
                    Ok(reshape(result, &shape))
                };
                self.execute(names, axes, &stacked, normal, apply)
            }
        }
    }

    fn normal<const G: usize>(&self, plan: &Plan) -> Result<Operator> {
        let operator = match self.arrays.get("maps") {
            Some(Array { flat, shape }) => {
                ensure!(shape.len() == G, "`maps`: expected {G} axes, got {shape:?}");
                Operator::sense(plan, reshape::<1, G>(flat.clone(), shape))?
            }
            None => Operator::nufft(plan),
        };
        let operator = operator.with_route(match self.arguments.route.as_deref() {
            Some("pair") => Route::Pair,
            Some(_) => Route::Toeplitz,
            None => Route::Cheaper,
        });
        let Some(Array { flat, shape }) = self.arrays.get("weights") else {
            return Ok(operator.normal()?);
        };
        let points = &get(self.arrays, "points")?.shape;
        let count = points[points.len() - 2];
        match shape[..] {
            [len] if len == count => Ok(operator.weighted_normal(flat.clone())?),
            [_, len] if len == count => {
                Ok(operator.weighted_normal(reshape::<1, 2>(flat.clone(), shape))?)
            }
            _ => bail!("`weights`: expected shape [{count}] or [B, {count}], got {shape:?}"),
        }
    }

    fn apply_or_solve<const R: usize>(
        &self,
        normal: &Operator,
        values: Tensor<R>,
    ) -> Result<Tensor<R>> {
        let Arguments { kind, regulariser, iterations, .. } = *self.arguments;
        Ok(match kind {
            Kind::Cg => normal.solve(values, regulariser, Cg::new(iterations)),
            _ => normal.forward(values),
        }?)
    }

    /// The shape of `values`, which has `axes` transformed axes, with two batch axes.
    fn stacked(&self, axes: usize) -> Result<Vec<usize>> {
        let shape = &get(self.arrays, "values")?.shape;
        let batch = shape.len().checked_sub(axes + 1);
        let batch = batch.with_context(|| {
            format!("`values`: expected at least {} axes, got {shape:?}", axes + 1)
        })?;
        let (items, stack) = shape[..batch].split_first().unwrap_or((&1, &[]));
        Ok([&[*items, stack.iter().product()], &shape[batch..]].concat())
    }

    fn clouds(&self, names: &[&str], flats: &[Tensor<1>]) -> Result<Clouds> {
        let cloud = |(name, flat): (&&str, &Tensor<1>)| match get(self.arrays, name)?.shape[..] {
            [count, dims] => Ok(reshape(flat.clone(), &[1, count, dims])),
            [items, count, dims] => Ok(reshape(flat.clone(), &[items, count, dims])),
            ref shape => bail!("`{name}`: expected shape [M, D] or [B, M, D], got {shape:?}"),
        };
        names.iter().zip(flats).map(cloud).collect()
    }

    /// Plans from the arrays `names`, applies the plan to `values` in `shape`, and saves or times
    /// what was asked for. `axes` of the values are not batch axes.
    fn execute<P, const I: usize, const O: usize>(
        &self,
        names: &[&str],
        axes: usize,
        shape: &[usize],
        plan: impl Fn(Clouds, Option<&P>) -> Result<P>,
        apply: impl Fn(&P, Tensor<I>) -> Result<Tensor<O>>,
    ) -> Result<()> {
        let inputs = [&["values"], names].concat();
        let arrays =
            inputs.iter().map(|name| get(self.arrays, name)).collect::<Result<Vec<_>>>()?;
        let flats: Vec<_> = arrays.iter().map(|array| array.flat.clone()).collect();
        let (values, clouds) = (reshape(flats[0].clone(), shape), self.clouds(names, &flats[1..])?);
        let planned = plan(clouds.clone(), None)?;
        let output = apply(&planned, values.clone())?;

        let mut output_shape = output.dims().to_vec();
        if !names.is_empty() {
            let batch = &arrays[0].shape[..arrays[0].shape.len() - axes - 1];
            let has_items =
                !batch.is_empty() || arrays[1..].iter().any(|array| array.shape.len() == 3);
            output_shape.splice(usize::from(has_items)..2, batch.iter().skip(1).copied());
        }
        let mut results = vec![("output".to_owned(), Array::new(output.clone(), &output_shape))];

        if let Some(cotangent) = self.arrays.get("cotangent") {
            ensure!(
                cotangent.shape == output_shape,
                "`cotangent`: expected shape {output_shape:?}, got {:?}",
                cotangent.shape
            );
            let cotangent: Tensor<O> = reshape(cotangent.flat.clone(), &output.dims());
            let count = if self.arguments.fixed_points { 1 } else { flats.len() };
            let mut leaves = flats.clone();
            leaves[..count].iter_mut().for_each(|flat| *flat = leaf(flat.clone()));
            let tracked = plan(self.clouds(names, &leaves[1..])?, Some(&planned))?;
            let gradients =
                (apply(&tracked, reshape(leaves[0].clone(), shape))? * cotangent).sum().backward();
            for ((name, leaf), array) in inputs.iter().zip(&leaves[..count]).zip(&arrays) {
                let gradient = leaf.grad(&gradients).context("a gradient is missing")?;
                results.push((format!("grad_{name}"), Array::new(gradient, &array.shape)));
            }
        }
        arrays::save(&self.arguments.output, results)?;

        if self.arguments.time {
            let execute_ms = median_ms(&self.device, || apply(&planned, values.clone()))?;
            let points_ms = median_ms(&self.device, || plan(clouds.clone(), Some(&planned)))?;
            let mut times = serde_json::json!({ "execute_ms": execute_ms, "points_ms": points_ms });
            if self.arrays.contains_key("cotangent") {
                let track = |cloud| if self.arguments.fixed_points { cloud } else { leaf(cloud) };
                let tracked = plan(clouds.into_iter().map(track).collect(), Some(&planned))?;
                // Flat, so that the gradient of ones which Burn starts from is not padded.
                let flat = |output| Array::new(output, &output_shape).flat;
                let both = || Ok(flat(apply(&tracked, leaf(values.clone()))?).backward());
                times["backward_ms"] = (median_ms(&self.device, both)? - execute_ms).into();
            }
            println!("{times}");
        }
        Ok(())
    }
}

fn leaf<const R: usize>(tensor: Tensor<R>) -> Tensor<R> {
    tensor.autodiff().require_grad()
}
