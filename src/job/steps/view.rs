//! A job's steps as users see them.

use std::collections::HashMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::inbox::Inbox;
use super::record::{Label, key_text};
use super::recorded::Records;
use super::{StepKind, StepRecord, StepState};
use crate::input::Instant;
use crate::job::{Entry, Job, Json, State, Text};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepData {
    /// The step's number among the job's steps and scopes, in the order in which they began.
    index: u32,
    name: String,
    kind: StepKind,
    /// The names of the scopes around the step, outermost first.
    scope: Vec<String>,
    /// The same scopes, each with what tells it from others of its name.
    scopes: Vec<ScopeData>,
    #[schema(value_type = Value)]
    key: Option<Json>,
    state: StepState,
    attempts: u32,
    #[schema(value_type = String, format = DateTime)]
    started_at: Instant,
    #[schema(value_type = Option<String>, format = DateTime)]
    ended_at: Option<Instant>,
    #[schema(value_type = Value)]
    result: Option<Json>,
    error: Option<StepErrorData>,
    /// For a `call` step, the child job that the step added.
    child: Option<CalledChild>,
    /// Whether the step is a `waitFor` that reached its timeout without a message.
    timed_out: bool,
    has_undo: bool,
    /// For an undo, the `index` of the step that it undoes.
    undoes: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ScopeData {
    name: String,
    key: Option<String>,
    /// How many scopes of this name and key came before it in the same place.
    nth: u32,
}

/// The error that a step threw. Only its name, message and code are included, because its other fields may hold
/// secrets, such as the credentials of a request.
#[derive(Serialize, ToSchema)]
struct StepErrorData {
    name: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    code: Option<Json>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CalledChild {
    queue_name: String,
    id: String,
}

impl StepData {
    pub fn called_queue(&self) -> Option<&str> {
        self.child.as_ref().map(|child| child.queue_name.as_str())
    }

    pub fn hide_content(&mut self) {
        // The code of a step that was stopped is Conveyor's own, and tells that step from one that failed.
        let is_own = |code: &Json| code.as_str() == r#""cancelled""#;
        let hidden = |error: StepErrorData| StepErrorData {
            name: "Error".into(),
            message: crate::job::view::HIDDEN_ERROR.into(),
            code: error.code.filter(is_own),
        };
        (self.result, self.error) = (None, self.error.take().map(hidden));
    }
}

pub fn view(job: &Job, entries: &[Entry]) -> serde_json::Result<Vec<StepData>> {
    let (records, mut inbox) = (Records::read(entries)?.by_index, Inbox::default());
    inbox.read(entries)?;
    let races = records.values().filter(|record| record.kind == StepKind::Race);
    let winners: HashMap<Vec<Label>, Text> = races
        .filter_map(|race| Some(([&race.scope[..], &[race.label()]].concat(), key_text(race.result.as_ref()?))))
        .collect();
    let has_lost = |StepRecord { scope, .. }: &StepRecord| {
        (1..scope.len()).any(|depth| winners.get(&scope[..depth]).is_some_and(|winner| *winner != scope[depth].name))
    };
    let show = |record: StepRecord| StepData {
        // No record is written when a step is cut off by the end of its run or by a lost race, so the state that users
        // see is worked out here.
        state: match (record.state, job.state) {
            (StepState::Running | StepState::Waiting, _) if has_lost(&record) => StepState::Cancelled,
            _ if inbox.child_failed_before(&record, job.epoch()) => StepState::Failed,
            (StepState::Running, State::Completed | State::Failed) => StepState::Failed,
            (StepState::Running, state) if state != State::Active => StepState::Waiting,
            (state, _) => state,
        },
        timed_out: record.kind == StepKind::WaitFor && record.is_settled() && record.message.is_none(),
        index: record.index,
        has_undo: record.has_undo,
        undoes: record.undoes,
        scopes: (record.scope.iter())
            .map(|Label { name, key, nth }| ScopeData {
                name: name.to_string(),
                key: key.as_deref().map(Into::into),
                nth: *nth,
            })
            .collect(),
        name: record.name.to_string(),
        kind: record.kind,
        scope: record.scope.iter().map(|label| label.name.to_string()).collect(),
        key: record.key,
        attempts: record.attempts,
        started_at: Instant(record.started_at),
        ended_at: record.ended_at.map(Instant),
        result: record.result,
        error: record.error.map(|error| StepErrorData { name: error.name, message: error.message, code: error.code }),
        child: (record.call.and_then(|call| call.child))
            .map(|(queue, id)| CalledChild { queue_name: queue.to_string(), id: id.to_string() }),
    };
    Ok(records.into_values().filter(|record| record.kind != StepKind::Scope).map(show).collect())
}

/// Refuses a message that was meant for one `waitFor`, if that wait has ended or already has its message. The message
/// would otherwise answer the job's next wait of the same name, which its sender has never seen.
pub fn expect_open_wait(job: &Job, entries: &[Entry], index: u32, name: &Text) -> crate::Result<()> {
    let damaged = |error| damaged_steps(job, &error);
    let mut inbox = Inbox::default();
    inbox.taken = Records::read(entries).map_err(damaged)?.taken;
    inbox.read(entries).map_err(damaged)?;
    let is_open = |step: &&StepData| step.kind == StepKind::WaitFor && step.state == StepState::Waiting;
    let steps = view(job, entries).map_err(damaged)?;
    // Parallel waits for one name take the unread messages newest wait first.
    let place =
        steps.iter().rev().filter(is_open).filter(|step| step.name == **name).position(|step| step.index == index);
    match place.filter(|place| *place == inbox.count_unread_called(name)) {
        Some(_) => Ok(()),
        None => Err(crate::Error::Moved(format!(
            "Job {:?} no longer waits for {name:?} at that step: the wait has been answered or has ended, or a later wait is first in line",
            job.id
        ))),
    }
}

pub fn damaged_steps(job: &Job, error: &serde_json::Error) -> crate::Error {
    crate::Error::Store(format!("A stored step of job {:?} is damaged: {error}", job.id))
}
