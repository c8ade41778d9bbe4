//! What a rule file allows, and what happens when it is wrong.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{ALLOW_ALL, project, read, ruled, run_with, write};
use crate::support::{assert_contains, json};

const ALLOW_READING: &str = "[rule]\ndecision=allow\naction=read\nsandbox-grants=workdir-read\n";

#[test]
fn a_read_rule_does_not_allow_writing() {
    let home = project();
    let mut fs = ruled(&home, &ALLOW_READING.replace("workdir-read", "workdir-write"), &[]);
    assert_eq!(read(&mut fs, "a.txt").object()["text"], "old\n");
    write(&mut fs, "a.txt").assert_tool_error("Permission denied");
    assert_eq!(home.read("project/a.txt"), "old\n");
}

#[test]
fn the_rule_that_a_denial_offers_allows_the_call_from_the_next_check_on() {
    let home = project();
    let mut fs = ruled(&home, "", &[]);
    for (tool, arguments) in
        [("file-write", json!({"path": "b", "text": ""})), ("exec", json!({"argv": ["echo", "^a b"]}))]
    {
        let denial = fs.call(tool, arguments.clone()).error_text();
        assert!(denial.starts_with("Permission denied"), "{denial}");
        assert_contains(&denial, &home.absolute(".config/anyevent-mcp/rules/fs-default.ini"));
        home.rules("fs-default", &denial[denial.find("[rule]").unwrap()..]);
        fs.call(tool, arguments.clone()).assert_ok();
        home.rules("fs-default", "");
        fs.call(tool, arguments).assert_tool_error("Permission denied");
    }
}

#[test]
fn an_allow_rule_covers_what_its_grants_imply_and_no_more() {
    let home = project();
    let mut fs = ruled(&home, "[rule]\ndecision=allow\naction=exec\nsandbox-grants=all-workdirs-write\n", &[]);
    for covered in [&[][..], &["workdir-read"], &["workdir-write", "all-workdirs-read"]] {
        run_with(&mut fs, covered).assert_ok();
    }
    for wider in ["network", "homedir-read", "protected-write"] {
        run_with(&mut fs, &["workdir-read", wider]).assert_tool_error("Permission denied");
    }
}

#[test]
fn the_first_matching_rule_decides_and_is_named() {
    let home = project();
    let rules = "# mine\n[rule]\ndecision=deny\naction=^wr|exec\nmessage=use the other file\n[rule]\ndecision=ask\naction=read\n";
    let mut fs = ruled(&home, &format!("{rules}{ALLOW_ALL}"), &[]);
    let denial = write(&mut fs, "a.txt").error_text();
    assert!(denial.starts_with("Permission denied: use the other file"), "{denial}");
    assert_contains(&denial, "fs-default.ini:2");
    read(&mut fs, "a.txt").assert_tool_error("nobody");
    fs.call("list", json!({})).assert_ok();
}

#[test]
fn a_rule_stops_counting_when_it_expires() {
    let home = project();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let mut fs = ruled(&home, &format!("{ALLOW_READING}expires={}\n", now + 900), &[]);
    read(&mut fs, "a.txt").assert_ok();
    home.rules("fs-default", &format!("{ALLOW_READING}expires={now}\n"));
    read(&mut fs, "a.txt").assert_tool_error("Permission denied");
}

#[test]
fn a_workdir_is_compared_as_a_whole_normalised_path() {
    let home = project();
    home.write("project-old/a.txt", "");
    home.rules("fs-default", &format!("{ALLOW_READING}match.workdir={}//./\n", home.absolute("project")));
    for (argument, is_allowed) in
        [("project", true), ("./project/", true), ("project-old/../project", true), ("project-old", false)]
    {
        let reply = read(&mut home.spawn("mcp-fs", &["--stdio", argument]), "a.txt");
        assert_eq!(reply.is_error(), !is_allowed, "{argument}: {reply:?}");
    }
}

#[test]
fn each_instance_has_its_own_rule_file() {
    let home = project();
    home.rules("fs-code", ALLOW_READING);
    read(&mut ruled(&home, "", &["--name", "code"]), "a.txt").assert_ok();
    read(&mut ruled(&home, "", &[]), "a.txt").assert_tool_error("Permission denied");
}

