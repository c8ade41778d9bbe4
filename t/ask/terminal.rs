//! Prompts on a real terminal, under tmux.

use super::questions::every_field;
use super::rig::Pane;
use super::*;
use crate::support::{assert_contains, assert_lacks, wait_until};

const SERVER: &str = "mcp-fs \"$HOME/project\" SERVE";
const CHOICE: &str = "Deny once) >";
const SAVE: &str = "Back) >";

/// Goes through the rule editor: a line for each field, then the button.
fn edit_rule(pane: &mut Pane, lines: &[&str], button: &str) -> String {
    let shown: String = lines.iter().map(|line| pane.reply("] >", line)).collect();
    shown + &pane.reply(SAVE, button)
}

#[test]
fn the_once_decisions_and_the_end_of_input() {
    need_programs!("tmux");
    let home = home();
    let (mut pane, mut fs) = Pane::serve(&home, SERVER);
    pane.type_line("y");
    pane.expect("y");
    let call = fs.begin_call("list", json!({}));
    let shown = pane.reply(CHOICE, "maybe");
    for line in ["Server: mcp-fs/default", "Tool: list", "Action: inspect", "Required grants: workdir-read"] {
        assert_contains(&shown, line);
    }
    assert_contains(&pane.reply(CHOICE, "y"), "Type one of the letters");
    assert_contains(&fs.reply(call).text(), "a.txt");

    let call = fs.begin_call("file-read", file("a.txt"));
    pane.reply(CHOICE, "m");
    pane.reply("\n>", "read b.txt");
    pane.reply(CHOICE, "n");
    assert_eq!(fs.reply(call).error_text(), "Permission denied: read b.txt (decided by the user)");

    for key in ["Enter", "C-d"] {
        let call = fs.begin_call("file-read", file("a.txt"));
        pane.expect(CHOICE);
        pane.press(key);
        assert_eq!(fs.reply(call).error_text(), "Permission denied by the user");
    }
    assert!(!home.exists(RULES));
}

#[test]
fn the_rule_editor_saves_each_scope_and_back_saves_nothing() {
    need_programs!("tmux");
    let home = home();
    let (mut pane, mut fs) = Pane::serve(&home, SERVER);
    let call = fs.begin_call("file-read", file("a.txt"));
    pane.reply(CHOICE, "a");
    let shown = edit_rule(&mut pane, &["", "", "", ""], "b");
    assert_contains(&shown, "2) any workdir");
    assert_contains(&shown, "workdir-read — Read the selected workdir");
    assert_lacks(&shown, "^");
    pane.reply(CHOICE, "a");
    pane.reply("] >", ":back");
    assert!(!home.exists(RULES));
    pane.reply(CHOICE, "a");
    edit_rule(&mut pane, &["", "", "", ""], "s");
    assert_read(&fs.reply(call), "alpha\n");
    assert_eq!(home.read(RULES), read_rule(&home));

    let call = fs.begin_call("list", json!({}));
    pane.reply(CHOICE, "a");
    edit_rule(&mut pane, &["2", "2", "2", "workdir-read, network"], "s");
    fs.reply(call).assert_ok();
    assert_contains(&home.read(RULES), "action=inspect\ndecision=allow\nexpires=");
    assert_contains(&home.read(RULES), "match.host=^\nmatch.workdir=^\nsandbox-grants=workdir-read,network\n");

    let call = fs.begin_call("file-write", json!({"path": "b.txt", "text": "new\n"}));
    assert_contains(&pane.reply(CHOICE, "d"), "  | -beta\n  | +new\n");
    assert_contains(&edit_rule(&mut pane, &["", "1", "", ""], "s"), "any workdir\n[2] >");
    fs.reply(call).assert_tool_error("Permission denied by the user");
    assert_contains(
        &home.read(RULES),
        &format!("match.host=local\nmatch.workdir=^\npath={}\n", home.absolute("project/b.txt")),
    );
}

#[test]
fn each_subject_scope_can_be_chosen() {
    need_programs!("tmux");
    let home = home();
    let (mut pane, mut fs) = Pane::serve(&home, SERVER);
    let mut saved = Vec::new();
    for scope in ["1", "2", "3", "any command"] {
        home.write(RULES, "");
        let call = fs.begin_call("exec", json!({"argv": ["echo", "a", "b"], "stdin": "input"}));
        assert_contains(&pane.reply(CHOICE, "a"), "View stdin (1 line, 5 bytes):\n  | input\n");
        assert_contains(&edit_rule(&mut pane, &["", "", scope, "", ""], "s"), "exact executable and argv");
        assert_eq!(fs.reply(call).object()["stdout"], "a b\n");
        saved.push(home.read(RULES));
    }
    assert_contains(&saved[3], "match.subject=^\n");
    saved.dedup();
    assert_eq!(saved.len(), 4);
}

