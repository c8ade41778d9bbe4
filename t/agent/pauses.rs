//! Calls that wait for their owner.

use super::rig::*;
use crate::support::*;

/// Runs the printed commands, the first with `--yes`, as no terminal is here to confirm on.
fn follow_advice(home: &Home, paused: &Finished) -> Finished {
    home.settings("[global]\napprove_yes = true\n");
    let [approve, resume] = &offered(paused)[..] else { panic!("{}", paused.stderr) };
    home.command("sh", &["-c", &format!("{approve} --yes >&2 && {resume}")])
        .env("PERL_ANYEVENT_MCP_PERMISSION_ASK", "")
        .run()
}

fn append() -> Vec<u8> {
    calls("file-write", json!({"path": "a", "text": "x", "append": true}))
}

#[test]
fn a_run_pauses_at_a_request_and_the_call_runs_once_after_approval() {
    for server in [&["mcp-fs", "project"][..], &["mcp-multibroker", "--list-wait", "50", "fs", "stdio:mcp-fs project"]]
    {
        let home = Home::create();
        let tool = if server[0] == "mcp-fs" { "file-write" } else { "fs_file-write" };
        let site = endpoint([calls(tool, json!({"path": "a", "text": "x", "append": true})), says("ok")]);
        let paused = start(&home, &site, &[], server).run();
        assert_stops(&paused, 3, "anyevent-mcp approve");
        let again = resume(&home, &[]);
        assert_eq!((offered(&again), home.exists("project/a"), site.seen().len()), (offered(&paused), false, 1));
        follow_advice(&home, &paused).assert_success();
        assert_eq!((&*home.read("project/a"), told(&site, "tool").len()), ("x", 1));
        let pause = "call pending paused resumed";
        assert_eq!(story(&home), format!("task tools {pause} {pause} call approved ran model completed"));
    }
}

#[test]
fn a_denial_goes_back_to_the_model() {
    let home = Home::create();
    let site = endpoint([append(), says("I may not.")]);
    let paused = start(&home, &site, &[], &["mcp-fs", "project"]).run();
    home.run("anyevent-mcp", &["deny", offered(&paused)[0].rsplit(' ').next().unwrap()]).assert_success();
    resume(&home, &[]).assert_success();
    assert_contains(&told(&site, "tool")[0], "Permission denied by the user");
    assert!(story(&home).ends_with("call denied refused model completed") && !home.exists("project/a"));
}

#[test]
fn a_question_pauses_the_run_too() {
    let home = Home::create();
    let site = endpoint([calls("ask-user", json!({"question": "Which?"}))]);
    assert_stops(&start(&home, &site, &[], &["mcp-ask-user"]).run(), 3, "    anyevent-mcp answer ");
}

#[test]
fn the_reference_server_is_pinned_run_paused_approved_resumed_and_traced() {
    need_clients!();
    let script = cache_dir().join("npm-servers/node_modules/.bin/mcp-server-filesystem");
    let target = format!("stdio:'{}' '{}' project", cache_dir().join("node/bin/node").display(), script.display());
    let home = Home::create();
    home.write("project/a.txt", "old\n");
    home.run("anyevent-mcp", &["pin", "files", &target]).assert_success();
    let rules = json!({
        "read_text_file": {"side_effect": "read_only"},
        "write_file": {"side_effect": "destructive"},
        "edit_file": {"side_effect": "read_only"},
        "get_file_info": {"side_effect": "read_only", "terminal": true},
    });
    home.write(home.config_dir().join("pins/files.rules.json"), rules.to_string());
    let path = home.absolute("project/a.txt");
    let site = endpoint([
        calls("files_read_text_file", json!({"path": path})),
        calls("call-tool", json!({"name": "files.move_file", "arguments": {"source": path, "destination": "b"}})),
        calls("files_write_file", json!({"path": path, "content": "newer\n"})),
        calls("files.get_file_info", json!({"path": path})),
    ]);

    let paused = start(&home, &site, &[], &["mcp-multibroker", "--list-wait", "50", "files", &target, "--guard"]).run();
    assert_stops(&paused, 3, "files.write_file");
    assert_eq!((&*told(&site, "tool")[0], &*home.read(&path)), ("old", "old\n"));
    assert_contains(&follow_advice(&home, &paused).assert_success().stdout, "size: 6");
    assert_eq!(home.read(&path), "newer\n");

    for refusal in ["files.edit_file at load: it is classed read_only", "files.move_file at load: it is unclassified"] {
        assert_contains(&trace(&home), refusal);
    }
    let end = "refused call ran call refused call pending paused resumed call approved ran call ran completed";
    assert!(story(&home).ends_with(end), "{}", trace(&home));
}

#[test]
fn a_call_that_fails_before_the_owner_has_answered_is_not_traced_as_approved() {
    let (home, site) = (Home::create(), endpoint([append(), says("ok")]));
    home.write("closed", "exec");
    let server = ["sh", "-c", "exec mcp-fs --deny-tools $(cat closed) project"];
    assert_stops(&start(&home, &site, &[], &server).run(), 3, "anyevent-mcp approve");
    home.write("closed", "file-write");
    resume(&home, &[]).assert_success();
    assert!(story(&home).ends_with("call error model completed"), "{}", trace(&home));
}
