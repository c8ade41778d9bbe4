//! Users, tokens and ports.
