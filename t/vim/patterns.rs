//! Patterns that would keep the editor busy for ever.

use super::rig::{ALLOW_ALL, Rig};
use crate::support::{Home, json};

in_both_editors!(
    a_runaway_pattern_fails_its_call_and_frees_the_editor,
    grep_enters_every_kind_of_buffer_and_leaves_the_user_in_place
);

fn a_runaway_pattern_fails_its_call_and_frees_the_editor(program: &str) {
    need_level_1!();
    let mut rig = Rig::with(Home::create(), program, &[ALLOW_ALL, &["-s", "peer_timeout=6"]].concat());
    let buffer = rig.open("b.txt", format!("x\nx {}\n", "a".repeat(200)));
    let (tick, focus) = (rig.tick(buffer), rig.focus());
    let runaway = r"\%#=1\(a\+\)\+b";
    let substitute = |pattern: &str, flags| {
        let arguments = json!({"range": "%", "pattern": pattern, "replacement": "y", "flags": flags});
        ("substitute", arguments)
    };
    for (tool, mut arguments) in [
        ("read-lines", json!({"ranges": [format!("/{runaway}/")]})),
        substitute(&runaway.replace('a', "A"), "i"),
        // Only the second match in a line runs away.
        substitute(&format!(r"{runaway}\|x"), "g"),
    ] {
        arguments["buffer"] = buffer.into();
        let reply = if tool == "substitute" { rig.edit(tool, buffer, arguments) } else { rig.call(tool, arguments) };
        reply.assert_tool_error("rpc/pattern_too_slow");
    }
    rig.call("grep", json!({"pattern": runaway})).assert_tool_error("rpc/pattern_too_slow");
    assert_eq!((rig.tick(buffer), rig.focus()), (tick, focus));
}

fn grep_enters_every_kind_of_buffer_and_leaves_the_user_in_place(program: &str) {
    let mut rig = Rig::with(Home::create(), program, ALLOW_ALL);
    rig.open("hidden.txt", "one\n\nneedle\n");
    let folded = rig.open("folded.txt", "needle\nneedle\nneedle\n");
    rig.editor.run(&format!("set hidden | buffer {folded} | 1,3fold | tabnew | call setline(1, 'needle') | tabnew"));
    if program == "vim" {
        rig.editor.run("call popup_create('note', {})");
    }
    rig.editor.run("call setqflist([{'text': 'a'}]) | copen | wincmd p | set virtualedit=all nowrapscan");
    let focus = rig.focus();
    for (pattern, count) in [("^needle$", 5), (r"needle\zs$", 5), (r"one\n\nneedle", 1)] {
        let found = rig.call("grep", json!({"pattern": pattern, "mode": "regex"})).object();
        assert_eq!(found["matches"].as_array().unwrap().len(), count, "{pattern}: {found}");
    }
    assert_eq!(rig.focus(), focus);
}
