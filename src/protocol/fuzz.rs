//! Mutated streams of messages.

use serde_json::Value;

use super::headers::Subject;
use super::lines::Lines;
use super::{Message, Packet, wire};
use crate::fuzz::{Trickle, fuzz};

const STREAMS: [&str; 3] = [
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"é\",\"arguments\":{\"a\":[1.5]},\
     \"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\"}}}\n",
    "\u{FEFF}{\"jsonrpc\":\"2.0\",\"id\":\"a\\n\",\"result\":{}}\r\n\n{\"jsonrpc\":\"2.0\",\"method\":\"a\"}",
    "[{\"jsonrpc\":\"2.0\",\"id\":-2,\"error\":{\"code\":-1,\"message\":\"m\",\"data\":null}},\
     {\"jsonrpc\":\"2.0\",\"id\":3,\"method\":\"ping\"}]\n",
];

fn packets(mut source: Trickle) -> Vec<Packet> {
    let (mut lines, mut packets) = (Lines::default(), Vec::new());
    while !lines.has_ended() {
        lines.fill(&mut source).unwrap();
        packets.extend(std::iter::from_fn(|| lines.next_packet()));
    }
    packets
}

fn spelt(message: &Message) -> String {
    match message {
        Message::Request(request) => wire::request(&request.id, &request.method, &request.params),
        Message::Notification { method, params } => wire::notification(method, params),
        Message::Response { id, outcome: Ok(result) } => wire::result(&id.clone().unwrap_or(0.into()), result.get()),
        Message::Response { id, outcome: Err(error) } => wire::error(id.as_ref(), error),
    }
}

#[test]
fn a_stream_reads_alike_however_it_is_cut_and_each_message_can_be_passed_on() {
    fuzz(&STREAMS, |stream| {
        let whole = packets(Trickle(stream, usize::MAX));
        assert_eq!(format!("{whole:?}"), format!("{:?}", packets(Trickle(stream, 7))));
        let mut is_valid = true;
        for message in whole.into_iter().flat_map(Packet::into_messages) {
            is_valid &= message.is_ok();
            let line = message.as_ref().map_or_else(|fault| wire::error(fault.id.as_ref(), &fault.error), spelt);
            assert_eq!(line.find(['\n', '\r', '\u{2028}']), Some(line.len() - 1));
            let Packet::One(Ok(again)) = Packet::parse(line.as_bytes()) else { panic!("{line} is no message") };
            let value = |line: &str| serde_json::from_str::<Value>(line).ok();
            assert_eq!(value(&spelt(&again)), value(&line));
            if let Message::Request(request) = again {
                let (subject, method) = (Subject::of(&request.params), &request.method);
                let headers = subject.headers(method, None);
                assert!(headers.iter().all(|(_, value)| value.bytes().all(|byte| matches!(byte, b' '..=b'~'))));
            }
        }
        is_valid
    });
}
