//! The job and its rules. Everything here is a pure function of its arguments and the time.

mod backoff;
pub mod claim;
mod content;
mod create;
mod dedup;
mod dedup_options;
mod details;
mod edit;
pub mod erasure;
mod event;
mod event_details;
pub mod event_log;
mod field_match;
pub mod filter;
mod fingerprint;
pub mod flow;
pub mod graph;
pub mod guests;
mod ids;
pub mod journal;
mod json;
mod lease_token;
pub mod lineage;
mod moves;
mod option_changes;
mod options;
mod outcome;
pub mod output;
pub mod replace;
mod report;
mod reservation;
pub mod restore;
pub mod schedule;
pub mod settings;
mod spelling;
pub mod steps;
mod target;
pub mod throttle;
mod transition;
pub mod view;
mod waiting;

use std::sync::Arc;

pub use self::report::Report;
pub use create::{Fresh, MAX_BYTES_PER_CALL, MAX_JOBS_PER_CALL, NewJob, check_call_size, check_payload};
pub use dedup::key_has_expired;
pub use details::{Details, Failure, FailureCode, Progress, Tick};
pub use edit::{Edit, EngineEdit, MAX_PROGRESS_DETAILS_BYTES, RetryFrom, Thrown, UserEdit, WorkerEdit};
pub use event::{Event, EventContent, PublishedLine};
pub use event_details::Occurrence;
pub use fingerprint::hex;
pub use ids::{IdSource, Moment, Position};
pub use journal::{Attempt, AttemptStatus, Entry, EntryKind, Extent};
pub use json::Json;
pub use lease_token::{LeaseSecret, LeaseToken};
pub use lineage::Identity;
pub use moves::LONGEST_OUTCOME_LIFETIME;
pub use option_changes::OptionChanges;
pub use options::{ChildPolicy, JobAddress, JobOptions, OnFailure, Removal, Repeat};
pub use reservation::Holder;
pub use target::Target;
pub use transition::{Change, EventType, Transition};
pub use waiting::ChildFailure;

use crate::clock::Ms;
pub use crate::state::State;

/// A shared, immutable string behind one pointer, half the size of an `Arc<str>`. The size matters because every
/// [`Job`] holds seven such strings.
pub type Text = arcstr::ArcStr;

/// The number that a store gives a job's row. Unlike a job id, a seq is never reused, unless the store has lost the row
/// in a failover or a restore.
pub type Seq = i64;

/// Whether a job has been removed. A removed job stays as a hidden row for a while, so that a late observer or the
/// job's parent can still learn its outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Visible,
    /// The job is removed, but its row is kept for as long as its parent may ask for its result, or until its
    /// dependants have been told of its end.
    Kept,
    /// The job is removed, and its row is purged once the time in its `position` has come.
    Tombstone,
}

/// One version of a job. A rule never changes a version: it makes a new `Job` instead.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub seq: Seq,
    /// Raised by every change except a lease renewal. A write names the version that it replaces, so that the store can
    /// refuse the write if the job has changed meanwhile. See [`lineage`].
    pub version: i64,
    pub queue: Text,
    pub id: Text,
    pub name: Text,
    pub data: Json,
    pub opts: Arc<JobOptions>,
    pub state: State,
    pub presence: Presence,
    /// The job's place in the order of the jobs that are in the same state.
    pub position: Position,
    /// How many times the job has been claimed. This number is also the fencing token of the latest lease.
    pub token: i64,
    pub locked_by: Option<Holder>,
    pub lock_until: Option<Ms>,
    pub created_at: Ms,
    pub started_at: Option<Ms>,
    pub finished_at: Option<Ms>,
    /// Set exactly when the job is completed.
    pub result: Option<Json>,
    /// A flow parent's child ids, as a JSON array.
    pub children: Option<Json>,
    /// `None` for a plain job to which nothing unusual has happened.
    pub details: Option<Arc<Details>>,
    /// The job was read without `data` and `children`, which can be large, and perhaps without its journal. An outline
    /// is enough for rules, but must not be shown to users.
    pub is_outline: bool,
}

