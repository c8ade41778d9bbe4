//! The tool `ex`, which runs any command in an editor.

use serde_json::json;

use super::Vim;
use super::arguments::{MaxBytes, Number, refuse_nul};
use super::editor::{About, Editor};
use super::results::with_output_within;
use crate::error::Result;
use crate::policy::{Dimension, Matcher, Request, Scope};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, tool};

tool! {
    /// Run Ex commands and return their messages. What ran before an error stays done.
    /// Avoid commands that ask the user.
    "ex" (Hints::CHANGES.open_world()) => pub struct Ex {
        /// The editor.
        target: String,
        /// One or more lines.
        command: String,
        /// Enter this buffer first. It stays current.
        buffer: Option<Number>,
        /// Fail unless that buffer has this changedtick.
        expected_changedtick: Option<Between<0>>,
        /// The most bytes to return.
        max_bytes: MaxBytes,
    }
}

impl Run<Vim> for Ex {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        refuse_nul("command", &self.command)?;
        let (buffer, tick) = (self.buffer.map(|it| it.0), self.expected_changedtick.map(|it| it.0));
        if buffer.is_none() && tick.is_some() {
            bail!("rpc/expected_changedtick_requires_buffer: give buffer too, or leave the changedtick out");
        }
        let editor = Editor::named(&self.target, vim, call)?;
        let place = buffer.map(|buffer| format!(" in buffer {buffer}")).unwrap_or_default();
        let request = editor.request("exec", &format!("run{place}:\n{}", self.command));
        let leave = editor.authorize(Request {
            dimensions: vec![self.subject()],
            denied_as: vec![("subject".into(), format!("target:{}", self.target))],
            command: vec![format!(":{}", self.command)],
            sandbox: Some("UNSANDBOXED: it runs in the editor".into()),
            ..request
        })?;
        let budget = call.budget(self.max_bytes.map(|it| it.0));
        let mut arguments = vec![json!(self.command), json!(buffer), json!(tick)];
        arguments.extend(leave.editor.is_ours().then(|| json!(budget.raw)));
        let about = if buffer.is_some() { About::Buffers(buffer.as_slice()) } else { About::Nothing };
        let result = leave.work(about, "ex", arguments.into())?;
        Ok(with_output_within(result, budget, "Cut. The command ran to its end; max_bytes allows more output."))
    }
}

impl Ex {
    fn subject(&self) -> Dimension {
        let start = format!("ex:{}:", json!(self.target));
        let value = format!("{start}{}", json!(self.command));
        let scopes = vec![
            Scope::new("this exact command in this editor", Matcher::exactly(&value)),
            Scope::new("any command in this editor", Matcher::starting(&start)),
            Scope::new("everything", Matcher::ANY),
        ];
        Dimension { name: "subject".into(), label: "Command".into(), value, scopes }
    }
}
