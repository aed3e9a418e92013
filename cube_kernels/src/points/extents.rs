//! The bounding box of each point set, which sizes a type 3 transform.

use cubecl::prelude::*;

use super::Coordinates;
use crate::launch::{UNITS, launch, scalars};
use crate::real::{Real, constant, is_finite};
use crate::{DeviceError, Launcher, Precision};

const MOST_CUBES: usize = 512;

scalars!(Shares { count, stride, cubes_per_set, cubes });

/// The least and greatest finite coordinate, by set and then axis. Where there is none, the least
/// is the greater. This waits for the device.
///
/// # Safety
/// `points` must hold what it says.
pub unsafe fn extents<L: Launcher>(
    launcher: &L,
    precision: Precision,
    points: &Coordinates<'_, L::Buffer>,
) -> Result<Vec<[f64; 2]>, DeviceError> {
    let Coordinates { buffer, sets, count, dims, stride } = *points;
    let cubes_per_set = count.div_ceil(8 * UNITS).clamp(1, MOST_CUBES.div_ceil(sets));
    let cubes = sets * cubes_per_set;
    let partial = launcher.allocate(cubes * dims * precision.complex_bytes());
    let largest = match precision {
        Precision::F32 => f32::MAX.into(),
        Precision::F64 => f64::MAX,
    };
    // SAFETY: the kernel reads `count` points of each set, and writes two reals per cube and axis.
    unsafe {
        launch!(
            launcher, bound::Bound[precision], cubes: cubes, units: UNITS,
            reads: [buffer], writes: [&partial], Shares { count, stride, cubes_per_set, cubes },
            (dims, largest.to_bits()),
        );
    }
    let partial = precision.decode(&launcher.download(&partial)?);
    let mut extents = vec![[f64::INFINITY, f64::NEG_INFINITY]; sets * dims];
    for (at, [least, negated_most]) in partial.as_chunks().0[..cubes * dims].iter().enumerate() {
        let [low, high] = &mut extents[at / dims / cubes_per_set * dims + at % dims];
        (*low, *high) = (low.min(*least), high.max(-negated_most));
    }
    Ok(extents)
}

#[cube(launch_unchecked)]
fn bound<F: Real>(
    coordinates: &[F],
    partial: &mut [F],
    shares: Shares,
    #[comptime] spec: (usize, u64),
) {
    if CUBE_POS >= shares.cubes {
        terminate!();
    }
    let dims = comptime![spec.0];
    let bounds = comptime![2 * dims];
    let unit = UNIT_POS as usize;
    let mut least = Array::<F>::new(bounds);
    #[unroll]
    for bound in 0..bounds {
        least[bound] = constant::<F>(comptime![f64::from_bits(spec.1)]);
    }
    let set_start = CUBE_POS / shares.cubes_per_set * shares.count;
    let first = CUBE_POS % shares.cubes_per_set * UNITS + unit;
    for point in range_stepped(first, shares.count, shares.cubes_per_set * UNITS) {
        #[unroll]
        for axis in 0..dims {
            let coordinate = coordinates[(set_start + point) * shares.stride + axis];
            if is_finite::<F>(coordinate) {
                least[2 * axis] = min(least[2 * axis], coordinate);
                least[2 * axis + 1] = min(least[2 * axis + 1], -coordinate);
            }
        }
    }

    let mut shared = Shared::<[F]>::new_slice(comptime![bounds * UNITS]);
    #[unroll]
    for bound in 0..bounds {
        shared[unit * bounds + bound] = least[bound];
    }
    #[unroll]
    for level in 1..comptime![UNITS.ilog2() as usize + 1] {
        sync_cube();
        let half = comptime![bounds * (UNITS >> level)];
        for at in range_stepped(unit, half, UNITS) {
            shared[at] = min(shared[at], shared[at + half]);
        }
    }
    if unit < bounds {
        partial[CUBE_POS * bounds + unit] = shared[unit];
    }
}
