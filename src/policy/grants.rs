//! A set of sandbox privileges.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Grant names, sorted. It displays as in a rule file: joined by commas.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grants(BTreeSet<String>);

impl Grants {
    /// Whether `name` is in the set. What it implies is not, unless this is a closure.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Whether every grant here is in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    /// Whether there are no grants.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a grant, and says whether it is new.
    pub fn insert(&mut self, name: &str) -> bool {
        !self.contains(name) && self.0.insert(name.into())
    }

    /// The names, sorted.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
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
