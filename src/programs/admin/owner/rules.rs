//! `check-rules`, `manage-rules` and `edit-rules`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use super::pending;
use crate::ask::{Interface, rule_file};
use crate::config::options::{Args, print};
use crate::config::{Dirs, store};
use crate::error::Result;
use crate::policy::Vocabulary;
use crate::policy::review::{Finding, Kind, review};
use crate::programs::admin::host;
use crate::programs::admin::json::json_line;
use crate::sys::clock;
use crate::text::{count, escape, names};

pub fn file_of_profile(args: &Args) -> Result<PathBuf> {
    let [profile] = args.exactly()?;
    file_of(profile, &Dirs::from_env()?)
}

pub fn file_of(profile: &str, dirs: &Dirs) -> Result<PathBuf> {
    if profile.is_empty() || profile.contains('/') || profile.ends_with(".ini") {
        bail!(
            "\"{}\" is no profile. Give a name such as fs-code, or use edit-rules-file or manage-rules-file",
            escape::shortened(profile, 200)
        );
    }
    Ok(dirs.rule_file(profile))
}

pub fn named_file(args: &Args) -> Result<&Path> {
    args.exactly().map(|[file]| Path::new(file))
}

pub fn manage(file: &Path, args: &Args) -> Result<ExitCode> {
    if !file.exists() {
        return print(&missing(file)).map(|()| ExitCode::SUCCESS);
    }
    rule_file::manage(file, &mut Interface::from_args(args)?)?;
    pending::announce_rule_change(&Dirs::from_env()?);
    Ok(ExitCode::SUCCESS)
}

pub fn edit(file: &Path, args: &Args) -> Result<ExitCode> {
    rule_file::edit(file)?;
    pending::announce_rule_change(&Dirs::from_env()?);
    check(file, args)
}

pub fn check(file: &Path, args: &Args) -> Result<ExitCode> {
    let (rules, findings) = match store::read(file) {
        Ok(text) => review(&text, file, Vocabulary::of_file(file), clock::now().as_secs()),
        Err(error) => (0, vec![Finding { kind: Kind::Invalid, message: error.to_string() }]),
    };
    let is_valid = findings.iter().all(|finding| finding.kind != Kind::Invalid);
    for finding in &findings {
        print(&if args.has("json") { json_line(json!(finding)) } else { format!("{}\n", finding.message) })?;
    }
    if !is_valid {
        bail!("{} is invalid, so every call is denied until it is mended", file.display());
    }
    if !args.has("json") {
        print(&if file.exists() {
            format!("{}: {}, valid\n", file.display(), count(rules, "rule"))
        } else {
            missing(file)
        })?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The rule files in `dir`, by name.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    host::listing(dir).into_iter().filter(|path| path.extension().is_some_and(|it| it == "ini")).collect()
}

/// The server and the instance whose rules are in `file`.
pub fn reader_of(file: &Path) -> Option<(&'static str, String)> {
    let profile = file.file_name()?.to_str()?.strip_suffix(".ini")?;
    host::SERVERS.into_iter().find_map(|server| {
        let instance = profile.strip_prefix(server.strip_prefix("mcp-")?)?.strip_prefix('-')?;
        Some((server, instance.replace("%40", "@").replace("%2B", "+")))
    })
}

/// The profile of a rule file, as its name spells it.
pub fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Says that there is no such file, and which profiles have one.
pub fn missing(file: &Path) -> String {
    let profiles: Vec<_> =
        file.parent().into_iter().flat_map(files_in).map(|path| escape::line(&stem(&path))).collect();
    let hint =
        (!profiles.is_empty()).then(|| format!("; {}", names::suggest(&stem(file), profiles.iter().map(|it| &**it))));
    format!("{} does not exist, so there are no rules{}\n", file.display(), hint.unwrap_or_default())
}
