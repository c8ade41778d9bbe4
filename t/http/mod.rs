//! The listener and the HTTP client.
