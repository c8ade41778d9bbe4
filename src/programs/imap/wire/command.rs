//! Builds a command from our own words and other people's strings.
//!
//! Invariant: a string is always one argument, whatever it holds.

/// What a command may hold beside its literals. RFC 7162, section 4, asks for about 8192 bytes with the tag.
pub(super) const LONGEST_LINE: usize = 8000;

/// A command without its tag, or a piece of one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command(Vec<Word>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Word {
    Own(String),
    /// Printable ASCII, which can be quoted or counted.
    Text(String),
    Literal(Vec<u8>),
}

impl Command {
    /// Starts with `words`, which must be ours or checked.
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
    }

    /// Adds `words`, which must be ours or checked.
    pub fn words(self, words: &str) -> Self {
        self.with(Word::Own(words.into()))
    }

    /// Adds any bytes as one argument.
    pub fn string(self, bytes: impl AsRef<[u8]>) -> Self {
        match std::str::from_utf8(bytes.as_ref()) {
            Ok(text) if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => self.with(Word::Text(text.into())),
            _ => self.literal(bytes.as_ref()),
        }
    }

    /// Adds bytes that follow their count.
    pub fn literal(self, bytes: &[u8]) -> Self {
        self.with(Word::Literal(bytes.into()))
    }

    fn with(mut self, word: Word) -> Self {
        self.0.push(word);
        self
    }

    /// Adds a piece.
    pub fn then(mut self, piece: Self) -> Self {
        self.0.extend(piece.0);
        self
    }

    /// Whether it holds nothing but ASCII.
    pub fn is_ascii(&self) -> bool {
        !self.0.iter().any(|word| matches!(word, Word::Literal(bytes) if !bytes.is_ascii()))
    }

    /// Its name, for messages.
    pub fn verb(&self) -> &str {
        let own = self.0.iter().filter_map(|word| if let Word::Own(words) = word { Some(words) } else { None });
        own.flat_map(|words| words.split(' ')).find(|word| *word != "UID").unwrap_or_default()
    }

    /// What to send. Between two of these, the server must ask for more.
    pub fn turns(&self, tag: &str) -> Vec<Vec<u8>> {
        let (mut turns, mut turn) = (Vec::new(), tag.as_bytes().to_vec());
        let (mut room, mut is_list_start) = (self.room_for_quotes(), false);
        for word in &self.0 {
            if !is_list_start && !matches!(word, Word::Own(words) if words.starts_with(')')) {
                turn.push(b' ');
            }
            is_list_start = matches!(word, Word::Own(words) if words.ends_with('('));
            let literal = match word {
                Word::Own(words) => {
                    turn.extend(words.bytes());
                    continue;
                }
                Word::Text(text) => {
                    let content = text.replace('\\', r"\\").replace('"', "\\\"");
                    if let Some(left) = room.checked_sub(content.len()) {
                        room = left;
                        turn.extend(format!("\"{content}\"").bytes());
                        continue;
                    }
                    text.as_bytes()
                }
                Word::Literal(bytes) => bytes,
            };
            turn.extend(format!("{{{}}}\r\n", literal.len()).bytes());
            turns.push(std::mem::replace(&mut turn, literal.into()));
        }
        turn.extend(b"\r\n");
        turns.push(turn);
        turns
    }

    /// A literal costs a round trip, so strings are quoted for as long as the line allows.
    fn room_for_quotes(&self) -> usize {
        let taken = |word: &Word| if let Word::Own(words) = word { words.len() + 1 } else { " {500}".len() };
        LONGEST_LINE.saturating_sub(self.0.iter().map(taken).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_quoted_or_counted() {
        let piece = Command::new("(").words("FROM").string("é").words("TO").string("x\r\ny").words(")");
        let command = Command::new("UID SEARCH SUBJECT").string(r#"a "b" \"#).then(piece).then(Command::new("SEEN"));
        let turns: Vec<_> = command.turns("t").into_iter().map(|turn| String::from_utf8(turn).unwrap()).collect();
        let first = concat!(r#"t UID SEARCH SUBJECT "a \"b\" \\" (FROM {2}"#, "\r\n");
        assert_eq!(turns, [first, "é TO {4}\r\n", "x\r\ny) SEEN\r\n"]);
        assert_eq!((command.verb(), command.is_ascii()), ("SEARCH", false));
    }
}
