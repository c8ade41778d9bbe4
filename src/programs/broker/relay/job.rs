//! A request on its way to a child.
//!
//! Invariant: a member that the broker has read or set reaches the child in one spelling only.

use std::sync::Arc;
use std::time::Duration;

use crate::programs::broker::child::Child;
use crate::programs::broker::members::Members;

/// The members that the broker reads or sets. Some servers would take another letter case for the same.
const KNOWN_MEMBERS: [&str; 7] = ["name", "arguments", "uri", "ref", "_meta", "requestState", "inputResponses"];

/// A request in the child's own names.
pub struct Job {
    pub child: Arc<Child>,
    pub method: &'static str,
    /// The tool, prompt or resource.
    pub name: String,
    /// The parameters that stay the same in every round, as a JSON object.
    pub params: String,
    /// The caller's `_meta`, as it was written.
    pub meta: Option<String>,
    /// How long it may take in all.
    pub limit: Option<Duration>,
    /// The caller named the resource with the child's prefix.
    pub is_qualified: bool,
}

impl Job {
    pub fn new(child: &Arc<Child>, method: &'static str, name: &str, mut params: Members) -> Self {
        let meta = params.take("_meta").map(Into::into);
        // Some letters outside ASCII, such as the long s, have their capital in it.
        let is_look_alike = |key: &str| {
            !KNOWN_MEMBERS.contains(&key)
                && KNOWN_MEMBERS.iter().any(|known| key.to_uppercase().eq_ignore_ascii_case(known))
        };
        // We offer no tasks, so a request for one is served as a plain request.
        params.retain(|key| !is_look_alike(key) && !matches!(key, "requestState" | "inputResponses" | "task"));
        Self {
            child: child.clone(),
            method,
            name: name.into(),
            params: params.to_json(),
            meta,
            limit: None,
            is_qualified: false,
        }
    }
}
