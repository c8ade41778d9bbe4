//! A real Ollama with a small real model, at the default endpoint of a network namespace.

use std::time::Duration;

use super::rig::*;
use crate::support::*;

/// The model is too small to choose a tool, so the template shows it the call, and later the result to repeat.
const MODELFILE: &str = r#"
PARAMETER repeat_penalty 1
PARAMETER num_predict 80
PARAMETER stop <|im_end|>
TEMPLATE """{{- $reply := `{"name": "read-lines", "arguments": {"path": "note.txt"}}` }}
{{- range .Messages }}{{ if eq .Role "tool" }}{{ $reply = .Content }}{{ end }}{{ end }}
{{- if not .Tools }}{{ range .Messages }}{{ if .ToolCalls }}{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}{{ end }}{{ end -}}
<|im_start|>user
Again<|im_end|>
<|im_start|>assistant
{{ $reply }}<|im_end|>
<|im_start|>user
Again<|im_end|>
<|im_start|>assistant
{{ $reply }}<|im_end|>
<|im_start|>user
Again<|im_end|>
<|im_start|>assistant
"""
"#;

const SCRIPT: &str = r#"
ollama serve >ollama.log 2>&1 &
until ollama list >/dev/null 2>&1; do sleep 0.1; done
ollama create small >create.log 2>&1
mcp-agent run --model small --param temperature=0 'Read note.txt' -- mcp-fs --quiet --auto-allow '*' --allow-tools read-lines project
XDG_STATE_HOME=$HOME/other mcp-agent run --model absent 'Read note.txt' -- mcp-fs project 2>absent.log || true
"#;

#[test]
fn a_real_model_calls_a_tool_and_is_given_its_result() {
    need_level_1!();
    let (ollama, weights) = (cache_dir().join("ollama/bin"), cache_dir().join("small-model"));
    if !ollama.exists() || !weights.exists() {
        skip!("Ollama or its model is missing; run helpers/install-tools models");
    }
    let home = Home::create();
    home.write("project/note.txt", "The kettle is blue.\n");
    home.write("Modelfile", format!("FROM {}{MODELFILE}", weights.display()));
    let script = format!("PATH=$PATH:{}\n{SCRIPT}", ollama.display());
    let apart = ["--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"];
    let mut command = home.command("bwrap", &[&apart[..], &["sh", "-ec", &script]].concat());
    let finished = command.env("OLLAMA_NO_CLOUD", "1").run_within(Duration::from_secs(600), b"");
    assert_contains(&finished.assert_success().stdout, "The kettle is blue");
    assert_eq!(story(&home), "task tools call ran model completed");
    assert_contains(&home.read("absent.log"), "answered 404: model 'absent' not found");
}
