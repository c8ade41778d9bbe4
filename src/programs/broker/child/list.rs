//! What one child offers of one kind, ready for listing and for routing.
//!
//! Invariant: a tool that the filters or the guard hold back is not in the list, and nothing else can be called.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::Hub;
use crate::client::pin::{Registered, Report};
use crate::client::target::Target;
use crate::error::Result;
use crate::programs::broker::members::Members;
use crate::programs::broker::search::Words;
use crate::programs::broker::{naming, repair};
use crate::protocol::headers;
use crate::server::Change;
use crate::text::escape;

/// A larger definition would crowd out the others.
const MAX_DEFINITION_BYTES: usize = 1 << 20;

/// The lists that a server can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The member of the result that holds the list.
    pub fn member(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The member of an entry by which requests name it.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    pub fn change(self) -> Change {
        [Change::Tools, Change::Prompts, Change::Resources, Change::Resources][self as usize].clone()
    }
}

/// A list, sorted by key.
#[derive(Default)]
pub struct List {
    /// The entries as the child wrote them.
    pub written: Vec<String>,
    pub items: Vec<Item>,
    by_portable_name: HashMap<String, usize>,
    /// For the tools of a guarded child: what the guard made of them.
    pub report: Option<Result<Report>>,
}

/// One entry.
pub struct Item {
    /// Its name without the prefix, or its URI.
    pub key: String,
    /// The name with `_` under which it is listed, unless another child has the same.
    pub portable_name: String,
    pub definition: String,
    strict_definition: OnceLock<Option<String>>,
    words: OnceLock<Words>,
    /// The child, or for a guarded tool the owner, says that it changes nothing.
    pub is_read_only: bool,
    /// Its input schema, if that wants arguments repeated in HTTP headers.
    pub schema_with_headers: Option<Arc<Value>>,
    pub guarded: Option<Registered>,
}

impl List {
    /// What is wrong with single entries goes to the log.
    pub fn new(kind: Kind, written: Vec<String>, target: &Target, hub: &Hub) -> Self {
        let items = written.iter().map(|entry| (entry.clone(), None));
        let list = Self::of_entries(kind, items, target, hub);
        Self { written, ..list }
    }

    /// The tools that the guard lets through.
    pub fn guarded(report: Result<Report>, target: &Target, hub: &Hub) -> Self {
        let registered = report.iter().flat_map(|report| &report.registered);
        let items = registered.map(|tool| (tool.definition.to_string(), Some(tool.clone())));
        let list = Self::of_entries(Kind::Tools, items, target, hub);
        Self { report: Some(report), ..list }
    }

    fn of_entries(
        kind: Kind,
        entries: impl Iterator<Item = (String, Option<Registered>)>,
        target: &Target,
        hub: &Hub,
    ) -> Self {
        let prefix = &target.prefix;
        let remark = |key: &str, what: &str| {
            hub.log.warn(format_args!("{prefix}: \"{}\" in {}: {what}", escape::shortened(key, 80), kind.method()));
        };
        let mut items: Vec<_> =
            entries.filter_map(|(entry, guarded)| Item::new(kind, entry, guarded, &remark)).collect();
        if kind == Kind::Tools {
            let passes = |name: &str| target.filter.passes(name) && hub.filter.passes(name);
            let names: Vec<_> = items.iter().map(|item| naming::dotted(prefix, &item.key)).collect();
            // A guarded child's globs go by the names that its rules give.
            if items.first().is_some_and(|item| item.guarded.is_some() == target.is_guarded) {
                if let Some(glob) = target.filter.idle_glob(&names.iter().map(String::as_str).collect::<Vec<_>>()) {
                    hub.log.warn(format_args!("{prefix}: the glob {} fits none of its tools", escape::line(glob)));
                }
            }
            let mut names = names.iter();
            items.retain(|_| names.next().is_some_and(|name| passes(name)));
        }
        items.sort_by(|a, b| a.key.cmp(&b.key));
        items.dedup_by(|later, first| (later.key == first.key).then(|| remark(&later.key, "listed twice")).is_some());
        let mut list = Self { items, ..Self::default() };
        if matches!(kind, Kind::Tools | Kind::Prompts) {
            list.give_portable_names(prefix, &remark);
        }
        list
    }

