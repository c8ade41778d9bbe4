//! Serves one connection to the proxy: a `CONNECT` tunnel, or one plain request.
//!
//! Invariant: a connection reaches one destination, and nothing is sent there before its names have been checked.

#[cfg(test)]
mod fuzz;

use super::{Blocked, Proxy, Refusal, hello};
use crate::policy::Hosts;
use crate::sys::cancel::HookGuard;
use crate::sys::threads;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use ureq_proto::http::{Method, Request, Version, header};
use ureq_proto::parser::try_parse_request;
use ureq_proto::server::MAX_REQUEST_HEADERS;

const LONGEST_HEAD: u64 = 64 << 10;
const BUFFER_BYTES: usize = 64 << 10;

/// How long a client may pause before its request's head is complete.
const HEAD_LIMIT: Duration = Duration::from_secs(60);

/// These speak of one connection, and are not passed to the next.
const CONNECTION_HEADERS: [&str; 4] = ["connection", "keep-alive", "proxy-connection", "proxy-authorization"];

/// Serves `client` until either side, or the proxy, has closed.
pub fn serve(proxy: &Proxy, client: TcpStream) {
    let (client, _guard) = tie(proxy, client);
    let mut from_client = BufReader::with_capacity(BUFFER_BYTES, &*client);
    let _ = client.set_read_timeout(Some(HEAD_LIMIT));
    let opened = read_request(&mut from_client).and_then(|request| {
        let target = destination(proxy, &request)?;
        Ok((proxy.dial(&target)?, target, request))
    });
    let (server, target, request) = match opened {
        Ok(opened) => opened,
        Err(refusal) => return refuse(proxy, &refusal, &mut from_client),
    };
    let _ = client.set_read_timeout(None);
    let (server, _guard) = tie(proxy, server);
    let is_tunnel = request.method() == Method::CONNECT;
    let download = |from_server: &mut dyn Read| {
        let mut from_server = BufReader::with_capacity(BUFFER_BYTES, from_server);
        match is_tunnel {
            true => (&*client).write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
            false => relay_response_head(&mut from_server, &client)?,
        }
        pump(&mut from_server, &mut &*client).and_then(|()| client.shutdown(Shutdown::Write))
    };
    if !is_tunnel && body_length(&request) == 0 {
        let _ = send_head(&request, &target, &server)
            .and_then(|()| download(&mut Answer { server: &server, client: Some(&client) }))
            .and_then(|()| pump(&mut from_client, &mut io::sink()));
        return;
    }
    let upload = || {
        // A server may answer early and stop reading, and its answer must still get through.
        let _ = match is_tunnel {
            true => send_tunnelled(proxy, &target, &mut from_client, &server),
            false => send_request(&request, &target, &mut from_client, &server),
        };
        let _ = server.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        let uploading = threads::spawn_in(scope, "upload", upload);
        if uploading.and_then(|_| download(&mut &*server)).is_err() {
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        }
    });
}

/// Reads the answer to a request without a body. It needs no second thread to tell the server that the client has left.
struct Answer<'a> {
    server: &'a TcpStream,
    /// Until it has closed.
    client: Option<&'a TcpStream>,
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut client) = self.client {
            let mut watched = [self.server, client].map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN));
            poll(&mut watched, PollTimeout::NONE)?;
            if watched[0].any() != Some(false) {
                break;
            }
            if client.read(buffer)? == 0 {
                self.client = None;
                let _ = self.server.shutdown(Shutdown::Write);
            }
        }
        self.server.read(buffer)
    }
}

/// Makes a socket end with the proxy.
fn tie(proxy: &Proxy, socket: TcpStream) -> (Arc<TcpStream>, HookGuard) {
    let _ = socket.set_nodelay(true);
    let socket = Arc::new(socket);
    let held = Arc::clone(&socket);
    (socket, proxy.closed.on_cancel(move || _ = held.shutdown(Shutdown::Both)))
}

fn malformed(cause: impl Display) -> Refusal {
    Refusal::Failed("400 Bad Request", format!("the sandbox's proxy cannot serve this request: {cause}"))
}

/// The lines of a head, with the empty one that ends it.
fn read_head(from: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let (mut head, mut from) = (Vec::new(), from.take(LONGEST_HEAD));
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if from.read_until(b'\n', &mut head)? == 0 {
            return Err(io::Error::other("its head is incomplete, or above 64 KiB"));
        }
    }
    Ok(head)
}

fn read_request(from: &mut dyn BufRead) -> Result<Request<()>, Refusal> {
    // A client that speaks SOCKS or TLS sends no line, and would be kept waiting.
    if !from.fill_buf().map_err(malformed)?.first().is_some_and(u8::is_ascii_uppercase) {
        return Err(malformed("it is not HTTP"));
    }
    let parsed = try_parse_request::<MAX_REQUEST_HEADERS>(&read_head(from).map_err(malformed)?).map_err(malformed)?;
    parsed.map(|(_, request)| request).ok_or_else(|| malformed("it is not HTTP"))
}

fn one_host(text: &str) -> Result<Hosts, Refusal> {
    let hosts = Hosts::parse(text).map_err(malformed)?;
    if hosts.host.starts_with('*') { Err(malformed("a host's name has no *")) } else { Ok(hosts) }
}

