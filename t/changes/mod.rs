//! Undo and staged commands, through the real server, its workers and the overlay.

mod crashes;
mod disks;
mod owner;
mod permissions;
mod random;
mod staging;
mod store;
mod undoing;

use crate::support::{Home, Reply, Session, Value, json};

/// Fills the workdir with a little of everything.
const SAMPLE: &str = r"mkdir -p src/deep empty && printf 'one\ntwo\n' >a && printf '\377\0\r\n' >bytes &&
    echo main >src/main && echo leaf >src/deep/leaf && echo 'echo hi' >run && ln -s a link &&
    chmod 755 run && chmod 640 bytes && chmod 750 src/deep";

fn sample() -> Home {
    let home = Home::create();
    home.sh(SAMPLE);
    home
}

/// Makes a change, and returns its ID.
#[track_caller]
fn change(fs: &mut Session, tool: &str, arguments: Value) -> String {
    id_of(&fs.call(tool, arguments).object())
}

#[track_caller]
fn id_of(result: &Value) -> String {
    result["change"].as_str().unwrap_or_else(|| panic!("no change in {result}")).into()
}

#[track_caller]
fn write(fs: &mut Session, path: &str, text: &str) -> String {
    change(fs, "file-write", json!({"path": path, "text": text}))
}

/// Runs a script in a staged change, new or existing, and returns the result.
#[track_caller]
fn stage_in(fs: &mut Session, stage: impl Into<Value>, script: &str) -> Value {
    let result = fs.call("exec", json!({"argv": ["sh", "-c", script], "stage": stage.into()})).object();
    assert!(result["exit"] == 0 && result.get("change_error").is_none(), "{result}");
    result
}

#[track_caller]
fn stage(fs: &mut Session, script: &str) -> String {
    id_of(&stage_in(fs, true, script))
}

#[track_caller]
fn operate(fs: &mut Session, operation: &str, id: &str) -> Reply {
    fs.call("change-op", json!({"id": id, "operation": operation}))
}

#[track_caller]
fn diff(fs: &mut Session, id: &str) -> String {
    fs.call("changes", json!({"id": id})).assert_ok().text()
}

#[track_caller]
fn listing(fs: &mut Session) -> String {
    fs.call("changes", json!({})).assert_ok().text()
}

/// The state in which `changes` lists `id`.
#[track_caller]
fn state(fs: &mut Session, id: &str) -> String {
    let listing = listing(fs);
    let line = listing.lines().find(|line| line.split('\t').next() == Some(id));
    line.map_or("unlisted", |line| line.split('\t').nth(2).unwrap()).into()
}

/// The operation fails with `part` in its text, and leaves the workdir as it was.
#[track_caller]
fn assert_refused(home: &Home, fs: &mut Session, operation: &str, id: &str, part: &str) {
    let before = home.snapshot("project");
    operate(fs, operation, id).assert_tool_error(part);
    assert_eq!(home.snapshot("project"), before);
}
