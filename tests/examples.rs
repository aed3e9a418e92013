//! The examples, run as a user would. A plain `cargo test` builds them first.

#[cfg(feature = "candle")]
#[path = "examples/candle.rs"]
mod candle;
#[path = "examples/physics.rs"]
mod physics;
#[path = "examples/tomography.rs"]
mod tomography;

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::path::Path;
use std::process::{Command, Output};

use cube_nufft::io::{self, Array, Values};
use cube_nufft::{Complex, Order, Sign, direct};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

fn example(folder: &TempDir, command: &str) -> Output {
    let mut words = command.split(' ');
    let (name, tests) = (words.next().unwrap(), std::env::current_exe().unwrap());
    // This is `<profile>/build/<package>/<hash>/out/<test>`.
    let program = tests.ancestors().nth(5).unwrap().join("examples").join(name);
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
    for field in ["first_ms", "execute_ms", "points_ms"] {
        assert!(times[field].as_f64() > Some(0.0), "{field} in {times}");
    }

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
fn transform_applies_and_inverts_the_normal_operator() {
    let folder = TempDir::new().unwrap();
    let (points, image, maps) =
        (wiggles(2 * 30), wiggles(41).split_off(1), wiggles(122).split_off(2));
    let weights = Vec::from_iter((1..=30).map(|at| f64::from(at) / 1e4));
    let mut exact = vec![Complex::<f64>::ZERO; 20];
    for map in bytemuck::cast_slice::<_, Complex<f64>>(&maps).chunks(20) {
        let pixels = bytemuck::cast_slice::<_, Complex<f64>>(&image).iter().zip(map);
        let seen = Vec::from_iter(pixels.map(|(pixel, map)| pixel * map));
        let samples = direct::type2(&points, &seen, &[4, 5], Sign::Minus, Order::Centered).unwrap();
        let samples = Vec::from_iter(samples.iter().zip(&weights).map(|(y, weight)| y * weight));
        let back = direct::type1(&points, &samples, &[4, 5], Sign::Plus, Order::Centered).unwrap();
        exact.iter_mut().zip(back).zip(map).for_each(|((sum, x), map)| *sum += x * map.conj());
    }
    let exact: &[f64] = bytemuck::cast_slice(&exact);
    let run = |values: &[f64], flags: &str| {
        let tensors = [
            ("points", &[30, 2][..], &points[..]),
            ("weights", &[30], &weights),
            ("maps", &[1, 3, 4, 5, 2], &maps),
            ("values", &[4, 5, 2], values),
            ("cotangent", &[4, 5, 2], values),
        ];
        write_tensors(&folder.path().join("in"), &tensors);
        succeeds(&folder, &format!("transform in out {flags}"));
        read_tensors(&folder.path().join("out"))
    };
    for route in ["pair", "toeplitz"] {
        let applied = run(&image, &format!("--type=normal --route={route}"));
        let solved =
            run(exact, &format!("--type=cg --iterations=60 --fixed-points --route={route}"));
        for name in ["output", "grad_values"] {
            assert_close(&applied[name].1, exact, 1e-10);
            assert_close(&solved[name].1, &image, 1e-8);
        }
        assert!(applied.contains_key("grad_points") && !solved.contains_key("grad_points"));
    }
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
    for name in ["result/adjoint.png", "result/cg_sense.png"] {
        let picture = image::open(folder.path().join(name)).unwrap().into_luma8();
        let bright = picture.enumerate_pixels().filter(|(.., pixel)| pixel[0] > 128);
        assert_eq!(Vec::from_iter(bright.map(|(x, y, _)| (y, x))), [(8 + 3, 8 - 5)]);
    }
    refuses(
        &folder,
        "recon traj scan --size 12 --maps result/maps",
        "expected maps of [12, 12, 1, 2]",
    );
    refuses(&folder, "recon traj scan --regulariser -1", "regulariser");
    assert_eq!(metrics(&folder, "result")["coils"], 2);

    write("scan", "# Dimensions\n1 32 25 2\n", &kspace[1..]);
    refuses(&folder, "recon traj scan", "expected 12800 bytes");
    write("scan", "# Dimensions\n1 32 24 2\n", &kspace[64..]);
    refuses(&folder, "recon traj scan", "800 samples");
}

#[test]
fn recon_recovers_a_volume_from_its_maps() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, shape: &[usize], values: &[Complex<f64>], column_major: bool| {
        let singles = Vec::from_iter(values.iter().map(|z| Complex::new(z.re as f32, z.im as f32)));
        let array = Array::new(shape, singles).unwrap();
        let array = if column_major { array.transposed() } else { array };
        io::write_cfl(folder.path().join(name), &array).unwrap();
    };
    let (points, reals) = (wiggles(3 * 900), wiggles(6 * 216 + 2));
    let (volume, maps) = bytemuck::cast_slice::<_, Complex<f64>>(&reals[2..]).split_at(216);
    let scan = |coil: usize| {
        let seen =
            Vec::from_iter((0..216).map(|at| volume[at] * maps[2 * at + coil] / 216f64.sqrt()));
        direct::type2(&points, &seen, &[6; 3], Sign::Minus, Order::Centered).unwrap()
    };
    let cycles = Vec::from_iter(points.iter().map(|radians| Complex::from(radians * 6.0 / TAU)));
    write("traj", &[900, 3], &cycles, true);
    write("scan", &[2, 1, 900, 1], &[scan(0), scan(1)].concat(), true);
    write("maps", &[6, 6, 6, 2], maps, false);

    succeeds(
        &folder,
        "recon traj scan --maps maps --size 6 --regulariser 0 --iterations 400 --device cpu",
    );
    let found = io::read_cfl(folder.path().join("out/cg_sense")).unwrap();
    let Values::Complex32(values) = found.values() else { panic!("{found:?}") };
    let values = Vec::from_iter(values.iter().flat_map(|z| [z.re, z.im].map(f64::from)));
    assert_close(&values, bytemuck::cast_slice(volume), 1e-3);
    assert!(metrics(&folder, "out")["relative_misfit"].as_f64().unwrap() < 1e-4);
}

