//! Keeps a child's lists current: asked for in the background, waited for under a deadline, and kept when it fails.
//!
//! Invariant: a call goes by a list that the running child gave. For a guarded child, no change has been announced
//! since that list was asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Child, Connection, Kind, Lease, List, State};
use crate::client::Patience;
use crate::client::pin::{Files, Report, Texts};
use crate::client::stdio::GRACE;
use crate::client::target::Place;
use crate::error::{Error, Result};
use crate::server::Call;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The pause between two lists that only the child's own announcements ask for.
const ANNOUNCEMENT_PAUSE: Duration = Duration::from_millis(200);

/// How fresh a list must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Any that there is no reason to doubt.
    Known,
    /// One that the child gives from now on.
    Current,
}

/// A list that was asked for.
#[derive(Clone, Copy)]
pub struct Ticket {
    kind: Kind,
    round: u64,
    /// When the child was asked what it is working on now.
    pub since: Instant,
    /// There is an earlier list to fall back on.
    pub has_fallback: bool,
}

#[derive(Default)]
pub(super) struct Slot {
    /// The last good one.
    list: Option<Arc<List>>,
    /// The serial of the connection that gave it.
    source: Option<u64>,
    has_read_cache: bool,
    /// It may be shown while the child is not running.
    is_recent: bool,
    /// The child has announced a change that `list` may lack.
    is_outdated: bool,
    /// A client went without this list, and must hear when it comes.
    was_missed: bool,
    /// A user waits for the next round, so it may start the child.
    is_wanted: bool,
    asked: u64,
    answered: u64,
    /// When the running round began, and when the last one ended.
    busy_since: Option<Instant>,
    last_end: Option<Instant>,
    /// Why the last round failed.
    error: Option<Error>,
}

impl Slot {
    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }
}

/// What the guard made of one list and one state of its files.
pub(super) struct Guarded {
    offered: Arc<List>,
    texts: Result<Texts>,
    allowed: Arc<List>,
}

impl Child {
    /// Has the list fetched, if `need` calls for that.
    pub fn request(self: &Arc<Self>, kind: Kind, need: Need) -> Ticket {
        let mut state = lock(&self.state);
        self.read_cache(&mut state, kind);
        let live = state.live().cloned();
        let slot = &mut state.slots[kind as usize];
        let is_good = match &live {
            Some(live) => slot.source == Some(live.serial) && !slot.is_outdated && self.announces(live, kind),
            None => slot.is_recent,
        };
        // Only pinned tools get past the guard.
        let is_withheld = self.target.is_guarded && kind != Kind::Tools;
        let round = match need {
            _ if is_withheld => 0,
            Need::Known if is_good => 0,
            Need::Known if slot.is_busy() && !slot.is_outdated => slot.asked,
            _ => self.begin_round(slot, kind, true),
        };
        Ticket { kind, round, since: slot.busy_since.unwrap_or_else(Instant::now), has_fallback: slot.list.is_some() }
    }

    /// Whether a change of this list would not go unnoticed. A stream over HTTP can break at any time.
    fn announces(&self, connection: &Connection, kind: Kind) -> bool {
        let capability = kind.capability();
        let has_promised = match connection.revision().is_stateless() {
            true => lock(&connection.acknowledged)[format!("{capability}ListChanged")] == true,
            false => connection.declares(&format!("/{capability}/listChanged")),
        };
        !self.is_remote() && (has_promised || !offers(connection, kind))
    }

    fn read_cache(&self, state: &mut State, kind: Kind) {
        let slot = &mut state.slots[kind as usize];
        if !std::mem::replace(&mut slot.has_read_cache, true) {
            if let Some((written, is_recent)) = self.cache.as_ref().and_then(|cache| cache.load(kind)) {
                (slot.list, slot.is_recent) =
                    (Some(List::new(kind, written, &self.target, &self.hub).into()), is_recent);
            }
        }
    }

    fn begin_round(self: &Arc<Self>, slot: &mut Slot, kind: Kind, is_wanted: bool) -> u64 {
        slot.asked += 1;
        slot.is_wanted |= is_wanted;
        if slot.is_busy() {
            self.changed.notify_all();
        } else if self.in_background("list", move |child| child.fetch_until_current(kind)) {
            slot.busy_since = Some(Instant::now());
        } else {
            (slot.answered, slot.error) = (slot.asked, Some(error!("cannot start a thread")));
        }
        slot.asked
    }

