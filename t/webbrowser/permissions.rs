//! Actions, scopes and prompts.

use anyevent_mcp::ask::permission::{Prompt, Ruling, Stage};

use super::rig::*;
use crate::ask::rig::{Asked, Script};
use crate::support::*;

const RULES: &str = ".config/anyevent-mcp/rules/webbrowser-default.ini";

fn asking(home: &Home, script: &Script) -> Server {
    Server::of(script.serve(command(home, &["--ask", "helper"])))
}

fn labels(asked: &Asked, dimension: &str) -> Vec<Value> {
    asked.request["dimensions"][dimension]["choices"].as_array().unwrap().iter().map(|it| it["label"].clone()).collect()
}

/// Reads a page that has one button, number 1.
fn read(server: &mut Server, tab: &mut Tab) {
    let call = server.begin_call("read-page", json!({"target": "t"}));
    tab.answer("read_page", json!({"text": "[1]Pay", "outline": [{"number": 1, "role": "button", "name": "Pay"}]}));
    server.reply(call).assert_ok();
}

#[test]
fn the_rules_in_the_manual_allow_ordinary_work_on_one_site_and_no_javascript() {
    need_server!();
    let home = Home::create();
    home.rules("webbrowser-default", &Example::at("mcp-webbrowser.md#permissions"));
    let mut server = Server::start(&home, &[]);
    let mut tab = server.tab_at("t", 3, "one", "https://wiki.example.com/start");
    let mut other = server.tab_at("u", 3, "one", "https://wiki.example.com.evil.example/");
    assert_eq!(server.tabs().len(), 2);
    read(&mut server, &mut tab);
    let call = server.begin_call("click", json!({"target": "t", "element": 1}));
    let id = tab.proceed("click");
    tab.send(json!(["reply", id, true, null]));
    assert_eq!(server.reply(call).object()["navigation"], "none");
    for (tool, arguments) in [
        ("execute", json!({"target": "t", "code": "1"})),
        ("add-element", json!({"target": "t", "tag": "script"})),
        ("call-tab-operation", json!({"target": "t", "operation": "get-html"})),
        ("read-page", json!({"target": "u"})),
    ] {
        server.call(tool, arguments).assert_tool_error("Permission denied");
    }
    tab.settle();
    other.settle();
    let clicked =
        home.audit().into_iter().find(|record| record["tool"] == "click" && record["outcome"] == "ok").unwrap();
    assert_contains(&clicked.to_string(), "tab t at https://wiki.example.com");
}

#[test]
fn always_allowing_the_list_of_tabs_opens_no_page() {
    need_server!();
    let home = Home::create();
    let mut script = Script::new(&home);
    let mut server = asking(&home, &script);
    let (_tab, call) = (server.tab(3), server.begin_call("tabs", json!({})));
    let asked = script.next();
    asked.answer(asked.always());
    server.reply(call).assert_ok();
    assert_eq!(server.tabs().len(), 1);
    server.begin_call("read-page", json!({"target": "t"}));
    assert_eq!(script.next().request["tool"], "read-page");
}

