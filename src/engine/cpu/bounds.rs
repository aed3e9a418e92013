//! What a cloud's coordinates span.

use fearless_simd::{Level, dispatch};

use super::threads::{for_each, threads_for};
use crate::Real;

/// The coordinates of one task. It is a multiple of [`LANES`].
const PIECE: usize = 3 << 15;
/// Running bounds, so many that they vectorise, and that each keeps to one axis in any dimension.
const LANES: usize = 48;

/// The first coordinate that is not finite.
pub(super) fn first_non_finite<T: Real>(coordinates: &[T]) -> Option<usize> {
    // With no early exit the search is vectorised.
    let finite = by_piece(
        coordinates,
        true,
        |piece| dispatch!(Level::new(), _ => piece.iter().fold(true, |finite, x| finite & x.is_finite())),
    );
    let start = finite.iter().position(|finite| !finite)? * PIECE;
    Some(start + coordinates[start..].iter().take_while(|x| x.is_finite()).count())
}

/// The least and the greatest of finite coordinates, along each of `dims` axes.
pub(super) fn extents<T: Real>(coordinates: &[T], dims: usize) -> Vec<[f64; 2]> {
    let empty = [[T::infinity(); LANES], [T::neg_infinity(); LANES]];
    let pieces = by_piece(coordinates, empty, |piece| {
        let [mut lows, mut highs] = empty;
        dispatch!(Level::new(), _ => for row in piece.chunks(LANES) {
            for ((low, high), &x) in lows.iter_mut().zip(&mut highs).zip(row) {
                (*low, *high) = (if x < *low { x } else { *low }, if x > *high { x } else { *high });
            }
        });
        [lows, highs]
    });
    let extent = |axis: usize| {
        let side = |side: usize| {
            pieces
                .iter()
                .flat_map(move |piece| piece[side][axis..].iter().step_by(dims))
                .map(|&x| x.into())
        };
        [side(0).fold(f64::INFINITY, f64::min), side(1).fold(f64::NEG_INFINITY, f64::max)]
    };
    (0..dims).map(extent).collect()
}

fn by_piece<T: Sync, R: Clone + Send>(
    coordinates: &[T],
    blank: R,
    work: impl Fn(&[T]) -> R + Sync,
) -> Vec<R> {
    let mut results = vec![blank; coordinates.len().div_ceil(PIECE)];
    let tasks = coordinates.chunks(PIECE).zip(&mut results);
    for_each(threads_for(0.2 * coordinates.len() as f64), tasks, |(piece, result)| {
        *result = work(piece)
    });
    results
}
