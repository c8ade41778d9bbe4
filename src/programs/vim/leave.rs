//! Gets leave for a call to an editor, and keeps hidden files out of it.
//!
//! Invariant: work needs leave, which holds for one editor process, and for no file that is hidden under
//! any of its names. A file that mcp-fs protects, and its buffer, change only under the grant `protected-write`.

use std::path::{Path, PathBuf};
use std::slice;

use serde_json::Value;

use super::editor::{About, Editor, File, View};
use crate::config::paths::{normalise, resolve};
use crate::error::Result;
use crate::policy::{Dimension, Matcher, Permit, Request, Scope};
use crate::sandbox::{Screen, is_editors_copy};
use crate::text::escape;

/// An approved request to one editor.
pub struct Leave<'a> {
    pub editor: Editor<'a>,
    request: Request,
    screen: Screen<'a>,
}

/// An approved request for one file, which stays where `view` shows it.
pub struct FileLeave<'a> {
    pub editor: Editor<'a>,
    pub view: View,
    about: About<'a>,
}

/// What a call does with one file.
#[derive(Clone, Copy, PartialEq)]
pub enum FileUse {
    Open,
    /// Changes its buffer, which the user's next `:wall` writes, seen or not.
    Edit,
    Save,
}

impl<'a> Editor<'a> {
    /// A request for `action` on this editor. `what` goes into the prompt.
    pub fn request(&self, action: &str, what: &str) -> Request {
        let subject = format!("target:{}", self.peer.name);
        let dimension = Dimension::this_or_any("subject", "Editor", &subject, "this editor", "all editors");
        let reason = format!("In editor {}: {what}", self.peer.name);
        Request { dimensions: vec![dimension], reason, ..Request::new(action) }
    }

    /// Gets leave for `action`.
    pub fn allow(self, action: &str, what: &str) -> Result<Leave<'a>> {
        let request = self.request(action, what);
        self.authorize(request)
    }

    /// Gets leave for `request`. The editor may reconnect while a person decides, but no other may take its place.
    pub fn authorize(self, request: Request) -> Result<Leave<'a>> {
        let permit = self.call.authorize(request.clone())?;
        let peer = self.vim.editors.get(&self.peer.name)?;
        if peer.instance != self.peer.instance {
            bail!("another editor has connected as {} meanwhile, so nothing was done; call state", self.name());
        }
        let screen = self.screen(Some(&permit))?;
        Ok(Leave { editor: Self { peer, ..self }, request, screen })
    }

    /// Gets leave to change the text of `buffer`.
    pub fn allow_edit(self, buffer: &'a u64, what: &str, details: &[(String, String)]) -> Result<FileLeave<'a>> {
        self.allow_file(FileUse::Edit, what, details, About::Buffers(slice::from_ref(buffer)))
    }

    /// Gets leave for the one file of `about`. `what` and `details` go into the prompt.
    pub fn allow_file(
        mut self,
        usage: FileUse,
        what: &str,
        details: &[(String, String)],
        about: About<'a>,
    ) -> Result<FileLeave<'a>> {
        let mut known = if self.is_ours() { Some(self.look(about)?) } else { self.recall(about) };
        for _ in 0..2 {
            let request = Request { details: details.into(), ..self.file_request(usage, what, known.as_ref()) };
            // Nobody is to be asked about a file that no answer would open.
            known.iter().try_for_each(|view| self.refuse_hidden(&self.screen(None)?, &request, view))?;
            let leave = self.authorize(request)?;
            let view = leave.look(about)?;
            let Request { paths, grants, .. } = leave.editor.file_request(usage, what, Some(&view));
            if paths == leave.request.paths && grants == leave.request.grants {
                return Ok(FileLeave { editor: leave.editor, view, about });
            }
            (self, known) = (leave.editor, Some(view));
        }
        bail!("the file's place changed while leave was asked for, so nothing was done; call again")
    }

    fn file_request(&self, usage: FileUse, what: &str, view: Option<&View>) -> Request {
        let action = match usage {
            FileUse::Open => "open",
            FileUse::Edit => "write",
            FileUse::Save => "save",
        };
        let mut request = self.request(action, what);
        let Some((view, file)) = view.and_then(|view| Some((view, view.files.first()?))) else { return request };
        if usage != FileUse::Open && self.paths_of(file).iter().any(|path| self.vim.off_limits.protects(path)) {
            request.grants.insert("protected-write");
        }
        if !file.name.starts_with('/') {
            return request;
        }
        let spelt = normalise(Path::new(&file.name));
        let real = file.resolved.as_ref().map_or_else(|| resolve(file.name.as_ref()), |path| normalise(path.as_ref()));
        request.paths = vec![text(&real), text(&spelt)];
        request.paths.dedup();
        if usage != FileUse::Edit {
            request.dimensions.push(directory_dimension(directory_of(&real), &view.cwd));
            request.denied_as.push(("directory".into(), directory_of(&spelt)));
        }
        request
    }

    fn screen(&self, permit: Option<&Permit>) -> Result<Screen<'a>> {
        self.vim.off_limits.screen(permit.into_iter().flat_map(|it| it.hidden_paths().iter().chain(it.denied_paths())))
    }

    /// Each path here that `file` may stand for.
    fn paths_of(&self, file: &File) -> Vec<PathBuf> {
        // What holds below our home holds below that of an editor on another machine too.
        let at_home = |path: &Path| {
            let home = self.peer.state.home.as_ref().filter(|home| **home != self.vim.home)?;
            Some(self.vim.home.join(path.strip_prefix(home).ok()?))
        };
        let names = [Some(&file.name), file.resolved.as_ref().filter(|resolved| **resolved != file.name)];
        let paths = names.into_iter().flatten().map(|name| PathBuf::from(name.trim_start_matches("file://")));
        let paths = paths.filter(|path| path.is_absolute()).flat_map(|path| [at_home(&path), Some(path)]).flatten();
        let mut paths: Vec<_> = paths.flat_map(|path| [normalise(&path), resolve(&path)]).collect();
        paths.dedup();
        paths
    }

    fn is_hidden(&self, screen: &Screen, file: &File, cwd: &str) -> bool {
        let is_hidden =
            |path: &Path| screen.hides(path, cwd.as_ref()) || is_editors_copy(path, &self.peer.state.copy_endings);
        self.paths_of(file).iter().any(|path| is_hidden(path))
    }

    fn refuse_hidden(&self, screen: &Screen, request: &Request, view: &View) -> Result<()> {
        let Some(file) = view.files.iter().find(|file| self.is_hidden(screen, file, &view.cwd)) else { return Ok(()) };
        let why = match file.buffer {
            0 => format!("{} is hidden", escape::line(&file.name)),
            buffer => format!("the file of buffer {buffer} is hidden"),
        };
        let request = Request { paths: vec![file.name.clone()], ..request.clone() };
        Err(self.call.refuse(request, "the list of hidden files, or a path rule", &why))
    }
}

