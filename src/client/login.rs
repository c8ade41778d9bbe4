//! The saved OAuth login for an HTTP server: `logins/NAME.json` in the configuration directory.
//!
//! Invariant: its tokens go only to the URL for which they were issued.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::http::{Response, StatusCode};
use url::Url;

use crate::config::Dirs;
use crate::config::store::{self, Watched};
use crate::error::{Context, Result};
use crate::net::oauth::{self, Challenge, Client, Format, Tokens};
use crate::text::escape;

const VERSION: u64 = 1;

/// The most that a server can make us save about the scopes it wants.
const MAX_SCOPE_BYTES: usize = 4096;

/// The contents of a login's file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    /// The MCP server.
    pub url: String,
    /// Our registration.
    pub client: Client,
    /// The user supplied the client ID, so the next sign-in cannot simply register anew.
    pub client_is_given: bool,
    /// Where `logout` gives the tokens back.
    pub revocation_endpoint: Option<String>,
    /// The current tokens.
    pub tokens: Tokens,
    /// The scopes for want of which the server last refused a request. The next sign-in asks for them.
    pub missing_scope: Option<String>,
}

/// The file of one login, which need not exist.
pub struct LoginFile {
    name: String,
    path: PathBuf,
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u64,
    #[serde(flatten)]
    saved: &'a Saved,
}

impl LoginFile {
    /// The file for the prefix or client called `name`.
    pub fn new(dirs: &Dirs, name: &str) -> Self {
        let spelt: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
        Self { name: name.into(), path: dirs.config.join(format!("logins/{spelt}.json")) }
    }

    /// What it holds now.
    pub fn read(&self) -> Result<Option<Saved>> {
        self.parse(&store::read(&self.path)?)
    }

    /// Replaces what it holds.
    pub fn write(&self, saved: &Saved) -> Result<()> {
        store::update(&self.path, |_| Ok(text_of(saved)))
    }

    /// Deletes the login once no refresh is under way, and returns it if it could be read.
    pub fn remove(&self) -> Result<Option<Saved>> {
        let mut saved = None;
        store::update(&self.path, |text| {
            saved = self.parse(text).ok().flatten();
            Ok(String::new())
        })?;
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                bail!("cannot remove {}: {error}", self.path.display())
            }
            _ => Ok(saved),
        }
    }

    fn parse(&self, text: &str) -> Result<Option<Saved>> {
        if text.is_empty() {
            return Ok(None);
        }
        // The parser's own message could quote a token.
        let (file, name) = (self.path.display(), escape::line(&self.name));
        let damaged = |_| error!("{file} is damaged; run `anyevent-mcp logout {name}`, then log in again");
        let json: Value = serde_json::from_str(text).map_err(damaged)?;
        if json["version"].as_u64().is_some_and(|version| version != VERSION) {
            bail!("{file} has format {}, and this program reads format {VERSION}; update it", json["version"]);
        }
        serde_json::from_value(json).map(Some).map_err(damaged)
    }
}

fn text_of(saved: &Saved) -> String {
    serde_json::to_string_pretty(&Versioned { version: VERSION, saved }).expect("plain data") + "\n"
}

/// Supplies the tokens for requests to one URL. A login made or removed meanwhile counts from the next request.
pub struct Login {
    file: LoginFile,
    url: String,
    watched: Watched<Result<Option<Saved>>>,
}

impl Login {
    /// Reads nothing yet.
    pub fn new(dirs: &Dirs, name: &str, url: &str) -> Self {
        let url = Url::parse(url).map_or_else(|_| url.into(), String::from);
        Self { file: LoginFile::new(dirs, name), url, watched: Watched::default() }
    }

    /// Calls `send` with the token, if there is a login for this URL, and once more if the server wants a newer one.
    /// An answer that only a sign-in can mend is an error.
    pub fn present<B>(&self, send: impl Fn(Option<&str>) -> Result<Response<B>>) -> Result<Response<B>> {
        let renewed = |refused| oauth::renew(&self.file.path, self, refused).map(|tokens| tokens.access);
        let token = match self.tokens()? {
            Some(tokens) if tokens.live().is_none() => renewed(None)?,
            tokens => tokens.and_then(|tokens| tokens.access),
        };
        let mut response = send(token.as_deref())?;
        if response.status() == StatusCode::UNAUTHORIZED && token.is_some() {
            response = send(renewed(token.as_deref())?.as_deref())?;
        }
        let (status, challenge) = (response.status(), Challenge::of(response.headers()));
        match status {
            StatusCode::UNAUTHORIZED if token.is_some() || challenge.resource_metadata.is_some() => {
                bail!("the server answered {status} and wants an OAuth login; {}", self.remedy())
            }
            StatusCode::FORBIDDEN if token.is_some() && challenge.error.as_deref() == Some("insufficient_scope") => {
                let scope = challenge.scope.filter(|scope| scope.len() <= MAX_SCOPE_BYTES);
                let shown = escape::shortened(scope.as_deref().unwrap_or("(not named)"), 200);
                store::update(&self.file.path, |text| Ok(text_of(&Saved { missing_scope: scope, ..self.own(text)? })))
                    .context(|| "the login lacks a scope")?;
                bail!("the server answered {status}: this needs the scope {shown}; to add it, {}", self.remedy())
            }
            _ => Ok(response),
        }
    }

    /// The access token as it is, for keeping it out of messages.
    pub fn saved_token(&self) -> Option<String> {
        self.tokens().ok()??.access
    }

    fn tokens(&self) -> Result<Option<Tokens>> {
        let saved = self.watched.get(&self.file.path, |text| self.file.parse(text))??;
        Ok(saved.filter(|saved| saved.url == self.url).map(|saved| saved.tokens))
    }

    fn own(&self, text: &str) -> Result<Saved> {
        let saved = self.file.parse(text)?.filter(|saved| saved.url == self.url);
        saved.ok_or_else(|| error!("the login was removed; {}", self.remedy()))
    }
}

impl Format for Login {
    fn load(&self, text: &str) -> Result<(Client, Tokens)> {
        self.own(text).map(|saved| (saved.client, saved.tokens))
    }

    fn save(&self, text: &str, tokens: &Tokens) -> Result<String> {
        Ok(text_of(&Saved { tokens: tokens.clone(), ..self.own(text)? }))
    }

    /// The URL is left out, as it may hold a secret.
    fn remedy(&self) -> String {
        format!("its owner must run `anyevent-mcp login {} URL`", escape::line(&self.file.name))
    }
}
