//! Servers that connect to the broker.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;

use super::rig::*;
use crate::support::*;

/// A broker on stdio that also listens, with the token `t0ken`, and its port.
fn listening(home: &Home, args: &[&str]) -> (Session, u16) {
    let session = broker(home, &[&["--listen", "--bind", ":0", "--token", "t0ken"], args].concat());
    let log = session.wait_for_stderr(" TLS\n");
    let port = log.split("listening on 127.0.0.1:").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    (session, port)
}

fn connecting(home: &Home, server: &str, url: &str) -> Session {
    let workdir: &[&str] =
        if matches!(server, "mcp-fs" | "mcp-context") { &["--auto-allow", "*", "project"] } else { &[] };
    Session::start(&mut home.command(server, &[&["--connect", url], workdir].concat()), Revision::V2025_11)
}

/// Plays a server with the tool `do`, up to the first call of that.
fn serve_until_called(reader: &mut BufReader<&TcpStream>) {
    let mut socket = *reader.get_ref();
    for line in reader.lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let result = match request["method"].as_str().unwrap() {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            "tools/list" => json!({"tools": [tool("do")]}),
            _ => break,
        };
        writeln!(socket, "{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).unwrap();
    }
}

#[track_caller]
fn wait_for_tool(session: &mut Session, name: &str) {
    while !childrens_tools(session).contains(&name.into()) {
        session.message("notifications/tools/list_changed");
    }
}

#[test]
fn every_bundled_server_can_connect_and_its_alias_is_free_once_it_has_left() {
    let home = Home::create();
    let (mut session, port) = listening(&home, &[]);
    for server in servers() {
        let mut guest = connecting(&home, server, &format!("http://127.0.0.1:{port}/t0ken/guest"));
        wait_for_tool(&mut session, "guest.meta-instructions");
        session.call("guest.meta-instructions", json!({})).assert_ok();
        guest.signal(Signal::SIGTERM);
        assert!(guest.wait().success(), "{server}");
        wait_until("the guest to leave", || session.call("discover-brokers", json!({})).object() == json!({}));
    }
}

#[test]
fn a_refusal_tells_the_connecting_side_why() {
    let home = Home::create();
    let (mut session, port) = listening(&home, &["mine", "stdio:true", "--hidden"]);
    let _first = connecting(&home, "mcp-ask-user", &format!("http://127.0.0.1:{port}/t0ken/taken"));
    wait_for_tool(&mut session, "taken.ask-user");
    for (url, cause) in [
        ("http://127.0.0.1:PORT/s3cret/a", "token"),
        ("http://127.0.0.1:PORT/t0ken/taken", "already connected as taken"),
        ("http://127.0.0.1:PORT/t0ken/mine", "belongs to a configured child"),
        ("http://127.0.0.1:PORT/s3cret/", "TOKEN/ALIAS"),
        ("http://127.0.0.1:PORT/s3cret/a.b", "the alias takes"),
        ("http://127.0.0.1:0/s3cret/a", "other than 0"),
    ] {
        let refused = home.run("mcp-ask-user", &["--connect", &url.replace("PORT", &port.to_string())]);
        assert_lacks(&refused.assert_failure(cause).stderr, "s3cret");
    }
    home.run("mcp-ask-user", &["--stdio", "--connect", "http://127.0.0.1:1/t/a"]).assert_failure("exclude each other");
    session.call("taken.meta-instructions", json!({})).assert_ok();
}

#[test]
fn a_foreign_server_needs_only_the_hello_line_and_its_loss_fails_its_calls() {
    let home = Home::create();
    let (mut session, port) = listening(&home, &[]);
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(b"[\"mcp-connect\",\"t0ken\",\"raw\"]\n{\"jsonrpc\":\"2.0\",").unwrap();
    socket.write_all(b"\"method\":\"notifications/message\",\"params\":{\"data\":\"right behind\"}}\n").unwrap();
    session.wait_for_stderr("right behind");
    let call = session.begin_call("raw.do", json!({}));
    serve_until_called(&mut BufReader::new(&socket));
    drop(socket);
    session.reply(call).assert_tool_error("raw: the server closed the connection; the outcome of the call is unknown");
}

