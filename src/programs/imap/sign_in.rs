//! Makes a connection and signs in on it.
//!
//! Invariant: a password or token goes out only under verified TLS, or to a loopback address.

use std::io::{BufRead, BufReader, Read, Seek};
use std::net::Shutdown;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::account::{Account, Method, Tls};
use super::connection::Connection;
use super::wire::{Command, Reply};
use crate::error::{Context, Error, Result};
use crate::net::address::{HostPort, is_loopback};
use crate::net::stream::Stream;
use crate::sys::cancel::Cancel;
use crate::sys::spawn::{self, Orphan, Waited};
use crate::text::escape;

/// How long connecting may take, and then the TLS handshake and the greeting.
const GREETING_LIMIT: Duration = Duration::from_secs(15);

const MAX_PASSWORD_BYTES: u64 = 4096;

/// Why there is no connection.
pub enum Failure {
    /// The server did not take the password or token.
    Refused(Error),
    /// The server has no room for another connection now.
    Busy(Error),
    /// Anything else.
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from((Failure::Refused(error) | Failure::Busy(error) | Failure::Other(error)): Failure) -> Self {
        error
    }
}

/// A connection that is signed in with the account's saved credentials.
pub fn connect(account: &Account, deadline: Instant, cancel: &Cancel) -> Result<Connection, Failure> {
    let again = || format!("the owner can sign in again with: {}", account.file.login_command());
    let secret = match &account.method {
        Method::Password(password) => password.clone().ok_or_else(|| error!("no password is saved; {}", again()))?,
        Method::PasswordCommand(command) => run_password_command(command, deadline, cancel)?,
        Method::OAuth(_, keeper) => keeper.access_token()?,
    };
    let mut outcome = connect_with(account, &secret, deadline, cancel);
    if let (Err(Failure::Refused(_)), Method::OAuth(_, keeper)) = (&outcome, &account.method) {
        outcome = connect_with(account, &keeper.replace(&secret)?, deadline, cancel);
    }
    outcome.map_err(|failure| match failure {
        Failure::Refused(why) => Failure::Refused(error!("{why}; if that lasts, {}", again())),
        other => other,
    })
}

