//! Rules and users.

use super::{asking_fs, saved_rules, start};
use crate::support::*;

const ASK: &str = "# careful\r\n[rule]\r\ndecision=ask\r\naction=^\r\n";
const ALLOW: &str = "[rule]\r\ndecision=allow\r\naction=read\r\nsandbox-grants=workdir-read\r\n";

#[test]
fn moving_a_rule_frees_a_waiting_call_but_only_in_the_file_as_it_was_shown() {
    let (home, mut console) = start();
    home.rules("fs-default", &[ASK, ALLOW].concat());
    let (owner, mut fs) = (console.sign_in(), asking_fs(&home));
    let call = fs.begin_call("file-read", json!({"path": "a.txt"}));
    assert_eq!(owner.the_entry()["screen"]["buttons"].as_array().unwrap().len(), 2, "an ask rule forbids always");
    let shown = owner.call("rules", json!({}))[0].clone();
    assert_eq!(shown["findings"][0]["message"], "Line 5: shadowed by the ask rule at line 2");
    let change = |profile, verb| json!({"profile": profile, "digest": shown["digest"], "verb": verb, "index": 0});
    owner.refused("rules/change", change("../global", "delete"), "has no rule file");
    owner.call("rules/change", change("fs-default", "swap"));
    fs.reply(call).assert_ok();
    owner.refused("rules/change", change("fs-default", "delete"), "the file had changed");
    assert_eq!(saved_rules(&home), [ALLOW, ASK].concat());
}

#[test]
fn a_rule_file_that_cannot_be_read_is_listed_with_the_cause() {
    let (home, mut console) = start();
    home.rules("fs-a", "[\0r\0");
    home.rules("fs-b", "[rule]\ndecision=allow\naction=raed\n");
    let profiles = console.sign_in().call("rules", json!({}));
    assert_contains(&profiles[0]["findings"].to_string(), "save the file as UTF-8");
    assert_eq!((&profiles[1]["findings"][0]["kind"], &profiles[1]["rules"][0]["line"]), (&json!("invalid"), &json!(1)));
}

#[test]
fn a_users_url_is_the_one_that_the_server_prints_until_they_are_revoked() {
    let (home, mut console) = start();
    let owner = console.sign_in();
    home.settings("[instance code]\nbind = :4567\npath = /mcp\n");
    home.rules("ask-user-me%40desk", "");
    owner.call("users/create", json!({"user": "ann", "instance": "code"}));
    owner.refused("users/create", json!({"user": "a\nsecret"}), "is not a user name");
    owner.refused("users/create", json!({"user": "bob", "program": "a]\n[global"}), "takes a name");

    let wanted = json!({"user": "ann", "program": "mcp-fs", "instance": "code"});
    let url = owner.call("users/url", wanted.clone())["url"].as_str().unwrap().to_owned();
    assert_eq!(home.run("mcp-fs", &["--name", "code", "--print-url=ann"]).stdout, format!("{url}\n"));
    let listed = owner.call("users", json!({}));
    assert_eq!(listed["instances"], json!(["code", "default", "me@desk"]));
    assert_eq!(listed["users"][1]["principal"], "instance:ann");
    assert_lacks(&listed.to_string(), url.split('/').nth(3).unwrap());

    owner.call("users/revoke", json!({"user": "ann", "instance": "code"}));
    owner.refused("users/url", wanted, "unknown or revoked");
}
