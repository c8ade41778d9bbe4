//! Ranks chunks by their words, by their vectors, or by both.
//!
//! Invariant: the order depends on the content alone, never on when it was indexed. Ties go by path and position.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, params};

use super::terms::{self, Query};
use super::{Index, Source};
use crate::programs::context::embeddings::likeness;

/// The usual constant of reciprocal rank fusion.
const FUSION_OFFSET: f64 = 60.0;
/// Each ranking gives at least this many to the fusion, so that a small limit does not change the order.
const LEAST_DEPTH: usize = 200;
/// A word in more chunks than this adds to their scores, but makes no chunk a candidate while other words do.
const COMMON: usize = 3000;
/// A word in a path or heading counts this many times.
const NAME_WEIGHT: f64 = 3.0;

/// What is looked for.
pub struct Search<'a> {
    pub text: &'a str,
    pub vector: Option<&'a [u8]>,
    pub source: Option<Source>,
    pub limit: usize,
}

/// A chunk that was found.
pub struct Hit {
    pub source: String,
    pub path: String,
    pub hash: i64,
    pub position: u64,
    pub first_line: u64,
    pub last_line: u64,
    pub heading: String,
    pub content: String,
}

/// The ID of a chunk and its score. More is better.
type Scored = (i64, f64);

impl Index {
    /// The best first.
    pub fn search(&self, search: &Search) -> rusqlite::Result<Vec<Hit>> {
        let _reading = self.db.unchecked_transaction()?;
        let ranked = match search.vector {
            None => self.by_words(search, search.limit)?,
            Some(vector) => {
                let depth = LEAST_DEPTH.max(2 * search.limit);
                let mut fused = BTreeMap::new();
                for ranking in [self.by_words(search, depth)?, self.by_vector(vector, search.source, depth)?] {
                    for (rank, id) in (1..).zip(ranking) {
                        *fused.entry(id).or_default() += 1.0 / (FUSION_OFFSET + f64::from(rank));
                    }
                }
                self.best(fused.into_iter().collect(), None, search.limit)?
            }
        };
        ranked.into_iter().map(|id| self.hit(id)).collect()
    }

    /// Scoring costs as much as there are candidates, so the narrowest expression that finds any is used.
    fn by_words(&self, search: &Search, limit: usize) -> rusqlite::Result<Vec<i64>> {
        let Query { words, loosely } = Query::new(search.text);
        let (mut rare, mut common) = (Vec::new(), Vec::new());
        for word in &words {
            let sql = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET ?";
            let is_common = words.len() > 1 && self.db.prepare_cached(sql)?.exists(params![word, COMMON])?;
            if is_common { &mut common } else { &mut rare }.push(word.clone());
        }
        let any = terms::any(&words);
        let narrow = match (rare.is_empty(), common.is_empty()) {
            (_, true) => String::new(),
            (true, false) => common.join(" AND "),
            (false, false) => format!("{} AND {any}", terms::any(&rare)),
        };
        for expression in [narrow, any, loosely].iter().filter(|expression| !expression.is_empty()) {
            let mut query =
                self.db.prepare_cached("SELECT rowid, -bm25(words, ?, 1) FROM words WHERE words MATCH ?")?;
            let rows = query.query_map(params![NAME_WEIGHT, expression], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let best = self.best(rows.collect::<Result<_, _>>()?, search.source, limit)?;
            if !best.is_empty() {
                return Ok(best);
            }
        }
        Ok(Vec::new())
    }

    fn by_vector(&self, query: &[u8], source: Option<Source>, limit: usize) -> rusqlite::Result<Vec<i64>> {
        let mut all = self.db.prepare("SELECT chunk, vector FROM vectors WHERE length(vector) = ?")?;
        let rows =
            all.query_map([query.len()], |row| Ok((row.get(0)?, likeness(query, row.get_ref(1)?.as_blob()?))))?;
        self.best(rows.collect::<Result<_, _>>()?, source, limit)
    }

    /// The first `limit` of those that are current and from `source`.
    fn best(&self, mut scored: Vec<Scored>, source: Option<Source>, limit: usize) -> rusqlite::Result<Vec<i64>> {
        scored.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        let mut place = self.db.prepare_cached(
            "SELECT source, path, position FROM chunks JOIN documents ON documents.id = document
             WHERE chunks.id = ?1 AND NOT pending AND (?2 IS NULL OR source = ?2)",
        )?;
        let mut best = Vec::new();
        for equals in scored.chunk_by(|a, b| a.1 == b.1) {
            let mut placed: Vec<(String, String, u64, i64)> = Vec::new();
            for &(id, _) in equals {
                let row = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, id));
                placed.extend(place.query_row(params![id, source.map(Source::word)], row).optional()?);
            }
            placed.sort_unstable();
            best.extend(placed.into_iter().map(|(.., id)| id).take(limit - best.len()));
            if best.len() == limit {
                break;
            }
        }
        Ok(best)
    }

    fn hit(&self, id: i64) -> rusqlite::Result<Hit> {
        let sql = "SELECT source, path, hash, position, first_line, last_line, heading, content
                   FROM chunks JOIN documents ON documents.id = document WHERE chunks.id = ?";
        self.db.prepare_cached(sql)?.query_row([id], |row| {
            let (source, path, hash, position, first_line, last_line, heading, content) = row.try_into()?;
            Ok(Hit { source, path, hash, position, first_line, last_line, heading, content })
        })
    }
}
