//! `doctor` names each planted fault with its fix, and finds none where there is none.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::{CLIENTS, admin, setup};
use crate::http::rig::Listening;
use crate::support::{Home, Run, SYSTEM_PATH, Value, assert_contains, assert_lacks, built_program, json};

const SETTINGS: &str = ".config/anyevent-mcp/global.ini";

fn doctor(home: &Home) -> Command {
    admin(home, &["doctor"])
}

/// One line of this level has all these parts. Only a fault fails the command.
#[track_caller]
fn assert_told(mut doctor: Command, level: &str, parts: &[&str]) -> String {
    let finished = doctor.run();
    let is_it = |line: &&str| line.starts_with(level) && parts.iter().all(|part| line.contains(part));
    assert_eq!(finished.stdout.lines().filter(is_it).count(), 1, "{level} {parts:?} in {finished:#?}");
    if level == "FAULT" {
        finished.assert_failure("found ")
    } else {
        finished.assert_success()
    };
    finished.stdout
}

#[track_caller]
fn assert_fault(home: &Home, parts: &[&str]) -> String {
    assert_told(doctor(home), "FAULT", parts)
}

fn with_server(entry: Value) -> Home {
    let home = Home::create();
    home.write(".cursor/mcp.json", json!({"mcpServers": {"x": entry}}).to_string());
    home
}

