//! Serves one client over a pair of byte streams, one message per line.
//!
//! Invariant: the thread that reads a request answers it, while another waits for the next, so a slow call
//! delays neither another call nor a cancellation. An idle process does not wake.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Scope};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::{Admitted, Caller, Outlet, Server, Session};
use crate::error::{Context, Result};
use crate::protocol::lines::Lines;
use crate::protocol::{RpcError, code};
use crate::sys::cancel::Cancel;
use crate::sys::{lock, signals, threads};

const MAX_QUEUED: usize = 1024;
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// How long a full queue holds up reading before requests are refused.
const QUEUE_PATIENCE: Duration = Duration::from_secs(1);
/// How long cancelled calls get to end before the process does.
const GRACE: Duration = Duration::from_secs(2);
/// One to take the next request, and one to watch while it runs.
const SPARE_THREADS: usize = 2;

const INPUT: u64 = 0;
const HALT: u64 = 1;
const DONE: u64 = 2;
const ONCE: EpollFlags = EpollFlags::EPOLLIN.union(EpollFlags::EPOLLONESHOT);

/// Serves on standard input and output until the input ends and its calls are done, or a signal comes.
pub fn serve(server: Arc<Server>) -> Result<()> {
    let streams =
        || Ok::<_, io::Error>((io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?));
    let (input, output) = streams().context(|| "cannot use standard input and output")?;
    // The threads that serve may all be held in a write that the client does not take.
    signals::exit_after_termination(2 * GRACE).context(|| "cannot wait for signals")?;
    serve_streams(server, input, output)
}

/// As [`serve`], on other descriptors.
pub fn serve_streams(server: Arc<Server>, input: OwnedFd, output: OwnedFd) -> Result<()> {
    let connection = Connection::new(server, input, output).context(|| "cannot wait for messages")?;
    thread::scope(|scope| connection.work(scope, true));
    Ok(())
}

struct Connection {
    session: Session,
    max_running: usize,
    input: File,
    /// A regular file cannot be waited for, and needs no waiting.
    input_is_pollable: bool,
    output: Mutex<File>,
    /// Only the thread that was woken for input holds this.
    lines: Mutex<Lines>,
    /// Of `input` and `always_ready`, at most one is armed, so one thread at a time has the turn to read.
    epoll: Epoll,
    always_ready: EventFd,
    done: EventFd,
    pool: Mutex<Pool>,
    pool_changed: Condvar,
}

#[derive(Default)]
struct Pool {
    threads: usize,
    running: usize,
    queue: VecDeque<Admitted>,
    queued_bytes: usize,
    is_overloaded: bool,
    is_closing: bool,
}

impl Pool {
    fn is_full(&self) -> bool {
        self.queue.len() >= MAX_QUEUED || self.queued_bytes >= MAX_QUEUED_BYTES
    }
}

