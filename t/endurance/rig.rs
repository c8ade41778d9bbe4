//! A broker with every server behind it, and all that those servers talk to.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, Ordering};

use super::ledger::{Book, Ledger};
use super::tab::Tab;
use crate::http::rig::TOKEN;
use crate::imap::dovecot::{Dovecot, User};
use crate::support::*;
use crate::vim::editor::Editor;
use crate::web::site::{Site, response};

/// Fills in a form with the mark in its message.
const FORM_HELPER: &str = r#"#!/bin/sh
exec sed -n 's/.*\(mark-[a-z]*-[0-9]*\).*/{"action": "accept", "content": {"free_text": "\1"}}/p'
"#;

pub struct Rig {
    pub broker: Process,
    /// The broker's.
    pub port: u16,
    pub site: Site,
    pub ledger: Ledger,
    editor: Editor,
    tab: Tab,
    pub user: User,
}

impl Rig {
    /// Returns the broker's standard streams too. `launcher` is a command that runs its further arguments.
    pub fn start(launcher: &[&str]) -> (Self, Session) {
        let user = User::on(Dovecot::shared());
        let home = &user.home;
        let [for_editors, for_tabs] = own_addresses();
        let peers = format!("--token {TOKEN} --set peer_timeout=50");
        let children = [
            ("fs", "mcp-fs project".into()),
            ("context", "mcp-context project".into()),
            ("vim", format!("mcp-vim {peers} --set bind={for_editors}")),
            ("browser", format!("mcp-webbrowser {peers} --bind {for_tabs}")),
            ("http", "mcp-http".into()),
            ("imap", "mcp-imap".into()),
            ("ask", "mcp-ask-user".into()),
        ];
        let mut command = home.command("env", launcher);
        command.args(["mcp-multibroker", "--stdio", "--listen", "--bind", ":0", "--token", TOKEN, "--ask", "auto"]);
        for (prefix, line) in children {
            command.args([prefix, "---"]).args(line.split(' ')).args(["--quiet", "--auto-allow", "*", "---"]);
        }
        command.env("PERL_ANYEVENT_CA_FILE", &user.server.authority);
        command.env("PERL_ANYEVENT_MCP_ELICITATION_HELPER", home.script(home.outside().join("helper"), FORM_HELPER));
        let mut session = Session::start(&mut command, Revision::V2025_11);
        session.handshake(json!({"elicitation": {}})).result();
        let port = wait_for("the broker's port", || {
            session.stderr().split_once("listening on 127.0.0.1:")?.1.split_once(' ')?.0.parse().ok()
        });
        let editor = Editor::start(home, "vim", &["-n", "buffer"]);
        editor.run(&format!("Mcp http://{for_editors}/{TOKEN}/editor"));
        let (site, tab) = (Site::answering(|seen| response(200, "", &seen.body)), Tab::start(for_tabs));
        (Self { broker: session.process(), port, site, ledger: Ledger::default(), editor, tab, user }, session)
    }

    /// A file of the home as the servers see it, which may be in a mount namespace of their own.
    pub fn inside(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{}", self.broker.id, self.user.home.absolute(path)).into()
    }

    /// Compares the ledger with what is really there. `logs` are the IDs of all session logs.
    pub fn check_ledger(&mut self, logs: Vec<String>) {
        let read = |path| fs::read_to_string(path).unwrap();
        let pages = fs::read_dir(self.inside("project")).unwrap().map(|entry| entry.unwrap());
        let pages = pages.filter(|entry| entry.file_name().to_string_lossy().starts_with("page-"));
        self.user.imap("EXAMINE Drafts");
        let found = [
            (Book::Files, pages.map(|page| read(page.path())).collect()),
            (Book::Todos, read(self.inside("project/docs/Project/TODO.yaml"))),
            (Book::Logs, logs.join(" ")),
            (Book::Buffer, self.editor.eval("getline(1, '$')").to_string()),
            (Book::Tab, self.tab.executed().join(" ")),
            (Book::Site, self.site.lines().join(" ")),
            (Book::Mail, self.user.imap("UID FETCH 1:* BODY.PEEK[HEADER.FIELDS (SUBJECT)]")),
        ];
        found.into_iter().for_each(|(book, text)| self.ledger.check(book, &text));
    }
}

/// A killed server must find its port free again. So these lie on a loopback address that no other test uses.
fn own_addresses() -> [SocketAddr; 2] {
    static NEXT: AtomicU8 = AtomicU8::new(1);
    let [.., high, low] = std::process::id().to_be_bytes();
    let address = Ipv4Addr::new(127, NEXT.fetch_add(1, Ordering::Relaxed), high, low);
    [(); 2].map(|()| TcpListener::bind((address, 0)).unwrap()).map(|listener| listener.local_addr().unwrap())
}
