//! Where an HTTP server is, from a URL or from `[client NAME]`.

use std::sync::Arc;
use std::time::Duration;

use crate::client::login::Login;
use crate::config::{Dirs, Layer, Settings};
use crate::error::Result;
use crate::text::escape;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Where a server is, and how to talk to it.
#[derive(Clone)]
pub struct Target {
    /// May hold a token.
    pub url: String,
    /// A token for the `Authorization` header.
    pub bearer: Option<String>,
    /// Further headers for every request. Their values may be secret.
    pub headers: Vec<(String, String)>,
    /// Supplies the token from `anyevent-mcp login`, unless `bearer` or `headers` has one.
    pub login: Option<Arc<Login>>,
    /// How long the server may stay silent.
    pub timeout: Duration,
}

impl Target {
    /// A URL as it is, or else the name of a `[client NAME]` section.
    pub fn named(word: &str) -> Result<Self> {
        if word.contains([':', '/']) {
            return Ok(Self {
                url: word.into(),
                bearer: None,
                headers: Vec::new(),
                login: None,
                timeout: DEFAULT_TIMEOUT,
            });
        }
        Self::configured(&Dirs::from_env()?, word, None)
    }

    /// What `[client name]` says. A `url` given here wins.
    pub fn configured(dirs: &Dirs, name: &str, url: Option<&str>) -> Result<Self> {
        let file = dirs.global_ini();
        let settings = Settings::load(&file, &[(Layer::Client, name)], &[])?;
        let Some(url) = url.or(settings.text("url")) else {
            let (name, file) = (escape::shortened(name, 32), file.display());
            bail!("give a URL that starts with http:// or https://, or set url in [client {name}] of {file}");
        };
        let timeout = settings.number("timeout", 1..=86400)?.map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        let (bearer, login) = (settings.text("bearer").map(String::from), Some(Arc::new(Login::new(dirs, name, url))));
        Ok(Self { url: url.into(), bearer, headers: Vec::new(), login, timeout })
    }
}