    /// The child says that a list has changed. One that nobody has asked for stays unread.
    pub(super) fn note_change(self: &Arc<Self>, kind: Kind) {
        let slot = &mut lock(&self.state).slots[kind as usize];
        if slot.asked > 0 || slot.list.is_some() {
            slot.is_outdated = true;
            self.begin_round(slot, kind, false);
        } else if !self.target.is_hidden && !self.target.is_guarded {
            self.hub.changes.announce(&kind.change());
        }
    }

    /// Fetches again each list that was shown or missed, since an announcement may have been lost.
    pub(super) fn recheck_idle_lists(self: &Arc<Self>) {
        for (slot, kind) in lock(&self.state).slots.iter_mut().zip(Kind::ALL) {
            if !slot.is_busy() && (slot.list.is_some() || slot.was_missed) {
                self.begin_round(slot, kind, false);
            }
        }
    }

    fn fetch_until_current(self: &Arc<Self>, kind: Kind) {
        let mut state = lock(&self.state);
        loop {
            let slot = &mut state.slots[kind as usize];
            if slot.answered == slot.asked {
                slot.busy_since = None;
                return;
            }
            let not_before = slot.last_end.filter(|_| !slot.is_wanted).map(|end| end + ANNOUNCEMENT_PAUSE);
            if let Some(time) = not_before.filter(|time| Instant::now() < *time) {
                state = self.wait(state, time);
                continue;
            }
            slot.busy_since = Some(Instant::now());
            let (round, may_start, known) = (slot.asked, std::mem::take(&mut slot.is_wanted), slot.list.clone());
            let (source, live) = (slot.source, state.live().cloned());
            drop(state);
            let fetch = |connection: &Arc<Connection>| {
                let is_first = source != Some(connection.serial);
                Ok((self.fetch(connection, kind, known.clone(), is_first)?, connection.serial))
            };
            let fetched = match live.map(|live| (fetch(&live), live)) {
                Some((Err(_), live)) if may_start && self.has_lost_session(&live) => None,
                None if !may_start => Some(Err(error!("the server has just ended; try again"))),
                tried => tried.map(|(fetched, _)| fetched),
            };
            let fetched = fetched.unwrap_or_else(|| fetch(&self.connect()?));
            state = lock(&self.state);
            let slot = &mut state.slots[kind as usize];
            (slot.answered, slot.last_end, slot.error) = (round, Some(Instant::now()), fetched.as_ref().err().cloned());
            let mut is_news = false;
            if let Ok((list, serial)) = fetched {
                is_news = slot.is_outdated
                    || known.map_or(slot.was_missed && !list.items.is_empty(), |known| !known.looks_like(&list));
                (slot.list, slot.source, slot.is_recent) = (Some(list), Some(serial), self.cache.is_some());
                slot.is_outdated &= slot.asked > round;
            }
            self.changed.notify_all();
            if is_news {
                drop(state);
                self.announce(kind);
                state = lock(&self.state);
            }
        }
    }

    fn announce(&self, kind: Kind) {
        if self.target.is_guarded {
            self.known(kind);
        }
        if !self.target.is_hidden {
            self.hub.changes.announce(&kind.change());
        }
    }

    fn fetch(
        &self,
        connection: &Arc<Connection>,
        kind: Kind,
        known: Option<Arc<List>>,
        is_first: bool,
    ) -> Result<Arc<List>> {
        let (began, patience) = (Instant::now(), Patience { deadline: None, cancel: &Cancel::default() });
        let written = match offers(connection, kind) {
            true => connection.client.list(kind.method(), kind.member(), patience),
            false => Ok(Vec::new()),
        };
        let written = written.inspect_err(|cause| {
            if connection.is_live() && !self.retired.is_cancelled() {
                self.hub.log.warn(format_args!("{}: {cause}", self.prefix()));
            }
            let hangs = kind == Kind::Tools && began.elapsed() >= self.target.timeout;
            if hangs
                && matches!(self.target.place, Place::Process(_))
                && self.stop_if_unused(connection, GRACE, || true)
            {
                self.fail(&error!("the server answered nothing any more, and was ended"), connection.has_answered());
            }
        })?;
        if is_first {
            // Or a slow start would use up the idle time before the call that asked for it.
            connection.restart_idle_clock();
        }
        let same = known.filter(|known| known.written == written);
        if let Some(cache) = self.cache.as_ref().filter(|_| is_first || same.is_none()) {
            cache.save(kind, &written);
        }
        Ok(same.unwrap_or_else(|| List::new(kind, written, &self.target, &self.hub).into()))
    }

