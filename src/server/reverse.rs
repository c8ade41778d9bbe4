//! Serves a broker over a connection that we open.
//!
//! Invariant: a failed TLS handshake never leads to plaintext, and no message shows the token.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{setsockopt, sockopt};
use serde_json::json;

use super::{Server, stdio};
use crate::config::options::{Args, Opt};
use crate::error::{Context, Error, Result};
use crate::net::address::HostPort;
use crate::net::stream::Stream;
use crate::sys::signals;
use crate::text::escape;

/// The options of a server that can connect to a broker.
pub const OPTIONS: &[Opt] =
    &[Opt::value("connect", "URL", "Connect to the broker at http[s]://HOST[:PORT]/TOKEN/ALIAS, and serve it.")];

/// The first word of the hello line.
pub const PROTOCOL: &str = "mcp-connect";

const MAX_ATTEMPTS: usize = 60;
const PAUSE: Duration = Duration::from_secs(1);
/// How long each step of opening a connection may take.
const OPENING_LIMIT: Duration = Duration::from_secs(15);

/// Whether a server can go by this name in a broker.
pub fn is_alias(word: &str) -> bool {
    (1..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Makes a connection fail within two minutes if its other end has vanished.
pub fn keep_alive(socket: &impl AsFd) -> io::Result<()> {
    setsockopt(socket, sockopt::KeepAlive, &true)?;
    setsockopt(socket, sockopt::TcpKeepIdle, &60)?;
    setsockopt(socket, sockopt::TcpKeepInterval, &10)?;
    Ok(setsockopt(socket, sockopt::TcpKeepCount, &6)?)
}

/// Serves the broker at `url` until the process is told to end, and connects again after each loss.
pub(super) fn serve(server: &Arc<Server>, url: &str, args: &Args) -> Result<()> {
    if args.has("stdio") {
        bail!("--connect and --stdio exclude each other; give one");
    }
    let broker = Broker::parse(url).context(|| "--connect")?;
    let termination = signals::termination().context(|| "cannot wait for signals")?;
    let ends_within = |time: Duration| {
        let time = PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(termination, PollFlags::POLLIN)], time) != Ok(0)
    };
    let (mut attempts, mut was_connected) = (0, false);
    loop {
        attempts += 1;
        match broker.open(was_connected) {
            Ok((stream, start)) => {
                server.log.activity(format_args!("connected to {} as {}", broker.place, broker.alias));
                if !stream.is_tls() && !broker.place.is_loopback() && !was_connected {
                    server.log.warn("with http://, the token and all results cross the network unencrypted");
                }
                serve_connection(server, &stream, &start)?;
                if ends_within(Duration::ZERO) {
                    return Ok(());
                }
                server.log.warn(format_args!("lost the connection to {}; connecting again", broker.place));
                (attempts, was_connected) = (0, true);
            }
            // Until the broker has noticed the loss, our own alias looks taken.
            Err(Failure::Refused(cause))
                if was_connected && cause.message().contains("already connected") && attempts < MAX_ATTEMPTS => {}
            Err(Failure::Absent(cause)) if attempts == 1 => {
                server.log.warn(format_args!("{cause}; trying for a minute"))
            }
            Err(Failure::Absent(_)) if attempts < MAX_ATTEMPTS => {}
            Err(Failure::Absent(cause) | Failure::Refused(cause)) => return Err(cause),
        }
        if ends_within(PAUSE) {
            return Ok(());
        }
    }
}

/// The dispatcher waits on descriptors, which TLS does not have. Closing its socket also cancels its calls.
fn serve_connection(server: &Arc<Server>, stream: &Stream, start: &[u8]) -> Result<()> {
    let failed = || "cannot serve the connection";
    let (near, far) = UnixStream::pair().context(failed)?;
    let output = far.try_clone().context(failed)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut start.chain(stream), &mut &near);
            near.shutdown(Shutdown::Both)
        });
        scope.spawn(|| {
            let _ = io::copy(&mut &near, &mut &*stream);
            stream.shut(Shutdown::Both);
        });
        stdio::serve_streams(server.clone(), far.into(), output.into())
    })
}

struct Broker<'a> {
    uses_tls: bool,
    place: HostPort<'a>,
    token: &'a str,
    alias: &'a str,
}

enum Failure {
    /// Nothing answers there yet.
    Absent(Error),
    /// Trying again would not help.
    Refused(Error),
}

impl<'a> Broker<'a> {
    fn parse(url: &'a str) -> Result<Self> {
        let form = || error!("write http[s]://HOST[:PORT]/TOKEN/ALIAS: the broker's --print-url, and then an alias");
        let (scheme, rest) =
            url.trim().split_once("://").filter(|it| matches!(it.0, "http" | "https")).ok_or_else(form)?;
        let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        let [place, token, .., alias] = parts[..] else { return Err(form()) };
        if !is_alias(alias) {
            bail!("the alias takes up to 64 letters, digits, _ and -");
        }
        let (mut place, uses_tls) = (HostPort::parse(place)?, scheme == "https");
        if place.host.is_empty() || *place.port.get_or_insert(if uses_tls { 443 } else { 80 }) == 0 {
            bail!("name the broker's host, and a port other than 0");
        }
        Ok(Self { uses_tls, place, token, alias })
    }

    /// Returns the connection, and the first bytes that the broker sent. An address that has worked before is
    /// given time whatever the error, since a network can come back.
    fn open(&self, was_connected: bool) -> Result<(Stream, Vec<u8>), Failure> {
        let place = self.place;
        let absent = |cause: io::Error| {
            use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, TimedOut, UnexpectedEof};
            let may_pass = was_connected
                || matches!(cause.kind(), ConnectionRefused | ConnectionReset | BrokenPipe | TimedOut | UnexpectedEof);
            (if may_pass { Failure::Absent } else { Failure::Refused })(error!("cannot connect to {place}: {cause}"))
        };
        let stream = Stream::connect(place.host, place.port.unwrap_or_default(), OPENING_LIMIT).map_err(absent)?;
        keep_alive(&stream).map_err(absent)?;
        if self.uses_tls {
            let secured = stream.connect_tls(place.host, OPENING_LIMIT).context(|| format!("no TLS with {place}"));
            secured.map_err(Failure::Refused)?;
        }
        (&stream).write_all(format!("{}\n", json!([PROTOCOL, self.token, self.alias])).as_bytes()).map_err(absent)?;
        let mut start = vec![0; 4096];
        let length = match stream.read_within(&mut start, Some(OPENING_LIMIT)) {
            // A broker may have nothing to ask yet.
            Err(cause) if cause.kind() == ErrorKind::TimedOut => return Ok((stream, Vec::new())),
            read => read.map_err(absent)?,
        };
        start.truncate(length);
        let why = match (start.first(), serde_json::from_slice::<(String, String)>(&start)) {
            (Some(b'{'), _) => return Ok((stream, start)),
            (None, _) => {
                return Err(absent(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "it hung up without a word; check the token and the alias",
                )));
            }
            (_, Ok((_, why))) => why,
            (_, Err(_)) => "it does not answer as a broker does; check the port, and http or https".into(),
        };
        Err(Failure::Refused(error!("{place} refused the connection: {}", escape::shortened(&why, 300))))
    }
}
