//! Tools that return each kind of content, report while they run, or announce a change.

use std::sync::mpsc;
use std::time::Duration;

use anyevent_mcp::bail;
use anyevent_mcp::error::Result;
use anyevent_mcp::protocol::Output;
use anyevent_mcp::server::{Call, Change, LogLevel, Tools};
use serde_json::{Value, json};

use crate::library::WATCHED;
use crate::{Fixture, plain_tools};

/// One red pixel.
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

/// No samples, at 8 kHz.
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

/// The gap that the suite asks for between two reports.
const STEP: Duration = Duration::from_millis(50);

plain_tools! {
    /// Return one text.
    "test_simple_text" => SimpleText |_, _| Ok(Output::text("This is a simple text response for testing."));
    /// Return a picture.
    "test_image_content" => Image |_, _| Ok(Output::Image { mime_type: "image/png".into(), data: PNG.into() });
    /// Return a sound.
    "test_audio_content" => Audio |_, _| {
        Ok(Output::Content(vec![json!({"type": "audio", "mimeType": "audio/wav", "data": WAV})]))
    };
    /// Return a resource.
    "test_embedded_resource" => Embedded |_, _| {
        Ok(Output::Content(vec![resource("test://embedded-resource", "text/plain", "This is an embedded resource content.")]))
    };
    /// Return a text, a picture and a resource.
    "test_multiple_content_types" => Mixed |_, _| {
        let data = resource("test://mixed-content-resource", "application/json", r#"{"test":"data","value":123}"#);
        Ok(Output::Content(vec![text("Multiple content types test:"), image(), data]))
    };
    /// Fail.
    "test_error_handling" => Failing |_, _| bail!("This tool intentionally returns an error for testing");
    /// Send three log messages.
    "test_tool_with_logging" => Logging |_, call| log_steps(call);
    /// Send three log messages, under the name that the 2026 scenarios use.
    "test_logging_tool" => Logging2026 |_, call| log_steps(call);
    /// Report progress three times.
    "test_tool_with_progress" => Progress |_, call| {
        in_steps(call, [0.0, 50.0, 100.0], |done| call.progress(done, Some(100.0), ""))
    };
    /// Report progress once, then wait until cancelled. The server's log tells of both.
    "test_cancellation" => Waiting |_, call| {
        call.server.log.warn("waiting for cancellation");
        call.progress(0.0, None, "");
        pause(call, Duration::from_secs(3600));
        call.server.log.warn("the wait is over");
        bail!("nobody cancelled")
    };
    /// Announce that the list of tools has changed.
    "test_trigger_tool_change" => ToolChange |fixture, _| announce(fixture, Change::Tools);
    /// Announce that the list of prompts has changed.
    "test_trigger_prompt_change" => PromptChange |fixture, _| announce(fixture, Change::Prompts);
    /// Announce that the watched resource has changed.
    "test_trigger_resource_update" => ResourceUpdate |fixture, _| announce(fixture, Change::Resource(WATCHED.into()));
}

pub fn add(tools: &mut Tools<Fixture>) {
    add_plain(tools);
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn image() -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": PNG})
}

pub fn resource(uri: &str, mime_type: &str, text: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": mime_type, "text": text}})
}

fn log_steps(call: &Call) -> Result<Output> {
    let messages = ["Tool execution started", "Tool processing data", "Tool execution completed"];
    in_steps(call, messages, |message| call.log(LogLevel::Info, message))
}

fn in_steps<T>(call: &Call, steps: [T; 3], report: impl Fn(T)) -> Result<Output> {
    for step in steps {
        report(step);
        pause(call, STEP);
    }
    Ok(Output::text("Done."))
}

/// Sleeps, but no longer than the call is wanted.
fn pause(call: &Call, time: Duration) {
    let (wake, woken) = mpsc::channel::<()>();
    let _hook = call.cancel().on_cancel(move || drop(wake));
    woken.recv_timeout(time).ok();
}

fn announce(fixture: &Fixture, change: Change) -> Result<Output> {
    fixture.changes.announce(&change);
    Ok(Output::text("Announced."))
}
