//! The SPECT projector and its transposes, for many views in each launch.
//!
//! A view sees the volume as planes `[depths, bins, slices]`, the first nearest to the detector.
//! Units lie along the slices, which are contiguous everywhere.

mod blur;
mod rotate;

use cubecl::prelude::*;

use crate::launch::{UNITS, launch, scalars};
use crate::{Launcher, Precision};
use blur::{Blur, blur_planes};
use rotate::{March, march_rays, unrotate};

/// The most bytes in each of the two buffers of planes, unless one view needs more.
const PLANES_BYTES: usize = 256 << 20;
/// A view's row of the table starts with its cosine, its sine and the voxels' width.
const HEADER: usize = 3;

/// The sizes of a scan. For each view its table has a header, and for each depth a blur across and
/// one along the axis: how far it reaches, and then `taps` weights from the centre out.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// The volume's rows, columns and slices.
    pub volume: [usize; 3],
    /// How many views there are.
    pub views: usize,
    /// The detector's bins across the axis.
    pub bins: usize,
    /// How many planes a view has.
    pub depths: usize,
    /// How many weights a blur has room for.
    pub taps: usize,
}

/// What to compute, with `P` the projector.
pub enum Projection<'a, B> {
    /// `P activity`
    Forward(&'a B),
    /// `Pᵀ counts`
    Back(&'a B),
    /// The gradient of `counts · P activity` by the attenuation, of counts and then activity.
    Gradient(&'a B, &'a B),
}

scalars!(Views {
    /// The units of this launch.
    total,
    first_view,
    views,
    rows,
    columns,
    slices,
    bins,
    depths,
    taps,
    /// Where this item starts in volumes, in the attenuation, and in counts from `first_view` on.
    volume_start,
    attenuation_start,
    counts_start,
});

#[cube]
impl Views {
    fn table_row(&self, view: usize) -> usize {
        (self.first_view + view) * (HEADER + 2 * self.depths * (self.taps + 1))
    }
}

impl Scan {
    /// Overwrites `output`, for `items` volumes and an attenuation of `maps` volumes: as many, or one.
    ///
    /// # Safety
    /// Each buffer must hold its shape, in fewer than `2^31` reals, and so must one view's planes.
    /// No size may be zero, and no blur may reach past its taps.
    pub unsafe fn run<L: Launcher>(
        &self,
        launcher: &L,
        precision: Precision,
        [items, maps]: [usize; 2],
        [table, attenuation]: [&L::Buffer; 2],
        projection: Projection<'_, L::Buffer>,
        output: &L::Buffer,
    ) {
        let Self { volume: [rows, columns, slices], bins, depths, taps, .. } = *self;
        let (voxels, detector) = (rows * columns * slices, bins * slices);
        let view_bytes = depths * detector * precision.complex_bytes() / 2;
        let room = PLANES_BYTES.min(launcher.properties().memory.max_page_size as usize);
        let at_once = (room / view_bytes).clamp(1, self.views);
        let [planes, blurred] = &[(); 2].map(|()| launcher.allocate(at_once * view_bytes));

        for (item, first_view) in (0..items)
            .flat_map(|item| (0..self.views).step_by(at_once).map(move |first| (item, first)))
        {
            let views = at_once.min(self.views - first_view);
            let sizes = |total| Views {
                total,
                first_view,
                views,
                rows,
                columns,
                slices,
                bins,
                depths,
                taps,
                volume_start: item * voxels,
                attenuation_start: item % maps * voxels,
                counts_start: (item * self.views + first_view) * detector,
            };
            let (rays, cells) = (views * detector, views * depths * detector);
            // SAFETY: the caller vouches for its buffers, and the planes hold these views. Kernels
            // test every place in the volume, and marching back never reads what stands in for activity.
            unsafe {
                let blur = |input: &L::Buffer, output: &L::Buffer, total: usize, kind: Blur| {
                    launch!(
                        launcher, blur_planes::BlurPlanes[precision], cubes: total.div_ceil(UNITS), units: UNITS,
                        reads: [table, input], writes: [output], sizes(total), kind,
                    )
                };
                let march = |activity: &L::Buffer, planes: &L::Buffer, kind: March| {
                    launch!(
                        launcher, march_rays::MarchRays[precision], cubes: rays.div_ceil(UNITS), units: UNITS,
                        reads: [table, attenuation, activity], writes: [planes], sizes(rays), kind,
                    )
                };
                let (counts, activity, kind) = match projection {
                    Projection::Forward(activity) => {
                        march(activity, planes, March::Emit);
                        blur(planes, blurred, cells, Blur::Axial);
                        blur(blurred, output, rays, Blur::Sum);
                        continue;
                    }
                    Projection::Back(counts) => (counts, attenuation, March::Attenuate),
                    Projection::Gradient(counts, activity) => {
                        (counts, activity, March::Differentiate)
                    }
                };
                blur(counts, planes, cells, Blur::Smear);
                blur(planes, blurred, cells, Blur::Axial);
                march(activity, blurred, kind);
                launch!(
                    launcher, unrotate::Unrotate[precision], cubes: voxels.div_ceil(UNITS), units: UNITS,
                    reads: [table, blurred], writes: [output], sizes(voxels), 3,
                );
            }
        }
    }
}
