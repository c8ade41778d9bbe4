//! Servers that never end, never answer, or send nonsense.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::rig::{allowing, fetch, note, peak_memory_mb};
use super::site::{Site, response};
use crate::support::*;

/// Sends `head`, then `piece` until the client hangs up.
fn endless(head: &'static str, piece: Vec<u8>) -> Site {
    Site::start(move |_, mut socket| {
        write!(socket, "HTTP/1.1 200 OK\r\n{head}")?;
        loop {
            socket.write_all(&piece)?;
        }
    })
}

fn wait_for_hang_up(mut socket: &TcpStream) -> io::Result<()> {
    socket.read(&mut [0]).map(drop)
}

#[test]
fn an_endless_or_bomb_like_body_is_cut_while_it_streams() {
    let mut bomb = GzEncoder::new(Vec::new(), Compression::best());
    bomb.write_all(&[b'x'; 1 << 20]).unwrap();
    for site in [endless("\r\n", vec![b'x'; 65536]), endless("Content-Encoding: gzip\r\n\r\n", bomb.finish().unwrap())]
    {
        let home = Home::create();
        let mut server = allowing(&home, &["--set", "max_kept_bytes=1000000", "--set", "max_download_bytes=9000000"]);
        let result = fetch(&mut server, json!({"url": site.url("/"), "timeout": 50}));
        assert_eq!((&result["truncated"], &result["size"]), (&json!(true), &json!(1_000_000)));
        assert_contains(note(&result), "max_kept_bytes");
        let reply = server.call("request", json!({"url": site.url("/"), "grep": "y", "timeout": 50}));
        reply.assert_tool_error("max_download_bytes");
        assert!(peak_memory_mb(&server) < 50);
    }
}

#[test]
fn the_timeout_holds_however_the_time_is_spent() {
    let mut nothing = GzEncoder::new(Vec::new(), Compression::fast());
    nothing.flush().unwrap();
    let home = Home::create();
    let mut server = allowing(&home, &["--set", "max_download_bytes=999999999999"]);
    let sites = [
        (Site::start(|_, socket| wait_for_hang_up(socket)), "did not answer in time"),
        (endless("\r\n", b"hay\n".repeat(9999)), "in time"),
        (endless("Content-Encoding: gzip\r\n\r\n", nothing.finish().unwrap()), "in time"),
    ];
    let begin =
        |(site, _): &(Site, _)| server.begin_call("request", json!({"url": site.url("/"), "grep": "y!", "timeout": 1}));
    for (id, (_, error)) in sites.iter().map(begin).collect::<Vec<_>>().into_iter().zip(&sites) {
        server.reply(id).assert_tool_error(error);
    }
}

#[test]
fn what_came_before_a_stall_can_still_be_read() {
    let site = Site::start(|_, mut socket| {
        socket.write_all(b"HTTP/1.1 201 X\r\nContent-Length: 99\r\n\r\nfirst part")?;
        wait_for_hang_up(socket)
    });
    let home = Home::create();
    let mut server = allowing(&home, &[]);
    let brief = server.begin_call("request", json!({"url": site.url("/"), "max_bytes": 5}));
    let reply = server.call("request", json!({"url": site.url("/"), "timeout": 3}));
    let error = reply.assert_tool_error("answered 201").assert_tool_error("after 10 bytes").error_text();
    let cursor = error.split(' ').find(|word| word.ends_with(":0")).unwrap();
    let page = fetch(&mut server, json!({"url": site.url("/"), "cursor": cursor}));
    assert_eq!((&page["body"], &page["truncated"]), (&json!("first part"), &json!(true)));

    let page = server.reply(brief).object();
    assert_eq!((&page["status"], &page["body"]), (&json!(201), &json!("first")));
    assert_contains(note(&page), "it was slow");
}

