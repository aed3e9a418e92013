//! The compile-time shape of spreading and interpolation.

use super::sheets;
use crate::launch::UNITS;
use crate::points::{BANKS, JITTER, Packing, item};
use crate::real::WORD_SHIFTS;
use crate::{Constants, Precision};

const MOST_TURNS: usize = 16;

/// The range of fixed-point sums, in the unit of their first word.
pub(super) struct Scale {
    /// The largest term.
    pub term: f64,
    /// How many of those a sum holds.
    pub headroom: usize,
}

/// How a grid is cut into tiles, and how one cube handles a tile. Arrays have three axes; the
/// leading ones have size 1 where `dims` is smaller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    /// The type of coordinates and values.
    pub precision: Precision,
    /// How many coordinates a point has.
    pub dims: usize,
    /// How many cells the window covers along an axis.
    pub width: usize,
    /// Each tap as a polynomial on `[-1, 1]`, lowest power first, at most 1 in magnitude. Mirrored
    /// taps are mirror images.
    pub taps: Constants,
    /// The cells in which a tile's windows start. A slice of the transform's first axis has at most 256.
    pub tile: [usize; 3],
    /// How many equal layers of its first axis a padded 3D tile goes through shared memory in: 1,
    /// unless even one window would not fit.
    pub layers: usize,
    /// Units per cube: a multiple of 32, at most 512.
    pub units: usize,
    /// A crowded tile is split into work items of about this many points: 128 to 4096.
    pub item_points: usize,
    /// About how many of the caller's consecutive points are sorted together, so that their values
    /// stay in cache.
    pub chunk_points: usize,
    /// Whether each chunk has bins of its own. If not, only the items of crowded tiles follow the chunks.
    pub splits: bool,
    /// The 32-bit words of a fixed-point sum: up to 2 for `f32`, and 3 for `f64`.
    pub words: usize,
    /// Whether no tap is ever negative, which saves an instruction for each term of a sum.
    pub positive: bool,
    /// How many neighbouring units can exchange values: a power of two, at most 32.
    pub plane: usize,
    /// The most vectors that share a cube, and so the window's taps.
    pub vectors: usize,
    /// Whether interpolation writes in sorted order, for a second kernel to gather from.
    pub gathers: bool,
    /// Whether cubes write whole tiles for a second kernel to add up, instead of adding to the
    /// grid with floating-point atomics.
    pub merges: bool,
    /// Whether the grid's lines that no window reaches are left out; see
    /// [`SortedPoints::reached`](crate::SortedPoints::reached). Needs two or three axes, and no `sheets`.
    pub skips: bool,
    /// Whether tiles are pencils of [`Self::pencil`], for the tensor cores of a
    /// [Hopper](crate::Launcher::is_hopper). Needs `f64`, three axes, one layer and one vector, and
    /// neither `gathers` nor `merges`.
    pub sheets: bool,
    /// Whether results must repeat bit for bit. Needs `merges` or `sheets`.
    pub deterministic: bool,
}

impl Tiling {
    /// The tile for `sheets` that is `length` cells long, at most 256.
    pub fn pencil(&self, length: usize) -> [usize; 3] {
        let across = sheets::SIDE + 1 - self.width;
        [length, across, across]
    }

    /// The window's width along `axis`.
    pub fn reach(&self, axis: usize) -> usize {
        if axis + self.dims < 3 { 1 } else { self.width }
    }

