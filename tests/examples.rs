//! The examples, run as a user would. A plain `cargo test` builds them first.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::path::Path;
use std::process::{Command, Output};

use cube_nufft::{Complex, Order, Sign, direct};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

fn example(folder: &TempDir, command: &str) -> Output {
    let mut words = command.split(' ');
    let tests = std::env::current_exe().unwrap();
    let program = tests.ancestors().nth(2).unwrap().join("examples").join(words.next().unwrap());
    Command::new(program).args(words).current_dir(folder).output().unwrap()
}

#[track_caller]
fn succeeds(folder: &TempDir, command: &str) -> String {
    let output = example(folder, command);
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn refuses(folder: &TempDir, command: &str, cause: &str) {
    let output = example(folder, command);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && message.contains(cause), "{command}: {message}");
}

fn write_tensors(path: &Path, tensors: &[(&str, &[usize], &[f64])]) {
    let view = |shape: &[usize], reals| {
        TensorView::new(Dtype::F64, shape.to_vec(), bytemuck::cast_slice::<f64, u8>(reals))
    };
    let views = tensors.iter().map(|&(name, shape, reals)| (name, view(shape, reals).unwrap()));
    safetensors::serialize_to_file(views, None, path).unwrap();
}

fn read_tensors(path: &Path) -> HashMap<String, (Vec<usize>, Vec<f64>)> {
    let bytes = std::fs::read(path).unwrap();
    let reals = |view: &TensorView| match view.dtype() {
        Dtype::F64 => bytemuck::pod_collect_to_vec(view.data()),
        _ => {
            bytemuck::pod_collect_to_vec::<_, f32>(view.data()).into_iter().map(f64::from).collect()
        }
    };
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.into_iter().map(|(name, view)| (name, (view.shape().to_vec(), reals(&view)))).collect()
}

fn metrics(folder: &TempDir, out: &str) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(folder.path().join(out).join("metrics.json")).unwrap())
        .unwrap()
}

fn wiggles(len: usize) -> Vec<f64> {
    (0..len).map(|index| 3.0 * ((index * index) as f64).sin()).collect()
}

#[track_caller]
fn assert_close(found: &[f64], exact: &[f64], tolerance: f64) {
    assert_eq!(found.len(), exact.len());
    let misses: f64 = found.iter().zip(exact).map(|(a, b)| (a - b).powi(2)).sum();
    assert!(misses.sqrt() <= tolerance * exact.iter().map(|b| b * b).sum::<f64>().sqrt());
}

#[test]
fn transform_gives_outputs_gradients_and_times() {
    let folder = TempDir::new().unwrap();
    let (points, values, cotangent) =
        (wiggles(2 * 9), wiggles(2 * 9 + 1).split_off(1), wiggles(4 * 5 * 2));
    let tensors = [
        ("points", &[9, 2][..], &points[..]),
        ("values", &[1, 1, 1, 9, 2], &values),
        ("cotangent", &[1, 1, 1, 4, 5, 2], &cotangent),
    ];
    write_tensors(&folder.path().join("in"), &tensors);
    let printed =
        succeeds(&folder, "transform in out --type=1 --shape=4,5 --sign=-1 --order=fft --time");
    let times: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert!(times["execute_ms"].as_f64() > Some(0.0) && times["points_ms"].as_f64() > Some(0.0));

    let saved = read_tensors(&folder.path().join("out"));
    assert_eq!(
        (&saved["output"].0[..], &saved["grad_points"].0[..]),
        (&[1, 1, 1, 4, 5, 2][..], &[9, 2][..])
    );
    let modes =
        direct::type1(&points, bytemuck::cast_slice(&values), &[4, 5], Sign::Minus, Order::Fft)
            .unwrap();
    assert_close(&saved["output"].1, bytemuck::cast_slice(&modes), 1e-10);
    let pulled =
        direct::type2(&points, bytemuck::cast_slice(&cotangent), &[4, 5], Sign::Plus, Order::Fft)
            .unwrap();
    assert_close(&saved["grad_values"].1, bytemuck::cast_slice(&pulled), 1e-10);

    write_tensors(&folder.path().join("in"), &tensors[1..2]);
    succeeds(&folder, "transform in out --type=fft --axes=");
    assert_eq!(read_tensors(&folder.path().join("out"))["output"].1, values);
}

