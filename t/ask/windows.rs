//! Prompts in real YAD windows, under Xvfb.

use std::process::Stdio;

use super::questions::every_field;
use super::rig::Display;
use super::*;
use crate::support::{Process, assert_contains, assert_lacks};

const PROMPT: &str = "MCP permission request";
const EDITOR: &str = "Create MCP permission rule";

macro_rules! need_display {
    () => {{
        need_level_1!();
        need_programs!("yad", "Xvfb", "xdotool");
        Display::start()
    }};
}

#[test]
fn the_first_permission_dialog_goes_as_the_manual_says() {
    let mut display = need_display!();
    let home = home();
    let mut fs = open(display.attach(&mut fs_command(&home, &[])));
    let server = fs.process();

    let call = fs.begin_call("list", json!({}));
    let prompt = display.window(&server, PROMPT);
    for part in ["mcp-fs/default", "list", "inspect", &home.absolute("project"), "Required grants", "workdir-read"] {
        assert_contains(&prompt.text(), part);
    }
    prompt.press("alt+o");
    assert_contains(&fs.reply(call).text(), "a.txt");

    let call = fs.begin_call("file-read", file("a.txt"));
    let prompt = display.window(&server, PROMPT);
    prompt.type_text(r"use b|c \n");
    prompt.press("Return");
    assert_eq!(fs.reply(call).error_text(), r"Permission denied: use b|c \n (decided by the user)");

    let call = fs.begin_call("file-read", file("a.txt"));
    display.window(&server, PROMPT).press("Escape");
    assert_eq!(fs.reply(call).error_text(), "Permission denied by the user");

    let call = fs.begin_call("file-read", file("a.txt"));
    display.window(&server, PROMPT).press("alt+a");
    display.window(&server, EDITOR).press("Escape");
    assert_eq!(fs.reply(call).error_text(), "Permission denied by the user");

    let call = fs.begin_call("file-read", file("a.txt"));
    display.window(&server, PROMPT).press("alt+a");
    display.window(&server, EDITOR).press("alt+b");
    let prompt = display.window(&server, PROMPT);
    assert!(!home.exists(RULES));
    prompt.press("alt+a");
    display.window(&server, EDITOR).press("alt+s");
    assert_read(&fs.reply(call), "alpha\n");
    assert_eq!(home.read(RULES), read_rule(&home));
    assert_read(&fs.call("file-read", file("b.txt")), "beta\n");
}

#[test]
fn each_scope_lifetime_and_grant_can_be_chosen() {
    let mut display = need_display!();
    let home = home();
    let mut fs = open(display.attach(&mut fs_command(&home, &["--ask", "yad"])));
    let mut save = |tool: &str, arguments: Value, button: &str, keys: &str| {
        home.write(RULES, "");
        let call = fs.begin_call(tool, arguments);
        let prompt = display.window(&fs.process(), PROMPT);
        prompt.type_text("why");
        prompt.press(button);
        display.window(&fs.process(), EDITOR).press(&format!("{keys} alt+s"));
        assert_eq!(fs.reply(call).is_error(), button == "alt+w");
        home.read(RULES)
    };
    let wide = save("file-read", file("a.txt"), "alt+a", "Down Tab Down Tab Down Tab Tab space");
    assert_contains(&wide, "match.host=^\nmatch.workdir=^\nsandbox-grants=workdir-read,all-workdirs-read\n");
    assert_contains(&wide, "expires=");
    assert_lacks(&wide, "why");
    let mut subjects = ["", "Down", "Down Down", "Down Down Down"]
        .map(|keys| save("exec", json!({"argv": ["echo", "a", "b"]}), "alt+a", &format!("Tab Tab {keys}")))
        .to_vec();
    assert_contains(&subjects[3], "match.subject=^\n");
    subjects.dedup();
    assert_eq!(subjects.len(), 4);
    let one_file = save("file-read", file("a.txt"), "alt+w", "");
    assert_contains(&one_file, &format!("message=why\npath={}\n", home.absolute("project/a.txt")));
    assert_lacks(&save("file-read", file("a.txt"), "alt+w", "Tab Tab Down"), "path=");
}

#[test]
fn a_detail_opens_beside_the_prompt_and_closes_with_it() {
    let mut display = need_display!();
    let home = home();
    home.write(RULES, "[rule]\ndecision=ask\naction=exec\n");
    let mut fs = open(display.attach(&mut fs_command(&home, &["--sandbox", "none"])));
    let arguments = json!({"argv": ["cat"], "stdin": "é $(touch ran)\x1b", "reason": "<b>é</b> & \\n \u{202E}"});
    let call = fs.begin_call("exec", arguments);
    let prompt = display.window(&fs.process(), &format!("{PROMPT} (UNSANDBOXED)"));
    assert_contains(&prompt.text(), r"&lt;b&gt;é&lt;/b&gt; &amp; \\n \\u{202E}");
    assert_lacks(&prompt.text(), "always…");
    prompt.press("shift+Tab space");
    let viewer = display.window(&fs.process(), "View stdin");
    assert_eq!(home.read(format!("/proc/{}/fd/0", viewer.process.id)), r"é $(touch ran)\u{1B}");
    assert!(prompt.process.is_alive());
    fs.cancel(call);
    prompt.process.wait_until_gone();
    viewer.process.wait_until_gone();
    assert!(!home.exists("ran"));
}

#[test]
fn a_form_comes_back_with_its_values_after_a_bad_one() {
    let mut display = need_display!();
    let home = home();
    let mut session = open(display.attach(&mut detached(&home, "mcp-ask-user", &["--stdio"])));
    let call = session.begin_call("ask-form", every_field());
    let form = display.window(&session.process(), "MCP question");
    form.type_text("-a\\n\tnobody\t2030-01-31\t\t1.5\t");
    form.press("Down Down Tab Down Tab Tab space Tab");
    form.type_text("one\\n\rtwo");
    form.press("alt+s");
    let form = display.window(&session.process(), "MCP question");
    assert_contains(&form.text(), "mail must be an address");
    form.type_text("\ta@b\r");
    let content = json!({
        "name": r"-a\n", "mail": "a@b", "day": "2030-01-31", "count": 2, "share": 1.5, "sure": false, "colour": "r",
        "colours": ["g"], "notes": "one\\n\ntwo",
    });
    assert_eq!(session.reply(call).object(), accept(content));
    for (keys, status) in [("alt+d", "declined"), ("Escape", "cancelled")] {
        let call = session.begin_call("ask-user", json!({"question": "Well?"}));
        display.window(&session.process(), "MCP question").press(keys);
        assert_eq!(session.reply(call).object()["status"], status);
    }
}

#[test]
fn the_rule_list_moves_and_deletes() {
    let mut display = need_display!();
    let home = home();
    let [read, write, exec] =
        ["read", "write", "exec"].map(|action| format!("[rule]\ndecision=deny\naction={action}\n\n"));
    home.write("rules.ini", [&*read, &write, &exec].concat());
    let mut command = detached(&home, "anyevent-mcp-askpermission", &["--manage-rules", "rules.ini"]);
    let mut child = display.attach(&mut command).stdin(Stdio::null()).spawn().unwrap();
    let manager = Process::with_id(child.id()).unwrap();
    for keys in ["End alt+u", "Home alt+d", "alt+c"] {
        display.window(&manager, "MCP permission rules").press(keys);
    }
    manager.wait_until_gone();
    assert!(child.wait().unwrap().success());
    assert_eq!(home.read("rules.ini"), exec + &write);
}
