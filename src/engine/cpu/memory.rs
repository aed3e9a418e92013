//! Working memory, and sharing it between threads.

use std::borrow::{Borrow, BorrowMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use num_complex::Complex;

use super::threads::{for_each, threads_for};
use crate::Real;

/// One aligned cache line of either type of real.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Line([u64; 8]);

// SAFETY: this is 64 bytes of integers with no padding, for which any bits are valid.
unsafe impl Zeroable for Line {}
// SAFETY: as above.
unsafe impl Pod for Line {}

impl Line {
    pub const ZERO: Self = Self([0; 8]);

    #[inline(always)]
    pub fn load<S: Simd, T: Real>(&self, simd: S) -> T::Vector<S> {
        T::Vector::<S>::from_slice(simd, bytemuck::cast_slice(&self.0))
    }

    #[inline(always)]
    pub fn store<S: Simd, T: Real>(&mut self, vector: T::Vector<S>) {
        vector.store_slice(bytemuck::cast_slice_mut(&mut self.0));
    }
}

/// # Panics
/// Unless `values` are whole lines, as those of a [`Pool`] can be.
#[inline(always)]
pub(super) fn lines_of<T: Real>(values: &[Complex<T>]) -> &[Line] {
    bytemuck::cast_slice(values)
}

#[inline(always)]
pub(super) fn lines_of_mut<T: Real>(values: &mut [Complex<T>]) -> &mut [Line] {
    bytemuck::cast_slice_mut(values)
}

/// Asks for `values[index]` to be brought into cache. The index may be out of range.
#[inline(always)]
pub(super) fn prefetch<V>(values: *const V, index: usize) {
    let address = values.wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, and faults on no address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// Zeros. Large buffers ask for huge pages, which saves most page faults and address translations.
pub(crate) fn zeros<V: Pod + Send>(len: usize) -> Vec<V> {
    // From this size on, allocators take fresh pages, which are zero without being touched.
    const FRESH_BYTES: usize = 32 << 20;
    const TASK_BYTES: usize = 1 << 20;
    let bytes = len.saturating_mul(size_of::<V>());
    let fresh = bytes >= FRESH_BYTES;
    let mut values = if fresh { bytemuck::zeroed_vec(len) } else { Vec::with_capacity(len) };
    ask_for_huge_pages(&mut values);
    if !fresh {
        let tasks = values.spare_capacity_mut()[..len].chunks_mut(TASK_BYTES / size_of::<V>());
        for_each(threads_for(bytes as f64 / 40.0), tasks, |task| task.fill(MaybeUninit::zeroed()));
        // SAFETY: that many values have been set to zeros, which are valid.
        unsafe { values.set_len(len) };
    }
    values
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux is asked"))]
fn ask_for_huge_pages<V>(values: &mut Vec<V>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let start = values.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE);
        let bytes = (values.capacity() * size_of::<V>()).saturating_sub(skipped) / HUGE * HUGE;
        if bytes > 0 {
            // SAFETY: the range lies within the allocation, and this advice changes no contents.
            unsafe { libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
}

/// Buffers that a plan keeps between calls, as touching fresh pages costs as much as an FFT.
pub(super) struct Pool<V>(Arc<Mutex<Vec<Vec<V>>>>);

impl<V> Clone for Pool<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Pod + Send> Pool<V> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// `len` values with any contents, starting on a cache line.
    pub fn take(&self, len: usize) -> Pooled<V> {
        let needed = len + 64 / size_of::<V>();
        let spare = {
            let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            spares.sort_unstable_by_key(Vec::len);
            // The smallest that fits, unless it is far too large; failing that one that is a
            // little too small is replaced, so that the pool stays small.
            let fitting = spares.partition_point(|spare| spare.len() < needed);
            let alike = |&index: &usize| {
                spares
                    .get(index)
                    .is_some_and(|spare| (needed / 4..=4 * needed).contains(&spare.len()))
            };
            [fitting, fitting.wrapping_sub(1)]
                .into_iter()
                .find(alike)
                .map(|index| spares.remove(index))
        };
        let values = spare.filter(|spare| spare.len() >= needed).unwrap_or_else(|| zeros(needed));
        let start = values.as_ptr().addr().wrapping_neg() % 64 / size_of::<V>();
        Pooled { values, start, len, pool: self.clone() }
    }
}

/// A buffer that goes back to its [`Pool`].
pub(crate) struct Pooled<V> {
    values: Vec<V>,
    start: usize,
    len: usize,
    pool: Pool<V>,
}

impl<V> Borrow<[V]> for Pooled<V> {
    fn borrow(&self) -> &[V] {
        &self.values[self.start..][..self.len]
    }
}

impl<V> BorrowMut<[V]> for Pooled<V> {
    fn borrow_mut(&mut self) -> &mut [V] {
        &mut self.values[self.start..][..self.len]
    }
}

impl<V> Drop for Pooled<V> {
    fn drop(&mut self) {
        let mut spares = self.pool.0.lock().unwrap_or_else(PoisonError::into_inner);
        spares.push(std::mem::take(&mut self.values));
    }
}

/// A slice that threads write interleaved parts of.
pub(super) struct Disjoint<'a, V> {
    start: *mut V,
    len: usize,
    borrow: PhantomData<&'a mut [V]>,
}

// SAFETY: this is an exclusive borrow, and callers of `part` promise not to overlap.
unsafe impl<V: Send> Sync for Disjoint<'_, V> {}

impl<'a, V> Disjoint<'a, V> {
    pub fn new(values: &'a mut [V]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    pub fn as_ptr(&self) -> *const V {
        self.start
    }

    /// The values from `start` on.
    pub fn after(&self, start: usize) -> Self {
        let len = self.len.checked_sub(start).expect("the start is within the slice");
        Self { start: self.start.wrapping_add(start), len, borrow: PhantomData }
    }

    /// # Safety
    /// No other part that overlaps this one may be in use at the same time.
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &'a mut [V] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is inside the borrowed slice, and the caller keeps it exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
