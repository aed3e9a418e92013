//! Common MRI trajectories in radians, and conversion from other libraries' units.
//!
//! Points come shot after shot, and reach the edge of k-space, `π`, on a grid of any size. A spoke or
//! a shot needs at least as many samples as the image is wide; scanners take twice that.
//!
//! ```
//! use cube_nufft::{Complex, Options, slice::Plan, trajectory};
//!
//! let plan = Plan::new(&trajectory::golden_angle(13, 64)?, &[32, 32], Options::new())?;
//! assert_eq!(plan.type2(&[Complex::new(1.0, 0.0); 32 * 32])?.len(), 13 * 64);
//! # Ok::<(), cube_nufft::Error>(())
//! ```

use std::f64::consts::{PI, TAU};

use crate::error::bounded;
use crate::recipe::MAX_POINTS;
use crate::{Error, Result};

/// `(√5 - 1)/2`
const GOLDEN: f64 = 0.618_033_988_749_894_9;
/// The golden means of the plane: `x²` and `x`, where `x³ + x = 1`.
const GOLDEN_MEANS: [f64; 2] = [0.465_571_231_876_768, 0.682_327_803_828_019_3];

/// `point(shot, sample)` for all of them.
fn shots<const D: usize>(
    shots: usize,
    samples: usize,
    point: impl Fn(usize, usize) -> [f64; D],
) -> Result<Vec<[f64; D]>> {
    let count = bounded("points in a trajectory", &[shots, samples], MAX_POINTS)?;
    Ok((0..count).map(|index| point(index / samples, index % samples)).collect())
}

fn spokes_along<const D: usize>(
    spokes: usize,
    samples: usize,
    direction: impl Fn(f64) -> [f64; D],
) -> Result<Vec<[f64; D]>> {
    shots(spokes, samples, |spoke, sample| {
        let radius = TAU * (sample as f64 - (samples / 2) as f64) / samples as f64;
        direction(spoke as f64).map(|component| radius * component)
    })
}

fn unit(angle: f64) -> [f64; 2] {
    [angle.cos(), angle.sin()]
}

/// Spokes through the centre at even angles over half a turn, the first along axis 0. Sample
/// `⌊samples/2⌋` of each is the centre, and samples are `2π/samples` apart.
pub fn radial(spokes: usize, samples: usize) -> Result<Vec<[f64; 2]>> {
    spokes_along(spokes, samples, |spoke| unit(PI * spoke / spokes as f64))
}

/// Spokes like those of [`radial`], each 111.25° on from the last, so that any run of them covers
/// k-space about evenly.
pub fn golden_angle(spokes: usize, samples: usize) -> Result<Vec<[f64; 2]>> {
    spokes_along(spokes, samples, |spoke| unit(PI * GOLDEN * spoke))
}

/// Spokes like those of [`radial`] in three dimensions. Their directions follow the two golden means,
/// so that any run of them covers the sphere about evenly.
pub fn radial_3d(spokes: usize, samples: usize) -> Result<Vec<[f64; 3]>> {
    spokes_along(spokes, samples, |spoke| {
        let height = (GOLDEN_MEANS[0] * spoke).fract();
        let [x, y] =
            unit(TAU * GOLDEN_MEANS[1] * spoke).map(|x| x * (1.0 - height * height).sqrt());
        [height, x, y]
    })
}

/// Archimedean spirals from the centre outwards, of `turns` turns each, rotated evenly. Samples are
/// about evenly spaced along an arm. An image `N` wide is fully sampled when `arms·turns ≥ N/2`.
pub fn spiral(arms: usize, samples: usize, turns: f64) -> Result<Vec<[f64; 2]>> {
    if !(turns > 0.0 && turns <= MAX_POINTS as f64) {
        return Err(Error::value("turns", format!("above 0, and at most {MAX_POINTS}"), turns));
    }
    // The arc up to angle `a` is near `a·√(1 + a²/4)`, which can be inverted.
    let (last, arc) = (TAU * turns, |angle: f64| angle * (angle / 2.0).hypot(1.0));
    shots(arms, samples, |arm, sample| {
        let length = arc(last) * sample as f64 / samples as f64;
        let angle = length * (2.0 / (1.0 + length.hypot(1.0))).sqrt();
        unit(angle + TAU * arm as f64 / arms as f64).map(|component| component * PI * angle / last)
    })
}

