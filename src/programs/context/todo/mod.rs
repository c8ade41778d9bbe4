//! Finds, reads and saves the to-do file of a workdir.
//!
//! Invariant: a file that does not parse is never written, nor one that changed after it was read.

#[cfg(test)]
mod fuzz;
mod item;
mod list;
mod spell;
mod splice;
#[cfg(test)]
mod tests;
mod yaml;

pub use item::{Fields, Item, Priority, as_lines};
pub use list::{List, folded};

use std::path::{Component, Path};
use std::sync::{Arc, Mutex};

use super::folder::Turn;
use super::workspace::{Draft, Workspace};
use crate::config::Settings;
use crate::error::{Context, Result};
use crate::files::Location;
use crate::files::scan::LARGEST_WHOLE;
use crate::policy::Permit;
use crate::sys::lock;

const USUAL_PATHS: [&str; 3] = ["docs/Project/TODO.yaml", "docs/todo.yaml", "TODO.yaml"];

/// Where the file may be.
pub fn paths(settings: &Settings) -> Result<Vec<String>> {
    let Some(setting) = settings.get("todo_path") else { return Ok(USUAL_PATHS.map(String::from).into()) };
    if !Path::new(&setting.value).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(setting.invalid("give a path that starts at the workdir and stays inside it"));
    }
    Ok(vec![setting.value.clone()])
}

/// The list that was last read or made. Each call still reads the file, but parses only a text that differs.
#[derive(Default)]
pub struct Latest(Mutex<Option<Arc<List>>>);

impl Latest {
    fn parse(&self, text: &str) -> Result<Arc<List>> {
        let known = lock(&self.0).clone().filter(|list| list.text() == text);
        known.map_or_else(|| List::parse(text).map(|list| self.keep(list)), Ok)
    }

    fn keep(&self, list: List) -> Arc<List> {
        lock(&self.0).insert(Arc::new(list)).clone()
    }
}

/// The file as it was read.
pub struct File {
    pub path: Location,
    pub list: Arc<List>,
    /// Nothing if there is no file yet.
    text: Option<String>,
}

impl File {
    /// The places that a permit must cover.
    pub fn places(workspace: &Workspace) -> Result<Vec<Location>> {
        workspace.memory.todo_paths.iter().map(|path| workspace.locate(path)).collect()
    }

    pub fn read(workspace: &Workspace, permit: &Permit) -> Result<Self> {
        let mut places = Self::places(workspace)?;
        for path in &places {
            if let Some(text) = workspace.read(permit, path)? {
                let broken = || format!("{} was left as it is, and must be mended first", workspace.show(path));
                let list = workspace.memory.latest_todos.parse(&text).context(broken)?;
                return Ok(Self { path: path.clone(), list, text: Some(text) });
            }
        }
        Ok(Self { path: places.swap_remove(0), list: List::parse("")?.into(), text: None })
    }

    /// The change from this file to `list`.
    pub fn draft(&self, workspace: &Workspace, permit: &Permit, list: &List) -> Result<Draft> {
        let (name, text) = (workspace.show(&self.path), list.text());
        if text.len() > LARGEST_WHOLE {
            bail!("{name} would have more than {LARGEST_WHOLE} bytes; delete to-dos that are done");
        }
        let draft = workspace.draft(permit, &self.path, &text)?;
        // The draft's fingerprint must be of the text that the list came from.
        if workspace.read(permit, &self.path)? != self.text {
            bail!("{name} was changed meanwhile, so nothing was written; try again");
        }
        Ok(draft)
    }
}

/// Changes by our own servers wait for each other, so that none has to fail.
pub fn turn(workspace: &Workspace) -> Result<Turn> {
    workspace.turn(&workspace.folder.shared("todo.lock"), "the to-dos")
}

/// Gets leave for the change that `sent` describes, makes it, and returns the list as it then is.
pub fn change(workspace: &Workspace, sent: &str, change: &dyn Fn(&List) -> Result<List>) -> Result<Arc<List>> {
    let latest = &workspace.memory.latest_todos;
    let draft = |permit: &Permit| {
        let file = File::read(workspace, permit)?;
        let changed = change(&file.list).context(|| format!("{} is unchanged", workspace.show(&file.path)))?;
        file.draft(workspace, permit, &latest.keep(changed))
    };
    let (permit, previewed) = workspace.permit_to_write(&File::places(workspace)?, sent, &draft)?;
    let _turn = turn(workspace)?;
    let Draft { path, text, fingerprint, .. } = previewed.map_or_else(|| draft(&permit), Ok)?;
    workspace.write(&permit, &path, &text, Some(fingerprint))?;
    workspace.call.note(format!("changed {path}"));
    latest.parse(&text)
}
