//! The table of children, and the questions that concern all of them.
//!
//! Invariant: children are asked at the same time and under one deadline, and a name is looked up, never guessed.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::child::{Child, Hub, Kind, Lease, List, Need, Ticket};
use super::naming;
use crate::client::target::Target;
use crate::error::{Context, Error, Result};
use crate::server::Call;
use crate::sys::{lock, threads};
use crate::text::{escape, names};

/// How long a list waits for a child whose earlier list will do.
const SHORT_WAIT: Duration = Duration::from_millis(800);
const MAX_CHILDREN: usize = 1000;

pub struct Children {
    pub hub: Arc<Hub>,
    table: Mutex<BTreeMap<String, Arc<Child>>>,
    /// Why a child of the `--children` file is not in the table, or not as the file has it.
    pub held_back: Mutex<BTreeMap<String, String>>,
    list_wait: Duration,
}

/// What a called name leads to.
pub struct Found {
    pub child: Arc<Child>,
    pub lease: Lease,
    pub list: Arc<List>,
    /// Its place in the list, or else the name that is not there, without the prefix.
    pub place: Result<usize, String>,
}

impl Children {
    pub fn new(hub: Hub, targets: Vec<Target>, list_wait: Duration) -> Self {
        let hub = Arc::new(hub);
        let table = targets.into_iter().map(|target| (target.prefix.clone(), Child::new(target, &hub))).collect();
        Self { hub, table: Mutex::new(table), held_back: Mutex::default(), list_wait }
    }

    /// By prefix.
    pub fn all(&self) -> Vec<Arc<Child>> {
        lock(&self.table).values().cloned().collect()
    }

    pub fn listed(&self) -> Vec<Arc<Child>> {
        self.all().into_iter().filter(|child| !child.target.is_hidden).collect()
    }

    pub fn exactly(&self, prefix: &str) -> Option<Arc<Child>> {
        lock(&self.table).get(prefix).cloned()
    }

    fn loosely(&self, typed: &str) -> Option<Arc<Child>> {
        let table = lock(&self.table);
        let mut similar = table.values().filter(|child| naming::is_loosely(typed, child.prefix()));
        table.get(typed).or_else(|| similar.next().filter(|_| similar.next().is_none())).cloned()
    }

    pub fn named(&self, prefix: &str) -> Result<Arc<Child>> {
        self.loosely(prefix).ok_or_else(|| self.unknown(prefix))
    }

    fn unknown(&self, prefix: &str) -> Error {
        if let Some(why) = lock(&self.held_back).get(prefix) {
            return error!("{prefix}: {why}");
        }
        let hint = names::suggest(prefix, lock(&self.table).keys().map(String::as_str));
        error!("Unknown broker \"{}\"; {hint}", escape::shortened(prefix, 80))
    }

    /// Adds a child, unless its prefix is taken.
    pub fn add(&self, child: &Arc<Child>) -> Result<()> {
        let mut table = lock(&self.table);
        let is_full = table.len() >= MAX_CHILDREN;
        match table.entry(child.prefix().into()) {
            Entry::Occupied(_) => bail!("the prefix {} is taken", child.prefix()),
            Entry::Vacant(_) if is_full => bail!("the broker has {MAX_CHILDREN} children already"),
            Entry::Vacant(place) => drop(place.insert(child.clone())),
        }
        Ok(())
    }

    /// Takes a child out and ends it.
    pub fn remove(&self, child: &Arc<Child>) {
        lock(&self.table).retain(|_, other| !Arc::ptr_eq(other, child));
        self.announce_all();
        child.retire();
    }

    pub fn announce_all(&self) {
        [Kind::Tools, Kind::Prompts, Kind::Resources].iter().for_each(|kind| self.hub.changes.announce(&kind.change()));
    }

    pub fn stop_all(&self) {
        let children = self.all();
        // A child that gets no thread is left to its keeper.
        thread::scope(|scope| {
            children.iter().for_each(|child| drop(threads::spawn_in(scope, "retire", || child.retire())))
        });
    }

