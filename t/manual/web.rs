//! The examples of mcp-http.

use super::*;
use crate::web::site::Site;

#[test]
fn the_first_command_prints_a_page_as_text() {
    let site = Site::serving("Content-Type: text/html", "<p>Some <b>words</b>");
    let output = Example::at("mcp-http.md").with("https://example.org/", site.url("/")).run(&Home::create());
    assert_contains(&output, "Some words");
}

#[test]
fn the_rule_allows_one_method_on_one_site() {
    let (home, site) = (Home::create(), Site::serving("", "page"));
    let rule = Example::at("mcp-http.md#permissions");
    home.rules("http-default", &rule);
    assert_contains(
        &home.sh("anyevent-mcp explain http-default GET --match url=https://docs.example.org/a --json"),
        r#""decision":"allow""#,
    );

    // A site on loopback needs a grant that a public one does not.
    let rule = rule.with(r"https://docs\.example\.org/", site.url("/").replace('.', r"\."));
    home.rules("http-default", &rule.with("grants=", "grants=private-network"));
    let mut server = home.spawn("mcp-http", &["--stdio"]);
    assert_eq!(server.call("request", json!({"url": site.url("/a")})).object()["body"], "page");
    server.call("request", json!({"url": site.url("/a"), "method": "POST"})).assert_tool_error("Permission denied");
    server.call("request", json!({"url": Site::serving("", "").url("/")})).assert_tool_error("Permission denied");
}

#[test]
fn the_configured_header_and_the_jars_cookie_are_sent() {
    let (home, site) = (Home::create(), Site::serving("", ""));
    home.settings(&Example::at("mcp-http.md#credentials").with("https://api.example.org", site.url("")));
    let jar = Example::at("mcp-http.md#cookies").with("example.org", "127.0.0.1");
    let mut server = home.spawn("mcp-http", &["--stdio", "--auto-allow", "request"]);
    for jar in [jar.json(), jar.with(r#", "secure": null"#, "").json()] {
        server.call("request", json!({"url": site.url("/"), "cookie_jar": jar})).assert_ok();
    }
    let seen = site.seen();
    assert_eq!(seen[0].header("authorization"), Some("Bearer TOKEN"));
    assert_eq!([seen[0].header("cookie"), seen[1].header("cookie")], [None, Some("sid=abc")]);
}
