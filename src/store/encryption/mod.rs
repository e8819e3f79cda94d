//! Encryption at rest. [`EncryptedStore`] wraps any durable store, so the rules see only clear text, and the stores only
//! ciphertext. A process without keys has the wrapper too, so that it never takes ciphertext for damage.

mod cipher;
mod content;
mod options;
mod rows;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use self::cipher::{Cipher, Keys, is_ciphertext, missing_key, random_bytes};
pub use self::content::{Codec, encrypt_line, is_encrypted_kind};
pub use self::options::EncryptionOptions;
pub use self::store::EncryptedStore;

use crate::Result;

pub struct Encryption {
    pub keys: Arc<Keys>,
    /// Whether the store may hold content from before it was encrypted. If not, clear text is taken for a forgery.
    has_clear_text: AtomicBool,
}

impl Encryption {
    pub fn new(options: Option<&EncryptionOptions>) -> Result<Self> {
        let keys = options.map(Keys::new).transpose()?.unwrap_or_default();
        Ok(Self { keys: Arc::new(keys), has_clear_text: true.into() })
    }

    pub fn is_on(&self) -> bool {
        self.keys.first().is_some()
    }

    pub fn set_has_clear_text(&self, has: bool) {
        self.has_clear_text.store(has, Relaxed);
    }

    /// Use one codec for all the values of a batch.
    pub fn codec(&self) -> Codec<'_> {
        Codec { cipher: self.keys.cipher(), accepts_clear_text: self.has_clear_text.load(Relaxed) }
    }
}