pub fn describe_damage(column: &str, cause: impl std::fmt::Display) -> Text {
    arcstr::format!("A stored row is damaged, in its {column}: {cause}")
}

pub fn urgency(priority: u32, is_lifo: bool) -> i64 {
    i64::from(priority) * 2 + i64::from(!is_lifo)
}

impl Job {
    pub fn details(&self) -> &Details {
        self.details.as_deref().unwrap_or(&details::NONE)
    }

    fn details_mut(&mut self) -> &mut Details {
        Arc::make_mut(self.details.get_or_insert_default())
    }

    /// Whether the job has no details and no group. Such a job has compact forms, such as [`Fresh`] and the short
    /// message to JavaScript, which carry only the fields of its row.
    pub fn is_plain(&self) -> bool {
        self.details.is_none() && self.group().is_none()
    }

    /// Why the store could not read all of the row, if the row is damaged. A damaged job is failed rather than run.
    pub fn damage(&self) -> Option<&Text> {
        self.details().damage.as_ref()
    }

    /// An unreadable result is decoded as null. Whoever waits for the job is given this failed version of the job instead.
    pub fn failed_for_damaged_result(&self) -> Option<Job> {
        let reason = self.damage().filter(|_| self.result.as_ref().is_some_and(|it| it.as_str() == "null"))?.clone();
        let mut job = Job { state: State::Failed, result: None, ..self.clone() };
        job.details_mut().failure = Some(Failure { code: FailureCode::Error, reason, is_unrecoverable: true });
        Some(job)
    }

    pub fn payload_bytes(&self) -> usize {
        self.result.iter().chain([&self.data]).map(|payload| payload.as_str().len()).sum()
    }

    pub fn is_visible(&self) -> bool {
        self.presence == Presence::Visible
    }

    pub fn is_cancelled(&self) -> bool {
        self.details().cancelled_at.is_some()
    }

    /// Whether a handler that is running this job has to stop because of a cancel. The run that undoes a cancelled
    /// job's steps is the exception, and must continue.
    pub fn is_being_cancelled(&self) -> bool {
        self.is_cancelled() && !(self.is_undoing() && self.state == State::Active)
    }

    /// Whether the job has failed for good. A cancelled job is in the failed state too, but does not count here.
    pub fn has_failed(&self) -> bool {
        self.state == State::Failed && !self.is_cancelled()
    }

    /// Whether the job's last attempt failed and the job is delayed until its next attempt.
    pub fn is_backing_off(&self) -> bool {
        let details = self.details();
        self.state == State::Delayed && details.failure.is_some() && details.workflow.suspension.is_none()
    }

    pub fn is_leased_under(&self, token: i64) -> bool {
        self.state == State::Active && self.token == token
    }

    pub fn group(&self) -> Option<&Text> {
        self.opts.group.as_ref().map(|group| &group.id.0)
    }

    /// The deduplication key that this job holds now, and that no other job can therefore take.
    pub fn held_key(&self) -> Option<&Text> {
        let details = self.details();
        // A cancel normally frees the key at once. With `replace` or `debounce` the job keeps the key until it ends,
        // because its handler may still be running and the next job must not start beside it.
        let has_let_go = self.is_cancelled() && !details.is_followed && !self.opts.replaces();
        let holds = !self.state.is_finished() && !has_let_go && !details.key_released;
        details.follow_up_key.as_ref().or(details.dedup_key.as_ref()).filter(|_| holds)
    }

    /// Whether the store might already have a job with the same id or deduplication key.
    pub fn may_be_duplicate(&self) -> bool {
        self.opts.job_id.is_some() || self.opts.deduplication.is_some()
    }

    /// The job's current progress. A report belongs to the claim under which it was made, so each attempt starts from
    /// zero, unless the job has `keepProgress`. A suspension carries the report over to the next claim.
    pub fn progress(&self) -> Option<&Progress> {
        self.details().progress.as_ref().filter(|progress| progress.token >= self.token || self.opts.keeps_progress())
    }