#[test]
fn a_lost_response_leaves_only_a_changing_request_in_doubt() {
    let (home, site) = (Home::create(), Site::start(|_, _| Err(io::ErrorKind::Other.into())));
    let location = format!("Location: {}", site.url("/"));
    let (door, mut server) = (Site::answering(move |_| response(307, &location, "")), allowing(&home, &[]));
    for (method, is_in_doubt) in [("GET", false), ("POST", true)] {
        server.call("request", json!({"url": site.url("/"), "method": method})).assert_in_doubt(is_in_doubt);
        let redirected = json!({"url": door.url("/"), "method": method, "follow_redirects": true});
        server.call("request", redirected).assert_tool_error("answered 307").assert_in_doubt(is_in_doubt);
    }
}

#[test]
fn a_broken_response_is_an_error_and_nothing_is_sent_again() {
    let home = Home::create();
    let mut server = allowing(&home, &[]);
    for (bytes, error) in [
        (Vec::new(), "may have had its effect"),
        (b"SSH-2.0-x\r\n\r\n".into(), "may have had its effect"),
        (response(200, &format!("X: {}", "x".repeat(99_999)), ""), "header"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort".into(), "cut off or damaged"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n".into(), "cut off or damaged"),
        (response(200, "Content-Encoding: gzip", "this is not gzip"), "cut off or damaged"),
        (response(200, "Content-Encoding: deflate", b"\x01\x09\x00\xF6\xFFshort"), "cut off or damaged"),
        (response(200, &"X: y\n".repeat(128), ""), "too many headers"),
        (response(200, "X: folded\n line", ""), "invalid header name"),
    ] {
        let site = Site::start(move |seen, mut socket| match &*seen.line {
            "GET /" => socket.write_all(&response(200, "", "")),
            _ => socket.write_all(&bytes).and(Err(io::ErrorKind::Other.into())),
        });
        fetch(&mut server, json!({"url": site.url("/")}));
        server.call("request", json!({"url": site.url("/"), "method": "POST"})).assert_tool_error(error);
        assert_eq!(site.lines(), ["GET /", "POST /"]);
    }
}

#[test]
fn a_connection_that_the_server_has_closed_is_replaced() {
    let (closed, closings) = mpsc::channel();
    let site = Site::start(move |_, mut socket| {
        socket.write_all(&response(200, "", "ok"))?;
        socket.shutdown(std::net::Shutdown::Both).map(|()| closed.send(()).unwrap())
    });
    let home = Home::create();
    let mut server = allowing(&home, &[]);
    for _ in 0..2 {
        assert_eq!(fetch(&mut server, json!({"url": site.url("/"), "method": "POST"}))["body"], "ok");
        closings.recv_timeout(DEADLINE).unwrap();
    }
}

#[test]
fn cancelling_hangs_up_and_other_calls_do_not_wait() {
    let (hung_up, hang_ups) = mpsc::channel();
    let slow = Site::start(move |_, socket| wait_for_hang_up(socket).map(|()| hung_up.send(()).unwrap()));
    let (home, quick) = (Home::create(), Site::serving("", "quick"));
    let mut server = allowing(&home, &[]);
    let id = server.begin_call("request", json!({"url": slow.url("/"), "timeout": 3600}));
    wait_until("the slow request", || !slow.seen().is_empty());
    assert_eq!(fetch(&mut server, json!({"url": quick.url("/")}))["body"], "quick");
    server.cancel(id);
    hang_ups.recv_timeout(DEADLINE).unwrap();
}

#[test]
fn costly_patterns_and_replacements_end_in_an_error() {
    let (home, site) = (Home::create(), Site::serving("", "a".repeat(9999)));
    let mut server = allowing(&home, &["--set", "max_kept_bytes=65536"]);
    server.call("request", json!({"url": site.url("/"), "regex": r"^(a*)*\1b"})).assert_tool_error("too costly");
    let growth = json!({"pattern": "a", "replacement": "b".repeat(999)});
    server.call("request", json!({"url": site.url("/"), "substitute": growth})).assert_tool_error("answered 200");
}
