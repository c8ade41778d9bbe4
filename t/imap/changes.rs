//! Flagging, copying, moving, storing and removing messages.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::User;
use super::relay::{Act, Relay};
use crate::support::{Value, assert_contains, assert_lacks, json};

#[test]
fn flags_and_keywords_change_on_the_named_uids_after_positions_have_shifted() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let mut flags = |uids: Value, operation, flags: Value| {
        server.call("flags", folder.with(json!({"uids": uids, "operation": operation, "flags": flags})))
    };
    flags(json!([5]), "add", json!(["seen"])).assert_ok();
    user.change("INBOX", &[r"UID STORE 1:2 +FLAGS (\Deleted)", "EXPUNGE"]);
    let result = flags(json!([3, 2, 4]), "add", json!([r"\SEEN", "$Junk"])).object();
    assert_eq!((&result["uids"], &result["missing_uids"]), (&json!([3, 4]), &json!([2])));
    flags(json!([4]), "remove", json!(["$Junk"])).assert_ok();
    flags(json!([1]), "add", json!([r"\Flagged"])).assert_tool_error("has none of these UIDs");
    for bad in [r"\Recent", "a b", "x)\r\na9 EXPUNGE"] {
        flags(json!([3]), "add", json!([bad])).assert_tool_error("or a keyword");
    }
    assert_eq!([user.find("INBOX", "SEEN"), user.find("INBOX", "KEYWORD $Junk")], [vec![3, 4, 5], vec![3]]);
}

#[test]
fn copy_and_move_report_the_new_uids() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    user.append_notes("Corbeille", [9]);
    user.change("INBOX", &[r"UID STORE 5 +FLAGS (\Deleted)"]);
    let (folder, trash, mut server) = (user.folder("INBOX"), user.folder("Corbeille"), user.serve());
    let copied = server.call("copy", folder.with(json!({"uids": [4, 1], "destination": "Corbeille"}))).object();
    assert_eq!((&copied["uids"], &copied["new_uids"]), (&json!([4, 1]), &json!([3, 2])));
    assert_eq!(copied["destination_uidvalidity"], trash.0["uidvalidity"]);
    let moved = server.call("move", folder.with(json!({"uids": [2], "destination": "Corbeille"}))).object();
    assert_eq!(moved["new_uids"], json!(user.find("Corbeille", "SUBJECT \"note 2\"")));
    server
        .call("move", folder.with(json!({"uids": [3], "destination": "Trash"})))
        .assert_tool_error("no mailbox \"Trash\"");
    assert_eq!(user.find("INBOX", "ALL"), [1, 3, 4, 5]);
}

#[test]
fn expunge_removes_only_what_it_names_and_says_what_stayed() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    user.change("INBOX", &[r"UID STORE 1:3 +FLAGS (\Deleted)"]);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let mut expunge = |more| server.call("expunge", folder.with(more));
    for vague in [json!({}), json!({"uids": []}), json!({"uids": [1], "all": true})] {
        expunge(vague).assert_tool_error("give either uids, or all: true");
    }
    expunge(json!({"uids": [5]})).assert_tool_error(r"none of these messages has the flag \Deleted");
    let some = expunge(json!({"uids": [2, 4]})).object();
    assert_eq!([&some["ok"], &some["uids"], &some["kept_uids"]], [&json!(false), &json!([2]), &json!([4])]);
    assert_eq!(user.find("INBOX", "ALL"), [1, 3, 4, 5]);
    let all = expunge(json!({"all": true})).object();
    assert_eq!([&all["ok"], &all["uids"], &all["count"]], [&json!(true), &json!([1, 3]), &json!(2)]);
    assert_eq!(user.find("INBOX", "ALL"), [4, 5]);
}

#[test]
fn an_expunge_that_the_server_accepts_and_ignores_is_not_called_done() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    user.change("INBOX", &[r"UID STORE 1 +FLAGS (\Deleted)"]);
    let _all_mail =
        Relay::start(&user, &[], |line| if line.contains("EXPUNGE") { Act::answer("TAG OK") } else { Act::Pass });
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    for more in [json!({"uids": [1]}), json!({"all": true})] {
        let result = server.call("expunge", folder.with(more)).object();
        assert_eq!([&result["ok"], &result["uids"], &result["kept_uids"]], [&json!(false), &json!([]), &json!([1])]);
    }
}