    /// Waits for a list that was asked for. After an error, [`known`](Self::known) may still have one.
    pub fn collect(self: &Arc<Self>, ticket: Ticket, deadline: Instant, cancel: &Cancel) -> Result<Arc<List>> {
        if ticket.round > 0 {
            let child = self.clone();
            let _hook = cancel.on_cancel(move || {
                let _not_between_check_and_wait = lock(&child.state);
                child.changed.notify_all();
            });
            let (mut state, index) = (lock(&self.state), ticket.kind as usize);
            while state.slots[index].answered < ticket.round && Instant::now() < deadline && !cancel.is_cancelled() {
                state = self.wait(state, deadline);
            }
            let doing = if state.live().is_some() { "has not listed what it offers" } else { "is still starting" };
            let slot = &mut state.slots[index];
            let late = (slot.answered < ticket.round).then(|| {
                let seconds = slot.busy_since.map_or(0, |since| since.elapsed().as_secs());
                error!("the server {doing} after {seconds} s; try again later")
            });
            if let Some(cause) = late.or_else(|| slot.error.clone()) {
                slot.was_missed = true;
                return Err(cause);
            }
        }
        Ok(self.known(ticket.kind).unwrap_or_default())
    }

    /// The last good list, as far as the guard lets it through.
    pub fn known(&self, kind: Kind) -> Option<Arc<List>> {
        let offered = lock(&self.state).slots[kind as usize].list.clone()?;
        match self.target.is_guarded {
            true => (kind == Kind::Tools).then(|| self.guard(offered)),
            false => Some(offered),
        }
    }

    /// The files are read each time, so that the owner's change holds for the next call.
    fn guard(&self, offered: Arc<List>) -> Arc<List> {
        let (files, mut last) = (Files::of(&self.hub.dirs, self.prefix()), lock(&self.guarded));
        let texts = files.read();
        if let Some(same) = last.as_ref().filter(|last| Arc::ptr_eq(&last.offered, &offered) && last.texts == texts) {
            return same.allowed.clone();
        }
        let listed: Vec<Value> =
            offered.written.iter().map(|it| serde_json::from_str(it).unwrap_or_default()).collect();
        let report = texts.clone().and_then(|texts| Report::load(&files, &texts, &listed));
        let text = report.as_ref().map_or_else(|why| format!("no tool is registered: {why}"), ToString::to_string);
        text.lines().for_each(|line| self.hub.log.warn(format_args!("{}: guard: {line}", self.prefix())));
        let allowed = Arc::new(List::guarded(report, &self.target, &self.hub));
        let earlier = last.replace(Guarded { offered, texts, allowed: allowed.clone() });
        if earlier.is_some_and(|earlier| !earlier.allowed.looks_like(&allowed)) && !self.target.is_hidden {
            self.hub.changes.announce(&Kind::Tools.change());
        }
        allowed
    }

    /// The running child for one call, and the list that it gave. It is started if need be.
    pub fn ready(self: &Arc<Self>, kind: Kind, need: Need, call: &Call) -> Result<(Lease, Arc<List>)> {
        let lease = |must_be_current: bool| {
            let state = lock(&self.state);
            let (live, slot) = (state.live()?, &state.slots[kind as usize]);
            let is_good = slot.source == Some(live.serial) && !(must_be_current && slot.is_outdated);
            is_good.then(|| live.lease(call.session.serial))
        };
        let is_guarded = self.target.is_guarded;
        let need = if is_guarded && self.is_remote() { Need::Current } else { need };
        if let Some(lease) = (need == Need::Known).then(|| lease(is_guarded)).flatten() {
            return Ok((lease, self.known(kind).unwrap_or_default()));
        }
        let list = self.collect(self.request(kind, Need::Current), call.deadline(), call.cancel())?;
        let failure = || lock(&self.state).failure.as_ref().map(|failure| failure.cause.clone());
        Ok((
            lease(false).ok_or_else(|| failure().unwrap_or_else(|| error!("the server has just ended; try again")))?,
            list,
        ))
    }

    /// After a call has timed out: a child that cannot even list its tools is ended, so that it can start anew.
    pub fn check_pulse(self: &Arc<Self>) {
        self.begin_round(&mut lock(&self.state).slots[Kind::Tools as usize], Kind::Tools, false);
    }
}

/// Some servers with tools declare no capability at all.
fn offers(connection: &Connection, kind: Kind) -> bool {
    let declares = |kind: Kind| connection.declares(&format!("/{}", kind.capability()));
    declares(kind) || (kind == Kind::Tools && !Kind::ALL.into_iter().any(declares))
}
