//! Files are spelled out byte by byte, as other programs write them.

use std::assert_matches;
use std::collections::BTreeMap;
use std::fs;

use bytemuck::cast_slice;
use num_complex::{Complex32, Complex64};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::tempdir;

use super::*;
use crate::Error;

/// Entry `[row, column]` is `10·row + column`.
const ROW_MAJOR: [f32; 6] = [0.0, 1.0, 2.0, 10.0, 11.0, 12.0];
const COLUMN_MAJOR: [f32; 6] = [0.0, 10.0, 1.0, 11.0, 2.0, 12.0];

fn complex(values: [f32; 6]) -> Vec<Complex32> {
    values.map(|value| Complex32::new(value, -value)).to_vec()
}

fn matrix(values: impl Into<Values>) -> Array {
    Array::new(&[2, 3], values).unwrap()
}

fn npy_file(descriptor: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descriptor}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn safetensors_file(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let entry = format!(r#""dtype":"{dtype}","shape":{shape},"data_offsets":[0,{}]"#, data.len());
    let header = format!(r#"{{"__metadata__":{{"format":"pt"}},"a":{{{entry}}}}}"#);
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, cause: &str) {
    let message = outcome.map_err(|error| error.to_string()).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn cfl_headers_read_as_programs_write_them() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("scan.v1.cfl"), cast_slice(&complex(COLUMN_MAJOR))).unwrap();
    for header in [
        &b"# Dimensions\n2 3 1 1 1 1 1 1 1 1 1 1 1 1 1 1 \n# Command\nones 2 2 3\n# Files\n >x\n"[..],
        b"# Dimensions\r\n2 3 1 1 1 \r\n",
        b"\xef\xbb\xbf#Dimensions\r2\t3",
        b"# Command\n7 7 caf\xe9\n\n# Dimensions\n# a note\n  2 3\n",
        b"# from a script\n2 3\n",
    ] {
        fs::write(path("scan.v1.hdr"), header).unwrap();
        for name in ["scan.v1", "scan.v1.cfl", "scan.v1.hdr"] {
            assert_eq!(read_cfl(path(name)), Ok(matrix(complex(ROW_MAJOR))));
        }
    }
    for (header, cause) in [
        ("# Dimensions\n2 4\n", "expected 64 bytes for shape [2, 4], got 48"),
        ("# Dimensions\n5\n", "expected 40 bytes"),
        ("# Dimensions\n4294967296 4294967296 6\n", "too many"),
        ("# Dimensions\n2 -3\n", "`2 -3`"),
        ("# Dimensions\n2 0\n", "positive"),
        ("", "positive"),
    ] {
        fs::write(path("scan.v1.hdr"), header).unwrap();
        refused(read_cfl(path("scan.v1")), cause);
    }
    refused(read_cfl(path("absent")), "absent.hdr");
}

#[test]
fn npy_orders_and_dtypes_read_alike() {
    let read = |descriptor, fortran, data: &[u8]| {
        npy::parse(&mut npy_file(descriptor, fortran, "(2, 3)", data))
    };
    let doubles = ROW_MAJOR.map(f64::from).to_vec();
    let big_endian = complex(COLUMN_MAJOR).into_iter().flat_map(|z| [z.re, z.im]);
    let big_endian: Vec<_> = big_endian.flat_map(f32::to_be_bytes).collect();
    let halves = ROW_MAJOR.map(|value| half::f16::from_f32(value).to_bits());
    assert_eq!(read("'<f4'", "True", cast_slice(&COLUMN_MAJOR)), Ok(matrix(ROW_MAJOR.to_vec())));
    assert_eq!(read("'<f2'", "False", cast_slice(&halves)), Ok(matrix(ROW_MAJOR.to_vec())));
    assert_eq!(read("'>c8'", "True", &big_endian), Ok(matrix(complex(ROW_MAJOR))));
    assert_eq!(read("'|u1'", "False", &ROW_MAJOR.map(|x| x as u8)), Ok(matrix(doubles.clone())));
    assert_eq!(
        read("'<i8'", "False", cast_slice(&ROW_MAJOR.map(|x| x as i64))),
        Ok(matrix(doubles))
    );

    refused(read("'<i8'", "False", cast_slice(&[i64::MAX; 6])), "exactly");
    refused(read("'<f4'", "False", &[0; 23]), "expected 24 bytes");
    refused(read("'|O'", "False", &[]), "numeric dtype");
    refused(read("[('a', '<f4')]", "False", &[0; 24]), "numeric dtype");
    refused(read("'<f16'", "False", &[0; 96]), "64 bits");
    refused(
        npy::parse(&mut npy_file("'<f4'", "False", "(4294967296, 4294967296)", &[])),
        "too many",
    );
    refused(npy::parse(&mut b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec()), "header of");
}

#[test]
fn safetensors_dtypes_read_alike() {
    let read = |dtype, data: &[u8]| {
        safetensors::parse(&safetensors_file(dtype, "[2,3]", data)).map(|file| file["a"].clone())
    };
    let truncated = ROW_MAJOR.map(|value| (value.to_bits() >> 16) as u16);
    assert_eq!(read("C64", cast_slice(&complex(ROW_MAJOR))), Ok(matrix(complex(ROW_MAJOR))));
    assert_eq!(read("BF16", cast_slice(&truncated)), Ok(matrix(ROW_MAJOR.to_vec())));
    refused(read("F8_E4M3", &[0; 6]), "`a`");
    assert!(read("F32", &[0; 20]).is_err());
}

#[test]
fn arrays_of_any_shape_survive_each_format() {
    let (folder, mut random) = (tempdir().unwrap(), StdRng::seed_from_u64(1));
    let path = folder.path().join("array");
    for rank in (0..6).cycle().take(24) {
        let mut shape = Vec::from_iter((1..rank).map(|_| random.random_range(1..4)));
        shape.extend((rank > 0).then_some(2));
        let reals = Vec::from_iter(
            (0..2 * shape.iter().product::<usize>()).map(|_| random.random::<f64>()),
        );
        let singles = Vec::from_iter(reals.iter().map(|&value| value as f32));
        let single = Array::new(&shape, cast_slice::<_, Complex32>(&singles).to_vec()).unwrap();
        let double = Array::new(&shape, cast_slice::<_, Complex64>(&reals).to_vec()).unwrap();
        for array in [&single, &double] {
            write_npy(&path, array).unwrap();
            assert_eq!(&read_npy(&path).unwrap(), array);
            write_safetensors(&path, &BTreeMap::from([("a".into(), array.clone())])).unwrap();
            assert_eq!(
                &read_safetensors(&path).unwrap()["a"].clone().into_complex().unwrap(),
                array
            );
        }
        write_cfl(&path, &single).unwrap();
        assert_eq!(read_cfl(&path).unwrap().values(), single.values());
    }
    write_cfl(&path, &matrix(complex(ROW_MAJOR))).unwrap();
    assert_eq!(
        fs::read(path.with_extension("cfl")).unwrap(),
        cast_slice::<_, u8>(&complex(COLUMN_MAJOR))
    );

    let cube = Array::new(&[2, 3, 4], Vec::from_iter((0..24).map(f64::from))).unwrap();
    let entry = |at: i32| f64::from(at % 2 * 12 + at / 2 % 3 * 4 + at / 6);
    assert_eq!(Ok(cube.transposed()), Array::new(&[4, 3, 2], Vec::from_iter((0..24).map(entry))));
}

#[test]
fn a_failed_write_leaves_the_old_files_whole() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("scan.cfl"), "old").unwrap();
    fs::create_dir(path("scan.hdr")).unwrap();
    let outcome = write_cfl(path("scan"), &matrix(ROW_MAJOR.to_vec()));
    assert_matches!(outcome, Err(Error::Write { path, .. }) if path.ends_with("scan.hdr"));
    refused(write_cfl(path("scan"), &matrix(vec![0.1f64; 6])), "single precision");
    refused(write_npy(path("absent/a.npy"), &matrix(ROW_MAJOR.to_vec())), "a.npy");
    assert_eq!(fs::read(path("scan.cfl")).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

/// A parser must not panic, and what it accepts must be no larger than the file allows.
#[test]
fn parsers_survive_fuzzing() {
    let mut random = StdRng::seed_from_u64(2);
    let words =
        ["0", "1", "-", "9999999999", "18446744073709551615", " ", "\r", "\n", "#", ",", "é", ">"];
    let mut mutated = |original: &[u8]| {
        let mut bytes = original.to_vec();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..=bytes.len());
            let end = bytes.len().min(start + random.random_range(0..3));
            let word = match random.random_range(0..3) {
                0 => vec![random.random(); end - start],
                1 => vec![random.random_range(b'0'..=b'9'); end - start],
                _ => words[random.random_range(0..words.len())].into(),
            };
            bytes.splice(start..end, word);
        }
        bytes
    };
    let (npy, tensors) =
        (npy_file("'>c8'", "True", "(2, 3)", &[1; 48]), safetensors_file("I16", "[2,3]", &[1; 12]));
    let mut accepted = [0; 3];
    for _ in 0..20_000 {
        if let Ok(sizes) = cfl::dimensions(&mutated(b"# Dimensions\n2 3 1 \n# Command\nones\n")) {
            assert!(!sizes.is_empty() && !sizes.contains(&0));
            let element = element::Element { kind: element::Kind::Complex, size: 8 };
            let outcome = element.decode_column_major(&sizes, &[0; 48]);
            assert_eq!(outcome.is_ok(), array::count(&sizes) == Some(6));
            accepted[0] += 1;
        }
        if let Ok(array) = npy::parse(&mut mutated(&npy)) {
            assert!(array.bytes().len() <= 8 * npy.len());
            accepted[1] += 1;
        }
        if let Ok(arrays) = safetensors::parse(&mutated(&tensors)) {
            assert!(arrays.values().all(|array| array.bytes().len() <= 8 * tensors.len()));
            accepted[2] += 1;
        }
    }
    assert!(accepted.iter().all(|count| (100..19_000).contains(count)), "{accepted:?}");
}
