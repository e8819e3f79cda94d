//! The node's part in [encryption](crate::store::encryption): checking its keys against the store's, rewriting what is
//! stored, and the content that does not pass through the store's own methods.

mod keys;
mod reencrypt;

use std::sync::Arc;

pub use self::reencrypt::Reencrypted;

use super::Engine;
use crate::Result;
use crate::events::{Event, Signal};
use crate::job::{Job, Json};
use crate::store::Inserted;

const PLACE_OF_SIGNALS: &str = "signal";

impl Engine {
    /// The jobs as a statement in a caller's transaction must insert them.
    pub fn encrypt_for_caller(&self, jobs: &[Job]) -> Vec<Job> {
        let mut codec = self.encryption.codec();
        jobs.iter().map(|job| codec.encrypt_new(job)).collect()
    }

    pub fn decrypt_for_caller(&self, rows: &mut [Inserted]) {
        self.encryption.codec().decrypt_existing(rows);
    }

    /// An event's error is the only content that a signal can have.
    pub(super) fn encrypt_signal(&self, signal: Signal) -> Signal {
        let encrypted = match &signal {
            Signal::Event(event) if self.encryption.is_on() && !event.last_error.is_empty() => {
                self.encryption.keys.cipher().encrypt(&Json::string_of(event), PLACE_OF_SIGNALS)
            }
            _ => None,
        };
        encrypted.map_or(signal, Signal::Encrypted)
    }

    pub(super) fn decrypt_event(&self, stored: &str) -> Option<Arc<Event>> {
        serde_json::from_str(&self.encryption.keys.cipher().decrypt(stored, PLACE_OF_SIGNALS).ok()??).ok()
    }

    /// Empties the signals with errors in them that the store still keeps.
    pub(super) async fn forget_signalled_errors(&self) -> Result<()> {
        for mark in [r#""event_type":"retried""#, r#""event_type":"archived""#, r#"{"encrypted":"#] {
            self.store.forget_signals(mark).await?;
        }
        Ok(())
    }
}
