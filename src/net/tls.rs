//! TLS: the server's certificate, the client's trust, and the encryption of one connection.
//!
//! Invariant: the cipher state is never locked while the socket is waited for, so reading never holds up writing.

use super::agent::trust_advice;
use super::stream::Socket;
use crate::error::{Context, Result};
use crate::sys::{clock, lock};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs};
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// Names a file of certificates that replace the system's for outgoing connections.
const CA_FILE_VARIABLE: &str = "PERL_ANYEVENT_CA_FILE";

/// The most plaintext that one TLS record holds.
const RECORD_BYTES: usize = 16 * 1024;

/// `ring` is the smallest provider. It lacks post-quantum key exchange; this is the one place to change that.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A certificate chain with its private key.
#[derive(Clone)]
pub struct Identity(Arc<ServerConfig>);

impl Identity {
    /// Reads two PEM files, which may be the same one.
    pub fn load(certificate_file: &Path, key_file: &Path) -> Result<Self> {
        let chain = read_certificates(certificate_file)?;
        let key = match PrivateKeyDer::from_pem_slice(&read_pem(key_file)?) {
            Err(pem::Error::NoItemsFound) => {
                bail!("{} holds no unencrypted PEM private key; name one with --tls-key", key_file.display())
            }
            key => key.context(|| format!("{} is not valid PEM", key_file.display()))?,
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| {
                let (certificate_file, key_file) = (certificate_file.display(), key_file.display());
                match cause {
                    rustls::Error::InconsistentKeys(_) => {
                        error!("the key in {key_file} does not belong to the first certificate in {certificate_file}")
                    }
                    cause => error!("cannot use {certificate_file} with the key in {key_file}: {cause}"),
                }
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Self(Arc::new(config)))
    }
}

/// Why clients would refuse the first certificate in `file`, `ahead` from now: for its dates, or for `host`.
pub fn check_certificate(file: &Path, host: Option<&str>, ahead: Duration) -> Result<()> {
    let (chain, shown) = (read_certificates(file)?, file.display());
    let certificate = ParsedCertificate::try_from(&chain[0]).context(|| format!("cannot read {shown}"))?;
    let (then, nobody) = (UnixTime::since_unix_epoch(clock::now() + ahead), RootCertStore::empty());
    let date = |time: UnixTime| clock::rfc3339(Duration::from_secs(time.as_secs()));
    // Dates are judged before trust, which differs from client to client.
    match verify_server_cert_signed_by_trust_anchor(&certificate, &nobody, &[], then, &[]) {
        Err(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => {
            let tense = if ahead.is_zero() { "expired" } else { "expires" };
            bail!("{shown} {tense} at {}; renew it, and restart the server", date(not_after))
        }
        Err(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. })) => {
            bail!("{shown} is not valid before {}; check the clock", date(not_before))
        }
        _ => {}
    }
    let Some(host) = host else { return Ok(()) };
    match ServerName::try_from(host).map(|name| verify_server_name(&certificate, &name)) {
        Ok(Ok(())) => Ok(()),
        _ => bail!("{shown} is not for {host}, which the URL names; get one that is, or set url_host"),
    }
}

/// How many authorities outgoing connections trust.
pub fn count_authorities() -> Result<usize> {
    roots().map(<[_]>::len)
}

fn read_pem(file: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(file).context(|| format!("cannot read {}", file.display()))?;
    Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(file)?).collect();
    let chain = chain.context(|| format!("{} is not valid PEM", file.display()))?;
    if chain.is_empty() {
        bail!("{} holds no PEM certificate (a block that starts -----BEGIN CERTIFICATE-----)", file.display());
    }
    Ok(chain)
}

/// The authorities that outgoing connections trust. They are read once, on first use.
fn roots() -> Result<&'static [CertificateDer<'static>]> {
    static ROOTS: LazyLock<Result<Vec<CertificateDer>>> = LazyLock::new(|| {
        let roots = match env::var_os(CA_FILE_VARIABLE).filter(|file| !file.is_empty()) {
            Some(file) => read_certificates(file.as_ref()).context(|| CA_FILE_VARIABLE)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        if roots.is_empty() {
            bail!("this system has no trusted certificates; install ca-certificates or set {CA_FILE_VARIABLE}");
        }
        Ok(roots)
    });
    ROOTS.as_deref().map_err(Clone::clone)
}

/// Makes an HTTP client verify servers against the trusted certificates.
pub(super) fn with_trust(config: ConfigBuilder<AgentScope>) -> Result<ConfigBuilder<AgentScope>> {
    let roots = RootCerts::from(roots()?.iter().map(|root| Certificate::from_der(root)));
    Ok(config.tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots).build()))
}

