//! Passes open descriptors between processes, over a Unix socket.

use nix::Result;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// Passes a descriptor to the process at the other end of a Unix socket.
pub fn send_descriptor(socket: impl AsFd, descriptor: impl AsFd) -> Result<()> {
    send_with(socket.as_fd(), &[IoSlice::new(&[0])], Some(descriptor.as_fd())).map(drop)
}

/// The next descriptor that [`send_descriptor`] passed, or `None` once the other end is closed.
pub fn receive_descriptor(socket: impl AsFd) -> Result<Option<OwnedFd>> {
    receive_with(socket.as_fd(), &mut [0]).map(|(_, descriptor)| descriptor)
}

/// Writes to a Unix socket, and passes `descriptor` along. Returns how many bytes were taken.
pub fn send_with(socket: BorrowedFd, bytes: &[IoSlice], descriptor: Option<BorrowedFd>) -> Result<usize> {
    let descriptor = descriptor.map(|descriptor| [descriptor.as_raw_fd()]);
    let rights = descriptor.as_ref().map(|descriptor| ControlMessage::ScmRights(descriptor));
    sendmsg::<()>(socket.as_raw_fd(), bytes, rights.as_slice(), MsgFlags::MSG_NOSIGNAL, None)
}

/// Reads from a Unix socket. Returns the number of bytes, and the descriptor that came with them.
pub fn receive_with(socket: BorrowedFd, buffer: &mut [u8]) -> Result<(usize, Option<OwnedFd>)> {
    let mut space = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let Some(ControlMessageOwned::ScmRights(received)) = message.cmsgs()?.next() else {
        return Ok((message.bytes, None));
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else knows them.
    let mut owned: Vec<_> = received.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    Ok((message.bytes, owned.pop()))
}
