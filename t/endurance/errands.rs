//! Small pieces of work for each server.
//!
//! Invariant: an errand may fail, but every answer that it gets is checked, and every write is in the ledger.

use super::caller::{Caller, Setback};
use super::ledger::{Book, Ledger, NEVER, ONCE, PERHAPS};
use crate::support::*;

type Outcome = Result<(), Setback>;
type Work = fn(&mut Errand) -> Outcome;

pub const ERRANDS: [(&str, Work); 13] = [
    ("append", append),
    ("patch", patch),
    ("undo", undo),
    ("command", command),
    ("job", job),
    ("todo", todo),
    ("log", log),
    ("buffer", buffer),
    ("tab", tab),
    ("request", request),
    ("mail", mail),
    ("question", question),
    ("lookup", lookup),
];

/// What all callers share.
#[derive(Clone, Copy)]
pub struct Office<'a> {
    pub ledger: &'a Ledger,
    pub site: &'a str,
}

impl Office<'_> {
    pub fn run(self, caller: &mut Caller, work: Work) -> Outcome {
        let (mark, page) = caller.next_mark();
        work(&mut Errand { caller, office: self, mark, page })
    }

    /// Waits until each errand has succeeded once.
    pub fn settle(self, caller: &mut Caller) {
        for (name, work) in ERRANDS {
            let start = std::time::Instant::now();
            wait_until(name, || match self.run(caller, work) {
                Err(setback) if start.elapsed() > DEADLINE * 5 / 6 => panic!("{name} keeps failing: {setback:?}"),
                outcome => outcome.is_ok(),
            });
        }
    }
}

pub struct Errand<'a> {
    caller: &'a mut Caller,
    office: Office<'a>,
    mark: String,
    page: String,
}

impl Errand<'_> {
    fn object(&mut self, tool: &str, arguments: Value) -> Result<Value, Setback> {
        self.caller.call(tool, arguments).map(|reply| object_in(&reply))
    }

    /// Makes a call that leaves the mark in `book`.
    fn write(&mut self, book: Book, tool: &str, arguments: Value) -> Result<Value, Setback> {
        let outcome = self.object(tool, arguments).and_then(exited_well);
        self.office.ledger.expect(book, &self.mark, if outcome.is_ok() { ONCE } else { PERHAPS });
        outcome
    }

    fn count_in_page(&mut self) -> Result<usize, Setback> {
        let page = self.object("fs.file-read", json!({"path": self.page}))?;
        Ok(page["text"].as_str().unwrap().lines().filter(|line| *line == self.mark).count())
    }
}

/// The oldest revision has no structured content.
fn object_in(reply: &Reply) -> Value {
    serde_json::from_str(reply.texts()[0]).unwrap_or_else(|_| panic!("no object: {}", reply.0))
}

fn exited_well(result: Value) -> Result<Value, Setback> {
    match result.get("exit") {
        Some(status) if status != 0 && result["running"] != true => Err(Setback::Failed(result.to_string())),
        _ => Ok(result),
    }
}

fn append(it: &mut Errand) -> Outcome {
    it.write(Book::Files, "fs.file-write", json!({"path": it.page, "text": format!("{}\n", it.mark), "append": true}))?;
    assert_eq!(it.count_in_page()?, 1, "{}", it.mark);
    Ok(())
}

fn patch(it: &mut Errand) -> Outcome {
    it.write(Book::Files, "fs.file-patch", json!({"path": it.page, "diff": format!("@@ -0 @@\n+{}\n", it.mark)}))?;
    let found = it.object("fs.grep", json!({"path": it.page, "pattern": format!("^{}$", it.mark)}))?;
    assert_eq!(found["stdout"].as_str().unwrap().lines().count(), 1, "{}: {found}", it.mark);
    Ok(())
}

fn undo(it: &mut Errand) -> Outcome {
    let path = format!("page-of-{}", it.mark);
    let written = it.write(Book::Files, "fs.file-write", json!({"path": path, "text": format!("{}\n", it.mark)}))?;
    let undone = it.caller.call("fs.change-op", json!({"operation": "undo", "id": written["change"]}));
    it.office.ledger.expect(Book::Files, &it.mark, if undone.is_ok() { NEVER } else { PERHAPS });
    undone.map(drop)
}

/// A command takes no turns with the file tools, so it has a file of its own.
fn command(it: &mut Errand) -> Outcome {
    let script = format!("echo {0} >>{1}-of-commands; echo {0}", it.mark, it.page);
    let arguments = json!({"argv": ["sh", "-ec", script], "sandbox_grants": ["workdir-write"]});
    assert_eq!(it.write(Book::Files, "fs.exec", arguments)?["stdout"], format!("{}\n", it.mark));
    Ok(())
}

