//! A stand-in for the issues of GitHub's REST API.
//!
//! gh speaks plain HTTP to the host `github.localhost`, and is given this as its proxy for every scheme.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::*;
use crate::web::site::{Seen, Site, response};

const BASE: &str = "http://api.github.localhost/repos/octo/demo/";

#[derive(Default)]
pub struct State {
    pub issues: Vec<Value>,
    pub comments: Vec<Value>,
    /// Answers requests of this method with 502.
    pub failing: &'static str,
    /// Does what the next POST asks, and then answers with 502.
    pub loses_answer: bool,
    /// Makes this change to issue 1 just before it is fetched alone.
    pub meanwhile: Option<Value>,
    ticks: u32,
}

pub struct Hub {
    pub site: Site,
    pub state: Arc<Mutex<State>>,
}

impl Hub {
    /// Makes `project` a clone of the repository.
    pub fn start(home: &Home) -> Self {
        home.sh("git init -q; git remote add origin http://github.localhost/Octo/demo.git");
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let site = Site::answering(move |seen| {
            let (status, body) = shared.lock().unwrap().answer(seen);
            response(status, "Content-Type: application/json", body.to_string())
        });
        Self { site, state }
    }

    /// Makes the gh that `command` runs come here.
    pub fn direct(&self, command: &mut Command, token: &str) {
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, self.site.url(""))));
        command.envs([("GH_HOST", "github.localhost"), ("GH_TOKEN", token), ("CLICOLOR_FORCE", "1")]);
    }

    pub fn connect(&self, mut command: Command, token: &str) -> Session {
        self.direct(&mut command, token);
        Session::open(&mut command, Revision::V2025_11)
    }

    pub fn serve(&self, home: &Home, options: &[&str]) -> Session {
        self.connect(command(home, options), "good")
    }

    pub fn add(&self, fields: Value) {
        self.state.lock().unwrap().add(&fields);
    }

    pub fn change(&self, number: usize, fields: Value) {
        self.state.lock().unwrap().change(number, &fields);
    }

    pub fn issue(&self, number: usize) -> Value {
        self.state.lock().unwrap().issues[number - 1].clone()
    }

    /// The method, path and body of each request that was no GET.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.site.seen().into_iter().filter(|seen| !seen.line.starts_with("GET"));
        writes.map(|seen| format!("{} {}", seen.line.replace(BASE, ""), String::from_utf8_lossy(&seen.body))).collect()
    }
}

impl State {
    /// Many changes share a second, as after a bulk edit.
    fn now(&mut self) -> String {
        self.ticks += 1;
        format!("2026-01-01T00:00:{:02}Z", self.ticks / 120)
    }

    fn add(&mut self, fields: &Value) -> Value {
        let number = self.issues.len() + 1;
        let url = format!("http://github.localhost/octo/demo/issues/{number}");
        self.issues.push(json!({"number": number, "state": "open", "body": null, "html_url": url, "comments": 0,
                                "user": {"login": "octo"}, "labels": [{"name": "bug"}]}));
        self.change(number, fields)
    }

    fn change(&mut self, number: usize, fields: &Value) -> Value {
        self.issues[number - 1]["updated_at"] = self.now().into();
        self.issues[number - 1].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.issues[number - 1].clone()
    }

    fn answer(&mut self, seen: &Seen) -> (u16, Value) {
        let refuse = |status, message| (status, json!({"message": message}));
        let (method, url) = seen.line.split_once(' ').unwrap();
        if seen.header("authorization") != Some("token good") {
            return refuse(401, "Bad credentials");
        } else if method == self.failing {
            return refuse(502, "Server Error");
        } else if url == "http://api.github.localhost/user" {
            return (200, json!({"login": "octo"}));
        }
        let Some(target) = url.strip_prefix(BASE) else { return refuse(404, "Not Found") };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query: HashMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let parts: Vec<_> = path.split('/').collect();
        let number = parts.get(1).and_then(|part| part.parse().ok()).filter(|it| (1..=self.issues.len()).contains(it));
        let body: Value = serde_json::from_slice(&seen.body).unwrap_or_default();
        let issue_url = format!("{BASE}issues/{}", number.unwrap_or(0));
        let answer = match (method, &parts[..], number) {
            ("GET", ["issues"], _) => page(self.issues.iter().rev().cloned(), &query),
            ("GET", ["pulls"], _) => {
                let as_pull = |mut it: Value| it.as_object_mut()?.shift_remove("pull_request").map(|_| it);
                page(self.issues.iter().rev().cloned().filter_map(as_pull), &query)
            }
            ("GET", ["issues", "comments"], _) => page(self.comments.iter().cloned(), &query),
            ("GET", ["issues", _], Some(number)) => {
                self.meanwhile.take().map(|fields| self.change(1, &fields));
                self.issues[number - 1].clone()
            }
            ("GET", ["issues", _, "comments"], Some(_)) => {
                page(self.comments.iter().filter(|it| it["issue_url"] == issue_url).cloned(), &query)
            }
            ("POST", ["issues"], _) => self.add(&body),
            ("PATCH", ["issues", _], Some(number)) => self.change(number, &body),
            ("POST", ["issues", _, "comments"], Some(number)) => {
                let (id, now) = (self.comments.len(), self.now());
                self.change(number, &json!({"comments": self.issues[number - 1]["comments"].as_u64().unwrap() + 1}));
                self.comments.push(json!({"id": id, "html_url": format!("#{id}"), "issue_url": issue_url,
                                          "user": {"login": "octo"},
                                          "created_at": now, "updated_at": now, "body": body["body"]}));
                self.comments[id].clone()
            }
            _ => return refuse(404, "Not Found"),
        };
        if method == "POST" && std::mem::take(&mut self.loses_answer) {
            return refuse(502, "Server Error");
        }
        (if method == "POST" { 201 } else { 200 }, answer)
    }
}

fn page(items: impl Iterator<Item = Value>, query: &HashMap<&str, &str>) -> Value {
    let state = query.get("state").copied().unwrap_or("open");
    let is_wanted = |item: &Value| {
        (state == "all" || item["state"].is_null() || item["state"] == state)
            && item["updated_at"].as_str() >= query.get("since").copied()
    };
    let mut items: Vec<_> = items.filter(is_wanted).collect();
    if (query.get("sort"), query.get("direction")) == (Some(&"updated"), Some(&"asc")) {
        items.sort_by_key(|item| item["updated_at"].to_string());
    }
    let number = |name, usual| query.get(name).map_or(usual, |text| text.parse().unwrap());
    let size: usize = number("per_page", 30).min(100);
    items.into_iter().skip(size * (number("page", 1) - 1)).take(size).collect()
}
