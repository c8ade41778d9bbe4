//! Races the file tools, on a small and a large tree.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::measure::{Contestant, memory, race, system_program, time_process};
use crate::servers::{self, NODE_PEER, RUST_PEER};
use crate::support::{Reply, Value, assert_contains, json};
use crate::table::{Figure, Row, Table};
use crate::trees::{Size, Tree};
use crate::wire::Wire;

/// A real source file of about 2 KB.
const SAMPLE: &str = include_str!("../support/snapshot.rs");

type Measure = fn(&mut Field, &str) -> Row;

/// In this order, so that `memory` comes after the work.
const ROWS: [(&str, Measure); 9] = [
    ("start", start),
    ("read", read),
    ("read-lines", read_lines),
    ("stat", stat),
    ("write", write),
    ("edit", edit),
    ("find", find),
    ("grep", grep),
    ("memory", weigh),
];

pub fn run(table: &mut Table) {
    for (size, label) in [(Size::Small, "small"), (Size::Large, "large")] {
        let mut field = None;
        for (kind, measure) in ROWS {
            let name = format!("{kind}/{label}");
            if table.wants(&name) {
                table.add(measure(field.get_or_insert_with(|| Field::on(size)), &name));
            }
        }
    }
}

/// The three servers on one tree, and the floor.
struct Field {
    ours: Wire,
    rust: Wire,
    node: Wire,
    cat: Wire,
    size: Size,
    tree: Tree,
}

impl Field {
    fn on(size: Size) -> Self {
        let tree = Tree::lay_out(size);
        tree.home.write("project/sample.txt", SAMPLE);
        let [ours, rust, node] = commands(&tree).map(|mut command| Wire::open(&mut command));
        Self { ours, rust, node, cat: Wire::start(&mut system_program(&tree.home, "cat", &[])), size, tree }
    }

    /// Races a small call, which `make` makes and checks, given a server and whether it is ours.
    fn small_call(&mut self, name: &str, work: &str, make: impl Fn(&mut Wire, bool) -> Duration) -> Row {
        let path = self.tree.top.join("sample.txt");
        let [ours, rust, node, floor] = race(
            40,
            25,
            [
                Box::new(|| make(&mut self.ours, true)),
                Box::new(|| make(&mut self.rust, false)),
                Box::new(|| make(&mut self.node, false)),
                Box::new(|| self.cat.call("read", json!({"path": path})).0),
            ],
        );
        Row::new(name, work, ours).beside(RUST_PEER, rust).beside(NODE_PEER, node).also("floor", floor)
    }

    /// Only the large tree has targets for walking it.
    fn if_large(&self, target: f64) -> Option<f64> {
        (self.size == Size::Large).then_some(target)
    }
}

fn commands(tree: &Tree) -> [Command; 3] {
    [servers::ours, servers::rust_peer, servers::node_peer].map(|server| server(&tree.home, &tree.top))
}

fn start(field: &mut Field, name: &str) -> Row {
    fn until_listed(mut command: Command, open: fn(&mut Command) -> Wire) -> Contestant<'static> {
        Box::new(move || {
            let start = Instant::now();
            let mut wire = open(&mut command);
            let opened = start.elapsed();
            let (listed, reply) = wire.request("tools/list", json!({}));
            assert!(reply.0.get("error").is_none(), "{}", reply.0);
            opened + listed
        })
    }
    let [ours, rust, node] = commands(&field.tree).map(|command| until_listed(command, Wire::open));
    // Apart, because Node's start would evict the others from the caches.
    let [node] = race(3, 1, [node]);
    let cat = until_listed(field.tree.home.command("/bin/cat", &[]), Wire::start);
    let [ours, rust, floor] = race(20, 3, [ours, rust, cat]);
    let row = Row::new(name, "start to the answer of `tools/list`", ours);
    row.beside(RUST_PEER, rust).beside(NODE_PEER, node).also("floor", floor).at_most(0.5)
}

fn read(field: &mut Field, name: &str) -> Row {
    race_reading(field, name, "file-read", |reply| reply.object()["text"].as_str().unwrap().to_owned())
}

fn read_lines(field: &mut Field, name: &str) -> Row {
    race_reading(field, name, "read-lines", |reply| reply.assert_ok().texts().last().unwrap().to_string())
}

fn race_reading(field: &mut Field, name: &str, tool: &str, text_of: fn(&Reply) -> String) -> Row {
    let path = field.tree.top.join("sample.txt");
    let row = field.small_call(name, &format!("`{tool}` of 2 KB"), |server, is_ours| {
        let (time, reply) = server.call(if is_ours { tool } else { "read_text_file" }, json!({"path": path}));
        assert_eq!(if is_ours { text_of(&reply) } else { reply.text() }, SAMPLE);
        time
    });
    row.at_most(0.5)
}

fn stat(field: &mut Field, name: &str) -> Row {
    let path = field.tree.top.join("sample.txt");
    let row = field.small_call(name, "`stat` of one file", |server, is_ours| {
        let (time, reply) = match is_ours {
            true => server.call("stat", json!({"paths": [path]})),
            false => server.call("get_file_info", json!({"path": path})),
        };
        assert_contains(&reply.text().replace(['"', ' '], ""), &format!("size:{}", SAMPLE.len()));
        time
    });
    row.at_most(0.5)
}

