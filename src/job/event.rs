//! A lifecycle event. It has the same JSON form in this process, in signals between nodes and in the webhook. A
//! queue's event log stores a shorter form: one line of text.

use std::fmt::Write;

use serde::{Deserialize, Serialize, Serializer};

use super::event_details::DETAILS_MARK;
use super::{EventType, FailureCode, Job, Json, State, Text, Transition};
use crate::Error;
use crate::clock::Ms;
use crate::input::{Instant, check_name, cut};

const MAX_ERROR_BYTES: usize = 1024;
const MAX_PUBLISHED_BYTES: usize = 64 << 10;
/// The start of the line of a `published` event, whose JSON follows.
const PUBLISHED: &str = "published\t";
const BEFORE_PUBLISHED_DATA: &str = r#","details":"#;

/// The pieces of content that an event's line can have. Each is JSON.
#[derive(Clone, Copy)]
pub enum EventContent {
    /// A failure's code and text.
    Failure,
    Details,
    PublishedData,
}

/// An application's own event, as a line of its queue's log.
#[derive(Clone, Debug)]
pub struct PublishedLine {
    pub queue: Text,
    pub line: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Event {
    #[schema(value_type = String)]
    pub id: Text,
    #[schema(value_type = String)]
    pub queue: Text,
    /// The job's name.
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    pub name: Text,
    /// Null only for a `published` event.
    pub state: Option<State>,
    #[serde(deserialize_with = "logged_type")]
    pub event_type: EventType,
    #[schema(value_type = String, format = DateTime)]
    pub occurred_at: Instant,
    /// The retries granted so far.
    pub attempt: u32,
    pub last_error: String,
    #[serde(serialize_with = "code_or_empty", deserialize_with = "code_if_any")]
    #[schema(value_type = String)]
    pub reason: Option<FailureCode>,
    /// Only in an event log: what its `details` setting adds to a job's event, or the data of a `published` event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub details: Option<Json>,
}

/// The reason and the error text of an event that reports a failure.
fn failure_in(event_type: EventType, job: &Job) -> Option<(FailureCode, &str)> {
    let failure = job.details().failure.as_ref()?;
    match event_type {
        EventType::Retried | EventType::Archived => Some((failure.code, cut(&failure.reason, MAX_ERROR_BYTES))),
        EventType::Canceled => Some((failure.code, "")),
        _ => None,
    }
}

impl Event {
    pub fn of(transition: &Transition, now: Ms) -> Option<Self> {
        let (event_type, job) = (transition.event_type()?, &transition.job);
        let (reason, error) = failure_in(event_type, job).unzip();
        Some(Self {
            id: job.id.clone(),
            queue: job.queue.clone(),
            name: job.name.clone(),
            state: Some(job.state),
            event_type,
            occurred_at: Instant(now),
            attempt: job.details().retries,
            last_error: error.unwrap_or_default().into(),
            reason,
            details: None,
        })
    }

    /// Appends the event's line to `out`: the type, state, time, retries, id and name, and for a failure its reason and
    /// text as JSON. Tabs separate the fields, since no id or name has one. PostgreSQL and Redis claim jobs without
    /// asking Rust, so they write the line of a `leased` event themselves.
    pub fn write_line(out: &mut String, event_type: EventType, job: &Job, now: Ms) {
        let at = event_type.time_in(job).unwrap_or(now);
        out.extend([event_type.as_str(), "\t", job.state.as_str(), "\t"]);
        let _ = write!(out, "{at}\t{}", job.details().retries);
        out.extend(["\t", &job.id, "\t", &job.name]);
        if let Some(failure) = failure_in(event_type, job) {
            out.extend(["\t", &Json::string_of(&failure)]);
        }
    }

    pub fn from_line(queue: &Text, line: &str) -> Option<Self> {
        if let Some(json) = line.strip_prefix(PUBLISHED) {
            return serde_json::from_str(json).ok();
        }
        let mut parts = line.trim_start_matches(DETAILS_MARK).splitn(2, DETAILS_MARK);
        let (mut fields, details) = (parts.next()?.split('\t'), parts.next().map(Json::checked).transpose().ok()?);
        let (event_type, state) = (EventType::parse_logged(fields.next()?).ok()?, Some(fields.next()?.parse().ok()?));
        let (occurred_at, attempt) = (Instant(fields.next()?.parse().ok()?), fields.next()?.parse().ok()?);
        let (id, name) = (fields.next()?.into(), fields.next()?.into());
        let failure: Option<(FailureCode, String)> = fields.next().map(serde_json::from_str).transpose().ok()?;
        let (reason, error) = failure.unzip();
        let (queue, last_error) = (queue.clone(), error.unwrap_or_default());
        Some(Self { id, queue, name, state, event_type, occurred_at, attempt, last_error, reason, details })
    }

