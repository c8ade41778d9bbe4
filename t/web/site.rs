//! A web server on loopback that writes whatever bytes a test wants, and remembers what it was sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// One request, as it arrived.
#[derive(Debug, Clone)]
pub struct Seen {
    /// Such as `GET /a?b`.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Counts from 0.
    pub connection: usize,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    fn read(input: &mut impl BufRead, connection: usize) -> Option<Self> {
        let mut lines = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let line = lines.next()?.trim_end_matches(" HTTP/1.1").to_owned();
        let pair = |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        let mut seen = Self { line, headers: lines.filter_map(pair).collect(), body: Vec::new(), connection };
        let length = seen.header("content-length").map_or(0, |length| length.parse().unwrap());
        input.take(length).read_to_end(&mut seen.body).ok()?;
        Some(seen)
    }
}

/// Serves until the test process ends.
pub struct Site {
    pub address: SocketAddr,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Site {
    /// A site that gives each request the bytes that `answer` makes.
    pub fn answering(answer: impl Fn(&Seen) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start(move |seen, mut socket| socket.write_all(&answer(seen)))
    }

    /// A site that answers everything with 200.
    pub fn serving(headers: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let bytes = response(200, headers, body.into());
        Self::start(move |_, mut socket| socket.write_all(&bytes))
    }

    /// An error from `serve` closes the connection.
    pub fn start(serve: impl Fn(&Seen, &TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0".parse().unwrap(), serve)
    }

    pub fn start_at(
        address: SocketAddr,
        serve: impl Fn(&Seen, &TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let site = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let shared = Arc::new((serve, Arc::clone(&site.seen)));
        thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || {
                    let ((serve, log), mut input) = (&*shared, BufReader::new(&socket));
                    while let Some(seen) = Seen::read(&mut input, connection) {
                        log.lock().unwrap().push(seen.clone());
                        serve(&seen, &socket).ok()?;
                    }
                    Some(())
                });
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.line).collect()
    }
}

/// A whole response. `headers` are separated by line feeds.
pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, headers): (_, String) = (body.as_ref(), headers.lines().map(|line| format!("{line}\r\n")).collect());
    [format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}
