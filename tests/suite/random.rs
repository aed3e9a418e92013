//! Seeded random problems, some malformed: each gives the direct sum's answer or an error.

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::harness::*;
use cube_nufft::{Order, Sign};

fn draw(random: &mut Random) -> Problem {
    let rng = &mut random.0;
    let kind = *[Kind::Type1, Kind::Type2, Kind::Type3].choose(rng).unwrap();
    let (dtype, dims) = (*dtypes().choose(rng).unwrap(), rng.random_range(1..=3));
    let mut up_to = |most: f64| most.powf(rng.random()) as usize;
    let shape = Vec::from_iter((0..dims).map(|_| up_to([2000.0, 60.0, 16.0][dims - 1])));
    let (items, count) = (up_to(4.0), up_to(150.0) - 1);
    let mut problem = Problem::random(kind, dtype, &shape, items * count);
    let digits = if dtype == burn::tensor::DType::F32 { 6.0 } else { 12.0 };
    problem.tolerance = 10f64.powf(-rng.random_range(1.0..digits));
    problem.sign = *[Sign::Plus, Sign::Minus].choose(rng).unwrap();
    problem.order = *[Order::Centered, Order::Fft].choose(rng).unwrap();
    problem.deterministic = rng.random_bool(0.2);
    problem.points.sets = if rng.random() { items } else { 1 };

    // Even, crowded, in one spot, wide, and far from the origin.
    let (center, width) =
        *[(0.0, 3.2), (0.0, 3.2), (3.1, 0.1), (1.0, 0.0), (0.0, 7.0), (20.0, 1.0)]
            .choose(rng)
            .unwrap();
    problem.points.coordinates = random.uniform(problem.points.coordinates.len(), center, width);
    // A tolerance is a mean, so there must be enough values for chance to even out.
    let fewest = problem.lens().into_iter().min().unwrap().max(1);
    let stack = if problem.points.coordinates.chunks(dims).len() > 0 && width > 0.5 {
        64usize.div_ceil(fewest)
    } else {
        32
    };
    problem.batched(items, stack)
}

/// Returns what the error must name. A GPU gives NaN for a point that is not finite.
fn spoil(problem: &mut Problem, random: &mut Random) -> &'static str {
    let (rng, has_points) = (&mut random.0, !problem.points.coordinates.is_empty());
    match rng.random_range(0..4) {
        0 if has_points => {
            problem.points.coordinates[0] = *[f64::NAN, f64::INFINITY].choose(rng).unwrap();
            "finite"
        }
        1 if problem.kind == Kind::Type1 => {
            problem.shape[0] = *[0, 1 << 31, usize::MAX / 512].choose(rng).unwrap();
            "grid"
        }
        2 if has_points => {
            let sets = problem.items + 2;
            problem.points =
                Cloud { coordinates: problem.set(&problem.points, 0).repeat(sets), sets };
            *problem = problem.clone().batched(problem.items + 1, problem.stack);
            "values"
        }
        _ => {
            problem.tolerance = *[0.0, -1e-3, 1.0, 1e-20, f64::NAN].choose(rng).unwrap();
            "tolerance"
        }
    }
}

fn check(seed: u64) {
    let random = &mut Random::new(seed);
    let mut problem = draw(random);
    if seed % 5 != 4 {
        return assert_within(
            &problem.run().unwrap(),
            &problem.exact(),
            problem.tolerance,
            (seed, &problem),
        );
    }
    let cause = spoil(&mut problem, random);
    match problem.run() {
        Err(error) => assert!(error.to_string().contains(cause), "seed {seed}: {error}"),
        Ok(found) => {
            assert!(cause == "finite" && found.iter().any(|value| value.is_nan()), "seed {seed}")
        }
    }
}

/// A GPU compiles kernels for each.
#[test]
fn a_quick_subset() {
    (0..if on_cpu() { 500 } else { 10 }).for_each(check);
}

#[test]
#[ignore = "takes minutes on the CPU, and hours on a GPU"]
fn ten_thousand() {
    (0..10_000).for_each(check);
}