fn client_connection(host: &str) -> Result<ClientConnection> {
    let mut trusted = RootCertStore::empty();
    trusted.add_parsable_certificates(roots()?.iter().cloned());
    let name = ServerName::try_from(host.to_owned()).context(|| "cannot verify a certificate for that host")?;
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map(|builder| builder.with_root_certificates(trusted).with_no_client_auth())
        .and_then(|config| ClientConnection::new(Arc::new(config), name))
        .context(|| "cannot start TLS")
}

/// The TLS state of one connection.
pub(super) struct Session {
    connection: Mutex<rustls::Connection>,
    /// Bytes from the wire that wait their turn: rustls takes more only once its text has been read.
    backlog: Mutex<VecDeque<u8>>,
}

impl Session {
    pub(super) fn accept(identity: &Identity, socket: &Socket, limit: Duration) -> io::Result<Self> {
        let connection = ServerConnection::new(identity.0.clone()).map_err(io::Error::other)?;
        Self::shake_hands(connection.into(), socket, limit)
    }

    pub(super) fn connect(host: &str, socket: &Socket, limit: Duration) -> io::Result<Self> {
        let connection = client_connection(host).map_err(io::Error::other)?;
        Self::shake_hands(connection.into(), socket, limit).map_err(|cause| {
            match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    io::Error::new(cause.kind(), format!("{cause}; {}", trust_advice(&cause.to_string())))
                }
                _ => cause,
            }
        })
    }

    fn shake_hands(connection: rustls::Connection, socket: &Socket, limit: Duration) -> io::Result<Self> {
        let session = Self { connection: Mutex::new(connection), backlog: Mutex::default() };
        let start = Instant::now();
        session.transmit(socket, |_| Ok(()))?;
        while lock(&session.connection).is_handshaking() {
            let received = session.receive(socket, Some(limit.saturating_sub(start.elapsed())));
            // After a failure, this is the alert that tells the peer why.
            let answered = session.transmit(socket, |_| Ok(()));
            if received? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            answered?;
        }
        Ok(session)
    }

    pub(super) fn read(&self, socket: &Socket, buffer: &mut [u8], limit: Option<Duration>) -> io::Result<usize> {
        let (start, mut left) = (Instant::now(), limit);
        loop {
            match lock(&self.connection).reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            // Every protocol above this one frames its messages, so a missing close_notify hides nothing.
            if self.receive(socket, left)? == 0 {
                return Ok(0);
            }
            left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
        }
    }

    pub(super) fn write(&self, socket: &Socket, bytes: &[u8]) -> io::Result<()> {
        let mut pieces = bytes.chunks(2 * RECORD_BYTES);
        pieces.try_for_each(|piece| self.transmit(socket, |connection| connection.writer().write_all(piece)))
    }

    pub(super) fn close(&self, socket: &Socket) -> io::Result<()> {
        lock(&self.connection).send_close_notify();
        self.transmit(socket, |_| Ok(()))
    }

    /// Moves some bytes from the wire into the session. Returns how many, which is 0 at the end.
    fn receive(&self, socket: &Socket, limit: Option<Duration>) -> io::Result<usize> {
        let mut backlog = lock(&self.backlog);
        if backlog.is_empty() {
            let mut wire = [0; RECORD_BYTES];
            let count = socket.read(&mut wire, limit)?;
            backlog.extend(&wire[..count]);
        }
        let mut connection = lock(&self.connection);
        let count = connection.read_tls(&mut *backlog)?;
        connection.process_new_packets().map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?;
        Ok(count)
    }

    /// Lets `prepare` queue something, then writes all that is queued.
    fn transmit(
        &self,
        socket: &Socket,
        prepare: impl FnOnce(&mut rustls::Connection) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut connection, mut wire) = (lock(&self.connection), Vec::new());
        prepare(&mut connection)?;
        while connection.wants_write() {
            connection.write_tls(&mut wire)?;
        }
        drop(connection);
        socket.write(&wire)
    }
}
