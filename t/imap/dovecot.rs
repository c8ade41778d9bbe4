//! A real Dovecot on loopback, run without privileges, and a second client that fills and inspects it.
//!
//! Invariant: every [`User`] has mail of its own, so tests that run at the same time share one server.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::sys::signal::Signal;

use crate::http::rig::Certificates;
use crate::support::{DEADLINE, Home, Process, wait_for};

/// It needs a literal in `LOGIN`, and would break an INI line or a quoted string.
pub const PASSWORD: &str = " pä\"ss\\ #=";

/// A running server.
pub struct Dovecot {
    /// Takes plain text and STARTTLS.
    pub port: u16,
    pub tls_port: u16,
    pub authority: String,
    master: Child,
    home: Home,
}

impl Dovecot {
    /// The server that other tests are using, or a new one.
    pub fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Dovecot>> = Mutex::new(Weak::new());
        let mut running = RUNNING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let dovecot = running.upgrade().unwrap_or_else(|| Arc::new(Self::start(None)));
        *running = Arc::downgrade(&dovecot);
        dovecot
    }

    /// A new server. With an `introspection_url`, it also takes the OAuth tokens that are vouched for there.
    pub fn start(introspection_url: Option<&str>) -> Self {
        let home = Home::unprivileged();
        let certificates = Certificates::create(&home, "tls");
        home.write("password", PASSWORD);
        // Another test may take a port between our choice and Dovecot's start.
        for _ in 0..5 {
            let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, tls_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
            home.write("dovecot.conf", configuration(&home, &certificates, [port, tls_port], introspection_url));
            let mut command = home.command("dovecot", &["-F", "-c", &home.absolute("dovecot.conf")]);
            let mut master = command.stdin(Stdio::null()).spawn().unwrap();
            let has_started = || home.exists("log") && home.read("log").contains("starting up");
            if wait_for("Dovecot", || has_started().then_some(true).or(master.try_wait().unwrap().map(|_| false))) {
                return Self { port, tls_port, authority: certificates.authority, master, home };
            }
            master.wait().unwrap();
        }
        panic!("Dovecot does not start; these tests are written for its version 2.3");
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        // Asked to stop, it would wait for its clients.
        let master = Process::with_id(self.master.id());
        master.iter().for_each(|master| master.signal(Signal::SIGSTOP));
        let family: Vec<_> = master.iter().flat_map(Process::descendants).chain(master.clone()).collect();
        family.iter().for_each(|process| process.signal(Signal::SIGKILL));
        self.master.wait().unwrap();
        family.iter().for_each(Process::wait_until_gone);
    }
}

fn configuration(home: &Home, tls: &Certificates, [port, tls_port]: [u16; 2], introspection: Option<&str>) -> String {
    let (dir, Certificates { certificate, key, .. }) = (home.dir().display().to_string(), tls);
    let [user, group] = ["id -un", "id -gn"].map(|command| home.sh(command).trim().to_owned());
    let oauth = introspection.map(|url| {
        let checks = "username_attribute = email\nactive_attribute = active\nactive_value = true";
        home.write("oauth.conf", format!("introspection_url = {url}\nintrospection_mode = post\n{checks}\n"));
        format!(
            "auth_mechanisms = plain xoauth2 oauthbearer
            passdb {{\n driver = oauth2\n mechanisms = xoauth2 oauthbearer\n args = {dir}/oauth.conf\n }}"
        )
    });
    let (oauth, password) = (oauth.unwrap_or_default(), STANDARD.encode(PASSWORD));
    format!(
        "base_dir = {dir}/run
        state_dir = {dir}/state
        log_path = {dir}/log
        protocols = imap
        listen = 127.0.0.1
        default_login_user = {user}
        default_internal_user = {user}
        default_internal_group = {group}
        first_valid_uid = 1
        ssl_cert = <{certificate}
        ssl_key = <{key}
        auth_failure_delay = 0
        mail_location = mdbox:~/mail
        mail_fsync = never
        {oauth}
        passdb {{\n driver = static\n mechanisms = plain\n args = password={{PLAIN.b64}}{password}\n }}
        userdb {{\n driver = static\n args = home={dir}/users/%n\n }}
        service anvil {{\n chroot =\n unix_listener anvil-auth-penalty {{\n mode = 0\n }}\n }}
        service imap-login {{
            chroot =
            service_count = 0
            inet_listener imap {{\n port = {port}\n }}
            inet_listener imaps {{\n port = {tls_port}\n }}
        }}
        namespace inbox {{
            inbox = yes
            separator = /
            mailbox Corbeille {{\n auto = create\n special_use = \\Trash\n }}
            mailbox Drafts {{\n auto = subscribe\n special_use = \\Drafts\n }}
        }}
        "
    )
}

