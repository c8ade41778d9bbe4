//! The cases of mcp-ask-user. The client's form is answered at once, so a time is that of both requests.

use super::caller::serve;
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Home, Value, json};

pub const SCENE: Scene = Scene {
    name: "ask",
    program: "mcp-ask-user",
    input: "10 options; 30 fields of 20 choices",
    needs: &[],
    set_up: |tenths| serve(Home::create(), "mcp-ask-user", &["--ask", "mcp"], tenths),
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "ask-form")),
        Case("ask-user", LINEAR, |c| {
            let option = |number| json!({"label": format!("Option {number}"), "description": "What it means."});
            c.facts["form"] = json!({"choice": "Option 0"});
            let options: Value = (0..c.tenths).map(option).collect();
            c.time(json!({"question": "Which one?", "options": options}), r#""answer":"Option 0""#)
        }),
        Case("ask-form", LINEAR, |c| {
            let names = (1..=3 * c.tenths).map(|number| format!("field{number}"));
            let field = json!({"type": "string", "enum": Vec::from_iter((0..20).map(|number| format!("c{number}")))});
            c.facts["form"] = names.clone().map(|name| (name, "c7")).collect();
            let schema =
                json!({"type": "object", "properties": names.map(|name| (name, field.clone())).collect::<Value>()});
            c.time(json!({"message": "Fill this in", "requestedSchema": schema}), &c.facts["form"].to_string())
        }),
    ],
};
