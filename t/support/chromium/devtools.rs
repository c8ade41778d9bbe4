//! Speaks the DevTools protocol over Chromium's pipe: JSON messages, each ended by a zero byte.
//!
//! Invariant: a dialog is answered at once, so that no page stays blocked.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use crate::support::{DEADLINE, Value, json};

pub(super) struct DevTools {
    input: Mutex<ChildStdin>,
    last_id: AtomicU64,
    heard: Mutex<Heard>,
    news: Condvar,
    log: PathBuf,
}

#[derive(Default)]
struct Heard {
    replies: HashMap<u64, Value>,
    events: Vec<Value>,
    /// By session: what to answer dialogs with. Without an entry they are dismissed.
    dialog_answers: HashMap<String, String>,
    ended: bool,
}

impl DevTools {
    pub fn over(input: ChildStdin, output: ChildStdout, log: PathBuf) -> Arc<Self> {
        let (last_id, heard, news) = Default::default();
        let devtools = Arc::new(Self { input: Mutex::new(input), last_id, heard, news, log });
        let reader = devtools.clone();
        thread::spawn(move || {
            let messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages.filter_map(|bytes| serde_json::from_slice(&bytes).ok()).for_each(|message| reader.hear(message));
            reader.heard.lock().unwrap().ended = true;
            reader.news.notify_all();
        });
        devtools
    }

    /// The result of a command, or Chromium's reason for refusing it.
    #[track_caller]
    pub fn send(&self, session: Option<&str>, method: &str, params: Value) -> Result<Value, String> {
        let id = self.write(session, method, params);
        let waiting = |heard: &mut Heard| !heard.ended && !heard.replies.contains_key(&id);
        let reply =
            self.news.wait_timeout_while(self.heard.lock().unwrap(), DEADLINE, waiting).unwrap().0.replies.remove(&id);
        let Some(mut reply) = reply else {
            panic!("Chromium did not answer {method}. Its log:\n{}", fs::read_to_string(&self.log).unwrap_or_default())
        };
        if reply["error"].is_null() { Ok(reply["result"].take()) } else { Err(reply["error"].to_string()) }
    }

    /// The parameters of each such event so far.
    pub fn events(&self, session: &str, method: &str) -> Vec<Value> {
        let heard = self.heard.lock().unwrap();
        let wanted = heard.events.iter().filter(|event| event["sessionId"] == session && event["method"] == method);
        wanted.map(|event| event["params"].clone()).collect()
    }

    pub fn answer_dialogs(&self, session: &str, answer: Option<&str>) {
        let answers = &mut self.heard.lock().unwrap().dialog_answers;
        match answer {
            Some(text) => answers.insert(session.to_owned(), text.to_owned()),
            None => answers.remove(session),
        };
    }

    fn write(&self, session: Option<&str>, method: &str, params: Value) -> u64 {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut message = json!({"id": id, "method": method, "params": params});
        if let Some(session) = session {
            message["sessionId"] = json!(session);
        }
        // If Chromium has ended, the missing answer reports it.
        self.input.lock().unwrap().write_all(format!("{message}\0").as_bytes()).ok();
        id
    }

    fn hear(&self, message: Value) {
        let mut heard = self.heard.lock().unwrap();
        if let Some(id) = message["id"].as_u64() {
            heard.replies.insert(id, message);
            return self.news.notify_all();
        }
        if message["method"] == "Page.javascriptDialogOpening" {
            let session = message["sessionId"].as_str();
            let answer = session.and_then(|session| heard.dialog_answers.get(session));
            let params = json!({"accept": answer.is_some(), "promptText": answer.map_or("", String::as_str)});
            self.write(session, "Page.handleJavaScriptDialog", params);
        }
        heard.events.push(message);
    }
}
