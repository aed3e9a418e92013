//! One transform, and optionally its gradients, from a safetensors file to another. The benchmarks
//! drive the crate through this; `benches/README.md` describes the files.

mod arguments;
mod arrays;
#[cfg(feature = "burn")]
mod in_burn;
#[cfg(feature = "candle")]
mod in_candle;
mod job;
#[path = "../common/timing.rs"]
mod timing;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;

use arguments::Arguments;

/// Burn frees on one thread what it allocated on another, many times for each op. With glibc's allocator,
/// that is a third of a small transform.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => run(&arguments),
        Err(usage) if usage.use_stderr() => Err(usage.into()),
        Err(help) => help.exit(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("transform: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(arguments: &Arguments) -> Result<()> {
    match &*arguments.framework {
        #[cfg(feature = "burn")]
        "burn" => job::run(arguments, in_burn::Burn::open(&arguments.device)?),
        #[cfg(feature = "candle")]
        "candle" => job::run(arguments, in_candle::Candle::open(&arguments.device)?),
        name => bail!("this build lacks {name}: add `--features {name}`"),
    }
}
