//! A launcher with no device behind it, and launches of every kernel in each of its forms.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex};

use cube_nufft_kernels::*;
use cubecl::prelude::{CubeKernel, DeviceProperties, KernelId, KernelMetadata, TargetProperties};

/// A buffer is its size, and this one is large enough for anything.
const MEMORY: &usize = &usize::MAX;

#[derive(Clone)]
struct Offline {
    properties: Arc<DeviceProperties>,
    cuda: bool,
    launched: Arc<Mutex<HashMap<KernelId, Box<dyn CubeKernel>>>>,
}

impl Launcher for Offline {
    type Buffer = usize;

    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn target(&self) -> (Arc<DeviceProperties>, Arc<TargetProperties>) {
        (self.properties.clone(), Arc::default())
    }

    fn is_cuda(&self) -> bool {
        self.cuda
    }

    fn allocate(&self, bytes: usize) -> usize {
        bytes
    }

    fn upload(&self, bytes: &[u8]) -> usize {
        bytes.len()
    }

    fn download(&self, bytes: &usize) -> Result<Vec<u8>, DeviceError> {
        Ok(vec![0; *bytes])
    }

    fn skip(&self, buffer: &usize, bytes: usize) -> usize {
        buffer - bytes
    }

    unsafe fn launch(&self, kernel: Kernel, _: [u32; 3], arguments: Arguments<'_, usize>) {
        // WebGPU promises eight bindings, of which wgpu and the scalars take one each.
        assert!(arguments.buffers().count() <= 6, "{}", kernel.name());
        self.launched.lock().unwrap().insert(kernel.id(), Box::new(kernel));
    }
}

fn numbers(count: usize) -> Constants {
    (1..=count).map(|index| 0.7 / index as f64).collect()
}

fn grid_points(launcher: &Offline, precision: Precision, dims: usize, sheets: bool) {
    let (width, count) = (5, 100_000);
    let tiling = Tiling {
        precision,
        dims,
        width,
        taps: numbers(width * 6),
        tile: [[1, 1, 256], [1, 16, 17], [4, 4, 16]][dims - 1],
        layers: if dims == 3 { 2 } else { 1 },
        units: 256,
        item_points: 1024,
        chunk_points: count / 2,
        splits: dims == 1,
        skips: dims == 2,
        sheets: false,
        words: if dims == 1 { precision.words() + 1 } else { precision.words() },
        positive: dims < 3,
        plane: 32,
        vectors: if dims == 2 { 2 } else { 1 },
        gathers: dims == 1,
        merges: dims == 1,
        deterministic: dims == 1,
    };
    let pencil = Tiling {
        tile: tiling.pencil(64),
        layers: 1,
        sheets,
        deterministic: true,
        ..tiling.clone()
    };
    let tiling = if sheets { pencil } else { tiling };
    let grid = std::array::from_fn(|axis| if axis + dims < 3 { 1 } else { 64 });
    let points = Coordinates { buffer: MEMORY, sets: 1, count, dims, stride: dims };
    let frame = |_| Frame { bits: [0; _], exponent: 0, negative: false, offset: 0 };
    let frames = Frames::new(launcher, (0..dims).map(frame));
    let (slab, all) = (Slab { first_set: 0, sets: 1, stack: 8 }, || Span::whole(MEMORY));
    // SAFETY: nothing runs.
    unsafe {
        let mut sorted = SortedPoints::new(launcher, &tiling, grid, 1, &points, &frames);
        if dims == 1 {
            extents(launcher, precision, &points).unwrap();
            let correction = Correction { frames: frames.clone(), band: 0.3, spectrum: numbers(6) };
            sorted.weigh(&points, &frames, Some(&correction));
        }
        sorted.spread(slab, true, all(), all());
        sorted.interpolate(slab, false, (dims == 1).then_some(0), all(), all());
        if dims > 1 && !sheets {
            let slopes = Slopes { window: numbers((width - 2) * 4), factors: numbers(dims) };
            let whole = Tiling { layers: 1, ..tiling };
            let sorted = SortedPoints::new(launcher, &whole, grid, 1, &points, &frames);
            sorted.slopes(&slopes, slab, false, all(), all(), MEMORY);
        }
    }
}

