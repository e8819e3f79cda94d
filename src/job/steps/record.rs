//! A step as it is stored. Each change to a step appends the whole record again, and the step's last record counts.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::CallStart;
use crate::clock::Ms;
use crate::job::details::is_default;
use crate::job::output::Mark;
use crate::job::throttle::Ask;
use crate::job::{Change, EntryKind, Job, Json, Moment, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum StepKind {
    #[default]
    Step,
    Sleep,
    WaitFor,
    Call,
    Throttle,
    Race,
    Patch,
    Undo,
    /// The end of a scope. It is recorded only so that replays keep their order, and never appears in a job's list of
    /// steps.
    Scope,
}

impl StepKind {
    /// Whether this kind of step does work or waits. The other kinds only record the handler's control flow.
    pub(super) fn is_work(self) -> bool {
        !matches!(self, Self::Race | Self::Patch | Self::Scope)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepState {
    #[default]
    Running,
    Waiting,
    Completed,
    Failed,
    // This state is never stored in the step's record. It is derived from the record of the race.
    /// The step was still open when its branch lost a `job.race`.
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepError {
    pub name: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Json>,
    /// Another try would be of no use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unrecoverable: bool,
    /// The wait before the next try, in place of the step's backoff.
    #[serde(default, rename = "retryAfter", skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Ms>,
    /// The stack, classes, fields and causes, which only JavaScript reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Json>,
}

impl StepError {
    pub(super) fn new(name: &str, message: String, code: &str) -> Self {
        Self { name: name.into(), message, code: Some(Json::of(&code)), ..Self::default() }
    }

    /// Converts a Rust error, naming the error class that JavaScript uses for it.
    pub(super) fn of(error: &crate::Error) -> Self {
        let plain = |name: &str| Self { name: name.into(), message: error.to_string(), ..Self::default() };
        match error {
            crate::Error::Type(_) => plain("TypeError"),
            crate::Error::Range(_) => plain("RangeError"),
            _ => Self::new("ConveyorError", error.to_string(), error.code()),
        }
    }
}

/// Tells a step or a scope apart from the others of its kind in the same scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub name: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    /// The step's *count*: how many steps of the same kind, name and key the run opened in this scope before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nth: u32,
}

/// The scopes around a step, outermost first.
pub type Path = Arc<[Label]>;

/// Everything that identifies a step, by which a replay finds the step's record.
pub(super) type Identity = (Path, StepKind, Label);

/// A step's key as text. The keys `7` and `"7"` are equal, because one database driver returns an id as a number where
/// another returns text.
pub(super) fn key_text(key: &Json) -> Text {
    serde_json::from_str(key.as_str()).unwrap_or_else(|_| key.text().clone())
}

/// The stored state of one step. The field names are part of the storage format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepRecord {
    /// The step's number among the job's steps, in the order in which they began.
    pub index: u32,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub scope: Path,
    pub kind: StepKind,
    pub name: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Json>,
    pub nth: u32,
    pub state: StepState,
    pub attempts: u32,
    pub started_at: Ms,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Ms>,
    /// When the step's sleep or backoff ends, or its `waitFor` times out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Ms>,
    /// The number of the entry with which the step entered its current state. Outcomes are handed to the handler in the
    /// order of this number.
    pub since: i64,
    /// The step's *place* in the order: the `since` of the last outcome that the handler had been given when it opened
    /// this step, or -1 if there was none. Format 2 did not record this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<i64>,
    /// Another step or scope was open when this step was opened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_parallel: bool,
    /// A run has gone on without reaching this step, so later runs do not wait for the step either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_left_out: bool,
    /// The step's result, or `None` for `undefined`. A race's result is the name of the winning branch.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub result: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
    /// The epoch in which `after` was set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placed_in: u32,
    /// The epoch in which the step failed, as long as the handler has not continued past the failure. In any later
    /// epoch the step runs again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncaught_in: Option<u32>,
    /// The epoch in which this failure was presumed to stand, because a later step began. Within that epoch the
    /// presumption can still be reversed. See `failures.rs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presumed_in: Option<u32>,
    /// The entry number of the message that a `waitFor` took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Call>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_undo: bool,
    /// For an undo, the index of the step that it undoes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u32>,
    /// How far the job's output had got when the step was opened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Mark,
    /// The first chunk entry that the step's last try wrote, if the job's row had no room to track the step's output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrote_from: Option<i64>,
}

/// What a call's record stores about the call's child. A throttle's record has one too, with no child.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The entry number of the call's first record. The child's outcome carries this number, to identify the call.
    pub number: i64,
    /// The child's queue and id. Format 2 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<(Text, Text)>,
    /// The last epoch in which the child was resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_in: Option<u32>,
}

fn even_if_null<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(source).map(Some)
}

