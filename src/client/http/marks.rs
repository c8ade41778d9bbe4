//! Learns which arguments a 2026 server's tools want repeated in headers.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{HttpTransport, params_of};
use crate::client::lists::MAX_PAGES;
use crate::client::{Outgoing, Patience};
use crate::protocol::{Id, headers, wire};
use crate::sys::lock;
use crate::text::escape;

impl HttpTransport {
    /// Notes which arguments the listed tools want in headers, and leaves out the tools that ask for it wrongly.
    pub(super) fn learn_tools(&self, list: Box<RawValue>) -> Box<RawValue> {
        let mut schemas = lock(&self.schemas);
        if schemas.is_empty() && !list.get().contains(headers::MARK) {
            return list;
        }
        let mut parsed: Value = serde_json::from_str(list.get()).unwrap_or_default();
        let Some(Value::Array(tools)) = parsed.get_mut("tools") else { return list };
        let listed = tools.len();
        tools.retain(|tool| {
            let (name, schema) = (tool["name"].as_str().unwrap_or_default(), &tool["inputSchema"]);
            let marked = headers::marked_arguments(schema);
            match &marked {
                Ok(marked) if marked.is_empty() => drop(schemas.remove(name)),
                Ok(_) => drop(schemas.insert(name.into(), schema.clone())),
                Err(why) => remark!("left out the tool {}: {why}", escape::shortened(name, 80)),
            }
            marked.is_ok()
        });
        if tools.len() == listed { list } else { to_raw_value(&parsed).expect("plain data") }
    }

    /// Reads the list of tools for [`learn_tools`](Self::learn_tools), with the `_meta` of a refused call.
    pub(super) fn relearn_tools(&self, id: &Id, call: &Outgoing, patience: Patience) -> Option<()> {
        let called: Value = serde_json::from_str(params_of(call.line)?.get()).ok()?;
        let mut params = json!({"_meta": called["_meta"]});
        for _ in 0..MAX_PAGES {
            let request = Outgoing { line: &wire::request(id, "tools/list", &params), method: "tools/list", ..*call };
            let page = self.learn_tools(self.round_trip(id, &request, patience, &mut drop).ok()?.ok()?);
            params["cursor"] = serde_json::from_str::<Value>(page.get()).ok()?.get("nextCursor")?.as_str()?.into();
        }
        None
    }
}
