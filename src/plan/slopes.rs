//! The gradient by points of types 1 and 2 with one FFT for all axes, where a GPU can do that
//! within the tolerance.

use std::f64::consts::TAU;

use cube_nufft_kernels::Launcher;

use super::Pipeline;
use super::build::Placement;
use crate::engine::gpu::{Gpu, Points, Rows};
use crate::engine::{At, Direction, Fused};
use crate::recipe::Gridding;

impl<L: Launcher> Pipeline<Gpu<L>> {
    fn slopes(&self) -> Option<(&Self, &Points<L>, &Gridding)> {
        let sloped = self.sloped.as_ref()?;
        let Placement::Periodic(_, gridding) = &sloped.tables.as_ref()?.placement else {
            return None;
        };
        Some((sloped, sloped.sources.as_ref()?, gridding))
    }

    /// Whether [`Self::point_gradient`] may be called.
    pub fn fuses_gradient(&self) -> bool {
        self.slopes().is_some()
    }

    /// For each point and axis, `Re(conj(values) * slope of the type 2 of modes)`, summed over the
    /// vectors that share the point.
    pub fn point_gradient(
        &self,
        vectors: usize,
        modes: &Rows<L::Buffer>,
        values: &Rows<L::Buffer>,
        gradient: &mut Rows<L::Buffer>,
    ) {
        let (sloped, points, gridding) = self.slopes().expect("the caller has asked");
        // An axis of one mode is constant, whatever rounding makes of it.
        let per_radian =
            |(&cells, &modes): (&usize, &usize)| if modes > 1 { cells as f64 / TAU } else { 0.0 };
        let slopes = cube_nufft_kernels::Slopes {
            window: gridding.window.taps.iter().flatten().copied().collect(),
            factors: gridding.grid.iter().zip(&self.signature.sides[1]).map(per_radian).collect(),
        };
        let stack = vectors / self.signature.sets();
        sloped.run_until_last(
            Direction::Adjoint.into(),
            vectors,
            &Fused::NONE,
            modes,
            |_, first, slab, grid| {
                let values = At { values, start: first * self.signature.len(0) };
                points.slopes(&slopes, slab, first % stack > 0, grid, values, gradient);
            },
        );
    }
}
