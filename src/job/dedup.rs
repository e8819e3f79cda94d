//! Deduplication keys, which decide when two jobs count as duplicates.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::spelling::as_javascript_spells;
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

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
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

/// Hashes a job name and some valid JSON. The order of object keys, white space and the spelling of strings and numbers
/// make no difference.
pub(super) fn fingerprint(name: &str, json: &str) -> Text {
    hash_tokens(name, json, as_javascript_spells)
}

/// The function scans the text itself, because parsing into a tree would limit the depth and refuse lone surrogates.
fn hash_tokens(name: &str, json: &str, spell: fn(&str) -> Cow<str>) -> Text {
    let text = json.as_bytes();
    let mut hashes: Vec<[u8; 32]> = vec![Sha256::digest(name).into()];
    let mut opened = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            b'[' | b'{' => opened.push(hashes.len()),
            b']' | b'}' => {
                let mut members = hashes.split_off(opened.pop().unwrap_or(0));
                if byte == b'}' {
                    members.as_chunks_mut::<2>().0.sort_unstable();
                }
                hashes.push(Sha256::new().chain_update([byte]).chain_update(members.as_flattened()).finalize().into());
            }
            _ => {
                at = if byte == b'"' { end_of_string(text, at) } else { end_of_word(text, at) };
                hashes.push(Sha256::digest(&*spell(&json[start..at])).into());
            }
        }
    }
    hex(&Sha256::digest(hashes.as_flattened())).into()
}

fn end_of_string(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|&byte| byte != b'"') {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    (at + 1).min(text.len())
}

fn end_of_word(text: &[u8], at: usize) -> usize {
    at + text[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::fingerprint;

    #[test]
    fn ignores_key_order_and_spacing_at_any_depth() {
        let tidy = fingerprint("n", r#"{"a":[{"x":1,"y":"}\""}],"b":"\ud800"}"#);
        assert_eq!(tidy, fingerprint("n", r#"{ "b": "\ud800", "a": [ { "y": "}\"", "x": 1 } ] }"#));
    }

    #[test]
    fn tells_apart_what_differs() {
        let texts = [
            "[1,2]",
            "[2,1]",
            "[12]",
            "[[1],2]",
            r#"["1",2]"#,
            r#"{"1":2}"#,
            r#"{"a":"b"}"#,
            r#"{"b":"a"}"#,
            "[]",
            "{}",
        ];
        let hashes: std::collections::HashSet<_> =
            texts.iter().flat_map(|text| [fingerprint("a", text), fingerprint("b", text)]).collect();
        assert_eq!(hashes.len(), texts.len() * 2);
    }
}