#[test]
fn learn_trajectory_gains_within_the_scanners_limits() {
    let folder = TempDir::new().unwrap();
    succeeds(
        &folder,
        "learn_trajectory --device cpu --size 32 --steps 100 --shots 6 --max-gradient 12",
    );
    let metric = |name: &str| metrics(&folder, "out")[name].as_f64().unwrap();
    assert!(metric("psnr_learned") > metric("psnr_initial") + 1.0);

    let saved = read_tensors(&folder.path().join("out/trajectory.safetensors"));
    let (shape, points) = &saved["points"];
    assert_eq!(shape, &[6, 64, 2]);
    let (mut gradient, mut slew) = (0.0f64, 0.0f64);
    for shot in bytemuck::cast_slice::<_, Complex<f64>>(points).chunks(64) {
        // Radians per pixel to cycles per metre, and then to tesla per metre for 10 µs.
        let field =
            |step: &[Complex<f64>]| (step[1] - step[0]) / TAU * (32.0 / 0.22) / 42.577e6 / 1e-5;
        let fields = Vec::from_iter(shot.windows(2).map(field));
        gradient = fields.iter().map(|field| field.norm() * 1e3).fold(gradient, f64::max);
        slew = fields.windows(2).map(|it| (it[1] - it[0]).norm() / 1e-5).fold(slew, f64::max);
    }
    assert!(gradient <= 12.0 && slew <= 150.0, "{gradient} mT/m, {slew} T/m/s");
    assert_close(&[metric("peak_gradient"), metric("peak_slew")], &[gradient, slew], 1e-9);
    refuses(&folder, "learn_trajectory --device cpu --max-gradient 1", "a straight spoke needs");
}

#[test]
fn unrolled_recon_trains_and_reloads_conjugate_gradient_layers() {
    let folder = TempDir::new().unwrap();
    let run =
        |flags: &str| succeeds(&folder, &format!("unrolled_recon --device cpu --size 32 {flags}"));
    run("--out trained --steps 60 --cascades 3 --cg-iterations 6");
    run("--out loaded --steps 0 --weights trained/weights.safetensors");
    let psnr = |out: &str, name: &str| metrics(&folder, out)[name].as_f64().unwrap();
    assert!(psnr("trained", "psnr_cg_sense") > psnr("trained", "psnr_adjoint") + 3.0);
    assert!(psnr("trained", "psnr_network") > psnr("trained", "psnr_cg_sense"));
    assert_eq!(psnr("loaded", "psnr_network"), psnr("trained", "psnr_network"));
}

#[test]
fn unrolled_recon_beats_the_adjoint_and_loads_its_weights() {
    let folder = TempDir::new().unwrap();
    succeeds(
        &folder,
        "unrolled_recon --out trained --device cpu --size 32 --steps 100 --cascades 3",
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
