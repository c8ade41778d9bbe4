//! The real Ollama with small real models, at its default address on a machine of the test's own.

use std::time::Duration;

use super::machine::wait_for_port;
use super::{Home, Run, Value, assert_contains, cache_dir, json};

/// How long a command that waits for a model may take.
pub const MODEL_LIMIT: Duration = Duration::from_secs(600);

/// Skips the test unless the extended tests were asked for, and Ollama and its models are there.
#[macro_export]
macro_rules! need_ollama {
    () => {
        need_level_1!();
        need_programs!("curl", "socat");
        if !["ollama", "small-model", "sentence-model"].iter().all(|it| $crate::support::cache_dir().join(it).exists())
        {
            skip!("Ollama or a model is missing; run helpers/install-tools models");
        }
    };
}

/// A home whose Ollama has SmolLM2 as `name`. It makes `calls` in turn, and then gives `answer`, or else
/// repeats the last result.
///
/// The model is too small to choose a tool, so its template shows it each reply twice, and asks for it again.
pub fn with_chat_model(name: &str, calls: &[(&str, Value)], answer: Option<&str>) -> Home {
    let mut template = String::from(r#"{{- $results := "" }}{{ $reply := "" }}"#);
    template += r#"{{ range .Messages }}{{ if eq .Role "tool" }}"#;
    template += r#"{{ $results = print $results "." }}{{ $reply = .Content }}{{ end }}{{ end }}"#;
    let calls = calls.iter().map(|(tool, arguments)| json!({"name": tool, "arguments": arguments}).to_string());
    for (index, reply) in calls.chain(answer.map(Into::into)).enumerate() {
        template += &format!("{{{{ if eq (len $results) {index} }}}}{{{{ $reply = `{reply}` }}}}{{{{ end }}}}");
    }
    // Ollama learns the form of a call from this part, which is never shown.
    template += r#"{{ if not .Tools }}{{ range .Messages }}{{ if .ToolCalls }}{{ range .ToolCalls }}"#;
    template += r#"{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}"#;
    template += "{{ end }}{{ end }}{{ end }}{{ end }}";
    template += &["<|im_start|>user\nAgain<|im_end|>\n<|im_start|>assistant\n"; 3].join("{{ $reply }}<|im_end|>\n");
    let mut model = json!({"model": name, "template": template});
    model["parameters"] = json!({"top_k": 1, "repeat_penalty": 1, "num_predict": 80, "stop": ["<|im_end|>"]});
    with_model("small-model", model)
}

/// A home whose Ollama has all-MiniLM-L6-v2, under the name that Ollama's library gives it.
pub fn with_sentence_model() -> Home {
    with_model("sentence-model", json!({"model": "all-minilm"}))
}

/// It uses the API, since `ollama create` loses the folder of a file.
fn with_model(weights: &str, mut model: Value) -> Home {
    let ollama = cache_dir().join("ollama/bin/ollama");
    let home = Home::on_own_machine(&format!("start env OLLAMA_NO_CLOUD=1 '{}' serve", ollama.display()));
    wait_for_port(&home, "127.0.0.1", 11434);
    let folder = cache_dir().join(weights);
    let post = |path: &str, body: [&str; 2]| {
        let mut curl = home.command("curl", &["-sSX", "POST", &format!("http://127.0.0.1:11434/api/{path}")]);
        curl.args(body).current_dir(&folder).run_within(MODEL_LIMIT, b"").assert_success().stdout.clone()
    };
    let sums =
        home.command("sh", &["-c", "find * -type f ! -name '.*' -exec sha256sum {} +"]).current_dir(&folder).run();
    for (sum, file) in sums.stdout.lines().filter_map(|line| line.split_once("  ")) {
        assert_eq!(post(&format!("blobs/sha256:{sum}"), ["--upload-file", file]), "");
        model["files"][file] = format!("sha256:{sum}").into();
    }
    // Further threads spin while they wait, which takes minutes on a busy machine.
    model["parameters"]["num_thread"] = 1.into();
    assert_contains(&post("create", ["--data", &model.to_string()]), r#"{"status":"success"}"#);
    home
}
