//! The settings of the change store.

use super::Key;
use crate::config::Layer::Global;

/// Read by the change store, which all servers share.
pub const CHANGES: &[Key] = &[
    Key::new("undo_days", "How many days changes are kept, staged ones included. Default 7.").within(&[Global]),
    Key::new("undo_bytes", "How much all changes may take; the oldest go first. 0 turns undo off. Default 1 GiB.")
        .within(&[Global]),
    Key::new("undo_change_bytes", "How much one change may take and still be kept. Default 256 MiB.").within(&[Global]),
    Key::new("staged_bytes", "No command is staged while staged changes hold more than this. Default 10 GiB.")
        .within(&[Global]),
];