#[test]
fn an_invalid_file_denies_everything_until_it_is_mended() {
    let home = project();
    let mut fs = ruled(&home, "", &["--auto-allow", "*"]);
    let utf16: Vec<u8> = ALLOW_ALL.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let deny = |lines: &str| format!("[rule]\ndecision=deny\n{lines}\n").into_bytes();
    for (text, cause) in [
        (deny("action=exce"), ":3: action: unknown action \"exce\"; did you mean exec?"),
        (deny("action=*"), ":3: action: write ^ to match everything"),
        (deny("action=^(exec"), ":3: action: invalid pattern"),
        (deny("action=exec # never"), ":3: action: unknown action"),
        (deny(r"action=^(exec|write)\z # never"), ":3: action: a trailing comment"),
        (deny("action=exec\nmatch.subject=^\\[\"rm\" ; never"), ":4: match.subject: a trailing comment"),
        (deny("action=exec\nworkdir=/a"), ":4: workdir: unknown key; did you mean match.workdir?"),
        (deny("action=exec\nmatch.workdri=/a"), ":4: match.workdri: unknown dimension"),
        (deny("action=exec\nmatch.workdir=src"), ":4: match.workdir: write an absolute path"),
        (deny("action=exec\nmatch.workdir=^~/private"), ":4: match.workdir: a workdir starts with /"),
        (deny("action=exec\nmatch.host=build"), ":4: match.host: write local, or remote HOST"),
        (deny("action=exec\nmatch.user=ann"), ":4: match.user: write SCOPE:NAME"),
        (deny("action=read\npath=~/.netrc"), ":4: path: write an absolute path"),
        (deny("action=exec\nsandbox-grants=net"), ":4: sandbox-grants: unknown grant"),
        (deny("action=exec\nexpires=tomorrow"), ":4: expires: write Unix seconds"),
        (deny("action=exec\ndecision=allow"), ":4: decision is set twice"),
        (deny("action exec"), ":3: invalid INI line"),
        (deny(""), ":1: this rule needs a line action="),
        (b"[rule]\ndecision=allow\naction=read\n".into(), ":1: this rule needs a line sandbox-grants="),
        (format!("{ALLOW_ALL}path=/a\n").into(), ":1: only a deny rule can have a path"),
        (b"decision=deny\n".into(), ":1: each rule must start with the line [rule]"),
        (b"\n# caf\xE9\n".into(), ":2: this is not UTF-8"),
        (utf16, ":1: this is not UTF-8"),
    ] {
        home.write(home.config_dir().join("rules/fs-default.ini"), &text);
        read(&mut fs, "a.txt")
            .assert_tool_error("Permission denied")
            .assert_tool_error(&format!("fs-default.ini{cause}"));
        assert_eq!(home.read_bytes(home.config_dir().join("rules/fs-default.ini")), text);
    }
    home.rules("fs-default", "");
    read(&mut fs, "a.txt").assert_ok();
}

#[test]
fn a_rule_file_whose_link_is_broken_is_not_taken_as_empty() {
    let home = project();
    home.symlink("moved-away.ini", home.config_dir().join("rules/fs-default.ini"));
    read(&mut home.fs(), "a.txt").assert_tool_error("Permission denied: cannot read");
}

#[test]
fn a_file_saved_on_windows_works() {
    let home = project();
    let typed = "\u{FEFF}; reading\r\n\r\n[Rule]\r\n  Decision = Allow\r\nAction\t= Read\r\nsandbox-grants = workdir-read, network";
    read(&mut ruled(&home, typed, &[]), "a.txt").assert_ok();
}

#[test]
fn a_comment_mark_within_an_argument_is_no_comment() {
    let home = project();
    for subject in [r#"["echo","a #b"]"#, r#"^\["echo","a #"#] {
        let rules = format!("[rule]\ndecision=deny\naction=exec\nmatch.subject={subject}\n{ALLOW_ALL}");
        ruled(&home, &rules, &[]).call("exec", json!({"argv": ["echo", "a #b"]})).assert_tool_error("denied by rule");
    }
}
