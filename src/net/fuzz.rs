//! Mutated event streams.

use std::io::BufReader;

use super::events::{Reader, encode};
use crate::fuzz::{Trickle, fuzz};

const LIMIT: usize = 40;

const STREAMS: [&str; 2] = [
    "\u{FEFF}: note\n\nid: 1\nretry: 500\ndata: {\"a\":\ndata:1}\n\nevent: other\ndata: b\n\n",
    "event: message\r\ndata: é\r\n\r\ndata\rdata:  c\r\rid\ndata: cut",
];

/// The messages, the last ID, and whether all was within the limit.
fn read(stream: &[u8], step: usize) -> (Vec<Vec<u8>>, Option<String>, bool) {
    let (mut reader, mut messages) = (Reader::new(BufReader::new(Trickle(stream, step)), LIMIT), Vec::new());
    loop {
        match reader.next_message() {
            Ok(Some(message)) => messages.push(message),
            end => return (messages, reader.last_id, end.is_ok()),
        }
    }
}

#[test]
fn a_stream_reads_alike_however_it_is_cut_and_each_message_can_be_passed_on() {
    fuzz(&STREAMS, |stream| {
        let whole = read(stream, usize::MAX);
        assert_eq!(whole, read(stream, 1));
        for message in whole.0.iter().filter(|message| !message.trim_ascii().is_empty()) {
            assert!(message.len() <= LIMIT);
            assert_eq!(read(&encode(message), 3).0, [message.trim_ascii_end()]);
        }
        whole.2
    });
}
