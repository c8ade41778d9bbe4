//! What a server built on the library gets, shown with the programs in `examples/`.

use super::rig::{Certificates, Listening, Post, TOKEN, example};
use crate::support::*;

fn guests(home: &Home, options: &[&str]) -> Listening {
    Listening::start(example(home, "guests", &["--bind", ":0"]).args(options))
}

fn hello(token: &str) -> String {
    format!("[\"echo\", \"{token}\", \"me\"]\r\n")
}

#[test]
fn the_short_example_has_rules_an_audit_trail_and_both_transports() {
    let home = Home::create();
    let mut stdio = Session::open(&mut example(&home, "notes", &["--stdio"]), Revision::V2025_11);
    stdio.call("note", json!({"text": "early"})).assert_tool_error("Permission denied");
    assert!(!home.exists("notes.txt"));

    home.rules("notes-default", "[rule]\naction=write\ndecision=allow\nsandbox-grants=\n");
    stdio.call("note", json!({"text": "one"})).assert_text("Noted.");
    let server = Listening::start(&mut example(&home, "notes", &["--bind", ":0", "--token", TOKEN]));
    server.call("note", json!({"text": "two"})).assert_text("Noted.");
    server.ask(&Post::json(&format!("/{TOKEN}/api/note"), json!({"text": "three"}))).assert(200, "Noted.");

    assert_eq!(home.read("notes.txt"), "one\ntwo\nthree\n");
    assert_eq!(home.audit().iter().filter(|record| record["outcome"] == "ok").count(), 3);
}

#[test]
fn changes_reach_stdio_clients_of_both_generations_and_delay_no_exit() {
    let home = Home::create();
    for revision in [Revision::V2025_11, Revision::V2026_07] {
        let mut session = Session::open(&mut example(&home, "conformance", &["--stdio"]), revision);
        if revision == Revision::V2026_07 {
            session.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            session.message("notifications/subscriptions/acknowledged");
        }
        session.call("test_trigger_tool_change", json!({})).assert_ok();
        session.message("notifications/tools/list_changed");
        assert!(session.close_stdin_and_wait().success());
    }
}

#[test]
fn a_guest_is_handed_over_with_the_bytes_behind_its_hello() {
    let home = Home::create();
    let server = guests(&home, &["--token", TOKEN]);
    let mut guest = server.connect();
    guest.send(hello(TOKEN) + "early\n");
    assert_eq!([guest.line(), guest.line()], ["welcome, me", "early"]);
    assert_eq!(guest.send("late\n").line(), "late");
    assert_eq!(server.ask(&server.listing()).status, 200);
}

#[test]
fn a_guest_that_is_turned_away_is_told_why() {
    let home = Home::create();
    let server = guests(&home, &["--token", TOKEN]);
    for (line, why) in [
        (hello("wrong"), "the token is wrong"),
        (hello(TOKEN).replace("echo", "other"), "open with"),
        ("[1,\n".into(), "must be a JSON array"),
        (format!("[{}", " ".repeat(5000)), "longer than 4096 bytes"),
    ] {
        let refusal: Value = serde_json::from_slice(&server.connect().send(line).rest()).unwrap();
        assert_eq!(refusal[0], "error");
        assert_contains(refusal[1].as_str().unwrap(), why);
    }
    assert_contains(&Listening::fs(&home, &[]).connect().send(hello(TOKEN)).line(), "takes only HTTP");
}

#[test]
fn only_the_connect_user_may_be_a_guest_and_only_until_revoked() {
    let home = Home::create();
    home.settings("user.editor = 1\nconnect_user = editor\n");
    let server = guests(&home, &[]);
    let token = |user: &str| {
        let url = example(&home, "guests", &[&format!("--print-url={user}")]).run().stdout;
        url.split('/').nth(3).unwrap().to_owned()
    };
    assert_contains(&server.connect().send(hello(&token("default"))).line(), "connect_user");
    let mut guest = server.connect();
    assert_eq!(guest.send(hello(&token("editor"))).line(), "welcome, me");

    home.run("anyevent-mcp", &["revoke-user", "editor"]).assert_success();
    assert!(guest.send("still there?\n").rest().is_empty());
}

#[test]
fn a_server_with_guests_listens_beside_stdio() {
    let home = Home::create();
    let args = ["--stdio", "--bind", ":0", "--token", TOKEN];
    let mut session = Session::open(&mut example(&home, "guests", &args), Revision::V2025_11);
    let log = session.wait_for_stderr(" without TLS");
    let port = log.split_once(" without TLS").unwrap().0.rsplit(':').next().unwrap().parse().unwrap();
    let mut guest = super::rig::Wire::open(port);
    assert_eq!(guest.send(hello(TOKEN)).line(), "welcome, me");
    assert!(session.close_stdin_and_wait().success() && guest.rest().is_empty());
}

#[test]
fn a_websocket_from_any_page_rests_on_its_token() {
    let home = Home::create();
    let server = guests(&home, &["--token", TOKEN]);
    let upgrade = |token: &str| {
        let request = Post::bare("GET", &format!("/{token}/tab")).with("Origin", "https://any.test");
        request
            .with("Upgrade", "WebSocket")
            .with("Connection", "Upgrade")
            .with("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
    };
    assert_eq!(server.ask(&upgrade(TOKEN)).status, 101);
    server.ask(&upgrade("wrong")).assert(404, "the token is wrong");
    server.ask(&upgrade(TOKEN).with("Host", "any.test")).assert(403, "hosts");
    server.ask(&upgrade(TOKEN).without("Sec-WebSocket-Key")).assert(400, "Sec-WebSocket-Key is missing");
}

#[test]
fn nodes_websocket_talks_to_the_hook_over_tls() {
    need_clients!();
    let home = Home::create();
    let certificates = Certificates::create(&home, "tls");
    let server = guests(&home, &[&["--token", TOKEN], &certificates.options()[..]].concat());
    home.write(
        "tab.mjs",
        "const tab = new WebSocket(process.argv[2]);
        tab.onopen = () => tab.send('x'.repeat(100000));
        tab.onmessage = ({data}) => { console.log(data.slice(0, 6), data.length); tab.close(); };",
    );
    let mut tab = node(&home, &home.path("tab.mjs"));
    tab.arg(format!("wss://localhost:{}/{TOKEN}/tab", server.port)).env("NODE_EXTRA_CA_CERTS", &certificates.authority);
    assert_eq!(tab.run().assert_success().stdout, "tab: x 100005\n");
}
