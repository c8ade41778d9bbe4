//! The commands that have outlived their calls.
//!
//! Invariant: a job is known only to the user who started it, and its end is recorded whether or not anyone asks.

mod job;
mod tool;

pub use job::{Job, Origin, Patience};
pub use tool::JobTool;

use super::follow::Follower;
use super::live::Cause;
use super::report::View;
use crate::error::{Context, Result};
use crate::server::{Call, Startup};
use crate::sys::spawn::Waiter;
use crate::sys::{lock, random, threads};
use crate::text::{escape, hex};
use std::fs::File;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const USUAL_MOST_RUNNING: u64 = 16;

/// How many of a user's jobs are remembered after their end.
const MOST_ENDED: usize = 32;

/// How long an end that nobody has seen keeps the server from being stopped as idle.
const UNSEEN_LIMIT: Duration = Duration::from_secs(3600);

/// How long the jobs may take to end with the server.
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// A managed user's principal. Callers without one are all the same user.
type User = Option<String>;

/// The jobs of all users.
pub struct Jobs {
    most_running: usize,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Oldest first.
    jobs: Vec<(User, Arc<Job>)>,
    /// One entry for each job that is about to be added.
    reserved: Vec<User>,
}

/// Room for one job.
pub struct Room<'a> {
    jobs: &'a Jobs,
    user: User,
}

impl Jobs {
    pub fn new(startup: &Startup) -> Result<Self> {
        let most_running = startup.settings.number("max_jobs", 1..=256)?.unwrap_or(USUAL_MOST_RUNNING) as usize;
        Ok(Self { most_running, table: Mutex::default() })
    }

    /// Makes room for a job of the caller's.
    pub fn reserve(&self, call: &Call) -> Result<Room<'_>> {
        if call.server.tools().all(|tool| tool.name != "job") {
            bail!("this server does not offer the tool job");
        }
        let (user, mut table) = (&call.caller.user, lock(&self.table));
        let running = table.of(user).filter(|job| job.is_running()).count();
        if running + table.reserved.iter().filter(|other| *other == user).count() >= self.most_running {
            bail!(
                "you have all {} jobs that the setting max_jobs allows; stop one with the tool job",
                self.most_running
            );
        }
        table.reserved.push(user.clone());
        Ok(Room { jobs: self, user: user.clone() })
    }

    /// The caller's jobs, oldest first.
    pub fn of(&self, call: &Call) -> Vec<Arc<Job>> {
        lock(&self.table).of(&call.caller.user).cloned().collect()
    }

    /// The caller's job with this ID.
    pub fn find(&self, call: &Call, id: &str) -> Result<Arc<Job>> {
        let own = self.of(call);
        own.iter().find(|job| job.id.eq_ignore_ascii_case(id.trim())).cloned().ok_or_else(|| {
            let ids: Vec<_> = own.iter().map(|job| job.id.as_str()).collect();
            let known = if ids.is_empty() { "You have none".into() } else { format!("Yours are {}", ids.join(", ")) };
            error!(
                "there is no job \"{}\", so nothing was done. {known}. Jobs end with the server, which remembers the \
                 last {MOST_ENDED} that have ended",
                escape::shortened(id, 40)
            )
        })
    }

    /// Whether stopping the server would kill a job, or lose a recent one's result.
    pub fn is_busy(&self) -> bool {
        lock(&self.table).jobs.iter().any(|(_, job)| {
            let state = lock(&job.live.state);
            !state.is_told && state.end.as_ref().is_none_or(|end| end.at.elapsed() < UNSEEN_LIMIT)
        })
    }

    /// Kills every job, and waits until what they have left is checked and recorded.
    pub fn stop_all(&self) {
        let (jobs, deadline) = (lock(&self.table).jobs.clone(), Instant::now() + STOP_LIMIT);
        jobs.iter().for_each(|(_, job)| job.stop());
        jobs.iter().for_each(|(_, job)| job.wait_for_end(deadline));
    }
}

impl Table {
    fn of<'a>(&'a self, user: &'a User) -> impl Iterator<Item = &'a Arc<Job>> {
        self.jobs.iter().filter(move |(owner, _)| owner == user).map(|(_, job)| job)
    }

    /// Those whose end has been told go first, and then the oldest.
    fn forget_ended(&mut self, user: &User) {
        let mut ended: Vec<_> = self.of(user).filter(|job| !job.is_running()).cloned().collect();
        ended.sort_by_cached_key(|job| !lock(&job.live.state).is_told);
        ended.truncate(ended.len().saturating_sub(MOST_ENDED));
        self.jobs.retain(|(_, job)| ended.iter().all(|old| !Arc::ptr_eq(old, job)));
    }
}

impl Room<'_> {
    /// Hands a command to a thread of its own. `feed` leads to its standard input.
    pub fn fill(
        self,
        call: &Call,
        origin: Origin,
        mut follower: Follower,
        feed: Option<File>,
        view: View,
    ) -> Result<Arc<Job>> {
        // With a counter, an ID from before a restart would name another job.
        let job = Arc::new(Job::new(format!("j{}", hex(&random::bytes::<4>())), origin, &follower, feed, view));
        let failed = || "the command could not become a job, so it was killed";
        let (waiter, sequel, own) = (Waiter::new(&job.stopped).context(failed)?, call.sequel(), Arc::clone(&job));
        let follow = move || {
            let cause = follower.follow(&waiter, None, None).unwrap_or(Cause::TimedOut);
            let (live, end) = follower.conclude(cause);
            own.release();
            let outcome = if end.cause == Cause::Stopped { "cancelled" } else { "ok" };
            sequel(outcome, &[&[format!("job {} ended", own.id)], &end.for_the_record[..]].concat());
            live.publish(end);
        };
        threads::spawn("job", follow).context(failed)?;
        call.note(format!("goes on as job {}", job.id));
        let mut table = lock(&self.jobs.table);
        table.forget_ended(&self.user);
        table.jobs.push((self.user.clone(), Arc::clone(&job)));
        drop(table);
        Ok(job)
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        let reserved = &mut lock(&self.jobs.table).reserved;
        reserved.iter().position(|user| *user == self.user).map(|index| reserved.swap_remove(index));
    }
}
