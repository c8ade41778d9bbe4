//! Grants for single hosts, in prompts and in the review of rules.

use super::requests::{defaults, press};
use super::{asking_fs, saved_rules, start};
use crate::support::*;

#[test]
fn a_prompt_puts_a_host_into_words_and_its_rule_covers_that_host_alone() {
    let (home, mut console) = start();
    let (owner, mut fs) = (console.sign_in(), asking_fs(&home));
    let exec = |grant: &str| json!({"argv": ["true"], "sandbox_grants": [grant]});
    let call = fs.begin_call("exec", exec("NETWORK:A.test.:443"));
    let (entry, words) = (owner.the_entry(), "Reach a.test on port 443, through a proxy");
    assert_contains(&entry["screen"]["facts"].to_string(), words);
    let editor = press(&owner, &entry, json!([{"button": "allow-always"}]))["screen"].clone();
    assert_contains(&editor["fields"].to_string(), &format!("network:a.test:443 — {words}"));
    let save = |content| json!([{"button": "allow-always"}, {"button": "allow-always", "content": content}]);
    let mut wider = defaults(&editor);
    wider["sandbox_grants"] = json!(["network:*.test"]);
    owner.refused("requests/press", json!({"id": entry["id"], "presses": save(wider)}), "Sandbox grants");
    press(&owner, &entry, save(defaults(&editor)));
    fs.reply(call).assert_ok();
    assert_contains(&saved_rules(&home), "network:a.test:443");

    fs.call("exec", exec("network:a.test:443")).assert_ok();
    let call = fs.begin_call("exec", exec("network:a.test"));
    let entry = owner.the_entry();
    assert_contains(&entry["screen"]["facts"].to_string(), "Reach a.test on any port");
    press(&owner, &entry, json!([{"button": "deny-once"}]));
    fs.reply(call).assert_tool_error("Permission denied");
}

#[test]
fn a_rule_for_a_host_is_shadowed_only_by_a_wider_one() {
    let home = Home::create();
    let rule = |words: &str| format!("[rule]\naction=exec\ndecision={}\n", words.replace(' ', "\nsandbox-grants="));
    for (first, second, is_shadowed) in [
        ("allow network", "allow network:a.test", true),
        ("allow network:a.test", "allow network", false),
        ("allow network:*.a.test", "ask network:X.a.test:443", true),
        ("allow network:*.a.test", "allow network:a.test", false),
        ("allow network:a.test:443", "allow network:a.test", false),
        ("allow network:a.test", "allow network:a.test,network:b.test", false),
        ("allow network:a.test", "deny network:a.test", false),
        ("deny network", "deny network:a.test", true),
        ("deny network:a.test", "deny network", false),
        ("deny network:*.a.test", "deny network:x.a.test:443", true),
        ("deny network:x.a.test", "deny network:*.a.test", false),
        ("deny network:a.test:443", "deny network:a.test", false),
        ("deny network:a.test", "deny network:a.test,network:b.test", true),
        ("deny network:a.test,network:b.test", "deny network:a.test", false),
    ] {
        home.rules("fs-default", &(rule(first) + &rule(second)));
        let report = home.run("anyevent-mcp", &["check-rules", "fs-default"]).stdout;
        assert_contains(&report, "2 rules");
        assert_eq!(report.contains("fs-default.ini:5: shadowed by"), is_shadowed, "{first}, {second}: {report}");
    }
}
