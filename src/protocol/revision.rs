//! The revisions of MCP that we speak.

/// A revision. A later one compares as greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Revision {
    /// Has batches, and no structured results or elicitation.
    V2025_03,
    /// Adds structured results and elicitation.
    V2025_06,
    /// The last one with a handshake.
    V2025_11,
    /// Each request stands by itself.
    V2026_07,
}

impl Revision {
    /// In order of preference.
    pub const ALL: [Self; 4] = [Self::V2026_07, Self::V2025_11, Self::V2025_06, Self::V2025_03];

    /// The name on the wire.
    pub fn name(self) -> &'static str {
        ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"][self as usize]
    }

    /// The revision of this name.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.name() == name)
    }

    /// Whether requests carry the client's facts, in place of a handshake.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07
    }
}
