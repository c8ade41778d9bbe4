//! The secret in global.ini, and what derives from it by the expand step of HKDF-SHA512.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, Mac};
use sha2::Sha512;

use super::users::User;
use crate::config::keys::Key;
use crate::config::{Settings, ini, store};
use crate::error::{Context, Result};
use crate::sys::random;
use crate::text::hex;

const SECRET_BYTES: usize = 64;
const TOKEN_BYTES: usize = 32;

/// Derived ports are this one and as many after it: below those that Linux hands out by itself.
const FIRST_PORT: u16 = 16384;

/// The key behind every managed token.
pub struct Secret([u8; SECRET_BYTES]);

impl Secret {
    /// The secret in `settings`, if there is one.
    pub fn of(settings: &Settings) -> Result<Option<Self>> {
        let Some(setting) = settings.get("secret") else { return Ok(None) };
        let digits: Option<Vec<u32>> = setting.value.chars().map(|digit| digit.to_digit(16)).collect();
        match digits.filter(|digits| digits.len() == 2 * SECRET_BYTES) {
            Some(digits) => Ok(Some(Self(std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8)))),
            None => {
                Err(setting.invalid("it must be 128 hexadecimal digits; restore it, or delete it to get new tokens"))
            }
        }
    }

    /// Appends a new secret to `file` unless it has one, and says whether it did. `own_keys` are as for [`Settings`].
    pub fn ensure(file: &Path, own_keys: &'static [&'static [Key]]) -> Result<bool> {
        let has_secret =
            |text: &str| Self::of(&Settings::parse(text, file, &[], own_keys)?).map(|secret| secret.is_some());
        // Looking first lets a read-only file serve.
        if has_secret(&store::read(file)?)? {
            return Ok(false);
        }
        let mut created = false;
        store::update(file, |text| {
            if has_secret(text)? {
                return Ok(text.into());
            }
            // A file of mere settings may have been readable by all.
            fs::set_permissions(file, Permissions::from_mode(0o600))
                .context(|| format!("cannot make {} private", file.display()))?;
            created = true;
            Ok(ini::append(text, &format!("[global]\nsecret = {}\n", hex(&random::bytes::<SECRET_BYTES>()))))
        })?;
        Ok(created)
    }

    /// A warning if other accounts can read or change `file`, and with it every token.
    pub fn exposure(file: &Path) -> Option<String> {
        let mode = |path: &Path| fs::metadata(path).map_or(0, |meta| meta.mode());
        let open_to = |class: u32| {
            mode(file) & class & 0o666 != 0 && file.ancestors().skip(1).all(|dir| mode(dir) & class & 0o111 != 0)
        };
        (open_to(0o070) || open_to(0o007))
            .then(|| format!("other accounts can read {0}, and so every token; run chmod 600 {0}", file.display()))
    }

    /// The token of `user` at one instance of one program.
    pub fn token(&self, program: &str, instance: &str, user: &User) -> String {
        let generation = user.generation.to_string();
        let derived = self.derive(&["user-token-v1", program, instance, user.scope.word(), &user.name, &generation]);
        URL_SAFE_NO_PAD.encode(&derived[..TOKEN_BYTES])
    }

    /// The port of one instance of one program.
    pub fn port(&self, program: &str, instance: &str) -> u16 {
        let derived = self.derive(&["port", program, instance]);
        FIRST_PORT + u16::from_be_bytes([derived[0], derived[1]]) % FIRST_PORT
    }

    fn derive(&self, parts: &[&str]) -> [u8; 64] {
        let mut mac = Hmac::<Sha512>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in ["anyevent-mcp"].iter().chain(parts) {
            mac.update(&(part.len() as u32).to_be_bytes());
            mac.update(part.as_bytes());
        }
        mac.chain_update([1]).finalize().into_bytes().into()
    }
}
