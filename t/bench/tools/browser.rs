//! The cases of mcp-webbrowser, in Chromium.

#[path = "../../webbrowser/manager/mod.rs"]
mod manager;

use std::rc::Rc;

use self::manager::{Manager, OPEN_POLICY};
use super::caller::{Caller, serve};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::http::rig::TOKEN;
use crate::support::{Home, Value, json};
use crate::web::site::Site;

/// In a tenth of the input.
const PARAGRAPHS: usize = 2000;

pub const SCENE: Scene = Scene {
    name: "browser",
    program: "mcp-webbrowser",
    input: "a page of 5 MB",
    needs: &["chromium"],
    set_up: |tenths| serve(Home::create(), "mcp-webbrowser", &[], tenths).map(open_tab),
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "read-page")),
        Case("tabs", CONSTANT, |c| c.time(json!({}), "instance_id")),
        Case("read-page", CONSTANT, |c| c.time(in_tab(c, json!({})), "[2]Go")),
        Case("read-page/all", LINEAR, |c| {
            let (total, outlines) = c.pages(in_tab(c, json!({})), ["next_cursor", "cursor"], "outline");
            assert_eq!(outlines.iter().flat_map(Value::as_array).flatten().count(), 2 + PARAGRAPHS * c.tenths);
            total
        }),
        // The browser may lay out the whole page after these.
        Case("click", LINEAR, |c| c.time(in_tab(c, json!({"element": 2})), "none")),
        Case("fill", LINEAR, |c| c.time(in_tab(c, json!({"element": 1, "text": "text"})), "none")),
        Case("execute", CONSTANT, |c| c.time(in_tab(c, json!({"code": "6 * 7"})), "42")),
        Case("read-result", CONSTANT, |c| {
            if c.facts["cursor"].is_null() {
                let code = json!({"code": format!("'x'.repeat({})", 200_000 * c.tenths)});
                c.facts["cursor"] = c.call("execute", in_tab(c, code), "xxx")["next_cursor"].take();
            }
            c.time(json!({"cursor": c.facts["cursor"]}), "xxx")
        }),
        Case("add-element", CONSTANT, |c| c.time(in_tab(c, json!({"tag": "span", "parent": "div"})), "span")),
        Case("list-tab-operations", CONSTANT, |c| c.time(in_tab(c, json!({})), "get-html")),
        Case("call-tab-operation", LINEAR, |c| c.time(in_tab(c, json!({"operation": "get-html"})), "<button>")),
    ],
};

/// A userscript knows one server, so each has a browser of its own.
fn open_tab(mut caller: Caller) -> Caller {
    let script = caller.url.replace(&format!("{TOKEN}/"), "mcp-webbrowser.user.js");
    let manager = Manager::installing(&script, OPEN_POLICY);
    let paragraph = format!("<p>{}<b>bold</b> and <a href=/next>a link</a>.</p>\n", "Some words of text. ".repeat(10));
    let html = "<input name=field><button>Go</button><div hidden></div>".to_owned();
    let site = Site::serving("Content-Type: text/html", html + &paragraph.repeat(PARAGRAPHS * caller.tenths));
    manager.open(&site.url("/")).allow(&caller.url);
    caller.facts["target"] = caller.call("tabs", json!({}), "target")["tabs"][0]["target"].take();
    caller.call("read-page", in_tab(&caller, json!({})), "[2]Go");
    caller.keeping(&Rc::new(manager))
}

fn in_tab(caller: &Caller, mut arguments: Value) -> Value {
    arguments["target"] = caller.facts["target"].clone();
    arguments
}
