//! One tab's WebSocket: the upgrade, the hello, and what the tab says from then on.
//!
//! Invariant: a message that breaks the protocol closes this connection with its reason, and harms no other.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tungstenite::protocol::frame::{CloseFrame, Frame};
use tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use tungstenite::{Error, Message};

use super::calls::Answer;
use super::tabs::{Document, Place, Tab};
use super::{Browser, permission};
use crate::error::{Context, Result};
use crate::net::http::{Request, header};
use crate::peers::{Framing, MAX_NAME_BYTES, Peer};
use crate::protocol::MAX_MESSAGE_BYTES;
use crate::server::listener::Guest;
use crate::sys::lock;
use crate::text::budget::Budget;
use crate::text::escape;

const PROTOCOL: &str = "mcp-webbrowser";
const HELLO_LIMIT: Duration = Duration::from_secs(15);
const READ_BUFFER_BYTES: usize = 32 << 10;

/// What a control frame leaves for the reason of a close.
const MAX_REASON_BYTES: usize = 123;

/// Why a connection ends.
enum End {
    /// The tab broke the protocol, and is told how.
    Fault(String),
    /// It is gone.
    Lost(String),
    /// Its user withdrew it.
    Quit,
}

impl From<String> for End {
    fn from(fault: String) -> Self {
        Self::Fault(fault)
    }
}

/// Serves a tab until its connection ends. An error refuses the upgrade.
pub fn serve(browser: &Browser, target: &str, request: &Request, mut guest: Guest) -> Result<()> {
    let target = decoded(target)?;
    guest.write_all(upgrade(request)?.as_bytes()).context(|| "cannot answer the upgrade")?;
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().read_buffer_size(READ_BUFFER_BYTES);
    let mut frames = WebSocketContext::new(Role::Server, Some(config.max_message_size(limit).max_frame_size(limit)));
    let stream = guest.stream.clone();
    let refusal = match greet(&target, &mut frames, &mut guest) {
        Ok(tab) => converse(browser, &tab, frames, guest).err().map(|error| error.to_string()),
        Err(End::Fault(why) | End::Lost(why)) => Some(why),
        Err(End::Quit) => None,
    };
    if let Some(why) = refusal {
        browser.server().log.activity(format_args!("refused tab {}: {why}", escape::line(&target)));
        let _ = stream.send(&close_frame(CloseCode::Protocol, &why));
    }
    Ok(())
}

fn decoded(target: &str) -> Result<String> {
    let text = percent_encoding::percent_decode_str(target).decode_utf8().unwrap_or_default();
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
    let is_well_formed = target.split('%').skip(1).all(is_escape) && !target.contains('/');
    if !is_well_formed || !(1..=MAX_NAME_BYTES).contains(&text.len()) || text.contains(char::is_control) {
        bail!("connect to /TOKEN/TARGET, where TARGET is 1 to {MAX_NAME_BYTES} bytes of URL-encoded text");
    }
    Ok(text.into())
}

/// The head of the response that accepts `request`.
fn upgrade(request: &Request) -> Result<String> {
    let (Some(key), Some("13")) = (request.header("sec-websocket-key"), request.header("sec-websocket-version")) else {
        bail!("a WebSocket request needs Sec-WebSocket-Key, and Sec-WebSocket-Version: 13")
    };
    let is_offered = request.list(header::SEC_WEBSOCKET_PROTOCOL).any(|offered| offered == PROTOCOL);
    let chosen = if is_offered { format!("Sec-WebSocket-Protocol: {PROTOCOL}\r\n") } else { String::new() };
    let accept = derive_accept_key(key.as_bytes());
    Ok(format!(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Accept: {accept}\r\n{chosen}\r\n"
    ))
}

fn greet(target: &str, frames: &mut WebSocketContext, guest: &mut Guest) -> Result<Arc<Tab>, End> {
    guest.set_read_limit(Some(HELLO_LIMIT));
    let text = next_text(frames, guest)?;
    guest.set_read_limit(None);
    let hello = Parts::of(&text)?;
    if hello.kind != PROTOCOL {
        return Err(format!("the first message must be the hello, [\"{PROTOCOL}\", 1, MINOR, ...]").into());
    }
    match hello.get::<u64>(1)? {
        1 => {}
        major => return Err(format!("protocol version {major} is not supported; this server speaks 1").into()),
    }
    let (minor, instance, (place, origin)) =
        (hello.get(2)?, hello.get::<String>(3)?, hello.get::<Place>(4)?.checked()?);
    let framing = Framing { message: text_frame, ping: bytes_of(Frame::ping(Vec::new())) };
    let document = Document { minor, origin, place: Mutex::new(place), revision: OnceLock::new() };
    Peer::new(target, &instance, guest, framing, document).map_err(|error| End::Fault(error.to_string()))
}

