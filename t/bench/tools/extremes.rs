//! The cases of mcp-fs on inputs far above the usual.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use super::caller::Caller;
use super::fs::start;
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Home, json};

const FIND: Case = Case("find", LINEAR, |c| c.time(json!({"name": "last"}), "last.txt"));
const GREP: Case = Case("grep", LINEAR, |c| c.time(json!({"pattern": "needle"}), "needle"));

pub const FILES: Scene = Scene {
    name: "fs/files",
    program: "mcp-fs",
    input: "200,000 files",
    needs: &[],
    set_up: |tenths| files(200 * tenths, 100, tenths),
    cases: &[FIND, GREP, Case("list", LINEAR, |c| c.time(json!({"depth": 2}), "cursor"))],
};

pub const DIRECTORY: Scene = Scene {
    name: "fs/directory",
    input: "50,000 entries in one directory",
    set_up: |tenths| files(1, 5000 * tenths, tenths),
    cases: &[
        FIND,
        GREP,
        Case("list", LINEAR, |c| c.time(json!({"path": "d0"}), "cursor")),
        Case("file-write", CONSTANT, |c| c.time(json!({"path": "d0/new", "text": "x"}), "change")),
    ],
    ..FILES
};

pub const LOG: Scene = Scene {
    name: "fs/log",
    input: "a log of 2 GB",
    set_up: |tenths| repeated("2024-02-29T12:34:56Z INFO request served in 12 ms\n", 4_000_000, tenths),
    cases: &[
        GREP,
        Case("file-read", CONSTANT, |c| {
            c.time(json!({"path": "big", "offset": 100_000_000 * c.tenths}), "next_offset")
        }),
        Case("read-lines", LINEAR, |c| {
            let last = 4_000_000 * c.tenths + 1;
            c.time(json!({"path": "big", "ranges": [format!("{},{last}", last - 9)]}), "needle")
        }),
        Case("file-write", LINEAR, |c| c.time(json!({"path": "big", "text": "more\n", "append": true}), "bytes")),
        Case("exec", LINEAR, |c| c.time(json!({"argv": ["cat", "big"]}), "needle")),
    ],
    ..FILES
};

pub const LINE: Scene = Scene {
    name: "fs/line",
    input: "a line of 10 MB",
    set_up: |tenths| repeated("function(a,b){return a+b};", 40_000, tenths),
    cases: &[
        GREP,
        Case("read-lines", LINEAR, |c| c.time(json!({"path": "big"}), "function(a,b)")),
        Case("file-edit", LINEAR, |c| {
            c.time(json!({"path": "big", "edits": [{"old": "needle", "new": "needle!"}]}), "diff")
        }),
        Case("exec", LINEAR, |c| c.time(json!({"argv": ["cat", "big"], "grep": "function"}), "function(a,b)")),
    ],
    ..FILES
};

fn files(directories: usize, each: usize, tenths: usize) -> [Caller; 3] {
    let home = Home::create();
    for directory in (0..directories).map(|number| home.path(format!("project/d{number}"))) {
        fs::create_dir(&directory).unwrap();
        (0..each).for_each(|number| fs::write(directory.join(format!("file-{number}.txt")), "hay\n").unwrap());
    }
    home.write("project/d0/last.txt", "needle\n");
    start(home, tenths)
}

fn repeated(piece: &str, times_per_tenth: usize, tenths: usize) -> [Caller; 3] {
    let (home, block) = (Home::create(), piece.repeat(1000));
    let mut file = BufWriter::new(File::create(home.path("project/big")).unwrap());
    (0..times_per_tenth * tenths / 1000).for_each(|_| file.write_all(block.as_bytes()).unwrap());
    file.write_all(b"needle\n").and_then(|()| file.flush()).unwrap();
    start(home, tenths)
}
