//! TLS, HTTP and event streams.
