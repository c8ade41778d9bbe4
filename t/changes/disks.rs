//! Full disks: a small tmpfs, in a mount namespace of the server's own.

use std::path::PathBuf;

use super::{listing, operate, sample, stage, state, write};
use crate::support::{Home, Revision, Session, json};

/// A server for which `directory` is a disk of 256 KiB, and the way to its workdir from outside.
fn with_small_disk(home: &Home, directory: &str) -> (Session, PathBuf) {
    let script = format!(
        "mkdir -p {directory} && cp -a {directory} seed && mount -t tmpfs -o size=256k none {directory} && \
         cp -a seed/. {directory} && exec mcp-fs --stdio --auto-allow '*' project"
    );
    let fs = Session::open(&mut home.command("unshare", &["-rm", "sh", "-c", &script]), Revision::V2025_11);
    let project = format!("/proc/{}/root{}", fs.process().id, home.absolute("project"));
    (fs, project.into())
}

#[test]
fn a_full_workdir_fails_a_write_an_apply_and_an_undo_and_loses_nothing() {
    need_overlays!();
    need_programs!("unshare");
    let home = sample();
    home.write("project/large", "x".repeat(100_000));
    let (mut fs, project) = with_small_disk(&home, "project");
    let shrunk = write(&mut fs, "large", "small");
    let staged = stage(&mut fs, "echo 1 >a; rm -r src; head -c 100000 /dev/zero >z");
    write(&mut fs, "ballast", &"x".repeat(150_000));

    let before = home.snapshot(&project);
    for append in [false, true] {
        let arguments = json!({"path": "a", "text": "x".repeat(100_000), "append": append});
        fs.call("file-write", arguments).assert_tool_error("No space left");
    }
    operate(&mut fs, "apply", &staged).assert_tool_error("No space left");
    operate(&mut fs, "undo", &shrunk).assert_tool_error("No space left");
    assert_eq!(home.snapshot(&project), before);
    assert_eq!([state(&mut fs, &staged), state(&mut fs, &shrunk)], ["staged", "done"]);

    fs.call("path-op", json!({"path": "ballast", "unlink": true})).assert_ok();
    operate(&mut fs, "apply", &staged).assert_ok();
    operate(&mut fs, "undo", &shrunk).assert_ok();
    assert_eq!(home.read(project.join("large")).len(), 100_000);
}

#[test]
fn a_full_store_refuses_a_change_that_it_could_not_undo() {
    need_programs!("unshare");
    let home = sample();
    home.write("project/large", "x".repeat(300_000));
    let (before, (mut fs, _)) = (home.snapshot("project"), with_small_disk(&home, ".local/state/anyevent-mcp/changes"));
    fs.call("file-write", json!({"path": "large", "text": "small"}))
        .assert_tool_error("in the server's state directory");
    fs.call("path-op", json!({"path": "large", "unlink": true})).assert_tool_error("nothing was changed");
    assert_eq!((home.snapshot("project"), listing(&mut fs)), (before.clone(), "There are no changes.".into()));
    let id = write(&mut fs, "a", "fits");
    operate(&mut fs, "undo", &id).assert_ok();
    assert_eq!(home.snapshot("project"), before);
}
