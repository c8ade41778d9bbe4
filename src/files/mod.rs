//! File operations, and the warm worker that runs them inside the sandbox.
//!
//! Invariant: the server only describes an [`Operation`] and hands it to [`Workers`] with a permit.
//! Every file is opened in the worker, which checks where it really lies.

mod change;
mod grep;
mod listing;
mod location;
mod path_op;
mod place;
mod read;
mod read_lines;
#[cfg(feature = "context")]
pub mod scan;
mod scope;
mod stat;
mod store;
mod walk;
mod worker;

pub use change::{Change, Fingerprint, How, Preview};
pub use grep::{Grep, Syntax};
pub use listing::{Find, List};
pub use location::Location;
pub use path_op::{PathOp, Step};
pub use read::{Encoding, Read};
pub use read_lines::{LineRange, ReadLines};
pub use stat::Stat;
pub use store::{Listed, Owner, Stage, State, Verb};
pub use walk::Paging;
pub use worker::{Caller, Workers, serve};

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
    /// Works out a change without making it.
    Preview(Change),
    Change(Change),
    Path(PathOp),
    #[cfg(feature = "context")]
    Scan(scan::Scan),
}

impl Operation {
    fn run(&self, scope: &Scope) -> Result<Output> {
        match self {
            Self::Stat(stat) => stat.run(scope),
            Self::List(list) => list.run(scope),
            Self::Find(find) => find.run(scope),
            Self::Grep(grep) => grep.run(scope),
            Self::Read(read) => read.run(scope),
            Self::ReadLines(read) => read.run(scope),
            Self::Preview(change) => change.preview(scope).map(|preview| Output::object(&preview)),
            Self::Change(change) => change.commit(scope),
            Self::Path(path_op) => path_op.run(scope),
            #[cfg(feature = "context")]
            Self::Scan(scan) => scan.run(scope),
        }
    }
}
