//! Serves over HTTP: one port for TLS, MCP, the JSON API and the guests that dial in.
//!
//! Invariant: the thread that reads a request answers it, and nothing but a request's head is read before its
//! token is checked. No token reaches the log.

mod admission;
mod api;
mod bodies;
mod connection;
mod endpoint;
mod exchange;
mod guests;
mod links;
mod openapi;
mod sessions;
mod streamable;

use std::process::ExitCode;
use std::sync::Arc;

pub use endpoint::configured_url;
pub use guests::{Guest, Guests};

use super::{Server, Startup};
use crate::config::credentials::{Holder, Secret};
use crate::config::options::{self, Opt};
use crate::error::{Context, Result};
use crate::net::tls::Identity;
use crate::sys::threads;
use bodies::Bodies;
use endpoint::Endpoint;
use links::Links;
use sessions::Sessions;

/// The options of a server that listens.
pub const OPTIONS: &[Opt] = &[
    Opt::value("bind", "ADDRESS", "Listen on HOST:PORT, [IPV6]:PORT, HOST or :PORT, which is loopback.").sets("bind"),
    Opt::value("token", "TOKEN", "Accept this token, in place of all configured users and tokens. Repeatable."),
    Opt::value("tls-cert", "FILE", "Speak TLS too, with the certificate chain in this PEM file.").sets("tls_cert"),
    Opt::value("tls-key", "FILE", "The PEM file with the key, if the certificate's has none.").sets("tls_key"),
    Opt::value("print-url", "USER", "Print the URL of every user, or of one, and exit.").optional(),
    Opt::value("print-urls", "USER", "The same as --print-url.").optional(),
];

/// What all connections share.
struct Listener {
    server: Arc<Server>,
    endpoint: Endpoint,
    identity: Option<Identity>,
    sessions: Sessions,
    bodies: Bodies,
}

impl Listener {
    /// Whether a token that was accepted earlier still is.
    fn still_admits(&self, holder: &Holder) -> bool {
        self.endpoint.tokens.current().is_ok_and(|roster| roster.find(&holder.token).is_some())
    }

    /// Whether it is known to have ended. A file that is broken for a moment ends no call.
    fn has_revoked(&self, holder: &Holder) -> bool {
        self.endpoint.tokens.current().is_ok_and(|roster| roster.find(&holder.token).is_none())
    }
}

/// Does what needs no server, such as printing its URL.
pub(super) fn instead_of_serving(startup: &Startup) -> Result<Option<ExitCode>> {
    let Some(user) = startup.args.value("print-url").or(startup.args.value("print-urls")) else { return Ok(None) };
    let (endpoint, user) = (Endpoint::read(startup)?, Some(user).filter(|user| !user.is_empty()));
    // Whoever means one user's URL must not be handed another's to pass on.
    if let (None, [operand]) = (user, &startup.args.operands[..]) {
        let names_it = |holder: &Arc<Holder>| holder.user.as_deref().is_some_and(|name| operand == name);
        if endpoint.tokens.current()?.holders().iter().any(names_it) {
            bail!("for one user's URL, write --print-url={}; for all, leave that word out", operand.to_string_lossy());
        }
    }
    let urls = endpoint.urls(user)?;
    options::print(&urls).map(|()| Some(ExitCode::SUCCESS))
}

/// Listens until the process is told to end.
pub(super) fn serve(server: Arc<Server>, startup: &Startup) -> Result<()> {
    open(server, startup).map(|run| run())
}

/// Listens on a thread of its own if the service has guests, who need the port whatever the client uses.
pub(super) fn serve_beside_stdio(server: &Arc<Server>, startup: &Startup) -> Result<()> {
    if server.service.guests().is_some() {
        let run = open(server.clone(), startup)?;
        threads::spawn("listener", run).context(|| "cannot start the listener")?;
    }
    Ok(())
}

/// Binds the port, and returns the work of serving it.
fn open(server: Arc<Server>, startup: &Startup) -> Result<impl FnOnce() + use<>> {
    let endpoint = Endpoint::read(startup)?;
    let identity = endpoint.identity()?;
    endpoint.tokens.current()?;
    let links = Links::bind(endpoint.address, endpoint.max_connections)?;
    let address = links.address()?;
    if let Some(warning) = Secret::exposure(&startup.dirs.global_ini()).filter(|_| !startup.args.has("token")) {
        server.log.warn(warning);
    }
    if identity.is_none() && !crate::net::address::is_loopback(address.ip()) {
        server.log.warn("without --tls-cert, tokens and results cross the network unencrypted");
    }
    let report = format!("listening on {address} {}", if identity.is_some() { "with TLS" } else { "without TLS" });
    // Nothing else can tell a port that the kernel chose.
    if endpoint.address.port() == 0 {
        server.log.warn(report)
    } else {
        server.log.activity(report)
    }
    let listener =
        Arc::new(Listener { server, endpoint, identity, sessions: Sessions::default(), bodies: Bodies::default() });
    Ok(move || links.run(&listener))
}
