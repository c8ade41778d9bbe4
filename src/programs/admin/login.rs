//! The commands `login` and `logout`: OAuth for an HTTP server behind the broker.
//!
//! Invariant: a sign-in that fails leaves the earlier login as it was.

use std::fs;
use std::process::ExitCode;

use crate::client::login::{LoginFile, Saved};
use crate::config::options::{self, Args, Command, Opt};
use crate::config::{Dirs, Layer, Settings};
use crate::error::{Context, Result};
use crate::net::oauth::{self, Client, Discovery, Receiver};
use crate::text::escape;

const DEFAULT_REDIRECT_URI: &str = "http://127.0.0.1/callback";

pub const COMMANDS: &[Command] = &[
    Command {
        name: "login",
        operands: "PREFIX [URL]",
        help: "Sign in to an HTTP server with OAuth, for the broker's child PREFIX. \
               URL defaults to the one in [client PREFIX], or that of the last login.",
        options: &[
            Opt::value("scope", "SCOPES", "Ask for these scopes instead of those that the server suggests."),
            Opt::value("client-id", "ID", "Use a registered client, or the URL of a client metadata document."),
            Opt::value("client-secret-file", "FILE", "Read that client's secret from this file."),
            Opt::value("redirect-uri", "URL", "Where the browser returns. Default: /callback on a free loopback port."),
            Opt::flag("no-browser", "Only print the URL to open."),
        ],
        run: login,
    },
    Command {
        name: "logout",
        operands: "PREFIX",
        help: "Delete a login, and ask its server to revoke the tokens.",
        options: &[],
        run: logout,
    },
];

fn login(args: &Args) -> Result<ExitCode> {
    let (prefix, url) = match args.exactly::<2>() {
        Ok([prefix, url]) => (prefix, Some(url)),
        Err(_) => (args.exactly::<1>()?[0], None),
    };
    if prefix.is_empty() || prefix.contains(['/', ':']) {
        bail!("the child's prefix comes first: login PREFIX URL");
    }
    let dirs = Dirs::from_env()?;
    let file = LoginFile::new(&dirs, prefix);
    let earlier = file.read()?;
    let settings = Settings::load(&dirs.global_ini(), &[(Layer::Client, prefix)], &[])?;
    let url = url.or(settings.text("url")).or(earlier.as_ref().map(|saved| &*saved.url));
    let url = url.ok_or_else(|| error!("give the server's URL after the prefix"))?;
    let url = oauth::protected_url(url).context(|| "the server's URL")?;
    if let Some(bearer) = settings.get("bearer").filter(|bearer| !bearer.value.is_empty()) {
        return Err(bearer.invalid("it would be used instead of a login; remove it first"));
    }
    let earlier = earlier.filter(|saved| saved.url == url.as_str());

    let discovery = Discovery::of(&url)?;
    let (client, receiver) = choose_client(args, &discovery, earlier.as_ref())?;
    let revocation_endpoint = discovery.endpoint("revocation_endpoint").unwrap_or_default().map(String::from);
    let tokens = oauth::sign_in(&client, receiver, !args.has("no-browser"))?;

    let scope = tokens.scope.as_deref().unwrap_or(&client.scope);
    let scope = if scope.is_empty() { String::new() } else { format!(" with scope {}", escape::shortened(scope, 400)) };
    let client_is_given = args.has("client-id") || earlier.is_some_and(|saved| saved.client_is_given);
    file.write(&Saved { url: url.into(), client, client_is_given, revocation_endpoint, tokens, missing_scope: None })?;
    options::print(&format!("Logged in to {}{scope}.\n", escape::line(prefix)))?;
    Ok(ExitCode::SUCCESS)
}

/// The client that the user names now or named before, or else a newly registered one.
fn choose_client(args: &Args, discovery: &Discovery, earlier: Option<&Saved>) -> Result<(Client, Receiver)> {
    let same_issuer = |saved: &&Saved| saved.client.issuer.as_ref().is_some_and(|it| it.name == discovery.issuer());
    let given = earlier.filter(|saved| saved.client_is_given && !args.has("client-id"));
    if given.is_some_and(|saved| !same_issuer(&saved)) {
        let issuer = escape::shortened(discovery.issuer(), 200);
        bail!("the server now uses {issuer}, which does not know the saved client; pass --client-id, or log out first");
    }
    let given = given.map(|saved| &saved.client);
    let held = earlier.filter(same_issuer).map(|it| [&*it.client.scope, it.missing_scope.as_deref().unwrap_or("")]);
    let scope = args.value("scope").map_or_else(|| discovery.scope_with(&held.unwrap_or_default()), Into::into);
    let secret = match args.value("client-secret-file") {
        Some(file) => Some(read_secret(file)?),
        None => given.and_then(|client| client.secret.clone()),
    };
    let redirect_uri = args.value("redirect-uri").or(given.map(|client| &*client.redirect_uri));
    let redirect_uri = redirect_uri.unwrap_or(DEFAULT_REDIRECT_URI);
    oauth::protected_url(redirect_uri).context(|| "--redirect-uri")?;
    let receiver = Receiver::at(redirect_uri);
    let client = match args.value("client-id").or(given.map(|client| &*client.id)) {
        Some(id) => discovery.client(id, secret.as_deref(), redirect_uri, &scope)?,
        None if secret.is_some() => bail!("--client-secret-file needs --client-id"),
        None => discovery.register(receiver.redirect_uri(), &scope)?,
    };
    Ok((client, receiver))
}

fn read_secret(file: &str) -> Result<String> {
    let text = fs::read_to_string(file).context(|| format!("cannot read {}", escape::line(file)))?;
    match text.trim_start_matches('\u{FEFF}').trim() {
        "" => bail!("{} is empty; it must hold the client's secret", escape::line(file)),
        secret => Ok(secret.into()),
    }
}

fn logout(args: &Args) -> Result<ExitCode> {
    let [prefix] = args.exactly()?;
    let file = LoginFile::new(&Dirs::from_env()?, prefix);
    if matches!(file.read(), Ok(None)) {
        bail!("there is no login for {}", escape::line(prefix));
    }
    if let Some(Saved { client, tokens, revocation_endpoint: Some(endpoint), .. }) = file.remove()? {
        client.revoke(&endpoint, &tokens).context(|| "the login is deleted here, but its tokens were not revoked")?;
    }
    options::print(&format!("Logged out of {}.\n", escape::line(prefix)))?;
    Ok(ExitCode::SUCCESS)
}
