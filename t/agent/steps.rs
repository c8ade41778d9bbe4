//! The loop, message by message, and its limits.

use super::rig::*;
use crate::http::rig::{Listening, TOKEN};
use crate::support::*;

fn read(path: &str) -> Value {
    json!({"path": path, "linenums": false})
}

#[test]
fn calls_run_in_order_and_their_results_go_back_until_the_model_answers() {
    let home = Home::create();
    let both = [tool_call("file-write", json!({"path": "a", "text": "one\n"})), tool_call("read-lines", read("a"))];
    let site = endpoint([asks_for(json!(both)), calls("read-lines", read("missing")), says("All done.")]);
    let finished = start(&home, &site, &["--system", "Be brief."], FS).run();
    assert_eq!((&*finished.assert_success().stdout, &*home.read("project/a")), ("All done.\n", "one\n"));

    assert_eq!(site.lines(), ["POST /v1/chat/completions"; 3]);
    let (first, messages) = (&requests(&site)[0], conversation(&site));
    let tool = first["tools"].as_array().unwrap().iter().find(|it| it["function"]["name"] == "file-write").unwrap();
    assert_eq!((&first["model"], &tool["function"]["parameters"]["required"]), (&json!("m"), &json!(["path"])));
    ["Be brief.", "inside a sandbox"].iter().for_each(|part| assert_contains(&told(&site, "system")[0], part));
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "assistant", "tool"]);
    let asked = [&messages[2]["tool_calls"][0], &messages[2]["tool_calls"][1], &messages[5]["tool_calls"][0]];
    let ids = asked.map(|call| &call["id"]);
    assert_eq!(ids, [3, 4, 6].map(|index| &messages[index]["tool_call_id"]));
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2], "{ids:?}");
    assert_contains(&told(&site, "tool")[1], "one");
    assert!(told(&site, "tool")[2].starts_with("Error: "));

    assert_eq!(story(&home), "task tools call ran call ran call error model completed");
    resume(&home, &[]).assert_failure("this run is complete");
}

