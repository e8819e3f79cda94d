//! A transition is the result of applying a rule to a job. Events, observers, metrics and wake-ups all derive from
//! transitions.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Entry, Job, State};
use crate::clock::Ms;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Transition {
    /// The version before the change. `None` if this node never had that version, as with an insert or with a claim
    /// that the store made by itself.
    pub before: Option<Arc<Job>>,
    pub job: Arc<Job>,
    pub change: Change,
    /// The entries that are appended in the same write as the row.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Lifecycle(EventType),
    Progress,
    /// An active job was cancelled, and its handler has yet to stop.
    CancelRequested,
    Removed,
    /// An active job has a new delivery in its inbox.
    Delivery,
    /// Output was written or withdrawn.
    Output,
    /// A change that is stored, but that causes no event.
    Quiet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EventType {
    Enqueued,
    Scheduled,
    Leased,
    Completed,
    Retried,
    Archived,
    Canceled,
    Released,
    /// Only in an event log with details: a job has reported progress, or has begun to wait for other jobs.
    Updated,
    /// Only in an event log: an application's own event, which is about no job.
    Published,
}

impl Transition {
    pub fn added(job: Arc<Job>) -> Self {
        let change = EventType::of_added(&job).map_or(Change::Quiet, Change::Lifecycle);
        Self { before: None, job, change, entries: Vec::new() }
    }

    pub fn leased(job: Arc<Job>) -> Self {
        Self { before: None, job, change: Change::Lifecycle(EventType::Leased), entries: Vec::new() }
    }

    pub fn event_type(&self) -> Option<EventType> {
        match self.change {
            Change::Lifecycle(event_type) => Some(event_type),
            _ => None,
        }
    }

    pub fn time(&self) -> Option<Ms> {
        self.event_type()?.time_in(&self.job)
    }

    pub fn was(&self, test: impl FnOnce(&Job) -> bool) -> bool {
        self.before.as_deref().is_some_and(test)
    }
}

impl EventType {
    /// The types of lifecycle events.
    pub const ALL: [Self; 8] = [
        Self::Enqueued,
        Self::Scheduled,
        Self::Leased,
        Self::Completed,
        Self::Retried,
        Self::Archived,
        Self::Canceled,
        Self::Released,
    ];

    pub fn of_added(job: &Job) -> Option<Self> {
        match job.state {
            State::Waiting => Some(Self::Enqueued),
            State::Delayed => Some(Self::Scheduled),
            _ => None,
        }
    }

    /// When the event happened, for the events whose time the job's row records.
    pub(super) fn time_in(self, job: &Job) -> Option<Ms> {
        match self {
            Self::Leased => job.started_at,
            Self::Completed => job.finished_at,
            _ => None,
        }
    }

    /// Like `parse`, but also for the types that only an event log has.
    pub fn parse_logged(text: &str) -> Result<Self> {
        [Self::Updated, Self::Published].into_iter().find(|it| it.as_str() == text).map_or_else(|| text.parse(), Ok)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enqueued => "enqueued",
            Self::Scheduled => "scheduled",
            Self::Leased => "leased",
            Self::Completed => "completed",
            Self::Retried => "retried",
            Self::Archived => "archived",
            Self::Canceled => "canceled",
            Self::Released => "released",
            Self::Updated => "updated",
            Self::Published => "published",
        }
    }
}

impl std::str::FromStr for EventType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase().replace("cancelled", "canceled");
        let name = lower.strip_prefix("task_event_type_").unwrap_or(&lower);
        Self::ALL.into_iter().find(|known| known.as_str() == name).ok_or_else(|| {
            let (given, known) = (crate::input::cut(text, 80), Self::ALL.map(Self::as_str).join(", "));
            Error::Range(format!("Unknown event type {given:?}: use one of {known}"))
        })
    }
}

impl<'de> Deserialize<'de> for EventType {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        String::deserialize(source)?.parse().map_err(de::Error::custom)
    }
}
