//! Bad input gets an error that names what was expected and what came.

use std::assert_matches;
use std::fmt::Debug;

use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::{Gridder, Plan, Type3Plan, fft, type2};
use cube_nufft::{Error, FftOptions, Options, Result};

use crate::harness::Kind::*;
use crate::harness::*;

fn zeros<const R: usize>(shape: [usize; R]) -> Tensor<R> {
    Tensor::zeros(shape, &device())
}

fn plan() -> Plan {
    Plan::new(zeros([10, 2]), &[4, 6], Options::new()).unwrap()
}

#[track_caller]
pub fn assert_names<T: Debug>(outcome: Result<T>, parts: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "`{message}` lacks one of {parts:?}");
}

/// Plans a transform of zeros of these shapes, and applies it. `grid` is the targets' shape for type 3.
fn attempt<const P: usize, const I: usize>(
    kind: Kind,
    points: [usize; P],
    grid: &[usize],
    values: [usize; I],
    options: Options,
) -> Result<()> {
    #[cfg(feature = "candle")]
    if in_candle() {
        return crate::candle::attempt(kind, &points, grid, &values, options);
    }
    // One element, so that no shape is too large to make.
    let (points, values) = (zeros([1; P]).expand(points), zeros([1; I]).expand(values));
    match (kind, grid) {
        (Kind::Type1, _) => Plan::new(points, grid, options)?.type1::<I, 4>(values).map(drop),
        (Kind::Type2, _) => Plan::new(points, grid, options)?.type2::<I, 3>(values).map(drop),
        (_, grid) => {
            let targets = zeros::<P>(grid.try_into().unwrap());
            Type3Plan::new(points, targets, options)?.type3::<I, I>(values).map(drop)
        }
    }
}

#[test]
fn wrong_shapes() {
    let (options, values) = (Options::new(), [1, 10, 2]);
    assert_eq!(attempt(Type1, [10, 2], &[4, 6], values, options), Ok(()));
    for (outcome, parts) in [
        (attempt(Type1, [10, 3], &[4, 6], values, options), ["[M, 2]", "[10, 3]"]),
        (attempt(Type1, [10], &[4], values, options), ["[M, 1]", "[10]"]),
        (attempt(Type1, [10, 4], &[2; 4], values, options), ["1 to 3 axes", "[2, 2, 2, 2]"]),
        (attempt(Type1, [10, 2], &[4, 0], values, options), ["none empty", "[4, 0]"]),
        (attempt(Type1, [10, 2], &[4, 6], [11, 2], options), ["[.., 10, 2]", "[11, 2]"]),
        (attempt(Type2, [10, 2], &[4, 6], [6, 4, 2], options), ["[.., 4, 6, 2]", "[6, 4, 2]"]),
        (attempt(Type2, [10, 2], &[4, 6], [4, 6], options), ["[.., 4, 6, 2]", "[4, 6]"]),
        (
            attempt(Type1, [3, 10, 2], &[4, 6], [5, 10, 2], options),
            ["[3, .., 10, 2]", "[5, 10, 2]"],
        ),
        (
            attempt(Type3, [10, 2], &[5, 3], values, options),
            ["targets: expected shape [M, 2]", "[5, 3]"],
        ),
        (attempt(Type3, [3, 10, 2], &[4, 5, 2], values, options), ["3 batch items", "4"]),
    ] {
        assert_names(outcome, &parts);
    }
    assert_names(plan().with_points(zeros([10, 1])), &["points", "[M, 2]", "[10, 1]"]);
    assert_names(plan().type1::<2, 4>(zeros([10, 2])), &["rank 3", "rank 4"]);
    assert_names(
        type2::<2, 2, 2>(zeros([10, 2]), zeros([4, 2]), options),
        &["2 grid axes", "[4, 2]"],
    );
    assert_names(Gridder::new(zeros([5, 1]), &[3], options), &["window", "[3]"]);
    assert_names(fft(zeros([4, 3]), &[0], FftOptions::new()), &["[.., 2]", "[4, 3]"]);
    assert_names(fft(zeros([4, 2]), &[1], FftOptions::new()), &["below 1", "[1]"]);
    assert_names(fft(zeros([4, 4, 2]), &[0, 0], FftOptions::new()), &["distinct", "[0, 0]"]);
}

#[test]
fn wrong_dtypes() {
    let on_host = |dtype| Tensor::<2>::zeros([10, 2], (&Device::flex(), dtype));
    assert_names(Plan::new(on_host(DType::F16), &[4, 6], Options::new()), &["f32 or f64", "f16"]);
    assert_names(fft(on_host(DType::BF16), &[0], FftOptions::new()), &["f32 or f64", "bf16"]);
    for dtype in [DType::F16, DType::F64] {
        // Burn makes a tensor of any dtype, and fails only when a kernel has to touch it.
        let other = Tensor::<2>::empty([10, 2], (&device(), dtype));
        assert_names(plan().type1::<2, 3>(other.clone()), &["f32", dtype.name()]);
        assert_names(plan().with_points(other.clone()), &["f32", dtype.name()]);
        assert_eq!(Plan::new(other, &[4, 6], Options::new()).is_ok(), dtypes().contains(&dtype));
    }
}

#[test]
fn tensors_on_two_devices() {
    let outcome = plan().type1::<2, 3>(Tensor::zeros([10, 2], &Device::flex()));
    if device() == Device::flex() {
        assert!(outcome.is_ok());
    } else {
        assert_names(outcome, &[&format!("{:?}", device()), &format!("{:?}", Device::flex())]);
    }
}

#[test]
fn two_checkpointing_strategies() {
    let plan =
        Plan::new(zeros([10, 2]).autodiff().require_grad(), &[4, 6], Options::new()).unwrap();
    let values = Tensor::zeros([10, 2], &device().autodiff().gradient_checkpointing());
    assert_matches!(plan.type1::<2, 3>(values), Err(Error::Device { .. }));
}

#[test]
fn tolerances_out_of_reach() {
    for dtype in dtypes() {
        let limit = if dtype == DType::F32 { 1e-6 } else { 1e-12 };
        for tolerance in [limit * 0.9, 0.0, -1.0, 1.0, f64::NAN, f64::INFINITY] {
            let outcome = Problem::random(Type1, dtype, &[4], 1).within(tolerance).run();
            assert_matches!(outcome, Err(Error::Tolerance { tightest, .. }) if tightest == limit);
        }
    }
}

#[test]
fn an_option_that_does_not_apply() {
    let outcome = attempt(Type3, [5, 2], &[5, 2], [5, 2], Options::new().unitary(true));
    assert_names(outcome, &["unitary", "type 3"]);
}

#[test]
fn sizes_past_the_limits() {
    let options = Options::new();
    for outcome in [
        attempt(Type1, [10, 3], &[1 << 20; 3], [10, 2], options),
        attempt(Type1, [10, 3], &[usize::MAX; 3], [10, 2], options),
        attempt(Type1, [10, 3], &[1000; 3], [10, 2], options),
        attempt(Type1, [1 << 30, 1], &[4], [10, 2], options),
        attempt(Type1, [1, 2], &[512, 512], [1 << 22, 1, 2], options),
    ] {
        assert_matches!(outcome, Err(Error::TooLarge { .. }));
    }
}
