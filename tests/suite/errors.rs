//! Bad input gets an error that names what was expected and what came.

use std::fmt::Debug;

use burn::tensor::{DType, Device, Tensor};
use cube_nufft::burn::{Gridder, Plan, Type3Plan, fft, type2};
use cube_nufft::{Error, FftOptions, Options, Result};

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

#[test]
fn wrong_shapes() {
    let options = Options::new();
    assert_names(Plan::new(zeros([10, 3]), &[4, 6], options), &["points", "[M, 2]", "[10, 3]"]);
    assert_names(Plan::new(zeros([10]), &[4], options), &["[M, 1]", "[10]"]);
    assert_names(Plan::new(zeros([10, 4]), &[2; 4], options), &["1 to 3 axes", "[2, 2, 2, 2]"]);
    assert_names(Plan::new(zeros([10, 2]), &[4, 0], options), &["none empty", "[4, 0]"]);
    assert_names(plan().with_points(zeros([10, 1])), &["[M, 2]", "[10, 1]"]);
    assert_names(plan().type1::<2, 3>(zeros([11, 2])), &["[.., 10, 2]", "[11, 2]"]);
    assert_names(plan().type2::<3, 2>(zeros([6, 4, 2])), &["[.., 4, 6, 2]", "[6, 4, 2]"]);
    assert_names(plan().type2::<2, 2>(zeros([4, 6])), &["[.., 4, 6, 2]", "[4, 6]"]);
    assert_names(plan().type1::<2, 4>(zeros([10, 2])), &["rank 3", "rank 4"]);
    assert_names(
        type2::<2, 2, 2>(zeros([10, 2]), zeros([4, 2]), options),
        &["2 grid axes", "[4, 2]"],
    );

    let per_item = Plan::new(zeros([3, 10, 2]), &[4, 6], options).unwrap();
    assert_names(per_item.type1::<3, 4>(zeros([5, 10, 2])), &["[3, .., 10, 2]", "[5, 10, 2]"]);
    assert_names(
        Type3Plan::new(zeros([5, 2]), zeros([5, 3]), options),
        &["targets", "[M, 2]", "[5, 3]"],
    );
    assert_names(
        Type3Plan::new(zeros([3, 5, 2]), zeros([4, 5, 2]), options),
        &["3 batch items", "4"],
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
    if on_cpu() {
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
    assert!(matches!(plan.type1::<2, 3>(values), Err(Error::Device { .. })));
}

#[test]
fn tolerances_out_of_reach() {
    for dtype in dtypes() {
        let limit = if dtype == DType::F32 { 1e-6 } else { 1e-12 };
        for tolerance in [limit * 0.9, 0.0, -1.0, 1.0, f64::NAN, f64::INFINITY] {
            let outcome = Plan::new(
                tensor::<2>(&[0.0], &[1, 1], dtype),
                &[4],
                Options::new().tolerance(tolerance),
            );
            assert!(
                matches!(outcome, Err(Error::Tolerance { tightest, .. }) if tightest == limit),
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn an_option_that_does_not_apply() {
    assert_names(
        Type3Plan::new(zeros([5, 2]), zeros([5, 2]), Options::new().unitary(true)),
        &["unitary", "type 3"],
    );
}

#[test]
fn sizes_past_the_limits() {
    for shape in [[1 << 20; 3], [usize::MAX; 3], [1000; 3]] {
        let outcome = Plan::new(zeros([10, 3]), &shape, Options::new());
        assert!(matches!(outcome, Err(Error::TooLarge { .. })), "{outcome:?}");
    }
    let outcome = Plan::new(zeros([1, 1]).expand([1 << 30, 1]), &[4], Options::new());
    assert!(matches!(outcome, Err(Error::TooLarge { .. })), "{outcome:?}");

    let plan = Plan::new(zeros([1, 2]), &[512, 512], Options::new()).unwrap();
    let outcome = plan.type1::<3, 4>(zeros([1, 1, 2]).expand([1 << 22, 1, 2]));
    assert!(matches!(outcome, Err(Error::TooLarge { .. })), "{outcome:?}");
}
