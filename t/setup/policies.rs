//! `setup --policy`: what its rules allow, and the toolchains that it mounts.

use super::{admin, entry, server, setup};
use crate::support::{Home, Revision, Run, SYSTEM_PATH, Session, assert_contains, assert_lacks, built_program, json};

const RULES: &str = ".config/anyevent-mcp/rules/fs-project.ini";
const SETTINGS: &str = ".config/anyevent-mcp/global.ini";

fn session(home: &Home) -> Session {
    Session::open(&mut server(home, &entry(home, "cursor", "project")), Revision::V2025_11)
}

#[test]
fn each_policy_allows_its_steps_and_takes_back_the_others() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    home.write("private.txt", "b\n");
    let own = "# mine\r\n[rule]\r\ndecision = deny\r\naction = vcs-log\r\n";
    home.write(RULES, own);
    setup(&home, &["cursor", "project", "--write", "--ask", "none"]).assert_success();
    let mut fs = session(&home);
    for (policy, steps) in [("build", 3), ("read-only", 1), ("edit", 2), ("edit", 2)] {
        let saved = setup(&home, &["cursor", "project", "--policy", policy]);
        assert_contains(&saved.assert_success().stderr, "You are asked about all else");
        let calls = [
            ("file-read", json!({"path": "a.txt"})),
            ("file-write", json!({"path": "b.txt", "text": ""})),
            ("exec", json!({"argv": ["touch", "c.txt"], "sandbox_grants": ["workdir-write"]})),
            ("exec", json!({"argv": ["true"], "sandbox_grants": ["workdir-write", "network"]})),
            ("file-read", json!({"path": home.absolute("private.txt")})),
            ("file-write", json!({"path": ".mcp.json", "text": ""})),
        ];
        for (step, (tool, arguments)) in calls.into_iter().enumerate() {
            let reply = fs.call(tool, arguments);
            if step < steps {
                reply.assert_ok()
            } else {
                reply.assert_tool_error("Permission denied")
            };
        }
        assert!(home.read(RULES).starts_with(own));
        assert_eq!(home.read(RULES).matches("[rule]").count(), 1 + steps);
    }
}

#[test]
fn an_edited_starter_rule_stays_and_an_invalid_file_is_not_touched() {
    let home = Home::create();
    setup(&home, &["cursor", "project", "--policy", "edit"]).assert_success();
    let edited = home.read(RULES).replace("write|manage", "write");
    home.write(RULES, &edited);
    let narrowed = setup(&home, &["cursor", "project", "--policy", "read-only"]);
    assert_contains(&narrowed.assert_success().stderr, "Other rules there allow more");
    assert_eq!(home.read(RULES), edited);
    home.write(RULES, "[rule]\ndecision = maybe\n");
    setup(&home, &["cursor", "project", "--policy", "edit", "--write"]).assert_failure("fs-project.ini:2");
    assert!(!home.exists(".cursor"));
}

#[test]
fn build_mounts_the_toolchains_on_the_path_and_nothing_around_them() {
    let home = Home::create();
    home.script(".cargo/bin/rustup", "#!/bin/sh\ncat ~/.rustup/version; echo kept >~/.cargo/registry\n");
    home.symlink("rustup", ".cargo/bin/cargo");
    home.write(".rustup/version", "rust\n");
    home.write(".cargo/config.toml", "private");
    home.script(".nvm/v24/bin/node", "#!/bin/sh\ncat ~/.nvm/v24/lib/version\n");
    home.write(".nvm/v24/lib/version", "node\n");
    home.script("work/bin/deno", "#!/bin/sh\necho deno\n");
    home.write("work/notes", "private");
    home.script("zig", "#!/bin/sh\n");
    home.settings("[program mcp-fs]\nprepend-path = /usr/games\n");
    let path = [".cargo/bin", ".nvm/v24/bin", "work/bin", ""].map(|dir| home.absolute(dir)).join(":");
    let build = || {
        let mut command = admin(&home, &["setup", "cursor", "project", "--write", "--policy", "build"]);
        command.env("PATH", format!("{path}:{SYSTEM_PATH}")).run()
    };
    assert_contains(&build().assert_success().stderr, "Left out zig: a mount of");
    let settings = home.read(SETTINGS);
    assert_contains(&settings, "prepend-path = /usr/games:~/.cargo/bin:~/.nvm/v24/bin");
    build().assert_success();
    assert_eq!(home.read(SETTINGS), settings);
    let script = "cargo; node; deno; cat ~/work/notes ~/.cargo/registry ~/.cargo/config.toml; touch ~/.rustup/planted";
    let ran = session(&home).call("exec", json!({"argv": ["sh", "-c", script]})).object();
    assert_eq!(ran["stdout"], "rust\nnode\ndeno\nkept\n");
    assert!(!home.exists(".rustup/planted") && !home.exists(".cargo/registry"));
    assert_lacks(&settings, "zig");
}

#[test]
fn no_policy_lets_a_model_change_what_runs_outside_the_sandbox() {
    let home = Home::create();
    home.mkdir(".config");
    home.mkdir(".local");
    home.symlink(".", "link");
    let (before, server) = (home.snapshot(""), built_program("mcp-fs"));
    for directory in [".", "..", "link", ".config", ".local", server.parent().unwrap().to_str().unwrap()] {
        for policy in ["edit", "build"] {
            setup(&home, &["cursor", "project", directory, "--write", "--policy", policy])
                .assert_failure("outside the sandbox");
        }
    }
    assert_eq!(home.snapshot(""), before);
    setup(&home, &["cursor", ".", "--write", "--policy", "read-only"]).assert_success();
}

#[test]
fn starter_rules_do_not_hold_on_another_host() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    home.script("rsh", "#!/bin/sh\nexec sh -c \"$2\"\n");
    setup(&home, &["cursor", "project", "--write", "--ask", "none", "--policy", "edit"]).assert_success();
    let mut far = server(&home, &entry(&home, "cursor", "project"));
    far.args(["--host", "far", "--rsh", &home.absolute("rsh"), "--remote-program"]).arg(built_program("mcp-fs"));
    let reply = Session::open(&mut far, Revision::V2025_11).call("file-read", json!({"path": "a.txt"}));
    reply.assert_tool_error("Permission denied");
}

#[test]
fn a_replaced_entry_stays_under_the_owners_denials() {
    for (args, instance) in
        [(json!(["--name", "code"]), "code"), (json!(["--name=a.b"]), "a.b"), (json!([]), "default")]
    {
        let home = Home::create();
        home.write("project/a.txt", "a\n");
        home.write(RULES.replace("project", instance), "[rule]\ndecision = deny\naction = write\nmessage = Mine.\n");
        let old = json!({"mcpServers": {"project": {"command": "mcp-fs", "args": args}}});
        home.write(".cursor/mcp.json", old.to_string());
        setup(&home, &["cursor", "project", "--write", "--replace", "--ask", "none", "--policy", "edit"])
            .assert_success();
        let mut fs = session(&home);
        fs.call("file-read", json!({"path": "a.txt"})).assert_ok();
        fs.call("file-write", json!({"path": "b.txt", "text": ""})).assert_tool_error("Mine.");
    }
}
