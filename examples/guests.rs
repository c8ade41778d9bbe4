//! A server whose port also takes guests, and sends them back what they say.
//!
//! One kind opens with the line `["echo", TOKEN, NAME]`, the other with a WebSocket to `/TOKEN/NAME`.

use std::io::{self, Write};

use anyevent_mcp::bail;
use anyevent_mcp::config::options::Program;
use anyevent_mcp::error::{Context, Result};
use anyevent_mcp::net::http::Request;
use anyevent_mcp::server::listener::{Guest, Guests};
use anyevent_mcp::server::{App, Service, Start};
use serde_json::Value;
use tungstenite::WebSocket;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;

struct Echo;

impl Service for Echo {
    fn guests(&self) -> Option<&dyn Guests> {
        Some(self)
    }
}

impl Guests for Echo {
    fn hello(&self, protocol: &str, details: &[Value], mut guest: Guest) -> Result<()> {
        let ("echo", [Value::String(name)]) = (protocol, details) else { bail!("open with [\"echo\", TOKEN, NAME]") };
        let stream = guest.stream.clone();
        writeln!(guest, "welcome, {name}").and_then(|()| io::copy(&mut guest, &mut &*stream)).ok();
        Ok(())
    }

    fn websocket(&self, name: &str, request: &Request, mut guest: Guest) -> Result<()> {
        let Some(key) = request.header("sec-websocket-key") else { bail!("Sec-WebSocket-Key is missing") };
        let upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket";
        let answer = format!("{upgrade}\r\nSec-WebSocket-Accept: {}\r\n\r\n", derive_accept_key(key.as_bytes()));
        guest.write_all(answer.as_bytes()).context(|| "cannot answer")?;
        let mut socket = WebSocket::from_raw_socket(guest, Role::Server, None);
        while let Ok(message) = socket.read() {
            if message.is_text() && socket.send(format!("{name}: {message}").into()).is_err() {
                break;
            }
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    App::new(Program { name: "guests", summary: "echo to guests", ..Program::EMPTY }).main(|_| Ok(Start::Serve(Echo)))
}
