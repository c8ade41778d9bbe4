//! The arguments that several tools take, within what an editor can hold.

use crate::error::Result;
use crate::server::Between;
use crate::text::budget::MAX_BYTES_LIMIT;

/// The number of a buffer or a line. An editor takes a larger one for another buffer.
pub type Number = Between<1, { i32::MAX as u64 }>;

/// The argument `max_bytes`.
pub type MaxBytes = Option<Between<1, MAX_BYTES_LIMIT>>;

/// Refuses text that Vim's strings cannot hold.
pub fn refuse_nul(name: &str, text: &str) -> Result<()> {
    if text.contains('\0') {
        bail!("{name} holds a NUL character, which Vim cannot take; leave it out");
    }
    Ok(())
}