#[test]
fn an_expunge_that_cannot_be_verified_is_marked_as_in_doubt() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    user.change("INBOX", &[r"UID STORE 1 +FLAGS (\Deleted)"]);
    let has_expunged = AtomicBool::new(false);
    let _relay = Relay::start(&user, &[], move |line| match has_expunged.fetch_or(line.contains("EXPUNGE"), SeqCst) {
        true => Act::LoseReply,
        false => Act::Pass,
    });
    let reply = user.serve().call("expunge", user.folder("INBOX").with(json!({"uids": [1]})));
    reply.assert_tool_error("accepted EXPUNGE").assert_in_doubt(true);
}

#[test]
fn what_the_server_lacks_is_named_and_never_imitated() {
    need_dovecot!();
    let mut user = User::with_notes(5);
    user.change("INBOX", &[r"UID STORE 1:2 +FLAGS (\Deleted)"]);
    let lacking = &[(" MOVE", ""), (" UIDPLUS", ""), (" SORT", " X"), (" THREAD=ORDEREDSUBJECT", ""), (r" \*)]", ")]")];
    let _plain_server = Relay::start(&user, lacking, |_| Act::Pass);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    for (tool, more, message) in [
        ("move", json!({"uids": [1], "destination": "Drafts"}), "does not offer MOVE"),
        ("expunge", json!({"uids": [1]}), "does not offer UIDPLUS"),
        ("threads", json!({}), "does not offer THREAD"),
        ("flags", json!({"uids": [1], "operation": "add", "flags": ["Work"]}), "does not keep the flag Work"),
    ] {
        server.call(tool, folder.with(more)).assert_tool_error(message);
    }
    server.call("sort", json!({"mailbox": "INBOX"})).assert_tool_error("does not offer SORT");
    assert_eq!(user.find("INBOX", "ALL").len(), 5);
}

#[test]
fn a_changed_uidvalidity_stops_every_tool() {
    need_dovecot!();
    let mut user = User::new();
    user.imap("CREATE Box");
    user.append_notes("Box", 1..=3);
    let (old, mut server) = (user.folder("Box"), user.serve());
    let cursor = server.call("messages", json!({"mailbox": "Box", "limit": 1})).object()["next_cursor"].clone();
    let snapshot = server.call("sort", json!({"mailbox": "Box"})).object()["snapshot_id"].clone();
    user.imap("DELETE Box");
    user.imap("CREATE Box");
    user.append_notes("Box", 7..=9);
    user.change("Box", &[r"STORE 1 +FLAGS (\Deleted)"]);
    for (tool, arguments) in [
        ("flags", old.with(json!({"uids": [1], "operation": "add", "flags": [r"\Seen"]}))),
        ("move", old.with(json!({"uids": [1], "destination": "INBOX"}))),
        ("copy", old.with(json!({"uids": [1], "destination": "INBOX"}))),
        ("expunge", old.with(json!({"uids": [1]}))),
        ("expunge", old.with(json!({"all": true}))),
        ("messages", json!({"mailbox": "Box", "cursor": cursor})),
        ("messages", old.with(json!({"uids": [1]}))),
        ("previews", old.with(json!({"uids": [1]}))),
        ("message", old.with(json!({"uid": 1}))),
        ("part", old.with(json!({"uid": 1, "part": "1"}))),
        ("raw", old.with(json!({"uid": 1}))),
        ("threads", old.with(json!({}))),
        ("sort", json!({"mailbox": "Box", "operation": "page", "snapshot_id": snapshot})),
    ] {
        let error = server.call(tool, arguments).error_text();
        assert!(error.starts_with("UIDVALIDITY mismatch"), "{tool}: {error}");
    }
    assert_eq!([user.find("Box", "UNSEEN"), user.find("INBOX", "ALL")], [vec![1, 2, 3], vec![]]);
}

