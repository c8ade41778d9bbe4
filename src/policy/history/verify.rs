//! Checks the chain of hashes in the audit trail.

use super::History;
use crate::error::Result;
use crate::policy::audit::{Link, hash};

/// Past this many, further faults say nothing new.
const MAX_FAULTS: usize = 20;

/// What verifying found.
#[derive(Debug, Default)]
pub struct Verification {
    /// How many lines were read.
    pub records: u64,
    /// The hash of the last record.
    pub last_hash: String,
    /// Each place where the chain is broken.
    pub faults: Vec<String>,
}

impl History {
    /// Follows the chain from the oldest record that is kept to the head.
    pub fn verify(self) -> Result<Verification> {
        let (head, head_file) = (self.head.clone(), self.head_file.clone());
        let mut found = Verification::default();
        let (mut seq, mut last_prev) = (head.as_ref().map_or(0, |head| head.dropped), String::new());
        let mut last_place = String::new();
        self.for_each(|file, number, line| {
            let place = format!("{}:{number}", file.display());
            let fault = match serde_json::from_slice::<Link>(line) {
                Err(_) => Some(format!("{place}: this line is not a record")),
                Ok(link) => {
                    // Rotation has dropped the line that the oldest record points to.
                    let is_chained = link.prev == found.last_hash || (found.records == 0 && seq > 0);
                    let fault = match link.seq.checked_sub(seq.saturating_add(1)) {
                        Some(0) if is_chained => None,
                        Some(0) if found.records == 0 => Some(format!("{place}: this record was altered")),
                        Some(0) => {
                            Some(format!("{last_place}: record {seq} was altered, or the link to it in the next"))
                        }
                        Some(_) => Some(format!("{place}: {} before this line", missing(seq + 1, link.seq - 1))),
                        None => Some(format!("{place}: record {} follows record {seq}", link.seq)),
                    };
                    (seq, last_prev, found.last_hash, last_place) = (link.seq, link.prev, hash(line), place);
                    fault
                }
            };
            found.records += 1;
            found.faults.extend(fault.filter(|_| found.faults.len() < MAX_FAULTS));
            Ok(())
        })?;
        found.faults.extend(match head {
            None if found.records == 0 => None,
            None => Some(format!("{} is missing or damaged, so the end cannot be checked", head_file.display())),
            Some(head) if head.seq > seq => Some(format!("{} at the end", missing(seq + 1, head.seq))),
            Some(head) if head.seq == seq && head.hash == found.last_hash => None,
            // A writer was killed between its record and the head.
            Some(head) if head.seq + 1 == seq && head.hash == last_prev => None,
            Some(_) => Some(format!("{last_place}: the last record was altered or added")),
        });
        Ok(found)
    }
}

fn missing(first: u64, last: u64) -> String {
    if first == last { format!("record {first} is missing") } else { format!("records {first} to {last} are missing") }
}