#[test]
fn transform_refuses_bad_input() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("in");
    write_tensors(&path, &[("points", &[9, 2], &wiggles(18)), ("values", &[8, 2], &wiggles(16))]);
    refuses(&folder, "transform in out --type=1 --shape=4,5", "9, 2]");
    refuses(&folder, "transform in out --type=1", "--shape");
    refuses(&folder, "transform in out --type=2", "axes");
    refuses(&folder, "transform in out --type=3", "`targets`");
    refuses(&folder, "transform in out --type=4", "--type");
    refuses(&folder, "transform in out --type=1 --shape=4,5 --tolerance=1e-15", "1e-12");
    refuses(&folder, "transform in out --type=1 --shape=100000,100000", "at most");
    std::fs::write(&path, &std::fs::read(&path).unwrap()[..200]).unwrap();
    refuses(&folder, "transform in out --type=1 --shape=4,5", "reading in");
}

#[test]
fn recon_finds_a_point_source_and_refuses_a_truncated_scan() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, header: &str, values: &[Complex<f32>]| {
        std::fs::write(folder.path().join(format!("{name}.hdr")), header).unwrap();
        std::fs::write(folder.path().join(format!("{name}.cfl")), bytemuck::cast_slice(values))
            .unwrap();
    };
    let spokes = (0..32 * 25).map(|at| {
        Complex::from_polar(f64::from(at % 32) / 2.0 - 7.75, f64::from(at / 32) * TAU / 50.0)
    });
    let trajectory: Vec<_> =
        spokes.clone().flat_map(|k| [k.re, k.im, 0.0].map(|x| Complex::from(x as f32))).collect();
    let sample = |k: Complex<f64>| Complex::cis((-TAU / 16.0 * (3.0 * k.re - 5.0 * k.im)) as f32);
    let kspace: Vec<_> = spokes.map(sample).collect::<Vec<_>>().repeat(2);
    write("traj", "# Dimensions\r\n3 32 25 \r\n# Command\r\ntraj -r\r\n", &trajectory);
    write("scan", "# Dimensions\n1 32 25 2 1 1\n", &kspace);

    succeeds(&folder, "recon traj.cfl scan --out result --device cpu");
    let picture = image::open(folder.path().join("result/adjoint.png")).unwrap().into_luma8();
    let bright: Vec<_> = picture
        .enumerate_pixels()
        .filter(|(.., pixel)| pixel[0] > 128)
        .map(|(x, y, _)| (y, x))
        .collect();
    assert_eq!(bright, [(8 + 3, 8 - 5)]);
    assert_eq!(metrics(&folder, "result")["coils"], 2);

    write("scan", "# Dimensions\n1 32 25 2\n", &kspace[1..]);
    refuses(&folder, "recon traj scan", "expected 12800 bytes");
    write("scan", "# Dimensions\n1 32 24 2\n", &kspace[64..]);
    refuses(&folder, "recon traj scan", "800 samples");
}

#[test]
fn unrolled_recon_beats_the_adjoint_and_loads_its_weights() {
    let folder = TempDir::new().unwrap();
    succeeds(
        &folder,
        "unrolled_recon --out trained --device cpu --size 32 --steps 40 --cascades 3",
    );
    succeeds(
        &folder,
        "unrolled_recon --out loaded --device cpu --size 32 --steps 0 --weights trained/weights.safetensors",
    );
    succeeds(
        &folder,
        "unrolled_recon --out untrained --device cpu --size 32 --steps 0 --cascades 3",
    );
    let psnr = |out: &str, name: &str| metrics(&folder, out)[name].as_f64().unwrap();
    assert!(psnr("trained", "psnr_network") > psnr("trained", "psnr_adjoint") + 5.0);
    assert!(psnr("trained", "psnr_network") > psnr("untrained", "psnr_network") + 1.0);
    assert_eq!(psnr("loaded", "psnr_network"), psnr("trained", "psnr_network"));

    let weights = folder.path().join("trained/weights.safetensors");
    std::fs::write(&weights, &std::fs::read(&weights).unwrap()[..5000]).unwrap();
    refuses(
        &folder,
        "unrolled_recon --device cpu --weights trained/weights.safetensors",
        "reading",
    );
    refuses(&folder, "unrolled_recon --device cpu --images trained/metrics.json", "reading");
}
