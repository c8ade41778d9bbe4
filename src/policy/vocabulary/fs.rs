//! What the rules of mcp-fs may name.

use serde_json::{Deserializer, Value};

use super::{OPEN, Vocabulary, grant, literal};
use crate::error::Result;
use crate::policy::{Matcher, Rule};

/// The words of mcp-fs.
pub const FS: Vocabulary = Vocabulary {
    actions: &[
        ("inspect", "See names, sizes and modes of files"),
        ("read", "Read the contents of files"),
        ("write", "Create files and change their contents"),
        ("manage", "Create, copy, move and delete files and directories, and change modes"),
        ("exec", "Run a command"),
        ("vcs-diff", "Show the changes in a working copy"),
        ("vcs-status", "Show the status of a working copy"),
        ("vcs-log", "Show the history of a working copy"),
    ],
    grants: &[
        grant("workdir-read", &[], "Read the selected workdir"),
        grant("workdir-write", &["workdir-read"], "Change the selected workdir"),
        grant("all-workdirs-read", &["workdir-read"], "Read every workdir"),
        grant("all-workdirs-write", &["all-workdirs-read", "workdir-write"], "Change every workdir"),
        grant("homedir-read", &[], "Read the home directory"),
        grant("homedir-write", &["homedir-read"], "Change the home directory"),
        grant("world-read", &["homedir-read", "all-workdirs-read"], "Read the whole file system"),
        grant("world-write", &["world-read", "homedir-write", "all-workdirs-write"], "Change the whole file system"),
        grant("protected-write", &[], "Change hooks and settings that make programs run outside the sandbox"),
        grant("shared-tmp", &[], "Read and change the host's /tmp and /var/tmp"),
        grant("network", &[], "Reach any network address, this machine's included"),
        grant("ssh-agent", &["network"], "Use the keys in the SSH agent"),
        grant("host-proc", &[], "See the host's processes"),
        grant("host-x11", &[], "Use the X display, with its keyboard and other windows"),
        grant("long-running", &[], "Run for more than five minutes"),
    ],
    dimensions: &["workdir", "host", "subject"],
    normal_form: |value| literal::any(&command(value).unwrap_or_else(|| value.into())),
    check_test,
    ..OPEN
};

/// A command as requests spell it, if `text` is one: an array of strings, perhaps after an object of variables.
fn command(text: &str) -> Option<String> {
    let mut parts: Vec<Value> = Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().ok()?;
    parts.iter_mut().for_each(Value::sort_all_objects);
    let argv = parts.pop().filter(|argv| argv.as_array().is_some_and(|words| words.iter().all(Value::is_string)))?;
    match &parts[..] {
        [] => Some(argv.to_string()),
        [variables @ Value::Object(_)] => Some(format!("{variables} {argv}")),
        _ => None,
    }
}

fn check_test(rule: &Rule, dimension: &str) -> Result<()> {
    let test = &rule.dimensions[dimension];
    match dimension {
        "workdir" if !test.may_start_with(&["/"]) => {
            bail!("a workdir starts with /; for any part of it, write ^.*PART")
        }
        "host" if !test.may_start_with(&["remote "]) && test.matches("local") == Ok(false) => {
            bail!("write local, or remote HOST")
        }
        "subject" if !may_pass_a_command(test) && !may_pass_a_backend(rule, test) => {
            bail!(r#"write a command as in ["git","push"], or its start, without spaces, as in ^\["git","push""#)
        }
        _ => Ok(()),
    }
}

fn may_pass_a_command(test: &Matcher) -> bool {
    if let Matcher::Exact(text) = test {
        return command(text).is_some();
    }
    let is_tight = |start: &String| {
        let unescaped = start.replace(r"\\", "").replace(r#"\""#, "");
        unescaped.split('"').step_by(2).all(|between| !between.contains(' ') || between.starts_with('}'))
    };
    test.may_start_with(&["[\"", "{\""]) && test.starts().iter().any(is_tight)
}

/// A version-control tool has the name of its backend as the subject.
fn may_pass_a_backend(rule: &Rule, test: &Matcher) -> bool {
    let mut actions = FS.actions.iter().filter(|(action, _)| action.starts_with("vcs-"));
    test.starts().iter().any(|start| start.bytes().all(|byte| byte.is_ascii_lowercase()))
        && actions.any(|(action, _)| rule.action.matches(action) != Ok(false))
}
