//! Times each tool of mcp-webbrowser in Chromium, and `read-page` as its page grows.

#[path = "../webbrowser/manager/mod.rs"]
mod manager;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use self::manager::{ManagedPage, Manager, OPEN_POLICY};
use crate::measure::race;
use crate::support::{Home, Value, built_program, installed, json};
use crate::table::{Row, Table};
use crate::web::site::Site;
use crate::wire::Wire;

const TOOLS: [&str; 9] = [
    "tabs",
    "read-page",
    "click",
    "fill",
    "execute",
    "read-result",
    "add-element",
    "list-tab-operations",
    "call-tab-operation",
];

struct Rig {
    server: RefCell<Wire>,
    manager: Manager,
    url: String,
    _home: Home,
}

/// An allowed tab.
struct Tab {
    page: ManagedPage,
    target: Value,
}

pub fn run(table: &mut Table) {
    let tools = Vec::from_iter(TOOLS.into_iter().filter(|tool| table.wants(&format!("browser/tool/{tool}"))));
    let wants_growth = table.wants("browser/growth");
    if (tools.is_empty() && !wants_growth) || !built_program("mcp-webbrowser").is_file() {
        return;
    }
    assert!(installed("chromium"), "these rows need chromium");
    let rig = Rig::start();
    time_tools(&rig, &tools, table);
    if wants_growth {
        time_growth(&rig, table);
    }
}

fn time_tools(rig: &Rig, tools: &[&str], table: &mut Table) {
    let tab = rig.open("<input name=field><button>Go</button><div hidden></div>".into());
    rig.call(&tab, "read-page", json!({}));
    let cursor = rig.call(&tab, "execute", json!({"code": "'x'.repeat(40000)"})).1["next_cursor"].take();
    for tool in tools {
        let (arguments, expected) = match *tool {
            "tabs" => (json!({}), "instance_id"),
            "read-page" => (json!({}), "[2]Go"),
            "click" => (json!({"element": 2}), "none"),
            "fill" => (json!({"element": 1, "text": "text"}), "none"),
            "execute" => (json!({"code": "6 * 7"}), "42"),
            "read-result" => (json!({"cursor": cursor}), "xxx"),
            "add-element" => (json!({"tag": "span", "parent": "div"}), "span"),
            "list-tab-operations" => (json!({}), "get-html"),
            _ => (json!({"operation": "get-html", "arguments": {"selector": "button"}}), "<button>"),
        };
        let call = || {
            let (time, result) = rig.call(&tab, tool, arguments.clone());
            assert!(result.to_string().contains(expected), "{tool}: {result}");
            time
        };
        let [ours, floor] = race(10, 5, [Box::new(call), Box::new(|| evaluate(&tab, "1"))]);
        let row = Row::new(&format!("browser/tool/{tool}"), &format!("`{tool}` on a small page"), ours);
        table.add(row.also("DevTools evaluating `1`", floor));
    }
}

fn time_growth(rig: &Rig, table: &mut Table) {
    let paragraph = format!("<p>{}<b>bold</b> and <a href=/next>a link</a>.</p>\n", "Some words of text. ".repeat(10));
    let [small, large] = [500_000, 5_000_000].map(|bytes| rig.open(paragraph.repeat(bytes / paragraph.len())));
    let first = |tab| move || rig.call(tab, "read-page", json!({})).0;
    let [of_large, of_small] = race(5, 2, [Box::new(first(&large)), Box::new(first(&small))]);
    let row = Row::new("browser/growth/first", "The first part of `read-page`, 5 MB", of_large);
    table.add(row.beside("0.5 MB", of_small).at_most(3.0));

    let whole = |tab: &Tab, bytes: usize| {
        let (mut total, mut links, mut cursor) = (Duration::ZERO, 0, Value::Null);
        loop {
            let (time, mut part) = rig.call(tab, "read-page", json!({"cursor": cursor}));
            (total, links) = (total + time, links + part["outline"].as_array().unwrap().len());
            cursor = part["next_cursor"].take();
            if cursor.is_null() {
                assert_eq!(links, bytes / paragraph.len());
                return total;
            }
        }
    };
    let [of_large, of_small, floor] = race(
        3,
        1,
        [
            Box::new(|| whole(&large, 5_000_000)),
            Box::new(|| whole(&small, 500_000)),
            Box::new(|| evaluate(&large, "document.body.innerText")),
        ],
    );
    let row = Row::new("browser/growth/whole", "All parts of `read-page`, 5 MB", of_large).beside("0.5 MB", of_small);
    table.add(row.also("DevTools fetching `innerText`", floor).at_most(12.0));
}

fn evaluate(tab: &Tab, expression: &str) -> Duration {
    let start = Instant::now();
    tab.page.eval(expression);
    start.elapsed()
}

impl Rig {
    fn start() -> Self {
        let home = Home::create();
        home.rules("webbrowser-default", "[rule]\ndecision=allow\naction=^\nsandbox-grants=\n");
        let url = home.run("mcp-webbrowser", &["--print-url"]).stdout.trim().to_owned();
        let server = Wire::open(&mut home.server_command("mcp-webbrowser", &["--quiet"])).into();
        let manager = Manager::installing(&format!("{url}mcp-webbrowser.user.js"), OPEN_POLICY);
        Self { server, manager, url, _home: home }
    }

    fn open(&self, html: String) -> Tab {
        let url = Site::serving("Content-Type: text/html", html).url("/");
        let page = self.manager.open(&url);
        page.allow(&self.url);
        let tabs = self.server.borrow_mut().call("tabs", json!({})).1.object();
        let target = tabs["tabs"].as_array().unwrap().iter().find(|tab| tab["url"] == url).unwrap()["target"].clone();
        Tab { page, target }
    }

    fn call(&self, tab: &Tab, tool: &str, mut arguments: Value) -> (Duration, Value) {
        if !["tabs", "read-result"].contains(&tool) {
            arguments["target"] = tab.target.clone();
        }
        let (time, reply) = self.server.borrow_mut().call(tool, arguments);
        (time, reply.object())
    }
}
