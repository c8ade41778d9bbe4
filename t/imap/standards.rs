//! What the RFCs allow a server, or ask of a client, and Dovecot alone does not bring out.

use super::relay::{Act, Relay};
use super::{User, inbox, uids};
use crate::support::{Value, assert_lacks, json, wait_until};

#[test]
fn an_alert_reaches_the_result_and_the_log_once() {
    need_dovecot!();
    let user = User::with_notes(3);
    let _relay = Relay::start(&user, &[("* 3 EXISTS", "* NO [alert] 95% full\r\n* 3 EXISTS")], |_| Act::Pass);
    let mut server = user.serve();
    assert_eq!(inbox(&mut server).object()["server_alerts_for_the_user"], json!(["95% full"]));
    server.wait_for_stderr("the server alerts: 95% full");
    assert_lacks(&server.call("mailboxes", json!({})).text(), "alerts");
}

#[test]
fn a_server_with_only_imap4rev2_gets_utf8_names_and_has_what_that_includes() {
    need_dovecot!();
    let mut user = User::with_notes(3);
    let only_rev2 = &[("IMAP4rev1", "IMAP4rev2"), (" MOVE", ""), (" UIDPLUS", "")];
    let relay = Relay::start(&user, only_rev2, |line| match line {
        _ if line.contains(" LSUB ") => Act::answer("TAG BAD unknown command"),
        _ if line.contains(" CREATE ") => Act::answer("TAG OK"),
        _ => Act::Pass,
    });
    user.imap("CREATE R&-D");
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    server.call("move", folder.with(json!({"uids": [1], "destination": "R&-D"}))).assert_ok();
    assert_eq!(user.find("INBOX", "ALL"), [2, 3]);
    assert_eq!(server.call("lsub", json!({})).object()["mailboxes"][0][2], "Drafts");
    server.call("mailbox", json!({"operation": "create", "mailbox": "Q&A"})).assert_ok();
    assert_eq!(relay.sent("CREATE \"Q&A\"").len(), 1);
}

#[test]
fn a_later_kind_of_sort_stands_for_the_first() {
    need_dovecot!();
    let user = User::with_notes(3);
    let _relay = Relay::start(&user, &[(" IDLE SORT ", " IDLE ")], |_| Act::Pass);
    assert_eq!(user.serve().call("sort", json!({"mailbox": "INBOX"})).object()["uids"], json!([1, 2, 3]));
}

#[test]
fn news_of_another_mailbox_does_not_make_a_full_one_look_empty() {
    need_dovecot!();
    let mut user = User::new();
    user.imap("CREATE Work");
    user.append_notes("Work", [1]);
    let chatty = &[("* STATUS Work (MESSAGES", "* STATUS Drafts (MESSAGES 0)\r\n* STATUS Work (UNSEEN 0 MESSAGES")];
    let _relay = Relay::start(&user, chatty, |_| Act::Pass);
    let delete = json!({"operation": "delete", "mailbox": "Work"});
    user.serve().call("mailbox", delete).assert_tool_error("holds 1 messages");
}

#[test]
fn without_unselect_the_open_mailbox_is_left_before_it_is_counted_and_nothing_is_expunged() {
    need_dovecot!();
    let mut user = User::new();
    user.imap("CREATE Work");
    user.append_notes("Work", [1]);
    let relay = Relay::start(&user, &[(" UNSELECT", "")], |_| Act::Pass);
    let (folder, mut server) = (user.folder("Work"), user.serve());
    server.call("flags", folder.with(json!({"uids": [1], "operation": "add", "flags": [r"\Deleted"]}))).assert_ok();
    server.call("mailbox", json!({"operation": "delete", "mailbox": "Work"})).assert_tool_error("holds 1 messages");
    assert_eq!((relay.sent("EXAMINE").len(), user.find("Work", "DELETED")), (1, vec![1]));
}

