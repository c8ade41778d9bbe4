//! One client's connection: what it said about itself, and the requests that are open in both directions.
//!
//! Invariant: a request ends once. After its cancellation nothing is sent for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::call::CallState;
use super::changes::Following;
use super::{Call, Caller, LogLevel, Outlet, Server, brokered};
use crate::error::Result;
use crate::protocol::{
    Cancellation, ClientFacts, Id, Invalid, MAX_MESSAGE_BYTES, Message, Packet, Params, Request, Revision, RpcError,
    code, meta, wire,
};
use crate::sys::cancel::Cancel;
use crate::sys::line::Line;
use crate::sys::{lock, random};
use crate::text::escape;

/// Counts sessions and requests to clients, so that no number is used twice in a process. It starts at random,
/// so that an answer that a proxy takes to another instance fits no question there.
static SERIAL: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(u64::from_ne_bytes(random::bytes()) >> 34));

/// A line for the client.
#[derive(Debug, Clone)]
pub struct Reply {
    /// Ends in a line feed.
    pub line: String,
    /// The code, if it is a JSON-RPC error.
    pub error_code: Option<i64>,
}

impl Reply {
    /// A JSON-RPC error.
    pub fn error(id: Option<&Id>, error: &RpcError) -> Self {
        Self { line: wire::error(id, error), error_code: Some(error.code) }
    }
}

/// A request that was taken in and can be cancelled from now on.
pub struct Job {
    request: Request,
    /// Tells it from other open requests with its ID, where there may be such.
    number: u64,
    /// Stops it.
    pub cancel: Cancel,
}

/// What is left to do about a packet.
pub enum Admitted {
    /// It wants no reply.
    Nothing,
    /// Send this.
    Reply(Reply),
    /// Pass it to [`Session::run`].
    Job(Job),
    /// The same, for each message of a batch.
    Batch(Vec<Admitted>),
}

impl Admitted {
    /// The memory that it holds while it waits.
    pub fn size(&self) -> usize {
        match self {
            Self::Nothing | Self::Reply(_) => 0,
            Self::Job(job) => job.request.params.get().len(),
            Self::Batch(parts) => parts.iter().map(Self::size).sum(),
        }
    }
}

/// The client's response, or nothing if none will come.
type ClientAnswer = Option<Result<Box<RawValue>, RpcError>>;

/// The state of one connection. It is cheap to make.
pub struct Session {
    pub(super) server: Arc<Server>,
    /// Tells this session from every other of the process.
    pub serial: u64,
    handshake: Mutex<Option<Arc<ClientFacts>>>,
    open: Mutex<HashMap<(Id, u64), Cancel>>,
    ids_may_repeat: bool,
    asked: Mutex<HashMap<Id, SyncSender<ClientAnswer>>>,
    /// Lets one permission prompt be open in the client at a time.
    pub(super) prompts: Line,
    pub(super) input_ended: Cancel,
    pub(super) log_level: Mutex<Option<LogLevel>>,
    pub(super) following: OnceLock<Following>,
}

impl Session {
    /// A session with a client that has said nothing yet, or whose handshake is known from elsewhere.
    pub fn new(server: Arc<Server>, handshake: Option<ClientFacts>) -> Self {
        Self {
            server,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            handshake: Mutex::new(handshake.map(Arc::new)),
            open: Mutex::default(),
            asked: Mutex::default(),
            ids_may_repeat: false,
            prompts: Line::new(1),
            input_ended: Cancel::default(),
            log_level: Mutex::default(),
            following: OnceLock::new(),
        }
    }

    /// Lets open requests share an ID, for a transport on which each reply has its own way back.
    pub fn with_repeatable_ids(self) -> Self {
        Self { ids_may_repeat: true, ..self }
    }

    /// Whether the client has set a log level or subscribed, which a new session would not know.
    pub fn has_wishes(&self) -> bool {
        lock(&self.log_level).is_some() || self.following.get().is_some_and(Following::has_subscriptions)
    }

    /// What the client said in `initialize`.
    pub fn handshake(&self) -> Option<Arc<ClientFacts>> {
        lock(&self.handshake).clone()
    }

    /// Takes in a packet without waiting for anything. Packets must be admitted in the order of their arrival.
    pub fn admit(&self, packet: Packet) -> Admitted {
        match packet {
            Packet::One(message) => self.admit_one(message),
            Packet::Batch(messages) if self.handshake().is_some_and(|client| client.revision == Revision::V2025_03) => {
                let checked = messages.into_iter().map(|message| match message {
                    Ok(Message::Request(request)) if request.method == "initialize" => {
                        Err(Invalid::request(Some(request.id), "initialize must be sent alone, not in a batch"))
                    }
                    other => other,
                });
                Admitted::Batch(checked.map(|message| self.admit_one(message)).collect())
            }
            Packet::Batch(_) => self.admit_one(Err(Invalid::request(None, "only revision 2025-03-26 has batches"))),
        }
    }

