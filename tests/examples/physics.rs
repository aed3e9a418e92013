//! The `interferometry` and `ewald` examples.

use std::f64::consts::{PI, TAU};

use cube_nufft::Complex;
use tempfile::TempDir;

use super::{assert_close, metrics, read_tensors, refuses, succeeds};

const HEADER: &str = "#time(UTC),T1,T2,U(lambda),V(lambda),Iamp(Jy),Iphase(d),Isigma(Jy)";
const IMAGE: &str = "interferometry --device cpu --size 32";

fn metric(folder: &TempDir, name: &str) -> f64 {
    metrics(folder, "out")[name].as_f64().unwrap_or_else(|| panic!("no {name}"))
}

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) {
    std::fs::write(folder.path().join(name), bytes).unwrap();
}

/// A row for each pair of `stations` at each of `times`, ten seconds apart. The stations turn with
/// time, and their gains jump. `source` takes a baseline in radians per µas, east and north.
fn observe(stations: usize, times: usize, source: impl Fn(Complex<f64>) -> Complex<f64>) -> String {
    let mut text = format!("#SRC:test\n{HEADER}\n");
    for time in 0..times {
        let place = |station: usize| {
            let angle = 2.4 * station as f64 + PI * time as f64 / times as f64;
            Complex::from_polar(5e9 * (station as f64 / stations as f64).sqrt(), angle)
        };
        let gain = |station: usize| {
            let turns = ((station + 3) * (time + 5)).pow(2) as f64;
            Complex::from_polar(1.0 + 0.3 * turns.sin(), turns)
        };
        for (a, b) in (0..stations).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let (a, b) = if (a + b) % 3 == 0 { (b, a) } else { (a, b) };
            let (hours, uv) = (time as f64 / 360.0, place(a) - place(b));
            let value =
                gain(a) * gain(b).conj() * source(uv * TAU * (1e-6f64 / 3600.0).to_radians());
            let (amplitude, phase) = (value.norm(), value.arg().to_degrees());
            text += &format!("{hours},S{a},S{b},{},{},{amplitude},{phase},0.002\n", uv.re, uv.im);
        }
    }
    text
}

fn point(_: Complex<f64>) -> Complex<f64> {
    Complex::ONE
}

#[test]
fn interferometry_finds_a_ring_through_unknown_gains() {
    // Blobs on a circle 50 µas across, brightest to the west-north-west.
    let ring = |baseline: Complex<f64>| {
        let blob = |angle: f64| {
            let phase = 25.0 * (baseline.re * angle.sin() + baseline.im * angle.cos());
            Complex::from_polar(1.0 + 0.6 * (angle - 300f64.to_radians()).cos(), phase)
        };
        let blobs: Complex<f64> = (0..40).map(|at| blob(TAU * f64::from(at) / 40.0)).sum();
        blobs / 40.0 * (-baseline.norm_sqr() * 8.0).exp()
    };
    let folder = TempDir::new().unwrap();
    write(&folder, "ring.csv", observe(8, 9, ring));
    refuses(&folder, &format!("{IMAGE} ring.csv"), "lower --average");
    succeeds(&folder, &format!("{IMAGE} ring.csv --average 0 --steps 300"));
    assert!(metric(&folder, "closure_chi2") < 1.0);
    assert!((metric(&folder, "ring_diameter_uas") - 50.0).abs() < 2.0);
    assert!((metric(&folder, "ring_position_angle") - 300.0).abs() < 10.0);

    let picture = image::open(folder.path().join("out/image.png")).unwrap().into_luma8();
    let (x, y, _) = picture.enumerate_pixels().max_by_key(|(.., pixel)| pixel[0]).unwrap();
    // Closures do not fix the position, so the rest of the ring is judged from its brightest pixel.
    let pull = |(column, row, pixel): (u32, u32, &image::Luma<u8>)| {
        let offset = Complex::new(f64::from(column) - f64::from(x), f64::from(row) - f64::from(y));
        offset * f64::from(pixel[0])
    };
    let rest: Complex<f64> = picture.enumerate_pixels().map(pull).sum();
    assert!(rest.re < 0.0 && rest.im > 0.0, "expected left and down, found {rest}");
}

#[test]
fn interferometry_fits_its_simulation_to_the_noise() {
    let folder = TempDir::new().unwrap();
    succeeds(&folder, &format!("{IMAGE} --steps 300 --systematic 0"));
    for name in ["closure_phase_chi2", "log_closure_amplitude_chi2"] {
        assert!((0.6..1.5).contains(&metric(&folder, name)), "{}", metrics(&folder, "out"));
    }
    assert!((metric(&folder, "ring_diameter_uas") - 41.0).abs() < 2.0);
}

