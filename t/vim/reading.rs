//! The tools that only read.

use super::rig::Rig;
use crate::support::{Reply, Value, assert_contains, json};

fn head(reply: &Reply) -> Value {
    serde_json::from_str(reply.assert_ok().texts()[0]).unwrap()
}

in_both_editors!(
    every_form_of_range_is_read,
    a_long_result_is_cut_and_says_where_to_go_on,
    grep_finds_patterns_and_words,
    state_shows_buffers_cursor_and_selection,
    diagnostics_come_from_every_list,
);

fn every_form_of_range_is_read(program: &str) {
    let mut rig = Rig::new(program);
    rig.editor.type_keys("3GA a/b\x1b");
    let focus = rig.focus();
    let reply = rig.call("read-lines", json!({"buffer": 1, "ranges": [".", "4,99"], "linenums": true}));
    let ranges = json!([{"range": ".", "start": 3, "end": 3}, {"range": "4,99", "start": 4, "end": 5}]);
    assert_eq!(head(&reply), json!({"changedtick": rig.tick(1), "ranges": ranges}));
    assert_eq!(reply.texts()[1..], ["[range=3,3]", "3:three a/b\n", "[range=4,5]", "4:four\n5:five\n"]);
    let mut read = |range| rig.call("read-lines", json!({"buffer": 1, "ranges": [range]}));
    for (range, lines) in [
        ("%", "1,5"),
        ("$", "5,5"),
        ("-,+", "2,4"),
        ("$-3+1,.++", "3,5"),
        ("1,+1", "1,4"),
        ("1;+1", "1,2"),
        ("/^t/", "2,2"),
        ("/e/", "5,5"),
        ("?o?,/o/", "2,4"),
        ("1;/o/+1", "1,3"),
        (r"/a\/b/", "3,3"),
        ("/$/", "4,4"),
    ] {
        assert_eq!(read(range).assert_ok().texts()[1], format!("[range={lines}]"), "{range}");
    }
    for (range, cause) in [
        ("6,9", "rpc/range_start_beyond_eof"),
        ("3,2", "rpc/bad_range"),
        ("0", "rpc/bad_range"),
        ("1,$+1", "rpc/bad_range"),
        ("/none/", "Pattern not found"),
        (r"/\(/", "E54"),
        ("'a", "rpc/bad_or_unsupported_range"),
    ] {
        read(range).assert_tool_error(cause);
    }
    rig.call("read-lines", json!({"buffer": 9, "ranges": ["%"]})).assert_tool_error("rpc/no_such_buffer");
    // The editor would take it for buffer 1.
    rig.call("read-lines", json!({"buffer": (1u64 << 32) + 1, "ranges": ["%"]})).assert_tool_error("2147483647");
    assert_eq!(rig.focus(), focus);
}

fn a_long_result_is_cut_and_says_where_to_go_on(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    let text: String = (1..=20_000).map(|number| format!("line \"{number}\"\n")).collect();
    let (buffer, mut read, mut next) = (rig.open("long", &text), String::new(), 1);
    while next <= 20_000 {
        let reply = rig.call("read-lines", json!({"buffer": buffer, "ranges": [format!("{next},$")]}));
        assert!(reply.result().to_string().len() <= 48_000);
        read += reply.texts()[2];
        next = head(&reply)["ranges"][0]["end"].as_u64().unwrap() + 1;
        assert_eq!(reply.texts()[0].contains(&format!("range {next},20000")), next <= 20_000);
    }
    assert_eq!(read, text);
    let found = rig.call("grep", json!({"pattern": "line", "max_results": 20_000})).object();
    assert!(found["truncated"] == 1 && found["matches"].as_array().unwrap().len() > 300);
    let wide = rig.open("wide", "é".repeat(100_000));
    let reply = rig.call("read-lines", json!({"buffer": wide, "ranges": ["%"], "max_bytes": 5}));
    assert_contains(reply.texts()[0], "Line 1 is cut");
    assert_eq!(reply.texts()[2], "éé\n");
    rig.editor.eval("len(map(range(600), 'bufadd(\"file\" . v:val)'))");
    let state = rig.call("state", json!({})).object();
    assert_contains(state["ed"]["note"].as_str().unwrap(), "more buffers");
    assert_eq!(state["ed"]["buffers"][0]["buffer"], 1);
}

