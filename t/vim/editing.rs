//! The tools that change buffers, and what they leave alone.

use super::editor::Editor;
use super::rig::{FIVE_LINES, Rig};
use crate::support::{Reply, assert_contains, json};

fn substitute(rig: &mut Rig, range: &str, pattern: &str, replacement: &str, flags: &str) -> Reply {
    rig.edit("substitute", 1, json!({"range": range, "pattern": pattern, "replacement": replacement, "flags": flags}))
}

in_both_editors!(
    one_u_undoes_one_diff_and_only_save_writes,
    buffers_out_of_sight_are_edited_without_moving_the_user,
    an_edit_while_the_user_types_is_its_own_undo_step,
    edits_work_while_the_user_is_on_the_command_line_or_in_its_window,
    the_selection_and_every_cursor_stay_on_their_text,
    text_typed_after_the_read_makes_every_edit_stale,
    a_diff_applies_wholly_or_not_at_all,
    files_keep_their_form,
    open_lists_a_file_and_keeps_unsaved_text,
    a_swap_file_raises_no_prompt,
    save_fails_where_the_editor_would_ask,
    substitute_takes_text_as_text,
    set_cursor_and_ex_move_the_user,
    no_name_makes_the_editor_run_a_command,
    earlier_replacements_are_never_evaluated,
    save_reports_only_what_it_wrote,
    save_follows_a_write_without_autocommands,
    set_cursor_keeps_a_scratch_buffer,
);

fn one_u_undoes_one_diff_and_only_save_writes(program: &str) {
    let mut rig = Rig::new(program);
    rig.editor.type_keys("Gounsaved\x1b4Gl");
    let focus = rig.focus();
    let result = rig.patch(1, "@@ -1 @@\n+zero\n one\n-two\n+TWO\n@@ -5 @@\n-five\n unsaved\n").object();
    assert_eq!(result, json!({"changedtick": rig.tick(1), "hunks": 3}));
    rig.patch(1, "@@ -4 @@\n-three\n+THREE\n").assert_ok();
    assert_eq!(rig.lines(1), "zero one TWO THREE four unsaved");
    assert_eq!(rig.focus(), focus);
    rig.editor.type_keys("u");
    assert_eq!(rig.lines(1), "zero one TWO three four unsaved");
    rig.editor.type_keys("u");
    assert_eq!(rig.lines(1), "one two three four five unsaved");
    assert_eq!(rig.home.read("project/a.txt"), FIVE_LINES);
    let saved = rig.edit("save", 1, json!({})).object();
    let filename = rig.home.absolute("project/a.txt");
    assert_eq!(saved, json!({"buffer": 1, "changedtick": rig.tick(1), "modified": 0, "filename": filename}));
    assert_eq!(rig.home.read("project/a.txt"), format!("{FIVE_LINES}unsaved\n"));
}

fn buffers_out_of_sight_are_edited_without_moving_the_user(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let [hidden, beside, in_a_tab] = ["hidden", "beside", "tab"].map(|name| rig.open(name, FIVE_LINES));
    rig.editor
        .type_keys(":tabedit tab\r:tabfirst\r:split beside\r\x17p/thr\ryw:set ic gd nohidden hlsearch\r:nohlsearch\r");
    rig.editor.run("autocmd BufWritePre * let g:written = expand('%:t')");
    rig.editor.press("vj");
    rig.editor.wait_until("mode() ==# 'v' && line('.') == 4");
    let focus = rig.focus();
    for (buffer, name) in [(hidden, "hidden"), (beside, "beside"), (in_a_tab, "tab")] {
        rig.patch(buffer, "@@ -2 @@\n-two\n+2\n+O\n").assert_ok();
        let change = json!({"range": "/thr/,$", "pattern": "e", "replacement": "/", "flags": "g"});
        assert_eq!(rig.edit("substitute", buffer, change).object()["changed"], 1);
        assert_eq!(rig.lines(buffer), "one 2 O thr// four fiv/");
        for (tool, changed, step) in [("undo", 1, 1), ("undo", 1, 0), ("undo", 0, 0), ("redo", 1, 1)] {
            let result = rig.edit(tool, buffer, json!({})).object();
            assert_eq!([&result["changed"], &result["seq_cur"], &result["seq_last"]], [changed, step, 2], "{name}");
        }
        rig.edit("save", buffer, json!({})).assert_ok();
        assert_eq!(rig.home.read(format!("project/{name}")), "one\n2\nO\nthree\nfour\nfive\n");
        assert_eq!(rig.editor.eval("g:written"), name);
        assert_eq!(rig.focus(), focus, "{name}");
    }
}

