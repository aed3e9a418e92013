//! FFTs along one axis, as plain data.

use crate::{FftOptions, Order, Sign};

use super::Window;

/// Which values of a line are stored on one side of a step. The rest are zero going in and dropped
/// coming out.
#[derive(Clone, Debug)]
pub(crate) struct Side {
    /// The lowest `len` frequencies are stored.
    pub len: usize,
    pub order: Order,
    /// The window whose spectrum each is divided by.
    pub window: Option<&'static Window>,
    /// Whether each is also multiplied by its frequency.
    pub moment: bool,
    /// Without this, the array is dense.
    pub nest: Option<Nest>,
}

/// The whole grid, in whose corner an array lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nest {
    /// The distance between a line's values.
    pub inner: usize,
    /// Neighbouring lines come in rows of `row`, which are `pitch` apart.
    pub row: usize,
    pub pitch: usize,
}

impl Side {
    fn whole(len: usize, order: Order) -> Self {
        Self { len, order, window: None, moment: false, nest: None }
    }

    /// How many of the stored values are the line's last; the others are its first.
    pub fn negative(&self) -> usize {
        self.len / 2
    }

    /// Where the line's first value is stored. The others follow it cyclically.
    pub fn rotation(&self) -> usize {
        self.order.origin(self.len)
    }

    /// The factor of each stored value, on a line of `length`.
    pub fn factors(&self, length: usize) -> Option<Vec<f64>> {
        let (window, step) = (self.window?, std::f64::consts::TAU / length as f64);
        let factor = |k: f64| (if self.moment { k } else { 1.0 }) / window.spectrum_at(k * step);
        Some(self.order.frequencies(self.len).map(factor).collect())
    }
}

/// DFTs of `length` along the middle axis of `[outer, len, inner]`, times `scale`.
#[derive(Clone, Debug)]
pub(crate) struct FftStep {
    pub axis: usize,
    pub length: usize,
    pub outer: usize,
    pub inner: usize,
    pub sign: Sign,
    pub scale: f64,
    /// The input's, then the output's.
    pub sides: [Side; 2],
    /// Whether its input is in the buffer of its output.
    pub in_place: bool,
}

fn scale(unitary: bool, len: usize) -> f64 {
    if unitary { (len as f64).sqrt().recip() } else { 1.0 }
}

impl FftStep {
    /// From a grid to its deconvolved modes. Each axis is cropped before the next is transformed, and
    /// the contiguous one goes first, while the array is largest.
    pub fn to_modes(
        grid: &[usize],
        modes: &[usize],
        window: Option<&'static Window>,
        options: FftOptions,
    ) -> Vec<Self> {
        let step = |axis: usize| Self {
            axis,
            length: grid[axis],
            outer: grid[..axis].iter().product(),
            inner: modes[axis + 1..].iter().product(),
            sign: options.sign,
            scale: scale(options.unitary, modes[axis]),
            sides: [
                Side::whole(grid[axis], Order::Fft),
                Side { window, ..Side::whole(modes[axis], options.order) },
            ],
            in_place: false,
        };
        (0..grid.len()).rev().map(step).collect()
    }

    /// Keeps all that lies between the steps of [`Self::to_modes`] in the grid's own buffer.
    pub fn nest(steps: &mut [Self]) {
        let (mut inner, pitch) = (1, steps[0].length);
        let row = steps[0].sides[1].len;
        for step in steps {
            let nest = Nest { inner, row: row.min(step.inner), pitch };
            step.in_place = step.axis > 0;
            step.sides[0].nest = Some(nest);
            step.sides[1].nest = step.in_place.then_some(nest);
            inner *= step.length;
        }
    }

    /// The plain FFT of an array of `shape` along `axis`.
    pub fn along(shape: &[usize], axis: usize, options: FftOptions) -> Self {
        let length = shape[axis];
        Self {
            axis,
            length,
            outer: shape[..axis].iter().product(),
            inner: shape[axis + 1..].iter().product(),
            sign: options.sign,
            scale: scale(options.unitary, length),
            sides: [(); 2].map(|()| Side::whole(length, options.order)),
            in_place: false,
        }
    }

    /// The step that undoes this one's padding or cropping, with the opposite sign.
    pub fn adjoint(mut self) -> Self {
        self.sides.reverse();
        Self { sign: -self.sign, ..self }
    }

    /// How many values the buffer of one vector has on each side.
    pub fn rooms(&self) -> [usize; 2] {
        let whole = |nest: Nest| self.outer * self.length * nest.inner;
        [0, 1].map(|side| self.sides[side].nest.map_or(self.sizes()[side], whole))
    }

    /// How many values one vector has on each side.
    pub fn sizes(&self) -> [usize; 2] {
        [0, 1].map(|side| self.outer * self.sides[side].len * self.inner)
    }
}

/// The grid on which arrays of `shape` convolve without wrapping around.
pub(crate) fn padded_shape(shape: &[usize]) -> Vec<usize> {
    shape.iter().map(|len| smooth_length(2 * len - 1)).collect()
}

/// `len` without its prime factors up to `largest`.
pub(crate) fn rough_part(mut len: usize, largest: usize) -> usize {
    for factor in 2..=largest {
        while len.is_multiple_of(factor) {
            len /= factor;
        }
    }
    len
}

/// The first length from `least` on that is quick to transform, and keeps rows aligned.
pub(crate) fn smooth_length(least: usize) -> usize {
    let quarter = least.div_ceil(4);
    let powers = |base: usize, from: usize| {
        std::iter::successors(Some(from), move |&value| (value < quarter).then(|| value * base))
    };
    let odd_parts = powers(7, 1).flat_map(|from| powers(5, from)).flat_map(|from| powers(3, from));
    4 * odd_parts
        .map(|odd| odd * quarter.div_ceil(odd).next_power_of_two())
        .fold(usize::MAX, usize::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smooth_lengths_are_the_first_ones() {
        for least in 1..3000 {
            let first = (least..).find(|len| len % 4 == 0 && rough_part(*len, 7) == 1);
            assert_eq!(Some(smooth_length(least)), first);
        }
    }
}
