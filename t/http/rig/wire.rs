//! A raw HTTP/1.1 client. It shares no code with the one that we ship, and sends whatever it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use crate::support::{DEADLINE, Reply, Revision, Value, assert_contains, json};

/// A request, to be changed at will before it is sent.
#[derive(Debug, Clone)]
pub struct Post {
    line: String,
    headers: Vec<(String, String)>,
    body: String,
}

impl Post {
    /// A request without a body.
    pub fn bare(method: &str, path: &str) -> Self {
        let request = Self { line: format!("{method} {path} HTTP/1.1"), headers: Vec::new(), body: String::new() };
        request.with("Host", "127.0.0.1")
    }

    /// A POST of `body` as JSON.
    pub fn json(path: &str, body: impl ToString) -> Self {
        let body = body.to_string();
        let request = Self::bare("POST", path).with("Content-Type", "application/json");
        let request = request.with("Accept", "application/json, text/event-stream");
        Self { body: body.clone(), ..request.with("Content-Length", &body.len().to_string()) }
    }

    /// An MCP request with id 1, and with the metadata and headers that `revision` demands.
    pub fn mcp(path: &str, revision: Revision, method: &str, mut params: Value) -> Self {
        let name = params["name"].as_str().or(params["uri"].as_str()).map(String::from);
        if revision == Revision::V2026_07 {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = revision.name().into();
            if meta["io.modelcontextprotocol/clientCapabilities"].is_null() {
                meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            }
        }
        let request = Self::json(path, json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        if revision == Revision::V2025_03 {
            return request;
        }
        let request = request.with("MCP-Protocol-Version", revision.name());
        match (revision, name) {
            (Revision::V2026_07, Some(name)) => request.with("Mcp-Method", method).with("Mcp-Name", &name),
            (Revision::V2026_07, None) => request.with("Mcp-Method", method),
            _ => request,
        }
    }

    /// Sets a header, in place of any of that name.
    pub fn with(self, name: &str, value: &str) -> Self {
        self.without(name).adding(name, value)
    }

    /// Adds a header, beside any of that name.
    pub fn adding(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Removes a header.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(held, _)| !held.eq_ignore_ascii_case(name));
        self
    }

    /// The request line and the headers, with the empty line.
    pub fn head(&self) -> String {
        self.headers
            .iter()
            .fold(format!("{}\r\n", self.line), |head, (name, value)| head + name + ": " + value + "\r\n")
            + "\r\n"
    }

    /// What follows the head.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// All of it.
    pub fn text(&self) -> String {
        self.head() + &self.body
    }
}

/// An answer's head, and its body unless that is an event stream.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

impl Answer {
    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(held, _)| held.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The JSON-RPC reply in an answer with this status.
    #[track_caller]
    pub fn reply(&self, status: u16) -> Reply {
        assert_eq!(self.status, status, "{self:?}");
        Reply(self.json())
    }

    /// It has this status, and its body contains `part`.
    #[track_caller]
    pub fn assert(&self, status: u16, part: &str) -> &Self {
        assert_eq!(self.status, status, "{self:?}");
        assert_contains(&self.body, part);
        self
    }
}

/// One connection.
pub struct Wire {
    socket: BufReader<TcpStream>,
    /// Of an event stream: what has been taken out of its chunks and not yet read.
    events: String,
}

impl Wire {
    /// Connects to a port on loopback.
    pub fn open(port: u16) -> Self {
        Self::open_at((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Connects to an address.
    pub fn open_at(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        Self { socket: BufReader::new(socket), events: String::new() }
    }

    /// The socket.
    pub fn socket(&self) -> &TcpStream {
        self.socket.get_ref()
    }

    /// Sends bytes as they are.
    #[track_caller]
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.socket().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends a request and reads its answer.
    #[track_caller]
    pub fn ask(&mut self, request: &Post) -> Answer {
        self.send(request.text()).answer()
    }

    /// Reads an answer.
    #[track_caller]
    pub fn answer(&mut self) -> Answer {
        let line = self.line();
        let Some(status) = line.strip_prefix("HTTP/1.1 ") else { panic!("expected an answer, not {line:?}") };
        let mut answer = Answer { status: status[..3].parse().unwrap(), headers: Vec::new(), body: String::new() };
        while let Some((name, value)) = self.line().split_once(':') {
            answer.headers.push((name.into(), value.trim().into()));
        }
        answer.body = self.exactly(answer.header("content-length").map_or(0, |length| length.parse().unwrap()));
        answer
    }

    /// The next message of a chunked event stream, or `None` at its end.
    #[track_caller]
    pub fn event(&mut self) -> Option<Value> {
        loop {
            let block = self.event_block()?;
            if let Some(data) = block.lines().find_map(|line| line.strip_prefix("data: ")) {
                return Some(serde_json::from_str(data).unwrap());
            }
        }
    }

    /// The text of the next event or comment.
    #[track_caller]
    pub fn event_block(&mut self) -> Option<String> {
        while !self.events.contains("\n\n") {
            let length = usize::from_str_radix(&self.line(), 16).expect("a chunk's length");
            let chunk = self.exactly(length);
            assert_eq!(self.line(), "");
            if length == 0 {
                return None;
            }
            self.events += &chunk;
        }
        let end = self.events.find("\n\n")? + 2;
        Some(self.events.drain(..end).collect())
    }

    /// A line without its ending. It is empty once the server has closed.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.socket.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Waits until the server closes, and returns what it sent until then.
    #[track_caller]
    pub fn rest(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.socket.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the server did not close");
        }
        rest
    }

    #[track_caller]
    fn exactly(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.socket.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }
}
