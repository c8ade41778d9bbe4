//! The cases of mcp-http, against a site on loopback.

use std::time::Duration;

use super::caller::{Caller, serve};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::{Home, Value, json};
use crate::web::site::{Site, response};

const PARAGRAPH: &str =
    "<p>Some words of text, <b>bold</b> ones and <a href=/next>a link</a>, in a paragraph of a page.</p>\n";
/// In a tenth of the input.
const PARAGRAPHS: usize = 5000;

pub const SCENE: Scene = Scene {
    name: "http",
    program: "mcp-http",
    input: "a page of 5 MB",
    needs: &[],
    set_up,
    cases: &[
        Case("meta-instructions", CONSTANT, |c| c.time(json!({}), "cursor")),
        Case("request/first", LINEAR, |c| c.time(on_site(c, json!({})), "next_cursor")),
        Case("request/all", LINEAR, |c| all_pages(c, json!({}))),
        Case("request/text", LINEAR, |c| all_pages(c, json!({"format": "text"}))),
        Case("request/substitute", LINEAR, |c| {
            let filter = json!({"regex": r"<h\d>", "substitute": {"pattern": "<[^>]*>", "replacement": ""}});
            c.time(on_site(c, filter), r#""The end\n""#)
        }),
        Case("request/post", LINEAR, |c| {
            let body = PARAGRAPH.repeat(PARAGRAPHS * c.tenths / 5);
            c.time(on_site(c, json!({"method": "POST", "body": body})), &format!("got {}", body.len()))
        }),
    ],
};

fn set_up(tenths: usize) -> [Caller; 3] {
    let page = response(200, "Content-Type: text/html", PARAGRAPH.repeat(PARAGRAPHS * tenths) + "<h1>The end</h1>\n");
    let site = Site::answering(move |seen| match seen.body.len() {
        0 => page.clone(),
        bytes => response(200, "Content-Type: text/plain", format!("got {bytes}")),
    });
    serve(Home::create(), "mcp-http", &[], tenths).map(|mut caller| {
        caller.facts["url"] = site.url("/").into();
        caller
    })
}

fn on_site(caller: &Caller, mut arguments: Value) -> Value {
    arguments["url"] = caller.facts["url"].clone();
    arguments
}

fn all_pages(caller: &mut Caller, arguments: Value) -> Duration {
    let (total, body) = caller.pages(on_site(caller, arguments), ["next_cursor", "cursor"], "body");
    let body: String = body.iter().filter_map(Value::as_str).collect();
    assert!(body.matches("Some words").count() == PARAGRAPHS * caller.tenths && body.contains("The end"));
    total
}
