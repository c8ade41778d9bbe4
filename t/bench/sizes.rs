//! Measures the tool list and the programs.

use std::path::Path;
use std::process::Command;

use crate::measure::time_process;
use crate::servers::{self, NODE_PEER, RUST_PEER};
use crate::support::{Home, built_program, json, repository};
use crate::table::{Figure, Row, Table};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    if table.wants("size/list") {
        let home = Home::create();
        let [ours, rust, node] = [servers::ours, servers::rust_peer, servers::node_peer].map(|server| {
            let mut wire = Wire::open(&mut server(&home, &home.path("project")));
            wire.request("tools/list", json!({})).1.result();
            Figure::Bytes(wire.last_reply_bytes())
        });
        let row = Row::new("size/list", "the answer of `tools/list`", ours);
        table.add(row.beside(RUST_PEER, rust).beside(NODE_PEER, node).at_most(1.0));
    }
    if table.wants("size/program") {
        let row = Row::new("size/program", "mcp-fs, stripped", stripped(&built_program("mcp-fs")));
        table.add(row.beside(RUST_PEER, stripped(&servers::rust_peer_program())).at_most(0.5));
    }
    if table.wants("size/minimal") {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-features");
        let build = ["build", "--locked", "--release", "--no-default-features", "--bin", "mcp-fs", "--target-dir"];
        time_process(Command::new(env!("CARGO")).args(build).arg(&target).current_dir(repository()));
        let row = Row::new("size/minimal", "mcp-fs with no features", stripped(&target.join("release/mcp-fs")));
        table.add(row.beside("the limit", Figure::Bytes(3_500_000)).at_most(1.0));
    }
}

fn stripped(program: &Path) -> Figure {
    let home = Home::create();
    time_process(home.command("strip", &["-o", "stripped"]).arg(program));
    Figure::Bytes(home.path("stripped").metadata().unwrap().len())
}
