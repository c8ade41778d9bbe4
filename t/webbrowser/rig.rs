//! A server on a free port, a scripted tab that speaks the wire protocol, and a real browser with pages to visit.

use std::net::TcpStream;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use tungstenite::{Message, WebSocket};

use super::manager::{ManagedPage, Manager, OPEN_POLICY};
use crate::support::*;
use crate::web::site::{Site, response};

pub const TOKEN: &str = "s3cret-for-tabs";
pub const ALLOW_ALL: &[&str] = &["--auto-allow", "*"];
pub const PAGE: &str = "https://page.example/a";

/// The strictest policy that a page can have. It reports what it blocks.
pub const STRICT: &str =
    "Content-Security-Policy: default-src 'none'; require-trusted-types-for 'script'; trusted-types";

/// Skips the test unless the program was built.
macro_rules! need_server {
    () => {
        if !servers().contains(&"mcp-webbrowser") {
            skip!("mcp-webbrowser is not built");
        }
    };
}

/// Skips the test unless it can use a real browser.
macro_rules! need_browser {
    () => {
        need_server!();
        need_level_1!();
        need_programs!("chromium");
    };
}
pub(super) use {need_browser, need_server};

pub fn command(home: &Home, options: &[&str]) -> Command {
    home.server_command("mcp-webbrowser", &[&["--bind", ":0", "--token", TOKEN], options].concat())
}

/// A session with a server that tabs can reach.
pub struct Server {
    session: Session,
    pub port: u16,
}

impl Server {
    pub fn start(home: &Home, options: &[&str]) -> Self {
        Self::of(Session::open(&mut command(home, options), Revision::V2025_11))
    }

    pub fn of(session: Session) -> Self {
        let log = session.wait_for_stderr(" TLS\n");
        let port = log.split("listening on 127.0.0.1:").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        Self { session, port }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{TOKEN}/", self.port)
    }

    pub fn script_url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp-webbrowser.user.js", self.port)
    }

    #[track_caller]
    pub fn tabs(&mut self) -> Vec<Value> {
        self.call("tabs", json!({})).object()["tabs"].as_array().unwrap().clone()
    }

    /// Waits until one tab is listed and is as `wanted`.
    #[track_caller]
    pub fn wait_for_tab(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for("a tab", || self.tabs().into_iter().find(&wanted))
    }

    #[track_caller]
    pub fn wait_for_no_tabs(&mut self) {
        wait_until("no tab to be listed", || self.tabs().is_empty());
    }

    /// A WebSocket to `path`, or the status of its refusal.
    pub fn dial(&self, path: &str) -> Result<Tab, u16> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        match tungstenite::client(format!("ws://127.0.0.1:{}{path}", self.port), stream) {
            Ok((socket, _)) => Ok(Tab { socket, revision: 0 }),
            Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(refusal))) => {
                Err(refusal.status().into())
            }
            Err(other) => panic!("{other}"),
        }
    }

    /// A welcomed tab that speaks protocol 1.`minor`.
    #[track_caller]
    pub fn tab_at(&self, target: &str, minor: u64, instance: &str, url: &str) -> Tab {
        let mut tab = self.dial(&format!("/{TOKEN}/{target}")).unwrap();
        tab.send(json!(["mcp-webbrowser", 1, minor, instance, {"url": url, "title": "A", "origin": "https://lie"}]));
        let welcome = tab.next();
        assert_eq!((&welcome[0], &welcome[2]), (&json!("welcome"), &json!(instance)));
        tab.revision = welcome[3].as_u64().unwrap();
        tab
    }

    /// The tab `t`, at [`PAGE`].
    #[track_caller]
    pub fn tab(&self, minor: u64) -> Tab {
        self.tab_at("t", minor, "one", PAGE)
    }
}

impl Deref for Server {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl DerefMut for Server {
    fn deref_mut(&mut self) -> &mut Session {
        &mut self.session
    }
}

/// The far end of a tab's connection.
pub struct Tab {
    pub socket: WebSocket<TcpStream>,
    pub revision: u64,
}

impl Tab {
    pub fn send(&mut self, message: Value) {
        self.socket.send(message.to_string().into()).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        loop {
            match self.socket.read().unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Ping(_) => {}
                other => panic!("the server sent {other:?}"),
            }
        }
    }