#[test]
fn a_server_waits_for_its_broker_and_comes_back_after_a_loss() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    // Bound, so that no other test gets the port, on an address of its own that refuses.
    let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("127.0.0.2:{}", reserved.local_addr().unwrap().port());
    let guest = connecting(&home, "mcp-fs", &format!("http://{address}/t0ken/files"));
    guest.wait_for_stderr("trying for a minute");
    for _ in 0..2 {
        let mut session = broker(&home, &["--listen", "--bind", &address, "--token", "t0ken"]);
        wait_for_tool(&mut session, "files.file-read");
        session.call("files.file-read", json!({"path": "a.txt"})).assert_ok();
    }
}

#[test]
fn a_guests_form_is_shown_by_the_broker() {
    let home = Home::create();
    let (mut session, port) = listening(&home, &["--ask", "queue"]);
    let url = format!("http://127.0.0.1:{port}/t0ken/files");
    let _guest = Session::start(
        &mut home.command("mcp-fs", &["--ask", "mcp", "--connect", &url, "project"]),
        Revision::V2025_11,
    );
    home.settings(APPROVE_YES);
    wait_for_tool(&mut session, "files.file-write");
    let call = session.begin_call("files.file-write", json!({"path": "a.txt", "text": "new\n"}));
    approve(&home);
    session.reply(call).assert_ok();
}

#[cfg(feature = "tls")]
#[test]
fn tls_is_verified_and_never_given_up() {
    need_programs!("openssl");
    let home = Home::create();
    home.write("project/large.txt", "0123456789abcde\n".repeat(20_000));
    let [ours, other] = ["ours", "other"].map(|name| crate::http::rig::Certificates::create(&home, name));
    let (mut session, port) = listening(&home, &ours.options());
    let guest = |authority: &str| {
        let mut command = home.command("mcp-fs", &["--connect", &format!("https://localhost:{port}/t0ken/files")]);
        command.args(["--auto-allow", "*", "project"]).env("PERL_ANYEVENT_CA_FILE", authority);
        command
    };
    guest(&other.authority).run().assert_failure("certificate");
    assert_lacks(&session.stderr(), "dialled in");
    let _guest = Session::start(&mut guest(&ours.authority), Revision::V2025_11);
    wait_for_tool(&mut session, "files.file-read");
    let read = session.call("files.file-read", json!({"path": "large.txt", "max_bytes": 400_000})).object();
    assert_eq!(read["text"], home.read("project/large.txt"));
}

#[test]
fn a_call_that_is_cancelled_while_a_guest_does_not_read_is_never_sent() {
    let home = Home::create();
    let (mut session, port) = listening(&home, &[]);
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(b"[\"mcp-connect\",\"t0ken\",\"raw\"]\n").unwrap();
    session.wait_for_stderr("raw: dialled in");
    session.begin_call("raw.do", json!({}));
    let mut reader = BufReader::new(&socket);
    serve_until_called(&mut reader);
    session.begin_call("raw.do", json!({"more than a socket holds": "x".repeat(15 << 20)}));
    reader.fill_buf().unwrap();

    let recorded = |outcome: &str| home.audit().iter().filter(|record| record["outcome"] == outcome).count();
    let late = session.begin_call("raw.do", json!({"word": "cancelled"}));
    wait_until("the call to start", || recorded("started") == 3);
    session.cancel(late);
    wait_until("the call to end", || recorded("cancelled") == 1);
    session.begin_call("raw.do", json!({"word": "next"}));
    assert_contains(&reader.lines().map(Result::unwrap).find(|line| line.contains("word")).unwrap(), "next");
}
