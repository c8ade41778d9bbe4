//! Lists the children's tools, under the names and with the schemas that each client can take.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::child::{Child, Item, Kind, List};
use super::members::Members;
use super::{Broker, library, naming};
use crate::protocol::{RpcError, meta};
use crate::server::Call;
use crate::server::tool::Definition;
use crate::text::escape;

/// A tool or prompt under the name that one client sees.
pub struct Listed<'a> {
    pub name: String,
    pub child: &'a Child,
    pub item: &'a Item,
}

/// Gives each entry its name. Where two children would share a name without a dot, both get a unique one.
pub fn name_all<'a>(broker: &Broker, lists: &'a [(Arc<Child>, Arc<List>)], kind: Kind, call: &Call) -> Vec<Listed<'a>> {
    let entries = lists.iter().flat_map(|(child, list)| list.items.iter().map(move |item| (&**child, item)));
    if !broker.is_strict(call) {
        return entries
            .map(|(child, item)| Listed { name: naming::dotted(child.prefix(), &item.key), child, item })
            .collect();
    }
    let all: Vec<_> = broker.children.all().iter().filter_map(|child| child.known(kind)).collect();
    let mut bearers: HashMap<&str, usize> = HashMap::new();
    all.iter().flat_map(|list| &list.items).for_each(|item| *bearers.entry(&item.portable_name).or_default() += 1);
    let name = |(child, item): (&'a Child, &'a Item)| {
        let mut name = item.portable_name.clone();
        if bearers.get(name.as_str()).is_some_and(|count| *count > 1) {
            let unique = naming::unique(child.prefix(), &item.key);
            call.server.log.warn(format_args!(
                "{}: {name} would clash with another child's, and is listed as {unique}",
                child.prefix()
            ));
            name = unique;
        }
        Listed { name, child, item }
    };
    entries.map(name).collect()
}

impl Listed<'_> {
    /// A tool's definition, as this client can take it.
    pub fn definition(&self, broker: &Broker, call: &Call) -> Members<'_> {
        let mut members = if broker.is_strict(call) { self.item.strict_members() } else { self.item.members() };
        let is_of_object = |schema| Members::parse(schema).is_some_and(|it| it.get("type") == Some("\"object\""));
        if !call.client.revision.is_stateless() && members.get("outputSchema").is_some_and(|it| !is_of_object(it)) {
            members.take("outputSchema");
        }
        members.set_text("name", &self.name);
        members
    }
}

/// Answers `tools/list`.
pub fn list(broker: &Broker, call: &Call) -> Result<String, RpcError> {
    let lists = broker.children.known(broker.children.listed(), Kind::Tools, call);
    let listed = name_all(broker, &lists, Kind::Tools, call);
    let closed: Map<_, _> = lists.iter().flat_map(|(child, list)| closed_tools(child, list)).collect();
    if !closed.is_empty() {
        call.annotate(meta::CLOSED, &closed.into());
    }
    let own = call.server.tools().map(Definition::listing);
    library::page(own.chain(listed.iter().map(|tool| tool.definition(broker, call).to_json())), Kind::Tools, call)
}

/// What the guard keeps closed, and why.
fn closed_tools(child: &Child, list: &List) -> Vec<(String, Value)> {
    let named = |tool: &str| naming::dotted(child.prefix(), &escape::shortened(tool, 80));
    match &list.report {
        Some(Ok(report)) => report.closed().map(|tool| (named(tool), report.objection(tool).into())).collect(),
        Some(Err(why)) => vec![(named("*"), why.message().into())],
        None => Vec::new(),
    }
}

/// The input schema of a child's tool, if it wants arguments repeated in HTTP headers.
pub fn schema_with_headers(broker: &Broker, called: &str) -> Option<Arc<Value>> {
    broker.children.candidates(called).iter().find_map(|(child, lookup)| {
        let list = child.known(Kind::Tools)?;
        list.items[lookup.position(child, &list)?].schema_with_headers.clone()
    })
}
