//! Passes on what a server marks as an alert, such as a full quota. RFC 9051, section 7.1, requires that.
//!
//! Invariant: an alert goes to standard error, and to the next successful result unless too many wait.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::error::Result;
use crate::programs::imap::{Mail, PROGRAM};
use crate::protocol::Output;
use crate::server::tool::{Argument, Declared, Shape};
use crate::server::{Call, Hints, Run};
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
}

/// A tool whose result also has the waiting alerts.
pub struct Alerting<T>(T);

impl<T: Argument> Argument for Alerting<T> {
    fn shape() -> Shape {
        T::shape()
    }

    fn from_conformed(value: Value) -> Self {
        Self(T::from_conformed(value))
    }
}

impl<T: Declared> Declared for Alerting<T> {
    const NAME: &'static str = T::NAME;
    const DOC: &'static [&'static str] = T::DOC;
    const HINTS: Hints = T::HINTS;
}

impl<T: Run<Mail>> Run<Mail> for Alerting<T> {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let mut output = self.0.run(mail, call)?;
        let alerts = std::mem::take(&mut *lock(&mail.memory.alerts.0));
        if let (Output::Object(object), false) = (&mut output, alerts.is_empty()) {
            object.insert_str(1, &format!(r#""server_alerts_for_the_user":{},"#, json!(alerts)));
        }
        Ok(output)
    }
}
