//! Our HTTP client, behind `anyevent-mcp tools` and `call`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyevent_mcp::client::http::{HttpTransport, Target};
use anyevent_mcp::client::{Client, Patience};
use anyevent_mcp::sys::cancel::Cancel;

use super::rig::{Certificates, Listening, TOKEN};
use crate::broker::rig::broker;
use crate::support::*;

fn call(home: &Home, url: &str, words: &[&str]) -> Finished {
    home.command("anyevent-mcp", &["call", "--url", url]).args(words).run()
}

#[test]
fn it_lists_and_calls_by_url_or_by_a_configured_name() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    assert_contains(
        &home.run("anyevent-mcp", &["tools", "--url", &server.url()]).assert_success().stdout,
        "\nfile-read\t",
    );
    call(&home, &server.url(), &["file-write", "path=a.txt", "text=é"]).assert_success();
    assert_eq!(home.read("project/a.txt"), "é");

    home.settings(&format!("[client code]\nurl = http://localhost:{}/\nbearer = {TOKEN}\n", server.port));
    assert_contains(&call(&home, "code", &["file-read", "path=a.txt"]).assert_success().stdout, "é");
    assert_eq!(call(&home, "code", &["file-read", "path=missing"]).status.code(), Some(1));
    call(&home, "code", &["file-raed"]).assert_failure("did you mean file-read?");
    call(&home, "other", &["stat"]).assert_failure("set url in [client other]");
}

#[test]
fn it_repeats_marked_arguments_in_headers() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    assert_eq!(call(&home, &server.url(), &["test_header_argument", "region= é\n"]).assert_success().stdout, " é\n");
    // The log follows the reply.
    assert_eq!(server.wait_for_log("test_header_argument").matches("test_header_argument").count(), 1, "it ran once");
}

#[test]
fn a_failure_names_its_cause_and_never_the_token() {
    let home = Home::create();
    let server = Listening::fs(&home, &[]);
    // Bound and not listening, so that nothing else can take the port.
    let closed = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    for (url, message) in [
        (format!("http://127.0.0.1:{}/hush/", server.port), "404 Not Found: the token is wrong"),
        (format!("http://127.0.0.1:{}/", server.port), "401 Unauthorized: a token is needed"),
        (format!("http://{}/hush/", closed.local_addr().unwrap()), "is the server running?"),
        ("ftp://127.0.0.1/hush/".into(), "must start with http:// or https://"),
        ("127.0.0.1:1/hush/".into(), "http://"),
        ("http://127.0.0.1:99999/hush/".into(), "HOST[:PORT]"),
        ("http://127.0.0.1/hush/  # user global:default".into(), "the URL is not valid"),
    ] {
        assert_lacks(&call(&home, &url, &["stat"]).assert_failure(message).stderr, "hush");
    }
}

#[test]
fn it_verifies_certificates() {
    need_programs!("openssl");
    let home = Home::create();
    let [ours, other] = ["ours", "other"].map(|name| Certificates::create(&home, name));
    let server = Listening::fixture(&home, &[&ours.options()[..], &["--bind", "127.0.0.1:0"]].concat());
    let trusting = |authority: &str| {
        let url = format!("https://localhost:{}/{TOKEN}/", server.port);
        home.command("anyevent-mcp", &["call", "--url", &url, "test_simple_text"])
            .env("PERL_ANYEVENT_CA_FILE", authority)
            .run()
    };
    assert_contains(&trusting(&ours.authority).assert_success().stdout, "simple text");
    trusting(&other.authority).assert_failure("cannot trust https://localhost:");
    trusting("").assert_failure("PERL_ANYEVENT_CA_FILE");
    trusting("missing.pem").assert_failure("cannot read missing.pem");
}

#[test]
fn giving_up_cancels_the_call() {
    let home = Home::create();
    let server = Listening::fixture(&home, &[]);
    home.settings(&format!("[client slow]\nurl = {}\ntimeout = 2\n", server.url()));
    call(&home, "slow", &["test_cancellation"]).assert_failure("did not answer in time; the outcome is unknown");
    server.wait_for_log("the wait is over");
}

/// A 2025 server that answers `tools/call` with `fault`, in which `ID` is the request's. Gives the URL, and
/// the head and body of each request.
fn faulty_server(fault: String) -> (String, Receiver<String>) {
    old_server(move |_, request| {
        (request["method"] == "tools/call").then(|| fault.replace("ID", &request["id"].to_string()))
    })
}

