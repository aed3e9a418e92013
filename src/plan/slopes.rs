//! The gradient by points of types 1 and 2 with one FFT for all axes, where a GPU can do that
//! within the tolerance.

use std::f64::consts::TAU;

use cube_nufft_kernels::Launcher;

use super::Pipeline;
use super::build::Placement;
use crate::engine::gpu::{Gpu, Points, Rows};
use crate::engine::{At, Direction, Engine, Fused};
use crate::recipe::{Gridding, Slopes};

impl<L: Launcher> Pipeline<Gpu<L>> {
    fn slopes(&self) -> Option<(&Points<L>, &Gridding, &'static Slopes)> {
        let (tables, points) = (self.tables.as_ref()?, self.sources.as_ref()?);
        let Placement::Periodic(_, gridding) = &tables.placement else { return None };
        let slopes = Slopes::for_gridding(gridding, self.engine.arithmetic())?;
        points.has_room_for_slopes().then_some((points, gridding, slopes))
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
        let (points, gridding, slopes) = self.slopes().expect("the caller has asked");
        // An axis of one mode is constant, whatever rounding makes of it.
        let per_radian =
            |(&cells, &modes): (&usize, &usize)| if modes > 1 { cells as f64 / TAU } else { 0.0 };
        let slopes = cube_nufft_kernels::Slopes {
            integrals: slopes.integrals.iter().flatten().copied().collect(),
            factors: gridding.grid.iter().zip(&self.signature.sides[1]).map(per_radian).collect(),
        };
        let stack = vectors / self.signature.sets();
        self.run_until_last(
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
