//! The children's prompts, resources and completions.
//!
//! Invariant: a resource keeps its URI, since results and texts mention it. Only one that two children list is
//! shown as `broker:PREFIX/URI`, a form that always works. A URI goes to one child, never round to all.

use std::collections::HashMap;
use std::sync::Arc;

use super::child::{Child, Item, Kind, Lease, List, Need};
use super::children::Found;
use super::members::Members;
use super::relay::{self, Job};
use super::{Broker, naming, tools};
use crate::error::{Context, Error, Result};
use crate::protocol::{MAX_MESSAGE_BYTES, RpcError, code};
use crate::server::Call;
use crate::text::escape;

const SCHEME: &str = "broker:";
/// The code that 2025 revisions have for a missing resource.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
const MAX_PAGE_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// The URI of a child's resource that no other child can claim.
pub fn qualified(prefix: &str, uri: &str) -> String {
    format!("{SCHEME}{prefix}/{uri}")
}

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

/// Whether a child other than `owner` is known to list this URI or a template for it.
pub fn is_contested(broker: &Broker, owner: &Child, uri: &str) -> bool {
    let claims = |child: &Arc<Child>| {
        child.known(Kind::Resources).is_some_and(|list| list.position(uri).is_some())
            || child.known(Kind::Templates).is_some_and(|list| has_template_for(&list, uri))
            || child.has_linked_to(uri)
    };
    uri.starts_with(SCHEME)
        || broker.children.all().iter().any(|child| child.prefix() != owner.prefix() && claims(child))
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
    let (child, lease, uri) = find_resource(broker, call, &asked)?;
    params.set_text("uri", uri);
    let job = Job { is_qualified: uri != asked, ..Job::new(&child, "resources/read", uri, params) };
    relay::run(broker, call, job, lease).map_err(failed)?
}

pub fn complete(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let mut params = params_of(call);
    let reference = params.get("ref").unwrap_or_default().to_owned();
    let mut reference = Members::parse(&reference).unwrap_or_default();
    let (child, lease) = if let Some(asked) = reference.decode::<String>("uri") {
        let (child, lease, uri) = find_resource(broker, call, &asked)?;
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

/// Has a child report on a resource.
pub fn subscribe(broker: &Broker, call: &Call, asked: &str) -> Result<(), RpcError> {
    let (child, lease, uri) = find_resource(broker, call, asked)?;
    child.subscribe(&lease.shared(), uri, call.cancel()).context(|| child.prefix()).map_err(invalid)
}

/// Answers `subscriptions/listen`. It serves other purposes too, so a resource that cannot be followed is left out.
pub fn listen(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let log = |refusal: &RpcError| {
        call.server.log.activity(format_args!("cannot follow a resource: {}", escape::line(&refusal.message)));
    };
    broker.children.hub.changes.listen(call, &|uri| subscribe(broker, call, uri).inspect_err(log).is_ok())
}

/// The `uri` of a request.
pub fn uri_of(call: &Call) -> String {
    params_of(call).decode("uri").unwrap_or_default()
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

/// The child whose resource or template this is, and the URI as that child knows it.
fn find_resource<'a>(broker: &Broker, call: &Call, asked: &'a str) -> Result<(Arc<Child>, Lease, &'a str), RpcError> {
    let missing = |why: String| {
        let code = if call.client.revision.is_stateless() { code::INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
        RpcError { data: Some(serde_json::json!({"uri": asked})), ..RpcError::new(code, why) }
    };
    let (owners, uri) = match asked.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/')) {
        Some((prefix, uri)) => (broker.children.exactly(prefix).into_iter().collect(), uri),
        None => (owners_of(broker, call, asked), asked),
    };
    let shown = escape::shortened(uri, 200);
    match &owners[..] {
        [child] if !child.target.is_guarded => {
            let (lease, _) = child.ready(Kind::Tools, Need::Known, call).context(|| child.prefix()).map_err(failed)?;
            Ok((child.clone(), lease, uri))
        }
        [] | [_] => Err(missing(format!(
            "Resource not found: {shown}. If a child has it unlisted, ask for {}",
            qualified("PREFIX", &shown)
        ))),
        several => {
            let forms: Vec<_> = several.iter().map(|child| qualified(child.prefix(), &shown)).collect();
            Err(missing(format!("Several children may have this resource; ask for {}", forms.join(" or "))))
        }
    }
}

/// Those with the best claim: by their list, by a link or template, or by having others of its scheme.
fn owners_of(broker: &Broker, call: &Call, uri: &str) -> Vec<Arc<Child>> {
    let among = |lists: &[(Arc<Child>, Arc<List>)], claims: &dyn Fn(&Child, &List) -> bool| -> Vec<Arc<Child>> {
        lists.iter().filter(|(child, list)| claims(child, list)).map(|(child, _)| child.clone()).collect()
    };
    let resources = broker.children.known(broker.children.all(), Kind::Resources, call);
    let listing = among(&resources, &|_, list| list.position(uri).is_some());
    if !listing.is_empty() {
        return listing;
    }
    let templates = broker.children.known(broker.children.all(), Kind::Templates, call);
    let fitting = among(&templates, &|child, list| has_template_for(list, uri) || child.has_linked_to(uri));
    if !fitting.is_empty() {
        return fitting;
    }
    let scheme = uri.split_inclusive(':').next().unwrap_or_default();
    among(&resources, &|_, list| scheme.ends_with(':') && list.items.iter().any(|item| item.key.starts_with(scheme)))
}

fn has_template_for(templates: &List, uri: &str) -> bool {
    templates.items.iter().any(|template| fits(&template.key, uri))
}

/// Whether `uri` has the literal parts of a URI template. An expression stands for anything.
fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{');
    let Some(mut rest) = uri.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let mut literals = parts.map(|part| part.split_once('}').map_or("", |(_, literal)| literal));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    literals.all(|literal| rest.split_once(literal).map(|(_, after)| rest = after).is_some()) && rest.ends_with(last)
}

fn invalid(error: Error) -> RpcError {
    RpcError::new(code::INVALID_PARAMS, error.message())
}

pub fn failed(error: Error) -> RpcError {
    RpcError::new(code::INTERNAL_ERROR, error.message())
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_template_fits_by_its_literal_parts() {
        assert!(
            fits("a://x/{id}/data", "a://x/1/2/data") && fits("a://{+p}{?q}", "a://b?q=1") && fits("a://x", "a://x")
        );
        assert!(fits("a://{x}/m/{y}.md", "a://1/m/2.md") && fits("a://{x}", "a://{x}"));
        assert!(
            !fits("a://x/{id}/data", "a://x/1/date") && !fits("a://x", "a://xy") && !fits("a://{x}/m/{y}", "a://1/n/2")
        );
    }
}
