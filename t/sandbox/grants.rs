//! The baseline and each grant.

use super::*;
use std::net::TcpListener;

/// Prints `-`, `r` or `w` for each directory, by whether its file `mark` can be read and written.
const PROBE: &str = r#"for d; do if ! cat "$d/mark" >/dev/null 2>&1; then printf -- -
    elif (echo x >> "$d/mark") 2>/dev/null; then printf w; else printf r; fi; done"#;

#[test]
fn each_grant_opens_its_own_trees_and_no_other() {
    for home in homes() {
        let shared = tempfile::tempdir_in("/tmp").unwrap();
        let places = [home.path("project"), home.path("project-old"), home.dir(), home.outside(), shared.path().into()];
        places.iter().for_each(|place| home.write(place.join("mark"), ""));
        std::process::Command::new("chmod").args(["-R", "a+rwX"]).arg(shared.path()).run().assert_success();
        let mut fs = home.fs_with(&[&home.absolute("project-old")]);
        let mut argv = vec!["sh", "-c", PROBE, "sh"];
        argv.extend(places.iter().map(|place| place.to_str().unwrap()));
        for (grants, expected) in [
            ("", "-----"),
            ("workdir-read", "r----"),
            ("workdir-write", "w----"),
            ("all-workdirs-read", "rr---"),
            ("all-workdirs-read,workdir-write", "wr---"),
            ("all-workdirs-write", "ww---"),
            ("homedir-read", "rrr--"),
            ("homedir-read,workdir-write", "wrr--"),
            ("homedir-write", "www--"),
            ("shared-tmp", "----w"),
            ("world-read", "rrrrr"),
            ("world-read,shared-tmp,workdir-write", "wrrrw"),
            ("world-write", "wwwww"),
            ("network,host-proc,long-running,protected-write", "-----"),
        ] {
            let list: Vec<_> = grants.split_terminator(',').collect();
            let arguments = json!({"argv": argv, "sandbox_grants": list, "workdir": home.absolute("project")});
            assert_eq!(Ran(fs.call("exec", arguments).object()).output(), expected, "under {grants}");
        }
    }
}

#[test]
fn not_even_root_has_capabilities_or_can_change_mounts_or_the_kernel() {
    for home in homes() {
        home.write(".ssh/id", "key");
        let mut fs = home.fs();
        let grants = &["world-write", "protected-write"];
        assert_eq!(fs.sh(grants, "grep CapEff /proc/self/status").output(), "CapEff:\t0000000000000000\n");
        fs.sh(grants, "umount ~/.ssh").assert_failed("umount");
        fs.sh(grants, "unshare --user true").assert_failed("unshare");
        assert_eq!(
            fs.sh(grants, "find /proc/sys/kernel /sys/kernel/mm -type f -writable 2>/dev/null || true").output(),
            ""
        );
        fs.sh(grants, "cat /proc/1/fd/0").assert_failed("Permission denied");
    }
}

#[test]
fn the_baseline_has_what_ordinary_programs_need() {
    for home in homes() {
        let mut fs = home.fs();
        let script =
            "id -un; getent hosts localhost $(uname -n) >/dev/null; echo 6 7 | awk '{print $1 * $2}' > /dev/stdout
            echo t > /tmp/t; echo c > ~/.cache/c; echo s > /dev/shm/s; pwd; echo $PATH $LANG; ls -A /tmp";
        let path = "/bin:/sbin:/usr/bin:/usr/sbin:/usr/local/bin:/usr/local/sbin";
        assert_eq!(
            fs.sh(READ, script).output(),
            format!("sandbox\n42\n{}\n{path} C.UTF-8\nt\n", home.absolute("project"))
        );
        assert_eq!(fs.sh(READ, "ls -A /tmp ~/.cache /dev/shm | grep -c '^[a-z]$' || true").output(), "0\n");
        fs.sh(READ, "ls /opt /etc/shadow").assert_failed("No such file");
        fs.sh(&["world-read"], "mktemp").output();
    }
}

#[test]
fn a_write_outside_the_grants_fails_instead_of_vanishing() {
    let home = Home::create();
    let mut fs = home.fs();
    for target in ["../beside", "../../above", "/run/anyevent-mcp/gitconfig"] {
        fs.sh(WRITE, &format!("echo x > {target}")).assert_failed("Read-only file system");
    }
}

#[test]
fn only_the_grant_network_reaches_a_port_of_the_host() {
    need_programs!("bash");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    for home in homes() {
        let mut fs = home.fs();
        assert_contains(&fs.sh(READ, &script).assert_failed("Connection refused").notes(), "add network");
        fs.sh(&["network"], &script).output();
        listener.accept().unwrap();
        let files = "cat /etc/resolv.conf /etc/hosts 2>/dev/null || true; ls /etc/ssl/certs 2>/dev/null || true";
        assert_eq!(fs.sh(&["network"], files).output(), home.sh(files));
        fs.sh(&["network"], "ls /etc/ssl/private").assert_failed("No such file");
    }
}

#[test]
fn host_proc_shows_the_hosts_processes_but_not_their_files() {
    for home in homes() {
        let mut fs = home.fs();
        let server = fs.process().id;
        fs.sh(READ, &format!("cat /proc/{server}/cmdline")).assert_failed("No such file");
        assert_contains(fs.sh(&["host-proc"], &format!("cat /proc/{server}/cmdline")).output(), "--stdio");
        fs.sh(&["host-proc"], &format!("ls /proc/{server}/root/")).assert_failed("Permission denied");
        fs.sh(&["host-proc"], &format!("cat /proc/{server}/environ")).assert_failed("Permission denied");
    }
}

#[test]
fn a_workdir_that_is_a_link_works_under_both_names() {
    let home = Home::create();
    home.write("project/a", "text");
    home.symlink("project", "link");
    let mut fs = home.spawn("mcp-fs", &["--stdio", "--auto-allow", "*", "link"]);
    assert_eq!(fs.sh(READ, "cat ~/link/a ~/project/a").output(), "texttext");
}

#[test]
fn a_workdir_cannot_be_exchanged_for_a_link() {
    let home = Home::create();
    home.write(home.outside().join("secret"), "");
    let mut fs = home.fs();
    fs.sh(&["homedir-write"], "mv ~/project ~/moved").assert_failed("busy");
    std::fs::remove_dir(home.path("project")).unwrap();
    home.symlink(home.outside(), "project");
    fs.try_sh(READ, "ls").assert_tool_error("replaced by a link");
}

#[test]
fn a_read_only_server_mounts_nothing_of_the_host_writable() {
    let home = Home::create();
    home.mkdir("data");
    let mut fs = home.fs_with(&["--read-only", "--set", "mount.data=rw:~/data"]);
    fs.sh(READ, "touch ~/data/new").assert_failed("Read-only file system");
    let reply = fs.try_sh(WRITE, "touch new");
    assert!(reply.is_error() || reply.object()["exit"] != 0);
    assert!(!home.exists("project/new"));
}

#[test]
fn descriptors_that_the_server_inherited_stay_outside() {
    let home = Home::create();
    let script = "exec 7< ~; exec mcp-fs --exec-cmd '' -- sh -c 'ls /proc/$$/fd'";
    assert_eq!(home.sh(script), "0\n1\n2\n");
}
