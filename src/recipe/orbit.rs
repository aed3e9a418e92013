//! A SPECT scan as plain data: its sizes, and a table of each view's rotation and blurs.

/// Blurs are cut off this many standard deviations out.
const DEVIATIONS: f64 = 4.0;
/// A view's row of the table starts with its cosine, its sine and the voxels' width.
const HEADER: usize = 3;

/// Each view sees the volume as planes `[depths, bins, slices]`, the first nearest to the detector.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Orbit {
    pub volume: [usize; 3],
    pub views: usize,
    pub bins: usize,
    pub depths: usize,
    /// How many weights a blur has room for.
    pub taps: usize,
}

/// What to compute, with `P` the projector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Projection {
    /// `P activity`
    Forward,
    /// `Pᵀ counts`
    Back,
    /// The gradient of `counts · P activity` by the attenuation.
    Gradient,
}

impl Orbit {
    /// With no room for blurs yet. The planes cover the volume's corners, and lie on its rows when
    /// the angle is zero.
    pub fn new(volume: [usize; 3], views: usize) -> Self {
        let [rows, columns, _] = volume;
        let diagonal = (rows as f64 + 1.0).hypot(columns as f64 + 1.0) as usize;
        Self {
            volume,
            views,
            bins: rows.max(columns),
            depths: diagonal + (diagonal + rows) % 2,
            taps: 1,
        }
    }

    /// With room for a blur of `deviation` voxels.
    pub fn widened(self, deviation: f64) -> Self {
        Self { taps: self.taps.max(1 + reach(deviation, self.bins.max(self.volume[2]))), ..self }
    }

    /// How far plane `depth` lies from the axis toward the detector, in voxels.
    pub fn ahead(&self, depth: usize) -> f64 {
        (self.depths - 1) as f64 / 2.0 - depth as f64
    }

    pub fn row_len(&self) -> usize {
        HEADER + 2 * self.depths * (self.taps + 1)
    }

    /// One view's row. For each depth it has a blur across and one along the axis, of these
    /// `deviations` in voxels: how far it reaches, and then its weights from the centre out.
    pub fn row(&self, angle: f64, voxel: f64, deviations: impl Fn(usize) -> [f64; 2]) -> Vec<f64> {
        let mut row = vec![angle.cos(), angle.sin(), voxel];
        for (deviation, len) in (0..self.depths)
            .flat_map(|depth| deviations(depth).into_iter().zip([self.bins, self.volume[2]]))
        {
            let weight = |distance: usize| {
                if distance == 0 {
                    1.0
                } else {
                    (-0.5 * (distance as f64 / deviation).powi(2)).exp()
                }
            };
            // What falls off the detector is lost, so it counts toward the total.
            let total = 1.0 + 2.0 * (1..=reach(deviation, usize::MAX)).map(weight).sum::<f64>();
            row.push(reach(deviation, len) as f64);
            row.extend((0..self.taps).map(|distance| weight(distance) / total));
        }
        row
    }

    /// The cosine, sine and voxel width of a view's `row`.
    pub fn header<T: Copy>(row: &[T]) -> [T; HEADER] {
        [row[0], row[1], row[2]]
    }

    /// The weights across and along the axis at `depth`, from a view's `row`.
    pub fn blurs<'a, T: Copy + Into<f64>>(&self, row: &'a [T], depth: usize) -> [&'a [T]; 2] {
        [0, 1].map(|axis| {
            let blur = &row[HEADER + (2 * depth + axis) * (self.taps + 1)..];
            &blur[1..=1 + blur[0].into() as usize]
        })
    }
}

fn reach(deviation: f64, len: usize) -> usize {
    ((DEVIATIONS * deviation).ceil() as usize).min(len - 1)
}
