//! Keeping a login alive, with refresh tokens that work once.

use std::thread;

use super::rig::{LOGIN_FILE, Provider};
use crate::support::*;

#[test]
fn many_processes_share_one_refresh_and_each_call_runs_once() {
    need_clients!();
    let provider = Provider::start();
    provider.login(&[]).assert_success();
    provider.control(json!({"forget": ["access"]}));
    thread::scope(|threads| {
        for mut command in (0..8).map(|_| provider.call_command()) {
            threads.spawn(move || command.run().assert_success().status);
        }
    });
    let state = provider.control(json!({}));
    assert_eq!([&state["refreshes"], &state["replays"], &state["calls"]], [1, 0, 8]);
}

#[test]
fn a_token_whose_time_is_up_is_renewed_before_use() {
    need_clients!();
    let provider = Provider::start();
    provider.control(json!({"life": 0}));
    provider.login(&[]).assert_success();
    provider.control(json!({"life": 3600}));
    provider.call().assert_success();
    provider.call().assert_success();
    assert_eq!(provider.control(json!({}))["refreshes"], 1);
}

#[test]
fn no_failure_of_the_token_endpoint_erases_the_login() {
    need_clients!();
    let provider = Provider::start();
    provider.login(&[]).assert_success();
    let before = provider.home.read(LOGIN_FILE);
    for status in [503, 429, 302, 204] {
        provider.control(json!({"forget": ["access"], "token_status": status}));
        provider.call().assert_failure(&format!("answered {status}")).assert_failure("try again later");
        assert_eq!(provider.home.read(LOGIN_FILE), before);
    }
    provider.control(json!({"token_status": 200}));
    provider.call().assert_success();

    let before = provider.home.read(LOGIN_FILE);
    provider.control(json!({"forget": ["access", "refresh"]}));
    provider.call().assert_failure("invalid_grant").assert_failure("anyevent-mcp login notes");
    assert_eq!(provider.home.read(LOGIN_FILE), before);
}

#[test]
fn a_running_broker_takes_up_a_login_and_its_calls_share_one_refresh() {
    need_clients!();
    let provider = Provider::start();
    let mut broker = provider.home.spawn("mcp-multibroker", &["--stdio", "notes", &format!("{}/mcp", provider.origin)]);
    broker.call("notes.count", json!({})).assert_tool_error("anyevent-mcp login notes");
    provider.login(&[]).assert_success();
    wait_until("the child's next start", || !broker.call("notes.count", json!({})).is_error());

    provider.control(json!({"forget": ["access"], "calls": 0}));
    for id in [(); 8].map(|()| broker.begin_call("notes.count", json!({}))) {
        broker.reply(id).assert_text("counted");
    }
    let state = provider.control(json!({}));
    assert_eq!([&state["refreshes"], &state["replays"], &state["calls"]], [1, 0, 8]);

    provider.home.run("anyevent-mcp", &["logout", "notes"]).assert_success();
    broker.call("notes.count", json!({})).assert_tool_error("anyevent-mcp login notes");
}
