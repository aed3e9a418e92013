//! How long a server holds its plans, and what happens when either side goes.

use std::assert_matches;
use std::net::TcpListener;
use std::sync::Barrier;
use std::time::Duration;

use burn::server::{RemoteServer, WebSocketTransport};
use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::remote::plans_held;
use cube_nufft::burn::{Plan, fft};
use cube_nufft::{Error, FftOptions, Options, Result};

use crate::harness::*;

fn plan(device: &Device) -> Result<Plan> {
    Plan::new(noise(0, [9, 1], device, DType::F32), &[8], Options::new())
}

fn transform(plan: &Plan, device: &Device) -> Tensor<2> {
    plan.type2(noise(1, [8, 2], device, DType::F32)).unwrap()
}

#[track_caller]
fn assert_lost<V>(result: Result<V>) {
    let Err(Error::Failed(report)) = result else { panic!("expected the device to fail") };
    assert!(report.contains("the remote server is lost, or lacks the ops"), "{report}");
}

#[test]
fn a_plan_is_held_once_until_its_last_clone_is_dropped() {
    let Server { device, process: _process, .. } = Server::start();
    let first = plan(&device).unwrap();
    let (clone, expected) = (first.clone(), values(transform(&first, &device)));
    drop(first);
    for _ in 0..20 {
        assert_within(&[values(transform(&clone, &device))], std::slice::from_ref(&expected), 1e-6);
    }
    assert_eq!(plans_held(&device), Ok(1));

    let last = (0..20).fold(clone, |plan, count| {
        plan.with_points(noise(0, [count, 1], &device, DType::F32)).unwrap()
    });
    assert_eq!(plans_held(&device), Ok(1));
    drop(last);
    assert_eq!(plans_held(&device), Ok(0));
    assert_matches!(plans_held(&local()), Err(Error::Device { .. }));
}

#[test]
fn a_dropped_plan_serves_what_another_thread_has_queued() {
    let Server { device, process: _process, .. } = Server::start();
    let (plan, turn) = (plan(&device).unwrap(), &Barrier::new(2));
    let (clone, device) = (plan.clone(), &device);
    let expected = values(transform(&plan, device));
    let found = std::thread::scope(|scope| {
        let other = scope.spawn(move || {
            let queued = transform(&clone, device);
            drop(clone);
            turn.wait();
            turn.wait();
            values(queued)
        });
        turn.wait();
        drop(plan);
        let flushed = plans_held(device);
        turn.wait();
        flushed.unwrap();
        other.join().unwrap()
    });
    assert_within(&[found], &[expected], 1e-6);
    assert_eq!(plans_held(device), Ok(0));
}

#[test]
fn a_lost_client_leaves_no_plans() {
    let Server { device, url, process: _process } = Server::start();
    let mut client = Example::start(&["--connect", &url, "--steps", "1000000"]);
    client.next_line("step 1:");
    let _ours = plan(&device).unwrap();
    assert!(plans_held(&device).unwrap() > 1);
    drop(client);
    in_time(move || {
        while plans_held(&device).unwrap() != 1 {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
}

#[test]
fn a_lost_server_is_an_error() {
    let Server { device, process, .. } = Server::start();
    in_time(move || {
        let planned = plan(&device).unwrap();
        let earlier = transform(&planned, &device);
        device.sync().unwrap();
        drop(process);

        assert!(transform(&planned, &device).try_into_data().is_err());
        assert_lost(plan(&device));
        assert_lost(fft(earlier, &[0], FftOptions::new()));
        assert_lost(plans_held(&device));
        assert!(device.sync().is_err());
    });
}

#[test]
fn a_server_without_our_ops_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let transport = WebSocketTransport::from_listener(listener);
    std::thread::spawn(|| RemoteServer::new([Device::flex()]).serve(transport));
    in_time(move || assert_lost(plan(&connect(&url))));
}

#[test]
fn the_example_trains_against_its_own_server() {
    let output = Example::run(&["--device", &device_name()]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.starts_with("serving on ws://127.0.0.1:"), "{text}");
    let losses = text.lines().filter_map(|line| line.split_once(": loss ")?.1.parse().ok());
    let losses: Vec<f64> = losses.collect();
    assert!(losses.len() == 30 && losses[29] < losses[0] / 2.0, "{losses:?}");
}

#[test]
fn the_example_reports_a_server_that_is_lost_in_training() {
    let Server { url, process, .. } = Server::start();
    let mut client = Example::start(&["--connect", &url, "--steps", "1000000"]);
    client.next_line("step 1:");
    drop(process);
    // A panic would give 101.
    in_time(|| assert_eq!(client.exit_code(), Some(1)));
}
