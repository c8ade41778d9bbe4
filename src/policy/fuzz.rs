//! Mutated rule files, and values that rules are made for.

use std::path::Path;

use super::{Decision, Hosts, Matcher, Rule, RuleText, Vocabulary};
use crate::fuzz::{fuzz_text, fuzz_times};

const FILES: [&str; 5] = [
    "[rule]\ndecision = allow\naction = exec\nmatch.workdir = /a/../b/\nsandbox-grants = workdir-read, network:*.a.test:80\n",
    "\u{FEFF}[Rule]\r\ndecision=deny\r\naction=^read|write\r\npath=/a/é\r\nmessage=No\r\nexpires=99\r\n; note\r\n",
    "[rule]\ndecision=ask\naction=get\nmatch.url=HTTPS://a.test:443/b?c\nmatch.user=^\\Qglobal:a.b\\E\\z\n",
    "[rule]\ndecision=deny\naction=read\nmatch.mailbox=inbox/a\n[rule]\ndecision=ask\naction=^\n",
    "[rule]\ndecision=deny\naction=open\nmatch.directory=/a/b\nmatch.subject=target:ed\n",
];
const PROFILES: [&str; 7] = ["fs-a", "http-a", "imap-a", "vim-a", "webbrowser-a", "context-a", "multibroker-a"];

#[test]
fn a_rule_file_is_read_or_refused_with_its_line() {
    fuzz_times(200, &FILES, |bytes| {
        let text = &String::from_utf8_lossy(bytes);
        let is_read = |profile| {
            let file = Path::new(profile);
            match Rule::parse_all(text, file, Vocabulary::of_file(file)) {
                Ok(rules) => rules.iter().all(|rule| rule.action.matches("read").is_ok()),
                Err(fault) => {
                    let message = fault.message();
                    assert!(message.starts_with(&format!("{profile}:")), "{fault:?}");
                    assert!(!message.contains(char::is_control), "{fault:?}");
                    false
                }
            }
        };
        PROFILES.map(is_read).contains(&true)
    });
}

#[test]
fn a_rule_saved_for_a_value_fits_that_value_alone() {
    fuzz_times(500, &["ann", "^a.* ; b", "\"a\" #é", "C:\\x{20}\\E|b"], |bytes| {
        let value = &*String::from_utf8_lossy(bytes);
        let (mut rule, matcher, file) =
            (RuleText::new(Decision::Deny, "read"), Matcher::exactly(value), Path::new("other"));
        rule.set("match.name", &matcher);
        let rules = Rule::parse_all(&rule.to_string(), file, Vocabulary::of_file(file)).unwrap();
        let fits = |value: &str| rules[0].dimensions["name"].matches(value).unwrap();
        assert!(fits(value) && !fits(&format!("{value}\n")) && !fits(&format!(" {value}")));
        assert_eq!(Matcher::in_words(&matcher), value);
        matcher == value
    });
}

#[test]
fn a_host_has_one_spelling() {
    fuzz_text(&["A.test.:443", "*.b-c.test", "[::ffff:10.0.0.1]:80", "127.0.0.1", "::1"], |text| {
        Hosts::parse(text).inspect(|hosts| assert_eq!(Hosts::parse(&hosts.to_string()).as_ref(), Ok(hosts))).is_ok()
    });
}