/// Where `request` goes, if it may.
fn destination(proxy: &Proxy, request: &Request<()>) -> Result<Hosts, Refusal> {
    let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
    let authority = uri.authority().filter(|_| uri.scheme_str() == (!is_tunnel).then_some("http"));
    let authority = authority.ok_or_else(|| malformed("send an http:// URL, or CONNECT HOST:PORT"))?;
    let mut target = one_host(authority.as_str().rsplit('@').next().unwrap_or_default())?;
    target.port.get_or_insert(if is_tunnel { 443 } else { 80 });
    if !proxy.allows(&target) {
        return Err(Refusal::Blocked(Blocked { hosts: target, detour: None }));
    }
    for claimed in request.headers().get_all(header::HOST).iter().filter(|_| !is_tunnel) {
        proxy.check_claim(&target, &one_host(claimed.to_str().map_err(malformed)?)?.host)?;
    }
    Ok(target)
}

fn refuse(proxy: &Proxy, refusal: &Refusal, from_client: &mut BufReader<&TcpStream>) {
    let (status, text) = match refusal {
        Refusal::Blocked(blocked) => {
            proxy.remember(blocked);
            ("403 Forbidden", format!("the sandbox lacks the grant {}\n", blocked.hosts.grant()))
        }
        Refusal::Failed(status, cause) => (*status, format!("{cause}\n")),
    };
    let (mut client, length) = (*from_client.get_ref(), text.len());
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    let _ = client.write_all(format!("{head}\r\n\r\n{text}").as_bytes());
    // Closing on unread input would reset the connection, and lose the answer.
    let _ = client.shutdown(Shutdown::Write).and_then(|()| pump(from_client, &mut io::sink()));
}

fn send_tunnelled(proxy: &Proxy, target: &Hosts, from: &mut dyn BufRead, mut server: &TcpStream) -> io::Result<()> {
    let greeting = hello::read(from)?;
    for name in &greeting.server_names {
        if let Err(refusal) = one_host(name).and_then(|claimed| proxy.check_claim(target, &claimed.host)) {
            if let Refusal::Blocked(blocked) = refusal {
                proxy.remember(&blocked);
            }
            return server.shutdown(Shutdown::Both);
        }
    }
    server.write_all(&greeting.bytes)?;
    pump(from, &mut server)
}

fn send_request(
    request: &Request<()>,
    target: &Hosts,
    from: &mut dyn BufRead,
    mut server: &TcpStream,
) -> io::Result<()> {
    send_head(request, target, server)?;
    pump(&mut from.take(body_length(request)), &mut server)?;
    // What follows would be a request that nobody has checked.
    pump(from, &mut io::sink())
}

/// The largest number stands for a length that the head does not give.
fn body_length(request: &Request<()>) -> u64 {
    let headers = request.headers();
    if headers.contains_key(header::UPGRADE) || headers.contains_key(header::TRANSFER_ENCODING) {
        return u64::MAX;
    }
    headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0)
}

fn send_head(request: &Request<()>, target: &Hosts, mut server: &TcpStream) -> io::Result<()> {
    let (uri, headers) = (request.uri(), request.headers());
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let minor = u8::from(request.version() != Version::HTTP_10);
    let mut head = format!("{} {}{query} HTTP/1.{minor}\r\n", request.method(), uri.path()).into_bytes();
    if !headers.contains_key(header::HOST) {
        write!(head, "host: {target}\r\n")?;
    }
    for (name, value) in headers.iter().filter(|(name, _)| !CONNECTION_HEADERS.contains(&name.as_str())) {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    let upgrades = headers.contains_key(header::UPGRADE);
    write!(head, "connection: {}close\r\n\r\n", if upgrades { "upgrade, " } else { "" })?;
    server.write_all(&head)
}

/// Tells the client not to use the connection again, whatever the server says: its next request may be for another host.
fn relay_response_head(from: &mut dyn BufRead, mut client: &TcpStream) -> io::Result<()> {
    loop {
        let head = read_head(from)?;
        match head.split(|byte| *byte == b' ').nth(1).unwrap_or_default() {
            [b'1', b'0', b'1', ..] => return client.write_all(&head),
            [b'1', ..] => client.write_all(&head)?,
            _ => {
                let is_kept = |line: &&[u8]| {
                    let name = line.split(|byte| *byte == b':').next().unwrap_or_default().trim_ascii();
                    !name.is_empty() && !CONNECTION_HEADERS.iter().any(|own| own.as_bytes().eq_ignore_ascii_case(name))
                };
                let mut lines: Vec<_> = head.split_inclusive(|byte| *byte == b'\n').filter(is_kept).collect();
                lines.push(b"Connection: close\r\n\r\n");
                return client.write_all(&lines.concat());
            }
        }
    }
}

fn pump(from: &mut dyn BufRead, to: &mut dyn Write) -> io::Result<()> {
    loop {
        let count = match from.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(bytes) => to.write_all(bytes).map(|()| bytes.len())?,
            Err(error) if error.kind() == ErrorKind::Interrupted => 0,
            Err(error) => return Err(error),
        };
        from.consume(count);
    }
}