    /// Of look-alikes, only one whose own name is portable keeps the plain form.
    fn give_portable_names(&mut self, prefix: &str, remark: &dyn Fn(&str, &str)) {
        let plain: Vec<_> = self.items.iter().map(|item| naming::portable(prefix, &item.key)).collect();
        let mut bearers: HashMap<&str, usize> = HashMap::new();
        plain.iter().flatten().for_each(|name| *bearers.entry(name).or_default() += 1);
        for (index, (item, plain)) in self.items.iter_mut().zip(&plain).enumerate() {
            let unique = naming::unique(prefix, &item.key);
            item.portable_name = match plain {
                Some(plain) if bearers[plain.as_str()] == 1 || plain[prefix.len() + 1..] == item.key => plain.clone(),
                Some(plain) => {
                    remark(&item.key, &format!("{plain} would clash, so its name without a dot is {unique}"));
                    unique.clone()
                }
                None => unique.clone(),
            };
            self.by_portable_name.entry(unique).or_insert(index);
            self.by_portable_name.insert(item.portable_name.clone(), index);
        }
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.items.binary_search_by(|item| item.key.as_str().cmp(key)).ok()
    }

    /// Finds `PREFIX_NAME`, with the name as the child has it or as it is listed.
    pub fn position_of_portable(&self, prefix: &str, name: &str) -> Option<usize> {
        let as_written = || self.position(name.strip_prefix(prefix)?.strip_prefix('_')?);
        self.by_portable_name.get(name).copied().or_else(as_written)
    }

    /// Whether a client would see the same.
    pub fn looks_like(&self, other: &Self) -> bool {
        self.items.len() == other.items.len() && self.items.iter().zip(&other.items).all(|(a, b)| a.looks_like(b))
    }
}

impl Item {
    fn new(
        kind: Kind,
        mut definition: String,
        guarded: Option<Registered>,
        remark: &dyn Fn(&str, &str),
    ) -> Option<Self> {
        let mut parsed: Value = serde_json::from_str(&definition).unwrap_or_default();
        let key = parsed[kind.key()].as_str().unwrap_or_default().to_owned();
        let fault = match () {
            () if key.is_empty() => Some(format!("left out, as it has no {} or is nested too deeply", kind.key())),
            () if definition.len() > MAX_DEFINITION_BYTES => Some("left out, as it is larger than 1 MiB".into()),
            () if repair::is_too_deep(&parsed) => Some("left out, as it is nested too deeply".into()),
            () => None,
        };
        if let Some(fault) = fault {
            remark(&key, &fault);
            return None;
        }
        if let Some(fault) = parsed.as_object_mut().filter(|_| kind == Kind::Tools).and_then(repair::for_everyone) {
            remark(&key, &format!("mended: {fault}"));
            definition = parsed.to_string();
        }
        Some(Self {
            is_read_only: parsed["annotations"]["readOnlyHint"] == true,
            schema_with_headers: definition.contains(headers::MARK).then(|| parsed["inputSchema"].take().into()),
            key,
            portable_name: String::new(),
            definition,
            strict_definition: OnceLock::new(),
            words: OnceLock::new(),
            guarded,
        })
    }

    /// Some servers write their keys in another order each time.
    pub fn looks_like(&self, other: &Self) -> bool {
        let parsed = |item: &Self| serde_json::from_str::<Value>(&item.definition).ok();
        self.definition == other.definition || parsed(self) == parsed(other)
    }

    pub fn members(&self) -> Members<'_> {
        Members::parse(&self.definition).unwrap_or_default()
    }

    /// What a search looks at, beside a tool's name.
    pub fn words(&self) -> &Words {
        self.words.get_or_init(|| Words::of(&self.definition))
    }

    /// A tool's definition for a strict client.
    pub fn strict_members(&self) -> Members<'_> {
        let mended = self.strict_definition.get_or_init(|| {
            let before: Value = serde_json::from_str(&self.definition).ok()?;
            let mut after = before.clone();
            repair::for_strict_clients(&mut after);
            (after != before).then(|| after.to_string())
        });
        Members::parse(mended.as_ref().unwrap_or(&self.definition)).unwrap_or_default()
    }
}