#[test]
fn nothing_that_a_model_writes_can_hide_or_move_text() {
    need_programs!("tmux");
    let home = home();
    let (mut pane, mut fs) = Pane::serve(&home, "mcp-fs --sandbox none project SERVE");
    let argv = ["echo", &format!("a{}b\u{202E}c\u{200B}", " ".repeat(300))];
    let stdin = format!("{}\r\x1b[2Jend", "long ".repeat(14_000));
    fs.begin_call("exec", json!({"argv": argv, "stdin": stdin, "reason": "fine\x1b[1A\r\nAction: read"}));
    let shown = pane.expect(CHOICE);
    for part in
        [r"a [300 blanks] b\u{202E}c\u{200B}", "fine\\u{1B}[1A\\u{D}\n    Action: read", "[Incomplete preview: "]
    {
        assert_contains(&shown, part);
    }
    assert_contains(&shown, "WARNING: UNSANDBOXED");
    assert_contains(&shown, "=== MCP permission request (UNSANDBOXED) ===");
}

#[test]
fn a_terminal_that_a_full_screen_program_holds_is_left_alone() {
    need_programs!("tmux");
    let home = home();
    let (pane, mut fs) = Pane::serve(&home, &format!("stty raw -echo; {SERVER} & head -c 2 >keys"));
    id_in(fs.call("file-read", file("a.txt")).assert_tool_error("a full-screen program holds the terminal"));
    assert_eq!(pane.text().trim(), "");
    pane.type_line("y");
    wait_until("the keys to reach their program", || home.exists("keys") && home.read("keys") == "y\r");
}

#[test]
fn an_open_prompt_gives_way_to_a_full_screen_program() {
    need_programs!("tmux");
    let home = home();
    home.run("mkfifo", &["go"]).assert_success();
    let (mut pane, mut fs) =
        Pane::serve(&home, &format!("{SERVER} & cat go; stty raw; echo taken; cat go; head -c 2 >keys"));
    let call = fs.begin_call("file-read", file("a.txt"));
    pane.expect(CHOICE);
    home.write("go", "");
    pane.reply("taken", "y");
    id_in(fs.reply(call).assert_tool_error("a full-screen program holds the terminal"));
    home.write("go", "");
    wait_until("the keys to reach their program", || home.exists("keys") && home.read("keys") == "y\r");
}

#[test]
fn a_server_in_the_background_does_not_touch_the_terminal() {
    need_programs!("tmux");
    let home = home();
    let (_pane, mut fs) = Pane::serve(&home, &format!("set -m; {SERVER} & wait"));
    id_in(fs.call("file-read", file("a.txt")).assert_tool_error("the terminal belongs to another job"));
}

