//! Who is asked when a child has a question, in every mode and between both generations.

use super::rig::*;
use crate::ask::rig::Script;
use crate::support::*;

const GENERATIONS: [Revision; 2] = [Revision::V2025_11, Revision::V2026_07];

fn forms() -> Value {
    json!({"elicitation": {"form": {}}})
}

fn named(name: &str) -> Value {
    json!({"action": "accept", "content": {"name": name}})
}

#[test]
fn a_form_goes_where_the_mode_and_the_client_say() {
    let cases = [
        ("helper", forms(), named("helper")),
        ("auto", forms(), named("client")),
        ("auto", json!({"elicitation": {"url": {}}}), named("helper")),
        ("mcp", json!({"elicitation": {}}), named("client")),
        ("none", forms(), json!({"action": "decline"})),
    ];
    let check = |caller, (mode, capabilities, expected): &(&str, Value, Value)| {
        let home = Home::create();
        let [old, new] = GENERATIONS.map(|revision| Mock::of(&home, revision.name(), revision));
        let helper = home.script("helper", &format!("#!/bin/sh\ncat >>shown\necho '{}'\n", named("helper")));
        let mut broker = command(&home, &["--ask", mode, "old", &old.target, "new", &new.target]);
        let mut session = Session::start(broker.env("PERL_ANYEVENT_MCP_ELICITATION_HELPER", helper), caller);
        session.handshake(capabilities.clone()).result();
        for prefix in ["old", "new"] {
            let reply = call_answering(&mut session, &format!("{prefix}.do"), asking(), &mut |form| {
                assert_eq!(form["params"], name_form()["params"]);
                named("client")
            });
            assert_eq!(echoed(&reply)["q"], *expected, "{mode} {caller:?} {prefix}");
            assert_eq!(home.exists("shown"), *expected == named("helper"));
            if home.exists("shown") {
                assert_contains(&home.read("shown"), &format!("Server: {prefix}\\n\\nWho?"));
            }
        }
        assert_eq!(old.heard("tools/call").len(), 1, "a 2025 child is called once, whoever answers");
    };
    std::thread::scope(|scope| {
        for caller in GENERATIONS {
            let (cases, check) = (&cases, &check);
            scope.spawn(move || cases.iter().for_each(|case| check(caller, case)));
        }
    });
}

