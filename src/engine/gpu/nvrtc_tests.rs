//! Compiles the CUDA of every kernel with NVRTC, through a launcher that has no device behind it.
//! With `CUBE_NUFFT_DUMP` set to a folder, the sources are kept there.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use cube_nufft_kernels::cuda::{CudaModel, CudaProgram};
use cube_nufft_kernels::{Arguments, DeviceError, Launcher, Precision};
use cubecl::prelude::{CubeKernel, DeviceProperties, KernelId, TargetProperties};
use num_complex::Complex64;

use super::{Gpu, Rows};
use crate::engine::{Correlation, Direction, Engine};
use crate::plan::{Call, Job, Pipeline};
use crate::{FftOptions, Options};

const HOPPER: CudaModel = CudaModel {
    architecture: 90,
    processors: 132,
    shared_bytes: 227 << 10,
    memory_bytes: 80 << 30,
};

#[derive(Clone)]
struct Offline {
    properties: Arc<DeviceProperties>,
    compiled: Arc<Mutex<HashSet<KernelId>>>,
    names: Arc<Mutex<BTreeSet<String>>>,
}

impl Offline {
    fn hopper() -> Self {
        let properties = HOPPER.properties();
        Self { properties: Arc::new(properties), compiled: Arc::default(), names: Arc::default() }
    }
}

impl Launcher for Offline {
    /// Its size.
    type Buffer = usize;

    fn properties(&self) -> Arc<DeviceProperties> {
        self.properties.clone()
    }

    fn target(&self) -> Arc<TargetProperties> {
        Arc::default()
    }

    fn is_cuda(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> usize {
        bytes
    }

    fn upload(&self, bytes: &[u8]) -> usize {
        bytes.len()
    }

    /// Only extents are read. In either dtype, these bytes are a box of a few dozen modes.
    fn download(&self, bytes: &usize) -> Result<Vec<u8>, DeviceError> {
        Ok(0xc024_0000_u32.to_le_bytes().repeat(bytes / 4))
    }

    fn skip(&self, buffer: &usize, bytes: usize) -> usize {
        buffer - bytes
    }

    unsafe fn launch(&self, kernel: Box<dyn CubeKernel>, _: [u32; 3], _: Arguments<'_, usize>) {
        if !self.compiled.lock().unwrap().insert(kernel.id()) {
            return;
        }
        let CudaProgram { name, source, ptx, shared_bytes } = HOPPER.compile(&*kernel).unwrap();
        assert!(ptx.to_src().contains(&name) && shared_bytes <= HOPPER.shared_bytes);
        if let Some(folder) = std::env::var_os("CUBE_NUFFT_DUMP") {
            let commented = format!("// {:?}\n{source}", kernel.id());
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}.cu")), commented)
                .unwrap();
        }
        let module = kernel.name().split('<').next().and_then(|path| path.rsplit("::").nth(1));
        self.names.lock().unwrap().extend(module.map(String::from));
    }
}

fn exercise(engine: &Gpu<Offline>, job: &Job, clouds: &[&[usize]]) {
    let shapes = job.clouds(clouds, None).unwrap();
    let memory = || Rows { buffer: usize::MAX, stride: 2 };
    let pipeline =
        Pipeline::new(engine.clone(), job, &shapes, &vec![&memory(); clouds.len()], None).unwrap();
    if pipeline.fuses_gradient() {
        pipeline.point_gradient(16, &memory(), &memory(), &mut memory());
    }
    let slope = matches!(job, Job::Grid { .. }).then_some(0);
    for call in [Direction::Forward.into(), Call { direction: Direction::Adjoint, slope }] {
        pipeline.run(call, 16, &memory(), &mut memory());
    }
}

#[test]
fn every_kernel_compiles_as_cuda() {
    let launcher = Offline::hopper();
    for (precision, tolerances) in [(Precision::F32, [1e-4, 1e-6]), (Precision::F64, [1e-9, 1e-12])]
    {
        let engine = Gpu { launcher: launcher.clone(), precision };
        let options = Options::new().tolerance(tolerances[0]);
        for shape in [vec![1_000_000], vec![320, 320], vec![96, 96, 96]] {
            let points = [if shape.len() == 1 { 2_000_000 } else { 81_920 }, shape.len()];
            exercise(&engine, &Job::Modes { shape, options }, &[&points]);
        }
        let exacting = Options::new().tolerance(tolerances[1]).deterministic(true);
        exercise(&engine, &Job::Grid { shape: vec![64, 64], options: exacting }, &[&[100_000, 2]]);
        exercise(&engine, &Job::Type3 { options }, &[&[1000, 2], &[500, 2]]);
        exercise(
            &engine,
            &Job::Fft { shape: vec![1009], axes: vec![0], options: FftOptions::new() },
            &[],
        );
        let (product, rows) =
            (Correlation { shape: [1; 3], factors: vec![Complex64::I] }, || engine.allocate(1));
        engine.correlate(&product, &rows(), &[&rows()], &mut rows());
    }
    let kernels = "bound deal_points fft gather interpolate_tile merge_tiles place rank read_slopes scan spread_to_grid \
        spread_to_tiles sum_crowded sum_products sum_slopes weigh zero";
    assert_eq!(*launcher.names.lock().unwrap(), kernels.split(' ').map(String::from).collect());
}
