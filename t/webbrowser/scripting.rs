//! `execute`, `add-element` and tab operations in Chromium.

use super::manager::Manager;
use super::rig::*;
use crate::support::*;

#[test]
fn code_runs_in_the_pages_world_under_a_strict_policy() {
    need_browser!();
    let site = site(&[("/", STRICT, "<title>Strict</title><p id=p>Some text</p><div style='height: 9in'></div>")]);
    let mut live = Live::at(&site.url("/"));
    live.page.eval("window.own = 41");
    for (code, value) in [
        ("own + 1;\n", json!(42)),
        ("{ const a = await Promise.resolve(1); return {a} } // why", json!({"a": 1})),
        ("undefined", json!(null)),
        ("'</script>\\ud800\\\\ud800'", json!("</script>\u{FFFD}\\ud800")),
        ("typeof GM_getValue", json!("undefined")),
    ] {
        assert_eq!(live.execute(code).object(), json!({"value": value}), "{code}");
    }
    for (code, why) in [
        ("() => 1", "a function cannot be returned"),
        ("Symbol()", "a symbol cannot be returned"),
        ("window", "circular"),
        ("1n", "BigInt"),
        ("missing()", "ReferenceError: missing is not defined"),
        ("Promise.reject({code: 7})", r#"{"code":7}"#),
        ("const a = 1; return a", "SyntaxError"),
    ] {
        live.execute(code).assert_tool_error(why);
    }
    let logged = live.page.events("Runtime.consoleAPICalled");
    assert_eq!(logged[0]["args"][1]["value"], "own + 1;\n");
    let huge = live.execute("'é'.repeat(2e6)").object();
    assert_eq!((&huge["total_bytes"], &huge["value"]), (&json!(4_000_000), &json!("é".repeat(8192))));
    let rest = live.server.call("read-result", json!({"cursor": huge["next_cursor"], "max_bytes": 2 << 20})).object();
    assert_contains(rest["note"].as_str().unwrap(), "Only 2097152 bytes were kept");

    let style = json!({"tag": "style", "parent": "head", "properties": {"textContent": "p { order: 7 }"}});
    assert_eq!(live.call("add-element", style).object(), json!({"value": {"tag": "style", "id": null}}));
    let input = json!({"tag": "input", "parent": "#p", "attributes": {"id": "i"}, "properties": {"value": "v"}});
    assert_eq!(live.call("add-element", input).object()["value"]["id"], "i");
    assert_eq!(live.page.eval("[getComputedStyle(p).order, p.lastChild.value]"), json!(["7", "v"]));
    live.call("add-element", json!({"tag": "p", "parent": "#none"})).assert_tool_error("no element matches #none");

    let listed = live.call("list-tab-operations", json!({})).object();
    let names = Vec::from_iter(listed["operations"].as_array().unwrap().iter().map(|it| &it["name"]));
    assert_eq!(names, ["get-selection", "get-html", "scroll"]);
    live.page.eval("getSelection().selectAllChildren(p); p.lastChild.remove(); document.body.style.height = '99in'");
    let mut call = |name, given| live.call("call-tab-operation", json!({"operation": name, "arguments": given}));
    assert_eq!(call("get-selection", json!({})).object()["value"], "Some text");
    assert_eq!(call("get-html", json!({"selector": "p"})).object()["value"], "<p id=\"p\">Some text</p>");
    assert!(call("scroll", json!({})).object()["value"]["top"].as_f64().unwrap() > 0.0);
    call("scroll", json!({"pages": 1})).assert_tool_error("no argument pages");
    call("constructor", json!({})).assert_tool_error("no operation constructor");
}

#[test]
fn a_small_call_does_not_search_the_page() {
    need_browser!();
    let site = site(&[("/", "", "Hello")]);
    let mut live = Live::at(&site.url("/"));
    live.page.eval_beside_script("document.querySelector = document.querySelectorAll = null");
    live.execute("1").assert_ok();
    live.call("add-element", json!({"tag": "p"})).assert_ok();
    live.call("list-tab-operations", json!({})).assert_ok();
}

#[test]
fn code_navigates_and_a_tab_that_closes_fails_its_call() {
    need_browser!();
    let site = site(&[("/", STRICT, "<title>One</title>"), ("/two", STRICT, "<title>Two</title>")]);
    let mut live = Live::at(&site.url("/"));
    // As on a loaded machine, the manager has not answered by the time that the page is left.
    live.page.eval_beside_script("addEventListener('beforeunload', () => { lastMessage = new Promise(() => {}) })");
    for (code, navigation, revision, path, title) in [
        ("{ history.pushState(null, '', '/?in'); document.title = 'In' }", "same-document", 1, "/?in", "In"),
        ("location = '/two'", "document", 2, "/two", "Two"),
        ("location.reload()", "document", 3, "/two", "Two"),
    ] {
        assert_eq!(
            live.call("execute", json!({"code": code, "navigate": true})).object(),
            json!({"navigation": navigation, "revision": revision, "url": site.url(path),
                "origin": site.url(""), "title": title})
        );
    }
    let back = live.call("execute", json!({"code": "history.back()", "navigate": true})).object();
    assert_eq!((&back["revision"], &back["url"]), (&json!(4), &json!(site.url("/?in"))));
    live.call("execute", json!({"code": "missing()", "navigate": true})).assert_tool_error("ReferenceError");
    let call = live.begin("execute", json!({"code": "new Promise(() => window.begun = 1)", "timeout": 600}));
    live.page.wait("window.begun");
    live.page.close();
    live.server.reply(call).assert_tool_error("disconnected");
    assert!(live.server.tabs().is_empty());
}

#[test]
fn where_the_manager_cannot_add_a_script_the_error_says_so_and_reading_works() {
    need_browser!();
    let (home, site) = (Home::create(), site(&[("/", STRICT, "Hello")]));
    let mut server = Server::start(&home, ALLOW_ALL);
    let manager = Manager::installing(&server.script_url(), "script-src 'none'");
    manager.open(&site.url("/")).allow(&server.url());
    let target = server.wait_for_tab(|_| true)["target"].take();
    server.call("execute", json!({"target": target, "code": "1"})).assert_tool_error("policy blocks it");
    assert_eq!(server.call("read-page", json!({"target": target})).object()["text"], "Hello");
}
