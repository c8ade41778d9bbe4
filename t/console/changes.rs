//! Changes, as the page lists, undoes and discards them.

use super::rig::Console;
use crate::support::*;

#[test]
fn an_unprivileged_owner_pages_through_changes_undoes_one_and_discards_another() {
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
