//! An editor's connection: its hello, and the messages of wire protocol 1.0.
//!
//! Invariant: an editor whose hello names no extension gets nothing that the original plugin does not know.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::Vim;
use super::editor::View;
use super::stream::Messages;
use crate::error::Result;
use crate::peers::{Framing, Peer};
use crate::server::listener::{Guest, Guests};

const PROTOCOL: &str = "mcp-vim";

/// What runs at the other end.
pub struct Plugin {
    /// Whether it has the methods that our plugin adds to the protocol.
    pub is_ours: bool,
    /// The editor's home directory, which may be on another machine.
    pub home: Option<PathBuf>,
    /// How the names of its backups end.
    pub copy_endings: Vec<String>,
    /// What the original plugin last said of its files. It is not asked again before a call is approved.
    pub last_view: Mutex<Option<View>>,
}

impl Guests for Vim {
    fn hello(&self, protocol: &str, details: &[Value], guest: Guest) -> Result<()> {
        if protocol != PROTOCOL {
            bail!("this is mcp-vim, which takes only editors; check the port");
        }
        let (name, instance, extension) = match details {
            [major, ..] if major != 1 => bail!("this server speaks protocol 1; install the plugin that came with it"),
            [_, Value::Number(_), Value::String(name), Value::String(instance), rest @ ..] => {
                (name, instance, rest.first().unwrap_or(&Value::Null))
            }
            _ => bail!("open with [\"{PROTOCOL}\", TOKEN, 1, 0, TARGET, INSTANCE_ID]"),
        };
        let is_ours = extension["extension"] == 1;
        let home = extension["home"].as_str().map(PathBuf::from).filter(|home| home.is_absolute());
        let endings = extension["copy_endings"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let copy_endings = endings.filter(|ending| !ending.is_empty()).map(Into::into).collect();
        // No call has the ID 0, so the reply is dropped.
        let ping = frame(&json!(["call", 0, if is_ours { "ping" } else { "state" }]));
        let plugin = Plugin { is_ours, home, copy_endings, last_view: Mutex::default() };
        let peer = Peer::new(name, instance, &guest, Framing { message: frame, ping }, plugin)?;
        if is_ours {
            peer.send(&json!(["welcome"])).ok();
        }
        let stream = guest.stream.clone();
        self.editors.serve(&peer, guest, |incoming| listen(&peer, incoming)).inspect_err(|refusal| {
            // The listener's refusal has no envelope, and the original plugin would not show it.
            if !is_ours {
                (&*stream).write_all(&frame(&json!(["echo", format!("{PROTOCOL}: {refusal}")]))).ok();
            }
        })
    }
}

fn frame(message: &Value) -> Vec<u8> {
    format!("[0,{message}]\n").into_bytes()
}

/// Passes replies on, and returns why the connection is over.
fn listen(peer: &Peer<Plugin>, incoming: impl Read) -> String {
    let mut messages = Messages::new(incoming);
    loop {
        let mut envelope = match messages.read() {
            Ok(envelope) => envelope,
            Err(cause) => return cause.to_string(),
        };
        let Some([Value::Number(_), Value::Array(message)]) = envelope.as_array_mut().map(Vec::as_mut_slice) else {
            return "it sent something other than [NUMBER, MESSAGE]".into();
        };
        match &mut message[..] {
            [verb, id, succeeded, result] if verb == "reply" && id.is_u64() => {
                let answer = match result.take() {
                    result if *succeeded == 1 || *succeeded == true => Ok(result),
                    Value::String(text) => Err(text),
                    other => Err(other.to_string()),
                };
                peer.deliver(id.as_u64().unwrap_or_default(), answer);
            }
            [verb, ..] if verb == "reply" => return "it sent a malformed reply".into(),
            [verb, ..] if verb == "quit" => return "it has quit, or was disconnected by its user".into(),
            _ => {}
        }
    }
}
