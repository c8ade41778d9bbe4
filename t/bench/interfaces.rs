//! Times every tool of mcp-fs through each way in: stdio, HTTP and the broker.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crate::http::rig::{self, Listening};
use crate::measure::{Contestant, race};
use crate::support::{Reply, Revision, Value, assert_contains, json};
use crate::table::{Row, Table};
use crate::trees::{Size, Tree};
use crate::wire::Wire;

/// A tool, its arguments in the numbered call, and part of its answer.
type Case = (&'static str, fn(u64) -> Value, &'static str);

const SOURCE: &str = "copy-0/src/text/pattern.rs";

const CASES: [Case; 17] = [
    ("workdirs", |_| json!({}), "workdir-write"),
    ("meta-instructions", |_| json!({}), "Call workdirs first"),
    ("stat", |_| json!({"paths": [SOURCE]}), "mtime"),
    ("list", |_| json!({"path": "copy-0/src/text"}), "pattern.rs"),
    ("find", |_| json!({"name": "pattern"}), SOURCE),
    ("grep", |_| json!({"pattern": r"fn from_\w+\(perl"}), SOURCE),
    ("file-read", |_| json!({"path": SOURCE}), "fn from_perl"),
    ("read-lines", |_| json!({"path": SOURCE, "ranges": ["1,20"]}), "Perl-style"),
    ("file-write", |call| json!({"path": "written", "text": format!("{call}\n")}), "change"),
    ("file-edit", |call| json!({"path": "edited", "edits": [{"old": "end", "new": format!("{call}\nend")}]}), "change"),
    (
        "file-patch",
        |call| json!({"path": "patched", "diff": format!("@@ -1 +1 @@\n-{call}\n+{}\n", call + 1)}),
        "change",
    ),
    ("path-op", |call| json!({"path": SOURCE, "copy": format!("copies/{call}")}), "change"),
    ("changes", |_| json!({}), "copies/"),
    ("exec", |_| json!({"argv": ["echo", "hello"]}), "hello"),
    ("vcs-status", |_| json!({}), "copies/"),
    ("vcs-diff", |_| json!({}), r#""exit":0"#),
    ("vcs-log", |_| json!({}), "The first commit"),
];

pub fn run(table: &mut Table) {
    if !table.wants("tool") {
        return;
    }
    let Tree { home, .. } = Tree::lay_out(Size::Small);
    home.sh("echo end >edited; echo 0 >patched; mkdir copies; git init -q; git add .
        git -c user.name=t -c user.email=t@example.org commit -qm 'The first commit'");
    let child = "stdio:mcp-fs --quiet --auto-allow '*' project";
    let stdio = RefCell::new(Wire::open(&mut home.fs_command(&["--quiet"])));
    let broker = RefCell::new(Wire::open(&mut home.command("mcp-multibroker", &["--stdio", "--quiet", "fs", child])));
    let server = Listening::fs(&home, &["--quiet"]);
    let http = RefCell::new(server.connect());
    for (tool, arguments, expected) in CASES {
        let calls = Cell::new(0);
        let ways: [&dyn Fn(Value) -> (Duration, Reply); 3] = [
            &|arguments| stdio.borrow_mut().call(tool, arguments),
            &|arguments| over_http(&server, &mut http.borrow_mut(), tool, arguments),
            &|arguments| broker.borrow_mut().call(&format!("fs.{tool}"), arguments),
        ];
        let calls = &calls;
        let [stdio, http, broker] = race(
            10,
            5,
            ways.map(|way| -> Contestant {
                Box::new(move || {
                    let (time, reply) = way(arguments(calls.replace(calls.get() + 1)));
                    assert_contains(&reply.assert_ok().texts().concat(), expected);
                    time
                })
            }),
        );
        table.add(Row::new(&format!("tool/{tool}"), "over stdio", stdio).also("HTTP", http).also("broker", broker));
    }
}

fn over_http(server: &Listening, connection: &mut rig::Wire, tool: &str, arguments: Value) -> (Duration, Reply) {
    let request = server.calling(Revision::V2026_07, tool, arguments);
    let start = Instant::now();
    let answer = connection.ask(&request);
    (start.elapsed(), answer.reply(200))
}
