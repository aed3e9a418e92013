//! How a batch is cut up, so that working memory does not grow with it.

use crate::engine::Slab;

/// Cuts a batch into even slabs of at most `room` vectors, or one. Each is whole sets or a part of
/// one set, and comes with the index of its first vector.
pub(super) fn slabs(sets: usize, stack: usize, room: usize) -> impl Iterator<Item = (usize, Slab)> {
    let even =
        |total: usize, most: usize| total.div_ceil(total.div_ceil(most.max(1)).max(1)).max(1);
    // Vectors share work in twos and fours, so an odd slab would waste some.
    let room = if room < stack && room > 4 { room / 4 * 4 } else { room };
    let stack_step = even(stack, room).next_multiple_of(4).min(room.max(1));
    let set_step = even(sets, room / stack.max(1));
    (0..sets).step_by(set_step).flat_map(move |first_set| {
        (0..stack).step_by(stack_step).map(move |first| {
            let slab = Slab {
                first_set,
                sets: set_step.min(sets - first_set),
                stack: stack_step.min(stack - first),
            };
            (first_set * stack + first, slab)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_cover_a_batch_in_order_and_within_their_room() {
        for (sets, stack, room) in (0..6 * 14 * 40).map(|case| (case % 6, case / 6 % 14, case / 84))
        {
            let mut next = 0;
            for (first, slab) in slabs(sets, stack, room) {
                assert_eq!((first, slab.first_set), (next, next / stack));
                assert!(slab.vectors() <= room.max(1) && (slab.sets == 1 || slab.stack == stack));
                next += slab.vectors();
            }
            assert_eq!(next, sets * stack);
        }
    }
}
