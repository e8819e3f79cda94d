//! Encrypts one value with AES-256-GCM. The stored form is `~ID:CHECK~BASE64`. No JSON starts with a tilde, so nothing
//! that a user hands in can be taken for ciphertext.
//!
//! `CHECK` is derived from the key. It tells a process that has a different key under the same id from a value that was
//! changed. The bytes are a salt, a counter, the ciphertext and its tag.
//!
//! GCM with random nonces is safe for only four billion values under one key, which a busy queue writes in a day. So each
//! batch of values has a key of its own, derived from the user's key and a random salt, and the nonce is a counter.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{hkdf, rand};

use super::options::{EncryptionOptions, is_key_id};
use crate::job::Text;
use crate::{Error, Result};

const MARK: char = '~';
/// The start of a value that is known to be damaged. The rest is what was stored before.
const DAMAGED: &str = "~~";
const SALT_BYTES: usize = 16;
const COUNTER_BYTES: usize = 4;

type Salt = [u8; SALT_BYTES];

pub fn is_ciphertext(text: &str) -> bool {
    text.starts_with(MARK)
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::SecureRandom::fill(&rand::SystemRandom::new(), &mut bytes).expect("the system gives random numbers");
    bytes
}

/// A form of `stored` that a process without the value's key reads as damaged, rather than as a reason to stop.
pub(super) fn marked_as_damaged(stored: &str) -> String {
    if stored.starts_with(DAMAGED) { stored.into() } else { [DAMAGED, stored].concat() }
}

pub struct Key {
    pub id: Text,
    pub check: String,
    /// The start of each value that this key has encrypted.
    prefix: String,
    secret: hkdf::Prk,
}

impl Key {
    fn new(id: Text, bytes: &[u8]) -> Self {
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, b"conveyor").extract(bytes);
        let check = BASE64.encode(&derive(&secret, b"check", &[])[..6]);
        Self { prefix: format!("{MARK}{id}:{check}{MARK}"), id, check, secret }
    }

    fn for_batch(&self, salt: &Salt) -> LessSafeKey {
        let key = UnboundKey::new(&AES_256_GCM, &derive(&self.secret, b"batch", salt));
        LessSafeKey::new(key.expect("SHA-256 gives as many bytes as AES-256 takes"))
    }
}

fn derive(secret: &hkdf::Prk, purpose: &[u8], salt: &[u8]) -> [u8; 32] {
    let (mut bytes, info) = ([0; 32], [purpose, salt]);
    secret.expand(&info, hkdf::HKDF_SHA256).and_then(|key| key.fill(&mut bytes)).expect("the length is SHA-256's");
    bytes
}

fn nonce_of(counter: [u8; COUNTER_BYTES]) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[..COUNTER_BYTES].copy_from_slice(&counter);
    Nonce::assume_unique_for_key(nonce)
}

/// This process's keys, of which there may be none.
#[derive(Default)]
pub struct Keys {
    all: Vec<Key>,
    lost: Vec<Text>,
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_list().entries(self.all.iter().map(|key| &key.id)).finish()
    }
}

impl Keys {
    pub(super) fn new(options: &EncryptionOptions) -> Result<Self> {
        let keys = options.keys.iter().map(|key| Ok(Key::new(key.id.0.clone(), &key.bytes().map_err(Error::Range)?)));
        Ok(Self { all: keys.collect::<Result<_>>()?, lost: options.lost_keys.iter().map(|id| id.0.clone()).collect() })
    }

    /// The key that encrypts.
    pub fn first(&self) -> Option<&Key> {
        self.all.first()
    }

    /// Returns `None` for a key that has been declared lost.
    pub fn find(&self, id: &str, check: &str) -> Result<Option<&Key>> {
        match self.all.iter().find(|key| key.id == id) {
            Some(key) if key.check == check => Ok(Some(key)),
            Some(_) => Err(Error::Store(format!(
                "The store is encrypted with the key {id:?}, but this process has a different key under that id"
            ))),
            None if self.lost.iter().any(|lost| lost == id) => Ok(None),
            None => Err(missing_key(id)),
        }
    }

    /// Whether the value needs no rewriting after a rotation.
    pub(super) fn is_current(&self, stored: &str) -> bool {
        self.first().is_some_and(|key| stored.starts_with(&key.prefix))
    }

    pub fn cipher(&self) -> Cipher<'_> {
        Cipher { keys: self, writing: None, reading: None }
    }
}

/// PostgreSQL raises the same message, in `refuse_clear_text`.
pub fn missing_key(id: &str) -> Error {
    Error::Store(format!(
        "The store is encrypted with the key {id:?}, which this process lacks. Add it to encryption.keys"
    ))
}

