//! Many connections and many requests.

use std::thread;

use nix::sys::signal::Signal;

use super::rig::{Listening, Post, Wire};
use crate::support::*;

#[test]
fn idle_and_stalled_connections_delay_nobody_and_leave_nothing() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let before = server.descriptors_and_threads();
    let (head, starts) = (server.listing().head(), ["", "POST / HT", "["]);
    let open = |index: usize| {
        let mut connection = server.connect();
        match index % 5 {
            3 => drop(connection.send(&head)),
            4 => assert_eq!(connection.ask(&server.listing()).status, 200),
            kind => drop(connection.send(starts[kind])),
        }
        connection
    };
    let held: Vec<Wire> = (0..500).map(open).collect();

    server.call("test_simple_text", json!({})).assert_ok();
    drop(held);
    wait_until("descriptors and threads to return", || server.descriptors_and_threads() == before);
}

#[test]
fn at_the_limit_strangers_give_way_and_then_newcomers_are_told() {
    let home = Home::create();
    let server = Listening::fixture(&home, &["--set", "max_connections=3"]);
    let mut strangers: Vec<Wire> = (0..3).map(|_| server.connect()).collect();
    let admitted = |_| {
        let mut connection = server.connect();
        assert_eq!(connection.ask(&server.listing()).status, 200);
        connection
    };
    let mut users: Vec<Wire> = (0..3).map(admitted).collect();
    assert!(strangers.iter_mut().all(|stranger| stranger.rest().is_empty()));

    let refusal = server.ask(&server.listing());
    assert_eq!(refusal.assert(503, "too many connections").header("retry-after"), Some("1"));
    assert_eq!(users[0].ask(&server.listing()).status, 200);
    users.pop();
    wait_until("a free place", || server.ask(&server.listing()).status == 200);
}

#[test]
fn large_bodies_share_one_limit_and_small_ones_always_pass() {
    need_level_1!();
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let waiting = server.listing().with("Expect", "100-continue");
    let largest = waiting.clone().with("Content-Length", &(16 << 20).to_string());
    let chunked = waiting.without("Content-Length").with("Transfer-Encoding", "chunked");
    let begin = |request: &Post| {
        let mut connection = server.connect();
        assert_eq!(connection.send(request.head()).answer().status, 100);
        connection
    };
    let mut held: Vec<Wire> = (0..15).map(|_| begin(&largest)).collect();
    let mut last = begin(&chunked);

    server.connect().send(largest.head()).answer().assert(503, "too many large requests");
    assert_eq!(server.ask(&server.listing()).status, 200);
    let body = chunked.body();
    assert_eq!(last.send(format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len())).answer().status, 200);
    held.push(begin(&largest));
    held.pop();
    wait_until("room", || server.connect().send(largest.head()).answer().status == 100);
}

#[test]
fn a_low_descriptor_limit_lowers_the_connection_limit() {
    let home = Home::create();
    let line = "ulimit -n 64; exec mcp-fs --bind :0 --token t --auto-allow '*' project";
    let mut server = Listening::start(&mut home.command("sh", &["-c", line]));
    server.path = "/t/".into();
    let _strangers: Vec<Wire> = (0..100).map(|_| server.connect()).collect();
    server.call("stat", json!({"paths": ["."]})).assert_ok();
}

#[test]
fn calls_beyond_a_workers_lanes_wait_and_take_no_descriptor() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    let line = "ulimit -n 400; exec mcp-fs --bind :0 --token t --auto-allow '*' project";
    let mut server = Listening::start(&mut home.command("sh", &["-c", line]));
    server.path = "/t/".into();
    let read = server.calling(Revision::V2026_07, "file-read", json!({"path": "a.txt"}));
    let mut connections: Vec<Wire> = (0..230).map(|_| server.connect()).collect();
    connections.iter_mut().for_each(|connection| _ = connection.ask(&read).reply(200).assert_ok());
    let ([idle, _], worker) = (server.descriptors_and_threads(), server.process().descendants());

    worker.iter().for_each(|process| process.signal(Signal::SIGSTOP));
    connections.iter_mut().for_each(|connection| _ = connection.send(read.text()));
    wait_until("the lanes to fill", || server.descriptors_and_threads()[0] >= idle + 60);
    assert_eq!(server.ask(&server.listing()).status, 200);
    // A lane has both its ends here for a moment.
    assert!(server.descriptors_and_threads()[0] <= idle + 2 * 64);
    worker.iter().for_each(|process| process.signal(Signal::SIGCONT));
    connections.iter_mut().for_each(|connection| _ = connection.answer().reply(200).assert_ok());
    wait_until("the lanes to close", || server.descriptors_and_threads()[0] < idle + 4);
}

#[test]
fn a_client_that_stops_reading_or_leaves_mid_reply_costs_only_its_request() {
    let home = Home::create();
    let server = Listening::fixture(&home, &["--quiet", "--set", "max_result_bytes=4194304"]);
    let before = server.descriptors_and_threads();
    let large = server.calling(Revision::V2025_11, "test_header_argument", json!({"region": "x".repeat(4_000_000)}));
    let mut deaf = server.connect();
    assert_eq!(deaf.send(large.text()).line(), "HTTP/1.1 200 OK");

    server.call("test_simple_text", json!({})).assert_ok();
    drop(deaf);
    wait_until("descriptors and threads to return", || server.descriptors_and_threads() == before);
}

/// Each of four clients shakes hands and never says goodbye, every 25 calls.
fn load(server: &Listening, requests: usize) {
    let call = server.calling(Revision::V2025_11, "test_simple_text", json!({}));
    let visit = || {
        let session = server.initialize(json!({"elicitation": {}}));
        let (call, mut connection): (Post, _) = (call.clone().with("Mcp-Session-Id", &session), server.connect());
        (1..25).for_each(|_| assert_eq!(connection.ask(&call).status, 200));
    };
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..requests / 100).for_each(|_| visit()));
        }
    });
}

#[test]
fn after_100_000_requests_memory_and_descriptors_are_where_they_were() {
    need_level_1!();
    let home = Home::create();
    let server = Listening::fixture(&home, &["--quiet"]);
    let idle = server.descriptors_and_threads();
    let settled_kib = |requests| {
        load(&server, requests);
        wait_until("descriptors and threads to return", || server.descriptors_and_threads() == idle);
        server.process().figure("status", "RssAnon").unwrap()
    };
    let (before, after) = (settled_kib(5_000), settled_kib(100_000));
    // One smallest allocation lost per request would be three times this.
    assert!(after < before + 1024, "from {before} to {after} KiB");
}

#[test]
fn a_batchs_reply_is_no_larger_than_a_message() {
    let home = Home::create();
    home.write("project/big", "a".repeat(3_000_000));
    let server = Listening::fs(&home, &[]);
    let read = server.calling(Revision::V2025_03, "file-read", json!({"path": "big", "max_bytes": 4_000_000}));
    let answer = server.ask(&Post::json(&server.path, format!("[{}]", [read.body(); 7].join(","))));
    assert!(answer.body.len() <= 16 << 20);
    let replies = answer.json();
    Reply(replies[0].clone()).assert_ok();
    assert_contains(&replies[6]["error"].to_string(), "did not run");
}
