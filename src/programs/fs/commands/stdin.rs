//! A command's standard input: reading the argument, showing it in a prompt, and handing it over.

use crate::error::{Context, Result};
use crate::programs::fs::encoding::Encoding;
use crate::sys::spawn::memory_file;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::pipe2;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

const LARGEST_STDIN: usize = 4 << 20;

/// How much of a binary input a prompt shows.
const SHOWN_BYTES: usize = 4096;

/// What a command reads.
pub enum Input {
    /// Nothing.
    Empty,
    /// These bytes.
    Whole(Vec<u8>),
    /// These bytes, and then whatever its job is sent.
    Open(Vec<u8>),
}

impl Input {
    /// The command's end, and ours if it stays open.
    pub fn open(&self) -> io::Result<(OwnedFd, Option<File>)> {
        match self {
            Self::Empty => Ok((File::open("/dev/null")?.into(), None)),
            Self::Whole(bytes) => Ok((memory_file(bytes)?, None)),
            Self::Open(_) => {
                let (theirs, ours) = pipe2(OFlag::O_CLOEXEC)?;
                Ok((theirs, Some(without_waiting(ours)?)))
            }
        }
    }
}

/// Our end of a pipe to or from a command.
pub fn without_waiting(end: OwnedFd) -> io::Result<File> {
    fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(end.into())
}

/// The bytes that the argument stands for.
pub fn decode(text: String, encoding: Encoding) -> Result<Vec<u8>> {
    let narrow = |c: char| {
        u8::try_from(c).map_err(|_| error!("stdin holds U+{:04X}, which latin1 lacks; use utf-8", u32::from(c)))
    };
    let bytes = match encoding {
        Encoding::Utf8 => text.into_bytes(),
        Encoding::Latin1 => text.chars().map(narrow).collect::<Result<_>>()?,
        Encoding::Base64 => {
            STANDARD.decode(text).context(|| "stdin is not Base64 with padding and without line ends")?
        }
    };
    check_size(&bytes).map(|()| bytes)
}

/// Refuses too much input.
pub fn check_size(bytes: &[u8]) -> Result<()> {
    if bytes.len() > LARGEST_STDIN {
        bail!("stdin exceeds 4 MiB; write it to a file and have the command read that");
    }
    Ok(())
}

/// How a prompt shows them.
pub fn preview(bytes: &[u8], encoding: Encoding) -> String {
    if encoding == Encoding::Utf8 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let (shown, rest) = bytes.split_at(bytes.len().min(SHOWN_BYTES));
    let cut = if rest.is_empty() { String::new() } else { format!(", of which the first {SHOWN_BYTES} are") };
    format!("{} bytes{cut}:\n{}", bytes.len(), shown.escape_ascii())
}
