//! Cases that need a GPU with 80 GB. `docs/backends.md` has the command. Each thread keeps a memory
//! pool of its own, so those that fill the device run in a process of their own.

use burn::tensor::{DType, Tensor, s};
use cube_nufft::burn::{Operator, Plan};
use cube_nufft::{Options, Order, Sign, direct};

use crate::harness::*;
use crate::resources::alone;

/// Takes `vectors` grids of `size`³ there and back, with data in the last one only.
fn round_trip(size: usize, vectors: usize) {
    const COUNT: usize = 6;
    let mut random = Random::new(20);
    let (points, last) = (random.angles(3 * COUNT), random.complex(COUNT));
    let values = [vec![C::ZERO; (vectors - 1) * COUNT], last.clone()].concat();
    let plan = Plan::new(tensor::<2>(&points, &[COUNT, 3], DType::F32), &[size; 3], Options::new())
        .unwrap();
    let modes: Tensor<5> =
        plan.type1(complex_tensor::<3>(&values, &[vectors, COUNT], DType::F32)).unwrap();
    let back = complexes(plan.type2::<5, 3>(modes.clone()).unwrap());

    let exact = direct::type1(&points, &last, &[size; 3], Sign::Plus, Order::Centered).unwrap();
    assert_within(&complexes(modes.clone().slice(s![vectors - 1])), &exact, 1e-5, "the last grid");
    assert!(reals(modes.slice(s![0])).iter().all(|&real| real == 0.0));
    let exact = direct::type2(&points, &exact, &[size; 3], Sign::Minus, Order::Centered).unwrap();
    assert_within(&back, &[vec![C::ZERO; (vectors - 1) * COUNT], exact].concat(), 2e-5, "and back");
}

#[test]
#[ignore = "needs a GPU with 80 GB"]
fn offsets_past_two_to_the_31() {
    alone(|| round_trip(256, 129));
}

#[test]
#[ignore = "needs a GPU with 80 GB"]
fn thirty_two_coils_of_384_cubed() {
    alone(|| round_trip(384, 32));
}

/// Some slabs hold whole images, and others begin or end within one's coils.
#[test]
#[ignore = "needs a GPU with 80 GB"]
fn coil_sums_span_slabs() {
    const COUNT: usize = 6;
    let (shape, mut random) = ([1500, 1400], Random::new(22));
    let points = random.angles(2 * COUNT);
    let plan =
        Plan::new(tensor::<2>(&points, &[COUNT, 2], DType::F32), &shape, Options::new()).unwrap();
    for (items, coils) in [(3, 20), (9, 4), (4, 7)] {
        let (gains, samples) = (random.complex(coils), random.complex(items * coils * COUNT));
        let maps = complex_tensor::<5>(&gains, &[1, coils, 1, 1], DType::F32);
        let sense = Operator::sense(&plan, maps.expand([1, coils, shape[0], shape[1], 2])).unwrap();
        let images: Tensor<4> = sense
            .adjoint(complex_tensor::<4>(&samples, &[items, coils, COUNT], DType::F32))
            .unwrap();
        let image = |samples: &[C]| {
            let sum = |at: usize| {
                gains
                    .iter()
                    .zip(samples.chunks(COUNT))
                    .map(|(gain, coil)| gain.conj() * coil[at])
                    .sum()
            };
            direct::type1(
                &points,
                &Vec::<C>::from_iter((0..COUNT).map(sum)),
                &shape,
                Sign::Plus,
                Order::Centered,
            )
            .unwrap()
        };
        let exact = Vec::from_iter(samples.chunks(coils * COUNT).flat_map(image));
        assert_within(&complexes(images), &exact, 1e-5, (items, coils));
    }
}

/// Too many values for the cache, in tiles too many to visit for each chunk of them.
#[test]
#[ignore = "needs a GPU with 80 GB"]
fn millions_of_clustered_points_on_a_large_grid() {
    const COUNT: usize = 6_000_000;
    let (mut random, mode) = (Random::new(21), [37.0, -5.0, 90.0]);
    let points = [random.uniform(3 * (COUNT - 100_000), 1.0, 0.3), random.angles(300_000)].concat();
    let exact = direct::type3(&mode, &[C::ONE], &points, 3, Sign::Minus).unwrap();
    for (dtype, deterministic) in
        dtypes().into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)])
    {
        let (points, options) =
            (tensor::<2>(&points, &[COUNT, 3], dtype), Options::new().deterministic(deterministic));
        let plan = Plan::new(points.clone(), &[200; 3], options).unwrap();
        let at = mode.iter().fold(0, |index, frequency| 200 * index + (frequency + 100.0) as usize);
        let mut modes = vec![C::ZERO; 200 * 200 * 200];
        modes[at] = C::ONE;
        let values: Tensor<2> = plan.type2(complex_tensor::<4>(&modes, &[200; 3], dtype)).unwrap();
        assert_within(&complexes(values.clone()), &exact, default_tolerance(dtype), dtype);
        let back = complexes(plan.type1::<2, 4>(values.clone()).unwrap());
        assert_within(&[back[at]], &[C::from(COUNT as f64)], 2.0 * default_tolerance(dtype), dtype);
        if deterministic {
            let again = plan.with_points(points).unwrap().type1::<2, 4>(values).unwrap();
            assert!(complexes(again) == back, "{dtype:?} did not repeat");
        }
    }
}

#[test]
#[ignore = "needs a GPU with 80 GB"]
fn device_memory_running_out_is_an_error() {
    alone(|| {
        let plan =
            Plan::new(Tensor::<2>::zeros([1, 3], &device()), &[256; 3], Options::new()).unwrap();
        let values = Tensor::<3>::ones([120, 1, 2], &device());
        // 16 GB each.
        let outputs: Vec<Tensor<5>> = (0..8).map(|_| plan.type1(values.clone()).unwrap()).collect();
        let at_the_origin = plan.type2::<5, 3>(outputs[7].clone()).unwrap();
        assert!(at_the_origin.try_into_data().is_err());
        drop(outputs);
        device().memory_cleanup();
        Problem::random(Kind::Type1, DType::F32, &[20, 16], 100).check();
    });
}
