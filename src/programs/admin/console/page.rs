//! The files of the page, and the headers that confine it.
//!
//! Invariant: they are the same for everyone and hold no data. The browser runs no script but these, and refuses
//! every way of turning text into markup.

/// Sent with every answer.
pub const HEADERS: [(&str, &str); 6] = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
        worker-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
        require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Origin-Agent-Cluster", "?1"),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
];

macro_rules! files {
    ($media_type:literal: $($name:literal),+) => {
        &[$((concat!("/", $name), $media_type, include_str!(concat!("page/", $name)))),+]
    };
}

/// Path, media type and content.
const FILES: [&[(&str, &str, &str)]; 4] = [
    &[("/", "text/html; charset=utf-8", include_str!("page/index.html"))],
    files!("image/svg+xml": "icon.svg"),
    files!("text/css; charset=utf-8": "base.css", "views.css"),
    files!("text/javascript; charset=utf-8": "api.js", "audit.js", "changes.js", "diff.js", "dom.js", "fields.js",
        "main.js", "requests.js", "rules.js", "users.js"),
];

/// The media type and content of the file at `path`.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    FILES.into_iter().flatten().find(|file| file.0 == path).map(|&(_, media_type, content)| (media_type, content))
}
