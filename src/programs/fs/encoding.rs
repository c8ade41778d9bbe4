//! The argument that says how text stands for bytes.

use crate::files;
use crate::server::choice;

choice! {
    pub enum Encoding { Utf8 = "utf-8", Latin1 = "latin1", Base64 = "base64" }
}

/// As the worker takes it.
pub fn for_worker(chosen: Option<Encoding>) -> files::Encoding {
    match chosen {
        None | Some(Encoding::Utf8) => files::Encoding::Utf8,
        Some(Encoding::Latin1) => files::Encoding::Latin1,
        Some(Encoding::Base64) => files::Encoding::Base64,
    }
}