/// A connection that is signed in with this password or access token.
pub fn connect_with(
    account: &Account,
    secret: &str,
    deadline: Instant,
    cancel: &Cancel,
) -> Result<Connection, Failure> {
    let place = HostPort { host: &account.host, port: Some(account.port) };
    let failed = || format!("cannot connect to {place}");
    let stream = Arc::new(Stream::connect(&account.host, account.port, soon(deadline)).context(failed)?);
    let interruptible = Arc::clone(&stream);
    let _hook = cancel.on_cancel(move || interruptible.shut(Shutdown::Both));
    let (mut connection, is_signed_in) = greet(account, stream, deadline).context(failed)?;
    connection.begin_call(deadline);
    if !is_signed_in {
        let reply = authenticate(&mut connection, account, secret)?;
        connection.learn_capabilities(reply.code("CAPABILITY"))?;
    }
    // NetEase opens no mailbox for a client that has not named itself.
    if connection.can("ID") {
        let id = concat!(r#"ID ("name" "mcp-imap" "version" ""#, env!("CARGO_PKG_VERSION"), r#"")"#);
        connection.attempt(&Command::new(id))?;
    }
    Ok(connection)
}

fn soon(deadline: Instant) -> Duration {
    GREETING_LIMIT.min(deadline.saturating_duration_since(Instant::now()))
}

/// A connection that is safe for a secret, and whether the server needs none.
fn greet(account: &Account, stream: Arc<Stream>, deadline: Instant) -> Result<(Connection, bool)> {
    let encrypt = || stream.connect_tls(&account.host, soon(deadline)).context(|| "TLS failed");
    match account.tls {
        Tls::Connect => encrypt().map_err(|error| match error.message().contains("certificate") {
            true => error,
            false => error!("{error}; if this port starts in plain text, use tls starttls"),
        })?,
        Tls::None if !stream.peer().is_ok_and(|peer| is_loopback(peer.ip())) => {
            bail!("the name leads off this machine, where tls none is not allowed")
        }
        Tls::None | Tls::Start => {}
    }
    let mut connection = Connection::new(Arc::clone(&stream), Instant::now() + soon(deadline));
    let greeting = connection.greeting()?;
    let is_signed_in = greeting.word == "PREAUTH";
    connection.learn_capabilities(greeting.code("CAPABILITY"))?;
    if account.tls == Tls::Start {
        if is_signed_in || !connection.can("STARTTLS") {
            bail!("the server does not offer STARTTLS, so nothing was sent; try tls connect with port 993");
        }
        connection.run(&Command::new("STARTTLS"))?;
        if connection.has_unread_input() {
            bail!("the server sent more before TLS began, as someone in between would; nothing was sent");
        }
        encrypt()?;
        // Anyone in between could have written these.
        connection.alerts.clear();
        connection.learn_capabilities(None)?;
    }
    Ok((connection, is_signed_in))
}

fn authenticate(connection: &mut Connection, account: &Account, secret: &str) -> Result<Reply, Failure> {
    let Account { user, host, port, .. } = account;
    // After a failure, each mechanism has its way to say "I have heard you".
    let (mechanism, message, farewell) = match &account.method {
        Method::OAuth(name @ "XOAUTH2", _) => (*name, format!("user={user}\x01auth=Bearer {secret}\x01\x01"), ""),
        Method::OAuth(name, _) => {
            let user = user.replace('=', "=3D").replace(',', "=2C");
            (*name, format!("n,a={user},\x01host={host}\x01port={port}\x01auth=Bearer {secret}\x01\x01"), "AQ==")
        }
        _ => ("PLAIN", format!("\0{user}\0{secret}"), "*"),
    };
    let command = if connection.can(&format!("AUTH={mechanism}")) {
        Command::new("AUTHENTICATE").words(mechanism)
    } else if mechanism != "PLAIN" {
        return Err(error!("the server does not offer {mechanism}; change oauth-sasl, or use method password").into());
    } else if connection.can("LOGINDISABLED") {
        return Err(error!("the server takes no password on this connection; use TLS, or method oauth2").into());
    } else {
        Command::new("LOGIN").string(user).string(secret)
    };
    let message = STANDARD.encode(message);
    let (mut answers, mut details) = ([message.clone(), farewell.into()].into_iter(), String::new());
    let reply = connection.converse(&command, &mut |challenge| {
        if answers.len() == 1 {
            details = String::from_utf8_lossy(&STANDARD.decode(challenge).unwrap_or(challenge.into())).into();
        }
        answers.next()
    });
    // A server may repeat the line that it did not understand.
    let redact = |text: &str| text.replace(&message, "[secret]").replace(secret, "[secret]");
    connection.alerts.iter_mut().for_each(|alert| *alert = redact(alert));
    let reply = reply.map_err(|cause| error!("cannot sign in: {}", redact(cause.message())))?;
    let Some(status) = reply.refusal() else { return Ok(reply) };
    let words = escape::shortened(&redact(format!("{} {details}", status.text).trim()), 400);
    let why = error!("the server did not let {} sign in: {words}", escape::line(user));
    let is_busy = ["LIMIT", "UNAVAILABLE", "INUSE"].iter().any(|code| status.code(code).is_some());
    Err(if is_busy { Failure::Busy(why) } else { Failure::Refused(why) })
}

/// The first line that a shell command prints. What it says on standard error goes to ours.
pub fn run_password_command(line: &str, deadline: Instant, cancel: &Cancel) -> Result<String> {
    let failed = || "cannot run password-command";
    // An agent that the command starts would keep a pipe open for as long as it lives.
    let mut output = std::fs::File::from(spawn::memory_file(b"").context(failed)?);
    let mut command = process::Command::new("/bin/sh");
    command.args(["-c", line]).stdin(Stdio::null()).stdout(output.try_clone().context(failed)?);
    match spawn::spawn(command, Orphan::Killed).and_then(|child| child.wait(Some(deadline), cancel)).context(failed)? {
        Waited::Exited(status) if status.success() => {}
        Waited::Exited(status) => bail!("password-command failed ({status}); the owner should try it in a terminal"),
        Waited::TimedOut | Waited::Cancelled => bail!("password-command did not end in time; is its store locked?"),
    }
    output.rewind().context(failed)?;
    let password = BufReader::new(output.take(MAX_PASSWORD_BYTES)).lines().next().transpose().context(failed)?;
    password.filter(|password| !password.is_empty()).ok_or_else(|| error!("password-command printed no password"))
}
