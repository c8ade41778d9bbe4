//! Where a run stands, as follows from its events.
//!
//! Invariant: only events change it, so a resumed run is the run that was left. Nothing here does I/O.

use std::collections::{HashSet, VecDeque};

use serde_json::{Map, Value, json};

use super::events::{Entry, Event, Limits, Outcome, Plan, Reason, ToolCall};
use super::loops::Loops;

/// The state of a run.
#[derive(Default)]
pub struct Progress {
    pub plan: Plan,
    pub limits: Limits,
    /// The conversation, without the system message.
    pub messages: Vec<Value>,
    /// How often the model has replied.
    pub steps: u32,
    pub worked_ms: u64,
    /// The calls of the last reply that have not finished.
    pub open_calls: VecDeque<ToolCall>,
    pub call_ids: HashSet<String>,
    /// The request under which the first of them waits for the owner.
    pub pending: Option<String>,
    /// What was last listed: the tools on offer, and the closed ones.
    pub listed: Option<(Vec<String>, Map<String, Value>)>,
    /// What the run has come to.
    pub answer: Option<String>,
    pub is_complete: bool,
    pub loops: Loops,
    /// When the first open call was sent, if its answer has not come.
    sent_at_ms: Option<u64>,
    /// Calls that may have run, and that the owner did not want repeated.
    skipped: Vec<ToolCall>,
}

impl Progress {
    /// Whether sending the next call could do something for the second time.
    pub fn is_in_doubt(&self) -> bool {
        let was_skipped = |call: &ToolCall| self.skipped.iter().any(|other| other.does_the_same_as(call));
        self.sent_at_ms.is_some() || self.open_calls.front().is_some_and(|it| it.fault.is_none() && was_skipped(it))
    }

    pub fn apply(&mut self, Entry { worked_ms, event, .. }: &Entry) {
        self.worked_ms = *worked_ms;
        match event {
            Event::Created { plan, limits, .. } => {
                (self.plan, self.limits) = (plan.clone(), *limits);
                self.say(&plan.task);
            }
            Event::Resumed { limits } => self.limits = *limits,
            Event::Listed { offered, closed } => self.listed = Some((offered.clone(), closed.clone())),
            Event::Replied { message, calls, .. } => {
                self.steps += 1;
                self.messages.push(message.clone());
                self.call_ids.extend(calls.iter().map(|call| call.id.clone()));
                self.open_calls = calls.clone().into();
                self.answer = message["content"].as_str().filter(|_| calls.is_empty()).map(Into::into);
            }
            Event::Garbled { advice } => {
                self.steps += 1;
                self.loops.observe(advice, 0);
                self.say(advice);
            }
            Event::CallStarted { .. } => self.sent_at_ms = Some(*worked_ms),
            Event::Pending { request, .. } => (self.sent_at_ms, self.pending) = (None, Some(request.clone())),
            Event::Decided { .. } => self.pending = None,
            Event::Repeated { .. } => {
                self.sent_at_ms = None;
                self.skipped.retain(|other| self.open_calls.front().is_none_or(|call| !call.does_the_same_as(other)));
            }
            Event::CallFinished { outcome, text, completes_run, .. } => self.finish(*outcome, text, *completes_run),
            Event::Looping { advice } => {
                self.loops.note_warning();
                self.say(advice);
            }
            Event::Stopped { reason: Reason::Completed, .. } => self.is_complete = true,
            Event::Stopped { reason: Reason::LoopDetected, .. } => self.loops = Loops::default(),
            Event::Stopped { .. } => {}
        }
    }

    fn finish(&mut self, outcome: Outcome, text: &str, completes_run: bool) {
        let Some(call) = self.open_calls.pop_front() else { return };
        let took_ms = self.sent_at_ms.take().map_or(0, |sent| self.worked_ms.saturating_sub(sent));
        self.loops.observe((&call.tool, &call.arguments, text), took_ms);
        let content = if outcome == Outcome::Ran { text.into() } else { format!("Error: {text}") };
        self.messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
        (self.pending, self.answer) = (None, completes_run.then(|| text.into()));
        if outcome == Outcome::Unknown {
            self.skipped.push(call);
        }
    }

    fn say(&mut self, text: &str) {
        self.messages.push(json!({"role": "user", "content": text}));
    }
}
