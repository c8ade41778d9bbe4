//! Headers from the owner's settings, and keeping secrets out of sight.

use super::rig::{allowing, fetch};
use super::site::{Site, response};
use crate::ask::rig::Script;
use crate::support::*;

#[test]
fn a_configured_header_reaches_its_origin_and_never_the_model() {
    let mirror = || {
        Site::answering(|seen| {
            let value = seen.header("authorization").unwrap_or("none");
            response(200, &format!("X-Echo: {value}"), format!("you sent {value}\n"))
        })
    };
    let (home, own, other) = (Home::create(), mirror(), mirror());
    home.settings(&format!("[program mcp-http]\nheader.api = {} Authorization: Bearer hush-hush-1\n", own.url("/")));
    let mut server = allowing(&home, &[]);
    let reply = server
        .call("request", json!({"url": own.url("/"), "headers": {"authorization": "mine", "accept-encoding": "br"}}));
    assert_eq!(own.seen()[0].header("accept-encoding"), Some("gzip, deflate"));
    assert_eq!(own.seen()[0].header("authorization"), Some("Bearer hush-hush-1"));
    assert_contains(&reply.text(), "you sent ***");
    assert_lacks(&reply.text(), "hush");
    assert_eq!(fetch(&mut server, json!({"url": own.url("/"), "grep": "hush"}))["body"], "");
    assert_eq!(fetch(&mut server, json!({"url": own.url("/"), "method": "TRACE"}))["body"], "you sent none\n");
    assert_eq!(fetch(&mut server, json!({"url": other.url("/")}))["body"], "you sent none\n");
}

#[test]
fn a_faulty_setting_stops_the_server_without_showing_its_value() {
    let home = Home::create();
    for (value, error) in [
        ("Authorization: Bearer hush", "write ORIGIN NAME: VALUE"),
        ("a.test Authorization: hush", "the origin"),
        ("https://a.test/v1 Authorization: hush", "no path"),
        ("https://a.test Host: hush", "cannot be set"),
    ] {
        home.settings(&format!("[program mcp-http]\nheader.api = {value}\n"));
        let finished = home.run("mcp-http", &["--stdio"]);
        assert_lacks(&finished.assert_failure(error).assert_failure("global.ini:2").stderr, "hush");
    }
}

#[test]
fn secrets_stay_out_of_prompts_the_log_and_the_audit_trail() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut person = Script::new(&home);
    let setting = format!("header.api={} X-Owner: hush-hush-1", site.url(""));
    let mut server = person.serve(home.server_command("mcp-http", &["--ask", "helper", "--set", &setting]));
    let arguments = json!({
        "url": site.url("/a?key=query-secret"), "method": "POST", "body_base64": "Ym9keXNlY3JldA==",
        "headers": {"Authorization": "Bearer hush2", "X-Api-Key": "hush3"},
        "cookie_jar": {"version": 2, "127.0.0.1": {"/": {"sid": {"value": "hush4"}}}},
    });
    let id = server.begin_call("request", arguments);
    let asked = person.next();
    assert_lacks(&asked.request.to_string(), "hush");
    for shown in ["x-owner", "authorization", "sid"] {
        assert_contains(&asked.request.to_string(), shown);
    }
    asked.allow_once();
    server.reply(id).assert_ok();
    assert_eq!(site.seen()[0].header("cookie"), Some("sid=hush4"));
    for record in [server.wait_for_stderr("POST"), json!(home.audit()).to_string()] {
        assert_contains(&record, &site.url("/a"));
        ["hush", "query-secret", "Ym9keX"].iter().for_each(|secret| assert_lacks(&record, secret));
    }
}
