//! A line at a time through rustfft: for large prime factors, and for too few lines to fill lanes.

use bytemuck::fill_zeroes;
use fearless_simd::{Level, dispatch};

use super::job::Job;
use crate::Real;

pub(super) fn run<T: Real>(job: &Job<'_, T>, transform: &dyn rustfft::Fft<T>) {
    let (len, inner) = (transform.len(), job.inner);
    // Columns that share a cache line are moved together.
    let group = inner.min(T::LANES / 2);
    let per_plane = inner.div_ceil(group);
    job.each_block(
        job.planes * per_plane,
        group * len + transform.get_inplace_scratch_len(),
        |scratch, block| {
            let (plane, first) = (block / per_plane, block % per_plane * group);
            let (width, input) =
                (group.min(inner - first), &job.input[plane * job.load.len * inner + first..]);
            let (lines, scratch) = scratch.split_at_mut(width * len);
            if inner == 1 {
                return dispatch!(Level::new(), _ => {
                    job.load.load(input, 0, lines);
                    transform.process_with_scratch(lines, scratch);
                    // SAFETY: each line belongs to one task.
                    unsafe { job.store_positions(plane, 0, lines) };
                });
            }
            lines.chunks_mut(len).for_each(|line| fill_zeroes(&mut line[job.load.gap()]));
            for (position, stored) in job.load.positions() {
                for (column, value) in input[stored * inner..][..width].iter().enumerate() {
                    lines[column * len + position] = value.scale(job.load.factor(stored));
                }
            }
            transform.process_with_scratch(lines, scratch);
            for (position, stored) in job.store.positions() {
                // SAFETY: each block has its own columns of its plane, and one task.
                let row = unsafe {
                    job.output.part((plane * job.store.len + stored) * inner + first, width)
                };
                for (column, value) in row.iter_mut().enumerate() {
                    *value = lines[column * len + position].scale(job.store.factor(stored));
                }
            }
        },
    );
}
