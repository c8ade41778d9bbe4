//! Reads a server's responses into plain trees, so that every extension parses alike.
//!
//! Invariant: the responses to one command take bounded memory and nest to a bounded depth.

use std::borrow::Cow;
use std::io::{self, BufRead, ErrorKind, Read};
use std::mem;

use crate::text::escape;

/// The memory that the responses to one command may take.
const MAX_REPLY_BYTES: usize = 64 << 20;

/// What an item takes beside its content.
const ITEM_BYTES: usize = 64;

/// Dovecot describes MIME parts to a depth of 100.
const MAX_DEPTH: usize = 250;

/// One value in a response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    /// A word, a number or `NIL`.
    Atom(String),
    /// A quoted string or a literal.
    Bytes(Vec<u8>),
    /// What stands in parentheses.
    List(Vec<Item>),
}

impl Item {
    /// Whether it is this word, in any case.
    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Atom(atom) if atom.eq_ignore_ascii_case(word))
    }

    /// The content of a string or a word. `NIL` is a word here, as it is in a mailbox name.
    pub fn spelling(&self) -> &[u8] {
        match self {
            Self::Atom(atom) => atom.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::List(_) => &[],
        }
    }

    /// The content, unless it is `NIL` or a list.
    pub fn bytes(&self) -> Option<&[u8]> {
        (!self.is("NIL") && !matches!(self, Self::List(_))).then(|| self.spelling())
    }

    /// The same as text.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }

    /// Its value as a number.
    pub fn number<N: std::str::FromStr>(&self) -> Option<N> {
        self.text()?.parse().ok()
    }

    /// The members of a list. Anything else has none.
    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }
}

/// `OK`, `NO`, `BAD`, `BYE` or `PREAUTH`, and what follows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    /// In upper case.
    pub word: String,
    /// The rest of the line, which may start with a code in brackets.
    pub text: String,
}

impl Status {
    /// What follows the name of the code, if it is this one.
    pub fn code(&self, name: &str) -> Option<&str> {
        let (code, _) = self.text.strip_prefix('[')?.split_once(']')?;
        let (word, rest) = code.split_once(' ').unwrap_or((code, ""));
        word.eq_ignore_ascii_case(name).then_some(rest)
    }

    /// The server's words, safe to show.
    pub fn quote(&self) -> String {
        escape::shortened(&self.text, 400)
    }
}

/// One response.
#[derive(Debug, PartialEq, Eq)]
pub enum Response {
    /// The server asks for more, with any text.
    Continue(String),
    /// A status and its tag, which is `*` unless it ends a command.
    Status(String, Status),
    /// Anything else after `*`.
    Data(Vec<Item>),
}

/// Reads the responses to one command.
pub struct Reader<'a, R> {
    input: &'a mut R,
    room: usize,
}

impl<'a, R: BufRead> Reader<'a, R> {
    /// Starts with all of the memory that a reply may take.
    pub fn new(input: &'a mut R) -> Self {
        Self { input, room: MAX_REPLY_BYTES }
    }

    /// The next response. After an error the input is of no further use.
    pub fn response(&mut self) -> io::Result<Response> {
        let mut line = Vec::new();
        while line.is_empty() {
            line = self.line()?;
        }
        if let Some(text) = line.strip_prefix(b"+") {
            return Ok(Response::Continue(String::from_utf8_lossy(text).trim().into()));
        }
        let mut words = line.splitn(3, |&byte| byte == b' ');
        let [tag, word, text] = [(); 3].map(|()| words.next().unwrap_or_default());
        let text_of = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if ["OK", "NO", "BAD", "BYE", "PREAUTH"].iter().any(|status| word.eq_ignore_ascii_case(status.as_bytes())) {
            let status = Status { word: text_of(word).to_ascii_uppercase(), text: text_of(text) };
            return Ok(Response::Status(text_of(tag), status));
        }
        if tag != b"*" {
            return Err(invalid(format!("\"{}\" is not IMAP", escape::shortened(&text_of(&line), 60))));
        }
        line.remove(0);
        self.items(line).map(Response::Data)
    }

