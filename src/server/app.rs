//! From a program's declaration to a running server: options, settings, rules and the choice of transport.
//!
//! Invariant: whatever can be wrong with the configuration is found before the first message is read.

use std::process::ExitCode;
use std::sync::{Arc, Once};
use std::time::Duration;

use serde_json::Value;

use super::asking::{self, Asking};
use super::dispatch::{BoundRunner, Tool};
use super::log::Log;
use super::tool::{Definition, Runner};
use super::{Call, Hints, Server, Service, Startup, ToolFilter, Tools, brokered, listener, reverse, stdio};
use crate::config::manual::{Item, Topic};
use crate::config::options::{self, Opt, Program};
use crate::config::{Settings, keys};
use crate::error::Result;
use crate::policy::audit::{self, Trail};
use crate::policy::{AutoRule, Policy, Vocabulary};
use crate::protocol::Output;
use crate::text::budget::MAX_BYTES_LIMIT;
use crate::text::{escape, names};

const OPTIONS: &[Opt] = &[
    Opt::flag("stdio", "Serve on standard input and output, for a client that starts this program."),
    Opt::value("name", "NAME", "The instance, which selects settings, rule file, tokens and port. Default: default."),
    Opt::value("set", "KEY=VALUE", "Override a setting. Repeatable.").short('s'),
    Opt::value("custom-instructions", "TEXT", "Tell the model what this instance is for.").sets("custom_instructions"),
    Opt::value("auto-allow", "SPEC", "Allow TOOL[,ACTION[,GRANT]] without asking. A field may be *. Repeatable."),
    Opt::value("auto-deny", "SPEC", "Deny TOOL[,ACTION[,GRANT]]. The first of these options that matches decides."),
    Opt::value("allow-tools", "GLOBS", "Offer only the tools that match. Separate globs by commas. Repeatable."),
    Opt::value("deny-tools", "GLOBS", "Never offer the tools that match. Repeatable."),
    Opt::flag("quiet", "Log warnings only."),
    Opt::flag("tool-help", "Describe the tools and their arguments, and exit."),
];

const ENVIRONMENT: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", "Holds anyevent-mcp/, with global.ini and the rules. Default ~/.config."),
    ("XDG_STATE_HOME", "Holds anyevent-mcp/, with the audit trail. Default ~/.local/state."),
    ("PERL_ANYEVENT_LOG", "filter=warn acts as --quiet, and log=file=PATH appends the log to a file."),
    (brokered::PROTOCOL_VARIABLE, "The value stdio acts as --stdio."),
];

const META_TOOL: &str = "meta-instructions";

/// A server program whose state is `S`.
pub struct App<S = ()> {
    /// Its command line, without the options that every server has.
    pub program: Program,
    /// Its rule file is `rules/PROFILE-NAME.ini`.
    pub profile: &'static str,
    /// The words that its rules may use.
    pub vocabulary: &'static Vocabulary,
    /// A few sentences that every model reads. May be empty.
    pub short_instructions: &'static str,
    /// The rest, offered by the tool `meta-instructions`. May be empty.
    pub full_instructions: &'static str,
    /// Its tools.
    pub tools: Tools<S>,
}

/// What a program makes of its [`Startup`].
pub enum Start<S> {
    /// Serve, with this state.
    Serve(S),
    /// Serve the declared tools, but have them run elsewhere.
    Relay {
        /// Stands in for the state.
        service: Arc<dyn Service>,
        /// Stands in for every tool.
        run: Relay,
    },
    /// The work is done already.
    Exit(ExitCode),
}

/// Takes a call and its decoded arguments to wherever the tool runs.
pub type Relay = Arc<dyn Fn(Value, &Call) -> Result<Output> + Send + Sync>;

const SHARED_OPTIONS: [&[Opt]; 4] = [OPTIONS, asking::OPTIONS, listener::OPTIONS, reverse::OPTIONS];

impl<S: Service> App<S> {
    /// A server without tools or instructions, whose rules may name any action.
    pub fn new(program: Program) -> Self {
        Self {
            program,
            profile: program.name.strip_prefix("mcp-").unwrap_or(program.name),
            vocabulary: &crate::policy::vocabulary::OPEN,
            short_instructions: "",
            full_instructions: "",
            tools: Tools::default(),
        }
    }

