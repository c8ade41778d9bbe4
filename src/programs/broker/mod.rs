//! mcp-multibroker: one MCP connection for many servers.
//!
//! Invariant: what passes through arrives as it was sent, apart from names, the caller's identity and what the
//! other revision needs. Whatever one child does costs only the calls to that child.

mod calling;
mod child;
mod children;
mod file;
mod guests;
mod library;
mod members;
mod naming;
mod own_tools;
mod relay;
mod reload;
mod repair;
mod resources;
mod search;
mod tools;

use std::path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use child::{Hub, Kind};
use children::Children;
use reload::Reloader;
use serde_json::{Value, json};

use crate::client::stdio;
use crate::client::target::{self, Surroundings, Target};
use crate::config::keys;
use crate::config::options::{Opt, Program};
use crate::error::{Context, Result};
use crate::policy::vocabulary::BROKER;
use crate::protocol::RpcError;
use crate::server::listener::Guests;
use crate::server::log::Log;
use crate::server::{App, Call, Changes, Server, Service, Start, Startup, ToolFilter};

const PROGRAM: Program = Program {
    name: "mcp-multibroker",
    summary: "one MCP connection for many servers",
    usage: &["[OPTION]... [PREFIX TARGET [CHILD-OPTION]...]..."],
    description: "Offers the tools, prompts and resources of several MCP servers, its children, under their \
                  prefixes. It starts each child at its first use, starts it again after a failure, and shows its \
                  forms and permission prompts.\n\n\
                  TARGET is an http:// or https:// URL, stdio:COMMAND for the shell, or --- PROGRAM ARGUMENT... ---. \
                  The broker's own options come before the first prefix.\n\n\
                  Options of any child: --timeout SECONDS, --hidden, --allow-tools GLOBS, --deny-tools GLOBS, \
                  --guard (see anyevent-mcp pin). Of an HTTP child: --bearer TOKEN. Of a stdio child: --eager, \
                  --required, --idle SECONDS, --env NAME[=VALUE], --workdir DIR, --sandbox GRANTS.",
    options: &[&[
        Opt::value("children", "FILE", "Add the servers of an mcpServers JSON file, and follow changes to it."),
        Opt::flag("listen", "Listen beside --stdio or --connect, for HTTP clients and for servers that connect."),
        Opt::value("separator", "CHARACTER", "List PREFIX.TOOL or PREFIX_TOOL. Default: what the client accepts.")
            .choices(&[".", "_"]),
        Opt::value("list-wait", "SECONDS", "How long a list waits for a child that has never answered. Default 10."),
    ]],
    settings: &[keys::SANDBOX, keys::CLIENT],
    raw_operands: true,
    ..Program::EMPTY
};

const SHORT_INSTRUCTIONS: &str = "Several MCP servers, each under a prefix. Call discover-brokers for what each is \
    for and its instructions. search-tools and list-tools also find tools that your list lacks, and call-tool calls \
    them.";

const FULL_INSTRUCTIONS: &str = "A tool of the server PREFIX is named PREFIX.TOOL or PREFIX_TOOL; either can be \
    called. discover-brokers gives each server's instructions, or why it cannot be reached. Servers can come and go, \
    and some keep their tools out of the list: search-tools finds a tool by what it does, list-tools gives current \
    definitions, and call-tool calls any of them by name. A call is never repeated for you: if an error says that the \
    outcome is unknown, check before you call again. A denial is the owner's decision: report it.";

const DEFAULT_LIST_WAIT: Duration = Duration::from_secs(10);

/// The state of the server.
struct Broker {
    children: Arc<Children>,
    reloader: Option<Arc<Reloader>>,
    suspended: relay::Suspended,
    /// Unset if it goes by the client.
    lists_portable_names: Option<bool>,
    takes_guests: bool,
}

/// Runs the program, or the part of it that watches over one child.
pub fn main() -> ExitCode {
    if let Some(status) = stdio::enter_if_inner() {
        return status;
    }
    let mut app = App {
        vocabulary: &BROKER,
        short_instructions: SHORT_INSTRUCTIONS,
        full_instructions: FULL_INSTRUCTIONS,
        ..App::new(PROGRAM)
    };
    own_tools::add(&mut app.tools);
    let mut children = None;
    let status = app.main(|startup| {
        let broker = Broker::new(startup)?;
        children = Some(broker.children.clone());
        Ok(Start::Serve(broker))
    });
    children.inspect(|children| children.stop_all());
    status
}

