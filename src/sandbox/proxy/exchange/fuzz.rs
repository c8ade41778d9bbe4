//! Mutated requests and TLS greetings. Nothing is looked up or dialled.

use super::*;
use crate::fuzz::{Trickle, fuzz};

const REQUESTS: [&str; 3] = [
    "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n",
    "POST http://u:p@A.test./b?c HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\n\r\nx",
    "GET http://c.b.test:80/ HTTP/1.0\nhost: [::1]:80\n\n",
];

#[test]
fn a_request_is_refused_or_goes_to_a_granted_host() {
    let granted = ["a.test", "*.b.test:80"].map(|text| Hosts::parse(text).unwrap()).into();
    let (untold, recorded, listener, threads, closed) = Default::default();
    let proxy = Proxy { granted, untold, recorded, listener, threads, closed };
    fuzz(&REQUESTS, |mut input| {
        let Ok(request) = read_request(&mut input) else { return false };
        let Ok(Hosts { host, port }) = destination(&proxy, &request) else { return false };
        assert!(host == "a.test" || (host.ends_with(".b.test") && port == Some(80)), "{host} {port:?}");
        let named = request.uri().host().unwrap().to_ascii_lowercase();
        assert_eq!(named.trim_end_matches('.'), host);
        true
    });
}

#[test]
fn a_greeting_is_refused_or_passed_on_as_it_came() {
    let extensions = b"\x00\x15\x00\x2b\x00\x02\x03\x04\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test";
    let message = [&[1, 0, 0, 64][..], &[3; 34], b"\x00\x00\x02\x13\x01\x01\x00", extensions].concat();
    let record = |part: &[u8]| [&[22, 3, 1, 0, part.len() as u8][..], part].concat();
    let greetings = [100, 30].map(|size| Vec::from_iter(message.chunks(size).flat_map(record)));
    fuzz(&greetings, |input| {
        let mut from = BufReader::new(Trickle(input, 4));
        let Ok(hello::Greeting { mut bytes, server_names }) = hello::read(&mut from) else { return false };
        assert_eq!(bytes.is_empty(), input.first() != Some(&22));
        from.read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, input);
        !server_names.is_empty()
    });
}
