//! `anyevent-mcp console`: its guards and operations on the wire, and its page in Chromium.

mod audit;
mod guards;
mod requests;
mod rig;
mod settings;

use crate::support::{Home, Session};
use rig::Console;

/// A home with `project/a.txt`, and its console.
fn start() -> (Home, Console) {
    let home = Home::create();
    home.write("project/a.txt", "alpha\n");
    let console = Console::start(&home);
    (home, console)
}

/// An mcp-fs whose calls wait in the queue.
fn asking_fs(home: &Home) -> Session {
    home.spawn("mcp-fs", &["--stdio", "--ask", "queue", "project"])
}

fn saved_rules(home: &Home) -> String {
    home.read(home.config_dir().join("rules/fs-default.ini"))
}
