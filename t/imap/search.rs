//! Finding messages: filters, pages, threads and sorting.

use std::thread;
use std::time::Duration;

use super::relay::{Act, Relay};
use super::{User, inbox, pages, uids};
use crate::support::{Session, Value, assert_contains, json};

/// Four messages that differ in all that a filter can test.
fn varied() -> User {
    let mut user = User::new();
    let big = "x".repeat(5000);
    for (flags, day, head, body) in [
        (r"\Seen \Answered", "15-Oct", "From: alice@example.net\r\nTo: bob@example.net\r\nSubject: old", "apples"),
        (
            r"\Flagged $Junk",
            "01-Nov",
            "From: alice@example.net\r\nCc: carol@example.net\r\nSubject: a \"b\" \\",
            "pears",
        ),
        (r"\Deleted", "02-Nov", "From: dan@example.net\r\nBcc: erin@example.net\r\nSubject: Invoice 1", &big),
        (r"\Draft", "03-Nov", "From: dan@example.net\r\nX-Tag: blue\r\nSubject: Re: Invoice 1", "plums"),
    ] {
        let message = format!("Date: {} 2025 12:00:00 +0000\r\n{head}\r\n\r\n{body}\r\n", day.replace('-', " "));
        user.imap(format!("APPEND INBOX ({flags}) \"{day}-2026 12:00:00 +0000\" {{{}+}}\r\n{message}", message.len()));
    }
    user
}

#[track_caller]
fn matching(server: &mut Session, filter: Value) -> Vec<u64> {
    uids(&server.call("messages", json!({"mailbox": "INBOX", "filter": filter})).object())
}

#[test]
fn the_manuals_filter_works_as_printed() {
    need_dovecot!();
    let user = varied();
    let filter = json!({
        "since": "1-Nov-2026",
        "any": [{"from": "alice@example.net"}, {"subject": "invoice"}],
        "not": {"deleted": true}
    });
    let page = user.serve().call("messages", json!({"mailbox": "INBOX", "limit": 20, "filter": filter})).object();
    assert_eq!(uids(&page), [4, 2]);
    assert_eq!(
        [&page["more"], &page["incomplete"], &page["next_cursor"]],
        [&json!(false), &json!(false), &Value::Null]
    );
}

#[test]
fn every_filter_key_selects_and_false_negates() {
    need_dovecot!();
    let mut user = varied();
    user.change("INBOX", &[]);
    let mut server = user.serve();
    let cases: [(Value, &[u64]); 20] = [
        (json!({"from": "ALICE"}), &[2, 1]),
        (json!({"to": "bob"}), &[1]),
        (json!({"cc": "carol"}), &[2]),
        (json!({"bcc": "erin"}), &[3]),
        (json!({"subject": "\"b\" \\"}), &[2]),
        (json!({"body": "plums"}), &[4]),
        (json!({"text": "carol"}), &[2]),
        (json!({"header": {"X-Tag": "blu", "From": "dan"}}), &[4]),
        (json!({"header": {"X-Tag": ""}}), &[4]),
        (json!({"since": "2026-11-02"}), &[4, 3]),
        (json!({"before": "2026-11-01"}), &[1]),
        (json!({"on": "1-Nov-2026"}), &[2]),
        (json!({"sent_since": "2025-11-03"}), &[4]),
        (json!({"sent_before": "2-Nov-2025"}), &[2, 1]),
        (json!({"sent_on": "2025-10-15"}), &[1]),
        (json!({"larger": 4000}), &[3]),
        (json!({"smaller": 4000}), &[4, 2, 1]),
        (json!({"keyword": "$Junk"}), &[2]),
        (json!({"all": [{"from": "dan"}, {"not": {"any": [{"draft": true}, {"seen": true}, {"to": "x"}]}}]}), &[3]),
        (json!({"subject": "x\r\na9 DELETE Drafts"}), &[]),
    ];
    for (filter, expected) in cases {
        assert_eq!(matching(&mut server, filter.clone()), expected, "{filter}");
    }
    let all = [4, 3, 2, 1];
    for (key, opposite, uid) in [
        ("seen", "unseen", 1),
        ("answered", "unanswered", 1),
        ("flagged", "unflagged", 2),
        ("deleted", "undeleted", 3),
        ("draft", "undraft", 4),
        ("recent", "old", 0),
        ("new", "old", 0),
    ] {
        let (having, lacking): (Vec<u64>, Vec<u64>) = all.iter().partition(|each| **each == uid);
        for (filter, expected) in [(key, true, &having), (key, false, &lacking), (opposite, true, &lacking)]
            .map(|(key, value, expected)| (json!({key: value}), expected))
        {
            assert_eq!(matching(&mut server, filter.clone()), *expected, "{filter}");
        }
    }
    server
        .call("messages", json!({"mailbox": "INBOX", "filter": {"frm": "a"}}))
        .assert_tool_error("did you mean from?");
    user.imap("STATUS Drafts (MESSAGES)");
}

