//! Getting an mcp-fs to run on the host.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{ALLOW_ALL, Machines, assert_reads};
use crate::support::{Example, Home, Run, SYSTEM_PATH, assert_contains, built_program, json};

const COPIES: &str = ".local/state/anyevent-mcp/remote";
const INSTALL: &str = concat!("Install mcp-fs ", env!("CARGO_PKG_VERSION"), " there");

/// A host whose `PATH` has only the system's programs and its own `bin`.
fn bare_host(login: &str) -> Machines {
    let machines = Machines::new();
    machines.far.write(".login", format!("PATH=$HOME/bin:{}\n{login}\n", SYSTEM_PATH.replace("/usr/local/bin:", "")));
    machines
}

fn copies(machines: &Machines) -> Vec<u64> {
    let entries = fs::read_dir(machines.far.path(COPIES)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().metadata().unwrap().ino()).collect()
}

#[track_caller]
fn refusal(machines: &Machines, options: &[&str]) -> String {
    let finished = machines.command(options).run();
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(1), ""), "{}", finished.stderr);
    finished.stderr
}

#[test]
fn mistakes_on_the_command_line_are_named() {
    let home = Home::create();
    for (options, part) in [
        (&["--rsh", "false", "project"][..], "--rsh has no effect without --host"),
        (&["--host=-oProxyCommand=x", "-e", "false", "project"], "options go in --rsh"),
        (&["-h", "far", "-e", "false"], "name at least one directory of far"),
        (&["-h", "far", "-e", "false 'x", "project"], "--rsh: a ' is not closed"),
        (&["-h", "far", "-e", "", "project"], "--rsh: name a program"),
        (&["-h", "far", "-e", "/no/ssh", "project"], "cannot start /no/ssh"),
        (&["-h", "far", "-e", "false", "project"], "false exited with status 1"),
        (&["-h", "far", "-e", "false", "--link-timeout", "0", "project"], "1 to 86400"),
        (&["-h", "far", "-e", "false", "--exec-cmd", "", "--", "true"], "this machine only"),
    ] {
        let finished = home.command("mcp-fs", &["--stdio"]).args(options).run();
        assert!(!finished.status.success());
        assert_contains(&finished.stderr, part);
    }
    assert_contains(&home.run("mcp-fs", &["-h"]).assert_success().stdout, "-h, --host");
}

#[test]
fn an_installed_program_is_used_and_all_state_stays_local() {
    need_ssh!();
    let machines = Machines::new();
    machines.far.write(".login", "umask 027; printf 'Welcome, with no line end'");
    machines.far.settings("[global]\nmax_result_bytes = 1024\n[program mcp-fs]\nhide.a = **/a.txt\n");
    machines.near.settings("[program mcp-fs]\nhide.notes = **/notes\nenv.who = WHO=the owner\n");
    machines.far.write("project/notes", "private");
    let mut fs = machines.serve(ALLOW_ALL);
    let overview = fs.call("workdirs", json!({})).object();
    assert_eq!((&overview["host"], &overview["umask"]), (&json!("far"), &json!("0027")));
    assert_eq!(overview["resolved_workdirs"], json!({"1": machines.far.absolute("project")}));
    assert_eq!(overview["rules_file"], machines.near.absolute(super::RULES));
    fs.call("file-read", json!({"path": "notes"})).assert_tool_error("hidden");
    let ran = fs.call("exec", json!({"argv": ["sh", "-c", "echo $WHO; cat a.txt"], "workdir": 1})).object();
    assert_eq!(ran["stdout"], "the owner\nalpha\n");
    assert_eq!(fs.tool_names(), machines.near.fs().tool_names());

    assert_eq!((copies(&machines).len(), machines.far.sshd().connections()), (0, 1));
    assert_contains(&machines.near.read(".config/anyevent-mcp/fs-workdir-ids.json"), "\"far:project\"");
    assert!(!machines.far.exists(".config/anyevent-mcp/fs-workdir-ids.json") && machines.far.audit().is_empty());
}

#[test]
fn a_host_with_another_version_gets_a_copy_once() {
    need_ssh!();
    let machines = bare_host("");
    machines.far.script("bin/mcp-fs", "#!/bin/sh\necho mcp-fs 0.0.1\n");
    let mut fs = machines.serve(ALLOW_ALL);
    assert_reads(&mut fs, "alpha\n");
    let first = copies(&machines);
    let replace = format!("ls {COPIES}/* && rm {COPIES}/*");
    let arguments = json!({"argv": ["sh", "-c", format!("cd ..; {replace}")], "sandbox_grants": ["world-write"]});
    assert_ne!(fs.call("exec", arguments).object()["exit"], 0);
    assert_reads(&mut machines.serve(ALLOW_ALL), "alpha\n");
    assert_eq!((first.len(), copies(&machines)), (1, first));
}

#[test]
fn a_host_that_cannot_take_a_copy_is_told_what_to_install() {
    need_ssh!();
    let machines = bare_host("");
    machines.far.script("bin/uname", "#!/bin/sh\necho Linux s390x\n");
    let said = refusal(&machines, &[]);
    ["no mcp-fs on its PATH", "cannot run on Linux s390x", INSTALL].iter().for_each(|it| assert_contains(&said, it));
    assert!(!machines.far.exists(".local"));

    let machines = bare_host("ulimit -f 100");
    let said = refusal(&machines, &[]);
    ["a copy could not be saved", INSTALL].iter().for_each(|part| assert_contains(&said, part));
    crate::support::wait_until("the draft to go", || copies(&machines).is_empty());
}

#[test]
fn a_named_program_is_used_or_refused() {
    need_ssh!();
    let machines = bare_host("");
    machines.far.symlink(built_program("mcp-fs"), "it's here/mcp-fs");
    assert_reads(&mut machines.serve(&["--remote-program", "~/it's here/mcp-fs", "--auto-allow", "*"]), "alpha\n");
    assert_contains(&refusal(&machines, &["--remote-program", "/bin/true"]), INSTALL);
    assert!(copies(&machines).is_empty());
}

#[test]
fn a_warning_of_the_hosts_linker_does_not_hide_the_version() {
    need_ssh!();
    let machines = Machines::new();
    machines.far.write(".login", "export LD_PRELOAD=/no/such/library.so");
    assert_reads(&mut machines.serve(ALLOW_ALL), "alpha\n");
    assert!(copies(&machines).is_empty());
}

#[test]
fn what_fails_on_the_host_stops_the_start() {
    need_ssh!();
    let machines = Machines::new();
    assert_contains(&refusal(&machines, &["--bwrap", "/no/bwrap"]), "cannot use far: cannot find /no/bwrap");
    machines.near.settings("[program mcp-fs]\nmount.x = ro:/no/such/place\n");
    assert_contains(&refusal(&machines, &[]), "global.ini:2");
    machines.far.sshd().refuse(true);
    assert_contains(&refusal(&machines, &[]), "ssh exited with status 255");
}

#[test]
fn the_example_in_the_manual_works() {
    need_ssh!();
    let Machines { near, far } = &Machines::new();
    let settings = far.sshd().client_settings();
    near.script("bin/ssh", &format!("#!/bin/sh\nPATH={SYSTEM_PATH} exec ssh -F '{}' \"$@\"\n", settings.display()));
    near.rules("fs-default", &Example::at("remote.md#rules"));
    assert_reads(&mut Example::at("remote.md").serve(near), "alpha\n");
    near.spawn("mcp-fs", &["--stdio", "project"]).call("file-read", json!({"path": "a"})).assert_tool_error("nobody");
}