fn an_edit_while_the_user_types_is_its_own_undo_step(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.press("3GAab");
    rig.editor.wait_until("getline(3) ==# 'threeab'");
    rig.patch(1, "@@ -0 @@\n+top\n").assert_ok();
    rig.editor.type_keys("cd\x1b");
    for lines in ["top one two threeabcd", "one two threeabcd", "one two three"] {
        assert_eq!(rig.lines(1), format!("{lines} four five"));
        rig.editor.type_keys("u");
    }
}

fn edits_work_while_the_user_is_on_the_command_line_or_in_its_window(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let hidden = rig.open("hidden", FIVE_LINES);
    for (keys, reached) in [(":ech", "getcmdline() ==# 'ech'"), ("\x06", "getcmdwintype() ==# ':'")] {
        rig.editor.press(keys);
        rig.editor.wait_until(reached);
        for buffer in [1, hidden] {
            rig.patch(buffer, "@@ -1 @@\n-one\n+1\n").assert_ok();
            rig.edit("substitute", buffer, json!({"range": "1", "pattern": "1", "replacement": "one"})).assert_ok();
        }
        assert_eq!(rig.editor.eval(reached), 1);
    }
    let history = rig.editor.eval("bufnr('%')").as_u64().unwrap();
    rig.patch(history, "@@ -0 @@\n+quit\n").assert_tool_error("run as commands");
    rig.edit("save", 1, json!({})).assert_tool_error("E11: Invalid in command-line window");
}

fn the_selection_and_every_cursor_stay_on_their_text(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys("G:split\r");
    rig.editor.press("3Glvj");
    rig.editor.wait_until("mode() ==# 'v' && line('.') == 4");
    let split = json!({"range": "1", "pattern": "n", "replacement": "\n"});
    let edits = [("apply-diff", json!({"diff": "@@ -0 @@\n+a\n+b\n"})), ("undo", json!({})), ("substitute", split)];
    for (tool, arguments) in edits {
        rig.edit(tool, 1, arguments).assert_ok();
        let selection = rig.call("state", json!({})).object()["ed"]["selection"].take();
        assert_eq!([&selection["text"], &selection["active"]], [&json!("hree\nfo"), &json!(true)], "{tool}");
        assert_eq!(rig.editor.eval("getline(line('.', win_getid(2)))"), "five", "{tool}");
    }
}

fn text_typed_after_the_read_makes_every_edit_stale(program: &str) {
    let mut rig = Rig::new(program);
    let tick = rig.tick(1);
    rig.editor.type_keys("Gx");
    for (tool, mut arguments) in [
        ("apply-diff", json!({"diff": "@@ -1 @@\n-one\n+1\n"})),
        ("substitute", json!({"range": "%", "pattern": "o", "replacement": ""})),
        ("undo", json!({})),
        ("redo", json!({})),
        ("save", json!({})),
        ("set-cursor", json!({"line": 1})),
        ("ex", json!({"command": "1delete"})),
    ] {
        (arguments["buffer"], arguments["expected_changedtick"]) = (1.into(), tick.clone());
        rig.call(tool, arguments).assert_tool_error(&format!("rpc/stale_buffer: expected {tick}, got "));
    }
    assert_eq!(rig.lines(1), "one two three four ive");
    assert_eq!(rig.home.read("project/a.txt"), FIVE_LINES);
}

