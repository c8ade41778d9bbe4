//! `mcp-imap providers`: finds a provider's settings and prints the login commands for them.
//!
//! Invariant: only the domain of an address leaves this machine, and nobody else's OAuth client ID is offered.

mod autoconfig;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use autoconfig::Provider;

use super::account::AccountFile;
use crate::config::options::{self, Args};
use crate::config::store;
use crate::error::{Context, Result};
use crate::net::agent;
use crate::text::escape;

/// Thunderbird's public database of providers.
const ISPDB: &str = "https://autoconfig.thunderbird.net";

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(8);
const MAX_DOWNLOAD_BYTES: u64 = 1_000_000;

/// Where settings come from.
enum Source<'a> {
    Files(Vec<Provider>),
    Web(&'a dyn Fn(&str) -> Result<String>),
}

/// Runs the subcommand.
pub fn run(file: &AccountFile, args: &Args) -> Result<()> {
    let [search] = if args.operands.is_empty() && args.rest.is_empty() { [""] } else { args.exactly()? };
    if args.has("provider-file") {
        remark!("mcp-imap: --provider-file is not read, as its client IDs belong to another program");
    }
    let source = match args.value("ispdb-file") {
        Some(path) => Source::Files(read_files(path.as_ref())?),
        None => Source::Web(&download),
    };
    options::print(&source.answer(search.trim(), &file.login_command())?)
}

fn read_files(path: &Path) -> Result<Vec<Provider>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut files = vec![path.to_owned()];
    if fs::metadata(path).context(unreadable)?.is_dir() {
        files = fs::read_dir(path).context(unreadable)?.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "xml"));
        files.sort();
    }
    files.iter().map(|file| Provider::parse(&store::read(file)?).context(|| file.display())).collect()
}

fn download(url: &str) -> Result<String> {
    let request = agent::for_one_request(&agent::parse_url(url)?)?.get(url);
    let mut response = request.config().timeout_global(Some(DOWNLOAD_LIMIT)).build().call().context(|| "no answer")?;
    if response.status() != 200 {
        bail!("HTTP status {}", response.status().as_u16());
    }
    let body = response.body_mut().with_config().limit(MAX_DOWNLOAD_BYTES).lossy_utf8(true);
    body.read_to_string().context(|| "cannot read the answer")
}

