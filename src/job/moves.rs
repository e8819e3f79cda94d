//! The state changes of a job, from which the edits are built.

use super::details::{MAX_MESSAGE_BYTES, UNREADABLE};
use super::{
    Attempt, AttemptStatus, Change, EntryKind, EventType, Failure, FailureCode, Job, Json, Moment, Presence, RetryFrom,
    State, Text, Thrown,
};
use crate::clock::Ms;
use crate::input::cut;

/// How long a removed job's tombstone is kept, so that the job's outcome can still be read.
const OUTCOME_LIFETIME: Ms = 30_000;
/// A watched job's tombstone is kept longer, because the observer may be cut off from the store when the job ends.
const WATCHED_OUTCOME_LIFETIME: Ms = 120_000;
pub const LONGEST_OUTCOME_LIFETIME: Ms = WATCHED_OUTCOME_LIFETIME;

pub(super) fn shortened(message: &str) -> Text {
    cut(message, MAX_MESSAGE_BYTES).into()
}

pub(super) const CANCELLED: &str = "Job cancelled";

impl Failure {
    pub(super) fn new(code: FailureCode, reason: &str) -> Self {
        Self { code, reason: shortened(reason), is_unrecoverable: false }
    }
}

impl Job {
    pub(super) fn enter(&mut self, state: State, at: Moment) {
        self.state = state;
        self.position = at.next_position();
        (self.locked_by, self.lock_until) = (None, None);
        if self.details().delay_until.is_some() {
            self.details_mut().delay_until = None;
        }
        if self.details().workflow.suspension.is_some() {
            self.details_mut().workflow.suspension = None;
        }
        if self.details().waits_in_turn {
            self.details_mut().waits_in_turn = false;
        }
        self.stop_awaiting_tick();
    }

    pub(super) fn enqueue(&mut self, at: Moment) -> EventType {
        self.enter(State::Waiting, at);
        EventType::Enqueued
    }

    pub(super) fn delay(&mut self, until: Ms, at: Moment) {
        self.enter(State::Delayed, at);
        self.details_mut().delay_until = Some(until);
    }

    /// Carries the progress that was reported under this claim over to the next claim.
    pub(super) fn keep_progress(&mut self) {
        let next = self.token + 1;
        if self.progress().is_some()
            && let Some(progress) = &mut self.details_mut().progress
        {
            progress.token = next;
        }
    }

    pub(super) fn postpone(&mut self, until: Ms, at: Moment) -> EventType {
        self.end_run(AttemptStatus::Postponed, None, at);
        self.delay(until, at);
        EventType::Scheduled
    }

    pub(super) fn release_in_place(&mut self, at: Moment) -> EventType {
        let position = self.position;
        self.end_run(AttemptStatus::Released, None, at);
        self.enter(State::Waiting, at);
        self.position = position;
        EventType::Released
    }

    pub(super) fn finish(&mut self, state: State, at: Moment) {
        self.enter(state, at);
        self.finished_at = Some(at.now);
        if self.removal().age() == Some(0) {
            self.hide(at);
        }
    }

    pub(super) fn complete(&mut self, result: &Json, at: Moment) -> EventType {
        self.result = Some(result.clone());
        if self.details().failure.is_some() {
            self.details_mut().failure = None;
        }
        // The run that completes a job gets no attempt entry, because the row itself describes that run. So the row
        // keeps the name of the run's worker.
        let worker = self.locked_by.take();
        self.finish(State::Completed, at);
        self.locked_by = worker;
        EventType::Completed
    }

    /// Fails the job at once, even if it has steps to undo.
    pub(super) fn fail_now(&mut self, code: FailureCode, reason: &str, at: Moment) {
        self.details_mut().failure = Some(Failure::new(code, reason));
        if self.is_undoing() {
            self.details_mut().workflow.undoing = None;
        }
        self.finish(State::Failed, at);
    }

    /// Fails the job for good and returns `ending` as the event. A job that has steps to undo goes back to waiting
    /// instead, and fails once the steps have been undone.
    pub(super) fn fail(&mut self, code: FailureCode, reason: &str, ending: EventType, at: Moment) -> EventType {
        if !self.has_steps_to_undo() {
            self.fail_now(code, reason, at);
            return ending;
        }
        self.details_mut().failure = Some(Failure::new(code, reason));
        self.begin_undoing(at)
    }

