//! Tools, dispatch and transports.
