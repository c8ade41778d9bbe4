//! The proof that a request was allowed.
//!
//! Invariant: only this crate makes one, after the rules or a person have decided.

use std::path::PathBuf;

use super::Grants;

/// What `path` denials keep from a call that is otherwise allowed. Each path is resolved and covers its subtree.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Restrictions {
    /// Denied for `read`, and so out of sight for every action.
    pub hidden: Vec<PathBuf>,
    /// Denied for this call's action.
    pub denied: Vec<PathBuf>,
}

/// Leave to have an effect, within these grants.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "an effect needs its permit"]
pub struct Permit {
    grants: Grants,
    restrictions: Restrictions,
}

impl Permit {
    /// `grants` must be a closure.
    pub(crate) fn new(grants: Grants, restrictions: Restrictions) -> Self {
        Self { grants, restrictions }
    }

    /// The requested grants and all that they imply.
    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    /// Subtrees that the call may not see.
    pub fn hidden_paths(&self) -> &[PathBuf] {
        &self.restrictions.hidden
    }

    /// Subtrees on which the call's action is denied.
    pub fn denied_paths(&self) -> &[PathBuf] {
        &self.restrictions.denied
    }
}
