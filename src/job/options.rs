//! A job's options. They are validated once, and stored as the JSON text in which they were given.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};

use super::Json;
use super::backoff::Backoff;
use super::outcome::OnOutcome;
use super::settings::Keep;
use crate::clock::Ms;
use crate::input::{self, Delay, Instant, Interval, Name, Period, Positive, Priority, Span};
use crate::{Error, Result};

const MAX_OPTIONS_BYTES: usize = 64 << 10;
const MAX_OPTIONS_BYTES_WITH_DEPENDENCIES: usize = 128 << 20;
const MAX_META_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobOptions {
    #[serde(skip)]
    pub text: Json,
    pub attempts: Option<Positive>,
    pub backoff: Option<Backoff>,
    pub delay: Option<Delay>,
    pub start_at: Option<Instant>,
    pub delay_after_children: Option<bool>,
    pub priority: Option<Priority>,
    pub lifo: Option<bool>,
    pub timeout: Option<Period>,
    pub expires_in: Option<Period>,
    pub keep_progress: Option<bool>,
    pub job_id: Option<Name>,
    pub deduplication: Option<Deduplication>,
    pub remove_on_complete: Option<Removal>,
    pub remove_on_fail: Option<Removal>,
    pub repeat: Option<Box<Repeat>>,
    pub group: Option<Group>,
    pub fail_parent_on_child_failure: Option<ChildPolicy>,
    pub on_failure: Option<OnFailure>,
    pub parent: Option<Box<JobAddress>>,
    /// This option is not in `text`, because the list can be long and a row is rewritten at every change.
    pub depends_on: Option<Arc<[JobAddress]>>,
    pub meta: Option<BTreeMap<String, String>>,
    pub on_outcome: Option<Box<OnOutcome>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with a key or hash")]
pub struct Deduplication {
    pub key: Option<Name>,
    pub hash: Option<bool>,
    pub ttl: Option<Period>,
    pub window: Option<Period>,
    pub window_only: Option<bool>,
    pub extend: Option<bool>,
    pub supersede: Option<bool>,
    pub replace: Option<bool>,
    pub debounce: Option<Period>,
    pub max_wait: Option<Period>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with an id")]
pub struct Group {
    pub id: Name,
    pub max_size: Option<Positive>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with cron or every")]
pub struct Repeat {
    pub cron: Option<String>,
    pub every: Option<Interval>,
    pub tz: Option<String>,
    pub limit: Option<Positive>,
    pub times: Option<Positive>,
    pub start_date: Option<Instant>,
    pub end_date: Option<Instant>,
    pub key: Option<Name>,
    pub overlap: Option<bool>,
    pub id_prefix: Option<Name>,
}

/// What a child's failure does to the parent that has this option.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChildPolicy {
    #[default]
    Fail,
    Ignore,
    Remove,
}

/// What this job's failure does to the jobs that wait for it. It wins over their [`ChildPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    Fail,
    Ignore,
    Wait,
    Continue,
    /// Like `Fail`, but a parent fails only when a worker takes it, so that the worker reports the failure.
    Defer,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a job, or an object with a queueName and an id")]
pub struct JobAddress {
    pub queue_name: Name,
    pub id: Name,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    Never,
    After(Ms),
    /// When the job ends, its queue's older jobs in the same state are removed down to this limit.
    Trim(Keep),
}

impl Removal {
    pub fn age(self) -> Option<Ms> {
        match self {
            Self::Never | Self::Trim(_) => None,
            Self::After(age) => Some(age),
        }
    }

    fn trim(given: serde_json::Value) -> Result<Self, String> {
        let keep = Keep::deserialize(&given).map_err(|error| error.to_string())?;
        let age = keep.age.map_or(0, |age| age.0);
        // BullMQ's option has the same shape, but its age is in seconds.
        input::refuse_ambiguity(lacks_a_unit(&given["age"]) && age > 0, || {
            format!("the age {age} could be seconds or milliseconds. Write \"{age}s\" or \"{age}ms\"")
        })?;
        match keep {
            Keep { age: None, count: None } => Err("it needs a count or an age".into()),
            keep => Ok(Self::Trim(keep)),
        }
    }
}

fn lacks_a_unit(duration: &serde_json::Value) -> bool {
    duration.as_str().is_none_or(|text| text.trim().parse::<f64>().is_ok())
}

impl<'de> Deserialize<'de> for Removal {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let given = serde_json::Value::deserialize(source)?;
        if let Some(remove) = given.as_bool() {
            return Ok(if remove { Self::After(0) } else { Self::Never });
        }
        if given.is_object() {
            return Self::trim(given).map_err(de::Error::custom);
        }
        let Span(age) = Span::deserialize(&given).map_err(de::Error::custom)?;
        input::refuse_ambiguity(lacks_a_unit(&given) && age > 0, || {
            format!("{age} could be a count of jobs or an age. Write {{ count: {age} }} or \"{age}ms\"")
        })
        .map_err(de::Error::custom)?;
        Ok(Self::After(age))
    }
}

impl JobOptions {
    pub fn parse(text: &str) -> Result<Arc<Self>> {
        let may_be_long = text.contains("\"dependsOn\"");
        check_size(text, if may_be_long { MAX_OPTIONS_BYTES_WITH_DEPENDENCIES } else { MAX_OPTIONS_BYTES })?;
        let mut options = Self { text: Json::checked(text).unwrap_or_default(), ..input::from_json(text)? };
        if may_be_long {
            let mut given: BTreeMap<String, Json> = serde_json::from_str(text).unwrap_or_default();
            given.remove("dependsOn");
            options.text = Json::of(&given);
            check_size(options.text.as_str(), MAX_OPTIONS_BYTES)?;
            options.depends_on.take_if(|dependencies| dependencies.is_empty());
        }
        options.check_links()?;
        if let Some(dedup) = &options.deduplication
            && dedup.key.is_some() == (dedup.hash == Some(true))
        {
            return Err(Error::Type("Deduplication requires either a key or hash: true, and not both".into()));
        }
        options.deduplication.iter().try_for_each(|dedup| dedup.check_replacing(&options))?;
        let meta_bytes: usize = options.meta.iter().flatten().map(|(key, value)| key.len() + value.len()).sum();
        if meta_bytes > MAX_META_BYTES {
            return Err(Error::Range(format!("Invalid meta: it takes {meta_bytes} bytes, and the limit is 8 KiB")));
        }
        options.backoff.as_ref().map(Backoff::check).transpose()?;
        Ok(Arc::new(options))
    }

    /// Like [`parse`](Self::parse), but reuses the options that this thread parsed last if the text is the same.
    /// Consecutive adds usually have the same options.
    pub fn parse_shared(text: &str) -> Result<Arc<Self>> {
        thread_local!(static LAST: RefCell<Option<Arc<JobOptions>>> = const { RefCell::new(None) });
        match input::is_reading_stored() {
            // Stored options are parsed leniently. They must not be cached here, or the next add of the same text would
            // skip the strict checks.
            true => Self::parse(text),
            // The stored text of these options lacks their dependencies, so it would match an add that has none.
            false if text.contains("\"dependsOn\"") => Self::parse(text),
            false => LAST.with_borrow_mut(|last| reuse_or(last, text, Self::parse)),
        }
    }

    /// Parses options that were read from a store. Options that a later release has added stay in `text`, and are
    /// otherwise ignored.
    pub fn parse_stored(text: &str) -> Result<Arc<Self>> {
        thread_local!(static LAST: RefCell<Option<Arc<JobOptions>>> = const { RefCell::new(None) });
        let parse = |text: &str| {
            let known = input::from_stored_json(text)?;
            Ok(Arc::new(Self { text: Json::checked(text).unwrap_or_default(), ..known }))
        };
        LAST.with_borrow_mut(|last| reuse_or(last, text, parse))
    }

    pub fn priority(&self) -> u32 {
        self.priority.map_or(0, |priority| priority.0)
    }

    pub fn keeps_progress(&self) -> bool {
        self.keep_progress == Some(true)
    }

    pub fn is_lifo(&self) -> bool {
        self.lifo == Some(true)
    }

    pub(super) fn without(&self, names: &[&str]) -> Result<Arc<Self>> {
        let mut given: serde_json::Map<_, _> = input::from_json(self.text.as_str())?;
        given.retain(|name, _| !names.contains(&name.as_str()));
        Self::parse_stored(Json::of(&given).as_str())
    }

    /// Adds a parent's `meta` to the options of a child that it calls. Where both have a key, the child's value wins.
    pub(super) fn inheriting(self: Arc<Self>, meta: &BTreeMap<String, String>) -> Result<Arc<Self>> {
        if meta.is_empty() {
            return Ok(self);
        }
        let mut given: serde_json::Map<_, _> = input::from_json(self.text.as_str())?;
        let merged = meta.iter().chain(self.meta.iter().flatten()).map(|(key, value)| (key.clone(), value.clone()));
        given.insert("meta".into(), merged.collect());
        Self::parse_shared(Json::of(&given).as_str())
    }

    /// Returns a copy in which one option is set to `value`. A null value removes the option.
    pub(super) fn with(&self, name: &str, value: serde_json::Value) -> Result<Arc<Self>> {
        let mut given: serde_json::Map<_, _> = input::from_json(self.text.as_str())?;
        _ = if value.is_null() { given.remove(name) } else { given.insert(name.into(), value) };
        Self::parse_stored(Json::of(&given).as_str())
    }
}

fn check_size(text: &str, most: usize) -> Result<()> {
    match text.len() > most {
        true => Err(Error::Range(format!("Invalid options: they take more than {most} bytes"))),
        false => Ok(()),
    }
}

fn reuse_or(
    last: &mut Option<Arc<JobOptions>>,
    text: &str,
    parse: impl FnOnce(&str) -> Result<Arc<JobOptions>>,
) -> Result<Arc<JobOptions>> {
    match last {
        Some(options) if options.text.as_str() == text => Ok(options.clone()),
        _ => Ok(last.insert(parse(text)?).clone()),
    }
}