/// Encrypts and decrypts a batch of values. `place` says where a value is stored. It is authenticated with the value,
/// so a value that is copied elsewhere does not decrypt.
pub struct Cipher<'a> {
    pub(super) keys: &'a Keys,
    writing: Option<(Salt, LessSafeKey, u32)>,
    /// The batch of the last value that was read. The next value was probably written with it.
    reading: Option<(&'a Key, Salt, LessSafeKey)>,
}

impl<'a> Cipher<'a> {
    /// Returns `None` if the process has no keys, or if the text is ciphertext already.
    pub fn encrypt(&mut self, text: &str, place: &str) -> Option<String> {
        let key = self.keys.first().filter(|_| !is_ciphertext(text))?;
        self.writing.take_if(|(.., count)| *count == u32::MAX);
        let (salt, batch_key, count) = self.writing.get_or_insert_with(|| {
            let salt = random_bytes();
            (salt, key.for_batch(&salt), 0)
        });
        *count += 1;
        let mut bytes = Vec::with_capacity(SALT_BYTES + COUNTER_BYTES + text.len() + AES_256_GCM.tag_len());
        [salt, &count.to_be_bytes()[..], text.as_bytes()].into_iter().for_each(|part| bytes.extend_from_slice(part));
        let (nonce, body) = (nonce_of(count.to_be_bytes()), &mut bytes[SALT_BYTES + COUNTER_BYTES..]);
        let tag = batch_key.seal_in_place_separate_tag(nonce, Aad::from(place), body);
        bytes.extend_from_slice(tag.expect("a value is far below GCM's limit of 64 GiB").as_ref());
        let mut stored = String::with_capacity(key.prefix.len() + bytes.len().div_ceil(3) * 4);
        stored.push_str(&key.prefix);
        BASE64.encode_string(bytes, &mut stored);
        Some(stored)
    }

    /// Returns `None` for a damaged value, and an error if this process lacks the value's key.
    pub fn decrypt(&mut self, stored: &str, place: &str) -> Result<Option<String>> {
        let marked = stored.strip_prefix(DAMAGED);
        let split = || {
            let (label, body) = marked.unwrap_or(stored).strip_prefix(MARK)?.split_once(MARK)?;
            Some((label.split_once(':').filter(|(id, _)| is_key_id(id))?, body))
        };
        let Some(((id, check), body)) = split() else { return Ok(None) };
        // A key that was given up for lost may turn up again.
        let key = self.keys.find(id, check).or_else(|error| marked.map(|_| None).ok_or(error))?;
        Ok(key.and_then(|key| self.open(key, body, place)))
    }

    fn open(&mut self, key: &'a Key, body: &str, place: &str) -> Option<String> {
        let mut bytes = BASE64.decode(body).ok()?;
        let (salt, rest) = bytes.split_first_chunk::<SALT_BYTES>()?;
        let nonce = nonce_of(*rest.first_chunk()?);
        self.reading.take_if(|(last_key, last_salt, _)| !std::ptr::eq(*last_key, key) || last_salt != salt);
        let (.., batch_key) = self.reading.get_or_insert_with(|| (key, *salt, key.for_batch(salt)));
        let length =
            batch_key.open_within(nonce, Aad::from(place), &mut bytes, SALT_BYTES + COUNTER_BYTES..).ok()?.len();
        bytes.truncate(length);
        String::from_utf8(bytes).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys_of(id: &str, byte: u8) -> Keys {
        Keys { all: vec![Key::new(id.into(), &[byte; 32])], lost: Vec::new() }
    }

    #[test]
    fn a_value_decrypts_only_whole_and_in_its_own_place() {
        let keys = keys_of("one", 1);
        let mut cipher = keys.cipher();
        let stored = cipher.encrypt("\"é\"", "here").unwrap();
        assert_ne!(cipher.encrypt("\"é\"", "here").unwrap(), stored);
        assert_eq!(keys.cipher().decrypt(&stored, "here"), Ok(Some("\"é\"".into())));
        assert_eq!(cipher.decrypt(&stored, "there"), Ok(None));
        for at in keys.all[0].prefix.len()..stored.len() {
            let other = if &stored[at..=at] == "A" { "B" } else { "A" };
            assert_eq!(cipher.decrypt(&[&stored[..at], other, &stored[at + 1..]].concat(), "here"), Ok(None));
            assert_eq!(cipher.decrypt(&stored[..at], "here"), Ok(None));
        }
    }

    #[test]
    fn another_key_under_the_same_id_is_an_error_and_not_damage() {
        let stored = keys_of("one", 1).cipher().encrypt("1", "").unwrap();
        for keys in [keys_of("one", 2), keys_of("two", 1), Keys::default()] {
            assert!(keys.cipher().decrypt(&stored, "").unwrap_err().to_string().contains("\"one\""));
        }
    }
}