impl Connection {
    fn new(server: Arc<Server>, input: OwnedFd, output: OwnedFd) -> io::Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let always_ready = EventFd::from_value_and_flags(1, EfdFlags::EFD_CLOEXEC)?;
        let done = EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?;
        let input_is_pollable = epoll.add(&input, EpollEvent::new(ONCE, INPUT)).is_ok();
        epoll.add(
            &always_ready,
            EpollEvent::new(if input_is_pollable { EpollFlags::EPOLLONESHOT } else { ONCE }, INPUT),
        )?;
        epoll.add(&done, EpollEvent::new(EpollFlags::EPOLLIN, DONE))?;
        epoll.add(signals::termination()?, EpollEvent::new(ONCE, HALT))?;
        // With no events asked for, this reports only that the reader is gone. A file has no reader.
        epoll.add(&output, EpollEvent::new(EpollFlags::EPOLLONESHOT, HALT)).ok();
        Ok(Self {
            max_running: server.service.max_running_calls(),
            session: Session::new(server, None),
            input: input.into(),
            input_is_pollable,
            output: Mutex::new(output.into()),
            lines: Mutex::default(),
            epoll,
            always_ready,
            done,
            pool: Mutex::new(Pool { threads: 1, ..Pool::default() }),
            pool_changed: Condvar::new(),
        })
    }

    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, is_first: bool) {
        let mut event = [EpollEvent::empty()];
        loop {
            match self.epoll.wait(&mut event, EpollTimeout::NONE).map(|_| event[0].data()) {
                Err(Errno::EINTR) => continue,
                Ok(INPUT) => {}
                Ok(DONE) => return,
                _ => return self.halt(),
            }
            let Some(mut job) = self.take_turn(scope) else { continue };
            loop {
                self.run(job);
                let mut pool = lock(&self.pool);
                if let Some(next) = pool.queue.pop_front() {
                    (pool.queued_bytes, pool.is_overloaded) = (pool.queued_bytes - next.size(), false);
                    self.pool_changed.notify_all();
                    job = next;
                    continue;
                }
                pool.running -= 1;
                self.finish_if_idle(&pool);
                // One more than needed stays: a quick client's next request can overtake the end of the last.
                if !is_first && pool.threads - pool.running > SPARE_THREADS + 1 {
                    pool.threads -= 1;
                    return;
                }
                break;
            }
        }
    }

    /// Reads until there is work that may take a while, passes the turn on, and returns that work.
    fn take_turn<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> Option<Admitted> {
        let mut lines = lock(&self.lines);
        if !lines.has_more() && !lines.has_ended() {
            match lines.fill(&self.input).map_err(|error| error.kind()) {
                Ok(()) | Err(ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Err(_) => drop(lines.fill(io::empty())),
            }
        }
        let mut job = None;
        while let Some(packet) = job.is_none().then(|| lines.next_packet()).flatten() {
            if let Some(feed) = self.session.first_feed() {
                let forward = move || feed.forward(self, &Cancel::default());
                threads::spawn_in(scope, "changes", forward).ok();
            }
            match self.session.admit(packet) {
                slow if self.session.may_wait(&slow) => job = self.claim(slow, scope),
                quick => self.run(quick),
            }
        }
        if lines.has_ended() && !lines.has_more() {
            self.close();
        } else {
            let next = if lines.has_more() || !self.input_is_pollable {
                self.always_ready.as_fd()
            } else {
                self.input.as_fd()
            };
            drop(lines);
            self.epoll.modify(next, &mut EpollEvent::new(ONCE, INPUT)).expect("it was added at the start");
        }
        job
    }

    /// Returns the job if this thread may run it now; otherwise queues or refuses it.
    fn claim<'scope>(&'scope self, job: Admitted, scope: &'scope Scope<'scope, '_>) -> Option<Admitted> {
        let mut pool = lock(&self.pool);
        if pool.is_full() && !pool.is_overloaded {
            let waited = self.pool_changed.wait_timeout_while(pool, QUEUE_PATIENCE, |pool| pool.is_full());
            pool = waited.unwrap_or_else(PoisonError::into_inner).0;
            pool.is_overloaded = pool.is_full();
        }
        if pool.is_full() || pool.is_closing {
            let why = match pool.is_closing {
                true => "The server was told to end, so this call did not run. Try again once it has restarted".into(),
                false => format!(
                    "The server is busy: {} calls are running and its queue is full. Try again later",
                    self.max_running
                ),
            };
            drop(pool);
            self.run(self.session.refuse(job, &RpcError::new(code::INTERNAL_ERROR, why)));
            return None;
        }
        if pool.running == self.max_running {
            pool.queued_bytes += job.size();
            pool.queue.push_back(job);
            return None;
        }
        pool.running += 1;
        if pool.running == pool.threads {
            // If no thread can be had, the next message waits for a call to end.
            let watcher = threads::spawn_in(scope, "stdio", || self.work(scope, false));
            pool.threads += usize::from(watcher.is_ok());
        }
        Some(job)
    }

    fn run(&self, admitted: Admitted) {
        self.session.run(admitted, &Caller::default(), self, &mut |reply| {
            self.send(&reply.line);
        });
    }

    /// Takes no more requests, and ends when those taken are done.
    fn close(&self) {
        self.session.end_input();
        let mut pool = lock(&self.pool);
        pool.is_closing = true;
        self.finish_if_idle(&pool);
    }

    fn finish_if_idle(&self, pool: &Pool) {
        if pool.is_closing && pool.running == 0 {
            self.done.write(1).ok();
            self.pool_changed.notify_all();
        }
    }

    fn halt(&self) {
        self.close();
        self.session.cancel_all();
        let waited = self.pool_changed.wait_timeout_while(lock(&self.pool), GRACE, |pool| pool.running > 0);
        if waited.unwrap_or_else(PoisonError::into_inner).1.timed_out() {
            std::process::exit(1);
        }
    }
}

impl Outlet for Connection {
    fn send(&self, line: &str) -> bool {
        let (mut output, mut rest) = (lock(&self.output), line.as_bytes());
        while !rest.is_empty() {
            match output.write(rest).map_err(|error| error.kind()) {
                Ok(written) => rest = &rest[written..],
                Err(ErrorKind::Interrupted) => {}
                // Whoever shares the stream may have made it non-blocking.
                Err(ErrorKind::WouldBlock) => {
                    poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE).ok();
                }
                Err(_) => return false,
            }
        }
        true
    }
}
