//! Permission prompts in the client's own forms, in both protocol generations.

use super::rig::Script;
use super::*;
use crate::support::{Client, assert_contains, assert_lacks};

const WITH_FORMS: [Revision; 3] = [Revision::V2025_06, Revision::V2025_11, Revision::V2026_07];

/// Calls a tool and answers its forms in order. Returns the result and the forms.
#[track_caller]
pub fn converse(session: &mut Session, tool: &str, arguments: Value, answers: &[Value]) -> (Reply, Vec<Value>) {
    let (mut params, mut forms) = (json!({"name": tool, "arguments": arguments}), Vec::new());
    let mut call = session.begin("tools/call", params.clone());
    for answer in answers {
        let message =
            session.receive("a form", |message| message["method"] == "elicitation/create" || message["id"] == call);
        if message.get("method").is_some() {
            session.respond(&message, answer.clone());
            forms.push(message["params"].clone());
            continue;
        }
        assert_eq!(message["result"]["resultType"], "input_required", "{message}");
        let (name, request) = message["result"]["inputRequests"].as_object().unwrap().iter().next().unwrap();
        forms.push(request["params"].clone());
        params["requestState"] = message["result"]["requestState"].clone();
        params["inputResponses"] = json!({name: answer});
        call = session.begin("tools/call", params.clone());
    }
    (session.reply(call), forms)
}

fn decide(decision: &str) -> Value {
    accept(json!({"decision": decision}))
}

fn save(home: &Home) -> Value {
    let workdir = home.absolute("project");
    accept(
        json!({"decision": "allow-always", "dim_workdir": workdir, "dim_host": "local", "sandbox_grants": "workdir-read"}),
    )
}

#[test]
fn the_official_clients_answer_a_prompt_and_a_question() {
    need_clients!();
    for client in Client::ALL {
        let home = home();
        let mut rule = save(&home);
        rule["content"]["sandbox_grants"] = json!(["workdir-read"]);
        let report = client
            .stdio(&home, &fs_command(&home, &["--ask", "auto"]))
            .answer(accept(json!({"decision": "deny-once", "message": "not yet"})))
            .answer(decide("allow-always"))
            .answer(rule)
            .call("file-read", file("a.txt"))
            .call("file-read", file("a.txt"))
            .call("file-read", file("b.txt"))
            .run();
        report.results[0].assert_tool_error("Permission denied: not yet");
        assert_read(&report.results[1], "alpha\n");
        assert_read(&report.results[2], "beta\n");
        assert_eq!((report.forms.len(), home.read(RULES)), (3, read_rule(&home)), "{client:?}");

        let report = client
            .stdio(&home, &detached(&home, "mcp-ask-user", &["--stdio", "--ask", "mcp"]))
            .answer(accept(json!({"choice": "Tea"})))
            .call("ask-user", json!({"question": "Drink?", "options": [{"label": "Tea"}, {"label": "Milk"}]}))
            .run();
        assert_eq!(report.results[0].object()["answer"], "Tea", "{client:?}");
    }
}

#[test]
fn our_forms_fit_the_schema_of_each_revision() {
    need_clients!();
    for revision in WITH_FORMS {
        let home = home();
        let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), revision);
        let answers = [decide("deny-always"), decide("back"), decide("allow-always"), save(&home)];
        converse(&mut fs, "file-read", file("a.txt"), &answers).0.assert_ok();
        fs.assert_matches_schema();
    }
}

#[test]
fn always_leads_to_the_rule_form_and_back_keeps_the_reason() {
    for revision in WITH_FORMS {
        let home = home();
        let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), revision);
        let deny = accept(json!({"decision": "deny-always", "message": "why"}));
        let answers = [deny, decide("back"), decide("allow-always"), save(&home)];
        let (reply, forms) = converse(&mut fs, "file-read", file("a.txt"), &answers);
        assert_read(&reply, "alpha\n");
        assert_eq!(home.read(RULES), read_rule(&home));
        let stages: Vec<_> = forms.iter().map(|form| &form["_meta"]["anyevent-mcp/permission"]["stage"]).collect();
        assert_eq!(stages, ["choice", "rule", "choice", "rule"]);
        let field = |form: usize, name: &str| &forms[form]["requestedSchema"]["properties"][name];
        assert_eq!(field(0, "decision")["default"], "deny-once");
        assert_eq!(field(1, "path")["default"], home.absolute("project/a.txt"));
        assert_eq!(field(2, "message")["default"], "why");
        assert_eq!(field(3, "dim_host")["enumNames"], json!(["this host", "all hosts"]));
        assert_eq!(field(3, "sandbox_grants")["type"], if revision == Revision::V2025_06 { "string" } else { "array" });
        assert!(forms.iter().all(|form| form["requestedSchema"]["required"] == json!(["decision"])));
    }
}

