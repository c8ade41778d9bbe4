//! Reads the `Bearer` challenge in `WWW-Authenticate` headers (RFC 9110, section 11.6.1).

use ureq::http::{HeaderMap, header};

/// What a server says about the token that it wants.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Challenge {
    /// Where its metadata is.
    pub resource_metadata: Option<String>,
    /// The scopes that the request needs.
    pub scope: Option<String>,
    /// Such as `insufficient_scope`.
    pub error: Option<String>,
}

impl Challenge {
    /// The challenge among these headers. It is empty if there is none.
    pub fn of(headers: &HeaderMap) -> Self {
        let (mut challenge, mut is_bearer) = (Self::default(), false);
        let values = headers.get_all(header::WWW_AUTHENTICATE).into_iter().filter_map(|value| value.to_str().ok());
        for item in values.flat_map(unquoted_items) {
            let (words, value) = item.split_once('=').map_or((&*item, None), |(words, value)| (words, Some(value)));
            let mut words = words.split_whitespace();
            let name = value.and_then(|_| words.next_back()).unwrap_or_default();
            if let Some(scheme) = words.next() {
                is_bearer = scheme.eq_ignore_ascii_case("bearer");
            }
            let field = match name.to_ascii_lowercase().as_str() {
                "resource_metadata" if is_bearer => &mut challenge.resource_metadata,
                "scope" if is_bearer => &mut challenge.scope,
                "error" if is_bearer => &mut challenge.error,
                _ => continue,
            };
            *field = value.map(str::trim).filter(|value| !value.is_empty()).map(Into::into);
        }
        challenge
    }
}

/// Splits at the commas outside quotes, and removes the quoting.
fn unquoted_items(list: &str) -> Vec<String> {
    let (mut items, mut item, mut in_quotes) = (Vec::new(), String::new(), false);
    let mut chars = list.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => in_quotes = !in_quotes,
            '\\' if in_quotes => item.extend(chars.next()),
            ',' if !in_quotes => items.push(std::mem::take(&mut item)),
            c => item.push(c),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_scheme_counts_and_quotes_protect_commas() {
        let mut headers = HeaderMap::new();
        for value in [
            r#"Basic scope="no", bearer realm="a, scope=\"no\"", Scope = "a b",error=invalid_token"#,
            r#"Bearer resource_metadata="https://a.test/m?x=1,2", Negotiate, scope=no"#,
        ] {
            headers.append(header::WWW_AUTHENTICATE, value.parse().unwrap());
        }
        let expected = Challenge {
            resource_metadata: Some("https://a.test/m?x=1,2".into()),
            scope: Some("a b".into()),
            error: Some("invalid_token".into()),
        };
        assert_eq!(Challenge::of(&headers), expected);
    }
}
