//! The broker's own tools, through which a model finds and calls what its client's list lacks.
//!
//! Invariant: they show and reach exactly what the filters and the guard let through, and each result is bounded.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::child::{Child, Kind, List, Need};
use super::members::Members;
use super::tools::{self, Listed};
use super::{Broker, search};
use crate::error::{Context, Result};
use crate::protocol::Output;
use crate::server::tool::{Argument, Definition};
use crate::server::{Call, Hints, Run, Tools, tool};
use crate::sys::lock;
use crate::text::budget::Budget;
use crate::text::{escape, names};

pub const CALL_TOOL: &str = "call-tool";

const MAX_HITS: usize = 25;
const MAX_SEARCH_BYTES: usize = 64 << 10;
/// A longer definition is always left to `list-tools`.
const MAX_HIT_BYTES: usize = 8 << 10;
const SHORT_DESCRIPTION_CHARS: usize = 300;

pub fn add(tools: &mut Tools<Broker>) {
    tools.add::<Discover>().add::<ListTools>().add::<SearchTools>().add::<CallTool>();
}

tool! {
    /// Show each server behind this connection, by its prefix: its instructions, or why it cannot be reached.
    "discover-brokers" (Hints::READS) => struct Discover {}
}

impl Run<Broker> for Discover {
    fn run(self, broker: &Broker, call: &Call) -> Result<Output> {
        let gathered = broker.children.gather(broker.children.all(), Kind::Tools, Need::Current, call);
        let mut found: BTreeMap<String, Result<Option<String>, String>> =
            lock(&broker.children.held_back).iter().map(|(prefix, why)| (prefix.clone(), Err(why.clone()))).collect();
        for (child, list) in gathered {
            found.insert(
                child.prefix().into(),
                list.map_err(|why| why.to_string()).and_then(|list| introduce(&child, &list)),
            );
        }
        // Short texts go first, so that what they leave is shared among the long ones.
        let mut found: Vec<_> = found.into_iter().collect();
        found.sort_by_key(|(_, text)| {
            text.as_ref().map_or_else(String::len, |text| text.as_ref().map_or(0, String::len))
        });
        let (mut budget, mut described, count) =
            (call.budget(None).reserve(found.len() * 200), BTreeMap::new(), found.len());
        for (index, (prefix, text)) in found.into_iter().enumerate() {
            let mut fit = |text: String| {
                let kept = Budget::of_result(budget.encoded / (count - index)).take_start(&text);
                budget.take(kept);
                if kept.len() < text.len() {
                    format!("{kept}\n[Cut here. The owner can raise max_result_bytes.]")
                } else {
                    text
                }
            };
            let value = match text {
                Ok(text) => json!(text.map(fit)),
                Err(why) => json!({"error": fit(why)}),
            };
            described.insert(prefix, value);
        }
        Ok(Output::object(&described))
    }
}

/// A guarded child's instructions are not pinned, so the guard's report stands in their place.
fn introduce(child: &Child, list: &List) -> Result<Option<String>, String> {
    let text = match &list.report {
        Some(Ok(report)) if report.registered.is_empty() => {
            return Err(format!("no tool is registered\n{}", report.counts()));
        }
        Some(Ok(report)) => {
            Some(format!("Guarded: only the tools that the owner has reviewed can be called.\n{}", report.counts()))
        }
        Some(Err(why)) => return Err(why.to_string()),
        None => child.instructions().filter(|text| !text.is_empty()),
    };
    let hidden = child.target.is_hidden.then(|| format!("Hidden tools; use list-tools broker={}", child.prefix()));
    Ok(hidden.into_iter().chain(text).reduce(|first, second| format!("{first}\n\n{second}")))
}

tool! {
    /// List the current tool definitions, of all servers or of one. Servers that cannot be reached are left out.
    "list-tools" (Hints::READS) => struct ListTools {
        /// The prefix of one server, whose hidden tools are then listed too.
        broker: Option<String>,
        /// One tool of that server, without the prefix.
        name: Option<String>,
        /// The next_cursor of an earlier result.
        cursor: Option<String>,
    }
}

impl Run<Broker> for ListTools {
    fn run(self, broker: &Broker, call: &Call) -> Result<Output> {
        let (lists, own) = match &self.broker {
            Some(prefix) => {
                let child = broker.children.named(prefix)?;
                let list = child.collect(child.request(Kind::Tools, Need::Current), call.deadline(), call.cancel());
                (vec![(child.clone(), list.context(|| child.prefix())?)], Vec::new())
            }
            None if self.name.is_some() => bail!("name needs broker: the prefix of the tool's server"),
            None => {
                let own = call.server.tools().map(Definition::listing);
                (current(broker, broker.children.listed(), call), own.collect())
            }
        };
        let is_wanted = |tool: &&Listed| self.name.as_ref().is_none_or(|name| *name == tool.item.key);
        let listed = tools::name_all(broker, &lists, Kind::Tools, call);
        let start: usize =
            self.cursor.map_or(Ok(0), |cursor| cursor.parse()).context(|| "invalid cursor; list again without it")?;
        // Only the definitions of this page are made.
        let theirs = listed.iter().filter(is_wanted).skip(start.saturating_sub(own.len()));
        let rest = own.into_iter().skip(start).chain(theirs.map(|tool| tool.definition(broker, call).to_json()));
        let (mut budget, mut page, mut next) = (call.budget(None).reserve(256), Vec::new(), String::new());
        let mut is_full = false;
        for definition in rest {
            // One that is too large by itself gets a page of its own.
            is_full = is_full || !budget.take(&definition);
            if is_full && !page.is_empty() {
                next = format!(",\"next_cursor\":\"{}\"", start + page.len());
                break;
            }
            page.push(definition);
        }
        Ok(Output::Object(format!("{{\"tools\":[{}]{next}}}", page.join(","))))
    }
}

