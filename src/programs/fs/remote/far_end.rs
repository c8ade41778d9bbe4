//! The mcp-fs on the remote host: it runs the tools, and asks the other end for every permit.
//!
//! Invariant: it reads no rules of its own, and ends with its link, taking its commands along.

use std::collections::HashMap;
use std::io;
use std::mem;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::value::RawValue;

use super::crew::Crew;
use super::wire::{self, Found, Manner, Order, Outcome, Ready, Receiver, Report, Sender, Setup};
use crate::config::paths;
use crate::error::{Context, Error, Result};
use crate::policy::{Decider, Decision, Permit, Request, Verdict};
use crate::programs::fs::Fs;
use crate::protocol::Output;
use crate::server::workdirs::{Configured, Places, Workdirs};
use crate::server::{App, Previewer, Principal, Sequel, Server, Service, Task};
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// The only argument of a far end.
pub const ENTRY: &str = "--far-end";

/// How long the first message may take.
const FIRST_PATIENCE: Duration = Duration::from_secs(120);
/// How long cancelled calls get to end before the jobs do.
const GRACE: Duration = Duration::from_secs(2);
/// How long a large change then gets to be completed or taken back. Otherwise that would wait for the next link.
const LONGEST_TIDYING: Duration = Duration::from_secs(10 * 60);

/// How to stop each running call, and how to answer it.
type Calls = Arc<Mutex<HashMap<u64, (Cancel, mpsc::Sender<Order>)>>>;

