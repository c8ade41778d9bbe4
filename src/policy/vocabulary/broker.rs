//! What the rules of mcp-multibroker may name.

use super::{OPEN, Vocabulary};

/// The words of mcp-multibroker.
pub const BROKER: Vocabulary = Vocabulary {
    actions: &[
        ("call", "Call a tool of a child that is not guarded"),
        ("read_only", "Call a guarded tool that changes nothing"),
        ("local_mutation", "Call a guarded tool that changes something on this machine"),
        ("remote_mutation", "Call a guarded tool that changes something elsewhere"),
        ("destructive", "Call a guarded tool that deletes or overwrites"),
        ("start", "Start a child that was added to the --children file, or changed there"),
    ],
    dimensions: &["child", "tool", "subject"],
    ..OPEN
};
