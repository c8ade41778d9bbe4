//! Turns text into the words that the index holds, and a query into FTS5 expressions.
//!
//! Invariant: an expression has only letters and digits inside its quotes, so no query is syntax.
//! A change to [`words`] needs a new version of the index, which deletes by the words that it once added.

/// A query is cut to this many different words.
const MOST_QUERY_WORDS: usize = 64;
/// Anything longer is a hash or encoded data.
const LONGEST_WORD: usize = 100;
/// They count in a query only if it has nothing else.
const FILLERS: [&str; 36] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "does", "for", "from", "how", "i", "in", "is", "it",
    "of", "on", "or", "our", "that", "the", "this", "to", "was", "we", "what", "when", "where", "which", "who", "why",
    "will", "with",
];

/// The parts of each identifier, then the whole without its underscores, so that all spellings of a name meet.
pub fn words(text: &str) -> String {
    let mut words = String::with_capacity(text.len() * 3 / 2);
    let mut parts = Vec::new();
    for identifier in identifiers(text) {
        split(identifier, &mut parts);
        parts.iter().filter(|part| part.len() <= LONGEST_WORD).for_each(|part| words.extend([part, " "]));
        if has_whole(identifier, &parts) {
            words.extend(parts.iter().copied().chain([" "]));
        }
    }
    words
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let is_inside = |c: char| c.is_alphanumeric() || c == '_' || matches!(c, '\u{300}'..='\u{36F}');
    text.split(move |c| !is_inside(c)).filter(|identifier| !identifier.is_empty())
}

fn has_whole(identifier: &str, parts: &[&str]) -> bool {
    parts.len() > 1 && identifier.len() <= LONGEST_WORD && !identifier.contains(is_unspaced)
}

/// Of a script that puts no spaces between words: Thai, Kana, Han and Hangul. Each character is a part.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{E00}'..='\u{E7F}' | '\u{3040}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7AF}' | '\u{20000}'..='\u{323AF}')
}

/// `parseHTTPRequest2` and `parse_http_request_2` both have four parts.
fn split<'a>(identifier: &'a str, parts: &mut Vec<&'a str>) {
    parts.clear();
    for piece in identifier.split('_').filter(|piece| !piece.is_empty()) {
        let (mut start, mut last) = (0, None::<char>);
        for (at, c) in piece.char_indices() {
            // The last capital of `HTTPRequest` starts a word; that of `URLs` does not.
            let starts_word = || {
                let rest = &piece[at + c.len_utf8()..];
                rest.starts_with(char::is_lowercase) && rest != "s"
            };
            let is_boundary = last.is_some_and(|last| {
                (c.is_uppercase() && (!last.is_uppercase() || starts_word()))
                    || c.is_ascii_digit() != last.is_ascii_digit()
                    || is_unspaced(c)
                    || is_unspaced(last)
            });
            if is_boundary {
                parts.push(&piece[start..at]);
                start = at;
            }
            last = Some(c);
        }
        parts.push(&piece[start..]);
    }
}

/// What a query asks for.
pub struct Query {
    /// An expression for each word. An identifier matches as a whole, or by its parts in their order.
    pub words: Vec<String>,
    /// For when those find nothing: any word that starts like a part.
    pub loosely: String,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let is_filler = |word: &&str| FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(word));
        let keeps_fillers = identifiers(text).all(|word| is_filler(&word));
        let (mut words, mut starts, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        for identifier in identifiers(text).filter(|word| keeps_fillers || !is_filler(word)) {
            split(identifier, &mut parts);
            parts.truncate(MOST_QUERY_WORDS);
            let phrase = |parts: &[&str]| format!("\"{}\"", parts.join(" "));
            let word = match parts.len() {
                0 => continue,
                _ if has_whole(identifier, &parts) => format!("(\"{}\" OR {})", parts.concat(), phrase(&parts)),
                3.. if identifier.contains(is_unspaced) => any(&parts.windows(2).map(phrase).collect::<Vec<_>>()),
                _ => phrase(&parts),
            };
            if !words.contains(&word) {
                words.push(word);
                starts.extend(parts.iter().filter(|part| part.len() >= 3).map(|part| format!("\"{part}\"*")));
            }
            if words.len() == MOST_QUERY_WORDS {
                break;
            }
        }
        starts.truncate(MOST_QUERY_WORDS);
        Self { words, loosely: any(&starts) }
    }
}

/// An expression that matches where any of these does. It is empty if there are none.
pub fn any(expressions: &[String]) -> String {
    if expressions.is_empty() { String::new() } else { format!("({})", expressions.join(" OR ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_yield_their_parts_and_then_the_whole() {
        for (text, expected) in [
            ("parseHTTPRequest2()", "parse HTTP Request 2 parseHTTPRequest2 "),
            ("__max_size.len", "max size maxsize len "),
            ("URLs, Größe", "URLs Größe "),
            ("検索a", "検 索 a "),
            ("_ __", ""),
        ] {
            assert_eq!(words(text), expected);
        }
    }

    #[test]
    fn a_query_has_no_syntax_of_its_own() {
        let query = Query::new(r#"the body:"x* NEAR(getUser) -x"#);
        assert_eq!(query.words, [r#""body""#, r#""x""#, r#""NEAR""#, r#"("getUser" OR "get User")"#]);
        assert_eq!(Query::new("to be").words.len(), 2);
    }
}
