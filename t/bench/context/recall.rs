//! Recall at 10 on queries that others wrote: commit subjects, against the files that each commit touched.
//!
//! The repository is indexed as it is at its last commit. The vectors come from the real all-MiniLM-L6-v2.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use super::serve;
use crate::support::{Home, cache_dir, json, repository};
use crate::table::{Row, Table};
use crate::wire::Wire;

const VARIABLE: &str = "ANYEVENT_MCP_RECALL_REPOSITORY";
const MOST_COMMITS: usize = 500;
const TOP: usize = 10;

/// A subject, and the files of its commit that still exist.
type Commit = (String, Vec<String>);

pub fn run(table: &mut Table) {
    let Some(source) = env::var_os(VARIABLE) else {
        return eprintln!("context/recall is left out: set {VARIABLE} to the path of a Git repository");
    };
    let (home, tools) = (Home::create(), cache_dir().join("embeddings"));
    assert!(tools.exists(), "{} is missing; run helpers/install-tools embeddings", tools.display());
    let mut clone = home.command("git", &["clone", "--quiet"]);
    assert!(clone.arg(fs::canonicalize(source).unwrap()).arg("project").status().unwrap().success());
    let commits = commits(&home);

    let mut endpoint = home.command(tools.join("bin/python").to_str().unwrap(), &[]);
    endpoint.arg(repository().join("t/bench/context/embed.py")).arg(tools.join("model"));
    let mut endpoint = endpoint.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(endpoint.stdout.take().unwrap()).lines().next().expect("the endpoint ended").unwrap();

    let (text, text_time) = recall(&mut serve(&home, &[]), &commits, "text");
    let options = ["-s", &format!("embeddings_url={url}"), "-s", "embeddings_model=all-MiniLM-L6-v2"];
    let (hybrid, hybrid_time) = recall(&mut serve(&home, &options), &commits, "hybrid");
    drop(endpoint.stdin.take());
    endpoint.wait().unwrap();

    let (count, files) = (commits.len(), home.sh("git ls-files").lines().count());
    let work =
        format!("Recall at {TOP} of {files} files, for {count} subjects: hybrid {hybrid:.3}, text alone {text:.3}");
    table.add(Row::new("context/recall", &work, hybrid_time).also("text alone", text_time));
}

/// The latest commits whose files could all be among the first ten.
fn commits(home: &Home) -> Vec<Commit> {
    let log = home.sh("git -c core.quotePath=false log --no-merges --name-only --format=%x00%s");
    let commit = |entry: &str| {
        let (subject, paths) = entry.split_once('\n')?;
        let paths: Vec<_> = paths.lines().filter(|path| !path.is_empty()).collect();
        let left = paths.iter().filter(|path| home.path("project").join(path).is_file());
        let left: Vec<_> = left.map(|path| (*path).to_owned()).collect();
        (paths.len() <= TOP && !left.is_empty() && !subject.is_empty()).then(|| (subject.to_owned(), left))
    };
    log.split('\0').filter_map(commit).take(MOST_COMMITS).collect()
}

/// The mean share of a commit's files among the first ten files found, and the median time of a search.
fn recall(server: &mut Wire, commits: &[Commit], mode: &str) -> (f64, Duration) {
    assert_eq!(server.call("sync_run", json!({})).1.object()["status"], "Completed");
    let (mut sum, mut times) = (0.0, Vec::new());
    for (subject, touched) in commits {
        let (time, reply) =
            server.call("context_search", json!({"query": subject, "limit": 100, "max_bytes": 1 << 20}));
        let result = reply.object();
        assert_eq!(result["mode"], mode);
        let first = result["sourceKeys"].as_array().unwrap().iter().take(TOP);
        sum += first.filter(|path| touched.iter().any(|it| *path == it)).count() as f64 / touched.len() as f64;
        times.push(time);
    }
    times.sort();
    (sum / commits.len() as f64, times[times.len() / 2])
}
