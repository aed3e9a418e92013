//! A scan with every physical effect, as an operator and as a dense matrix in `f64`.

use std::f64::consts::TAU;

use burn::tensor::{DType, Tensor};
use cube_nufft::burn::{Operator, Plan};
use cube_nufft::{Options, Order, Sign};

use crate::harness::*;

pub const COILS: usize = 3;
pub const COUNT: usize = 24;
pub const RANK: usize = 2;
const FRAMES: usize = 3;
pub const TIMES: [f64; 6] = [2.0, 2.1, 2.35, 2.5, 2.8, 3.0];

/// Every tensor that a result can depend on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Image,
    Data,
    Points,
    Maps,
    Weights,
    Field,
    Basis,
    Regulariser,
}

impl Input {
    pub const ALL: [Self; 8] = {
        use Input::*;
        [Image, Data, Points, Maps, Weights, Field, Basis, Regulariser]
    };
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub items: usize,
    pub coils: usize,
    /// Whether each item has its own points, maps, weights, field and regulariser.
    pub per_item: bool,
    pub unitary: bool,
    pub order: Order,
    pub sign: Sign,
    /// The measured frequencies of axis 0, in a stack of stars.
    pub partitions: Option<Vec<isize>>,
    pub off_resonance: bool,
    pub subspace: bool,
}

impl Setup {
    pub fn new(shape: &[usize]) -> Self {
        Self {
            dtype: DType::F32,
            shape: shape.to_vec(),
            items: 2,
            coils: COILS,
            per_item: true,
            unitary: true,
            order: Order::Centered,
            sign: Sign::Minus,
            partitions: None,
            off_resonance: false,
            subspace: false,
        }
    }

    pub fn tolerance(&self) -> f64 {
        default_tolerance(self.dtype)
    }

    pub fn options(&self) -> Options {
        Options::new().unitary(self.unitary).order(self.order).type2_sign(self.sign)
    }

    pub fn grid(&self) -> &[usize] {
        &self.shape[usize::from(self.partitions.is_some())..]
    }

    pub fn shape_of(&self, input: Input) -> Vec<usize> {
        let sets = if self.per_item { self.items } else { 1 };
        let rank = Vec::from_iter(self.subspace.then_some(RANK));
        let partitions = Vec::from_iter(self.partitions.as_ref().map(Vec::len));
        match input {
            Input::Image => [&[self.items], &rank[..], &self.shape, &[2]].concat(),
            Input::Data => [&[self.items, self.coils], &partitions[..], &[COUNT, 2]].concat(),
            Input::Points => vec![sets, COUNT, self.grid().len()],
            Input::Maps => [&[sets, self.coils], &self.shape[..], &[2]].concat(),
            Input::Weights => vec![sets, COUNT],
            Input::Field => [&[sets], &self.shape[..]].concat(),
            Input::Basis => vec![RANK, FRAMES, 2],
            Input::Regulariser => vec![sets],
        }
    }

    pub fn scene(&self) -> Scene {
        use Input::*;
        let mut random = Random::new(3);
        let values = Input::ALL.map(|input| {
            let len = self.shape_of(input).iter().product();
            match input {
                Points => random.angles(len),
                Weights | Regulariser => random.uniform(len, 1.0, 0.5),
                Field => random.uniform(len, 4.0, 1.5),
                _ => random.uniform(len, 0.0, 1.0),
            }
        });
        Scene { setup: self.clone(), values }
    }
}

#[derive(Clone)]
pub struct Scene {
    pub setup: Setup,
    pub values: [Vec<f64>; 8],
}

pub type Matrix = Vec<Vec<C>>;

pub fn times(matrix: &Matrix, vector: &[C]) -> Vec<C> {
    matrix.iter().map(|row| row.iter().zip(vector).map(|(a, x)| a * x).sum()).collect()
}

pub fn hermitian(matrix: &Matrix) -> Matrix {
    (0..matrix[0].len()).map(|at| matrix.iter().map(|row| row[at].conj()).collect()).collect()
}

/// By Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix.
pub fn solve(mut matrix: Matrix, right: &[C]) -> Vec<C> {
    matrix.iter_mut().zip(right).for_each(|(row, &value)| row.push(value));
    for at in 0..right.len() {
        let pivot = Vec::from_iter(matrix[at].iter().map(|value| value / matrix[at][at]));
        for row in &mut matrix {
            let factor = row[at];
            row.iter_mut().zip(&pivot).for_each(|(value, unit)| *value -= factor * unit);
        }
        matrix[at] = pivot;
    }
    matrix.iter().map(|row| row[right.len()]).collect()
}