fn write(field: &mut Field, name: &str) -> Row {
    let row = race_changing(field, name, "`file-write` over 2 KB", |is_ours, _, new| match is_ours {
        true => ("file-write", json!({"text": format!("{new}\n{SAMPLE}")})),
        false => ("write_file", json!({"content": format!("{new}\n{SAMPLE}")})),
    });
    row.at_most(1.0)
}

fn edit(field: &mut Field, name: &str) -> Row {
    let row = race_changing(field, name, "`file-edit` of one line in 2 KB", |is_ours, old, new| match is_ours {
        true => ("file-edit", json!({"edits": [{"old": old, "new": new}]})),
        false => ("edit_file", json!({"edits": [{"oldText": old, "newText": new}]})),
    });
    row.at_most(1.0)
}

/// `request` gives the tool and the arguments that turn a file's first line from one text into another.
fn race_changing(
    field: &mut Field,
    name: &str,
    work: &str,
    request: fn(bool, &str, &str) -> (&'static str, Value),
) -> Row {
    let path = field.tree.top.join("changing.txt");
    fs::write(&path, format!("// tick\n{SAMPLE}")).unwrap();
    field.small_call(name, work, |server, is_ours| {
        let ticked = fs::read_to_string(&path).unwrap().starts_with("// tick");
        let (old, new) = if ticked { ("// tick", "// tock") } else { ("// tock", "// tick") };
        let (tool, mut arguments) = request(is_ours, old, new);
        arguments["path"] = json!(path);
        let (time, reply) = server.call(tool, arguments);
        reply.assert_ok();
        assert!(!is_ours || reply.object()["change"].is_string(), "undo is not on");
        assert_eq!(fs::read_to_string(&path).unwrap(), format!("{new}\n{SAMPLE}"));
        time
    })
}

fn find(field: &mut Field, name: &str) -> Row {
    let (tree, expected) = (&field.tree, found_by_find(&field.tree));
    let ask_peer = |peer: &mut Wire| {
        let (time, reply) =
            peer.call("search_files", json!({"path": tree.top, "pattern": format!("**/*{}*", tree.name)}));
        assert_eq!(relative_lines(tree, &reply.text()), expected);
        time
    };
    let [node] = race(3, 1, [Box::new(|| ask_peer(&mut field.node))]);
    let [ours, rust] = race(15, 3, [our_find(&mut field.ours, tree), Box::new(|| ask_peer(&mut field.rust))]);
    let row = Row::new(name, &format!("`find` of {} names among {} files", expected.len(), tree.files), ours);
    row.beside(RUST_PEER, rust).beside(NODE_PEER, node).at_most(field.if_large(0.5))
}

fn found_by_find(tree: &Tree) -> BTreeSet<String> {
    relative_lines(
        tree,
        &time_process(tree.home.command("find", &[]).arg(&tree.top).args(["-name", &format!("*{}*", tree.name)])).1,
    )
}

fn our_find<'a>(ours: &'a mut Wire, tree: &Tree) -> Contestant<'a> {
    let (name, expected) = (tree.name, found_by_find(tree));
    Box::new(move || {
        let (time, reply) = ours.call("find", json!({"name": name}));
        let paths =
            reply.text().lines().filter_map(|line| Some(line.rsplit_once('\t')?.1.to_owned())).collect::<BTreeSet<_>>();
        assert_eq!(paths, expected);
        time
    })
}

fn grep(field: &mut Field, name: &str) -> Row {
    let (tree, expected) = (&field.tree, ripgrep(&field.tree).1);
    let ask_peer = || {
        let (time, reply) =
            field.rust.call("search_files_content", json!({"path": tree.top, "pattern": "*", "query": tree.text}));
        let text = reply.text();
        expected.iter().for_each(|line| assert_contains(&text, line.split(':').next().unwrap()));
        time
    };
    let [rust] = race(3, 1, [Box::new(ask_peer)]);
    let [ours, rg] = race(15, 3, [our_grep(&mut field.ours, tree), Box::new(|| ripgrep(tree).0)]);
    let row = Row::new(name, &format!("`grep` of {} lines in {} files", expected.len(), tree.files), ours);
    row.beside("`rg`", rg).beside(RUST_PEER, rust).at_most(field.if_large(1.0))
}

fn ripgrep(tree: &Tree) -> (Duration, BTreeSet<String>) {
    let (time, output) =
        time_process(system_program(&tree.home, "rg", &["--hidden", "--line-number", tree.text]).arg(&tree.top));
    (time, relative_lines(tree, &output))
}

fn our_grep<'a>(ours: &'a mut Wire, tree: &'a Tree) -> Contestant<'a> {
    let expected = ripgrep(tree).1;
    Box::new(move || {
        let (time, reply) = ours.call("grep", json!({"pattern": tree.text}));
        assert_eq!(relative_lines(tree, reply.object()["stdout"].as_str().unwrap()), expected);
        time
    })
}

fn relative_lines(tree: &Tree, text: &str) -> BTreeSet<String> {
    let top = format!("{}/", tree.top.display());
    text.lines().map(|line| line.strip_prefix(&top).unwrap_or(line).to_owned()).collect()
}

fn weigh(field: &mut Field, name: &str) -> Row {
    // Whichever rows were selected, memory is measured after each kind of work.
    for work in [read, write, find, grep] {
        work(field, name);
    }
    let [ours, rust, node] = [&field.ours, &field.rust, &field.node].map(|wire| Figure::Bytes(memory(&wire.process())));
    let row = Row::new(name, "PSS of all processes after that work", ours);
    row.beside(RUST_PEER, rust).beside(NODE_PEER, node).at_most(0.5)
}
