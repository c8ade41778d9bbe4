//! Checks the sandbox by starting one, and looks inside for the programs that the owner expects there.

use std::process::Command;

use super::report::{Report, Topic};
use super::settings::{Scope, TRIAL_WORKDIR};
use crate::config::{Layer, keys};
use crate::programs::admin::host;
use crate::programs::admin::setup::toolchains::PROGRAMS;

/// Prints each argument that is neither a command nor, if it has a slash, a file.
const LIST_MISSING: &str = r#"for name; do
    case $name in "~/"*) test -e "$HOME/${name#??}" ;; /*) test -e "$name" ;; *) command -v "$name" >/dev/null ;; esac ||
        printf '%s\n' "$name"
done"#;

pub fn check(report: &Report, scopes: &[Scope]) {
    let of_fs = || scopes.iter().filter(|scope| scope.program == "mcp-fs");
    let Some(default) = of_fs().find(|scope| scope.instance == "default") else {
        return report.about("sandbox").note("not tried, as the settings must be mended first");
    };
    let instances: Vec<_> = of_fs().filter(|scope| scope.instance != "default" && has_own_sandbox(scope)).collect();
    // Whoever has given toolchains to one instance knows how, and has left the others without on purpose.
    if try_sandbox(&report.about("sandbox"), default, instances.is_empty()) {
        for scope in instances {
            try_sandbox(&report.about(format!("sandbox of {}", scope.instance)), scope, true);
        }
    }
}

fn has_own_sandbox(Scope { settings, .. }: &Scope) -> bool {
    keys::SANDBOX.iter().any(|key| match key.name.split_once('.') {
        Some((family, _)) => settings.family(family).any(|(_, setting)| setting.layer == Layer::Instance),
        None => settings.get(key.name).is_some_and(|setting| setting.layer == Layer::Instance),
    })
}

/// Says whether it started.
fn try_sandbox(topic: &Topic, Scope { instance, settings, .. }: &Scope, wants_toolchains: bool) -> bool {
    let Ok(server) = host::our_program("mcp-fs") else { return false };
    let directories =
        settings.get("prepend-path").into_iter().flat_map(|it| it.value.split(':').map(move |dir| (it, dir)));
    let clients = settings.family("executable").filter(|(name, _)| ["git", "hg", "svn", "cvs"].contains(name));
    let configured = directories.chain(clients.map(|(_, it)| (it, it.value.as_str())));
    let configured: Vec<_> = configured.map(|(it, path)| (it, path.trim())).filter(|it| !it.1.is_empty()).collect();
    let toolchains =
        PROGRAMS.iter().map(|(name, _)| *name).filter(|name| wants_toolchains && host::program(name).is_some());
    let mut command = Command::new(server);
    command.args(["--name", instance, "--exec-cmd", "workdir-read", "--", "sh", "-c", LIST_MISSING, "sh"]);
    command.args(configured.iter().map(|(_, path)| path)).args(toolchains.clone()).current_dir(TRIAL_WORKDIR);
    let Some(ran) = topic.expect(host::run(command)) else { return false };
    if !ran.succeeded {
        topic.fault(ran.output.trim_start_matches("mcp-fs: "));
        return false;
    }
    topic.ok("bubblewrap starts, and runs a command");
    let is_missing = |name: &str| ran.output.lines().any(|line| line == name);
    for (setting, path) in configured.iter().filter(|(_, path)| is_missing(path)) {
        let advice =
            format!("{path} is not in the sandbox; unless it is in a workdir, add mount.LABEL = ro:PATH for it");
        topic.note(setting.invalid(advice));
    }
    let missing: Vec<_> = toolchains.filter(|name| is_missing(name)).collect();
    if !missing.is_empty() {
        topic.note(format!(
            "commands cannot run your {}; `anyevent-mcp setup --policy build` adds mounts",
            missing.join(", ")
        ));
    }
    true
}
