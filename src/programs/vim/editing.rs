//! The tools that change a buffer by a command of the editor: `substitute`, `undo`, `redo` and `set-cursor`.
//!
//! Invariant: no argument can make the editor run another command, or an expression.

use serde_json::json;

use super::Vim;
use super::arguments::{Number, refuse_nul};
use super::editor::{About, Editor};
use super::range::Range;
use super::results::with_output_within;
use crate::error::Result;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, Text, tool};

const SUBSTITUTE_FLAGS: &str = "egiInp#lr";

tool! {
    /// Run :substitute on a range of a buffer, as one undo step. It is not saved.
    "substitute" (Hints::CHANGES) => pub struct Substitute {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Number,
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
        let leave = Editor::named(&self.target, vim, call)?.allow_edit(&self.buffer.0, &what, &[])?;
        let arguments = json!([buffer, range.on_wire(leave.editor.is_ours()), pattern, replacement, flags, tick]);
        let result = leave.work("substitute", arguments)?;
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
                buffer: Number,
                /// The changedtick from your last read or edit.
                expected_changedtick: Between<0>,
            }
        }

        impl Run<Vim> for $name {
            fn run(self, vim: &Vim, call: &Call) -> Result<Output> {
                let (buffer, tick) = (self.buffer.0, self.expected_changedtick.0);
                let what = format!("{} one change in buffer {buffer}", $tool);
                let leave = Editor::named(&self.target, vim, call)?.allow_edit(&self.buffer.0, &what, &[])?;
                Ok(Output::object(&leave.work($tool, json!([buffer, tick]))?))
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
    "set-cursor" (Hints::ADDS) => pub struct SetCursor {
        /// The editor.
        target: String,
        /// The buffer's number.
        buffer: Number,
        /// Counting from 1.
        line: Number,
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
