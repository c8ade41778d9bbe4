//! The cases of the broker's own tools. Through the broker, one broker is the child of another.

use super::caller::{Caller, serve};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::broker::child_with_tools;
use crate::support::{Home, json};

pub const SCENE: Scene = Scene {
    name: "broker",
    program: "mcp-multibroker",
    input: "2,000 tools of five children",
    needs: &[],
    set_up,
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "search-tools")),
        // These three ask each child for its list anew.
        Case("discover-brokers", LINEAR, |c| c.time(json!({}), "c4")),
        Case("list-tools", LINEAR, |c| c.time(json!({}), "next_cursor")),
        Case("list-tools/one", LINEAR, |c| c.time(json!({"broker": "c4", "name": "tool_7"}), "Does job 7.")),
        Case("search-tools", LINEAR, |c| c.time(json!({"query": "job 7"}), "c4.tool_7")),
        Case("call-tool", CONSTANT, |c| c.time(json!({"name": "ask.meta-instructions"}), "ask-form")),
    ],
};

fn set_up(tenths: usize) -> [Caller; 3] {
    let home = Home::create();
    let mut children = json!({"ask": {"command": "mcp-ask-user", "args": ["--stdio", "--quiet"]}});
    for prefix in (0..5).map(|number| format!("c{number}")) {
        let argv = child_with_tools(&home, &prefix, 40 * tenths);
        children[prefix] = json!({"command": argv[0], "args": argv[1..]});
    }
    home.write("children.json", json!({"mcpServers": children}).to_string());
    serve(home, "mcp-multibroker", &["--list-wait", "600", "--children", "children.json"], tenths)
}
