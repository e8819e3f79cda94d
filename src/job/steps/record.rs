//! A step as it is stored. Each change appends the whole record again, and the last one counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::inbox::Inbox;
use crate::clock::Ms;
use crate::input::Instant;
use crate::job::{Change, Entry, EntryKind, Job, Json, Moment, NewJob, State, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum StepKind {
    Step,
    Sleep,
    WaitFor,
    Call,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    Running,
    Waiting,
    Completed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepError {
    pub name: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub code: Option<Json>,
}

impl StepError {
    pub(super) fn new(name: &str, message: String, code: &str) -> Self {
        Self { name: name.into(), message, code: Some(Json::of(&code)) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    /// Counts the job's steps in the order in which they began.
    pub index: u32,
    pub kind: StepKind,
    pub name: Text,
    /// How many steps of this kind and name come before it in a run.
    pub nth: u32,
    pub state: StepState,
    pub attempts: u32,
    pub started_at: Ms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Ms>,
    /// The end of a sleep, a backoff or a wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Ms>,
    /// The number of the entry with which it came into its state. Replays settle steps in this order.
    pub since: i64,
    /// Missing for `undefined`.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
    /// For a failure that the handler has not caught, the job's epoch at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncaught_in: Option<u32>,
    /// The number of the message that it took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<i64>,
}

fn even_if_null<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(source).map(Some)
}

impl StepRecord {
    /// Each step's last record, in the order in which they began.
    pub(super) fn latest(entries: &[Entry]) -> serde_json::Result<BTreeMap<u32, Self>> {
        let records = entries.iter().filter(|entry| entry.kind == EntryKind::Step);
        records
            .map(|entry| serde_json::from_str(entry.body.as_str()).map(|record: Self| (record.index, record)))
            .collect()
    }

    /// No later run does this step's work again.
    pub(in crate::job) fn is_final(&self) -> bool {
        self.state == StepState::Completed || (self.state == StepState::Failed && self.uncaught_in.is_none())
    }
}

/// A record on its way to the store.
#[derive(Debug)]
pub struct Recording {
    /// The entry that it is to be. After a lost reply, this tells whether it is there already.
    pub number: i64,
    pub record: StepRecord,
    /// The child that a call adds in the same transaction.
    pub child: Option<NewJob>,
}

impl Recording {
    pub fn bytes(&self) -> usize {
        self.record
            .result
            .iter()
            .chain(self.child.as_ref().map(|child| &child.data))
            .map(|json| json.as_str().len())
            .sum()
    }
}

impl Job {
    pub(in crate::job) fn record_step(&mut self, recording: &Recording, at: Moment) -> Option<Change> {
        let Recording { number, record, child } = recording;
        // The cancel has not seen this child, and so could not cancel it.
        if *number != self.details().entries.of(EntryKind::Step).next || (child.is_some() && self.is_cancelled()) {
            return None;
        }
        if child.is_some() {
            self.become_parent(at);
        }
        let details = self.details_mut();
        details.append(EntryKind::Step, Json::of(record));
        details.output.note_record(*number, record);
        details.workflow.unread = details.workflow.unread.saturating_sub(record.message.is_some().into());
        if record.is_final() {
            details.stalls = 0;
        }
        Some(Change::Quiet)
    }
}

/// A step as users see it.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepData {
    name: String,
    kind: StepKind,
    state: StepState,
    attempts: u32,
    #[schema(value_type = String, format = DateTime)]
    started_at: Instant,
    #[schema(value_type = Option<String>, format = DateTime)]
    ended_at: Option<Instant>,
    #[schema(value_type = Value)]
    result: Option<Json>,
    error: Option<StepError>,
}

pub fn view(job: &Job, entries: &[Entry]) -> serde_json::Result<Vec<StepData>> {
    let mut inbox = Inbox::default();
    inbox.read(entries)?;
    let show = |record: StepRecord| StepData {
        // Nobody records that a step was cut off with its run.
        state: match (record.state, job.state) {
            _ if inbox.is_spent_call(&record, job.epoch()) => StepState::Failed,
            (StepState::Running, State::Completed | State::Failed) => StepState::Failed,
            (StepState::Running, state) if state != State::Active => StepState::Waiting,
            (state, _) => state,
        },
        name: record.name.to_string(),
        kind: record.kind,
        attempts: record.attempts,
        started_at: Instant(record.started_at),
        ended_at: record.ended_at.map(Instant),
        result: record.result,
        error: record.error,
    };
    Ok(StepRecord::latest(entries)?.into_values().map(show).collect())
}
