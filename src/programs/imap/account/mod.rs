//! The keys of an account, checked: where the server is and how to sign in.
//!
//! Invariant: no message repeats a secret, and no account that passes here sends one in clear off this machine.

mod file;

pub use file::AccountFile;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use self::file::SavedLogin;
use crate::error::Result;
use crate::net::address::HostPort;
use crate::net::oauth::{Authentication, Client, Keeper};
use crate::text::{escape, names};

/// The key of the saved password.
pub const PASSWORD: &str = "password-base64";

/// The key of the saved refresh token.
pub const REFRESH_TOKEN: &str = "oauth-refresh-token-base64";

const EXTRA_PREFIX: &str = "oauth-auth-";
const KEYS: &[&str] = &[
    "method",
    "server",
    "port",
    "tls",
    "user",
    "password-command",
    "oauth-client-id",
    "oauth-client-secret",
    "oauth-client-auth",
    "oauth-scope",
    "oauth-authorization-endpoint",
    "oauth-token-endpoint",
    "oauth-redirect-uri",
    "oauth-pkce",
    "oauth-sasl",
];

/// The keys and values of an account.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Entries(BTreeMap<String, String>);

impl Entries {
    /// Adds a key, which must be known and new.
    pub fn add(&mut self, key: &str, value: &str) -> Result<()> {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        let is_extra = key.strip_prefix(EXTRA_PREFIX).is_some_and(|name| !name.is_empty() && is_name(name));
        match key {
            "ssl" => bail!("the key ssl is now tls, with the value connect, starttls or none"),
            "password" => bail!("a password is never written out: login asks for it, or give password-command"),
            _ if is_extra || KEYS.contains(&key) || [PASSWORD, REFRESH_TOKEN].contains(&key) => {}
            _ => bail!("unknown key {}; {}", escape::shortened(key, 40), names::suggest(key, KEYS.iter().copied())),
        }
        if value.contains(char::is_control) {
            bail!("the value of {key} must be one line without control characters");
        }
        if self.0.insert(key.into(), value.trim().into()).is_some() {
            bail!("{key} is given twice");
        }
        Ok(())
    }

    /// Sets a key whose value is kept in Base64.
    pub fn set_secret(&mut self, key: &str, secret: &str) {
        self.0.insert(key.into(), STANDARD.encode(secret));
    }

    /// A value that is not empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn secret(&self, key: &str) -> Result<Option<String>> {
        let decode = |encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok();
        self.get(key).map(|encoded| decode(encoded).ok_or_else(|| error!("{key} is not Base64 of text"))).transpose()
    }

    fn required(&self, key: &str) -> Result<String> {
        self.get(key).map(String::from).ok_or_else(|| error!("{key} is missing"))
    }

    /// What the key's word stands for. The first choice is the default.
    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let word = self.get(key).unwrap_or(choices[0].0);
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, meaning)| *meaning);
        let all = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        chosen.ok_or_else(|| error!("{key} takes {}, not \"{}\"", all(), escape::shortened(word, 40)))
    }

    /// Whether both describe the same account. A refresh token changes while the account stays.
    pub fn same_account(&self, other: &Self) -> bool {
        let lasts = |(key, _): &(&String, &String)| *key != REFRESH_TOKEN;
        self.0.iter().filter(lasts).eq(other.0.iter().filter(lasts))
    }

    /// The registration with an OAuth provider.
    pub fn oauth_client(&self) -> Result<Client> {
        let secret = self.get("oauth-client-secret").map(String::from);
        let usual = if secret.is_some() { Authentication::Post } else { Authentication::None };
        let extra = |(key, value): (&String, &String)| Some((key.strip_prefix(EXTRA_PREFIX)?.into(), value.clone()));
        let client = Client {
            id: self.required("oauth-client-id")?,
            authentication: self.get("oauth-client-auth").map_or(Ok(usual), Authentication::parse)?,
            secret,
            authorization_endpoint: self.required("oauth-authorization-endpoint")?,
            token_endpoint: self.required("oauth-token-endpoint")?,
            redirect_uri: self.required("oauth-redirect-uri")?,
            scope: self.required("oauth-scope")?,
            without_pkce: self.choice("oauth-pkce", &[("1", false), ("0", true)])?,
            extra: self.0.iter().filter_map(extra).collect(),
            ..Client::default()
        };
        client.check().map(|()| client)
    }
}

/// When TLS starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tls {
    /// Before the first word.
    Connect,
    /// After `STARTTLS`.
    Start,
    /// Never, which only a server on this machine is allowed.
    None,
}

/// How an account proves itself.
pub enum Method {
    /// With the saved password, if there is one yet.
    Password(Option<String>),
    /// With the password that a shell command prints.
    PasswordCommand(String),
    /// With an access token, under this SASL mechanism.
    OAuth(&'static str, Keeper),
}

/// An account whose settings were checked.
pub struct Account {
    /// Where it is kept.
    pub file: AccountFile,
    /// As they were read.
    pub entries: Entries,
    /// The server's name or address.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// When TLS starts.
    pub tls: Tls,
    /// The login name.
    pub user: String,
    /// How it signs in.
    pub method: Method,
}

impl Account {
    /// Checks `entries`.
    pub fn new(file: &AccountFile, entries: Entries) -> Result<Self> {
        let server = entries.required("server")?;
        let place = HostPort::parse(&server).ok().filter(|place| place.port.is_none());
        let place =
            place.ok_or_else(|| error!("server takes a host name or address alone; the port has its own key"))?;
        let port = entries.get("port").map(|port| port.parse::<u16>().ok().filter(|port| *port > 0));
        let port = port.map(|port| port.ok_or_else(|| error!("port takes a number from 1 to 65535"))).transpose()?;
        let tls = match (entries.get("tls"), port) {
            (None, Some(143)) => Tls::Start,
            _ => entries.choice("tls", &[("connect", Tls::Connect), ("starttls", Tls::Start), ("none", Tls::None)])?,
        };
        if tls == Tls::None && !place.is_loopback() {
            bail!("tls none would send the password in clear, so it is for this machine only; use connect or starttls");
        }
        Ok(Self {
            host: place.host.into(),
            port: port.unwrap_or(if tls == Tls::Connect { 993 } else { 143 }),
            tls,
            user: entries.required("user")?,
            method: Method::new(file, &entries)?,
            file: file.clone(),
            entries,
        })
    }
}

impl Method {
    fn new(file: &AccountFile, entries: &Entries) -> Result<Self> {
        let is_oauth = entries.choice("method", &[("password", false), ("oauth2", true)])?;
        let (other_prefix, other_method) = if is_oauth { ("password-", "password") } else { ("oauth-", "oauth2") };
        if let Some(key) = entries.0.keys().find(|key| key.starts_with(other_prefix)) {
            bail!("{key} belongs to method {other_method}");
        }
        if is_oauth {
            entries.oauth_client()?;
            entries.secret(REFRESH_TOKEN)?;
            let mechanism = entries.choice("oauth-sasl", &[("xoauth2", "XOAUTH2"), ("oauthbearer", "OAUTHBEARER")])?;
            let saved = SavedLogin { file: file.clone(), entries: entries.clone() };
            return Ok(Self::OAuth(mechanism, Keeper::new(&file.path, saved)));
        }
        match (entries.get("password-command"), entries.secret(PASSWORD)?) {
            (Some(_), Some(_)) => bail!("give password-command or {PASSWORD}, not both"),
            (Some(command), None) => Ok(Self::PasswordCommand(command.into())),
            (None, password) => Ok(Self::Password(password)),
        }
    }
}
