//! Keeps the start and the end of a command's output, and fits both into a result.
//!
//! Invariant: memory does not grow with the output, and a filter sees all of it.

use crate::error::{Error, Result};
use crate::text::budget::Budget;
use crate::text::json::encoded_len;
use std::collections::VecDeque;
use std::{mem, str};

/// A filter sees a longer line in pieces of this size.
const LONGEST_LINE: usize = 1 << 20;

/// With `max_bytes`, a tail is at most this long.
const LONGEST_TAIL: usize = 16_000;

/// More than a character, so that one cut in two is never shown.
const SLACK: usize = 4;

/// Says whether to keep a line, given without its end.
pub type Filter = Box<dyn FnMut(&str) -> Result<bool> + Send>;

/// One stream.
pub struct Capture {
    filter: Option<Filter>,
    /// The start of a line that the filter has yet to see.
    pending: Vec<u8>,
    room: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    /// How many bytes have gone into those two, some of which may have been dropped between them.
    kept: usize,
    /// Whether the filter was given a line in pieces.
    pub split_line: bool,
    /// Why the filter failed. Nothing is kept after that.
    pub filter_error: Option<Error>,
}

/// What a result shows of one stream.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shown {
    pub head: String,
    /// Present exactly if the stream was cut. It never repeats any of the head.
    pub tail: Option<String>,
}

impl Capture {
    /// Keeps as much as `budget` could show.
    pub fn new(budget: Budget, filter: Option<Filter>) -> Self {
        let (pending, start, end) = Default::default();
        let room = budget.raw + SLACK;
        Self { filter, pending, room, start, end, kept: 0, split_line: false, filter_error: None }
    }

    /// Takes the next bytes, and says whether any were kept.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let before = self.kept;
        if self.filter.is_none() {
            self.keep(bytes);
        } else {
            self.sift(bytes);
        }
        self.kept > before
    }

    fn sift(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend_from_slice(piece);
            let is_whole = piece.ends_with(b"\n");
            if is_whole || self.pending.len() >= LONGEST_LINE {
                self.split_line |= !is_whole;
                self.finish_line();
            }
        }
    }

    /// Lets the filter see a last line that has no end.
    pub fn finish_line(&mut self) {
        let mut line = mem::take(&mut self.pending);
        if let (Some(filter), None, false) = (&mut self.filter, &self.filter_error, line.is_empty()) {
            let text = String::from_utf8_lossy(&line);
            let text = text.strip_suffix('\n').unwrap_or(&text);
            match filter(text.strip_suffix('\r').unwrap_or(text)) {
                Ok(true) => self.keep(&line),
                Ok(false) => {}
                Err(error) => self.filter_error = Some(error),
            }
        }
        line.clear();
        self.pending = line;
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(self.room - self.start.len()));
        self.start.extend_from_slice(first);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(self.room);
        self.kept += bytes.len();
        self.end.drain(..excess);
    }

    /// Up to `count` of the latest bytes.
    pub fn latest(&self, count: usize) -> String {
        let mut bytes: Vec<u8> = self.start.iter().chain(&self.end).rev().take(count).copied().collect();
        bytes.reverse();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Hands over what has been kept. Unless it `is_over`, a character that has not come in whole stays.
    pub fn take(&mut self, is_over: bool) -> Text {
        let (mut start, mut end) = (mem::take(&mut self.start), Vec::from(mem::take(&mut self.end)));
        let has_gap = mem::take(&mut self.kept) > start.len() + end.len();
        if !has_gap {
            start.append(&mut end);
        }
        if !is_over {
            let last = if has_gap { &mut end } else { &mut start };
            self.keep(&last.split_off(last.len() - unfinished(last)));
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Text { start: text(&start), end: has_gap.then(|| text(&end)) }
    }
}

/// How many bytes at the end are the start of a character.
fn unfinished(bytes: &[u8]) -> usize {
    let is_start =
        |tail: &[u8]| str::from_utf8(tail).is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none());
    (1..SLACK.min(bytes.len() + 1)).find(|count| is_start(&bytes[bytes.len() - count..])).unwrap_or(0)
}

/// A stream's start, and its end if something between them was dropped.
pub struct Text {
    start: String,
    end: Option<String>,
}

