//! Races `exec` of `true` against bare bubblewrap with the same mounts, and against srt.
//! Also times a command that joins a job, and the proxy beside the open network.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::measure::{race, system_program, time_process};
use crate::servers;
use crate::support::{Value, json, node};
use crate::table::{Row, Table};
use crate::trees::{Size, Tree};
use crate::wire::Wire;

pub fn run(table: &mut Table) {
    for (name, suite) in [("exec", exec as fn(&mut Table)), ("jobs", jobs), ("proxy", proxy)] {
        if table.wants(name) {
            suite(table);
        }
    }
}

fn exec(table: &mut Table) {
    let tree = Tree::lay_out(Size::Small);
    tree.home.sh("git init -q");
    let mut server = Wire::open(&mut servers::ours(&tree.home, &tree.top));
    let mut exec = || exec_true(&mut server);
    let mut bwrap = bare_bwrap(&tree);
    let [ours, bare] = race(20, 5, [Box::new(&mut exec), Box::new(|| time_process(&mut bwrap).0)]);
    table.add(Row::new("exec/bwrap", "`exec` of `true`", ours).beside("bare `bwrap`", bare).at_most(1.3));

    let mut srt = srt(&tree);
    let [ours, srt] = race(3, 3, [Box::new(&mut exec), Box::new(|| time_process(&mut srt).0)]);
    table.add(Row::new("exec/srt", "`exec` of `true`", ours).beside("`srt`", srt).at_most(0.02));
}

/// A server that allows everything, as these rows need more than the usual rules give.
fn permissive(tree: &Tree) -> Wire {
    Wire::open(servers::ours(&tree.home, &tree.top).args(["--auto-allow", "*"]))
}

fn jobs(table: &mut Table) {
    let tree = Tree::lay_out(Size::Small);
    let [mut joined, mut plain] = [(); 2].map(|()| permissive(&tree));
    let job = joined.call("exec", json!({"argv": ["sleep", "300"], "wait": 0})).1.object()["job"].take();
    let join = json!({"argv": ["true"], "join": job});
    let [ours, alone] = race(10, 5, [Box::new(|| succeed(&mut joined, &join)), Box::new(|| exec_true(&mut plain))]);
    table.add(Row::new("jobs/join", "`exec` of `true` that joins a job", ours).beside("without `join`", alone));
}

fn proxy(table: &mut Table) {
    let (tree, port) = (Tree::lay_out(Size::Small), serve_zeroes());
    let [mut proxied, mut open] = [(); 2].map(|()| permissive(&tree));
    let curl = |option: &str, path: &str| {
        json!(["curl", "-fsS", "--fail-early", "-o", "/dev/null", option, format!("http://127.0.0.1:{port}/{path}")])
    };
    for (name, work, argv) in [
        ("proxy/start", "`exec` of `true` with one host granted", json!(["true"])),
        ("proxy/requests", "200 requests by curl through the proxy", curl("--no-proxytunnel", "1?[1-200]")),
        ("proxy/tunnel", "256 MiB by curl through a tunnel", curl("--proxytunnel", "268435456")),
    ] {
        let [one, all] = ["network:127.0.0.1", "network"].map(|grant| json!({"argv": argv, "sandbox_grants": [grant]}));
        let [ours, direct] =
            race(5, 2, [Box::new(|| succeed(&mut proxied, &one)), Box::new(|| succeed(&mut open, &all))]);
        table.add(Row::new(name, work, ours).beside("the grant `network`", direct));
    }
}

/// Answers `GET /N` with N bytes, on one connection at a time. Returns its port.
fn serve_zeroes() -> u16 {
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, block) = (door.local_addr().unwrap().port(), vec![0; 1 << 20]);
    thread::spawn(move || {
        for mut peer in door.incoming().flatten() {
            let lines = BufReader::new(&peer).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let size: usize = head[0].split(['/', '?', ' ']).nth(2).unwrap().parse().unwrap();
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n");
            peer.write_all(head.as_bytes()).unwrap();
            (0..size)
                .step_by(block.len())
                .for_each(|sent| peer.write_all(&block[..block.len().min(size - sent)]).unwrap());
        }
    });
    port
}

fn exec_true(server: &mut Wire) -> Duration {
    succeed(server, &json!({"argv": ["true"]}))
}

fn succeed(server: &mut Wire, arguments: &Value) -> Duration {
    let (time, reply) = server.call("exec", arguments.clone());
    assert_eq!(reply.object()["exit"], 0);
    time
}

/// Bubblewrap with the very arguments that mcp-fs gives it, less the files that mcp-fs generates, running `true`.
fn bare_bwrap(tree: &Tree) -> Command {
    let (home, record) = (&tree.home, tree.home.absolute("arguments"));
    // Of our sandboxes, only a command's has devices.
    let note = format!(r#"case " $* " in *' --dev '*) printf '%s\0' "$@" >'{record}' ;; esac"#);
    let wrapper = home.script("recording-bwrap", &format!("#!/bin/sh\n{note}\nexec bwrap \"$@\"\n"));
    exec_true(&mut Wire::open(servers::ours(home, &tree.top).args(["--bwrap", &wrapper])));

    let recorded = home.read(record);
    let mut words = recorded.split('\0').take_while(|word| *word != "--");
    let mut command = system_program(home, "bwrap", &[]);
    while let Some(word) = words.next() {
        if word == "--file" {
            words.nth(1);
        } else {
            command.arg(word);
        }
    }
    command.arg("true");
    command
}

fn srt(tree: &Tree) -> Command {
    let settings = json!({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    });
    tree.home.write("srt.json", settings.to_string());
    let mut command = node(&tree.home, &servers::installed("npm-peers/node_modules/.bin/srt"));
    command.arg("-s").arg(tree.home.path("srt.json")).args(["-c", "true"]).current_dir(&tree.top);
    command
}
