//! The geometry of a SPECT scan.

use crate::engine::MAX_INDEXED;
use crate::error::{bounded, positive};
use crate::recipe::Orbit;
use crate::{Error, Result};

/// The widest blur, in voxels. Anything near it is a mistake of units.
const WIDEST_BLUR: f64 = 1000.0;
const MAX_TABLE: usize = 1 << 28;

/// The standard deviation of the Gaussian blur, by the distance `d` from the collimator's face.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Collimator {
    slope: f64,
    at_face: f64,
    intrinsic: f64,
}

impl Collimator {
    /// `slope·d + at_face`
    pub const fn linear(slope: f64, at_face: f64) -> Self {
        Self { slope, at_face, intrinsic: 0.0 }
    }

    /// With the detector's own blur added in quadrature: `√((slope·d + at_face)² + intrinsic²)`.
    #[must_use]
    pub const fn with_intrinsic(self, intrinsic: f64) -> Self {
        Self { intrinsic, ..self }
    }

    /// What lies beyond the face is blurred as if it were on it.
    fn deviation(&self, distance: f64) -> f64 {
        (self.slope * distance.max(0.0) + self.at_face).hypot(self.intrinsic)
    }
}

/// A parallel-hole camera that turns about the middle of a volume `[rows, columns, slices]`.
///
/// At angle `θ` it lies toward `(cos θ, sin θ)` in rows and columns, and its bins run toward
/// `(-sin θ, cos θ)`. It has as many bins as the volume has rows or columns, whichever is more, and a
/// row of them for each slice. Lengths are in any one unit, and attenuation is per that unit.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Camera {
    angles: Vec<f64>,
    radii: Vec<f64>,
    voxel: [f64; 2],
    collimator: Collimator,
}

impl Camera {
    /// Views at `angles` in radians, each with the collimator's face at its own radius. `voxel` is a
    /// voxel's width and then its length along the axis. There is no blur until a collimator is set.
    pub fn new(angles: &[f64], radii: &[f64], voxel: [f64; 2]) -> Self {
        Self {
            angles: angles.to_vec(),
            radii: radii.to_vec(),
            voxel,
            collimator: Collimator::default(),
        }
    }

    /// The same with one radius for all views.
    pub fn circular(angles: &[f64], radius: f64, voxel: [f64; 2]) -> Self {
        Self::new(angles, &vec![radius; angles.len()], voxel)
    }

    /// Sets the blur.
    pub fn collimator(self, collimator: Collimator) -> Self {
        Self { collimator, ..self }
    }

    fn check(&self) -> Result<()> {
        let Self { angles, radii, voxel, collimator: Collimator { slope, at_face, intrinsic } } =
            self;
        if angles.is_empty() {
            return Err(Error::shape("angles", "at least one view", 0));
        }
        if radii.len() != angles.len() {
            return Err(Error::shape(
                "radii",
                format!("{}, one for each angle", angles.len()),
                radii.len(),
            ));
        }
        if let Some(angle) = angles.iter().find(|angle| !angle.is_finite()) {
            return Err(Error::value("angles", "finite numbers", angle));
        }
        if let Some(width) =
            [slope, at_face, intrinsic].into_iter().find(|&it| !(0.0..f64::MAX).contains(it))
        {
            return Err(Error::value("collimator", "finite numbers, 0 or more", width));
        }
        radii.iter().try_for_each(|&radius| positive("radius", radius).map(drop))?;
        voxel.iter().try_for_each(|&size| positive("voxel size", size).map(drop))
    }

    /// The scan of a volume that is not empty, and its table.
    pub(super) fn orbit(&self, volume: [usize; 3]) -> Result<(Orbit, Vec<f64>)> {
        self.check()?;
        let (orbit, [width, _]) = (Orbit::new(volume, self.angles.len()), self.voxel);
        bounded("samples in one view", &[orbit.depths, orbit.bins, volume[2]], MAX_INDEXED)?;
        let deviations = |radius: f64, depth| {
            let deviation = self.collimator.deviation(radius - width * orbit.ahead(depth));
            self.voxel.map(|size| deviation / size)
        };
        let farthest = self.radii.iter().flat_map(|&radius| deviations(radius, orbit.depths - 1));
        let widest = farthest.fold(0.0, f64::max);
        if widest > WIDEST_BLUR {
            let found = format!("{widest:.3e}; are all lengths in one unit?");
            return Err(Error::value(
                "collimator",
                format!("a blur of at most {WIDEST_BLUR} voxels"),
                found,
            ));
        }
        let orbit = orbit.widened(widest);
        bounded("weights of the blurs of all views", &[orbit.views, orbit.row_len()], MAX_TABLE)?;
        let row = |(&angle, &radius)| orbit.row(angle, width, |depth| deviations(radius, depth));
        Ok((orbit, self.angles.iter().zip(&self.radii).flat_map(row).collect()))
    }
}
