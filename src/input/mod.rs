//! Checks what users hand in, and words the refusal. JavaScript options, YAML and the environment
//! all pass through [`decode`].

mod values;

use serde::de::{DeserializeOwned, Deserializer};

pub use values::{Instant, List, Name, Period, Positive, Priority, Secret, Span, Whole};

use crate::{Error, Result};

const MAX_NAME_CHARS: usize = 255;

/// Queue names, job names, ids and keys follow one rule, so that each is safe in any store and log.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    name_fault(name).map_or(Ok(()), |fault| Err(Error::Range(format!("Invalid {what}: {fault}"))))
}

fn name_fault(name: &str) -> Option<&'static str> {
    if name.is_empty() || (name.len() > MAX_NAME_CHARS && name.chars().nth(MAX_NAME_CHARS).is_some()) {
        Some("it must have 1 to 255 characters")
    } else if name.chars().any(char::is_control) {
        Some("it must not contain a control character, such as NUL or a line break")
    } else {
        None
    }
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    // Going through `Value` keeps line and column, which mean nothing to the caller, out of messages.
    let value: serde_json::Value =
        serde_json::from_str(text).map_err(|error| Error::Type(format!("Invalid options: {error}")))?;
    if !value.is_object() {
        return Err(Error::Type("Invalid options: expected an object".into()));
    }
    decode(value)
}

pub fn decode<'de, T: DeserializeOwned>(source: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(source)
        .map_err(|error| explain(&error.path().to_string(), &error.inner().to_string()))
}

fn explain(path: &str, cause: &str) -> Error {
    // The config crate appends the key, which `path` has already.
    let cause = cause.split(" for key `").next().unwrap_or(cause);
    let path = if path == "." { "options" } else { path };
    if let Some(rest) = cause.strip_prefix("unknown field `") {
        let (given, known) = rest.rsplit_once("`, expected").unwrap_or((rest, ""));
        return unknown_option(path.strip_suffix(given).unwrap_or(""), given, known.split('`').skip(1).step_by(2));
    }
    if let Some(detail) = cause.strip_prefix("invalid type: ") {
        // Text in the wrong place may be a URL with a password, so it is not quoted.
        let (got, expected) = detail.rsplit_once(", expected ").unwrap_or((detail, "something else"));
        let got = if got.starts_with("string") { "text" } else { &got.replace("unit value", "nothing") };
        return Error::Type(format!("Invalid {path}: expected {expected}, got {got}"));
    }
    let message = format!("Invalid {path}: {cause}");
    if cause.starts_with("missing field") { Error::Type(message) } else { Error::Range(message) }
}

/// `parent` is the path that leads to `given`, with its last dot.
pub fn unknown_option<'a>(parent: &str, given: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let given = cut(given, 80);
    let likeness = |name: &&str| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &given.to_lowercase())
            + strsim::jaro_winkler(name, given)
    };
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|name| format!("; did you mean \"{parent}{name}\"?")).unwrap_or_default();
    Error::Type(format!("Unknown option {:?}{hint}", format!("{parent}{given}")))
}

/// The longest start of `text` that fits in `bytes`.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
