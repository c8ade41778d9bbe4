//! Calls to one editor: first a look at its files, which also shows that it is listening, then the work.
//!
//! Invariant: work goes only to an editor that has just answered, and expires, by that editor's own clock,
//! before we stop waiting. So our plugin never starts a change that has timed out.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Vim;
use super::link::Plugin;
use crate::error::{Context, Error, Result};
use crate::peers::{Failure, Peer};
use crate::server::Call;
use crate::sys::lock;
use crate::text::escape;

/// How long an editor may take to show that it is listening, unless `peer_timeout` is shorter or far longer.
const LOOK_LIMIT: Duration = Duration::from_secs(5);

const STUCK: &str = "it may be waiting for its user at a prompt, busy or suspended";

/// One connected editor, for the length of a call.
pub struct Editor<'a> {
    pub vim: &'a Vim,
    pub call: &'a Call<'a>,
    pub peer: Arc<Peer<Plugin>>,
}

/// The files that a call is about.
#[derive(Clone, Copy)]
pub enum About<'a> {
    Nothing,
    /// These buffers, or all loaded ones if there are none.
    Buffers(&'a [u64]),
    Path(&'a str),
}

/// Where an editor has its files.
#[derive(Clone, Default, Deserialize)]
pub struct View {
    pub cwd: String,
    pub files: Vec<File>,
    /// The editor's time in milliseconds.
    clock: u64,
    /// Lets the editor tell whether the files are still these.
    seal: String,
}

/// The file of a buffer.
#[derive(Clone, Deserialize)]
pub struct File {
    /// 0 for a path that is to be opened.
    pub buffer: u64,
    /// An absolute path, unless the buffer has no file.
    pub name: String,
    /// Where the editor's links lead. The original plugin does not say.
    pub resolved: Option<String>,
    #[serde(skip)]
    is_loaded: bool,
}

impl<'a> Editor<'a> {
    pub fn named(target: &str, vim: &'a Vim, call: &'a Call<'a>) -> Result<Self> {
        Ok(Self { vim, call, peer: vim.editors.get(target)? })
    }

    pub fn is_ours(&self) -> bool {
        self.peer.state.is_ours
    }

    /// Asks where the files are. It changes nothing.
    pub fn look(&self, about: About) -> Result<View> {
        if self.is_ours() {
            return self.decode(self.glance(&[json!("locate"), about.on_wire()])?);
        }
        self.state()?;
        let view = self.recall(about).unwrap_or_default();
        let is_missing = |buffer: &&u64| view.files.iter().all(|file| file.buffer != **buffer);
        match about {
            About::Buffers(buffers) => buffers.iter().find(is_missing),
            About::Nothing | About::Path(_) => None,
        }
        .map_or(Ok(()), |buffer| Err(error!("rpc/no_such_buffer: there is no buffer {buffer}; state lists them")))?;
        Ok(view)
    }

    /// What is known of the original plugin's files without asking it.
    pub fn recall(&self, about: About) -> Option<View> {
        let mut view = match (lock(&self.peer.state.last_view).clone(), about) {
            (None, About::Path(path)) if path.starts_with('/') => View::default(),
            (view, _) => view?,
        };
        match about {
            About::Nothing => view.files.clear(),
            About::Buffers([]) => view.files.retain(|file| file.is_loaded),
            About::Buffers(buffers) => view.files.retain(|file| buffers.contains(&file.buffer)),
            About::Path(path) => view.files = vec![File::at(0, &Path::new(&view.cwd).join(path))],
        }
        Some(view)
    }

    /// The reply to `state`, as it came.
    pub fn state(&self) -> Result<Value> {
        let state = self.glance(&[json!("state")])?;
        let (Some(cwd), Some(buffers)) = (state["cwd"].as_str(), state["buffers"].as_array()) else {
            bail!("{}", self.unreadable());
        };
        if !self.is_ours() {
            let files = buffers.iter().map(|entry| self.file_of(entry, cwd)).collect();
            *lock(&self.peer.state.last_view) = Some(View { cwd: cwd.into(), files, ..View::default() });
        }
        Ok(state)
    }

    /// The file of a buffer in `state`, or of a diagnostic.
    pub fn file_of(&self, entry: &Value, cwd: &str) -> File {
        let buffer = entry["buffer"].as_u64().unwrap_or_default();
        let name = entry["name"].as_str().unwrap_or_default();
        let path = match name.strip_prefix("~/") {
            Some(rest) => self.vim.home.join(rest),
            None if name.is_empty() || name.contains("://") => name.into(),
            None => Path::new(cwd).join(name),
        };
        let (resolved, is_loaded) = (entry["resolved"].as_str().map(Into::into), !entry["line_count"].is_null());
        File { resolved, is_loaded, ..File::at(buffer, &path) }
    }

    /// Calls `method` on the files that `view` has just shown for `about`. The result is an object.
    pub fn work(&self, about: About, view: &View, method: &str, arguments: Value) -> Result<Value> {
        let timeout = self.vim.editors.timeout;
        let (words, fate) = if self.is_ours() {
            let expires = view.clock.saturating_add((timeout * 2 / 3).as_millis() as u64);
            let terms = json!({"expires": expires, "about": about.on_wire(), "seal": view.seal});
            let fate = "If it has not begun this call, it never will; one that it has begun may still finish";
            (vec![json!("guarded"), terms, json!(method), arguments], fate)
        } else {
            let arguments = arguments.as_array().into_iter().flatten().cloned();
            ([json!(method)].into_iter().chain(arguments).collect(), "Its plugin may still carry out this call")
        };
        let fate = format!("{fate}, so read the buffer before you try again");
        let result = self.exchange(&words, timeout).map_err(|failure| {
            let is_lost = matches!(failure, Failure::TimedOut | Failure::Disconnected(_));
            self.explain(failure, timeout, &fate).in_doubt(is_lost)
        })?;
        if result.is_object() { Ok(result) } else { Err(Error::new(self.unreadable())) }
    }

    /// A reply as a type of the caller's choice.
    pub fn decode<T: DeserializeOwned>(&self, reply: Value) -> Result<T> {
        serde_json::from_value(reply).context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("the reply of editor {} is malformed; the user should reinstall its plugin", self.name())
    }

    /// Its name, fit for display.
    pub fn name(&self) -> String {
        escape::line(&self.peer.name)
    }

    fn glance(&self, words: &[Value]) -> Result<Value> {
        let timeout = self.vim.editors.timeout;
        let limit = timeout.min(LOOK_LIMIT).max(timeout / 3);
        self.exchange(words, limit).map_err(|failure| self.explain(failure, limit, "Nothing was done"))
    }

    fn exchange(&self, words: &[Value], limit: Duration) -> Result<Value, Failure> {
        if self.call.cancel().is_cancelled() {
            return Err(Failure::Cancelled);
        }
        let pending = self.peer.begin(|id| [&[json!("call"), json!(id)], words].concat().into())?;
        let answer = pending.wait(Instant::now() + limit, self.call.cancel());
        if self.is_ours() && matches!(answer, Err(Failure::TimedOut | Failure::Cancelled)) {
            self.peer.send(&json!(["cancel", pending.id])).ok();
        }
        answer
    }

    fn explain(&self, failure: Failure, limit: Duration, fate: &str) -> Error {
        let name = self.name();
        match failure {
            Failure::TimedOut => error!("editor {name} timed out after {} s: {STUCK}. {fate}", limit.as_secs()),
            Failure::Disconnected(why) => error!("vim disconnected ({name}): {why}. {fate}"),
            Failure::Refused(text) => Error::new(escape::shortened(&text, 2000)),
            Failure::Cancelled | Failure::Busy => error!("editor {name}: {failure}"),
        }
    }
}

impl About<'_> {
    fn on_wire(self) -> Value {
        match self {
            Self::Nothing => Value::Null,
            Self::Buffers(buffers) => json!(buffers),
            Self::Path(path) => json!(path),
        }
    }
}

impl File {
    fn at(buffer: u64, name: &Path) -> Self {
        Self { buffer, name: name.to_string_lossy().into_owned(), resolved: None, is_loaded: false }
    }
}
