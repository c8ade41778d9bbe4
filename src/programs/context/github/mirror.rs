//! Copies a repository's issues, pull requests and their comments into the store.
//!
//! Invariant: each page is stored with the time that it reaches, so a later call fetches only what is newer.

use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;

use super::{Comment, Gh, Issue, PAGE_ITEMS, login};
use crate::error::Result;
use crate::programs::context::store::Store;

/// Something that GitHub lists by the time of its last change.
pub trait Listed: DeserializeOwned {
    /// The endpoint, with the start of a query.
    const LIST: &str;

    fn updated_at(&self) -> &str;

    fn save(&self, db: &Connection, repository: &str) -> rusqlite::Result<()>;
}

impl Listed for Issue {
    const LIST: &str = "issues?state=all&";

    fn updated_at(&self) -> &str {
        &self.updated_at
    }

    fn save(&self, db: &Connection, repository: &str) -> rusqlite::Result<()> {
        let sql = "INSERT INTO issues VALUES (?1, ?2, random(), ?3, ?4, ?5, ?6) ON CONFLICT (repository, number)
                   DO UPDATE SET stamp = random(), is_closed = ?4, title = ?5, body = ?6
                   WHERE (is_closed, title, body) <> (?4, ?5, ?6)";
        let (is_pull, body) = (self.pull_request.is_some(), self.body.as_deref().unwrap_or_default());
        db.execute(sql, params![repository, self.number, is_pull, self.state == "closed", self.title, body]).map(drop)
    }
}

impl Listed for Comment {
    const LIST: &str = "issues/comments?";

    fn updated_at(&self) -> &str {
        &self.updated_at
    }

    fn save(&self, db: &Connection, repository: &str) -> rusqlite::Result<()> {
        let number: u32 = self.issue_url.rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or(0);
        let row =
            params![repository, number, self.id, login(self.user.as_ref()), self.body.as_deref().unwrap_or_default()];
        let sql = "INSERT INTO comments VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (repository, number, id) DO UPDATE SET body = ?5 WHERE body <> ?5";
        if db.execute(sql, row)? > 0 {
            db.execute("UPDATE issues SET stamp = random() WHERE repository = ? AND number = ?", &row[..2])?;
        }
        Ok(())
    }
}

/// Fetches what changed since the last time. Returns whether the time sufficed.
pub fn fetch<T: Listed>(gh: &Gh, store: &Store) -> Result<bool> {
    let repository = gh.repository.to_string();
    let sql = "SELECT until FROM fetched WHERE repository = ? AND list = ?";
    let mut since: Option<String> =
        store.read(|db| db.query_row(sql, [&repository, T::LIST], |row| row.get(0)).optional())?;
    let mut page = 1;
    loop {
        let start = since.as_ref().map(|time| format!("&since={time}")).unwrap_or_default();
        let items: Vec<T> =
            gh.get(&format!("{}sort=updated&direction=asc&per_page={PAGE_ITEMS}&page={page}{start}", T::LIST))?;
        let Some(last) = items.last() else { return Ok(true) };
        let until: String =
            last.updated_at().chars().filter(|c| c.is_ascii_alphanumeric() || "-:".contains(*c)).collect();
        store.change(|db| {
            items.iter().try_for_each(|item| item.save(db, &repository))?;
            db.execute("INSERT OR REPLACE INTO fetched VALUES (?, ?, ?)", [&repository, T::LIST, &until])
        })?;
        if items.len() < PAGE_ITEMS || gh.workspace.is_late() {
            return Ok(items.len() < PAGE_ITEMS);
        }
        // Counting pages would skip an item whenever an earlier one changes and moves to the end.
        page = if since.as_ref() == Some(&until) { page + 1 } else { 1 };
        since = Some(until);
    }
}

/// The issue `REPOSITORY#NUMBER` as Markdown, for the index.
pub fn render(store: &Store, name: &str) -> Result<String> {
    let key: [&str; 2] = name.rsplit_once('#').unwrap_or_default().into();
    store.read(|db| {
        let sql = "SELECT '# ' || title || char(10) || CASE WHEN is_closed THEN 'Closed.' ELSE 'Open.' END
                   || char(10, 10) || body FROM issues WHERE repository = ? AND number = ?";
        let mut page: String = db.query_row(sql, key, |row| row.get(0))?;
        let mut comments =
            db.prepare("SELECT author, body FROM comments WHERE repository = ? AND number = ? ORDER BY id")?;
        for comment in comments.query_map(key, |row| row.try_into())? {
            let (author, body): (String, String) = comment?;
            page += &format!("\n\n## Comment by {author}\n{body}");
        }
        Ok(page)
    })
}