#[test]
fn interferometry_scores_closures_as_defined() {
    // The start is a Gaussian of 16 µas, so only the last baseline's error is left in the closures.
    let mut text = format!("{HEADER}\n");
    let places = [0.0, 1e9, 3e9, 4e9];
    for (a, b) in (0..4).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let u: f64 = places[a] - places[b];
        let fringes = u * (16e-6f64 / 3600.0).to_radians();
        let (error, phase) = if a == 2 { (0.1, 10.0) } else { (0.0, 0.0) };
        let amplitude = (error - (PI * fringes).powi(2) / 16f64.ln()).exp();
        let sigma = amplitude * if a == 2 { 0.05 } else { 0.01 };
        text += &format!("1,S{a},S{b},{u},0,{amplitude},{phase},{sigma}\n");
    }
    let folder = TempDir::new().unwrap();
    write(&folder, "four.csv", text);
    succeeds(&folder, &format!("{IMAGE} four.csv --steps 0 --prior-width 16"));

    let variance = |terms: f64| 0.05f64.powi(2) + (terms - 1.0) * 1e-4 + terms * 0.02f64.powi(2);
    let phase = 2.0 * (1.0 - 10f64.to_radians().cos()) / variance(3.0);
    let amplitude = 0.1f64.powi(2) / variance(4.0);
    let found = ["closure_phase_chi2", "log_closure_amplitude_chi2", "closure_chi2"];
    let exact = [phase / 3.0, amplitude / 2.0, (phase + amplitude) / 5.0];
    assert_close(&found.map(|name| metric(&folder, name)), &exact, 1e-3);
    assert!(metrics(&folder, "out")["ring_diameter_uas"].is_null());
}

#[test]
fn interferometry_reads_files_as_people_save_them() {
    let folder = TempDir::new().unwrap();
    let clean = observe(6, 2, point);
    let score = |bytes: &[u8], files: &str| {
        write(&folder, "a.csv", bytes);
        succeeds(&folder, &format!("{IMAGE} --average 0 --steps 0 {files}"));
        ["closure_phases", "log_closure_amplitudes", "closure_chi2"].map(|it| metric(&folder, it))
    };
    let expected = score(clean.as_bytes(), "a.csv");
    assert_eq!(expected[..2], [2.0 * 10.0, 2.0 * 9.0]);

    let windows =
        format!("\u{feff}{}\r\n,,,\r\n", clean.replace('\n', ",\r\n").replace(',', " , "));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(score(windows.as_bytes(), "a.csv"), expected);
    assert_eq!(score(&utf16, "a.csv"), expected);
    let two_bands = score(clean.as_bytes(), "a.csv a.csv");
    assert_eq!(two_bands[..2], [4.0 * 10.0, 4.0 * 9.0]);
    assert_eq!(score(clean.repeat(2).as_bytes(), "a.csv"), two_bands);
}

#[test]
fn interferometry_refuses_bad_input() {
    let folder = TempDir::new().unwrap();
    let refuses_file = |text: &str, flags: &str, cause: &str| {
        write(&folder, "a.csv", text);
        refuses(&folder, &format!("{IMAGE} a.csv{flags}"), cause);
    };
    for (row, cause) in [
        ("1,A,C,1e9,1e9,1", "expected 8 fields separated by commas, found 6"),
        ("1,A,C,1e9,1e9,1,0,0,1", "expected 8 fields separated by commas, found 9"),
        ("1,A,C,nan,1e9,1,0,1", "expected a finite number for `U(lambda)`, found `nan`"),
        ("1,A,C,1e9,1e9,1,0,0", "expected a positive number for `Isigma(Jy)`, found `0`"),
        ("1:30,A,C,1e9,1e9,1,0,1", "expected decimal hours"),
        ("1,A,A,1e9,1e9,1,0,1", "expected two different stations"),
        ("1,B,A,1e9,1e9,1,0,1", "expected one row for A-B"),
    ] {
        let text = format!("{HEADER}\r\n1,A,B,1e9,1e9,1,0,1\r\n\r\n{row}\r\n");
        refuses_file(&text, "", &format!("a.csv: line 4: {cause}"));
    }
    let clean = observe(4, 1, point);
    refuses_file("", "", "expected the header");
    refuses_file(HEADER, "", "expected rows");
    refuses_file(&clean.replace(',', ";"), "", "separated by commas");
    refuses_file(&observe(3, 1, point), "", "four or more stations");
    refuses_file(&observe(65, 1, point), "", "at most 64 stations");
    refuses_file(&clean, " --systematic 0.1", "at most 0.02");
    refuses_file(&clean, " --field 5000", "two pixels to a fringe");
    refuses_file(&clean, " --field 0", "a fringe or more");
    refuses(&folder, &format!("{IMAGE} missing.csv"), "reading missing.csv");
}

#[test]
fn ewald_matches_madelung_and_the_direct_sum_and_recovers_charges() {
    let folder = TempDir::new().unwrap();
    // One cell is smaller than the cutoff, and four are wide enough for several bins.
    for flags in
        ["--cells 4 --steps 0", "--cells 1 --steps 0", "--cells 2 --tolerance 1e-9 --steps 0"]
    {
        succeeds(&folder, &format!("ewald --device cpu {flags}"));
        assert!((metric(&folder, "madelung") - 1.747_564_594_633).abs() < 1e-8);
        for name in ["energy_error", "force_error", "field_force_error"] {
            assert!(metric(&folder, name) < 1e-8, "{flags}: {}", metrics(&folder, "out"));
        }
    }
    succeeds(&folder, "ewald --device cpu --cells 2 --tolerance 1e-6");
    let saved = read_tensors(&folder.path().join("out/ions.safetensors"));
    assert_close(&saved["fitted_charges"].1, &saved["charges"].1, 1e-4);
    refuses(&folder, "ewald --device cpu --tolerance 0", "from 1e-12");
}