#[test]
fn rows_hold_the_chosen_fields_and_given_uids_keep_their_order() {
    need_dovecot!();
    let mut user = varied();
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let row = &inbox(&mut server).object()["messages"][3];
    let keys: Vec<_> = row.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["uid", "subject", "from", "date", "flags", "size"]);
    assert_eq!((&row["date"], &row["size"]), (&json!("15 Oct 2025 12:00:00 +0000"), &json!(104)));

    let fields = ["uid", "to", "cc", "reply-to", "message-id", "internaldate"];
    let arguments = folder.with(json!({"uids": [2, 9, 4], "fields": fields, "headers": ["X-Tag"]}));
    let result = server.call("messages", arguments).object();
    assert_eq!((uids(&result), &result["missing_uids"]), (vec![2, 4], &json!([9])));
    let expected = json!({
        "uid": 2, "to": null, "cc": "carol@example.net", "reply-to": null, "message-id": null,
        "internaldate": "01-Nov-2026 12:00:00 +0000", "headers": {"x-tag": []}
    });
    assert_eq!(result["messages"][0], expected);
    assert_eq!(result["messages"][1]["headers"], json!({"x-tag": ["blue"]}));
    assert_eq!(
        server.call("messages", folder.with(json!({"fields": ["uid"]}))).object()["messages"][0],
        json!({"uid": 4})
    );
    server.call("messages", json!({"mailbox": "INBOX", "uids": [1]})).assert_tool_error("needs uidvalidity");
    server.call("messages", folder.with(json!({"headers": ["a)] x"]}))).assert_tool_error("no header name");
    assert_eq!(uids(&server.call("messages", json!({"mailbox": "Drafts"})).object()), [0; 0]);
}

#[test]
fn pages_are_full_however_sparse_the_uids() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=4);
    user.imap("CREATE Filler");
    user.append_notes("Filler", 1..=1000);
    user.change("Filler", &["COPY 1:* INBOX"; 25]);
    user.append_notes("INBOX", 5..=7);
    user.change("INBOX", &[r"UID STORE 5:25004 +FLAGS.SILENT (\Deleted)", "EXPUNGE"]);
    let found: Vec<_> = pages(&mut user.serve(), json!({"mailbox": "INBOX", "limit": 2})).iter().map(uids).collect();
    assert_eq!(found, [&[25007, 25006][..], &[25005, 4], &[3, 2], &[1]]);
}

#[test]
fn a_cursor_in_a_gap_searches_no_earlier_page_again() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=400);
    user.change("INBOX", &[r"UID STORE 1:110,148:300 +FLAGS.SILENT (\Deleted)", "EXPUNGE"]);
    let (folder, relay, mut server) = (user.folder("INBOX"), Relay::watching(&user), user.serve());
    for (before, newest, stretch) in [(148, &[147][..], "1:37"), (900, &[400], "1:137"), (2, &[], "1:137")] {
        let cursor = json!({"uidvalidity": folder.0["uidvalidity"], "before_uid": before});
        let arguments = json!({"mailbox": "INBOX", "limit": 1, "filter": {"subject": "note"}, "cursor": cursor});
        assert_eq!(uids(&server.call("messages", arguments).object()), newest);
        assert_contains(relay.sent("SEARCH 1:").last().unwrap(), &format!("SEARCH {stretch} SUBJECT"));
    }
    assert_eq!(relay.sent("SEARCH 1:").len(), 2);
}

