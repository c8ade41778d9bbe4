//! `explain`, `check-rules` and `edit-rules`.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{assert_contains, assert_lacks};

#[test]
fn explain_names_the_deciding_rule_and_why_the_others_do_not() {
    let home = home();
    let rules = [
        "decision=allow action=write sandbox-grants=workdir-read",
        "decision=allow action=write sandbox-grants=workdir-write match.workdir=/elsewhere",
        "decision=deny action=write expires=5",
        "decision=ask action=write",
        "decision=allow action=write sandbox-grants=workdir-write",
        "decision=deny action=read path=/secret message=no",
    ];
    home.write(RULES, rules.map(|rule| format!("[rule] {rule} ").replace(' ', "\n")).concat());
    let explain =
        |args: &[&str]| owner(&home, &[&["explain", "fs-default"], args].concat()).assert_success().stdout.clone();
    let text = explain(&["write", "--workdir", "project"]);
    assert!(text.starts_with(&format!("ask: rule {}:14\n", home.absolute(RULES))), "{text}");
    for part in ["line 1, allow: it lacks workdir-write", "match.workdir is /elsewhere", "expired", "comes too late"] {
        assert_contains(&text, part);
    }
    let denied: Value = serde_json::from_str(&explain(&["read", "/secret/key", "--json"])).unwrap();
    assert_eq!((&denied["decision"], &denied["message"]), (&json!("deny"), &json!("no")));
    assert_contains(&explain(&["read", "--workdir", "project"]), &format!("would allow it:\n{}", read_rule(&home)));
    home.settings("[instance default]\nauto-rule.1 = allow grep\n");
    assert_contains(&explain(&["read", "--tool", "grep"]), "allow: automatic rule auto-rule.1");
    owner(&home, &["explain", "fs-default", "reed"]).assert_failure("did you mean read?");
}

#[test]
fn explain_describes_a_command_as_the_server_does() {
    let home = home();
    let mut fs = open(&mut fs_command(&home, &[]));
    let id = id_in(&fs.call("exec", json!({"argv": ["echo", "a \"b\""]})));
    assert_contains(&owner(&home, &["explain", "fs-default", &id]).stdout, "ask: no rule matches");
    owner(&home, &["approve", &id, "--always", "--yes"]).assert_success();
    let explain =
        |last| owner(&home, &["explain", "fs-default", "exec", "--workdir", "project", "--", "echo", last]).stdout;
    assert_contains(&explain("a \"b\""), "allow: rule ");
    assert_contains(&explain("c"), "match.subject is ");
}

#[test]
fn check_rules_reports_every_invalid_and_shadowed_rule() {
    let home = home();
    let check = |args: &[&str]| owner(&home, &[&["check-rules"], args].concat());
    let shadowed =
        "[rule]\ndecision=ask\naction=^\n[rule]\ndecision=allow\naction=read\nsandbox-grants=\nmatch.workdir=^/a\n";
    home.write(RULES, shadowed);
    let text = check(&["fs-default"]).assert_success().stdout.clone();
    assert_contains(&text, "fs-default.ini:4: shadowed by the ask rule at line 1");
    assert_contains(&text, "also matches longer names");
    assert_contains(&check(&["fs-defualt"]).stdout, "did you mean fs-default?");
    home.write(RULES, format!("[rule]\ndecison=deny\n{shadowed}[rule]\ndecision=deny\naction=rede\n"));
    let finished = check(&["fs-default", "--json"]);
    let kinds = finished.assert_failure("every call is denied").stdout.lines();
    let kinds: Vec<_> = kinds.map(|line| serde_json::from_str::<Value>(line).unwrap()["kind"].clone()).collect();
    assert_eq!(kinds, ["invalid", "shadowed", "unanchored", "invalid"]);
    check(&["../fs-default"]).assert_failure("is no profile");
}

#[test]
fn edit_rules_opens_the_real_file_and_then_reports() {
    let home = home();
    let editor = home.script("my editor", "#!/bin/sh\nprintf '[rule]\\naction=read\\ndecision=%s\\n' \"$1\" >\"$2\"\n");
    let edit = |program, args: &[&str], decision: &str| {
        let mut command = detached(&home, program, args);
        command.env("VISUAL", "no-such-editor").env("EDITOR", format!("'{editor}' {decision}")).run()
    };
    assert_contains(
        &edit("anyevent-mcp", &["edit-rules", "fs-default"], "deny").assert_success().stdout,
        "1 rule, valid",
    );
    assert_eq!(home.path(RULES).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let invalid = edit("anyevent-mcp", &["edit-rules-file", "$(odd) name.ini"], "never");
    assert_contains(&invalid.assert_failure("is invalid").stdout, "name.ini:3: decision");
    assert_contains(&home.read("$(odd) name.ini"), "never");
    let unchecked = edit("anyevent-mcp-askpermission", &["--edit-rules", RULES], "never");
    assert_lacks(&unchecked.assert_success().stdout, "invalid");
    assert_contains(&home.read(RULES), "never");
}

#[test]
fn explain_denies_a_linked_workdir_as_the_server_does() {
    let home = home();
    std::os::unix::fs::symlink("project", home.path("link")).unwrap();
    let project = home.path("project").canonicalize().unwrap();
    home.write(RULES, format!("[rule]\ndecision=deny\naction=read\nmatch.workdir={}\n", project.display()));
    open(&mut detached(&home, "mcp-fs", &["--stdio", "link"]))
        .call("file-read", file("a.txt"))
        .assert_tool_error("ini:1");
    assert_contains(&owner(&home, &["explain", "fs-default", "read", "--workdir", "link"]).stdout, "deny: rule ");
}

#[test]
fn explain_spells_a_value_as_a_request_would() {
    let home = home();
    home.write(
        ".config/anyevent-mcp/rules/imap-default.ini",
        "[rule]\ndecision=deny\naction=read\nmatch.mailbox=INBOX\n",
    );
    let explained = owner(&home, &["explain", "imap-default", "read", "--match", "mailbox=inbox"]);
    assert_contains(&explained.stdout, "deny: rule ");
}
