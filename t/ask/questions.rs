//! mcp-ask-user and anyevent-mcp-form-elicitation, where no terminal or window is needed.

use super::elicitation::converse;
use super::rig::Script;
use super::*;
use crate::support::assert_contains;

fn server(home: &Home, options: &[&str]) -> Command {
    let mut command = detached(home, "mcp-ask-user", options);
    command.arg("--stdio");
    command
}

fn drink() -> Value {
    json!({"id": "q", "header": "Break", "question": "Drink?", "options": [{"label": "Tea", "description": "hot"}, {"label": "Milk"}]})
}

/// A form with one field of every type.
pub fn every_field() -> Value {
    let titled = json!([{"const": "r", "title": "^Red!"}, {"const": "g", "title": "Green"}]);
    let properties = json!({
        "name": {"type": "string", "maxLength": 9, "title": "Your <name>"},
        "mail": {"type": "string", "format": "email"},
        "day": {"type": "string", "format": "date"},
        "count": {"type": "integer", "minimum": 1, "default": 2},
        "share": {"type": "number"},
        "sure": {"type": "boolean"},
        "colour": {"type": "string", "oneOf": titled},
        "colours": {"type": "array", "items": {"anyOf": titled}},
        "notes": {"type": "string"},
    });
    json!({"message": "Tell \u{202E}me", "requestedSchema": {"type": "object", "properties": properties, "required": ["name"]}})
}

#[test]
fn each_outcome_of_a_question_has_its_result() {
    for revision in [Revision::V2025_11, Revision::V2026_07] {
        let home = home();
        let mut session = open_with_forms(&mut server(&home, &["--ask", "auto"]), revision);
        let mut ask = |answer: Value| converse(&mut session, "ask-user", drink(), &[answer]);
        let (reply, forms) = ask(accept(json!({"choice": "Tea", "free_text": ""})));
        assert_eq!(reply.object(), json!({"id": "q", "status": "answered", "answer": "Tea", "source": "choice"}));
        assert_eq!(forms[0]["message"], "Break\n\nDrink?\n\n• Tea: hot");
        assert_eq!(forms[0]["requestedSchema"]["properties"]["choice"]["enum"], json!(["Tea", "Milk"]));
        let typed = ask(accept(json!({"choice": "Tea", "free_text": "Water"}))).0.object();
        assert_eq!((&typed["answer"], &typed["source"]), (&json!("Water"), &json!("free_text")));
        assert_eq!(ask(json!({"action": "decline"})).0.object(), json!({"id": "q", "status": "declined"}));
        assert_eq!(ask(json!({"action": "cancel"})).0.object(), json!({"id": "q", "status": "cancelled"}));
        ask(accept(json!({}))).0.assert_tool_error("No answer");
        ask(accept(json!({"choice": "Rum"}))).0.assert_tool_error("one of the offered choices (Tea, Milk)");
        let (_, forms) = converse(&mut session, "ask-form", every_field(), &[json!({"action": "cancel"})]);
        assert_eq!(forms[0]["message"], r"Tell \u{202E}me");
        assert_eq!(forms[0]["requestedSchema"], every_field()["requestedSchema"]);
        let mut several = drink();
        several["multiple"] = true.into();
        let picked =
            converse(&mut session, "ask-user", several, &[accept(json!({"choice": ["Milk", "Tea"]}))]).0.object();
        assert_eq!((&picked["answer"], &picked["answers"]), (&json!("Tea, Milk"), &json!(["Tea", "Milk"])));
    }
}

#[test]
fn a_form_goes_out_unchanged_and_its_answer_is_checked() {
    let home = home();
    let mut script = Script::new(&home);
    let mut session = script.serve(server(&home, &[]));
    let mut ask = |answer: Value| {
        let call = session.begin_call("ask-form", every_field());
        let (asked, mut expected) = (script.next(), every_field());
        expected["mode"] = "form".into();
        assert_eq!(asked.request, expected);
        asked.answer(answer);
        session.reply(call)
    };
    let full = accept(json!({"name": "Ann", "day": "2028-02-29", "share": 0.5, "sure": false, "colours": ["g"]}));
    assert_eq!(ask(full.clone()).object(), full);
    assert_eq!(ask(json!({"action": "decline", "content": {"name": "x"}})).object(), json!({"action": "decline"}));
    ask(accept(json!({}))).assert_tool_error("Your <name> is required");
    ask(accept(json!({"name": "Ann", "mail": "ann"}))).assert_tool_error("mail must be an address");
    ask(accept(json!({"name": "Ann", "sure": "yes"}))).assert_tool_error("sure must be yes or no");
    ask(json!({"action": "accept", "content": []})).assert_tool_error("not an object");
}

