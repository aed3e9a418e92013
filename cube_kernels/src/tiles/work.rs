//! What spreading and interpolation share: a cube's share of the job, and the addresses in it.

use cubecl::prelude::*;

use super::{Tiling, pick};
use crate::complex::{Cx, Pair};
use crate::launch::scalars;
use crate::points::{INDEX_MASK, POISONED, item};
use crate::real::{Real, poison};

/// Loops over a window are unrolled up to this many operations on shared memory: under CUDA, and
/// for shader compilers, which gain nothing from more and can take minutes over it.
const UNROLLED: [usize; 2] = [1024, 100];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Job {
    /// With `vectors` as used in this launch.
    pub tiling: Tiling,
    /// Whether points have weights, and if so whether to conjugate them.
    pub weights: Option<bool>,
    /// The axis along which the window is replaced by its derivative.
    pub slope: Option<usize>,
    pub cuda: bool,
    pub hopper: bool,
    /// Whether a plane should combine its atomics on one address. CUDA's compiler does that itself.
    pub planes: bool,
    /// How many of its points' values a unit keeps in registers while it spreads.
    pub held: usize,
}

impl Job {
    /// Which of a point's words are for `axis`. Where it has fewer than two, others stand in.
    pub fn words_of(&self, axis: usize) -> (usize, usize) {
        let Tiling { dims, precision, .. } = self.tiling;
        let first = (axis + dims).saturating_sub(2);
        (first, first + dims * (precision.words() - 1))
    }

    /// Whether CubeCL is to unroll the loop along `axis`. Leaving one of the two loops to CUDA's compiler
    /// gives much the same code, and spares CubeCL's passes a block that takes them half a second.
    pub fn expands(&self, axis: usize, operations_per_cell: usize) -> bool {
        self.unrolls(axis, operations_per_cell) && (!self.cuda || self.tiling.reach(axis) == 1)
    }

    /// Whether to unroll the loop along `axis`, and so those inside it.
    pub fn unrolls(&self, axis: usize, operations_per_cell: usize) -> bool {
        let cells: usize = (axis..3).map(|inside| self.tiling.reach(inside)).product();
        self.tiling.reach(axis) == 1
            || cells * operations_per_cell <= UNROLLED[usize::from(!self.cuda)]
    }
}

scalars!(Batch {
    cubes,
    slots,
    /// The cubes that share out one set's items, for each group of vectors.
    shares,
    /// The vectors of one set in this launch, and how many cubes they take per work item.
    stack,
    groups,
    first_set,
    /// The window's width. Loops that must stay rolled take it from here, out of the compiler's sight.
    width,
    /// The points of one set, and of all.
    count,
    total,
    values_start,
    values_spacing,
    grid_start,
    grid_spacing,
    cells0,
    cells1,
    cells2,
});

/// A cube's consecutive work items, and its vectors.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Share {
    pub first_item: usize,
    pub end_item: usize,
    pub first_vector: usize,
    /// Where the sorted points of its set start.
    first_slot: usize,
    /// How many of the cube's vectors exist.
    pub live: usize,
}

#[cube]
impl Share {
    /// Only the device knows how many items there are. Clustered points leave most slots unused, and
    /// a cube for each of those would take longer than the work.
    pub fn of_cube(items: &[u32], batch: Batch, #[comptime] vectors: usize) -> Share {
        let cube = min(CUBE_POS, batch.cubes - 1);
        let (share, group) = (cube % batch.shares, cube / batch.shares);
        let set = group / batch.groups;
        let first = group % batch.groups * vectors;
        let set_start = (batch.first_set + set) * batch.slots;
        let used = select(
            CUBE_POS == cube,
            items[set_start * item::WORDS + item::IN_SET] as usize,
            0usize,
        );
        let each = used.div_ceil(batch.shares);
        Share {
            first_item: set_start + share * each,
            end_item: set_start + min((share + 1) * each, used),
            first_slot: (batch.first_set + set) * batch.count,
            first_vector: set * batch.stack + first,
            live: min(batch.stack - first, vectors),
        }
    }
}

/// How units walk a tile to or from the grid. Each keeps its place within a slice of the
/// first axis, so that most of its address is worked out once.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    /// The elements in one slice, and the slices in a layer.
    pub slice: usize,
    pub slices: usize,
    pub slices_per_step: usize,
}

impl Sweep {
    pub fn new(tiling: &Tiling, elements_per_cell: usize) -> Self {
        let slices = tiling.padded()[3 - tiling.dims] / tiling.layers;
        Self::over(slices, elements_per_cell * tiling.layer_cells() / slices, tiling.units)
    }

    pub fn over(slices: usize, slice: usize, units: usize) -> Self {
        Self { slice, slices, slices_per_step: (units / slice).clamp(1, slices) }
    }

    pub fn lanes(&self) -> usize {
        self.slice * self.slices_per_step
    }

    pub fn steps(&self) -> usize {
        self.slices.div_ceil(self.slices_per_step)
    }

    /// In how many of the first steps every lane has a slice.
    pub fn full_steps(&self) -> usize {
        self.slices / self.slices_per_step
    }
}

/// One layer of one work item.
#[derive(CubeType)]
pub(super) struct Work {
    /// The range of sorted points.
    pub start: usize,
    pub end: usize,
    /// The item's place when items are ordered by tile.
    pub place: usize,
    /// The cells of the padded tile before this layer.
    pub skipped: usize,
    origin: Sequence<usize>,
    share: Share,
    batch: Batch,
}

