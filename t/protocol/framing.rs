//! Lines, envelopes, ids and batches: bad input gets its error code and leaves the server serving.

use super::assert_serving;
use crate::support::{Home, Reply, Revision, Session, Value, assert_contains, json};

const MESSAGE_LIMIT: usize = 16 << 20;

fn ping(id: impl Into<Value>) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": "ping"})
}

/// Each line gets one error with this code and the id beside it.
#[track_caller]
fn assert_refused(code: i64, lines: &[(&[u8], Value)]) {
    let home = Home::create();
    let mut fs = home.fs();
    for (line, id) in lines {
        println!("sending {:.200}", line.escape_ascii().to_string());
        fs.send_bytes([line, &b"\n"[..]].concat());
        let reply = Reply(fs.receive("an error", |_| true));
        assert!(reply.assert_rpc_error(code)["message"].as_str().is_some_and(|message| !message.is_empty()));
        assert_eq!(&reply.0["id"], id);
        assert_serving(&mut fs);
    }
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn a_line_that_is_not_json_is_a_parse_error() {
    let lines: [&[u8]; 7] = [
        b"hello",
        br#"{"jsonrpc":"2.0","id":1,"method":"ping""#,
        br#"{"jsonrpc":"2.0","id":1,"method":"ping"} trailing"#,
        b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"p\xffng\"}",
        b"\0\0\0",
        b"Content-Length: 40\r",
        &[b'['; 100_000],
    ];
    assert_refused(-32700, &lines.map(|line| (line, Value::Null)));
}

#[test]
fn json_that_is_not_a_request_is_an_invalid_request() {
    assert_refused(
        -32600,
        &[
            (b"42", Value::Null),
            (b"null", Value::Null),
            (b"{}", Value::Null),
            (b"[]", Value::Null),
            (br#"{"id":71,"method":"ping"}"#, json!(71)),
            (br#"{"jsonrpc":"1.0","id":72,"method":"ping"}"#, json!(72)),
            (br#"{"jsonrpc":"2.0","id":73}"#, json!(73)),
            (br#"{"jsonrpc":"2.0","id":74,"method":5}"#, json!(74)),
            (br#"{"jsonrpc":"2.0","id":{"a":1},"method":"ping"}"#, Value::Null),
            (br#"{"jsonrpc":"2.0","id":true,"method":"ping"}"#, Value::Null),
            (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, Value::Null),
        ],
    );
}

#[test]
fn an_unknown_method_is_not_found() {
    assert_refused(
        -32601,
        &[
            (br#"{"jsonrpc":"2.0","id":71,"method":"resources/list"}"#, json!(71)),
            (br#"{"jsonrpc":"2.0","id":"x","method":"tools/lost","params":{}}"#, json!("x")),
        ],
    );
}

#[test]
fn a_call_without_a_known_tool_has_invalid_parameters() {
    assert_refused(
        -32602,
        &[
            (br#"{"jsonrpc":"2.0","id":71,"method":"tools/call"}"#, json!(71)),
            (br#"{"jsonrpc":"2.0","id":72,"method":"tools/call","params":{}}"#, json!(72)),
            (br#"{"jsonrpc":"2.0","id":73,"method":"tools/call","params":["workdirs"]}"#, json!(73)),
            (br#"{"jsonrpc":"2.0","id":74,"method":"tools/call","params":{"name":5}}"#, json!(74)),
            (br#"{"jsonrpc":"2.0","id":75,"method":"tools/call","params":{"name":"nothing"}}"#, json!(75)),
        ],
    );
}

#[test]
fn a_misspelt_tool_is_told_the_nearest_name() {
    let home = Home::create();
    let reply = home.fs().call("file-raed", json!({"path": "a.txt"}));
    assert_contains(reply.assert_rpc_error(-32602)["message"].as_str().unwrap(), "file-read");
}

#[test]
fn deeply_nested_arguments_fail_only_their_call() {
    let home = Home::create();
    let mut fs = home.fs();
    let nest = "[".repeat(200_000) + &"]".repeat(200_000);
    let params = format!(r#"{{"name":"stat","arguments":{{"paths":{nest}}}}}"#);
    fs.send_bytes(format!("{{\"jsonrpc\":\"2.0\",\"id\":70,\"method\":\"tools/call\",\"params\":{params}}}\n"));
    let reply = Reply(fs.receive("an answer", |_| true));
    assert!(reply.0["error"].is_object() || reply.is_error(), "{}", reply.0);
    assert_serving(&mut fs);
}

#[test]
fn blank_lines_notifications_and_stray_replies_get_no_answer() {
    let home = Home::create();
    let mut fs = home.fs();
    fs.send_bytes("\n\r\n  \t\n");
    fs.notify("notifications/unheard-of", json!({}));
    fs.notify("notifications/cancelled", json!({}));
    fs.cancel(999);
    fs.send(&json!({"jsonrpc": "2.0", "id": 999, "result": {}}));
    fs.send(&json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "no"}}));
    assert_serving(&mut fs);
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn a_call_without_an_id_has_no_effect() {
    let home = Home::create();
    let mut fs = home.fs();
    fs.notify("tools/call", json!({"name": "file-write", "arguments": {"path": "a.txt", "text": "x"}}));
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
    assert!(fs.wait().success() && !home.exists("project/a.txt"));
}

#[test]
fn lines_are_found_however_the_bytes_arrive() {
    let home = Home::create();
    let mut fs = home.fs();
    for byte in format!("{}\n", ping("bytewise é")).bytes() {
        fs.send_bytes([byte]);
    }
    fs.send_bytes(format!("{}\r\n  {}  \n{}", ping("crlf"), ping("spaced"), ping("unterminated")));
    fs.close_stdin();
    for id in ["bytewise é", "crlf", "spaced", "unterminated"] {
        fs.reply(id).result();
    }
}

#[test]
fn a_byte_order_mark_before_the_first_message_is_skipped() {
    let home = Home::create();
    let mut fs = Session::start(&mut home.fs_command(&[]), Revision::V2025_11);
    fs.send_bytes(format!("\u{feff}{}\n", ping(1)));
    Reply(fs.receive("an answer", |_| true)).result();
}

#[test]
fn escapes_in_names_are_read_as_json() {
    let home = Home::create();
    let mut fs = home.fs();
    fs.send_bytes(r#"{"params":{"name":"work\u0064irs"},"m\u0065thod":"tools\/call","id":70,"jsonrpc":"2.0"}"#);
    fs.send_bytes("\n");
    Reply(fs.receive("an answer", |_| true)).assert_ok();
}

#[test]
fn an_id_comes_back_as_it_was_sent() {
    let home = Home::create();
    let mut fs = home.fs();
    for id in [json!(0), json!(-7), json!(9_007_199_254_740_993_u64), json!("70"), json!(""), json!("a\"b\n\u{1F600}")]
    {
        fs.send(&ping(id.clone()));
        fs.reply(id).result();
    }
}

#[test]
fn a_batch_is_answered_as_one_under_2025_03() {
    let home = Home::create();
    let mut fs = Session::open(&mut home.fs_command(&[]), Revision::V2025_03);
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    fs.send(&json!([notification]));
    fs.send(&json!([ping(71), notification, fs.envelope(72, "tools/call", json!({"name": "workdirs"})), 5]));
    let answers = fs.receive("the batch's answer", Value::is_array);
    let answer = |id: Value| Reply(answers.as_array().unwrap().iter().find(|each| each["id"] == id).unwrap().clone());
    assert_eq!(answers.as_array().unwrap().len(), 3);
    assert_eq!(answer(json!(71)).result(), &json!({}));
    answer(json!(72)).assert_ok();
    answer(Value::Null).assert_rpc_error(-32600);
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}

#[test]
fn a_handshake_in_a_batch_is_refused_and_changes_no_revision() {
    let home = Home::create();
    let mut fs = Session::open(&mut home.fs_command(&[]), Revision::V2025_03);
    fs.send(&json!([fs.envelope(70, "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}}))]));
    Reply(fs.receive("the batch's answer", Value::is_array)[0].clone()).assert_rpc_error(-32600);
    assert_eq!(fs.call("file-write", json!({"path": "a", "text": "x"})).result().get("structuredContent"), None);
}

#[test]
fn a_batch_is_refused_whole_under_later_revisions() {
    let home = Home::create();
    for revision in &Revision::ALL[1..] {
        let mut fs = Session::open(&mut home.fs_command(&[]), *revision);
        let write = json!({"name": "file-write", "arguments": {"path": "a.txt", "text": "x"}});
        fs.send(&json!([fs.envelope(70, "tools/call", write)]));
        Reply(fs.receive("an error", |_| true)).assert_rpc_error(-32600);
        assert_serving(&mut fs);
        assert!(fs.close_stdin_and_wait().success() && !home.exists("project/a.txt"));
    }
}

#[test]
fn a_write_of_three_megabytes_arrives_whole() {
    let home = Home::create();
    let text = "a line of \"text\", é\n".repeat(150_000);
    home.fs().call("file-write", json!({"path": "big.txt", "text": text})).assert_ok();
    assert!(home.read("project/big.txt") == text);
}

#[test]
fn a_message_may_fill_the_limit_and_no_more() {
    let home = Home::create();
    let mut fs = home.fs();
    let padded = |length: usize| {
        let message = ping(70).to_string();
        format!("{}{}}}\n", &message[..message.len() - 1], " ".repeat(length - message.len()))
    };
    fs.send_bytes(padded(MESSAGE_LIMIT));
    Reply(fs.receive("an answer", |_| true)).result();
    fs.send_bytes(padded(MESSAGE_LIMIT + 1));
    let reply = Reply(fs.receive("an error", |_| true));
    assert_contains(reply.assert_rpc_error(-32600)["message"].as_str().unwrap(), "16 MiB");
    assert_serving(&mut fs);
}

#[test]
fn a_line_without_end_takes_bounded_memory_and_gets_one_error() {
    let home = Home::create();
    let mut fs = home.fs();
    let chunk = vec![b'x'; MESSAGE_LIMIT];
    for _ in 0..8 {
        fs.send_bytes(&chunk);
    }
    let peak = fs.process().figure("status", "VmHWM").unwrap() << 10;
    assert!(peak < 4 * MESSAGE_LIMIT as u64, "the server grew to {peak} bytes");
    fs.send_bytes("\n");
    fs.reply(Value::Null).assert_rpc_error(-32600);
    assert_serving(&mut fs);
    assert_eq!(fs.remaining_messages(), [] as [Value; 0]);
}