    /// A tile's size with the cells that its windows spill into.
    pub fn padded(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.tile[axis] + self.reach(axis) - 1)
    }

    /// Whether each cell of a plane of a window lies one bank on from the cell before it, even across
    /// rows, so that units can avoid each other's banks. That takes tiles of 17, 33 or 65 along rows.
    pub fn staggers(&self) -> bool {
        self.dims > 1 && self.tile[2] % BANKS == 1 && !self.sheets
    }

    /// How many cells a padded tile has.
    pub fn cells(&self) -> usize {
        self.padded().iter().product()
    }

    /// How many of them are in shared memory at a time.
    pub(super) fn layer_cells(&self) -> usize {
        self.cells() / self.layers
    }

    /// The shared memory that the hungrier of the two kernels needs.
    pub fn shared_bytes(&self) -> usize {
        if self.sheets {
            return sheets::shared_bytes(self);
        }
        self.vectors * 8 * self.words.max(self.precision.words()) * self.layer_cells() + 32
    }

    /// How many of an item's points are put in order together. Only a deterministic item can have
    /// more, as its size is left to chance. It would then not repeat, but that takes twelve standard deviations.
    pub(crate) fn capacity(&self) -> usize {
        let margin = if self.deterministic { 24 * self.item_points.isqrt() } else { JITTER };
        (self.item_points + margin).next_multiple_of(UNITS)
    }

    /// How many tiles cover `grid` along each axis.
    pub fn tiles(&self, grid: [usize; 3]) -> [usize; 3] {
        std::array::from_fn(|axis| grid[axis].div_ceil(self.tile[axis]))
    }

    /// How many chunks `count` points are sorted in.
    pub fn chunks(&self, count: usize) -> usize {
        if self.splits { count.div_ceil(self.chunk_points).max(1) } else { 1 }
    }

    /// In how many turns the items of `count` points are visited. A crowded tile's are in the
    /// caller's order, and each turn takes its share of them.
    pub(crate) fn turns(&self, count: usize) -> usize {
        if self.splits {
            1
        } else {
            // A turn costs less than a chunk with bins of its own, so it can be shorter.
            count.div_ceil(self.chunk_points / 2).clamp(1, MOST_TURNS)
        }
    }

    /// How many bins `count` points are sorted into: each tile of each chunk.
    pub fn bins(&self, grid: [usize; 3], count: usize) -> usize {
        self.chunks(count) * self.tiles(grid).iter().product::<usize>()
    }

    /// The most work items that `count` points can need.
    pub fn slots(&self, grid: [usize; 3], count: usize) -> usize {
        self.bins(grid, count).min(count) + count / self.item_points
    }

    /// How many complex values spreading one vector holds besides the grid.
    pub fn scratch(&self, grid: [usize; 3], count: usize) -> usize {
        if self.merges { self.slots(grid, count) * self.cells() } else { 0 }
    }

    /// At most the bytes of one sorted set's points, tables and marks.
    pub(crate) fn sorted_bytes(&self, grid: [usize; 3], count: usize) -> [usize; 3] {
        let starts = 8 * (2 + self.turns(count)) * (self.bins(grid, count) + 2) + 8 * UNITS;
        let tables = starts + 4 * item::WORDS * self.slots(grid, count);
        let marks = if self.skips { 8 * grid[0] * grid[1] } else { 0 };
        [4 * self.packing().planes() * count, tables, marks]
    }

    /// The bytes of the largest buffer that sorting `sets` sets, or spreading a vector, allocates.
    pub fn largest_buffer(&self, grid: [usize; 3], sets: usize, count: usize) -> usize {
        let scratch = self.scratch(grid, count) * self.precision.complex_bytes();
        let of_sets = self.sorted_bytes(grid, count).map(|bytes| bytes.saturating_mul(sets));
        of_sets.into_iter().fold(scratch, usize::max)
    }

    /// The worst rms rounding error of a fixed-point term, over the rms of `count` values. That is when
    /// one unit or plane has all of its work item's weight, and so sets the scale for all.
    pub fn rounding(&self, count: usize) -> f64 {
        if self.sheets {
            return if self.deterministic { sheets::rounding(count) } else { 0.0 };
        }
        let (points, Scale { term, headroom }) = (self.item_points as f64, self.scale());
        let of_plane = points * (self.units as f64 / self.plane as f64).sqrt();
        let of_unit = points.sqrt() * (self.units / self.plane) as f64;
        let of_all = if headroom < self.units { of_plane.max(of_unit) } else { 0.0 };
        let bound = (2.0 * points).sqrt().max(of_all / headroom as f64);
        bound / term / f64::from(1 << WORD_SHIFTS[self.words - 1]) / 12f64.sqrt()
    }

    /// Whether terms are added as the bits of floats near 2; see `Sums::add`.
    pub(super) fn adds_floats(&self) -> bool {
        self.positive && self.precision == Precision::F32 && self.words == 1
    }

    pub(super) fn scale(&self) -> Scale {
        let (term_bits, sum_bits) = match self.precision {
            _ if self.adds_floats() => (23, 29),
            Precision::F64 if self.words < 3 => (31, 31),
            _ => (22, 31),
        };
        Scale { term: 0.98 * f64::from(1u32 << term_bits), headroom: 1 << (sum_bits - term_bits) }
    }

    pub(crate) fn packing(&self) -> Packing {
        Packing {
            precision: self.precision,
            dims: self.dims,
            tile: self.tile,
            padded: self.padded(),
            gathers: self.gathers,
            in_order: self.sheets,
            staggers: self.staggers(),
        }
    }

    /// The even and odd powers of `tap`, or of its derivative by the point's position in cells.
    pub(super) fn halves(&self, tap: usize, slope: bool) -> [Vec<f64>; 2] {
        let terms = self.taps.len() / self.width;
        let term = |power: usize| match power + usize::from(slope) {
            beyond if beyond >= terms => 0.0,
            power if slope => 2.0 * power as f64 * self.taps.get(tap * terms + power),
            power => self.taps.get(tap * terms + power),
        };
        [0, 1].map(|first| (first..terms).step_by(2).map(term).collect())
    }
}
