//! A TCP connection, plain or under TLS, that one thread can read while others write.
//!
//! Invariant: a write goes out whole and in order, or the connection is shut.

use super::address::resolve;
use super::tls::{self, Identity};
use crate::sys::lock;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// How long a peer may take nothing of what we write.
const WRITE_LIMIT: Duration = Duration::from_secs(30);

/// How long [`Stream::close`] lets the peer finish sending.
const LINGER_LIMIT: Duration = Duration::from_secs(2);

type WriteCheck = Box<dyn Fn() -> io::Result<()> + Send + Sync>;

/// One end of a connection.
pub struct Stream {
    socket: Socket,
    tls: OnceLock<Box<tls::Session>>,
    writing: Mutex<()>,
    write_check: OnceLock<WriteCheck>,
}

impl Stream {
    /// Takes over a connected socket.
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(WRITE_LIMIT))?;
        let socket = Socket { tcp: socket, read_limit: Mutex::new(None) };
        Ok(Self { socket, tls: OnceLock::new(), writing: Mutex::new(()), write_check: OnceLock::new() })
    }

    /// Connects to the first address of `host` that answers. The addresses share `limit`.
    pub fn connect(host: &str, port: u16, limit: Duration) -> io::Result<Self> {
        let (start, addresses) = (Instant::now(), resolve(host, port)?);
        let mut outcome = Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
        for (tried, address) in addresses.iter().enumerate() {
            let share = limit.saturating_sub(start.elapsed()) / (addresses.len() - tried) as u32;
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(address, share.max(Duration::from_millis(1))));
        }
        Self::new(outcome?)
    }

    /// The address at the other end.
    pub fn peer(&self) -> io::Result<SocketAddr> {
        self.socket.tcp.peer_addr()
    }

    /// Waits for the first byte on the wire and leaves it to be read. `None` if the peer closed first.
    pub fn peek(&self, limit: Duration) -> io::Result<Option<u8>> {
        let mut byte = [0];
        let count = self.socket.receive(Some(limit), |socket| socket.peek(&mut byte))?;
        Ok((count == 1).then_some(byte[0]))
    }

    /// Answers the peer's TLS handshake. Everything after it is encrypted.
    pub fn accept_tls(&self, identity: &Identity, limit: Duration) -> io::Result<()> {
        self.encrypt(tls::Session::accept(identity, &self.socket, limit)?)
    }

    /// Starts TLS as the client, and verifies that the peer is `host`. After STARTTLS, the caller must have
    /// thrown away whatever else it read in plaintext.
    pub fn connect_tls(&self, host: &str, limit: Duration) -> io::Result<()> {
        self.encrypt(tls::Session::connect(host, &self.socket, limit)?)
    }

    fn encrypt(&self, session: tls::Session) -> io::Result<()> {
        self.tls.set(Box::new(session)).map_err(|_| io::Error::other("TLS was already started"))
    }

    /// Whether the connection is encrypted.
    pub fn is_tls(&self) -> bool {
        self.tls.get().is_some()
    }

    /// Reads what has arrived, or 0 bytes at the end. After `limit` the error is [`ErrorKind::TimedOut`].
    pub fn read_within(&self, buffer: &mut [u8], limit: Option<Duration>) -> io::Result<usize> {
        match self.tls.get() {
            Some(session) => session.read(&self.socket, buffer, limit),
            None => self.socket.read(buffer, limit),
        }
    }

    /// Runs `check` before every later write, whoever makes it. Its error ends the connection.
    pub(crate) fn check_writes(&self, check: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
        self.write_check.get_or_init(|| Box::new(check));
    }

    /// Writes all of `bytes`, with no other thread's bytes in between.
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let _turn = lock(&self.writing);
        let sent = self.write_check.get().map_or(Ok(()), |check| check()).and_then(|()| match self.tls.get() {
            Some(session) => session.write(&self.socket, bytes),
            None => self.socket.write(bytes),
        });
        sent.inspect_err(|_| self.shut(Shutdown::Both))
    }

    /// Whether a short write would go out without waiting.
    pub fn has_room(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
    }

    /// Ends reading, writing or both, and wakes the threads that wait for them.
    pub fn shut(&self, how: Shutdown) {
        let _ = self.socket.tcp.shutdown(how);
    }

    /// Ends the connection so that the peer still gets our last words: closing on unread input would reset it.
    pub fn close(&self) {
        if let Some(session) = self.tls.get() {
            let _turn = lock(&self.writing);
            let _ = session.close(&self.socket);
        }
        self.shut(Shutdown::Write);
        let (start, mut ignored) = (Instant::now(), [0; 4096]);
        while self.socket.read(&mut ignored, Some(LINGER_LIMIT.saturating_sub(start.elapsed()))).unwrap_or(0) > 0 {}
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.tcp.as_fd()
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_within(buffer, None)
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bytes on the wire.
pub(super) struct Socket {
    tcp: TcpStream,
    /// What the kernel was last told, so that an unchanged limit costs no system call.
    read_limit: Mutex<Option<Duration>>,
}

impl Socket {
    pub(super) fn read(&self, buffer: &mut [u8], limit: Option<Duration>) -> io::Result<usize> {
        self.receive(limit, |mut socket| socket.read(buffer))
    }

    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.tcp).write_all(bytes).map_err(name_timeout)
    }

    pub(super) fn receive(
        &self,
        limit: Option<Duration>,
        mut attempt: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if limit == Some(Duration::ZERO) {
            return Err(ErrorKind::TimedOut.into());
        }
        let mut in_force = lock(&self.read_limit);
        if *in_force != limit {
            self.tcp.set_read_timeout(limit)?;
            *in_force = limit;
        }
        drop(in_force);
        loop {
            match attempt(&self.tcp) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => return outcome.map_err(name_timeout),
            }
        }
    }
}

/// The kernel reports a socket's time limit as "Resource temporarily unavailable".
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_check_sends_nothing_and_ends_the_connection() {
        let door = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = Stream::new(TcpStream::connect(door.local_addr().unwrap()).unwrap()).unwrap();
        stream.send(b"before").unwrap();
        stream.check_writes(|| Err(ErrorKind::PermissionDenied.into()));
        assert_eq!(stream.send(b"after").unwrap_err().kind(), ErrorKind::PermissionDenied);
        assert_eq!(io::read_to_string(door.accept().unwrap().0).unwrap(), "before");
    }

    #[test]
    fn a_name_below_localhost_needs_no_name_server_and_a_stalled_write_is_a_timeout() {
        let door = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        // The C library refuses this name without asking anyone.
        let stream = Stream::connect("a..localhost", door.local_addr().unwrap().port(), WRITE_LIMIT).unwrap();
        stream.socket.tcp.set_write_timeout(Some(Duration::from_millis(1))).unwrap();
        let stalled = std::iter::repeat_with(|| stream.send(&[0; 1 << 16])).find_map(Result::err).unwrap();
        assert_eq!(stalled.kind(), ErrorKind::TimedOut);
    }
}
