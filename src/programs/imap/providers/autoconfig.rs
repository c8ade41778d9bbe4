//! A provider's autoconfig file, and the advice that is printed from it.
//!
//! Invariant: whatever the file says, each printed line is a comment or one login command.

use roxmltree::{Document, Node};

use crate::error::{Context, Result};
use crate::text::escape;

/// A real file has a few hundred, and looking through nested ones takes quadratic time.
const MAX_TAGS: usize = 4000;

/// What an autoconfig file says about IMAP.
#[derive(Clone)]
pub struct Provider {
    /// The mail domains that it serves, in lower case.
    pub domains: Vec<String>,
    name: String,
    notes: Vec<String>,
    servers: Vec<Server>,
    oauth: Option<OAuth>,
}

#[derive(Clone)]
struct Server {
    host: String,
    port: String,
    tls: &'static str,
    user: String,
    takes_password: bool,
    takes_oauth: bool,
}

#[derive(Clone)]
struct OAuth {
    issuer: String,
    scope: String,
    authorization_endpoint: String,
    token_endpoint: String,
}

fn named<'a>(parent: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    parent.descendants().filter(move |node| node.has_tag_name(name))
}

fn texts<'a>(parent: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = String> {
    named(parent, name).filter_map(|node| Some(node.text()?.split_whitespace().collect::<Vec<_>>().join(" ")))
}

fn text(parent: Node, name: &str) -> Option<String> {
    texts(parent, name).next()
}

impl Provider {
    /// Reads a file.
    pub fn parse(xml: &str) -> Result<Self> {
        if xml.matches('<').count() > MAX_TAGS {
            bail!("it has too many tags for an autoconfig file");
        }
        let document = Document::parse(xml.trim_start_matches('\u{FEFF}').trim_start()).context(|| "it is not XML")?;
        let root = document.root();
        let provider = named(root, "emailProvider").next().ok_or_else(|| error!("it has no emailProvider element"))?;
        let note = |node: Node| {
            let what = text(node, "instruction").or_else(|| text(node, "descr")).unwrap_or("Help".into());
            Some(format!("{what}: {}", node.attribute("visiturl").or(node.attribute("url"))?))
        };
        let oauth = |node| {
            Some(OAuth {
                issuer: text(node, "issuer")?,
                scope: text(node, "scope")?,
                authorization_endpoint: text(node, "authURL")?,
                token_endpoint: text(node, "tokenURL")?,
            })
        };
        Ok(Self {
            domains: texts(provider, "domain").map(|domain| domain.to_lowercase()).collect(),
            name: text(provider, "displayName").or(provider.attribute("id").map(String::from)).unwrap_or_default(),
            notes: named(root, "enable").chain(named(root, "documentation")).filter_map(note).collect(),
            servers: named(provider, "incomingServer").filter_map(Server::parse).collect(),
            oauth: named(root, "oAuth2").find_map(oauth),
        })
    }

    /// How its domains are marked in a list.
    pub fn mark(&self) -> String {
        self.oauth.as_ref().map_or("ISPDB".into(), |oauth| format!("OAuth: {}", oauth.issuer))
    }

    /// Notes, and the commands that start with `login`, for the address `local` at `domain`.
    pub fn advice(&self, login: &str, local: Option<&str>, domain: &str) -> Result<String> {
        if self.servers.is_empty() {
            bail!("the settings of {domain} name no IMAP server with TLS or STARTTLS");
        }
        let local = local.unwrap_or("YOUR-NAME");
        let fill = |text: &str| {
            let text = text.replace("%EMAILADDRESS%", "%EMAILLOCALPART%@%EMAILDOMAIN%");
            escape::shell_word(&escape::line(&text.replace("%EMAILDOMAIN%", domain).replace("%EMAILLOCALPART%", local)))
        };
        let command = |method: &str, Server { host, port, tls, user, .. }: &Server| {
            format!("{login} method {method} server {} port {} tls {tls} user {}", fill(host), fill(port), fill(user))
        };
        let comment = |text: &String| format!("# {}", escape::line(text));
        let mut lines: Vec<_> = [&self.name].into_iter().chain(&self.notes).map(comment).collect();
        if let Some(server) = self.servers.iter().find(|server| server.takes_oauth) {
            let [scope, authorization, token] = match &self.oauth {
                Some(oauth) => [&oauth.scope, &oauth.authorization_endpoint, &oauth.token_endpoint].map(|it| fill(it)),
                None => ["SCOPE", "AUTHORIZATION-URL", "TOKEN-URL"].map(String::from),
            };
            lines.push(
                "\n# OAuth2:\n# Register a desktop client with the provider, and fill in what is in capitals.".into(),
            );
            lines.push(format!(
                "{} oauth-client-id YOUR-CLIENT-ID oauth-redirect-uri http://127.0.0.1/ oauth-scope {scope} \
                 oauth-authorization-endpoint {authorization} oauth-token-endpoint {token}",
                command("oauth2", server)
            ));
        }
        if self.servers.iter().any(|server| server.takes_password) {
            lines.push("\n# Password:".into());
            lines.extend(self.servers.iter().filter(|it| it.takes_password).map(|server| command("password", server)));
        }
        Ok(lines.join("\n") + "\n")
    }
}

impl Server {
    fn parse(node: Node) -> Option<Self> {
        let tls = match (node.attribute("type")?, text(node, "socketType")?.to_uppercase().as_str()) {
            ("imap", "SSL") => "connect",
            ("imap", "STARTTLS") => "starttls",
            _ => return None,
        };
        let ways: Vec<_> = texts(node, "authentication").map(|way| way.to_lowercase()).collect();
        let server = Self {
            host: text(node, "hostname")?,
            port: text(node, "port")?,
            tls,
            user: text(node, "username").unwrap_or("%EMAILADDRESS%".into()),
            takes_password: ways.is_empty() || ways.iter().any(|way| way.starts_with("password") || way == "plain"),
            takes_oauth: ways.iter().any(|way| way == "oauth2"),
        };
        (server.takes_password || server.takes_oauth).then_some(server)
    }
}
