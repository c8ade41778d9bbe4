//! For tests: feeds a parser with seeded mutations of valid samples. `t/endurance` includes this file too.
//!
//! Invariant: a seed always gives the same inputs, and the input that fails is printed.

use std::io::{self, Read};
use std::{env, thread};

use proptest::test_runner::{Config, RngSeed};

/// Pieces that have a meaning in some syntax, or that careless code trips over. `|` separates them.
const PIECES: &str = "\n|\r\n|\r|\0| |\t|\"|'|\\|/|*|[|]|{|}|(|)|,|:|;|=|#|-|+|.|^|$|%|&|@|?|é|İ|\u{FEFF}|\u{2028}|\
    \u{A0}|\u{1F4EC}|\\ud800|null|NIL|0|-1|255|65536|2147483648|4294967295|18446744073709551615|1e999";
const LONGEST_INPUT: usize = 16 << 10;
const MOST_KEPT: usize = 200;

/// The number in an environment variable.
pub fn number_in(variable: &str) -> Option<u64> {
    Some(env::var(variable).ok()?.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

/// What all random choices start from.
pub fn seed() -> u64 {
    number_in("ANYEVENT_MCP_SEED").unwrap_or(1)
}

/// The same for a property test with this many cases.
pub fn seeded(cases: u32) -> Config {
    let cases = share_of(cases.into()) as u32;
    Config { cases, rng_seed: RngSeed::Fixed(seed()), failure_persistence: None, ..Config::default() }
}

/// As many of `runs` as the level of testing has time for.
fn share_of(runs: u64) -> u64 {
    let is_quick = matches!(env::var("PERL_ANYEVENT_MCP_TESTS").unwrap_or_default().as_str(), "" | "0");
    if is_quick { runs.min(runs / 4 + 16) } else { runs }
}

/// The generator SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn number(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.number() % bound as u64) as usize
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Some place in `bytes`: a few of them, perhaps none, or a whole word or line.
    fn range_in(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        let at = self.below(bytes.len() + 1);
        let is_edge: fn(&u8) -> bool = match self.below(6) {
            0 => |byte| *byte == b'\n',
            1 | 2 => |byte| !byte.is_ascii_alphanumeric(),
            _ => return at..bytes.len().min(at + *self.pick(&[0, 0, 1, 1, 2, 3, 8, 30])),
        };
        let start = bytes[..at].iter().rposition(is_edge).map_or(0, |edge| edge + 1);
        start..bytes[at..].iter().position(is_edge).map_or(bytes.len(), |length| at + length)
    }

    fn mutate(&mut self, input: &mut Vec<u8>, other: &[u8], pieces: &[&str]) {
        let place = self.range_in(input);
        let new = match self.below(20) {
            0 => return input.truncate(place.start),
            1 => input[place.clone()].repeat(*self.pick(&[2, 2, 3, 20, 300])),
            2 | 3 => vec![self.number() as u8],
            4 | 5 => input[place.clone()].iter().map(|byte| byte ^ (1 << self.below(7))).collect(),
            6..=8 => Vec::new(),
            9..=13 => other[self.range_in(other)].to_vec(),
            _ => self.pick(pieces).as_bytes().to_vec(),
        };
        input.splice(place, new);
        input.truncate(LONGEST_INPUT);
    }
}

/// Calls `check`, which panics on a fault and says whether the input was accepted. What it accepts is mutated further.
pub fn fuzz(samples: &[impl AsRef<[u8]>], check: impl FnMut(&[u8]) -> bool) {
    fuzz_times(2000, samples, check);
}

/// The same for a parser of text.
pub fn fuzz_text(samples: &[&str], mut check: impl FnMut(&str) -> bool) {
    fuzz(samples, |bytes| check(&String::from_utf8_lossy(bytes)));
}

/// The same with another number of runs, which `ANYEVENT_MCP_FUZZ_FACTOR` multiplies.
pub fn fuzz_times(runs: u64, samples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8]) -> bool) {
    let runs = number_in("ANYEVENT_MCP_FUZZ_FACTOR").map_or_else(|| share_of(runs), |factor| runs * factor);
    let (mut random, pieces) = (Random(seed()), Vec::from_iter(PIECES.split('|')));
    let mut kept: Vec<_> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    let mut accepted = 0;
    for _ in 0..runs {
        let parent = if random.below(2) == 0 { random.pick(samples).as_ref() } else { random.pick(&kept) };
        let mut input = Shown(parent.to_vec());
        for _ in 0..*random.pick(&[1, 1, 1, 2, 3, 6]) {
            let other = random.pick(samples).as_ref();
            random.mutate(&mut input.0, other, &pieces);
        }
        if check(&input.0) {
            accepted += 1;
            if kept.len() == MOST_KEPT {
                kept.swap_remove(random.below(MOST_KEPT));
            }
            kept.push(input.0.clone());
        }
    }
    println!("{}: {accepted} of {runs} accepted", thread::current().name().unwrap_or_default());
    assert!(0 < accepted && accepted < runs, "the mutations do not reach both outcomes");
}

/// An input that is printed if the test fails on it.
struct Shown(Vec<u8>);

impl Drop for Shown {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the input was b\"{}\"", self.0.escape_ascii());
        }
    }
}

/// Gives some bytes, no more than so many at a time.
pub struct Trickle<'a>(pub &'a [u8], pub usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::take(&mut self.0, self.1 as u64).read(buffer)
    }
}
