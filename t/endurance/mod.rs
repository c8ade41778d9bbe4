//! All our servers behind one broker: under load and kills, short of disk and descriptors, and dialled with junk.
#![cfg(all(feature = "http", feature = "imap", feature = "browser", feature = "context"))]

/// Skips the test unless a [`rig::Rig`] can be started.
macro_rules! need_rig {
    () => {
        need_level_1!();
        need_programs!("dovecot", "openssl", "vim");
    };
}

mod caller;
mod errands;
#[allow(dead_code, reason = "the unit tests use the rest")]
#[path = "../../src/fuzz.rs"]
mod fuzz;
mod hellos;
mod ledger;
mod rig;
mod scarcity;
mod soak;
mod tab;
mod usage;
