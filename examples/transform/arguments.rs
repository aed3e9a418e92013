//! The command line, and the library's settings that it stands for.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use cube_nufft::operators::Route;
use cube_nufft::solve::Cg;
use cube_nufft::tomography::{Camera, Collimator, Detector};
use cube_nufft::{FftOptions, Options, Order, Sign};

/// Applies one transform to the tensors of a safetensors file.
#[derive(Parser)]
pub struct Arguments {
    pub input: PathBuf,
    pub output: PathBuf,
    #[arg(long = "type")]
    pub kind: Kind,
    /// The grid, for type 1, spreading and `fbp`.
    #[arg(long, value_delimiter = ',')]
    shape: Option<Vec<usize>>,
    #[arg(long, allow_negative_numbers = true)]
    tolerance: Option<f64>,
    /// The sign of the exponent.
    #[arg(long, allow_negative_numbers = true, value_parser = ["1", "-1"])]
    sign: Option<String>,
    /// By default centered, and for `fft` FFT order.
    #[arg(long, value_parser = ["centered", "fft"])]
    order: Option<String>,
    /// The axes of `fft`, comma-separated, from the front. By default all.
    #[arg(long, num_args = 0..=1, default_missing_value = "")]
    axes: Option<String>,
    /// cpu, wgpu, vulkan, metal, cuda or rocm.
    #[arg(long, default_value = "cpu")]
    pub device: String,
    #[arg(long, default_value = "burn", value_parser = ["burn", "candle"])]
    pub framework: String,
    /// Prints the times of the choices that the cost model ranks highest, its own first.
    #[cfg(feature = "tuning")]
    #[arg(long)]
    pub sweep: bool,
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
    pub regulariser: f64,
    /// Of `radon`. By default the image's columns.
    #[arg(long)]
    bins: Option<usize>,
    /// Of `spect`: the voxels' width and length, and the collimator's slope, blur at its face and
    /// intrinsic blur.
    #[arg(long, value_delimiter = ',', default_value = "1,1,0,0,0", allow_hyphen_values = true)]
    camera: Vec<f64>,
    /// Takes no gradient but that by the values.
    #[arg(long)]
    pub fixed_points: bool,
    /// Prints `execute_ms` and `points_ms` as JSON; with a cotangent, `backward_ms` too.
    #[arg(long)]
    pub time: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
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
    Radon,
    Fbp,
    Spect,
}

impl Kind {
    /// The arrays that it is planned from, and has gradients by.
    pub fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Fft => &[],
            Self::Type3 => &["points", "targets"],
            Self::Radon | Self::Fbp => &["angles"],
            Self::Spect => &["attenuation"],
            _ => &["points"],
        }
    }
}

impl Arguments {
    fn sign(&self, default: Sign) -> Sign {
        self.sign
            .as_deref()
            .map_or(default, |sign| if sign == "1" { Sign::Plus } else { Sign::Minus })
    }

    fn order(&self, default: Order) -> Order {
        self.order
            .as_deref()
            .map_or(default, |order| if order == "fft" { Order::Fft } else { Order::Centered })
    }

    pub fn options(&self) -> Options {
        let options =
            Options::new().order(self.order(Order::Centered)).deterministic(self.deterministic);
        let options = self.tolerance.map_or(options, |tolerance| options.tolerance(tolerance));
        match self.kind {
            Kind::Type2 | Kind::Normal | Kind::Cg => options.type2_sign(self.sign(Sign::Minus)),
            _ => options.type1_sign(self.sign(Sign::Plus)),
        }
    }

    /// The axes and options of an FFT of values that have `rank` axes.
    pub fn fft(&self, rank: usize) -> Result<(Vec<usize>, FftOptions)> {
        let axes = match &self.axes {
            Some(axes) => axes
                .split_terminator(',')
                .map(str::parse)
                .collect::<Result<_, _>>()
                .context("--axes")?,
            None => (0..rank.saturating_sub(1)).collect(),
        };
        Ok((axes, FftOptions::new().sign(self.sign(Sign::Minus)).order(self.order(Order::Fft))))
    }

    /// The grid, given the transformed axes of the values.
    pub fn grid<'a>(&'a self, axes: &'a [usize]) -> Result<&'a [usize]> {
        match (&self.shape, self.kind) {
            (Some(shape), _) => Ok(shape),
            (None, Kind::Type1 | Kind::Spread | Kind::Fbp) => bail!("this type needs --shape"),
            (None, _) => Ok(axes),
        }
    }

    pub fn route(&self) -> Route {
        match self.route.as_deref() {
            Some("pair") => Route::Pair,
            Some(_) => Route::Toeplitz,
            None => Route::Cheaper,
        }
    }

    pub fn cg(&self) -> Cg {
        Cg::new(self.iterations)
    }

    /// The image's shape and the detector, given the two transformed axes of the values.
    pub fn detector(&self, axes: &[usize]) -> Result<([usize; 2], Detector)> {
        let shape = self.grid(axes)?.try_into().context("--shape: expected rows and columns")?;
        let detector =
            Detector::new(self.bins.unwrap_or(axes[1])).deterministic(self.deterministic);
        Ok((shape, self.tolerance.map_or(detector, |tolerance| detector.tolerance(tolerance))))
    }

    pub fn camera(&self, angles: &[f64], radii: &[f64]) -> Result<Camera> {
        let [width, length, slope, at_face, intrinsic] = self.camera[..] else {
            bail!("--camera: expected 5 numbers, got {}", self.camera.len())
        };
        let collimator = Collimator::linear(slope, at_face).with_intrinsic(intrinsic);
        Ok(Camera::new(angles, radii, [width, length]).collimator(collimator))
    }
}
