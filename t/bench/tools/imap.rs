//! The cases of mcp-imap, against a real Dovecot.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../imap/dovecot.rs"]
mod dovecot;

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use self::dovecot::{Dovecot, User};
use super::caller::{Caller, unique};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Value, json};

/// In a tenth of the input.
const NOTES: usize = 10_000;
const ATTACHED_LINES: usize = 5000;
const FOLDERS: usize = 30;
const OK: &str = r#""ok":true"#;

pub const SCENE: Scene = Scene {
    name: "imap",
    program: "mcp-imap",
    input: "100,000 messages, one with 3 MB attached; 300 mailboxes",
    needs: &["dovecot"],
    set_up,
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "expunge")),
        Case("mailboxes", LINEAR, |c| c.time(json!({}), &format!("folder-{}", FOLDERS * c.tenths))),
        Case("lsub", LINEAR, |c| c.time(json!({}), &format!("folder-{}", FOLDERS * c.tenths))),
        Case("messages", CONSTANT, |c| {
            c.time(json!({"mailbox": "INBOX", "limit": 20}), &format!(r#""note {}""#, NOTES * c.tenths - 18))
        }),
        Case("messages/search", LINEAR, |c| {
            c.time(json!({"mailbox": "INBOX", "filter": {"subject": "attached"}}), r#""uid":1,"#)
        }),
        Case("previews", CONSTANT, |c| c.time(in_inbox(c, json!({"uids": Vec::from_iter(2..=26)})), "Body 26.")),
        Case("message", CONSTANT, |c| c.time(in_inbox(c, json!({"uid": 1})), "See the file.")),
        Case("raw", CONSTANT, |c| c.time(in_inbox(c, json!({"uid": 1})), "next_offset")),
        Case("part", LINEAR, |c| {
            let (total, pieces) =
                c.pages(in_inbox(c, json!({"uid": 1, "part": "2"})), ["next_offset", "offset"], "data_base64");
            let bytes = pieces.iter().map(|piece| STANDARD.decode(piece.as_str().unwrap()).unwrap().len());
            assert_eq!(bytes.sum::<usize>(), 57 * ATTACHED_LINES * c.tenths);
            total
        }),
        Case("threads", LINEAR, |c| c.time(json!({"mailbox": "INBOX"}), &format!(r#""count":{}"#, NOTES * c.tenths))),
        Case("sort", LINEAR, |c| c.time(json!({"mailbox": "INBOX"}), &format!(r#""count":{}"#, NOTES * c.tenths))),
        Case("flags", CONSTANT, |c| c.time(in_inbox(c, flag(2, r"\Seen")), OK)),
        Case("copy", CONSTANT, |c| c.time(in_inbox(c, json!({"uids": [2], "destination": "folder-1"})), "new_uids")),
        Case("append", CONSTANT, |c| c.time(draft(), "uid")),
        Case("move", CONSTANT, |c| {
            let uid = c.call("append", draft(), "uid")["uid"].take();
            c.time(in_inbox(c, json!({"uids": [uid], "destination": "folder-2"})), "new_uids")
        }),
        Case("expunge", CONSTANT, |c| {
            let uid = c.call("append", draft(), "uid")["uid"].as_u64().unwrap();
            c.call("flags", in_inbox(c, flag(uid, r"\Deleted")), OK);
            c.time(in_inbox(c, json!({"uids": [uid]})), OK)
        }),
        Case("mailbox", LINEAR, |c| {
            let name = format!("new-{}", unique());
            ["create", "delete"]
                .map(|operation| c.time(json!({"operation": operation, "mailbox": name}), OK))
                .into_iter()
                .sum()
        }),
    ],
};

fn set_up(tenths: usize) -> [Caller; 3] {
    let mut user = User::on(Dovecot::shared());
    for number in 1..=FOLDERS * tenths {
        ["CREATE", "SUBSCRIBE"].iter().for_each(|verb| _ = user.imap(format!("{verb} folder-{number}")));
    }
    let head = "Subject: attached\r\nMIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n\
        --b\r\n\r\nSee the file.\r\n\
        --b\r\nContent-Type: application/octet-stream\r\nContent-Transfer-Encoding: base64\r\n\r\n";
    let attached = (STANDARD.encode([7; 57]) + "\r\n").repeat(ATTACHED_LINES * tenths);
    user.append("INBOX", [format!("{head}{attached}--b--\r\n")]);
    let last = (NOTES * tenths) as u32;
    (2..=last).step_by(1000).for_each(|first| user.append_notes("INBOX", first..=last.min(first + 999)));
    // As any mail program does. Until then all messages are recent, and Dovecot goes through them for each STATUS.
    ["SELECT INBOX", "UNSELECT"].iter().for_each(|command| _ = user.imap(command));
    let user = Rc::new(user);
    Caller::in_each_way(&user.home, &user.command(&[]), tenths).map(|mut caller| {
        caller.facts = caller.call("messages", json!({"mailbox": "INBOX", "limit": 1}), "uidvalidity");
        caller.keeping(&user)
    })
}

fn in_inbox(caller: &Caller, mut arguments: Value) -> Value {
    (arguments["mailbox"], arguments["uidvalidity"]) = ("INBOX".into(), caller.facts["uidvalidity"].clone());
    arguments
}

fn flag(uid: u64, flag: &str) -> Value {
    json!({"uids": [uid], "operation": "add", "flags": [flag]})
}

fn draft() -> Value {
    json!({"mailbox": "INBOX", "to": ["ann@example.net"], "subject": "A draft", "text": "Some text."})
}
