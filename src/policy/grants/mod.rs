//! A set of sandbox privileges.

mod hosts;

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub use hosts::Hosts;

/// The grant that implies every `network:HOST`.
const NETWORK: &str = "network";

/// Grant names, sorted. It displays as in a rule file: joined by commas.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grants(BTreeSet<String>);

impl Grants {
    /// Whether `name` is in the set. What it implies is not, unless this is a closure.
    /// Hosts cannot be listed in a closure, so they count as in it if a wider grant is.
    pub fn contains(&self, name: &str) -> bool {
        let is_covered = |asked: Hosts| self.0.contains(NETWORK) || self.hosts().any(|own| own.covers(&asked));
        self.0.contains(name) || hosts_of(name).is_some_and(is_covered)
    }

    /// What its `network:HOST` grants name.
    pub fn hosts(&self) -> impl Iterator<Item = Hosts> {
        self.iter().filter_map(hosts_of)
    }

    /// Whether a denial of these grants applies to a request with this closure.
    /// Any part of a denied network counts, or a denial could be passed by asking for one host or port of it.
    pub fn denies(&self, closure: &Self) -> bool {
        self.iter().all(|grant| {
            closure.contains(grant)
                || closure
                    .hosts()
                    .any(|asked| grant == NETWORK || hosts_of(grant).is_some_and(|it| it.overlaps(&asked)))
        })
    }

    /// Whether a denial of these grants applies wherever a denial of `other` does.
    pub fn denies_all_of(&self, other: &Self) -> bool {
        self.iter().all(|grant| other.iter().any(|theirs| Self::from([grant]).contains(theirs)))
    }

    /// Whether every grant here is in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|grant| other.contains(grant))
    }

    /// Whether there are no grants.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a grant, and says whether it is new.
    pub fn insert(&mut self, name: &str) -> bool {
        !self.0.contains(name) && self.0.insert(name.into())
    }

    /// The names, sorted.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

fn hosts_of(grant: &str) -> Option<Hosts> {
    Hosts::of_grant(grant)?.ok()
}

impl<S: Into<String>> FromIterator<S> for Grants {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl<const N: usize> From<[&str; N]> for Grants {
    fn from(names: [&str; N]) -> Self {
        names.into_iter().collect()
    }
}

impl Display for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().collect::<Vec<_>>().join(","))
    }
}
