//! Times the listener on loopback: latency and throughput by number of connections, and what load leaves behind.
//!
//! Beside it runs the floor: a thread per connection that answers fixed bytes without looking at the request.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../http/rig/mod.rs"]
pub mod rig;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token};

use crate::measure::race;
use crate::support::{DEADLINE, Home, Revision, json, wait_until};
use crate::table::{Figure, Row, Table};
use rig::{Listening, Post, TOKEN, Wire};

const CONNECTIONS: [usize; 3] = [1, 32, 500];
const REQUESTS_PER_TURN: usize = 5000;
const TURNS: usize = 4;

pub fn run(table: &mut Table) {
    let names = ["ping", "read"].map(|work| CONNECTIONS.map(|count| format!("http/{work}/{count}")));
    let wanted = names.clone().map(|names| names.map(|name| table.wants(&name)));
    let [stalled, leftovers] = ["http/stalled", "http/leftovers"].map(|name| table.wants(name));
    if !wanted.as_flattened().contains(&true) && !stalled && !leftovers {
        return;
    }
    let home = Home::create();
    home.write("project/a.txt", "0123456789abcde\n".repeat(64));
    home.rules("fs-default", "[rule]\naction=read\ndecision=allow\nsandbox-grants=workdir-read\n");
    // Tokens from the file cost what managed users cost: a look at it for each request.
    home.settings(&format!("[program mcp-fs]\ntokens = {TOKEN}\n"));
    let server = Listening::start(&mut home.command("mcp-fs", &["--bind", ":0", "project"]));
    let ping = Post::mcp(&server.path, Revision::V2025_11, "ping", json!({}));
    let read = server.calling(Revision::V2026_07, "file-read", json!({"path": "a.txt"}));
    server.ask(&read).reply(200).assert_ok();

    for (index, (request, work)) in [(&ping, "ping"), (&read, "file-read of 1 KB")].into_iter().enumerate() {
        let call = Call::learn(&server, request);
        let floor = call.start_floor();
        for (place, count) in CONNECTIONS.into_iter().enumerate().filter(|(place, _)| wanted[index][*place]) {
            let [ours, floor] = call.compare([server.port, floor], count);
            let work = format!("{work} on {count} connections: {:.0}/s, floor {:.0}/s", ours.rate(), floor.rate());
            let row = Row::new(&names[index][place], &work, ours.percentile(50)).beside("floor", floor.percentile(50));
            table.add(row.also("our 99th percentile", ours.percentile(99)));
        }
    }
    if stalled {
        table.add(among_stalled(&home, &server, &ping));
    }
    if leftovers {
        table.add(after_load(&server, &Call::learn(&server, &read)));
    }
}

fn among_stalled(home: &Home, server: &Listening, ping: &Post) -> Row {
    let alone = Listening::fs(home, &[]);
    let mut held: Vec<Wire> = (0..500).map(|_| server.connect()).collect();
    held.iter_mut().step_by(2).for_each(|connection| _ = connection.send("POST / HTTP/1.1\r\nHo"));
    let visit = |server: &Listening| {
        let start = Instant::now();
        assert_eq!(server.ask(ping).status, 200);
        start.elapsed()
    };
    let [crowded, alone] = race(10, 20, [Box::new(|| visit(server)), Box::new(|| visit(&alone))]);
    Row::new("http/stalled", "connect and ping, with 500 idle or stalled connections", crowded)
        .beside("with none", alone)
}

fn after_load(server: &Listening, call: &Call) -> Row {
    let settle = |requests| {
        call.drive(server.port, 32, requests, &mut Figures::default());
        let is_connection =
            |task: std::fs::DirEntry| std::fs::read(task.path().join("comm")).is_ok_and(|name| name == b"connection\n");
        let tasks = format!("/proc/{}/task", server.process().id);
        wait_until("the connections to end", || !std::fs::read_dir(&tasks).unwrap().flatten().any(is_connection));
        (
            Figure::Bytes(server.process().figure("status", "RssAnon").unwrap() * 1024),
            server.descriptors_and_threads()[0],
        )
    };
    let (before, after) = (settle(10_000), settle(100_000));
    let work = format!("memory after 100,000 more reads; descriptors {} before, {} after", before.1, after.1);
    Row::new("http/leftovers", &work, after.0).beside("before", before.0).at_most(1.1)
}

