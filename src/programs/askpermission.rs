//! anyevent-mcp-askpermission: shows one permission prompt and prints the decision.
//!
//! Invariant: a valid request always gets a decision, and that is a denial unless a person said otherwise.

use crate::ask::permission::{Prompt, Reply};
use crate::ask::{Interface, read_request, rule_file};
use crate::config::options::{self, Args, Opt, Program};
use crate::error::Result;
use serde_json::json;
use std::path::Path;
use std::process::ExitCode;

const PROGRAM: Program = Program {
    name: "anyevent-mcp-askpermission",
    summary: "ask whether an MCP tool may perform an operation",
    usage: &["[--tty | --yad] < REQUEST", "--manage-rules FILE", "--edit-rules FILE"],
    description: "Servers start this program when no rule decides a call. It reads the request as JSON on standard \
        input, shows it, and prints the decision as JSON: allow or deny, once or by a rule. The server saves the rule.\n\n\
        It uses YAD, or /dev/tty if YAD cannot start and no full-screen program holds the terminal. Closing the \
        window or ending the input denies once. If it finds no way to ask, its denial has \"unasked\": true, and the \
        server keeps the request for anyevent-mcp approve.",
    options: &[
        Interface::OPTIONS,
        &[
            Opt::value("manage-rules", "FILE", "List the rules of FILE, to delete or reorder them."),
            Opt::value("edit-rules", "FILE", "Open FILE in an editor."),
        ],
    ],
    environment: &[
        ("VISUAL, EDITOR", "The editor, before sensible-editor and vi."),
        ("GTK_THEME", "The look of the windows, such as Adwaita:dark."),
    ],
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    PROGRAM.main(run)
}

fn run(args: &Args) -> Result<ExitCode> {
    args.exactly::<0>()?;
    let mut interface = Interface::from_args(args)?;
    match (args.value("manage-rules"), args.value("edit-rules")) {
        (Some(_), Some(_)) => bail!("--manage-rules and --edit-rules exclude each other"),
        (Some(file), None) => rule_file::manage(Path::new(file), &mut interface)?,
        (None, Some(file)) => rule_file::edit(Path::new(file))?,
        (None, None) => {
            let reply = Prompt::parse(&read_request()?)?.ask(&mut interface);
            options::print(&format!("{}\n", json!(reply.unwrap_or_else(|cause| Reply::unasked(cause.message())))))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
