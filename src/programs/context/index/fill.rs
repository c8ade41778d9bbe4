//! Writes the chunks and words of one document.
//!
//! Invariant: a chunk's words are deleted as they were added, since the table of words keeps no text of its own.

use std::collections::{BTreeSet, HashMap};

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{Index, Source, chunks, terms};

impl Index {
    /// Makes `text` the content of a document. A chunk that stays the same keeps its words and vector.
    /// Returns how many chunks are new.
    pub(super) fn fill(&self, document: i64, source: Source, path: &str, text: &str) -> rusqlite::Result<u64> {
        let mut old: HashMap<i64, Vec<i64>> = HashMap::new();
        let mut known = self.db.prepare_cached("SELECT hash, id FROM chunks WHERE document = ?")?;
        for row in known.query_map([document], |row| row.try_into())? {
            let (hash, id) = row?;
            old.entry(hash).or_default().push(id);
        }
        let mut new = Vec::new();
        for (position, chunk) in chunks::cut(text, source != Source::File || chunks::is_prose(path)).iter().enumerate()
        {
            let digest = Sha256::new_with_prefix(chunk.heading).chain_update("\n").chain_update(chunk.text).finalize();
            let hash = i64::from_be_bytes(digest[..8].try_into().expect("eight bytes"));
            if let Some(id) = old.get_mut(&hash).and_then(Vec::pop) {
                self.db
                    .prepare_cached("UPDATE chunks SET position = ?, first_line = ?, last_line = ? WHERE id = ?")?
                    .execute(params![position, chunk.first_line, chunk.last_line, id])?;
            } else {
                let row =
                    params![document, hash, position, chunk.first_line, chunk.last_line, chunk.heading, chunk.text];
                let id =
                    self.db.prepare_cached("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)")?.insert(row)?;
                new.push((id, chunk.heading, chunk.text));
            }
        }
        // FTS5 writes a segment whenever a row's ID is lower than the one before.
        let gone: BTreeSet<_> = old.into_values().flatten().collect();
        let name = |heading: &str| terms::words(&format!("{path} {heading}"));
        for id in gone {
            let mut query = self.db.prepare_cached("SELECT heading, content FROM chunks WHERE id = ?")?;
            let (heading, content): (String, String) = query.query_row([id], |row| Ok((row.get(0)?, row.get(1)?)))?;
            self.db
                .prepare_cached("INSERT INTO words (words, rowid, name, body) VALUES ('delete', ?, ?, ?)")?
                .execute(params![id, name(&heading), terms::words(&content)])?;
            self.db.prepare_cached("DELETE FROM chunks WHERE id = ?")?.execute([id])?;
            self.db.prepare_cached("DELETE FROM vectors WHERE chunk = ?")?.execute([id])?;
        }
        for (id, heading, text) in &new {
            let mut insert = self.db.prepare_cached("INSERT INTO words (rowid, name, body) VALUES (?, ?, ?)")?;
            insert.execute(params![id, name(heading), terms::words(text)])?;
        }
        Ok(new.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::super::SCHEMA;
    use super::*;

    #[test]
    fn of_many_chunks_that_repeat_each_is_kept_once_and_only_the_difference_is_indexed() {
        let index = Index { db: Connection::open_in_memory().unwrap() };
        index.db.execute_batch(&format!("{SCHEMA} BEGIN")).unwrap();
        let fill = |sections: u64| {
            let text: Vec<_> = (0..sections).map(|number| format!("# Part {}\n\nSoup.\n", number % 7)).collect();
            let new = index.fill(1, Source::File, "a.md", &text.concat()).unwrap();
            let count = |sql| index.db.query_row(sql, [], |row| row.get::<_, u64>(0)).unwrap();
            [new, count("SELECT count(DISTINCT position) FROM chunks"), count("SELECT count(*) FROM words('soup')")]
        };
        assert_eq!([fill(2000), fill(2001), fill(500)], [[2000; 3], [1, 2001, 2001], [0, 500, 500]]);
    }
}
