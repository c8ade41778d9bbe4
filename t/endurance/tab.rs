//! A scripted browser tab, which dials again whenever it loses its server.

use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use tungstenite::Message;

use crate::http::rig::TOKEN;
use crate::support::{Value, json};

/// The tab `tab`. The value of any code is that code. It stops dialling when dropped.
pub struct Tab(Arc<Mutex<Vec<String>>>);

impl Tab {
    pub fn start(server: SocketAddr) -> Self {
        let tab = Self(Arc::default());
        let executed = Arc::downgrade(&tab.0);
        thread::spawn(move || {
            while executed.strong_count() > 0 {
                serve(server, &executed);
                thread::sleep(Duration::from_millis(50));
            }
        });
        tab
    }

    /// All the code that it was sent.
    pub fn executed(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn serve(server: SocketAddr, executed: &Weak<Mutex<Vec<String>>>) -> Option<()> {
    let stream = TcpStream::connect(server).ok()?;
    stream.set_nodelay(true).ok()?;
    let (mut socket, _) = tungstenite::client(format!("ws://{server}/{TOKEN}/tab"), stream).ok()?;
    let hello = json!(["mcp-webbrowser", 1, 0, "one", {"url": "https://page.example/", "title": "A"}]);
    socket.send(hello.to_string().into()).ok()?;
    loop {
        let Message::Text(text) = socket.read().ok()? else { continue };
        let message: Value = serde_json::from_str(&text).unwrap();
        if let Some(code) = message[3]["code"].as_str() {
            executed.upgrade()?.lock().unwrap().push(code.into());
            socket.send(json!(["reply", message[1], true, code]).to_string().into()).ok()?;
        }
    }
}
