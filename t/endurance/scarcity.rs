//! Every server with a full disk, a read-only home and few descriptors.
//!
//! Invariant: an errand succeeds or names what is lacking, loses nothing, and works again once the lack is over.

use std::fs::{self, File};
use std::io::{self, Read};

use super::caller::{Caller, Setback};
use super::errands::{ERRANDS, Office, logs};
use super::rig::Rig;
use crate::support::*;

/// A broker that runs after `script`, in a mount namespace of its own.
fn start_after(has_trail: bool, script: &str) -> (Rig, Caller) {
    let script =
        format!("echo audit={has_trail} >.config/anyevent-mcp/global.ini; {script}; cd \"$HOME\"; exec \"$@\"");
    let (rig, session) = Rig::start(&["unshare", "-rm", "sh", "-ec", &script, "sh"]);
    (rig, Caller::on_stdio(session, 0))
}

/// Runs each errand, and returns the failures.
fn failures(office: Office, caller: &mut Caller) -> Vec<String> {
    let failure = |(name, work)| match office.run(caller, work) {
        Err(Setback::Failed(cause)) => Some(format!("{name}: {cause}")),
        _ => None,
    };
    ERRANDS.into_iter().filter_map(failure).collect()
}

#[track_caller]
fn assert_all_name(failures: &[String], causes: &[&str]) {
    assert!(!failures.is_empty(), "nothing was lacking");
    println!("{failures:#?}");
    let unclear: Vec<_> = failures.iter().filter(|it| !causes.iter().any(|cause| it.contains(cause))).collect();
    assert!(unclear.is_empty(), "{unclear:#?}");
}

fn finish(mut rig: Rig, mut caller: Caller) {
    Office { ledger: &rig.ledger, site: &rig.site.url("/") }.settle(&mut caller);
    rig.check_ledger(logs(&mut caller));
    let mut verify = rig.user.home.command("anyevent-mcp", &["audit", "verify"]);
    verify.env("XDG_STATE_HOME", rig.inside(".local/state")).run().assert_success();
    caller.finish();
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    need_rig!();
    need_programs!("unshare");
    fill_the_disk(true);
    // The trail is written first, and would hide most later failures.
    fill_the_disk(false);
}

fn fill_the_disk(has_trail: bool) {
    let small_home = "cp -a . ../seed; mount -t tmpfs -o size=8m none .; cp -a ../seed/. \"$HOME\"";
    let (rig, mut caller) = start_after(has_trail, small_home);
    let (site, mut failed) = (rig.site.url("/"), Vec::new());
    let office = Office { ledger: &rig.ledger, site: &site };
    office.settle(&mut caller);
    // Each amount of room lets the work get to another step.
    for free_pages in [0, 1, 2, 3, 5, 8, 13, 0] {
        let mut ballast = File::create(rig.inside("ballast")).unwrap();
        io::copy(&mut io::repeat(1).take(16 << 20), &mut ballast).unwrap_err();
        ballast.set_len(ballast.metadata().unwrap().len() - free_pages * 4096).unwrap();
        failed.extend(failures(office, &mut caller));
    }
    fs::remove_file(rig.inside("ballast")).unwrap();
    assert_all_name(&failed, &["No space left", "disk is full"]);
    finish(rig, caller);
}

#[test]
fn a_read_only_home_is_named_and_may_become_writable() {
    need_rig!();
    need_programs!("unshare", "nsenter");
    freeze_the_home(true);
    freeze_the_home(false);
}

fn freeze_the_home(has_trail: bool) {
    let (rig, mut caller) =
        start_after(has_trail, "mount --bind \"$HOME\" \"$HOME\"; mount -o remount,bind,ro \"$HOME\"");
    wait_until("the editor and the tab", || {
        let mut lists = |tool, name| caller.call(tool, json!({})).unwrap().text().contains(name);
        lists("vim.targets", "\"editor\"") && lists("browser.tabs", "\"tab\"")
    });
    let failed = failures(Office { ledger: &rig.ledger, site: &rig.site.url("/") }, &mut caller);
    assert_all_name(&failed, &["Read-only file system"]);
    let (broker, home) = (rig.broker.id.to_string(), &rig.user.home);
    let enter = ["--target", &broker, "--user", "--mount", "--preserve-credentials"];
    home.command("nsenter", &enter).args(["mount", "-o", "remount,bind,rw"]).arg(home.dir()).run().assert_success();
    finish(rig, caller);
}

#[test]
fn a_lack_of_descriptors_is_named_and_passes() {
    need_rig!();
    need_programs!("prlimit");
    let (rig, session) = Rig::start(&[]);
    let (site, mut caller, mut failed) = (rig.site.url("/"), Caller::on_stdio(session, 0), Vec::new());
    let office = Office { ledger: &rig.ledger, site: &site };
    office.settle(&mut caller);
    let set_limit = |process: &Process, limit: usize| {
        rig.user.home.run("prlimit", &["--pid", &process.id.to_string(), &format!("--nofile={limit}:")]);
    };
    // Each amount of room lets the work get to another step.
    for spare in [0, 1, 2, 3, 4, 6, 8, 12] {
        let is_server = |process: &&Process| process.argv.iter().any(|word| word == "--auto-allow");
        for server in rig.broker.descendants().iter().chain([&rig.broker]).filter(is_server) {
            let is_free = |number: &usize| fs::read_link(format!("/proc/{}/fd/{number}", server.id)).is_err();
            set_limit(server, (0..).filter(is_free).nth(spare).unwrap());
        }
        failed.extend(failures(office, &mut caller));
    }
    rig.broker.descendants().iter().chain([&rig.broker]).for_each(|process| set_limit(process, 1024));
    assert_all_name(&failed, &["Too many open files"]);
    finish(rig, caller);
}

#[test]
fn a_server_that_starts_with_few_descriptors_serves_or_says_why_not() {
    need_level_1!();
    let home = Home::create();
    for server in servers() {
        let usual = home.server_command(server, &["--bind", ":0"]);
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
        let serves = |limit: usize| {
            let mut command = home.command("sh", &["-c", &format!("ulimit -n {limit}; exec \"$@\""), "sh", server]);
            let finished = command.args(usual.get_args()).run_with_input(&request);
            assert_lacks(&finished.stderr, "panicked");
            if !finished.stdout.contains("\"result\"") {
                finished.assert_failure("Too many open files");
            }
            finished.status.success()
        };
        assert!((4..=32).any(serves), "{server} needs more than 32 descriptors");
    }
}
