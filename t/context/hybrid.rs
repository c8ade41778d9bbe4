//! Search with vectors. The endpoint is scripted, so that ranks are known; the benchmark uses a real model.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::web::site::{Site, response};

const WORKING: usize = 0;
const WIDER: usize = 1;
const FAULTS: [(u16, &str); 4] =
    [(503, "no room for sesame"), (200, "<html>"), (200, r#"{"data": []}"#), (200, r#"{"data": [{"embedding": []}]}"#)];

/// Knows that a car is an automobile, and refuses texts with `poison`. From 2 on, the mode picks a fault.
fn endpoint() -> (Site, Arc<AtomicUsize>) {
    let mode = Arc::new(AtomicUsize::new(WORKING));
    let shared = Arc::clone(&mode);
    let site = Site::answering(move |seen| {
        let (mode, request) = (shared.load(Ordering::SeqCst), serde_json::from_slice::<Value>(&seen.body).unwrap());
        if let Some((status, body)) = mode.checked_sub(2).map(|fault| FAULTS[fault]) {
            return response(status, "", body);
        } else if request.to_string().contains("poison") {
            return response(400, "", "too long");
        }
        let vector = |(index, text): (usize, &Value)| {
            let count = |word| text.as_str().unwrap().matches(word).count() as f64;
            let mut numbers = vec![count("car") + count("automobile"), count("soup"), 0.1];
            numbers.resize(3 + mode, 0.0);
            json!({"index": index, "embedding": numbers})
        };
        let data: Vec<_> = request["input"].as_array().unwrap().iter().enumerate().map(vector).rev().collect();
        response(200, "", json!({"data": data}).to_string())
    });
    (site, mode)
}

fn serve_with(home: &Home, site: &Site, model: &str) -> Session {
    let (url, model) = (format!("embeddings_url={}", site.url("/v1/")), format!("embeddings_model={model}"));
    serve(home, &["-s", &url, "-s", &model, "-s", "embeddings_key=sesame"])
}

/// A search once every chunk has its vector.
fn settled(server: &mut Session, query: &str) -> Vec<String> {
    let result = wait_for("all vectors", || Some(search(server, query)).filter(|result| result["notes"].is_null()));
    assert_eq!(result["mode"], "hybrid");
    each(&result["chunks"], "path")
}

fn times_sent(site: &Site, text: &str) -> usize {
    site.seen().iter().filter(|seen| String::from_utf8_lossy(&seen.body).contains(text)).count()
}

#[test]
fn vector_hits_are_fused_in_by_rank() {
    let (home, (site, _)) = (Home::create(), endpoint());
    home.write("project/a", "soup");
    home.write("project/b", "an automobile");
    home.write("project/c", "car car soup");
    home.write("project/d", "car soup soup and much else");
    // By text: c, d. By vector: b, c, d, a.
    assert_eq!(settled(&mut serve_with(&home, &site, "m"), "car"), ["c", "d", "b", "a"]);
    let first = &site.seen()[0];
    assert_eq!((&*first.line, first.header("authorization")), ("POST /v1/embeddings", Some("Bearer sesame")));
    assert_eq!(serde_json::from_slice::<Value>(&first.body).unwrap(), json!({"model": "m", "input": ["car"]}));
}

#[test]
fn a_chunk_is_embedded_again_only_if_it_or_the_model_changes() {
    let (home, (site, mode)) = (Home::create(), endpoint());
    home.write("project/a.md", "# One\nsoup\n# Two\nstays\n");
    settled(&mut serve_with(&home, &site, "m"), "car");
    home.write("project/a.md", "# One\nan\nautomobile\n# Two\nstays\n");
    let mut server = serve_with(&home, &site, "m");
    settled(&mut server, "car");
    assert_eq!((times_sent(&site, "stays"), times_sent(&site, "automobile")), (1, 1));
    mode.store(WIDER, Ordering::SeqCst);
    assert_eq!(settled(&mut server, "car").len(), 2);
    settled(&mut serve_with(&home, &site, "other"), "car");
    assert_eq!(times_sent(&site, "stays"), 3);
}

#[test]
fn with_the_endpoint_down_search_works_on_text_and_says_so() {
    let (home, (site, mode)) = (Home::create(), endpoint());
    home.write("project/a", "car");
    home.write("project/b", "automobile");
    let mut server = serve_with(&home, &site, "m");
    for fault in 0..FAULTS.len() {
        mode.store(2 + fault, Ordering::SeqCst);
        let result = search(&mut server, "car");
        assert_eq!((&result["mode"], &result["sourceKeys"]), (&json!("text"), &json!(["a"])));
        assert_contains(
            &result["notes"].to_string(),
            "Searched by text alone: the embeddings endpoint http://127.0.0.1:",
        );
        assert_lacks(&result.to_string(), "sesame");
    }
    assert_eq!(server.call("sync_run", json!({})).object()["status"], "Incomplete");
    mode.store(WORKING, Ordering::SeqCst);
    assert_eq!(settled(&mut server, "car"), ["a", "b"]);

    let hanging_up = Site::start(|_, _| Err(std::io::ErrorKind::Other.into()));
    assert_eq!(search(&mut serve_with(&home, &hanging_up, "m"), "car")["mode"], "text");
}

#[test]
fn a_text_that_is_refused_holds_up_no_other() {
    let (home, (site, _)) = (Home::create(), endpoint());
    (0..40).for_each(|n| home.write(format!("project/{n}"), if n == 1 { "poison" } else { "soup" }));
    home.write("project/z", "automobile");
    let mut server = serve_with(&home, &site, "m");
    assert_eq!(server.call("sync_run", json!({})).object()["status"], "Completed");
    assert_eq!(settled(&mut server, "car")[0], "z");
    assert_eq!(server.call("sync_status", json!({})).object()["embeddings"]["chunks"], 41);
}

#[test]
fn half_the_settings_are_an_error() {
    assert_contains(&command(&Home::create(), &["-s", "embeddings_model=m"]).run().stderr, "set both");
}

#[test]
fn a_file_that_is_denied_while_vectors_are_fetched_is_not_sent() {
    let home = Home::create();
    (0..40).for_each(|n| home.write(format!("project/{n}"), "soup"));
    home.write("project/z", "secret");
    let rule = format!("[rule]\naction=read\ndecision=deny\npath={}\n", home.absolute("project/z"));
    home.rules("context-default", "");
    let (rule_file, denying) = (home.path(".config/anyevent-mcp/rules/context-default.ini"), std::sync::Once::new());
    let site = Site::answering(move |seen| {
        denying.call_once(|| fs::write(&rule_file, &rule).unwrap());
        let count = serde_json::from_slice::<Value>(&seen.body).unwrap()["input"].as_array().unwrap().len();
        response(200, "", json!({"data": vec![json!({"embedding": [1]}); count]}).to_string())
    });
    let mut server = serve_with(&home, &site, "m");
    assert_contains(&server.call("sync_run", json!({})).object()["notes"].to_string(), "the rules changed");
    assert_eq!(settled(&mut server, "soup").len(), 20);
    assert_eq!(times_sent(&site, "secret"), 0);
}