    fn admit_one(&self, message: Result<Message, Invalid>) -> Admitted {
        match message {
            Err(Invalid { id, error, may_be_answer }) => {
                // If this was meant as an answer, no other will come.
                self.settle(id.as_ref().filter(|_| may_be_answer), Err(RpcError::clone(&error)));
                return Admitted::Reply(Reply::error(id.as_ref(), &error));
            }
            Ok(Message::Request(request)) => {
                let cancel = Cancel::default();
                let number = if self.ids_may_repeat { SERIAL.fetch_add(1, Ordering::Relaxed) } else { 0 };
                let (key, mut open) = ((request.id.clone(), number), lock(&self.open));
                if open.contains_key(&key) {
                    let error = Invalid::request(None, "this id is still in use").error;
                    return Admitted::Reply(Reply::error(Some(&request.id), &error));
                }
                open.insert(key, cancel.clone());
                return Admitted::Job(Job { request, number, cancel });
            }
            Ok(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                let Some(Cancellation { id, reason }) = Cancellation::parse(&params) else { return Admitted::Nothing };
                let mut open = lock(&self.open);
                let named: Vec<_> = open.keys().filter(|(open, _)| *open == id).cloned().collect();
                let cancels: Vec<_> = named.iter().filter_map(|key| open.remove(key)).collect();
                drop(open);
                cancels.iter().for_each(Cancel::cancel);
                if let Some(reason) = reason.filter(|_| !cancels.is_empty()) {
                    self.server.log.activity(format_args!("cancelled: {}", escape::shortened(reason.get(), 200)));
                }
            }
            Ok(Message::Notification { .. }) => {}
            Ok(Message::Response { id, outcome }) => self.settle(id.as_ref(), outcome),
        }
        Admitted::Nothing
    }

    /// Passes the client's answer to the call that waits for it, if one does.
    fn settle(&self, id: Option<&Id>, outcome: Result<Box<RawValue>, RpcError>) {
        if let Some(waiting) = id.and_then(|id| lock(&self.asked).remove(id)) {
            waiting.try_send(Some(outcome)).ok();
        }
    }

    /// Whether running this may take a while. Anything else should run before the next packet is admitted.
    pub fn may_wait(&self, admitted: &Admitted) -> bool {
        match admitted {
            Admitted::Nothing | Admitted::Reply(_) => false,
            Admitted::Job(job) => self.server.may_wait(&job.request.method),
            Admitted::Batch(_) => true,
        }
    }

    /// Does the work and passes the reply, if there is one, to `deliver`. Earlier messages go to `outlet`.
    pub fn run(&self, admitted: Admitted, caller: &Caller, outlet: &dyn Outlet, deliver: &mut dyn FnMut(Reply)) {
        match admitted {
            Admitted::Nothing => {}
            Admitted::Reply(reply) => deliver(reply),
            Admitted::Job(job) => self.run_job(&job, caller, outlet, deliver),
            Admitted::Batch(parts) => self.run_batch(parts, caller, outlet).into_iter().for_each(deliver),
        }
    }

