//! Unguessable bytes from the kernel.

/// `N` random bytes. The kernel never fails or shortens a request of up to 256.
pub fn bytes<const N: usize>() -> [u8; N] {
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    // SAFETY: the pointer and length describe `bytes`.
    let filled = unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) };
    assert_eq!(filled, N as isize, "the kernel gave no random bytes");
    bytes
}
