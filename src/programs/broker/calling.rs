//! Takes a call through the filters, the guard and the rules to its child.
//!
//! Invariant: every route to a child's tool, under any spelling and through `call-tool`, passes [`pass_on`].

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::child::{Child, Kind, List, Need};
use super::children::Found;
use super::members::Members;
use super::relay::{self, Job};
use super::{Broker, naming, own_tools};
use crate::client::pin::{self, Class, Registered};
use crate::error::{Context, Error, Result};
use crate::policy::{Dimension, Request};
use crate::protocol::RpcError;
use crate::server::Call;
use crate::text::{escape, hex, names};

const GUARD: &str = "the guard";
/// A check that was over this soon has asked nobody.
const UNASKED: Duration = Duration::from_millis(10);

/// Answers `tools/call`, unless it is for one of the broker's own tools.
pub fn call(broker: &Broker, call: &Call) -> Option<Result<String, RpcError>> {
    let mut params = Members::parse(call.request.params.get())?;
    let called = match call.params.name.as_deref()? {
        own_tools::CALL_TOOL => own_tools::unwrap_call(call, &mut params)?,
        name if !name.contains(['.', '_']) => return None,
        name => name.into(),
    };
    Some(pass_on(broker, call, &called, params).unwrap_or_else(|error| Ok(call.failure(&error))))
}

fn pass_on(broker: &Broker, call: &Call, called: &str, mut params: Members) -> Result<Result<String, RpcError>> {
    let Found { child, mut lease, list, place } = broker.children.find(Kind::Tools, called, call)?;
    let item = &list.items[place.map_err(|key| not_offered(call, &child, &list, &key))?];
    let mut request = request_for(&child, &item.key, "call");
    let (mut name, mut limit) = (&item.key, None);
    if let Some(tool) = &item.guarded {
        let class = tool.rule.side_effect;
        request.action = class.name().into();
        let arguments = complete_arguments(tool, params.get("arguments"));
        let arguments = arguments.map_err(|why| call.refuse(request.clone(), GUARD, why.message()))?;
        describe(&mut request, tool, &arguments);
        let allowed_by = (class == Class::ReadOnly).then_some("its class, read_only");
        let began = Instant::now();
        drop(call.authorize_relayed(request.clone(), allowed_by, item.is_read_only)?);
        if class != Class::ReadOnly || began.elapsed() > UNASKED {
            // The child may have changed the tool while its owner was being asked.
            let (now, list) = child.ready(Kind::Tools, Need::Known, call).context(|| child.prefix())?;
            if list.position(&item.key).is_none_or(|place| !list.items[place].looks_like(item)) {
                return Err(call.refuse(request, GUARD, "the tool changed while the owner was asked"));
            }
            lease = now;
        }
        params.set("arguments", arguments);
        (name, limit) = (&tool.name, tool.rule.timeout);
    } else {
        request.details.extend(params.get("arguments").map(|it| ("View arguments".into(), it.into())));
        drop(call.authorize_relayed(request, Some("default: the child is not guarded"), item.is_read_only)?);
    }
    params.set_text("name", name);
    relay::run(broker, call, Job { limit, ..Job::new(&child, "tools/call", name, params) }, lease)
}

fn request_for(child: &Child, key: &str, action: &str) -> Request {
    let tool = naming::dotted(child.prefix(), key);
    let dimensions = vec![
        Dimension::this_or_any("child", "Child", child.prefix(), "this child", "any child"),
        Dimension::this_or_any("tool", "Tool", &tool, "this tool", "any tool"),
    ];
    Request { reason: format!("Call {tool}"), tool, dimensions, ..Request::new(action) }
}

fn not_offered(call: &Call, child: &Child, list: &List, key: &str) -> Error {
    let objection = match &list.report {
        Some(Err(why)) => Some(why.to_string()),
        Some(Ok(report)) => report.objection(key),
        None => None,
    };
    let shown = escape::shortened(key, 80);
    if let Some(why) = objection {
        let why = format!("{} is refused: {why}", naming::dotted(child.prefix(), &shown));
        return call.refuse(request_for(child, &shown, "call"), GUARD, &why);
    }
    let near = names::nearest(key, list.items.iter().map(|item| item.key.as_str()));
    let hint = near.map(|near| format!("did you mean {}? ", escape::line(&naming::dotted(child.prefix(), near))));
    error!(
        "Unknown tool \"{shown}\" of {0}; {1}list-tools broker={0} lists them",
        child.prefix(),
        hint.unwrap_or_default()
    )
}

/// The arguments as the child will get them. Some servers ignore letter case in a name, so with arguments to
/// withhold, only the offered ones are taken.
fn complete_arguments(tool: &Registered, given: Option<&str>) -> Result<String> {
    let given = Members::parse(given.filter(|it| *it != "null").unwrap_or("{}"));
    let mut arguments = given.ok_or_else(|| error!("the arguments must be a JSON object"))?;
    let is_offered = |name: &str| tool.definition["inputSchema"]["properties"].get(name).is_some();
    if tool.rule.withheld().next().is_some() {
        if let Some((name, _)) = arguments.iter().find(|(name, _)| !is_offered(name)) {
            bail!("the argument {} may not be given; call again without it", escape::shortened(name, 80));
        }
    }
    for (name, value) in &tool.rule.fixed {
        arguments.set(name, value.to_string());
    }
    Ok(arguments.to_json())
}

/// Shows the very text that will be sent. Its digest makes an approval hold for these arguments alone.
fn describe(request: &mut Request, tool: &Registered, arguments: &str) {
    let members = Members::parse(arguments).unwrap_or_default();
    let mut sorted: Vec<_> = members.iter().collect();
    for (name, json) in &sorted {
        let (label, text) = (format!("Argument {}", escape::shortened(name, 40)), serde_json::from_str::<String>(json));
        match text.unwrap_or_else(|_| json.to_string()) {
            text if text.len() > 200 || text.contains('\n') => request.details.push((label, text)),
            _ if request.facts.len() >= 20 => request.details.push((label, json.to_string())),
            _ => request.facts.push((label, json.to_string())),
        }
    }
    sorted.sort_by_key(|(name, _)| *name);
    let digest = Sha256::digest(format!("{:?}", (&tool.name, pin::hash(&tool.definition), sorted)));
    request.facts.push(("Call digest".into(), hex(&digest[..16])));
}
