//! Settings and the options that override them.

use crate::support::{Home, Revision, Session, assert_contains, built_program, json};

fn instructions(home: &Home, program: &str, options: &[&str]) -> String {
    let mut command = home.command(program, &[options, &["--stdio", "project"]].concat());
    let reply = Session::start(&mut command, Revision::V2025_11).handshake(json!({}));
    reply.result()["instructions"].as_str().unwrap().into()
}

#[test]
fn program_then_instance_then_set_then_the_option() {
    let home = Home::create();
    home.settings(
        "[instance memory]\ncustom_instructions = Instance.\n[program mcp-fs]\ncustom_instructions = Program.\n",
    );
    let set = "custom_instructions=Set.";
    for (options, first) in [
        (&[][..], "Program.\n\n"),
        (&["--name", "memory"], "Instance.\n\n"),
        (&["--name=memory", "-s", set], "Set.\n\n"),
        (&["--custom-instructions", "Option.", "--set", set], "Option.\n\n"),
    ] {
        assert!(instructions(&home, "mcp-fs", options).starts_with(first), "{options:?}");
    }
}

#[test]
fn a_link_to_the_program_has_its_own_section() {
    let home = Home::create();
    home.settings("[program mcp-fs]\ncustom_instructions = Plain.\n[program notes]\ncustom_instructions = Notes.\n");
    home.symlink(built_program("mcp-fs"), "notes");
    assert!(instructions(&home, &home.absolute("notes"), &[]).starts_with("Notes."));
}

#[test]
fn a_file_saved_on_windows_with_keys_of_the_perl_programs_works() {
    let home = Home::create();
    home.settings(
        "\u{FEFF}[Program  mcp-fs]\r\n  Custom_Instructions =  Notes; all of them  \r\nexecutable.perl = /opt/bin/perl\r\n\
         \r\n[program another]\r\nits_own_key = 1\r\n[instance default]\r\nbind = :31741",
    );
    assert!(instructions(&home, "mcp-fs", &[]).starts_with("Notes; all of them\n\n"));
}

#[test]
fn a_mistake_stops_the_start_and_says_where_it_is() {
    let home = Home::create();
    for (text, cause) in [
        ("\n[program mcp-fs]\ncall-wait = 5", "global.ini:3: unknown setting call-wait; did you mean call_wait?"),
        ("call_wait = soon", "global.ini:1: call_wait: give a whole number from 1 to"),
        ("call_wait = 40 ; seconds", "(a trailing comment would be part of the value"),
        ("[instance default]\nhosts = a.example # tunnel", "global.ini:2: hosts: a trailing comment"),
        ("[instance default]\ntodo_path = \"a b.yaml\"", "global.ini:2: todo_path: quotes would be part"),
        ("audit = perhaps", "global.ini:1: audit: give true or false"),
        ("hide.env = **/.env", "global.ini:1: hide.env: it has no effect here"),
        ("[programme mcp-fs]", "global.ini:1: unknown section"),
        ("[instance default]\nmount.opt", "global.ini:2: invalid INI line"),
    ] {
        home.settings(text);
        home.run("mcp-fs", &["--stdio", "project"]).assert_failure(cause);
    }
    home.settings("");
    for (options, cause) in [
        (["--set", "prepend_path=/opt"], "--set: unknown setting prepend_path; did you mean prepend-path?"),
        (["--set", "audit"], "--set takes KEY=VALUE"),
        (["--name", "../up"], "--name takes letters"),
        (["--sandbox", "off"], "--sandbox takes bwrap, auto, none"),
        (["--readonly", "project"], "did you mean --read-only?\nUsage: mcp-fs"),
    ] {
        home.run("mcp-fs", &[&options[..], &["--stdio", "project"]].concat()).assert_failure(cause);
    }
}

#[test]
fn max_result_bytes_bounds_a_result_unless_the_call_asks_for_more() {
    let home = Home::create();
    home.write("project/big", "0123456789".repeat(10_000));
    let mut fs = home.fs_with(&["--set", "max_result_bytes=10240"]);
    let cut = fs.call("file-read", json!({"path": "big"}));
    assert!((9000..=10240).contains(&cut.text().len()) && cut.object()["next_offset"].is_u64());
    assert_eq!(fs.call("file-read", json!({"path": "big", "max_bytes": 100_000})).object()["next_offset"], json!(null));
}

#[test]
fn the_rule_file_in_use_is_reported_when_a_client_strips_the_environment() {
    let home = Home::create();
    for (config_home, expected) in
        [(Some(home.path("elsewhere")), "elsewhere"), (Some("".into()), ".config"), (None, ".config")]
    {
        let mut command = home.fs_command(&[]);
        command.env_remove("XDG_CONFIG_HOME").envs(config_home.map(|dir| ("XDG_CONFIG_HOME", dir)));
        let mut fs = Session::open(&mut command, Revision::V2026_07);
        let rule_file = home.absolute(format!("{expected}/anyevent-mcp/rules/fs-default.ini"));
        let overview = fs.call("workdirs", json!({})).object();
        assert_eq!(overview["rules_file"], rule_file);
        assert_contains(overview["ask"].as_str().unwrap(), "none");
        fs.wait_for_stderr(&format!("Permission rules: {rule_file}; asking: none"));
    }
}

#[test]
fn help_needs_no_workdir_and_writes_nothing() {
    let home = Home::create();
    let before = home.snapshot("");
    assert_contains(&home.run("mcp-fs", &["--help"]).assert_success().stdout, "--exec-cmd GRANTS");
    let tools = home.run("mcp-fs", &["--tool-help"]).assert_success().stdout.clone();
    assert_contains(&tools, "path  string  required");
    assert_contains(&tools, "timeout  number  optional (default: 300)");
    assert_contains(&tools, "backend  string  optional (values: cvs, git, hg, svn)");
    assert_eq!(home.snapshot("").changes_since(&before), [""; 0]);
}
