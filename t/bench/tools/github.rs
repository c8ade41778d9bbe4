//! The cases of mcp-context that run the real gh, against the tests' stand-in for GitHub.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../context/hub.rs"]
mod hub;

use std::process::Command;
use std::rc::Rc;

use self::hub::Hub;
use super::caller::{Caller, unique};
use super::{CONSTANT, Case, LINEAR, Scene};
use crate::support::*;

pub const SCENE: Scene = Scene {
    name: "github",
    program: "mcp-context",
    input: "1,000 issues and 1,000 pull requests",
    needs: &["gh", "git"],
    set_up,
    cases: &[
        Case("gh_list_issues", CONSTANT, |c| c.time(json!({}), &format!("Issue {}", 100 * c.tenths))),
        Case("gh_list_pulls", CONSTANT, |c| c.time(json!({}), &format!("Pull {}", 100 * c.tenths))),
        Case("gh_get_issue", CONSTANT, |c| c.time(json!({"issueId": 1}), "Issue 1")),
        Case("sync_run", LINEAR, |c| c.time(json!({"github": "both"}), r#""status":"Completed""#)),
        Case("gh_create_issue", CONSTANT, |c| c.time(json!({"title": unique().to_string()}), "number")),
        Case("gh_comment_issue", CONSTANT, |c| c.time(json!({"issueId": 1, "body": unique().to_string()}), "url")),
        Case("gh_comment_pull", CONSTANT, |c| c.time(json!({"prId": 2, "body": unique().to_string()}), "url")),
    ],
};

fn set_up(tenths: usize) -> [Caller; 3] {
    let home = Rc::new(Home::create());
    let hub = Hub::start(&home);
    for number in 1..=100 * tenths {
        hub.add(json!({"title": format!("Issue {number}"), "body": "It fails."}));
        hub.add(json!({"title": format!("Pull {number}"), "pull_request": {}}));
    }
    let mut server = command(&home, &[]);
    hub.direct(&mut server, "good");
    Caller::in_each_way(&home, &server, tenths).map(|caller| caller.keeping(&home))
}

fn command(home: &Home, options: &[&str]) -> Command {
    home.command("mcp-context", &[options, &["project"]].concat())
}
