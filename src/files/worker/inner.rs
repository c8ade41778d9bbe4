//! The worker process, inside the sandbox.
//!
//! Its standard input is a socket on which the server passes lanes. Each lane carries one call at a time
//! and has a thread of its own, so a slow call delays no other.
//!
//! Invariant: the worker ends with that socket, and a panic costs one call.

use super::wire::{self, Request};
use crate::error::Result;
use crate::files::change;
use crate::files::log::Recorder;
use crate::files::scope::Scope;
use crate::protocol::Output;
use crate::sandbox::Guard;
use crate::sys::{descriptors, memory, threads};
use nix::errno::Errno;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A call that took this long may have used enough memory to be worth returning.
const LARGE_CALL: Duration = Duration::from_millis(2);

/// The worker's `main`.
pub fn serve() -> ExitCode {
    memory::keep_no_large_blocks();
    match accept_lanes() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remark!("file worker: {error}");
            ExitCode::FAILURE
        }
    }
}

fn accept_lanes() -> io::Result<()> {
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let setup = wire::receive_setup(&control)?;
    let guard = Guard::new(setup.guard);
    let greeting: Result<_> = guard.as_ref().map(|_| Output::Text(Vec::new())).map_err(Clone::clone);
    wire::send_reply(&control, &greeting)?;
    let shared = Arc::new((guard.map_err(io::Error::other)?, setup.workdir));
    loop {
        let lane = match descriptors::receive_descriptor(&control) {
            Ok(Some(lane)) => UnixStream::from(lane),
            Ok(None) => return Ok(()),
            Err(Errno::EINTR) => continue,
            Err(errno) => return Err(errno.into()),
        };
        let shared = Arc::clone(&shared);
        // If there is no thread to be had, the lane closes unread and the server notices.
        let _ = threads::spawn("lane", move || serve_lane(&lane, &shared.0, &shared.1));
    }
}

fn serve_lane(lane: &UnixStream, guard: &Guard, workdir: &Path) -> io::Result<()> {
    loop {
        wire::wait_for_message(lane, None)?;
        let (Request { operation, budget, time, keeping }, log) = wire::receive_request(lane)?;
        let started = Instant::now();
        let scope = Scope { guard, workdir, budget, deadline: started + time, lane };
        let mut recorder = Recorder::new(log.zip(keeping));
        let reply = catch_unwind(AssertUnwindSafe(|| operation.run(&scope, &mut recorder)));
        let reply = reply.unwrap_or_else(|_| bail!("the file worker hit a bug; please report the call that caused it"));
        let reply = recorder.close(reply);
        wire::send_reply(lane, &reply)?;
        change::release_replaced();
        if started.elapsed() > LARGE_CALL {
            drop((operation, reply));
            memory::release_memory();
        }
    }
}
