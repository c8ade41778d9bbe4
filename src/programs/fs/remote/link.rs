//! One connection to the far end, shared by all calls.
//!
//! Invariant: a link that has failed once is never used again, and every call on it learns why.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::bootstrap::Bootstrap;
use super::shell::{Route, Shell};
use super::vetting::{self, Far};
use super::wire::{self, Order, Ready, Receiver, Report, Sender, Setup};
use crate::error::{Context, Error, Result};
use crate::server::Sequel;
use crate::server::log::Log;
use crate::sys::cancel::Cancel;
use crate::sys::{lock, threads};
use crate::text::escape;

/// With more reports than this unread by their call, the link waits.
const INBOX_LENGTH: usize = 4;
/// More than the jobs that a host may run.
const MOST_SEQUELS: usize = 4096;
/// How long the far end gets to stop its jobs and say how they ended.
const PARTING: Duration = Duration::from_secs(3);

/// A report, or nothing to make the call look at its link and its cancellation.
pub type Mail = Option<Report>;

pub struct Link {
    pub far: Far,
    socket: Arc<UnixStream>,
    sender: Arc<Sender>,
    last_number: AtomicU64,
    inboxes: Mutex<HashMap<u64, SyncSender<Mail>>>,
    /// Those of the calls whose commands may still run.
    sequels: Mutex<HashMap<u64, Sequel>>,
    /// Hangs up when the listener has ended.
    has_ended: Mutex<mpsc::Receiver<()>>,
    is_open: AtomicBool,
    loss: OnceLock<Error>,
}

impl Link {
    pub fn open(route: &Route, setup: &Setup, cancel: &Cancel) -> Result<Arc<Self>> {
        Self::connect(route, setup, cancel).context(|| format!("cannot use {}", route.host))
    }

    fn connect(route: &Route, setup: &Setup, cancel: &Cancel) -> Result<Arc<Self>> {
        let bootstrap = Bootstrap::new(route)?;
        let (shell, socket) = route.run(&bootstrap.command())?;
        let failed = || "cannot set up the connection";
        socket.set_write_timeout(Some(route.patience)).context(failed)?;
        let mut receiver = Receiver::new(socket.try_clone().context(failed)?.into(), route.patience);
        let sender = Sender::new(socket.try_clone().context(failed)?.into());
        let socket = Arc::new(socket);
        let interrupted = Arc::clone(&socket);
        let _hook = cancel.on_cancel(move || _ = interrupted.shutdown(Shutdown::Both));

        let greet = || -> Result<Result<Ready>> {
            if let Err(advice) = bootstrap.run(route, &socket, &mut receiver)? {
                return Ok(Err(advice));
            }
            sender.send(&wire::encode(setup)?).ok();
            let ready: Result<Ready, String> = receiver.greeting()?;
            Ok(ready.map_err(|fault| Error::new(escape::shortened(&fault, 1000))))
        };
        let far = match greet() {
            Ok(ready) => Far::new(&route.host, setup, ready?)?,
            Err(cause) => {
                socket.shutdown(Shutdown::Both).ok();
                let (cause, rsh) = (shell.end(cause), escape::line(&route.rsh));
                bail!("{cause}. Check that `{rsh} {} true` works where this server runs, unprompted", route.host)
            }
        };
        let (listening, has_ended) = mpsc::channel();
        let link = Arc::new(Self {
            far,
            socket,
            sender,
            last_number: AtomicU64::new(0),
            inboxes: Mutex::default(),
            sequels: Mutex::default(),
            has_ended: Mutex::new(has_ended),
            is_open: AtomicBool::new(true),
            loss: OnceLock::new(),
        });
        let (listener, log) = (Arc::clone(&link), Arc::clone(&route.log));
        let listen = move || {
            let _listening = listening;
            listener.listen(receiver, shell, &log);
        };
        threads::spawn("link", listen).context(|| "cannot start a thread")?;
        link.sender.pulse(route.patience).inspect_err(|_| link.close())?;
        Ok(link)
    }

    /// Hands each report to its call, until the link fails.
    fn listen(&self, mut receiver: Receiver, shell: Shell, log: &Log) {
        let cause = loop {
            match receiver.message::<(u64, Report)>() {
                Ok((number, Report::Sequel(record))) => {
                    if let Some((sequel, (outcome, notes))) = self.take_sequel(number).zip(record) {
                        sequel(&escape::shortened(&outcome, 40), &vetting::notes(&notes));
                    }
                }
                Ok((number, report)) => {
                    let inbox = lock(&self.inboxes).get(&number).cloned();
                    inbox.map(|inbox| inbox.send(Some(report)));
                }
                Err(cause) => break cause,
            }
        };
        let is_unexpected = self.is_open();
        self.close();
        let cause = shell.end(cause);
        if is_unexpected {
            log.warn(format_args!("Lost the link to {}: {cause}", self.far.host));
        }
        let orphans = std::mem::take(&mut *lock(&self.sequels));
        orphans.into_values().for_each(|sequel| sequel("error", &["the link failed, which ends the command".into()]));
        self.loss.get_or_init(|| cause);
        lock(&self.inboxes).values().for_each(|inbox| _ = inbox.try_send(None));
    }

    /// Lets the far end finish in good order.
    pub fn part(&self) {
        self.is_open.store(false, Ordering::SeqCst);
        self.socket.shutdown(Shutdown::Write).ok();
        lock(&self.has_ended).recv_timeout(PARTING).ok();
    }

    pub fn expect_sequel(&self, number: u64, sequel: Sequel) {
        let mut sequels = lock(&self.sequels);
        if sequels.len() < MOST_SEQUELS {
            sequels.insert(number, sequel);
        }
    }

    pub fn take_sequel(&self, number: u64) -> Option<Sequel> {
        lock(&self.sequels).remove(&number)
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    /// Why it ended, once all its reports have been handed out.
    pub fn loss(&self) -> Option<&Error> {
        self.loss.get()
    }

    pub fn close(&self) {
        self.is_open.store(false, Ordering::SeqCst);
        self.socket.shutdown(Shutdown::Both).ok();
    }

    /// The number and the inbox of a new call.
    pub fn enter(&self) -> (u64, SyncSender<Mail>, mpsc::Receiver<Mail>) {
        let number = self.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        let (bell, inbox) = mpsc::sync_channel(INBOX_LENGTH);
        lock(&self.inboxes).insert(number, bell.clone());
        (number, bell, inbox)
    }

    pub fn leave(&self, number: u64) {
        lock(&self.inboxes).remove(&number);
    }

    /// Says whether the order may have arrived. If not, the link is closed.
    pub fn send(&self, number: u64, order: Order) -> Result<bool> {
        Ok(self.sender.send(&wire::encode(&(number, order))?).inspect_err(|_| self.close()).is_ok())
    }
}