fn chmod(home: &Home, path: &str, mode: u32) {
    fs::set_permissions(home.path(path), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn all_is_well_after_setup() {
    let home = Home::create();
    assert_told(doctor(&home), "note", &["no server is set up"]);
    assert_told(admin(&home, &["doctor", "codex"]), "FAULT", &["no server is set up"]);
    for (client, ..) in CLIENTS {
        setup(&home, &[client, "project", "--write", "--policy", "build"]).assert_success();
    }
    let report = assert_told(doctor(&home), "ok", &["sandbox: bubblewrap starts"]);
    assert_eq!(report.matches("project: mcp-fs answers, with").count(), CLIENTS.len(), "{report}");
    let lines = admin(&home, &["doctor", "codex", "--json"]).run().stdout;
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!((&last["level"], &last["check"]), (&json!("ok"), &json!("codex project")));
}

#[test]
fn faults_in_the_settings() {
    let home = Home::create();
    for (text, parts) in [
        ("\n[global", &["global.ini:2: invalid INI line"][..]),
        ("[instance a]\n[instance b]\n[global]\ncall_wiat = 5", &["global.ini:4", "did you mean call_wait?"]),
        ("call_wait = soon", &["global.ini:1", "give a whole number"]),
        ("secret = 12", &["128 hexadecimal digits"]),
        ("[instance code]\nmount.tools = ro:~/gone", &["sandbox of code", "global.ini:2", "use mount-try"]),
        ("[program mcp-vim]\nbind = a b", &["global.ini:2: bind", "HOST:PORT"]),
    ] {
        home.settings(text);
        assert_fault(&home, parts);
    }
}

#[test]
fn a_secret_that_others_can_read_and_rules_that_they_can_change() {
    let home = Home::create();
    if !home.dir().ancestors().all(|dir| fs::metadata(dir).unwrap().permissions().mode() & 1 != 0) {
        return crate::support::report_unchecked("no other account can reach the scratch homes");
    }
    admin(&home, &["init"]).run().assert_success();
    home.rules("fs-a", "");
    chmod(&home, SETTINGS, 0o644);
    assert_told(doctor(&home), "ok", &["modes"]);
    [".config", ".config/anyevent-mcp"].into_iter().for_each(|dir| chmod(&home, dir, 0o755));
    assert_fault(&home, &["other accounts can open", "chmod 600", "global.ini"]);
    chmod(&home, ".config/anyevent-mcp/rules/fs-a.ini", 0o666);
    assert_fault(&home, &["other accounts can change", "chmod go-w", "fs-a.ini"]);
}

#[test]
fn a_state_directory_that_cannot_be_made() {
    let home = Home::create();
    home.write(".local", "");
    assert_fault(&home, &["modes", ".local is no directory"]);
}

#[test]
fn an_invalid_rule_and_a_file_that_nothing_reads() {
    let home = Home::create();
    home.rules("code", "");
    assert_told(doctor(&home), "note", &["none of our servers reads", "code.ini"]);
    home.rules("fs-code", "[rule]\ndecision = deny\naction = raed\n");
    assert_fault(&home, &["fs-code.ini:3", "did you mean read?"]);
}

#[test]
fn a_rule_that_spells_the_workdir_differently() {
    let home = Home::create();
    home.symlink("project", "link");
    setup(&home, &["codex", "project", "--policy", "edit"]).assert_success();
    setup(&home, &["codex", "link", "--name", "project", "--write"]).assert_success();
    assert_fault(&home, &["fs-project.ini:2 allows", "use one spelling"]);
}

#[test]
fn a_sandbox_that_apparmor_stops() {
    let home = Home::create();
    home.script("bin/bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n");
    let mut command = doctor(&home);
    command.env("PATH", format!("{}:{SYSTEM_PATH}", home.absolute("bin")));
    assert_told(command, "FAULT", &["sandbox", "uid map", "bwrap-userns-restrict"]);
}

#[test]
fn programs_that_the_sandbox_does_not_show() {
    let home = Home::create();
    home.script("tools/zig", "#!/bin/sh\n");
    home.settings("[program mcp-fs]\nprepend-path = ~/tools:/usr/bin\n");
    let mut command = doctor(&home);
    command.env("PATH", format!("{}:{SYSTEM_PATH}", home.absolute("tools")));
    let report = assert_told(command, "note", &["global.ini:2", "is not in the sandbox"]);
    assert_contains(&report, "zig; `anyevent-mcp setup --policy build`");
}

#[test]
fn ways_to_ask_that_do_not_work() {
    let home = Home::create();
    assert_told(doctor(&home), "note", &["cannot open a window", "anyevent-mcp pending"]);
    for (variable, value) in [("HELPER", "/missing/helper"), ("ASK", "dialog")] {
        let (mut command, variable) = (doctor(&home), format!("PERL_ANYEVENT_MCP_PERMISSION_{variable}"));
        command.env(&variable, value);
        assert_told(command, "FAULT", &["asking", &variable, value]);
    }
}

#[test]
fn a_port_that_a_stranger_holds() {
    let (home, stranger) = (Home::create(), TcpListener::bind("127.0.0.1:0").unwrap());
    home.settings(&format!("[instance code]\nbind = {}\n", stranger.local_addr().unwrap()));
    assert_fault(&home, &["global.ini:2", "is taken by", &format!("(process {})", std::process::id())]);
}

#[cfg(feature = "tls")]
#[test]
fn certificates_that_clients_would_refuse() {
    use crate::http::rig::Certificates;

    need_programs!("openssl");
    let home = Home::create();
    let (own, other) = (Certificates::create(&home, "own"), Certificates::create(&home, "other"));
    home.sh("cd ../own; : >index; echo 01 >serial
        printf '[ca]\ndefault_ca=a\n[a]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=p\nx509_extensions=e\n' >ca.cnf
        printf '[p]\nCN=supplied\n[e]\nsubjectAltName=DNS:localhost\n' >>ca.cnf
        openssl req -new -key key.pem -subj /CN=localhost -out old.csr
        openssl ca -batch -config ca.cnf -md sha256 -cert ca.pem -keyfile ca.key -in old.csr -out old.pem \
            -startdate 20200101000000Z -enddate 20200202000000Z");
    for (certificate, key, host, level, part) in [
        (&own.certificate, &own.key, "localhost", "note", "cert.pem expires at"),
        (&own.certificate, &other.key, "localhost", "FAULT", "does not belong to"),
        (&own.certificate, &own.key, "mcp.test", "FAULT", "is not for mcp.test"),
        (&home.absolute("own/old.pem"), &own.key, "localhost", "FAULT", "expired at 2020-02-02"),
    ] {
        home.settings(&format!("[instance a]\ntls_cert = {certificate}\ntls_key = {key}\nurl_host = {host}\n"));
        assert_told(doctor(&home), level, &["certificates", part]);
    }
}

#[test]
fn a_clients_file_that_cannot_be_parsed() {
    let home = Home::create();
    home.write(".codex/config.toml", "\n[mcp_servers.x\n");
    assert_fault(&home, &["codex", "config.toml:2: invalid TOML"]);
}

#[test]
fn entries_that_cannot_work() {
    let fs = |args: &[&str]| json!({"command": built_program("mcp-fs"), "args": args});
    for (entry, parts) in [
        (json!({"command": "/gone/mcp-fs"}), &["cannot find an executable /gone/mcp-fs", "--replace"][..]),
        (json!({"command": "no-such-launcher\u{1b}"}), &["no-such-launcher\\u{", "install it"]),
        (fs(&["~/project"]), &["without --stdio"]),
        (fs(&["--sdtio", "--stdio", "~/project"]), &["did you mean --stdio?"]),
        (fs(&["--stdio", "~/project", "~/gone"]), &["gone", "take it out of args"]),
        (fs(&["--stdio", "--deny-tools", "*", "~/project"]), &["offers no tools"]),
        (json!({"command": "mcp-multibroker", "args": ["--stdio", "a", "---", "/gone", "---"]}), &["child a", "/gone"]),
    ] {
        assert_fault(&with_server(entry), &[&["cursor x: "], parts].concat());
    }
}

#[test]
fn a_client_that_strips_the_place_of_the_configuration() {
    let home = Home::create();
    setup(&home, &["codex", "project", "--write"]).assert_success();
    let moved = |mut command: Command| {
        command.env("XDG_CONFIG_HOME", home.path("moved"));
        command
    };
    assert_told(moved(doctor(&home)), "FAULT", &["codex project: it reads", "moved/anyevent-mcp", "--replace"]);
    moved(admin(&home, &["setup", "codex", "project", "--write", "--replace"])).run().assert_success();
    assert_told(moved(doctor(&home)), "ok", &["codex project: mcp-fs answers"]);
}

#[test]
fn a_url_is_tried_and_its_token_never_shown() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    let with_url = |url: &str| home.write(".claude.json", json!({"mcpServers": {"x": {"url": url}}}).to_string());
    with_url(&server.url());
    assert_told(doctor(&home), "ok", &["claude-code x", "answers, with"]);
    let token = "t".repeat(43);
    with_url(&server.url().replace(crate::http::rig::TOKEN, &token));
    assert_lacks(&assert_fault(&home, &["claude-code x", "--print-url"]), &token);
    drop(server);
    assert_lacks(&assert_fault(&home, &["nothing listens at http://127.0.0.1:"]), &token);
}

#[test]
fn a_server_that_is_older_than_its_settings() {
    need_level_1!();
    let home = Home::create();
    home.settings("");
    let (_running, started) = (home.fs(), SystemTime::now());
    crate::support::wait_until("the settings can count as newer", || {
        started.elapsed().unwrap() > Duration::from_secs(3)
    });
    home.settings("call_wait = 5\n");
    assert_told(doctor(&home), "note", &["running: mcp-fs (process", "restart it"]);
}

#[test]
fn another_makers_command_is_not_started() {
    let home = Home::create();
    let command = home.script("server", "#!/bin/sh\ntouch ~/started\n");
    let projects = json!({"projects": {home.absolute("project"): {"mcpServers": {"x": {"command": command}}}}});
    home.write(".claude.json", projects.to_string());
    assert_told(doctor(&home), "ok", &["claude-code x of", "not started"]);
    assert!(!home.exists("started"));
}
