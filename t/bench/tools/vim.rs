//! The cases of mcp-vim, in real editors.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../vim/editor.rs"]
mod editor;

use std::rc::Rc;
use std::time::Duration;

use self::editor::Editor;
use super::caller::{Caller, unique};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Home, Value, json};

/// In a tenth of the input.
const LINES: usize = 10_000;
const CHANGED: &str = r#""changed":1"#;

pub const VIM: Scene = Scene {
    name: "vim",
    program: "mcp-vim",
    input: "a buffer of 100,000 lines",
    needs: &["vim"],
    set_up: |tenths| open("vim", tenths),
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "changedtick")),
        Case("targets", CONSTANT, |c| c.time(json!({}), r#""ed""#)),
        Case("state", CONSTANT, |c| c.time(json!({"target": "ed"}), "shown")),
        Case("diagnostics", CONSTANT, |c| c.time(json!({"target": "ed"}), r#""line":100"#)),
        Case("open", LINEAR, |c| {
            let time = c.time(json!({"target": "ed", "path": "other"}), &(LINES * c.tenths).to_string());
            c.call("ex", json!({"target": "ed", "command": "bwipeout other"}), "output");
            time
        }),
        Case("read-lines", CONSTANT, |c| {
            let arguments = json!({"target": "ed", "buffer": 1, "ranges": [format!("{};+99", middle(c))]});
            c.time(arguments, &format!("value_{} ", middle(c) + 99))
        }),
        Case("grep", LINEAR, |c| {
            c.time(json!({"target": "ed", "pattern": format!("value_{} ", middle(c))}), "compute")
        }),
        Case("apply-diff", CONSTANT, |c| edit(c, one_more_line(c, middle(c)), r#""hunks":1"#)),
        Case("apply-diff/far", LINEAR, |c| edit(c, one_more_line(c, 1), r#""hunks":1"#)),
        Case("substitute", CONSTANT, |c| edit(c, shout(2), CHANGED)),
        Case("undo", CONSTANT, |c| {
            prepare(c, "substitute", shout(3));
            edit(c, json!({}), CHANGED)
        }),
        Case("redo", CONSTANT, |c| {
            prepare(c, "substitute", shout(4));
            prepare(c, "undo", json!({}));
            edit(c, json!({}), CHANGED)
        }),
        Case("save", LINEAR, |c| {
            prepare(c, "substitute", shout(5));
            edit(c, json!({}), r#""modified":0"#)
        }),
        Case("set-cursor", CONSTANT, |c| edit(c, json!({"line": middle(c)}), &format!(r#""line":{}"#, middle(c)))),
        Case("ex", CONSTANT, |c| c.time(json!({"target": "ed", "command": "echo getline(1)"}), "value_1 ")),
        Case("substitute/all", LINEAR, |c| edit(c, shout("%"), CHANGED)),
    ],
};

pub const NEOVIM: Scene = Scene { name: "nvim", needs: &["nvim"], set_up: |tenths| open("nvim", tenths), ..VIM };

fn open(program: &str, tenths: usize) -> [Caller; 3] {
    let home = Rc::new(Home::create());
    let text: String = (1..=LINES * tenths).map(|number| format!("let value_{number} = compute(0);\n")).collect();
    Caller::in_each_way(&home, &home.command("mcp-vim", &[]), tenths).map(|mut caller| {
        // Editors that share a file would ask their user about it.
        let folder = unique().to_string();
        ["shown", "other"].iter().for_each(|name| home.write(format!("project/{folder}/{name}"), &text));
        let editor = Editor::start(&home, program, &["-c", &format!("cd {folder}"), &format!("{folder}/shown")]);
        editor.connect(&caller.url, "ed");
        editor.eval("setqflist(map(range(1, 100), {_, line -> {'bufnr': 1, 'lnum': line, 'text': 'odd'}}))");
        caller.facts["tick"] = editor.eval("b:changedtick");
        caller.keeping(&Rc::new(editor)).keeping(&home)
    })
}

fn middle(caller: &Caller) -> usize {
    LINES * caller.tenths / 2
}

fn one_more_line(caller: &Caller, stated_line: usize) -> Value {
    json!({"diff": format!("@@ -{stated_line} @@\n let value_{} = compute(0);\n+{}\n", middle(caller), unique())})
}

fn shout(range: impl ToString) -> Value {
    json!({"range": range.to_string(), "pattern": ";", "replacement": ";!"})
}

fn in_buffer(caller: &Caller, mut arguments: Value) -> Value {
    (arguments["target"], arguments["buffer"]) = ("ed".into(), 1.into());
    arguments["expected_changedtick"] = caller.facts["tick"].clone();
    arguments
}

fn edit(caller: &mut Caller, arguments: Value, expected: &str) -> Duration {
    let (time, mut result) = caller.timed(in_buffer(caller, arguments), expected);
    caller.facts["tick"] = result["changedtick"].take();
    time
}

fn prepare(caller: &mut Caller, tool: &str, arguments: Value) {
    caller.facts["tick"] = caller.call(tool, in_buffer(caller, arguments), CHANGED)["changedtick"].take();
}