impl Scene {
    pub fn reals(&self, input: Input, item: usize) -> &[f64] {
        let (values, sets) = (&self.values[input as usize], self.setup.shape_of(input)[0]);
        values.chunks(values.len() / sets).nth(item % sets).unwrap()
    }

    pub fn complexes(&self, input: Input, item: usize) -> &[C] {
        bytemuck::cast_slice(self.reals(input, item))
    }

    /// One item's forward model, straight from the signal equation.
    pub fn matrix(&self, item: usize) -> Matrix {
        let Setup { shape, order, sign, partitions, .. } = &self.setup;
        let pixels: usize = shape.iter().product();
        let mode = |pixel: usize, axis: usize| {
            let len = shape[axis];
            let index = pixel / shape[axis + 1..].iter().product::<usize>() % len;
            let index = if *order == Order::Fft { (index + len / 2) % len } else { index };
            index as f64 - (len / 2) as f64
        };
        let planes = partitions.as_ref().map_or(1, Vec::len);
        let row = |row: usize| {
            let (coil, plane, sample) = (row / COUNT / planes, row / COUNT % planes, row % COUNT);
            let depth = partitions.as_ref().map(|all| TAU * all[plane] as f64 / shape[0] as f64);
            let mut point = Vec::from_iter(depth);
            point.extend(
                self.reals(Input::Points, item)
                    .chunks(self.setup.grid().len())
                    .nth(sample)
                    .unwrap(),
            );
            let entry = |column: usize| {
                let pixel = column % pixels;
                let phase: f64 = point.iter().enumerate().map(|(d, x)| x * mode(pixel, d)).sum();
                let mut entry = C::cis(if *sign == Sign::Plus { phase } else { -phase });
                if self.setup.unitary {
                    entry /= (pixels as f64).sqrt();
                }
                if self.setup.off_resonance {
                    entry *= C::cis(
                        -self.reals(Input::Field, item)[pixel] * TIMES[sample % TIMES.len()],
                    );
                }
                if self.setup.subspace {
                    entry *= self.complexes(Input::Basis, column / pixels)[sample * FRAMES / COUNT];
                }
                entry * self.complexes(Input::Maps, item)[coil * pixels + pixel]
            };
            (0..self.complexes(Input::Image, item).len()).map(entry).collect()
        };
        (0..self.setup.coils * planes * COUNT).map(row).collect()
    }

    /// `AᴴW`
    pub fn weighted_adjoint(&self, item: usize) -> Matrix {
        let weights = self.reals(Input::Weights, item).iter().cycle();
        let weigh = |row: Vec<C>| row.iter().zip(weights.clone()).map(|(a, w)| a * w).collect();
        hermitian(&self.matrix(item)).into_iter().map(weigh).collect()
    }

    /// `AᴴWA`
    pub fn normal(&self, item: usize) -> Matrix {
        let (left, columns) = (self.weighted_adjoint(item), hermitian(&self.matrix(item)));
        left.iter()
            .map(|row| columns.iter().map(|column| dot(&conj(row), &conj(column))).collect())
            .collect()
    }

    /// The minimiser of the weighted misfit plus `λ‖x - image‖²`.
    pub fn minimiser(&self, item: usize) -> Vec<C> {
        let regulariser = self.reals(Input::Regulariser, item)[0];
        let mut right = times(&self.weighted_adjoint(item), self.complexes(Input::Data, item));
        let mut matrix = self.normal(item);
        for (at, prior) in self.complexes(Input::Image, item).iter().enumerate() {
            matrix[at][at] += regulariser;
            right[at] += regulariser * prior;
        }
        solve(matrix, &right)
    }

    pub fn each_item(&self, result: impl Fn(&Self, usize) -> Vec<C>) -> Vec<C> {
        (0..self.setup.items).flat_map(|item| result(self, item)).collect()
    }

    pub fn tensors(&self, tracked: &[Input]) -> Tensors {
        let leaf = |(index, values): (usize, &Vec<f64>)| {
            let flat = tensor::<1>(values, &[values.len()], self.setup.dtype);
            let is_tracked = tracked.iter().any(|&input| input as usize == index);
            if is_tracked { flat.autodiff().require_grad() } else { flat }
        };
        Tensors {
            setup: self.setup.clone(),
            flat: self.values.iter().enumerate().map(leaf).collect(),
        }
    }