    /// The ID and parameters of the next message, which must call `method`.
    #[track_caller]
    pub fn called(&mut self, method: &str) -> (Value, Value) {
        let mut call = self.next();
        assert_eq!((&call[0], &call[2]), (&json!("call"), &json!(method)), "{call}");
        (call[1].take(), call[3].take())
    }

    /// Answers the next call, and returns its parameters.
    #[track_caller]
    pub fn answer(&mut self, method: &str, value: Value) -> Value {
        let (id, parameters) = self.called(method);
        self.send(json!(["reply", id, true, value]));
        parameters
    }

    /// Takes the next call up to its `proceed`, and returns its ID.
    #[track_caller]
    pub fn proceed(&mut self, method: &str) -> Value {
        let (id, _) = self.called(method);
        self.send(json!(["ready", id]));
        assert_eq!(self.next().as_array().unwrap()[..2], [json!("proceed"), id.clone()]);
        id
    }

    /// Waits until the server has heard everything, and checks that it had sent nothing.
    #[track_caller]
    pub fn settle(&mut self) {
        self.send(json!(["ping"]));
        assert_eq!(self.next(), json!(["pong"]));
    }

    /// The code and reason with which the server closes.
    #[track_caller]
    pub fn closed(&mut self) -> (u16, String) {
        match self.socket.read().unwrap() {
            Message::Close(Some(frame)) => (frame.code.into(), frame.reason.to_string()),
            other => panic!("the server sent {other:?}"),
        }
    }
}

/// Serves each `(path, headers, HTML)`, whatever the query.
pub fn site(pages: &[(&'static str, &'static str, &str)]) -> Site {
    let pages: Vec<_> = pages.iter().map(|(path, headers, html)| (*path, *headers, html.to_string())).collect();
    Site::answering(move |seen| match pages.iter().find(|page| seen.line.split([' ', '?']).nth(1) == Some(page.0)) {
        Some((_, headers, html)) => response(
            200,
            &format!("Content-Type: text/html; charset=utf-8\n{headers}"),
            format!("<!doctype html>{html}"),
        ),
        None => response(204, "", ""),
    })
}

/// A server that allows everything, and a real tab that is connected to it.
pub struct Live {
    pub server: Server,
    pub page: ManagedPage,
    pub manager: Manager,
    pub target: Value,
    _home: Home,
}

impl Live {
    pub fn at(url: &str) -> Self {
        let home = Home::create();
        let mut server = Server::start(&home, &[ALLOW_ALL, &["--set", "peer_timeout=50"]].concat());
        let manager = Manager::installing(&server.script_url(), OPEN_POLICY);
        let page = manager.open(url);
        page.allow(&server.url());
        let target = server.wait_for_tab(|_| true)["target"].take();
        Self { server, page, manager, target, _home: home }
    }

    pub fn begin(&mut self, tool: &str, mut arguments: Value) -> u64 {
        arguments["target"] = self.target.clone();
        self.server.begin_call(tool, arguments)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.begin(tool, arguments);
        self.server.reply(id)
    }

    #[track_caller]
    pub fn execute(&mut self, code: &str) -> Reply {
        self.call("execute", json!({"code": code}))
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        self.call("read-page", json!({})).object()
    }

    /// Reads the page, and returns the number of the control with this name.
    #[track_caller]
    pub fn number(&mut self, name: &str) -> Value {
        control(&self.read(), name)["number"].clone()
    }

    /// Reads the page, and uses the control with this name.
    #[track_caller]
    pub fn using(&mut self, tool: &str, name: &str, mut arguments: Value) -> Reply {
        arguments["element"] = self.number(name);
        self.call(tool, arguments)
    }
}

/// The entry of a result's outline that has this name.
#[track_caller]
pub fn control<'a>(page: &'a Value, name: &str) -> &'a Value {
    let found = page["outline"].as_array().unwrap().iter().find(|control| control["name"] == name);
    found.unwrap_or_else(|| panic!("no control is called {name:?}: {page}"))
}
