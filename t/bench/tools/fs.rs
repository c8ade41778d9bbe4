//! The cases of mcp-fs on real trees, and with many changes behind it.

use super::caller::{Caller, serve, unique};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Home, json};
use crate::trees::{NEEDLE, Size, Tree};
use crate::wire::Wire;

const SOURCE: &str = "source.rs";
const LINE: &str = "    let total = price * count;\n";
/// In a tenth of the input.
const LINES: usize = 6500;

pub const REPOSITORY: Scene = Scene {
    name: "fs/repository",
    program: "mcp-fs",
    input: "10 copies of the small tree, in Git",
    needs: &["git"],
    set_up: |tenths| {
        let Tree { home, .. } = Tree::copies(Size::Small, tenths);
        home.write(format!("project/{SOURCE}"), LINE.repeat(300));
        home.sh("echo first >patched; echo end >edited; mkdir copies; git init -q; git add .
            git -c gc.auto=0 -c user.name=t -c user.email=t@example.org commit -qm 'The first commit'
            for copy in copy-*; do echo '// more' >>$copy/src/lib.rs; done");
        start(home, tenths)
    },
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "Call workdirs first")),
        // It looks for secrets among the tracked files.
        Case("workdirs", LINEAR, |c| c.time(json!({}), "workdir-write")),
        Case("vcs-status", LINEAR, |c| c.time(json!({}), &format!("copy-{}/src/lib.rs", c.tenths - 1))),
        Case("vcs-diff", LINEAR, |c| c.time(json!({}), &format!("b/copy-{}/src/lib.rs", c.tenths - 1))),
        Case("vcs-log", CONSTANT, |c| c.time(json!({}), "The first commit")),
        Case("stat", CONSTANT, |c| c.time(json!({"paths": [SOURCE]}), "mtime")),
        Case("list", CONSTANT, |c| c.time(json!({"path": "copy-0/src"}), "lib.rs")),
        Case("file-read", CONSTANT, |c| c.time(json!({"path": SOURCE}), LINE.trim())),
        Case("read-lines", CONSTANT, |c| c.time(json!({"path": SOURCE, "ranges": ["1,20"]}), LINE.trim())),
        Case("file-write", CONSTANT, |c| c.time(json!({"path": "written", "text": unique().to_string()}), "change")),
        Case("file-edit", CONSTANT, |c| {
            let new = format!("{}\nend", unique());
            c.time(json!({"path": "edited", "edits": [{"old": "end", "new": new}]}), "change")
        }),
        Case("file-patch", CONSTANT, |c| c.time(json!({"path": "patched", "diff": one_more_line()}), "change")),
        Case("path-op", CONSTANT, |c| {
            c.time(json!({"path": SOURCE, "copy": format!("copies/{}", unique())}), "change")
        }),
        Case("exec", CONSTANT, |c| c.time(json!({"argv": ["echo", "hello"]}), "hello")),
        Case("job", CONSTANT, |c| {
            if c.facts["job"].is_null() {
                c.facts["job"] = c.call("exec", json!({"argv": ["sleep", "300"], "wait": 0}), "job")["job"].take();
            }
            c.time(json!({"operation": "poll", "id": c.facts["job"], "wait": 0}), r#""running":true"#)
        }),
    ],
};

pub const TREE: Scene = Scene {
    name: "fs/tree",
    program: "mcp-fs",
    input: "10 copies of the large tree",
    needs: &[],
    set_up: |tenths| start(Tree::copies(Size::Large, tenths).home, tenths),
    cases: &[
        Case("find", LINEAR, |c| c.time(json!({"name": NEEDLE}), &format!("copy-{}/{NEEDLE}", c.tenths - 1))),
        Case("grep", LINEAR, |c| c.time(json!({"pattern": NEEDLE}), &format!("copy-{}/{NEEDLE}:1:", c.tenths - 1))),
        Case("list", LINEAR, |c| c.time(json!({"depth": 2}), "copy-0")),
    ],
};

pub const HISTORY: Scene = Scene {
    name: "fs/changes",
    program: "mcp-fs",
    input: "3,000 earlier changes, a file of 2 MB, a folder of 1,000 files",
    needs: &[],
    set_up: |tenths| {
        let home = Home::create();
        make_changes(&home, 300 * tenths);
        home.write("project/patched", "first\n".to_owned() + &LINE.repeat(LINES * tenths));
        (0..100 * tenths).for_each(|number| home.write(format!("project/many/{}/{number}", number / 100), ""));
        start(home, tenths)
    },
    cases: &[
        Case("changes", CONSTANT, |c| {
            // A user over HTTP sees no other user's changes.
            if c.facts["written"].is_null() {
                c.facts["written"] =
                    c.call("file-write", json!({"path": "own", "text": unique().to_string()}), "change");
            }
            c.time(json!({}), "own")
        }),
        Case("file-write", LINEAR, |c| {
            let text = LINE.repeat(LINES * c.tenths) + &unique().to_string();
            c.time(json!({"path": "written", "text": text}), &format!(r#""bytes":{}"#, text.len()))
        }),
        Case("file-patch", LINEAR, |c| c.time(json!({"path": "patched", "diff": one_more_line()}), "change")),
        Case("path-op", LINEAR, |c| {
            c.time(json!({"path": "many", "copy": format!("copy-{}", unique()), "recursive": true}), "change")
        }),
        Case("change-op", LINEAR, |c| {
            let id =
                c.call("exec", json!({"argv": ["rm", "-r", "many"], "stage": true}), r#""exit":0"#)["change"].take();
            let files = format!(r#""files":{}"#, 101 * c.tenths + 1);
            let operate = |operation| c.time(json!({"id": id, "operation": operation}), &files);
            ["apply", "undo"].map(operate).into_iter().sum()
        }),
    ],
};

pub(super) fn start(home: Home, tenths: usize) -> [Caller; 3] {
    home.sh("sync -f .");
    serve(home, "mcp-fs", &["project"], tenths)
}

fn one_more_line() -> String {
    format!("@@ -1 +1,2 @@\n first\n+{}\n", unique())
}

/// Has mcp-fs write `1` to `count` into the file `counter`, in turn.
pub fn make_changes(home: &Home, count: usize) {
    let mut server = Wire::open(&mut home.fs_command(&["--quiet", "-s", "audit=false"]));
    for number in 1..=count {
        server.call("file-write", json!({"path": "counter", "text": format!("{number}\n")})).1.assert_ok();
    }
}
