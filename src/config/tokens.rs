//! One of `api.auth_tokens`: plain text, which allows everything, or a token with its grant.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::access::{Grant, Permission};
use crate::input::{List, Name, Secret};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum AuthToken {
    Plain(Secret),
    Limited(LimitedToken),
}

/// Repeats the fields of [`Grant`], because serde cannot combine `flatten` with `deny_unknown_fields`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LimitedToken {
    token: Secret,
    name: Name,
    allow: List<Permission>,
    #[serde(default, deserialize_with = "crate::input::given", skip_serializing_if = "Option::is_none")]
    queues: Option<List<Name>>,
}

impl AuthToken {
    pub fn text(&self) -> &str {
        let (Self::Plain(token) | Self::Limited(LimitedToken { token, .. })) = self;
        &token.0
    }

    pub fn grant(&self) -> Option<Grant> {
        let Self::Limited(LimitedToken { name, allow, queues, .. }) = self.clone() else { return None };
        Some(Grant { name, allow, queues })
    }
}

impl<'de> Deserialize<'de> for AuthToken {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(TokenVisitor)
    }
}

struct TokenVisitor;

impl TokenVisitor {
    /// Serde's own error for a number would quote the number, which is the secret.
    fn refuse<E: de::Error>(self) -> Result<AuthToken, E> {
        Err(E::invalid_type(de::Unexpected::Other("another kind of value"), &self))
    }
}

impl<'de> Visitor<'de> for TokenVisitor {
    type Value = AuthToken;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("text; put it in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<AuthToken, E> {
        Secret::deserialize(StrDeserializer::new(text)).map(AuthToken::Plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<AuthToken, A::Error> {
        LimitedToken::deserialize(MapAccessDeserializer::new(fields)).map(AuthToken::Limited)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<AuthToken, E> {
        self.refuse()
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<AuthToken, E> {
        self.refuse()
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<AuthToken, E> {
        self.refuse()
    }
}
