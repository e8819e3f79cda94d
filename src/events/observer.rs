//! An observer follows one job. It is shown versions of the job, both from this node's transitions and from reads, and
//! derives its updates from the difference to the last version that it saw. So versions may arrive twice, late or not
//! at all, and the observer still reports exactly one outcome, as its last update.

use std::sync::Arc;

use serde::Serialize;

use crate::job::{Job, State, Target};

const MOST_ATTEMPTS_RETOLD: i64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Update {
    Active,
    Progress,
    Waiting,
    Completed,
    Failed,
    Cancelled,
    NotFound,
    /// There is a newer version of the job. Output readers get this update in place of the updates about state and
    /// progress, and other observers never get it.
    Output,
}

impl Update {
    pub fn outcome_of(job: &Job) -> Option<Self> {
        match job.state {
            State::Completed => Some(Self::Completed),
            State::Failed if job.is_cancelled() => Some(Self::Cancelled),
            State::Failed => Some(Self::Failed),
            _ => None,
        }
    }
}

/// Receives an observer's updates. It is called under a lock, to keep updates in order, so it must only forward them
/// and must not block.
pub type Sink = Box<dyn FnMut(Update, Option<&Arc<Job>>) + Send>;

pub struct Observer {
    pub target: Target,
    pub seen: Option<Arc<Job>>,
    /// How many readings had begun when the observer was shown `seen`.
    pub seen_after: u64,
    pub is_missing: bool,
    /// The observer serves an output reader, so it needs neither the job's data nor its journal.
    pub reads_output: bool,
    sink: Sink,
}

impl Observer {
    pub fn new(target: Target, sink: Sink, reads_output: bool) -> Self {
        Self { target, reads_output, seen: None, seen_after: 0, is_missing: false, sink }
    }

    /// Reports that the job was not found. From now on the observer waits for any job with its id. Returns whether the
    /// observer had been pinned to one job's seq.
    pub fn show_absence(&mut self) -> bool {
        self.seen = None;
        if !std::mem::replace(&mut self.is_missing, true) {
            (self.sink)(Update::NotFound, None);
        }
        self.target.seq.take().is_some()
    }

    /// Shows the observer a version of its job, and returns whether the job has ended. `readings` is how many readings
    /// have begun. `from` is the number of the reading that found this version, or `None` if the version comes from a
    /// local transition.
    pub fn show(&mut self, job: &Arc<Job>, readings: u64, from: Option<u64>) -> bool {
        let is_other = job.queue != self.target.queue || self.target.seq.is_some_and(|seq| seq != job.seq);
        // An older version is normally just late, and is ignored. But if its reading began after `seen` was shown, the
        // store must have lost writes and gone back to that version, so the version is accepted.
        let may_be_late = from.is_none_or(|reading| reading <= self.seen_after);
        let is_old = |seen: &Arc<Job>| seen.version == job.version || (seen.version > job.version && may_be_late);
        if is_other || self.seen.as_ref().is_some_and(is_old) {
            return false;
        }
        (self.target.seq, self.is_missing, self.seen_after) = (Some(job.seq), false, readings);
        let seen = self.seen.replace(job.clone());
        if self.reads_output {
            (self.sink)(Update::Output, Some(job));
            return job.state.is_finished();
        }
        let mut tell = |update, job: &Arc<Job>| (self.sink)(update, Some(job));
        let is_active = job.is_running();

        // Attempts that began and ended between two reads are reconstructed from the job's journal.
        let mut is_running = seen.as_ref().is_some_and(|seen| seen.is_running());
        let unseen = seen.as_ref().map_or(is_active.into(), |seen| job.runs() - seen.runs()).min(MOST_ATTEMPTS_RETOLD);
        let last = job.token - i64::from(job.is_reserved());
        for token in last + 1 - unseen..=last {
            let attempt = if is_active && token == job.token { job.clone() } else { Arc::new(job.during(token)) };
            if std::mem::replace(&mut is_running, true) {
                tell(Update::Waiting, &Arc::new(Job { state: State::Waiting, ..Job::clone(&attempt) }));
            }
            tell(Update::Active, &attempt);
        }

        let report = |job: &Job| job.details().progress.as_ref().map(|progress| progress.version);
        let is_new = job.progress().is_some() && seen.as_ref().map_or(is_active, |seen| report(seen) != report(job));
        if is_new {
            tell(Update::Progress, job);
        }
        let failed = job.failed_for_damaged_result().map(Arc::new);
        let job = failed.as_ref().unwrap_or(job);
        let outcome = Update::outcome_of(job);
        outcome.or((is_running && !is_active).then_some(Update::Waiting)).inspect(|update| tell(*update, job));
        outcome.is_some()
    }
}