fn converse(browser: &Browser, tab: &Arc<Tab>, mut frames: WebSocketContext, guest: Guest) -> Result<()> {
    let tabs = &browser.tabs;
    let _ = tab.send(&json!(["welcome", tab.name, tab.instance, tabs.arrive(tab)]));
    if tab.state.knows_marks() && tabs.is_marked(tab) {
        let _ = tab.send(&json!(["marked", true]));
    }
    if tabs.revision(tab).is_none() {
        let name = escape::line(&tab.name);
        browser.server().log.activity(format_args!("tab {name}: at another origin, and hidden until it is allowed"));
    }
    tabs.peers.serve(tab, guest, |mut incoming| {
        let end = loop {
            if let Err(end) = next_text(&mut frames, &mut incoming).and_then(|text| hear(browser, tab, &text)) {
                break end;
            }
        };
        let (code, why) = match end {
            End::Fault(why) => (CloseCode::Protocol, why),
            End::Lost(why) => (CloseCode::Normal, why),
            End::Quit => {
                tabs.forget(&tab.name);
                if let Err(error) = permission::delete_rules_of(&tab.name, &browser.server().policy) {
                    browser.server().log.warn(format_args!("the rules for a disconnected tab are kept: {error}"));
                }
                (CloseCode::Normal, "the user withdrew it".into())
            }
        };
        tab.end_with(&why, close_frame(code, &why));
        why
    })
}

fn hear(browser: &Browser, tab: &Tab, text: &str) -> Result<(), End> {
    if let Some(why) = tab.why_ended() {
        return Err(End::Lost(why));
    }
    let message = Parts::of(text)?;
    let answer = match message.kind.as_str() {
        "reply" if message.get(2)? => message.get(3).and_then(|value| Ok(Answer::Value(value, message.get(4)?))),
        "reply" => Err(message.get(3)?),
        "ready" => Ok(Answer::Ready),
        "navigating" => Ok(Answer::Leaving { origin: message.get(2)? }),
        "navigated" => move_within(tab, message.get(2)?).map(|()| Ok(Answer::Navigated))?,
        "state" => return move_within(tab, message.get(1)?),
        "quit" => return Err(End::Quit),
        kind => {
            match kind {
                "allowed" => browser.tabs.allow(tab),
                "mark" => browser.tabs.mark(tab, message.get(1)?),
                "ping" => drop(tab.send(&json!(["pong"]))),
                _ => return Err(format!("unknown message \"{}\"", escape::shortened(kind, 40)).into()),
            }
            return Ok(());
        }
    };
    tab.deliver(message.get::<std::num::NonZeroU64>(1)?.get(), answer.map(|answer| json!(answer)));
    Ok(())
}

/// Takes a new address and title for the same document.
fn move_within(tab: &Tab, place: Place) -> Result<(), End> {
    let (place, origin) = place.checked()?;
    if origin != tab.state.origin {
        return Err(End::Fault("a document cannot change its origin".into()));
    }
    *lock(&tab.state.place) = place;
    Ok(())
}

/// A message whose parts are not yet decoded, so that an unreadable value costs only its call.
struct Parts<'a> {
    kind: String,
    all: Vec<&'a RawValue>,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Result<Self, String> {
        let all: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
        let kind = all.first().and_then(|kind| serde_json::from_str(kind.get()).ok());
        Ok(Self { kind: kind.ok_or("each message must be a JSON array that starts with a string")?, all })
    }

    /// A part that is missing counts as null.
    fn get<T: Deserialize<'a>>(&self, index: usize) -> Result<T, String> {
        serde_json::from_str(self.all.get(index).map_or("null", |part| part.get())).map_err(|cause| {
            let cause = escape::shortened(&cause.to_string(), 100);
            format!("part {index} of the tab's \"{}\" is invalid: {cause}", self.kind)
        })
    }
}

fn next_text(frames: &mut WebSocketContext, stream: &mut (impl Read + Write)) -> Result<tungstenite::Utf8Bytes, End> {
    use tungstenite::error::ProtocolError::ResetWithoutClosingHandshake;
    let closed = || End::Lost("it was closed or has left the page".into());
    loop {
        return match frames.read(stream) {
            Ok(Message::Text(text)) => Ok(text),
            Ok(Message::Binary(_)) => Err(End::Fault("messages must be text frames".into())),
            Ok(Message::Close(_)) | Err(Error::Protocol(ResetWithoutClosingHandshake)) => Err(closed()),
            Ok(_) => continue,
            Err(Error::Io(cause)) if cause.kind() == io::ErrorKind::ConnectionReset => Err(closed()),
            Err(Error::Io(cause)) => Err(End::Lost(cause.to_string())),
            Err(cause) => Err(End::Fault(escape::shortened(&cause.to_string(), 200))),
        };
    }
}

fn text_frame(message: &Value) -> Vec<u8> {
    bytes_of(Frame::message(message.to_string(), OpCode::Data(Data::Text), true))
}

fn close_frame(code: CloseCode, why: &str) -> Vec<u8> {
    let reason = Budget::of_content(MAX_REASON_BYTES).take_start(why).into();
    bytes_of(Frame::close(Some(CloseFrame { code, reason })))
}

fn bytes_of(frame: Frame) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(frame.len());
    frame.format(&mut bytes).expect("a vector takes everything");
    bytes
}
