//! Tools that need something from the client: by a request under 2025, by `input_required` under 2026.

use std::time::Duration;

use anyevent_mcp::bail;
use anyevent_mcp::error::{Context, Result};
use anyevent_mcp::protocol::{Output, RpcError, code};
use anyevent_mcp::server::{Call, Hints, Run, Tools, tool};
use anyevent_mcp::sys::random;
use anyevent_mcp::text::hex;
use hmac::{Hmac, Mac};
use serde_json::{Map, Value, json};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::{Fixture, plain_tools};

const PATIENCE: Duration = Duration::from_secs(60);

plain_tools! {
    /// Ask for a name.
    "test_input_required_result_elicitation" => Name |fixture, call| greet(fixture, call);
    /// Ask for a name, under the name that the stream scenario uses.
    "test_streaming_elicitation" => StreamingName |fixture, call| greet(fixture, call);
    /// Ask for a name, with a state that must come back unchanged.
    "test_input_required_result_tampered_state" => Tampered |fixture, call| greet(fixture, call);
    /// Ask the client's model a question.
    "test_input_required_result_sampling" => Capital |fixture, call| {
        report(ask(fixture, call, "", json!({"capital_question": sample("What is the capital of France?")})))
    };
    /// Ask the client's model a question, or be refused if it has none.
    "test_missing_capability" => NeedsSampling |fixture, call| report(ask(fixture, call, "", json!({"q": sample("Hello?")})));
    /// Ask for the client's roots.
    "test_input_required_result_list_roots" => Roots |fixture, call| {
        report(ask(fixture, call, "", json!({"client_roots": roots()})))
    };
    /// Ask for a confirmation, and say that the state came back.
    "test_input_required_result_request_state" => State |fixture, call| {
        ask(fixture, call, "", json!({"confirm": field("Please confirm", "ok", "boolean")}))?;
        Ok(Output::text(if call.params.request_state.is_some() { "state-ok" } else { "no state" }))
    };
    /// Ask for three things at once.
    "test_input_required_result_multiple_inputs" => Three |fixture, call| report(ask(fixture, call, "", three_requests()));
    /// Ask for those of three things that the client can give.
    "test_input_required_result_capabilities" => Possible |fixture, call| {
        let mut requests = three_requests();
        requests.as_object_mut().expect("an object").retain(|_, request| can_serve(call, request));
        report(ask(fixture, call, "", requests))
    };
    /// Ask two questions, one after the other.
    "test_input_required_result_multi_round" => TwoRounds |fixture, call| {
        let first = match fixture.states.open(call).filter(|kept| !kept.is_empty()) {
            Some(kept) => kept.to_owned(),
            None => ask(fixture, call, "", json!({"step1": field("Step 1: What is your name?", "name", "string")}))?.to_string(),
        };
        let second = json!({"step2": field("Step 2: What is your favorite color?", "color", "string")});
        Ok(Output::text(format!("{first} {}", ask(fixture, call, &first, second)?)))
    };
    /// Show a form with a default for each kind of field.
    "test_elicitation_sep1034_defaults" => Defaults |fixture, call| complete_form(fixture, call, json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": true},
    }));
    /// Show a form with each kind of choice.
    "test_elicitation_sep1330_enums" => Choices |fixture, call| {
        let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
        let titled = json!([{"const": "value1", "title": "First"}, {"const": "value2", "title": "Second"}]);
        complete_form(fixture, call, json!({
            "untitledSingle": plain,
            "titledSingle": {"type": "string", "oneOf": titled},
            "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["Option One", "Option Two"]},
            "untitledMulti": {"type": "array", "items": plain},
            "titledMulti": {"type": "array", "items": {"anyOf": titled}},
        }))
    };
}

tool! {
    /// Pass a prompt to the client's model.
    "test_sampling" (Hints::READS) => struct Sampling {
        /// The prompt.
        prompt: String,
    }
}

impl Run<Fixture> for Sampling {
    fn run(self, fixture: &Fixture, call: &Call) -> Result<Output> {
        let answers = ask(fixture, call, "", json!({"q": sample(&self.prompt)}))?;
        Ok(Output::text(format!("LLM response: {}", answers["q"]["content"]["text"].as_str().unwrap_or_default())))
    }
}

tool! {
    /// Ask for a user name and an address.
    "test_elicitation" (Hints::READS) => struct Elicitation {
        /// What to say above the form.
        message: String,
    }
}

