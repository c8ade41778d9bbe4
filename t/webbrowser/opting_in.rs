//! The userscript in Chromium: who is exposed and when, the menu, the indicators and the token.

use super::manager::{Manager, OPEN_POLICY};
use super::rig::*;
use crate::support::*;

const ALLOW: &str = "Allow MCP access to this tab";

#[test]
fn a_tab_is_exposed_from_allow_to_disconnect_and_no_other_ever() {
    need_browser!();
    let console = "<meta name=anyevent-mcp-console><title>Console</title>";
    let site = site(&[("/", "", "<title>Home</title>Hello"), ("/console", "", console)]);
    let mut live = Live::at(&site.url("/"));
    let bystander = live.manager.open(&site.url("/?bystander"));
    bystander.entry(ALLOW);
    let console = live.manager.open(&site.url("/console"));
    console.choose(ALLOW);
    assert_contains(&console.dialogs()[0], "cannot be allowed");

    live.page.wait("document.title === '[●MCP] Home'");
    live.page.eval("document.title = '(1) ' + document.title");
    live.page.wait("document.title === '[●MCP] (1) Home'");
    live.page.choose("Mark this tab");
    live.server.wait_for_tab(|tab| tab["marked"] == true && tab["last_allowed"] == true && tab["title"] == "(1) Home");
    live.page.reload();
    live.page.entry("Unmark this tab");
    let tabs = live.server.tabs();
    assert_eq!((tabs.len(), &tabs[0]["target"], &tabs[0]["revision"]), (1, &live.target, &json!(2)));
    live.page.choose("MCP indicator: Tab title (on)");
    assert_eq!(live.page.eval("document.title"), "Home");
    live.page.choose("MCP indicator: Tab title (off)");

    live.page.send("Page.bringToFront", json!({}));
    live.page.choose("MCP indicator: Toast on tab activation (on)");
    let toasts = "document.querySelectorAll('html > div').length";
    assert_eq!(live.page.eval(toasts), 0);
    let toggle = "menu.get('MCP indicator: Toast on tab activation (off)')()";
    assert_eq!(live.page.eval_beside_script(&format!("{toggle}, {toasts}")), 1);

    live.page.choose("Disconnect MCP access to this tab");
    live.server.wait_for_no_tabs();
    assert_eq!(live.page.eval(&format!("[document.title, {toasts}]")), json!(["Home", 0]));
    live.page.reload();
    live.page.entry(ALLOW);
    live.execute("1").assert_tool_error("no tab is connected");
    assert_eq!(
        bystander.eval("document.documentElement.outerHTML"),
        "<html><head><title>Home</title></head><body>Hello</body></html>"
    );
    assert_eq!(live.server.stderr().matches(": connected from").count(), 2);
}

#[test]
fn a_tab_that_moves_to_another_origin_is_not_exposed_until_allowed_again() {
    need_browser!();
    let elsewhere = site(&[("/", "", "<title>Bank</title>")]);
    let site = site(&[("/", "", &format!("<a href={}>Away</a>", elsewhere.url("/")))]);
    let mut live = Live::at(&site.url("/"));
    assert_eq!(live.using("click", "Away", json!({})).object()["navigation"], "other-origin");
    live.page.wait("document.title === 'Bank' && document.readyState === 'complete'");
    live.page.entry(ALLOW);
    assert!(live.server.tabs().is_empty());
    assert_eq!(live.server.stderr().matches(": connected from").count(), 1);
    live.page.allow("");
    let tab = live.server.wait_for_tab(|_| true);
    assert_eq!((&tab["target"], &tab["origin"]), (&live.target, &json!(elsewhere.url(""))));

    live.page.eval("history.back()");
    live.page.wait("document.links.length && document.readyState === 'complete'");
    live.server.wait_for_no_tabs();
    assert_lacks(live.page.eval("document.title").as_str().unwrap(), "MCP");
}

