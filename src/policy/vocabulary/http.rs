//! What the rules of mcp-http may name.

use super::{OPEN, Vocabulary, grant, literal};

/// The words of mcp-http. Its actions are HTTP's methods.
pub const HTTP: Vocabulary = Vocabulary {
    grants: &[grant("private-network", &[], "Reach loopback, private and link-local addresses")],
    dimensions: &["url"],
    upper_case_actions: true,
    normal_form: literal::url,
    ..OPEN
};
