//! The fields that only some jobs have. The stores keep them as one JSON document, so the field names here are part of
//! the storage format.

use serde::{Deserialize, Serialize, de};
use serde_json::{Map, Value};

use super::flow::FlowLinks;
use super::graph::{Dependants, Dependencies};
use super::guests::{GroupedJob, Host};
use super::journal::{Attempt, Entry, Extents, LogLine, Recent};
use super::lineage::Checksums;
use super::output::Output;
use super::steps::Workflow;
use super::{Job, Json, Text};
use crate::clock::Ms;

/// The key under which the text of unreadable details is preserved. While this key is present the job counts as
/// damaged, and only a manual retry removes the key.
pub(super) const UNREADABLE: &str = "unreadable";

pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 10;

pub(super) static NONE: std::sync::LazyLock<Details> = std::sync::LazyLock::new(Details::default);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "is_default")]
    pub attempts_made: u32,
    /// The failed attempts from before the last manual retry or `job.restart`. They no longer count against the job's
    /// `attempts` option.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts_forgiven: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub stalls: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub discarded: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub unused_reservations: i64,
    /// A worker died while it had this job reserved, perhaps because it had just started the job. From then on the
    /// job's start is stored before its handler is called, so that another crash counts as a stall.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_reservation: bool,
    /// The job is being [restored](super::restore), and is yet to be given its state.
    #[serde(skip_serializing_if = "is_default")]
    pub is_in_transit: bool,
    /// Someone observes this job, so other processes are told when it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub watched: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub key_released: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_key: Option<Text>,
    /// A follow-up may be waiting for this job to end. See [`replace`](super::replace).
    #[serde(skip_serializing_if = "is_default")]
    pub is_followed: bool,
    /// The placeholder key that this job holds while it is a follow-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up_key: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_until: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<FlowLinks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Dependencies>,
    #[serde(skip_serializing_if = "is_default")]
    pub dependants: Dependants,
    /// The job has begun to wait for its children in the middle of its work, and so keeps its turn in a strict group.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_in_turn: bool,
    /// A failure with `onFailure: 'continue'` has started the job while it was waiting for other jobs too.
    #[serde(skip_serializing_if = "is_default")]
    pub was_started_early: bool,
    /// The grouped jobs that wait for this one, directly or not, and may hold their groups' turns meanwhile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grouped_ancestors: Vec<GroupedJob>,
    /// The jobs of the same group that wait for this job, and in whose turns it may run. See [`guests`](super::guests).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick: Option<Tick>,
    #[serde(skip_serializing_if = "is_default")]
    pub workflow: Workflow,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Output,
    /// For a lease by hand, its token and the number of its last [report](super::Report).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_report: Option<(i64, u32)>,
    /// `job.once` may have written marker entries. The flag makes sure that such a job has details, because a purge
    /// deletes entries only for rows that have details.
    #[serde(skip_serializing_if = "is_default")]
    pub has_markers: bool,
    /// For each kind of entry, the range of numbers that the job has in the store.
    #[serde(skip_serializing_if = "is_default")]
    pub entries: Extents,
    #[serde(skip_serializing_if = "is_default")]
    pub checksums: Checksums,
    /// For an `onOutcome` job, the seq of the job that it reports. The id in its data may have been used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_of: Option<super::Seq>,
    /// When the job's [erasure](super::erasure) began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased_at: Option<Ms>,
    /// When this job's copy of an erased job's error or result was last erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copies_erased_at: Option<Ms>,
    /// The [content](super::content) of these details. Rules never see this field set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<Text>,
    /// Fields that a later release has written. They are written back unchanged, so that they are not lost.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,

    /// The log entries, once they have been read.
    #[serde(skip)]
    pub logs: Recent<LogLine>,
    /// The runs that have ended, once their entries have been read. The run that completed the job is not among them,
    /// because the row itself describes that run.
    #[serde(skip)]
    pub attempts: Recent<Attempt>,
    /// New entries that the store does not have yet. [`Edit::apply`](super::Edit::apply) moves them into the
    /// transition, so that they are written together with the row.
    #[serde(skip)]
    pub(super) unsaved: Vec<Entry>,
    /// Tells the store to write this version into the parked lane, where claims do not look. The flag is not stored, so
    /// the job's next write brings the row back.
    #[serde(skip)]
    pub is_parked: bool,
    #[serde(skip)]
    pub damage: Option<Text>,
    /// See [`Job::note_missing_key`].
    #[serde(skip)]
    pub missing_key: Option<Text>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub code: FailureCode,
    pub reason: Text,
    /// Another attempt would be of no use. A parent that called this job must not spend its own attempts on the failure
    /// either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unrecoverable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    Error,
    Timeout,
    Stalled,
    Expired,
    Cancelled,
    ChildFailed,
    Replay,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub percent: f64,
    pub message: Option<Text>,
    /// The user's JSON, kept as a string so that its depth and lone surrogates cannot make the row unreadable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Text>,
    pub token: i64,
    /// The job version that stored this report. It tells apart two reports of the same value.
    pub version: i64,
}

