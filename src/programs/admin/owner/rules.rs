//! `check-rules`, `manage-rules` and `edit-rules`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use crate::ask::queue::Queue;
use crate::ask::screen::count;
use crate::ask::{Interface, rule_file};
use crate::config::options::{Args, print};
use crate::config::{Dirs, store};
use crate::error::Result;
use crate::policy::Vocabulary;
use crate::policy::review::{Finding, Kind, review};
use crate::sys::clock;
use crate::text::{escape, names};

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
    Queue::new(&Dirs::from_env()?).ring();
    Ok(ExitCode::SUCCESS)
}

pub fn edit(file: &Path, args: &Args) -> Result<ExitCode> {
    rule_file::edit(file)?;
    Queue::new(&Dirs::from_env()?).ring();
    check(file, args)
}

pub fn check(file: &Path, args: &Args) -> Result<ExitCode> {
    let (rules, findings) = match store::read(file) {
        Ok(text) => review(&text, file, Vocabulary::of_file(file), clock::now().as_secs()),
        Err(error) => (0, vec![Finding { kind: Kind::Invalid, message: error.to_string() }]),
    };
    let is_valid = findings.iter().all(|finding| finding.kind != Kind::Invalid);
    for finding in &findings {
        print(&if args.has("json") { super::json_line(json!(finding)) } else { format!("{}\n", finding.message) })?;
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

/// The rule files in the directory of `file`, by name.
pub fn siblings(file: &Path) -> Vec<PathBuf> {
    let entries = file.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|it| it == "ini"));
    files.sort();
    files
}

/// The profile of a rule file, as its name spells it.
pub fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Says that there is no such file, and which profiles have one.
pub fn missing(file: &Path) -> String {
    let profiles: Vec<_> = siblings(file).iter().map(|path| escape::line(&stem(path))).collect();
    let hint =
        (!profiles.is_empty()).then(|| format!("; {}", names::suggest(&stem(file), profiles.iter().map(|it| &**it))));
    format!("{} does not exist, so there are no rules{}\n", file.display(), hint.unwrap_or_default())
}
