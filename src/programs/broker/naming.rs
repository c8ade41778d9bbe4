//! The names under which a child's tools and prompts are listed.
//!
//! Invariant: a name depends on the prefix and on the names beside it, never on the order of starting.

use sha2::{Digest, Sha256};

use crate::text::hex;

/// The longest name that every client takes.
const MAX_PORTABLE: usize = 64;
/// How much of a name stays before the hash that tells it from its look-alikes.
const KEPT: usize = MAX_PORTABLE - 9;

/// Parts of the names of clients that refuse a dot in a tool's name, or some valid schemas.
const STRICT_CLIENTS: [&str; 10] = [
    "claude",
    "anthropic",
    "local-agent-mode",
    "codex",
    "openai",
    "chatgpt",
    "gemini",
    "cursor",
    "visual studio code",
    "vscode",
];

pub fn is_strict_client(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    STRICT_CLIENTS.iter().any(|known| name.contains(known))
}

pub fn dotted(prefix: &str, name: &str) -> String {
    [prefix, ".", name].concat()
}

/// `PREFIX_NAME` in the characters that every client takes. Nothing if that is too long.
pub fn portable(prefix: &str, name: &str) -> Option<String> {
    Some(spell(prefix, name)).filter(|spelt| spelt.len() <= MAX_PORTABLE)
}

/// A portable name that no other tool has.
pub fn unique(prefix: &str, name: &str) -> String {
    let spelt = spell(prefix, name);
    format!("{}_{}", &spelt[..spelt.len().min(KEPT)], hex(&Sha256::digest(dotted(prefix, name))[..4]))
}

fn spell(prefix: &str, name: &str) -> String {
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    prefix.chars().chain(['_']).chain(safe).collect()
}

/// Whether `typed` is `prefix`, perhaps with `_` for `-`, as clients that rewrite names have it.
pub fn is_loosely(typed: &str, prefix: &str) -> bool {
    typed.len() == prefix.len() && typed.bytes().zip(prefix.bytes()).all(|(a, b)| a == b || (a, b) == (b'_', b'-'))
}

/// `called` with the proper spelling of `prefix`, if it can be a name without a dot of that child.
pub fn below(prefix: &str, called: &str) -> Option<String> {
    let start = &prefix[..prefix.len().min(KEPT)];
    let (typed, rest) = called.split_at_checked(start.len())?;
    (is_loosely(typed, start) && rest.starts_with('_')).then(|| [start, rest].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_portable_form_that_leads_back_to_its_child() {
        let checked =
            proptest::test_runner::TestRunner::deterministic().run(&("[a-c_-]{1,64}", ".{0,90}"), |(prefix, name)| {
                let listed = unique(&prefix, &name);
                assert!(crate::server::reverse::is_alias(&listed), "{listed}");
                assert_eq!(below(&prefix, &listed), Some(listed.clone()));
                assert_ne!(listed, unique(&prefix, &format!("{name}x")));
                Ok(())
            });
        checked.unwrap();
    }
}
