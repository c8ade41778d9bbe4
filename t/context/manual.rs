//! The examples of docs/mcp-context.md.

use super::*;

fn examples(language: &str) -> Vec<String> {
    let page = fs::read_to_string(repository().join("docs/mcp-context.md")).unwrap();
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

#[test]
fn the_examples_work_under_the_rules_shown() {
    let home = Home::create();
    let [rules, settings] = &examples("ini")[..] else { panic!("expected rules and settings") };
    home.rules("context-default", rules);
    home.write(TODO, &examples("yaml")[0]);
    let output = home.sh(&examples("sh")[0]);
    assert_eq!(output.matches("APP-003").count(), 3, "{output}");
    let mut server = home.spawn("mcp-context", &["--stdio", "project"]);
    server.call("sessionlog_submit", json!({"json": examples("json")[0]})).assert_ok();

    // Asking for the status contacts no endpoint.
    home.settings(settings);
    assert_eq!(serve(&home, &[]).call("sync_status", json!({})).object()["embeddings"]["model"], "all-minilm");
}
