//! Finds the newest messages that match a filter.
//!
//! It searches growing stretches of positions, not of UIDs, so its cost depends on neither the size of the mailbox
//! nor the gaps between UIDs.
//!
//! Invariant: no match is skipped. A removal by another client only lowers positions, which makes stretches overlap.

use std::time::Instant;

use super::filter::Filter;
use super::mailbox::Open;
use super::mime::Headers;
use super::wire::{Command, Reply};
use crate::error::Result;

const FIRST_STRETCH: u32 = 256;
const LONGEST_STRETCH: u32 = 32768;

/// For a server that cannot search for the text, so that we fetch headers and look ourselves.
const LONGEST_LOCAL_STRETCH: u32 = 500;

/// The result of a search.
pub struct Found {
    /// Highest first.
    pub uids: Vec<u32>,
    /// If time ran out, the UID below which nothing was searched.
    pub unsearched_below: Option<u32>,
}

/// Up to `count` matches whose UID is below `before`.
pub fn newest(mailbox: &mut Open, filter: &Filter, before: Option<u32>, count: usize) -> Result<Found> {
    let (mut found, mut is_local) = (Vec::new(), false);
    let mut top = match before {
        Some(before) => position_below(mailbox, before)?,
        None => mailbox.connection.exists,
    };
    let mut length = if filter.is_empty() { count as u32 } else { FIRST_STRETCH.max(count as u32) };
    let reserve = mailbox.connection.time_left() / 2;
    while top > 0 {
        let started = Instant::now();
        let bottom = top.saturating_sub(if is_local { length.min(LONGEST_LOCAL_STRETCH) } else { length }) + 1;
        let stretch = format!("{bottom}:{top}");
        let key = if is_local { match_locally(mailbox, filter, &stretch)?.key() } else { filter.key() };
        let command = Command::new(if key.is_ascii() { "UID SEARCH" } else { "UID SEARCH CHARSET UTF-8" });
        let command = command.words(&stretch).then(key);
        let reply = mailbox.connection.attempt(&command)?;
        if refuses_charset(&reply, &command) && !is_local {
            is_local = true;
            continue;
        }
        let below = found.last().copied().or(before);
        let mut matches = accepted(reply, &command)?.matches("SEARCH")?;
        matches.retain(|uid| below.is_none_or(|below| *uid < below));
        matches.sort_unstable_by(|one, other| other.cmp(one));
        found.extend(matches);
        top = mailbox.connection.exists.min(bottom - 1);
        if found.len() >= count {
            break;
        }
        if top > 0 && mailbox.connection.time_left() < reserve {
            let next = mailbox.search(&top.to_string())?.first().map(|uid| uid.saturating_add(1));
            let unsearched_below = [next, found.last().copied(), before].into_iter().flatten().min();
            return Ok(Found { uids: found, unsearched_below: unsearched_below.or(Some(u32::MAX)) });
        }
        if started.elapsed() < reserve / 8 {
            length = LONGEST_STRETCH.min(length * 4);
        }
    }
    found.truncate(count);
    Ok(Found { uids: found, unsearched_below: None })
}

/// A position that is at least that of the last message below the UID `before`.
fn position_below(mailbox: &mut Open, before: u32) -> Result<u32> {
    let command = Command::new(&format!("SEARCH UID {before}:{}", before.saturating_add(99)));
    if let Some(lowest) = mailbox.connection.run(&command)?.matches("SEARCH")?.into_iter().min() {
        return Ok(lowest.saturating_sub(1).min(mailbox.connection.exists));
    }
    // `before` lies in a gap. Starting from the top, a slow search would never get past its earlier pages.
    let (mut low, mut high) = (0, mailbox.connection.exists);
    let mut probe = high;
    while low < high {
        match mailbox.search(&probe.to_string())?.first() {
            Some(uid) if *uid >= before => high = probe - 1,
            _ => low = probe,
        }
        high = high.min(mailbox.connection.exists);
        probe = high - high.saturating_sub(low) / 2;
    }
    Ok(high)
}

/// `filter` for one stretch, with the header conditions that the server cannot test replaced by their matches.
fn match_locally(mailbox: &mut Open, filter: &Filter, stretch: &str) -> Result<Filter> {
    let members = mailbox.search(stretch)?;
    filter.without_wide_headers(&mut |name, text| {
        let text = text.to_lowercase();
        let mut fetched = mailbox.fetch(&members, &format!("BODY.PEEK[HEADER.FIELDS ({name})]"))?;
        fetched.retain(|_, each| Headers::parse(each.section()).all(name).any(|it| it.to_lowercase().contains(&text)));
        Ok(Filter::of_uids(&fetched.into_keys().collect::<Vec<_>>()))
    })
}

/// Not every server gives the code that is meant for this.
fn refuses_charset(reply: &Reply, command: &Command) -> bool {
    let names_it = |text: &str| text.to_ascii_uppercase().contains("CHARSET");
    !command.is_ascii() && reply.refusal().is_some_and(|status| status.word == "BAD" || names_it(&status.text))
}

fn accepted(reply: Reply, command: &Command) -> Result<Reply> {
    match reply.refusal().filter(|_| refuses_charset(&reply, command)) {
        Some(status) => Err(error!(
            "nothing was searched: this server takes only ASCII here ({}). Search for an ASCII part of the text, or \
             use the tool messages with from, to, cc, bcc, subject or header, which work with any text",
            status.quote()
        )),
        None => reply.accepted(command),
    }
}

/// Runs `SORT` or `THREAD`, whose first words are `start`, on the matches of `filter`.
pub fn arrange(mailbox: &mut Open, start: &str, filter: &Filter) -> Result<Reply> {
    let key = filter.key();
    let command = Command::new(start).words(if key.is_ascii() { "US-ASCII" } else { "UTF-8" }).then(key);
    accepted(mailbox.connection.attempt(&command)?, &command)
}
