//! Takes examples out of the manual's pages, and runs them.
//!
//! Invariant: a test changes an example only through [`Example::with`], which fails if the page no longer has that
//! part; and an example that names a URL beyond loopback starts only on a machine that is cut off.

use std::ops::Deref;
use std::process::Command;
use std::{fs, mem};

use super::{Home, Revision, Run, SYSTEM_PATH, Session, Value, assert_contains, built_program, repository};

/// A fenced or indented block of README.md or of a page in docs/.
#[derive(Debug, Clone)]
pub struct Example {
    /// `PAGE#ANCHOR`, or `PAGE` under its title; then a blank and a number, unless it is the first one there.
    pub place: String,
    text: String,
}

impl Example {
    /// Every example of the manual. The generated reference has none.
    pub fn all() -> Vec<Self> {
        let docs = fs::read_dir(repository().join("docs")).unwrap().map(|file| file.unwrap().path());
        let pages = docs.filter(|path| path.extension().is_some_and(|end| end == "md"));
        let pages = pages.chain([repository().join("README.md")]);
        pages
            .flat_map(|page| Self::on(page.file_name().unwrap().to_str().unwrap(), &fs::read_to_string(&page).unwrap()))
            .collect()
    }

    /// The examples in the Markdown of one page.
    pub fn on(page: &str, markdown: &str) -> Vec<Self> {
        let (mut examples, mut section, mut count) = (Vec::new(), page.to_owned(), 0);
        let (mut lines, mut previous) = (markdown.lines().peekable(), "");
        while let Some(line) = lines.next() {
            let follows_prose = !mem::replace(&mut previous, line).is_empty() && !line.is_empty();
            let (start, mut block) = (line.trim_start(), Vec::new());
            let indent = &line[..line.len() - start.len()];
            if let Some(fence) = ["```", "~~~"].into_iter().find(|fence| start.starts_with(fence)) {
                block.extend(lines.by_ref().take_while(|line| line.trim() != fence));
            } else if (indent.len() >= 4 || indent.contains('\t')) && !follows_prose {
                block.push(line);
                block.extend(std::iter::from_fn(|| lines.next_if(|line| line.is_empty() || line.starts_with(indent))));
            } else {
                if line.starts_with("##") {
                    (section, count) = (format!("{page}#{}", anchor(line)), 0);
                }
                if line.starts_with('#') {
                    previous = "";
                }
                continue;
            }
            (count, previous) = (count + 1, "");
            let block: Vec<_> = block.iter().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
            let place = if count == 1 { section.clone() } else { format!("{section} {count}") };
            examples.push(Self { place, text: format!("{}\n", block.join("\n").trim_end()) });
        }
        examples
    }

    /// The example at `place`, which must be a literal: t/manual/coverage.rs looks for these calls.
    #[track_caller]
    pub fn at(place: &'static str) -> Self {
        let found = Self::all().into_iter().find(|example| example.place == place);
        found.unwrap_or_else(|| panic!("the manual has no example at {place}"))
    }

    /// Puts what this test has in the place of something that only a reader would have, such as a host or an ID.
    #[track_caller]
    pub fn with(&self, shown: &str, real: impl AsRef<str>) -> Self {
        assert_contains(&self.text, shown);
        self.part(&self.text.replace(shown, real.as_ref()))
    }

    /// This example and then `next`, for one shell.
    pub fn then(&self, next: &Self) -> Self {
        self.part(&format!("{}\n{}", self.text, next.text))
    }

    /// Its shell commands one by one. A page that gains another fails here.
    #[track_caller]
    pub fn commands<const N: usize>(&self) -> [Self; N] {
        let commands: Vec<_> = self.text.replace("\\\n", "").lines().map(|line| self.part(line)).collect();
        commands.try_into().unwrap_or_else(|all| panic!("expected {N} commands: {all:#?}"))
    }

    /// Its text as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{}: {error}", self.place))
    }

    /// A shell that runs it in `project`, with `~/bin` first on its `PATH`.
    #[track_caller]
    pub fn shell(&self, home: &Home) -> Command {
        let mut hosts = self.text.split("://").skip(1);
        let stays = home.is_cut_off() || hosts.all(|host| host.starts_with("127.0.0.1:"));
        assert!(stays, "this would leave the machine: {self:#?}");
        let mut shell = home.command("sh", &["-ec", &self.text]);
        let path = format!("{}:{}:{SYSTEM_PATH}", home.absolute("bin"), built_program("").display());
        shell.current_dir(home.path("project")).env("PATH", path);
        shell
    }

    /// Runs it in that shell, and returns its output. It must succeed.
    #[track_caller]
    pub fn run(&self, home: &Home) -> String {
        self.shell(home).run().assert_success().stdout.clone()
    }

    /// For a single command that stays: the program takes the shell's place, so that the test can end it.
    #[track_caller]
    pub fn server(&self, home: &Home) -> Command {
        let [command] = self.commands();
        self.part(&format!("exec {}", command.trim_end_matches('&'))).shell(home)
    }

    /// Starts it as a client starts a stdio server.
    #[track_caller]
    pub fn serve(&self, home: &Home) -> Session {
        Session::open(&mut self.server(home), Revision::V2025_11)
    }

    /// Makes each call `→ TOOL ARGUMENTS`, and compares the members that a line `← RESULT` shows. The ID of a change
    /// or job stands for the real one from then on. Returns the results.
    #[track_caller]
    pub fn play(&self, server: &mut Session) -> Vec<Value> {
        let (mut ids, mut results) = (Vec::<(String, String)>::new(), Vec::<Value>::new());
        for line in self.text.lines() {
            let line = ids.iter().fold(line.to_owned(), |line, (shown, real)| line.replace(shown, real));
            if let Some((tool, arguments)) = line.strip_prefix("→ ").and_then(|call| call.split_once(' ')) {
                results.push(server.call(tool, self.part(arguments).json()).assert_ok().result().clone());
                continue;
            }
            let shown = self.part(line.strip_prefix("← ").expect("expected → or ←")).json();
            let result = &results.last().unwrap()["structuredContent"];
            for (name, value) in shown.as_object().unwrap() {
                let is_known = || ids.iter().any(|(_, real)| value == real);
                if ["change", "job"].contains(&name.as_str()) && !is_known() {
                    ids.push((value.as_str().unwrap().into(), result[name].as_str().unwrap().into()));
                } else {
                    assert_eq!(&result[name], value, "{line} differs from {result}");
                }
            }
        }
        results
    }

    fn part(&self, text: &str) -> Self {
        Self { place: self.place.clone(), text: text.into() }
    }
}

impl Deref for Example {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

/// As GitHub names a heading.
pub fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
