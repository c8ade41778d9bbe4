//! Keeps the GNU allocator from holding on to freed memory.

/// Hands freed memory back to the kernel. The GNU allocator keeps it otherwise.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointers, and the allocator does its own locking.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has large blocks go back to the kernel when they are freed. The GNU allocator otherwise learns to keep
/// them after the first, in each thread's own heap.
pub fn keep_no_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointers, and the allocator does its own locking.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}