fn job(it: &mut Errand) -> Outcome {
    let script = format!("sleep 0.1; echo {}", it.mark);
    let mut result = it.object("fs.exec", json!({"argv": ["sh", "-c", script], "wait": 0}))?;
    let (id, mut output) = (result["job"].clone(), result["stdout"].as_str().unwrap().to_owned());
    while result["running"] == true {
        result = it.object("fs.job", json!({"operation": "poll", "id": id}))?;
        output += result["stdout"].as_str().unwrap();
    }
    exited_well(result)?;
    assert_eq!(output, format!("{}\n", it.mark));
    Ok(())
}

/// Under load each to-do is deleted again, since a growing file would pass for a leak.
fn todo(it: &mut Errand) -> Outcome {
    let id = json!({"id": it.mark});
    let created = it.write(Book::Todos, "context.todo_create", json!({"id": it.mark, "section": "app", "title": "A"}));
    let read = created.and_then(|_| it.object("context.todo_get", id.clone()));
    match &read {
        Ok(item) => assert_eq!(item["id"], it.mark),
        Err(Setback::Failed(cause)) => assert_lacks(cause, "no to-do"),
        Err(Setback::Cancelled) => {}
    }
    if std::mem::take(&mut it.caller.is_fickle) {
        let deleted = it.caller.call("context.todo_delete", id);
        it.caller.is_fickle = true;
        it.office.ledger.expect(Book::Todos, &it.mark, if deleted.is_ok() { NEVER } else { PERHAPS });
        return read.and(deleted).map(drop);
    }
    read.map(drop)
}

fn log(it: &mut Errand) -> Outcome {
    let word = format!("log{}x", it.mark.replace('-', ""));
    let log = json!({"sourceType": "t", "sessionId": it.mark, "entries": [{"response": word}]});
    it.write(Book::Logs, "context.sessionlog_submit", json!({"json": log.to_string()}))?;
    let found = it.object("context.context_search", json!({"query": word, "sourceType": "log"}))?;
    match found["chunks"][0]["path"] == format!("t/{}", it.mark) {
        true => Ok(()),
        // The first note says that there are no embeddings.
        false if found["notes"][1].is_string() => Err(Setback::Failed(found["notes"].to_string())),
        false => panic!("{word} is not the best hit: {found}"),
    }
}

/// The IDs of all session logs.
pub fn logs(caller: &mut Caller) -> Vec<String> {
    let mut ids = Vec::new();
    loop {
        let page = object_in(&caller.call("context.sessionlog_query", json!({"offset": ids.len()})).unwrap());
        ids.extend(page["items"].as_array().unwrap().iter().map(|log| log["sessionId"].to_string()));
        if page["totalCount"] == ids.len() {
            return ids;
        }
    }
}

fn buffer(it: &mut Errand) -> Outcome {
    let head = it.object("vim.read-lines", json!({"target": "editor", "buffer": 1, "ranges": ["1"]}))?;
    let diff = format!("@@ -0 @@\n+{}\n", it.mark);
    let edit = json!({"target": "editor", "buffer": 1, "expected_changedtick": head["changedtick"], "diff": diff});
    match it.write(Book::Buffer, "vim.apply-diff", edit) {
        Err(Setback::Failed(cause)) if cause.contains("rpc/stale_buffer") => {
            it.office.ledger.expect(Book::Buffer, &it.mark, NEVER);
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

fn tab(it: &mut Errand) -> Outcome {
    assert_eq!(it.write(Book::Tab, "browser.execute", json!({"target": "tab", "code": it.mark}))?["value"], it.mark);
    Ok(())
}

fn request(it: &mut Errand) -> Outcome {
    let post = json!({"url": format!("{}{}", it.office.site, it.mark), "method": "POST", "body": it.mark});
    assert_eq!(it.write(Book::Site, "http.request", post)?["body"], it.mark);
    Ok(())
}

fn mail(it: &mut Errand) -> Outcome {
    let stored = it.write(Book::Mail, "imap.append", json!({"mailbox": "Drafts", "subject": it.mark, "text": "Hi"}))?;
    let place = json!({"mailbox": "Drafts", "uidvalidity": stored["uidvalidity"], "uid": stored["uid"]});
    assert_eq!(it.object("imap.message", place)?["envelope"]["Subject"], it.mark);
    Ok(())
}

fn question(it: &mut Errand) -> Outcome {
    let result = it.object("ask.ask-user", json!({"question": it.mark}))?;
    if result["status"] == "cancelled" {
        return Err(Setback::Failed(result.to_string()));
    }
    assert_eq!(result["answer"], it.mark, "{result}");
    Ok(())
}

fn lookup(it: &mut Errand) -> Outcome {
    assert_contains(&it.caller.call("search-tools", json!({"query": "ask a question"}))?.text(), "ask-user");
    Ok(())
}
