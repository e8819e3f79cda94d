//! The store option `encryption`.

use std::collections::HashSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::input::{List, Secret};
use crate::job::Text;

const KEY_BYTES: usize = 32;
const MOST_KEYS: usize = 100;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Given", rename_all = "camelCase")]
pub struct EncryptionOptions {
    /// The first key encrypts, and all of them decrypt.
    pub(super) keys: Vec<KeyOptions>,
    /// What these keys have encrypted counts as damaged, so that the rest of the store can be used without them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) lost_keys: Vec<KeyId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fields {
    keys: List<GivenKey>,
    #[serde(default, alias = "lost_keys")]
    lost_keys: List<KeyId>,
}

/// Serde's own error for text in place of an object would quote the text, which is likely to be the key.
struct Given(Fields);

impl<'de> Deserialize<'de> for Given {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(source)? {
            object @ serde_json::Value::Object(_) => Fields::deserialize(object).map(Self).map_err(de::Error::custom),
            _ => Err(de::Error::custom("it must be an object such as { keys: [{ id, key }] }")),
        }
    }
}

impl TryFrom<Given> for EncryptionOptions {
    type Error = String;

    fn try_from(Given(Fields { keys, lost_keys }): Given) -> Result<Self, String> {
        let (keys, lost_keys) = (Vec::from_iter(keys.0.into_iter().map(|key| key.0)), lost_keys.0);
        if !(1..=MOST_KEYS).contains(&keys.len()) {
            return Err(format!("it needs from 1 to {MOST_KEYS} keys"));
        }
        let mut seen = HashSet::new();
        if let Some(id) = keys.iter().map(|key| &key.id).chain(&lost_keys).find(|id| !seen.insert(&id.0)) {
            return Err(format!("the key id {:?} is given twice", id.0));
        }
        keys.iter().try_for_each(|key| key.bytes().map(drop))?;
        Ok(Self { keys, lost_keys })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyOptions {
    pub id: KeyId,
    /// `None` if it came from a variable that is not set. The error can then name the key's id.
    key: Option<Secret>,
}

impl KeyOptions {
    pub fn bytes(&self) -> Result<[u8; KEY_BYTES], String> {
        let fix = "as from `openssl rand -base64 32`";
        let text = self.key.as_ref().ok_or_else(|| format!("the key {:?} is missing", self.id.0))?;
        let bytes = STANDARD.decode(text.0.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.ok_or_else(|| format!("the key {:?} must be {KEY_BYTES} bytes in base64, {fix}", self.id.0))
    }
}

/// A key as an object, or as the text `ID:KEY`, which an environment variable can hold.
struct GivenKey(KeyOptions);

impl<'de> Deserialize<'de> for GivenKey {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(KeyVisitor).map(Self)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = KeyOptions;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a key with its id")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<KeyOptions, E> {
        let (id, key) =
            text.split_once(':').ok_or_else(|| E::custom("each key needs an id: { id, key }, or ID:KEY"))?;
        Ok(KeyOptions { id: KeyId::try_from(Secret(id.into())).map_err(E::custom)?, key: Some(Secret(key.into())) })
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<KeyOptions, A::Error> {
        KeyOptions::deserialize(MapAccessDeserializer::new(fields))
    }
}

/// An id is stored with each value and shown in errors. It is too short to be a key that was given in its place.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Secret")]
pub(super) struct KeyId(pub Text);

pub(super) fn is_key_id(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl TryFrom<Secret> for KeyId {
    type Error = &'static str;

    fn try_from(Secret(text): Secret) -> Result<Self, Self::Error> {
        let fault = "a key's id must be 1 to 32 letters, digits, dots, hyphens or underscores";
        if is_key_id(&text) { Ok(Self(text.into())) } else { Err(fault) }
    }
}