#[test]
fn a_prompt_for_code_offers_tab_code_and_origin_and_its_rule_ends_with_the_tab() {
    need_server!();
    let home = Home::create();
    let others = "# mine\n[rule]\ndecision=deny\naction=exec\nmatch.tab=\"tt\"\n";
    home.rules("webbrowser-default", others);
    let mut script = Script::new(&home);
    let mut server = asking(&home, &script);
    let arguments = json!({"target": "t", "code": "secret(\"a\") ;\n"});
    let (mut tab, call) = (server.tab(0), server.begin_call("execute", arguments.clone()));
    let asked = script.next();
    let values = ["tab", "code", "origin"].map(|name| asked.request["dimensions"][name]["value"].clone());
    assert_eq!(values, [r#""t""#, r#"execute:"secret(\"a\") ;\n""#, "https://page.example"]);
    assert_eq!(labels(&asked, "tab"), ["this tab", "any tab"]);
    assert_eq!(labels(&asked, "code"), ["this exact code", "any code"]);
    assert_eq!(labels(&asked, "origin"), ["this origin", "any origin"]);
    assert_lacks(&server.stderr(), "secret");
    asked.answer(asked.always());
    tab.answer("execute", json!(1));
    server.reply(call).assert_ok();
    let call = server.begin_call("execute", arguments);
    tab.answer("execute", json!(2));
    server.reply(call).assert_ok();
    tab.send(json!(["quit"]));
    tab.closed();
    assert_eq!(home.read(RULES).trim_end(), others.trim_end());
}

#[test]
fn a_prompt_leads_with_what_will_run_or_be_typed_and_has_no_empty_row() {
    need_server!();
    let home = Home::create();
    let mut script = Script::new(&home);
    let mut server = asking(&home, &script);
    let mut tab = server.tab(3);
    let call = server.begin_call("read-page", json!({"target": "t"}));
    script.next().allow_once();
    tab.answer("read_page", json!({"text": "[1]", "outline": [{"number": 1, "role": "textbox", "name": "To"}]}));
    server.reply(call).assert_ok();
    let mut screens = |tool, arguments| {
        let (call, asked) = (server.begin_call(tool, arguments), script.next());
        asked.answer(json!({"decision": "deny-once"}));
        server.reply(call).assert_tool_error("denied");
        let prompt = Prompt::parse(&asked.request).unwrap();
        [None, Some(Ruling::AllowAlways)].map(|always| prompt.screen(&Stage { always, ..Stage::default() }))
    };
    for (tool, arguments) in [
        ("execute", json!({"target": "t", "code": "marked()"})),
        ("add-element", json!({"target": "t", "tag": "marked"})),
        ("call-tab-operation", json!({"target": "t", "operation": "a", "arguments": {"b": "marked"}})),
        ("fill", json!({"target": "t", "element": 1, "text": "marked"})),
    ] {
        let [choice, rule] = screens(tool, arguments);
        assert_contains(&choice.details[0].1, "marked");
        // The rule tests the code, so it does not allow any other.
        assert_lacks(&rule.note.unwrap(), "code");
    }
    screens("tabs", json!({})).iter().for_each(|screen| assert_lacks(&screen.summary(), "Tab:"));
}

#[test]
fn a_rule_for_any_code_covers_no_element_operation_or_other_origin() {
    need_server!();
    let home = Home::create();
    let rule = "[rule]\ndecision=allow\naction=exec\nsandbox-grants=\nmatch.tab=\"t\"\nmatch.code=^execute:\n";
    home.rules("webbrowser-default", &format!("{rule}match.origin=HTTPS://Page.example:443/\n"));
    let mut server = Server::start(&home, &[]);
    let (mut tab, call) = (server.tab(2), server.begin_call("execute", json!({"target": "t", "code": "1"})));
    tab.answer("execute", json!(1));
    server.reply(call).assert_ok();
    server.call("add-element", json!({"target": "t", "tag": "p"})).assert_tool_error("Permission denied");
    server.call("call-tab-operation", json!({"target": "t", "operation": "a"})).assert_tool_error("Permission denied");
    let mut moved = server.tab_at("t", 2, "two", "https://bank.example/");
    moved.send(json!(["allowed"]));
    moved.settle();
    server.call("execute", json!({"target": "t", "code": "1"})).assert_tool_error("Permission denied");
}

#[test]
fn rules_that_name_a_subject_hold_and_end_with_their_tab() {
    need_server!();
    let home = Home::create();
    let deny = "[rule]\ndecision=deny\naction=exec\nmatch.subject=execute:\"t\":\"bad\"\n";
    let allow = "[rule]\ndecision=allow\naction=exec\nsandbox-grants=\nmatch.subject=^execute\\:\\\"t\\\"\\:\n";
    home.rules("webbrowser-default", &[deny, allow].concat());
    let mut server = Server::start(&home, &[]);
    let mut tab = server.tab(0);
    server.call("execute", json!({"target": "t", "code": "bad"})).assert_tool_error("denied by rule");
    let call = server.begin_call("execute", json!({"target": "t", "code": "good"}));
    tab.answer("execute", json!(1));
    server.reply(call).assert_ok();
    tab.send(json!(["quit"]));
    tab.closed();
    assert_eq!(home.read(RULES), "");
}

#[test]
fn an_origin_that_no_tab_could_have_is_an_error() {
    need_server!();
    let home = Home::create();
    let mut server = Server::start(&home, &[]);
    for (origin, why) in [("bank.example", "such as https://HOST"), ("https://bank.example/login", "has no path")] {
        home.rules("webbrowser-default", &format!("[rule]\ndecision=deny\naction=^\nmatch.origin={origin}\n"));
        server.call("tabs", json!({})).assert_tool_error(why);
    }
}

#[test]
fn a_prompt_names_the_control_and_its_answer_holds_for_that_document_only() {
    need_server!();
    let home = Home::create();
    home.rules("webbrowser-default", "[rule]\ndecision=allow\naction=read\nsandbox-grants=\n");
    let mut script = Script::new(&home);
    let mut server = asking(&home, &script);
    let (mut tab, click) = (server.tab(3), json!({"target": "t", "element": 1}));
    server.call("click", click.clone()).assert_tool_error("call read-page");
    read(&mut server, &mut tab);
    let call = server.begin_call("click", click.clone());
    let asked = script.next();
    assert_eq!(
        (&asked.request["action"], &asked.request["reason"]),
        (&json!("interact"), &json!("Click the button \"Pay\""))
    );
    let mut next = server.tab_at("t", 3, "two", PAGE);
    asked.allow_once();
    server.reply(call).assert_tool_error("another document while permission was asked");
    server.call("click", click).assert_tool_error("call read-page");
    next.settle();
}
