//! The window of spreading and interpolation, as users see it.

use crate::recipe::{Arithmetic, Gridding};
use crate::{Options, Result, recipe};

/// The function that a gridder spreads with along each axis; in several dimensions, their product.
///
/// It is the window with which the modes up to a quarter of the grid's size, either way, meet the
/// tolerance once they are divided by its [`spectrum`](Self::spectrum).
#[derive(Clone, Copy, Debug)]
pub struct Window(&'static recipe::Window);

impl Window {
    pub(crate) fn for_grid(
        shape: &[usize],
        options: Options,
        arithmetic: Arithmetic,
    ) -> Result<Self> {
        Ok(Self(Gridding::on_grid(shape, options.tolerance, arithmetic)?.window))
    }

    /// How many cells the window covers.
    pub fn width(&self) -> usize {
        self.0.width
    }

    /// The weight of a cell that lies `distance` cells past a point. The peak is about 1.
    pub fn value(&self, distance: f64) -> f64 {
        self.0.at(distance)
    }

    /// The Fourier transform at `frequency`, in radians per cell; `None` beyond `±π/2`.
    pub fn spectrum(&self, frequency: f64) -> Option<f64> {
        (frequency.abs() <= std::f64::consts::FRAC_PI_2).then(|| self.0.spectrum_at(frequency))
    }
}
