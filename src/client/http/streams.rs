//! Reads event streams: that of an answer, and that of what a 2025 server says unasked. Resumes one that broke.
//!
//! Invariant: a resumption asks only for the rest of the stream, and never sends the request again.

use std::io::{BufRead, BufReader, ErrorKind};
use std::time::Duration;

use ureq::http::{HeaderValue, Method, Response};
use ureq::{Agent, Body};

use super::{HttpTransport, Plan, messages_in, sort_out};
use crate::client::{Answer, Patience};
use crate::error::Result;
use crate::net::http::is_media_type;
use crate::net::{agent, events};
use crate::protocol::{Id, MAX_MESSAGE_BYTES, Message, Revision};
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The pause before a broken stream is resumed, unless the server names one.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);

/// How often in a row a stream may end without a new event.
const MAX_EMPTY_RESUMPTIONS: usize = 5;
const SHORTEST_RETRY: Duration = Duration::from_millis(50);

impl HttpTransport {
    /// Reads an event stream. A 2025 server may end it early, and expect the client to ask for the rest.
    pub(super) fn read_stream(
        &self,
        agent: &Agent,
        mut response: Response<Body>,
        id: &Id,
        revision: Revision,
        patience: Patience,
        events: &mut dyn FnMut(Message),
    ) -> Result<Answer> {
        let (mut bookmark, mut empty_streams) = (Bookmark::default(), 0);
        loop {
            let mut stream = events_of(response);
            let lost = loop {
                match stream.next_message() {
                    Ok(Some(data)) => match sort_out(&data, id, true, events) {
                        Some(answer) => return Ok(answer),
                        None => continue,
                    },
                    Ok(None) => {
                        break error!("{} ended its answer early; the outcome is unknown", agent::origin(&self.uri));
                    }
                    Err(cause) if is_break(&cause) => break self.failure(cause.into()),
                    Err(cause) => return Err(self.failure(cause.into())),
                }
            };
            let has_moved_on = stream.last_id.is_some() && stream.last_id != bookmark.last_id;
            empty_streams = if has_moved_on { 0 } else { empty_streams + 1 };
            bookmark.advance(stream);
            let retry = bookmark.retry.unwrap_or(DEFAULT_RETRY).max(SHORTEST_RETRY);
            let may_resume = !revision.is_stateless() && empty_streams < MAX_EMPTY_RESUMPTIONS && retry <= self.timeout;
            if bookmark.last_id.is_none() || !may_resume || patience.cancel.is_cancelled() {
                return Err(lost);
            }
            patience.pause(retry);
            response = Some(self.call(agent, &bookmark.plan(revision), patience.deadline)?)
                .filter(is_event_stream)
                .ok_or(lost)?;
        }
    }

    /// Reads the stream that belongs to no request to its end, and says whether another is worth trying.
    pub(super) fn follow_stream(
        &self,
        revision: Revision,
        cancel: &Cancel,
        events: &mut dyn FnMut(Message),
    ) -> Result<bool> {
        let earlier = lock(&self.followed).clone();
        let (has_worked, mut bookmark) = (earlier.is_some(), earlier.unwrap_or_default());
        Patience { deadline: None, cancel }.pause(bookmark.retry.unwrap_or_default());
        self.agents.lend(cancel, |agent| {
            let response = self.call(agent, &bookmark.plan(revision), None)?;
            let status = response.status();
            if is_event_stream(&response) {
                let mut stream = events_of(response);
                while let Ok(Some(data)) = stream.next_message() {
                    messages_in(&data).for_each(&mut *events);
                }
                bookmark.advance(stream);
            // A fresh stream may be had where a resumed one is not.
            } else if bookmark.last_id.take().is_none() {
                // A server without such a stream may answer 404 too.
                if has_worked {
                    self.note_session_end(status, &self.read_body(response)?);
                }
                return Ok(status.is_server_error());
            }
            *lock(&self.followed) = Some(bookmark);
            Ok(true)
        })
    }
}

/// Where and when a 2025 server's stream may be resumed.
#[derive(Clone, Default)]
pub(super) struct Bookmark {
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl Bookmark {
    fn advance(&mut self, ended: events::Reader<impl BufRead>) {
        // An empty ID takes back the earlier one.
        self.last_id =
            ended.last_id.or(self.last_id.take()).filter(|id| !id.is_empty() && HeaderValue::try_from(id).is_ok());
        self.retry = ended.retry.or(self.retry);
    }

    fn plan(&self, revision: Revision) -> Plan<'static> {
        let mut plan = Plan::new(Method::GET, revision);
        plan.headers.extend(self.last_id.clone().map(|id| ("last-event-id".into(), id)));
        plan
    }
}

/// Whether the connection broke, as against a silence or an event that is too large.
fn is_break(cause: &std::io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted)
}

pub(super) fn is_event_stream(response: &Response<Body>) -> bool {
    let declared = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    response.status().is_success() && declared.is_some_and(|declared| is_media_type(declared, events::MEDIA_TYPE))
}

fn events_of(response: Response<Body>) -> events::Reader<impl BufRead> {
    events::Reader::new(BufReader::new(response.into_body().into_reader()), MAX_MESSAGE_BYTES)
}