/// A 2025 server with the tool `tool`. `answer` gets each request's head and body, and may give the rest of a response.
pub fn old_server(
    answer: impl Fn(&str, &Value) -> Option<String> + Send + Sync + 'static,
) -> (String, Receiver<String>) {
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (report, requests)) = (format!("http://{}/hush/", door.local_addr().unwrap()), mpsc::channel());
    let serve = move |socket: TcpStream| {
        let mut reader = BufReader::new(&socket);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap();
        let request: Value = body.parse().unwrap_or_default();
        report.send(head.join("\n") + "\n" + &body).ok();
        let result = |result: Value| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let welcome =
            result(json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": true}}}));
        let tools = result(json!({"tools": [{"name": "tool", "inputSchema": {"type": "object"}}]}));
        let answer = answer(&head.join("\n"), &request).unwrap_or_else(|| match request["method"].as_str() {
            Some("server/discover") => "400 Bad Request\r\n\r\n".into(),
            Some("initialize") => format!("200 OK\r\nMcp-Session-Id: s1\r\n\r\n{welcome}"),
            Some("tools/list") => format!("200 OK\r\n\r\n{tools}"),
            _ => "202 Accepted\r\n\r\n".into(),
        });
        (&socket).write_all(format!("HTTP/1.0 {answer}").as_bytes()).ok();
    };
    let serve = Arc::new(serve);
    thread::spawn(move || {
        for socket in door.incoming() {
            let serve = serve.clone();
            thread::spawn(move || serve(socket.unwrap()));
        }
    });
    (url, requests)
}

#[test]
fn a_faulty_answer_is_explained_and_the_call_is_never_repeated() {
    let home = Home::create();
    let stream = "200 OK\r\nContent-Type: text/event-stream\r\n\r\n";
    for (fault, message) in [
        (format!("{stream}: nothing more\n\n"), "ended its answer early; the outcome is unknown"),
        (format!("{stream}id: 1\nretry: 1\ndata:\n\n"), "ended its answer early"),
        (format!("{stream}data: {}", "x".repeat(17 << 20)), "over the limit"),
        (format!("200 OK\r\n\r\n{}", " ".repeat(17 << 20)), "over the limit"),
        ("200 OK\r\nContent-Length: 99\r\n\r\n{".into(), "the outcome is unknown"),
        ("200 OK\r\n\r\n{\"jsonrpc\":\"2.0\",\"id\":9ID,\"result\":{}}".into(), "no answer to the request"),
        ("307 Temporary Redirect\r\nLocation: /elsewhere\r\n\r\n".into(), "a redirect, which is not followed"),
        ("502 Bad Gateway\r\n\r\n\x1b[2JCannot POST /hush/".into(), "502 Bad Gateway: \\u{1B}[2JCannot POST /.../"),
    ] {
        let (url, requests) = faulty_server(fault);
        assert_lacks(&call(&home, &url, &["tool"]).assert_failure(message).stderr, "hush");
        let requests: Vec<String> = requests.try_iter().collect();
        assert_eq!(requests.iter().filter(|request| request.contains("tools/call")).count(), 1);
        let was_cancelled = requests.iter().any(|request| request.contains("notifications/cancelled"));
        assert_eq!(was_cancelled, !message.contains("redirect"), "only a call that may be running is cancelled");
        assert!(requests.last().unwrap().starts_with("DELETE /hush/"));
        for request in &requests[2..] {
            assert_contains(request, "mcp-session-id: s1");
            assert_contains(request, "mcp-protocol-version: 2025-06-18");
        }
    }
}

#[test]
fn a_request_that_is_cancelled_already_is_not_sent() {
    let ((url, requests), cancel) = (old_server(|_, _| None), Cancel::default());
    let (target, patience) = (Target::named(&url).unwrap(), Patience { deadline: None, cancel: &cancel });
    let client = Client::connect(&|| Ok(Box::new(HttpTransport::new(&target)?)), patience).unwrap();
    requests.try_iter().for_each(drop);
    cancel.cancel();
    let error = client.request("tools/call", json!({"name": "tool"}), patience, &mut |_, _| {}).unwrap_err();
    assert_eq!((error.message(), error.is_in_doubt()), ("tools/call was cancelled before it was sent", false));
    assert_eq!(requests.try_recv().ok(), None);
}