    pub(super) fn mark_unrecoverable(&mut self) {
        self.details_mut().failure.iter_mut().for_each(|failure| failure.is_unrecoverable = true);
    }

    /// Fails the job after a replay stop. No step is undone, because finding the `undo` functions takes a replay, and
    /// this job's replay cannot be trusted.
    pub(super) fn stop_replay(&mut self, message: &str, at: Moment) -> EventType {
        self.end_run(AttemptStatus::Failed, Some(&Thrown { message: message.into(), ..Thrown::default() }), at);
        self.fail_now(FailureCode::Replay, message, at);
        self.mark_unrecoverable();
        EventType::Archived
    }

    pub(super) fn cancel(&mut self, ending: EventType, at: Moment) -> EventType {
        self.end_run(AttemptStatus::Cancelled, None, at);
        self.details_mut().cancelled_at.get_or_insert(at.now);
        self.fail(FailureCode::Cancelled, CANCELLED, ending, at)
    }

    /// Whether another attempt would follow if the run under way failed.
    pub fn has_attempts_left(&self) -> bool {
        let failures = self.details().attempts_made - self.details().attempts_forgiven;
        failures + 1 < self.opts.attempts.map_or(1, |attempts| attempts.0) && !self.details().discarded
    }

    pub(super) fn fail_attempt(&mut self, code: FailureCode, thrown: &Thrown, at: Moment) -> EventType {
        let is_last = !self.has_attempts_left() || thrown.unrecoverable;
        self.end_run(AttemptStatus::Failed, Some(thrown), at);
        if is_last {
            let event = self.fail(code, &thrown.message, EventType::Archived, at);
            if thrown.unrecoverable {
                self.mark_unrecoverable();
            }
            return event;
        }
        let (failures, has_steps) = (self.details().attempts_made - self.details().attempts_forgiven, self.has_steps());
        let details = self.details_mut();
        (details.retries, details.workflow.is_retrying) = (details.retries + 1, has_steps);
        details.failure = Some(Failure::new(code, &thrown.message));
        let backoff = || self.opts.backoff.as_ref().map_or(0, |backoff| backoff.after(failures, at.ids));
        match thrown.retry_after.unwrap_or_else(backoff) {
            0 => self.enter(State::Waiting, at),
            wait => self.delay(at.now + wait, at),
        }
        EventType::Retried
    }

    pub(super) fn stall(&mut self, allowed: u32, at: Moment) -> EventType {
        self.end_run(AttemptStatus::Stalled, None, at);
        self.details_mut().stalls += 1;
        if self.details().stalls > allowed {
            const REASON: &str = "Job stalled too often";
            // The run is already recorded in the journal. Leaving the active state keeps `end_run` from recording it
            // again.
            self.state = State::Waiting;
            return match self.is_undoing() {
                true => self.give_up_undoing(REASON, at),
                false => self.fail(FailureCode::Stalled, REASON, EventType::Archived, at),
            };
        }
        self.enter(State::Waiting, at);
        EventType::Released
    }

    /// If the job is active, records the end of the current run in the journal.
    pub(super) fn end_run(&mut self, status: AttemptStatus, thrown: Option<&Thrown>, at: Moment) {
        if self.state == State::Active {
            self.record_run(status, thrown, at.now);
            let details = self.details_mut();
            details.attempts_made += u32::from(status == AttemptStatus::Failed);
            // A discard applies only to a failure of this run, so the flag is cleared if the run ends in any other way.
            details.discarded &= status == AttemptStatus::Failed;
        }
    }

    fn record_run(&mut self, status: AttemptStatus, thrown: Option<&Thrown>, ended_at: Ms) {
        let attempt = Attempt {
            token: self.token,
            number: self.details().attempts_made + 1,
            started_at: self.started_at.unwrap_or(ended_at),
            ended_at,
            status,
            error: thrown.map(|thrown| shortened(&thrown.message)),
            stack: thrown.map(|thrown| shortened(thrown.stack.as_deref().unwrap_or(&thrown.message))),
            worker: self.locked_by.as_ref().map(|holder| holder.as_stored().clone()),
        };
        self.details_mut().record(attempt);
    }

