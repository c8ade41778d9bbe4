//! Decides who is the owner: one-time links, and the sessions that they open.
//!
//! Invariant: a session needs two secrets. Browsers send its cookie to every port of the host, so whoever serves a
//! page on another port learns that one; its key is kept by our origin alone, and scripts cannot read the cookie.
//! A link that is clicked passes through a command line, which others can read, so a session also waits until the
//! owner has typed its code. Nothing here is stored, or derives from the secret behind MCP tokens.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use subtle::ConstantTimeEq;

use crate::net::address::HostPort;
use crate::net::http::{Refusal, Request, StatusCode, header};
use crate::sys::{clock, lock, random};
use crate::text::hex;

/// How long a link stays valid.
pub const LINK_MINUTES: u64 = 10;

/// One more signs the oldest out.
const MAX_SESSIONS: usize = 16;

const KEY_HEADER: &str = "x-console-key";
const COOKIE_ATTRIBUTES: &str = "Path=/api; HttpOnly; SameSite=Strict";

pub struct Gate {
    /// It holds the port, so that two consoles do not replace each other's cookie.
    cookie_name: String,
    asks_for_code: bool,
    /// With its end by the wall clock, which runs on while the machine sleeps.
    link: Mutex<Option<(String, Duration)>>,
    sessions: Mutex<VecDeque<Session>>,
}

#[derive(Clone)]
pub struct Session {
    cookie: String,
    pub key: String,
    /// What its page shows, until the owner has typed it.
    code: Option<String>,
}

impl Gate {
    pub fn new(port: u16, asks_for_code: bool) -> Self {
        let cookie_name = format!("anyevent-mcp-console-{port}");
        Self { cookie_name, asks_for_code, link: Mutex::default(), sessions: Mutex::default() }
    }

    /// The secret of a new link. The previous link ends, as does its session if that still waits for its code.
    pub fn new_link(&self) -> String {
        lock(&self.sessions).retain(|session| session.code.is_none());
        let end = clock::now() + Duration::from_secs(60 * LINK_MINUTES);
        lock(&self.link).insert((secret(), end)).0.clone()
    }

    /// Uses up the link whose secret is `presented`.
    pub fn sign_in(&self, presented: &str, now: Duration) -> Result<Session, Refusal> {
        if lock(&self.link).take_if(|(link, end)| is_same(link, presented) && now < *end).is_none() {
            let reason = "This link was already used, has expired or was replaced.";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, reason));
        }
        let code = self.asks_for_code.then(|| format!("{:04}", u32::from_le_bytes(random::bytes()) % 10_000));
        let (session, mut sessions) = (Session { cookie: secret(), key: secret(), code }, lock(&self.sessions));
        sessions.truncate(MAX_SESSIONS - 1);
        sessions.push_front(session.clone());
        Ok(session)
    }

    /// Lets in the session whose page shows `typed`, if there is one.
    pub fn confirm(&self, typed: &[u8]) -> bool {
        lock(&self.sessions).iter_mut().any(|session| session.code.take_if(|code| code.as_bytes() == typed).is_some())
    }

    /// The session whose cookie and key `request` carries. One that waits is refused with its code as the reason.
    pub fn admit(&self, request: &Request) -> Result<Session, Refusal> {
        // A page on another port can add cookies of the same name, or ones that are not ASCII.
        let lines = request.headers().get_all(header::COOKIE).into_iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        let cookies: Vec<_> = pairs.map(|pair| String::from_utf8_lossy(pair.trim_ascii())).collect();
        let key = request.header(KEY_HEADER).unwrap_or_default();
        let is_presented = |session: &&Session| {
            is_same(&session.key, key) && cookies.iter().any(|cookie| is_same(&self.pair(session), cookie))
        };
        match lock(&self.sessions).iter().find(is_presented) {
            None => Err(Refusal::new(StatusCode::UNAUTHORIZED, "This browser is not signed in.")),
            Some(Session { code: Some(code), .. }) => Err(Refusal::new(StatusCode::PRECONDITION_REQUIRED, code)),
            Some(session) => Ok(session.clone()),
        }
    }

    pub fn sign_out(&self, session: &Session) {
        lock(&self.sessions).retain(|other| other.key != session.key);
    }

    /// The `Set-Cookie` value that gives a browser `session`, or that removes its cookie.
    pub fn set_cookie(&self, session: Option<&Session>) -> String {
        match session {
            Some(session) => format!("{}; {COOKIE_ATTRIBUTES}", self.pair(session)),
            None => format!("{}=; Max-Age=0; {COOKIE_ATTRIBUTES}", self.cookie_name),
        }
    }

    fn pair(&self, session: &Session) -> String {
        format!("{}={}", self.cookie_name, session.cookie)
    }
}

/// Refuses a name that DNS could point here. Any port passes, since a tunnel may have another.
pub fn check_host(request: &Request) -> Result<&str, Refusal> {
    let is_ours =
        |place: HostPort| ["127.0.0.1", "localhost", "::1"].iter().any(|it| it.eq_ignore_ascii_case(place.host));
    let host = request.header("host").filter(|host| HostPort::parse(host).is_ok_and(is_ours));
    host.ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "The console answers only as 127.0.0.1 or localhost."))
}

/// Refuses what any page but our own has sent, one on another port of this machine included.
pub fn check_origin(request: &Request, host: &str) -> Result<(), Refusal> {
    let origin = request.header("origin").and_then(|origin| origin.strip_prefix("http://"));
    if origin == Some(host) && request.header("sec-fetch-site").is_none_or(|site| site == "same-origin") {
        return Ok(());
    }
    Err(Refusal::new(StatusCode::FORBIDDEN, "Only the console's own page may send this."))
}

fn secret() -> String {
    hex(&random::bytes::<20>())
}

fn is_same(secret: &str, presented: &str) -> bool {
    secret.as_bytes().ct_eq(presented.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_expires_and_sessions_are_limited() {
        let gate = Gate::new(1, false);
        let later = |minutes: u64| clock::now() + Duration::from_secs(60 * minutes);
        assert!(gate.sign_in(&gate.new_link(), later(LINK_MINUTES)).is_err());
        let first = gate.sign_in(&gate.new_link(), later(LINK_MINUTES - 1)).unwrap();
        for _ in 0..MAX_SESSIONS {
            gate.sign_in(&gate.new_link(), later(0)).unwrap();
        }
        assert!(lock(&gate.sessions).iter().all(|session| session.key != first.key));
    }
}
