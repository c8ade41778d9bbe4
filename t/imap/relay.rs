//! Stands between mcp-imap and Dovecot, to record the conversation and to bring about what Dovecot will not.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::dovecot::User;

/// What becomes of a line from the client.
pub enum Act {
    Pass,
    /// Dovecot never sees it. `TAG` in the answer stands for the line's tag.
    Answer(String),
    /// Dovecot carries it out, and the connection ends in place of the reply.
    LoseReply,
    /// The answer starts so, and then repeats the second text without end, with this pause.
    Endless(&'static str, String, Duration),
}

impl Act {
    pub fn answer(text: &str) -> Self {
        Self::Answer(format!("{text}\r\n"))
    }

    /// No answer ever comes.
    pub fn silence() -> Self {
        Self::Answer(String::new())
    }
}

#[derive(Default)]
struct Record {
    lines: Vec<String>,
    bytes_received: usize,
    open: Vec<TcpStream>,
    ended: usize,
}

pub struct Relay {
    pub port: u16,
    record: Arc<Mutex<Record>>,
}

impl Relay {
    /// Points the user's account at a relay that changes nothing.
    pub fn watching(user: &User) -> Self {
        Self::start(user, &[], |_| Act::Pass)
    }

    /// The same with a relay that makes the `replacements` in Dovecot's lines, and lets `act` decide on the client's.
    pub fn start(
        user: &User,
        replacements: &'static [(&str, &str)],
        act: impl Fn(&str) -> Act + Send + Sync + 'static,
    ) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), user.server.port);
        let relay = Self { port: listener.local_addr().unwrap().port(), record: Arc::default() };
        user.save_account("none", relay.port);
        let (record, act) = (Arc::clone(&relay.record), Arc::new(act));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(("127.0.0.1", target)).unwrap();
                record.lock().unwrap().open.push(client.try_clone().unwrap());
                let link = Link { client, server, record: Arc::clone(&record), lost_tag: Mutex::default() };
                let act = Arc::clone(&act);
                thread::spawn(move || link.run(replacements, &*act));
            }
        });
        relay
    }

    /// The client's lines that contain `part`.
    pub fn sent(&self, part: &str) -> Vec<String> {
        self.record.lock().unwrap().lines.iter().filter(|line| line.contains(part)).cloned().collect()
    }

    /// How much Dovecot has said since this was last asked.
    pub fn take_bytes_received(&self) -> usize {
        std::mem::take(&mut self.record.lock().unwrap().bytes_received)
    }

    /// How many connections have ended.
    pub fn ended(&self) -> usize {
        self.record.lock().unwrap().ended
    }

    /// Ends every connection.
    pub fn hang_up(&self) {
        self.record.lock().unwrap().open.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    record: Arc<Mutex<Record>>,
    lost_tag: Mutex<Option<String>>,
}

impl Link {
    fn run(&self, replacements: &[(&str, &str)], act: &(dyn Fn(&str) -> Act + Sync)) {
        let sockets = [&self.client, &self.server];
        sockets.iter().for_each(|socket| socket.set_nodelay(true).unwrap());
        let end = |_: io::Result<()>| sockets.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        thread::scope(|threads| {
            threads.spawn(|| end(self.pass_replies(replacements)));
            end(self.pass_commands(act));
        });
        self.record.lock().unwrap().ended += 1;
    }

    fn pass_commands(&self, act: &dyn Fn(&str) -> Act) -> io::Result<()> {
        for bytes in BufReader::new(&self.client).split(b'\n') {
            let bytes = [bytes?, b"\n".into()].concat();
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            let tag = line.split(' ').next().unwrap();
            self.record.lock().unwrap().lines.push(line.clone());
            match act(&line) {
                Act::Pass => (&self.server).write_all(&bytes)?,
                Act::Answer(text) => (&self.client).write_all(text.replace("TAG", tag).as_bytes())?,
                Act::LoseReply => {
                    *self.lost_tag.lock().unwrap() = Some(format!("{tag} "));
                    (&self.server).write_all(&bytes)?;
                }
                Act::Endless(start, again, pause) => {
                    (&self.client).write_all(start.as_bytes())?;
                    loop {
                        (&self.client).write_all(again.as_bytes())?;
                        thread::sleep(pause);
                    }
                }
            }
        }
        Ok(())
    }

    fn pass_replies(&self, replacements: &[(&str, &str)]) -> io::Result<()> {
        for bytes in BufReader::new(&self.server).split(b'\n') {
            let mut bytes = [bytes?, b"\n".into()].concat();
            self.record.lock().unwrap().bytes_received += bytes.len();
            if self.lost_tag.lock().unwrap().as_ref().is_some_and(|tag| bytes.starts_with(tag.as_bytes())) {
                break;
            }
            if let Ok(line) = std::str::from_utf8(&bytes) {
                bytes = replacements.iter().fold(line.to_owned(), |line, (old, new)| line.replace(old, new)).into();
            }
            (&self.client).write_all(&bytes)?;
        }
        Ok(())
    }
}
