//! The children's prompts, resources and completions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::child::{Child, Item, Kind, Lease, Subscription};
use super::children::Found;
use super::members::Members;
use super::relay::{self, Job};
use super::resources::{self, SCHEME, qualified};
use super::{Broker, naming, tools};
use crate::error::{Context, Error, Result};
use crate::protocol::{MAX_MESSAGE_BYTES, RpcError, code};
use crate::server::{Call, Changes};
use crate::text::escape;

const MAX_PAGE_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// A list result. It has one page unless it is huge, since some clients read only the first.
pub fn page(entries: impl Iterator<Item = String>, kind: Kind, call: &Call) -> Result<String, RpcError> {
    let start = call.params.page_start(entries.size_hint().1.unwrap_or(usize::MAX))?;
    let mut json = format!("{{\"{}\":[", kind.member());
    for (index, entry) in entries.enumerate().skip(start) {
        if json.len() > MAX_PAGE_BYTES {
            return Ok(json + &format!("],\"nextCursor\":\"{index}\"}}"));
        }
        json.extend([if index == start { "" } else { "," }, &entry]);
    }
    Ok(json + "]}")
}

/// Answers the list requests for prompts, resources and templates.
pub fn list(broker: &Broker, call: &Call, kind: Kind) -> Result<String, RpcError> {
    let lists = broker.children.known(broker.children.listed(), kind, call);
    if kind == Kind::Prompts {
        let listed = tools::name_all(broker, &lists, kind, call);
        return page(
            listed.iter().map(|prompt| prompt.item.members().set_text("name", &prompt.name).to_json()),
            kind,
            call,
        );
    }
    let all: Vec<_> = broker.children.all().iter().filter_map(|child| child.known(kind)).collect();
    let mut bearers: HashMap<&str, usize> = HashMap::new();
    all.iter().flat_map(|list| &list.items).for_each(|item| *bearers.entry(&item.key).or_default() += 1);
    let entries = lists.iter().flat_map(|(child, list)| list.items.iter().map(move |item| (child, item)));
    let entry = |(child, item): (&Arc<Child>, &Item)| {
        let mut members = item.members();
        let name = members.decode("name").unwrap_or_else(|| item.key.clone());
        members.set_text("name", &naming::dotted(child.prefix(), &name));
        if item.key.starts_with(SCHEME) || bearers.get(item.key.as_str()).is_some_and(|count| *count > 1) {
            members.set_text(kind.key(), &qualified(child.prefix(), &item.key));
        }
        members.to_json()
    };
    page(entries.map(entry), kind, call)
}

pub fn get_prompt(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let (child, lease, name) = find_prompt(broker, call, call.tool_name())?;
    let mut params = params_of(call);
    params.set_text("name", &name);
    relay::run(broker, call, Job::new(&child, "prompts/get", &name, params), lease).map_err(failed)?
}

pub fn read_resource(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let mut params = params_of(call);
    let asked: String = params.decode("uri").ok_or_else(|| invalid(error!("resources/read needs a uri")))?;
    let (child, lease, uri) = resources::find(broker, call, &asked)?;
    params.set_text("uri", uri);
    let job = Job { is_qualified: uri != asked, ..Job::new(&child, "resources/read", uri, params) };
    relay::run(broker, call, job, lease).map_err(failed)?
}

pub fn complete(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let mut params = params_of(call);
    let reference = params.get("ref").unwrap_or_default().to_owned();
    let mut reference = Members::parse(&reference).unwrap_or_default();
    let (child, lease) = if let Some(asked) = reference.decode::<String>("uri") {
        let (child, lease, uri) = resources::find(broker, call, &asked)?;
        reference.set_text("uri", uri);
        (child, lease)
    } else {
        let (child, lease, name) = find_prompt(broker, call, &reference.decode::<String>("name").unwrap_or_default())?;
        reference.set_text("name", &name);
        (child, lease)
    };
    // The revision of 2024 has completions, but no capability for them.
    let (is_declared, nothing) = (lease.declares("/completions"), || Ok(r#"{"completion":{"values":[]}}"#.into()));
    if !is_declared && !lease.client.is_of_2024() {
        return nothing();
    }
    params.set("ref", reference.to_json());
    match relay::run(broker, call, Job::new(&child, "completion/complete", "", params), lease).map_err(failed)? {
        Err(error) if error.code == code::METHOD_NOT_FOUND && !is_declared => nothing(),
        answer => answer,
    }
}

pub fn subscribe(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let asked: String = params_of(call).decode("uri").unwrap_or_default();
    Changes::subscribe(call, follow(broker, call, &asked)?)
}

/// Has a child report on a resource.
fn follow(broker: &Broker, call: &Call, asked: &str) -> Result<Arc<Subscription>, RpcError> {
    let (child, lease, uri) = resources::find(broker, call, asked)?;
    child.subscribe(&lease.shared(), uri, call.cancel()).context(|| child.prefix()).map_err(invalid)
}

/// Answers `subscriptions/listen`. It serves other purposes too, so a resource that cannot be followed is left out.
pub fn listen(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let log = |refusal: &RpcError| {
        call.server.log.activity(format_args!("cannot follow a resource: {}", escape::line(&refusal.message)));
    };
    let held = RefCell::new(Vec::new());
    let hold = |subscription| held.borrow_mut().push(subscription);
    broker.children.hub.changes.listen(call, &|uri| follow(broker, call, uri).map(hold).inspect_err(log).is_ok())
}

fn params_of<'a>(call: &Call<'a>) -> Members<'a> {
    Members::parse(call.request.params.get()).unwrap_or_default()
}

fn find_prompt(broker: &Broker, call: &Call, called: &str) -> Result<(Arc<Child>, Lease, String), RpcError> {
    let unknown = || invalid(error!("Unknown prompt \"{}\"; prompts/list lists them", escape::shortened(called, 80)));
    if broker.children.candidates(called).iter().all(|(child, _)| child.target.is_guarded) {
        return Err(unknown());
    }
    let Found { child, lease, list, place } = broker.children.find(Kind::Prompts, called, call).map_err(failed)?;
    let name = list.items[place.map_err(|_| unknown())?].key.clone();
    Ok((child, lease, name))
}

fn invalid(error: Error) -> RpcError {
    RpcError::new(code::INVALID_PARAMS, error.message())
}

pub fn failed(error: Error) -> RpcError {
    RpcError::new(code::INTERNAL_ERROR, error.message())
}
