//! A queue's stored settings: the limits that apply to all its workers, and how long its finished jobs are kept.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::guests::GroupOrder;
use super::{Job, State};
use crate::Result;
use crate::input::{self, Interval, Positive, Source, Span, Whole};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a max and a duration")]
pub struct Limiter {
    pub max: Positive,
    pub duration: Interval,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Settings {
    pub max_global_concurrency: Option<Positive>,
    pub limiter: Option<Limiter>,
    pub group: Option<GroupSettings>,
    pub retention: Option<Retention>,
    pub event_log: Option<EventLogSettings>,
    /// How many groups have settings of their own. Claims read those settings only if there are any. The engine keeps
    /// this number, and users neither see nor set it.
    #[serde(default, skip_serializing)]
    pub configured_groups: u64,
}

impl Settings {
    pub fn group_order(&self) -> Option<GroupOrder> {
        self.group?.ordered?.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a count")]
pub struct EventLogSettings {
    pub count: Whole<1, 1_000_000>,
    pub details: Option<bool>,
}

/// The stored name of [`Settings::configured_groups`].
pub const CONFIGURED_GROUPS: &str = "configuredGroups";

/// One group's own settings. Each takes the place of the same setting in the queue's [`GroupSettings`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct OwnGroupSettings {
    pub concurrency: Option<Positive>,
    pub limiter: Option<Limiter>,
    pub weight: Option<Whole<1, 100>>,
}

impl OwnGroupSettings {
    /// Like [`Settings::merged`]. A `change` that is null clears every setting.
    pub fn merged(mut stored: Value, change: Value) -> Result<Value> {
        if change.is_null() {
            return Ok(serde_json::json!({}));
        }
        let checked: Self = input::decode(change.clone(), Source::Code)?;
        merge(&mut stored, &change, &serde_json::json!(checked));
        Ok(stored)
    }
}

/// The settings that may be given as defaults for all of a store's queues. This type is used only to validate them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Defaults {
    #[serde(rename = "retention")]
    _retention: Option<Retention>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct GroupSettings {
    pub concurrency: Option<Positive>,
    pub limiter: Option<Limiter>,
    pub ordered: Option<Ordered>,
}

/// The setting `ordered`, which is `false`, `true` or `'strict'`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ordered(pub Option<GroupOrder>);

impl Serialize for Ordered {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(GroupOrder::Strict) => out.serialize_str("strict"),
            order => out.serialize_bool(order.is_some()),
        }
    }
}

impl<'de> Deserialize<'de> for Ordered {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match Value::deserialize(source)? {
            Value::Bool(is_ordered) => Ok(Self(is_ordered.then_some(GroupOrder::Loose))),
            Value::String(text) if text == "strict" => Ok(Self(Some(GroupOrder::Strict))),
            _ => Err(de::Error::invalid_type(de::Unexpected::Other("another value"), &"true, false or 'strict'")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with completed or failed")]
pub struct Retention {
    pub completed: Option<Keep>,
    pub failed: Option<Keep>,
}

/// How many finished jobs are kept, and for how long. A job is removed once it exceeds either limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an age or a count")]
pub struct Keep {
    pub age: Option<Span>,
    pub count: Option<Whole<0, { i32::MAX as u32 }>>,
}

impl Settings {
    /// The settings that apply to a queue, given the queue's own record and the store's record of defaults. A record
    /// that cannot be read is treated as empty.
    pub fn in_force(own: Option<&str>, default: Option<&str>) -> Self {
        let read = |text: Option<&str>| text.and_then(|text| input::from_stored_json::<Self>(text).ok());
        let own = read(own).unwrap_or_default();
        let Some(default) = read(default).and_then(|default| default.retention) else { return own };
        let Retention { completed, failed } = own.retention.unwrap_or_default();
        let retention = Retention { completed: completed.or(default.completed), failed: failed.or(default.failed) };
        Self { retention: Some(retention), ..own }
    }

    /// Validates `change` and merges it into `stored`. The result is in the stored form, which has durations in
    /// milliseconds and leaves out every setting that is not set.
    pub fn merged(mut stored: Value, change: Value, is_for_store: bool) -> Result<Value> {
        if is_for_store {
            input::decode::<Defaults>(change.clone(), Source::Code)?;
        }
        if change.get(CONFIGURED_GROUPS).is_some() {
            return Err(crate::Error::Type(format!("Invalid {CONFIGURED_GROUPS}: only configureGroup changes it")));
        }
        let checked: Self = input::decode(change.clone(), Source::Code)?;
        for state in ["completed", "failed"] {
            refuse_seconds(&change["retention"][state]["age"], &stored["retention"][state]["age"])?;
        }
        merge(&mut stored, &change, &serde_json::json!(checked));
        Ok(stored)
    }
}

/// BullMQ's `{ age, count }` has the same shape as a retention, but counts seconds. Read as milliseconds, its hour would
/// delete jobs after 3.6 s. The stored age passes, so that what `getSettings` gives can be given back.
fn refuse_seconds(age: &Value, stored: &Value) -> Result<()> {
    match age.as_u64().filter(|number| number % 3_600 == 0 && number % 60_000 != 0 && age != stored) {
        Some(number) => Err(crate::Error::Range(format!(
            "Invalid age: {number} looks like seconds, but a number is milliseconds. Write \"{number}s\" or \"{number}ms\""
        ))),
        None => Ok(()),
    }
}

/// Merges a change into `stored`, recursively. `change` says which keys the user gave, and `checked` has the values of
/// those keys in the stored form.
fn merge(stored: &mut Value, change: &Value, checked: &Value) {
    let Value::Object(changes) = change else { return *stored = checked.clone() };
    let mut fields = stored.as_object_mut().map(std::mem::take).unwrap_or_default();
    for (key, change) in changes {
        merge(fields.entry(key).or_insert(Value::Null), change, &checked[key]);
    }
    fields.retain(|_, value| !value.is_null() && value.as_object().is_none_or(|inner| !inner.is_empty()));
    *stored = fields.into();
}

impl Job {
    /// Whether retention, or another job's `{ count, age }`, may remove this finished job. `parent` is the job that now has the id of this job's parent, if
    /// any. That may be an unrelated job which has reused the id.
    pub fn is_left_to_retention(&self, parent: Option<&Job>) -> bool {
        let parent = parent.filter(|parent| parent.flow_key() == self.parent().map(|link| link.key));
        // A failed parent still needs its failed children, because a retry of the parent runs them again.
        let is_needed = |parent: &Job| !parent.state.is_finished() || [parent.state, self.state] == [State::Failed; 2];
        (self.own_removal().is_none() || self.trims_to().is_some()) && !parent.is_some_and(is_needed)
    }
}