impl Source<'_> {
    fn answer(&self, search: &str, login: &str) -> Result<String> {
        let (local, domain) = search.rsplit_once('@').map_or((None, search), |(local, domain)| (Some(local), domain));
        let domain = domain.to_lowercase();
        let advise = |domain: &str| self.provider(domain)?.advice(login, local, domain);
        // Whatever has a dot is tried as a domain first.
        let as_domain = (local.is_some() || domain.trim_matches('.').contains('.')).then(|| advise(&domain));
        let as_domain = match as_domain {
            Some(outcome) if outcome.is_ok() || local.is_some() => return outcome,
            other => other,
        };
        let hits = self.domains().map(|all| Vec::from_iter(all.into_iter().filter(|(name, _)| name.contains(&domain))));
        match (hits.as_deref(), as_domain) {
            (Err(_) | Ok([]), Some(failure)) => failure,
            (Err(error), None) => Err(error.clone()),
            (Ok([]), None) => bail!("no known domain contains \"{}\"; try your address", escape::line(&domain)),
            (Ok([(only, _)]), _) if !domain.is_empty() => advise(only),
            (Ok(hits), _) => {
                Ok(hits.iter().map(|(name, mark)| escape::line(name) + "\t" + &escape::line(mark) + "\n").collect())
            }
        }
    }

    /// Each known domain, with how its entry is marked.
    fn domains(&self) -> Result<BTreeMap<String, String>> {
        match self {
            Self::Files(providers) => {
                let marked = |one: &Provider| Vec::from_iter(one.domains.iter().map(|name| (name.clone(), one.mark())));
                Ok(providers.iter().flat_map(marked).collect())
            }
            Self::Web(get) => {
                let url = format!("{ISPDB}/generated_files.json");
                let failed = || format!("cannot get the list of domains from {url}");
                let files: Vec<String> = serde_json::from_str(&get(&url).context(failed)?).context(failed)?;
                Ok(files.iter().filter_map(|file| Some((file.rsplit('/').next()?.into(), "ISPDB".into()))).collect())
            }
        }
    }

    fn provider(&self, domain: &str) -> Result<Provider> {
        let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !domain.split('.').all(is_label) {
            bail!("\"{}\" is not a domain; write an international one in its xn-- form", escape::line(domain));
        }
        match self {
            Self::Files(providers) => {
                let listing = providers.iter().find(|provider| provider.domains.iter().any(|name| name == domain));
                listing.cloned().ok_or_else(|| error!("--ispdb-file has no settings for {domain}"))
            }
            Self::Web(get) => {
                let mut failures = String::new();
                for url in [
                    format!("https://autoconfig.{domain}/mail/config-v1.1.xml"),
                    format!("https://{domain}/.well-known/autoconfig/mail/config-v1.1.xml"),
                    format!("{ISPDB}/v1.1/{domain}"),
                ] {
                    match get(&url).and_then(|xml| Provider::parse(&xml)) {
                        Ok(provider) => return Ok(provider),
                        Err(cause) => failures += &format!("\n  {url}: {}", escape::shortened(cause.message(), 200)),
                    }
                }
                bail!("found no settings for {domain}; ask the provider for its IMAP server. Tried:{failures}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const XML: &str = r#"<clientConfig><emailProvider><incomingServer type="imap"><hostname>imap.a.test</hostname>
        <port>993</port><socketType>SSL</socketType></incomingServer></emailProvider></clientConfig>"#;

    /// The answer for `search`, and the URLs that were asked.
    fn look_up(search: &str) -> (Result<String>, Vec<String>) {
        let asked = RefCell::new(Vec::new());
        let get = |url: &str| {
            asked.borrow_mut().push(url.to_owned());
            match url.strip_prefix(ISPDB) {
                Some("/v1.1/a.test") => Ok(XML.into()),
                Some("/generated_files.json") => Ok(r#"["a.test", "b.test"]"#.into()),
                None if url.contains("well-known") => Ok("<html>parked</html>".into()),
                _ => bail!("HTTP status 404"),
            }
        };
        (Source::Web(&get).answer(search, "login"), asked.take())
    }

    #[test]
    fn three_places_are_tried_in_order_and_told_only_the_domain() {
        let (answer, asked) = look_up("jo@A.test");
        assert!(
            answer.unwrap().contains("login method password server imap.a.test port 993 tls connect user jo@a.test")
        );
        let well_known = "https://a.test/.well-known/autoconfig/mail/config-v1.1.xml";
        assert_eq!(
            asked,
            ["https://autoconfig.a.test/mail/config-v1.1.xml", well_known, &format!("{ISPDB}/v1.1/a.test")]
        );
        assert!(look_up("c.test").0.unwrap_err().message().contains("/v1.1/c.test: HTTP status 404"));
        assert_eq!(look_up("jo@a.test/x?").1, [""; 0]);
    }

    #[test]
    fn a_piece_of_a_name_lists_or_selects() {
        assert_eq!(look_up("test").0.unwrap(), "a.test\tISPDB\nb.test\tISPDB\n");
        assert!(look_up("a.te").0.unwrap().contains("server imap.a.test"));
    }

    #[test]
    fn a_download_is_bounded_and_follows_no_redirect() {
        let served = |status: &str, body: &str| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let url = format!("http://{}/", listener.local_addr().unwrap());
            let reply = format!("HTTP/1.1 {status}\r\nLocation: /b\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            std::thread::spawn(move || {
                let (mut socket, _) = listener.accept().unwrap();
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                socket.write_all(reply.as_bytes()).ok();
            });
            download(&url).map_err(|error| error.to_string())
        };
        assert_eq!(served("200 OK", "x"), Ok("x".into()));
        assert_eq!(served("302 Found", ""), Err("HTTP status 302".into()));
        assert!(served("200 OK", &"x".repeat(1_000_001)).unwrap_err().contains("limit"));
    }
}
