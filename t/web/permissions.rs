//! Rules and prompts, by method and URL.

use super::rig::{allow_rule, fetch, open, resolving};
use super::site::{Site, response};
use crate::ask::rig::Script;
use crate::support::*;

#[test]
fn allowing_get_does_not_allow_post() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut server = home.spawn("mcp-http", &["--stdio", "--auto-allow", "request,GET"]);
    fetch(&mut server, json!({"url": site.url("/"), "method": "get"}));
    server.call("request", json!({"url": site.url("/"), "method": "POST"})).assert_tool_error("Permission denied");
    assert_eq!(site.lines(), ["GET /"]);
}

#[test]
fn rules_see_the_url_that_is_sent_and_a_denial_holds_for_other_spellings() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let denial = format!("[rule]\ndecision=deny\naction=^\nmatch.url=^{}\nmessage=closed\n", site.url("/v1/admin"));
    home.rules("http-default", &(denial + &allow_rule("GET", &format!("^{}", site.url("/v1/")), "private-network")));
    let mut server = home.spawn("mcp-http", &["--stdio"]);
    for path in ["/v1/admin", "/v1/%61dmin", "/v1//admin", "/v1/x/../admin", "/v1/;x/admin"] {
        server.call("request", json!({"url": site.url(path)})).assert_tool_error("closed");
    }
    for path in ["/v1/../other", "/v1/%2E%2e/other", "/v10"] {
        server.call("request", json!({"url": site.url(path)})).assert_tool_error("no rule allows this");
    }
    fetch(&mut server, json!({"url": site.url("/x/../v1/a%2Fb")}));
    assert_eq!(site.lines(), ["GET /v1/a%2Fb"]);
}

#[test]
fn a_prompt_shows_the_request_and_its_answer_can_be_saved() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut person = Script::new(&home);
    let mut server = person.serve(home.server_command("mcp-http", &["--ask", "helper"]));
    let arguments = json!({"url": site.url("/a?b"), "method": "PUT", "body": "payload", "headers": {"X-Mode": "fast"}});
    let id = server.begin_call("request", arguments.clone());
    let asked = person.next();
    let prompt = &asked.request;
    assert_eq!((&prompt["action"], &prompt["sandbox_grants"]), (&json!("PUT"), &json!(["private-network"])));
    assert_eq!([&prompt["details"]["View body"], &prompt["details"]["View headers"]], ["payload", "x-mode: fast\n"]);
    let choices = prompt["dimensions"]["url"]["choices"].as_array().unwrap();
    let labels: Vec<_> = choices.iter().map(|choice| choice["label"].as_str().unwrap()).collect();
    let expected = "Exact URL including query|This path, any query|This origin (scheme, host, port)|\
                    This hostname, any scheme or port|Any HTTP(S) URL";
    assert_eq!(labels.join("|"), expected);
    assert!(site.seen().is_empty());

    asked.answer(asked.always());
    server.reply(id).assert_ok();
    fetch(&mut server, arguments);
    assert_eq!(person.runs().len(), 1);
}

#[test]
fn a_url_that_ends_in_a_star_is_saved_as_itself() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut person = Script::new(&home);
    let mut server = person.serve(home.server_command("mcp-http", &["--ask", "helper"]));
    let id = server.begin_call("request", json!({"url": site.url("/a*")}));
    let asked = person.next();
    asked.answer(asked.always());
    server.reply(id).assert_ok();
    fetch(&mut server, json!({"url": site.url("/a*")}));
    assert_eq!(person.runs().len(), 1);
}

#[test]
fn withholding_the_grant_sends_nothing() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut person = Script::new(&home);
    let mut server = person.serve(home.server_command("mcp-http", &["--ask", "helper"]));
    let id = server.begin_call("request", json!({"url": site.url("/")}));
    person.next().answer(json!({"decision": "allow-once", "sandbox_grants": []}));
    server.reply(id).assert_tool_error("private-network");
    assert!(site.seen().is_empty());
}

#[test]
fn pending_approvals_add_up_across_lookups_and_hops() {
    need_programs!("cc");
    let site = Site::answering(|seen| response(if seen.line == "POST /" { 303 } else { 200 }, "Location: /end", ""));
    let home = Home::create();
    home.settings("[global]\napprove_yes = true\n");
    let mut command = resolving(&home, &["site.test"], &["--ask", "helper"]);
    let helper =
        home.script("nobody", "#!/bin/sh\ncat >/dev/null\necho '{\"decision\":\"deny-once\",\"unasked\":true}'\n");
    let mut server = open(command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", helper));
    let url = format!("http://site.test:{}/", site.address.port());
    let arguments = json!({"url": url, "method": "POST", "follow_redirects": true});
    for sent in [0, 0, 1, 1] {
        let error = server.call("request", arguments.clone()).error_text();
        let id = error.split_once("pending as ").expect(&error).1.split(' ').next().unwrap();
        home.run("anyevent-mcp", &["approve", "--yes", id]).assert_success();
        assert_eq!(site.seen().len(), sent);
    }
    assert_eq!(fetch(&mut server, arguments)["status"], 200);
    assert_eq!(site.lines(), ["POST /", "GET /end"]);
}

#[test]
fn an_empty_query_a_hidden_slash_or_a_wrapped_address_escapes_no_denial() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let deny = |path| format!("[rule]\ndecision=deny\naction=^\nmatch.url={}\nmessage=closed\n", site.url(path));
    home.rules("http-default", &[deny("/a"), deny("/b/"), allow_rule("GET", "^", "private-network")].concat());
    let mut server = home.spawn("mcp-http", &["--stdio"]);
    let wrapped = site.url("/a").replace("127.0.0.1", "[::ffff:7f00:1]");
    for url in [site.url("/a?"), site.url("/b/;x"), site.url("/b%2F"), wrapped] {
        server.call("request", json!({"url": url})).assert_tool_error("closed");
    }
    assert!(site.seen().is_empty());
}

#[test]
fn a_literal_in_another_spelling_matches_or_makes_the_rule_file_invalid() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    let mut server = home.spawn("mcp-http", &["--stdio"]);
    for (literal, path, error) in [
        (site.url(""), "/", "closed"),
        (site.url("/ü b#c").replace("http", "HTTP"), "/%C3%BC%20b", "closed"),
        (site.url("/?q=*"), "/?q=*", "closed"),
        (site.url("/ # the start page"), "/", "part of the value"),
        (site.url("/a/*"), "/a/b", "no * as a wildcard"),
        (site.url("/a/../b"), "/b", "without . or .."),
        (site.url("/").replace("127.0.0.1", "127.1"), "/", "neither a name nor an address"),
        (site.address.to_string(), "/", "http-default.ini:4: match.url: write a whole URL"),
        ("*".into(), "/", "write a whole URL"),
    ] {
        let denial = format!("[rule]\ndecision=deny\naction=^\nmatch.url={literal}\nmessage=closed\n");
        home.rules("http-default", &(denial + &allow_rule("GET", "^", "private-network")));
        server.call("request", json!({"url": site.url(path)})).assert_tool_error(error);
    }
    assert!(site.seen().is_empty());
}
