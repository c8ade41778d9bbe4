//! `--children`, and changes to its file.

use super::rig::*;
use crate::http::rig::{Listening, TOKEN};
use crate::support::*;

fn entry(mock: &Mock) -> Value {
    json!({"command": "sh", "args": ["-c", mock.target.strip_prefix("stdio:").unwrap()]})
}

/// As an editor saves: beside the file, and then in its place.
fn save(home: &Home, servers: Value) {
    home.write("draft", json!({"mcpServers": servers}).to_string());
    std::fs::rename(home.path("draft"), home.path("servers.json")).unwrap();
}

#[test]
fn the_usual_file_gives_children_and_a_bad_entry_costs_only_itself() {
    let home = Home::create();
    let (mock, remote) = (Mock::new(&home, "a"), Listening::fs(&home, &[]));
    let url = format!("http://127.0.0.1:{}/", remote.port);
    let script = format!("echo \"$GREETING $PORT\" >seen; {}", mock.target.strip_prefix("stdio:").unwrap());
    let servers = json!({
        "My Server": {"command": "sh", "args": ["-c", script], "env": {"GREETING": "${NAME:-hello}", "PORT": 80}, "cwd": "~/project",
                      "options": ["--deny-tools", "other"], "autoApprove": []},
        "remote": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${SECRET}"}, "options": ["--hidden"]},
        "off": {"command": "false", "disabled": true},
        "old": {"type": "sse", "url": url},
        "unset": {"command": "${MISSING}"},
    });
    home.write("servers.json", format!("\u{FEFF}{:#}", json!({"mcpServers": servers})).replace('\n', "\r\n"));
    let mut session =
        Session::open(command(&home, &["--children", "servers.json"]).env("SECRET", TOKEN), Revision::V2025_11);
    assert_eq!(childrens_tools(&mut session), ["My-Server.do"]);
    assert_eq!(home.read("project/seen"), "hello 80\n");
    session.call("remote.workdirs", json!({})).assert_ok();
    let found = session.call("discover-brokers", json!({})).object();
    assert_contains(found["old"]["error"].as_str().unwrap(), "SSE");
    assert_eq!((&found["unset"], found.get("off")), (&json!({"error": "the variable MISSING is not set"}), None));

    command(&home, &["--children", "none.json"]).run().assert_failure("none.json is missing");
}

#[test]
fn a_new_or_changed_command_waits_for_the_owner_and_the_others_are_not_disturbed() {
    let home = Home::create();
    home.settings(APPROVE_YES);
    let [kept, added, changed] = ["kept", "added", "changed"].map(|name| Mock::new(&home, name));
    save(&home, json!({"kept": entry(&kept)}));
    let mut session =
        home.spawn("setsid", &["mcp-multibroker", "--stdio", "--ask", "helper", "--children", "servers.json"]);
    let held = session.begin_call("kept.do", steps(json!([["hold"]])));

    save(&home, json!({"kept": entry(&kept), "new": entry(&added)}));
    session.wait_for_stderr("anyevent-mcp approve");
    session.call("new.do", json!({})).assert_tool_error(&format!("anyevent-mcp approve {}", pending_id(&home)));
    assert_eq!(added.starts(), 0);
    approve(&home);
    session.message("notifications/tools/list_changed");
    session.call("new.do", json!({})).assert_ok();

    save(&home, json!({"kept": entry(&kept), "new": entry(&changed)}));
    home.run("anyevent-mcp", &["deny", &pending_id(&home)]).assert_success();
    session.wait_for_stderr("Permission denied");
    home.write("servers.json", "{\"mcpServers\": {");
    session.wait_for_stderr("the children stay as they are");
    session.call("new.do", json!({})).assert_ok();
    assert_eq!((added.heard("tools/call").len(), changed.starts()), (2, 0));

    let process = added.process();
    save(&home, json!({"kept": entry(&kept)}));
    process.wait_until_gone();
    session.call("new.do", json!({})).assert_tool_error("Unknown broker");
    session.call("kept.do", steps(json!([["release"]]))).assert_ok();
    session.reply(held).assert_text("released");
    assert!(home.audit().iter().any(|record| record["action"] == "start" && record["decision"] == "allow"));
}

#[test]
fn a_rule_can_allow_changes_and_a_file_that_names_the_broker_does_not_recurse() {
    let home = Home::create();
    let (before, after) = (Mock::new(&home, "before"), Mock::new(&home, "after"));
    let itself = json!({"command": "mcp-multibroker", "args": ["--children", "servers.json"]});
    save(&home, json!({"a": entry(&before), "self": itself}));
    let mut session = broker(&home, &["--auto-allow", "*,start", "--children", "servers.json"]);
    session.call("self.list-tools", json!({})).assert_tool_error("give the broker a file of its own");
    session.call("a.do", json!({})).assert_ok();
    let old = before.process();
    save(&home, json!({"a": entry(&after)}));
    session.wait_for_stderr("a: added");
    session.call("a.do", json!({})).assert_ok();
    assert!(!old.is_alive() && after.starts() == 1);
}

#[test]
fn a_restriction_in_an_entry_holds_or_is_reported() {
    let home = Home::create();
    let mock = Mock::new(&home, "a");
    let with = |member: &str, value: Value| {
        let mut entry = entry(&mock);
        entry[member] = value;
        entry
    };
    let servers = json!({
        "a": with("includeTools", json!(["do"])), "b": with("includeTools", json!([])),
        "c": with("excludeTools", json!(["do"])), "d": with("disabledTools", json!(["other"])),
        "e": with("guard", json!(true)), "f": with("Options", json!(["--guard"])),
        "g": with("options", json!(["--deny-tools", "other,g_do"])),
    });
    save(&home, servers);
    let mut session = broker(&home, &["--children", "servers.json"]);
    assert_eq!(childrens_tools(&mut session), ["a.do", "c.other", "d.do", "g.do"]);
    session.call("e.do", json!({})).assert_tool_error("guard would have no effect");
    session.wait_for_stderr("g: the glob g.g_do fits none of its tools");
}