fn grep_finds_patterns_and_words(program: &str) {
    let mut rig = Rig::new(program);
    rig.home.write("project/b.txt", "é f.o f.o\nfoo\nf.oo\nF.O\n");
    rig.editor.run("set ignorecase | badd b.txt");
    let mut grep = |arguments| {
        let found = rig.call("grep", arguments).object();
        let place = |it: &Value| format!("{}:{}:{} ", it["buffer"], it["line"], it["column"]);
        found["matches"].as_array().unwrap().iter().map(place).collect::<String>() + &found["truncated"].to_string()
    };
    assert_eq!(grep(json!({"pattern": "^f", "buffers": []})), "1:4:1 1:5:1 0");
    assert_eq!(grep(json!({"pattern": "f.o", "buffers": [2, 2], "mode": "word"})), "2:1:4 0");
    assert_eq!(grep(json!({"pattern": r"\<f.", "max_results": 3})), "1:4:1 1:5:1 2:1:4 1");
    let found = rig.call("grep", json!({"pattern": r"\cTWO"})).object();
    assert_eq!(
        found["matches"],
        json!([{"buffer": 1, "changedtick": rig.tick(1), "line": 2, "column": 1, "text": "two"}])
    );
    assert_contains(&rig.call("grep", json!({"pattern": "o", "max_results": 1})).text(), "raise max_results");
    rig.call("grep", json!({"pattern": r"\("})).assert_tool_error("E54");
}

fn state_shows_buffers_cursor_and_selection(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    rig.editor.type_keys("Aé\x1b:badd b.txt\r");
    rig.server.call("targets", json!({})).assert_text(r#"["ed"]"#);
    let buffer = |number, name, modified, changedtick, line_count| {
        json!({
            "buffer": number, "name": rig.home.absolute(name), "listed": true, "modified": modified,
            "changedtick": changedtick, "line_count": line_count, "buftype": "", "filetype": "",
        })
    };
    let buffers =
        [buffer(1, "project/a.txt", true, rig.tick(1), Some(5)), buffer(2, "project/b.txt", false, Value::Null, None)];
    let expected = json!({"ed": {
        "cwd": rig.home.absolute("project"), "current_buffer": 1, "cursor": {"line": 1, "column": 4},
        "selection": null, "buffers": buffers,
    }});
    rig.editor.run("set filetype=");
    assert_eq!(rig.server.call("state", json!({})).object(), expected);
    for (keys, reached, mode, text) in [
        ("0lv$h", "col('.') == 4 && mode() ==# 'v'", "char", "neé"),
        ("\x1b3G0lvk", "line('.') == 2", "char", "wo\nth"),
        ("\x1b4GVj", "line('.') == 5", "line", "four\nfive"),
        ("\x1b3G0l\x16jl", "line('.') == 4 && col('.') == 3", "block", "hr\nou"),
        ("\x1b", "mode() ==# 'n'", "block", "hr\nou"),
    ] {
        rig.editor.press(keys);
        rig.editor.wait_until(reached);
        let selection = rig.call("state", json!({})).object()["ed"]["selection"].take();
        assert_eq!([&selection["mode"], &selection["text"]], [mode, text]);
        assert_eq!(selection["active"], keys != "\x1b");
    }
}

fn diagnostics_come_from_every_list(program: &str) {
    need_level_1!();
    let mut rig = Rig::new(program);
    assert_eq!(rig.call("diagnostics", json!({})).object(), json!({"diagnostics": [], "truncated": 0}));
    rig.editor
        .eval("setqflist([{'filename': 'b.c', 'lnum': 7, 'col': 2, 'type': 'E', 'text': 'broken'}, {'text': 'make'}])");
    rig.editor.eval("setloclist(0, [{'bufnr': 1, 'lnum': 1, 'type': 'W', 'text': 'odd'}])");
    let all = rig.call("diagnostics", json!({})).object()["diagnostics"].take();
    let name = rig.home.absolute("project/b.c");
    let first = json!({"list": "quickfix", "buffer": 2, "name": name, "line": 7, "column": 2, "severity": "error", "text": "broken"});
    assert_eq!([&all[0], &all[1]["text"], &all[2]["list"]], [&first, &json!("make"), &json!("location")]);
    if program == "nvim" {
        rig.editor.run("lua vim.diagnostic.set(vim.api.nvim_create_namespace('t'), 1, {{lnum = 1, col = 2, severity = 2, message = 'unused', source = 'lint'}})");
        let own = rig.call("diagnostics", json!({"buffer": 1})).object()["diagnostics"].take();
        let name = rig.home.absolute("project/a.txt");
        let expected = json!({"list": "diagnostic", "buffer": 1, "name": name, "line": 2, "column": 3, "severity": "warning", "text": "unused", "source": "lint"});
        assert_eq!(own, json!([all[2], expected]));
    }
}
