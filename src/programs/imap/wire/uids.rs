//! Sets of UIDs, as in `3:5,9`.

use super::command::LONGEST_LINE;

/// The shortest spelling of a set that is not empty.
pub fn spell(uids: &[u32]) -> String {
    let mut sorted = uids.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let spell_run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}:{last}"),
        _ => run[0].to_string(),
    };
    sorted.chunk_by(|low, high| low + 1 == *high).map(spell_run).collect::<Vec<_>>().join(",")
}

/// `uids` in their order, in pieces whose spelling fits into a command.
pub fn in_pieces(uids: &[u32]) -> impl Iterator<Item = &[u32]> {
    /// Leaves room for a mailbox's name or for flags.
    const LONGEST_SET: usize = LONGEST_LINE - 1400;
    uids.chunks(if spell(uids).len() <= LONGEST_SET { usize::MAX } else { LONGEST_SET / "4294967295,".len() })
}

/// The members of a set in its own order, if it is well formed and has no more than `most`.
pub fn expand(set: &str, most: usize) -> Option<Vec<u32>> {
    let mut uids = Vec::new();
    for run in set.split(',') {
        let (first, last) = run.split_once(':').unwrap_or((run, run));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if uids.len() + first.abs_diff(last) as usize >= most {
            return None;
        }
        uids.extend(first.min(last)..=first.max(last));
    }
    Some(uids)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_become_ranges_and_back() {
        assert_eq!(spell(&[9, 4, 3, 5, 4, u32::MAX]), "3:5,9,4294967295");
        assert_eq!(expand("9,5:3", 4), Some(vec![9, 3, 4, 5]));
        assert_eq!(expand("1:4294967295", 1000), None);
    }
}