impl Progress {
    pub fn details_as_json(&self) -> Option<Json> {
        Json::checked(self.details.as_ref()?).ok()
    }
}

/// The schedule and the tick for which a job was created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub schedule: Text,
    pub at: Ms,
    /// The job still waits for the schedule to start it.
    pub pending: bool,
}

impl Details {
    /// Parses details of any storage format. If some fields cannot be read, the other fields are returned together with
    /// the error.
    pub fn parse(text: &str) -> (Self, Option<serde_json::Error>) {
        let (mut details, fault) = match serde_json::from_str(text) {
            Ok(details) if text.starts_with('{') => (details, None),
            // Valid JSON that is not an object comes here too, because serde would read an array as the fields in
            // order.
            other => (Self::salvage(text), other.and(serde_json::from_str::<Map<_, _>>(text)).err()),
        };
        let earlier = details.unknown.contains_key(UNREADABLE).then(|| de::Error::custom("they were unreadable once"));
        let fault = fault.or(details.adopt_inline_journal().err()).or(earlier);
        (details, fault)
    }

    fn salvage(text: &str) -> Self {
        let mut fields: Map<String, Value> = serde_json::from_str(text).unwrap_or_default();
        fields.retain(|name, value| Self::deserialize(serde_json::json!({ name: value })).is_ok());
        fields.insert(UNREADABLE.into(), text.into());
        Self::deserialize(Value::Object(fields)).unwrap_or_default()
    }

    fn with_inline_journal(&self) -> String {
        let mut details = Self { entries: Extents::default(), ..self.clone() };
        details.unknown.insert("logs".into(), serde_json::json!(Vec::from_iter(self.logs.iter())));
        details.unknown.insert("history".into(), serde_json::json!(Vec::from_iter(self.attempts.iter())));
        Json::string_of(&details)
    }

    /// Format 1 kept logs and attempts in the row. They become entries with the job's next write.
    fn adopt_inline_journal(&mut self) -> serde_json::Result<()> {
        let (logs, attempts) = (self.unknown.remove("logs"), self.unknown.remove("history").filter(Value::is_array));
        for (token, line) in logs.map(Vec::<LogLine>::deserialize).transpose()?.unwrap_or_default() {
            self.log(token, &line);
        }
        for attempt in attempts.map(Vec::deserialize).transpose()?.unwrap_or_default() {
            self.record(attempt);
        }
        Ok(())
    }
}

impl Job {
    /// Takes the entries that rules have appended since the job was last written.
    pub fn take_unsaved_entries(&mut self) -> Vec<Entry> {
        if self.details().unsaved.is_empty() { Vec::new() } else { std::mem::take(&mut self.details_mut().unsaved) }
    }

    /// The JSON text that a store writes as this job's details.
    pub fn stored_details(&self) -> Option<String> {
        let details = self.details.as_deref()?;
        Some(if details.unsaved.is_empty() { Json::string_of(details) } else { details.with_inline_journal() })
    }
}