#[test]
fn the_token_reaches_neither_page_code_nor_a_report_of_its_policy() {
    need_browser!();
    let spy = "<script>
        seen = [];
        const Real = WebSocket;
        WebSocket = function (...all) { seen.push(all); return new Real(...all) };
        WebSocket.OPEN = Real.OPEN;
        prompt = () => seen.push('prompt');
        addEventListener('securitypolicyviolation', event => seen.push(event.blockedURI), true);
        addEventListener('message', event => seen.push(event.data));
        new MutationObserver(all => all.forEach(it => it.addedNodes.forEach(node => seen.push(node.textContent))))
            .observe(document, {childList: true, subtree: true});
    </script>";
    let site = site(&[("/", "Content-Security-Policy: connect-src 'none'; report-uri /report", spy)]);
    let mut live = Live::at(&site.url("/"));
    live.execute("1").assert_ok();
    let all = "JSON.stringify([seen, performance.getEntries(), localStorage, sessionStorage, document.cookie])";
    let known = live.call("execute", json!({"code": all, "max_bytes": 1_000_000})).text();
    assert_contains(&known, "async () =>");
    assert_lacks(&known, TOKEN);

    // Some browsers hold a userscript's socket to the page's policy, and tell the page what they blocked.
    live.page.send("Network.enable", json!({}));
    live.page.reload();
    let opened = wait_for("a socket", || live.page.events("Network.webSocketCreated").pop());
    assert_eq!(opened["url"], format!("ws://127.0.0.1:{}/{}", live.server.port, live.target.as_str().unwrap()));

    // A manager that has come to run the script among the page's own, in a tab that was allowed before.
    let in_the_page = live.manager.open(&site.url("/"));
    let opt_in = json!({"mcp_webbrowser": {"id": "t", "enabled": true, "origin": site.url("")}});
    let stored = format!("async ({{key}}) => ({{value: key ? '{}' : {opt_in}}})", live.server.url());
    let grants = include_str!("manager/grants.js");
    in_the_page.eval(&format!("window.chrome = {{runtime: {{sendMessage: {stored}}}}};\n{grants};0"));
    in_the_page.eval(&ureq::get(live.server.script_url()).call().unwrap().body_mut().read_to_string().unwrap());
    in_the_page.eval("alert = text => { window.told = text }");
    in_the_page.wait(&format!("menu.has('{ALLOW}')"));
    assert_lacks(&in_the_page.eval("seen").to_string(), TOKEN);
    in_the_page.eval(&format!("menu.get('{ALLOW}')()"));
    assert_contains(in_the_page.eval("told").as_str().unwrap(), "isolated world");
}

#[test]
fn a_tab_says_when_it_cannot_connect_and_comes_back_with_the_server() {
    need_browser!();
    let (home, site) = (Home::create(), site(&[("/", "", "<title>Home</title>")]));
    let mut server = Server::start(&home, ALLOW_ALL);
    let manager = Manager::installing(&server.script_url(), OPEN_POLICY);
    let page = manager.open(&site.url("/"));
    for (url, why) in [("ftp://127.0.0.1/x/", "must start with"), (&format!("{}?a", server.url()), "no query")] {
        page.answer_dialogs(Some(url));
        page.choose(ALLOW);
        assert_contains(page.dialogs().last().unwrap(), why);
    }
    page.answer_dialogs(Some(&server.url().replace(TOKEN, "wrong")));
    page.choose(ALLOW);
    page.wait("document.title === '[○MCP] Home'");
    wait_until("repeated refusals in the log", || server.stderr().matches("the token is wrong").count() > 2);
    page.eval_beside_script("const now = Date.now; Date.now = () => now() + 30000; 0");
    page.wait("document.title === '[⊗MCP] Home'");
    page.answer_dialogs(Some(&format!(" {}  # user global:default (connect)", server.url())));
    page.choose("Configure MCP broker URL");
    let before = server.wait_for_tab(|_| true);

    server.kill();
    let mut server = Server::start(&home, &[ALLOW_ALL, &["--bind", &format!(":{}", server.port)]].concat());
    let after = server.wait_for_tab(|_| true);
    assert_eq!((&after["target"], &after["instance_id"]), (&before["target"], &before["instance_id"]));
    let other = manager.open(&site.url("/"));
    other.answer_dialogs(Some(""));
    other.choose("Configure MCP broker URL");
    server.wait_for_no_tabs();
}

#[test]
fn it_works_under_the_broker_as_the_manual_shows() {
    need_browser!();
    let html = "<label>Name <input value=Ada></label> <button onclick='this.after(` Done`)'>Send</button>";
    let (home, site) = (Home::create(), site(&[("/", "", html)]));
    home.rules("webbrowser-default", "[rule]\ndecision=allow\naction=^\nsandbox-grants=\n");
    let url = home.run("mcp-webbrowser", &["--print-url"]).stdout.trim().to_owned();
    let mut broker = Example::at("mcp-webbrowser.md#setting-up").serve(&home);
    broker.wait_for_stderr("browser: connected");
    let manager = Manager::installing(&format!("{url}mcp-webbrowser.user.js"), OPEN_POLICY);
    let page = manager.open(&site.url("/"));
    page.allow(&url);
    let target = broker.call("browser.tabs", json!({})).object()["tabs"][0]["target"].take();
    let read = broker.call("browser.read-page", json!({"target": target})).object();
    let shown = Example::at("mcp-webbrowser.md#reading-and-using-a-page");
    assert_eq!(json!({"text": read["text"], "outline": read["outline"]}), shown.json());
    broker.call("browser.click", json!({"target": target, "element": 2})).assert_ok();
    assert_contains(&page.text("body"), "Send Done");
}
