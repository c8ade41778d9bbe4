//! Where a server listens and whom it admits, made from its settings and checked before a socket is opened.

use std::fmt::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::config::credentials::{Holder, Roster, Secret, Tokens};
use crate::config::keys::Key;
use crate::config::options::Args;
use crate::config::{Dirs, Layer, Setting, Settings, store};
use crate::error::{Context, Result};
use crate::net::address::{HostPort, to_listen_on};
use crate::net::tls::Identity;
use crate::server::Startup;
use crate::text::{escape, names};

const DEFAULT_MAX_CONNECTIONS: u64 = 1000;

/// Whose settings to read.
struct Source {
    file: PathBuf,
    program: String,
    instance: String,
    own_keys: &'static [&'static [Key]],
    args: Args,
}

impl Source {
    fn of(Startup { args, program, instance, dirs, own_keys, .. }: &Startup) -> Self {
        let (program, instance, args) = (program.clone(), instance.clone(), Args::clone(args));
        Self { file: dirs.global_ini(), program, instance, own_keys, args }
    }

    fn saved(&self, text: &str) -> Result<Settings> {
        let sections = [(Layer::Program, self.program.as_str()), (Layer::Instance, &self.instance)];
        Settings::parse(text, &self.file, &sections, self.own_keys)
    }

    /// With the command line on top.
    fn in_force(&self, text: &str) -> Result<Settings> {
        let mut settings = self.saved(text)?;
        self.args.override_settings(&mut settings)?;
        Ok(settings)
    }

    /// The secret, made now if there is none.
    fn secret(&self) -> Result<Secret> {
        Secret::ensure(&self.file, self.own_keys)?;
        Secret::of(&self.saved(&store::read(&self.file)?)?)?.ok_or_else(|| error!("the secret has just been removed"))
    }

    fn tokens(self, settings: &Settings) -> Result<Tokens> {
        if self.args.has("token") {
            return Ok(Tokens::fixed(Roster::explicit(self.args.values("token")).context(|| "--token")?));
        }
        if settings.get("tokens").is_none() {
            self.secret()?;
        }
        let file = self.file.clone();
        Ok(Tokens::following(file, move |text| Roster::of(&self.in_force(text)?, &self.program, &self.instance)))
    }
}

/// What `PROGRAM --name INSTANCE --print-url=USER` prints, without its line feed.
pub fn configured_url(dirs: &Dirs, program: &str, instance: &str, user: Option<&str>) -> Result<String> {
    let (program, instance) = (program.into(), instance.into());
    let source = Source { file: dirs.global_ini(), program, instance, own_keys: &[], args: Args::default() };
    Ok(Endpoint::of(source)?.urls(user)?.trim_end().into())
}

/// The listener's settings.
pub(super) struct Endpoint {
    pub address: SocketAddr,
    /// Starts with a slash.
    pub path: String,
    pub tokens: Tokens,
    /// Beside loopback names.
    pub hosts: Vec<String>,
    /// Whether `Host` is checked on every interface, and not on loopback alone.
    pub hosts_are_listed: bool,
    /// Beside local pages. `*` stands for all.
    pub origins: Vec<String>,
    pub plaintext_from_anywhere: bool,
    pub max_connections: usize,
    tls_files: Option<[Setting; 2]>,
    url_scheme: &'static str,
    url_host: String,
    url_port: Option<u16>,
}

impl Endpoint {
    pub fn read(startup: &Startup) -> Result<Self> {
        Self::of(Source::of(startup))
    }

    fn of(source: Source) -> Result<Self> {
        let text = store::read(&source.file)?;
        let (saved, settings) = (source.saved(&text)?, source.in_force(&text)?);
        let bind = place(&settings, "bind")?.unwrap_or(HostPort { host: "", port: None });
        let port = match bind.port {
            Some(port) => port,
            None => match place(&saved, "bind")?.and_then(|saved| saved.port) {
                Some(port) => port,
                None => source.secret()?.port(&source.program, &source.instance),
            },
        };
        let address = to_listen_on(bind.host, port)?;
        let shown = place(&settings, "url_host")?;
        let url_host = match shown.map(|shown| shown.host).filter(|host| !host.is_empty()) {
            Some(host) => host.into(),
            None if address.ip().is_unspecified() => node_name()?,
            None if bind.host.is_empty() => address.ip().to_string(),
            None => bind.host.into(),
        };
        let mut hosts = list(&settings, "hosts", |item| Ok(HostPort::parse(item)?.host.into()))?;
        hosts.extend([url_host.clone(), bind.host.into()].into_iter().filter(|host| !host.is_empty()));
        let (certificate, key) = (settings.get("tls_cert"), settings.get("tls_key"));
        let tls_files = certificate.or(key).zip(key.or(certificate)).map(|files| [files.0.clone(), files.1.clone()]);
        let default_scheme = if tls_files.is_some() { "https" } else { "http" };
        Ok(Self {
            address,
            path: settings.get("path").map_or(Ok("/".into()), path)?,
            hosts,
            hosts_are_listed: settings.get("hosts").is_some(),
            origins: list(&settings, "origins", origin)?,
            plaintext_from_anywhere: choice(&settings, "plaintext", ["loopback", "any"])? == Some("any"),
            max_connections: settings.number("max_connections", 1..=100_000)?.unwrap_or(DEFAULT_MAX_CONNECTIONS)
                as usize,
            tls_files,
            url_scheme: choice(&settings, "url_scheme", ["http", "https"])?.unwrap_or(default_scheme),
            url_host,
            url_port: shown.and_then(|shown| shown.port),
            tokens: source.tokens(&settings)?,
        })
    }

