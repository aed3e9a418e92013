//! Taking a cost model's choice.

use std::cell::Cell;

/// What is being chosen.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    Grid,
    Tiling,
}

thread_local! {
    static PASSED_OVER: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

/// Makes this thread's new plans pass over this many of the grids, and of a GPU's tilings, that are
/// expected to be fastest. With too few of them, planning fails. For checking the cost models.
#[cfg(feature = "tuning")]
pub fn pass_over(grids: usize, tilings: usize) {
    PASSED_OVER.set([grids, tilings]);
}

/// The first of the choices with the least cost.
pub(crate) fn pick<T>(
    level: Level,
    choices: impl IntoIterator<Item = (T, f64)>,
) -> Option<(T, f64)> {
    let mut choices = Vec::from_iter(choices);
    choices.sort_by(|a, b| a.1.total_cmp(&b.1));
    choices.into_iter().nth(PASSED_OVER.get()[level as usize])
}
