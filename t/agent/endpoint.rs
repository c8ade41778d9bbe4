//! The model's endpoint: its URL, its key and its failures.

use std::io::Read;

use super::rig::*;
use crate::support::*;

const KEY: &str = "sk-0123456789";

#[test]
fn a_busy_endpoint_is_asked_again_and_a_failed_run_resumes_where_it_was() {
    let home = Home::create();
    let append = calls("file-write", json!({"path": "a", "text": "x", "append": true}));
    let busy = |status| response(status, "Retry-After: 0", "busy");
    let site = endpoint([busy(429), append, busy(503), busy(503), busy(503), busy(503), says("ok")]);
    assert_stops(&start(&home, &site, &[], FS).run(), 1, "answered 503: busy");
    assert_eq!(resume(&home, &[]).assert_success().stdout, "ok\n");
    assert_eq!((home.read("project/a"), &requests(&site)[6]), ("x".into(), &requests(&site)[2]));
}

#[test]
fn the_key_reaches_the_endpoint_and_nothing_else() {
    let home = Home::create();
    let site = endpoint([response(401, "", json!({"error": {"message": format!("{KEY} is wrong")}}).to_string())]);
    let server = ["sh", "-c", "env >seen; exec mcp-fs --quiet project"];
    let finished = start(&home, &site, &[], &server).env("MCP_AGENT_API_KEY", KEY).run();
    assert_stops(&finished, 1, "[key] is wrong. Check MCP_AGENT_API_KEY");
    assert_eq!(site.seen()[0].header("authorization"), Some(&*format!("Bearer {KEY}")));
    let journal = home.read(home.state_dir().join(format!("agent/{}.jsonl", run_id(&home))));
    assert_lacks(&[finished.stderr, journal, home.read("seen")].concat(), KEY);
}

#[test]
fn the_key_is_not_sent_in_clear_to_another_machine() {
    need_programs!("bwrap");
    let home = Home::create();
    let program = built_program("mcp-agent");
    // The namespace has no way out, whatever the program does.
    let mut apart = home.command("bwrap", &["--dev-bind", "/", "/", "--unshare-net", program.to_str().unwrap()]);
    apart.args(["run", "--model", "m", "--endpoint", "http://model.invalid", "task", "--", "mcp-fs"]);
    apart.env("MCP_AGENT_API_KEY", KEY).run().assert_failure("would travel in clear");
}

#[test]
fn an_endpoint_may_be_written_with_or_without_its_path() {
    let (home, site) = (Home::create(), Site::answering(|_| says("ok")));
    let spellings = ["", "/v1/", "/v1/chat/completions", "/api/v2?version=1"];
    for spelling in spellings {
        start(&home, &site, &["--endpoint", &site.url(spelling)], FS).run().assert_success();
    }
    let usual = "POST /v1/chat/completions";
    assert_eq!(site.lines(), [usual, usual, usual, "POST /api/v2/chat/completions?version=1"]);
}

#[test]
fn something_that_is_no_endpoint_or_no_server_is_named() {
    let (home, site) = (Home::create(), Site::serving("", "<html>"));
    assert_stops(&start(&home, &site, &[], FS).run(), 1, "is no chat completion: <html>");
    assert_stops(&start(&home, &site, &[], &["no-such-server"]).run(), 1, "cannot start no-such-server");
}

#[test]
fn the_limit_on_time_ends_the_wait_for_a_model() {
    let (home, site) = (Home::create(), Site::start(|_, mut socket| socket.read(&mut [0]).map(drop)));
    let stopped = start(&home, &site, &["--max-time", "1"], FS).run();
    assert_stops(&stopped, 4, "limit of 1 s");
    assert_contains(&offered(&stopped)[0], "--max-time");
}
