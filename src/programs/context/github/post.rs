//! Opens issues and adds comments.
//!
//! Invariant: a mark stays on the disk from before a request until its answer has come. A call that finds its own
//! mark looks on GitHub first, so repeating it after a timeout, a server error or a kill publishes nothing twice.

use std::fs;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Comment, DOUBT, Gh, Issue, PAGE_ITEMS, User, login};
use crate::config::store::{self, Durability};
use crate::error::Result;
use crate::programs::context::workspace::digest;

impl Gh<'_> {
    pub fn open_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let find = |_| {
            let newest: Vec<Issue> = self.get(&format!("issues?state=open&per_page={PAGE_ITEMS}"))?;
            let is_ours = self.is_ours();
            let is_it = |it: &Issue| {
                is_alike(Some(&it.title), title) && is_alike(it.body.as_deref(), body) && is_ours(it.user.as_ref())
            };
            Ok(newest.into_iter().filter(|it| it.pull_request.is_none()).find(is_it))
        };
        self.post("issues", &json!({"title": title, "body": body}), 0, find)
    }

    /// `issue` must have just been fetched.
    pub fn comment(&self, issue: &Issue, body: &str) -> Result<Comment> {
        let path = format!("issues/{}/comments", issue.number);
        // An equal comment from before the first attempt is another one.
        let find = |earlier: usize| {
            let mut later: Vec<Comment> = Vec::new();
            for page in [1, 2].map(|page| earlier / PAGE_ITEMS + page) {
                later.extend(self.get::<Vec<_>>(&format!("{path}?per_page={PAGE_ITEMS}&page={page}"))?);
            }
            let is_ours = self.is_ours();
            let is_it = |it: &Comment| is_alike(it.body.as_deref(), body) && is_ours(it.user.as_ref());
            Ok(later.into_iter().skip(earlier % PAGE_ITEMS).find(is_it))
        };
        self.post(&path, &json!({"body": body}), issue.comments, find)
    }

    /// Others write `+1` too. An app's token has no user, and then any author counts, so that nothing comes twice.
    fn is_ours(&self) -> impl Fn(Option<&User>) -> bool {
        let own = self.api::<User>("GET", "user", &Value::Null).ok();
        move |author| own.as_ref().is_none_or(|own| own.login == login(author))
    }

    /// `find` gets the `count` that the first attempt gave, and looks for what that may have made.
    fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
        count: usize,
        find: impl FnOnce(usize) -> Result<Option<T>>,
    ) -> Result<T> {
        let folder = self.workspace.folder;
        let _turn = self.workspace.turn(&folder.shared("post.lock"), "GitHub")?;
        let mark = folder.shared(&format!("unanswered-1-{}", digest(&format!("{} {path} {body}", self.repository))));
        let made = match store::read(&mark)?.parse() {
            Ok(count) => find(count)?,
            Err(_) => store::update_with(&mark, Durability::Cached, |_| Ok(count.to_string())).map(|()| None)?,
        };
        let made = made.map_or_else(|| self.send("POST", path, body), Ok);
        if !made.as_ref().is_err_and(|cause| cause.message().contains(DOUBT)) {
            fs::remove_file(&mark).ok();
        }
        made
    }
}

/// GitHub trims what it is sent.
fn is_alike(theirs: Option<&str>, ours: &str) -> bool {
    theirs.unwrap_or_default().split_whitespace().eq(ours.split_whitespace())
}
