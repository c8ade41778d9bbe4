//! The real Ollama with a small real model.

use super::rig::*;
use crate::support::ollama::{MODEL_LIMIT, with_chat_model};
use crate::support::*;

#[test]
fn a_real_model_calls_a_tool_and_is_given_its_result() {
    need_ollama!();
    let home = with_chat_model("small", &[("read-lines", json!({"path": "note.txt"}))], None);
    home.write("project/note.txt", "The kettle is blue.\n");
    let run = |model| agent(&home, &["run", "--model", model, "Read it", "--"]).args(FS).run_within(MODEL_LIMIT, b"");
    assert_contains(&run("small").assert_success().stdout, "The kettle is blue");
    assert_eq!(story(&home), "task tools call ran model completed");
    run("absent").assert_failure("answered 404: model 'absent' not found");
}
