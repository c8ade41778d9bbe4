//! What can happen in a run. These types are the journal's format.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a run was asked to do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub task: String,
    pub model: String,
    pub endpoint: String,
    pub system: Option<String>,
    /// Further members of each request to the endpoint.
    pub parameters: Map<String, Value>,
    /// The server's URL, if it has no command.
    pub url: Option<String>,
    pub server: Vec<String>,
    /// Where the server starts, wherever the run is resumed.
    pub directory: String,
}

/// For the whole run.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    pub steps: u32,
    pub seconds: u32,
}

/// One call that the model asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in the run.
    pub id: String,
    /// The server's name for the tool.
    pub tool: String,
    pub arguments: Map<String, Value>,
    /// Why it cannot be sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl ToolCall {
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.tool == other.tool && self.arguments == other.arguments
    }
}

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ran,
    Failed,
    Refused,
    /// It was never sent.
    Malformed,
    /// Its answer was lost, and the owner chose not to send it again.
    Unknown,
}

/// One line of a journal. Those about a call mean the oldest call that has not finished.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", content = "payload")]
pub enum Event {
    #[serde(rename = "run.created")]
    Created { version: u32, plan: Plan, limits: Limits },
    #[serde(rename = "run.resumed")]
    Resumed { limits: Limits },
    /// The tools on offer, and those that a broker's guard keeps closed, with its reasons.
    #[serde(rename = "tools.listed")]
    Listed { offered: Vec<String>, closed: Map<String, Value> },
    /// `message` is as it goes back to the model.
    #[serde(rename = "model.completed")]
    Replied { message: Value, calls: Vec<ToolCall>, tokens: Option<u64> },
    /// A reply that cannot be used. It counts as a step, and `advice` goes back to the model.
    #[serde(rename = "model.failed")]
    Garbled { advice: String },
    #[serde(rename = "step.tool_started")]
    CallStarted { call: String },
    /// The server did nothing, and waits for its owner.
    #[serde(rename = "approval.requested")]
    Pending { call: String, request: String },
    /// The owner's answer, as far as the repeated call shows it.
    #[serde(rename = "approval.decided")]
    Decided { request: String, approved: bool },
    /// The owner wants the call in doubt to be sent again.
    #[serde(rename = "step.repeated")]
    Repeated { call: String },
    #[serde(rename = "step.tool_finished")]
    CallFinished { call: String, outcome: Outcome, text: String, completes_run: bool },
    /// `advice` goes to the model.
    #[serde(rename = "loop.detected")]
    Looping { advice: String },
    #[serde(rename = "run.stopped")]
    Stopped { reason: Reason, detail: String },
}

/// Why a run is not running. All but the first can be resumed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Completed,
    WaitingForApproval,
    UnknownOutcome,
    LimitSteps,
    LimitTime,
    LoopDetected,
    Interrupted,
    Failed,
}

impl Reason {
    /// For people.
    pub fn word(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::WaitingForApproval | Self::UnknownOutcome => "paused",
            Self::LimitSteps | Self::LimitTime | Self::LoopDetected => "stopped",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
        }
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Failed => 1,
            Self::WaitingForApproval | Self::UnknownOutcome => 3,
            Self::LimitSteps | Self::LimitTime | Self::LoopDetected => 4,
            Self::Interrupted => 130,
        }
    }
}

/// An event, and when it happened.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: String,
    /// The run's working time so far.
    pub worked_ms: u64,
    #[serde(flatten)]
    pub event: Event,
}
