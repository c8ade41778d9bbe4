//! Gets leave for a call to an editor, and keeps hidden files out of it.
//!
//! Invariant: work needs a [`Leave`], which holds for one editor process, and for no file that is hidden under
//! any of its names.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::copies::is_copy;
use super::editor::{About, Editor, File, View};
use crate::config::paths::{normalise, resolve};
use crate::error::Result;
use crate::policy::{Dimension, Matcher, Permit, Request, Scope};
use crate::sandbox::Screen;
use crate::text::escape;

/// An approved request to one editor.
pub struct Leave<'a> {
    pub editor: Editor<'a>,
    request: Request,
    screen: Screen<'a>,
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

    /// Gets leave for `action` on one file, with a scope for its directory, and returns where that file is now.
    pub fn allow_file(mut self, action: &str, what: &str, about: About) -> Result<(Leave<'a>, View)> {
        let mut known = if self.is_ours() { Some(self.look(about)?) } else { self.recall(about) };
        for _ in 0..2 {
            let request = self.file_request(action, what, known.as_ref());
            // Nobody is to be asked about a file that no answer would open.
            known.iter().try_for_each(|view| self.refuse_hidden(&self.screen(None)?, &request, view))?;
            let leave = self.authorize(request)?;
            let view = leave.look(about)?;
            if leave.editor.file_request(action, what, Some(&view)).paths == leave.request.paths {
                return Ok((leave, view));
            }
            (self, known) = (leave.editor, Some(view));
        }
        bail!("the file's place changed while leave was asked for, so nothing was done; call again")
    }

    fn file_request(&self, action: &str, what: &str, view: Option<&View>) -> Request {
        let mut request = self.request(action, what);
        let file = view.and_then(|view| view.files.first()).filter(|file| file.name.starts_with('/'));
        let (Some(view), Some(file)) = (view, file) else { return request };
        let spelt = normalise(Path::new(&file.name));
        let real = file.resolved.as_ref().map_or_else(|| resolve(file.name.as_ref()), |path| normalise(path.as_ref()));
        let directory_of = |path: &Path| text(&path.parent().unwrap_or(path).join(""));
        let (directory, cwd) = (directory_of(&real), text(&Path::new(&view.cwd).join("")));
        let mut scopes = vec![
            Scope::new("this directory", Matcher::exactly(&directory)),
            Scope::new("this directory and all below it", Matcher::starting(&directory)),
        ];
        if cwd.starts_with('/') && cwd != directory && directory.starts_with(&cwd) {
            scopes.push(Scope::new(format!("{cwd} and all below it"), Matcher::starting(&cwd)));
        }
        scopes.push(Scope::new("any directory", Matcher::ANY));
        let (name, label) = ("directory".into(), "Directory".into());
        request.dimensions.push(Dimension { name, label, value: directory, scopes });
        request.denied_as.push(("directory".into(), directory_of(&spelt)));
        request.paths = vec![text(&real), text(&spelt)];
        request.paths.dedup();
        request
    }

    fn screen(&self, permit: Option<&Permit>) -> Result<Screen<'a>> {
        self.vim.off_limits.screen(permit.into_iter().flat_map(|it| it.hidden_paths().iter().chain(it.denied_paths())))
    }

    fn is_hidden(&self, screen: &Screen, file: &File, cwd: &str) -> bool {
        // What is hidden below our home is hidden below that of an editor on another machine too.
        let at_home = |path: &Path| {
            let home = self.peer.state.home.as_ref().filter(|home| **home != self.vim.home)?;
            Some(self.vim.home.join(path.strip_prefix(home).ok()?))
        };
        let names = [Some(&file.name), file.resolved.as_ref().filter(|resolved| **resolved != file.name)];
        let paths = names.into_iter().flatten().map(|name| PathBuf::from(name.trim_start_matches("file://")));
        let mut paths = paths.filter(|path| path.is_absolute()).flat_map(|path| [at_home(&path), Some(path)]).flatten();
        let is_hidden = |path: &Path| screen.hides(path, cwd.as_ref()) || is_copy(path, &self.peer.state.copy_endings);
        paths.any(|path| is_hidden(&normalise(&path)) || is_hidden(&resolve(&path)))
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

/// An editor writes through hard links, and so to files that the prompt did not show.
pub fn refuse_hard_links(view: &View) -> Result<()> {
    let files = view.files.iter().filter(|file| file.name.starts_with('/'));
    match files.filter_map(|file| fs::metadata(&file.name).ok()).find(|found| found.is_file() && found.nlink() > 1) {
        Some(found) => bail!(
            "rpc/not_saved: the file is multiply-linked ({} hard links), and saving would change it under every \
             name; ask the user to save it",
            found.nlink()
        ),
        None => Ok(()),
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
