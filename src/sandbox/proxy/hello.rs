//! Reads the server's name from the start of a TLS connection (RFC 8446 4.1.2, RFC 6066 3).
//!
//! Invariant: what starts like TLS and cannot be read is an error, and is never taken for a greeting without a name.

use std::io::{self, BufRead};

const HANDSHAKE_RECORD: u8 = 22;
const SERVER_NAME_EXTENSION: [u8; 2] = [0, 0];
const LONGEST_GREETING: usize = 64 << 10;

/// The start of a tunnel. It is empty if that is not TLS.
#[derive(Debug, Default)]
pub struct Greeting {
    /// All that was read.
    pub bytes: Vec<u8>,
    pub server_names: Vec<String>,
}

/// Reads the client's greeting, which may span several records.
pub fn read(from: &mut dyn BufRead) -> io::Result<Greeting> {
    if from.fill_buf()?.first() != Some(&HANDSHAKE_RECORD) {
        return Ok(Greeting::default());
    }
    let (mut bytes, mut message) = (Vec::new(), Vec::new());
    while bytes.len() < LONGEST_GREETING {
        let mut header = [0; 5];
        from.read_exact(&mut header)?;
        let mut content = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
        from.read_exact(&mut content)?;
        bytes.extend(header.iter().chain(&content));
        message.extend(content);
        if let Some(hello) = field(&mut message.get(1..).unwrap_or_default(), 3) {
            let server_names = server_names(hello).ok_or(io::ErrorKind::InvalidData)?;
            return Ok(Greeting { bytes, server_names });
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

fn server_names(mut hello: &[u8]) -> Option<Vec<String>> {
    const VERSION_AND_RANDOM: usize = 34;
    take(&mut hello, VERSION_AND_RANDOM)?;
    // The session, the ciphers and the ways to compress.
    [1, 2, 1].into_iter().try_for_each(|width| field(&mut hello, width).map(drop))?;
    let (mut extensions, mut names) = (if hello.is_empty() { hello } else { field(&mut hello, 2)? }, Vec::new());
    while !extensions.is_empty() {
        let (kind, mut content) = (take(&mut extensions, 2)?, field(&mut extensions, 2)?);
        let mut list = if kind == SERVER_NAME_EXTENSION { field(&mut content, 2)? } else { &[] };
        while take(&mut list, 1).is_some() {
            names.push(String::from_utf8_lossy(field(&mut list, 2)?).into_owned());
        }
    }
    Some(names)
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let (taken, rest) = bytes.split_at_checked(count)?;
    *bytes = rest;
    Some(taken)
}

/// Takes a field that starts with its length, in `width` bytes.
fn field<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = take(bytes, width)?.iter().fold(0, |length, byte| (length << 8) | usize::from(*byte));
    take(bytes, length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_however_the_greeting_is_split() {
        let extensions = b"\x00\x15\x00\x2b\x00\x02\x03\x04\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test";
        let hello = [&[3; 34][..], b"\x00\x00\x02\x13\x01\x01\x00", extensions].concat();
        let message = [&[1, 0, 0, hello.len() as u8][..], &hello].concat();
        for size in 1..=message.len() {
            let record = |part: &[u8]| [&[HANDSHAKE_RECORD, 3, 1, 0, part.len() as u8][..], part].concat();
            let wire: Vec<_> = message.chunks(size).flat_map(record).collect();
            let greeting = read(&mut &wire[..]).unwrap();
            assert_eq!((greeting.server_names, &greeting.bytes), (vec!["a.test".into()], &wire));
            assert!(read(&mut &wire[..wire.len() - 1]).is_err());
        }
        assert!(read(&mut &b"SSH-2.0"[..]).unwrap().bytes.is_empty());
    }
}
