//! Type 3 as spreading followed by a type 2.
//!
//! With sources about `C` and targets about `D`, `t·x = (t - D)(x - C) + D(x - C) + tC`. The last
//! two terms are phases of the sources and of the targets. For the first, sources are spread onto
//! cells `h` apart, which are then the modes of a type 2 at the angles `(t - D)h`. So the cost
//! follows the widths of the two boxes, and not their centres.

use std::f64::consts::{FRAC_2_PI, PI};

use super::window::OVERSAMPLINGS;
use super::{Arithmetic, FftStep, Frame, Gridding, MAX_CELLS, Window, fine_length, is_large};
use crate::{FftOptions, Order, Sign};

/// How much more rounding a work item's worst values cause than random ones.
const WORST_OVER_RANDOM_VALUES: f64 = 5.0;
/// Rows of a multiple of this start on a sector of memory, in either precision.
const ALIGNED_CELLS: usize = 4;

/// The bounding boxes of point sets: one centre each, and a size that holds them all.
#[derive(Clone, Debug)]
pub(crate) struct Boxes {
    /// By set, then by axis.
    centers: Vec<f64>,
    half_widths: Vec<f64>,
}

impl Boxes {
    /// From the least and greatest coordinate by set and axis; a reversed pair is an empty range.
    pub fn new(extents: &[[f64; 2]], dims: usize) -> Self {
        let mut half_widths = vec![0.0f64; dims];
        let mut centers = Vec::new();
        for (index, &[low, high]) in extents.iter().enumerate() {
            let [low, high] = if low <= high { [low, high] } else { [0.0; 2] };
            let center = low.midpoint(high);
            let half_width = &mut half_widths[index % dims];
            *half_width = half_width.max(center - low).max(high - center);
            centers.push(center);
        }
        Self { centers, half_widths }
    }

    /// Along each axis, how many modes a type 1 of the same difficulty has.
    pub fn modes(&self, other: &Self) -> Vec<f64> {
        let modes = |(x, s): (&f64, &f64)| x * s * FRAC_2_PI;
        self.half_widths.iter().zip(&other.half_widths).map(modes).collect()
    }

    fn center(&self, set: usize, axis: usize) -> f64 {
        self.centers[(set * self.half_widths.len() + axis) % self.centers.len()]
    }
}