    /// Runs the program. `start` makes its state, unless the command line names a subcommand.
    pub fn main(self, start: impl FnOnce(&Startup) -> Result<Start<S>>) -> ExitCode {
        self.program.main_with_topics(&SHARED_OPTIONS, &|| self.topics(), |args| {
            if args.has("tool-help") {
                return options::print(&self.tool_topic().plain()).map(|()| ExitCode::SUCCESS);
            }
            if let Some(command) = args.command {
                return (command.run)(args);
            }
            let startup = Startup::new(&self.program, self.profile, args)?;
            if let Some(status) = listener::instead_of_serving(&startup)? {
                return Ok(status);
            }
            let server = match start(&startup)? {
                Start::Serve(state) => Arc::new(self.server_of(&startup, Arc::new(state))?),
                Start::Relay { service, run } => {
                    let relayed = |_| {
                        let run = Arc::clone(&run);
                        Box::new(move |arguments, call: &Call| run(arguments, call)) as BoundRunner
                    };
                    Arc::new(self.server(&startup, service, &relayed)?)
                }
                Start::Exit(status) => return Ok(status),
            };
            let rules = server.policy.file().display();
            server.log.activity(format_args!("Permission rules: {rules}; asking: {}", server.asking.describe()));
            server.service.started(&server);
            let service = Arc::clone(&server.service);
            let served = serve(server, &startup);
            service.stopping();
            served.map(|()| ExitCode::SUCCESS)
        })
    }

    /// A server for [`Server::run_for`], and its state. `words` stand for the command line, and the keys, values and
    /// origins of `settings` for all of global.ini but its `[global]`.
    pub(crate) fn as_delegate(
        &self,
        words: &[&str],
        settings: &[[String; 3]],
        start: &dyn Fn(&Startup) -> Result<S>,
    ) -> Result<(Arc<Server>, Arc<S>)> {
        let words = ["--quiet", "--ask=none", "--stdio"].iter().chain(words).map(Into::into).collect();
        let args = self.program.parse(&self.program.all_options(&SHARED_OPTIONS), words)?;
        let mut startup = Startup::without_settings(&self.program, self.program.name, self.profile, &args)?;
        startup.settings = Settings::load(&startup.dirs.global_ini(), &[], self.program.settings)?;
        startup.settings.set("audit", "false", "")?;
        settings.iter().try_for_each(|[key, value, origin]| startup.settings.set(key, value, origin))?;
        let state = Arc::new(start(&startup)?);
        let server = Arc::new(self.server_of(&startup, Arc::clone(&state))?);
        server.service.started(&server);
        Ok((server, state))
    }

    fn tool_topic(&self) -> Topic {
        let meta = self.meta_tool("Returns the server's instructions in full.".into());
        let definitions = self.tools.declared.iter().map(|(definition, _)| definition).chain(&meta);
        Topic { title: "Tools", items: definitions.map(Definition::manual).collect() }
    }

    fn topics(&self) -> Vec<Topic> {
        let actions = self.vocabulary.actions;
        let grants = self.vocabulary.listed_grants().map(|grant| {
            let implied = grant.implies.join(", ");
            let implied = if implied.is_empty() { implied } else { format!(" Implies {implied}.") };
            Item::new(grant.name, format!("{}.{implied}", grant.description))
        });
        let items = |pairs: &[(&str, &str)]| pairs.iter().map(|(term, text)| Item::new(*term, *text)).collect();
        vec![
            self.tool_topic(),
            Topic { title: "Actions", items: items(actions) },
            Topic { title: "Grants", items: grants.collect() },
            Topic::of_settings(keys::SERVER.iter().chain(keys::LISTENER)),
            Topic { title: "Environment", items: items(&[ENVIRONMENT, asking::ENVIRONMENT].concat()) },
        ]
    }

    fn server_of(&self, startup: &Startup, state: Arc<S>) -> Result<Server> {
        self.server(startup, state.clone(), &|run| {
            let state = Arc::clone(&state);
            Box::new(move |arguments, call| run(arguments, &state, call))
        })
    }

