//! What a run asks of its server, and what it makes of the answers.

use std::sync::atomic::{AtomicBool, Ordering};

use super::rig::*;
use crate::broker::rig::{Mock, steps};
use crate::http::client::old_server;
use crate::support::*;

#[test]
fn the_marker_and_not_the_wording_leaves_a_call_in_doubt() {
    let marker = json!({"anyevent-mcp/outcome-unknown": true});
    let failure = |meta: &Value| {
        let content = json!([{"type": "text", "text": "the outcome is unknown"}]);
        json!(["result", json!({"content": content, "isError": true, "_meta": meta}).to_string()])
    };
    let error = json!(["error", {"code": -32603, "message": "a bug", "data": marker}]);
    for (step, status, lists) in [(failure(&json!({})), 0, 2), (failure(&marker), 3, 1), (error, 3, 1)] {
        let (home, site) = (Home::create(), endpoint([calls("do", steps(json!([step]))), says("ok")]));
        let mock = Mock::new(&home, "a");
        let finished = start(&home, &site, &[], &["sh", "-c", mock.target.strip_prefix("stdio:").unwrap()]).run();
        assert_eq!(finished.status.code(), Some(status), "{}", finished.stderr);
        assert_eq!(mock.heard("tools/list").len(), lists, "one list for each reply of the model");
    }
}

#[test]
fn a_session_that_the_server_has_ended_is_replaced() {
    let has_ended = AtomicBool::new(false);
    let (url, requests) = old_server(move |_, request| {
        match request["method"].as_str()? {
            "initialize" => has_ended.store(false, Ordering::Relaxed),
            "tools/call" => has_ended.store(true, Ordering::Relaxed),
            _ => {}
        }
        has_ended.load(Ordering::Relaxed).then(|| "404 Not Found\r\n\r\n".into())
    });
    let (home, site) = (Home::create(), endpoint([calls("tool", json!({})), says("ok")]));
    agent(&home, &["run", "--model", "m", "--endpoint", &site.url("/v1"), "--url", &url, "task"])
        .run()
        .assert_success();
    assert_contains(&told(&site, "tool")[0], "did not run");
    let hellos: Vec<_> = requests.try_iter().filter(|request| request.contains("\"initialize\"")).collect();
    assert_eq!(hellos.len(), 2);
    assert_lacks(&hellos[1], "mcp-session-id");
}
