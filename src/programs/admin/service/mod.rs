//! `service`: keeps a server or a tunnel running, as a systemd user unit.
//!
//! Invariant: a unit is saved only once `systemd-analyze` accepts it, and a file that we did not write is never
//! replaced or removed.

mod unit;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use serde_json::json;
use unit::{MARK, Unit};

use super::host;
use crate::config::options::{self, Args, Command, Opt, print};
use crate::config::{Dirs, create_private_dir, store};
use crate::error::{Context, Result};
use crate::text::{escape, names};

const PREFIX: &str = "anyevent-mcp-";
const SUFFIX: &str = ".service";
const MAX_NAME_CHARS: usize = 64;

pub const COMMANDS: &[Command] = &[Command {
    name: "service",
    operands: "install NAME -- COMMAND... | status [NAME] | remove NAME",
    help: "Keep a server or a tunnel running as a systemd user unit. status fails unless it runs.",
    options: &[
        Opt::value("env", "NAME[=VALUE]", "With install, set a variable or pass on its present value. Repeatable."),
        Opt::flag("no-start", "With install, only write the unit."),
        Opt::flag("json", "With status, print JSON lines."),
    ],
    run,
}];

fn run(args: &Args) -> Result<ExitCode> {
    let dirs = Dirs::from_env()?;
    let words = args.operands.iter().map(options::text).collect::<Result<Vec<_>>>()?;
    let command = args.rest.iter().map(options::text).collect::<Result<Vec<_>>>()?;
    match (&words[..], &command[..]) {
        (["install", name], [program, arguments @ ..]) => {
            Service::named(name, &dirs)?.install(program, arguments, args, &dirs)?
        }
        (["install", ..], _) => bail!("usage: service install NAME -- COMMAND..."),
        (["remove", name], []) => Service::installed(name, &dirs)?.remove()?,
        (["status", name], []) => return status(&[Service::installed(name, &dirs)?], args),
        (["status"], []) => return status(&Service::all(&dirs), args),
        _ => bail!("usage: service {}", COMMANDS[0].operands),
    }
    Ok(ExitCode::SUCCESS)
}

