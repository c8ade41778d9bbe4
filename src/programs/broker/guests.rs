//! Takes in the servers that connect to the broker by themselves.
//!
//! Invariant: an alias is never taken from a child that has it, and is free again as soon as its guest has gone.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::Broker;
use super::child::{Child, Kind, Need};
use crate::client::stdio::StdioTransport;
use crate::client::target::{Place, Target};
use crate::error::{Context, Result};
use crate::server::listener::{Guest, Guests};
use crate::server::reverse;
use crate::sys::cancel::Cancel;
use crate::sys::lock;

/// How long the holder of an alias gets to show that its connection is dead.
const PROBE_LIMIT: Duration = Duration::from_millis(500);

impl Guests for Broker {
    fn hello(&self, protocol: &str, details: &[Value], guest: Guest) -> Result<()> {
        let alias = match details {
            _ if protocol != reverse::PROTOCOL => bail!("this broker takes only {}", reverse::PROTOCOL),
            [Value::String(alias)] if reverse::is_alias(alias) => alias,
            _ => bail!("after the token comes one alias of up to 64 letters, digits, _ and -"),
        };
        let children = &self.children;
        match children.exactly(alias) {
            // Writing to a connection whose other end has restarted ends it.
            Some(holder) if matches!(holder.target.place, Place::Guest) => {
                holder
                    .collect(
                        holder.request(Kind::Tools, Need::Current),
                        Instant::now() + PROBE_LIMIT,
                        &Cancel::default(),
                    )
                    .ok();
            }
            None if !lock(&children.held_back).contains_key(alias) => {}
            _ => bail!("the alias {alias} belongs to a configured child; choose another"),
        }
        reverse::keep_alive(&*guest.stream).context(|| "cannot watch the connection")?;
        let child = Child::new(Target::new(alias, Place::Guest), &children.hub);
        // A refused guest must still be told why, so the connection is only taken over after this.
        let feeder = child.adopt(|observer| {
            if children.exactly(alias).is_some() {
                bail!("a server is already connected as {alias}; choose another alias");
            }
            children.add(&child)?;
            let (transport, feeder) = StdioTransport::over(guest.stream.clone(), child.target.timeout, observer);
            Ok((Box::new(transport), feeder))
        })?;
        children.hub.log.activity(format_args!("{alias}: dialled in from {}", guest.peer));
        child.request(Kind::Tools, Need::Current);
        children.announce_all();
        feeder.feed(guest);
        children.remove(&child);
        Ok(())
    }
}
