//! Signing in with OAuth: Dovecot checks each token with the same local provider that issued it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use super::relay::Relay;
use super::{Dovecot, User, inbox};
use crate::support::{Value, assert_contains, assert_lacks, json, wait_for};

#[derive(Default)]
struct State {
    user: String,
    challenge: String,
    /// Numbers the tokens. Only the latest refresh token works.
    issued: u32,
    /// Access tokens up to this number are revoked.
    revoked: u32,
    is_down: bool,
    withholds_refresh: bool,
}

impl State {
    fn answer(&mut self, form: &HashMap<String, String>) -> (u16, Value) {
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let is_granted = match field("grant_type") {
            "" => {
                let number = field("token").strip_prefix("access-").and_then(|number| number.parse().ok());
                return (200, json!({"active": number > Some(self.revoked), "email": self.user}));
            }
            _ if self.is_down => return (503, json!({})),
            "refresh_token" => field("refresh_token") == format!("refresh-{}", self.issued),
            _ => {
                field("code") == "c" && URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier"))) == self.challenge
            }
        };
        if !is_granted || field("client_id") != "mine" {
            return (400, json!({"error": "invalid_grant"}));
        }
        self.issued += 1;
        let (access, refresh) = (format!("access-{}", self.issued), format!("refresh-{}", self.issued));
        let refresh = (!self.withholds_refresh).then_some(refresh);
        (200, json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": 3600}))
    }
}

struct Rig {
    user: User,
    url: String,
    state: Arc<Mutex<State>>,
}

impl Rig {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, state) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let served = Arc::clone(&state);
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| serve(&socket, &served)));
        let user = User::on(Arc::new(Dovecot::start(Some(&url))));
        state.lock().unwrap().user.clone_from(&user.name);
        Self { user, url, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Runs `login` with further `keys`, acting as the browser. Returns whether it succeeded, and what it said.
    fn login(&self, keys: &str, paste: bool) -> (bool, String) {
        let (Self { user, url, .. }, port) = (self, self.user.server.tls_port);
        let line = format!(
            "login --no-browser method oauth2 server 127.0.0.1 user {} oauth-client-id mine oauth-scope mail \
             oauth-authorization-endpoint {url}auth oauth-token-endpoint {url}token oauth-redirect-uri \
             http://127.0.0.1/back oauth-auth-access_type offline {}",
            user.name,
            if keys.contains("port") { keys.into() } else { format!("port {port} {keys}") }
        );
        let mut command = user.command(&line.split_whitespace().collect::<Vec<_>>());
        let said = File::create(user.home.path("said")).unwrap();
        let mut login = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(said).spawn().unwrap();
        let shown = wait_for("the address to visit", || {
            let said = user.home.read("said");
            said.split_inclusive('\n').find(|line| line.contains("/auth?") && line.ends_with('\n')).map(Url::parse)
        });
        let query: HashMap<_, _> = shown.unwrap().query_pairs().into_owned().collect();
        assert_eq!([&query["access_type"], &query["scope"]], ["offline", "mail"]);
        self.state().challenge.clone_from(&query["code_challenge"]);
        let redirect = format!("{}?code=c&state={}", query["redirect_uri"], query["state"]);
        if paste {
            writeln!(login.stdin.as_ref().unwrap(), "{redirect}").unwrap();
        } else {
            user.home.run("curl", &["-sS", &redirect]).assert_success();
        }
        wait_for("the end of login", || login.try_wait().unwrap());
        (login.wait().unwrap().success(), user.home.read("said"))
    }

    fn saved(&self) -> String {
        self.user.home.read(self.user.account_file("default"))
    }
}

fn serve(mut socket: &TcpStream, state: &Mutex<State>) {
    let mut input = BufReader::new(socket);
    let head: Vec<_> = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    input.read_exact(&mut body).unwrap();
    let (status, json) = state.lock().unwrap().answer(&form_urlencoded::parse(&body).into_owned().collect());
    let (json, kind) = (json.to_string(), "Content-Type: application/json\r\nConnection: close");
    write!(socket, "HTTP/1.1 {status} X\r\n{kind}\r\nContent-Length: {}\r\n\r\n{json}", json.len()).ok();
}

#[test]
fn a_login_through_the_loopback_receiver_lasts_through_rotation_races_and_outages() {
    need_dovecot!();
    need_programs!("curl");
    let rig = Rig::start();
    let (signed_in, said) = rig.login("", false);
    assert!(signed_in, "{said}");
    let token_line =
        |number: u32| format!("oauth-refresh-token-base64 = {}", STANDARD.encode(format!("refresh-{number}")));
    assert_contains(&rig.saved(), &token_line(1));
    assert_lacks(&rig.saved(), "access-");

    let by_hand = format!("# mine\r\n{}", rig.saved().replace('\n', "\r\n"));
    rig.user.home.write(rig.user.account_file("default"), &by_hand);
    let mut servers = [(); 3].map(|()| rig.user.serve());
    let calls = servers.each_mut().map(|server| [(); 2].map(|()| server.begin_call("lsub", json!({}))));
    for (server, calls) in servers.iter_mut().zip(calls) {
        calls.into_iter().for_each(|call| _ = server.reply(call).assert_ok());
    }
    drop(servers);
    assert_eq!(rig.saved(), by_hand.replace(&token_line(1), &token_line(4)));

    rig.state().is_down = true;
    let mut server = rig.user.serve();
    inbox(&mut server).assert_tool_error("503");
    assert_contains(&rig.saved(), &token_line(4));
    rig.state().is_down = false;
    inbox(&mut server).assert_ok();

    rig.state().issued = 99;
    inbox(&mut rig.user.serve()).assert_tool_error("sign in again with: mcp-imap --name default login");
}

#[test]
fn a_pasted_redirect_works_with_either_mechanism_and_a_revoked_token_is_replaced() {
    need_dovecot!();
    let rig = Rig::start();
    let relay = Relay::watching(&rig.user);
    let password_account = rig.saved();
    rig.state().withholds_refresh = true;
    let (signed_in, said) = rig.login("", true);
    assert!(!signed_in && said.contains("gave no refresh token") && rig.saved() == password_account, "{said}");
    rig.state().withholds_refresh = false;

    for mechanism in ["XOAUTH2", "OAUTHBEARER"] {
        let (signed_in, said) = rig.login(&format!("tls none port {} oauth-sasl {mechanism}", relay.port), true);
        assert!(signed_in, "{said}");
        let mut server = rig.user.serve();
        inbox(&mut server).assert_ok();
        let issued = rig.state().issued;
        rig.state().revoked = issued;
        relay.hang_up();
        inbox(&mut server).assert_ok();
        assert_eq!(relay.sent(&format!("AUTHENTICATE {mechanism}")).len(), 4);
    }
    rig.state().revoked = u32::MAX;
    let error = inbox(&mut rig.user.serve()).error_text();
    assert_contains(&error, "AUTHENTICATIONFAILED");
    assert_contains(&error, "invalid_token");
    assert_lacks(&error, "access-");
}