    /// Reads the certificate and its key, if TLS is configured.
    pub fn identity(&self) -> Result<Option<Identity>> {
        let load = |[certificate, key]: &[Setting; 2]| {
            Identity::load(Path::new(&certificate.value), Path::new(&key.value)).context(|| &certificate.origin)
        };
        self.tls_files.as_ref().map(load).transpose()
    }

    /// What `--print-url` prints, for one user or for all. A lone URL has no comment, so that `$(...)` takes it.
    pub fn urls(&self, wanted: Option<&str>) -> Result<String> {
        let port = self.url_port.unwrap_or(self.address.port());
        if port == 0 {
            bail!("the port is not known before the server starts; give one other than 0 with --bind");
        }
        let implied = matches!((self.url_scheme, port), ("http", 80) | ("https", 443));
        let place = HostPort { host: &self.url_host, port: (!implied).then_some(port) };
        let url = |holder: &Holder| format!("{}://{place}/{}{}", self.url_scheme, holder.token, self.path);
        let roster = self.tokens.current()?;
        let holders = roster.holders();
        let lone = match (wanted, holders) {
            (_, []) => bail!("every user is revoked; enable one with `anyevent-mcp create-user`"),
            (None, [first, rest @ ..]) => (first.user.is_none() || rest.is_empty()).then_some(first),
            (Some(_), [first, ..]) if first.user.is_none() => {
                bail!("explicit tokens have no users; use --print-url alone")
            }
            (Some(name), _) => {
                Some(holders.iter().find(|holder| holder.user.as_deref() == Some(name)).ok_or_else(|| {
                    let hint = names::suggest(name, holders.iter().filter_map(|holder| holder.user.as_deref()));
                    error!("user {} is unknown or revoked; {hint}", escape::line(name))
                })?)
            }
        };
        if let Some(holder) = lone {
            return Ok(url(holder) + "\n");
        }
        Ok(holders.iter().fold(String::new(), |mut lines, holder| {
            let (principal, mark) = (holder.principal.as_deref(), if holder.connects { " (connect)" } else { "" });
            let _ = writeln!(lines, "{}  # user {}{mark}", url(holder), principal.unwrap_or_default());
            lines
        }))
    }
}

fn place<'a>(settings: &'a Settings, key: &str) -> Result<Option<HostPort<'a>>> {
    let read = |setting: &'a Setting| match setting.value.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Err(setting.invalid(format!("a port alone is written :{}", setting.value))),
        false => HostPort::parse(&setting.value).map_err(|why| setting.invalid(why)),
    };
    settings.get(key).map(read).transpose()
}

fn node_name() -> Result<String> {
    let name = nix::unistd::gethostname().context(|| "cannot find this machine's name; set url_host")?;
    Ok(name.to_string_lossy().into_owned())
}

fn list(settings: &Settings, key: &str, read: impl Fn(&str) -> Result<String>) -> Result<Vec<String>> {
    let Some(setting) = settings.get(key) else { return Ok(Vec::new()) };
    setting.items().map(|item| read(item).map_err(|why| setting.invalid(why))).collect()
}

fn choice(settings: &Settings, key: &str, choices: [&'static str; 2]) -> Result<Option<&'static str>> {
    let read = |setting: &Setting| {
        let chosen = choices.into_iter().find(|choice| choice.eq_ignore_ascii_case(&setting.value));
        chosen.ok_or_else(|| setting.invalid(format!("give {}", choices.join(" or "))))
    };
    settings.get(key).map(read).transpose()
}

fn path(setting: &Setting) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/_.~-".contains(&byte);
    if !setting.value.starts_with('/') || !setting.value.bytes().all(is_plain) {
        return Err(setting.invalid("a path starts with / and goes on with letters, digits and / _ . ~ -"));
    }
    Ok(setting.value.clone())
}

/// As a browser would send it.
fn origin(item: &str) -> Result<String> {
    let lower = item.trim_end_matches('/').to_ascii_lowercase();
    match lower.split_once("://").map(|(scheme, rest)| (scheme, HostPort::parse(rest))) {
        Some((scheme @ "http", Ok(place @ HostPort { port: Some(80), .. })))
        | Some((scheme @ "https", Ok(place @ HostPort { port: Some(443), .. }))) => {
            Ok(format!("{scheme}://{}", HostPort { port: None, ..place }))
        }
        Some((_, Ok(_))) => Ok(lower),
        None if lower == "*" => Ok(lower),
        _ => bail!("\"{}\" is not an origin such as https://app.example.com, or *", escape::line(item)),
    }
}
