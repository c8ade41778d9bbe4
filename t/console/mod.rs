//! `anyevent-mcp console`: its guards and operations on the wire, and its page in Chromium.

mod audit;
mod changes;
mod guards;
mod hosts;
mod page;
mod requests;
mod rig;
mod settings;

use crate::ask::rig::Pane;
use crate::support::{Home, Session};
use rig::Console;

/// A home with `project/a.txt`, and its console.
fn start() -> (Home, Console) {
    let home = Home::create();
    home.write("project/a.txt", "alpha\n");
    let console = Console::start(&home);
    (home, console)
}

/// The next link that a console shows on its terminal.
fn link_on(pane: &mut Pane) -> String {
    pane.expect("within 10 minutes:");
    let start = pane.expect("#login=");
    format!("{}{}", start.trim(), pane.expect("\n").trim())
}

/// An mcp-fs whose calls wait in the queue.
fn asking_fs(home: &Home) -> Session {
    home.spawn("mcp-fs", &["--stdio", "--ask", "queue", "project"])
}

fn saved_rules(home: &Home) -> String {
    home.read(home.config_dir().join("rules/fs-default.ini"))
}
