//! The real Ollama with small real models, at its default address on a machine of the test's own.

use std::time::Duration;

use super::machine::wait_for_port;
use super::{Home, Run, Value, cache_dir};

/// How long a command that waits for a model may take.
pub const MODEL_LIMIT: Duration = Duration::from_secs(600);

/// Skips the test unless the extended tests were asked for, and Ollama and its models are there.
#[macro_export]
macro_rules! need_ollama {
    () => {
        need_level_1!();
        need_programs!("socat");
        if !["ollama", "small-model", "sentence-model"].iter().all(|it| $crate::support::cache_dir().join(it).exists())
        {
            skip!("Ollama or a model is missing; run helpers/install-tools models");
        }
    };
}

/// A home whose Ollama has SmolLM2 as `name`. It makes `calls` in turn, and then repeats the last result.
///
/// The model is too small to choose a tool, so its template shows it each reply twice, and asks for it again.
pub fn with_chat_model(name: &str, calls: &[(&str, Value)]) -> Home {
    let mut template = String::from(r#"{{- $results := "" }}{{ $reply := "" }}"#);
    template += r#"{{ range .Messages }}{{ if eq .Role "tool" }}"#;
    template += r#"{{ $results = print $results "." }}{{ $reply = .Content }}{{ end }}{{ end }}"#;
    for (index, (tool, arguments)) in calls.iter().enumerate() {
        let call = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
        template += &format!("{{{{ if eq (len $results) {index} }}}}{{{{ $reply = `{call}` }}}}{{{{ end }}}}");
    }
    // Ollama learns the form of a call from this part, which is never shown.
    template += r#"{{ if not .Tools }}{{ range .Messages }}{{ if .ToolCalls }}{{ range .ToolCalls }}"#;
    template += r#"{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}"#;
    template += "{{ end }}{{ end }}{{ end }}{{ end }}";
    template += &["<|im_start|>user\nAgain<|im_end|>\n<|im_start|>assistant\n"; 3].join("{{ $reply }}<|im_end|>\n");
    let parameters = ["top_k 1", "repeat_penalty 1", "num_predict 80", "stop <|im_end|>"];
    let parameters = parameters.map(|parameter| format!("PARAMETER {parameter}\n")).concat();
    with_model(name, "small-model", &format!("{parameters}TEMPLATE \"\"\"{template}\"\"\"\n"))
}

/// A home whose Ollama has all-MiniLM-L6-v2, under the name that Ollama's library gives it.
pub fn with_sentence_model() -> Home {
    with_model("all-minilm", "sentence-model", "")
}

fn with_model(name: &str, weights: &str, settings: &str) -> Home {
    let ollama = cache_dir().join("ollama/bin/ollama").display().to_string();
    let home = Home::on_own_machine(&format!("start env OLLAMA_NO_CLOUD=1 '{ollama}' serve"));
    // Further threads spin while they wait, which takes minutes on a busy machine.
    home.write(
        "Modelfile",
        format!("FROM {}\nPARAMETER num_thread 1\n{settings}", cache_dir().join(weights).display()),
    );
    wait_for_port(&home, "127.0.0.1", 11434);
    home.command(&ollama, &["create", name]).run_within(MODEL_LIMIT, b"").assert_success();
    home
}