impl StepRecord {
    pub(super) fn label(&self) -> Label {
        Label { name: self.name.clone(), key: self.key.as_ref().map(key_text), nth: self.nth }
    }

    pub(super) fn identity(&self) -> Identity {
        (self.scope.clone(), self.kind, self.label())
    }

    /// The path of the steps and scopes that are directly inside this scope or race.
    pub(super) fn inner_path(&self) -> Vec<Label> {
        [&self.scope[..], &[self.label()]].concat()
    }

    /// The name of the branch that has won this race.
    pub(super) fn winner(&self) -> Option<Text> {
        self.result.as_ref().map(key_text)
    }

    pub(super) fn is_settled(&self) -> bool {
        matches!(self.state, StepState::Completed | StepState::Failed)
    }

    /// Whether the step's outcome is permanent, so that no later run does the step's work again.
    pub(in crate::job) fn is_final(&self) -> bool {
        self.is_settled() && self.uncaught_in.is_none()
    }

    /// Whether the step's failure ended an earlier attempt, so that the attempt of this epoch runs the step again.
    pub(super) fn runs_afresh_in(&self, epoch: u32) -> bool {
        self.uncaught_in.is_some_and(|failed_in| failed_in != epoch)
    }

    /// The step's name for a message to a user, with the scopes around it.
    pub(super) fn title(&self) -> String {
        title(&self.scope, &self.name)
    }
}

pub(super) fn title(scope: &[Label], name: &str) -> String {
    let names = Vec::from_iter(scope.iter().map(|label| &*label.name));
    if names.is_empty() { format!("{name:?}") } else { format!("{name:?} in scope {:?}", names.join("/")) }
}

/// A step record that is to be written, with the other changes that its commit makes.
#[derive(Debug, Default)]
pub struct Recording {
    /// The number that the entry will have. After a lost reply, the number shows whether the entry is already stored.
    pub number: i64,
    pub record: StepRecord,
    /// What a call does to its child in the same transaction.
    pub call: Option<CallStart>,
    /// How the record changes the row's counts of unread messages and of steps to undo.
    pub unread: i32,
    pub undoable: i32,
}

impl Recording {
    pub fn ask(&self) -> Option<&Ask> {
        if let Some(CallStart::Throttle(ask)) = &self.call { Some(ask) } else { None }
    }

    pub fn bytes(&self) -> usize {
        let child = if let Some(CallStart::Add(child)) = &self.call { Some(&child.data) } else { None };
        self.record.result.iter().chain(child).map(|json| json.as_str().len()).sum()
    }
}

impl Job {
    pub(in crate::job) fn record_step(&mut self, recording: &Recording, at: Moment) -> Option<Change> {
        let Recording { number, record, call, unread, undoable } = recording;
        if *number != self.details().entries.of(EntryKind::Step).next {
            return None;
        }
        if matches!(call, Some(CallStart::Add(_) | CallStart::Resume)) {
            self.become_parent(at);
        }
        let details = self.details_mut();
        details.append(EntryKind::Step, Json::of(record));
        details.output.note_record(*number, record);
        let workflow = &mut details.workflow;
        workflow.unread = workflow.unread.saturating_add_signed(*unread);
        workflow.undoable = workflow.undoable.saturating_add_signed(*undoable);
        workflow.has_undone |= record.kind == StepKind::Undo;
        if record.is_final() && record.kind.is_work() {
            details.stalls = 0;
        }
        Some(Change::Quiet)
    }
}