    /// An application's own event.
    pub fn published(queue: Text, name: Text, data: Json, now: Ms) -> crate::Result<Self> {
        check_name("queue name", &queue)?;
        check_name("event name", &name)?;
        if data.as_str().len() > MAX_PUBLISHED_BYTES {
            return Err(Error::Range("Invalid data: an event's data may take at most 64 KiB as JSON".into()));
        }
        let (id, last_error, state, attempt, reason) = Default::default();
        let (event_type, occurred_at, details) = (EventType::Published, Instant(now), Some(data));
        Ok(Self { id, queue, name, state, event_type, occurred_at, attempt, last_error, reason, details })
    }

    /// The start of an event's line, up to where an error, details or published data would follow.
    pub fn without_content(line: &str) -> &str {
        let line = line.trim_start_matches(DETAILS_MARK);
        let end = match line.starts_with(PUBLISHED) {
            true => line.find(BEFORE_PUBLISHED_DATA),
            false => line.match_indices('\t').nth(5).map(|(at, _)| at).into_iter().chain(line.find(DETAILS_MARK)).min(),
        };
        &line[..end.unwrap_or(line.len())]
    }

    /// Rebuilds a line with each piece of content for which `change` gives another text replaced.
    pub fn map_content<E>(
        line: &str,
        mut change: impl FnMut(EventContent, &str) -> Result<Option<String>, E>,
    ) -> Result<String, E> {
        let marks = line.len() - line.trim_start_matches(DETAILS_MARK).len();
        let (start, rest) = line.split_at(marks + Self::without_content(line).len());
        let mut out = String::from(start);
        let mut put = |before: &str, kind, text: &str| {
            out.extend([before, change(kind, text)?.as_deref().unwrap_or(text)]);
            Ok(())
        };
        if let Some(data) = rest.strip_prefix(BEFORE_PUBLISHED_DATA) {
            put(BEFORE_PUBLISHED_DATA, EventContent::PublishedData, data.strip_suffix('}').unwrap_or(data))?;
            return Ok(out + "}");
        }
        let (failure, details) = rest.split_once(DETAILS_MARK).map_or((rest, None), |(one, other)| (one, Some(other)));
        failure.strip_prefix('\t').map(|failure| put("\t", EventContent::Failure, failure)).transpose()?;
        details.map(|details| put(DETAILS_MARK.encode_utf8(&mut [0]), EventContent::Details, details)).transpose()?;
        Ok(out)
    }

    /// The events that an add can cause have details, but no content in them.
    pub fn may_have_content(line: &str) -> bool {
        let is_of_add = |(_, details): (&str, &str)| details.starts_with(r#"{"previous_state":null,"#);
        !line.rsplit_once(DETAILS_MARK).is_some_and(is_of_add)
    }

    pub fn published_line(&self) -> PublishedLine {
        PublishedLine { queue: self.queue.clone(), line: [PUBLISHED, &on_one_line(&Json::string_of(self))].concat() }
    }
}

/// JSON can have a line break only as white space, so a space may take its place.
pub(super) fn on_one_line(json: &str) -> String {
    json.replace('\n', " ")
}

fn logged_type<'de, D: serde::Deserializer<'de>>(source: D) -> Result<EventType, D::Error> {
    EventType::parse_logged(&String::deserialize(source)?).map_err(serde::de::Error::custom)
}

fn code_or_empty<S: Serializer>(code: &Option<FailureCode>, out: S) -> Result<S::Ok, S::Error> {
    match code {
        Some(code) => code.serialize(out),
        None => out.serialize_str(""),
    }
}

fn code_if_any<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Option<FailureCode>, D::Error> {
    Ok(FailureCode::deserialize(serde_json::Value::deserialize(source)?).ok())
}
