//! The `meta` and `data` parts of a filter, which match fields by their whole values.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fingerprint::fingerprint;
use super::spelling::as_javascript_spells;
use super::{JobOptions, Json};

const MOST_FIELDS: usize = 32;
const MOST_PATH_STEPS: usize = 32;
const MAX_BYTES: usize = 16 << 10;

/// Reads an object that is given as such, or as JSON text. A URL's query can hold only text, and text keeps the digits
/// of a number that is too large for a float.
fn read_fields<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<String, Json>, D::Error> {
    let text = match serde_json::Value::deserialize(source)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    if text.len() > MAX_BYTES {
        return Err(de::Error::custom(format!("it takes more than {MAX_BYTES} bytes")));
    }
    let Members(members) = serde_json::from_str(&text)
        .map_err(|_| de::Error::custom(r#"it must be an object, such as {"customer":"4711"}"#))?;
    let mut fields = BTreeMap::new();
    for (key, value) in members {
        let key: String =
            serde_json::from_str(key.get()).map_err(|_| de::Error::custom("a key has a lone surrogate"))?;
        if fields.insert(key, Json::trusted(value.get())).is_some() {
            return Err(de::Error::custom("it has a key twice"));
        }
    }
    match fields.len() {
        0 => Err(de::Error::custom("an empty one would match every job")),
        1..=MOST_FIELDS => Ok(fields),
        _ => Err(de::Error::custom(format!("it has more than {MOST_FIELDS} fields"))),
    }
}

#[derive(Clone, Debug)]
pub struct MetaMatch(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for MetaMatch {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let as_text = |(key, value): (String, Json)| match serde_json::from_str(value.as_str()) {
            Ok(text) => Ok((key, text)),
            Err(_) => {
                Err(de::Error::custom(format!("the value of {key:?} must be a string, as it is in a job's meta")))
            }
        };
        read_fields(source)?.into_iter().map(as_text).collect::<Result<_, _>>().map(Self)
    }
}

impl MetaMatch {
    pub fn matches(&self, opts: &JobOptions) -> bool {
        opts.meta.as_ref().is_some_and(|meta| self.0.iter().all(|(key, value)| meta.get(key) == Some(value)))
    }
}

/// Paths into a job's data, such as `customer.id` or `items.0.sku`, each with the value that it must lead to.
#[derive(Clone, Debug)]
pub struct DataMatch(Vec<(String, String)>);

impl<'de> Deserialize<'de> for DataMatch {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let checked = |(path, value): (String, Json)| match path.split('.').count() {
            _ if path.is_empty() => Err(de::Error::custom("a path is empty")),
            ..=MOST_PATH_STEPS => Ok((path, comparable(value.as_str()).into_owned())),
            _ => Err(de::Error::custom(format!("a path has more than {MOST_PATH_STEPS} steps"))),
        };
        read_fields(source)?.into_iter().map(checked).collect::<Result<_, _>>().map(Self)
    }
}

impl DataMatch {
    pub fn matches(&self, data: &Json) -> bool {
        self.0.iter().all(|(path, expected)| leads_to(data.as_str(), path, expected))
    }
}

/// A form in which two JSON values are equal whatever their spacing, escapes and order of keys.
fn comparable(json: &str) -> Cow<'_, str> {
    if json.starts_with(['{', '[']) { format!("#{}", fingerprint("", json)).into() } else { as_javascript_spells(json) }
}

/// The data is never parsed into a tree, which would limit its depth and refuse lone surrogates.
fn leads_to(json: &str, path: &str, expected: &str) -> bool {
    // A key may itself contain dots, so each key is tried against the start of the path.
    let is_found_under = |key: &str, value: &RawValue| match path.strip_prefix(key) {
        Some("") => comparable(value.get()) == expected,
        Some(rest) => rest.strip_prefix('.').is_some_and(|rest| leads_to(value.get(), rest, expected)),
        None => false,
    };
    if json.starts_with('[') {
        let step = path.split('.').next().unwrap_or_default();
        let item = |nth: usize| serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(nth).copied();
        return step.parse().ok().and_then(item).is_some_and(|item| is_found_under(step, item));
    }
    let members = serde_json::from_str(json).map_or_else(|_| Vec::new(), |Members(members)| members);
    members.into_iter().any(|(key, value)| match key.get() {
        escaped if escaped.contains('\\') => {
            serde_json::from_str::<String>(escaped).is_ok_and(|key| is_found_under(&key, value))
        }
        quoted => is_found_under(&quoted[1..quoted.len() - 1], value),
    })
}

/// An object's keys and values, unparsed.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(filter: &str, data: &str) -> bool {
        DataMatch::deserialize(serde_json::json!(filter)).unwrap().matches(&Json::trusted(data))
    }

    #[test]
    fn a_path_matches_only_the_whole_value_of_its_own_field() {
        let filter = r#"{"customer.id":4711}"#;
        for data in [
            r#"{"customer":{"id":4711}}"#,
            r#"{ "\ud800": 1, "cust\u006fmer" : { "id" : 4711.0 } }"#,
            r#"{"customer.id":4711}"#,
        ] {
            assert!(matches(filter, data), "{data}");
        }
        for data in [
            r#"{"customer":{"id":94711}}"#,
            r#"{"customer":{"id":"4711"}}"#,
            r#"{"customer":{"id":[4711]}}"#,
            r#"{"order":{"customer":{"id":4711}}}"#,
            r#"{"cust":{"id":4711}}"#,
            "4711",
        ] {
            assert!(!matches(filter, data), "{data}");
        }
    }

    #[test]
    fn arrays_objects_and_large_integers_compare_by_value() {
        assert!(matches(r#"{"items.1":{"a":1,"b":2}}"#, r#"{"items":[0,{"b":2, "a":1}]}"#));
        assert!(!matches(r#"{"items.1":{"a":1}}"#, r#"{"items":[0,{"b":2,"a":1}]}"#));
        assert!(!matches(r#"{"id":9007199254740993}"#, r#"{"id":9007199254740992}"#));
        assert!(!matches(r#"{"id":null}"#, "{}"));
    }
}
