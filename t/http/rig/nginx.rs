//! A real nginx in front of several servers, with the configuration that docs/http.md gives.

use std::net::{TcpListener, TcpStream};
use std::process::Child;

use super::{Certificates, Listening};
use crate::support::{Example, Home, wait_for};

/// Dropping it kills nginx.
pub struct Nginx {
    child: Child,
    pub port: u16,
}

impl Nginx {
    /// Starts one on loopback, with TLS if there are certificates. `edit` may change the documented text.
    pub fn start(
        home: &Home,
        servers: &[Listening; 2],
        tls: Option<&Certificates>,
        edit: impl Fn(&str) -> String,
    ) -> Self {
        let documented = edit(&Example::at("http.md#behind-nginx"));
        // nginx cannot be given port 0, so another test may take the free one first.
        wait_for("nginx to listen", || {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let site =
                documented.lines().map(|line| match (line.split_whitespace().collect::<Vec<_>>().as_slice(), tls) {
                    (["listen", ..], _) => format!("listen 127.0.0.1:{port} {};", tls.map_or("", |_| "ssl")),
                    (["ssl_certificate", ..], Some(tls)) => format!("ssl_certificate {};", tls.certificate),
                    (["ssl_certificate_key", ..], Some(tls)) => format!("ssl_certificate_key {};", tls.key),
                    (["ssl_certificate" | "ssl_certificate_key", ..], None) => String::new(),
                    (["server", "127.0.0.1:31741;"], _) => format!("server 127.0.0.1:{};", servers[0].port),
                    (["server", "127.0.0.1:31742;"], _) => format!("server 127.0.0.1:{};", servers[1].port),
                    _ => line.into(),
                });
            let site = site.collect::<Vec<_>>().join("\n");
            let places =
                ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
            let main = format!("daemon off; master_process off; pid {port}.pid; events {{}}");
            home.write("nginx/nginx.conf", format!("{main} http {{ access_log off; {}\n{site}\n}}", places.concat()));
            let args = ["-p", &home.absolute("nginx"), "-c", "nginx.conf", "-e", "error.log"];
            let mut nginx = Self { child: home.command("nginx", &args).spawn().unwrap(), port };
            let is_up = wait_for("nginx to start or fail", || match nginx.child.try_wait().unwrap() {
                Some(_) => Some(false),
                None => (home.exists(format!("nginx/{port}.pid")) && TcpStream::connect(("127.0.0.1", port)).is_ok())
                    .then_some(true),
            });
            assert!(is_up || home.read("nginx/error.log").contains("in use"), "{}", home.read("nginx/error.log"));
            is_up.then_some(nginx)
        })
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
