//! Checks the rule files.

use std::path::Path;

use super::report::{Report, Topic};
use crate::config::{Dirs, paths, store};
use crate::policy::review::{Kind, review};
use crate::policy::vocabulary::FS;
use crate::policy::{Decision, Matcher, Rule, Vocabulary};
use crate::programs::admin::host::listing;
use crate::programs::admin::owner::rules::reader_of;
use crate::sys::clock;
use crate::text::count;

/// Returns the program and instance that each file is for.
pub fn check(report: &Report, dirs: &Dirs) -> Vec<(&'static str, String)> {
    let (topic, mut profiles) = (report.about("rules"), Vec::new());
    let is_backup = |file: &Path| file.as_os_str().as_encoded_bytes().ends_with(b"~");
    let files: Vec<_> = listing(&dirs.config.join("rules")).into_iter().filter(|file| !is_backup(file)).collect();
    for file in &files {
        let profile = reader_of(file);
        if profile.is_none() {
            topic.note(format!("none of our servers reads {}; mcp-fs --name NAME reads fs-NAME.ini", file.display()));
        }
        if file.extension().is_some_and(|it| it == "ini") {
            check_file(&topic, file);
        }
        profiles.extend(profile);
    }
    if files.is_empty() {
        topic.ok("there are none, so every call asks; `anyevent-mcp setup --policy` writes some");
    }
    profiles
}

fn check_file(topic: &Topic, file: &Path) {
    let Some(text) = topic.expect(store::read(file)) else { return };
    let (rules, findings) = review(&text, file, Vocabulary::of_file(file), clock::now().as_secs());
    for finding in &findings {
        match finding.kind {
            Kind::Invalid => topic.fault(format!("{}; every call is denied until this is mended", finding.message)),
            _ => topic.note(&finding.message),
        }
    }
    if findings.is_empty() {
        topic.ok(format!("{} has {}", file.display(), count(rules, "rule")));
    }
}

/// Tells of an allowance in `file` that is meant for `workdir` but spells it differently, and so never matches.
pub fn check_spelling(topic: &Topic, file: &Path, workdir: &str) {
    let rules = store::read(file).and_then(|text| Rule::parse_all(&text, file, &FS)).unwrap_or_default();
    let allowances = rules.iter().filter(|rule| rule.decision == Decision::Allow);
    let named: Vec<_> = allowances.filter_map(|rule| Some((rule, rule.dimensions.get("workdir")?))).collect();
    if named.iter().any(|(_, matcher)| matcher.matches(workdir).unwrap_or(false)) {
        return;
    }
    let place = paths::resolve(Path::new(workdir));
    let is_meant = |matcher: &Matcher| matches!(matcher, Matcher::Exact(it) if paths::resolve(Path::new(it)) == place);
    if let Some((rule, matcher)) = named.iter().find(|(_, matcher)| is_meant(matcher)) {
        let (file, line, other) = (file.display(), rule.lines.start(), matcher.source());
        topic.fault(format!(
            "{file}:{line} allows {other}, which the server spells {workdir}; use one spelling in both"
        ));
    }
}