#[test]
fn pages_keep_to_the_budget_and_lose_nothing_while_another_client_removes_mail() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=1500);
    let (folder, mut server) = (user.folder("INBOX"), user.serve());
    let all = pages(&mut server, json!({"mailbox": "INBOX", "limit": 1000}));
    assert!(all.len() > 2 && all.iter().all(|page| page.to_string().len() <= 48000));
    assert_eq!(all.iter().flat_map(uids).collect::<Vec<_>>(), Vec::from_iter((1..=1500).rev()));

    let by_uid = server.call("messages", folder.with(json!({"uids": Vec::from_iter(1..=1000)}))).object();
    assert!(by_uid.to_string().len() <= 48000);
    assert_eq!(by_uid["remaining_uids"], json!(Vec::from_iter(uids(&by_uid).len() + 1..=1000)));

    let mut arguments = json!({"mailbox": "INBOX", "limit": 2, "filter": {"subject": "note 12"}});
    arguments["cursor"] = json!({"uidvalidity": folder.0["uidvalidity"], "before_uid": 1201});
    user.change("INBOX", &[r"UID STORE 1:5,129,1201:1500 +FLAGS.SILENT (\Deleted)", "EXPUNGE"]);
    let found: Vec<_> = pages(&mut server, arguments).iter().flat_map(uids).collect();
    assert_eq!(found, [1200, 128, 127, 126, 125, 124, 123, 122, 121, 120, 12]);
}

#[test]
fn the_newest_messages_cost_the_same_traffic_in_a_large_mailbox() {
    need_dovecot!();
    let mut user = User::new();
    user.imap("CREATE Large");
    user.append_notes("INBOX", 1..=30);
    user.append_notes("Large", 1..=5000);
    user.append("Large", [format!("Subject: heavy\r\n\r\n{}", "0123456789\r\n".repeat(200_000))]);
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    server.call("mailboxes", json!({})).assert_ok();
    let mut cost = |arguments| {
        relay.take_bytes_received();
        let page = server.call("messages", arguments).object();
        assert_eq!(uids(&page).len(), 20);
        (relay.take_bytes_received(), page["next_cursor"].clone())
    };
    let (small, _) = cost(json!({"mailbox": "INBOX", "limit": 20}));
    let (large, mut cursor) = cost(json!({"mailbox": "Large", "limit": 20}));
    assert!(large < small * 5 / 4, "{large} bytes against {small}");
    cursor["before_uid"] = 100.into();
    let (deep, _) = cost(json!({"mailbox": "Large", "limit": 20, "cursor": cursor}));
    assert!(deep < small * 2, "{deep} bytes against {small}");
}

#[test]
fn a_search_that_runs_out_of_time_says_where_to_go_on() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=300);
    let _slow = Relay::start(&user, &[], |line| {
        // This stands for a slow server, and uses up more than half of the call's time. The rest is the margin.
        thread::sleep(Duration::from_millis(if line.contains("SEARCH 45:300") { 20_100 } else { 0 }));
        Act::Pass
    });
    let arguments = json!({"mailbox": "INBOX", "filter": {"any": [{"body": "y 44."}, {"body": "y 45."}]}});
    let found = pages(&mut user.serve_with(&["--set", "call_wait=40"]), arguments);
    let found: Vec<_> = found.iter().map(|page| (uids(page), page["incomplete"] == true)).collect();
    assert_eq!(found, [(vec![45], true), (vec![44], false)]);
}