#[cube]
impl Work {
    /// `step` counts layers through all items.
    pub fn new(
        items: &[u32],
        step: usize,
        share: Share,
        batch: Batch,
        #[comptime] tiling: Tiling,
    ) -> Work {
        let (at, layer) = (step / tiling.layers * item::WORDS, step % tiling.layers);
        let mut origin = Sequence::new();
        #[unroll]
        for axis in 0..3usize {
            let depth = comptime![if axis == 0 { tiling.padded()[0] / tiling.layers } else { 0 }];
            origin.push(
                items[at + item::TILE + axis] as usize * comptime![tiling.tile[axis]]
                    + layer * depth,
            );
        }
        let start = items[at + item::START] as usize;
        Work {
            start,
            end: start + items[at + item::LEN] as usize,
            place: items[at + item::PLACE] as usize,
            skipped: layer * comptime![tiling.layer_cells()],
            origin,
            share,
            batch,
        }
    }

    /// Whether the cube has this vector.
    pub fn has(&self, #[comptime] vector: usize) -> bool {
        if comptime![vector == 0] { true.runtime() } else { vector < self.share.live }
    }

    /// A cube short of vectors repeats its last one, and drops the result.
    fn vector(&self, #[comptime] vector: usize) -> usize {
        if comptime![vector == 0] {
            self.share.first_vector
        } else {
            self.share.first_vector + min(self.share.live - 1, vector)
        }
    }

    /// What to add to `cell` for plane `outer` of a window there, and whether that is in this layer.
    pub fn plane(&self, cell: usize, outer: usize, #[comptime] tiling: Tiling) -> (usize, bool) {
        let offset = outer * comptime![tiling.padded()[1] * tiling.padded()[2]] - self.skipped;
        let inside = if comptime![tiling.layers == 1] {
            true.runtime()
        } else {
            cell + offset < comptime![tiling.layer_cells()]
        };
        (offset, inside)
    }

    /// The bound of the loop along an axis of the window.
    pub fn reach(&self, #[comptime] unrolled: bool, #[comptime] reach: usize) -> usize {
        if unrolled { reach.runtime() } else { self.batch.width }
    }

    /// The sorted points of all sets.
    pub fn total(&self) -> usize {
        self.batch.total
    }

    pub fn within_set(&self, slot: usize) -> u32 {
        (slot - self.share.first_slot) as u32
    }

    pub fn value_address(&self, tag: u32, #[comptime] vector: usize) -> usize {
        let index = self.vector(vector) * self.batch.count + (tag & INDEX_MASK) as usize;
        self.batch.values_start + index * self.batch.values_spacing
    }

    /// Where interpolation puts a point's result.
    pub fn result_address(
        &self,
        slot: usize,
        tag: u32,
        #[comptime] vector: usize,
        #[comptime] gathers: bool,
    ) -> usize {
        self.value_address(if gathers { self.within_set(slot) } else { tag }, vector)
    }

    pub fn grid_address(&self, grid_cell: usize, #[comptime] vector: usize) -> usize {
        let cells = self.batch.cells0 * self.batch.cells1 * self.batch.cells2;
        self.batch.grid_start + (self.vector(vector) * cells + grid_cell) * self.batch.grid_spacing
    }

    pub fn cells(&self, #[comptime] axis: usize) -> usize {
        pick(self.batch.cells0, self.batch.cells1, self.batch.cells2, axis)
    }

    /// Where on the periodic grid a cell of the padded tile lies, along `axis`.
    pub fn wrapped(&self, cell: usize, #[comptime] axis: usize) -> usize {
        let unwrapped = self.origin[axis] + cell;
        // On a grid smaller than the tile, cells that no window reaches would wrap twice.
        min(min(unwrapped, unwrapped - self.cells(axis)), self.cells(axis) - 1)
    }

    /// From a cell's place within a slice of the tile to its place within a slice of the grid.
    pub fn column(&self, cell: usize, #[comptime] tiling: Tiling) -> usize {
        let padded = comptime![tiling.padded()];
        let mut column = 0usize;
        #[unroll]
        for axis in comptime![4 - tiling.dims]..3usize {
            let stride = comptime![padded[axis + 1..].iter().product::<usize>()];
            column = column * self.cells(axis)
                + self.wrapped(cell / stride % comptime![padded[axis]], axis);
        }
        column
    }

    /// The cells in one slice of the grid's first axis.
    fn slice_cells(&self, #[comptime] dims: usize) -> usize {
        let mut cells = 1usize;
        #[unroll]
        for axis in comptime![4 - dims]..3usize {
            cells *= self.cells(axis);
        }
        cells
    }

    /// What to add to the address of a column, for this slice of the tile.
    pub fn slice_offset(&self, slice: usize, #[comptime] dims: usize) -> usize {
        self.wrapped(slice, comptime![3 - dims])
            * (self.slice_cells(dims) * self.batch.grid_spacing)
    }
}

/// An index into shared memory, in a form that shows the compiler it is small. Constant offsets from
/// it then cost no instructions.
#[cube]
pub(super) fn small(index: usize) -> usize {
    index & 0xffff
}

/// `value` times its point's weight, or NaN if the point is not finite.
#[cube]
pub(super) fn weighted<F: Real>(
    value: Cx<F>,
    weights: &[Pair<F>],
    slot: usize,
    tag: u32,
    #[comptime] job: Job,
) -> Cx<F> {
    let value = value.scaled(poison::<F>(tag >= POISONED));
    if comptime![job.weights.is_some()] {
        value.times(Cx::<F>::load(weights[slot]).conjugated_if(comptime![job.weights.unwrap()]))
    } else {
        value
    }
}
