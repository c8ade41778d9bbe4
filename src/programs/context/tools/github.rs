//! The `gh_*` tools.

use serde_json::{Value, json};

use super::squeeze::{page, squeeze};
use super::{MaxBytes, Memory, room};
use crate::error::Result;
use crate::programs::context::github::{Comment, Gh, Issue, PAGE_ITEMS, Repository, login};
use crate::programs::context::workspace::Workspace;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Run, choice, tool};

/// GitHub's limits, in characters.
const LONGEST_TITLE: usize = 256;
const LONGEST_BODY: usize = 65_536;

choice! {
    pub enum State { Open = "open", Closed = "closed", All = "all" }
}

tool! {
    /// List the repository's issues on GitHub, newest first. If there are more, go on at nextOffset.
    "gh_list_issues" (Hints::READS.open_world()) => pub struct ListIssues {
        state: State = "open",
        limit: Between<1, 1000> = 30,
        offset: Between<0, 100_000> = 0,
    }
}

impl Run<Memory> for ListIssues {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        list(&Workspace::of(memory, call)?, "issues", self.state, self.limit.0 as usize, self.offset.0 as usize)
    }
}

tool! {
    /// List the repository's pull requests on GitHub, newest first. If there are more, go on at nextOffset.
    "gh_list_pulls" (Hints::READS.open_world()) => pub struct ListPulls {
        state: State = "open",
        limit: Between<1, 1000> = 30,
        offset: Between<0, 100_000> = 0,
    }
}

impl Run<Memory> for ListPulls {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        list(&Workspace::of(memory, call)?, "pulls", self.state, self.limit.0 as usize, self.offset.0 as usize)
    }
}

/// An offset counts all that GitHub lists, and it lists pull requests among issues.
fn list(workspace: &Workspace, kind: &str, state: State, limit: usize, mut offset: usize) -> Result<Output> {
    let (gh, state) = (Gh::to_read(workspace)?, state.word());
    let (mut room, mut rows) = (room(workspace.call, None), Vec::new());
    let has_more = 'pages: loop {
        let page = offset / PAGE_ITEMS + 1;
        let items: Vec<Issue> = gh.get(&format!("{kind}?state={state}&per_page={PAGE_ITEMS}&page={page}"))?;
        for item in items.iter().skip(offset % PAGE_ITEMS) {
            if item.pull_request.is_none() {
                let row = summary(item);
                if !rows.is_empty() && (rows.len() == limit || !room.take(&row)) {
                    break 'pages true;
                }
                rows.push(row);
            }
            offset += 1;
        }
        if items.len() < PAGE_ITEMS || workspace.is_late() {
            break items.len() >= PAGE_ITEMS;
        }
    };
    let mut result = json!({kind: rows});
    if has_more {
        result["nextOffset"] = offset.into();
    }
    Ok(Output::object(&result))
}

fn summary(issue: &Issue) -> Value {
    json!({"number": issue.number, "title": issue.title, "url": issue.html_url, "state": issue.state})
}

tool! {
    /// Get an issue or pull request with its comments. If cut, go on at nextComment; if truncated, raise max_bytes.
    "gh_get_issue" (Hints::READS.open_world()) => pub struct GetIssue {
        /// Its number.
        issueId: Between<1>,
        /// Leave out the body and this many comments.
        firstComment: Option<Between<0, 100_000>>,
        max_bytes: MaxBytes,
    }
}

