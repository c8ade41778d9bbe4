//! One child under supervision: started at its first use, shared by all callers, and started again after a failure.
//!
//! Invariant: one start is under way at a time, on a thread of its own, so no caller's cancellation ends it for the
//! others. Only a use starts a child; a failure never does.

mod cache;
mod connection;
mod following;
mod idle;
mod list;
mod listing;
mod subscriptions;

use std::collections::VecDeque;
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use cache::Cache;
pub use connection::{Attendant, Connection, Lease};
pub use list::{Item, Kind, List};
use listing::{Guarded, Slot};
pub use listing::{Need, Ticket};
use serde_json::json;
pub use subscriptions::Subscription;
use subscriptions::Subscriptions;

use crate::client::stdio::{GRACE, Observer};
use crate::client::target::{self, Place, Target};
use crate::client::{Client, Patience, Transport};
use crate::config::Dirs;
use crate::error::{Error, Result};
use crate::server::log::Log;
use crate::server::{Changes, ToolFilter};
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};

/// The pause after a second failure in a row. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A child that has run this long, or has answered a call, did start well.
const SETTLED: Duration = Duration::from_secs(10);

/// What all children share.
pub struct Hub {
    pub log: Log,
    pub changes: Changes,
    /// The broker's own `--allow-tools` and `--deny-tools`.
    pub filter: ToolFilter,
    pub dirs: Dirs,
    /// The client on standard input can be asked for a model's answer.
    pub client_samples: AtomicBool,
}

pub struct Child {
    pub target: Target,
    hub: Arc<Hub>,
    cache: Option<Cache>,
    state: Mutex<State>,
    changed: Condvar,
    /// Held while the child starts or stops. It holds a guest's connection until that is taken up.
    transition: Mutex<Option<Box<dyn Transport>>>,
    guarded: Mutex<Option<Guarded>>,
    subscriptions: Subscriptions,
    /// Set once the child is no longer wanted.
    retired: Cancel,
}

#[derive(Default)]
struct State {
    /// The latest one, which may have ended.
    connection: Option<Arc<Connection>>,
    /// Counts attempts to connect.
    serial: u64,
    failure: Option<Failure>,
    slots: [Slot; Kind::ALL.len()],
    /// The resources that its results have linked to. The oldest come first.
    links: VecDeque<String>,
}

impl State {
    fn live(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref().filter(|connection| connection.is_live())
    }
}

struct Failure {
    cause: Error,
    at: Instant,
    in_a_row: u32,
}

impl Failure {
    fn next_attempt(&self) -> Instant {
        let doublings = self.in_a_row.checked_sub(2);
        self.at + doublings.map_or(Duration::ZERO, |count| LONGEST_PAUSE.min(FIRST_PAUSE * (1 << count.min(8))))
    }
}

impl Child {
    /// Starts nothing.
    pub fn new(target: Target, hub: &Arc<Hub>) -> Arc<Self> {
        let cache = if let Place::Process(launch) = &target.place { Some(Cache::of(launch, &hub.dirs)) } else { None };
        Arc::new(Self {
            target,
            hub: hub.clone(),
            cache,
            state: Mutex::default(),
            changed: Condvar::new(),
            transition: Mutex::default(),
            guarded: Mutex::default(),
            subscriptions: Subscriptions::default(),
            retired: Cancel::default(),
        })
    }

    pub fn prefix(&self) -> &str {
        &self.target.prefix
    }

    pub fn start_if_eager(self: &Arc<Self>) {
        if self.target.is_eager {
            self.request(Kind::Tools, Need::Current);
        }
    }

    /// Whether it is reached by HTTP.
    pub fn is_remote(&self) -> bool {
        matches!(self.target.place, Place::Http(_))
    }

    /// Whether a log line or question that arrives with a call on `connection` must be meant for its caller.
    pub fn tells_callers_apart(&self, connection: &Connection) -> bool {
        self.is_remote() || connection.serves_one_client()
    }

    /// Whether the server has ended the HTTP session of `connection`. It is still there to give another.
    pub fn has_lost_session(&self, connection: &Connection) -> bool {
        self.is_remote() && connection.client.transport().is_closed()
    }

    /// Gives a guest the connection that `open` makes for an observer.
    pub fn adopt<T>(
        self: &Arc<Self>,
        open: impl FnOnce(Arc<dyn Observer>) -> Result<(Box<dyn Transport>, T)>,
    ) -> Result<T> {
        let mut waiting = lock(&self.transition);
        let (transport, rest) = open(Arc::new(Watcher { child: Arc::downgrade(self), serial: 1 }))?;
        *waiting = Some(transport);
        Ok(rest)
    }

    /// What the running child says about itself.
    pub fn instructions(&self) -> Option<String> {
        lock(&self.state).connection.as_ref()?.client.about["instructions"].as_str().map(Into::into)
    }

