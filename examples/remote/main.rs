//! Trains a trajectory on a remote device. By default it starts the server too, on loopback.

#[path = "../common/device.rs"]
mod device;

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;

use anyhow::{Context, Result};
use burn::optim::{AdamConfig, GradientsParams};
use burn::remote::RemoteHost;
use burn::server::WebSocketTransport;
use burn::tensor::{Device, Tensor};
use clap::Parser;
use cube_nufft::burn::nn::Nufft;
use cube_nufft::burn::remote;
use cube_nufft::{Options, trajectory};

use device::Backend;

const SIZE: usize = 16;
const IMAGES: usize = 4;
const LEARNING_RATE: f64 = 0.02;

/// Learns where to sample k-space, with every tensor on a server.
#[derive(Parser)]
struct Arguments {
    /// Only serve, on this address, until interrupted. Anyone who can reach it may use it.
    #[arg(long, value_name = "IP:PORT", conflicts_with_all = ["connect", "steps"])]
    serve: Option<SocketAddr>,
    /// Only train, against the server at this address.
    #[arg(long, value_name = "ws://HOST:PORT", conflicts_with = "device")]
    connect: Option<String>,
    /// The server's device.
    #[arg(long, default_value = "cpu")]
    device: Backend,
    #[arg(long, default_value_t = 30)]
    steps: usize,
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(arguments: Arguments) -> Result<()> {
    if let Some(url) = &arguments.connect {
        return train(url, arguments.steps);
    }
    let server = remote::server([arguments.device.device()?]);
    let address = arguments.serve.unwrap_or(([127, 0, 0, 1], 0).into());
    let listener = TcpListener::bind(address).with_context(|| format!("listening on {address}"))?;
    let url = format!("ws://{}", listener.local_addr()?);
    writeln!(std::io::stdout(), "serving on {url}")?;

    let transport = WebSocketTransport::from_listener(listener);
    if arguments.serve.is_some() {
        return Ok(server.serve(transport)?);
    }
    std::thread::spawn(move || server.serve(transport));
    train(&url, arguments.steps)
}

/// Moves the points of radial spokes so that the adjoint undoes the transform.
fn train(url: &str, steps: usize) -> Result<()> {
    let device = Device::remote_options(&RemoteHost::websocket(url)).init();
    let device = device.with_context(|| format!("connecting to {url}"))?.autodiff();

    let spokes = trajectory::golden_angle(SIZE, SIZE)?;
    let points = Tensor::<1>::from_floats(spokes.as_flattened(), &device).reshape([-1, 2]);
    let mut layer = Nufft::learnable(points, &[SIZE, SIZE], Options::new().unitary(true))?;
    let noise = Tensor::arange(0..(IMAGES * SIZE * SIZE * 2) as i64, &device).float();
    let images = noise.powi_scalar(2).sin().reshape([IMAGES, SIZE, SIZE, 2]);

    let mut optimizer = AdamConfig::new().init();
    for step in 1..=steps {
        let plan = layer.plan()?;
        let kspace: Tensor<3> = plan.type2(images.clone())?;
        let back: Tensor<4> = plan.type1(kspace)?;
        let loss = (back - images.clone()).powi_scalar(2).mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &layer);
        layer = optimizer.step(LEARNING_RATE, layer, gradients);
        // `into_scalar` would panic if the server were lost.
        let loss: f32 = loss.try_into_scalar().context("reading the loss from the server")?;
        writeln!(std::io::stdout(), "step {step}: loss {loss:.5}")?;
    }
    Ok(())
}
