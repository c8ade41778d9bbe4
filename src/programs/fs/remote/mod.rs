//! Remote mode: the tools run in an mcp-fs on another machine, and this process decides and records.
//!
//! Invariant: a call is sent once. One that loses its link says what may have happened, and the next gets a new link.

mod bootstrap;
mod crew;
mod exchange;
pub mod far_end;
mod link;
mod shell;
mod vetting;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::commands::busy;
use crate::config::options::{self, Opt};
use crate::config::{Layer, Setting};
use crate::error::{Context, Error, Result};
use crate::protocol::{Output, RpcError};
use crate::server::log::Log;
use crate::server::tool::Definition;
use crate::server::workdirs::{self, registry};
use crate::server::{Call, Service, Start, Startup};
use crate::sys::cancel::Cancel;
use crate::sys::lock;
use link::Link;
use shell::Route;
use wire::Setup;

pub const OPTIONS: &[Opt] = &[
    Opt::value("host", "HOST", "Serve directories of this machine, reached over SSH. Rules and prompts stay here.")
        .short('h'),
    Opt::value("rsh", "COMMAND", "The remote shell, split into words. Default: ssh -T -o BatchMode=yes.").short('e'),
    Opt::value("remote-program", "PATH", "The mcp-fs to run on HOST. Default: the one on its PATH, or else a copy."),
    Opt::value("link-timeout", "SECONDS", "How long either machine waits for a sign of the other. Default 60."),
];

/// The options and settings of every server that bear on a tool's work.
const SERVER_OPTIONS: [&str; 3] = ["name", "allow-tools", "deny-tools"];
const RESULT_SETTINGS: [&str; 2] = ["max_result_bytes", "call_wait"];

/// The state of a server in remote mode.
struct Remote {
    route: Route,
    setup: Setup,
    /// As on the first link, since a client keeps its list of tools.
    is_isolated: bool,
    claim: registry::Claim,
    /// The latest link, or when and why the latest attempt failed.
    link: Mutex<Result<Arc<Link>, (Instant, Error)>>,
    /// Held during an attempt.
    connecting: Mutex<()>,
}

/// Connects, if the command line names a host.
pub fn start<S>(startup: &Startup) -> Result<Option<Start<S>>> {
    let args = startup.args;
    let Some(host) = args.value("host") else {
        return match OPTIONS.iter().find(|option| args.has(option.long)) {
            Some(option) => bail!("--{} has no effect without --host", option.long),
            None => Ok(None),
        };
    };
    if args.has("exec-cmd") {
        bail!("--exec-cmd runs on this machine only; log in to the host and run it there");
    }
    let remote = Arc::new(Remote::new(startup, host)?);
    Ok(Some(Start::Relay {
        service: remote.clone(),
        run: Arc::new(move |arguments, call| remote.run(arguments, call)),
    }))
}

impl Remote {
    fn new(startup: &Startup, host: &str) -> Result<Self> {
        let args = startup.args;
        let seconds = args.value("link-timeout").unwrap_or("60").parse().ok().filter(|it| (1..=86400).contains(it));
        let patience = Duration::from_secs(seconds.ok_or_else(|| error!("--link-timeout takes 1 to 86400 seconds"))?);
        let log = Log::new(&startup.program, &startup.instance, args.has("quiet"))?;
        let route = Route::new(host, args.value("rsh"), args.value("remote-program"), patience, log)?;
        let directories: Vec<_> = args.operands.iter().chain(&args.rest).map(options::text).collect::<Result<_>>()?;
        if directories.is_empty() {
            bail!("name at least one directory of {host} to serve; see --help");
        }
        let claim = registry::claim(startup, directories.iter().map(|path| format!("{host}:{path}")).collect())?;
        let is_forwarded =
            |name: &str| SERVER_OPTIONS.contains(&name) || workdirs::OPTIONS.iter().any(|option| option.long == name);
        let setup = Setup {
            options: args.in_order().filter(|(name, _)| is_forwarded(name)).map(spell_option).collect(),
            workdirs: directories.into_iter().map(Into::into).zip(claim.ids()).collect(),
            settings: forwarded_settings(startup),
            patience,
        };
        let link = Link::open(&route, &setup, &Cancel::default())?;
        Ok(Self {
            route,
            setup,
            is_isolated: link.far.is_isolated,
            claim,
            link: Mutex::new(Ok(link)),
            connecting: Mutex::new(()),
        })
    }

