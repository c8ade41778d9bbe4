//! The tools `message` and `previews`: what a message says, without knowing its structure.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::body::bodies;
use super::{READS, UNTRUSTED, Uid, distinct, room};
use crate::error::Result;
use crate::programs::imap::Mail;
use crate::programs::imap::mailbox::{Name, words};
use crate::programs::imap::mime;
use crate::programs::imap::wire::Item;
use crate::protocol::Output;
use crate::server::{Between, Call, Run, tool};

const MAX_PREVIEWS: usize = 25;
const PREVIEW_BYTES: usize = 2048;

tool! {
    /// Return the start of the text of up to 25 messages, and the list of their attachments.
    "previews" (READS) => pub struct Previews {
        mailbox: Name,
        uidvalidity: String,
        uids: Vec<Uid>,
        /// Per message. Default 2048.
        max_bytes: Option<Between<1, 4096>>,
    }
}

tool! {
    /// Read a message: envelope, flags, text, attachments and MIME structure. If the text is cut, go on with the tool
    /// part, passing part, decode_text and next_offset as offset.
    "message" (READS) => pub struct Message {
        mailbox: Name,
        uidvalidity: String,
        uid: Uid,
    }
}

impl Run<Mail> for Previews {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let uids = distinct(&self.uids, MAX_PREVIEWS)?;
        let length = self.max_bytes.map_or(PREVIEW_BYTES, |bytes| bytes.0 as usize);
        mail.read(call, &self.mailbox, Some(&self.uidvalidity), |mailbox| {
            let fetched = mailbox.fetch(&uids, "BODYSTRUCTURE")?;
            let structures = fetched.iter().filter_map(|(uid, each)| Some((*uid, each.structure().ok()?))).collect();
            let mut bodies = bodies(mailbox, &structures, length)?;
            let mut room = room(call).0 + self.max_bytes.map_or(0, |_| uids.len() * length);
            let mut previews = Vec::new();
            for (index, uid) in uids.iter().enumerate() {
                let mut preview = json!({"uid": uid});
                match bodies.remove(uid) {
                    Some(body) => body.show(&mut preview, &structures[uid], length, room / (uids.len() - index)),
                    None => preview["error"] = "no such message".into(),
                }
                room = room.saturating_sub(preview.to_string().len());
                previews.push(preview);
            }
            let uidvalidity = mailbox.uidvalidity;
            Ok(Output::object(&json!({"uidvalidity": uidvalidity, "untrusted": UNTRUSTED, "previews": previews})))
        })
    }
}

impl Run<Mail> for Message {
    fn run(self, mail: &Mail, call: &Call) -> Result<Output> {
        let uid = self.uid.0 as u32;
        mail.read(call, &self.mailbox, Some(&self.uidvalidity), |mailbox| {
            let fetched = mailbox.fetch_one(uid, "ENVELOPE FLAGS INTERNALDATE RFC822.SIZE BODYSTRUCTURE")?;
            let structures = BTreeMap::from([(uid, fetched.structure()?)]);
            let room = room(call).0;
            let within = |share: usize, value: Value| match value.to_string().len() <= room / share {
                true => value,
                false => json!({"error": "too large for this result; read the message with raw"}),
            };
            let mut result = json!({
                "uid": uid,
                "uidvalidity": mailbox.uidvalidity,
                "untrusted": UNTRUSTED,
                "envelope": within(3, fetched.get("ENVELOPE").map(mime::envelope).into()),
                "flags": fetched.get("FLAGS").map(words),
                "internaldate": fetched.get("INTERNALDATE").and_then(Item::text),
                "rfc822.size": fetched.get("RFC822.SIZE").and_then(Item::number::<u64>),
                "bodystructure": within(3, structures[&uid].describe()),
            });
            let mut body = bodies(mailbox, &structures, room)?.remove(&uid).unwrap_or_default();
            body.make_exact(mailbox, uid, room)?;
            body.show(&mut result, &structures[&uid], room, room);
            if result["truncated"] == true {
                result["next_offset"] = result["text"].as_str().map(str::len).into();
            }
            Ok(Output::object(&result))
        })
    }
}
