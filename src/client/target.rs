//! A broker's child as a command line describes it: `PREFIX TARGET [CHILD-OPTION]...`.
//!
//! Invariant: the words between two `---` reach the program byte for byte, and no error repeats a URL or a token.

use std::env;
use std::ffi::{OsStr, OsString};
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Transport;
use super::http::{self, HttpTransport};
use super::stdio::{Confinement, Launch, Observer, StdioTransport};
use crate::ask::mode::MODE_VARIABLE;
use crate::config::options::{self, Opt};
use crate::config::{Dirs, Settings};
use crate::error::{Context, Result};
use crate::policy::vocabulary::FS;
use crate::server::ToolFilter;
use crate::server::brokered::{ALIAS_VARIABLE, PROTOCOL_VARIABLE};
use crate::server::reverse::is_alias;
use crate::server::workdirs::logical_path;
use crate::text::{escape, names};

/// The options that say how a child is reached.
pub const REACHING: &[Opt] = &[
    Opt::value("timeout", "SECONDS", "How long the child may be silent about a request. Default 300."),
    Opt::value("bearer", "TOKEN", "HTTP: the token for the Authorization header."),
    Opt::value("env", "NAME[=VALUE]", "stdio: set a variable, or pass ours into the sandbox. Repeatable."),
    Opt::value("workdir", "DIR", "stdio: where the child starts, and what the workdir grants open."),
    Opt::value("sandbox", "GRANTS", "stdio: run it in a sandbox with these grants of mcp-fs, separated by commas."),
];

/// The options that say what a broker does with a child.
pub const SERVING: &[Opt] = &[
    Opt::flag("eager", "stdio: start it with the broker, not at its first use."),
    Opt::flag("required", "stdio: as --eager, and the broker ends if the child fails."),
    Opt::value("idle", "SECONDS", "stdio: stop it after this long without a call. The next use starts it again."),
    Opt::flag("hidden", "Leave its tools out of the list. They can still be searched for and called."),
    Opt::value("allow-tools", "GLOBS", "Offer only its tools that match, with or without the prefix. Repeatable."),
    Opt::value("deny-tools", "GLOBS", "Never offer its tools that match. Repeatable."),
    Opt::flag("guard", "Offer only its tools that are pinned, unchanged and classified."),
];

/// How long a child may be silent, unless it is given another time.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// The extension by which a child knows a broker.
pub const MARKER: &str = "anyevent-mcp/multibroker";

const DELIMITER: &str = "---";

/// What reading a child's description depends on.
pub struct Surroundings {
    /// Where `[client PREFIX]` and the pins are.
    pub dirs: Dirs,
    /// The broker's settings, for sandboxes.
    pub settings: Arc<Settings>,
}

/// Where a child is.
#[derive(Clone)]
pub enum Place {
    /// We start it.
    Process(Launch),
    /// It runs already.
    Http(http::Target),
    /// It has connected to us.
    Guest,
}

/// One child.
#[derive(Clone)]
pub struct Target {
    /// Goes before the names of its tools.
    pub prefix: String,
    /// Where it is.
    pub place: Place,
    /// How long it may be silent about a request.
    pub timeout: Duration,
    /// It starts with the broker.
    pub is_eager: bool,
    /// The broker ends without it.
    pub is_required: bool,
    /// How long it is kept running without a call.
    pub idle_limit: Option<Duration>,
    /// Its tools are not listed.
    pub is_hidden: bool,
    /// Which of its tools are offered, by their dotted names.
    pub filter: ToolFilter,
    /// Its tools must be pinned and classified.
    pub is_guarded: bool,
}

impl Target {
    /// A child with no options.
    pub fn new(prefix: &str, place: Place) -> Self {
        Self {
            prefix: prefix.into(),
            timeout: if let Place::Http(target) = &place { target.timeout } else { DEFAULT_TIMEOUT },
            place,
            is_eager: false,
            is_required: false,
            idle_limit: None,
            is_hidden: false,
            filter: ToolFilter::default(),
            is_guarded: false,
        }
    }