#[test]
fn an_esearch_answer_gives_its_matches_or_an_error_but_never_a_false_zero() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=5);
    let _relay = Relay::start(&user, &[], |line| match line.split_once("BODY \"") {
        Some((_, data)) => Act::answer(&format!("* ESEARCH (tag \"TAG\") UID {}\r\nTAG OK", data.replace('"', ""))),
        None => Act::Pass,
    });
    let mut server = user.serve();
    assert_eq!(matching(&mut server, json!({"body": "ALL 1:3,5"})), [5, 3, 2, 1]);
    assert_eq!(matching(&mut server, json!({"body": "COUNT 1 all 4"})), [4]);
    for nothing in ["COUNT 0", "MODSEQ 7"] {
        assert_eq!(matching(&mut server, json!({"body": nothing})), [0; 0]);
    }
    for (data, error) in [("ALL 1:4294967295", "over 1000000"), ("ALL", "malformed"), ("COUNT 2", "does not list")] {
        server.call("messages", json!({"mailbox": "INBOX", "filter": {"body": data}})).assert_tool_error(error);
    }
}

fn international() -> User {
    let mut user = User::new();
    user.append(
        "INBOX",
        [
            "Subject: =?ISO-2022-JP?B?GyRCQEE1YT1xGyhC?=\r\n\r\n.\r\n",
            "From: =?iso-8859-1?q?J=FCrgen?= <j@example.net>\r\nSubject: plain\r\n\r\n.\r\n",
            "Subject: other\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nПривет\r\n",
        ],
    );
    user
}

#[test]
fn queries_beyond_ascii_are_sent_as_utf8_literals_and_only_those() {
    need_dovecot!();
    let user = international();
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    assert_eq!(matching(&mut server, json!({"subject": "plain"})), [2]);
    assert_eq!(relay.sent("CHARSET"), [""; 0]);
    assert_eq!(matching(&mut server, json!({"subject": "請求書"})), [1]);
    assert_eq!(relay.sent("CHARSET UTF-8 1:3 SUBJECT {9}").len(), 1);
    assert_eq!(matching(&mut server, json!({"any": [{"from": "JÜRGEN"}, {"body": "привет"}]})), [3, 2]);
    let threads = server.call("threads", json!({"mailbox": "INBOX", "filter": {"subject": "請求書"}})).object();
    assert_eq!(threads["threads"], json!([[1]]));
}

#[test]
fn a_server_that_refuses_utf8_gets_headers_matched_here_and_never_zero_hits() {
    need_dovecot!();
    let user = international();
    let _exchange = Relay::start(&user, &[], |line| match line.contains("UTF-8") {
        true => Act::answer("TAG NO [BADCHARSET (US-ASCII)] The specified charset is not supported."),
        false => Act::Pass,
    });
    let mut server = user.serve();
    assert_eq!(matching(&mut server, json!({"subject": "請求書"})), [1]);
    assert_eq!(matching(&mut server, json!({"not": {"from": "JÜRGEN"}, "smaller": 999})), [3, 1]);
    assert_eq!(matching(&mut server, json!({"any": [{"to": "é"}, {"subject": "other"}]})), [3]);
    for (tool, filter) in [("messages", json!({"body": "Привет"})), ("threads", json!({"subject": "請求書"}))]
    {
        server.call(tool, json!({"mailbox": "INBOX", "filter": filter})).assert_tool_error("nothing was searched");
    }
}

#[test]
fn threads_are_nested_uids_and_bounded() {
    need_dovecot!();
    let mut user = varied();
    let mut server = user.serve_with(&["--set", "max_result_bytes=1024"]);
    let mut threads = |arguments| server.call("threads", arguments);
    assert_eq!(threads(json!({"mailbox": "INBOX"})).object()["threads"], json!([[1], [2], [3, 4]]));
    let some = threads(json!({"mailbox": "INBOX", "uid_range": "2:3", "filter": {"from": "dan"}})).object();
    assert_eq!((&some["threads"], &some["uid_range"]), (&json!([[3]]), &json!("2:3")));
    for range in ["3:2", "1:*", "0:4", "1"] {
        threads(json!({"mailbox": "INBOX", "uid_range": range})).assert_tool_error("uid_range must be");
    }
    user.append_notes("INBOX", 1..=300);
    let (mut offset, mut count) = (json!(0), 0);
    while !offset.is_null() {
        let page = threads(json!({"mailbox": "INBOX", "offset": offset})).object();
        assert!(page.to_string().len() <= 1024);
        (offset, count) = (page["next_offset"].clone(), count + page["threads"].as_array().unwrap().len());
    }
    assert_eq!(count, 303);
}

