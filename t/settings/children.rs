//! The broker's file of children, as editors and people save it.

use crate::support::{Home, assert_contains, json};

#[test]
fn comments_and_trailing_commas_are_read_and_a_slip_starts_nothing() {
    let home = Home::create();
    let text = r#"{"servers": { // As VS Code keeps it.
        "on": {"command": "mcp-ask-user", "args": ["--stdio",]}, /* "off": {}, */
        "quoted": {"command": "mcp-ask-user", "disabled": "true"},
        "spelt": {"command": "mcp-ask-user", "exclude_tools": ["ask-form"]},
    }}"#;
    home.write("mcp.json", text);
    let mut broker = home.spawn("mcp-multibroker", &["--stdio", "--children", "mcp.json"]);
    let found = broker.call("discover-brokers", json!({})).object();
    assert!(found["on"].is_string() && found.get("off").is_none(), "{found}");
    assert_contains(found["quoted"]["error"].as_str().unwrap(), "true or false");
    assert_contains(found["spelt"]["error"].as_str().unwrap(), "write excludeTools");

    home.write("twice.json", text.replace("quoted", "on"));
    let twice = home.run("mcp-multibroker", &["--stdio", "--children", "twice.json"]);
    twice.assert_failure("twice.json:3: \"on\" is given twice");
}
