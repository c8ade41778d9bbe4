//! Unix sockets, which read-only mounts do not stop. Each one here belongs to its test.

use super::*;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{Child, Stdio};

fn connect(address: &str) -> String {
    format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'")
}

/// Ends a server that a test started.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        Process::with_id(self.0.id()).inspect(|process| process.signal(nix::sys::signal::Signal::SIGTERM));
        self.0.wait().unwrap();
    }
}

#[test]
fn a_socket_of_the_host_is_blocked_or_else_disclosed() {
    need_programs!("python3");
    let home = Home::create();
    let _by_path = UnixListener::bind(home.path("project/s")).unwrap();
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(home.absolute("")).unwrap()).unwrap();
    let mut fs = home.fs();
    let limits = fs.call("workdirs", json!({})).object()["sandbox_limits"].to_string();
    let by_name = connect(&format!("\\0{}", home.absolute("")));
    fs.sh(READ, &by_name).assert_failed("refused");
    for (script, disclosure) in [(connect("s"), "Unix sockets in the directories"), (by_name, "abstract Unix sockets")]
    {
        let ran = fs.sh(&["workdir-read", "network"], &script);
        assert_eq!(ran.0["exit"] == 0, limits.contains(disclosure), "{ran:?} with {limits}");
    }
    assert_eq!(fs.sh(&["world-write"], "ls /run").output(), "anyevent-mcp\n");
}

#[test]
fn a_command_can_use_its_own_sockets_and_mounted_ones() {
    need_programs!("python3");
    let home = Home::create();
    let _listener = UnixListener::bind(home.path("s")).unwrap();
    let mut fs = home.fs_with(&["--set", "mount.s=ro:~/s"]);
    fs.sh(READ, &connect(&home.absolute("s"))).output();
    let own = "from socket import *; s = socket(AF_UNIX); s.bind('own'); s.listen(); socket(AF_UNIX).connect('own')";
    fs.sh(WRITE, &format!("python3 -c \"{own}\"")).output();
}

#[test]
fn ssh_agent_lends_the_keys_without_showing_them() {
    need_programs!("ssh-agent");
    for home in homes() {
        home.write(".ssh/known_hosts", "hosts\n");
        home.sh("ssh-keygen -q -t ed25519 -N '' -C lent -f ~/.ssh/id");
        let socket = home.absolute("agent");
        let _agent = Daemon(home.command("ssh-agent", &["-D", "-a", &socket]).stdout(Stdio::null()).spawn().unwrap());
        wait_until("the agent", || {
            home.command("ssh-add", &[".ssh/id"]).env("SSH_AUTH_SOCK", &socket).run().status.success()
        });
        let mut fs = fs_in_environment(&home, &[], &[("SSH_AUTH_SOCK", &socket)]);
        fs.sh(&["network"], "ssh-add -l").assert_failed("agent");
        for grants in [&["ssh-agent"][..], &["ssh-agent", "homedir-write"]] {
            let ran = fs.sh(grants, "echo $SSH_AUTH_SOCK; cat ~/.ssh/known_hosts; ssh-add -l");
            assert_contains(ran.output(), "/run/anyevent-mcp/ssh-agent\nhosts\n256 ");
            fs.sh(grants, "cat ~/.ssh/id").assert_failed("No such file");
            fs.sh(grants, "echo >> ~/.ssh/known_hosts").assert_failed("Read-only");
        }
    }
}

#[test]
fn a_grant_for_a_socket_that_is_not_there_says_so() {
    let home = Home::create();
    assert_eq!(home.fs().sh(&["ssh-agent"], "echo ${SSH_AUTH_SOCK-unset}").output(), "unset\n");
    let mut fs = fs_in_environment(&home, &[], &[("SSH_AUTH_SOCK", &home.absolute("project"))]);
    fs.try_sh(&["ssh-agent"], "true").assert_tool_error("not a socket");
    fs.try_sh(&["host-x11"], "true").assert_tool_error("DISPLAY");
}

#[test]
fn host_x11_opens_the_display() {
    need_level_1!();
    need_programs!("Xvfb", "xdotool");
    let home = Home::create();
    // One entry for any host and display: family, address, number, scheme and cookie, each after its length.
    home.write(".Xauthority", b"\xFF\xFF\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x100123456789abcdef");
    let mut server = home.command("Xvfb", &["-displayfd", "1", "-auth", ".Xauthority", "-screen", "0", "320x200x8"]);
    let _server = Daemon(server.stdout(std::fs::File::create(home.path("number")).unwrap()).spawn().unwrap());
    let display = wait_for("the display", || home.read("number").strip_suffix('\n').map(|number| format!(":{number}")));
    let mut fs = fs_in_environment(&home, &[], &[("DISPLAY", &display)]);
    assert_eq!(fs.sh(&["host-x11"], "xdotool getdisplaygeometry").output(), "320 200\n");
    fs.sh(&["world-read", "network"], &format!("DISPLAY={display} xdotool getdisplaygeometry"))
        .assert_failed("display");
}
