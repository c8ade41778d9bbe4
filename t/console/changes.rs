//! Changes, as the page lists, undoes and discards them.

use super::rig::Console;
use crate::support::*;

#[test]
fn an_unprivileged_owner_pages_through_changes_undoes_one_and_discards_another() {
    need_overlays!();
    let home = Home::unprivileged();
    home.write("project/a.txt", "alpha\n");
    let mut console = Console::start(&home);
    let (owner, mut fs) = (console.sign_in(), home.fs());
    fs.call("file-write", json!({"path": "a.txt", "text": "a\u{202E}\n"})).assert_ok();
    fs.call("exec", json!({"argv": ["touch", "b.txt"], "stage": true})).assert_ok();
    assert_eq!(owner.call("changes", json!({"limit": 1}))["more"], true);
    let listed = owner.call("changes", json!({"limit": 2}));
    let (staged, written) = (&listed["changes"][0], &listed["changes"][1]);
    assert_eq!((&listed["more"], &written["verbs"]), (&json!(false), &json!(["undo"])));
    let shown = owner.call("changes/show", json!({"id": written["id"]}));
    assert_contains(shown["diff"].as_str().unwrap(), "-alpha\n+a\\u{202E}\n");

    owner.call("changes/act", json!({"id": written["id"], "verb": "undo"}));
    owner.call("changes/act", json!({"id": staged["id"], "verb": "discard"}));
    owner.refused("changes/act", json!({"id": staged["id"], "verb": "apply"}), "");
    assert_eq!((home.read("project/a.txt").as_str(), home.exists("project/b.txt")), ("alpha\n", false));
}

#[test]
fn the_parts_of_a_long_diff_hold_every_line_once() {
    need_overlays!();
    let home = Home::create();
    let mut console = Console::start(&home);
    let (owner, mut fs) = (console.sign_in(), home.fs());
    fs.call("exec", json!({"argv": ["sh", "-c", "seq -f %01000g 1200 >long.txt"], "stage": true})).assert_ok();
    let mut input = json!({"id": owner.call("changes", json!({"limit": 1}))["changes"][0]["id"]});
    let mut whole = String::new();
    for is_last in [false, false, true] {
        let part = owner.call("changes/show", input.clone());
        assert_eq!(part["cursor"].is_null(), is_last);
        whole += part["diff"].as_str().unwrap();
        input["cursor"] = part["cursor"].clone();
    }
    let added: String = (1..=1200).map(|number| format!("+{number:01000}\n")).collect();
    assert!(whole.ends_with(&format!("@@\n{added}")));
}

#[test]
fn a_refusal_escapes_the_path_that_it_names() {
    let home = Home::create();
    let mut console = Console::start(&home);
    let (owner, mut fs) = (console.sign_in(), home.fs());
    fs.call("file-write", json!({"path": "a\u{202E}.txt", "text": "one\n"})).assert_ok();
    home.write("project/a\u{202E}.txt", "the owner's own work\n");
    let id = owner.call("changes", json!({"limit": 1}))["changes"][0]["id"].clone();
    owner.refused("changes/act", json!({"id": id, "verb": "undo"}), "{202E}.txt");
}