fn status(services: &[Service], args: &Args) -> Result<ExitCode> {
    let mut all_run = true;
    for service in services {
        let (name, state) = (&service.name, service.state()?);
        let State { active, detail, .. } = &state;
        all_run &= state.is_running();
        print(&match args.has("json") {
            true => format!("{}\n", json!({"name": name, "unit": service.unit(), "state": active, "detail": detail})),
            false => format!("{name}: {}; its log: {}\n", state.describe(), service.log_command()),
        })?;
    }
    if services.is_empty() && !args.has("json") {
        print("No service is installed.\n")?;
    }
    Ok(if all_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// One unit of ours, which need not exist yet.
pub(super) struct Service {
    pub name: String,
    file: PathBuf,
}

/// What systemd says about a service.
pub(super) struct State {
    active: String,
    detail: String,
    exit_status: String,
}

impl State {
    pub fn is_running(&self) -> bool {
        self.active == "active"
    }

    /// Whether it ended without being told to.
    pub fn has_failed(&self) -> bool {
        self.active == "failed" || self.detail.starts_with("auto-restart")
    }

    pub fn describe(&self) -> String {
        match self.has_failed() {
            true => format!("failing with status {}", self.exit_status),
            false => format!("{} ({})", self.active, self.detail),
        }
    }
}

impl Service {
    /// Those that are installed, by name.
    pub fn all(dirs: &Dirs) -> Vec<Self> {
        let own = |file: PathBuf| {
            let service =
                Self::named(file.file_name()?.to_str()?.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?, dirs).ok()?;
            store::read(&service.file).ok()?.starts_with(MARK).then_some(service)
        };
        host::listing(&unit_dir(dirs)).into_iter().filter_map(own).collect()
    }

    pub fn state(&self) -> Result<State> {
        let shown = systemctl(&["show", "--property=ActiveState,SubState,ExecMainStatus", &self.unit()])?;
        let property =
            |name: &str| escape::line(shown.lines().find_map(|it| it.strip_prefix(name)).unwrap_or("unknown"));
        let [active, detail, exit_status] = ["ActiveState=", "SubState=", "ExecMainStatus="].map(property);
        Ok(State { active, detail, exit_status })
    }

    pub fn log_command(&self) -> String {
        format!("journalctl --user -u {}", self.unit())
    }

    /// Fails with systemd's words if the installed unit could not start, as when its program is gone.
    pub fn verify(&self, dirs: &Dirs) -> Result<()> {
        self.verify_text(&store::read(&self.file)?, dirs)
    }

    fn named(name: &str, dirs: &Dirs) -> Result<Self> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            bail!("a service's name has up to {MAX_NAME_CHARS} letters, digits, _ and -");
        }
        Ok(Self { name: name.into(), file: unit_dir(dirs).join([PREFIX, name, SUFFIX].concat()) })
    }

    fn installed(name: &str, dirs: &Dirs) -> Result<Self> {
        let mut all = Self::all(dirs);
        let Some(index) = all.iter().position(|service| service.name == name) else {
            let hint = names::suggest(name, all.iter().map(|service| service.name.as_str()));
            bail!("no service {} was installed by this command; {hint}", escape::shortened(name, 80));
        };
        Ok(all.swap_remove(index))
    }

    fn unit(&self) -> String {
        [PREFIX, &self.name, SUFFIX].concat()
    }

    fn install(&self, program: &str, arguments: &[&str], args: &Args, dirs: &Dirs) -> Result<()> {
        let is_server = host::server_named(Path::new(program));
        if is_server.is_some()
            && arguments.iter().take_while(|word| !word.starts_with("---")).any(|it| *it == "--stdio")
        {
            bail!("with --stdio a server ends at once, as a service has no client on its input; leave that option out");
        }
        let directory = std::env::current_dir().context(|| "cannot find the current directory")?;
        let found = match is_server {
            Some(server) if server == program => Some(host::our_program(server)?),
            _ if program.contains('/') => std::path::absolute(program).ok().and_then(host::program),
            _ => host::program(program),
        };
        let found = found.ok_or_else(|| error!("cannot find an executable {}", escape::line(program)))?;
        let (program, directory) = (host::path_text(&found)?, host::path_text(&directory)?);
        let text = Unit { name: &self.name, program, arguments, directory, variables: &variables(args)? }.text()?;
        self.verify_text(&text, dirs)?;
        let file = self.file.display();
        store::update(&self.file, |old| match old.is_empty() || old.starts_with(MARK) {
            true => Ok(text),
            false => bail!("{file} was not written by this command; choose another name"),
        })?;
        print(&format!("Wrote {file}.\n"))?;
        if args.has("no-start") {
            return print(&format!("To start it: systemctl --user enable --now {}\n", self.unit()));
        }
        // By its path, in case the manager has another XDG_CONFIG_HOME than we do.
        systemctl(&["enable", host::path_text(&self.file)?]).context(|| "the service was not started")?;
        systemctl(&["restart", &self.unit()])?;
        print(&format!(
            "Started it; `anyevent-mcp service status {}` shows whether it runs.\n\
             To keep it running while you are logged out: loginctl enable-linger\n",
            self.name
        ))
    }

    fn verify_text(&self, text: &str, dirs: &Dirs) -> Result<()> {
        let analyze = host::program("systemd-analyze");
        let analyze = analyze.ok_or_else(|| error!("systemd-analyze is missing; services need systemd"))?;
        let scratch = dirs.state.join(format!("unit.{}", process::id()));
        let draft = scratch.join(self.unit());
        let mut command = process::Command::new(analyze);
        // It wants a runtime directory, and must not meet the running manager's.
        command.args(["--user", "--man=no", "verify"]).arg(&draft).env("XDG_RUNTIME_DIR", &scratch);
        create_private_dir(&scratch)?;
        let ran = fs::write(&draft, text).context(|| draft.display()).and_then(|()| host::run(command));
        fs::remove_dir_all(&scratch).ok();
        let ran = ran?;
        // A line that it would skip is only remarked on.
        let ours: Vec<_> = ran.output.lines().filter(|line| line.contains(&self.unit())).collect();
        match (ran.succeeded, ours.is_empty()) {
            (true, true) => Ok(()),
            (_, false) => bail!("systemd refuses the unit: {}", escape::line(&ours.join(" "))),
            (false, true) => bail!("systemd-analyze failed: {}", escape::line(&ran.output)),
        }
    }

    fn remove(&self) -> Result<()> {
        let stopped = systemctl(&["disable", "--now", &self.unit()]);
        // Without a manager to ask, the link that starts it at login is still there.
        fs::remove_file(self.file.with_file_name("default.target.wants").join(self.unit())).ok();
        fs::remove_file(&self.file).context(|| format!("cannot remove {}", self.file.display()))?;
        print(&format!("Removed {}.\n", self.file.display()))?;
        stopped.context(|| "the service may still be running")?;
        systemctl(&["daemon-reload"]).map(drop)
    }
}

fn unit_dir(dirs: &Dirs) -> PathBuf {
    dirs.config.with_file_name("systemd/user")
}

/// Those of the login are left to the manager, whose values stay current.
fn variables(args: &Args) -> Result<Vec<(&str, String)>> {
    let usual = host::lasting_variables().chain(["PATH"]).filter_map(|name| Some((name, host::variable(name)?)));
    let mut variables: Vec<_> = usual.collect();
    for word in args.values("env") {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value.to_owned())));
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_plain || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            bail!("--env takes NAME or NAME=VALUE, with a name of letters, digits and _");
        }
        let value = value.or_else(|| host::variable(name)).ok_or_else(|| error!("--env {name}: it is not set here"))?;
        variables.retain(|(known, _)| *known != name);
        variables.push((name, value));
    }
    Ok(variables)
}

fn systemctl(arguments: &[&str]) -> Result<String> {
    let mut command = process::Command::new("systemctl");
    command.arg("--user").args(arguments);
    let ran = host::run(command)?;
    if !ran.succeeded {
        let advice = "; this needs your own login, not su or sudo, on a machine that runs systemd";
        let advice = if ran.output.contains("Failed to connect") { advice } else { "" };
        bail!("systemctl --user {} failed: {}{advice}", arguments[0], escape::line(&ran.output));
    }
    Ok(ran.output)
}
