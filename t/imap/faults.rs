//! Servers that are slow, endless, odd or gone.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::relay::{Act, Relay};
use super::{User, inbox, uids};
use crate::support::{Value, assert_contains, assert_lacks, json, wait_until};

fn search(word: &str) -> Value {
    json!({"mailbox": "INBOX", "filter": {"body": word}})
}

#[test]
fn an_endless_or_malformed_reply_is_an_error_in_bounded_memory_and_the_next_call_works() {
    need_dovecot!();
    let user = User::with_notes(1);
    let endless = |start, again: &str| Act::Endless(start, again.repeat(65536 / again.len()), Duration::ZERO);
    let _relay = Relay::start(&user, &[], move |line| match line.split('"').nth(1).unwrap_or_default() {
        "line" => endless("* SEARCH ", "1"),
        "lines" => endless("", "* OK still here\r\n"),
        "items" => endless("", "* SEARCH 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1\r\n"),
        "literal" => endless("* 1 FETCH (BODY[] {4000000000}\r\n", "x"),
        "nest" => Act::answer(&format!("* SEARCH {}", "(".repeat(100_000))),
        "http" => Act::answer("HTTP/1.1 400 Bad Request"),
        "tag" => Act::answer("z9 OK done"),
        "bye" => Act::answer("* BYE going \x1B[2J down"),
        _ => Act::Pass,
    });
    let mut server = user.serve();
    for (word, message) in [
        ("line", "larger than 64 MiB"),
        ("lines", "larger than 64 MiB"),
        ("items", "larger than 64 MiB"),
        ("literal", "larger than 64 MiB"),
        ("nest", "nests too deeply"),
        ("http", "is not IMAP"),
        ("tag", "a command that was not sent"),
        ("bye", r"closed the connection: going \u{1B}[2J down"),
    ] {
        server.call("messages", search(word)).assert_tool_error(message);
        assert_eq!(uids(&inbox(&mut server).object()), [1]);
    }
    let peak = server.process().figure("status", "VmHWM").unwrap();
    assert!(peak < 200 << 10, "{peak} KiB");
}

#[test]
fn a_silent_or_dripping_server_ends_the_call_at_its_deadline() {
    need_dovecot!();
    let user = User::with_notes(1);
    let _relay = Relay::start(&user, &[], |line| match line {
        _ if line.contains("silent") => Act::silence(),
        _ if line.contains("drip") => Act::Endless("* OK ", ".".into(), Duration::from_millis(20)),
        _ => Act::Pass,
    });
    let mut server = user.serve_with(&["--set", "call_wait=2"]);
    for call in ["silent", "drip"].map(|word| server.begin_call("messages", search(word))) {
        server.reply(call).assert_tool_error("did not answer in time");
    }
}

#[test]
fn a_slow_search_holds_up_no_other_call_and_cancelling_frees_its_connection() {
    need_dovecot!();
    let user = User::with_notes(1);
    let relay = Relay::start(&user, &[], |line| if line.contains("slow") { Act::silence() } else { Act::Pass });
    let mut server = user.serve();
    let first = server.begin_call("messages", search("slow"));
    wait_until("the slow search", || relay.sent("slow").len() == 1);
    assert_eq!(uids(&inbox(&mut server).object()), [1]);

    (0..4).for_each(|_| _ = server.begin_call("messages", search("slow")));
    wait_until("five slow searches", || relay.sent("slow").len() == 5);
    let waiting = server.begin_call("messages", search("Body"));
    server.cancel(first);
    assert_eq!(uids(&server.reply(waiting).object()), [1]);
    wait_until("the end of the cancelled connection", || relay.ended() == 1);
    assert_eq!(relay.sent("AUTHENTICATE").len(), 6);
}

#[test]
fn a_change_whose_reply_is_lost_is_never_repeated() {
    need_dovecot!();
    let mut user = User::with_notes(1);
    let changes = [" APPEND ", " COPY ", " STORE ", " CREATE "];
    let relay = Relay::start(&user, &[], move |line| match changes.iter().any(|verb| line.contains(verb)) {
        true => Act::LoseReply,
        false => Act::Pass,
    });
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    for (tool, arguments) in [
        ("append", json!({"mailbox": "INBOX", "subject": "once"})),
        ("copy", folder.with(json!({"uids": [1], "destination": "Drafts"}))),
        ("flags", folder.with(json!({"uids": [1], "operation": "add", "flags": ["a"]}))),
        ("mailbox", json!({"operation": "create", "mailbox": "New"})),
    ] {
        inbox(&mut server).assert_ok();
        server
            .call(tool, arguments)
            .assert_tool_error("may or may not have happened, and was not repeated")
            .assert_in_doubt(true);
    }
    assert_eq!(changes.map(|verb| relay.sent(verb).len()), [1; 4]);
    assert_eq!([user.find("INBOX", "SUBJECT once"), user.find("Drafts", "ALL")], [[2], [1]]);
}

