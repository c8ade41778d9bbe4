//! Times each tool of mcp-vim in real editors, on 100,000 lines beside 10,000.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../vim/editor.rs"]
mod editor;

use std::net::TcpListener;
use std::time::Duration;

use editor::Editor;

use crate::measure::race;
use crate::support::{Home, Value, assert_contains, installed, json};
use crate::table::{Row, Table};
use crate::wire::Wire;

/// Work that must touch every line may grow tenfold, and other work not at all. Both have room for noise.
const LINEAR: f64 = 12.0;
const CONSTANT: f64 = 2.0;

/// Each row's name, its work, and how that may grow.
const ROWS: [(&str, &str, f64); 15] = [
    ("targets", "`targets`", CONSTANT),
    ("state", "`state`", CONSTANT),
    ("diagnostics", "`diagnostics`, 100 entries", CONSTANT),
    ("open", "`open`", LINEAR),
    ("read-lines", "`read-lines`, 100 lines", CONSTANT),
    ("grep", "`grep`, one match", LINEAR),
    ("apply-diff", "`apply-diff`, one line", CONSTANT),
    ("apply-diff-far", "`apply-diff`, far from its stated line", LINEAR),
    ("substitute", "`substitute`, one line", CONSTANT),
    ("substitute-all", "`substitute`, every line", LINEAR),
    ("undo", "`undo`, one line", CONSTANT),
    ("redo", "`redo`, one line", CONSTANT),
    ("save", "`save`", LINEAR),
    ("set-cursor", "`set-cursor`", CONSTANT),
    ("ex", "`ex`", CONSTANT),
];

pub fn run(table: &mut Table) {
    for program in ["vim", "nvim"] {
        for (row, work, growth) in ROWS {
            let name = format!("{program}/{row}");
            if !table.wants(&name) {
                continue;
            }
            assert!(installed(program), "this row needs {program}; helpers/install-deps installs it");
            let [mut large, mut small] = [100_000, 10_000].map(|lines| Desk::new(program, lines));
            let turn = if growth == CONSTANT { 10 } else { 1 };
            let [large, small] = race(5, turn, [Box::new(|| large.time(row)), Box::new(|| small.time(row))]);
            table
                .add(Row::new(&name, &format!("{work}; 100,000 lines"), large).beside("10,000", small).at_most(growth));
        }
    }
}

/// A server, and an editor that shows a long file.
struct Desk {
    _editor: Editor,
    server: Wire,
    _home: Home,
    middle: u32,
    tick: Value,
    /// How often the middle line has been rewritten.
    version: u32,
}

impl Desk {
    fn new(program: &str, lines: u32) -> Self {
        let home = Home::create();
        let text: String = (1..=lines).map(|number| format!("let value_{number} = compute(0);\n")).collect();
        home.write("project/shown", &text);
        home.write("project/other", &text);
        let bind = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let options = ["--stdio", "--quiet", "--auto-allow", "*", "--bind", &bind, "--token", "a-token-for-the-race"];
        let server = Wire::open(&mut home.command("mcp-vim", &options));
        let editor = Editor::start(&home, program, &["shown"]);
        editor.connect(&format!("http://{bind}/a-token-for-the-race/"), "ed");
        editor.eval("setqflist(map(range(1, 100), {_, line -> {'bufnr': 1, 'lnum': line, 'text': 'odd'}}))");
        let tick = editor.eval("b:changedtick");
        Self { _editor: editor, server, _home: home, middle: lines / 2, tick, version: 0 }
    }

    fn time(&mut self, row: &str) -> Duration {
        let middle = self.middle;
        match row {
            "targets" => self.call(row, json!({}), "\"ed\""),
            "state" => self.call(row, json!({"target": "ed"}), "shown"),
            "diagnostics" => self.call(row, json!({"target": "ed"}), "\"line\":100"),
            "open" => {
                let time = self.call(row, json!({"target": "ed", "path": "other"}), "line_count");
                self.call("ex", json!({"target": "ed", "command": "bwipeout other"}), "output");
                time
            }
            "read-lines" => {
                let arguments = json!({"target": "ed", "buffer": 1, "ranges": [format!("{middle};+99")]});
                self.call(row, arguments, &format!("value_{} ", middle + 99))
            }
            "grep" => self.call(row, json!({"target": "ed", "pattern": format!("value_{middle} ")}), "compute"),
            "apply-diff" => self.rewrite(middle),
            "apply-diff-far" => self.rewrite(1),
            "substitute" | "substitute-all" => {
                let range = if row == "substitute" { middle.to_string() } else { "%".into() };
                self.edit("substitute", json!({"range": range, "pattern": ";", "replacement": ";;"}), "\"changed\":1")
            }
            "undo" | "redo" => {
                self.rewrite(middle);
                let [undo, redo] = ["undo", "redo"].map(|tool| self.edit(tool, json!({}), "\"changed\":1"));
                if row == "undo" { undo } else { redo }
            }
            "save" => {
                self.rewrite(middle);
                self.edit(row, json!({}), "\"modified\":0")
            }
            "set-cursor" => self.edit(row, json!({"line": middle}), &format!("\"line\":{middle}")),
            _ => self.call(row, json!({"target": "ed", "command": "echo line('$')"}), &(middle * 2).to_string()),
        }
    }

    fn rewrite(&mut self, stated_line: u32) -> Duration {
        let line = |version| format!("let value_{} = compute({version});\n", self.middle);
        let diff = format!("@@ -{stated_line} @@\n-{}+{}", line(self.version), line(self.version + 1));
        self.version += 1;
        self.edit("apply-diff", json!({"diff": diff}), "\"hunks\":1")
    }

    fn edit(&mut self, tool: &str, mut arguments: Value, expected: &str) -> Duration {
        (arguments["target"], arguments["buffer"]) = ("ed".into(), 1.into());
        arguments["expected_changedtick"] = self.tick.clone();
        let (time, reply) = self.server.call(tool, arguments);
        assert_contains(&reply.text(), expected);
        self.tick = reply.object()["changedtick"].take();
        time
    }

    fn call(&mut self, tool: &str, arguments: Value, expected: &str) -> Duration {
        let (time, reply) = self.server.call(tool, arguments);
        assert_contains(&reply.text(), expected);
        time
    }
}
