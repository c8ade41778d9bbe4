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
fn the_settings_let_a_real_model_find_a_file_by_its_meaning() {
    need_ollama!();
    let home = crate::support::ollama::with_sentence_model();
    home.write("project/a", "The train leaves from platform four.");
    home.write("project/b", "Simmer the leeks and potatoes in broth.");
    home.settings(&Example::at("mcp-context.md#hybrid-search"));
    let mut server = serve(&home, &[]);
    wait_until("hits by meaning", || search(&mut server, "soup")["sourceKeys"][0] == "b");
    assert_eq!(search(&mut server, "railway")["sourceKeys"][0], "a");
}