    /// Reads any number of children.
    pub fn parse_all(words: &[OsString], surroundings: &Surroundings) -> Result<Vec<Self>> {
        let (mut words, mut targets) = (words.iter().peekable(), Vec::<Self>::new());
        while let Some(prefix) = words.next() {
            let prefix = options::text(prefix)?;
            if !is_alias(prefix) || prefix.starts_with('-') {
                bail!(
                    "each child starts with a prefix of up to 64 letters, digits, _ and -, as in: files stdio:mcp-fs"
                );
            }
            if targets.iter().any(|target| target.prefix == prefix) {
                bail!("the prefix {prefix} is given twice");
            }
            let place = read_place(prefix, &mut words, &surroundings.dirs).context(|| prefix)?;
            targets.push(Self::new(prefix, place).with_options(&mut words, surroundings).context(|| prefix)?);
        }
        Ok(targets)
    }

    /// Applies the options that `words` starts with.
    pub fn with_options<'a>(
        mut self,
        words: &mut Peekable<impl Iterator<Item = &'a OsString>>,
        surroundings: &Surroundings,
    ) -> Result<Self> {
        let given = read_options(words)?;
        let values = |name: &'static str| given.iter().filter(move |(long, _)| *long == name).map(|(_, value)| *value);
        let has = |name| values(name).next().is_some();
        let seconds = |name| values(name).next_back().map(|text| seconds(name, text)).transpose();
        self.timeout = seconds("timeout")?.unwrap_or(self.timeout);
        self.idle_limit = seconds("idle")?;
        (self.is_required, self.is_eager) = (has("required"), has("required") || has("eager"));
        (self.is_hidden, self.is_guarded) = (has("hidden"), has("guard"));
        let globs = |name| values(name).flat_map(|list| list.split(',')).map(|glob| self.dotted(glob.trim())).collect();
        let [allowed, denied]: [Vec<String>; 2] = ["allow-tools", "deny-tools"].map(globs);
        self.filter = ToolFilter::new(allowed.iter().map(String::as_str), denied.iter().map(String::as_str))?;
        match &mut self.place {
            Place::Process(_) if has("bearer") => bail!("Authentication options require an HTTP broker"),
            Place::Process(launch) => {
                launch.environment.extend(values("env").map(variable).collect::<Result<Vec<_>>>()?);
                if let Some(workdir) = values("workdir").next_back() {
                    launch.workdir = Some(logical_path(workdir, &surroundings.dirs.home)?);
                }
                if let Some(grants) = values("sandbox").next_back() {
                    let grants = FS.parse_grants(grants).context(|| "--sandbox")?;
                    if launch.workdir.is_none() && grants.iter().any(|grant| grant.contains("workdir")) {
                        bail!("--sandbox with a workdir grant needs --workdir DIR");
                    }
                    let Surroundings { dirs, settings } = surroundings;
                    launch.confinement = Some(Confinement { grants, dirs: dirs.clone(), settings: settings.clone() });
                }
            }
            Place::Http(target) => {
                if let Some(option) =
                    ["required", "eager", "idle", "env", "workdir", "sandbox"].into_iter().find(|it| has(it))
                {
                    bail!("--{option} requires a stdio broker");
                }
                target.bearer = values("bearer").next_back().map(Into::into).or(target.bearer.take());
                target.timeout = self.timeout;
                if target.bearer.iter().any(|token| token.is_empty() || token.contains(char::is_whitespace)) {
                    bail!("the bearer token must be one word, without \"Bearer\" before it");
                }
                crate::net::agent::parse_url(&target.url)?;
            }
            Place::Guest => {}
        }
        Ok(self)
    }

    /// A glob for the dotted names of this child's tools.
    fn dotted(&self, glob: &str) -> String {
        match glob.split_once('.') {
            Some((start, _)) if start == self.prefix || start == "*" => glob.into(),
            _ => format!("{}.{glob}", self.prefix),
        }
    }

    /// Starts it, or prepares to connect.
    pub fn open(&self, observer: Arc<dyn Observer>) -> Result<Box<dyn Transport>> {
        Ok(match &self.place {
            Place::Process(launch) => {
                let ours = [(PROTOCOL_VARIABLE, "stdio"), (ALIAS_VARIABLE, &self.prefix), (MODE_VARIABLE, "mcp")];
                let mut launch = launch.clone();
                launch.environment.splice(..0, ours.map(|(name, value)| (name.into(), value.into())));
                Box::new(StdioTransport::launch(launch, Some(self.timeout), observer)?)
            }
            Place::Http(target) => Box::new(HttpTransport::new(target)?),
            Place::Guest => bail!("the server has disconnected"),
        })
    }
}

