//! Describes a call for rules and prompts, and deletes the rules of a tab that the user has withdrawn.
//!
//! Invariant: a rule saved for one kind of code, or for the list of tabs, allows no other kind and no page.

use serde_json::{Value, json};

use super::calls::Aim;
use super::tabs::Place;
use crate::config::store;
use crate::error::Result;
use crate::policy::edit::{self, Change};
use crate::policy::{Dimension, Matcher, Policy, Request, Rule, Scope};

/// What an `exec` request would run.
pub enum Code<'a> {
    Script(&'a str),
    Element(&'a Value),
    Operation(&'a str, &'a Value),
}

/// The request to list the tabs. Its tab is empty, so that the narrowest rule for it opens no page.
pub fn for_listing() -> Request {
    let tab = Dimension::this_or_any("tab", "Tab", "", "only the list of tabs", "any tab, and the text of its page");
    Request { dimensions: vec![tab], reason: "List the allowed tabs".into(), ..Request::new("read") }
}

/// The request for `action` on a page. `what` says in words what would be done.
pub fn for_page(aim: &Aim, action: &str, what: String) -> Request {
    let Place { url, title } = aim.tab.state.place();
    // A query or fragment may hold a secret.
    let url = url.split(['?', '#']).next().unwrap_or_default().to_owned();
    Request {
        dimensions: vec![
            Dimension::this_or_any("tab", "Tab", &json!(aim.tab.name).to_string(), "this tab", "any tab"),
            Dimension::this_or_any("origin", "Site", &aim.tab.state.origin, "this origin", "any origin"),
        ],
        facts: vec![("Page".into(), url)],
        // Not a fact: a title that counts or blinks would keep an approved call from being recognised.
        details: vec![("View title".into(), title)],
        reason: what,
        ..Request::new(action)
    }
}

/// The request to run `code` in a page.
pub fn for_code(aim: &Aim, code: Code) -> Request {
    let (kind, rest, what, words) = match code {
        Code::Script(text) => ("execute:", json!(text).to_string(), "Run JavaScript", ["this exact code", "any code"]),
        Code::Element(element) => {
            ("add-element:", element.to_string(), "Add an element", ["this exact element", "any element, scripts too"])
        }
        Code::Operation(name, arguments) => {
            let rest = format!("{}:{arguments}", json!(name));
            ("operation:", rest, "Call a tab operation", ["this operation with these arguments", "any operation"])
        }
    };
    let mut request = for_page(aim, "exec", what.into());
    let value = format!("{kind}{rest}");
    let mut scopes = vec![Scope::new(words[0], Matcher::exactly(&value))];
    let readable = match code {
        Code::Script(text) => text.into(),
        Code::Element(element) => format!("{element:#}"),
        Code::Operation(name, arguments) => {
            scopes.push(Scope::new("this operation", Matcher::starting(&format!("{kind}{}:", json!(name)))));
            format!("{} {arguments:#}", json!(name))
        }
    };
    // A window previews the first detail.
    request.details.insert(0, ("View code".into(), readable));
    scopes.push(Scope::new(words[1], format!("^{kind}")));
    request.dimensions.insert(1, Dimension { name: "code".into(), label: "JavaScript".into(), value, scopes });
    // It repeats two other dimensions, so it is worth a place in the prompt only if a rule tests it.
    let tests_subject = |rules: &[Rule]| rules.iter().any(|rule| rule.dimensions.contains_key("subject"));
    if aim.call.server.policy.saved().is_ok_and(|rules| tests_subject(&rules)) {
        let (value, scopes) = (format!("{kind}{}:{rest}", json!(aim.tab.name)), vec![Scope::new("any", Matcher::ANY)]);
        request.dimensions.push(Dimension { name: "subject".into(), label: "Subject".into(), value, scopes });
    }
    request
}

/// Deletes the saved rules that are about `target` alone.
pub fn delete_rules_of(target: &str, policy: &Policy) -> Result<()> {
    let tab = json!(target).to_string();
    let is_about_it = |rule: &Rule| {
        let words = |name| rule.dimensions.get(name).map(|matcher| Matcher::in_words(matcher.source()));
        let subject = words("subject").unwrap_or_default();
        let subject = subject.strip_prefix("starting with ").unwrap_or(&subject);
        words("tab").is_some_and(|named| named == tab)
            || ["execute", "add-element", "operation"].iter().any(|kind| subject.starts_with(&format!("{kind}:{tab}:")))
    };
    loop {
        let text = store::read(policy.file())?;
        let Some(index) = Rule::parse_all(&text, policy.file(), policy.vocabulary())?.iter().position(is_about_it)
        else {
            return Ok(());
        };
        edit::apply(policy.file(), &text, Change::Delete(index))?;
    }
}