#[test]
fn two_helpers_take_turns_and_a_withdrawn_prompt_says_so() {
    need_programs!("tmux");
    let home = home();
    home.write("request", r#"{"version":1,"action":"first"}"#);
    let (mut pane, mut fs) = Pane::serve(&home, &format!("anyevent-mcp-askpermission <request >reply & {SERVER}"));
    pane.expect(CHOICE);
    let call = fs.begin_call("file-read", file("a.txt"));
    let id = the_pending_id(&home);
    assert_lacks(&pane.text(), "file-read");
    pane.type_line("y");
    assert_contains(&pane.expect(CHOICE), "Tool: file-read");
    assert_contains(&home.read("reply"), "allow-once");
    owner(&home, &["approve", &id, "--yes"]).assert_success();
    pane.expect("answered elsewhere");
    assert_read(&fs.reply(call), "alpha\n");
}

#[test]
fn a_relayed_prompt_is_answered_one_stage_at_a_time() {
    need_programs!("tmux");
    let home = home();
    let only = json!({"label": "URL", "value": "u", "choices": [{"label": "exact", "match": "u"}]});
    let mut request =
        json!({"version": 1, "action": "GET", "dimensions": {"url": only}, "_permission_stage": "choice"});
    home.write("choice", request.to_string());
    request["_permission_stage"] = "rule".into();
    request["_permission_selection"] = json!({"decision": "deny-always", "message": "no"});
    home.write("rule", request.to_string());
    let mut pane =
        Pane::run(&home, "for stage in choice rule rule; do anyevent-mcp-askpermission <$stage; done >replies");
    pane.reply(CHOICE, "a");
    edit_rule(&mut pane, &[""], "b");
    edit_rule(&mut pane, &[""], "s");
    pane.expect("exit 0");
    let replies: Vec<Value> = home.read("replies").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(replies[0], json!({"decision": "allow-always"}));
    assert_eq!(replies[1]["decision"], "back");
    let rule = json!({"decision": "deny", "action": "GET", "match.url": "u", "message": "no", "sandbox-grants": ""});
    assert_eq!(replies[2]["rule"], rule);
}

#[test]
fn approve_shows_the_request_and_asks() {
    need_programs!("tmux");
    let home = home();
    home.settings("");
    let mut fs = open(&mut fs_command(&home, &[]));
    let [a, b] = ["a.txt", "b.txt"].map(|path| id_in(&fs.call("file-read", file(path))));
    let script = format!("anyevent-mcp approve {a}; anyevent-mcp approve {a}; anyevent-mcp approve --always {b}");
    let mut pane = Pane::run(&home, &script);
    assert_contains(&pane.reply("[y/N]", ""), &home.absolute("project/a.txt"));
    assert_contains(&pane.reply("[y/N]", "y"), "still pending");
    pane.expect("Approved");
    assert_read(&fs.call("file-read", file("a.txt")), "alpha\n");
    edit_rule(&mut pane, &["", "", "", ""], "s");
    pane.expect("exit 0");
    assert_eq!(home.read(RULES), read_rule(&home));
}

#[test]
fn a_form_takes_every_type_of_field_and_asks_again_after_a_bad_value() {
    need_programs!("tmux");
    let home = home();
    home.write("form", every_field().to_string());
    let mut pane = Pane::run(&home, "for n in 1 2 3 4; do anyevent-mcp-form-elicitation <form; done >responses");
    assert_contains(&pane.reply("\n>", ""), r"Tell \u{202E}me");
    assert_contains(&pane.reply("\n>", "Zoë"), "Your <name> is required");
    pane.reply("\n>", "zoe");
    assert_contains(&pane.reply("\n>", "zoe@example.org"), "must be an address");
    pane.reply("\n>", "");
    pane.reply("[2] >", ":omit");
    ["1e-2", "n", "2", "1 2", "<<"].iter().for_each(|line| drop(pane.reply("\n>", line)));
    pane.reply("only a dot.", "one\r\r:cancel\r.");
    pane.reply("\n>", ":decline");
    pane.reply("\n>", ":cancel");
    pane.expect("\n>");
    pane.press("C-d");
    pane.expect("exit 0");
    let content = json!({
        "name": "Zoë", "mail": "zoe@example.org", "share": 0.01, "sure": false, "colour": "g", "colours": ["r", "g"],
        "notes": "one\n\n:cancel",
    });
    let others = ["decline", "cancel", "cancel"].map(|action| format!("{}\n", json!({"action": action})));
    assert_eq!(home.read("responses"), format!("{}\n{}", accept(content), others.concat()));
}

#[test]
fn a_pending_question_is_answered_in_a_form() {
    need_programs!("tmux");
    let home = home();
    let mut session = open(&mut detached(&home, "mcp-ask-user", &["--stdio", "--ask", "queue"]));
    let call = session.begin_call("ask-user", json!({"question": "Which port?"}));
    let mut pane = Pane::run(&home, &format!("anyevent-mcp answer {}", the_pending_id(&home)));
    assert_contains(&pane.reply("\n>", "8080"), "Which port?");
    assert_eq!(session.reply(call).object()["answer"], "8080");
}

#[test]
fn rules_are_moved_and_deleted_unless_the_file_has_changed() {
    need_programs!("tmux");
    let home = home();
    let [read, write, exec] =
        ["read", "write", "exec"].map(|action| format!("[rule]\ndecision=deny\naction={action}\n"));
    home.write(RULES, format!("{read}\n# why\n{write}"));
    let mut pane = Pane::run(&home, "anyevent-mcp manage-rules fs-default");
    assert_contains(&pane.reply("quit >", "u 2"), "2) deny write");
    pane.expect("quit >");
    assert_eq!(home.read(RULES), format!("# why\n{write}\n{read}"));
    home.write(RULES, format!("{exec}\n{read}"));
    pane.type_line("x 1");
    assert_contains(&pane.reply("quit >", "d 2"), "the file had changed");
    assert_contains(&pane.reply("quit >", "x 1"), "cannot move");
    assert_contains(&pane.reply("quit >", "q"), "Deleted: deny exec");
    pane.expect("exit 0");
    assert_eq!(home.read(RULES), read);
}

#[test]
fn the_rule_list_puts_scopes_into_words() {
    need_programs!("tmux");
    let home = home();
    let scopes = r#"match.host=^ match.subject=^\["a\x{20}b" match.workdir=^\/a\.b\z match.user=^a|b"#;
    home.write("any.ini", format!("[rule] decision=ask action=exec {scopes}").replace(' ', "\n"));
    let shown = Pane::run(&home, "anyevent-mcp manage-rules-file any.ini").expect("quit >");
    assert_contains(&shown, r#"host: any; subject: starting with ["a b"; workdir: /a.b; user: matching ^a|b"#);
}
