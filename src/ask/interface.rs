//! Chooses between YAD and the terminal.
//!
//! Invariant: once a window has been answered or closed, the terminal is never tried.

use super::screen::{Front, Pressed, Screen};
use super::terminal::Terminal;
use super::yad::Yad;
use crate::config::options::{Args, Opt};
use crate::error::Result;

/// The front end of one conversation on this machine.
pub enum Interface {
    /// YAD, or else the terminal; not yet known.
    Any,
    /// YAD alone.
    Yad,
    /// The terminal alone, once it is open.
    Terminal(Option<Terminal>),
}

impl Interface {
    /// The options that choose one.
    pub const OPTIONS: &[Opt] =
        &[Opt::flag("tty", "Ask on /dev/tty and nowhere else."), Opt::flag("yad", "Ask with YAD and nowhere else.")];

    /// The one that the options choose.
    pub fn from_args(args: &Args) -> Result<Self> {
        Ok(match (args.has("tty"), args.has("yad")) {
            (true, true) => bail!("--tty and --yad exclude each other"),
            (true, false) => Self::Terminal(None),
            (false, true) => Self::Yad,
            (false, false) => Self::Any,
        })
    }

    /// Takes one step of the conversation, in whichever way can be had.
    pub(super) fn step<T>(
        &mut self,
        in_window: impl FnOnce() -> Result<T>,
        in_terminal: impl FnOnce(&mut Terminal) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Yad => in_window(),
            Self::Terminal(Some(terminal)) => in_terminal(terminal),
            Self::Terminal(closed) => in_terminal(closed.insert(Terminal::open()?)),
            Self::Any => match in_window() {
                Ok(done) => {
                    *self = Self::Yad;
                    Ok(done)
                }
                Err(no_window) => {
                    let mut terminal =
                        Terminal::open().map_err(|no_terminal| error!("{no_window}, and {no_terminal}"))?;
                    let done = in_terminal(&mut terminal);
                    *self = Self::Terminal(Some(terminal));
                    done
                }
            },
        }
    }
}

impl Front for Interface {
    fn show(&mut self, screen: &Screen) -> Result<Option<Pressed>> {
        self.step(|| Yad.show(screen), |terminal| terminal.show(screen))
    }
}
