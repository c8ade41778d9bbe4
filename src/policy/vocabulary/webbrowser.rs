//! What the rules of mcp-webbrowser may name.

use super::{OPEN, Vocabulary, literal};
use crate::error::Result;

/// The words of mcp-webbrowser. `subject` is the tab and the code in one, as some rule files have them.
pub const WEBBROWSER: Vocabulary = Vocabulary {
    actions: &[
        ("read", "See the titles and addresses of allowed tabs, or read a page"),
        ("interact", "Click links and buttons, and fill in forms, as you"),
        ("exec", "Run JavaScript in a page, as you"),
    ],
    dimensions: &["tab", "origin", "code", "subject"],
    normal_form,
    ..OPEN
};

/// The values of each dimension start in a way of their own.
fn normal_form(value: &str) -> Result<String> {
    if ["\"", "execute:", "add-element:", "operation:", "file:"].iter().any(|start| value.starts_with(start)) {
        return Ok(value.into());
    }
    if !value.contains("://") {
        bail!(
            "write an origin such as https://HOST, a tab's target in double quotes, execute:\"CODE\", \
             or a pattern that starts with ^"
        );
    }
    match literal::url(value)?.strip_suffix('/') {
        Some(origin) if origin.matches('/').count() == 2 => Ok(origin.into()),
        _ => bail!("an origin has no path or query; write only SCHEME://HOST[:PORT]"),
    }
}
