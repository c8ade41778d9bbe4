//! Builds a command from our own words and other people's strings.
//!
//! Invariant: a string is always one argument, whatever it holds.

/// A command without its tag, or a piece of one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command {
    /// Each literal, with the text that leads up to it.
    literals: Vec<(String, Vec<u8>)>,
    tail: String,
}

impl Command {
    /// Starts with `words`, which must be ours or checked.
    pub fn new(words: &str) -> Self {
        Self::default().words(words)
    }

    /// Adds `words`, which must be ours or checked.
    pub fn words(mut self, words: &str) -> Self {
        let starts = self.tail.ends_with('(') || (self.tail.is_empty() && self.literals.is_empty());
        if !starts && !words.starts_with(')') {
            self.tail.push(' ');
        }
        self.tail.push_str(words);
        self
    }

    /// Adds any bytes as one argument.
    pub fn string(self, bytes: impl AsRef<[u8]>) -> Self {
        match std::str::from_utf8(bytes.as_ref()) {
            Ok(text) if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                self.words(&format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
            }
            _ => self.literal(bytes.as_ref()),
        }
    }

    /// Adds bytes that follow their count.
    pub fn literal(self, bytes: &[u8]) -> Self {
        let Self { mut literals, tail } = self.words(&format!("{{{}}}", bytes.len()));
        literals.push((tail, bytes.to_vec()));
        Self { literals, tail: String::new() }
    }

    /// Adds a piece.
    pub fn then(mut self, piece: Self) -> Self {
        let mut joined = false;
        for (lead, bytes) in piece.literals {
            self = if joined { Self { tail: lead, ..self } } else { self.words(&lead) };
            self.literals.push((std::mem::take(&mut self.tail), bytes));
            joined = true;
        }
        if joined { Self { tail: piece.tail, ..self } } else { self.words(&piece.tail) }
    }

    /// Whether it holds nothing but ASCII.
    pub fn is_ascii(&self) -> bool {
        self.literals.iter().all(|(_, bytes)| bytes.is_ascii())
    }

    /// Its name, for messages.
    pub fn verb(&self) -> &str {
        let start = self.literals.first().map_or(&self.tail, |(lead, _)| lead);
        start.split(' ').find(|word| *word != "UID").unwrap_or_default()
    }

    /// What to send. Between two of these, the server must ask for more.
    pub fn turns(&self, tag: &str) -> Vec<Vec<u8>> {
        let mut turns = Vec::new();
        let mut turn = format!("{tag} ").into_bytes();
        for (lead, bytes) in &self.literals {
            turns.push([&turn, lead.as_bytes(), b"\r\n"].concat());
            turn.clone_from(bytes);
        }
        turns.push([&turn, self.tail.as_bytes(), b"\r\n"].concat());
        turns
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
