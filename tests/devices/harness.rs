//! Servers on loopback, inputs that are the same on any device, and comparisons.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use burn::remote::RemoteHost;
use burn::tensor::{DType, Device, Tensor, TensorData};
use clap::ValueEnum;

use crate::device::Backend;

pub fn device_name() -> String {
    std::env::var("CUBE_NUFFT_DEVICE").unwrap_or("cpu".into())
}

pub fn local() -> Device {
    Backend::from_str(&device_name(), false).unwrap().device().unwrap()
}

pub fn connect(url: &str) -> Device {
    Device::remote_options(&RemoteHost::websocket(url)).init().unwrap()
}

/// The `remote` example, which is killed when this is dropped.
pub struct Example {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Example {
    pub fn run(arguments: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_remote")).args(arguments).output().unwrap()
    }

    pub fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_remote"));
        let mut child = command.args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The rest of its next line, which must start with `prefix`.
    pub fn next_line(&mut self, prefix: &str) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        let rest = line.trim_end().strip_prefix(prefix);
        rest.unwrap_or_else(|| panic!("expected `{prefix}`, got `{line}`")).into()
    }

    /// Waits for it to end by itself.
    pub fn exit_code(mut self) -> Option<i32> {
        std::io::copy(&mut self.output, &mut std::io::sink()).unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// A server in a process of its own, and a session with it.
pub struct Server {
    pub process: Example,
    pub url: String,
    pub device: Device,
}

impl Server {
    pub fn start() -> Self {
        let mut process = Example::start(&["--serve", "127.0.0.1:0", "--device", &device_name()]);
        let url = process.next_line("serving on ");
        Self { process, device: connect(&url), url }
    }
}

/// Fails if `test` hangs.
pub fn in_time(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = channel::<()>();
    let thread = std::thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(120));
    assert_eq!(outcome, Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap();
}

/// Irregular values between -1 and 1.
pub fn noise<const D: usize>(
    seed: usize,
    shape: [usize; D],
    device: &Device,
    dtype: DType,
) -> Tensor<D> {
    let value = |index: usize| ((index + 1000 * seed) as f64).powi(2).sin();
    let values = Vec::from_iter((0..shape.iter().product()).map(value));
    Tensor::from_data(TensorData::new(values, shape), (device, dtype))
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

/// Each array against its own reference, which is not zero, by relative l2 error.
#[track_caller]
pub fn assert_within(found: &[Vec<f64>], expected: &[Vec<f64>], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found.len(), expected.len(), "array {index}");
        let misfit: f64 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
        let error = (misfit / expected.iter().map(|b| b * b).sum::<f64>()).sqrt();
        assert!(error <= tolerance, "array {index} is off by {error:e}");
    }
}