fn without_points(launcher: &Offline, precision: Precision) {
    let (chirps, reals) = (vec![[0.6, 0.8]; 100], vec![0.5; 100]);
    let maps = || Maps { buffer: MEMORY, spacing: 1, coils: 2, stack: 2 };
    let spectrum = Some(Spectrum { buffer: MEMORY, rows: 1, stack: 2 });
    let filtered = Fields { maps: Some(maps()), spectrum, ..Fields::NONE };
    let reached = Some(Reached { marks: MEMORY, first_set: 0, rows: 1, stack: 2 });
    let skipping = Fields { reached, ..Fields::NONE };
    let combines = launcher.is_hopper() && precision == Precision::F32;
    let combined = Fields { maps: Some(maps()), combines, ..Fields::NONE };
    let lines = [
        (7 * 11 * 13, 8, Factors::Complex(&chirps), &Fields::NONE),
        (1 << 16, 1, Factors::Real(&reals), &Fields::NONE),
        (200, 1, Factors::None, &filtered),
        (200, 1, Factors::None, &skipping),
        (200, 8, Factors::None, &combined),
    ];
    // SAFETY: nothing runs.
    unsafe {
        for (length, inner, factors, fields) in lines {
            let in_place = fields.reached.is_some();
            let nest = in_place.then_some(Nest { inner, row: inner, pitch: inner });
            let sides =
                [Side::whole(length), Side { len: 100, negative: 50, rotation: 50, factors, nest }];
            let fft = LineFft::new(launcher, precision, length, inner, true, 0.5, sides);
            let all = Span::whole(MEMORY);
            fft.run(true, 2, fields, (!in_place).then_some(all), all);
        }
        let scan = Scan { volume: [8; 3], views: 4, bins: 8, depths: 12, taps: 3 };
        for projection in [
            Projection::Forward(MEMORY),
            Projection::Back(MEMORY),
            Projection::Gradient(MEMORY, MEMORY),
        ] {
            scan.run(launcher, precision, [1; 2], [MEMORY; 2], projection, MEMORY);
        }
        for reduction in [Reduction::Dot, Reduction::Peak] {
            reduce_rows(launcher, precision, reduction, [2, 5000], [MEMORY; 2], MEMORY);
        }
        combine_coils(launcher, precision, &maps(), 0..2, 100, MEMORY, Span::whole(MEMORY));
        correlate(
            launcher,
            precision,
            [1; 3],
            Span::whole(MEMORY),
            &[MEMORY],
            &[[0.0, 1.0]],
            MEMORY,
        );
    }
}

fn kernels_declared_in(path: &Path) -> usize {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| kernels_declared_in(&entry.unwrap().path())).sum(),
        Err(_) => std::fs::read_to_string(path).unwrap().matches("#[cube(launch").count(),
    }
}

pub fn every_kernel(
    properties: DeviceProperties,
    cuda: bool,
    precisions: &[Precision],
) -> Vec<Box<dyn CubeKernel>> {
    let launcher = Offline { properties: Arc::new(properties), cuda, launched: Arc::default() };
    for &precision in precisions {
        (1..=3).for_each(|dims| grid_points(&launcher, precision, dims, false));
        without_points(&launcher, precision);
    }
    if launcher.is_hopper() {
        grid_points(&launcher, Precision::F64, 3, true);
    }
    let launched = std::mem::take(&mut *launcher.launched.lock().unwrap());
    let names: BTreeSet<_> =
        launched.values().map(|kernel| kernel.name().split('<').next()).collect();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declared = kernels_declared_in(&sources);
    let absent = if cuda { 0 } else { kernels_declared_in(&sources.join("tiles/sheets")) };
    assert_eq!(names.len(), declared - absent, "a kernel is missing from {names:?}");
    launched.into_values().collect()
}
