//! Passes on what a server marks as an alert, such as a full quota. RFC 9051, section 7.1, requires that.
//!
//! Invariant: an alert goes to standard error, and to the next successful result unless too many wait.

use std::sync::Mutex;

use serde_json::json;

use crate::programs::imap::PROGRAM;
use crate::protocol::Output;
use crate::sys::lock;
use crate::text::escape;

/// With [`MAX_CHARS`], this bounds what alerts add to a result.
const MAX_WAITING: usize = 3;
const MAX_CHARS: usize = 400;

/// The alerts that no result has shown yet.
#[derive(Default)]
pub struct Alerts(Mutex<Vec<String>>);

impl Alerts {
    /// Takes in the server's words.
    pub fn add(&self, texts: impl Iterator<Item = String>) {
        for text in texts.map(|text| escape::shortened(&text, MAX_CHARS)) {
            remark!("{}: the server alerts: {text}", PROGRAM.name);
            let mut waiting = lock(&self.0);
            if waiting.len() < MAX_WAITING && !waiting.contains(&text) {
                waiting.push(text);
            }
        }
    }

    /// Moves the waiting ones into a result.
    pub fn show_in(&self, output: &mut Output) {
        let Output::Object(object) = output else { return };
        let waiting = std::mem::take(&mut *lock(&self.0));
        if !waiting.is_empty() {
            object.insert_str(1, &format!(r#""server_alerts_for_the_user":{},"#, json!(waiting)));
        }
    }
}
