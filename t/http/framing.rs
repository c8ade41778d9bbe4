//! HTTP itself: keep-alive, chunks, and requests that are malformed, oversized or slow.

use std::io::Write;
use std::thread;

use super::rig::{Listening, Post};
use crate::support::*;

const MAX_MESSAGE_BYTES: usize = 16 << 20;

fn chunked(request: Post) -> Post {
    request.without("Content-Length").with("Transfer-Encoding", "chunked")
}

#[test]
fn requests_follow_each_other_on_one_connection_however_they_are_cut() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let request = server.calling(Revision::V2026_07, "test_simple_text", json!({}));
    let (start, end) = request.body().split_at(10);
    let chunks = format!("a;x=y\r\n{start}\r\n{:X}\r\n{end}\r\n0\r\nTrailer: 1\r\n\r\n", end.len());
    let three = [request.text(), chunked(request.clone()).head() + &chunks, request.text()].concat();

    let mut connection = server.connect();
    for piece in [1, 7, 100, three.len()] {
        for bytes in three.as_bytes().chunks(piece) {
            connection.send(bytes);
        }
        for _ in 0..3 {
            assert_contains(&connection.answer().reply(200).text(), "simple text");
        }
    }
    assert_eq!(connection.ask(&request.with("Connection", "close")).header("connection"), Some("close"));
    assert!(connection.rest().is_empty());
}

#[test]
fn a_client_that_expects_100_continue_gets_it_only_if_it_will_be_heard() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let (mut connection, request) = (server.connect(), server.listing().with("Expect", "100-Continue"));
    assert_eq!(connection.send(request.head()).answer().status, 100);
    assert_eq!(connection.send(request.body()).answer().status, 200);

    let stranger = Post::json("/", "{}").with("Expect", "100-continue");
    assert_eq!(server.connect().send(stranger.head()).answer().status, 401);
    assert_eq!(server.ask(&request.with("Expect", "more")).status, 417);
}

#[test]
fn ambiguous_framing_is_refused_and_ends_the_connection() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let (request, smuggled) = (server.listing(), Post::bare("GET", "/health").text());
    for text in [
        request.clone().with("Transfer-Encoding", "chunked").text(),
        request.clone().adding("Content-Length", "0").text(),
        request.clone().with("Content-Length", "+5").text(),
        request.clone().with("Content-Length", "99999999999999999999999").text(),
        request.clone().with("X-Folded", "a\r\n b").text(),
        request.text().replace("Content-Length:", "Content-Length :"),
        request.text().replace("HTTP/1.1", "HTTP/2.0"),
        chunked(request.clone()).with("Transfer-Encoding", "gzip, chunked").text(),
        chunked(request.clone()).head().replace("HTTP/1.1", "HTTP/1.0"),
        chunked(request.clone()).head() + "zz\r\n",
        chunked(request.clone()).head() + "1\r\nab\r\n0\r\n\r\n",
        "\0\x01\x02 garbage\r\n\r\n".into(),
    ] {
        let mut connection = server.connect();
        assert_eq!(connection.send(text.clone() + &smuggled).answer().status, 400, "{text}");
        assert!(connection.rest().is_empty(), "{text}");
    }
    assert_eq!(server.ask(&request).status, 200);
}

#[test]
fn a_body_that_was_not_read_is_never_taken_for_a_request() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let smuggled = server.listing().text();
    for (method, path) in [("GET", "/health"), ("OPTIONS", "/"), ("POST", "/wrong/"), ("PUT", &server.path)] {
        let head = Post::bare(method, path).with("Content-Length", &smuggled.len().to_string()).head();
        let mut connection = server.connect();
        connection.send(head + &smuggled).answer();
        assert!(connection.rest().is_empty(), "{method} {path}");
    }
}

#[test]
fn endless_input_is_refused_in_bounded_memory() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    for (start, repeated, status) in [
        ("GET /".into(), "a".repeat(4096), 431),
        ("GET / HTTP/1.1\r\nX: ".into(), "a".repeat(4096), 431),
        ("GET / HTTP/1.1\r\n".into(), "X: a\r\n".repeat(99), 431),
        (server.listing().with("Content-Length", "99999999999").head(), " ".repeat(4096), 413),
        (chunked(server.listing()).head(), chunk, 413),
        (chunked(server.listing()).head(), "0".repeat(4096), 400),
        (chunked(server.listing()).head() + "0\r\n", "X: a\r\n".repeat(9999), 413),
    ] {
        let mut connection = server.connect();
        let mut socket = connection.send(&start).socket().try_clone().unwrap();
        let flood = thread::spawn(move || while socket.write_all(repeated.as_bytes()).is_ok() {});
        assert_eq!(connection.answer().status, status, "{start}");
        connection.socket().shutdown(std::net::Shutdown::Both).ok();
        flood.join().unwrap();
    }
    let peak = server.process().figure("status", "VmHWM").unwrap() << 10;
    assert!(peak < 4 * MAX_MESSAGE_BYTES as u64, "{peak} bytes");
}

#[test]
fn a_message_may_be_16_mib_and_no_more() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let padded = |length: usize| Post::json(&server.path, ping.to_owned() + &" ".repeat(length - ping.len()));
    assert_eq!(server.ask(&padded(MAX_MESSAGE_BYTES)).status, 200);
    let mut connection = server.connect();
    connection.send(padded(MAX_MESSAGE_BYTES + 1).head()).answer().assert(413, "limit of 16777216 bytes");
}

#[test]
fn silent_and_slow_peers_are_dropped() {
    need_level_1!();
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    let [mut silent, mut trickling, mut bodiless, mut hello] = [(); 4].map(|()| server.connect());
    bodiless.send(server.listing().head());
    hello.send("[\"mcp-connect\"");
    trickling.send("GET / HTTP/1.1\r\nX: ");
    wait_until("a refusal of the trickle", || {
        trickling.socket().write_all(b"a").is_err() || server.log().contains(" 408")
    });

    trickling.answer().assert(408, "too slowly");
    bodiless.answer().assert(408, "too slowly");
    assert!(silent.rest().is_empty());
    hello.rest();
}