impl Run<Memory> for GetIssue {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let workspace = Workspace::of(memory, call)?;
        let (gh, number, first) =
            (Gh::to_read(&workspace)?, self.issueId.0, self.firstComment.map_or(0, |it| it.0 as usize));
        let issue = gh.issue(number)?;
        let mut result = summary(&issue);
        result["isPull"] = issue.pull_request.is_some().into();
        result["author"] = login(issue.user.as_ref()).into();
        result["labels"] = issue.labels.iter().map(|label| &*label.name).collect();
        result["commentCount"] = issue.comments.into();
        if self.firstComment.is_none() {
            result["body"] = issue.body.as_deref().unwrap_or_default().into();
        }
        let mut room = room(call, self.max_bytes);
        let mut result = squeeze(&mut room, result);
        let path = format!("issues/{number}/comments?per_page={PAGE_ITEMS}&page={}", first / PAGE_ITEMS + 1);
        let comments: Vec<Comment> = if first < issue.comments { gh.get(&path)? } else { Vec::new() };
        let comments = comments.iter().skip(first % PAGE_ITEMS).map(|comment| {
            json!({"author": login(comment.user.as_ref()), "createdAt": comment.created_at, "body": comment.body})
        });
        let comments = if self.firstComment.is_some() { page(&mut room, comments) } else { room.fill(comments) };
        if first + comments.len() < issue.comments && !(self.firstComment.is_some() && comments.is_empty()) {
            result["nextComment"] = (first + comments.len()).into();
        }
        result["comments"] = comments.into();
        Ok(Output::object(&result))
    }
}

tool! {
    /// Open an issue on GitHub, in the owner's name.
    "gh_create_issue" (Hints::ADDS.open_world()) => pub struct CreateIssue {
        title: String,
        body: Option<String>,
    }
}

impl Run<Memory> for CreateIssue {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        let (workspace, body) = (Workspace::of(memory, call)?, self.body.unwrap_or_default());
        check_length("title", &self.title, LONGEST_TITLE)?;
        check_length("body", &body, LONGEST_BODY)?;
        let text = format!("Title: {}\n\n{body}", self.title);
        let gh = Gh::to_write(&workspace, Repository::of(&workspace)?, "Open an issue", text)?;
        let issue = gh.open_issue(&self.title, &body)?;
        Ok(Output::object(&json!({"success": true, "number": issue.number, "url": issue.html_url})))
    }
}

tool! {
    /// Comment on an issue on GitHub, in the owner's name.
    "gh_comment_issue" (Hints::ADDS.open_world()) => pub struct CommentIssue {
        /// Its number.
        issueId: Between<1>,
        body: String,
    }
}

impl Run<Memory> for CommentIssue {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        comment(&Workspace::of(memory, call)?, self.issueId.0, false, self.body)
    }
}

tool! {
    /// Comment on a pull request on GitHub, in the owner's name.
    "gh_comment_pull" (Hints::ADDS.open_world()) => pub struct CommentPull {
        /// Its number.
        prId: Between<1>,
        body: String,
    }
}

impl Run<Memory> for CommentPull {
    fn run(self, memory: &Memory, call: &Call) -> Result<Output> {
        comment(&Workspace::of(memory, call)?, self.prId.0, true, self.body)
    }
}

fn comment(workspace: &Workspace, number: u64, on_pull: bool, body: String) -> Result<Output> {
    check_length("body", &body, LONGEST_BODY)?;
    let kind = |is_pull| if is_pull { "pull request" } else { "issue" };
    let what = format!("Comment on {} #{number}", kind(on_pull));
    let gh = Gh::to_write(workspace, Repository::of(workspace)?, &what, body.clone())?;
    // Both kinds share their numbers and this endpoint, and the prompt named one of them.
    let issue = gh.issue(number)?;
    if issue.pull_request.is_some() != on_pull {
        let other = if on_pull { "gh_comment_issue" } else { "gh_comment_pull" };
        bail!("#{number} is no {}; check the number, or use {other}", kind(on_pull));
    }
    let comment = gh.comment(&issue, &body)?;
    Ok(Output::object(&json!({"success": true, "url": comment.html_url})))
}

fn check_length(name: &str, text: &str, limit: usize) -> Result<()> {
    if text.chars().count() > limit {
        bail!("GitHub takes a {name} of up to {limit} characters; shorten it");
    }
    Ok(())
}