/// Serves the link on standard input and output.
pub fn main(app: &App<Fs>) -> ExitCode {
    serve(app).map_or_else(
        |fault| {
            remark!("mcp-fs: {fault}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve(app: &App<Fs>) -> Result<()> {
    let unusable = || "cannot use standard input and output";
    let mut receiver = Receiver::new(io::stdin().as_fd().try_clone_to_owned().context(unusable)?, FIRST_PATIENCE);
    let sender = Sender::new(io::stdout().as_fd().try_clone_to_owned().context(unusable)?);
    let setup: Setup = receiver.greeting().context(|| "the local mcp-fs did not introduce itself")?;
    receiver.set_patience(setup.patience);
    let (started, ready) = match start(app, &setup) {
        Ok((server, fs)) => (Some((server, fs.clone())), Ok(describe(&fs))),
        Err(fault) => (None, Err(fault.to_string())),
    };
    sender.send(&wire::encode(&ready)?).context(unusable)?;
    let Some((server, fs)) = started else { return Ok(()) };
    sender.pulse(setup.patience)?;
    server.warm_up();

    let (crew, calls, (running, all_ended)) = (Crew::default(), Calls::default(), mpsc::channel::<()>());
    while let Ok((number, order)) = receiver.message::<(u64, Order)>() {
        let Order::Start(task) = order else {
            if matches!(order, Order::AskBusy) {
                sender.send(&wire::encode(&(number, Report::Busy(fs.jobs.is_busy())))?).ok();
            }
            if let Some(call) = lock(&calls).get(&number) {
                deliver(call, order);
            }
            continue;
        };
        let (cancel, (post, orders)) = (Cancel::default(), mpsc::channel());
        lock(&calls).insert(number, (cancel.clone(), post));
        let near = Arc::new(NearEnd {
            number,
            sender: Arc::clone(&sender),
            orders: Mutex::new(orders),
            has_sequel: false.into(),
        });
        let (server, own, registered, running) = (server.clone(), near.clone(), calls.clone(), running.clone());
        let work = move || {
            own.run(&server, task, &cancel);
            lock(&registered).remove(&number);
            drop(running);
        };
        if let Err(cause) = crew.run(Box::new(work)) {
            lock(&calls).remove(&number);
            near.finish(Err(error!("Nothing was done: the host cannot start a thread: {cause}")), Vec::new());
        }
    }
    lock(&calls).values().for_each(|call| deliver(call, Order::Cancel));
    drop(running);
    all_ended.recv_timeout(GRACE).ok();
    fs.stopping();
    all_ended.recv_timeout(LONGEST_TIDYING).ok();
    Ok(())
}

fn deliver((cancel, post): &(Cancel, mpsc::Sender<Order>), order: Order) {
    if matches!(order, Order::Cancel) {
        cancel.cancel();
    }
    post.send(order).ok();
}

fn start(app: &App<Fs>, setup: &Setup) -> Result<(Arc<Server>, Arc<Fs>)> {
    let directories = setup.workdirs.iter().map(|(argument, _)| argument.as_str());
    let words: Vec<_> = setup.options.iter().map(String::as_str).chain(["--"]).chain(directories).collect();
    app.as_delegate(&words, &setup.settings, &|startup| {
        let mut workdirs = Workdirs::new(startup)?;
        workdirs.all.iter_mut().for_each(|it| it.id = setup.id_of(&it.argument).unwrap_or_default());
        Fs::new(startup, Places::with(startup, workdirs)?)
    })
}

fn describe(fs: &Fs) -> Ready {
    let found = |it: &Configured| Found {
        argument: it.argument.clone(),
        logical: it.logical.to_string_lossy().into(),
        resolved: it.workdir.as_ref().map(|it| it.resolved.to_string_lossy().into()).map_err(Error::to_string),
    };
    Ready { is_isolated: fs.sandbox.is_isolated(), workdirs: fs.workdirs.all.iter().map(found).collect() }
}

/// The other end, as one call sees it.
struct NearEnd {
    number: u64,
    sender: Arc<Sender>,
    orders: Mutex<mpsc::Receiver<Order>>,
    has_sequel: AtomicBool,
}

/// Reports a sequel when it is dropped, so that the other end does not wait for one that was never used.
struct Ending {
    near: Arc<NearEnd>,
    record: Option<(String, Vec<String>)>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.near.report(Report::Sequel(self.record.take())).ok();
    }
}

impl NearEnd {
    fn run(self: &Arc<Self>, server: &Arc<Server>, task: Task, cancel: &Cancel) {
        let (result, notes) = server.run_for(self.clone(), task, cancel);
        self.finish(result, notes);
    }

    fn finish(&self, result: Result<Output>, notes: Vec<String>) {
        let outcome = result.and_then(|output| match output {
            Output::Text(texts) => Ok(Outcome::Text(texts)),
            Output::Object(json) => RawValue::from_string(json).map(Outcome::Object).context(|| "internal error"),
            Output::Image { mime_type, data } => Ok(Outcome::Image { mime_type, data }),
            Output::Content(_) => bail!("this kind of result cannot cross the link"),
        });
        let failed = |fault: Error| match fault.is_in_doubt() {
            true => Outcome::InDoubt(fault.to_string()),
            false => Outcome::Failed(fault.to_string()),
        };
        let has_sequel = self.has_sequel.load(Ordering::SeqCst);
        let done = |outcome, notes| self.report(Report::Done { outcome, notes, has_sequel });
        done(outcome.unwrap_or_else(failed), notes).or_else(|too_long| done(failed(too_long), Vec::new())).ok();
    }

    fn report(&self, report: Report) -> Result<()> {
        self.sender.send(&wire::encode(&(self.number, report))?).context(|| "the link failed")
    }

    fn ask(&self, mut request: Request, manner: Manner, preview: Option<Previewer>) -> Result<(Permit, Duration)> {
        let (orders, mut details) = (lock(&self.orders), mem::take(&mut request.details));
        self.report(Report::Authorize { request: request.into(), manner })?;
        loop {
            self.report(match (orders.recv(), preview) {
                (Ok(Order::Resolve(asked)), _) => {
                    Report::Resolved(asked.iter().map(|path| paths::resolve(path).into()).collect())
                }
                (Ok(Order::AskDetails), _) => Report::Details(mem::take(&mut details)),
                (Ok(Order::Preview(leave)), Some(preview)) => {
                    let (grants, restrictions) = leave.into_parts();
                    let (decision, by) = (Decision::Ask, Decider::Default);
                    let made = preview(&Verdict { decision, by, message: None, grants, restrictions });
                    Report::Previewed(made.map_err(|fault| fault.to_string()))
                }
                (Ok(Order::Permit(leave, time_left)), _) => {
                    let (grants, restrictions) = leave.into_parts();
                    return Ok((Permit::new(grants, restrictions), time_left));
                }
                _ => bail!("Permission denied"),
            })?;
        }
    }
}

impl Principal for NearEnd {
    fn authorize(&self, request: Request, preview: Option<Previewer>) -> Result<(Permit, Duration)> {
        self.ask(request, if preview.is_some() { Manner::WithPreview } else { Manner::Plain }, preview)
    }

    fn authorize_approved(&self, request: Request) -> Result<(Permit, Duration)> {
        self.ask(request, Manner::Approved, None)
    }

    fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        self.report(Report::Progress(done, total, message.into())).ok();
    }

    fn sequel(self: Arc<Self>) -> Sequel {
        self.has_sequel.store(true, Ordering::SeqCst);
        let ending = Ending { near: self, record: None };
        Box::new(move |outcome, notes| {
            let mut ending = ending;
            ending.record = Some((outcome.into(), notes.into()));
        })
    }
}
