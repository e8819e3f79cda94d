//! Everything that can happen to one job, divided by who may ask for it: a user, a worker or the engine. Each kind of
//! edit says in which states it is allowed, and what it changes. The `match` in each `change` method has no wildcard
//! arm, so that a new edit cannot be forgotten there.

mod engine;
mod user;
mod worker;

use std::sync::Arc;

pub use self::engine::EngineEdit;
pub use self::user::{MAX_PROGRESS_DETAILS_BYTES, RetryFrom, UserEdit};
pub use self::worker::{Thrown, WorkerEdit};

use super::lineage::next_version;
use super::steps::Recording;
use super::{Change, EventType, Job, Moment, State, Transition};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Edit {
    User(UserEdit),
    Worker(WorkerEdit),
    Engine(EngineEdit),
}

impl From<UserEdit> for Edit {
    fn from(edit: UserEdit) -> Self {
        Self::User(edit)
    }
}

impl From<WorkerEdit> for Edit {
    fn from(edit: WorkerEdit) -> Self {
        Self::Worker(edit)
    }
}

impl From<EngineEdit> for Edit {
    fn from(edit: EngineEdit) -> Self {
        Self::Engine(edit)
    }
}

impl Edit {
    /// Applies the edit to a copy of `before`. Returns `None` if the edit has no effect on this job.
    pub fn apply(&self, before: &Arc<Job>, at: Moment) -> Result<Option<Transition>> {
        self.check()?;
        if !before.is_visible() && !matches!(self, Self::Engine(edit) if edit.applies_to_removed_jobs()) {
            return Err(Error::not_found(&before.queue, &before.id));
        }
        let expected = self.allowed_in();
        if !expected.contains(&before.state) {
            return Err(Error::InvalidState { id: before.id.to_string(), current: before.state, expected });
        }
        let mut job = Job::clone(before);
        if job.details().is_parked {
            job.details_mut().is_parked = false;
        }
        let change = self.change(&mut job, at)?;
        job.version = next_version(before.version, at.now);
        let entries = job.take_unsaved_entries();
        Ok(change.map(|change| Transition { before: Some(before.clone()), job: Arc::new(job), change, entries }))
    }

    /// Refuses arguments that are invalid for any job, so the check does not need the job to be read.
    pub fn check(&self) -> Result<()> {
        if let Self::User(edit) = self { edit.check() } else { Ok(()) }
    }

    pub fn is_note(&self) -> bool {
        matches!(self, Self::User(edit) if edit.is_note())
    }

    /// Whether the edit can be written without reading the job's parent or children, whatever flow the job is in.
    pub fn affects_only_its_job(&self) -> bool {
        self.is_note() || matches!(self, Self::Worker(edit) if edit.affects_only_its_job())
    }

    /// The edit's step record, if that record adds or resumes the child of a `job.call`, or asks a throttle.
    pub fn call(&self) -> Option<&Recording> {
        let Self::Worker(WorkerEdit::Record(recording)) = self else { return None };
        Some(&**recording).filter(|recording| recording.call.is_some())
    }

    pub fn payload_bytes(&self) -> usize {
        match self {
            Self::User(UserEdit::UpdateData(data)) => data.as_str().len(),
            Self::Worker(edit) => edit.payload_bytes(),
            Self::User(_) | Self::Engine(_) => 0,
        }
    }

    fn allowed_in(&self) -> &'static [State] {
        match self {
            Self::User(edit) => edit.allowed_in(),
            Self::Worker(edit) => edit.allowed_in(),
            Self::Engine(edit) => edit.allowed_in(),
        }
    }

    fn ends_the_run(&self) -> bool {
        match self {
            Self::User(edit) => edit.ends_the_run(),
            Self::Worker(edit) => edit.ends_the_run(),
            Self::Engine(edit) => matches!(edit, EngineEdit::Stall { .. }),
        }
    }

    fn change(&self, job: &mut Job, at: Moment) -> Result<Option<Change>> {
        use UserEdit::{Cancel, Obliterate, Remove};
        if job.is_undoing() && matches!(self, Self::User(Cancel)) {
            return Ok(job.cancel_while_undoing(at));
        }
        // A reserved job has not started, so whatever ends it treats it as a job that is still waiting.
        if job.is_reserved() && (self.ends_the_run() || matches!(self, Self::User(Cancel | Remove | Obliterate))) {
            job.hand_back();
            let has_stalled = matches!(self, Self::Engine(EngineEdit::Stall { .. }));
            if has_stalled || matches!(self, Self::Worker(WorkerEdit::HandBack)) {
                job.details_mut().lost_reservation |= has_stalled;
                return Ok(Some(Change::Quiet));
            }
        }
        // Once a cancel is stored, the cancel decides the outcome, however the run ends.
        if job.state == State::Active && job.is_being_cancelled() && self.ends_the_run() {
            return Ok(event(job.cancel(EventType::Archived, at)));
        }
        let change = match self {
            Self::User(edit) => edit.change(job, at)?,
            Self::Worker(edit) => edit.change(job, at),
            Self::Engine(edit) => edit.change(job, at)?,
        };
        Ok(if self.cuts_the_run_short() { job.wait_before_next_run(at).or(change) } else { change })
    }

    fn cuts_the_run_short(&self) -> bool {
        use WorkerEdit::{Fail, Release, TimeOut};
        matches!(self, Self::Worker(Fail(_) | TimeOut | Release) | Self::Engine(EngineEdit::Stall { .. }))
    }
}

/// A change that users hear of as a lifecycle event.
fn event(event_type: EventType) -> Option<Change> {
    Some(Change::Lifecycle(event_type))
}

/// A change that is stored without an event.
fn quietly(job: &mut Job, change: impl FnOnce(&mut Job)) -> Option<Change> {
    change(job);
    Some(Change::Quiet)
}
