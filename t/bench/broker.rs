//! Times what the broker adds to a call, beside the gateway `mcp-proxy`, and how it copes with size.
//!
//! Both have the same mcp-fs as their child. The broker checks its rules and writes its audit trail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::http::rig::{self, Listening, Post, TOKEN};
use crate::measure::race;
use crate::servers::installed;
use crate::support::{Home, Revision, Value, built_program, json, wait_until};
use crate::table::{Figure, Row, Table};
use crate::wire::Wire;

const PEER: &str = "mcp-proxy";
const CHILD: [&str; 5] = ["--stdio", "--quiet", "--auto-allow", "*", "project"];
/// The child answers it at once, so its own time hides nothing.
const QUICK: &str = "meta-instructions";
const CALLS_PER_TURN: usize = 640;

pub fn run(table: &mut Table) {
    let [one, many, stdio, large, crowd] =
        ["broker/http/1", "broker/http/32", "broker/stdio", "broker/large", "broker/crowd"]
            .map(|name| table.wants(name));
    let home = Home::create();
    home.write("project/large.txt", "0123456789abcdef".repeat(1 << 17));
    home.rules("multibroker-default", "[rule]\naction=call\ndecision=deny\nmatch.tool=c.exec\n");
    for (clients, _) in [(1, one), (32, many)].into_iter().filter(|(_, is_wanted)| *is_wanted) {
        table.add(over_http(&home, clients));
    }
    if stdio {
        table.add(over_stdio(&home));
    }
    if large {
        table.add(large_result(&home));
    }
    if crowd {
        many_children(&home).into_iter().for_each(|row| table.add(row));
    }
}

fn broker(home: &Home, options: &[&str]) -> Command {
    home.command("mcp-multibroker", &[&["--quiet"], options, &["c", "---", "mcp-fs"], &CHILD, &["---"]].concat())
}

fn direct(home: &Home) -> Wire {
    Wire::open(&mut home.command("mcp-fs", &CHILD))
}

struct Peer {
    process: Child,
    port: u16,
}

