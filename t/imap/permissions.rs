//! What rules can say about mail.

use super::relay::Relay;
use super::{User, inbox};
use crate::ask::rig::Script;
use crate::support::{Revision, Session, Value, assert_contains, json};

fn allow(action: &str, more: &str) -> String {
    format!("[rule]\ndecision=allow\naction={action}\nsandbox-grants=\n{more}\n")
}

fn serve(user: &User) -> Session {
    Session::open(&mut user.command(&["--stdio"]), Revision::V2025_11)
}

#[test]
fn each_tool_needs_its_own_action_and_a_denied_call_makes_no_connection() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=3);
    let (folder, relay, mut server) = (user.folder("INBOX"), Relay::watching(&user), serve(&user));
    let calls: [(&str, &str, Value); 15] = [
        ("read", "mailboxes", json!({})),
        ("read", "lsub", json!({})),
        ("read", "messages", folder.with(json!({}))),
        ("read", "previews", folder.with(json!({"uids": [1]}))),
        ("read", "message", folder.with(json!({"uid": 1}))),
        ("read", "part", folder.with(json!({"uid": 1, "part": "1"}))),
        ("read", "raw", folder.with(json!({"uid": 1}))),
        ("read", "threads", folder.with(json!({}))),
        ("read", "sort", json!({"mailbox": "INBOX"})),
        ("flags", "flags", folder.with(json!({"uids": [1], "operation": "add", "flags": [r"\Deleted"]}))),
        ("copy", "copy", folder.with(json!({"uids": [2], "destination": "Drafts"}))),
        ("move", "move", folder.with(json!({"uids": [2], "destination": "Drafts"}))),
        ("append", "append", json!({"mailbox": "Drafts", "text": "x"})),
        ("expunge", "expunge", folder.with(json!({"uids": [1]}))),
        ("mailbox", "mailbox", json!({"operation": "create", "mailbox": "New"})),
    ];
    let mut tools: Vec<_> = calls.iter().map(|(_, tool, _)| *tool).collect();
    tools.push("meta-instructions");
    assert_eq!(server.tool_names(), tools);
    for (action, tool, arguments) in &calls {
        user.home.rules("imap-default", &allow(&format!("^(?!{action}\\z)"), ""));
        server.call(tool, arguments.clone()).assert_tool_error("Permission denied");
    }
    assert_eq!(relay.sent(""), [""; 0]);
    for (action, tool, arguments) in calls {
        user.home.rules("imap-default", &allow(action, "match.mailbox=^"));
        server.call(tool, arguments).assert_ok();
    }
    let audit = user.home.audit();
    let moved = audit.iter().rfind(|record| record["action"] == "move").unwrap();
    assert_contains(&moved.to_string(), r#"UID 2 in \"INBOX\""#);
    assert_eq!(user.serve_with(&["--read-only"]).tool_names(), [&tools[..9], &tools[15..]].concat());
}

#[test]
fn a_mailbox_rule_holds_for_other_spellings_destinations_and_renamed_parents() {
    need_dovecot!();
    let mut user = User::new();
    user.imap("CREATE Home");
    user.imap("CREATE Home/Private");
    user.append_notes("Home", [1]);
    let deny = |name| format!("[rule]\ndecision=deny\naction=^\nmatch.mailbox={name}\n");
    user.home.rules("imap-default", &[deny("INBOX"), deny("Home/Private"), allow("^(?!expunge)", "")].concat());
    let (home, mut server) = (user.folder("Home"), serve(&user));
    inbox(&mut server).assert_tool_error("Permission denied");
    server.call("messages", json!({"mailbox": "inBox"})).assert_tool_error("Permission denied");
    for spelling in ["Home/Private/", "home/private", "Home//Private"] {
        server.call("messages", json!({"mailbox": spelling})).assert_tool_error("there is no mailbox");
    }
    for (tool, arguments) in [
        ("move", home.with(json!({"uids": [1], "destination": "Home/Private"}))),
        ("mailbox", json!({"operation": "rename", "mailbox": "Home", "destination": "Open"})),
        ("mailbox", json!({"operation": "delete", "mailbox": "Home", "force": true})),
    ] {
        server.call(tool, arguments).assert_tool_error("Permission denied");
    }
    assert_eq!(user.find("Home", "ALL"), [1]);

    user.home.rules("imap-default", &allow("move", "match.mailbox=Home\nmatch.destination=Corbeille"));
    server
        .call("move", home.with(json!({"uids": [1], "destination": "Drafts"})))
        .assert_tool_error("Permission denied");
    server.call("move", home.with(json!({"uids": [1], "destination": "Corbeille"}))).assert_ok();
}

