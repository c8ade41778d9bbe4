//! The tool `path-op`.

use super::{Errand, Fs, Use, changes, names_directory, parse_path};
use crate::error::Result;
use crate::files::{self, Operation, Step};
use crate::policy::Permit;
use crate::protocol::Output;
use crate::server::{Between, Call, Hints, Preview, Run, tool};
use crate::text::escape;
use std::fmt::Write;

tool! {
    /// Remove, create, copy or move path. Operations run in the order listed, all or nothing, and never overwrite.
    "path-op" (Hints::CHANGES) => pub struct PathOp {
        path: String,
        unlink: bool = false,
        rmdir: bool = false,
        /// Octal mode, as "0755"; with parents.
        mkpath: Option<String>,
        /// Mode.
        mkdir: Option<String>,
        /// The link's target.
        symlink: Option<String>,
        truncate: Option<Between<0>>,
        /// Mode.
        chmod: Option<String>,
        /// New path.
        copy: Option<String>,
        /// New path.
        rename: Option<String>,
        /// For rmdir and copy.
        recursive: bool = false,
    }
}

impl Run<Fs> for PathOp {
    fn run(self, fs: &Fs, call: &Call) -> Result<Output> {
        let errand = Errand::new(fs, call)?;
        let path = errand.locate(&self.path)?;
        let steps = [
            self.unlink.then_some(Ok(Step::Unlink)),
            self.rmdir.then_some(Ok(Step::Rmdir)),
            self.mkpath.map(|text| mode("mkpath", &text).map(Step::Mkpath)),
            self.mkdir.map(|text| mode("mkdir", &text).map(Step::Mkdir)),
            self.symlink.map(|target| parse_path(&target).map(Step::Symlink)),
            self.truncate.map(|length| Ok(Step::Truncate(length.0))),
            self.chmod.map(|text| mode("chmod", &text).map(Step::Chmod)),
            self.copy.map(|to| errand.destination(&to).map(Step::Copy)),
            self.rename.map(|to| errand.destination(&to).map(Step::Rename)),
        ];
        let steps = steps.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        if steps.is_empty() {
            bail!("give at least one of unlink, rmdir, mkpath, mkdir, symlink, truncate, chmod, copy and rename");
        }

        let mut uses = vec![(&*path, if matches!(steps[..], [Step::Copy(_)]) { Use::Read } else { Use::Change })];
        let mut reason = format!("Path: \"{path}\"\nOperations (in order):");
        for step in &steps {
            if let Step::Copy(to) | Step::Rename(to) = step {
                uses.push((to, Use::Change));
            }
            let takes_tree = self.recursive && matches!(step, Step::Rmdir | Step::Copy(_));
            let _ = write!(reason, "\n  {step}{}", if takes_tree { " (recursive)" } else { "" });
        }
        let mut request = errand.request("manage", &uses);
        request.reason = reason;
        let (intent, path_op) = (errand.intent(&request), files::PathOp { path, steps, recursive: self.recursive });
        let preview = |permit: &Permit| {
            let weighed = errand.run(permit, &Operation::Weigh(path_op.clone(), errand.undo_limit()), None)?;
            let obstacles = if let Output::Text(obstacles) = weighed { obstacles } else { Vec::new() };
            let details = obstacles.iter().map(|obstacle| changes::warning(obstacle)).collect();
            Ok(Preview { details, fingerprint: obstacles.concat() })
        };
        let permit = fs.authorize_change(call, errand.workdir, request, &preview)?;
        errand.record(&permit, intent, &Operation::Path(path_op))
    }
}

impl Errand<'_> {
    fn destination(&self, text: &str) -> Result<files::Location> {
        if names_directory(text) {
            bail!("the destination ends in a slash or `/.`; give the whole new path, with the name");
        }
        self.locate(text)
    }
}

fn mode(argument: &str, text: &str) -> Result<u32> {
    let digits = text.trim().trim_start_matches("0o");
    match u32::from_str_radix(digits, 8) {
        // Fewer digits are more likely a slip, such as 1 for true, than a wish to close the file.
        // To chmod(1) a sign means adding bits, and the parser would drop it.
        Ok(mode @ ..=0o7777) if digits.len() >= 3 && !digits.starts_with('+') => Ok(mode),
        _ => bail!("{argument} must be an octal mode such as \"0755\", not \"{}\"", escape::shortened(text, 20)),
    }
}
