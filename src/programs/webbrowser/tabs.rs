//! What is known of each tab beyond one connection: its revision, its origin and the controls that were read.
//!
//! Invariant: a tab is exposed only at the origin where it was last allowed, whatever its userscript does.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Position, Url};

use crate::config::Settings;
use crate::error::Result;
use crate::peers::{Kind, MAX_PEERS, Peer, Peers};
use crate::sys::lock;
use crate::text::budget::Budget;

/// How many tabs are remembered. Beyond that, the one that has been away longest is forgotten.
const MAX_RECORDS: usize = 4 * MAX_PEERS;

/// How many controls of one document are remembered. Beyond that, the earlier ones must be read again.
const MAX_CONTROLS: usize = 50_000;

const MAX_URL_BYTES: usize = 2048;
const MAX_TITLE_BYTES: usize = 256;

const KIND: Kind = Kind {
    noun: "tab",
    how_to_connect: "it may be loading, closed or at another origin. Call tabs; if it stays away, ask the user to \
                     choose \"Allow MCP access to this tab\" in the userscript's menu",
    newcomer_wins: true,
};

/// One connection of a tab.
pub type Tab = Peer<Document>;

/// The document that a connection speaks for.
pub struct Document {
    /// The minor version of its userscript's protocol.
    pub minor: u64,
    pub origin: String,
    pub place: Mutex<Place>,
    /// Set on arrival. It outlasts the tab's record, which the next document takes before this one is unlisted.
    pub revision: OnceLock<u64>,
}

/// What a document reports about itself.
#[derive(Clone, Deserialize)]
pub struct Place {
    pub url: String,
    #[serde(default)]
    pub title: String,
}

impl Place {
    /// A report without credentials and of bounded size, and the origin that follows from it.
    pub fn checked(self) -> Result<(Self, String), String> {
        let mut url = Url::parse(&self.url).map_err(|cause| format!("the page's URL is invalid: {cause}"))?;
        let _ = (url.set_username(""), url.set_password(None));
        let cut = |text: &str, bytes| Budget::of_content(bytes).take_start(text).to_owned();
        let origin = match url.origin() {
            origin if origin.is_tuple() => origin.ascii_serialization(),
            // Such a page has an origin of its own, so no two may share a name.
            _ => cut(&url[..Position::AfterPath], MAX_URL_BYTES),
        };
        Ok((Self { url: cut(url.as_str(), MAX_URL_BYTES), title: cut(&self.title, MAX_TITLE_BYTES) }, origin))
    }
}

/// A link or control as a caller was told of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Control {
    pub number: u32,
    pub role: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub href: Option<String>,
}

/// All tabs.
pub struct Tabs {
    pub peers: Peers<Document>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    records: HashMap<String, Record>,
    marked: Option<String>,
    last_allowed: Option<String>,
}

struct Record {
    instance: String,
    origin: String,
    revision: u64,
    is_exposed: bool,
    arrived: Instant,
    controls: HashMap<u32, Control>,
    /// Later documents count on from here, so that an old number never means a new control.
    highest_number: u32,
}

impl Book {
    /// The record of `tab`, unless a later document has taken it.
    fn of(&mut self, tab: &Tab) -> Option<&mut Record> {
        let is_its_own = |record: &&mut Record| record.instance == tab.instance && record.origin == tab.state.origin;
        self.records.get_mut(&tab.name).filter(is_its_own)
    }
}

