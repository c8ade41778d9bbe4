//! What a list says of one change.

use super::Origin;
use super::segment::Segment;
use crate::files::Location;
use crate::files::log::{Intent, Phase, Purpose, Record, Summary};
use crate::sandbox::Guard;
use crate::text::escape;
use serde::Serialize;

/// Where a change stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It can be applied or discarded.
    Staged,
    /// A command or a worker is still at it.
    Running,
    /// It can be undone.
    Done,
    Undone,
    /// It was made, and cannot be undone.
    NotKept,
    /// A kill cut it short.
    Interrupted,
}

/// A change in a list.
#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    pub id: String,
    /// In Unix milliseconds.
    pub time: u64,
    pub state: State,
    /// The tool, or the staged commands.
    pub what: String,
    pub instance: String,
    pub user: Option<String>,
    pub workdir: String,
    /// The first few, each as a letter and a path.
    pub files: Vec<String>,
    pub file_count: usize,
    pub note: Option<String>,
}

impl State {
    /// The word for it.
    pub fn name(self) -> &'static str {
        ["staged", "running", "done", "undone", "not-kept", "interrupted"][self as usize]
    }
}

impl Listed {
    pub(super) fn new(id: String, state: State, origin: &Origin, intent: &Intent, summary: Summary) -> Self {
        let Summary { files, count: file_count, note } = summary;
        let (what, user, workdir) = (intent.what.clone(), intent.user.clone(), intent.workdir.to_string());
        Self {
            id,
            time: intent.time,
            state,
            what,
            instance: origin.instance.clone(),
            user,
            workdir,
            files,
            file_count,
            note,
        }
    }

    /// The record with this `number` in its segment.
    pub(super) fn of_record(segment: &Segment, number: usize, record: &Record, intent: &Intent) -> Self {
        let summary = record.summary(&segment.file);
        let summary = summary.unwrap_or_else(|error| Summary { note: Some(error.to_string()), ..Summary::default() });
        let state = match record.phase {
            Phase::Open | Phase::Committed => State::Running,
            Phase::Done if summary.note.is_some() || summary.count == 0 => State::NotKept,
            Phase::Done => State::Done,
            Phase::Undone => State::Undone,
            Phase::Interrupted => State::Interrupted,
        };
        let (id, what) = match &intent.purpose {
            Purpose::Apply(id) if matches!(record.phase, Phase::Done | Phase::Undone) => {
                (id.clone(), intent.what.clone())
            }
            Purpose::Apply(id) => (segment.id(number), format!("apply {id}")),
            Purpose::Undo(id) => (segment.id(number), format!("undo {id}")),
            Purpose::Tool => (segment.id(number), intent.what.clone()),
        };
        Self { what, ..Self::new(id, state, &segment.origin, intent, summary) }
    }

    /// Drops the names of the files that `guard` hides. They are still counted.
    pub fn withhold(&mut self, guard: &Guard) {
        let workdir = Location::parse(&self.workdir);
        let hides = |shown: &str| guard.hides(&workdir.join(&*Location::parse(shown.trim_end_matches('/'))));
        self.files.retain(|line| {
            let paths = line.get(2..).unwrap_or_default();
            // An arrow may also be part of a name.
            let mut renames = paths.match_indices(" -> ").map(|(at, arrow)| [&paths[..at], &paths[at + arrow.len()..]]);
            !hides(paths) && !renames.any(|sides| sides.into_iter().any(hides))
        });
    }

    /// The first files on one line.
    pub fn files_in_short(&self) -> String {
        let shown: Vec<_> = self.files.iter().map(|line| escape::shortened(line, 120)).collect();
        match self.file_count - shown.len() {
            0 => shown.join(", "),
            count if shown.is_empty() => format!("{count} not shown"),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }
}
