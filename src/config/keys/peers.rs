//! The settings of mcp-vim and mcp-webbrowser.

use super::Key;

/// Read by mcp-vim and mcp-webbrowser.
pub const PEERS: &[Key] = &[
    Key::new("peer_timeout", "Seconds that an editor or a tab has to answer a call. Default 15."),
    Key::new(
        "peer_heartbeat",
        "Seconds of silence after which an editor or a tab is pinged. Three unanswered pings drop it. Default 15.",
    ),
];