#[test]
fn only_an_explicit_offered_decision_allows() {
    for revision in WITH_FORMS {
        let home = home();
        let script = Script::new(&home);
        let mut command = fs_command(&home, &["--ask", "auto"]);
        let mut fs = open_with_forms(command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", home.path("helper")), revision);
        let rule_with = |key: &str, value: Value| {
            let mut answer = save(&home);
            answer["content"][key] = value;
            vec![decide("allow-always"), answer]
        };
        for (answers, cause) in [
            (vec![accept(json!({}))], "decision is required"),
            (vec![json!({"action": "accept"})], "decision is required"),
            (vec![decide("yes")], "decision must be one of the offered choices"),
            (vec![json!({"action": "approve"})], "none of accept, decline and cancel"),
            (vec![json!({"action": "decline"})], "--ask helper"),
            (vec![decide("allow-always"), json!({"action": "cancel"})], "dismissed"),
            (rule_with("dim_workdir", json!("^/")), "Workdir scope must be one of the offered choices"),
            (rule_with("dim_host", Value::Null), "Host scope is required"),
            (rule_with("sandbox_grants", json!("everything")), "Sandbox grants must be"),
            (rule_with("lifetime", json!("1")), "Rule lifetime must be"),
            (rule_with("decision", json!("allow-once")), "decision must be one of"),
            ([decide("allow-always"), decide("back")].into_iter().cycle().take(32).collect(), "in 32 forms"),
        ] {
            let (reply, _) = converse(&mut fs, "file-read", file("a.txt"), &answers);
            reply.assert_tool_error("Permission denied").assert_tool_error(cause);
        }
        assert!(!home.exists(RULES) && script.runs().is_empty() && pending(&home).is_empty());
    }
}

#[test]
fn a_form_whose_answer_is_missing_comes_again() {
    let home = home();
    let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), Revision::V2026_07);
    let mut params = json!({"name": "file-read", "arguments": file("a.txt"), "inputResponses": {"other": {}}});
    for _ in 0..2 {
        let asked = fs.request("tools/call", params.clone());
        assert!(asked.result()["inputRequests"]["permission"].is_object(), "{asked:?}");
        params["requestState"] = asked.result()["requestState"].clone();
    }
    params["inputResponses"] = json!({"permission": decide("allow-once")});
    assert_read(&fs.request("tools/call", params), "alpha\n");
}

#[test]
fn a_continuation_works_once_and_only_for_its_call() {
    let home = home();
    let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), Revision::V2026_07);
    let state = |fs: &mut Session| fs.call("file-read", file("a.txt")).result()["requestState"].clone();
    let retry = |fs: &mut Session, path: &str, state: &Value| {
        let responses = json!({"permission": decide("allow-once")});
        fs.request(
            "tools/call",
            json!({"name": "file-read", "arguments": file(path), "requestState": state, "inputResponses": responses}),
        )
    };
    let invalid = "Invalid or expired permission continuation";
    let first = state(&mut fs);
    assert_eq!(first.as_str().unwrap().strip_prefix("ae-mcp-permission:").unwrap().len(), 64);
    assert_read(&retry(&mut fs, "a.txt", &first), "alpha\n");
    retry(&mut fs, "a.txt", &first).assert_tool_error(invalid);
    retry(&mut fs, "a.txt", &json!(format!("ae-mcp-permission:{}", "0".repeat(64)))).assert_tool_error(invalid);
    let second = state(&mut fs);
    retry(&mut fs, "b.txt", &second).assert_tool_error(invalid);
    retry(&mut fs, "a.txt", &second).assert_tool_error(invalid);
    assert_eq!(
        retry(&mut fs, "a.txt", &Value::Null).result()["resultType"],
        "input_required",
        "an answer needs a state"
    );
}

