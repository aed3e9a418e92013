//! Random torsos: their activity, and their attenuation at 140 keV.

use rand::RngExt;
use rand::rngs::StdRng;

/// Per centimetre.
const WATER: f32 = 0.154;
const LUNG: f32 = 0.045;
const BONE: f32 = 0.25;

/// In units of half the volume's width.
#[derive(Clone, Copy)]
struct Ellipsoid {
    center: [f32; 3],
    radii: [f32; 3],
}

impl Ellipsoid {
    fn scaled(self, factor: f32) -> Self {
        Self { radii: self.radii.map(|radius| radius * factor), ..self }
    }

    /// From 1 inside to 0 outside, over an `edge` of about this width.
    fn covers(&self, at: [f32; 3], edge: f32) -> f32 {
        let offset = |axis: usize| (at[axis] - self.center[axis]) / self.radii[axis];
        let reach = offset(0).hypot(offset(1)).hypot(offset(2));
        (0.5 + (1.0 - reach) * self.radii[0].min(self.radii[1]) / edge).clamp(0.0, 1.0)
    }
}

/// The activity and the attenuation of a volume of `size` by `size` by `slices`.
pub fn torso(size: usize, slices: usize, random: &mut StdRng) -> [Vec<f32>; 2] {
    let mut near = |center: [f32; 3], radii: [f32; 3], spread: f32| Ellipsoid {
        center: center.map(|at| at + spread * random.random_range(-1.0..1.0)),
        radii: radii.map(|radius| radius * random.random_range(0.85..1.15)),
    };
    let heart = near([-0.1, 0.1, 0.0], [0.24, 0.24, 0.3], 0.05);
    // Each part replaces those before it.
    let parts = [
        (near([0.0; 3], [0.55, 0.78, 100.0], 0.0), [1.0, WATER]),
        (near([0.0, -0.38, 0.1], [0.3, 0.17, 0.6], 0.03), [0.3, LUNG]),
        (near([0.05, 0.45, 0.1], [0.27, 0.13, 0.6], 0.03), [0.3, LUNG]),
        (near([0.36, 0.0, 0.0], [0.08, 0.08, 100.0], 0.02), [0.8, BONE]),
        (heart, [4.0, WATER]),
        (heart.scaled(0.55), [1.0, WATER]),
        (near([0.1, -0.2, 0.0], [0.1; 3], 0.15), [5.0, WATER]),
    ];
    let voxel = 2.0 / size as f32;
    let place = |index: usize, len: usize| (index as f32 - (len - 1) as f32 / 2.0) * voxel;
    [0, 1].map(|quantity| {
        let value = |at: usize| {
            let at = [
                place(at / slices / size, size),
                place(at / slices % size, size),
                place(at % slices, slices),
            ];
            parts.iter().fold(0.0, |under, (part, values)| {
                under + part.covers(at, 1.5 * voxel) * (values[quantity] - under)
            })
        };
        (0..size * size * slices).map(value).collect()
    })
}
