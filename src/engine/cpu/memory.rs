//! Working memory, and sharing it between threads.

use std::borrow::{Borrow, BorrowMut};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;

/// Buffers that a plan keeps between calls, as touching fresh pages costs as much as an FFT.
pub(super) struct Pool<V>(Arc<Mutex<Vec<Vec<V>>>>);

impl<V> Clone for Pool<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Pod> Pool<V> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// `len` values with any contents, starting on a cache line.
    pub fn take(&self, len: usize) -> Pooled<V> {
        let needed = len + 64 / size_of::<V>();
        let spare = {
            let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            spares.sort_unstable_by_key(Vec::len);
            // The smallest that fits; failing that the largest is replaced, so the pool stays small.
            let fitting = spares.partition_point(|spare| spare.len() < needed);
            if fitting < spares.len() { Some(spares.remove(fitting)) } else { spares.pop() }
        };
        let values = spare
            .filter(|spare| spare.len() >= needed)
            .unwrap_or_else(|| bytemuck::zeroed_vec(needed));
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

    /// # Safety
    /// No other part that overlaps this one may be in use at the same time.
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &'a mut [V] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is inside the borrowed slice, and the caller keeps it exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
