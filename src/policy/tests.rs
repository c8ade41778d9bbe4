//! Seeded properties of the rule engine, against a model that is written for clarity alone.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::vocabulary::FS;
use super::*;

const NOW: u64 = 1000;
const ACTIONS: &[&str] = &["read", "write", "exec"];
const WORKDIRS: &[&str] = &["/a", "/ab", "/a/b"];

#[derive(Debug, Clone)]
struct Model {
    decision: Decision,
    action: Option<&'static str>,
    workdir: Option<&'static str>,
    grants: Grants,
    expires: u64,
}

impl Model {
    fn text(&self) -> String {
        let mut rule = RuleText::new(self.decision, self.action.unwrap_or(Matcher::ANY));
        rule.set("sandbox-grants", self.grants.to_string());
        rule.set("expires", self.expires.to_string());
        rule.set("match.workdir", self.workdir.unwrap_or(Matcher::ANY));
        rule.to_string()
    }

    fn applies(&self, request: &Request) -> bool {
        let (own, asked) = (FS.closure(&self.grants), FS.closure(&request.grants));
        self.expires > NOW
            && self.action.is_none_or(|action| action == request.action)
            && self.workdir.is_none_or(|workdir| Some(workdir) == request.dimension("workdir"))
            && if self.decision == Decision::Deny { own.is_subset(&asked) } else { asked.is_subset(&own) }
    }
}

fn grants() -> impl Strategy<Value = Grants> {
    let names = vec!["workdir-read", "workdir-write", "world-read", "world-write", "network", "ssh-agent"];
    subsequence(names, 0..3).prop_map(Grants::from_iter)
}

fn models() -> impl Strategy<Value = Vec<Model>> {
    let decision = select(vec![Decision::Allow, Decision::Deny, Decision::Ask]);
    let parts =
        (decision, prop::option::of(select(ACTIONS)), prop::option::of(select(WORKDIRS)), grants(), NOW..NOW + 5);
    let model = |(decision, action, workdir, grants, expires)| Model { decision, action, workdir, grants, expires };
    prop::collection::vec(parts.prop_map(model), 0..8)
}

fn requests() -> impl Strategy<Value = Request> {
    (select(ACTIONS), select(WORKDIRS), grants()).prop_map(|(action, workdir, grants)| Request {
        dimensions: vec![Dimension::this_or_any("workdir", "", workdir, "", "")],
        paths: vec![format!("{workdir}/file")],
        grants,
        ..Request::new(action)
    })
}

fn file_of(models: &[Model]) -> String {
    models.iter().map(Model::text).collect()
}

fn judge(text: &str, automatic: &[AutoRule], request: &Request) -> Verdict {
    let rules = Rule::parse_all(text, Path::new("rules"), &FS).unwrap();
    decide(request, FS.closure(&request.grants), (automatic, &rules), NOW, [&Path::to_path_buf; 2]).unwrap()
}

proptest! {
    #![proptest_config(crate::fuzz::seeded(256))]

    #[test]
    fn the_first_rule_that_applies_decides(models in models(), request in requests()) {
        let first = models.iter().position(|model| model.applies(&request));
        let verdict = judge(&file_of(&models), &[], &request);
        prop_assert_eq!(verdict.decision, first.map_or(Decision::Ask, |index| models[index].decision));
        prop_assert_eq!(verdict.by, first.map_or(Decider::Default, |index| Decider::Rule(1 + 6 * index)));
    }

    #[test]
    fn asking_for_more_never_turns_a_refusal_into_leave(models in models(), request in requests(), more in grants()) {
        let models: Vec<_> = models.into_iter().filter(|model| model.decision != Decision::Ask).collect();
        let wider = Request { grants: request.grants.iter().chain(more.iter()).collect(), ..request.clone() };
        let allows = |request| judge(&file_of(&models), &[], request).decision == Decision::Allow;
        prop_assert!(allows(&request) || !allows(&wider));
    }

    #[test]
    fn a_path_denial_wins_from_any_place(models in models(), request in requests(), place in 0..8usize) {
        let (before, after) = models.split_at(place.min(models.len()));
        let text = format!("{}[rule]\ndecision=deny\naction=read\npath=/a/\n{}", file_of(before), file_of(after));
        let allow_all = AutoRule::parse("allow", "*", String::new(), &FS).unwrap();
        let verdict = judge(&text, &[allow_all], &request);
        if request.paths[0].starts_with("/a/") {
            prop_assert_eq!(verdict.decision, Decision::Deny);
        } else {
            prop_assert_eq!((verdict.decision, verdict.restrictions.hidden), (Decision::Allow, vec!["/a".into()]));
        }
    }

    #[test]
    fn the_suggested_rule_allows_its_request_and_no_other(subject in any::<String>(), edge in "[\\^ \t\r\n#=]?", tail in ".") {
        let request = |subject: &str| Request {
            dimensions: vec![Dimension::this_or_any("subject", "", subject, "", "")],
            ..Request::new("exec")
        };
        let subject = format!("{edge}{subject}{edge}");
        let text = request(&subject).allowing_rule().to_string();
        prop_assert_eq!(judge(&text, &[], &request(&subject)).decision, Decision::Allow);
        prop_assert_eq!(judge(&text, &[], &request(&(subject + &tail))).decision, Decision::Ask);
    }

    #[test]
    fn the_way_a_file_is_typed_changes_no_verdict(models in models(), request in requests()) {
        let clean = file_of(&models);
        let retype = |line: &str| match line.split_once('=') {
            Some((key @ "match.workdir", value)) if value != "^" => format!("\t{key} = {value}/ \r\n"),
            Some((key, value)) => format!(" {}\t= {}\r\n", key.to_uppercase(), value.to_uppercase().replace(',', " , ")),
            None => "[ Rule ]\r\n".into(),
        };
        let typed: String = Some("\u{FEFF}".into()).into_iter().chain(clean.lines().map(retype)).collect();
        prop_assert_eq!(judge(&typed, &[], &request), judge(&clean, &[], &request));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_by_line(models in models(), at in any::<prop::sample::Index>(), junk in "\\PC{0,6}") {
        let mut text = file_of(&models);
        text.insert_str(at.index(text.len() + 1), &junk);
        if let Err(error) = Rule::parse_all(&text, Path::new("rules"), &FS) {
            let line: usize = error.message().split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count()).contains(&line), "{error}");
        }
    }
}