fn a_diff_applies_wholly_or_not_at_all(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let tick = rig.tick(1);
    for (diff, cause) in [
        ("@@ -1 @@\n-one\n+1\n@@ -4 @@\n-vier\n+4\n", "rpc/patch_failed: hunk 2 of 2"),
        ("@@ -3 @@\n+new\n", "give it a line of context"),
        ("@@ -5 @@\n-five\n+5\n\\ No newline at end of file\n", "rpc/patch_missing_eol"),
        ("@@ -1 @@\n-one\n+\0\n", "NUL"),
        ("one", "no hunks"),
    ] {
        rig.patch(1, diff).assert_tool_error(cause);
    }
    let noop = rig.patch(1, "@@ -1 @@\n-one\n+one\n").object();
    assert_eq!(noop, json!({"changedtick": tick, "hunks": 0, "noop": true}));
    rig.editor.run("2mark a");
    assert_eq!(rig.patch(1, "@@ -1 @@\n-one\n-two\n-three\n+two\n+3\n").object()["hunks"], 2);
    assert_eq!(rig.editor.eval("getline(\"'a\")"), "two");
    rig.patch(1, "@@ -400 @@\n-four\n+4\n").assert_ok();
    rig.patch(1, "@@\n five\n+six\n").assert_ok();
    assert_eq!(rig.lines(1), "two 3 4 five six");
    rig.patch(1, "@@ -1 @@\n-two\n-3\n-4\n-five\n-six\n").assert_ok();
    rig.patch(1, "@@ -0,0 +1,2 @@\n+a\n+b\n").assert_ok();
    assert_eq!(rig.lines(1), "a b");
    rig.editor.run("set nomodifiable");
    rig.patch(1, "@@ -1 @@\n-a\n").assert_tool_error("rpc/not_modifiable");
}

