//! Batch axes, points per item, and layouts of the input.

use burn::tensor::{DType, Tensor, s};
use cube_nufft::Options;
use cube_nufft::burn::Plan;

use crate::harness::*;

#[test]
fn any_number_of_vectors() {
    for problem in Problem::all(&[12, 9], 200) {
        for stack in [2, 3, 7] {
            problem.clone().batched(1, stack).check_each();
        }
    }
}

#[test]
fn each_item_has_its_own_points() {
    for shape in [&[40][..], &[12, 9], &[5, 6, 4]] {
        for mut problem in Problem::all(shape, 3 * 90) {
            problem.points.sets = 3;
            problem.clone().batched(3, 3).check_each();
            if problem.kind == Kind::Type3 {
                problem.targets.sets = 3;
                problem.clone().batched(3, 2).check_each();
                problem.points.sets = 1;
                problem.batched(3, 2).check_each();
            }
        }
    }
}

#[test]
fn values_broadcast_over_items() {
    let mut problem = Problem::random(Kind::Type2, DType::F32, &[12, 9], 3 * 90);
    problem.points.sets = 3;
    let (_, points, _) = problem.tensors();
    let plan = Plan::new(points, &[12, 9], Options::new()).unwrap();
    let image = complex_tensor::<3>(&problem.values, &[12, 9], DType::F32);
    let exact = Problem { items: 3, values: problem.values.repeat(3), ..problem }.exact();

    let lacking: Tensor<3> = plan.type2(image.clone()).unwrap();
    assert_eq!(lacking.dims(), [3, 90, 2]);
    assert_within(&complexes(lacking), &exact, 1e-5, "no item axis");
    let single: Tensor<5> = plan.type2(image.unsqueeze::<6>()).unwrap();
    assert_eq!(single.dims(), [3, 1, 1, 90, 2]);
    assert_within(&complexes(single), &exact, 1e-5, "one item");
}

#[test]
fn padding_an_item_with_zero_values_changes_nothing() {
    let short = Problem::random(Kind::Type1, DType::F32, &[12, 9], 70);
    let mut padded = short.clone();
    padded.points.coordinates.extend([0.0; 2 * 30]);
    padded.values.extend([C::ZERO; 30]);
    assert_within(&padded.run().unwrap(), &short.exact(), 1e-5, padded);
}

#[test]
fn a_batch_larger_than_one_slab() {
    // Few points on a large grid, so that the direct sum stays quick.
    let mut problem = Problem::random(Kind::Type2, DType::F32, &[70_001], 2 * 3);
    problem.points.sets = 2;
    let stack = if on_cpu() { 9 } else { 70 };
    problem.clone().batched(2, stack).check();
    Problem { kind: Kind::Type1, ..problem }.batched(2, stack).check();
}

#[test]
fn strided_inputs_read_like_their_copies() {
    for problem in Problem::all(&[6, 5], 50) {
        let problem = problem.batched(2, 3);
        let (values, points, targets) = problem.tensors();
        let transposed = |tensor: Tensor<3>| {
            let copy = tensor.swap_dims(1, 2).into_data();
            Tensor::<3>::from_data(copy, (&device(), problem.dtype)).swap_dims(1, 2)
        };
        let column =
            Tensor::cat(vec![points.clone() * 3.0, points.clone()], 2).slice(s![.., .., 2..4]);
        let offset = Tensor::cat(vec![values.clone() + 1.0, values.clone()], 0).slice(s![2..4]);
        let planar = Tensor::<4>::from_data(
            values.clone().permute([3, 2, 1, 0]).into_data(),
            (&device(), problem.dtype),
        );
        let wide = Tensor::cat(vec![values.clone(), values * 2.0], 3).slice(s![.., .., .., 0..2]);
        let layouts = [
            (offset, column),
            (planar.permute([3, 2, 1, 0]), transposed(points.clone())),
            (wide, points),
        ];
        for (values, points) in layouts {
            let found = problem.apply(values, points, transposed(targets.clone())).unwrap();
            assert_within(&complexes(found), &problem.exact(), problem.tolerance, &problem);
        }
    }
}

#[test]
fn nothing_to_do_gives_zeros_or_nothing() {
    for problem in Problem::all(&[6, 5], 20) {
        let mut silent = problem.clone();
        silent.values.fill(C::ZERO);
        let mut no_targets = problem.clone();
        no_targets.targets.coordinates.clear();
        for problem in [
            problem.clone().at(Vec::new()).batched(1, 2),
            problem.batched(1, 0),
            silent,
            no_targets,
        ] {
            problem.check();
        }
    }
}