impl Text {
    fn show(&self, max_lines: usize, head_room: Budget, tail_room: Budget, whole_room: Budget) -> Shown {
        let lines_end = self.start.match_indices('\n').nth(max_lines - 1).map_or(self.start.len(), |(at, _)| at + 1);
        if self.end.is_none() && lines_end == self.start.len() && { whole_room }.take(&self.start) {
            return Shown { head: self.start.clone(), tail: None };
        }
        let head = { head_room }.take_start(&self.start[..lines_end]);
        let rest = self.end.as_deref().unwrap_or(&self.start[head.len()..]);
        let mut tail = { tail_room }.take_end(rest);
        let inner_ends = tail.strip_suffix('\n').unwrap_or(tail).match_indices('\n').map(|(at, _)| at + 1);
        let starts_mid_line = !rest[..rest.len() - tail.len()].ends_with('\n') && tail.len() < rest.len();
        let first_whole = inner_ends.clone().next().filter(|_| starts_mid_line);
        tail = &tail[inner_ends.rev().nth(max_lines - 1).or(first_whole).unwrap_or(0)..];
        Shown { head: head.into(), tail: Some(tail.into()) }
    }
}

/// Shares `budget` between the streams. One that needs less than half leaves the rest to the other.
pub fn show([out, err]: [Text; 2], budget: Budget, max_lines: usize, is_per_stream: bool) -> [Shown; 2] {
    let show = |own: &Text, other: &Text, max_lines| {
        let encoded = budget.encoded - encoded_len(&other.start).min(budget.encoded / 2);
        let room = |raw, encoded| Budget { raw, encoded };
        let tail = match is_per_stream {
            true => room(budget.raw.min(LONGEST_TAIL), (encoded / 2).min(6 * LONGEST_TAIL)),
            false => room(budget.raw, encoded / 2),
        };
        own.show(max_lines, room(budget.raw, encoded - tail.encoded), tail, room(budget.raw, encoded))
    };
    [show(&out, &err, max_lines), show(&err, &out, usize::MAX)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn shown(out: &str, err: &str, budget: Budget, max_lines: usize, is_per_stream: bool) -> [Shown; 2] {
        let capture = |text: &str| {
            let mut capture = Capture::new(budget, None);
            text.as_bytes().chunks(7).for_each(|chunk| _ = capture.push(chunk));
            capture.take(true)
        };
        show([capture(out), capture(err)], budget, max_lines, is_per_stream)
    }

    #[test]
    fn limits_keep_the_first_and_the_last_lines() {
        let stdout =
            |budget, lines| shown("1\n22\n333\n4\n5\n", "", Budget::of_content(budget), lines, true).into_iter();
        let cut = |head: &str, tail: &str| Some(Shown { head: head.into(), tail: Some(tail.into()) });
        assert_eq!(stdout(99, 2).next(), cut("1\n22\n", "4\n5\n"));
        assert_eq!(stdout(99, 4).next(), cut("1\n22\n333\n4\n", "5\n"));
        assert_eq!(stdout(6, 9).next(), cut("1\n22\n3", "4\n5\n"));
        assert_eq!(stdout(13, 5).next().unwrap().tail, None);
    }

    #[test]
    fn a_character_is_never_split_between_two_results() {
        let mut capture = Capture::new(Budget::of_content(99), None);
        let take = |byte: &u8| {
            capture.push(&[*byte]);
            capture.take(false).start
        };
        assert_eq!("a€🦀é".as_bytes().iter().map(take).collect::<String>(), "a€🦀é");
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded(256))]

        #[test]
        fn what_is_shown_is_a_true_start_and_end_within_the_budget(
            out in "[a€\n\"\u{1}]{0,200}", err in "[b€\n]{0,200}", bytes in 8..150usize, max_lines in 1..40usize,
        ) {
            let mut size = 0;
            let both = shown(&out, &err, Budget::of_result(bytes), max_lines, false);
            for (shown, whole) in both.iter().zip([&out, &err]) {
                let tail = shown.tail.as_deref().unwrap_or_default();
                prop_assert!(whole.strip_prefix(&shown.head).is_some_and(|rest| rest.ends_with(tail)));
                prop_assert_eq!(shown.tail.is_none(), shown.head == **whole);
                size += encoded_len(&shown.head) + encoded_len(tail);
            }
            prop_assert!(size <= bytes + 1);
        }
    }
}
