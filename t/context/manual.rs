//! The examples of docs/mcp-context.md.

use super::*;

#[test]
fn the_examples_work_under_the_rules_shown() {
    let home = Home::create();
    home.rules("context-default", &Example::at("mcp-context.md"));
    home.write(TODO, &*Example::at("mcp-context.md#to-dos"));
    let output = Example::at("mcp-context.md 2").run(&home);
    assert_eq!(output.matches("APP-003").count(), 3, "{output}");
    let mut server = home.spawn("mcp-context", &["--stdio", "project"]);
    submit(&mut server, Example::at("mcp-context.md#session-logs").json()).assert_ok();
    assert_eq!(found(&mut server, "keep"), ["Claude/s1"]);
}

#[test]
#[cfg(feature = "http")]
fn the_settings_make_the_search_hybrid() {
    let home = Home::create();
    let site = crate::web::site::Site::serving("", r#"{"data": [{"index": 0, "embedding": [1, 0]}]}"#);
    home.write("project/a", "soup");
    home.settings(&Example::at("mcp-context.md#hybrid-search").with("http://localhost:11434", site.url("")));
    let mut server = serve(&home, &[]);
    wait_until("a hybrid search", || search(&mut server, "soup")["mode"] == "hybrid");
    assert_eq!(site.lines()[0], "POST /v1/embeddings");
    assert_contains(&String::from_utf8_lossy(&site.seen()[0].body), "all-minilm");
}
