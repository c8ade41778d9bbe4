//! Patterns that would keep the editor busy for ever.

use super::rig::{ALLOW_ALL, Rig};
use crate::support::{Home, json};

in_both_editors!(a_runaway_pattern_fails_its_call_and_frees_the_editor);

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
