//! Sealed messages. The envelope stays readable for the shard and names the key. The whole message follows, sealed.

use std::sync::Arc;

use bytes::Bytes;
use shard::{Envelope, Message};

use super::{Key, KeyError, Keyring, Sealed};

impl Key {
    /// A message that is sealed already keeps its key.
    pub(crate) fn seal_message(&self, stored: &mut Bytes) {
        *stored = match Envelope::split(stored) {
            Ok((envelope, _)) if envelope.key_id.is_none() => {
                // A deduplication id may be a hash of the body, but a dead letter's is its message id.
                let deduplication_id = envelope.dead_letter_source.and(envelope.deduplication_id);
                Envelope { key_id: Some(self.id()), deduplication_id, ..envelope }.join(&self.seal(&[], stored))
            }
            _ => return,
        };
    }
}

impl Keyring {
    /// Puts a stored message in clear, and returns its key if it was sealed.
    pub fn open_message(&self, stored: &mut Bytes) -> Result<Option<Arc<Key>>, KeyError> {
        let Ok((outer @ Envelope { key_id: Some(_), .. }, sealed)) = Envelope::split(stored) else { return Ok(None) };
        let (clear, key) = self.open_sealed(&Sealed::read(sealed)?)?;
        // The shard rewrites the envelope of a dead letter.
        *stored = match outer.dead_letter_source {
            None => clear,
            Some(_) => {
                let content = Message::decode(&clear).map_err(|_| KeyError::Damaged)?.content;
                Message { envelope: Envelope { key_id: None, ..outer }, content }.encode()
            }
        };
        Ok(Some(key))
    }
}