#[derive(Default)]
struct Figures {
    latencies: Vec<Duration>,
    time: Duration,
}

impl Figures {
    fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.time.as_secs_f64()
    }

    fn percentile(&self, percent: usize) -> Duration {
        *self.latencies.clone().select_nth_unstable(self.latencies.len() * percent / 100).1
    }
}

/// A request and the answer that it always gets, as bytes.
struct Call {
    request: Vec<u8>,
    answer: Vec<u8>,
}

impl Call {
    fn learn(server: &Listening, request: &Post) -> Self {
        let request = request.clone().with("X-Request-Id", "bench");
        let whole = String::from_utf8(server.connect().send(request.clone().with("Connection", "close").text()).rest());
        Self { request: request.text().into(), answer: whole.unwrap().replace("Connection: close\r\n", "").into() }
    }

    /// Returns its port. Its threads end with the benchmark.
    fn start_floor(&self) -> u16 {
        let door = TcpListener::bind("127.0.0.1:0").unwrap();
        nix::sys::socket::listen(&door, nix::sys::socket::Backlog::MAXCONN).unwrap();
        let (port, length, answer) = (door.local_addr().unwrap().port(), self.request.len(), self.answer.clone());
        thread::spawn(move || {
            for mut socket in door.incoming().map(Result::unwrap) {
                let (mut request, answer) = (vec![0; length], answer.clone());
                thread::spawn(move || {
                    while socket.read_exact(&mut request).and_then(|()| socket.write_all(&answer)).is_ok() {}
                });
            }
        });
        port
    }

    fn compare(&self, ports: [u16; 2], connections: usize) -> [Figures; 2] {
        let mut figures = [Figures::default(), Figures::default()];
        for side in (0..2 * TURNS).map(|turn| turn % 2) {
            self.drive(ports[side], connections, REQUESTS_PER_TURN, &mut figures[side]);
        }
        figures
    }

    /// One thread keeps a request open on every connection, and checks each answer byte for byte.
    fn drive(&self, port: u16, connections: usize, requests: usize, figures: &mut Figures) {
        let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(64));
        let mut buffer = vec![0; self.answer.len()];
        let mut open = |index| {
            let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
            socket.write_all(&self.request).and_then(|()| socket.read_exact(&mut buffer)).unwrap();
            let mut socket = mio::net::TcpStream::from_std(socket);
            poll.registry().register(&mut socket, Token(index), Interest::READABLE).unwrap();
            socket
        };
        let mut sockets: Vec<_> = (0..connections).map(&mut open).collect();
        let send = |socket: &mut mio::net::TcpStream| {
            let sent = Instant::now();
            socket.write_all(&self.request).map(|()| sent).unwrap()
        };
        let start = Instant::now();
        let mut sent: Vec<Instant> = sockets.iter_mut().map(send).collect();
        let mut answered = 0;
        while answered < requests {
            poll.poll(&mut events, Some(DEADLINE)).unwrap();
            assert!(!events.is_empty(), "no answer came");
            for Token(index) in events.iter().map(|event| event.token()) {
                sockets[index].read_exact(&mut buffer).unwrap();
                assert!(buffer == self.answer, "{}", String::from_utf8_lossy(&buffer));
                figures.latencies.push(sent[index].elapsed());
                answered += 1;
                if answered + connections <= requests {
                    sent[index] = send(&mut sockets[index]);
                }
            }
        }
        figures.time += start.elapsed();
    }
}