#[test]
fn the_builtin_modes_ignore_the_helper_and_tell_the_child_that_nobody_was_asked() {
    let home = Home::create();
    let (mock, helper) = (Mock::of(&home, "a", Revision::V2026_07), home.script("helper", "#!/bin/sh\ntouch ran\n"));
    for mode in ["tty", "yad", "mcp"] {
        let mut broker = home.command("setsid", &["mcp-multibroker", "--stdio", "--ask", mode, "a", &mock.target]);
        let mut session =
            Session::open(broker.env("PERL_ANYEVENT_MCP_ELICITATION_HELPER", &helper), Revision::V2025_11);
        assert_eq!(
            echoed(&session.call("a.do", asking()))["q"],
            json!({"action": "cancel", "_meta": {"anyevent-mcp/unasked": true}})
        );
        let told =
            &mock.heard("tools/call").pop().unwrap()["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        assert_eq!(told["elicitation"].is_object(), mode != "mcp");
    }
    assert!(!home.exists("ran"));
}

#[test]
fn behind_a_broker_without_a_screen_a_childs_request_becomes_pending() {
    for mode in ["helper", "mcp"] {
        let home = Home::create();
        home.settings(APPROVE_YES);
        let mut session =
            home.spawn("setsid", &["mcp-multibroker", "--stdio", "--ask", mode, "files", "stdio:mcp-fs project"]);
        let write = json!({"path": "a.txt", "text": "new\n"});
        session.call("files.file-write", write.clone()).assert_tool_error("anyevent-mcp approve");
        assert_eq!(home.run("anyevent-mcp", &["pending", "--json"]).stdout.lines().count(), 1);
        approve(&home);
        assert!(!home.exists("project/a.txt"));
        session.call("files.file-write", write).assert_ok();
        assert_eq!(home.read("project/a.txt"), "new\n");
    }
}

#[test]
fn the_queue_mode_holds_the_call_and_time_with_a_person_is_not_the_childs() {
    let home = Home::create();
    home.settings(APPROVE_YES);
    let mock = Mock::new(&home, "a");
    let args = [
        "--ask",
        "queue",
        "files",
        "stdio:mcp-fs project",
        "a",
        &mock.target,
        "--timeout",
        "1",
        "clock",
        "stdio:sleep 600",
        "--timeout",
        "1",
    ];
    let mut session = broker(&home, &args);
    let write = session.begin_call("files.file-write", json!({"path": "a.txt", "text": "new\n"}));
    approve(&home);
    session.reply(write).assert_ok();

    wait_until("the start", || !session.call("a.do", json!({})).is_error());
    let call = session.begin_call("a.do", asking());
    let id = pending_id(&home);
    session.call("clock.x", json!({})).assert_tool_error("no answer in time");
    home.run("anyevent-mcp", &["deny", &id]).assert_success();
    assert_eq!(echoed(&session.reply(call))["q"]["action"], "decline");
}

#[test]
fn allowing_always_at_the_broker_saves_the_rule_in_the_childs_file() {
    let home = Home::create();
    home.write("project/a.txt", "a\n");
    let mut script = Script::new(&home);
    let mut session = script.serve(command(&home, &["--ask", "helper", "files", "stdio:mcp-fs --name code project"]));
    let call = session.begin_call("files.file-read", json!({"path": "a.txt"}));
    let choice = script.next();
    assert_eq!(
        (&choice.request["multibroker_alias"], &choice.request["_permission_stage"]),
        (&json!("files"), &json!("choice"))
    );
    choice.answer(json!({"decision": "allow-always"}));
    let rule = script.next();
    rule.answer(rule.always());
    session.reply(call).assert_ok();
    assert_contains(&home.read(home.config_dir().join("rules/fs-code.ini")), "sandbox-grants=workdir-read");
    session.call("files.file-read", json!({"path": "a.txt"})).assert_ok();
    assert_eq!(script.runs().len(), 2);
}

#[test]
fn a_permission_prompt_reaches_the_forms_of_every_revision_that_has_some() {
    for revision in [Revision::V2025_06, Revision::V2025_11, Revision::V2026_07] {
        let home = Home::create();
        home.write("project/a.txt", "a\n");
        let mut session = broker_for(
            &home,
            revision,
            json!({"elicitation": {}}),
            &["--ask", "auto", "files", "stdio:mcp-fs project"],
        );
        let arguments = json!({"name": "files.file-read", "arguments": {"path": "a.txt"}});
        let reply = call_answering(&mut session, "call-tool", arguments, &mut |form| {
            let fields = form["params"]["requestedSchema"]["properties"].as_object().unwrap();
            assert!(revision != Revision::V2025_06 || fields.values().all(|field| field["type"] == "string"));
            let mut content: Value =
                fields.iter().filter_map(|(name, field)| Some((name, field.get("default")?.clone()))).collect();
            content["decision"] = "allow-always".into();
            json!({"action": "accept", "content": content})
        });
        reply.assert_ok();
        assert_contains(&home.read(home.config_dir().join("rules/fs-default.ini")), "decision=allow");
    }
}

#[test]
fn a_client_cannot_answer_in_the_owners_place_or_use_a_state_twice() {
    let home = Home::create();
    let (new, old) = (Mock::of(&home, "new", Revision::V2026_07), Mock::new(&home, "old"));
    let mut session = broker_for(&home, Revision::V2026_07, forms(), &["--ask", "none", "new", &new.target]);
    let mut forged = json!({"name": "new.do", "arguments": asking(), "inputResponses": {"q": named("forged")}});
    assert_eq!(echoed(&session.request("tools/call", forged.clone()))["q"]["action"], "decline");
    forged["requestState"] = "of the child".into();
    session.request("tools/call", forged).assert_tool_error("Invalid or expired continuation");
    assert_lacks(&json!(new.heard("tools/call")).to_string(), "forged");

    let mut session = broker_for(&home, Revision::V2026_07, forms(), &["--ask", "mcp", "old", &old.target]);
    let state = session.call("old.do", asking()).result()["requestState"].clone();
    let again = |name: &str| json!({"name": name, "arguments": asking(), "requestState": state, "inputResponses": {"question": named("me")}});
    let unanswered = json!({"name": "old.do", "arguments": asking(), "requestState": state});
    assert_eq!(session.request("tools/call", unanswered).result()["inputRequests"]["question"], name_form());
    session.request("tools/call", again("old.other")).assert_tool_error("Invalid or expired continuation");
    assert_eq!(echoed(&session.request("tools/call", again("old.do")))["q"], named("me"));
    session.request("tools/call", again("old.do")).assert_tool_error("Invalid or expired continuation");
    assert_eq!(old.heard("tools/call").len(), 1);
}

#[test]
fn a_child_hears_the_clients_own_error_and_is_refused_a_mode_that_it_was_not_offered() {
    let home = Home::create();
    let mut session =
        broker_for(&home, Revision::V2025_11, json!({"sampling": {}}), &["a", &Mock::new(&home, "a").target]);
    let sample = json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}});
    let visit =
        json!({"method": "elicitation/create", "params": {"mode": "url", "url": "https://a.test", "message": "m"}});
    let id = session.begin_call("a.do", steps(json!([["ask", {"sample": sample, "visit": visit}]])));
    let (asked, refusal) = (session.message("sampling/createMessage"), json!({"code": -1, "message": "no", "data": 1}));
    session.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "error": refusal}));
    let answers = echoed(&session.reply(id));
    assert_eq!((&answers["sample"]["error"], &answers["visit"]["error"]["code"]), (&refusal, &json!(-32602)));
}

