//! The three streams of a server's process, and the thread that watches them and its end.
//!
//! Invariant: no read or write blocks. A lone caller reads the output itself, so its answer wakes one thread only.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::unistd::pipe2;

use super::backlog::Backlog;
use super::complaints::Complaints;
use super::process::{Launch, Process};
use super::router::{Router, Wire};
use super::{GRACE, Observer};
use crate::error::{Error, Result};
use crate::protocol::Id;
use crate::protocol::lines::Lines;
use crate::sys::{lock, threads};

/// How many reads take what an ended process has left in a pipe.
const LAST_READS: usize = 64;

const OUTPUT: u64 = 0;
const INPUT: u64 = 1;
const ERRORS: u64 = 2;
const ENDED: u64 = 3;
const CLOSING: u64 = 4;

/// Starts the process on its own thread. If that fails, the first request says why.
pub(super) fn start(launch: Launch, timeout: Option<Duration>, observer: Arc<dyn Observer>) -> io::Result<Arc<Router>> {
    let ((their_input, input), (output, their_output)) = (pipe2(OFlag::O_CLOEXEC)?, pipe2(OFlag::O_CLOEXEC)?);
    let (errors, their_errors) = pipe2(OFlag::O_CLOEXEC)?;
    let pipes = Arc::new(Pipes::new(input, output, errors)?);
    let router = Arc::new(Router::new(pipes.clone(), timeout, observer));
    let ours = router.clone();
    threads::spawn("server", move || {
        let watched = launch.run([their_input, their_output, their_errors], &mut |process| pipes.watch(process, &ours));
        pipes.close(Duration::ZERO);
        ours.end(watched.unwrap_or_else(|cause| cause));
    })?;
    Ok(router)
}

struct Pipes {
    input: Mutex<Input>,
    output: File,
    /// Whoever holds this has the turn to read.
    lines: Mutex<Lines>,
    errors: File,
    events: Epoll,
    interruption: EventFd,
    closing: EventFd,
    /// The process has ended, and its watcher wants the turn to read.
    has_ended: AtomicBool,
}

#[derive(Default)]
struct Input {
    pipe: Option<File>,
    /// What the pipe had no room for.
    backlog: Backlog,
    /// Once it is closed: when the process is made to end.
    deadline: Option<Instant>,
}

impl Pipes {
    fn new(input: OwnedFd, output: OwnedFd, errors: OwnedFd) -> io::Result<Self> {
        let signal = || EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let (events, interruption, closing) = (Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, signal()?, signal()?);
        for pipe in [&input, &output, &errors] {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        events.add(&input, EpollEvent::new(EpollFlags::EPOLLONESHOT, INPUT))?;
        events.add(&output, EpollEvent::new(EpollFlags::EPOLLIN, OUTPUT))?;
        events.add(&errors, EpollEvent::new(EpollFlags::EPOLLIN, ERRORS))?;
        events.add(&closing, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, CLOSING))?;
        let input = Mutex::new(Input { pipe: Some(input.into()), ..Input::default() });
        Ok(Self {
            input,
            output: output.into(),
            lines: Mutex::default(),
            errors: errors.into(),
            events,
            interruption,
            closing,
            has_ended: false.into(),
        })
    }

