//! Describes a command to the rules.
//!
//! Invariant: variables change what a program does, so a rule that allows a command without them
//! never allows it with them. A rule that denies it still does.

use crate::policy::{Dimension, Matcher, Request, Scope};
use serde_json::json;
use std::collections::BTreeMap;

const NAME: &str = "subject";

/// Adds the dimension `subject`: `argv` as a JSON array, after the environment as a JSON object if there is one.
pub fn describe(request: &mut Request, argv: &[String], environment: &BTreeMap<String, String>) {
    let (prefix, qualifier) = if environment.is_empty() {
        Default::default()
    } else {
        (format!("{} ", json!(environment)), ", with these variables")
    };
    let value = format!("{prefix}{}", json!(argv));
    let mut scopes = vec![Scope::new(format!("exact executable and argv{qualifier}"), Matcher::exactly(&value))];
    for (count, label) in
        [(2, "this executable and first argument, arbitrary rest"), (1, "this executable, arbitrary argv")]
    {
        let Some(words) = argv.get(..count) else { continue };
        let mut start = format!("{prefix}{}", json!(words));
        // The closing quote stays, so `git` does not allow `gitk`.
        start.pop();
        scopes.push(Scope::new(format!("{label}{qualifier}"), Matcher::starting(&start)));
    }
    scopes.push(Scope::new("any command", Matcher::ANY));
    if !environment.is_empty() {
        request.denied_as.push((NAME.into(), json!(argv).to_string()));
    }
    request.dimensions.push(Dimension { name: NAME.into(), label: "Subject".into(), value, scopes });
    request.command = argv.to_vec();
}

/// Adds the dimension `subject` for a version-control tool.
pub fn describe_backend(request: &mut Request, backend: &str) {
    request.dimensions.push(Dimension::this_or_any(NAME, "Backend", backend, backend, "any backend"));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::vocabulary::FS;
    use crate::policy::{Decision, Rule, RuleText};

    fn dimension(argv: &[&str], variable: Option<&str>) -> Dimension {
        let argv: Vec<_> = argv.iter().map(|word| word.to_string()).collect();
        let mut request = Request::new("exec");
        describe(&mut request, &argv, &variable.map(|value| ("V".into(), value.into())).into_iter().collect());
        request.dimensions.remove(0)
    }

    #[test]
    fn each_scope_loads_as_a_denial_of_just_that() {
        for word in ["git", "a b", "a\" b", "a\\", "a\\\" #b", "} ", "\n", "", "é\u{A0};", "*", "\\Q$", "\u{7F}"] {
            for described in [None, Some(word)].map(|variable| dimension(&[word, word, word], variable)) {
                for scope in &described.scopes {
                    let mut text = RuleText::new(Decision::Deny, "exec");
                    text.set("match.subject", &scope.matcher);
                    let rule = Rule::parse_all(&text.to_string(), "f".as_ref(), &FS).unwrap().remove(0);
                    assert_eq!((rule.widened, rule.dimensions[NAME].matches(&described.value)), (None, Ok(true)));
                }
            }
        }
    }

    #[test]
    fn each_scope_reaches_as_far_as_it_says() {
        let reach = |saved: Option<&str>, argv: &[&str], variable| -> Vec<bool> {
            let (scopes, value) = (dimension(&["git", "log", "-1"], saved).scopes, dimension(argv, variable).value);
            scopes.iter().map(|scope| Matcher::parse(&scope.matcher).unwrap().matches(&value).unwrap()).collect()
        };
        assert_eq!(reach(None, &["git", "log", "-1"], None), [true; 4]);
        assert_eq!(reach(None, &["git", "log"], None), [false, true, true, true]);
        assert_eq!(reach(None, &["git", "log\",\"-1"], None), [false, false, true, true]);
        assert_eq!(reach(None, &["gitk"], None), [false, false, false, true]);
        assert_eq!(reach(None, &["git", "log", "-1"], Some("1")), [false, false, false, true]);
        assert_eq!(reach(Some("1"), &["git", "log"], Some("1")), [false, true, true, true]);
        assert_eq!(reach(Some("1"), &["git", "log", "-1"], Some("2")), [false, false, false, true]);
    }
}