#[test]
fn a_move_that_fails_halfway_says_what_has_left_and_one_in_steps_gives_all_new_uids() {
    need_dovecot!();
    let mut user = User::with_notes(3);
    let relay = Relay::start(&user, &[], |line| match line {
        _ if line.contains("MOVE 1:2") => Act::answer("* 1 EXPUNGE\r\nTAG NO [OVERQUOTA] full"),
        _ if line.contains("MOVE 2:3") => Act::answer("* OK [COPYUID 7 2 10] a\r\n* OK [COPYUID 7 3 11] b\r\nTAG OK"),
        _ => Act::Pass,
    });
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let moving = |uids: [u32; 2]| folder.with(json!({"uids": uids, "destination": "Drafts"}));
    assert_eq!(server.call("move", moving([2, 3])).object()["new_uids"], json!([10, 11]));
    assert_lacks(&server.call("move", moving([1, 2])).error_text(), "have left");
    drop(relay);

    let _relay = Relay::start(&user, &[(" OK Move completed", " NO [OVERQUOTA] full")], |_| Act::Pass);
    server.call("move", moving([1, 2])).assert_tool_error("OVERQUOTA").assert_tool_error("look for them there: 1:2");
}

#[test]
fn a_flag_whose_removal_would_not_last_is_refused_if_a_message_has_it() {
    need_dovecot!();
    let mut user = User::with_notes(3);
    user.change("INBOX", &[r"UID STORE 1 +FLAGS (\Answered)"]);
    let _relay = Relay::start(&user, &[(r"[PERMANENTFLAGS (\Answered ", "[PERMANENTFLAGS (")], |_| Act::Pass);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let removal = |uid: u32| folder.with(json!({"uids": [uid], "operation": "remove", "flags": [r"\Answered"]}));
    server.call("flags", removal(1)).assert_tool_error(r"remove the flag \Answered");
    server.call("flags", removal(2)).assert_ok();
}

#[test]
fn no_command_line_is_longer_than_servers_must_take() {
    need_dovecot!();
    let mut user = User::with_notes(3);
    let scattered: Vec<u32> = (0..1000).map(|index| 4_000_000_000 + 2 * index).collect();
    let all_there =
        format!("* SEARCH {}\r\nTAG OK", scattered.iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
    let relay = Relay::start(&user, &[], move |line| match line {
        _ if line.len() > 8192 => Act::answer("TAG BAD line too long"),
        _ if line.contains("SEARCH UID 4000") => Act::answer(&all_there),
        _ => Act::Pass,
    });
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    server.call("flags", folder.with(json!({"uids": scattered, "operation": "add", "flags": ["Work"]}))).assert_ok();
    let sets: Vec<_> = relay.sent("STORE").iter().map(|line| line.split(' ').nth(3).unwrap().to_owned()).collect();
    assert_eq!(sets.join(",").split(',').map(|uid| uid.parse().unwrap()).collect::<Vec<u32>>(), scattered);

    let mut any: Vec<Value> = (0..40).map(|index| json!({"subject": format!("{index:0400}")})).collect();
    any.push(json!({"subject": "note 2"}));
    assert_eq!(uids(&server.call("messages", json!({"mailbox": "INBOX", "filter": {"any": any}})).object()), [2]);
}

#[test]
fn the_server_logs_out_when_it_ends() {
    need_dovecot!();
    let user = User::with_notes(3);
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    inbox(&mut server).assert_ok();
    server.close_stdin_and_wait();
    wait_until("LOGOUT", || relay.sent("LOGOUT").len() == 1);
}

#[test]
fn special_uses_are_asked_for_without_list_extended_and_a_refusal_costs_nothing() {
    need_dovecot!();
    let user = User::new();
    for refuses in [false, true] {
        let act =
            move |line: &str| if refuses && line.contains("RETURN") { Act::answer("TAG BAD no") } else { Act::Pass };
        let relay = Relay::start(&user, &[(" LIST-EXTENDED", "")], act);
        assert_eq!(user.serve().call("mailboxes", json!({})).object()["mailboxes"][0][2], "Corbeille");
        assert_eq!((relay.sent("RETURN (SPECIAL-USE)").len(), relay.sent("LIST").len()), (1, 1 + usize::from(refuses)));
    }
}

#[test]
fn in_a_thread_by_subject_grandchildren_count_as_children() {
    need_dovecot!();
    let user = User::with_notes(1);
    let _relay = Relay::start(&user, &[("* THREAD (1)", "* THREAD (1 2 3)(4 (5 6)(7))((8)(9))(10 11)")], |_| Act::Pass);
    let threads = json!([[1, [2], [3]], [4, [5], [6], [7]], [[8], [9]], [10, 11]]);
    assert_eq!(user.serve().call("threads", json!({"mailbox": "INBOX"})).object()["threads"], threads);
}