#[test]
fn a_connection_that_died_while_idle_is_replaced_without_an_error() {
    need_dovecot!();
    let mut user = User::with_notes(1);
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    for _ in 0..3 {
        inbox(&mut server).assert_ok();
    }
    assert_eq!(relay.sent("AUTHENTICATE").len(), 1);
    relay.hang_up();
    inbox(&mut server).assert_ok();
    relay.hang_up();
    server.call("append", json!({"mailbox": "INBOX", "subject": "once"})).assert_ok();
    assert_eq!(user.find("INBOX", "SUBJECT once"), [2]);
}

#[test]
fn a_server_that_wants_id_first_gets_it_and_one_without_sasl_gets_login() {
    need_dovecot!();
    let user = User::with_notes(1);
    let is_named = AtomicBool::new(false);
    let relay = Relay::start(&user, &[(" AUTH=PLAIN", "")], move |line| {
        is_named.fetch_or(line.contains(" ID ("), Ordering::SeqCst);
        let is_refused = line.contains("EXAMINE") && !is_named.load(Ordering::SeqCst);
        if is_refused { Act::answer("TAG NO EXAMINE Unsafe Login") } else { Act::Pass }
    });
    assert_eq!(uids(&inbox(&mut user.serve()).object()), [1]);
    assert_contains(&relay.sent(" LOGIN ")[0], &user.name);
}

#[test]
fn any_text_may_follow_a_plus() {
    need_dovecot!();
    let user = User::with_notes(1);
    let _relay =
        Relay::start(&user, &[("+ \r\n", "+ go ahead, (not Base64\r\n"), ("+ OK\r\n", "+\r\n")], |_| Act::Pass);
    assert_eq!(uids(&user.serve().call("messages", search("é")).object()), [0; 0]);
}

#[test]
fn a_call_that_the_server_has_no_room_for_waits_for_a_connection_of_ours() {
    need_dovecot!();
    let user = User::with_notes(1);
    let (is_full, turned_away) = (AtomicBool::new(false), Barrier::new(2));
    let relay = Relay::start(&user, &[], move |line| {
        if line.contains("AUTHENTICATE") && is_full.swap(true, Ordering::SeqCst) {
            turned_away.wait();
            return Act::answer("TAG NO [LIMIT] Maximum number of connections exceeded");
        }
        if line.contains("held") {
            turned_away.wait();
        }
        Act::Pass
    });
    let mut server = user.serve();
    let held = server.begin_call("messages", search("held"));
    wait_until("the first search", || relay.sent("held").len() == 1);
    assert_eq!(uids(&inbox(&mut server).object()), [1]);
    server.reply(held).assert_ok();

    let _full = Relay::start(&user, &[], |_| Act::answer("TAG NO [LIMIT] full"));
    assert_lacks(&inbox(&mut server).assert_tool_error("[LIMIT] full").error_text(), "sign in again");
}

#[test]
fn mail_that_was_restored_under_a_running_session_is_read_by_a_new_one() {
    need_dovecot!();
    let user = User::with_notes(1);
    let save = |subject: &str| format!(r"printf 'Subject: {subject}\n\n' | doveadm save");
    user.administer(&format!("cp -a mail backup; {}", save("lost")));
    let mut server = user.serve();
    let mut newest = || {
        let page = inbox(&mut server).object();
        json!([page["uidvalidity"] == 77, page["messages"][0]["uid"], page["messages"][0]["subject"]])
    };
    assert_eq!(newest(), json!([false, 2, "lost"]));
    let restore = "mv mail old; mv backup mail; doveadm mailbox update --uid-validity 77 INBOX";
    user.administer(&format!("{restore}; {}; doveadm fetch hdr.subject all", save("later")));
    assert_eq!(newest(), json!([true, 2, "later"]));
}

#[test]
fn a_session_that_can_open_its_mailbox_no_more_is_replaced_once() {
    need_dovecot!();
    let user = User::with_notes(1);
    // Dovecot does so once its index files have been removed. The tag tells a session that has served a call.
    let relay = Relay::start(&user, &[], |line| {
        let is_old = line.split(' ').next().and_then(|tag| tag.strip_prefix('a')?.parse::<u32>().ok()) > Some(5);
        match line.contains("EXAMINE") && (is_old || line.contains("Drafts")) {
            true => Act::answer("TAG NO Mailbox was deleted under us"),
            false => Act::Pass,
        }
    });
    let mut server = user.serve();
    (0..3).for_each(|_| assert_eq!(uids(&inbox(&mut server).object()), [1]));
    server.call("messages", json!({"mailbox": "Drafts"})).assert_tool_error("deleted under us");
    assert_eq!(relay.sent("EXAMINE \"Drafts").len(), 2);
}
