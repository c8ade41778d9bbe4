//! The tool `append`: stores a ready-made message or a draft.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::changes::checked_flags;
use super::{ADDS, request};
use crate::error::{Context, Result};
use crate::policy::Request;
use crate::programs::imap::Mail;
use crate::programs::imap::mailbox::{self, Name};
use crate::programs::imap::mime::draft::{Draft, mbox_separator};
use crate::programs::imap::wire::Command;
use crate::protocol::Output;
use crate::server::{Call, Run, tool};

const MAX_MESSAGE_BYTES: usize = 1 << 20;

tool! {
    /// Store a message without sending it: a draft from to, subject and text, or a whole one from data_base64.
    "append" (ADDS) => pub struct Append {
        mailbox: Name,
        /// Addresses, such as "Jo Doe <jo@example.net>".
        to: Option<Vec<String>>,
        cc: Option<Vec<String>>,
        bcc: Option<Vec<String>>,
        /// Default: the account's address.
        from: Option<String>,
        subject: Option<String>,
        /// The body, as plain text.
        text: Option<String>,
        /// The Message-ID that the draft answers.
        in_reply_to: Option<String>,
        /// An RFC 5322 message with CRLF line ends, up to 1 MiB.
        data_base64: Option<String>,
        /// A draft gets \Draft if none are given.
        flags: Option<Vec<String>>,
    }
}

impl Run<Mail> for Append {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let has_fields = [&self.to, &self.cc, &self.bcc].iter().any(|people| people.is_some())
            || [&self.from, &self.subject, &self.text, &self.in_reply_to].iter().any(|text| text.is_some());
        let message = match (&self.data_base64, has_fields) {
            (Some(data), false) => ready_made(data, mail.allow_mbox_from)?,
            (None, true) => self.draft(&mail.account()?.user)?,
            _ => bail!("give either data_base64, or the fields of a draft such as to, subject and text"),
        };
        if message.len() > MAX_MESSAGE_BYTES {
            bail!("the message has {} bytes, and append takes at most {MAX_MESSAGE_BYTES}", message.len());
        }
        let usual = if has_fields { vec![r"\Draft"] } else { Vec::new() };
        let flags = self.flags.as_deref().map_or(Ok(usual), checked_flags)?.join(" ");
        let permit = call.authorize(self.request(call, &message, &flags))?;
        call.note(format!("{} bytes in {}", message.len(), self.mailbox.shown()));
        let reply = mail.connected(permit, call, |connection| {
            mailbox::close(connection)?;
            let command = Command::new("APPEND").string(self.mailbox.find(connection)?);
            let command = if flags.is_empty() { command } else { command.words(&format!("({flags})")) };
            connection.change(&command.literal(&message))
        })?;
        let mut result = json!({"ok": true});
        if let Some((uidvalidity, uid)) = reply.code("APPENDUID").and_then(|code| code.split_once(' ')) {
            result["uidvalidity"] = uidvalidity.parse::<u32>().ok().into();
            result["uid"] = uid.parse::<u32>().ok().into();
        }
        Ok(Output::object(&result))
    }
}

impl Append {
    fn draft(&self, user: &str) -> Result<Vec<u8>> {
        let from = Vec::from_iter(self.from.clone().or(user.contains('@').then(|| user.into())));
        let [to, cc, bcc] = [&self.to, &self.cc, &self.bcc].map(|people| people.as_deref().unwrap_or_default());
        let draft = Draft {
            people: [("From", &from), ("To", to), ("Cc", cc), ("Bcc", bcc)],
            subject: self.subject.as_deref(),
            in_reply_to: self.in_reply_to.as_deref(),
            text: self.text.as_deref().unwrap_or_default(),
        };
        draft.build()
    }

    /// A draft is shown by its fields: its date and ID differ each time that it is built.
    fn request(&self, call: &Call, message: &[u8], flags: &str) -> Request {
        let [to, cc, bcc] = [&self.to, &self.cc, &self.bcc].map(|people| people.as_ref().map(|list| list.join(", ")));
        let facts = [
            ("From", self.from.as_deref()),
            ("To", to.as_deref()),
            ("Cc", cc.as_deref()),
            ("Bcc", bcc.as_deref()),
            ("Subject", self.subject.as_deref()),
            ("In reply to", self.in_reply_to.as_deref()),
            ("Flags", Some(flags).filter(|flags| !flags.is_empty())),
        ];
        let facts: Vec<_> = facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect();
        let mut request = request(call, "append", &self.mailbox, &facts);
        let whole = self.data_base64.as_ref().map(|_| String::from_utf8_lossy(message).replace("\r\n", "\n"));
        request.details.extend(whole.or(self.text.clone()).map(|text| ("View message".into(), text)));
        request
    }
}

fn ready_made(data: &str, allow_mbox_from: bool) -> Result<Vec<u8>> {
    let message = STANDARD.decode(data).context(|| "data_base64 must be Base64 with padding and no line breaks")?;
    if memchr::memmem::find(&message, b"\r\n").is_none() || message.contains(&0) {
        bail!("data_base64 must hold a message with CRLF line ends and no NUL; for a draft, use to, subject and text");
    }
    match mbox_separator(&message).filter(|_| !allow_mbox_from) {
        Some(line) => bail!(
            "line {line} looks like an mbox separator, at which some servers split a message; encode that part, or \
             have the owner start mcp-imap with --allow-mbox-from"
        ),
        None => Ok(message),
    }
}