    pub(super) fn retry(&mut self, from: &RetryFrom, at: Moment) -> Change {
        match from {
            RetryFrom::Start => self.forget_all(),
            RetryFrom::Failure if self.state == State::Completed => self.forget_all(),
            RetryFrom::Failure | RetryFrom::Step(_) => {}
        }
        let finished_at = self.finished_at.take().unwrap_or(at.now);
        if self.result.take().is_some() {
            self.record_run(AttemptStatus::Completed, None, finished_at);
        }
        let keeps_progress = self.opts.keeps_progress();
        let details = self.details_mut();
        details.unknown.remove(UNREADABLE);
        details.workflow.revivals += u32::from(!details.entries.of(EntryKind::Step).is_empty());
        (details.attempts_forgiven, details.workflow.is_retrying) = (details.attempts_made, false);
        (details.stalls, details.discarded) = (0, false);
        (details.failure, details.cancelled_at, details.was_started_early) = (None, None, false);
        details.progress.take_if(|_| !keeps_progress);
        // Nobody has asked to rerun a job that is revived, so its delay and its expiry hold as they did before.
        let revived = details.dependencies.as_ref().filter(|it| it.has_failed_job).map(|it| it.delayed_until);
        details.expires_at.take_if(|_| revived.is_none());
        // The job gives up its deduplication key, because another job may have taken the key since this job finished.
        // `EngineEdit::ReclaimKey` takes the key back if it is still free.
        (details.key_released, details.is_followed, details.follow_up_key) = (details.dedup_key.is_some(), false, None);
        self.forget_failed_children();
        if self.pending_children() > 0 {
            self.enter(State::WaitingChildren, at);
            self.details_mut().delay_until = revived.flatten();
            return Change::Quiet;
        }
        Change::Lifecycle(self.enqueue(at))
    }

    pub(super) fn has_expired(&self, at: Moment) -> bool {
        self.expires_at().is_some_and(|expires_at| expires_at <= at.now)
    }

    pub(super) fn expire(&mut self, at: Moment) -> EventType {
        self.fail(FailureCode::Expired, "Job expired", EventType::Archived, at)
    }

    pub(super) fn fall_due(&mut self, at: Moment) -> Option<Change> {
        if let Some(damage) = self.damage().cloned() {
            return Some(self.fail_damaged(&damage, at));
        }
        self.due_at().filter(|due_at| *due_at <= at.now)?;
        Some(match self.state {
            State::Completed | State::Failed => self.remove(at),
            _ if self.has_expired(at) => Change::Lifecycle(self.expire(at)),
            _ => Change::Lifecycle(self.enqueue(at)),
        })
    }

    /// Fails a job whose row is damaged. A job that has already finished keeps its outcome, but its row is written
    /// again so that the store stops listing it as due.
    fn fail_damaged(&mut self, damage: &str, at: Moment) -> Change {
        if self.state.is_finished() {
            return Change::Quiet;
        }
        self.fail_now(FailureCode::Error, damage, at);
        Change::Lifecycle(EventType::Archived)
    }

    pub(super) fn remove(&mut self, at: Moment) -> Change {
        if !self.state.is_finished() {
            if self.has_steps_to_undo() {
                self.details_mut().workflow.undoable = 0;
            }
            self.cancel(EventType::Canceled, at);
        }
        if self.is_visible() {
            self.hide(at);
        }
        Change::Removed
    }

    fn hide(&mut self, at: Moment) {
        match self.parent() {
            Some(_) => self.presence = Presence::Kept,
            None => self.make_tombstone(at),
        }
    }

    pub(super) fn make_tombstone(&mut self, at: Moment) {
        self.presence = Presence::Kept;
        if self.is_erased() {
            return;
        }
        if self.news_for_dependants().is_some() {
            return self.details_mut().dependants.keeps_row = true;
        }
        let lifetime = if self.details().watched { WATCHED_OUTCOME_LIFETIME } else { OUTCOME_LIFETIME };
        // Until its key's window ends, the job is what a duplicate add resolves with.
        let window_left = self.opts.key_window().map_or(0, |window| self.created_at + window - at.now);
        self.presence = Presence::Tombstone;
        self.position = at.next_position().later_by(lifetime.max(window_left));
    }
}
