//! The tools that open, change and save buffers, and `ex`.
//!
//! Invariant: no argument of a tool other than `ex` can make the editor run a command or an expression.

use serde_json::{Value, json};

use super::Vim;
use super::editor::{About, Editor};
use super::leave::refuse_hard_links;
use super::range::Range;
use super::reading::{FRAME_BYTES, MaxBytes, refuse_nul};
use crate::error::Result;
use crate::policy::{Dimension, Matcher, Request, Scope};
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, Text, tool};
use crate::text::budget::Budget;

const SUBSTITUTE_FLAGS: &str = "egiInp#lr";

/// Changes the editor, and loses nothing.
const ADDS: Hints = Hints { destructive: false, ..Hints::CHANGES };

tool! {
    /// Load a file into a buffer, without showing it. A loaded buffer keeps its unsaved text. A missing file gives
    /// an empty buffer.
    "open" (ADDS) => pub struct Open {
        /// The editor.
        target: String,
        /// Literal, without ~ or wildcards. A relative path starts at the editor's directory.
        path: String,
    }
}

impl Run<Vim> for Open {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        refuse_nul("path", &self.path)?;
        // Even an absolute path becomes a URL, such as term://COMMAND, once the editor shortens it.
        if self.path.contains("://") {
            bail!("rpc/cannot_add_buffer: a path with :// is a URL to the editor; name a regular file");
        }
        let (editor, about) = (Editor::named(&self.target, vim, call)?, About::Path(&self.path));
        let (leave, view) = editor.allow_file("open", &format!("open {}", self.path), about)?;
        // The absolute path is what was checked.
        let path = view.files.first().map(|file| &file.name);
        Ok(Output::object(&leave.editor.work(about, &view, "open", json!([path]))?))
    }
}

tool! {
    /// Write a buffer to its file, if it is modified. The user's write autocommands run.
    "save" (Hints::CHANGES) => pub struct Save {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Between<1>,
        /// The changedtick from your last read or edit.
        expected_changedtick: Between<0>,
    }
}

impl Run<Vim> for Save {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let (editor, buffer) = (Editor::named(&self.target, vim, call)?, self.buffer.0);
        let buffers = [buffer];
        let about = About::Buffers(&buffers);
        let (leave, view) = editor.allow_file("save", &format!("save buffer {buffer}"), about)?;
        refuse_hard_links(&view)?;
        Ok(Output::object(&leave.editor.work(about, &view, "update", json!([buffer, self.expected_changedtick.0]))?))
    }
}

tool! {
    /// Run :substitute on a range of a buffer, as one undo step. It is not saved.
    "substitute" (Hints::CHANGES) => pub struct Substitute {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Between<1>,
        /// A range, as for read-lines; % is the whole buffer.
        range: String,
        /// In Vim's syntax. A slash needs no escape. Case matters, unless the flag i is given.
        pattern: String,
        /// In Vim's syntax, without \=. Escape a literal &, ~ or backslash with a backslash.
        replacement: Text,
        /// Any of egiInp#lr.
        flags: Option<String>,
        /// The changedtick from your last read or edit.
        expected_changedtick: Between<0>,
    }
}

impl Run<Vim> for Substitute {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let (range, flags) = (Range::parse(&self.range)?, self.flags.as_deref().unwrap_or_default());
        refuse_nul("pattern", &self.pattern).and(refuse_nul("replacement", &self.replacement.0))?;
        if !flags.chars().all(|flag| SUBSTITUTE_FLAGS.contains(flag)) {
            bail!("rpc/bad_substitute_flags: use only {SUBSTITUTE_FLAGS}");
        }
        if self.replacement.0.starts_with(r"\=") {
            bail!(r"rpc/expression_replacement_not_allowed: a replacement may not start with \=; use apply-diff");
        }
        // Vim puts the previous replacement in place of a tilde before it looks for \=.
        if self.replacement.0.starts_with('~') {
            bail!(r"rpc/expression_replacement_not_allowed: a first ~ could start an expression; write \~ for a tilde");
        }
        let (pattern, replacement) = (on_one_line(&self.pattern, 'n'), on_one_line(&self.replacement.0, 'r'));
        let (buffer, tick) = (self.buffer.0, self.expected_changedtick.0);
        let what = format!("in buffer {buffer}, {}s/{pattern}/{replacement}/{flags}", self.range);
        let leave = Editor::named(&self.target, vim, call)?.allow("write", &what)?;
        let arguments = json!([buffer, range.on_wire(leave.editor.is_ours()), pattern, replacement, flags, tick]);
        let result = leave.work(About::Buffers(&[buffer]), "substitute", arguments)?;
        Ok(with_output_within(result, call.budget(None), "Cut. Use grep to see more."))
    }
}

