//! `anyevent-mcp changes`, `undo` and `discard`, and the examples of the manual.

use super::{id_of, sample, stage, state, write};
use crate::support::{Example, Home, Value, assert_contains, assert_lacks, json};

#[track_caller]
fn owner(home: &Home, args: &[&str]) -> String {
    home.run("anyevent-mcp", args).assert_success().stdout.clone()
}

#[test]
fn the_owner_lists_shows_and_undoes_without_a_rule() {
    let home = sample();
    assert_eq!(owner(&home, &["changes"]), "There are no changes.\n");
    let (before, mut fs) = (home.snapshot("project"), home.fs_with(&["--name", "code"]));
    let id = write(&mut fs, "a", "\u{1b}[2Jnew\n");
    assert_contains(
        &owner(&home, &["changes"]),
        &format!("code in {}: file-write\n    M a\n", home.absolute("project")),
    );
    let listed: Value = serde_json::from_str(&owner(&home, &["changes", "--json"])).unwrap();
    assert_eq!([&listed["id"], &listed["state"], &listed["files"]], [&json!(id), &json!("done"), &json!(["M a"])]);
    let diff = owner(&home, &["changes", &id]);
    assert_contains(&diff, "-one\n");
    assert_lacks(&diff, "\u{1b}");

    assert_eq!(owner(&home, &["undo", &id]), format!("Undid {id}. Paths changed: 1.\n"));
    assert_eq!((home.snapshot("project"), state(&mut fs, &id)), (before, "undone".into()));
    let record = home.audit().into_iter().rfind(|record| record["program"] == "anyevent-mcp").unwrap();
    assert_eq!([&record["tool"], &record["decided_by"], &record["outcome"]], ["undo", "the owner", "ok"]);
    home.run("anyevent-mcp", &["undo", &id]).assert_failure("undone already");
    home.run("anyevent-mcp", &["undo", "none"]).assert_failure("There is no change");
}

#[test]
fn the_owner_shows_and_discards_a_staged_change() {
    need_overlays!();
    let home = sample();
    let id = stage(&mut home.fs(), "echo three >>a");
    assert_contains(&owner(&home, &["changes", &id]), "+three\n");
    owner(&home, &["discard", &id]);
    assert_eq!(owner(&home, &["changes"]), "There are no changes.\n");
}

#[test]
fn the_examples_of_the_manual_work() {
    need_overlays!();
    let home = Home::create();
    home.write("project/notes.txt", "draft\n");
    let (before, mut fs) = (home.snapshot("project"), home.fs());
    Example::at("changes.md#undo").play(&mut fs);
    assert_eq!(home.snapshot("project"), before);
    let applied = id_of(&Example::at("changes.md#staged-commands").play(&mut fs)[0]["structuredContent"]);
    assert_eq!(home.read("project/old/notes.txt"), "draft\n");
    let output = Example::at("changes.md#the-owners-commands").with("b41f7a02", applied).run(&home);
    assert_contains(&output, "+draft");
    assert_eq!(home.snapshot("project"), before);
}
