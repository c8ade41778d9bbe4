//! The commands that make the secret and manage users.
//!
//! Invariant: none of them prints a token or the secret.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use crate::config::credentials::Secret;
use crate::config::credentials::users::{self, Directory, Section};
use crate::config::options::{Args, Command, Opt, print};
use crate::config::{Dirs, Layer, store};
use crate::error::Result;
use crate::text::escape;

/// They may stand before the command.
pub const OPTIONS: &[Opt] = &[
    Opt::value("config", "FILE", "The file for init and the user commands, in place of global.ini."),
    Opt::value("program", "NAME", "Make a user command work on [program NAME], not [global]."),
    Opt::value("instance", "NAME", "Make a user command work on [instance NAME], not [global]."),
];

/// The commands.
pub const COMMANDS: &[Command] = &[
    Command {
        name: "init",
        operands: "",
        help: "Add a secret to global.ini unless it has one. Servers do the same when they first listen.",
        options: &[],
        run: init,
    },
    Command {
        name: "create-user",
        operands: "USER",
        help: "Enable a user, under a token never used before. A server's --print-url=USER shows it.",
        options: &[],
        run: create,
    },
    Command {
        name: "revoke-user",
        operands: "USER",
        help: "End a user's token. Running servers refuse it from the next request on.",
        options: &[],
        run: revoke,
    },
    Command {
        name: "list-users",
        operands: "",
        help: "List the users of every section, or of the one selected.",
        options: &[Opt::flag("json", "Print JSON lines.")],
        run: list,
    },
];

fn file(args: &Args) -> Result<PathBuf> {
    args.value("config").map_or_else(|| Ok(Dirs::from_env()?.global_ini()), |file| Ok(file.into()))
}

fn section(args: &Args) -> Result<Section<'_>> {
    section_of(args.value("program"), args.value("instance"))
}

/// The section of a program, of an instance, or else `[global]`.
pub fn section_of<'a>(program: Option<&'a str>, instance: Option<&'a str>) -> Result<Section<'a>> {
    let (layer, name) = match (program, instance) {
        (None, None) => return Ok((Layer::Global, "")),
        (Some(name), None) => (Layer::Program, name),
        (None, Some(name)) => (Layer::Instance, name),
        (Some(_), Some(_)) => bail!("give --program or --instance, not both"),
    };
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@+".contains(c)) {
        bail!("--{} takes a name of letters, digits and _ - . @ +", layer.word());
    }
    Ok((layer, name))
}

fn done(report: &str) -> Result<ExitCode> {
    print(report).map(|()| ExitCode::SUCCESS)
}

fn init(args: &Args) -> Result<ExitCode> {
    let ([], file) = (args.exactly()?, file(args)?);
    let outcome = if Secret::ensure(&file, &[])? { "now has a secret" } else { "already has a secret, which stays" };
    done(&format!("{} {outcome}.\n", file.display()))
}

fn create(args: &Args) -> Result<ExitCode> {
    let ([name], file, section) = (args.exactly()?, file(args)?, section(args)?);
    enable(&file, section, name)?;
    let title = users::title(section);
    done(&format!("Enabled {name} in [{title}]. For the URL, run the server with --print-url={name}.\n"))
}

/// Enables a user, under a new token.
pub fn enable(file: &Path, section: Section, name: &str) -> Result<()> {
    store::update(file, |text| Directory::parse(text, file)?.with_created(section, name))
}

fn revoke(args: &Args) -> Result<ExitCode> {
    let ([name], file, section) = (args.exactly()?, file(args)?, section(args)?);
    done(&end_token(&file, section, name)?)
}

/// Revokes a user, and says which of their other tokens still work.
pub fn end_token(file: &Path, section: Section, name: &str) -> Result<String> {
    let mut report = format!("Revoked {name} in [{}].\n", users::title(section));
    store::update(file, |text| {
        let directory = Directory::parse(text, file)?;
        for ((layer, owner), user) in directory.all() {
            if user.name == name && user.is_enabled() && layer > section.0 {
                let (word, owner) = (layer.word(), escape::line(owner));
                report += &format!("The token for [{word} {owner}] still works; revoke it with --{word} {owner}.\n");
            }
        }
        directory.with_revoked(section, name)
    })?;
    Ok(report)
}

fn list(args: &Args) -> Result<ExitCode> {
    let ([], file, selected) = (args.exactly()?, file(args)?, section(args)?);
    let text = store::read(&file)?;
    let directory = Directory::parse(&text, &file)?;
    let shown = directory.all().filter(|(section, _)| selected.0 == Layer::Global || *section == selected);
    let lines = shown.map(|(section, user)| {
        let (title, generation) = (users::title(section), user.generation.abs());
        if args.has("json") {
            let (name, principal, enabled) = (&user.name, user.principal(), user.is_enabled());
            let record = json!({"user": name, "principal": principal, "section": title, "enabled": enabled, "generation": generation});
            return format!("{record}\n");
        }
        let state = if user.is_enabled() { "enabled" } else { "revoked" };
        format!("{:<24} {state}  generation {generation}  [{}]\n", user.principal(), escape::line(&title))
    });
    done(&lines.collect::<String>())
}
