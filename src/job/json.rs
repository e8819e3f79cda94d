//! The form in which a user's data and results pass through Rust.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::Text;

/// JSON text that is passed along without being parsed into values, so that NULs and lone surrogates survive as
/// escapes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(Text);

impl Json {
    /// Wraps `text` without checking it. The text must be valid JSON, such as the output of `JSON.stringify` or a value
    /// that was read back from a store.
    pub fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    /// Validates text from outside this process. The result is on one line, as the output of `JSON.stringify` is.
    pub fn checked(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub fn null() -> Self {
        Self(arcstr::literal!("null"))
    }

    pub fn of(value: &impl Serialize) -> Self {
        Self::trusted(&Self::string_of(value))
    }

    pub fn string_of(value: &impl Serialize) -> String {
        serde_json::to_string(value).expect("the crate's own types are all valid JSON")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Compares the two texts by address. This tells whether a payload was replaced, without reading the payload.
    pub fn is_same(&self, other: &Self) -> bool {
        Text::ptr_eq(&self.0, &other.0)
    }

    pub fn text(&self) -> &Text {
        &self.0
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::null()
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(ser::Error::custom)?.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(source).map(|raw| match raw.get() {
            // In valid JSON a line break can only be white space between tokens, so it is safe to replace.
            text if text.contains('\n') || text.contains('\r') => Self::trusted(&text.replace(['\n', '\r'], " ")),
            text => Self::trusted(text),
        })
    }
}
