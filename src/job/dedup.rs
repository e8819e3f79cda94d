//! Deduplication keys, which decide when two jobs count as duplicates.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::fingerprint::{fingerprint, hash_tokens, hex};
use super::{Job, JobOptions, Moment, NewJob, Text};
use crate::clock::Ms;
use crate::input::Name;

/// The start of a hash that has been made with an encrypted store's secret.
const KEYED: &str = "hmac-";

pub(super) fn key_of(new: &NewJob, at: Moment) -> Option<Text> {
    let dedup = new.opts.deduplication.as_ref()?;
    Some(dedup.key.as_ref().map_or_else(|| keyed(fingerprint(&new.name, new.data.as_str()), at), |key| key.0.clone()))
}

fn keyed(hash: Text, at: Moment) -> Text {
    let Some(secret) = at.ids.hash_secret.lock().clone() else { return hash };
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    arcstr::format!("{KEYED}{}", hex(&mac.chain_update(hash.as_bytes()).finalize().into_bytes()))
}

impl JobOptions {
    pub fn has_hash_key(&self) -> bool {
        self.deduplication.as_ref().is_some_and(|dedup| dedup.key.is_none())
    }
}

impl Job {
    /// Whether the job's key is a hash from before the store was encrypted, with which a reader could test a guess.
    pub fn has_plain_hash(&self) -> bool {
        self.opts.has_hash_key() && self.details().dedup_key.as_ref().is_some_and(|key| !key.starts_with(KEYED))
    }

    /// Whether another add can still meet this job by its key. Such a key cannot be changed without a race.
    pub fn is_key_in_use(&self, now: Ms) -> bool {
        !self.state.is_finished() || self.opts.key_window().is_some_and(|window| self.created_at + window > now)
    }

    pub fn replace_plain_hash(&mut self, at: Moment) {
        let details = self.details_mut();
        (details.dedup_key, details.follow_up_key) = (details.dedup_key.take().map(|hash| keyed(hash, at)), None);
    }

    /// The key that this new job would have had before its store was encrypted.
    pub fn plain_hash(&self) -> Option<Text> {
        self.opts.has_hash_key().then(|| fingerprint(&self.name, self.data.as_str()))
    }
}

impl NewJob {
    /// The keys that this job would have had earlier, and that a stored job may still hold: in format 2, which hashed
    /// data as it was spelled, and with `is_encrypted` also before the store was encrypted.
    pub fn earlier_keys(&self, is_encrypted: bool) -> Vec<Text> {
        if !self.opts.has_hash_key() {
            return Vec::new();
        }
        let plain = fingerprint(&self.name, self.data.as_str());
        let as_spelled =
            Some(hash_tokens(&self.name, self.data.as_str(), |token| token.into())).filter(|it| *it != plain);
        as_spelled.into_iter().chain(is_encrypted.then_some(plain)).collect()
    }

    /// The options' text is left as the user gave it.
    pub fn use_key(&mut self, key: Text) {
        Arc::make_mut(&mut self.opts).deduplication.iter_mut().for_each(|dedup| dedup.key = Some(Name(key.clone())));
    }
}

/// Whether `holder`, the job that has the key, is older than the `ttl` of `incoming`. If so, `incoming` does not count
/// as a duplicate.
pub fn key_has_expired(holder: &Job, incoming: &Job, now: Ms) -> bool {
    let ttl = incoming.opts.deduplication.as_ref().and_then(|dedup| dedup.ttl);
    ttl.is_some_and(|ttl| now - holder.created_at >= ttl.0)
}
