//! Takes the user through a sign-in: the browser comes back to a loopback port, or its address is pasted.
//!
//! Invariant: a request that is not this attempt's redirect changes nothing, and no page repeats what was sent.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, mem};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use url::{Host, Url};

use super::attempt::{Attempt, Redirect};
use super::{Client, Tokens, origin, protected_url};
use crate::error::{Error, Result};
use crate::net::http::{Connection, StatusCode};
use crate::net::stream::Stream;
use crate::sys::threads;

const WAIT_MINUTES: u64 = 10;

/// Browsers open connections that they never use.
const MAX_SILENT_CONNECTIONS: usize = 16;

const MAX_PASTED_BYTES: usize = 64 * 1024;

/// The place to which the browser is sent after a sign-in.
pub struct Receiver {
    redirect_uri: String,
    listener: Option<TcpListener>,
}

impl Receiver {
    /// Listens at `redirect_uri` if it is HTTP on loopback and its port is free. Without a port, any free one is used.
    pub fn at(redirect_uri: &str) -> Self {
        let mut receiver = Self { redirect_uri: redirect_uri.into(), listener: None };
        let Some(mut url) = protected_url(redirect_uri).ok().filter(|url| url.scheme() == "http") else {
            return receiver;
        };
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let port = url.port().unwrap_or(0);
        receiver.listener = TcpListener::bind((address, port)).ok().filter(|it| it.set_nonblocking(true).is_ok());
        if let (0, Some(Ok(bound))) = (port, receiver.listener.as_ref().map(TcpListener::local_addr)) {
            url.set_port(Some(bound.port())).ok();
            receiver.redirect_uri = url.into();
        }
        receiver
    }

    /// The URI with the port in use.
    pub fn redirect_uri(&self) -> &str {
        &self.redirect_uri
    }

    fn wait_for_code(&self, attempt: &Attempt) -> Result<String> {
        let end = Instant::now() + Duration::from_secs(60 * WAIT_MINUTES);
        let (stdin, mut silent) = (io::stdin(), VecDeque::<TcpStream>::new());
        let mut paste = Paste::default();
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let sockets = silent.iter().map(AsFd::as_fd).chain(self.listener.iter().map(AsFd::as_fd));
            let watched = sockets.chain((!paste.has_ended).then(|| stdin.as_fd()));
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut watched, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)).ok();
            let Some(ready) = watched.iter().position(|fd| fd.any().unwrap_or(true)) else { continue };
            let redirect = match (silent.remove(ready), &self.listener) {
                (Some(socket), _) => self.answer(socket, attempt),
                (None, Some(listener)) if ready == silent.len() => {
                    silent.truncate(MAX_SILENT_CONNECTIONS - 1);
                    listener.accept().map(|(socket, _)| silent.push_front(socket)).ok();
                    None
                }
                (None, _) => paste.read(attempt, self.listener.is_some()),
            };
            match redirect {
                Some(Redirect::Code(code)) => return Ok(code),
                Some(Redirect::Refused(why)) => return Err(why),
                Some(Redirect::Foreign(_)) | None => {}
            }
        }
        bail!("the browser did not come back within {WAIT_MINUTES} minutes; sign in again")
    }

    fn answer(&self, socket: TcpStream, attempt: &Attempt) -> Option<Redirect> {
        let mut connection = Connection::new(Arc::new(Stream::new(socket).ok()?));
        let request = connection.read_head().ok()?;
        let here = origin(&protected_url(&self.redirect_uri).ok()?);
        let redirect = attempt.judge(&format!("{here}{}?{}", request.path(), request.query()));
        let (status, page) = match redirect {
            Redirect::Code(_) => (StatusCode::OK, "Approved. You can close this page and go back to the terminal.\n"),
            Redirect::Refused(_) => (StatusCode::OK, "The sign-in failed. The terminal says why.\n"),
            Redirect::Foreign(_) => (StatusCode::BAD_REQUEST, "This is not the sign-in that is being waited for.\n"),
        };
        let mut responder = connection.responder(Some(&request));
        responder.then_close().send(status, "text/plain", page.as_bytes()).ok();
        Some(redirect)
    }
}

/// What has come on standard input.
#[derive(Default)]
struct Paste {
    line: Vec<u8>,
    mistake: Option<Error>,
    has_ended: bool,
}

impl Paste {
    /// Takes one byte, so that whatever follows the line is left for the next question.
    fn read(&mut self, attempt: &Attempt, is_listening: bool) -> Option<Redirect> {
        let mut byte = [b'\n'];
        self.has_ended = nix::unistd::read(io::stdin(), &mut byte) != Ok(1);
        if byte[0] != b'\n' {
            self.line.push(byte[0]);
            let too_long = || Redirect::Refused(error!("the pasted line is longer than {MAX_PASTED_BYTES} bytes"));
            return (self.line.len() > MAX_PASTED_BYTES).then(too_long);
        }
        let line = mem::take(&mut self.line);
        if !line.trim_ascii().is_empty() {
            match attempt.judge(&String::from_utf8_lossy(&line)) {
                Redirect::Foreign(why) => remark!("Try again: {}", self.mistake.insert(why)),
                settled => return Some(settled),
            }
        }
        let unanswered = || (!is_listening).then(|| error!("the input ended before the redirect's URL was pasted"));
        self.has_ended.then(|| self.mistake.take().or_else(unanswered))?.map(Redirect::Refused)
    }
}

/// Sends the user to the authorization server, waits for the redirect, and trades its code for tokens.
pub fn sign_in(client: &Client, receiver: Receiver, open_browser: bool) -> Result<Tokens> {
    client.check()?;
    let attempt = Attempt::new(client, &receiver.redirect_uri);
    let url = attempt.url()?;
    remark!("Open this URL in a browser and approve the request:\n\n{url}\n");
    match receiver.listener {
        Some(_) => remark!("Waiting. If the browser ends at an error page, paste that page's whole URL here."),
        None => remark!("The browser may end at an error page. Paste that page's whole URL here."),
    }
    if open_browser {
        browse(&url);
    }
    attempt.exchange(&receiver.wait_for_code(&attempt)?)
}

/// A browser that does not start is no failure: the URL is on the screen.
fn browse(url: &Url) {
    let variable = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let has_screen = variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).is_some();
    let Some(browsers) = variable("BROWSER").or_else(|| has_screen.then(|| "xdg-open".into())) else { return };
    let start = |browser: &str| {
        let mut words = browser.split_whitespace().filter(|word| *word != "%s");
        let mut command = Command::new(words.next()?);
        command.args(words).arg(url.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().ok()
    };
    if let Some(mut child) = browsers.split(':').find_map(start) {
        threads::spawn("browser", move || child.wait()).ok();
    }
}
