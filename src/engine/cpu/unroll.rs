//! Loops that are unrolled for certain, so that the arrays which they index stay in registers.

/// `for $index in 0..$len`, for a constant length of at most 16.
macro_rules! unroll {
    ($index:ident < $len:expr => $body:expr) => {{
        const { assert!($len <= 16) };
        #[allow(unused_mut, reason = "some bodies change nothing that they capture")]
        let mut step = std::convert::identity(
            #[inline(always)]
            |$index: usize| $body,
        );
        unroll!(@steps step, $len, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }};
    (@steps $step:ident, $len:expr, $($index:literal)+) => {$(
        if const { $index < $len } {
            $step($index);
        }
    )+};
}

pub(super) use unroll;
