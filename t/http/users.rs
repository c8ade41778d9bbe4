//! The secret, the user commands, and what they do to a running server.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::rig::{Listening, Post, Wire, example};
use crate::support::*;

fn global_ini(home: &Home) -> PathBuf {
    home.config_dir().join("global.ini")
}

#[track_caller]
fn admin(home: &Home, line: &str) -> String {
    home.run("anyevent-mcp", &line.split(' ').collect::<Vec<_>>()).assert_success().stdout.clone()
}

/// `/TOKEN/`, from what `command --print-url=USER` prints.
#[track_caller]
fn path_of(command: &mut std::process::Command, user: &str) -> String {
    let url = command.arg(format!("--print-url={user}")).run().assert_success().stdout.clone();
    format!("/{}/", url.trim().split('/').nth(3).unwrap())
}

fn fs_path_of(home: &Home, user: &str) -> String {
    path_of(&mut home.command("mcp-fs", &[]), user)
}

fn managed_fs(home: &Home) -> Listening {
    Listening::start(&mut home.command("mcp-fs", &["--bind", ":0", "project"]))
}

fn listing(path: &str) -> Post {
    Post::mcp(path, Revision::V2025_11, "tools/list", json!({}))
}

#[test]
fn init_adds_a_private_secret_once_and_keeps_the_rest() {
    let home = Home::create();
    let mine = "# mine\r\n[instance code]\r\nbind = :81\r\n";
    home.settings(mine);
    fs::set_permissions(global_ini(&home), Permissions::from_mode(0o644)).unwrap();

    assert_contains(&admin(&home, "init"), "now has a secret");
    let saved = home.read(global_ini(&home));
    assert_eq!(saved.strip_prefix(mine).unwrap().len(), "\r\n[global]\r\nsecret = \r\n".len() + 128);
    assert_eq!(fs::metadata(global_ini(&home)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains(&admin(&home, "init"), "already has a secret");
    assert_eq!(home.read(global_ini(&home)), saved);

    admin(&home, "--config other.ini init");
    assert_contains(&home.read("other.ini"), "secret = ");
}

#[test]
fn first_uses_at_the_same_time_agree_on_one_secret() {
    let home = Home::create();
    let urls = home.sh("for n in 1 2 3 4 5 6; do mcp-fs --print-url & done | sort -u");
    assert_eq!(urls.lines().count(), 1, "{urls}");
}

#[test]
fn a_secret_that_others_can_read_draws_a_warning() {
    let home = Home::create();
    admin(&home, "init");
    assert_lacks(&managed_fs(&home).log(), "chmod 600");
    fs::set_permissions(global_ini(&home), Permissions::from_mode(0o644)).unwrap();
    assert_lacks(&managed_fs(&home).log(), "chmod 600");
    home.sh("chmod -R a+rX ..");
    if global_ini(&home).ancestors().skip(1).any(|dir| fs::metadata(dir).unwrap().permissions().mode() & 1 == 0) {
        return report_unchecked("no other account can reach the scratch home");
    }
    assert_contains(&managed_fs(&home).log(), "chmod 600");
}

#[test]
fn user_commands_change_single_lines_and_list_the_outcome() {
    let home = Home::create();
    home.settings("# who may call\n[global]\n\n; the editor\n[instance code]\nbind = :81\n");
    admin(&home, "create-user alice");
    admin(&home, "--instance code create-user alice");
    admin(&home, "revoke-user default --program mcp-fs");
    assert_contains(&admin(&home, "revoke-user alice"), "[instance code] still works");

    assert_eq!(
        home.read(global_ini(&home)),
        "# who may call\n[global]\nuser.alice = -1\n\n; the editor\n[instance code]\nbind = :81\nuser.alice = 1\n\n\
         [program mcp-fs]\nuser.default = -1\n"
    );
    let users: Vec<Value> = admin(&home, "list-users --json").lines().map(|line| line.parse().unwrap()).collect();
    let states: Vec<_> = users.iter().map(|user| json!([user["principal"], user["enabled"]])).collect();
    assert_eq!(
        json!(states),
        json!([
            ["global:alice", false],
            ["global:default", true],
            ["program:default", false],
            ["instance:alice", true]
        ])
    );
    let listed = admin(&home, "--instance code list-users");
    assert_eq!(
        listed.split_whitespace().collect::<Vec<_>>().join(" "),
        "instance:alice enabled generation 1 [instance code]"
    );
}

#[test]
fn a_mistaken_user_command_changes_nothing() {
    let home = Home::create();
    home.settings("user.alice = 1\n");
    for (args, message) in [
        (&["create-user", "alice"][..], "already enabled"),
        (&["create-user", "default"], "already enabled"),
        (&["create-user", "a b"], "is not a user name"),
        (&["create-user"], "usage: create-user USER"),
        (&["revoke-user", "Alice"], "did you mean alice?"),
        (&["--instance", "x]\nsecret=", "create-user", "bob"], "--instance takes a name"),
        (&["--instance", "a", "--program", "b", "create-user", "bob"], "not both"),
    ] {
        home.run("anyevent-mcp", args).assert_failure(message);
        assert_eq!(home.read(global_ini(&home)), "user.alice = 1\n");
    }
}

#[test]
fn a_revoked_users_next_request_fails_with_no_restart() {
    let home = Home::create();
    let server = managed_fs(&home);
    admin(&home, "create-user alice");
    let (first, mut connection) = (fs_path_of(&home, "alice"), server.connect());
    assert_eq!(connection.ask(&listing(&first)).status, 200);

    admin(&home, "revoke-user alice");
    connection.ask(&listing(&first)).assert(404, "revoked");
    let bearer = format!("Bearer {}", first.trim_matches('/'));
    server.ask(&listing("/").with("Authorization", &bearer)).assert(401, "revoked");
    server.ask(&Post::json(&format!("{first}api/workdirs"), "{}")).assert(404, "revoked");
    assert_eq!(server.ask(&listing(&fs_path_of(&home, "default"))).status, 200);

    admin(&home, "create-user alice");
    assert_eq!(server.ask(&listing(&fs_path_of(&home, "alice"))).status, 200);
    server.ask(&listing(&first)).assert(404, "revoked");
}

#[test]
fn a_revoked_users_open_stream_carries_nothing_more() {
    let home = Home::create();
    admin(&home, "create-user alice");
    let mut server = Listening::start(&mut example(&home, "conformance", &["--bind", ":0"]));
    let [alice, default] = ["alice", "default"].map(|user| path_of(&mut example(&home, "conformance", &[]), user));
    let (mut stream, filter) = (server.connect(), json!({"notifications": {"toolsListChanged": true}}));
    stream.ask(&Post::mcp(&alice, Revision::V2026_07, "subscriptions/listen", filter));
    assert_eq!(stream.event().unwrap()["method"], "notifications/subscriptions/acknowledged");

    admin(&home, "revoke-user alice");
    server.path = default;
    server.call("test_trigger_tool_change", json!({})).assert_ok();
    assert_lacks(&String::from_utf8_lossy(&stream.rest()), "list_changed");
}

#[test]
fn a_request_that_is_finished_after_the_revocation_does_not_run() {
    let home = Home::create();
    let server = managed_fs(&home);
    let (mut connection, request) = (server.connect(), listing(&fs_path_of(&home, "default")));
    assert_eq!(connection.send(request.clone().with("Expect", "100-continue").head()).answer().status, 100);
    admin(&home, "revoke-user default");
    connection.send(request.body()).answer().assert(401, "revoked");
}

#[test]
fn a_revoked_users_running_call_is_cancelled() {
    need_level_1!();
    let home = Home::create();
    let mut server = Listening::start(&mut example(&home, "conformance", &["--bind", ":0"]));
    server.path = path_of(&mut example(&home, "conformance", &[]), "default");
    let mut connection = server.connect();
    connection.send(server.calling(Revision::V2026_07, "test_cancellation", json!({})).text());
    server.wait_for_log("waiting for cancellation");
    admin(&home, "revoke-user default");
    server.wait_for_log("the wait is over");
}

#[test]
fn a_broken_global_ini_admits_nobody_until_it_is_mended() {
    let home = Home::create();
    let server = managed_fs(&home);
    let (path, good) = (fs_path_of(&home, "default"), home.read(global_ini(&home)));

    home.settings(&format!("{good}user.default -1\n"));
    assert_lacks(&server.ask(&listing(&path)).assert(503, "configuration").body, "global.ini");
    server.wait_for_log("global.ini:3: invalid INI line");
    home.settings(&good);
    assert_eq!(server.ask(&listing(&path)).status, 200);
}

#[test]
fn rules_and_the_audit_trail_tell_users_apart() {
    let home = Home::create();
    home.write("project/a.txt", "a");
    admin(&home, "create-user alice");
    home.rules(
        "fs-default",
        "[rule]\ndecision=allow\naction=read\nmatch.user=global:alice\nsandbox-grants=workdir-read\n",
    );
    let mut server = managed_fs(&home);

    server.path = fs_path_of(&home, "alice");
    server.call("file-read", json!({"path": "a.txt"})).assert_ok();
    server.path = fs_path_of(&home, "default");
    server.call("file-read", json!({"path": "a.txt"})).assert_tool_error("Permission denied");

    let records = wait_for("two records", || Some(home.audit()).filter(|records| records.len() == 2));
    let decisions: Vec<_> = records.iter().map(|record| json!([record["user"], record["decision"]])).collect();
    assert_eq!(json!(decisions), json!([["global:alice", "allow"], ["global:default", "deny"]]));
}

#[test]
fn explicit_tokens_replace_every_managed_user() {
    let home = Home::create();
    let managed = fs_path_of(&home, "default");
    let server = Listening::fs(&home, &["--token", "second"]);
    assert_eq!(server.ask(&server.listing()).status, 200);
    assert_eq!(server.ask(&listing("/second")).status, 200);
    assert_eq!(server.ask(&listing(&managed)).status, 404);
}

/// Starts a command that prints `late` once `project/go` exists.
fn start_late_command(home: &Home) -> (Listening, Wire) {
    let mut server = Listening::start(&mut home.command("mcp-fs", &["--bind", ":0", "--auto-allow", "*", "project"]));
    server.path = fs_path_of(home, "default");
    let (mut connection, script) = (server.connect(), "until [ -e go ]; do sleep 0.02; done; echo late");
    connection.send(Post::json(&format!("{}api/exec", server.path), json!({"argv": ["sh", "-c", script]})).text());
    server.wait_for_log(" exec ");
    (server, connection)
}

#[test]
fn a_result_that_comes_after_the_revocation_is_withheld() {
    let home = Home::create();
    let (_server, mut connection) = start_late_command(&home);
    admin(&home, "revoke-user default");
    home.write("project/go", "");
    // The periodic check may close the connection first.
    let rest = String::from_utf8(connection.rest()).unwrap();
    assert!(rest.is_empty() || rest.starts_with("HTTP/1.1 401"), "{rest}");
}

#[test]
fn a_broken_global_ini_costs_no_running_call_its_result() {
    let home = Home::create();
    let (_server, mut connection) = start_late_command(&home);
    home.settings("broken");
    home.write("project/go", "");
    connection.answer().assert(200, "late");
}