#[test]
fn a_malformed_call_goes_back_as_an_error_and_nothing_is_sent() {
    let home = Home::create();
    let with = |arguments: Value| json!({"function": {"name": "file-write", "arguments": arguments}});
    let broken =
        [with(json!(r#"{"path": "a", "text": "#)), with(json!("[1]")), tool_call("file-wrte", json!({})), json!(7)];
    let site = endpoint([
        asks_for(json!(broken)),
        completion(json!({"tool_calls": [tool_call("file-write", json!({"path": "a", "text": "ha"}))]}), "length"),
        response(500, "", r#"{"error": {"message": "error parsing tool call: raw='{'"}}"#),
        says(" \n"),
        asks_for(json!([with(json!({"path": "b", "text": "an object"}))])),
        says("ok"),
    ]);
    start(&home, &site, &[], FS).run().assert_success();
    let faults = ["must be one JSON object", "must be one JSON object", "file-write?", "no tool \"\""];
    told(&site, "tool").iter().zip(faults).for_each(|(text, fault)| assert_contains(text, fault));
    let advice = told(&site, "user");
    ["cut off", "malformed", "empty"].iter().zip(&advice[1..4]).for_each(|(part, text)| assert_contains(text, part));
    for call in conversation(&site)[2]["tool_calls"].as_array().unwrap() {
        assert_eq!((&call["type"], &call["function"]["arguments"]), (&json!("function"), &json!("{}")));
    }
    assert_eq!((home.exists("project/a"), &*home.read("project/b")), (false, "an object"));
    assert_eq!(story(&home), format!("task tools {}call ran model completed", "malformed ".repeat(7)));
}

#[test]
fn the_limit_on_steps_stops_a_run_and_the_printed_command_goes_on() {
    let home = Home::create();
    let site = endpoint([calls("find", json!({})), calls("list", json!({})), says("ok")]);
    let stopped = start(&home, &site, &["--max-steps", "2"], FS).run();
    assert_stops(&stopped, 4, "limit of 2 steps");
    assert_stops(&resume(&home, &[]), 4, "limit of 2 steps");
    assert_eq!(site.seen().len(), 2);
    assert_eq!(agent(&home, &[]).args(offered(&stopped)[0].split(' ').skip(1)).run().assert_success().stdout, "ok\n");
}

#[test]
fn a_model_that_goes_in_circles_is_told_and_then_stopped() {
    let home = Home::create();
    let site = endpoint((0..20).map(|step| calls(["find", "list"][step % 2], json!({}))));
    assert_stops(&start(&home, &site, &[], FS).run(), 4, "keeps repeating itself");
    assert_eq!(site.seen().len(), 10);
    assert_contains(conversation(&site)[14]["content"].as_str().unwrap(), "You are repeating");
}

#[test]
fn a_long_result_is_cut_and_the_trace_is_inert() {
    let home = Home::create();
    home.write("project/big", format!("\x1b[2J{}", "x".repeat(200_000)));
    let site = endpoint([calls("file-read", json!({"path": "big", "max_bytes": 300_000})), says("\x1b]0;x\x07\nran")]);
    let finished = start(&home, &site, &[], FS).run();
    let result = &told(&site, "tool")[0];
    assert!(result.len() < 66_000 && result.ends_with("ask for less at a time]"), "{}", result.len());
    for shown in [&trace(&home), &finished.assert_success().stderr] {
        assert!(!shown.contains(['\x1b', '\x07']) && shown.len() < 3000, "{shown}");
    }
    assert_eq!(story(&home), "task tools call ran model completed");
}

#[test]
fn a_server_at_a_url_is_driven_and_its_token_is_not_shown() {
    let home = Home::create();
    home.write("project/a", "over HTTP\n");
    let options = ["--bind", ":0", "--set", &format!("tokens={TOKEN}"), "--auto-allow", "*", "project"];
    let server = Listening::start(&mut home.command("mcp-fs", &options));
    let site = endpoint([calls("read-lines", read("a")), says("ok")]);
    let finished = start(&home, &site, &["--url", &format!("http://127.0.0.1:{}/{TOKEN}", server.port)], &[]).run();
    assert_contains(&told(&site, "tool")[0], "over HTTP");
    assert_lacks(&(trace(&home) + &finished.assert_success().stderr), TOKEN);
}

#[test]
fn a_mistake_on_the_command_line_is_named_and_starts_no_run() {
    let home = Home::create();
    for (line, message) in [
        ("run task -- mcp-fs", "--model is needed"),
        ("run --model m task", "either --url or the server's command"),
        ("run --model m two words -- mcp-fs", "one argument"),
        ("run --model m --max-steps 0 task -- mcp-fs", "above 0"),
        ("run --model m --endpoint localhost:1 task -- mcp-fs", "must start with http"),
        ("run --model m --param stream=true task -- mcp-fs", "cannot set stream"),
        ("resume ../../x", "there is no run"),
        ("trace 00", "there is no run"),
    ] {
        agent(&home, &line.split(' ').collect::<Vec<_>>()).run().assert_failure(message);
    }
    assert_eq!(agent(&home, &["trace"]).run().assert_success().stdout, "");
}

#[test]
fn a_call_that_comes_as_text_is_no_answer() {
    let home = Home::create();
    let broken = r#"{"name": "file-write", "arguments": {"path": "a", "text": "x"y"}}"#;
    let answer = r#"{"name": "list", "size": 3}"#;
    let replies = [broken, &format!("<tool_call>\n{broken}"), &format!("```json\n{broken}\n```"), answer].map(says);
    let finished = start(&home, &endpoint(replies), &[], FS).run();
    assert_eq!(finished.assert_success().stdout.trim_end(), answer);
    assert_eq!(story(&home), "task tools malformed malformed malformed model completed");
}
