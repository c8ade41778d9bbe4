//! Log messages for the client, at the level that it asked for.
//!
//! Invariant: a 2026 request that names no level gets none.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Call;
use crate::protocol::{RpcError, code, meta};
use crate::sys::lock;

/// The severities of syslog, mildest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Call<'_> {
    /// The mildest level that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<LogLevel> {
        match self.client.revision.is_stateless() {
            true => self.params.meta(meta::LOG_LEVEL).and_then(|named| LogLevel::deserialize(named).ok()),
            false => lock(&self.session.log_level).or(Some(LogLevel::Info)),
        }
    }

    /// Refuses a 2026 request that names an unknown level.
    pub(super) fn check_log_level(&self) -> Result<(), RpcError> {
        if self.params.meta(meta::LOG_LEVEL).is_some_and(|named| !named.is_null()) && self.log_level().is_none() {
            return Err(RpcError::new(code::INVALID_PARAMS, "Invalid log level; use one of syslog's, such as info"));
        }
        Ok(())
    }

    /// Sends the client a log message, if it wants that level. The service must declare the capability `logging`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        if self.log_level().is_some_and(|mildest| level >= mildest) {
            self.notify("notifications/message", &json!({"level": level, "data": data.into()}));
        }
    }

    /// Answers `logging/setLevel`.
    pub(super) fn set_log_level(&self) -> Result<String, RpcError> {
        #[derive(Deserialize)]
        struct SetLevel {
            level: LogLevel,
        }
        *lock(&self.session.log_level) = Some(self.params_as::<SetLevel>()?.level);
        Ok("{}".into())
    }
}
