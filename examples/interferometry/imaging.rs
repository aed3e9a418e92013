//! Maximum-entropy imaging: gradient descent on the closure misfit, through a type 2 transform.

use std::f64::consts::{LN_2, PI, TAU};

use anyhow::{Result, ensure};
use burn::module::Param;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::activation::log_softmax;
use burn::tensor::{Device, Tensor};
use cube_nufft::Options;
use cube_nufft::burn::Plan;

use crate::closures::Closures;
use crate::fitting::{not_negative, progress_bar, schedule, within};
use crate::misfit::{ChiSquare, Misfit};

/// In radians.
pub const MICROARCSECOND: f64 = PI / 180.0 / 3600e6;
/// The width in µas of emission that only the baselines within one site can see.
pub const EXTENDED_WIDTH: f64 = 1000.0;
const LEARNING_RATE: f64 = 0.2;
/// A Gaussian has next to no flux on long baselines, where its phases and log amplitudes then have
/// huge, useless gradients. So the model starts with an error of this share of its flux.
const FIRST_DOUBT: f64 = 0.05;
/// The share of the steps over which that error falls to zero.
const DOUBTFUL_STEPS: f64 = 0.6;

#[derive(clap::Args)]
pub struct Settings {
    /// Pixels along each side.
    #[arg(long, default_value_t = 64, value_parser = within(8, 1024))]
    pub size: usize,
    /// The side of the image, in µas.
    #[arg(long, default_value_t = 128.0, value_parser = not_negative)]
    pub field: f64,
    /// The full width at half maximum, in µas, of the Gaussian that is both start and prior.
    #[arg(long, default_value_t = 40.0, value_parser = not_negative)]
    prior_width: f64,
    /// The weight of the image's entropy relative to the prior.
    #[arg(long, default_value_t = 0.5, value_parser = not_negative)]
    entropy: f64,
    /// The flux far outside the image, such as a jet's, as a multiple of the flux in it.
    #[arg(long, default_value_t = 1.0, value_parser = not_negative)]
    extended_flux: f64,
    #[arg(long, default_value_t = 1000)]
    pub steps: usize,
}

impl Settings {
    /// In µas.
    pub fn pixel(&self) -> f64 {
        self.field / self.size as f64
    }

    fn check(&self, longest_baseline: f64) -> Result<()> {
        let Self { size, field, prior_width, .. } = *self;
        let fringes = longest_baseline * field * MICROARCSECOND;
        let found = format!("the longest baseline, {longest_baseline:.3e} wavelengths, has");
        ensure!(
            fringes >= 1.0,
            "expected a fringe or more across --field {field}, but {found} {fringes:.1e}"
        );
        ensure!(
            2.0 * fringes <= size as f64,
            "expected two pixels to a fringe, but {found} {fringes:.1} fringes across --size \
             {size}; raise that or lower --field"
        );
        ensure!(
            prior_width >= self.pixel(),
            "expected a --prior-width of at least one pixel, {} µas, found {prior_width}",
            self.pixel()
        );
        Ok(())
    }
}

/// The visibility of a round Gaussian of unit flux, whose full width at half maximum is in µas.
pub fn gaussian_visibility(width: f64, [u, v]: [f64; 2]) -> f64 {
    (-(PI * width * MICROARCSECOND * u.hypot(v)).powi(2) / (4.0 * LN_2)).exp()
}

/// Images are flat logarithms of brightness, which keeps them positive. Closures say nothing of the
/// total flux, so it is 1. North is up and east is left.
pub struct Imager<'a> {
    settings: &'a Settings,
    plan: Plan,
    misfit: Misfit,
    extended: Tensor<2>,
    pub log_prior: Tensor<1>,
}

impl<'a> Imager<'a> {
    pub fn new(settings: &'a Settings, closures: &Closures, device: &Device) -> Result<Self> {
        let (size, pixel) = (settings.size, settings.pixel());
        let baselines = || closures.visibilities.iter().map(|visibility| visibility.uv);
        settings.check(baselines().map(|[u, v]| u.hypot(v)).fold(0.0, f64::max))?;
        let pairs = |pair: &dyn Fn([f64; 2]) -> [f64; 2]| -> Tensor<2> {
            let reals = Vec::from_iter(baselines().flat_map(pair));
            Tensor::<1>::from_floats(&reals[..], device).reshape([-1, 2])
        };
        // Rows run south and columns west, which turns the visibilities' sign into type 2's default.
        let radians = pairs(&|[u, v]| [v, u].map(|it| TAU * it * pixel * MICROARCSECOND));
        let extended = |uv| [settings.extended_flux * gaussian_visibility(EXTENDED_WIDTH, uv), 0.0];

        let widths =
            |index: usize| (index as f64 - (size / 2) as f64) * pixel / settings.prior_width;
        let exponent = |at: usize| -4.0 * LN_2 * widths(at / size).hypot(widths(at % size)).powi(2);
        let exponents = Vec::from_iter((0..size * size).map(exponent));
        Ok(Self {
            settings,
            plan: Plan::new(radians, &[size, size], Options::new())?,
            misfit: Misfit::new(closures, device),
            extended: pairs(&extended),
            log_prior: log_softmax(Tensor::from_floats(&exponents[..], device), 0),
        })
    }

    pub fn chi_square(&self, log_image: Tensor<1>, doubt: f64) -> Result<ChiSquare> {
        let image: Tensor<2> = log_image.exp().reshape([self.settings.size; 2]);
        let complex: Tensor<3> = Tensor::stack(vec![image.clone(), image.zeros_like()], 2);
        let compact: Tensor<2> = self.plan.type2(complex)?;
        Ok(self.misfit.chi_square(compact + self.extended.clone(), doubt))
    }

    pub fn fit(&self) -> Result<Tensor<1>> {
        let Settings { steps, entropy, .. } = *self.settings;
        let progress = progress_bar(steps)?;
        let mut optimizer = AdamConfig::new().with_beta_2(0.99).with_epsilon(1e-8).init();
        let mut logits = Param::from_tensor(self.log_prior.clone());
        for step in 1..=steps {
            let left = (1.0 - step as f64 / (DOUBTFUL_STEPS * steps as f64)).max(0.0);
            let log_image = log_softmax(logits.val(), 0);
            let misfit = self.chi_square(log_image.clone(), FIRST_DOUBT * left.powi(2))?.both;
            let divergence = (log_image.clone().exp() * (log_image - self.log_prior.clone())).sum();
            let loss = misfit + divergence * entropy;
            let gradients = GradientsParams::from_grads(loss.backward(), &logits);
            logits = optimizer.step(LEARNING_RATE * schedule(step, steps), logits, gradients);
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(log_softmax(logits.val().detach(), 0))
    }
}
