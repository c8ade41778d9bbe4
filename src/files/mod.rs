//! File operations, and the warm worker that runs them inside the sandbox.
//!
//! Invariant: the server only describes an [`Operation`] and hands it to [`Workers`] with a permit.
//! Every file is opened in the worker, which checks where it really lies.

mod change;
mod diff;
mod grep;
mod journal;
mod listing;
mod location;
mod log;
mod look_alike;
mod path_op;
mod place;
mod read;
mod read_lines;
mod restore;
#[cfg(feature = "context")]
pub mod scan;
mod scope;
mod stat;
mod store;
mod tree;
mod walk;
mod worker;

pub use change::{Change, Fingerprint, How, Preview};
pub use diff::{Cursor, Page};
pub use grep::{Grep, Syntax};
pub use listing::{Find, List};
pub use location::Location;
pub use log::{Intent, Purpose};
pub use path_op::{PathOp, Step};
pub use read::{Encoding, Read};
pub use read_lines::{LineRange, ReadLines};
pub use stat::Stat;
pub use store::{Found, Listed, Origin, Owner, Shelf, Stage, State, Store, Verb};
pub use walk::Paging;
pub use worker::{Caller, PREVIEW_BYTES, Workers, serve};

use crate::error::Result;
use crate::protocol::Output;
use nix::sys::stat::Mode;
use scope::Scope;
use serde::{Deserialize, Serialize};

/// No tool puts content of its caller's into a file with these: it would run with the owner's rights.
const SET_ID_BITS: Mode = Mode::S_ISUID.union(Mode::S_ISGID);

/// What a worker can be asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    Stat(Stat),
    List(List),
    Find(Find),
    Grep(Grep),
    Read(Read),
    ReadLines(ReadLines),
    /// Works out a change without making it, and whether it fits into this many bytes of the log.
    Preview(Change, u64),
    Change(Change),
    Path(PathOp),
    #[cfg(feature = "context")]
    Scan(scan::Scan),
    /// Says why it could not be kept in this many bytes of the log, or nothing.
    Weigh(PathOp, u64),
    Undo(restore::Undo),
    Survey(restore::Survey),
    StagedDiff(restore::StagedDiff),
    Apply(restore::Apply),
    /// Completes or takes back the record that another worker left unfinished.
    Recover,
}

impl Operation {
    fn run(&self, scope: &Scope, recorder: &mut log::Recorder) -> Result<Output> {
        match self {
            Self::Stat(stat) => stat.run(scope),
            Self::List(list) => list.run(scope),
            Self::Find(find) => find.run(scope),
            Self::Grep(grep) => grep.run(scope),
            Self::Read(read) => read.run(scope),
            Self::ReadLines(read) => read.run(scope),
            #[cfg(feature = "context")]
            Self::Scan(scan) => scan.run(scope),
            Self::Preview(change, limit) => change.preview(scope, *limit).map(|preview| Output::object(&preview)),
            Self::Change(change) => change.commit(scope, recorder),
            Self::Path(path_op) => path_op.run(scope, recorder),
            Self::Weigh(path_op, limit) => Ok(Output::Text(path_op.obstacle(scope, *limit).into_iter().collect())),
            Self::Undo(undo) => undo.run(scope, recorder),
            Self::Survey(survey) => survey.run(scope),
            Self::StagedDiff(diff) => diff.run(scope),
            Self::Apply(apply) => apply.run(scope, recorder),
            Self::Recover => journal::recover(scope, recorder),
        }
    }
}
