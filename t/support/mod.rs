//! What every topic shares: a private home, real programs, a raw MCP session and deadlines.
//!
//! Invariant: no helper waits without a deadline or touches the real home's configuration.
//! Helpers panic with what they saw, so tests need no error handling.

#[macro_use]
mod skip;
#[macro_use]
mod clients;
#[macro_use]
pub mod ollama;

mod checkout;
pub mod chromium;
mod home;
pub mod machine;
mod manual;
mod places;
mod process;
mod reply;
mod run;
mod schema;
mod session;
mod snapshot;
pub mod sshd;
mod wait;

pub use checkout::{BUILD_LIMIT, commit_checkout, in_checkout};
pub use clients::{Client, Report, Visit, clients_installed, conformance, node};
pub use home::Home;
pub use manual::{Example, anchor};
pub use places::{SYSTEM_PATH, built_program, cache_dir, programs, repository, servers};
pub use process::Process;
pub use reply::{Reply, assert_contains, assert_lacks};
pub use run::{Finished, Run};
pub use schema::{assert_match_schema, has_schemas};
pub use serde_json::{Value, json};
pub use session::{Revision, Session};
pub use skip::{can_stage, installed, is_root, level, path_of, report_skip, report_unchecked};
pub use snapshot::{Entry, Snapshot};
pub use wait::{DEADLINE, wait_for, wait_until};