/// Spells a line break as a backslash and `letter`, and doubles a last backslash, which would escape what follows.
fn on_one_line(text: &str, letter: char) -> String {
    let (text, mut line) = (text.replace("\r\n", "\n"), String::new());
    let mut chars = text.chars();
    while let Some(next) = chars.next() {
        match if next == '\\' { (true, chars.next().unwrap_or('\\')) } else { (false, next) } {
            (_, '\n') => line.extend(['\\', letter]),
            (true, escaped) => line.extend(['\\', escaped]),
            (false, plain) => line.push(plain),
        }
    }
    line
}

macro_rules! history_tool {
    ($(#[doc = $doc:literal])+ $tool:literal => $name:ident) => {
        tool! {
            $(#[doc = $doc])+
            $tool (Hints::CHANGES) => pub struct $name {
                /// The editor.
                target: String,
                /// The buffer's number.
                buffer: Between<1>,
                /// The changedtick from your last read or edit.
                expected_changedtick: Between<0>,
            }
        }

        impl Run<Vim> for $name {
            fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
                let (buffer, tick) = (self.buffer.0, self.expected_changedtick.0);
                let what = format!("{} one change in buffer {buffer}", $tool);
                let leave = Editor::named(&self.target, vim, call)?.allow("write", &what)?;
                Ok(Output::object(&leave.work(About::Buffers(&[buffer]), $tool, json!([buffer, tick]))?))
            }
        }
    };
}

history_tool! {
    /// Undo the last change of a buffer, whoever made it. If there is none, changed is 0.
    "undo" => Undo
}

history_tool! {
    /// Redo the change of a buffer that was undone last. If there is none, changed is 0.
    "redo" => Redo
}

tool! {
    /// Show the user a place: go to a window with the buffer, or show it in the current one.
    "set-cursor" (ADDS) => pub struct SetCursor {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Between<1>,
        /// Counting from 1.
        line: Between<1, { i32::MAX as u64 }>,
        /// In bytes, counting from 1.
        column: Between<1> = 1,
        /// Fail unless the buffer has this changedtick.
        expected_changedtick: Option<Between<0>>,
    }
}

impl Run<Vim> for SetCursor {
    fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
        let (buffer, line, tick) = (self.buffer.0, self.line.0, self.expected_changedtick.map(|it| it.0));
        let what = format!("move the cursor to line {line} of buffer {buffer}");
        let leave = Editor::named(&self.target, vim, call)?.allow("write", &what)?;
        let mut arguments = vec![json!(buffer), json!(line), json!(self.column.0)];
        arguments.extend((tick.is_some() || leave.editor.is_ours()).then(|| json!(tick)));
        Ok(Output::object(&leave.work(About::Buffers(&[buffer]), "set_cursor", arguments.into())?))
    }
}

tool! {
    /// Run Ex commands and return their messages. What ran before an error stays done.
    /// Avoid commands that ask the user.
    "ex" (Hints::CHANGES.open_world()) => pub struct Ex {
        /// The editor.
        target: String,
        /// One or more lines.
        command: String,
        /// Enter this buffer first. It stays current.
        buffer: Option<Between<1>>,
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

fn with_output_within(mut result: Value, budget: Budget, note: &str) -> Output {
    let output = result["output"].as_str().unwrap_or_default();
    let kept = budget.reserve(FRAME_BYTES).take_start(output);
    if kept.len() < output.len() {
        (result["output"], result["truncated"], result["note"]) = (kept.into(), 1.into(), note.into());
    }
    Output::object(&result)
}