    /// Compares the gradients by `tracked` of a random real functional of `result` with finite
    /// differences of `exact`. `slack` is the error allowed, in tolerances of one transform.
    #[track_caller]
    pub fn check_gradients<const R: usize>(
        &self,
        tracked: &[Input],
        slack: f64,
        result: impl Fn(&Tensors) -> Tensor<R>,
        exact: impl Fn(&Self, usize) -> Vec<C>,
    ) {
        let (tensors, dtype) = (self.tensors(tracked), self.setup.dtype);
        let result: Tensor<1> = result(&tensors).flatten(0, R - 1);
        let cotangent = Random::new(5).uniform(result.dims()[0], 0.0, 1.0);
        let gradients = (result * tensor(&cotangent, &[cotangent.len()], dtype)).sum().backward();
        for &input in tracked {
            let found = reals(tensors.flat[input as usize].grad(&gradients).unwrap());
            self.assert_gradient(input, &found, &cotangent, slack, &exact);
        }
    }

    /// The same for one gradient of `Σ exact·cotangent` that has been `found`.
    #[track_caller]
    pub fn assert_gradient(
        &self,
        input: Input,
        found: &[f64],
        cotangent: &[f64],
        slack: f64,
        exact: impl Fn(&Self, usize) -> Vec<C>,
    ) {
        let slope = |at: usize| {
            let loss = |step: f64| {
                let mut moved = self.clone();
                moved.values[input as usize][at] += step;
                dot(bytemuck::cast_slice(cotangent), &moved.each_item(&exact)).re
            };
            // Sixth order, to resolve the tolerance of `f64`.
            let terms = [(1.0, 45.0), (2.0, -9.0), (3.0, 1.0)];
            let term =
                |(steps, weight): (f64, f64)| weight * (loss(steps * STEP) - loss(-steps * STEP));
            terms.map(term).iter().sum::<f64>() / (60.0 * STEP)
        };
        // Up to 24 entries, from every part of the tensor.
        let probes = Vec::from_iter((0..found.len()).step_by((found.len() / 24) | 1));
        let (found, slopes): (Vec<_>, Vec<_>) =
            probes.iter().map(|&at| (found[at], slope(at))).unzip();
        let tolerance = slack * self.setup.tolerance();
        if slopes.iter().all(|slope| slope.abs() < 1e-9) {
            assert!(found.iter().all(|slope| slope.abs() < tolerance), "{input:?}: {found:?}");
        } else {
            assert_within(&found, &slopes, tolerance, (input, &self.setup));
        }
    }
}

const STEP: f64 = 2e-3;

fn conj(values: &[C]) -> Vec<C> {
    values.iter().map(C::conj).collect()
}

pub struct Tensors {
    setup: Setup,
    flat: Vec<Tensor<1>>,
}

impl Tensors {
    pub fn get<const R: usize>(&self, input: Input) -> Tensor<R> {
        reshape(self.flat[input as usize].clone(), &self.setup.shape_of(input))
    }

    pub fn plan(&self) -> Plan {
        Plan::new(self.get::<3>(Input::Points), self.setup.grid(), self.setup.options()).unwrap()
    }

    pub fn operator(&self) -> Operator {
        match self.setup.shape.len() {
            1 => self.operator_of_ranks::<4, 2>(),
            2 => self.operator_of_ranks::<5, 3>(),
            _ => self.operator_of_ranks::<6, 4>(),
        }
    }

    fn operator_of_ranks<const MAPS: usize, const FIELD: usize>(&self) -> Operator {
        let (plan, maps) = (self.plan(), self.get::<MAPS>(Input::Maps));
        let mut operator = match &self.setup.partitions {
            Some(partitions) => Operator::stack_of_stars(&plan, maps, partitions).unwrap(),
            None => Operator::sense(&plan, maps).unwrap(),
        };
        if self.setup.off_resonance {
            let field = self.get::<FIELD>(Input::Field);
            operator = operator.off_resonance(field, &TIMES, self.setup.tolerance()).unwrap();
        }
        if self.setup.subspace {
            operator = operator.subspace(self.get::<3>(Input::Basis)).unwrap();
        }
        operator
    }
}