#[test]
fn a_prompt_shows_whose_messages_would_move_and_saves_a_rule_for_that_route() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=3);
    let arguments = user.folder("INBOX").with(json!({"uids": [2], "destination": "Corbeille", "reason": "tidying"}));
    let mut helper = Script::new(&user.home);
    let mut server = helper.serve(user.command(&["--stdio", "--ask", "helper"]));
    let call = server.begin_call("move", arguments.clone());
    let asked = helper.next();
    ["<ann@example.net>  note 2", "Corbeille", "tidying"]
        .iter()
        .for_each(|part| assert_contains(&asked.request.to_string(), part));
    asked.answer(asked.always());
    server.reply(call).assert_ok();
    let saved = user.home.read(user.home.config_dir().join("rules/imap-default.ini"));
    assert_contains(&saved, "match.destination=Corbeille\nmatch.mailbox=INBOX\n");
    assert_eq!(user.find("INBOX", "ALL"), [1, 3]);
}

#[test]
fn a_literal_in_another_spelling_matches_or_makes_the_rule_file_invalid() {
    need_dovecot!();
    let user = User::new();
    let (relay, mut server) = (Relay::watching(&user), serve(&user));
    for (line, error) in [
        ("match.mailbox=inbox/Old", "closed"),
        ("match.destination=Inbox", "closed"),
        ("match.mailbox=INBOX/*", "no * as a wildcard"),
        ("match.mailbox=\"INBOX/Old\"", "part of the value"),
        ("match.mailbox=^INBOX # all of it", "part of the value"),
        ("match.mailbox=*", "write ^ to match everything"),
        ("match.destination=*", "write ^ to match everything"),
        ("match.mailbox=", "name a mailbox"),
        ("match.user=*", "write ^ to match everything"),
    ] {
        let denial = format!("[rule]\ndecision=deny\naction=^\n{line}\nmessage=closed\n");
        user.home.rules("imap-default", &(denial + &allow("^", "")));
        let arguments = json!({"mailbox": "INBOX/Old", "uidvalidity": 1, "uids": [1], "destination": "INBOX"});
        server.call("move", arguments).assert_tool_error(error);
    }
    assert_eq!(relay.sent(""), [""; 0]);
}

#[test]
fn allowing_the_lists_or_a_star_always_saves_a_valid_rule_that_opens_no_mailbox() {
    need_dovecot!();
    let user = User::new();
    let mut helper = Script::new(&user.home);
    let mut server = helper.serve(user.command(&["--stdio", "--ask", "helper"]));
    for (tool, arguments) in [("mailboxes", json!({})), ("messages", json!({"mailbox": "*"}))] {
        let call = server.begin_call(tool, arguments);
        let asked = helper.next();
        asked.answer(asked.always());
        server.reply(call);
    }
    let saved = user.home.read(user.home.config_dir().join("rules/imap-default.ini"));
    assert_contains(&saved, "match.mailbox=^\\z\n");
    let mut server = serve(&user);
    server.call("mailboxes", json!({})).assert_ok();
    server.call("lsub", json!({})).assert_ok();
    server.call("messages", json!({"mailbox": "*"})).assert_tool_error("there is no mailbox");
    server.call("messages", json!({"mailbox": ""})).assert_tool_error("must not be empty");
    inbox(&mut server).assert_tool_error("Permission denied");
}

#[test]
fn a_forced_delete_needs_each_pending_approval_once_and_a_new_denial_still_holds() {
    need_dovecot!();
    let mut user = User::new();
    user.home.settings("[global]\napprove_yes = true\n");
    let mut server = Session::open(&mut user.command(&["--stdio", "--ask", "mcp"]), Revision::V2025_11);
    let arguments = json!({"operation": "delete", "mailbox": "Old", "force": true});
    // The second round also shows that the first one's approvals are used up.
    for is_denied in [false, true] {
        user.imap("CREATE Old");
        for _action in ["mailbox", "expunge"] {
            let text = server.call("mailbox", arguments.clone()).error_text();
            let id = text.split_once("pending as ").expect(&text).1.split(' ').next().unwrap();
            user.home.run("anyevent-mcp", &["approve", "--yes", id]).assert_success();
        }
        if is_denied {
            user.home.rules("imap-default", "[rule]\ndecision=deny\naction=mailbox\nmessage=closed\n");
            server.call("mailbox", arguments.clone()).assert_tool_error("closed");
        } else {
            server.call("mailbox", arguments.clone()).assert_ok();
        }
        assert_eq!(user.imap("LIST \"\" Old").contains("* LIST"), is_denied);
    }
}