/// A factor for each point: `exp(2πi Σ phase)`, over a window's spectrum if there is one.
pub(crate) struct Weights {
    /// By set, then by axis.
    pub phase: Vec<Frame>,
    /// The window, and the frames from coordinates to its frequencies.
    pub correction: Option<(&'static Window, Vec<Frame>)>,
}

/// The two grids of a type 3.
#[derive(Clone, Debug)]
pub(crate) struct Type3Recipe {
    pub sources: Gridding,
    /// The targets lie within the sources' band, so this is only the middle of what the FFTs give.
    pub targets: Gridding,
    /// The lengths of those.
    pub lengths: Vec<usize>,
}

/// The cells that sources need along an axis of `modes`, windows included.
fn cells_for(modes: f64, window: &Window) -> f64 {
    (modes * PI / window.band).ceil() + window.width as f64 + 1.0
}

impl Type3Recipe {
    /// The pairs of grids that meet `tolerance` for at least about `count` points on either side,
    /// smallest first. The boxes' modes must be finite.
    ///
    /// Sources and targets may all lie in the corners of their boxes, so errors are budgeted at the
    /// worst frequency of every axis, and those of the two windows as if they lined up.
    pub fn candidates(
        sources: &Boxes,
        targets: &Boxes,
        count: usize,
        tolerance: f64,
        arithmetic: Arithmetic,
    ) -> Vec<Self> {
        let modes = sources.modes(targets);
        let (dims, large) = (modes.len() as i32, is_large(modes.iter().copied(), count));
        // Points may also share one offset from the cells, where the error is up to √2 of its rms.
        let aliasing = |window: &Window| f64::from(dims.max(2)).sqrt() * window.error.worst;
        let recipe = |first: &'static Window, oversampling: usize| {
            let fine = |second: &Window| -> Vec<_> {
                let coarse =
                    modes.iter().map(|&modes| cells_for(modes, first).min(2.0 * MAX_CELLS as f64));
                coarse.map(|cells| fine_length(cells as usize, oversampling, second)).collect()
            };
            // At the band's edge the second window also reads further in, where the first one's
            // spectrum, and so the data, is larger. On a short axis that is much further.
            let leaked = |second: &Window| {
                let shortest = fine(second).into_iter().min().unwrap_or(1) as f64;
                let inside = (first.band - PI * second.width as f64 / shortest).max(0.0);
                aliasing(second) * first.spectrum_at(inside) / first.spectrum_at(first.band)
            };
            let second =
                Window::narrowest(oversampling, 0.9 * tolerance - aliasing(first), large, leaked)?;
            let gain = |window: &Window| window.grid_noise.worst.powi(dims).max(1.0);
            let rounding = arithmetic.rounding * gain(first) * gain(second);
            let spent = (aliasing(first) + leaked(second)).hypot(rounding);
            if spent >= tolerance {
                return None;
            }
            let gridding = |grid, window: &'static Window, later_gain: f64| {
                let noise = window.tap_noise;
                let term_gain =
                    noise.typical.powi(dims).max(noise.worst.powi(dims) / WORST_OVER_RANDOM_VALUES);
                Gridding::new(
                    grid,
                    window,
                    [tolerance, spent],
                    [term_gain, gain(window)].map(|gain| gain * later_gain),
                )
            };
            let fine = fine(second);
            // All the modes that the fine grid has room for, so that one grid serves many extents.
            let room =
                |&cells: &usize| (cells as f64 / OVERSAMPLINGS[oversampling] + 1e-6) as usize;
            let reached = |&cells: &usize| {
                let least = (cells as f64 * first.band / PI) as usize + second.width + 3;
                least.next_multiple_of(ALIGNED_CELLS).min(cells)
            };
            Some(Self {
                sources: gridding(fine.iter().map(room).collect(), first, 1.0),
                // In the adjoint, the targets' weights scale these errors up too.
                targets: gridding(fine.iter().map(reached).collect(), second, gain(first)),
                lengths: fine,
            })
        };
        let oversamplings = || 0..OVERSAMPLINGS.len();
        let firsts = oversamplings()
            .filter_map(|index| Window::narrowest(index, 0.5 * tolerance, large, aliasing));
        firsts
            .flat_map(|first| oversamplings().filter_map(move |index| recipe(first, index)))
            .collect()
    }

    /// Whether these grids also serve other boxes, without being wastefully large.
    pub fn suits(&self, sources: &Boxes, targets: &Boxes) -> bool {
        let Gridding { grid, window, .. } = &self.sources;
        let needs = sources.modes(targets).into_iter().map(|modes| cells_for(modes, window));
        let shares: Vec<f64> =
            needs.zip(grid).map(|(needed, &cells)| needed / cells as f64).collect();
        shares.iter().all(|&share| share <= 1.0) && shares.iter().product::<f64>() > 0.4
    }

    /// From the sources' grid to the targets'.
    pub fn steps(&self, sign: Sign) -> Vec<FftStep> {
        let options = FftOptions::new().sign(-sign).order(Order::Fft);
        let steps = FftStep::to_modes(
            &self.lengths,
            &self.sources.grid,
            Some(self.targets.window),
            options,
        );
        let cropped = |mut step: FftStep| {
            step.outer = self.targets.grid[..step.axis].iter().product();
            step.sides[0].len = self.targets.grid[step.axis];
            step.adjoint()
        };
        steps.into_iter().rev().map(cropped).collect()
    }

    /// For the sources and then the targets of `sets` sets: where their windows start, and their
    /// weights.
    pub fn placements(
        &self,
        sources: &Boxes,
        targets: &Boxes,
        sets: usize,
        sign: Sign,
    ) -> [(Vec<Frame>, Weights); 2] {
        let dims = sources.half_widths.len();
        let window = self.sources.window;
        let spacing = |axis: usize| {
            let reach = (self.sources.grid[axis] - window.width) as f64 / 2.0 - 0.25;
            // As fine as the grid allows, which keeps the targets furthest inside the band.
            let finest = sources.half_widths[axis] / reach;
            let coarsest = window.band / targets.half_widths[axis];
            if finest > 0.0 { finest } else { coarsest.min(1.0) }.max(f64::MIN_POSITIVE)
        };
        let each = |frame: &dyn Fn(usize, usize) -> Frame| -> Vec<Frame> {
            (0..sets * dims).map(|index| frame(index / dims, index % dims)).collect()
        };
        let starts = |frames: &[Frame], gridding: &Gridding| {
            let start = |frame: &Frame, axis| {
                frame.at_window_start(gridding.window.width, gridding.grid[axis])
            };
            each(&|set, axis| start(&frames[set * dims + axis], axis))
        };
        let cells = each(&|set, axis| {
            Frame::periods(spacing(axis), self.sources.grid[axis]).about(sources.center(set, axis))
        });
        let angles =
            each(&|set, axis| Frame::radians(spacing(axis)).about(targets.center(set, axis)));
        let target_cells = each(&|set, axis| {
            let whole = Frame::radians(spacing(axis));
            whole
                .cropped(self.lengths[axis], self.targets.grid[axis])
                .about(targets.center(set, axis))
        });
        let source_phase = each(&|set, axis| {
            Frame::radians(sign.value() * targets.center(set, axis))
                .about(sources.center(set, axis))
        });
        let target_phase =
            each(&|set, axis| Frame::radians(sign.value() * sources.center(set, axis)));
        [
            (starts(&cells, &self.sources), Weights { phase: source_phase, correction: None }),
            (
                starts(&target_cells, &self.targets),
                Weights { phase: target_phase, correction: Some((window, angles)) },
            ),
        ]
    }
}
