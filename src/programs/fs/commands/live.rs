//! What a command's follower shares with the calls that report on it.

use super::capture::Capture;
use crate::sandbox::{Ending, Proxy};
use crate::sys::lock;
use serde_json::{Map, Value};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

/// What is known of a command. Its follower writes this, and calls read it.
pub struct Live {
    pub state: Mutex<State>,
    /// Signals the first unread output, and the end.
    pub changed: Condvar,
    pub proxy: Option<Arc<Proxy>>,
    /// The ID of its staged change.
    pub change: Option<String>,
    pub began: Instant,
}

/// The part of it that changes.
pub struct State {
    /// What no result has shown yet, of standard output and standard error.
    pub captures: [Capture; 2],
    /// When the latest of that came.
    pub printed_at: Option<Instant>,
    pub end: Option<End>,
    /// Whether a result has told of the end.
    pub is_told: bool,
}

/// Why a command is no longer followed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    Finished,
    TimedOut,
    /// Its call was cancelled, or its job stopped.
    Stopped,
    /// Waiting failed, with these words.
    Lost(String),
}

/// All that is to be said of a command that has ended.
pub struct End {
    pub cause: Cause,
    pub ending: Ending,
    pub at: Instant,
    pub notes: Vec<String>,
    /// The notes for the audit trail.
    pub for_the_record: Vec<String>,
    /// The fields that describe its staged change.
    pub staged: Map<String, Value>,
}

impl Live {
    /// Lets calls see the end.
    pub fn publish(&self, end: End) {
        lock(&self.state).end = Some(end);
        self.changed.notify_all();
    }
}
