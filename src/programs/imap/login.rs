//! `mcp-imap login`: gets a password or a token from the owner, tries it, and saves the account.
//!
//! Invariant: the saved account is replaced only by one that has just signed in.

use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use nix::sys::termios::{LocalFlags, SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};

use super::account::{Account, AccountFile, Entries, Method, PASSWORD, REFRESH_TOKEN};
use super::sign_in;
use crate::config::options::{self, Args};
use crate::error::{Context, Error, Result};
use crate::net::oauth::{self, Receiver};
use crate::sys::cancel::Cancel;
use crate::sys::terminal;
use crate::text::escape;

/// A password manager may have to ask its owner first.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Runs the subcommand.
pub fn run(file: &AccountFile, args: &Args) -> Result<()> {
    let account = Account::new(file, entries_from(file, args)?)?;
    let (mut entries, cancel) = (account.entries.clone(), Cancel::default());
    let secret = match &account.method {
        Method::Password(_) => {
            let prompt = format!("Password for {} at {}: ", escape::line(&account.user), account.host);
            let password = ask_password(&prompt).map_err(|cause| {
                error!("no password was read: {cause}; type it in a terminal, or give password-command")
            })?;
            if password.is_empty() {
                bail!("nothing was saved: the password is empty");
            }
            entries.set_secret(PASSWORD, &password);
            password
        }
        Method::PasswordCommand(line) => sign_in::run_password_command(line, Instant::now() + TIME_LIMIT, &cancel)?,
        Method::OAuth(..) => {
            let client = entries.oauth_client()?;
            let tokens = oauth::sign_in(&client, Receiver::at(&client.redirect_uri), !args.has("no-browser"))?;
            let Some(refresh) = tokens.refresh else {
                bail!(
                    "nothing was saved: the provider gave no refresh token; most want offline_access in oauth-scope, \
                     and Google wants oauth-auth-access_type offline and oauth-auth-prompt consent"
                );
            };
            entries.set_secret(REFRESH_TOKEN, &refresh);
            tokens.access.unwrap_or_default()
        }
    };
    let signed_in = sign_in::connect_with(&account, &secret, Instant::now() + TIME_LIMIT, &cancel);
    signed_in.map_err(Error::from).context(|| "nothing was saved")?;
    file.write(&entries)?;
    options::print(&format!("Signed in, and saved the account in {}\n", file.path.display()))
}

/// Reads a line from the terminal without showing it.
fn ask_password(prompt: &str) -> Result<String> {
    let failed = || "cannot use the terminal";
    let terminal = terminal::open()?;
    let usual = tcgetattr(&terminal).context(failed)?;
    let mut silent = usual.clone();
    // Ctrl-C ends the line and not the process, which would leave the terminal silent.
    silent.local_flags.remove(LocalFlags::ECHO | LocalFlags::ISIG);
    silent.control_chars[SpecialCharacterIndices::VEOL as usize] =
        usual.control_chars[SpecialCharacterIndices::VINTR as usize];
    tcsetattr(&terminal, SetArg::TCSAFLUSH, &silent).context(failed)?;
    let mut input = BufReader::new(&terminal);
    let typed = (&terminal).write_all(prompt.as_bytes()).and_then(|()| input.fill_buf());
    tcsetattr(&terminal, SetArg::TCSANOW, &usual).context(failed)?;
    writeln!(&terminal).context(failed)?;
    let line = typed.context(failed)?.strip_suffix(b"\n").ok_or_else(|| error!("it was interrupted"))?;
    String::from_utf8(line.into()).map_err(|_| error!("the terminal does not send UTF-8"))
}

/// The pairs on the command line. Without any, the saved account signs in again.
fn entries_from(file: &AccountFile, args: &Args) -> Result<Entries> {
    let words: Vec<_> = args.operands.iter().chain(&args.rest).map(options::text).collect::<Result<_>>()?;
    let usage = || error!("login takes pairs of KEY VALUE, such as: login server imap.example.net user jo@example.net");
    if words.is_empty() {
        return file.read()?.ok_or_else(usage);
    }
    let mut entries = Entries::default();
    for pair in words.chunks(2) {
        let [key, value] = pair else { return Err(usage()) };
        if [PASSWORD, REFRESH_TOKEN].contains(key) {
            bail!("{key} is not taken from the command line, where other users can see it");
        }
        entries.add(key, value)?;
    }
    Ok(entries)
}
