//! What the rules of mcp-imap may name.

use super::{OPEN, Vocabulary, literal};

/// The words of mcp-imap.
pub const IMAP: Vocabulary = Vocabulary {
    actions: &[
        ("read", "List mailboxes, and search and read messages"),
        ("flags", "Set and clear the flags of messages"),
        ("copy", "Copy messages to another mailbox"),
        ("move", "Move messages to another mailbox"),
        ("append", "Store a new message, such as a draft"),
        ("expunge", "Remove messages for good"),
        ("mailbox", "Create, rename and delete mailboxes, and change subscriptions"),
    ],
    dimensions: &["mailbox", "destination"],
    normal_form: literal::mailbox,
    ..OPEN
};
