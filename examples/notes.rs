//! A whole server: one tool behind the owner's rules, on stdio or HTTP.

use std::io::Write;

use anyevent_mcp::config::options::Program;
use anyevent_mcp::error::{Context, Result};
use anyevent_mcp::policy::Request;
use anyevent_mcp::protocol::Output;
use anyevent_mcp::server::{App, Call, Hints, Run, Start, tool};

tool! {
    /// Add a line to the owner's notes.
    "note" (Hints::CHANGES) => struct Note {
        /// What to remember.
        text: String,
    }
}

impl Run for Note {
    fn run(self, _: &(), call: &Call) -> Result<Output> {
        let _permit = call.authorize(Request { reason: format!("Note: {}", self.text), ..Request::new("write") })?;
        let file = std::fs::File::options().create(true).append(true).open("notes.txt");
        file.and_then(|mut file| file.write_all(format!("{}\n", self.text).as_bytes())).context(|| "notes.txt")?;
        Ok(Output::text("Noted."))
    }
}

fn main() -> std::process::ExitCode {
    let mut app = App::new(Program { name: "notes", summary: "keep notes", ..Program::EMPTY });
    app.tools.add::<Note>();
    app.main(|_| Ok(Start::Serve(())))
}
