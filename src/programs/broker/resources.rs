//! Finds the child that a resource belongs to.
//!
//! Invariant: a resource keeps its URI, since results and texts mention it. Only one that two children list is
//! shown as `broker:PREFIX/URI`, a form that always works. A URI goes to one child, never round to all.

use std::sync::Arc;

use super::Broker;
use super::child::{Child, Kind, Lease, List, Need};
use super::library::failed;
use crate::error::Context;
use crate::protocol::{RpcError, code};
use crate::server::Call;
use crate::text::escape;

pub const SCHEME: &str = "broker:";
/// The code that 2025 revisions have for a missing resource.
pub const RESOURCE_NOT_FOUND: i64 = -32002;

/// The URI of a child's resource that no other child can claim.
pub fn qualified(prefix: &str, uri: &str) -> String {
    format!("{SCHEME}{prefix}/{uri}")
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

/// The child whose resource or template this is, and the URI as that child knows it.
pub fn find<'a>(broker: &Broker, call: &Call, asked: &'a str) -> Result<(Arc<Child>, Lease, &'a str), RpcError> {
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
