//! `setup`: connects a client to mcp-fs, and writes starter rules.
//!
//! Invariant: every file is read and its new text worked out before the first one is saved.

pub(super) mod clients;
mod entry;
mod rules;
mod toml;
pub(super) mod toolchains;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clients::Client;
use entry::Entry;
use toolchains::Instance;

use super::host;
use super::owner::pending;
use crate::ask::Mode;
use crate::config::options::{self, Args, Command, Opt, print};
use crate::config::{Dirs, ini, paths, store};
use crate::error::Result;
use crate::sandbox::Workdir;
use crate::server::workdirs;
use crate::text::escape;

/// Clients put the name before each tool's, and some allow 60 characters for both.
const MAX_NAME_CHARS: usize = 24;

pub const COMMANDS: &[Command] = &[Command {
    name: "setup",
    operands: "CLIENT [DIR]...",
    help: "Print the entry with which a client serves these directories, or the current one. CLIENT is claude-code, \
        claude-desktop, codex, gemini, cursor or vscode.",
    options: &[
        Opt::flag("write", "Merge the entry into the client's file, and keep all else there."),
        Opt::value("policy", "POLICY", "Save starter rules for the directories. build also mounts your toolchains.")
            .choices(rules::POLICIES),
        Opt::value("name", "NAME", "The name of the entry and the instance. Default: that of the first directory."),
        Opt::value("ask", "MODE", "How the server asks. Default: what suits the client.").choices(Mode::NAMES),
        Opt::value("file", "FILE", "The client's file, in place of the one for all projects."),
        Opt::flag("replace", "With --write, change an earlier entry for mcp-fs of this name."),
    ],
    run,
}];

fn run(args: &Args) -> Result<ExitCode> {
    let words = args.operands.iter().chain(&args.rest).map(options::text).collect::<Result<Vec<_>>>()?;
    let Some((client, directories)) = words.split_first() else {
        bail!("name a client: {}", clients::ALL.map(|client| client.name).join(", "));
    };
    let (client, dirs) = (Client::named(client)?, Dirs::from_env()?);
    let workdirs = open_all(directories, &dirs.home)?;
    let spelt = workdirs.iter().map(|workdir| host::path_text(&workdir.typed)).collect::<Result<Vec<_>>>()?;
    let name = args.value("name").map_or_else(|| Ok(name_after(&workdirs[0].typed)), checked_name)?;
    let mode = args.value("ask").unwrap_or_else(|| client.ask_mode().name());
    let file = args.value("file").map_or_else(|| client.file(&dirs.home), PathBuf::from);
    // Under another instance, the owner's denials and hidden files would no longer count.
    let instance = entry::earlier_instance(client, &file, &name).unwrap_or_else(|| name.clone());
    let arguments = [&["--stdio", "--name", &instance, "--ask", mode][..], &spelt].concat();
    let server = host::our_program("mcp-fs")?;
    let entry = Entry::new(client, &name, host::path_text(&server)?, &arguments)?;
    let merge = |text: &str| entry.merged_into(text, &file, args.has("replace"));
    if args.has("write") {
        if file.exists() && !file.is_file() {
            bail!("{} is no regular file; name the client's own with --file, or leave out --write", file.display());
        }
        merge(&store::read(&file)?)?;
    }
    let mut report = match args.value("policy") {
        Some(policy) => {
            rules::check_reach(policy, &workdirs, &dirs, &server)?;
            save_policy(policy, &Instance { name: &instance, dirs: &dirs, workdirs: &workdirs }, &spelt)?
        }
        None => Vec::new(),
    };
    if args.has("write") {
        let outcome = if save(&file, merge)? { "is now" } else { "was already" };
        report.push(format!("The server {name} {outcome} in {}.", file.display()));
        report.extend(client.doubt_about(&store::read(&file)?, &file));
        report.push(client.next_step.into());
    } else {
        print(&entry.merged_into("", &file, false)?)?;
        report.push(format!("This belongs in {}; --write merges it.", file.display()));
    }
    if mode == Mode::Helper.name() {
        report.extend(host::check_windows().err().map(|why| {
            format!("Prompts cannot open a window, as {why}. `anyevent-mcp pending` lists what waits for you.")
        }));
    }
    report.iter().for_each(|line| remark!("{}", escape::line(line)));
    Ok(ExitCode::SUCCESS)
}

fn open_all(directories: &[&str], home: &Path) -> Result<Vec<Workdir>> {
    let open = |directory: &str| workdirs::open(&workdirs::logical_path(directory, home)?);
    if directories.is_empty() {
        let here = open(".")?;
        if paths::resolve(home).starts_with(&here.resolved) {
            bail!("the current directory holds all your files; name a project's directory, or . if you mean it");
        }
        return Ok(vec![here]);
    }
    let mut all: Vec<Workdir> = Vec::new();
    for directory in directories {
        let workdir = open(directory)?;
        if all.iter().all(|known| known.typed != workdir.typed) {
            all.push(workdir);
        }
    }
    Ok(all)
}

/// Gemini reads an underscore as the end of a server's name, so none is made up.
fn name_after(directory: &Path) -> String {
    let own = directory.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<_> = own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(MAX_NAME_CHARS).collect();
    if name.is_empty() { "files".into() } else { name.trim_end_matches('-').into() }
}

fn checked_name(name: &str) -> Result<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || !name.starts_with(char::is_alphanumeric) || name.len() > MAX_NAME_CHARS {
        bail!("--name takes a letter or digit, then also _ and -, up to {MAX_NAME_CHARS} in all");
    }
    Ok(name.into())
}

/// Returns what there is to tell.
fn save_policy(policy: &str, instance: &Instance, workdirs: &[&str]) -> Result<Vec<String>> {
    let (rule_file, global_ini) =
        (instance.dirs.rule_file(&format!("fs-{}", instance.name)), instance.dirs.global_ini());
    let with_rules = |text: &str| rules::with_policy(text, &rule_file, policy, workdirs);
    let allows_more = rules::allows_more(&with_rules(&store::read(&rule_file)?)?, &rule_file, policy, workdirs.len())?;
    let mut report = Vec::new();
    if policy == "build" {
        let toolchains::Additions { section, remarks } = instance.additions(&store::read(&global_ini)?)?;
        if !section.is_empty() {
            store::update(&global_ini, |text| Ok(ini::append(text, &section)))?;
            report.push(format!("Added to {}, for your toolchains:", global_ini.display()));
            report.extend(section.lines().map(|line| format!("    {line}")));
        }
        report.extend(remarks);
    }
    save(&rule_file, with_rules)?;
    pending::announce_rule_change(instance.dirs);
    let rest = if allows_more { "Other rules there allow more, and stay." } else { "You are asked about all else." };
    report.push(format!("The rules for {policy} are in {}. {rest}", rule_file.display()));
    Ok(report)
}

/// Says whether there was anything to change. If not, the file need not be writable.
fn save(file: &Path, change: impl Fn(&str) -> Result<String>) -> Result<bool> {
    let old = store::read(file)?;
    let differs = change(&old)? != old;
    if differs {
        store::update(file, change)?;
    }
    Ok(differs)
}
