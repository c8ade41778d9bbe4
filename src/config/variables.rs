//! Variables, as MCP clients write them in their files.

use std::env;

use crate::error::Result;

/// Replaces `${NAME}`, `${env:NAME}` and `${NAME:-DEFAULT}`. Other text in braces stays.
pub fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (inner, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = match is_name {
            true => env::var(name).ok().filter(|it| !it.is_empty() || default.is_none()).or(default.map(Into::into)),
            false => Some(format!("${{{inner}}}")),
        };
        expanded.extend([before, &value.ok_or_else(|| error!("the variable {name} is not set"))?]);
        text = after;
    }
    Ok(expanded + text)
}
