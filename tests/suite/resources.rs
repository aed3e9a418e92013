//! Memory and compiled kernels stay flat, running out of memory is an error, and a process ends cleanly.

use std::alloc::{GlobalAlloc, Layout, System};
use std::assert_matches;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::Plan;
use cube_nufft::{Error, Options};

use crate::harness::*;

const ALONE: &str = "CUBE_NUFFT_ALONE";

static HOST_BYTES: AtomicUsize = AtomicUsize::new(0);
static LARGEST_ALLOWED: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: every request goes to the system allocator unchanged, or is refused.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST_ALLOWED.load(Relaxed) {
            return std::ptr::null_mut();
        }
        HOST_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HOST_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// On the host and on the device, once that is idle.
pub fn bytes_in_use() -> [usize; 2] {
    device().sync().unwrap();
    let on_device = device().memory_pool_usage().map_or(0, |usage| usage.bytes_in_use as usize);
    [HOST_BYTES.load(Relaxed), on_device]
}

/// Runs `test` in a process of its own, as it watches or changes something global.
pub fn alone(test: impl FnOnce()) {
    alone_with(&[], test);
}

pub fn alone_with(environment: &[(&str, &str)], test: impl FnOnce()) {
    if std::env::var_os(ALONE).is_some() {
        return test();
    }
    run_again(environment);
}

/// Requires that the calling test pass in a new process, and tells how that then ended.
fn run_again(environment: &[(&str, &str)]) -> ExitStatus {
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.envs(environment.iter().copied());
    let output =
        command.args(["--exact", "--include-ignored", &name]).env(ALONE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
    output.status
}

#[cfg(feature = "cuda")]
#[test]
fn a_process_may_exit_while_its_kernels_compile() {
    const WAIT: &str = "CUBE_NUFFT_WAIT_MS";
    if let Ok(wait) = std::env::var(WAIT) {
        let (values, points, _) =
            Problem::random(Kind::Type1, DType::F32, &[20, 16, 12], 500).tensors();
        let plan = Plan::new(points, &[20, 16, 12], Options::new()).unwrap();
        let _queued = plan.type1::<4, 6>(values).unwrap();
        // CubeCL starts on its queue only when that is full or flushed, and flushing waits.
        std::thread::spawn(|| device().flush());
        return std::thread::sleep(std::time::Duration::from_millis(wait.parse().unwrap()));
    }
    for wait in ["0", "50", "150", "300", "500", "800"] {
        let cache = tempfile::tempdir().unwrap();
        let cache = ("CUDA_CACHE_PATH", cache.path().to_str().unwrap());
        let status = run_again(&[(WAIT, wait), cache]);
        assert!(status.success(), "{status} on leaving after {wait} ms");
    }
}

/// Trains through a few conjugate-gradient iterations, on `count` new points.
fn step(plan: &Plan, count: usize) {
    let points = tensor::<2>(&Random::new(count as u64).angles(2 * count), &[count, 2], DType::F32);
    let points = points.autodiff().require_grad();
    let plan = plan.with_points(points.clone()).unwrap();
    let mut residual = Tensor::<4>::ones([2, 12, 10, 2], &device()).autodiff().require_grad();
    let mut direction = residual.clone();
    let dot = |a: &Tensor<4>, b: &Tensor<4>| (a.clone() * b.clone()).sum().unsqueeze::<4>();
    for _ in 0..2 {
        let normal: Tensor<4> = plan.type1(plan.type2::<4, 3>(direction.clone()).unwrap()).unwrap();
        let before = dot(&residual, &residual);
        residual = residual - normal.clone() * before.clone() / dot(&direction, &normal);
        direction = residual.clone() + direction * dot(&residual, &residual) / before;
    }
    let gradients = dot(&direction, &direction).backward();
    assert!(reals(points.grad(&gradients).unwrap()).iter().all(|value| value.is_finite()));
}

/// The kernels of ours that CubeCL compiles, from its log. Burn's own are left out: which of their
/// variants runs depends on when another thread frees a tensor.
struct Compilations(tempfile::NamedTempFile);

impl Compilations {
    /// Must come before any use of the device.
    fn watch() -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        #[cfg(feature = "gpu")]
        {
            use cubecl::config::compilation::CompilationLogLevel;
            use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
            let mut config = CubeClRuntimeConfig::default();
            config.compilation.logger.level = CompilationLogLevel::Basic;
            config.compilation.logger.file = Some(log.path().to_owned());
            CubeClRuntimeConfig::set(config);
        }
        Self(log)
    }

    fn count(&self) -> usize {
        std::fs::read_to_string(&self.0).unwrap().matches("] cube_nufft_kernels::").count()
    }
}

#[test]
fn a_thousand_steps_with_new_points_leak_and_compile_nothing() {
    stays_flat_for(1000);
}

#[test]
#[ignore = "takes 20 minutes on a software GPU"]
fn ten_thousand_steps_do_not_either() {
    stays_flat_for(10_000);
}

fn stays_flat_for(steps: usize) {
    alone(|| {
        let compilations = Compilations::watch();
        let plan =
            Plan::new(Tensor::<2>::zeros([300, 2], &device()), &[12, 10], Options::new()).unwrap();
        let run = |steps: std::ops::Range<usize>| {
            steps.for_each(|index| step(&plan, 100 + index * 37 % 701));
            // The same last step, so that whatever Burn has yet to free is of the same size.
            step(&plan, 300);
            let [on_host, on_device] = bytes_in_use();
            (on_host, on_device, compilations.count())
        };
        let (warm, later) = (run(0..300), run(300..steps));
        // One plan a step would be many times this.
        assert!(later.0 <= warm.0 + (1 << 20), "host bytes went from {} to {}", warm.0, later.0);
        // And the smallest buffer a step would be five times this.
        assert!(later.1 <= warm.1 + (32 << 10), "device bytes went from {} to {}", warm.1, later.1);
        assert_eq!(warm.2 > 0, !on_cpu(), "the log names our kernels");
        assert_eq!(later.2, warm.2, "a kernel was compiled late");
    });
}

#[test]
fn host_memory_running_out_is_an_error() {
    alone(|| {
        LARGEST_ALLOWED.store(100 << 20, Relaxed);
        let (points, values) = (
            Tensor::<2>::zeros([1, 2], &Device::flex()),
            Tensor::<3>::ones([1000, 1, 2], &Device::flex()),
        );
        assert_matches!(
            Plan::new(points.clone(), &[8000, 8000], Options::new()),
            Err(Error::Failed(_))
        );
        let plan = Plan::new(points, &[200, 200], Options::new()).unwrap();
        assert_matches!(plan.type1::<3, 4>(values.clone()), Err(Error::Failed(_)));
        let modes = complexes(plan.type1::<3, 4>(values.narrow(0, 0, 1)).unwrap());
        assert_within(&modes, &[C::new(1.0, 1.0); 200 * 200], 1e-5, "afterwards");
    });
}
