//! The settings `limit.*`. Every command here takes a bounded amount, so a limit that fails harms nothing.

use super::failures::failing_at;
use super::*;

/// Perl code that fills this many MiB.
fn fill(mebibytes: u32) -> String {
    format!(r#"push @kept, "x" x (1 << 20) for 1..{mebibytes};"#)
}

#[test]
fn memory_is_counted_over_all_processes() {
    need_programs!("perl");
    let script = format!("for n in 1 2 3 4; do perl -e '{} sleep 600' & done; wait", fill(24));
    let unconfined = Home::create();
    let modes = homes().map(|home| (home, "bwrap")).chain([(unconfined, "none")]);
    for (home, mode) in modes {
        let ran = home.fs_with(&["--sandbox", mode, "--set", "limit.memory=64M"]).sh(READ, &script);
        assert_eq!(ran.0["signal"], 9);
        assert_eq!(ran.notes(), "The command was killed for going above the owner's setting limit.memory = 64M.\n");
    }
}

#[test]
fn memory_that_is_shared_by_forks_or_only_reserved_is_not_held_against_a_command() {
    need_level_1!();
    need_programs!("perl");
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "limit.memory=64M"]);
    let code = format!("{} fork for 1..3; select undef, undef, undef, 0.4; 1 while wait > 0", fill(24));
    fs.sh(READ, &format!("perl -e '{code}'")).output();
    fs.sh(READ, "sleep 0.3 | dd bs=1G count=1 status=none").output();
}

#[test]
fn a_large_process_is_not_counted_twice_while_it_starts_a_program() {
    need_level_1!();
    need_programs!("python3");
    // Until the gate opens, the child of posix_spawn stays in its parent's address space.
    let code = r#"import os; kept = b"x" * (40 << 20); open("ready", "w").close()
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)])"#;
    let script = format!("cd /tmp; mkfifo ready gate; (cat ready; sleep 1; : > gate) & python3 -c '{code}'");
    for (home, grants) in homes().zip([READ, &["host-proc"]]) {
        home.fs_with(&["--set", "limit.memory=64M"]).sh(grants, &script).output();
    }
}

#[test]
fn memory_is_counted_after_a_main_thread_has_ended() {
    need_level_1!();
    need_programs!("python3");
    let code = r#"import ctypes, threading, time
def grow():
    while "zombie" not in open("/proc/self/status").read(): time.sleep(0.01)
    kept = b"x" * (96 << 20); time.sleep(600)
threading.Thread(target=grow).start(); ctypes.CDLL(None).pthread_exit(None)"#;
    let home = Home::create();
    let ran = home.fs_with(&["--set", "limit.memory=64M"]).sh(READ, &format!("python3 -c '{code}'"));
    assert_contains(&ran.notes(), "limit.memory = 64M");
}

#[test]
fn files_in_private_directories_count_as_memory() {
    let home = Home::create();
    let script = "for dir in /tmp /var/tmp /dev/shm; do head -c 12M /dev/zero > $dir/file; done; sleep 600";
    assert_contains(&home.fs_with(&["--set", "limit.memory=32M"]).sh(READ, script).notes(), "limit.memory = 32M");
}

#[test]
fn too_many_processes_are_stopped_and_each_command_is_counted_apart() {
    need_level_1!();
    for home in homes() {
        let mut fs = home.fs_with(&["--set", "limit.processes=20"]);
        let ran = fs.sh(READ, "for n in $(seq 60); do sleep 600 & done; wait");
        assert_ne!(ran.0["exit"], 0);
        assert_contains(&ran.notes(), "limit.processes = 20");

        let modest = json!({"argv": ["sh", "-ec", "for n in $(seq 15); do sleep 0.3 & done; wait"]});
        for call in [(); 2].map(|()| fs.begin_call("exec", modest.clone())) {
            Ran(fs.reply(call).object()).output();
        }
    }
}

#[test]
fn each_private_directory_has_the_size_of_limit_tmp() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "limit.tmp=2M"]);
    for directory in ["/tmp", "/var/tmp", "~/.cache"] {
        let ran = fs.sh(READ, &format!("head -c 3M /dev/zero > {directory}/file"));
        assert_contains(&ran.assert_failed("No space left").notes(), "limit.tmp = 2M");
    }
    assert_contains(&fs.sh(READ, "head -c 3M /dev/zero > /dev/shm/file; sleep 600").notes(), "limit.tmp = 2M");
    fs.sh(WRITE, "head -c 3M /dev/zero > file").output();
}

#[test]
fn a_bubblewrap_that_cannot_size_a_directory_has_it_measured() {
    let home = Home::create();
    for words in ["Unknown option --size", "The --size option is not permitted in setuid mode"] {
        let old = failing_at(&home, "--size", words);
        let mut fs = home.fs_with(&["--bwrap", &old, "--set", "limit.tmp=2M"]);
        assert_contains(&fs.sh(READ, "head -c 3M /dev/zero > /tmp/file; sleep 600").notes(), "limit.tmp = 2M");
        assert_lacks(&fs.call("workdirs", json!({})).object()["limits"]["tmp"].to_string(), "kernel");
    }
}

#[test]
fn workdirs_says_how_far_each_limit_is_enforced() {
    let home = Home::unprivileged();
    let limits = |options: &[&str]| home.fs_with(options).call("workdirs", json!({})).object()["limits"].clone();
    let usual = limits(&[]);
    assert_eq!(usual["processes"], json!({"limit": "8192", "enforced": "by the kernel, threads included"}));
    assert_contains(usual["memory"]["enforced"].as_str().unwrap(), "for the whole command");
    let set = limits(&["--set", "limit.memory=None", "--set", "limit.tmp=1.5 GiB", "--sandbox", "none"]);
    assert_eq!(set["memory"], json!({"limit": "none", "enforced": null}));
    assert_eq!(set["tmp"], json!({"limit": "1536M", "enforced": "not at all"}));
}

#[test]
fn a_limit_that_makes_no_sense_stops_start_up() {
    let home = Home::create();
    for (setting, part) in [
        ("limit.memroy=1G", "memory"),
        ("limit.memory=512", "such as 512M"),
        ("limit.tmp=half", "such as 512M"),
        ("limit.processes=0", "above 0, or none"),
    ] {
        home.fs_command(&["--set", setting]).run().assert_failure(part);
    }
}