#[test]
fn a_stream_that_breaks_is_resumed_from_its_last_event() {
    let stream = "200 OK\r\nContent-Type: text/event-stream\r\n";
    let (url, _requests) = old_server(move |head, request| {
        let answer = json!({"jsonrpc": "2.0", "id": 3, "result": {"content": [{"type": "text", "text": "found"}]}});
        match request["method"] == "tools/call" {
            true => Some(format!("{stream}Content-Length: 999\r\n\r\nid: e1\nretry: 1\ndata:\n\n")),
            false => head.contains("last-event-id: e1").then(|| format!("{stream}\r\ndata: {answer}\n\n")),
        }
    });
    assert_eq!(call(&Home::create(), &url, &["tool"]).assert_success().stdout, "found\n");
}

#[test]
fn a_stream_that_never_moves_on_is_given_up() {
    let (url, requests) = old_server(|head, request| {
        let stream = "200 OK\r\nContent-Type: text/event-stream\r\n\r\nid: e1\nretry: 0\ndata:\n\n";
        (request["method"] == "tools/call" || head.starts_with("GET")).then(|| stream.into())
    });
    call(&Home::create(), &url, &["tool"]).assert_failure("the outcome is unknown");
    assert_eq!(requests.try_iter().filter(|request| request.starts_with("GET")).count(), 5);
}

#[test]
fn the_broker_resumes_a_childs_stream_of_changes_no_sooner_than_it_asks() {
    let (report, visits) = mpsc::channel();
    let (url, _requests) = old_server(move |head, _| {
        head.starts_with("GET").then(|| {
            report.send((Instant::now(), head.contains("last-event-id: e1"))).ok();
            "200 OK\r\nContent-Type: text/event-stream\r\n\r\nid: e1\nretry: 1200\ndata:\n\n".into()
        })
    });
    let home = Home::create();
    let mut session = broker(&home, &["a", &url]);
    session.tools();
    let [first, second] = [(); 2].map(|()| visits.recv_timeout(DEADLINE).unwrap());
    assert_eq!((first.1, second.1), (false, true));
    assert!(second.0 - first.0 >= Duration::from_millis(1200));
}

#[test]
fn only_a_call_that_may_have_run_is_marked_as_in_doubt() {
    let home = Home::create();
    for (fault, is_in_doubt) in [
        ("200 OK\r\nContent-Type: text/event-stream\r\n\r\n", true),
        ("200 OK\r\nContent-Length: 99\r\n\r\n{", true),
        ("504 Gateway Timeout\r\n\r\n", true),
        ("429 Too Many Requests\r\n\r\n", false),
    ] {
        let (url, _requests) = faulty_server(fault.into());
        broker(&home, &["a", &url]).call("a.tool", json!({})).assert_in_doubt(is_in_doubt);
    }
}

#[test]
fn a_bare_401_names_the_login() {
    let (home, (url, _requests)) = (Home::create(), old_server(|_, _| Some("401 Unauthorized\r\n\r\n".into())));
    broker(&home, &["a", &url]).call("a.tool", json!({})).assert_tool_error("anyevent-mcp login a URL");
}

#[test]
fn proxy_variables_do_not_take_a_local_token_elsewhere() {
    let home = Home::create();
    let (server, (proxy, requests)) = (Listening::fixture(&home, &[]), faulty_server(String::new()));
    let mut client = home.command("anyevent-mcp", &["call", "--url", &server.url(), "test_simple_text"]);
    client.env("ALL_PROXY", &proxy).env("http_proxy", &proxy).run().assert_success();
    assert!(requests.try_recv().is_err());
}

#[test]
fn it_passes_the_conformance_suites_client_scenarios_for_tools() {
    need_clients!();
    let home = Home::create();
    for (scenario, revision, words) in [
        ("initialize", "2025-11-25", "tools"),
        ("tools_call", "2025-11-25", "call add_numbers a:=2 b:=3"),
        ("sse-retry", "2025-11-25", "call test_reconnection"),
        ("tools_call", "2026-07-28", "call add_numbers a:=2 b:=3"),
        ("json-schema-ref-no-deref", "2026-07-28", "tools"),
    ] {
        let command = format!("anyevent-mcp {words} --url");
        conformance(&home)
            .args(["client", "--scenario", scenario, "--spec-version", revision, "--command", &command])
            .run()
            .assert_success();
    }
}
