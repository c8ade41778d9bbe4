//! mcp-agent: lets a model work on a task with the tools of one MCP server.
//!
//! Invariant: it decides no permission itself. The server's rules do, and the run pauses while they wait for a person.

mod driver;
mod events;
mod journal;
mod loops;
mod model;
mod progress;
mod stop;
mod toolbox;
mod trace;

use std::env;
use std::process::ExitCode;

use driver::Decision;
use events::{Event, Limits, Plan};
use journal::Journal;
use model::Model;

use crate::ask::mode::MODE_VARIABLE;
use crate::config::Dirs;
use crate::config::options::{self, Args, Command, Opt, Program};
use crate::error::{Context, Result};
use crate::text::escape;

const DEFAULT_ENDPOINT: &str = "http://127.0.0.1:11434/v1";
const DEFAULT_LIMITS: Limits = Limits { steps: 50, seconds: 3600 };

const MAX_STEPS: Opt = Opt::value("max-steps", "N", "Stop when the model has replied this often. Default 50.");
const MAX_TIME: Opt = Opt::value("max-time", "SECONDS", "Stop after this much work; pauses are free. Default 3600.");

const COMMANDS: &[Command] = &[
    Command {
        name: "run",
        operands: "--model MODEL TASK (--url URL | -- SERVER...)",
        help: "Work on TASK with the tools of the server that this command starts, and print the model's answer.",
        options: &[
            Opt::value("model", "MODEL", "The model's name at the endpoint."),
            Opt::value("endpoint", "URL", "An OpenAI-style chat endpoint. Default: Ollama on this machine."),
            Opt::value("url", "URL", "The server's URL, or the NAME of a [client NAME] section in global.ini."),
            Opt::value("system", "TEXT", "Further instructions for the model."),
            Opt::value("param", "KEY=JSON", "Add this to each request, as in temperature=0. Repeatable."),
            MAX_STEPS,
            MAX_TIME,
        ],
        run,
    },
    Command {
        name: "resume",
        operands: "RUN",
        help: "Go on with a run that was paused, stopped or killed. Limits count from its first step.",
        options: &[
            Opt::flag("repeat", "Send the call again whose outcome is unknown."),
            Opt::flag("skip", "Do not send it again, and tell the model that its outcome is unknown."),
            MAX_STEPS,
            MAX_TIME,
        ],
        run: resume,
    },
    Command {
        name: "trace",
        operands: "[RUN]",
        help: "Show what a run asked, and what was refused, paused, approved and run. Without RUN, list the runs.",
        options: &[Opt::flag("json", "Print JSON, one value per line.")],
        run: trace::show,
    },
];

const PROGRAM: Program = Program {
    name: "mcp-agent",
    summary: "let a language model work on a task with an MCP server's tools",
    usage: &["COMMAND [OPTION]... [ARGUMENT]..."],
    description: "Sends a task and a server's tools to a model, makes the calls that the model asks for, and returns \
                  their results until it answers. Each step is saved before the next. A call that waits for approval \
                  pauses the run.\n\n\
                  The exit status is 0 after an answer, 1 after a failure, 3 while the run waits for its owner, 4 at \
                  a limit or a loop, and 130 after a signal.",
    commands: &[COMMANDS],
    environment: &[
        (model::KEY_VARIABLE, "The endpoint's API key. It is never saved, nor passed to the server."),
        (MODE_VARIABLE, "How our servers ask. The default here is to pause the run at once."),
    ],
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    if let Some(status) = crate::client::stdio::enter_if_inner() {
        return status;
    }
    PROGRAM.main(|args| match args.command {
        Some(command) => (command.run)(args),
        None => bail!("name a command; --help lists them"),
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let [task] = &args.operands[..] else {
        bail!("give the task as one argument, in quotes, and put -- before the server's command");
    };
    if args.has("url") != args.rest.is_empty() {
        bail!("give either --url or the server's command after --");
    }
    let text = |word| options::text(word).map(String::from);
    let plan = Plan {
        task: Some(text(task)?).filter(|it| !it.trim().is_empty()).ok_or_else(|| error!("the task is empty"))?,
        model: args.value("model").ok_or_else(|| error!("--model is needed; `ollama list` shows yours"))?.into(),
        endpoint: args.value("endpoint").unwrap_or(DEFAULT_ENDPOINT).into(),
        system: args.value("system").map(Into::into),
        parameters: args.values("param").map(model::parameter).collect::<Result<_>>()?,
        url: args.value("url").map(Into::into),
        server: args.rest.iter().map(text).collect::<Result<_>>()?,
        directory: text(&env::current_dir().context(|| "cannot find the current directory")?.into())?,
    };
    let (model, limits, dirs) = (Model::new(&plan)?, limits(args, DEFAULT_LIMITS)?, Dirs::from_env()?);
    driver::drive(Journal::create(&dirs, plan, limits)?, &model, &dirs, None)
}

fn resume(args: &Args) -> Result<ExitCode> {
    let ([id], dirs) = (args.exactly()?, Dirs::from_env()?);
    let mut journal = Journal::open(&dirs, id)?;
    if journal.progress.is_complete {
        bail!("this run is complete; `mcp-agent trace {}` shows it", journal.id);
    }
    let decision = match (args.has("repeat"), args.has("skip")) {
        (true, true) => bail!("give either --repeat or --skip"),
        (true, _) => Some(Decision::Repeat),
        (_, true) => Some(Decision::Skip),
        _ => None,
    };
    if decision.is_some() && !journal.progress.is_in_doubt() {
        bail!("no call of this run has an unknown outcome; resume it without --repeat and --skip");
    }
    let model = Model::new(&journal.progress.plan)?;
    journal.record(Event::Resumed { limits: limits(args, journal.progress.limits)? })?;
    driver::drive(journal, &model, &dirs, decision)
}

fn limits(args: &Args, usual: Limits) -> Result<Limits> {
    let number =
        |option: &str, usual: u32| match args.value(option) {
            None => Ok(usual),
            Some(text) => text.trim().parse().ok().filter(|number| *number > 0).ok_or_else(|| {
                error!("--{option} takes a whole number above 0, not \"{}\"", escape::shortened(text, 40))
            }),
        };
    Ok(Limits { steps: number("max-steps", usual.steps)?, seconds: number("max-time", usual.seconds)? })
}