#[test]
fn a_draft_is_built_from_its_fields_and_no_field_adds_a_header() {
    need_dovecot!();
    let mut user = User::new();
    let (drafts, mut server) = (user.folder("Drafts"), user.serve());
    let subject = "Re: Grüße, ".repeat(12) + "Ende";
    for (uid, text) in [(1, "Hallo Jürgen,\n\n.\nbis später  \n"), (2, "From now 10 people will come. Café?\n")] {
        let fields = json!({
            "mailbox": "Drafts", "to": "\"Müller, Jürgen\" <j@example.net>, b@example.net", "cc": ["c@example.net"],
            "subject": subject, "text": text, "in_reply_to": "<1@example.net>"
        });
        let stored = server.call("append", fields).object();
        assert_eq!(stored, json!({"ok": true, "uidvalidity": drafts.0["uidvalidity"], "uid": uid}));
        let read = server.call("message", drafts.with(json!({"uid": uid}))).object();
        let envelope = ["From", "To", "Cc", "Subject", "In-Reply-To"].map(|key| &read["envelope"][key]);
        let to = "\"Müller, Jürgen\" <j@example.net>, b@example.net";
        assert_eq!(envelope, [&user.name, to, "c@example.net", &subject, "<1@example.net>"]);
        assert_eq!(read["text"], text);
    }
    assert_eq!(user.find("Drafts", "DRAFT HEADER References 1@example.net CC c@example.net BODY Hallo"), [1]);
    for (key, value, message) in [
        ("subject", "a\r\nBcc: x@example.net", "one line"),
        ("to", "a@example.net\r\nBcc: x@example.net", "one line"),
        ("to", "=?utf-8?q?a=0D=0ABcc:x@example.net?=", "not a list of addresses"),
        ("to", "just a name", "not a list of addresses"),
        ("in_reply_to", "<a@b>\r\nBcc:x@example.net", "must be a Message-ID"),
        ("in_reply_to", "17", "must be a Message-ID"),
    ] {
        server.call("append", json!({"mailbox": "Drafts", key: value})).assert_tool_error(message);
    }
    assert_eq!(user.find("Drafts", "ALL"), [1, 2]);
    let (to, subject) = (r#""Jürgen \"JJ\" Müller-Lüdenscheidt, Köln \\" <j@example.net>"#, "word ".repeat(14) + "end");
    server.call("append", json!({"mailbox": "Drafts", "to": to, "subject": subject})).assert_ok();
    let read = server.call("message", drafts.with(json!({"uid": 3}))).object();
    assert_eq!([&read["envelope"]["To"], &read["envelope"]["Subject"]], [to, &subject]);
    assert_lacks(&user.home.read(user.home.state_dir().join("audit.jsonl")), "Hallo");
}

#[test]
fn a_whole_message_is_stored_as_it_is_unless_it_is_malformed() {
    need_dovecot!();
    let mut user = User::new();
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let stored =
        |message: &str| json!({"mailbox": "INBOX", "data_base64": STANDARD.encode(message), "flags": ["$Label1"]});
    let message = "Subject: é\r\n\r\nFrom here on, {5}\r\n";
    server.call("append", stored(message)).assert_ok();
    assert_eq!(server.call("raw", folder.with(json!({"uid": 1}))).object()["data_base64"], STANDARD.encode(message));
    assert_contains(&server.call("raw", folder.with(json!({"uid": 1, "decode_text": true}))).text(), "Subject: é");

    let mbox = "Subject: x\r\n\r\nFrom jo@example.net Mon Nov  2 10:00:00 2026\r\n";
    server.call("append", stored(mbox)).assert_tool_error("line 3 looks like an mbox separator");
    server.call("append", stored("Subject: x\n\nbare\n")).assert_tool_error("CRLF");
    server.call("append", stored(&"a\r\n".repeat(400_000))).assert_tool_error("at most 1048576");
    server.call("append", json!({"mailbox": "INBOX", "data_base64": "not base64"})).assert_tool_error("must be Base64");
    server.call("append", json!({"mailbox": "INBOX"})).assert_tool_error("give either");
    user.serve_with(&["--allow-mbox-from"]).call("append", stored(mbox)).assert_ok();
    assert_eq!(user.find("INBOX", "KEYWORD $Label1 UNDRAFT"), [1, 2]);
}
