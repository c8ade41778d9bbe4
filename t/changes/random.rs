//! Seeded random sequences of file operations, staged and by the file tools.

use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::staging::assert_like_a_direct_run;
use super::{operate, sample};
use crate::support::{json, level};

const PATHS: [&str; 12] =
    ["a", "b", "run", "link", "empty", "empty/a", "src", "src/main", "src/deep", "src/deep/leaf", "src/b", "b/a"];
const MODES: [&str; 4] = ["0700", "0755", "0750", "0711"];

/// The kind of operation, two paths and a number.
type Operation = (usize, &'static str, &'static str, usize);

fn check(cases: u32, test: impl Fn(Vec<Operation>)) {
    let cases = if level() > 0 { 8 * cases } else { cases };
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let path = || proptest::sample::select(&PATHS[..]);
    let operations = proptest::collection::vec((0..11usize, path(), path(), 0..12usize), 4..24);
    let run = |operations| {
        test(operations);
        Ok(())
    };
    TestRunner::new(config).run(&operations, run).unwrap();
}

#[test]
fn staged_sequences_equal_direct_runs_and_are_undone() {
    need_overlays!();
    let command = |&(kind, path, other, number): &Operation| match kind {
        0 => format!("echo {number} >{path}"),
        1 => format!("echo {number} >>{path}"),
        2 | 3 => format!("rm -rf {path}"),
        4 => format!("mkdir -p {path}"),
        5 => format!("mv -T {path} {other}.new && rm -rf {other} && mv -T {other}.new {other}"),
        6 => format!("cp -aT {path} {other}"),
        7 => format!("ln -sT {other} {path}"),
        8 => format!("chmod {} {path}", MODES[number % MODES.len()]),
        9 => format!("truncate -s {number} {path}"),
        _ => format!("touch {path}"),
    };
    check(5, |operations| {
        let home = sample();
        // What fails in one run fails in the other.
        let script =
            format!("exec 2>/dev/null\n{}\ntrue", operations.iter().map(command).collect::<Vec<_>>().join("\n"));
        assert_like_a_direct_run(&home, &mut home.fs(), &script);
    });
}

#[test]
fn sequences_of_file_tools_are_undone_step_by_step() {
    let call = |&(kind, path, other, number): &Operation| match kind {
        0 => ("file-write", json!({"path": path, "text": format!("e{number}\n")})),
        1 => ("file-write", json!({"path": path, "text": format!("{number}\n"), "append": true})),
        2 => ("path-op", json!({"path": path, "unlink": true})),
        3 => ("path-op", json!({"path": path, "rmdir": true, "recursive": true})),
        4 => ("path-op", json!({"path": path, "mkpath": MODES[number % MODES.len()]})),
        5 => ("path-op", json!({"path": path, "rename": other})),
        6 => ("path-op", json!({"path": path, "copy": other, "recursive": true})),
        7 => ("path-op", json!({"path": path, "symlink": other})),
        8 => ("path-op", json!({"path": path, "chmod": MODES[number % MODES.len()]})),
        9 => ("path-op", json!({"path": path, "truncate": number})),
        _ => ("file-edit", json!({"path": path, "edits": [{"old": "e", "new": "ée", "all": true}]})),
    };
    check(6, |operations| {
        let home = sample();
        let (mut fs, mut made) = (home.fs(), Vec::new());
        for (tool, arguments) in operations.iter().map(call) {
            let (before, reply) = (home.snapshot("project"), fs.call(tool, arguments.clone()));
            match (!reply.is_error()).then(|| reply.object()["change"].as_str().map(str::to_owned)).flatten() {
                Some(id) => made.push((id, before)),
                None => assert_eq!(home.snapshot("project"), before, "{arguments}"),
            }
        }
        for (id, before) in made.into_iter().rev() {
            operate(&mut fs, "undo", &id).assert_ok();
            assert_eq!(home.snapshot("project"), before);
        }
    });
}
