//! The manual: its links, and its examples as the pages have them.
//!
//! An example that needs another topic's rig is run in that topic. `coverage` sees to it that none is left out.

#[cfg(all(feature = "agent", feature = "http"))]
mod agent;
mod asking;
mod broker;
mod building;
mod coverage;
mod files;
mod inline;
mod links;
mod listening;
mod services;
mod settings;
mod systemd;
mod vim;
#[cfg(feature = "http")]
mod web;

use crate::support::*;

/// A home in which the directories that the manual speaks of are `project` under other names.
fn furnished() -> Home {
    let home = Home::create();
    furnish(&home);
    home
}

fn furnish(home: &Home) {
    home.write("project/README.md", "TODO: mroe\n");
    home.symlink("../project", "src/project");
}

/// Puts the reference file server on the examples' `PATH`, and makes `$EDITOR` type the guard's documented rules.
fn prepare_guard(home: &Home) -> [(&'static str, String); 1] {
    let server = cache_dir().join("npm-servers/node_modules/.bin/mcp-server-filesystem");
    let node = cache_dir().join("node/bin/node");
    home.script(
        "bin/mcp-server-filesystem",
        &format!("#!/bin/sh\nexec '{}' '{}' \"$@\"\n", node.display(), server.display()),
    );
    home.write("typed", &*Example::at("mcp-multibroker.md#the-guard 2"));
    [("EDITOR", home.script("editor", "#!/bin/sh -e\ntest -f \"$1\"\ncat ~/typed >\"$1\"\n"))]
}