/// An account on a server, and a home in which mcp-imap can use it.
pub struct User {
    pub name: String,
    pub home: Home,
    other: BufReader<TcpStream>,
    pub server: Arc<Dovecot>,
}

impl User {
    /// A new user, whose saved account uses TLS.
    pub fn on(server: Arc<Dovecot>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("user{}@example.net", COUNT.fetch_add(1, Ordering::Relaxed));
        let socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_nodelay(true).unwrap();
        let mut user = Self { name, home: Home::create(), other: BufReader::new(socket), server };
        user.imap(format!("LOGIN {} {{{}+}}\r\n{PASSWORD}", user.name, PASSWORD.len()));
        user.save_account("connect", user.server.tls_port);
        user
    }

    /// Where the account of an instance is saved.
    pub fn account_file(&self, instance: &str) -> PathBuf {
        self.home.config_dir().join(format!("imap/{instance}.ini"))
    }

    /// Writes the account file of the default instance.
    pub fn save_account(&self, tls: &str, port: u16) {
        let (user, password) = (&self.name, STANDARD.encode(PASSWORD));
        let keys =
            format!("server = 127.0.0.1\nport = {port}\ntls = {tls}\nuser = {user}\npassword-base64 = {password}\n");
        self.home.write(self.account_file("default"), format!("[account]\n{keys}"));
        fs::set_permissions(self.account_file("default"), Permissions::from_mode(0o600)).unwrap();
    }

    /// The command for an mcp-imap that trusts the server.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command("mcp-imap", args);
        command.env("PERL_ANYEVENT_CA_FILE", &self.server.authority);
        command
    }

    /// Runs a command as another client of the account. It must succeed. Returns all that the server said.
    #[track_caller]
    pub fn imap(&mut self, command: impl AsRef<[u8]>) -> String {
        self.other.get_mut().write_all(&[b"other ", command.as_ref(), b"\r\n"].concat()).unwrap();
        let mut said = String::new();
        loop {
            let mut line = Vec::new();
            assert!(self.other.read_until(b'\n', &mut line).unwrap() > 0, "Dovecot hung up after: {said}");
            said += &String::from_utf8_lossy(&line);
            if line.starts_with(b"other ") {
                assert!(line.starts_with(b"other OK"), "{said}");
                return said;
            }
        }
    }

    /// Runs a script of the server's administrator in this user's directory. Its `doveadm` works on that mail.
    pub fn administer(&self, script: &str) {
        let (home, name) = (&self.server.home, &self.name);
        let (configuration, own) = (home.absolute("dovecot.conf"), name.split('@').next().unwrap());
        let own = home.absolute(format!("users/{own}"));
        let doveadm = format!("doveadm() {{ HOME={own} USER={name} command doveadm -c {configuration} \"$@\"; }}");
        home.sh(&format!("{doveadm}; cd {own}; {script}"));
    }

    /// Adds messages to a mailbox, which is spelt as on the wire.
    pub fn append(&mut self, mailbox: &str, messages: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut command = format!("APPEND {mailbox}").into_bytes();
        for message in messages {
            command.extend(
                format!(" {}{{{}+}}\r\n", if message.as_ref().contains(&0) { "~" } else { "" }, message.as_ref().len())
                    .bytes(),
            );
            command.extend(message.as_ref());
        }
        self.imap(command);
    }

    /// Adds a short message with the subject `note N` for each number.
    pub fn append_notes(&mut self, mailbox: &str, numbers: impl IntoIterator<Item = u32>) {
        let head = "From: Ann <ann@example.net>\r\nDate: Mon, 2 Nov 2026 10:00:00 +0000";
        self.append(mailbox, numbers.into_iter().map(|n| format!("{head}\r\nSubject: note {n}\r\n\r\nBody {n}.\r\n")));
    }
}
