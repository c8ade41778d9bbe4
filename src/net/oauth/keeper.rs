//! Keeps a saved login alive, for all the threads and processes that share its file.
//!
//! Invariant: a refresh token is read, spent and replaced under the file's lock, so none is spent twice.
//! A failure leaves the file as it was.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use super::endpoint::TIME_LIMIT;
use super::tokens::Failure;
use super::{Client, Tokens};
use crate::config::store;
use crate::error::Result;
use crate::sys::lock;

/// How a login is written in its file.
pub trait Format: Send + Sync {
    /// The login in the file's `text`.
    fn load(&self, text: &str) -> Result<(Client, Tokens)>;

    /// The file's `text` with new tokens. A format need keep only the refresh token.
    fn save(&self, text: &str, tokens: &Tokens) -> Result<String>;

    /// How to sign in again, such as `run: anyevent-mcp login docs`.
    fn remedy(&self) -> String;
}

/// Tokens with a live access token other than `refused`: those that someone else has just saved, or else new ones.
pub fn renew(file: &Path, format: &dyn Format, refused: Option<&str>) -> Result<Tokens> {
    let (start, mut tokens) = (Instant::now(), Tokens::default());
    store::update(file, |text| {
        let (client, saved) = format.load(text)?;
        if saved.live().is_some_and(|access| Some(access) != refused) {
            tokens = saved;
            return Ok(text.into());
        }
        let Some(refresh) = &saved.refresh else { bail!("the login has expired; {}", format.remedy()) };
        // Without this, everyone in the queue would wait out a silent server in turn.
        if start.elapsed() >= TIME_LIMIT {
            bail!("cannot refresh the login: the token endpoint does not answer; try again later");
        }
        tokens = match client.request_tokens(&[("grant_type", "refresh_token"), ("refresh_token", refresh)]) {
            Ok(new) => Tokens { refresh: new.refresh.or(saved.refresh), scope: new.scope.or(saved.scope), ..new },
            Err(Failure::Final(why)) => bail!("cannot refresh the login: {why}; {}", format.remedy()),
            Err(Failure::Passing(why)) => bail!("cannot refresh the login: {why}; it is kept, so try again later"),
        };
        format.save(text, &tokens)
    })?;
    Ok(tokens)
}

/// Holds the access token of a login whose file has only the refresh token.
pub struct Keeper {
    file: PathBuf,
    format: Box<dyn Format>,
    current: Mutex<Tokens>,
}

impl Keeper {
    /// Reads nothing yet.
    pub fn new(file: impl Into<PathBuf>, format: impl Format + 'static) -> Self {
        Self { file: file.into(), format: Box::new(format), current: Mutex::default() }
    }

    /// An access token that has not expired.
    pub fn access_token(&self) -> Result<String> {
        self.other_than(None)
    }

    /// An access token in place of one that a server has refused.
    pub fn replace(&self, refused: &str) -> Result<String> {
        self.other_than(Some(refused))
    }

    fn other_than(&self, refused: Option<&str>) -> Result<String> {
        let mut current = lock(&self.current);
        if current.live().is_none_or(|access| Some(access) == refused) {
            *current = renew(&self.file, &*self.format, refused)?;
        }
        Ok(current.access.clone().unwrap_or_default())
    }
}
