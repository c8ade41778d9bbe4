//! Each trusted setting, by its effect.

use super::*;

#[test]
fn mounts_need_no_grant_and_keep_their_mode() {
    for home in homes() {
        home.write("tools/t", "tool");
        home.write("project/frozen/f", "");
        home.mkdir("data");
        home.settings("[program mcp-fs]\nmount.a = ro:~/tools\nmount.b = rw:~/data\nmount.c = ro:~/project/frozen\n");
        let mut fs = home.fs();
        fs.sh(&[], "cp ~/tools/t ~/data/copy").output();
        assert_eq!(home.read("data/copy"), "tool");
        fs.sh(&["homedir-write"], "touch ~/tools/x").assert_failed("Read-only");
        fs.sh(WRITE, "rm frozen/f").assert_failed("Read-only");
        fs.sh(&["world-read"], "touch ~/data/x").output();
        fs.sh(&["world-write"], "touch ~/tools/x").output();
        let mounts = fs.call("workdirs", json!({})).object()["mounts"].take();
        assert_eq!(mounts[1], json!(["mount.b", "rw", home.absolute("data")]));
    }
}

#[test]
fn an_optional_mount_is_picked_up_once_it_exists() {
    let home = Home::create();
    let mut fs = home.fs_with(&["--set", "mount-try.late=ro:~/late"]);
    fs.sh(READ, "cat ~/late/f").assert_failed("No such file");
    home.write("late/f", "here");
    assert_eq!(fs.sh(READ, "cat ~/late/f").output(), "here");
}

#[test]
fn a_device_works_only_when_mounted_as_one() {
    let home = Home::create();
    home.symlink("/dev/zero", "zero");
    home.fs_with(&["--set", "mount.d=ro:~/zero"]).sh(READ, "head -c1 ~/zero").assert_failed("Permission denied");
    assert_eq!(home.fs_with(&["--set", "mount.d=dev:~/zero"]).sh(READ, "head -c1 ~/zero").output(), "\0");
}

#[test]
fn a_cache_lasts_and_stands_in_for_the_users_own() {
    for home in homes() {
        home.write(".tool/token", "secret");
        home.script(".tool/bin/tool", "#!/bin/sh\necho ran >> ~/.tool/log\n");
        home.settings("[program mcp-fs]\ncache.t = ~/.tool\nmount.t = ro:~/.tool/bin\nprepend-path = ~/.tool/bin::\n");
        let before = home.snapshot(".tool");
        home.fs().sh(READ, "tool").output();
        let mut fs = home.fs();
        assert_eq!(fs.sh(READ, "tool; cat ~/.tool/log; ls ~/.tool").output(), "ran\nran\nbin\nlog\n");
        fs.sh(&["homedir-write"], "echo > ~/.tool/bin/tool").assert_failed("Read-only");
        assert_eq!(home.snapshot(".tool"), before);
        assert_eq!(home.read(home.state_dir().join("caches/t/log")), "ran\nran\n");
    }
}

#[test]
fn only_listed_variables_get_in_and_no_value_shows_in_a_process_list() {
    let home = Home::create();
    home.settings("[program mcp-fs]\nenv.a = GREETING=a b=c\nenv.b = PASSED\nenv.c = UNSET\n");
    let recorder = format!("#!/bin/sh\necho \"$@\" $(env) >> {}\nexec bwrap \"$@\"\n", home.absolute("arguments"));
    let mut fs = fs_in_environment(
        &home,
        &["--bwrap", &home.script("bwrap", &recorder)],
        &[("PASSED", "value-to-pass"), ("TOKEN", "secret")],
    );
    let seen = fs.sh(READ, "env");
    assert_lacks(&home.read("arguments"), "value-to-pass");
    for line in ["GREETING=a b=c\n", "PASSED=value-to-pass\n"] {
        assert_contains(seen.output(), line);
    }
    ["TOKEN=", "UNSET=", "XDG_"].iter().for_each(|name| assert_lacks(seen.output(), name));
    let described = fs.call("workdirs", json!({})).text();
    assert_contains(&described, "\"PASSED\"");
    assert_lacks(&described, "value-to-pass");
}

#[test]
fn a_setting_that_cannot_work_stops_start_up() {
    let home = Home::create();
    home.mkdir(".c/a/b");
    home.symlink("../.c", "project/link");
    for (setting, why) in [
        ("mount.a = /usr", "ro:PATH"),
        ("mount.a = ro:relative", "starts with /"),
        ("mount.a = ro:~/missing", "mount-try"),
        ("mount.a = ro:~/project/link", "name its target"),
        ("env.a = SSH_AUTH_SOCK=/x", "ssh-agent"),
        ("env.a = ONE, TWO", "one NAME"),
        ("prepend-path = bin", "starts with /"),
        ("executable.gti = x", "git"),
        ("hide.a = [", "invalid pattern"),
        ("cache.a = ~/.c\nmount.a = ro:~/.c/a/b", "deep inside"),
    ] {
        home.settings(&format!("[program mcp-fs]\n{setting}\n"));
        home.fs_command(&[]).run().assert_failure("global.ini:2").assert_failure(why);
    }
}

#[test]
fn the_settings_named_for_a_missing_program_make_it_run() {
    let home = Home::create();
    home.write(".kit/v1/lib/text", "works\n");
    home.script(".kit/v1/bin/kit", "#!/bin/sh\ncat \"$(dirname \"$0\")/../lib/text\"\n");
    let path = format!("{}:{SYSTEM_PATH}", home.absolute(".kit/v1/bin"));
    let mut fs = fs_in_environment(&home, &[], &[("PATH", &path)]);
    let direct = Ran(fs.call("exec", json!({"argv": ["kit"]})).object());
    assert_eq!(direct.0["exit"], 127);
    assert_eq!(fs.sh(READ, "kit").notes(), direct.notes());
    assert_eq!(fs.sh(READ, "nowhere-at-all").assert_failed("not found").notes(), "");

    let settings: String = direct.notes().split('`').skip(1).step_by(2).map(|line| format!("{line}\n")).collect();
    home.settings(&format!("[program mcp-fs]\n{settings}"));
    assert_eq!(home.fs().sh(READ, "kit").output(), "works\n");
}