#[test]
fn a_sorted_snapshot_stays_as_it_was_until_it_is_discarded() {
    need_dovecot!();
    let mut user = varied();
    let mut server = user.serve();
    let first = server.call("sort", json!({"mailbox": "INBOX", "operation": "create", "limit": 3})).object();
    assert_eq!([&first["uids"], &first["count"], &first["next_offset"]], [&json!([2, 3, 4]), &json!(4), &json!(3)]);
    let id = first["snapshot_id"].as_str().unwrap();
    assert_eq!(id.len(), 32);
    user.append("INBOX", ["Subject: aaa\r\n\r\n"]);
    let with = |operation, name| json!({"mailbox": name, "operation": operation, "snapshot_id": id, "offset": 3});
    let last = server.call("sort", with("page", "INBOX")).object();
    assert_eq!((&last["uids"], &last["next_offset"]), (&json!([1]), &Value::Null));
    server.call("sort", with("page", "Drafts")).assert_tool_error("no such snapshot");
    assert_eq!(server.call("sort", with("discard", "INBOX")).object(), json!({"ok": true}));
    server.call("sort", with("page", "INBOX")).assert_tool_error("no such snapshot");
    assert_eq!(
        server.call("sort", json!({"mailbox": "INBOX", "filter": {"from": "alice"}})).object()["uids"],
        json!([2, 1])
    );
}

#[test]
fn a_large_mailbox_stays_open_and_still_shows_what_other_clients_do() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("INBOX", 1..=1000);
    let fill = |user: &mut User| {
        user.imap("CREATE Large");
        user.change("INBOX", &["COPY 1:* Large"; 11]);
    };
    fill(&mut user);
    let (relay, mut server) = (Relay::watching(&user), user.serve());
    let mut newest = || server.call("messages", json!({"mailbox": "Large", "limit": 2})).object();
    assert_eq!(uids(&newest()), [11000, 10999]);
    user.append_notes("Large", [0]);
    user.change("Large", &[r"UID STORE 10999:11000 +FLAGS (\Deleted)", "UID EXPUNGE 11000"]);
    let page = newest();
    assert_eq!((uids(&page), &page["messages"][1]["flags"][0]), (vec![11001, 10999], &json!(r"\Deleted")));
    assert_eq!(relay.sent("EXAMINE").len(), 1);

    for removal in ["RENAME Large Elsewhere", "DELETE Large"] {
        user.imap(removal);
        fill(&mut user);
        let page = newest();
        assert_eq!((uids(&page), &page["uidvalidity"]), (vec![11000, 10999], &user.folder("Large").0["uidvalidity"]));
    }
    user.imap("DELETE Large");
    server.call("append", json!({"mailbox": "INBOX", "subject": "after"})).assert_ok();
}

#[test]
fn a_large_inbox_stays_open_and_is_never_read_after_a_rename() {
    need_dovecot!();
    let mut user = User::new();
    user.append_notes("Drafts", 1..=1000);
    // The second does not warn, so only the UIDVALIDITY tells.
    let servers: [&'static [(&str, &str)]; 2] = [&[], &[("* NO Internal", "* OK Internal")]];
    for (round, replacements) in servers.into_iter().enumerate() {
        user.change("Drafts", &["COPY 1:* INBOX"; 10]);
        let (relay, mut server) = (Relay::start(&user, replacements, |_| Act::Pass), user.serve());
        let mut newest = || uids(&server.call("messages", json!({"mailbox": "INBOX", "limit": 1})).object());
        assert_eq!([newest(), newest()], [[10_000 + u64::from(round > 0)]; 2]);
        assert_eq!(relay.sent("EXAMINE").len(), 1);
        user.imap(format!("RENAME INBOX Private{round}"));
        user.append_notes("INBOX", [1]);
        assert_eq!(newest(), [1]);
    }
}