#[test]
fn the_client_sees_the_new_text_of_a_write_but_never_the_old() {
    for revision in WITH_FORMS {
        let home = home();
        let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), revision);
        let write = json!({"path": "a.txt", "text": "om\u{202E}ega\n", "reason": "fine\nTool: stat\x1b[2J"});
        let (_, forms) = converse(&mut fs, "file-write", write, &[decide("deny-once")]);
        let message = forms[0]["message"].as_str().unwrap();
        assert_contains(message, r"om\u{202E}ega");
        assert_contains(message, "Reason: fine\n    Tool: stat\\u{1B}[2J");
        assert_lacks(&fs.transcript.concat(), "alpha");
    }
}

#[test]
fn a_client_without_working_forms_gets_the_helper_or_a_pending_id() {
    let home = home();
    let mut script = Script::new(&home);
    let denied = script.serve(fs_command(&home, &["--ask", "mcp"])).call("file-read", file("b.txt"));
    id_in(denied.assert_tool_error("MCP form elicitation is unavailable"));

    let mut command = fs_command(&home, &["--ask", "auto"]);
    command.env("PERL_ANYEVENT_MCP_PERMISSION_HELPER", home.path("helper"));
    let mut fs = open_with_forms(&mut command, Revision::V2025_11);
    let call = fs.begin_call("file-read", file("a.txt"));
    let form = fs.message("elicitation/create");
    fs.send(&json!({"jsonrpc": "2.0", "id": form["id"], "error": {"code": -32601, "message": "Method not found"}}));
    script.next().allow_once();
    assert_read(&fs.reply(call), "alpha\n");
    assert_eq!(script.runs().len(), 1);
}

#[test]
fn what_a_broker_could_not_ask_is_left_pending() {
    for revision in WITH_FORMS {
        let home = home();
        let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), revision);
        let unasked = json!({"action": "cancel", "_meta": {"anyevent-mcp/unasked": true}});
        let id = id_in(&converse(&mut fs, "file-read", file("a.txt"), &[unasked]).0);
        owner(&home, &["approve", &id, "--yes"]).assert_success();
        assert_read(&fs.call("file-read", file("a.txt")), "alpha\n");
    }
}

#[test]
fn parallel_calls_share_one_form_and_time_in_it_does_not_count() {
    let home = home();
    let mut command = fs_command(&home, &["--ask", "mcp", "--set", "call_wait=1"]);
    let mut fs = open_with_forms(&mut command, Revision::V2025_11);
    let calls = [(); 5].map(|()| fs.begin_call("file-read", file("a.txt")));
    let form = fs.message("elicitation/create");
    let mut clock = open(&mut fs_command(&home, &["--ask", "queue", "--set", "call_wait=1"]));
    clock.call("list", json!({})).assert_tool_error("within 1 s");
    fs.respond(&form, decide("allow-always"));
    let form = fs.message("elicitation/create");
    fs.respond(&form, save(&home));
    calls.into_iter().for_each(|call| assert_read(&fs.reply(call), "alpha\n"));
    assert_eq!((fs.remaining_messages(), home.read(RULES)), (Vec::new(), read_rule(&home)));
}

#[test]
fn an_answer_to_the_form_of_a_cancelled_call_runs_nothing() {
    let home = home();
    let mut fs = open_with_forms(&mut fs_command(&home, &["--ask", "mcp"]), Revision::V2025_11);
    let call = fs.begin_call("file-write", json!({"path": "a.txt", "text": "late"}));
    let form = fs.message("elicitation/create");
    fs.cancel(call);
    assert_eq!(fs.message("notifications/cancelled")["params"]["requestId"], form["id"]);
    fs.respond(&form, decide("allow-once"));
    assert_eq!(fs.remaining_messages(), Vec::<Value>::new());
    assert_eq!((home.read("project/a.txt"), pending(&home).len()), ("alpha\n".into(), 0));
}