/// The points of a `plane` in each of the `partitions` of a volume `depth` deep along axis 0: a stack
/// of stars, or of spirals. Partitions are integer frequencies.
pub fn stack(plane: &[[f64; 2]], partitions: &[isize], depth: usize) -> Result<Vec<[f64; 3]>> {
    if depth == 0 {
        return Err(Error::value("depth", "1 or more", depth));
    }
    shots(partitions.len(), plane.len(), |partition, index| {
        [TAU * partitions[partition] as f64 / depth as f64, plane[index][0], plane[index][1]]
    })
}

/// A [`golden_angle`] star in every partition of a volume `depth` deep along axis 0, in ascending
/// order.
pub fn stack_of_stars(depth: usize, spokes: usize, samples: usize) -> Result<Vec<[f64; 3]>> {
    bounded("points in a trajectory", &[depth, spokes.max(1), samples.max(1)], MAX_POINTS)?;
    let partitions = Vec::from_iter(-(depth as isize / 2)..(depth as isize + 1) / 2);
    stack(&golden_angle(spokes, samples)?, &partitions, depth)
}

/// How another library measures k-space. In each of them, as here, coordinate `d` pairs with the
/// image's index `d`.
///
/// ```
/// use std::f64::consts::PI;
/// use cube_nufft::trajectory::Units;
///
/// assert_eq!(Units::Bart.to_radians(&[-32.0, 8.0], &[64, 32])?, [-PI, PI / 2.0]);
/// # Ok::<(), cube_nufft::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Units {
    /// Cycles per field of view, from `-N/2` to `N/2`.
    Bart,
    /// Cycles per field of view, like BART's.
    Sigpy,
    /// Cycles per pixel, from -1/2 to 1/2.
    NfftJl,
}

impl Units {
    /// Flat coordinates `[.., D]` in these units as radians, for an image of `shape`.
    pub fn to_radians(self, coordinates: &[f64], shape: &[usize]) -> Result<Vec<f64>> {
        self.convert(coordinates, shape, |value, period| value / period * TAU)
    }

    /// Flat coordinates `[.., D]` in radians as these units, for an image of `shape`.
    pub fn from_radians(self, coordinates: &[f64], shape: &[usize]) -> Result<Vec<f64>> {
        self.convert(coordinates, shape, |value, period| value / TAU * period)
    }

