//! The edits that only the worker which holds a job's lease, or has suspended its run, may make.

use std::sync::Arc;

use serde::Deserialize;

use super::event;
use crate::clock::Ms;
use crate::job::output::{Chunks, Owner, Withdrawal};
use crate::job::steps::{Recording, Restart, Suspend};
use crate::job::{AttemptStatus, Change, EventType, FailureCode, Job, Json, Moment, State, Text};

#[derive(Clone, Debug)]
pub enum WorkerEdit {
    Complete(Json),
    Fail(Thrown),
    /// Fails a job that was claimed with a [deferred failure](Job::deferred_failure).
    FailAsDeferred,
    TimeOut,
    Release,
    /// The handler of a reserved job was called at this time.
    Start(Ms),
    /// Undoes a claim whose handler was never called.
    HandBack,
    Record(Arc<Recording>),
    Suspend(Arc<Suspend>),
    /// Wakes a suspended job, because its handler has continued on its own after some plain async work.
    WakeForLateWork,
    /// Sets the time at which a suspended job is woken for a replay. With `None`, the job wakes only when a wait ends.
    ReplayAt(Option<Ms>),
    StopReplay(Text),
    Restart(Arc<Restart>),
    /// Every undo has ended. The text describes the undos that failed or were not found.
    Undone(Text),
    /// The holder of a lease by hand has sent the report with this number.
    NoteReport(u32),
    Write(Arc<Chunks>),
    WithdrawRange(Withdrawal),
    /// Withdraws the provisional output that `owner` wrote before the chunk entry `before`. With no owner, withdraws
    /// the provisional output of every owner, except steps that failed in the current epoch.
    Withdraw {
        owner: Option<Owner>,
        before: i64,
    },
}

/// What a handler threw.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thrown {
    pub message: String,
    pub stack: Option<String>,
    /// Another attempt would be of no use.
    pub unrecoverable: bool,
    /// The wait before the next attempt, in place of the job's backoff.
    pub retry_after: Option<Ms>,
}

impl Thrown {
    pub fn unrecoverable(message: String) -> Self {
        Self { message, unrecoverable: true, ..Self::default() }
    }
}

impl WorkerEdit {
    pub(super) fn affects_only_its_job(&self) -> bool {
        use WorkerEdit::*;
        matches!(self, Record(_) | Suspend(_) | Write(_) | Withdraw { .. } | WithdrawRange(_) | Start(_))
    }

    pub(super) fn payload_bytes(&self) -> usize {
        use WorkerEdit::*;
        match self {
            Complete(result) => result.as_str().len(),
            Record(recording) => recording.bytes(),
            Write(chunks) => chunks.body.as_str().len(),
            Fail(_) | FailAsDeferred | TimeOut | Release | Start(_) | HandBack | Suspend(_) | WakeForLateWork
            | ReplayAt(_) => 0,
            StopReplay(_) | Restart(_) | Undone(_) | WithdrawRange(_) | Withdraw { .. } | NoteReport(_) => 0,
        }
    }

    pub(super) fn ends_the_run(&self) -> bool {
        use WorkerEdit::*;
        match self {
            Complete(_) | Fail(_) | FailAsDeferred | TimeOut | Release | HandBack => true,
            Suspend(_) | StopReplay(_) | Restart(_) | Undone(_) => true,
            Start(_) | Record(_) | Write(_) | WithdrawRange(_) | Withdraw { .. } => false,
            WakeForLateWork | ReplayAt(_) | NoteReport(_) => false,
        }
    }

    pub(super) fn allowed_in(&self) -> &'static [State] {
        // These two edits concern a suspended run, which has given up its lease, so the job can be in any state.
        if matches!(self, Self::WakeForLateWork | Self::ReplayAt(_)) { &State::ALL } else { &[State::Active] }
    }

    pub(super) fn change(&self, job: &mut Job, at: Moment) -> Option<Change> {
        let thrown = |message: &str| Thrown { message: message.into(), ..Thrown::default() };
        match self {
            // While a job is undoing, its outcome is decided, and its handler runs only to reveal the undo functions.
            Self::Complete(_) if job.is_undoing() => {
                event(job.fail_search(&thrown("The handler returned before its steps"), at))
            }
            Self::Fail(thrown) if job.is_undoing() => event(job.fail_search(thrown, at)),
            Self::StopReplay(message) if job.is_undoing() => event(job.fail_search(&thrown(message), at)),
            Self::Complete(result) => event(job.complete(result, at)),
            Self::Fail(thrown) => event(job.fail_attempt(FailureCode::Error, thrown, at)),
            Self::FailAsDeferred => Some(job.fail_as_deferred(at)),
            Self::TimeOut => {
                let message = format!("Job timed out after {}ms", job.opts.timeout.map_or(0, |timeout| timeout.0));
                event(job.fail_attempt(FailureCode::Timeout, &thrown(&message), at))
            }
            Self::Release => {
                job.end_run(AttemptStatus::Released, None, at);
                job.enter(State::Waiting, at);
                event(EventType::Released)
            }
            Self::Start(started_at) => job.start(*started_at),
            Self::HandBack => {
                job.hand_back();
                event(EventType::Released)
            }
            Self::Record(recording) => job.record_step(recording, at),
            Self::Suspend(suspend) => event(job.suspend(suspend, at)),
            Self::WakeForLateWork => job.wake_for_late_work(at),
            Self::ReplayAt(time) => job.set_replay_time(*time),
            Self::StopReplay(message) => event(job.stop_replay(message, at)),
            Self::Restart(restart) => event(job.restart(restart, at)),
            Self::Undone(failures) => event(job.finish_undoing(failures, at)),
            Self::NoteReport(sequence) => {
                job.details_mut().last_report = Some((job.token, *sequence));
                Some(Change::Quiet)
            }
            Self::Write(chunks) => job.write(chunks),
            Self::WithdrawRange(withdrawal) => Some(job.withdraw_range(withdrawal)),
            Self::Withdraw { owner, before } => job.withdraw(*owner, *before),
        }
    }
}