    /// The connection, which is made if need be. It may take as long as the child's timeout.
    fn connect(self: &Arc<Self>) -> Result<Arc<Connection>> {
        let asked = Instant::now();
        let mut guest = lock(&self.transition);
        let mut state = lock(&self.state);
        if let Some(connection) = state.live() {
            return Ok(connection.clone());
        }
        match &state.failure {
            _ if self.retired.is_cancelled() => bail!("the server was removed"),
            Some(failure) if failure.at > asked => return Err(failure.cause.clone()),
            Some(failure) if failure.next_attempt() > Instant::now() => {
                let wait = failure.next_attempt().saturating_duration_since(Instant::now()).as_secs() + 1;
                bail!("{}. It has failed {} times in a row; try again in {wait} s", failure.cause, failure.in_a_row);
            }
            _ => state.serial += 1,
        }
        let (serial, ended) = (state.serial, state.connection.take());
        drop(state);
        ended.inspect(|connection| connection.close(GRACE));
        let client = self.shake_hands(serial, guest.take()).inspect_err(|cause| self.fail(cause, false))?;
        let connection = Arc::new(Connection::new(client, serial));
        lock(&self.state).connection = Some(connection.clone());
        self.hub.log.activity(format_args!(
            "{}: connected, revision {}",
            self.prefix(),
            connection.client.revision_name()
        ));
        if connection.client.transport().is_closed() {
            self.lose(serial, &error!("the server ended right after its start"));
        }
        self.follow(&connection);
        if let Some(limit) = self.target.idle_limit {
            let connection = connection.clone();
            self.in_background("idle", move |child| child.stop_when_idle(&connection, limit));
        }
        Ok(connection)
    }

    fn shake_hands(self: &Arc<Self>, serial: u64, guest: Option<Box<dyn Transport>>) -> Result<Client> {
        let mut capabilities = target::broker_capabilities();
        // A 2025 child hears this once, for all callers. Roots are never offered: some servers let them replace
        // the directories that their owner gave.
        if self.hub.client_samples.load(Ordering::Relaxed) {
            capabilities["sampling"] = json!({});
        }
        let (guest, watcher) = (Mutex::new(guest), Arc::new(Watcher { child: Arc::downgrade(self), serial }));
        let open = || lock(&guest).take().map_or_else(|| self.target.open(watcher.clone()), Ok);
        Client::connect_as(&open, capabilities, Patience { deadline: None, cancel: &self.retired })
    }

    fn lose(&self, serial: u64, cause: &Error) {
        let connection = lock(&self.state).connection.clone().filter(|connection| connection.serial == serial);
        if let Some(connection) = connection.filter(|connection| connection.mark_as_over()) {
            self.fail(cause, connection.has_answered() || connection.age() > SETTLED);
        }
    }

    fn fail(&self, cause: &Error, had_started_well: bool) {
        if self.retired.is_cancelled() {
            return;
        }
        if self.target.is_required {
            self.hub.log.warn(format_args!("{}: required child failed: {cause}", self.prefix()));
            // Their keepers end the other children.
            process::exit(1);
        }
        self.hub.log.warn(format_args!("{}: {cause}", self.prefix()));
        let mut state = lock(&self.state);
        let earlier = state.failure.take().filter(|_| !had_started_well).map_or(0, |failure| failure.in_a_row);
        state.failure = Some(Failure { cause: cause.clone(), at: Instant::now(), in_a_row: earlier.saturating_add(1) });
        self.changed.notify_all();
    }

    /// Ends the child for good, and waits for that.
    pub fn retire(&self) {
        self.retired.cancel();
        let _no_start_is_under_way = lock(&self.transition);
        let connection = lock(&self.state).connection.take();
        connection.inspect(|connection| connection.close(GRACE));
        self.changed.notify_all();
    }

    /// Ends `connection` if no call is using it and the child `agrees`. Meanwhile new calls wait.
    fn stop_if_unused(&self, connection: &Arc<Connection>, grace: Duration, agrees: impl FnOnce() -> bool) -> bool {
        let _transition = lock(&self.transition);
        let mut state = lock(&self.state);
        if state.live().is_none_or(|live| live.serial != connection.serial) || connection.unused_for().is_none() {
            return false;
        }
        state.connection = None;
        drop(state);
        let stops = agrees();
        if stops {
            connection.close(grace);
        } else {
            lock(&self.state).connection = Some(connection.clone());
        }
        stops
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State>, deadline: Instant) -> MutexGuard<'a, State> {
        let left = deadline.saturating_duration_since(Instant::now());
        self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Says whether a thread could be had.
    pub fn in_background(self: &Arc<Self>, name: &str, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> bool {
        let child = self.clone();
        threads::spawn(name, move || work(&child)).is_ok()
    }
}

/// Hears what one start of a child does outside calls.
struct Watcher {
    child: Weak<Child>,
    serial: u64,
}

impl Observer for Watcher {
    fn notified(&self, method: &str, params: &str) {
        let Some(child) = self.child.upgrade() else { return };
        match method {
            "anyevent-mcp/idle-exit" => child.hear_wish_to_leave(self.serial),
            _ => child.hear(method, params),
        }
    }

    fn remarked(&self, text: &str) {
        self.child.upgrade().inspect(|child| child.hub.log.warn(format_args!("{}: {text}", child.prefix())));
    }

    fn ended(&self, cause: &Error) {
        self.child.upgrade().inspect(|child| child.lose(self.serial, cause));
    }
}
