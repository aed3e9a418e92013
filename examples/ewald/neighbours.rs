//! Finds the ions near each ion in a periodic cube, in linear time, by sorting them into bins.

use std::array::from_fn;
use std::collections::HashMap;

use crate::crystal::{cube, dot};

pub struct Neighbour {
    pub ion: usize,
    /// From the neighbour, or its image, to the ion.
    pub apart: [f64; 3],
}

/// The cutoff may exceed the side, and an ion then has its own images as neighbours.
pub fn within(cutoff: f64, positions: &[[f64; 3]], side: f64) -> Vec<Vec<Neighbour>> {
    let bins_across = (side / cutoff).floor().max(1.0) as i32;
    let width = side / f64::from(bins_across);
    let reach = (cutoff / width).ceil() as i32;
    let bin_of = |ion: usize| positions[ion].map(|at| (at / width).floor() as i32);
    let wrapped = |bin: [i32; 3]| bin.map(|index| index.rem_euclid(bins_across));
    let mut bins = HashMap::<_, Vec<_>>::new();
    for ion in 0..positions.len() {
        bins.entry(wrapped(bin_of(ion))).or_default().push(ion);
    }

    let around = |centre: usize| {
        let mut found = Vec::new();
        for step in cube(-reach..=reach) {
            let bin: [i32; 3] = from_fn(|axis| bin_of(centre)[axis] + step[axis]);
            for &ion in bins.get(&wrapped(bin)).into_iter().flatten() {
                let home = bin_of(ion);
                let image = |at: usize| positions[ion][at] + width * f64::from(bin[at] - home[at]);
                let apart = from_fn(|axis| positions[centre][axis] - image(axis));
                if dot(apart, apart) < cutoff * cutoff && (ion != centre || step != [0; 3]) {
                    found.push(Neighbour { ion, apart });
                }
            }
        }
        found
    };
    (0..positions.len()).map(around).collect()
}