    fn run(&self, arguments: Value, call: &Call) -> Result<Output> {
        self.claim.keep_alive();
        let link = self.open_link(call.cancel()).context(|| "Nothing was done")?;
        match exchange::relay(&link, &arguments, call)? {
            Output::Object(overview) if call.tool_name() == "workdirs" => self.complete_overview(&overview, call),
            output => Ok(output),
        }
    }

    /// Calls that arrive during an attempt share its outcome.
    fn open_link(&self, cancel: &Cancel) -> Result<Arc<Link>> {
        let arrived = Instant::now();
        let _turn = lock(&self.connecting);
        match &*lock(&self.link) {
            Ok(link) if link.is_open() => return Ok(Arc::clone(link)),
            Err((failed, cause)) if *failed > arrived => return Err(cause.clone()),
            _ => {}
        }
        let link = Link::open(&self.route, &self.setup, cancel);
        if !cancel.is_cancelled() {
            *lock(&self.link) = link.clone().map_err(|cause| (Instant::now(), cause));
        } else if let Ok(unwanted) = &link {
            unwanted.close();
            bail!("the call was cancelled");
        }
        link
    }

    /// The latest link, which may have ended.
    fn current_link(&self) -> Option<Arc<Link>> {
        lock(&self.link).clone().ok()
    }

    /// Puts in what only this side knows.
    fn complete_overview(&self, overview: &str, call: &Call) -> Result<Output> {
        let mut overview: Map<String, Value> = serde_json::from_str(overview).context(|| "unreadable overview")?;
        for (name, value) in [
            ("host", self.route.host.as_str()),
            ("rsh", &self.route.rsh),
            ("rules_file", &call.server.policy.file().to_string_lossy()),
            ("ask", &call.server.asking.describe()),
        ] {
            overview.insert(name.into(), value.into());
        }
        Ok(Output::object(&overview))
    }
}

impl Service for Remote {
    fn offers(&self, tool: &Definition) -> bool {
        super::is_offered(tool, self.setup.is_read_only(), self.is_isolated)
    }

    fn capabilities(&self, call: &Call) -> Value {
        busy::capabilities(call)
    }

    fn answer(&self, call: &Call) -> Option<Result<String, RpcError>> {
        busy::answer(call, &|| self.current_link().is_some_and(|link| exchange::is_busy(&link, call.cancel())))
    }

    fn warm_up(&self) {
        self.claim.keep_alive();
    }

    fn stopping(&self) {
        self.current_link().inspect(|link| link.part());
    }
}

fn spell_option((name, value): (&str, &str)) -> String {
    let is_flag = workdirs::OPTIONS.iter().any(|option| option.long == name && option.value.is_none());
    if is_flag { format!("--{name}") } else { format!("--{name}={value}") }
}

/// Only what this instance's tools read leaves this machine: no secret, token or rule.
fn forwarded_settings(Startup { settings, .. }: &Startup) -> Vec<[String; 3]> {
    let keys = super::PROGRAM.settings.iter().copied().flatten().filter(|key| key.layers.contains(&Layer::Instance));
    let spell = |setting: &Setting| [&setting.key, &setting.value, &setting.origin].map(String::clone);
    let mut found = Vec::new();
    for name in keys.map(|key| key.name).chain(RESULT_SETTINGS) {
        match name.split_once('.') {
            Some((family, _)) => found.extend(settings.family(family).map(|(_, setting)| spell(setting))),
            // An empty value cancels the host's own.
            None => found.push(settings.get(name).map_or_else(|| [name, "", ""].map(String::from), spell)),
        }
    }
    found
}
