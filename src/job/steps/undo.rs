//! Undoes the completed steps of a job that has been cancelled or has failed for good. The job stays unfinished and
//! runs once more. That run first *searches*: it replays the handler only to find each step's `undo` function. It then
//! calls those functions, newest step first.

use std::collections::{BTreeMap, HashMap};

use super::opening::StepOptions;
use super::protocol::Handle;
use super::replay::{Mode, Step};
use super::{Answer, Replay, StepKind, StepRecord, StepState};
use crate::clock::{Ms, doubling};
use crate::input::{Whole, cut};
use crate::job::backoff::Backoff;
use crate::job::moves::{CANCELLED, shortened};
use crate::job::{
    AttemptStatus, Change, EventType, Failure, FailureCode, Job, Json, Moment, State, Thrown, WorkerEdit,
};

const DEFAULT_ATTEMPTS: u32 = 10;
const FIRST_BACKOFF: Ms = 1_000;
/// A replay can fail for a temporary reason, such as a failed read between two steps, so the search is tried up to this
/// many times.
const MOST_SEARCHES: u32 = DEFAULT_ATTEMPTS;
/// If the handler opens no step for this long, the search assumes that it is waiting for a step which was never
/// recorded.
pub(super) const SEARCH_PATIENCE: Ms = 30_000;
const MOST_ERROR_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct Undoing {
    is_last_search: bool,
    /// The handler has ended, or has made no progress for a long time.
    pub is_search_over: bool,
    /// By index, the titles of the steps whose `undo` the search has not found yet.
    missing: BTreeMap<u32, String>,
    /// The steps to undo, in the order in which they completed.
    found: BTreeMap<i64, (Handle, StepRecord, StepOptions)>,
    /// The undos of earlier runs, by the index of their step.
    recorded: HashMap<u32, StepRecord>,
    has_begun: bool,
    /// The undo under way, and the result of its step.
    current: Option<(Handle, Option<Json>)>,
    failures: Vec<String>,
}

impl Undoing {
    pub fn new(failed_searches: u32) -> Self {
        Self { is_last_search: failed_searches + 1 >= MOST_SEARCHES, ..Self::default() }
    }

    pub fn adopt(&mut self, records: &mut BTreeMap<u32, StepRecord>) {
        for (_, undo) in records.extract_if(.., |_, record| record.kind == StepKind::Undo) {
            self.note_if_failed(&undo);
            self.recorded.extend(undo.undoes.map(|index| (index, undo)));
        }
        let to_undo = records.values().filter(|record| record.has_undo && !self.is_done(record));
        self.missing = to_undo.map(|record| (record.index, record.title())).collect();
    }

    pub fn misses_any(&self) -> bool {
        !self.missing.is_empty()
    }

    fn is_done(&self, step: &StepRecord) -> bool {
        self.recorded.get(&step.index).is_some_and(StepRecord::is_settled)
    }

    pub fn note_reached(&mut self, handle: Handle, Step { record, options, .. }: &Step) {
        if options.has_undo && record.state == StepState::Completed && !self.is_done(record) {
            self.missing.remove(&record.index);
            self.found.insert(record.since, (handle, record.clone(), options.clone()));
        }
    }

    pub fn result_to_undo(&self) -> Vec<Json> {
        Vec::from_iter(self.current.as_ref().and_then(|(_, result)| result.clone()))
    }

    fn note_if_failed(&mut self, undo: &StepRecord) {
        if let Some(error) = undo.error.as_ref().filter(|_| undo.state == StepState::Failed) {
            self.failures.push(format!(
                "The undo of step {} failed: {}",
                undo.title(),
                cut(&error.message, MOST_ERROR_BYTES)
            ));
        }
    }

    fn describe_missing(&self) -> impl Iterator<Item = String> {
        self.missing
            .values()
            .map(|title| format!("The undo of step {title} was not found when the handler was replayed"))
    }
}