    /// Serves the streams until the process has ended, and says how it did.
    fn watch(&self, process: &mut dyn Process, router: &Router) -> Error {
        let (mut complaints, mut ready) = (Complaints::default(), [EpollEvent::empty(); 5]);
        let mut has_ended = self.events.add(process.ending_fd(), EpollEvent::new(EpollFlags::EPOLLIN, ENDED)).is_err();
        let (mut deadline, observer) = (None, &*router.observer);
        while !has_ended && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let count = self.events.wait(&mut ready, time_until(deadline)).unwrap_or(0);
            for event in &ready[..count] {
                match event.data() {
                    OUTPUT => self.read_unless_a_caller_does(router),
                    INPUT => self.flush(&mut lock(&self.input)),
                    ERRORS if complaints.read(&self.errors, observer) == Some(0) => {
                        self.events.delete(&self.errors).ok();
                    }
                    ENDED => has_ended = true,
                    CLOSING => deadline = lock(&self.input).deadline,
                    _ => {}
                }
            }
        }
        self.close(Duration::ZERO);
        let ending = process.end();
        self.has_ended.store(true, Ordering::SeqCst);
        self.interrupt();
        (0..LAST_READS).all(|_| self.read(&mut lock(&self.lines), router));
        (0..LAST_READS).all(|_| complaints.read(&self.errors, observer).is_some_and(|length| length > 0));
        let words = complaints.last_words(observer);
        let hint = process.hint(&words).map(|hint| format!(" ({hint})")).unwrap_or_default();
        let how = if has_ended { format!("ended ({ending})") } else { "stopped talking, and was ended".into() };
        if words.is_empty() {
            error!("the server {how}{hint}")
        } else {
            error!("the server {how}, saying: {words}{hint}")
        }
    }

    fn read_unless_a_caller_does(&self, router: &Router) {
        let Ok(mut lines) = self.lines.try_lock() else { return thread::yield_now() };
        self.read(&mut lines, router);
        if lines.has_ended() {
            self.events.delete(&self.output).ok();
            self.close(GRACE);
        }
    }

    /// Says whether more may be there.
    fn read(&self, lines: &mut Lines, router: &Router) -> bool {
        let has_read = !lines.has_ended() && lines.fill(&self.output).is_ok();
        router.route_all(lines);
        has_read && !lines.has_ended()
    }

    fn flush(&self, input: &mut Input) {
        while let (Some(pipe), Some(unsent)) = (&input.pipe, input.backlog.unsent()) {
            let (length, sent) = (unsent.len(), write_some(pipe, unsent).unwrap_or(unsent.len()));
            input.backlog.advance(sent);
            if sent < length {
                return self.flush_when_writable(pipe);
            }
        }
    }

    fn flush_when_writable(&self, pipe: &File) {
        self.events.modify(pipe, &mut EpollEvent::new(EpollFlags::EPOLLOUT | EpollFlags::EPOLLONESHOT, INPUT)).ok();
    }

    fn begin_closing(&self, input: &mut Input, grace: Duration) {
        *input = Input { deadline: input.deadline.or(Some(Instant::now() + grace)), ..Input::default() };
        self.closing.write(1).ok();
    }
}

impl Wire for Pipes {
    /// A line for a process that is ending is dropped: its end will tell the caller why.
    fn write(&self, id: Option<&Id>, line: &str) -> Result<()> {
        let input = &mut *lock(&self.input);
        let Some(pipe) = &input.pipe else { return Ok(()) };
        if !input.backlog.is_empty() {
            return input.backlog.push(id, line);
        }
        match write_some(pipe, line.as_bytes()) {
            Ok(sent) if sent == line.len() => {}
            Ok(sent) => {
                input.backlog.push(id, line)?;
                input.backlog.advance(sent);
                self.flush_when_writable(pipe);
            }
            Err(_) => self.begin_closing(input, GRACE),
        }
        Ok(())
    }

    fn withdraw(&self, id: &Id) -> bool {
        lock(&self.input).backlog.withdraw(id)
    }

    fn read_here(&self, router: &Router, send: &dyn Fn(), is_done: &dyn Fn() -> bool, deadline: Option<Instant>) {
        let Ok(mut lines) = self.lines.try_lock() else { return send() };
        let watch = |events| self.events.modify(&self.output, &mut EpollEvent::new(events, OUTPUT)).is_ok();
        // Before sending, or a quick answer would wake the watcher after all.
        let has_turn = watch(EpollFlags::EPOLLONESHOT);
        send();
        if !has_turn {
            return;
        }
        let mut watched = [self.output.as_fd(), self.interruption.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let has_ended = || self.has_ended.load(Ordering::SeqCst);
        while !lines.has_ended()
            && !has_ended()
            && !is_done()
            && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {
            poll(&mut watched, time_until(deadline)).ok();
            if watched[1].any() == Some(true) {
                self.interruption.read().ok();
            }
            self.read(&mut lines, router);
        }
        // Under the lock, so that this cannot undo the next caller's change.
        watch(EpollFlags::EPOLLIN);
    }

    fn interrupt(&self) {
        self.interruption.write(1).ok();
    }

    fn close(&self, grace: Duration) {
        self.begin_closing(&mut lock(&self.input), grace);
    }
}

fn write_some(mut pipe: &File, bytes: &[u8]) -> io::Result<usize> {
    match pipe.write(bytes) {
        Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        written => written,
    }
}

fn time_until(deadline: Option<Instant>) -> PollTimeout {
    let milliseconds = |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_millis() + 1;
    deadline.map_or(PollTimeout::NONE, |deadline| milliseconds(deadline).try_into().unwrap_or(PollTimeout::MAX))
}