    /// When [`EngineEdit::Due`] next has something to do to this job: wake it, expire it or remove it.
    pub fn due_at(&self) -> Option<Ms> {
        let details = self.details();
        match self.state {
            _ if !self.is_visible() => None,
            State::Active => None,
            State::WaitingChildren | State::Delayed if let Some(suspension) = &details.workflow.suspension => {
                details.delay_until.into_iter().chain(suspension.replay_at).min()
            }
            State::Waiting | State::WaitingChildren => self.expires_at(),
            // A schedule's pending run never falls due by itself. The schedule starts the run, or skips the tick.
            State::Delayed if self.awaits_tick() => None,
            State::Delayed if self.is_follow_up() => self.expires_at(),
            State::Delayed => details.delay_until.into_iter().chain(self.expires_at()).min(),
            State::Completed | State::Failed => Some(self.finished_at? + self.removal().age()?),
        }
    }

    /// Whether a worker's upkeep would move the job back to waiting now, because the job's lease has run out or its
    /// delay has ended.
    pub fn is_overdue(&self, now: Ms) -> bool {
        let has_come = |time: Option<Ms>| time.is_some_and(|time| time <= now);
        match self.state {
            State::Active => has_come(self.lock_until),
            State::Delayed | State::WaitingChildren => has_come(self.due_at()) && !has_come(self.expires_at()),
            _ => false,
        }
    }

    /// A delayed job's rank among the jobs that are due together. The lowest rank is moved to waiting first, which is
    /// the order in which claims would take the jobs.
    pub fn urgency(&self) -> Option<i64> {
        (self.state == State::Delayed).then(|| urgency(self.opts.priority(), self.opts.is_lifo()))
    }

    /// Applies a claim to the row. PostgreSQL has to make the same changes in the SQL statement that picks the rows,
    /// and a test checks that the statement agrees with this function.
    pub fn lease(&mut self, holder: &Holder, now: Ms, duration: Ms) {
        self.version = lineage::next_version(self.version, now);
        self.token += 1;
        self.state = State::Active;
        self.locked_by = Some(holder.clone());
        self.lock_until = Some(now + duration);
        self.started_at = Some(now);
    }

    /// Reconstructs the job as it was while it ran under an earlier `token`, as far as its journal allows.
    pub fn during(&self, token: i64) -> Job {
        let mut job = Job { state: State::Active, token, finished_at: None, result: None, ..self.clone() };
        job.locked_by.take_if(|_| self.is_reserved());
        if let Some(attempt) = self.details().attempts.iter().rfind(|attempt| attempt.token == token) {
            job.started_at = Some(attempt.started_at);
            let details = job.details_mut();
            details.attempts_made = attempt.number - 1;
            details.attempts.keep_while(|attempt| attempt.token < token);
            (details.failure, details.cancelled_at) = (None, None);
        }
        job
    }

    fn expires_at(&self) -> Option<Ms> {
        self.details().expires_at.filter(|_| self.started_at.is_none())
    }

    /// Whether ending this job changes other rows too, and therefore needs a transaction.
    pub fn reaches_others(&self) -> bool {
        let trims = |removal: &Option<Removal>| matches!(removal, Some(Removal::Trim(_)));
        self.flow().is_some()
            || self.has_waiting_dependants()
            || self.opts.on_outcome.is_some()
            || self.details().is_followed
            || trims(&self.opts.remove_on_complete)
            || trims(&self.opts.remove_on_fail)
    }

    /// What this finished job's queue keeps of the jobs in the same state, if the job's removal option says.
    pub fn trims_to(&self) -> Option<settings::Keep> {
        if let Removal::Trim(keep) = self.removal() { Some(keep) } else { None }
    }

    fn own_removal(&self) -> Option<Removal> {
        if self.state == State::Completed { self.opts.remove_on_complete } else { self.opts.remove_on_fail }
    }

    fn removal(&self) -> Removal {
        self.own_removal().unwrap_or(Removal::Never)
    }
}