impl Replay {
    pub(super) fn go_on_undoing(&mut self, at: Moment) {
        if self.search(at.now) {
            return;
        }
        let Mode::Undo(undoing) = &mut self.mode else { return };
        if let Some((handle, _)) = undoing.current {
            let Some((since, _)) = self.order.next() else { return self.rest(false, at) };
            if !self.order.is_committed(since) {
                return;
            }
            self.order.withdraw(since);
            self.steps.remove(&handle).inspect(|undo| undoing.note_if_failed(&undo.record));
            undoing.current = None;
        }
        match undoing.found.pop_last() {
            Some(_) if self.is_closing => self.finish_with(Some(WorkerEdit::Release.into()), Answer::Over(())),
            Some((_, (handle, step, options))) => self.begin_undo(handle, step, options, at),
            None => {
                let failures = Vec::from_iter(undoing.failures.iter().cloned().chain(undoing.describe_missing()));
                self.finish_with(Some(WorkerEdit::Undone(failures.join("\n").into()).into()), Answer::Over(()));
            }
        }
    }

    /// Continues the search for the `undo` functions. Returns false once the undos may begin, and true if the search is
    /// still going on or has ended the run.
    fn search(&mut self, now: Ms) -> bool {
        let Mode::Undo(undoing) = &self.mode else { return true };
        if undoing.has_begun {
            return false;
        }
        let (is_over, has_all) = (undoing.is_search_over, undoing.missing.is_empty());
        // The replay continues even after every `undo` is found, because an `undo` may use variables that later
        // outcomes set. It stops before the failure that ended the job, so that the failure is not thrown again.
        let next = self.order.next().and_then(|(_, handle)| self.steps.get(&handle));
        let wants_more = !has_all || next.is_some_and(|step| step.record.is_final());
        let is_last_search = undoing.is_last_search;
        if !is_over && wants_more && self.look_further(is_last_search, now) {
            return true;
        }
        let Mode::Undo(undoing) = &self.mode else { return true };
        if !has_all && !is_last_search {
            let message = undoing.describe_missing().next().unwrap_or_default();
            self.finish_with(Some(WorkerEdit::Fail(Thrown { message, ..Thrown::default() }).into()), Answer::Over(()));
            return true;
        }
        self.order.clear();
        if let Mode::Undo(undoing) = &mut self.mode {
            undoing.has_begun = true;
        }
        false
    }

    /// Moves the replay on, or waits for the handler. Returns false if the handler will get no further.
    fn look_further(&mut self, is_last_search: bool, now: Ms) -> bool {
        if self.replay_next(now) {
            return true;
        }
        // A deploy has added a step, which is resolved with `undefined` so that the search gets past it. The handler
        // cannot run to its end that way, because the recorded wait that the job was in still blocks it.
        if !self.to_begin.is_empty() && self.recorded.unreached.values().any(|it| it.state == StepState::Waiting) {
            self.pass_added_steps();
            return self.replay_next(now);
        }
        // If the steps ran one at a time and one of them is pending, no other branch can get further. Plain async work
        // could still hide a branch, so the last search waits briefly all the same.
        let is_stuck = !self.recorded.is_parallel && self.has_open_work();
        if is_stuck && !is_last_search {
            return false;
        }
        self.wait_for_handler(if is_stuck { self.limits.patience } else { SEARCH_PATIENCE });
        true
    }

    /// Begins a step's undo. The undo reuses the step's handle, because the runner finds the function by that handle.
    fn begin_undo(&mut self, handle: Handle, step: StepRecord, given: StepOptions, at: Moment) {
        let Mode::Undo(undoing) = &mut self.mode else { return };
        undoing.current = Some((handle, step.result.clone()));
        let record = undoing.recorded.remove(&step.index).unwrap_or_else(|| StepRecord {
            index: self.take_index(),
            kind: StepKind::Undo,
            attempts: 1,
            started_at: at.now,
            after: Some(self.order.handed),
            undoes: Some(step.index),
            output: self.writer.mark(),
            scope: step.scope,
            name: step.name,
            key: step.key,
            nth: step.nth,
            ..StepRecord::default()
        });
        let options = StepOptions {
            attempts: given.undo_attempts.or(Some(Whole(DEFAULT_ATTEMPTS))),
            backoff: given.backoff.or(Some(Backoff::exponential(FIRST_BACKOFF))),
            timeout: given.timeout,
            ..StepOptions::default()
        };
        let is_backing_off = record.state == StepState::Waiting;
        self.steps.insert(handle, Step { record, options, ..Step::default() });
        if is_backing_off {
            self.start_waiting(handle, at.now);
            self.rest(false, at);
        } else {
            self.start_try(handle, at);
        }
    }
}

