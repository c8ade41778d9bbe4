//! mcp-imap against a real Dovecot.
#![cfg(feature = "imap")]

/// Skips the test unless Dovecot may be started.
macro_rules! need_dovecot {
    () => {
        need_level_1!();
        need_programs!("dovecot", "openssl");
    };
}

mod accounts;
mod changes;
mod content;
pub mod dovecot;
mod faults;
mod folders;
mod manual;
mod oauth;
mod permissions;
mod providers;
mod relay;
mod search;
mod standards;

use dovecot::{Dovecot, User};

use crate::support::{Reply, Revision, Session, Value, json};

impl User {
    fn new() -> Self {
        Self::on(Dovecot::shared())
    }

    /// A new user with this many messages in the inbox.
    fn with_notes(count: u32) -> Self {
        let mut user = Self::new();
        user.append_notes("INBOX", 1..=count);
        user
    }

    /// A server that allows everything.
    fn serve(&self) -> Session {
        self.serve_with(&[])
    }

    fn serve_with(&self, options: &[&str]) -> Session {
        Session::open(self.command(options).args(["--stdio", "--auto-allow", "*"]), Revision::V2025_11)
    }

    /// A mailbox and its UIDVALIDITY, as the other client learns it.
    fn folder(&mut self, mailbox: &str) -> Folder {
        let status = self.imap(format!("STATUS {mailbox} (UIDVALIDITY)"));
        let uidvalidity: u32 = status.split("UIDVALIDITY ").nth(1).unwrap().split(')').next().unwrap().parse().unwrap();
        Folder(json!({"mailbox": mailbox, "uidvalidity": uidvalidity}))
    }

    /// The UIDs in a mailbox that match `criteria`, as the other client finds them.
    fn find(&mut self, mailbox: &str, criteria: &str) -> Vec<u64> {
        self.imap(format!("EXAMINE {mailbox}"));
        let said = self.imap(format!("UID SEARCH {criteria}"));
        self.imap("UNSELECT");
        let found = said.lines().find_map(|line| line.strip_prefix("* SEARCH")).unwrap();
        found.split_whitespace().map(|uid| uid.parse().unwrap()).collect()
    }

    /// Runs commands in a mailbox as the other client.
    fn change(&mut self, mailbox: &str, commands: &[&str]) {
        self.imap(format!("SELECT {mailbox}"));
        commands.iter().for_each(|command| drop(self.imap(command)));
        self.imap("UNSELECT");
    }
}

/// The arguments that name a mailbox.
struct Folder(Value);

impl Folder {
    /// These arguments, and `more`.
    fn with(&self, more: Value) -> Value {
        let mut arguments = self.0.clone();
        more.as_object().unwrap().iter().for_each(|(key, value)| arguments[key] = value.clone());
        arguments
    }
}

/// The UIDs of a page of `messages`.
#[track_caller]
fn uids(page: &Value) -> Vec<u64> {
    page["messages"].as_array().unwrap().iter().map(|row| row["uid"].as_u64().unwrap()).collect()
}

/// The newest messages of the inbox.
#[track_caller]
fn inbox(server: &mut Session) -> Reply {
    server.call("messages", json!({"mailbox": "INBOX"}))
}

/// Follows `next_cursor` to the end, and returns each page.
#[track_caller]
fn pages(server: &mut Session, mut arguments: Value) -> Vec<Value> {
    let mut pages = Vec::new();
    loop {
        let page = server.call("messages", arguments.clone()).object();
        assert_eq!(page["more"], !page["next_cursor"].is_null());
        arguments["cursor"] = page["next_cursor"].clone();
        pages.push(page);
        if arguments["cursor"].is_null() {
            return pages;
        }
    }
}
