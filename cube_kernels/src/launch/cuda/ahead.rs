//! Compiling a transform's kernels side by side, where CubeCL would take them one after another.
//!
//! NVRTC and the driver keep what they compile in the driver's cache. Threads of ours put each queued kernel
//! there, so that CubeCL only has to look it up. Nothing that they make is run, so a failure is left for CubeCL
//! to meet and report.

use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};
use std::thread;

use cubecl::cuda::install::cuda_path;
use cubecl::prelude::*;
use cudarc::driver::CudaContext;

use super::compile::{CudaProgram, architecture};
use super::exit::Compiling;
use super::repeatable;
use crate::Kernel;

/// Jobs wait here until CubeCL has compiled one kernel, which sets the compilers up. If it keeps them all on disk,
/// it never does.
static HELD: Mutex<Option<Vec<Arc<Job>>>> = Mutex::new(Some(Vec::new()));

struct Job {
    kernel: Kernel,
    ordinal: usize,
    /// Taken by the job's thread, or by CubeCL's if that gets there first.
    turn: Once,
}

impl Job {
    fn start(self: Arc<Self>) {
        if !self.turn.is_completed() {
            let work = move || self.turn.call_once(|| _ = self.fill_cache());
            drop(thread::Builder::new().name("cube-nufft-nvrtc".into()).spawn(work));
        }
    }

    fn fill_cache(&self) -> Option<()> {
        let _compiling = Compiling::begin();
        let context = CudaContext::new(self.ordinal).ok()?;
        let program = CudaProgram::new(&self.kernel, architecture(&context).ok()?, &cuda_path()?);
        context.load_module(program.ok()?.ptx).ok().map(drop)
    }

    fn finish_or_cancel(&self) {
        self.turn.call_once_force(|_| ());
    }
}

/// A kernel at its first launch.
pub(crate) struct Ahead {
    job: Arc<Job>,
    /// Set while CubeCL compiles it, which ends with dropping it.
    compiling: OnceLock<Compiling>,
}

impl Ahead {
    pub fn start(client: &Client, kernel: Kernel) -> Self {
        let ordinal = client.service_id().device.index_id.into();
        let job = Arc::new(Job { kernel, ordinal, turn: Once::new() });
        let has_cache = std::env::var_os("CUDA_CACHE_DISABLE").is_none_or(|value| value == "0");
        let has_cores = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        // Else a second compilation could only cost time, or would disturb the capture of a graph.
        if has_cache && has_cores && !client.is_capturing() {
            match &mut *HELD.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(held) => held.push(job.clone()),
                None => job.clone().start(),
            }
        }
        Self { job, compiling: OnceLock::new() }
    }
}

impl Drop for Ahead {
    fn drop(&mut self) {
        self.job.finish_or_cancel();
        if self.compiling.take().is_some() {
            let held = HELD.lock().unwrap_or_else(PoisonError::into_inner).take();
            held.into_iter().flatten().for_each(Job::start);
        }
    }
}

impl KernelMetadata for Ahead {
    fn name(&self) -> &'static str {
        self.job.kernel.name()
    }

    fn id(&self) -> KernelId {
        self.job.kernel.id()
    }

    fn address_type(&self) -> ElemType {
        self.job.kernel.address_type()
    }
}

impl CubeKernel for Ahead {
    fn define(&self) -> KernelDefinition {
        self.job.finish_or_cancel();
        self.compiling.get_or_init(Compiling::begin);
        repeatable::define(&self.job.kernel)
    }
}
