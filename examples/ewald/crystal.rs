//! Ions in a periodic cube. Lengths are in nearest-neighbour distances, and Coulomb's constant is 1.

use rand::RngExt;
use rand::rngs::StdRng;

/// The furthest that an ion moves along each axis.
const DISPLACEMENT: f64 = 0.2;
/// The least and most that an ion keeps of its formal charge.
const CHARGE_SHARES: std::ops::Range<f64> = 0.6..1.0;

#[derive(Clone)]
pub struct Crystal {
    pub side: f64,
    pub positions: Vec<[f64; 3]>,
    pub charges: Vec<f64>,
}

impl Crystal {
    /// With `cells` unit cells of eight ions along each side.
    pub fn rock_salt(cells: usize) -> Self {
        let sites = || cube(0..2 * cells as i32);
        let charge = |site: [i32; 3]| if site.iter().sum::<i32>() % 2 == 0 { 1.0 } else { -1.0 };
        Self {
            side: 2.0 * cells as f64,
            positions: sites().map(|site| site.map(f64::from)).collect(),
            charges: sites().map(charge).collect(),
        }
    }

    /// With every ion moved, and given a partial charge of its own.
    pub fn disordered(&self, random: &mut StdRng) -> Self {
        let mut crystal = self.clone();
        for coordinate in crystal.positions.as_flattened_mut() {
            *coordinate += random.random_range(-DISPLACEMENT..DISPLACEMENT);
        }
        for charge in &mut crystal.charges {
            *charge *= random.random_range(CHARGE_SHARES);
        }
        crystal
    }
}

/// Every triple from `range`, with the last index fastest.
pub fn cube(range: impl Iterator<Item = i32> + Clone) -> impl Iterator<Item = [i32; 3]> {
    itertools::iproduct!(range.clone(), range.clone(), range).map(Into::into)
}

pub fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}
