//! The commands `tools` and `call`: an MCP client for the shell.

use std::io::{self, IsTerminal};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::json::json_line;
use crate::client::http::{HttpTransport, Target};
use crate::client::stdio::StdioTransport;
use crate::client::{Client, Patience, Transport, text_of};
use crate::config::options::{self, Args, Command, Opt};
use crate::error::{Context, Result};
use crate::protocol::meta;
use crate::server::brokered::PROTOCOL_VARIABLE;
use crate::sys::cancel::Cancel;
use crate::text::escape;

const OPTIONS: &[Opt] = &[
    Opt::value("url", "URL", "The server's URL, or the NAME of a [client NAME] section in global.ini."),
    Opt::flag("json", "Print JSON, one value per line."),
    Opt::value("timeout", "SECONDS", "Give up after this long."),
];

pub const COMMANDS: &[Command] = &[
    Command {
        name: "tools",
        operands: "(--url URL | -- SERVER...)",
        help: "List the tools of the server at this URL, or of the one that this command starts.",
        options: OPTIONS,
        run: tools,
    },
    Command {
        name: "call",
        operands: "TOOL [KEY=TEXT | KEY:=JSON]... (--url URL | -- SERVER...)",
        help: "Call a tool and print its result. The exit status is 1 if the tool failed.",
        options: OPTIONS,
        run: call,
    },
];

fn tools(args: &Args) -> Result<ExitCode> {
    if !args.operands.is_empty() {
        bail!("put -- before the server's command");
    }
    let line = |tool: &Value| {
        let text = |key| tool[key].as_str().unwrap_or_default();
        let summary = escape::line(text("description").lines().next().unwrap_or_default());
        if args.has("json") { json_line(tool) } else { format!("{}\t{summary}\n", escape::line(text("name"))) }
    };
    let tools = with_client(args, |client, patience| client.tools(patience))?;
    options::print(&tools.iter().map(line).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}

fn call(args: &Args) -> Result<ExitCode> {
    let (tool, assignments) = args.operands.split_first().ok_or_else(|| error!("name the tool to call"))?;
    let arguments: Result<Map<_, _>> = assignments.iter().map(|word| assignment(options::text(word)?)).collect();
    let mut params = json!({"name": options::text(tool)?, "arguments": arguments?});
    if io::stderr().is_terminal() {
        params["_meta"][meta::PROGRESS_TOKEN] = 1.into();
    }
    let result =
        with_client(args, |client, patience| client.request("tools/call", params, patience, &mut show_progress))?;
    if result["resultType"] == "input_required" {
        bail!("the server wants a form filled in, which this client cannot do; let the server ask by itself");
    }
    let text = if args.has("json") { json_line(&result) } else { text_of(&result) };
    // A pipe gets the text as it is; a terminal would obey control characters in it.
    options::print(&if io::stdout().is_terminal() && !args.has("json") { escape::block(&text) } else { text })?;
    Ok(if result["isError"] == true { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn with_client<T>(args: &Args, work: impl FnOnce(&Client, Patience) -> Result<T>) -> Result<T> {
    let seconds = |text: &str| text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let deadline = |text| seconds(text).and_then(|wait| Instant::now().checked_add(wait));
    let deadline = args.value("timeout").map(|text| deadline(text).ok_or_else(|| error!("--timeout takes seconds")));
    let patience = Patience { deadline: deadline.transpose()?, cancel: &Cancel::default() };
    work(&Client::connect(&|| open(args), patience)?, patience)
}

fn open(args: &Args) -> Result<Box<dyn Transport>> {
    let (program, arguments) = match (args.value("url"), args.rest.split_first()) {
        (Some(url), None) => return Ok(Box::new(HttpTransport::new(&Target::named(url)?)?)),
        (None, Some(command)) => command,
        _ => bail!("give either --url or the server's command after --"),
    };
    let mut command = process::Command::new(program);
    command.args(arguments).env(PROTOCOL_VARIABLE, "stdio");
    Ok(Box::new(StdioTransport::start(command)?))
}

fn assignment(word: &str) -> Result<(String, Value)> {
    let shown = || escape::shortened(word, 80);
    let (key, text) = word.split_once('=').ok_or_else(|| error!("{}: write KEY=TEXT or KEY:=JSON", shown()))?;
    Ok(match key.strip_suffix(':') {
        Some(key) => (key.into(), serde_json::from_str(text).context(|| format!("{}: invalid JSON", shown()))?),
        None => (key.into(), text.into()),
    })
}

fn show_progress(method: &str, params: &RawValue) {
    let params: Value = serde_json::from_str(params.get()).unwrap_or_default();
    if let ("notifications/progress", Some(message)) = (method, params["message"].as_str()) {
        remark!("{}", escape::shortened(message, 200));
    }
}
