//! A web server on loopback that remembers what reaches it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

/// It keeps connections open whatever the client says, and lasts as long as the tests do.
pub struct Site {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
    connections: Arc<Mutex<usize>>,
}

impl Site {
    /// Answers with a request's body, or else with `text`.
    pub fn start(text: &'static str) -> Self {
        Self::serving(text, Path::new("/nonexistent"))
    }

    /// The same, but a path that names a file below `directory` gets that.
    pub fn serving(text: &'static str, directory: &Path) -> Self {
        let door = TcpListener::bind("127.0.0.1:0").unwrap();
        let site =
            Self { port: door.local_addr().unwrap().port(), requests: Arc::default(), connections: Arc::default() };
        let (requests, connections, directory) =
            (site.requests.clone(), site.connections.clone(), directory.to_owned());
        thread::spawn(move || {
            for peer in door.incoming().flatten() {
                *connections.lock().unwrap() += 1;
                let (requests, directory) = (requests.clone(), directory.clone());
                thread::spawn(move || serve(&peer, text, directory, &requests));
            }
        });
        site
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// The grant for this site alone.
    pub fn grant(&self) -> String {
        format!("network:127.0.0.1:{}", self.port)
    }

    /// The heads of its requests, in lower case.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        *self.connections.lock().unwrap()
    }
}

fn serve(mut peer: &TcpStream, text: &str, directory: PathBuf, requests: &Mutex<Vec<String>>) -> Option<()> {
    let mut reader = BufReader::new(peer);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|count| *count > 0)?;
        }
        let file = directory.join(head.split([' ', '?']).nth(1)?.trim_start_matches('/'));
        let head = head.to_lowercase();
        requests.lock().unwrap().push(head.clone());
        if head.contains("expect: 100-continue") {
            peer.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").ok()?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        if body.is_empty() {
            body = fs::read(file).unwrap_or(text.into());
        }
        let head = format!("HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: {}\r\n\r\n", body.len());
        peer.write_all(&[head.as_bytes(), &body].concat()).ok()?;
    }
}