fn current(broker: &Broker, children: Vec<Arc<Child>>, call: &Call) -> Vec<(Arc<Child>, Arc<List>)> {
    let gathered = broker.children.gather(children, Kind::Tools, Need::Current, call).into_iter();
    gathered.filter_map(|(child, list)| Some((child, list.ok()?))).collect()
}

tool! {
    /// Find tools by what they do, in all servers, hidden tools included. The best matches come first.
    "search-tools" (Hints::READS) => struct SearchTools {
        /// Words to look for in names, descriptions and arguments.
        query: String,
    }
}

impl Run<Broker> for SearchTools {
    fn run(self, broker: &Broker, call: &Call) -> Result<Output> {
        if self.query.trim().is_empty() {
            bail!("query is blank; give some words");
        }
        let lists = broker.children.known(broker.children.all(), Kind::Tools, call);
        let mut listed = tools::name_all(broker, &lists, Kind::Tools, call);
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        let ranked = search::rank(&self.query, listed.iter().map(|tool| (tool.name.as_str(), tool.item.words())));
        let hits: Vec<_> = ranked.iter().take(MAX_HITS).map(|index| &listed[*index]).collect();
        let mut room = call.budget(None).reserve(256).encoded.min(MAX_SEARCH_BYTES - 256);
        let size = crate::text::json::encoded_len;
        let fits = |hit: &String| room.checked_sub(size(hit) + 1).map(|left| room = left).is_some();
        let mut shown: Vec<_> = hits.iter().map(|hit| shortened(hit)).take_while(fits).collect();
        for (short, hit) in shown.iter_mut().zip(hits) {
            let whole = hit.definition(broker, call).to_json();
            if let Some(left) = (room + size(short)).checked_sub(size(&whole)).filter(|_| whole.len() <= MAX_HIT_BYTES)
            {
                (room, *short) = (left, whole);
            }
        }
        Ok(Output::Object(format!("{{\"tools\":[{}],\"total_matches\":{}}}", shown.join(","), ranked.len())))
    }
}

fn shortened(Listed { name, child, item }: &Listed) -> String {
    let description: String = item.members().decode("description").unwrap_or_default();
    json!({
        "name": name,
        "description": description.chars().take(SHORT_DESCRIPTION_CHARS).collect::<String>(),
        "schema_omitted": true,
        "retrieve": {"name": "list-tools", "arguments": {"broker": child.prefix(), "name": item.key}},
    })
    .to_string()
}

tool! {
    /// Call a tool by its full name, also one that your list of tools lacks.
    "call-tool" (Hints::CHANGES.open_world()) => struct CallTool {
        /// The name that list-tools or search-tools gave, with its prefix.
        name: String,
        /// The tool's arguments.
        arguments: Option<Map<String, Value>>,
    }
}

/// Turns the parameters of a `call-tool` into those of the child's tool, and returns that tool's name.
/// Nothing if the call is faulty or for a tool of the broker, which dispatch then takes.
pub fn unwrap_call<'a>(call: &Call<'a>, params: &mut Members<'a>) -> Option<String> {
    let decoded = call.server.tools().find(|tool| tool.name == CALL_TOOL)?.decode(call.params.arguments).ok()?;
    let CallTool { name, arguments } = CallTool::from_conformed(decoded.into());
    if !name.contains(['.', '_']) {
        return None;
    }
    let written = Members::parse(call.params.arguments?.get()).and_then(|mut outer| outer.take("arguments"));
    let written = written.filter(|json| json.starts_with('{'));
    params.set("arguments", written.unwrap_or_else(|| Value::from(arguments.unwrap_or_default()).to_string().into()));
    call.server.log.activity(format_args!("{CALL_TOOL} name={}", escape::shortened(&name, 80)));
    Some(name)
}

impl Run<Broker> for CallTool {
    /// Only a name without a prefix comes here.
    fn run(self, broker: &Broker, call: &Call) -> Result<Output> {
        let others = || {
            call.server.tools().filter(|tool| ["discover-brokers", "list-tools", "search-tools"].contains(&tool.name))
        };
        let Some(tool) = others().find(|tool| tool.name == self.name) else {
            let hint = names::nearest(&self.name, others().map(|tool| tool.name))
                .unwrap_or("PREFIX.TOOL, as list-tools gives it");
            bail!("call-tool cannot call {}; name {hint}", escape::shortened(&self.name, 80));
        };
        let arguments = serde_json::value::to_raw_value(&self.arguments.unwrap_or_default()).context(|| "arguments")?;
        let arguments = Value::from(tool.decode(Some(&arguments))?);
        match tool.name {
            "list-tools" => ListTools::from_conformed(arguments).run(broker, call),
            "search-tools" => SearchTools::from_conformed(arguments).run(broker, call),
            _ => Discover {}.run(broker, call),
        }
    }
}