    fn convert(
        self,
        coordinates: &[f64],
        shape: &[usize],
        scale: fn(f64, f64) -> f64,
    ) -> Result<Vec<f64>> {
        if shape.is_empty() || shape.contains(&0) {
            return Err(Error::shape("image", "1 or more axes, none empty", format!("{shape:?}")));
        }
        if !coordinates.len().is_multiple_of(shape.len()) {
            let expected = format!("whole points of {} coordinates", shape.len());
            return Err(Error::shape("coordinates", expected, coordinates.len()));
        }
        let period = |&len: &usize| if self == Self::NfftJl { 1.0 } else { len as f64 };
        let periods = shape.iter().map(period).cycle();
        Ok(coordinates.iter().zip(periods).map(|(&value, period)| scale(value, period)).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn length(point: &[f64]) -> f64 {
        point.iter().map(|x| x * x).sum::<f64>().sqrt()
    }

    fn assert_near(found: &[f64], exact: &[f64]) {
        assert_eq!(found.len(), exact.len());
        assert!(found.iter().zip(exact).all(|(a, b)| (a - b).abs() < 1e-12), "{found:?}");
    }

    #[test]
    fn spokes_cross_the_centre_at_their_angles() {
        let half = PI / 2.0;
        let cross = [[-PI, 0.0], [-half, 0.0], [0.0; 2], [half, 0.0]];
        let cross = [cross, cross.map(|[x, y]| [y, x])].concat();
        assert_near(radial(2, 4).unwrap().as_flattened(), cross.as_flattened());
        let [x, y] = golden_angle(2, 5).unwrap()[9];
        assert!((y.atan2(x).to_degrees() - 111.246).abs() < 1e-3);
        assert_near(&[length(&[x, y])], &[0.8 * PI]);
    }

    #[test]
    fn any_run_of_3d_spokes_covers_the_sphere() {
        assert_near(&[GOLDEN_MEANS[1].powi(3) + GOLDEN_MEANS[1]], &[1.0]);
        let points = radial_3d(700, 2).unwrap();
        let ends: Vec<_> = points[600..].iter().step_by(2).collect();
        for (a, b) in (0..9).map(|entry| (entry / 3, entry % 3)) {
            let moment = ends.iter().map(|end| end[a] * end[b]).sum::<f64>() / (400.0 * PI * PI);
            assert!((moment - if a == b { 1.0 / 3.0 } else { 0.0 }).abs() < 0.01);
        }
    }

    #[test]
    fn spirals_are_archimedean_and_evenly_sampled() {
        let points = spiral(3, 2000, 5.0).unwrap();
        for (index, point) in points.iter().enumerate() {
            let radius = length(point);
            let angle = TAU * (5.0 * radius / PI + (index / 2000) as f64 / 3.0);
            assert_near(point, &unit(angle).map(|x| x * radius));
        }
        let step = |pair: &[[f64; 2]]| length(&[pair[1][0] - pair[0][0], pair[1][1] - pair[0][1]]);
        let steps: Vec<_> = points[..2000].windows(2).map(step).collect();
        assert!(steps.iter().all(|step| (step / steps[0] - 1.0).abs() < 0.1));
        assert!(points[0] == [0.0; 2] && (0.999 * PI..PI).contains(&length(&points[1999])));
    }

    #[test]
    fn a_stack_repeats_its_star() {
        let (stack, star) = (stack_of_stars(3, 2, 4).unwrap(), golden_angle(2, 4).unwrap());
        assert_eq!(stack.len(), 24);
        for (index, point) in stack.iter().enumerate() {
            let [x, y] = star[index % 8];
            assert_near(point, &[TAU * ((index / 8) as f64 - 1.0) / 3.0, x, y]);
        }
    }

    #[test]
    fn units_scale_each_axis_by_its_own_length() {
        let radians = [PI, -PI / 2.0, 0.0, PI];
        for (units, theirs) in [
            (Units::Bart, [4.0, -5.0, 0.0, 10.0]),
            (Units::Sigpy, [4.0, -5.0, 0.0, 10.0]),
            (Units::NfftJl, [0.5, -0.25, 0.0, 0.5]),
        ] {
            assert_near(&units.to_radians(&theirs, &[8, 20]).unwrap(), &radians);
            assert_near(&units.from_radians(&radians, &[8, 20]).unwrap(), &theirs);
        }
    }

    #[test]
    fn bad_arguments_are_errors() {
        assert_matches!(radial(usize::MAX, 2), Err(Error::TooLarge { .. }));
        assert_matches!(stack_of_stars(usize::MAX, 0, 2), Err(Error::TooLarge { .. }));
        assert_matches!(stack_of_stars(0, 2, 2), Err(Error::Value { .. }));
        assert_matches!(spiral(1, 8, f64::NAN), Err(Error::Value { .. }));
        assert_matches!(Units::Bart.to_radians(&[1.0; 3], &[4, 4]), Err(Error::Shape { .. }));
        assert!(radial(0, 8).unwrap().is_empty() && radial(8, 0).unwrap().is_empty());
    }
}
