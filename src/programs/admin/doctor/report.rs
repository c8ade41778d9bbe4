//! Prints each finding as one line, as soon as it is known.
//!
//! Invariant: all text is escaped here, and a fault that several checks meet is told once.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::process::ExitCode;

use serde_json::json;

use crate::config::options::print;
use crate::error::Result;
use crate::text::{count, escape};

const MAX_LINE_CHARS: usize = 2000;

pub struct Report {
    as_json: bool,
    faults: RefCell<HashSet<(String, String)>>,
}

/// Takes the findings about one thing.
pub struct Topic<'a> {
    report: &'a Report,
    name: String,
}

impl Report {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, faults: RefCell::default() }
    }

    pub fn about(&self, name: impl Display) -> Topic<'_> {
        Topic { report: self, name: escape::shortened(&name.to_string(), 200) }
    }

    pub fn finish(&self) -> Result<ExitCode> {
        match self.faults.borrow().len() {
            0 => Ok(ExitCode::SUCCESS),
            faults => bail!("found {}", count(faults, "fault")),
        }
    }
}

impl Topic<'_> {
    pub fn ok(&self, text: impl Display) {
        self.tell("ok", text);
    }

    /// For what works, though perhaps not as the owner means it to.
    pub fn note(&self, text: impl Display) {
        self.tell("note", text);
    }

    pub fn fault(&self, text: impl Display) {
        if self.report.faults.borrow_mut().insert((self.name.clone(), text.to_string())) {
            self.tell("FAULT", text);
        }
    }

    /// How many faults have been told so far, about anything.
    pub fn faults(&self) -> usize {
        self.report.faults.borrow().len()
    }

    /// The value, or else nothing after telling the fault.
    pub fn expect<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|why| self.fault(why)).ok()
    }

    fn tell(&self, level: &str, text: impl Display) {
        let (name, text) = (&self.name, escape::shortened(&text.to_string().replace('\n', " "), MAX_LINE_CHARS));
        let line = match self.report.as_json {
            true => format!("{}\n", json!({"level": level.to_lowercase(), "check": name, "message": text})),
            false => format!("{level:<5} {name}: {text}\n"),
        };
        // The exit status still tells the outcome.
        print(&line).ok();
    }
}
