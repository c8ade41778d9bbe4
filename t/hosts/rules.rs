//! Host grants in rules and prompts. No command here opens a connection.

use super::*;
use crate::ask::rig::Script;

fn rule(decision: &str, grants: &str) -> String {
    format!("[rule]\ndecision={decision}\naction=exec\nsandbox-grants={grants}\n")
}

/// The grants, of those `asked`, with which a command is allowed.
fn allowed<'a>(fs: &mut Session, asked: &[&'a str]) -> Vec<&'a str> {
    let mut is_allowed = |grant| {
        let reply = fs.try_sh(&[grant], "true");
        !reply.is_error() || reply.assert_tool_error("Permission denied").texts().is_empty()
    };
    asked.iter().copied().filter(|grant| is_allowed(*grant)).collect()
}

const ASKED: [&str; 6] =
    ["network", "network:a.test", "NETWORK:A.test.:443", "network:x.a.test:443", "network:*.a.test", "network:b.test"];

#[test]
fn an_allowance_covers_what_is_narrower() {
    let home = Home::create();
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    for (grants, expected) in [
        ("network", &ASKED[..]),
        ("network:a.test", &ASKED[1..3]),
        ("network:a.test:443", &ASKED[2..3]),
        ("network:*.a.test, network:b.test:80", &ASKED[3..5]),
    ] {
        home.rules("fs-default", &rule("allow", grants));
        assert_eq!(allowed(&mut fs, &ASKED), expected, "{grants}");
    }
    let mut fs =
        home.spawn("mcp-fs", &["--stdio", "--name", "auto", "--auto-allow", "*,*,network:*.a.test", "project"]);
    assert_eq!(allowed(&mut fs, &ASKED), &ASKED[3..5]);
}

#[test]
fn a_denial_holds_for_every_grant_that_would_reach_the_host() {
    let home = Home::create();
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    for (grants, expected) in [
        ("network", &[][..]),
        ("network:a.test", &ASKED[3..]),
        ("network:x.a.test:443", &[ASKED[1], ASKED[2], ASKED[5]]),
    ] {
        home.rules("fs-default", &(rule("deny", grants) + &rule("allow", "network")));
        assert_eq!(allowed(&mut fs, &ASKED), expected, "{grants}");
    }
    assert!(allowed(&mut home.fs_with(&["--auto-deny", "*,*,network"]), &ASKED).is_empty());
}

#[test]
fn the_manuals_table_is_true() {
    let manual = std::fs::read_to_string(repository().join("docs/permissions.md")).unwrap();
    let home = Home::create();
    let mut fs = home.spawn("mcp-fs", &["--stdio", "project"]);
    let rows: Vec<_> = manual.lines().filter(|line| line.starts_with("| `network")).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        home.rules("fs-default", &rule("allow", cells[1]));
        assert_eq!(allowed(&mut fs, &[cells[2]]).is_empty(), cells[3] == "no", "{row}");
        home.rules("fs-default", &(rule("deny", cells[1]) + &rule("allow", "network")));
        assert_eq!(allowed(&mut fs, &[cells[2]]).is_empty(), cells[4] == "yes", "{row}");
    }
}

#[test]
fn a_prompt_says_what_the_grant_opens_and_can_save_it() {
    let home = Home::create();
    let mut helper = Script::new(&home);
    let mut fs = helper.serve(home.command("mcp-fs", &["--stdio", "--ask", "helper", "project"]));
    let call = fs.begin_call("exec", json!({"argv": ["true"], "sandbox_grants": ["network:*.A.test:443"]}));
    let asked = helper.next();
    let description = &asked.request["sandbox_grant_descriptions"]["network:*.a.test:443"];
    assert_eq!(description, "Reach every host below a.test on port 443, through a proxy");
    asked.answer(asked.always());
    fs.reply(call).assert_ok();
    fs.call("exec", json!({"argv": ["true"], "sandbox_grants": ["network:x.a.test:443"]})).assert_ok();
    assert_eq!(helper.runs().len(), 1);
}

#[test]
fn a_malformed_host_is_refused_in_a_call_and_in_a_rule() {
    let home = Home::create();
    let mut fs = home.fs();
    for host in ["", "*", "https://a.test/", "a.test\0.b.test", "a.test:0", "2130706433", "bücher.test"] {
        fs.try_sh(&[&format!("network:{host}")], "true").assert_tool_error("is not HOST or HOST:PORT");
    }
    home.rules("fs-default", &rule("deny", "network:a.test/path"));
    fs.try_sh(READ, "true").assert_tool_error("fs-default.ini:4").assert_tool_error("no scheme or path");
}
