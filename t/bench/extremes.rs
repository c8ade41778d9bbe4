//! Gives the file tools inputs far above the usual, and a tenth of each, to see how time and memory grow.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::measure::{Contestant, race};
use crate::support::{Home, Value, assert_contains, json};
use crate::table::{Figure, Row, Table};
use crate::wire::Wire;

/// Caches make ten times the work cost a little more than tenfold.
const LINEAR: f64 = 12.0;

struct Input {
    name: &'static str,
    description: &'static str,
    /// Fills a workdir, given the share of the full size in tenths.
    lay_out: fn(&Path, usize),
    /// A tool, its arguments and part of its answer.
    calls: fn() -> Vec<(&'static str, Value, &'static str)>,
}

const INPUTS: [Input; 4] = [
    Input {
        name: "files",
        description: "200,000 files",
        lay_out: |top, tenths| files(top, 200 * tenths, 100),
        calls: || {
            vec![
                ("find", json!({"name": "last"}), "last.txt"),
                ("grep", json!({"pattern": "needle"}), "last.txt"),
                ("list", json!({"depth": 2}), "cursor"),
            ]
        },
    },
    Input {
        name: "directory",
        description: "50,000 entries in one directory",
        lay_out: |top, tenths| files(top, 1, 5000 * tenths),
        calls: || {
            vec![
                ("find", json!({"name": "last"}), "last.txt"),
                ("grep", json!({"pattern": "needle"}), "last.txt"),
                ("list", json!({"path": "d0"}), "cursor"),
                ("file-write", json!({"path": "d0/new", "text": "x"}), "change"),
            ]
        },
    },
    Input {
        name: "log",
        description: "a log of 2 GB",
        lay_out: |top, tenths| repeated(top, "2024-02-29T12:34:56Z INFO request served in 12 ms\n", 4_000_000 * tenths),
        calls: || {
            vec![
                ("grep", json!({"pattern": "needle"}), "needle"),
                ("file-read", json!({"path": "big", "offset": 100_000_000}), "next_offset"),
                ("read-lines", json!({"path": "big", "ranges": ["3999990,3999999"]}), "request served"),
                ("file-write", json!({"path": "big", "text": "more\n", "append": true}), "bytes"),
                ("exec", json!({"argv": ["cat", "big"]}), "stdout_tail"),
            ]
        },
    },
    Input {
        name: "line",
        description: "a line of 10 MB",
        lay_out: |top, tenths| repeated(top, "function(a,b){return a+b};", 40_000 * tenths),
        calls: || {
            vec![
                ("grep", json!({"pattern": "needle"}), "needle"),
                ("read-lines", json!({"path": "big"}), "function(a,b)"),
                ("file-edit", json!({"path": "big", "edits": [{"old": "needle", "new": "needle!"}]}), "diff"),
                ("exec", json!({"argv": ["cat", "big"], "grep": "function"}), "function(a,b)"),
            ]
        },
    },
];

fn files(top: &Path, directories: usize, each: usize) {
    for directory in (0..directories).map(|number| top.join(format!("d{number}"))) {
        fs::create_dir(&directory).unwrap();
        (0..each).for_each(|number| fs::write(directory.join(format!("file-{number}.txt")), "hay\n").unwrap());
    }
    fs::write(top.join("d0/last.txt"), "needle\n").unwrap();
}

fn repeated(top: &Path, piece: &str, times: usize) {
    let mut file = BufWriter::new(File::create(top.join("big")).unwrap());
    (0..times).for_each(|_| file.write_all(piece.as_bytes()).unwrap());
    file.write_all(b"needle\n").unwrap();
}

pub fn run(table: &mut Table) {
    for Input { name, description, lay_out, calls } in INPUTS {
        if !table.wants(&format!("extreme/{name}")) {
            continue;
        }
        let homes = [1, 10].map(|tenths| {
            let home = Home::create();
            lay_out(&home.path("project"), tenths);
            home.sh("sync -f .");
            home
        });
        for (tool, arguments, expected) in calls() {
            let mut servers = homes.each_ref().map(|home| Wire::open(&mut home.fs_command(&["--quiet"])));
            let [tenth, whole] = race(
                3,
                1,
                servers.each_mut().map(|server| -> Contestant {
                    Box::new(|| {
                        let (time, reply) = server.call(tool, arguments.clone());
                        assert_contains(&reply.assert_ok().texts().concat(), expected);
                        time
                    })
                }),
            );
            let row = Row::new(&format!("extreme/{name}/{tool}"), &format!("`{tool}`, {description}"), whole);
            let [little, much] = servers.each_ref().map(peak_memory);
            table
                .add(row.beside("a tenth", tenth).also("peak memory", much).also("at a tenth", little).at_most(LINEAR));
        }
    }
}

/// The sum of the peaks of the processes that still run.
fn peak_memory(server: &Wire) -> Figure {
    let family = server.process().descendants().into_iter().chain([server.process()]);
    Figure::Bytes(family.filter_map(|member| member.figure("status", "VmHWM")).sum::<u64>() * 1024)
}