    fn server(
        &self,
        startup: &Startup,
        state: Arc<dyn Service>,
        bind: &dyn Fn(Runner<S>) -> BoundRunner,
    ) -> Result<Server> {
        let Startup { args, program, instance, profile, dirs, settings, .. } = startup;
        let automatic = AutoRule::all(args, settings, self.vocabulary)?;
        let filter = ToolFilter::new(args.values("allow-tools"), args.values("deny-tools"))?;
        if state.declares_all_tools() {
            self.check_tool_names(&automatic, &filter)?;
        }
        let custom = settings.text("custom_instructions").unwrap_or_default();
        let bind =
            |(definition, run): &(Definition, Runner<S>)| Tool { definition: definition.clone(), run: bind(*run) };
        let mut tools: Vec<_> = self.tools.declared.iter().map(bind).collect();
        let full = paragraphs(&[custom, self.full_instructions]);
        let meta = self.meta_tool(paragraphs(&["Server instructions. Call for full text if truncated.", &full]));
        tools.extend(meta.map(|definition| Tool { definition, run: Box::new(move |_, _| Ok(Output::text(&full))) }));
        tools.retain(|tool| state.offers(&tool.definition) && filter.passes(tool.definition.name));
        let rotate_bytes = settings.number("audit_rotate_bytes", 4096..=1 << 40)?.unwrap_or(audit::ROTATE_BYTES);
        let policy = Arc::new(Policy::new(dirs.rule_file(profile), self.vocabulary, automatic));
        Ok(Server {
            program: program.clone(),
            instance: instance.clone(),
            profile: profile.clone(),
            asking: Asking::new(startup, Arc::clone(&policy))?,
            policy,
            log: Log::new(program, instance, args.has("quiet"))?,
            audit: settings.flag("audit")?.unwrap_or(true).then(|| Trail::new(&dirs.state, rotate_bytes)),
            max_result_bytes: settings.number("max_result_bytes", 1024..=MAX_BYTES_LIMIT)?.unwrap_or(48000) as usize,
            call_wait: Duration::from_secs(settings.number("call_wait", 1..=86400)?.unwrap_or(50)),
            instructions: self.instructions(custom),
            tools,
            shared_arguments: self.tools.shared.iter().map(|field| field.name).collect(),
            service: state,
            warmed_up: Once::new(),
            serves_broker: brokered::serves_broker(args),
        })
    }

    /// A misspelt denial would leave its tool open. Configured rules are exempt, as other programs share them.
    fn check_tool_names(&self, automatic: &[AutoRule], filter: &ToolFilter) -> Result<()> {
        let known: Vec<_> = self.tools.declared.iter().map(|(tool, _)| tool.name).chain([META_TOOL]).collect();
        let unknown = |origin: &str, name: &str| {
            error!("{origin}: there is no tool {}; {}", escape::line(name), names::suggest(name, known.iter().copied()))
        };
        for (rule, tool) in automatic.iter().filter_map(|rule| Some((rule, rule.tool.as_ref()?))) {
            let meant_for_another =
                !rule.origin.starts_with("--") && names::nearest(tool, known.iter().copied()).is_none();
            if !meant_for_another && !known.iter().any(|name| name.replace('_', "-") == *tool) {
                return Err(unknown(&rule.origin, tool));
            }
        }
        filter.idle_glob(&known).map_or(Ok(()), |glob| Err(unknown("--allow-tools or --deny-tools", glob)))
    }

    fn meta_tool(&self, description: String) -> Option<Definition> {
        let definition = Definition { name: META_TOOL, description, hints: Hints::READS, fields: Vec::new() };
        (!self.full_instructions.is_empty()).then_some(definition)
    }

    fn instructions(&self, custom: &str) -> String {
        let first = paragraphs(&[custom, self.short_instructions]);
        if first.is_empty() || self.full_instructions.is_empty() {
            return paragraphs(&[&first, self.full_instructions]);
        }
        paragraphs(&[&first, "Full instructions: meta-instructions tool description."])
    }
}

fn serve(server: Arc<Server>, startup: &Startup) -> Result<()> {
    if startup.listens_for_clients() {
        return listener::serve(server, startup);
    }
    listener::serve_beside_stdio(&server, startup)?;
    match startup.args.value("connect") {
        Some(url) => reverse::serve(&server, url, startup.args),
        None => stdio::serve(server),
    }
}

fn paragraphs(parts: &[&str]) -> String {
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
