//! anyevent-mcp-form-elicitation: shows one form and prints the response.
//!
//! Invariant: it prints a response only if a person gave one.

use crate::ask::form::Form;
use crate::ask::{Interface, read_request};
use crate::config::options::{self, Program};
use crate::error::Context;
use serde_json::json;
use std::process::ExitCode;

const PROGRAM: Program = Program {
    name: "anyevent-mcp-form-elicitation",
    summary: "show an MCP form on this machine",
    usage: &["[--tty | --yad] < REQUEST"],
    description: "Reads the parameters of an MCP form elicitation, {message, requestedSchema}, as JSON on standard \
        input. Prints {action: \"accept\", content}, {action: \"decline\"} or {action: \"cancel\"}. A field that is \
        left empty is absent from the content.\n\n\
        A form has up to 32 fields: text, also as email, uri, date or date-time; numbers; yes or no; single and \
        multiple choice.\n\n\
        It uses YAD, or /dev/tty if YAD cannot start and no full-screen program holds the terminal. There, << starts \
        a text of several lines that a single dot ends, :omit leaves a field empty, and :cancel or :decline leaves \
        the form. With bad input or no way to ask, it prints nothing and fails.",
    options: &[Interface::OPTIONS],
    ..Program::EMPTY
};

/// Runs the program.
pub fn main() -> ExitCode {
    PROGRAM.main(|args| {
        args.exactly::<0>()?;
        let mut interface = Interface::from_args(args)?;
        let form = Form::parse(&read_request()?).context(|| "invalid form")?;
        let response = form.fill_in(&mut interface).context(|| "cannot ask")?;
        options::print(&format!("{}\n", json!(response))).map(|()| ExitCode::SUCCESS)
    })
}
