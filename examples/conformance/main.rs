//! The tools, resources and prompts that the official conformance suite expects of a server under test.
//!
//! Their names and texts are the suite's. They run on the same dispatch and listener as the real programs.

mod asking;
mod content;
mod library;
mod schemas;

use std::process::ExitCode;
use std::sync::Arc;

use anyevent_mcp::config::options::Program;
use anyevent_mcp::protocol::RpcError;
use anyevent_mcp::server::{App, Call, Changes, Service, Start};
use serde_json::{Value, json};

#[derive(Default)]
struct Fixture {
    changes: Changes,
    states: asking::States,
}

impl Service for Fixture {
    fn capabilities(&self, _: &Call) -> Value {
        json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        })
    }

    fn changes(&self) -> Option<&Changes> {
        Some(&self.changes)
    }

    fn input_schema(&self, tool: &str) -> Option<Arc<Value>> {
        schemas::written_by_hand(tool).map(Arc::new)
    }

    fn answer(&self, call: &Call) -> Option<Result<String, RpcError>> {
        if let Err(refusal) = asking::check(self, call) {
            return Some(Err(refusal));
        }
        library::answer(self, call).map(|outcome| outcome.map(|result| result.to_string()))
    }
}

/// Declares tools without arguments, and a function that adds them to a server.
#[macro_export]
macro_rules! plain_tools {
    ($(#[doc = $doc:literal] $name:literal => $type:ident |$fixture:pat_param, $call:pat_param| $work:expr;)+) => {
        $(
            anyevent_mcp::tool! { #[doc = $doc] $name (anyevent_mcp::server::Hints::READS) => struct $type {} }

            impl anyevent_mcp::server::Run<Fixture> for $type {
                fn run(self, $fixture: &Fixture, $call: &Call) -> Result<Output> {
                    $work
                }
            }
        )+

        fn add_plain(tools: &mut Tools<Fixture>) {
            $(tools.add::<$type>();)+
        }
    };
}

fn main() -> ExitCode {
    let mut app =
        App::new(Program { name: "conformance", summary: "the conformance suite's fixture", ..Program::EMPTY });
    content::add(&mut app.tools);
    asking::add(&mut app.tools);
    schemas::add(&mut app.tools);
    app.main(|_| Ok(Start::Serve(Fixture::default())))
}
