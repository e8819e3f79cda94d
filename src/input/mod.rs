//! Validates user input, and writes the error messages for invalid input. JavaScript options, HTTP requests, YAML and
//! environment variables all pass through [`decode`].

mod ambiguity;
mod reader;
mod values;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use ambiguity::{as_stored, is_reading_stored, refuse_ambiguity};
pub use reader::Source;
pub use values::{Delay, Instant, Interval, List, Name, Period, Positive, Priority, Secret, Span, When, Whole};

use self::reader::{Fault, Reader};
use crate::{Error, Result};

const MAX_NAME_CHARS: usize = 255;

/// How similar a known option's name must be to an unknown one to be suggested for it. The score is the sum of two
/// similarity measures, so its maximum is 2.
const NEAR: f64 = 1.4;

/// Option names that users are likely to try, mostly from BullMQ, each with the Conveyor option to suggest instead.
const COUNTERPARTS: [(&str, &str); 13] = [
    ("pattern", "cron"),
    ("id", "key"),
    ("debounce", "deduplication"),
    ("failParentOnFailure", "failParentOnChildFailure"),
    ("ignoreDependencyOnFailure", "failParentOnChildFailure"),
    ("removeDependencyOnFailure", "failParentOnChildFailure"),
    ("continueParentOnFailure", "onFailure"),
    ("autorun", "autoStart"),
    ("connection", "store"),
    ("prefix", "schema"),
    ("schema", "prefix"),
    ("timezone", "tz"),
    ("options", "opts"),
];

/// Queue names, job names, ids and keys all follow the same rule, so that each is safe to put in any store and any log.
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

/// A deserializer for an optional field that may be left out but may not be null. It is for fields such as a bulk
/// action's `limit`, where reading an accidental null as "not given" would widen the call.
pub fn given<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(source: D) -> Result<Option<T>, D::Error> {
    T::deserialize(source).map(Some)
}

pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    decode(object(text)?, Source::Code)
}

pub fn from_stored_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    as_stored(|| decode(object(text)?, Source::Store))
}

fn object(text: &str) -> Result<Value> {
    match serde_json::from_str(text) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(Error::Type("Invalid options: expected an object".into())),
        Err(error) => Err(Error::Type(format!("Invalid options: {error}"))),
    }
}

pub fn decode<T: DeserializeOwned>(value: Value, source: Source) -> Result<T> {
    serde_path_to_error::deserialize(Reader { value, source }).map_err(|error| {
        let path = error.path().to_string();
        let path = if path == "." { "options" } else { &path };
        match error.into_inner() {
            Fault::UnknownField { given, known } => {
                // Each setting also has a camel case name. An environment variable cannot spell that name, so only the
                // snake case names are suggested.
                let can_spell = |name: &&str| source != Source::Settings || !name.contains(char::is_uppercase);
                unknown_option(path.strip_suffix(&given).unwrap_or(""), &given, known.iter().copied().filter(can_spell))
            }
            fault @ (Fault::WrongType { .. } | Fault::MissingField(_)) => {
                Error::Type(format!("Invalid {path}: {fault}"))
            }
            Fault::Other(cause) => Error::Range(format!("Invalid {path}: {cause}")),
        }
    })
}

/// The error for the unknown option `given`, which suggests the closest of the `known` names. `parent` is the path of
/// the enclosing option, including its trailing dot.
pub fn unknown_option<'a>(parent: &str, given: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let given = cut(given, 80);
    let simple = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let likeness = |name: &&str| {
        let (name, given) = (simple(name), simple(given));
        let is_part = name.len().min(given.len()) >= 4 && (name.contains(&given) || given.contains(&name));
        let spelling = strsim::normalized_damerau_levenshtein(&name, &given) + strsim::jaro_winkler(&name, &given);
        if is_part { spelling.max(NEAR) } else { spelling }
    };
    let known: Vec<_> = known.collect();
    let counterpart = COUNTERPARTS.iter().find(|(theirs, ours)| *theirs == given && known.contains(ours));
    // An option's camel case and snake case names score the same. The tie goes to the shorter name, which is the camel
    // case one.
    let nearest = known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.len().cmp(&a.len())));
    let meant = counterpart.map(|(_, ours)| *ours).or(nearest.filter(|name| likeness(name) >= NEAR));
    // BullMQ's `keepLogs` is spelled much like `keepProgress`, but has no counterpart.
    let meant = meant.filter(|_| given != "keepLogs");
    let hint = meant.map(|name| format!("; did you mean \"{parent}{name}\"?")).unwrap_or_default();
    Error::Type(format!("Unknown option {:?}{hint}", format!("{parent}{given}")))
}

/// The longest prefix of `text` that fits in `bytes` and ends on a character boundary.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
