//! A server that speaks one message per line: a process of ours, or a connection that dialled in.
//!
//! Invariant: a process does not outlive its transport, and nothing that it does holds a call beyond its
//! deadline or its cancellation. A line that is no message is reported and skipped.

mod backlog;
mod complaints;
mod keeper;
mod pipes;
mod process;
mod router;
mod socket;

use std::io::Read;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use process::{Confinement, Launch};
use router::Router;
use socket::Socket;

use super::{Answer, Outgoing, Patience, Transport};
use crate::error::{Context, Result};
use crate::net::stream::Stream;
use crate::protocol::lines::Lines;
use crate::protocol::{Id, Message};
use crate::sandbox;
use crate::sys::cancel::Cancel;

/// How long a process gets to end after its input has.
pub const GRACE: Duration = Duration::from_millis(500);
/// How long ending a process can take after that.
pub const END_LIMIT: Duration = Duration::from_secs(5);

/// Hears what a server does apart from answering. Its methods must not wait for that server.
pub trait Observer: Send + Sync {
    /// A notification that belongs to no open request.
    fn notified(&self, _method: &str, _params: &str) {}

    /// A line of its error output, or a remark about it. The text is escaped.
    fn remarked(&self, text: &str) {
        remark!("{text}");
    }

    /// It is gone, for this reason.
    fn ended(&self, _cause: &crate::error::Error) {}
}

impl Observer for () {}

/// Takes over if this process was started to watch over a server. A `main` that starts servers calls it first.
pub fn enter_if_inner() -> Option<ExitCode> {
    sandbox::enter_if_inner(|| ExitCode::FAILURE).or_else(keeper::enter_if_keeper)
}

/// The connection to such a server.
pub struct StdioTransport(Arc<Router>);

impl StdioTransport {
    /// Starts `command`, and passes its error output on.
    pub fn start(command: Command) -> Result<Self> {
        Self::launch(Launch::of(&command), None, Arc::new(()))
    }

    /// Starts a process. A request fails when the server has been silent about it for `timeout`.
    pub fn launch(launch: Launch, timeout: Option<Duration>, observer: Arc<dyn Observer>) -> Result<Self> {
        pipes::start(launch, timeout, observer).map(Self).context(|| "cannot start the server")
    }

    /// Takes over a connection. Someone must then call [`Feeder::feed`].
    pub fn over(stream: Arc<Stream>, timeout: Duration, observer: Arc<dyn Observer>) -> (Self, Feeder) {
        let router = Arc::new(Router::new(Arc::new(Socket::new(stream)), Some(timeout), observer));
        (Self(router.clone()), Feeder(router))
    }
}

impl Transport for StdioTransport {
    fn exchange(
        &self,
        id: &Id,
        request: &Outgoing,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        self.0.exchange(id, request, patience, events)
    }

    fn send(&self, message: &Outgoing) -> Result<()> {
        self.0.wire.write(None, message.line)
    }

    fn withdrawal(&self, id: &Id) -> Cancel {
        self.0.withdrawal(id)
    }

    fn serves_2024(&self) -> bool {
        true
    }

    fn is_closed(&self) -> bool {
        self.0.has_ended()
    }

    fn close(&self, grace: Duration) {
        self.0.wire.close(grace);
        self.0.wait_for_end(Instant::now() + grace + END_LIMIT);
    }
}

impl Drop for StdioTransport {
    fn drop(&mut self) {
        self.close(GRACE);
    }
}

/// The reading side of a connection.
pub struct Feeder(Arc<Router>);

impl Feeder {
    /// Passes on what `input` delivers, until that ends.
    pub fn feed(self, mut input: impl Read) {
        let mut lines = Lines::default();
        let cause = loop {
            match lines.fill(&mut input) {
                Ok(()) => self.0.route_all(&mut lines),
                Err(cause) => break error!("the connection to the server failed: {cause}"),
            }
            if lines.has_ended() {
                break error!("the server closed the connection");
            }
        };
        self.0.end(cause);
    }
}