impl Run<Fixture> for Elicitation {
    fn run(self, fixture: &Fixture, call: &Call) -> Result<Output> {
        let fields = json!({"username": {"type": "string"}, "email": {"type": "string"}});
        let answers = ask(fixture, call, "", json!({"q": form(&self.message, fields, &["username", "email"])}))?;
        Ok(Output::text(format!("User response: {}", answers["q"])))
    }
}

pub fn add(tools: &mut Tools<Fixture>) {
    add_plain(tools);
    tools.add::<Sampling>().add::<Elicitation>();
}

/// Seals what a call keeps between two rounds, since the client could change it.
pub struct States([u8; 32]);

impl Default for States {
    fn default() -> Self {
        Self(random::bytes())
    }
}

impl States {
    fn seal(&self, call: &Call, kept: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("any key fits");
        let signed = json!([call.caller.user, call.tool_name(), kept]).to_string();
        format!("{}.{kept}", hex(&mac.chain_update(signed).finalize().into_bytes()))
    }

    fn open<'a>(&self, call: &Call<'a>) -> Option<&'a str> {
        let sealed = call.params.request_state.as_deref()?;
        let (_, kept) = sealed.split_once('.')?;
        bool::from(self.seal(call, kept).as_bytes().ct_eq(sealed.as_bytes())).then_some(kept)
    }
}

/// The refusals that are protocol errors, and not a tool's.
pub fn check(fixture: &Fixture, call: &Call) -> Result<(), RpcError> {
    if call.params.request_state.is_some() && fixture.states.open(call).is_none() {
        return Err(RpcError::new(code::INVALID_PARAMS, "The requestState was changed; call again without it"));
    }
    if call.tool_name() == "test_missing_capability" && !can_serve(call, &sample("")) {
        let data = Some(json!({"requiredCapabilities": {"sampling": {}}}));
        return Err(RpcError { data, ..RpcError::new(code::MISSING_CAPABILITY, "This tool needs sampling") });
    }
    Ok(())
}

/// The client's answers, under the keys of `requests`. Under 2026 the call ends here until they have come.
pub fn ask(fixture: &Fixture, call: &Call, kept: &str, requests: Value) -> Result<Value> {
    let mut answers = Map::new();
    for (key, request) in requests.as_object().expect("an object") {
        let method = request["method"].as_str().expect("a method");
        let answer = match call.params.input_responses.as_ref().map(|given| &given[key]) {
            _ if !can_serve(call, request) => bail!("the client does not declare {method}"),
            Some(answer) if answer.is_object() => answer.clone(),
            _ if call.client.revision.is_stateless() => {
                return Err(call.input_required(&fixture.states.seal(call, kept), requests.clone()));
            }
            _ => call.ask_client(method, &request["params"], PATIENCE)?.get().parse().context(|| method)?,
        };
        answers.insert(key.clone(), answer);
    }
    Ok(answers.into())
}

/// A method starts with the name of the capability that it needs.
fn can_serve(call: &Call, request: &Value) -> bool {
    let capability = request["method"].as_str().and_then(|method| method.split('/').next());
    capability.is_some_and(|capability| call.client.capabilities[capability].is_object())
}

fn report(answers: Result<Value>) -> Result<Output> {
    Ok(Output::text(answers?.to_string()))
}

fn greet(fixture: &Fixture, call: &Call) -> Result<Output> {
    let answers = ask(fixture, call, "", json!({"user_name": name_form()}))?;
    Ok(Output::text(format!("Hello, {}!", answers["user_name"]["content"]["name"].as_str().unwrap_or("stranger"))))
}

fn complete_form(fixture: &Fixture, call: &Call, fields: Value) -> Result<Output> {
    let answer = &ask(fixture, call, "", json!({"q": form("Please fill this in.", fields, &[])}))?["q"];
    let action = answer["action"].as_str().unwrap_or_default();
    Ok(Output::text(format!("Elicitation completed: action={action}, content={}", answer["content"])))
}

fn three_requests() -> Value {
    json!({"user_name": name_form(), "greeting": sample("Generate a greeting"), "client_roots": roots()})
}

fn name_form() -> Value {
    field("What is your name?", "name", "string")
}

/// A form with one required field.
pub fn field(message: &str, name: &str, kind: &str) -> Value {
    form(message, json!({name: {"type": kind}}), &[name])
}

fn form(message: &str, fields: Value, required: &[&str]) -> Value {
    let schema = json!({"type": "object", "properties": fields, "required": required});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

fn sample(prompt: &str) -> Value {
    let messages = json!([{"role": "user", "content": crate::content::text(prompt)}]);
    json!({"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}})
}

fn roots() -> Value {
    json!({"method": "roots/list", "params": {}})
}
