//! mcp-context: a search beside `rg`, catching up beside a full index, and recall with and without vectors.

mod recall;

use std::fs;
use std::io::Write;
use std::process::Command;

use crate::measure::{race, time_process};
use crate::support::{Home, Value, built_program, json};
use crate::table::{Row, Table};
use crate::trees::{Size, Tree};
use crate::wire::Wire;

const FILES: usize = 20_000;
/// Each row's name, its query, and the arguments with which `rg` looks for the same.
const QUERIES: [(&str, &str, &[&str]); 3] = [
    ("context/identifier", "from_utf8_lossy", &["-F", "from_utf8_lossy"]),
    ("context/words", "the timeout of a connection", &["-i", "-e", "timeout", "-e", "connection"]),
    ("context/common", "error", &["-i", "error"]),
];

pub fn run(table: &mut Table) {
    if !built_program("mcp-context").is_file() {
        return;
    }
    let wanted = [QUERIES[0].0, QUERIES[1].0, QUERIES[2].0, "context/edit"].map(|name| table.wants(name));
    if wanted.contains(&true) {
        speed(table);
    }
    if table.wants("context/recall") {
        recall::run(table);
    }
}

/// On `project`, with its sandbox, rules and audit trail, and time enough for any one call.
fn serve(home: &Home, options: &[&str]) -> Wire {
    home.rules("context-default", "[rule]\naction=read\ndecision=allow\nsandbox-grants=workdir-read\n");
    let usual = ["--stdio", "--quiet", "--ask", "none", "-s", "call_wait=3600", "project"];
    Wire::open(&mut home.command("mcp-context", &[options, &usual].concat()))
}

fn speed(table: &mut Table) {
    let Tree { home, top, .. } = Tree::lay_out(Size::Crates);
    let listing = home.sh("cd copy-0; find . -type f | sort");
    let paths: Vec<_> = listing.lines().collect();
    for (index, path) in paths.iter().cycle().enumerate().take(FILES).skip(paths.len()) {
        let copy = top.join(format!("copy-{}", index / paths.len())).join(path);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(top.join("copy-0").join(path), copy).unwrap();
    }
    paths.iter().skip(FILES).for_each(|path| fs::remove_file(top.join("copy-0").join(path)).unwrap());
    home.sh("sync -f .");

    let mut server = serve(&home, &[]);
    let (full, run) = server.call("sync_run", json!({}));
    assert_eq!((&run.object()["status"], &run.object()["documentsIngested"]), (&json!("Completed"), &json!(FILES)));
    for (name, query, pattern) in QUERIES {
        if !table.wants(name) {
            continue;
        }
        let ours = || {
            let (time, reply) = server.call("context_search", json!({"query": query, "limit": 10}));
            assert_eq!(reply.object()["chunks"].as_array().unwrap().len(), 10);
            time
        };
        // Only the names of files: it may stop at each one's first match, and ranks nothing.
        let rg = || time_process(Command::new("rg").args(["--no-config", "-l"]).args(pattern).arg(&top)).0;
        let [ours, rg] = race(5, 3, [Box::new(ours), Box::new(rg)]);
        table.add(
            Row::new(name, &format!("The best 10 for `{query}` in 20,000 files"), ours)
                .beside("`rg -l`", rg)
                .at_most(1.0),
        );
    }
    if table.wants("context/edit") {
        let mut sources = paths.iter().filter(|path| path.ends_with("/src/lib.rs")).cycle().zip(0..);
        let edit = || {
            let (path, number) = sources.next().unwrap();
            let (path, word) = (format!("copy-0{}", &path[1..]), format!("zebra{number}"));
            writeln!(fs::File::options().append(true).open(top.join(&path)).unwrap(), "// {word}").unwrap();
            let (time, reply) = server.call("context_search", json!({"query": word}));
            assert_eq!(reply.object()["sourceKeys"], Value::from([path]));
            time
        };
        let [edit] = race(5, 3, [Box::new(edit)]);
        let restart = serve(&home, &[]).call("context_search", json!({"query": "zebra0"})).0;
        let row = Row::new("context/edit", "Catching up after one edit, and finding it", edit);
        table.add(row.beside("a full index", full).also("the first search of a new server", restart).at_most(0.05));
    }
}
