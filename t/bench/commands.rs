//! Races `exec` of `true` against bare bubblewrap with the same mounts, and against srt.

use std::process::Command;
use std::time::Duration;

use crate::measure::{race, time_process};
use crate::servers;
use crate::support::{json, node};
use crate::table::{Row, Table};
use crate::trees::{Size, Tree};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if !table.wants("exec") {
        return;
    }
    let tree = Tree::lay_out(Size::Small);
    tree.home.sh("git init -q");
    let mut server = Wire::open(&mut servers::ours(&tree.home, &tree.top));
    let mut exec = || exec_true(&mut server);
    let mut bwrap = bare_bwrap(&tree);
    let [ours, bare] = race(20, 5, [Box::new(&mut exec), Box::new(|| time_process(&mut bwrap).0)]);
    table.add(Row::new("exec/bwrap", "`exec` of `true`", ours).beside("bare `bwrap`", bare).at_most(1.3));

    let mut srt = srt(&tree);
    let [ours, srt] = race(3, 3, [Box::new(&mut exec), Box::new(|| time_process(&mut srt).0)]);
    table.add(Row::new("exec/srt", "`exec` of `true`", ours).beside("`srt`", srt).at_most(0.02));
}

fn exec_true(server: &mut Wire) -> Duration {
    let (time, reply) = server.call("exec", json!({"argv": ["true"]}));
    assert_eq!(reply.object()["exit"], 0);
    time
}

/// Bubblewrap with the very arguments that mcp-fs gives it, less the files that mcp-fs generates, running `true`.
fn bare_bwrap(tree: &Tree) -> Command {
    let (home, record) = (&tree.home, tree.home.absolute("arguments"));
    // Of our sandboxes, only a command's has devices.
    let note = format!(r#"case " $* " in *' --dev '*) printf '%s\0' "$@" >'{record}' ;; esac"#);
    let wrapper = home.script("recording-bwrap", &format!("#!/bin/sh\n{note}\nexec bwrap \"$@\"\n"));
    exec_true(&mut Wire::open(servers::ours(home, &tree.top).args(["--bwrap", &wrapper])));

    let recorded = home.read(record);
    let mut words = recorded.split('\0').take_while(|word| *word != "--");
    let mut command = home.command("bwrap", &[]);
    while let Some(word) = words.next() {
        if word == "--file" {
            words.nth(1);
        } else {
            command.arg(word);
        }
    }
    command.arg("true");
    command
}

fn srt(tree: &Tree) -> Command {
    let settings = json!({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    });
    tree.home.write("srt.json", settings.to_string());
    let mut command = node(&tree.home, &servers::installed("npm-peers/node_modules/.bin/srt"));
    command.arg("-s").arg(tree.home.path("srt.json")).args(["-c", "true"]).current_dir(&tree.top);
    command
}