impl Broker {
    fn new(startup: &Startup) -> Result<Self> {
        let Startup { args, dirs, .. } = startup;
        let surroundings = Surroundings { dirs: dirs.clone(), settings: Arc::new(startup.settings.clone()) };
        let targets = Target::parse_all(&[&args.operands[..], &args.rest].concat(), &surroundings)?;
        let hub = Hub {
            log: Log::new(&startup.program, &startup.instance, args.has("quiet"))?,
            changes: Changes::default(),
            filter: ToolFilter::new(args.values("allow-tools"), args.values("deny-tools"))?,
            dirs: dirs.clone(),
            client_samples: false.into(),
        };
        let list_wait = args.value("list-wait").map(|text| target::seconds("list-wait", text)).transpose()?;
        let children = Arc::new(Children::new(hub, targets, list_wait.unwrap_or(DEFAULT_LIST_WAIT)));
        let file = args.value("children").map(path::absolute).transpose().context(|| "--children")?;
        Ok(Self {
            reloader: file.map(|file| Reloader::new(file, surroundings, children.clone())).transpose()?,
            children,
            suspended: relay::Suspended::default(),
            lists_portable_names: args.value("separator").map(|separator| separator == "_"),
            takes_guests: args.has("listen") || startup.listens_for_clients(),
        })
    }

    /// Whether this client is shown only names and schemas that every client accepts.
    fn is_strict(&self, call: &Call) -> bool {
        self.lists_portable_names.unwrap_or_else(|| naming::is_strict_client(&call.client.name))
    }
}

impl Service for Broker {
    fn declares_all_tools(&self) -> bool {
        false
    }

    fn started(&self, server: &Arc<Server>) {
        self.children.all().iter().for_each(|child| child.start_if_eager());
        if let Some(reloader) = &self.reloader {
            reloader.follow(server.clone());
        }
    }

    /// Children start late and come and go, so all is declared if there can be any, and a list may be empty.
    fn capabilities(&self, _: &Call) -> Value {
        if !self.takes_guests && self.reloader.is_none() && self.children.all().is_empty() {
            return json!({"tools": {}});
        }
        json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        })
    }

    /// Calls that hang in one child must leave room for those to the others.
    fn max_running_calls(&self) -> usize {
        1024
    }

    fn may_wait(&self, method: &str) -> bool {
        method == "tools/list"
    }

    fn input_schema(&self, tool: &str) -> Option<Arc<Value>> {
        tools::schema_with_headers(self, tool)
    }

    fn changes(&self) -> Option<&Changes> {
        Some(&self.children.hub.changes)
    }

    fn guests(&self) -> Option<&dyn Guests> {
        self.takes_guests.then_some(self)
    }

    fn answer(&self, call: &Call) -> Option<Result<String, RpcError>> {
        if call.caller.address.is_none() && call.client.capabilities["sampling"].is_object() {
            self.children.hub.client_samples.store(true, Ordering::Relaxed);
        }
        if let Some(resumed) = relay::resume(self, call) {
            return Some(resumed);
        }
        Some(match (call.request.method.as_str(), call.client.revision.is_stateless()) {
            ("tools/call", _) => return calling::call(self, call),
            ("tools/list", _) => tools::list(self, call),
            ("prompts/list", _) => library::list(self, call, Kind::Prompts),
            ("resources/list", _) => library::list(self, call, Kind::Resources),
            ("resources/templates/list", _) => library::list(self, call, Kind::Templates),
            ("prompts/get", _) => library::get_prompt(self, call),
            ("resources/read", _) => library::read_resource(self, call),
            ("completion/complete", _) => library::complete(self, call),
            ("resources/subscribe", false) => library::subscribe(self, call),
            ("subscriptions/listen", true) => library::listen(self, call),
            _ => return None,
        })
    }
}