impl FileLeave<'_> {
    /// Calls `method`, unless the file has moved.
    pub fn work(&self, method: &str, arguments: Value) -> Result<Value> {
        self.editor.work(self.about, &self.view, method, arguments)
    }
}

impl Leave<'_> {
    /// Whether this call may not see `file`. `cwd` is the editor's directory.
    pub fn hides(&self, file: &File, cwd: &str) -> bool {
        self.editor.is_hidden(&self.screen, file, cwd)
    }

    /// Asks where the files are. A hidden one is left out of all loaded buffers, and refused if it was named.
    pub fn look(&self, about: About) -> Result<View> {
        let mut view = self.editor.look(about)?;
        match about {
            About::Buffers([]) => view.files.retain(|file| !self.hides(file, &view.cwd)),
            _ => self.editor.refuse_hidden(&self.screen, &self.request, &view)?,
        }
        Ok(view)
    }

    /// Calls `method`, unless one of the files is hidden.
    pub fn work(&self, about: About, method: &str, arguments: Value) -> Result<Value> {
        self.editor.work(about, &self.look(about)?, method, arguments)
    }
}

fn directory_dimension(directory: String, cwd: &str) -> Dimension {
    let cwd = text(&Path::new(cwd).join(""));
    let mut scopes = vec![
        Scope::new("this directory", Matcher::exactly(&directory)),
        Scope::new("this directory and all below it", Matcher::starting(&directory)),
    ];
    if cwd.starts_with('/') && cwd != directory && directory.starts_with(&cwd) {
        scopes.push(Scope::new(format!("{cwd} and all below it"), Matcher::starting(&cwd)));
    }
    scopes.push(Scope::new("any directory", Matcher::ANY));
    Dimension { name: "directory".into(), label: "Directory".into(), value: directory, scopes }
}

/// With a final slash.
fn directory_of(file: &Path) -> String {
    text(&file.parent().unwrap_or(file).join(""))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
