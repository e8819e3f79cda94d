//! Jobs that have had a life in another system. Such a job is first inserted *in transit*, a state in which nothing
//! runs it, and then given its past by an edit. A store can insert only new jobs, so one step would not do.

use super::moves::shortened;
use super::{
    Attempt, AttemptStatus, Change, EventType, Failure, FailureCode, Job, Json, Moment, Position, Progress, State, Text,
};
use crate::clock::Ms;

#[derive(Clone, Debug)]
pub enum Outcome {
    Waiting,
    Delayed(Ms),
    WaitingChildren,
    Completed(Json),
    Failed,
}

#[derive(Clone, Debug)]
pub struct Past {
    pub outcome: Outcome,
    pub created_at: Ms,
    pub started_at: Option<Ms>,
    pub finished_at: Option<Ms>,
    pub failed_attempts: u32,
    /// Of the last failed attempts, oldest first.
    pub stacks: Vec<Text>,
    pub error: Option<Text>,
    pub logs: Vec<Text>,
    /// A percentage, and any details.
    pub progress: Option<(f64, Option<Json>)>,
    pub holds_key: bool,
    /// The job is a removed child, of which only the outcome is left.
    pub is_removed: bool,
}

impl Job {
    pub fn into_transit(mut self, past: &Past) -> Self {
        (self.state, self.created_at) = (State::WaitingChildren, past.created_at);
        let details = self.details_mut();
        (details.is_in_transit, details.delay_until, details.key_released) = (true, None, details.dedup_key.is_some());
        self
    }

    pub fn is_in_transit(&self) -> bool {
        self.details().is_in_transit && self.state == State::WaitingChildren
    }

    pub(super) fn restore(&mut self, past: &Past, at: Moment) -> Change {
        self.restore_journal(past);
        self.details_mut().is_in_transit = false;
        let event = match &past.outcome {
            Outcome::WaitingChildren if self.pending_children() > 0 => return Change::Quiet,
            Outcome::Waiting | Outcome::WaitingChildren => self.enqueue(at),
            Outcome::Delayed(until) => {
                self.delay(*until, at);
                EventType::Scheduled
            }
            Outcome::Completed(_) | Outcome::Failed => return self.restore_ending(past, at),
        };
        // Jobs with `lifo` are taken newest first, whatever the order in which they are restored.
        if self.opts.is_lifo() {
            self.position = Position::first_of(past.created_at);
        }
        Change::Lifecycle(event)
    }

    /// There is no event, because the job has ended long ago.
    fn restore_ending(&mut self, past: &Past, at: Moment) -> Change {
        self.result = if let Outcome::Completed(result) = &past.outcome { Some(result.clone()) } else { None };
        self.enter(if self.result.is_some() { State::Completed } else { State::Failed }, at);
        let finished_at = past.finished_at.unwrap_or(at.now);
        (self.finished_at, self.position) = (Some(finished_at), Position::first_of(finished_at));
        let is_completed = self.result.is_some();
        self.details_mut().failure.take_if(|_| is_completed);
        if past.is_removed { self.remove(at) } else { Change::Quiet }
    }

    fn restore_journal(&mut self, past: &Past) {
        self.started_at = past.started_at;
        let (token, version) = (self.token, self.version);
        let started_at = past.started_at.unwrap_or(past.created_at);
        let details = self.details_mut();
        details.attempts_made = past.failed_attempts;
        let first_number = (past.failed_attempts + 1).saturating_sub(past.stacks.len() as u32);
        for (number, stack) in (first_number.max(1)..).zip(&past.stacks) {
            let error = past.error.as_deref().filter(|_| number >= past.failed_attempts).or(stack.lines().next());
            let (error, stack, ended_at) =
                (error.map(shortened), Some(shortened(stack)), past.finished_at.unwrap_or(started_at));
            details.record(Attempt {
                token: -1,
                number,
                started_at,
                ended_at,
                status: AttemptStatus::Failed,
                error,
                stack,
                worker: None,
            });
        }
        past.logs.iter().for_each(|line| details.log(0, line));
        let reason = past.error.as_deref().or(matches!(past.outcome, Outcome::Failed).then_some("Job failed"));
        details.failure = reason.map(|reason| Failure::new(FailureCode::Error, reason));
        details.progress = past.progress.as_ref().map(|(percent, given)| Progress {
            percent: *percent,
            message: None,
            details: given.as_ref().map(Json::text).cloned(),
            token,
            version,
        });
    }
}