    /// The replies as one message, if there are any.
    fn run_batch(&self, parts: Vec<Admitted>, caller: &Caller, outlet: &dyn Outlet) -> Option<Reply> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let why = "The batch's reply is full, so this request did not run; send it alone";
        let full = RpcError::new(code::INTERNAL_ERROR, why);
        let why = "The request ran, but its result does not fit into the batch's reply";
        let lost = RpcError { data: Some(json!({meta::IN_DOUBT: true})), ..RpcError::new(code::INTERNAL_ERROR, why) };
        for part in parts {
            let part = if bytes > MAX_MESSAGE_BYTES / 4 { self.refuse(part, &full) } else { part };
            let id = if let Admitted::Job(job) = &part { Some(job.request.id.clone()) } else { None };
            self.run(part, caller, outlet, &mut |reply| {
                // The last MiB is left for the refusals of the rest.
                let fits = id.is_none() || bytes + reply.line.len() < MAX_MESSAGE_BYTES - (1 << 20);
                let line = if fits { reply.line } else { wire::error(id.as_ref(), &lost) };
                bytes += line.len();
                lines.push(line.trim_end().to_owned());
            });
        }
        (!lines.is_empty()).then(|| Reply { line: format!("[{}]\n", lines.join(",")), error_code: None })
    }

    /// Turns every job of `admitted` into this error.
    pub fn refuse(&self, admitted: Admitted, error: &RpcError) -> Admitted {
        match admitted {
            Admitted::Job(job) if self.close(&job) => Admitted::Reply(Reply::error(Some(&job.request.id), error)),
            Admitted::Job(_) => Admitted::Nothing,
            Admitted::Batch(parts) => Admitted::Batch(parts.into_iter().map(|part| self.refuse(part, error)).collect()),
            other => other,
        }
    }

    fn run_job(&self, job: &Job, caller: &Caller, outlet: &dyn Outlet, deliver: &mut dyn FnMut(Reply)) {
        let Job { request, cancel, .. } = job;
        let mut finish = |outcome: Result<String, RpcError>| {
            if self.close(job) {
                deliver(match outcome {
                    Ok(result) => Reply { line: wire::result(&request.id, &result), error_code: None },
                    Err(error) => Reply::error(Some(&request.id), &error),
                });
            }
        };
        let understood = Params::parse(&request.params).and_then(|params| {
            let brokered = brokered::caller(self.server.serves_broker, caller, &params)?;
            Ok((self.client_of(request, &params)?, brokered, params))
        });
        let (client, brokered, params) = match understood {
            Ok(understood) if !cancel.is_cancelled() => understood,
            Ok(_) => {
                self.close(job);
                return;
            }
            Err(error) => return finish(Err(error)),
        };
        let mut call = Call {
            server: &self.server,
            session: self,
            caller: brokered.as_ref().unwrap_or(caller),
            client: &client,
            request,
            params: &params,
            outlet,
            cancel,
            tool: None,
            shared: Default::default(),
            state: CallState::new(self.server.call_wait),
        };
        finish(self.server.answer(&mut call));
        self.server.after_reply(&call);
    }

    /// Says whether the job was still wanted. A cancelled job's ID may belong to a new one by now.
    fn close(&self, job: &Job) -> bool {
        let (key, mut open) = ((job.request.id.clone(), job.number), lock(&self.open));
        let is_ours = open.get(&key).is_some_and(|cancel| cancel.is_same(&job.cancel));
        is_ours && open.remove(&key).is_some() && !job.cancel.is_cancelled()
    }

    fn client_of(&self, request: &Request, params: &Params) -> Result<Arc<ClientFacts>, RpcError> {
        if let Some(stateless) = ClientFacts::of_request(params)? {
            return Ok(Arc::new(stateless));
        }
        match (request.method.as_str(), self.handshake()) {
            ("initialize", _) => {
                Ok(lock(&self.handshake).insert(ClientFacts::of_handshake(&request.params)?.into()).clone())
            }
            (_, Some(client)) => Ok(client),
            ("ping", None) => Ok(ClientFacts::unknown(Revision::V2025_11).into()),
            (_, None) => Err(RpcError::new(
                code::INVALID_PARAMS,
                "Send initialize first, or put the protocol version and client capabilities into _meta",
            )),
        }
    }

    pub(super) fn ask_client(
        &self,
        method: &str,
        params: &Value,
        timeout: Duration,
        outlet: &dyn Outlet,
        cancel: &Cancel,
    ) -> Result<Result<Box<RawValue>, RpcError>> {
        let id = Id::from(SERIAL.fetch_add(1, Ordering::Relaxed));
        let (sender, answer) = mpsc::sync_channel(1);
        lock(&self.asked).insert(id.clone(), sender.clone());
        let _hook = cancel.on_cancel(move || drop(sender.try_send(None)));
        let was_sent = !self.input_ended.is_cancelled() && outlet.send(&wire::request(&id, method, params));
        let answer = if was_sent { answer.recv_timeout(timeout) } else { Ok(None) };
        if lock(&self.asked).remove(&id).is_some() && was_sent {
            outlet.send(&wire::cancellation(&id));
        }
        match answer {
            Ok(Some(outcome)) => Ok(outcome),
            Err(RecvTimeoutError::Timeout) => bail!("the client did not answer {method} in {} s", timeout.as_secs()),
            _ => bail!("the client went away before it answered {method}"),
        }
    }

    /// Tells calls that wait for the client that it will send nothing more.
    pub fn end_input(&self) {
        self.input_ended.cancel();
        lock(&self.asked).drain().for_each(|(_, waiting)| drop(waiting.try_send(None)));
    }

    /// Cancels every open request.
    pub fn cancel_all(&self) {
        let open = std::mem::take(&mut *lock(&self.open));
        open.values().for_each(Cancel::cancel);
    }
}
