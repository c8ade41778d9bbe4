//! One connection to the server: a command goes out and its reply comes back, before a deadline.
//!
//! Invariant: a command is sent once. A connection that fell out of step is never used again.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wire::{Command, Reader, Reply, Response, Status};
use crate::error::{Context, Error, Result};
use crate::net::stream::Stream;

/// The most alerts that wait to be shown.
const MAX_ALERTS: usize = 3;

/// What IMAP4rev2 has without saying so (RFC 9051, appendix E). Of `BINARY` that is fetching, which is all we use.
const PART_OF_REV2: [&str; 5] = ["BINARY", "LIST-EXTENDED", "MOVE", "UIDPLUS", "UNSELECT"];

struct Input {
    stream: Arc<Stream>,
    deadline: Instant,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read_within(buffer, Some(self.deadline.saturating_duration_since(Instant::now())))
    }
}

/// The mailbox that is open on a connection.
pub struct Opened {
    /// The name that it had then.
    pub name: String,
    /// The number under which its UIDs hold.
    pub uidvalidity: u32,
    /// It is large and open for reading only, so the next call may go on with it.
    pub is_kept: bool,
}

/// A connection, and what is known of its state.
pub struct Connection {
    input: BufReader<Input>,
    commands_sent: u64,
    /// False from the start of a command until its reply is complete.
    in_step: bool,
    answered_this_call: bool,
    capabilities: Vec<String>,
    /// What the server wants its user to read, and nobody has taken yet.
    pub alerts: Vec<String>,
    /// How many messages the open mailbox has.
    pub exists: u32,
    /// The open mailbox.
    pub opened: Option<Opened>,
    /// The UIDVALIDITY that each mailbox had when it was last opened here.
    pub uidvalidities: HashMap<String, u32>,
    /// Whether the last mailbox did not open as it had before. The server's session may hold files that were replaced.
    pub may_be_outdated: bool,
    /// The mailboxes that were last listed, with their spelling on the wire.
    pub mailboxes: HashMap<String, Vec<u8>>,
}

impl Connection {
    /// Takes over a stream on which nothing was said yet.
    pub fn new(stream: Arc<Stream>, deadline: Instant) -> Self {
        Self {
            input: BufReader::with_capacity(32 << 10, Input { stream, deadline }),
            commands_sent: 0,
            in_step: true,
            answered_this_call: false,
            capabilities: Vec::new(),
            alerts: Vec::new(),
            exists: 0,
            opened: None,
            uidvalidities: HashMap::new(),
            may_be_outdated: false,
            mailboxes: HashMap::new(),
        }
    }

    /// Its stream.
    pub fn stream(&self) -> &Arc<Stream> {
        &self.input.get_ref().stream
    }

    /// Readies it for another call.
    pub fn begin_call(&mut self, deadline: Instant) {
        self.input.get_mut().deadline = deadline;
        (self.answered_this_call, self.may_be_outdated) = (false, false);
    }

    /// The time until the deadline.
    pub fn time_left(&self) -> Duration {
        self.input.get_ref().deadline.saturating_duration_since(Instant::now())
    }

    /// Whether it can take another command.
    pub fn is_in_step(&self) -> bool {
        self.in_step
    }

    /// Whether it turned out to be dead at the first command of this call, which is never a change.
    pub fn was_stale(&self) -> bool {
        !self.in_step && !self.answered_this_call
    }

    /// The open mailbox, if it was opened under this name and is kept open for reading.
    pub fn kept(&self, name: &str) -> Option<&Opened> {
        self.opened.as_ref().filter(|opened| opened.is_kept && opened.name == name)
    }

    /// Whether the server has sent more than was read.
    pub fn has_unread_input(&self) -> bool {
        !self.input.buffer().is_empty()
    }

    /// Whether the server offers `capability`, given in upper case.
    pub fn can(&self, capability: &str) -> bool {
        // RFC 5256 lets a name such as `SORT=DISPLAY` stand for `SORT` too.
        let covers = |offered: &String| offered == capability || (capability == "SORT" && offered.starts_with("SORT"));
        self.capabilities.iter().any(covers) || (PART_OF_REV2.contains(&capability) && self.speaks_rev2())
    }

    /// Whether IMAP4rev2 is in force. A server that has both revisions keeps to the first until it is asked.
    pub fn speaks_rev2(&self) -> bool {
        self.can("IMAP4REV2") && !self.can("IMAP4REV1")
    }

    /// Fails unless the server offers `capability`. `instead` says what else to do.
    pub fn need(&self, capability: &str, instead: &str) -> Result<()> {
        if !self.can(capability) {
            bail!("this server does not offer {capability}; {instead}");
        }
        Ok(())
    }

