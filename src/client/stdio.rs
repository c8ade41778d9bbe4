//! A server that runs as our child and speaks on its standard streams.
//!
//! Invariant: the child does not outlive this transport. A line that is no message is reported and skipped.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{Answer, Outgoing, Patience, Transport};
use crate::error::{Context, Error, Result};
use crate::protocol::lines::Lines;
use crate::protocol::{Id, Message, Packet, wire};
use crate::sys::lock;
use crate::sys::spawn::{self, Child, Orphan};
use crate::text::escape;

/// How long the child gets to end after its input has, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const MAX_WAITING_EVENTS: usize = 64;

/// The open requests, or nothing once the server's output has ended. A `None` sent to one wakes it.
type Waiting = Mutex<Option<HashMap<Id, SyncSender<Option<Message>>>>>;

/// A running server.
pub struct StdioTransport {
    child: Child,
    input: Mutex<Option<ChildStdin>>,
    waiting: Arc<Waiting>,
}

impl StdioTransport {
    /// Starts `command`. Its standard error stays as the command has it.
    pub fn start(mut command: Command) -> Result<Self> {
        let name = escape::line(&command.get_program().to_string_lossy());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = spawn::spawn(command, Orphan::Terminated).context(|| format!("cannot start {name}"))?;
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (output, routes) = (child.stdout.take().expect("piped"), Arc::clone(&waiting));
        let reader = thread::Builder::new().name("server-output".into()).spawn(move || route_output(output, &routes));
        reader.context(|| "cannot start a thread")?;
        Ok(Self { input: Mutex::new(child.stdin.take()), child, waiting })
    }

    fn gone(&self) -> Error {
        self.child.ends_within(GRACE);
        match self.child.status() {
            Ok(Some(status)) => error!("the server ended ({status}) before it answered"),
            _ => error!("the server closed its output before it answered"),
        }
    }

    fn write(&self, line: &str) -> Result<()> {
        let written = lock(&self.input).as_mut().map(|input| input.write_all(line.as_bytes()));
        if matches!(written, Some(Ok(()))) { Ok(()) } else { Err(self.gone()) }
    }

    fn forget(&self, id: &Id) {
        lock(&self.waiting).as_mut().map(|waiting| waiting.remove(id));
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
        let (sender, inbox) = mpsc::sync_channel(MAX_WAITING_EVENTS);
        let is_open = lock(&self.waiting).as_mut().map(|waiting| waiting.insert(id.clone(), sender.clone())).is_some();
        if !is_open {
            return Err(self.gone());
        }
        let _hook = patience.cancel.on_cancel(move || drop(sender.try_send(None)));
        self.write(request.line).inspect_err(|_| self.forget(id))?;
        let why = loop {
            let left = patience.deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
            match inbox.recv_timeout(left) {
                Ok(Some(Message::Response { outcome, .. })) => return Ok(outcome),
                _ if patience.cancel.is_cancelled() => break "was cancelled",
                Ok(Some(event)) if !left.is_zero() => events(event),
                Ok(Some(_)) | Err(RecvTimeoutError::Timeout) => break "got no answer in time",
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return Err(self.gone()),
            }
        };
        self.forget(id);
        drop(inbox);
        if !matches!(request.method, "initialize" | "server/discover") {
            self.write(&wire::notification("notifications/cancelled", format_args!("{{\"requestId\":{id}}}"))).ok();
        }
        bail!("{} {why}; its outcome is unknown", request.method)
    }

    fn send(&self, message: &Outgoing) -> Result<()> {
        self.write(message.line)
    }

    fn is_closed(&self) -> bool {
        lock(&self.waiting).is_none() || self.child.status().is_ok_and(|status| status.is_some())
    }
}

impl Drop for StdioTransport {
    fn drop(&mut self) {
        lock(&self.input).take();
        if !self.child.ends_within(GRACE) {
            self.child.signal(Signal::SIGTERM);
            self.child.ends_within(GRACE);
        }
    }
}

fn route_output(mut output: ChildStdout, waiting: &Waiting) {
    let mut lines = Lines::default();
    while !lines.has_ended() && !lines.fill(&mut output).is_err_and(|error| error.kind() != ErrorKind::Interrupted) {
        while let Some(packet) = lines.next_packet() {
            let messages = match packet {
                Packet::One(message) => vec![message],
                Packet::Batch(messages) => messages,
            };
            for message in messages {
                match message {
                    Ok(message) => route(message, waiting),
                    Err(invalid) if invalid.id.is_some() => {
                        route(Message::Response { id: invalid.id, outcome: Err(invalid.error) }, waiting);
                    }
                    Err(invalid) => {
                        eprintln!("skipped a line from the server: {}", escape::line(&invalid.error.message))
                    }
                }
            }
        }
    }
    let open = lock(waiting).take().unwrap_or_default();
    open.values().for_each(|request| drop(request.send(None)));
}

/// Only a response says which request it belongs to; anything else goes to one that is open.
fn route(message: Message, waiting: &Waiting) {
    let request = lock(waiting).as_mut().and_then(|waiting| match &message {
        Message::Response { id: Some(id), .. } => waiting.remove(id),
        Message::Response { id: None, .. } if waiting.len() == 1 => waiting.drain().next().map(|(_, request)| request),
        Message::Response { .. } => None,
        _ => waiting.values().next().cloned(),
    });
    if let Some(request) = request {
        request.send(Some(message)).ok();
    }
}