impl Tabs {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { peers: Peers::new(KIND, settings)?, book: Mutex::default() })
    }

    /// Takes note of a hello, and returns the tab's revision.
    pub fn arrive(&self, tab: &Tab) -> u64 {
        let mut book = lock(&self.book);
        if book.records.len() >= MAX_RECORDS && !book.records.contains_key(&tab.name) {
            let away = book.records.iter().filter(|(target, _)| self.peers.find(target).is_none());
            let oldest = away.min_by_key(|(_, record)| record.arrived).map(|(target, _)| target.clone());
            oldest.and_then(|target| book.records.remove(&target));
        }
        if let Some(record) = book.of(tab) {
            record.arrived = Instant::now();
            return *tab.state.revision.get_or_init(|| record.revision);
        }
        let earlier = book.records.get(&tab.name);
        let revision = earlier.map_or(1, |earlier| earlier.revision + 1);
        let record = Record {
            instance: tab.instance.clone(),
            origin: tab.state.origin.clone(),
            revision,
            is_exposed: earlier.is_none_or(|earlier| earlier.is_exposed && earlier.origin == tab.state.origin),
            arrived: Instant::now(),
            controls: HashMap::new(),
            highest_number: earlier.map_or(0, |earlier| earlier.highest_number),
        };
        book.records.insert(tab.name.clone(), record);
        *tab.state.revision.get_or_init(|| revision)
    }

    /// The user has just allowed this tab, where it is now.
    pub fn allow(&self, tab: &Tab) {
        let mut book = lock(&self.book);
        if let Some(record) = book.of(tab) {
            record.is_exposed = true;
            book.last_allowed = Some(tab.name.clone());
        }
    }

    /// The user has withdrawn this tab.
    pub fn forget(&self, target: &str) {
        let book = &mut *lock(&self.book);
        book.records.remove(target);
        for flag in [&mut book.marked, &mut book.last_allowed] {
            flag.take_if(|flagged| flagged == target);
        }
    }

    /// Sets or clears the mark, and tells the tabs that it concerns.
    pub fn mark(&self, tab: &Tab, is_marked: bool) {
        let mut book = lock(&self.book);
        let before = book.marked.take_if(|marked| is_marked || *marked == tab.name);
        if let Some(other) = before.filter(|before| *before != tab.name).and_then(|before| self.peers.find(&before)) {
            other.state.knows_marks().then(|| other.send(&json!(["marked", false])));
        }
        if is_marked {
            book.marked = Some(tab.name.clone());
        }
        let _ = tab.send(&json!(["marked", is_marked]));
    }

    pub fn is_marked(&self, tab: &Tab) -> bool {
        lock(&self.book).marked.as_ref() == Some(&tab.name)
    }

    /// The revision of `tab`, if it is exposed.
    pub fn revision(&self, tab: &Tab) -> Option<u64> {
        let exposes = |record: &Record| record.is_exposed && record.origin == tab.state.origin;
        tab.state.revision.get().copied().filter(|_| lock(&self.book).records.get(&tab.name).is_some_and(exposes))
    }

    /// The exposed tab of this target, and its revision.
    pub fn get(&self, target: &str) -> Result<(Arc<Tab>, u64)> {
        let tab = self.peers.get(target)?;
        let Some(revision) = self.revision(&tab) else {
            bail!("this tab has moved to another origin; ask the user to allow it again in the userscript's menu")
        };
        Ok((tab, revision))
    }

    /// The entries of the tool `tabs`.
    pub fn list(&self) -> Vec<Value> {
        let entry = |tab: &Arc<Tab>| {
            let (revision, Place { url, title }) = (self.revision(tab)?, tab.state.place());
            let last_allowed = lock(&self.book).last_allowed.as_ref() == Some(&tab.name);
            Some(json!({
                "target": tab.name, "instance_id": tab.instance, "revision": revision, "url": url,
                "origin": tab.state.origin, "title": title, "last_allowed": last_allowed, "marked": self.is_marked(tab),
            }))
        };
        self.peers.all().iter().filter_map(entry).collect()
    }

    /// The lowest number that no control of this tab has had.
    pub fn unused_number(&self, tab: &Tab) -> u32 {
        lock(&self.book).of(tab).map_or(0, |record| record.highest_number).saturating_add(1)
    }

    /// Keeps the controls that a caller is about to be told of.
    pub fn remember(&self, tab: &Tab, controls: Vec<Control>) {
        let mut book = lock(&self.book);
        let Some(record) = book.of(tab) else { return };
        if record.controls.len() + controls.len() > MAX_CONTROLS {
            record.controls.clear();
        }
        for control in controls {
            record.highest_number = record.highest_number.max(control.number);
            record.controls.insert(control.number, control);
        }
    }

    /// The control with this number, as it was last read.
    pub fn control(&self, tab: &Tab, number: u64) -> Result<Control> {
        let known = lock(&self.book).of(tab).and_then(|record| record.controls.get(&number.try_into().ok()?).cloned());
        known.ok_or_else(|| error!("this page has no element {number}; call read-page, and use a number that it gives"))
    }
}

impl Document {
    pub fn place(&self) -> Place {
        lock(&self.place).clone()
    }

    /// Whether it has tab operations, which came with protocol 1.1.
    pub fn has_operations(&self) -> bool {
        self.minor >= 1
    }

    pub fn knows_marks(&self) -> bool {
        self.minor >= 2
    }

    /// Whether it reads pages, uses controls, and waits for `proceed` before any action.
    pub fn has_controls(&self) -> bool {
        self.minor >= 3
    }
}