impl Job {
    pub fn is_undoing(&self) -> bool {
        self.details().workflow.undoing.is_some()
    }

    pub(in crate::job) fn has_steps_to_undo(&self) -> bool {
        self.details().workflow.undoable > 0 && !self.is_erased()
    }

    /// Sends the job back to waiting, for the run that undoes its steps. The job's failure is already stored, and
    /// becomes its outcome once the steps are undone.
    pub(in crate::job) fn begin_undoing(&mut self, at: Moment) -> EventType {
        let was_active = self.state == State::Active;
        let details = self.details_mut();
        (details.workflow.undoing, details.stalls) = (Some(0), 0);
        self.enter(State::Waiting, at);
        if was_active { EventType::Released } else { EventType::Enqueued }
    }

    /// Cancels a job that is already being undone. The undoing continues, and only the job's final outcome changes.
    pub(in crate::job) fn cancel_while_undoing(&mut self, at: Moment) -> Option<Change> {
        (!self.is_cancelled()).then(|| {
            let failure = Failure::new(FailureCode::Cancelled, CANCELLED);
            let details = self.details_mut();
            (details.cancelled_at, details.failure) = (Some(at.now), Some(failure));
            Change::Quiet
        })
    }

    /// Whether the job is being undone, or will be once its cancelled run ends. Such a job cannot be retried until the
    /// undoing is over.
    pub fn is_bound_for_undoing(&self) -> bool {
        self.is_undoing() || (self.is_cancelled() && self.has_steps_to_undo() && !self.state.is_finished())
    }

    /// Handles a run that ended before it had found every `undo`. The search is tried again after a backoff, up to
    /// [`MOST_SEARCHES`] times in all.
    pub(in crate::job) fn fail_search(&mut self, thrown: &Thrown, at: Moment) -> EventType {
        let failed = self.details().workflow.undoing.unwrap_or(0) + 1;
        if failed >= MOST_SEARCHES {
            return self.give_up_undoing(&thrown.message, at);
        }
        self.end_run(AttemptStatus::Released, Some(thrown), at);
        self.details_mut().workflow.undoing = Some(failed);
        self.delay(at.now + doubling(FIRST_BACKOFF, Ms::MAX, failed), at);
        EventType::Scheduled
    }

    pub(in crate::job) fn give_up_undoing(&mut self, cause: &str, at: Moment) -> EventType {
        let count = self.details().workflow.undoable;
        self.finish_undoing(&format!("{count} of its steps could not be undone: {cause}"), at)
    }

    /// Fails the job now that its undoing is over. `failures` describes the undos that did not succeed, and is appended
    /// to the failure's reason.
    pub(in crate::job) fn finish_undoing(&mut self, failures: &str, at: Moment) -> EventType {
        self.end_run(if self.is_cancelled() { AttemptStatus::Cancelled } else { AttemptStatus::Released }, None, at);
        let details = self.details_mut();
        details.workflow.undoing = None;
        if let Some(failure) = details.failure.as_mut().filter(|_| !failures.is_empty()) {
            // The original reason is cut first, so that a long error does not push the failed undos past the size
            // limit.
            failure.reason = shortened(&format!("{}\n{failures}", cut(&failure.reason, 16 << 10)));
        }
        self.finish(State::Failed, at);
        EventType::Archived
    }
}