/// What a broker tells its children that it can do, whoever calls.
pub fn broker_capabilities() -> Value {
    json!({"elicitation": {"form": {}}, "extensions": {MARKER: {"version": 1}}})
}

fn read_place<'a>(prefix: &str, words: &mut impl Iterator<Item = &'a OsString>, dirs: &Dirs) -> Result<Place> {
    let target = words.next().map_or(&[][..], |word| word.as_bytes());
    let argv = if let Some(command) = target.strip_prefix(b"stdio:") {
        let shell = ["/bin/sh".into(), "-c".into(), OsStr::from_bytes(command).into()];
        if command.trim_ascii().is_empty() { Vec::new() } else { shell.into() }
    } else if target == DELIMITER.as_bytes() {
        let mut argv = Vec::new();
        loop {
            match words.next().ok_or_else(|| error!("Missing closing --- after the command"))? {
                word if word == DELIMITER => break argv,
                word => argv.push(word.clone()),
            }
        }
    } else if target.starts_with(b"http://") || target.starts_with(b"https://") {
        return http::Target::configured(dirs, prefix, Some(&String::from_utf8_lossy(target))).map(Place::Http);
    } else {
        bail!("after the prefix comes a target: a URL, stdio:COMMAND, or --- PROGRAM ARGUMENT... ---");
    };
    if argv.first().is_none_or(|program| program.is_empty()) {
        bail!("Empty stdio argv; name a program");
    }
    Ok(Place::Process(Launch { argv, ..Launch::default() }))
}

fn read_options<'a>(words: &mut Peekable<impl Iterator<Item = &'a OsString>>) -> Result<Vec<(&'static str, &'a str)>> {
    let (mut given, known) = (Vec::new(), || REACHING.iter().chain(SERVING));
    while let Some(word) = words.next_if(|word| word.as_bytes().starts_with(b"-")) {
        let word = options::text(word)?;
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let Some(opt) = known().find(|opt| name.strip_prefix("--") == Some(opt.long)) else {
            let near = names::nearest(name.trim_start_matches('-'), known().map(|opt| opt.long));
            let hint = near.map_or("the broker's own options go before the first prefix".into(), |near| {
                format!("did you mean --{near}?")
            });
            bail!("Unknown option {} for a child; {hint}", escape::shortened(name, 40));
        };
        let value = match (opt.value, attached) {
            (None, None) => "",
            (None, Some(_)) => bail!("{name} takes no value"),
            (Some(_), Some(value)) => value,
            (Some(placeholder), None) => {
                options::text(words.next().ok_or_else(|| error!("{name} needs a value: {placeholder}"))?)?
            }
        };
        given.push((opt.long, value));
    }
    Ok(given)
}

/// The value of an option that takes a time.
pub fn seconds(option: &str, text: &str) -> Result<Duration> {
    let number = text.parse().ok().filter(|seconds| (0.001..=604_800.0).contains(seconds));
    number.map(Duration::from_secs_f64).ok_or_else(|| error!("--{option} takes seconds, from 0.001 to 604800"))
}

fn variable(word: &str) -> Result<(String, String)> {
    match word.split_once('=') {
        Some(("", _)) => bail!("--env takes NAME or NAME=VALUE"),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Ok((word.into(), env::var(word).context(|| format!("--env {}", escape::shortened(word, 40)))?)),
    }
}