#[test]
fn a_bad_question_is_refused_before_anyone_is_asked() {
    let home = home();
    let mut session = open(&mut server(&home, &[]));
    let twice = json!({"question": "?", "options": [{"label": "a"}, {"label": "a"}]});
    session.call("ask-user", twice).assert_tool_error("occurs twice");
    let many: Vec<_> = (0..13).map(|number| json!({"label": format!("n{number}")})).collect();
    session.call("ask-user", json!({"question": "?", "options": many})).assert_tool_error("at most 12");
    session.call("ask-user", json!({"question": "?", "timeout": 1})).assert_tool_error("timeout");
    let nested =
        json!({"message": "m", "requestedSchema": {"type": "object", "properties": {"a": {"type": "object"}}}});
    session.call("ask-form", nested).assert_tool_error("field a: ");
    assert!(pending(&home).is_empty());
}

#[test]
fn a_question_waits_in_the_queue_for_the_identical_call() {
    let home = home();
    let mut session = open(&mut server(&home, &[]));
    let id = id_in(session.call("ask-user", drink()).assert_tool_error("nobody could be asked"));
    assert_contains(&owner(&home, &["pending"]).stdout, "Drink?");
    owner(&home, &["approve", &id, "--yes"]).assert_failure("is a question");
    owner(&home, &["answer", &id, "choice=Rum", "--yes"]).assert_failure("offered choices");
    owner(&home, &["answer", &id, "choise=Tea", "--yes"]).assert_failure("did you mean choice?");
    owner(&home, &["answer", &id, "milk"]).assert_failure("no terminal");
    owner(&home, &["answer", &id, "milk", "--yes"]).assert_success();
    owner(&home, &["answer", &id, "tea", "--yes"]).assert_failure("has its answer already");
    assert_eq!(session.call("ask-user", drink()).object()["answer"], "Milk");
    owner(&home, &["deny", &id_in(&session.call("ask-user", drink()))]).assert_success();
    assert_eq!(session.call("ask-user", drink()).object()["status"], "declined");

    let mut held = open(&mut server(&home, &["--ask", "queue"]));
    let call = held.begin_call("ask-form", every_field());
    owner(&home, &["answer", &the_pending_id(&home), "name=a=b", "sure=no", "colours=1,2", "--yes"]).assert_success();
    assert_eq!(
        held.reply(call).object(),
        accept(json!({"name": "a=b", "count": 2, "sure": false, "colours": ["r", "g"]}))
    );
}

#[test]
fn the_mode_none_declines_and_the_mode_mcp_needs_forms() {
    let home = home();
    assert_eq!(open(&mut server(&home, &["--ask", "none"])).call("ask-user", drink()).object()["status"], "declined");
    let mut session = Session::start(&mut server(&home, &["--ask", "mcp"]), Revision::V2026_07);
    session.handshake(json!({"elicitation": {"url": {}}}));
    session.call("ask-user", drink()).assert_tool_error("elicitation is unavailable");
}

#[test]
fn the_form_program_prints_nothing_unless_someone_answered() {
    let home = home();
    let mut in_a_browser = every_field();
    in_a_browser["mode"] = "url".into();
    for (input, cause) in
        [(every_field().to_string(), "cannot ask"), (in_a_browser.to_string(), "mode"), ("{".into(), "JSON")]
    {
        let finished = detached(&home, "anyevent-mcp-form-elicitation", &[]).run_with_input(input);
        assert_eq!(finished.assert_failure(cause).stdout, "");
    }
}

#[test]
fn a_client_whose_revision_has_no_multiple_choice_is_not_sent_one() {
    let home = home();
    let mut session = open_with_forms(&mut server(&home, &["--ask", "mcp"]), Revision::V2025_06);
    id_in(session.call("ask-form", every_field()).assert_tool_error("have no multiple choice"));
}
