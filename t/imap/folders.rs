//! Listing and managing mailboxes.

use super::relay::{Act, Relay};
use super::{User, uids};
use crate::support::{Session, Value, assert_contains, assert_lacks, json};

fn names(server: &mut Session, tool: &str) -> Value {
    server.call(tool, json!({})).object()["mailboxes"].as_array().unwrap().iter().map(|row| row[2].clone()).collect()
}

fn operation(operation: &str, mailbox: &str) -> Value {
    json!({"operation": operation, "mailbox": mailbox})
}

#[test]
fn names_of_any_spelling_go_both_ways_with_their_purpose_and_delimiter() {
    need_dovecot!();
    let mut user = User::new();
    let mut server = user.serve();
    for name in ["Büro & Co", "日本語/請求書", r#"say "hi" \ (now)"#, "NIL", "007", "[Gmail]/All Mail", "{3}"] {
        server.call("mailbox", operation("create", name)).assert_ok();
        assert!(names(&mut server, "mailboxes").as_array().unwrap().contains(&json!(name)), "{name}");
        server.call("append", json!({"mailbox": name, "subject": "x"})).assert_ok();
        assert_eq!(uids(&server.call("messages", json!({"mailbox": name})).object()), [1]);
    }
    assert_eq!(user.find("\"B&APw-ro &- Co\"", "ALL"), [1]);
    let listed = server.call("mailboxes", json!({})).object();
    let trash = listed["mailboxes"].as_array().unwrap().iter().find(|row| row[2] == "Corbeille").unwrap();
    assert!(trash[0].as_array().unwrap().contains(&json!(r"\Trash")) && trash[1] == "/", "{trash}");
    server.call("messages", json!({"mailbox": "Buro & Co"})).assert_tool_error("did you mean \"Büro & Co\"?");
    server.call("mailbox", operation("create", "a\r\nb DELETE Drafts")).assert_tool_error("control characters");
}

#[test]
fn a_name_sent_as_a_literal_or_in_utf8_is_understood_and_sent_back_as_it_came() {
    need_dovecot!();
    let user = User::new();
    let relay = Relay::start(&user, &[], |line| match line {
        _ if line.contains(" LIST ") => Act::answer("* LIST () NIL {3}\r\nR&D\r\n* LIST () \".\" \"Büro\"\r\nTAG OK"),
        _ if line.contains("EXAMINE") => Act::answer("TAG NO not today"),
        _ => Act::Pass,
    });
    let mut server = user.serve();
    assert_eq!(
        server.call("mailboxes", json!({})).object()["mailboxes"],
        json!([[[], ".", "Büro"], [[], null, "R&D"]])
    );
    server.call("messages", json!({"mailbox": "R&D"})).assert_tool_error("the server refused EXAMINE: not today");
    assert_eq!(relay.sent("EXAMINE"), relay.sent("EXAMINE \"R&D\""));
}

#[test]
fn mailboxes_are_renamed_subscribed_and_deleted_only_when_empty_or_forced() {
    need_dovecot!();
    let mut user = User::new();
    let mut server = user.serve();
    assert_eq!(server.call("mailbox", operation("create", "Old")).object(), json!({"ok": true}));
    server.call("mailbox", operation("create", "Old")).assert_tool_error("ALREADYEXISTS");
    user.append_notes("Old", 1..=2);
    server.call("messages", json!({"mailbox": "Old"})).assert_ok();
    server.call("mailbox", operation("rename", "Old")).assert_tool_error("needs a destination");
    server.call("mailbox", json!({"operation": "rename", "mailbox": "Old", "destination": "Neu ä"})).assert_ok();
    server.call("messages", json!({"mailbox": "Old"})).assert_tool_error("there is no mailbox \"Old\"");

    server.call("mailbox", operation("subscribe", "Neu ä")).assert_ok();
    assert_eq!(names(&mut server, "lsub"), json!(["Drafts", "Neu ä"]));
    server.call("mailbox", operation("delete", "Neu ä")).assert_tool_error("it holds 2 messages");
    assert_contains(&user.imap("LIST \"\" *"), "Neu &AOQ-");
    server.call("mailbox", json!({"operation": "delete", "mailbox": "Neu ä", "force": true})).assert_ok();
    server.call("mailbox", operation("unsubscribe", "Neu ä")).assert_ok();
    assert_eq!(names(&mut server, "lsub"), json!(["Drafts"]));
    server.call("mailbox", operation("create", "Neu")).assert_ok();
    server.call("mailbox", operation("delete", "Neu")).assert_ok();
    assert_lacks(&user.imap("LIST \"\" *"), "Neu");
}

#[test]
fn a_long_list_is_cut_and_goes_on_from_an_offset() {
    need_dovecot!();
    let mut user = User::new();
    (0..20).for_each(|number| drop(user.imap(format!("CREATE folder-{number}"))));
    let mut server = user.serve_with(&["--set", "max_result_bytes=1024"]);
    let (mut offset, mut sizes) = (json!(0), Vec::new());
    while !offset.is_null() {
        let page = server.call("mailboxes", json!({"offset": offset})).object();
        sizes.push(page["mailboxes"].as_array().unwrap().len());
        offset = page["next_offset"].clone();
    }
    assert!(sizes.len() > 1 && sizes.iter().sum::<usize>() == 23, "{sizes:?}");
}