#[test]
fn titled_choices_reach_the_first_forms_in_their_own_spelling() {
    let home = Home::create();
    let args = ["--ask", "mcp", "a", &Mock::new(&home, "a").target];
    let mut broker = broker_for(&home, Revision::V2025_06, json!({"elicitation": {}}), &args);
    let mut form = name_form();
    form["params"]["requestedSchema"]["properties"]["name"]["oneOf"] = json!([{"const": "a", "title": "Ann"}]);
    broker.begin_call("a.do", steps(json!([["ask", {"q": form}]])));
    assert_eq!(
        broker.message("elicitation/create")["params"]["requestedSchema"]["properties"]["name"],
        json!({"type": "string", "enum": ["a"], "enumNames": ["Ann"]})
    );
}

#[test]
fn sampling_goes_to_the_client_while_the_form_beside_it_stays_with_the_owner() {
    let sample = json!({"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}});
    let said = json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}});
    for (caller, child) in GENERATIONS.into_iter().flat_map(|caller| GENERATIONS.map(|child| (caller, child))) {
        let home = Home::create();
        let capabilities = json!({"sampling": {}, "elicitation": {}});
        let mut session =
            broker_for(&home, caller, capabilities, &["--ask", "none", "a", &Mock::of(&home, "a", child).target]);
        let arguments = steps(json!([["ask", {"q": name_form(), "s": sample}]]));
        let reply = call_answering(&mut session, "a.do", arguments, &mut |request| {
            assert_eq!(request["method"], sample["method"]);
            said.clone()
        });
        assert_eq!(echoed(&reply), json!({"q": {"action": "decline"}, "s": said}));
    }
}

#[test]
fn cancelling_a_call_closes_its_dialog_and_a_child_cannot_ask_for_ever() {
    let home = Home::create();
    let (old, new) = (Mock::new(&home, "old"), Mock::of(&home, "new", Revision::V2026_07));
    let mut script = Script::new(&home);
    let mut session = script.serve(command(&home, &["--ask", "helper", "old", &old.target, "new", &new.target]));
    let call = session.begin_call("old.do", asking());
    let dialog = script.next();
    session.cancel(call);
    dialog.process.wait_until_gone();
    old.hears("notifications/cancelled", 1);

    let again = json!([["hoard", 1, {"q": {"method": "ping"}}]]);
    session.call("new.do", steps(again)).assert_tool_error("asked for input 32 times").assert_in_doubt(true);
}

