//! Checks the ports and certificates that the settings name.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use super::report::{Report, Topic};
use super::settings::Scope;
use super::{files, processes};
use crate::config::credentials::Secret;
use crate::config::{Dirs, Setting};
use crate::error::{Context, Result};
use crate::net::address::{HostPort, to_listen_on};
use crate::net::tls::{self, Identity};
use crate::server::listener::configured_url;

/// Time enough to renew a certificate.
const NOTICE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

pub fn check(report: &Report, dirs: &Dirs, scopes: &[Scope]) {
    let (ports, certificates) = (report.about("ports"), report.about("certificates"));
    let mut claimed = HashMap::new();
    for scope in scopes {
        if let Some(Some(address)) = ports.expect(address_of(scope, dirs)) {
            check_port(&ports, scope, address, &mut claimed);
        }
        check_certificate(&certificates, scope);
    }
    if !scopes.is_empty() && scopes.iter().all(|scope| scope.settings.get("bind").is_none()) {
        ports.ok("no setting names one");
    }
    if cfg!(feature = "tls") {
        match tls::count_authorities() {
            Ok(count) => certificates.ok(format!("outgoing connections trust {count} authorities")),
            Err(why) if std::env::var_os("PERL_ANYEVENT_CA_FILE").is_some() => certificates.fault(why),
            Err(why) => certificates.note(why),
        }
    }
}

/// Where it would listen, if that is known.
fn address_of(Scope { program, instance, is_certain, settings }: &Scope, dirs: &Dirs) -> Result<Option<SocketAddr>> {
    let bind = settings.get("bind").map(place).transpose()?.unwrap_or(HostPort { host: "", port: None });
    if bind.port == Some(0) {
        return Ok(None);
    }
    // Without a secret, asking for the URL would make one.
    let secret = Secret::of(settings)?;
    if secret.is_some() {
        configured_url(dirs, program, instance, None)?;
    }
    let derived = secret.filter(|_| *is_certain).map(|secret| secret.port(program, instance));
    let Some(port) = bind.port.or(derived) else { return Ok(None) };
    to_listen_on(bind.host, port).map(Some).map_err(|why| error!("{why}; mend the setting bind"))
}

fn place(setting: &Setting) -> Result<HostPort<'_>> {
    HostPort::parse(&setting.value).map_err(|why| setting.invalid(why))
}

/// `claimed` holds the origin of each `bind` that was met.
fn check_port(topic: &Topic, scope: &Scope, address: SocketAddr, claimed: &mut HashMap<SocketAddr, String>) {
    let bind = scope.settings.get("bind");
    let origin = bind.map_or_else(|| format!("{} --name {}", scope.program, scope.instance), |it| it.origin.clone());
    match claimed.insert(address, origin.clone()) {
        Some(earlier) if earlier == origin => return,
        Some(earlier) => topic.note(format!("{origin}: {earlier} has {address} too; only one can listen at a time")),
        None => {}
    }
    let fault = match TcpListener::bind(address).map_err(|cause| (cause.kind(), cause)) {
        Ok(_) if bind.is_none() => return,
        Ok(_) => return topic.ok(format!("{origin}: {address} is free")),
        Err((ErrorKind::AddrInUse, _)) => match processes::listening_on(address.port()) {
            Some(holder) if holder.server().is_some() => {
                return topic.ok(format!("{origin}: {holder} listens on {address}"));
            }
            Some(holder) => format!("{origin}: {address} is taken by {holder}; stop that, or bind another port"),
            None => format!("{origin}: {address} is taken by another account; bind another port"),
        },
        Err((_, cause)) => format!("{origin}: cannot listen on {address}: {cause}; bind another address"),
    };
    // A server without the setting may never be asked to listen.
    if bind.is_some() { topic.fault(fault) } else { topic.note(fault) }
}

fn check_certificate(topic: &Topic, Scope { settings, .. }: &Scope) {
    let (certificate, key) = (settings.get("tls_cert"), settings.get("tls_key"));
    let Some((certificate, key)) = certificate.or(key).zip(key.or(certificate)) else { return };
    let (file, key_file) = (Path::new(&certificate.value), Path::new(&key.value));
    let host = ["url_host", "bind"].into_iter().find_map(|key| Some(place(settings.get(key)?).ok()?.host));
    let host = host.filter(|host| !["", "0.0.0.0", "::"].contains(host));
    let check = |ahead| tls::check_certificate(file, host, ahead);
    let usable = Identity::load(file, key_file).and_then(|_| check(Duration::ZERO));
    if topic.expect(usable.context(|| &certificate.origin)).is_some() {
        match check(NOTICE) {
            Ok(()) => topic.ok(format!("{} is current, and fits its key", file.display())),
            Err(why) => topic.note(why),
        }
    }
    // A key that a group shares, such as ssl-cert, is often meant to be.
    files::exposure(key_file).into_iter().for_each(|why| topic.note(why));
}