    /// Learns what the server offers: from `announced`, or else by asking.
    pub fn learn_capabilities(&mut self, announced: Option<&str>) -> Result<()> {
        self.capabilities = match announced {
            Some(words) => words.split(' ').map(str::to_ascii_uppercase).collect(),
            None => {
                let reply = self.run(&Command::new("CAPABILITY"))?;
                reply.named("CAPABILITY").flatten().filter_map(|word| Some(word.text()?.to_ascii_uppercase())).collect()
            }
        };
        Ok(())
    }

    /// Reads the server's first line.
    pub fn greeting(&mut self) -> Result<Status> {
        match Reader::new(&mut self.input).response().map_err(explain)? {
            Response::Status(_, status) if matches!(&*status.word, "OK" | "PREAUTH") => {
                keep_alert(&mut self.alerts, &status);
                Ok(status)
            }
            Response::Status(_, status) => bail!("the server turned the connection away: {}", status.quote()),
            _ => bail!("the server did not greet as IMAP does"),
        }
    }

    /// Runs a command that changes nothing. A refusal is an error.
    pub fn run(&mut self, command: &Command) -> Result<Reply> {
        self.attempt(command)?.accepted(command)
    }

    /// Runs a command that changes nothing, and leaves a refusal to the caller.
    pub fn attempt(&mut self, command: &Command) -> Result<Reply> {
        self.converse(command, &mut |_| None).context(|| format!("{} failed", command.verb()))
    }

    /// Checks that the server still answers. `NOOP` would also make it look at a mailbox that may be long gone.
    pub fn ping(&mut self) -> Result<()> {
        self.learn_capabilities(None)
    }

    /// Ends the session, without waiting for the server's farewell.
    pub fn log_out(self) {
        if self.in_step && self.stream().has_room() {
            let _ = self.stream().send(b"z LOGOUT\r\n");
        }
    }

    /// Runs a command that changes something. A refusal is an error.
    pub fn change(&mut self, command: &Command) -> Result<Reply> {
        // A connection that died while idle must show that before the change, when a new one can still be tried.
        if !self.answered_this_call {
            self.ping()?;
        }
        let verb = command.verb();
        let reply = self.converse(command, &mut |_| None).map_err(|cause| {
            error!(
                "{verb} may or may not have happened, and was not repeated; look before trying again. Cause: {cause}"
            )
            .in_doubt(true)
        });
        reply?.accepted(command)
    }

    /// Runs a command. `respond` gives the line that answers each of the server's challenges.
    pub fn converse(&mut self, command: &Command, respond: &mut dyn FnMut(&str) -> Option<String>) -> Result<Reply> {
        self.commands_sent += 1;
        self.in_step = false;
        let (tag, stream) = (format!("a{}", self.commands_sent), Arc::clone(self.stream()));
        let mut turns = command.turns(&tag).into_iter();
        stream.send(&turns.next().unwrap_or_default()).map_err(explain)?;
        let mut reply = Reply::default();
        let mut reader = Reader::new(&mut self.input);
        loop {
            let response = reader.response().map_err(explain)?;
            if let Response::Status(_, status) = &response {
                keep_alert(&mut self.alerts, status);
            }
            match response {
                Response::Continue(challenge) => {
                    let turn = turns.next().or_else(|| Some(format!("{}\r\n", respond(&challenge)?).into()));
                    stream
                        .send(&turn.ok_or_else(|| error!("the server asked for more than there is"))?)
                        .map_err(explain)?;
                }
                Response::Data(items) => match &items[..] {
                    [count, word] if word.is("EXISTS") => self.exists = count.number().unwrap_or(self.exists),
                    [_, word] if word.is("EXPUNGE") => self.exists = self.exists.saturating_sub(1),
                    _ => reply.data.push(items),
                },
                Response::Status(_, status) if status.word == "BYE" => {
                    bail!("the server closed the connection: {}", status.quote())
                }
                Response::Status(other, status) if other == "*" => reply.statuses.push(status),
                Response::Status(other, _) if other != tag => bail!("the server answered a command that was not sent"),
                Response::Status(_, status) => {
                    reply.statuses.push(status);
                    (self.in_step, self.answered_this_call) = (true, true);
                    return Ok(reply);
                }
            }
        }
    }
}

fn keep_alert(alerts: &mut Vec<String>, status: &Status) {
    let text = status.code("ALERT").and(status.text.split_once(']')).map(|(_, text)| text.trim().to_owned());
    if let Some(text) = text.filter(|text| alerts.len() < MAX_ALERTS && !alerts.contains(text)) {
        alerts.push(text);
    }
}

fn explain(fault: io::Error) -> Error {
    match fault.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => {
            error!("the server did not answer in time; ask for less, or have the owner raise call_wait")
        }
        ErrorKind::InvalidData => error!("the server's answer cannot be used: {fault}"),
        ErrorKind::UnexpectedEof => error!("the connection was lost; the next call makes a new one"),
        _ => error!("the connection was lost ({fault}); the next call makes a new one"),
    }
}