    fn charge(&mut self, bytes: usize) -> io::Result<()> {
        let too_large = || invalid(format!("the reply is larger than {} MiB", MAX_REPLY_BYTES >> 20));
        self.room = self.room.checked_sub(bytes.saturating_add(ITEM_BYTES)).ok_or_else(too_large)?;
        Ok(())
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input.take(self.room as u64).read_until(b'\n', &mut line)?;
        self.charge(line.len())?;
        if line.pop() != Some(b'\n') {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        line.truncate(line.trim_ascii_end().len());
        Ok(line)
    }

    fn items(&mut self, mut line: Vec<u8>) -> io::Result<Vec<Item>> {
        let (mut outer, mut items, mut at) = (Vec::new(), Vec::new(), 0);
        while let Some(rest) = line.get(at..).filter(|rest| !rest.is_empty()) {
            let (item, used) = match (rest[0], literal_size(rest)) {
                (b' ', _) => (None, 1),
                (b'(', _) if outer.len() == MAX_DEPTH => return Err(invalid("the reply nests too deeply".into())),
                (b'(', _) => {
                    outer.push(mem::take(&mut items));
                    (None, 1)
                }
                (b')', _) => (outer.pop().map(|parent| Item::List(mem::replace(&mut items, parent))), 1),
                (b'"', _) => quoted(rest),
                (_, Some(size)) => {
                    self.charge(size)?;
                    let mut bytes = vec![0; size];
                    self.input.read_exact(&mut bytes)?;
                    (line, at) = (self.line()?, 0);
                    (Some(Item::Bytes(bytes)), 0)
                }
                _ => atom(rest),
            };
            at += used;
            if let Some(item) = item {
                self.charge(0)?;
                items.push(item);
            }
        }
        if outer.is_empty() { Ok(items) } else { Err(invalid("the reply leaves a list open".into())) }
    }
}

fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}

fn literal_size(rest: &[u8]) -> Option<usize> {
    let digits = rest
        .strip_prefix(b"~")
        .unwrap_or(rest)
        .strip_prefix(b"{")?
        .strip_suffix(b"}")
        .filter(|digits| digits.len() < 20)?;
    std::str::from_utf8(digits).ok()?.parse().ok()
}

fn quoted(rest: &[u8]) -> (Option<Item>, usize) {
    let (mut content, mut bytes) = (Vec::new(), rest[1..].iter());
    while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"') {
        content.push(if byte == b'\\' { *bytes.next().unwrap_or(&byte) } else { byte });
    }
    (Some(Item::Bytes(content)), rest.len() - bytes.len())
}

/// A section, as in `BODY[HEADER.FIELDS (TO CC)]`, belongs to its word.
fn atom(rest: &[u8]) -> (Option<Item>, usize) {
    const LONGEST_SECTION: usize = 4096;
    let has_section = rest.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"BODY["));
    let section = has_section.then(|| memchr::memchr(b']', &rest[..rest.len().min(LONGEST_SECTION)]));
    let start = section.flatten().unwrap_or(0);
    let end = memchr::memchr3(b' ', b'(', b')', &rest[start..]).map_or(rest.len(), |length| start + length);
    (Some(Item::Atom(String::from_utf8_lossy(&rest[..end]).into())), end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mut input: &[u8]) -> io::Result<Response> {
        Reader::new(&mut input).response()
    }

    #[test]
    fn atoms_strings_and_literals_are_read_alike() {
        let atom = |text: &str| Item::Atom(text.into());
        let bytes = |text: &str| Item::Bytes(text.into());
        let inner = vec![atom("BODY[HEADER.FIELDS (A B)]<0>"), bytes("a)\r\n"), bytes("q\"\\"), Item::List(vec![])];
        assert_eq!(
            read(b"* 1 FETCH (BODY[HEADER.FIELDS (A B)]<0> {4}\r\na)\r\n \"q\\\"\\\\\"()) [Gmail]/All\r\n").unwrap(),
            Response::Data(vec![atom("1"), atom("FETCH"), Item::List(inner), atom("[Gmail]/All")])
        );
    }

    #[test]
    fn the_text_of_a_status_is_not_parsed() {
        let Ok(Response::Status(tag, status)) = read(b"a1 no [TRYCREATE x y] \"( {5}\r\n") else { panic!() };
        assert_eq!((&*tag, &*status.word, status.code("trycreate")), ("a1", "NO", Some("x y")));
        assert_eq!(read(b"+\r\n").unwrap(), Response::Continue(String::new()));
    }

    #[test]
    fn size_and_depth_are_bounded() {
        let fault = |input: &[u8]| read(input).unwrap_err().to_string();
        assert!(fault(b"* 1 FETCH (BODY[] {99999999999}\r\n").contains("larger than"));
        assert!(fault(format!("* THREAD {}\r\n", "(".repeat(100_000)).as_bytes()).contains("nests too deeply"));
        assert!(fault(b"* LIST (a\r\n").contains("leaves a list open"));
    }
}
