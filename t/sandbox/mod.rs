//! What the sandbox exposes and what it keeps out.
