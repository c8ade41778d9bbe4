//! Selects rows, judges each against its target, and prints it as soon as it is known.

use std::process::ExitCode;
use std::time::Duration;
use std::{fmt, fs, thread};

use crate::support::built_program;

/// The results of one run.
pub struct Table {
    filters: Vec<String>,
    offered: Vec<String>,
    rows: usize,
    missed: Vec<String>,
}

impl Table {
    /// Prints the heading. With no filters, every row is wanted.
    pub fn start(filters: Vec<String>) -> Self {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        println!(
            "{} cores of {}, load {}, build `{}`.\n",
            thread::available_parallelism().unwrap(),
            model.unwrap_or(std::env::consts::ARCH),
            load.split(' ').next().unwrap_or_default(),
            built_program("").file_name().unwrap().to_string_lossy(),
        );
        println!("| Row | Work | Ours | Beside | Ratio | Target | Verdict | Also |\n|---|---|--:|---|--:|--:|---|---|");
        Self { filters, offered: Vec::new(), rows: 0, missed: Vec::new() }
    }

    /// Whether the row of this name is to be measured.
    pub fn wants(&mut self, name: &str) -> bool {
        if !self.offered.iter().any(|offered| offered == name) {
            self.offered.push(name.to_owned());
        }
        // Some rows are measured together, as `exec/bwrap` and `exec/srt` are under `exec`.
        let selects = |filter: &String| name.starts_with(filter) || filter.starts_with(&format!("{name}/"));
        self.filters.is_empty() || self.filters.iter().any(selects)
    }

    /// Prints a row.
    pub fn add(&mut self, mut row: Row) {
        row.rivals.sort_by(|a, b| a.1.amount().total_cmp(&b.1.amount()));
        let describe = |(name, figure): &(String, Figure)| format!("{name} {figure}");
        let beside = row.rivals.first().map(describe).unwrap_or_default();
        let ratio = row.rivals.first().map(|(_, best)| row.ours.amount() / best.amount());
        let (target, verdict) = match row.target {
            None => (String::new(), ""),
            Some(limit) if ratio.is_some_and(|ratio| ratio <= limit) => (format!("≤ {limit}"), "met"),
            Some(limit) => {
                self.missed.push(row.name.clone());
                (format!("≤ {limit}"), "**missed**")
            }
        };
        let ratio = ratio.map(|ratio| format!("{ratio:.*}", if ratio < 0.1 { 3 } else { 2 })).unwrap_or_default();
        let also = row.rivals.iter().skip(1).map(describe).chain(row.context).collect::<Vec<_>>().join("; ");
        println!("| {} | {} | {} | {beside} | {ratio} | {target} | {verdict} | {also} |", row.name, row.work, row.ours);
        self.rows += 1;
    }

    /// Sums up. A missed target is a result, not a failure of the run.
    pub fn finish(self) -> ExitCode {
        if self.rows == 0 {
            eprintln!("no row starts with any of {:?}; the rows are: {}", self.filters, self.offered.join(" "));
            return ExitCode::FAILURE;
        }
        println!("\nTargets missed: {}.", if self.missed.is_empty() { "none".into() } else { self.missed.join(", ") });
        ExitCode::SUCCESS
    }
}

/// One comparison. Less is better.
pub struct Row {
    name: String,
    work: String,
    ours: Figure,
    rivals: Vec<(String, Figure)>,
    context: Vec<String>,
    target: Option<f64>,
}

impl Row {
    /// A row with our own figure.
    pub fn new(name: &str, work: &str, ours: impl Into<Figure>) -> Self {
        Self { name: name.into(), work: work.into(), ours: ours.into(), rivals: vec![], context: vec![], target: None }
    }

    /// Adds a rival. The ratio is ours to the best of them.
    pub fn beside(mut self, name: &str, figure: impl Into<Figure>) -> Self {
        self.rivals.push((name.into(), figure.into()));
        self
    }

    /// Adds a figure that is shown but not compared, such as the floor.
    pub fn also(mut self, name: &str, figure: impl Into<Figure>) -> Self {
        self.context.push(format!("{name} {}", figure.into()));
        self
    }

    /// The same, with how many times it is the figure for a tenth of the input.
    pub fn also_growing<F: Into<Figure>>(mut self, name: &str, figure: F, of_a_tenth: F) -> Self {
        let figure = figure.into();
        self.context.push(format!("{name} {figure} (×{:.1})", figure.amount() / of_a_tenth.into().amount()));
        self
    }

    /// Sets the largest ratio that meets the target.
    pub fn at_most(mut self, ratio: impl Into<Option<f64>>) -> Self {
        self.target = ratio.into();
        self
    }
}

/// A measured amount.
#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
}

impl Figure {
    fn amount(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, unit) = match (self, self.amount()) {
            (Self::Time(_), seconds @ ..1e-3) => (seconds * 1e6, "µs"),
            (Self::Time(_), seconds) => (seconds * 1e3, "ms"),
            (Self::Bytes(_), bytes @ ..1e6) => (bytes / 1e3, "KB"),
            (Self::Bytes(_), bytes) => (bytes / 1e6, "MB"),
        };
        let decimals = usize::from(amount < 100.0) + usize::from(amount < 10.0);
        write!(f, "{amount:.decimals$} {unit}")
    }
}