fn files_keep_their_form(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let cases: [(&str, &[u8], &[u8]); 5] = [
        ("crlf", b"a\r\nb\r\n", b"a\r\n\xc3\xa9\r\n"),
        ("bom", b"\xef\xbb\xbfa\nb\n", b"\xef\xbb\xbfa\n\xc3\xa9\n"),
        ("latin1", b"a\nb\n\xfc\n", b"a\n\xe9\n\xfc\n"),
        ("nul", b"a\nb\nx\0y\n", b"a\n\xc3\xa9\nx\0y\n"),
        ("odd $HOME * % #|'\".txt", b"a\nb\n", b"a\n\xc3\xa9\n"),
    ];
    for (name, before, after) in cases {
        let buffer = rig.open(name, before);
        rig.patch(buffer, "@@ -1 @@\r\n a\r\n-b\r\n+é\r\n").assert_ok();
        rig.edit("save", buffer, json!({})).assert_ok();
        assert_eq!(rig.home.read_bytes(format!("project/{name}")), after, "{name}");
    }
    rig.editor.eval(r#"setline(2, "x\xffy")"#);
    assert_contains(&rig.call("read-lines", json!({"buffer": 1, "ranges": ["%"]})).text(), "y\nthree\n");
    rig.patch(1, "@@ -3 @@\n-three\n+3\n").assert_ok();
    assert_eq!(rig.editor.eval(r#"getline(2, 3) ==# ["x\xffy", "3"]"#), 1);
}

fn open_lists_a_file_and_keeps_unsaved_text(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys("dd");
    let focus = rig.focus();
    let (filename, tick) = (rig.home.absolute("project/a.txt"), rig.tick(1));
    let known = json!({"buffer": 1, "filename": filename, "changedtick": tick, "line_count": 4, "modified": 1});
    assert_eq!(rig.call("open", json!({"path": "./a.txt"})).object(), known);
    let new = rig.call("open", json!({"path": "~"})).object();
    assert_eq!(new["filename"], rig.home.absolute("project/~"));
    assert_eq!(rig.editor.eval(&format!("buflisted({})", new["buffer"])), 1);
    assert!(!rig.home.exists("project/~"));
    rig.home.sh("mkfifo pipe");
    for path in [".", "pipe"] {
        rig.call("open", json!({"path": path})).assert_tool_error("name a regular file");
    }
    assert_eq!(rig.focus(), focus);
}

fn a_swap_file_raises_no_prompt(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.home.write("project/b.txt", "b\n");
    let other = Editor::start(&rig.home, program, &["b.txt"]);
    other.type_keys("ix\x1b:preserve\r");
    assert!(rig.home.exists("project/.b.txt.swp"));
    let buffer = rig.call("open", json!({"path": "b.txt"})).object()["buffer"].as_u64().unwrap();
    assert_eq!(rig.lines(buffer), "b");
}

fn save_fails_where_the_editor_would_ask(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.run("set confirm readonly");
    rig.patch(1, "@@ -1 @@\n-one\n").assert_ok();
    rig.edit("save", 1, json!({})).assert_tool_error("E45");
    let unnamed = rig.editor.eval("bufadd('')").as_u64().unwrap();
    rig.editor.run(&format!("call bufload({unnamed}) | call setbufline({unnamed}, 1, 'x')"));
    rig.edit("save", unnamed, json!({})).assert_tool_error("E32");
    // The second change keeps the size and the second.
    for (name, change) in [("grown", "echo longer >grown"), ("same", "echo new >same; touch -d @1000.7 same")] {
        rig.home.sh(&format!("echo old >{name}; touch -d @1000.2 {name}"));
        let buffer = rig.call("open", json!({"path": name})).object()["buffer"].as_u64().unwrap();
        rig.patch(buffer, "@@ -1 @@\n-old\n+ours\n").assert_ok();
        rig.home.sh(change);
        for _ in 0..2 {
            rig.edit("save", buffer, json!({})).assert_tool_error("rpc/file_changed");
        }
        assert_ne!(rig.home.read(format!("project/{name}")), "ours\n");
    }
}

fn substitute_takes_text_as_text(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys("3Gzfj5G$:set ignorecase gdefault nomagic\r");
    let focus = rig.focus();
    for replacement in [r"\=1", r"~\=1"] {
        substitute(&mut rig, "%", "one", replacement, "").assert_tool_error("expression_replacement_not_allowed");
    }
    substitute(&mut rig, "%", "o", "", "c").assert_tool_error("rpc/bad_substitute_flags");
    substitute(&mut rig, "1|quit", "o", "", "").assert_tool_error("rpc/bad_or_unsupported_range");
    substitute(&mut rig, "1,9", "o", "", "").assert_tool_error("rpc/bad_range");
    substitute(&mut rig, "%", "ONE", "", "").assert_tool_error("E486");
    assert_eq!(substitute(&mut rig, "%", "ONE", "", "e").object()["changed"], 0);
    assert_contains(substitute(&mut rig, "%", "e", "", "gn").object()["output"].as_str().unwrap(), "4 matches");
    substitute(&mut rig, "1", "ONE", "a[/|quit\nquit\\", "i").assert_ok();
    substitute(&mut rig, "1", "a[", "b[]", "").assert_ok();
    substitute(&mut rig, "4", r"[eo]", r"\U&", "").assert_ok();
    assert_eq!(rig.lines(1), r"b[]/|quit quit\ two thrEe four five");
    assert_eq!(rig.focus(), focus);
    rig.editor.type_keys("uuu");
    assert_eq!(rig.lines(1), "one two three four five");
}

fn set_cursor_and_ex_move_the_user(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let other = rig.open("b.txt", "é b\n");
    rig.editor.type_keys("x:set nohidden\r");
    rig.call("set-cursor", json!({"buffer": other, "line": 2})).assert_tool_error("rpc/bad_cursor");
    rig.call("set-cursor", json!({"buffer": other, "line": 1, "column": 9})).assert_tool_error("rpc/bad_cursor");
    let moved = rig.call("set-cursor", json!({"buffer": other, "line": 1, "column": 4})).object();
    assert_eq!(moved, json!({"buffer": other, "changedtick": rig.tick(other), "line": 1, "column": 4}));
    assert_eq!(rig.editor.eval("[bufnr('%'), col('.'), winnr('$')]"), json!([other, 4, 1]));
    let command = "for n in [1, 2]\necho getline(n)\nendfor";
    assert_eq!(rig.edit("ex", 1, json!({"command": command})).object(), json!({"output": "\nne\ntwo"}));
    rig.editor.run("tabedit b.txt");
    rig.call("set-cursor", json!({"buffer": 1, "line": 3})).assert_ok();
    assert_eq!(rig.editor.eval("[tabpagenr(), line('.')]"), json!([1, 3]));
    rig.call("ex", json!({"command": "1delete\nNoSuch\n1delete"})).assert_tool_error("E492");
    assert_eq!(rig.lines(1), "two three four five");
    rig.call("ex", json!({"command": "echo", "expected_changedtick": 1})).assert_tool_error("requires_buffer");
    let cut = rig.call("ex", json!({"command": "echo repeat('x', 100000)", "max_bytes": 4})).object();
    assert_eq!([&cut["output"], &cut["truncated"]], [&json!("\nxxx"), &json!(1)]);
}

fn no_name_makes_the_editor_run_a_command(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    for path in ["term://touch ran", "tarfile::a.tar::b", "/proc/self/cmdline"] {
        rig.call("open", json!({"path": path})).assert_tool_error("name a regular file");
    }
    assert_eq!(rig.editor.eval("bufnr('$')"), 1);
    // A compiler's output can name such a buffer in the quickfix list.
    let buffer = rig.editor.eval("bufadd('term://touch ran')");
    rig.call("read-lines", json!({"buffer": buffer, "ranges": ["%"]})).assert_tool_error("for a URL");
    assert_eq!(rig.editor.eval(&format!("bufloaded({buffer})")), 0);
}

fn earlier_replacements_are_never_evaluated(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys(":1s/one/\\\r");
    substitute(&mut rig, "2", "two", "~=6*7", "").assert_tool_error(r"write \~");
    substitute(&mut rig, "2", "two", r"\~=6*7", "").assert_ok();
    rig.editor.type_keys(":3s/three/\\=1+2\r:silent! set cpoptions+=/\r");
    substitute(&mut rig, "4", "four", "%", "").assert_ok();
    assert_eq!(rig.lines(1), r"\ ~=6*7 3 % five");
}

fn save_reports_only_what_it_wrote(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let latin1 = rig.open("latin1", b"\xfc\nb\n");
    rig.patch(latin1, "@@ -2 @@\n-b\n+€\n").assert_ok();
    rig.edit("save", latin1, json!({})).assert_tool_error("rpc/cannot_encode: line 2");
    assert_eq!(rig.home.read_bytes("project/latin1"), b"\xfc\nb\n");
    rig.editor.run("autocmd BufWriteCmd a.txt let g:declined = 1");
    rig.patch(1, "@@ -1 @@\n-one\n").assert_ok();
    rig.edit("save", 1, json!({})).assert_tool_error("rpc/not_saved");
}

fn save_follows_a_write_without_autocommands(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys("dd:noautocmd write\r");
    rig.patch(1, "@@ -1 @@\n-two\n").assert_ok();
    rig.edit("save", 1, json!({})).assert_ok();
    assert_eq!(rig.home.read("project/a.txt"), "three\nfour\nfive\n");
    rig.editor.type_keys("dd:noautocmd write\rdd");
    rig.home.sh("echo theirs >a.txt; touch -d @1000 a.txt");
    for _ in 0..2 {
        rig.edit("save", 1, json!({})).assert_tool_error("rpc/file_changed");
    }
}

fn set_cursor_keeps_a_scratch_buffer(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys(":enew\r:setlocal buftype=nofile bufhidden=wipe\rinotes\x1b");
    rig.call("set-cursor", json!({"buffer": 1, "line": 2})).assert_ok();
    assert_eq!(rig.editor.eval("[getline('.'), getbufline(2, 1)]"), json!(["two", ["notes"]]));
}

#[test]
fn a_vim_without_a_locale_keeps_utf_8_intact() {
    need_level_1!();
    need_programs!("vim");
    let mut rig = Rig::new("vim");
    rig.editor.run("language ctype C | set encoding=latin1 fileencodings=ucs-bom");
    let buffer = rig.open("ü.txt", "é\n");
    assert_eq!(rig.call("read-lines", json!({"buffer": buffer, "ranges": ["%"]})).texts()[2], "é\n");
    rig.patch(buffer, "@@ -1 @@\n é\n+€ 😀\n").assert_ok();
    rig.edit("save", buffer, json!({})).assert_ok();
    assert_eq!(rig.home.read("project/ü.txt"), "é\n€ 😀\n");
}
