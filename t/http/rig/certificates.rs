//! A private certificate authority and a certificate for loopback, made by `openssl`.

use crate::support::Home;

/// Absolute paths of PEM files.
pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Certificates {
    /// Makes them in the directory `name` of `home`.
    pub fn create(home: &Home, name: &str) -> Self {
        home.mkdir(name);
        home.sh(&format!(
            "cd ../{name}
            new() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \"$@\"; }}
            new -subj /CN={name} -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign
            new -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
        ));
        let [authority, certificate, key] =
            ["ca", "cert", "key"].map(|file| home.absolute(format!("{name}/{file}.pem")));
        Self { authority, certificate, key }
    }

    /// The options that make a server use them.
    pub fn options(&self) -> [&str; 4] {
        ["--tls-cert", &self.certificate, "--tls-key", &self.key]
    }
}