    /// Each child's list, or why it gave none in time.
    pub fn gather(
        &self,
        children: Vec<Arc<Child>>,
        kind: Kind,
        need: Need,
        call: &Call,
    ) -> Vec<(Arc<Child>, Result<Arc<List>>)> {
        let soon = Instant::now() + SHORT_WAIT.min(self.list_wait);
        let tickets: Vec<_> = children.iter().map(|child| child.request(kind, need)).collect();
        let collect = |(child, ticket): (Arc<Child>, Ticket)| {
            // A child that hangs delays the lists of its first seconds, and not each one after.
            let deadline = match need {
                Need::Known if ticket.has_fallback => soon.min(ticket.since + SHORT_WAIT),
                Need::Known => ticket.since + self.list_wait,
                Need::Current => soon.max(ticket.since + self.list_wait),
            };
            let list = child.collect(ticket, deadline.min(call.deadline()), call.cancel());
            (child, list)
        };
        children.into_iter().zip(tickets).map(collect).collect()
    }

    /// The lists of those children that have, or once had, one.
    pub fn known(&self, children: Vec<Arc<Child>>, kind: Kind, call: &Call) -> Vec<(Arc<Child>, Arc<List>)> {
        let gathered = self.gather(children, kind, Need::Known, call).into_iter();
        gathered.filter_map(|(child, list)| Some((child.clone(), list.ok().or_else(|| child.known(kind))?))).collect()
    }

    /// The children of whose tools or prompts `called` can be one, each with the way to look it up.
    pub fn candidates(&self, called: &str) -> Vec<(Arc<Child>, Lookup)> {
        if let Some((child, key)) = called.split_once('.').and_then(|(prefix, key)| Some((self.loosely(prefix)?, key)))
        {
            return vec![(child, Lookup::Key(key.into()))];
        }
        let table = lock(&self.table);
        table
            .values()
            .filter_map(|child| Some((child.clone(), Lookup::Portable(naming::below(child.prefix(), called)?))))
            .collect()
    }

    /// Finds a tool or prompt in the list of the running child.
    pub fn find(&self, kind: Kind, called: &str, call: &Call) -> Result<Found> {
        let mut candidates = self.candidates(called);
        if candidates.len() > 1 {
            candidates = self.narrow(candidates, kind, called, call)?;
        }
        let Some((child, lookup)) = candidates.pop() else {
            let prefix = called.split_once('.').or(called.split_once('_')).map_or(called, |(prefix, _)| prefix);
            return Err(self.unknown(prefix));
        };
        let ready = |need| child.ready(kind, need, call).context(|| child.prefix());
        let (mut lease, mut list) = ready(Need::Known)?;
        if lookup.position(&child, &list).is_none() {
            (lease, list) = ready(Need::Current)?;
        }
        let place = lookup.position(&child, &list).ok_or_else(|| lookup.key(&child).into());
        Ok(Found { child, lease, list, place })
    }

    /// Keeps the child that has the name, or else all.
    fn narrow(
        &self,
        candidates: Vec<(Arc<Child>, Lookup)>,
        kind: Kind,
        called: &str,
        call: &Call,
    ) -> Result<Vec<(Arc<Child>, Lookup)>> {
        let lists = self.known(candidates.iter().map(|(child, _)| child.clone()).collect(), kind, call);
        let has_it = |(child, lookup): &(Arc<Child>, Lookup)| {
            lists.iter().any(|(other, list)| Arc::ptr_eq(other, child) && lookup.position(child, list).is_some())
        };
        let (mut owners, others): (Vec<_>, Vec<_>) = candidates.into_iter().partition(has_it);
        if owners.iter().any(|(child, _)| called.starts_with(child.prefix())) {
            owners.retain(|(child, _)| called.starts_with(child.prefix()));
        }
        if owners.len() > 1 {
            let meant: Vec<_> =
                owners.iter().map(|(child, lookup)| naming::dotted(child.prefix(), lookup.key(child))).collect();
            bail!("{} is ambiguous; call {}", escape::shortened(called, 80), escape::line(&meant.join(" or ")));
        }
        Ok(if owners.is_empty() { others } else { owners })
    }
}

/// A called name, as one child's list knows it.
pub enum Lookup {
    Key(String),
    Portable(String),
}

impl Lookup {
    pub fn position(&self, child: &Child, list: &List) -> Option<usize> {
        match self {
            Self::Key(key) => list.position(key),
            Self::Portable(name) => list.position_of_portable(child.prefix(), name),
        }
    }

    fn key(&self, child: &Child) -> &str {
        match self {
            Self::Key(key) => key,
            Self::Portable(name) => name.get(child.prefix().len() + 1..).unwrap_or_default(),
        }
    }
}