impl Peer {
    fn start(home: &Home) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (command, args) = (json!(built_program("mcp-fs")), json!(CHILD));
        let settings = format!(
            "[proxy]\nname = \"p\"\n[proxy.listen]\nhost = \"127.0.0.1\"\nport = {port}\n[observability]\n\
             log_level = \"warn\"\n[[backends]]\nname = \"c\"\ntransport = \"stdio\"\ncommand = {command}\nargs = {args}\n"
        );
        home.write("peer.toml", settings);
        let mut command =
            home.command(installed("mcp-proxy/bin/mcp-proxy").to_str().unwrap(), &["--config", "peer.toml"]);
        let peer = Self { process: command.stdout(Stdio::null()).spawn().unwrap(), port };
        wait_until(PEER, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        peer
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Clients that each keep one call open.
struct Clients {
    wires: Vec<rig::Wire>,
    request: String,
    expected: String,
}

impl Clients {
    fn new(port: u16, path: &str, count: usize, (tool, arguments): (&str, &Value), content: &Value) -> Self {
        let request = Post::mcp(path, Revision::V2026_07, "tools/call", json!({"name": tool, "arguments": arguments}));
        let mut wires: Vec<_> = (0..count).map(|_| rig::Wire::open(port)).collect();
        let first = wires[0].ask(&request);
        assert!(first.reply(200).result()["content"] == *content, "another answer from port {port}");
        Self { wires, request: request.text(), expected: first.body }
    }

    /// The mean time for which a call is open.
    fn time(&mut self, calls: usize) -> Duration {
        let (count, start) = (self.wires.len(), Instant::now());
        self.wires.iter_mut().for_each(|wire| _ = wire.send(&self.request));
        for answered in 0..calls {
            let wire = &mut self.wires[answered % count];
            assert!(wire.answer().body == self.expected);
            if answered + count < calls {
                wire.send(&self.request);
            }
        }
        start.elapsed() * count as u32 / calls as u32
    }
}

/// The same for calls that go straight to the child's standard input.
fn time_direct(child: &mut Child, output: &mut impl BufRead, count: usize) -> Duration {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let request = |id| {
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": QUICK, "_meta": meta}})
        )
    };
    let requests: Vec<_> = (0..CALLS_PER_TURN).map(request).collect();
    let (input, mut line, start) = (child.stdin.as_mut().unwrap(), String::new(), Instant::now());
    for index in 0..CALLS_PER_TURN + count {
        if index >= count {
            line.clear();
            assert!(output.read_line(&mut line).unwrap() > 0 && line.contains("\"result\""));
        }
        requests.get(index).inspect(|request| input.write_all(request.as_bytes()).unwrap());
    }
    start.elapsed() * count as u32 / CALLS_PER_TURN as u32
}

fn gateways(home: &Home, count: usize, tool: &str, arguments: &Value) -> ((Listening, Peer), [Clients; 2]) {
    let content = direct(home).call(tool, arguments.clone()).1.assert_ok().result()["content"].clone();
    let (ours, peer) = (Listening::start(&mut broker(home, &["--bind", ":0", "--token", TOKEN])), Peer::start(home));
    let clients = [
        Clients::new(ours.port, &ours.path, count, (&format!("c.{tool}"), arguments), &content),
        Clients::new(peer.port, "/", count, (&format!("c/{tool}"), arguments), &content),
    ];
    ((ours, peer), clients)
}

fn over_http(home: &Home, count: usize) -> Row {
    let (_running, [mut ours, mut peer]) = gateways(home, count, QUICK, &json!({}));
    let mut child = home.command("mcp-fs", &CHILD).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let unaudited = Listening::start(&mut broker(home, &["--bind", ":0", "--token", TOKEN, "--set", "audit=false"]));
    let mut bare = Clients {
        wires: (0..count).map(|_| unaudited.connect()).collect(),
        request: ours.request.clone(),
        expected: ours.expected.clone(),
    };
    let [ours, bare, peer, direct] = race(
        15,
        1,
        [
            Box::new(|| ours.time(CALLS_PER_TURN)),
            Box::new(|| bare.time(CALLS_PER_TURN)),
            Box::new(|| peer.time(CALLS_PER_TURN)),
            Box::new(|| time_direct(&mut child, &mut output, count)),
        ],
    );
    child.wait().unwrap();
    let work = format!("time added to a call over HTTP, {count} at once");
    Row::new(&format!("broker/http/{count}"), &work, ours.saturating_sub(direct))
        .beside(PEER, peer.saturating_sub(direct))
        .also("ours without the audit trail", bare.saturating_sub(direct))
        .also("the call itself", direct)
        .at_most(0.5)
}

fn over_stdio(home: &Home) -> Row {
    let (mut through, mut direct) = (Wire::open(&mut broker(home, &["--stdio"])), direct(home));
    let time = |wire: &mut Wire, tool: &str| {
        let (time, reply) = wire.call(tool, json!({}));
        reply.assert_ok();
        time
    };
    let tool = format!("c.{QUICK}");
    let [through, direct] =
        race(15, 200, [Box::new(|| time(&mut through, &tool)), Box::new(|| time(&mut direct, QUICK))]);
    Row::new("broker/stdio", "time added to a call over stdio", through.saturating_sub(direct))
        .also("the call itself", direct)
}

fn large_result(home: &Home) -> Row {
    let arguments = json!({"path": "large.txt", "max_bytes": 2 << 20});
    let ((_running, [mut ours, mut peer]), mut direct) = (gateways(home, 1, "file-read", &arguments), direct(home));
    let [ours, peer, direct] = race(
        5,
        3,
        [
            Box::new(|| ours.time(1)),
            Box::new(|| peer.time(1)),
            Box::new(|| direct.call("file-read", arguments.clone()).0),
        ],
    );
    Row::new("broker/large", "a result of 4 MiB over HTTP", ours)
        .beside(PEER, peer)
        .also("straight from the child", direct)
}

/// The command line of a child that lists so many tools, and takes next to no time for that.
pub fn child_with_tools(home: &Home, prefix: &str, count: usize) -> [String; 3] {
    let tool = |number: usize| {
        let argument =
            json!({"type": "string", "description": "The name of the thing, as an earlier call has given it."});
        let schema = json!({"type": "object", "properties": {"name": argument, "parent": argument}});
        json!({"name": format!("tool_{number}"), "description": format!("Does job {number}. ").repeat(12), "inputSchema": schema})
    };
    let tools: Vec<_> = (0..count).map(tool).collect();
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": true}}});
    let answers = [
        ("server/discover", "error", json!({"code": -32601, "message": "Method not found"})),
        ("initialize", "result", hello),
        ("tools/list", "result", json!({"tools": tools})),
    ];
    let rule = |(method, member, value)| {
        format!(r#"\|"{method}"|s|.*"id":([0-9]+).*|{{"jsonrpc":"2.0","id":\1,"{member}":{value}}}|p"#)
    };
    home.write(prefix, answers.map(rule).join("\n"));
    ["sed".into(), "-unEf".into(), prefix.into()]
}

fn many_children(home: &Home) -> [Row; 3] {
    let mut command = home.command("mcp-multibroker", &["--stdio", "--quiet", "--list-wait", "50"]);
    for prefix in (0..50).map(|number| format!("c{number}")) {
        command.args([&prefix, "---"]).args(child_with_tools(home, &prefix, 40)).arg("---");
    }
    let list = |wire: &mut Wire| {
        let (time, reply) = wire.request("tools/list", json!({}));
        assert_eq!(reply.result()["tools"].as_array().unwrap().len(), 2005);
        time
    };
    let mut running = Wire::open(&mut command);
    let first = list(&mut running);
    let [again] = race(1, 9, [Box::new(|| list(&mut running))]);
    let [cached] = race(1, 5, [Box::new(|| list(&mut Wire::open(&mut command)))]);
    let keepers = running.process().descendants().into_iter().filter(|process| process.argv[0] == "mcp-keeper");
    let memory =
        keepers.chain([running.process()]).filter_map(|process| process.figure("smaps_rollup", "Pss")).sum::<u64>();
    [
        Row::new("broker/crowd/list", "tools/list with 50 children and 2,000 tools", again)
            .also("the first, which starts them", first),
        Row::new("broker/crowd/cached", "the first list of a later run, which starts none", cached),
        Row::new("broker/crowd/memory", "PSS of the broker and its 50 keepers", Figure::Bytes(memory * 1024)),
    ]
}
