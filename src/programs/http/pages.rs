//! Cuts a response into results, and keeps it so that later pages need no new request.
//!
//! Invariant: the pages add up to the body, each fits its budget, and a cursor works only for the user it was given to.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use ureq::http::{HeaderMap, StatusCode, header};

use super::download::{Content, Downloaded, Stop};
use super::shelf::{LIFETIME, Shelf};
use crate::error::Result;
use crate::protocol::Output;
use crate::server::Call;
use crate::sys::random;
use crate::text::budget::Budget;
use crate::text::hex;
use crate::text::json::encoded_len;

/// All kept bodies together may take this many times `max_kept_bytes`.
const SHELF_FACTOR: usize = 8;

/// Room for the fields that are added once the body has been cut.
const TRAILER_BYTES: usize = 120;

/// A response, read as far as it will be.
pub struct Response {
    pub status: StatusCode,
    /// The fields that only the first page has, `url` first.
    pub fields: Map<String, Value>,
    pub headers: HeaderMap,
    pub body: Downloaded,
    /// The arguments that shaped the body.
    pub view: Option<String>,
}

struct Kept {
    status: StatusCode,
    content: Content,
    view: Option<String>,
    /// Why the content is not all of the body.
    shortfall: Option<String>,
}

pub struct Pages(Shelf<Arc<Kept>>);

impl Pages {
    pub fn new(max_kept_bytes: usize) -> Self {
        Self(Shelf::new(SHELF_FACTOR * max_kept_bytes))
    }

    /// A body that broke off before it filled a page is an error.
    pub fn first(&self, response: Response, call: &Call, budget: Budget) -> Result<Output> {
        let Response { status, mut fields, headers, body: Downloaded { content, read, stop, mut notes }, view } =
            response;
        let shortfall = stop.as_ref().map(|stop| match stop {
            Stop::Full => format!(
                "The body goes on after {read} bytes, but no more is kept (max_kept_bytes). \
                 Narrow it with grep or regex, or send a Range header."
            ),
            Stop::Broken(why) => format!("The body is incomplete after {read} bytes: {why}."),
        });
        let shown = shown_headers(&headers, Budget::of_result(call.budget(None).encoded / 4));
        if shown.len() < headers.keys_len() {
            notes.push(format!("{} headers were left out for their size.", headers.keys_len() - shown.len()));
        }
        fields.insert("headers".into(), shown.into());
        let (id, kept) = (hex(&random::bytes::<12>()), Arc::new(Kept { status, content, view, shortfall }));
        let keep = || self.0.put(key(call, &id), Arc::clone(&kept), kept.content.len());
        let page = kept.page(fields, notes, &id, 0, budget)?;
        match (page.contains_key("next_cursor"), stop, &kept.shortfall) {
            (true, ..) => keep(),
            (false, Some(Stop::Broken(_)), Some(why)) => {
                keep();
                bail!(
                    "The server answered {status}. {why} The request was not repeated. Cursor {id}:0 reads what came."
                );
            }
            _ => {}
        }
        Ok(Output::object(&page))
    }

    pub fn next(&self, cursor: &str, view: Option<String>, call: &Call, budget: Budget) -> Result<Output> {
        let parts = cursor.trim().split_once(':').and_then(|(id, offset)| Some((id, offset.parse().ok()?)));
        let (id, offset) = parts.ok_or_else(|| error!("cursor must be the next_cursor of an earlier result"))?;
        let Some(kept) = self.0.get(&key(call, id)) else {
            let minutes = LIFETIME.as_secs() / 60;
            bail!("this cursor's response is no longer kept ({minutes} minutes at most); nothing was sent");
        };
        if view.is_some() && view != kept.view {
            bail!("a cursor continues with the format and filters of its first call; repeat them or leave them out");
        }
        Ok(Output::object(&kept.page(Map::new(), Vec::new(), id, offset, budget)?))
    }
}

impl Kept {
    fn page(
        &self,
        fields: Map<String, Value>,
        mut notes: Vec<String>,
        id: &str,
        offset: usize,
        budget: Budget,
    ) -> Result<Map<String, Value>> {
        let mut page = Map::from_iter([("status".into(), self.status.as_u16().into())]);
        page.extend(fields);
        notes.extend(self.shortfall.clone());
        page.extend((!notes.is_empty()).then(|| ("note".into(), notes.join(" ").into())));
        let budget = budget.reserve(json!(page).to_string().len() + TRAILER_BYTES);
        let outside = || error!("the cursor points outside its response, or into a character; pass it unchanged");
        let length = match &self.content {
            Content::Text(text) => {
                let shown = budget.page_of(text.get(offset..).ok_or_else(outside)?);
                page.insert("body".into(), shown.into());
                shown.len()
            }
            Content::Binary(bytes) => {
                let rest = bytes.get(offset..).ok_or_else(outside)?;
                let shown = &rest[..budget.base64_page().min(rest.len())];
                page.insert("body_base64".into(), STANDARD.encode(shown).into());
                shown.len()
            }
        };
        let has_more = offset + length < self.content.len();
        page.insert("truncated".into(), (has_more || self.shortfall.is_some()).into());
        if has_more {
            page.insert("size".into(), self.content.len().into());
            page.insert("next_cursor".into(), format!("{id}:{}", offset + length).into());
        }
        Ok(page)
    }
}

fn key(call: &Call, id: &str) -> String {
    format!("{id} {}", call.caller.user.as_deref().unwrap_or_default())
}

/// The headers by name, with repeated ones joined. If they do not all fit, the longest are left out.
fn shown_headers(headers: &HeaderMap, mut room: Budget) -> Map<String, Value> {
    let joined = |name| {
        let values: Vec<_> = headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        values.join(if name == header::SET_COOKIE { "\n" } else { ", " })
    };
    let mut pairs: Vec<_> = headers.keys().map(|name| (name.to_string(), joined(name))).collect();
    pairs.sort_by_key(|(_, value)| encoded_len(value));
    pairs.retain(|(name, value)| room.take(&format!("\"{name}\":\"{value}\",")));
    pairs.sort();
    pairs.into_iter().map(|(name, value)| (name, value.into())).collect()
}