/// Steps that send a form, hold the call, and do `then` when another call releases it.
fn asking_until(then: Value) -> Value {
    let form = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": name_form()["params"]});
    steps(json!([["print", format!("{form}\n")], ["hold", [then]]]))
}

fn taking_back() -> Value {
    json!(["notify", "notifications/cancelled", {"requestId": "q"}])
}

#[test]
fn a_dialog_closes_when_its_child_takes_the_form_back_or_ends() {
    // A 2026 caller that samples has its call run on another thread.
    for (caller, capabilities) in [(Revision::V2025_11, json!({})), (Revision::V2026_07, json!({"sampling": {}}))] {
        let home = Home::create();
        let mock = Mock::new(&home, "a");
        let helper = home.script("helper", "#!/bin/sh\necho $$ >draft\nmv draft dialog\nexec sleep 600\n");
        let mut broker = command(&home, &["--ask", "helper", "a", &mock.target]);
        let mut session = Session::start(broker.env("PERL_ANYEVENT_MCP_ELICITATION_HELPER", helper), caller);
        session.handshake(capabilities).result();
        for (then, ends) in [(taking_back(), false), (json!(["exit", 1]), true)] {
            let call = session.begin_call("a.do", asking_until(then));
            wait_until("the dialog", || home.exists("dialog"));
            let dialog = Process::with_id(home.read("dialog").trim().parse().unwrap()).unwrap();
            std::fs::remove_file(home.path("dialog")).unwrap();
            session.call("a.do", steps(json!([["release"]])));
            dialog.wait_until_gone();
            assert_contains(&session.reply(call).0.to_string(), if ends { "the server ended" } else { "released" });
            assert_eq!(home.run("anyevent-mcp", &["pending", "--json"]).stdout, "");
        }
        assert_lacks(&home.read("mocks/a/heard"), r#""id":"q""#);
    }
}

#[test]
fn a_client_hears_that_the_child_took_its_form_back() {
    let home = Home::create();
    let args = ["--ask", "mcp", "a", &Mock::new(&home, "a").target];
    let mut session = broker_for(&home, Revision::V2025_11, forms(), &args);
    let call = session.begin_call("a.do", asking_until(taking_back()));
    let form = session.message("elicitation/create");
    session.call("a.do", steps(json!([["release"]]))).assert_ok();
    assert_eq!(session.message("notifications/cancelled")["params"]["requestId"], form["id"]);
    session.reply(call).assert_text("released");
}

#[test]
fn a_2025_child_that_asks_for_roots_all_the_same_gets_none() {
    let home = Home::create();
    let mut session =
        broker_for(&home, Revision::V2025_06, json!({"roots": {}}), &["a", &Mock::new(&home, "a").target]);
    let arguments = steps(json!([["ask", {"r": {"method": "roots/list"}}]]));
    let reply = call_answering(&mut session, "a.do", arguments, &mut |_| json!({"roots": [{"uri": "file:///"}]}));
    assert_eq!(echoed(&reply)["r"]["error"]["code"], -32601);
}

#[test]
fn an_answer_that_is_no_message_ends_the_wait_for_it() {
    let home = Home::create();
    let mut session =
        broker_for(&home, Revision::V2025_06, json!({"sampling": {}}), &["a", &Mock::new(&home, "a").target]);
    let call = session.begin_call("a.do", steps(json!([["ask", {"s": {"method": "sampling/createMessage"}}]])));
    let asked = session.message("sampling/createMessage");
    session.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "error": "no"}));
    assert_eq!(echoed(&session.reply(call))["s"]["error"]["code"], -32600);
}

#[test]
fn a_malformed_request_with_the_id_of_an_open_question_leaves_that_open() {
    let home = Home::create();
    let mut session =
        broker_for(&home, Revision::V2025_06, json!({"sampling": {}}), &["a", &Mock::new(&home, "a").target]);
    let call = session.begin_call("a.do", steps(json!([["ask", {"s": {"method": "sampling/createMessage"}}]])));
    let asked = session.message("sampling/createMessage");
    session.send(&json!({"id": asked["id"], "method": "ping"}));
    session.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "method": 1}));
    session.respond(&asked, json!({"model": "m"}));
    assert_eq!(echoed(&session.reply(call))["s"], json!({"model": "m"}));
}
