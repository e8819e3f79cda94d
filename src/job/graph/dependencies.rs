//! A job that was added with `dependsOn`. The job keeps a copy of each dependency's result, so the dependency can be
//! removed or retried without regard to the job.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::job::details::is_default;
use crate::job::waiting::Effect;
use crate::job::{Change, ChildFailure, Entry, EntryKind, Job, JobOptions, Json, Moment, OnFailure, Seq, State, Text};
use crate::{Error, Result};

pub const DEPENDENCIES_PER_ENTRY: u32 = 250;

/// The field names are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dependencies {
    /// A random key by which the dependencies refer to the job.
    pub(super) key: i64,
    pub count: u32,
    /// How many dependencies, from the first on, know of the job or have ended for it.
    linked: u32,
    /// How many dependencies the job cannot start without. Those in `failed` are among them.
    pub(in crate::job) pending: u32,
    /// How many dependencies have failed, with the effect of failing or removing the job.
    #[serde(skip_serializing_if = "is_default")]
    failed: u32,
    /// A dependency's failure is why the job has failed, so a retry of that dependency revives the job.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::job) has_failed_job: bool,
    /// When the job's delay was to end, before that failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::job) delayed_until: Option<Ms>,
}

/// One item of a [`EntryKind::Dependencies`] entry: a job's queue, id and seq.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependency(pub Text, pub Text, pub Seq);

/// The body of a [`EntryKind::DependencyResult`] entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DependencyResult(Seq, Json);

#[derive(Clone, Debug)]
pub enum DependencyNews {
    Completed(DependencyResult),
    Failed(ChildFailure),
    /// The dependency, which has this option, has been retried after its failure.
    Retried(Option<OnFailure>),
}

impl Dependency {
    pub fn of(job: &Job) -> Self {
        Self(job.queue.clone(), job.id.clone(), job.seq)
    }

    pub fn is(&self, job: &Job) -> bool {
        (&self.0, &self.1, self.2) == (&job.queue, &job.id, job.seq)
    }

    pub fn in_entry(entry: &Entry) -> Vec<Self> {
        serde_json::from_str(entry.body.as_str()).unwrap_or_default()
    }
}

impl DependencyResult {
    /// If the entry is the result of one of these jobs, a body that stands for no job's result.
    pub(in crate::job) fn erased(entry: &Entry, jobs: &HashSet<Seq>) -> Option<Json> {
        let Self(seq, _) = serde_json::from_str(entry.body.as_str()).ok()?;
        jobs.contains(&seq).then(|| Json::of(&Self(0, Json::null())))
    }
}

impl DependencyNews {
    pub(super) fn completion_of(dependency: &Job) -> Self {
        match dependency.failed_for_damaged_result() {
            Some(failed) => Self::Failed(ChildFailure::of(&failed)),
            None => Self::Completed(DependencyResult(dependency.seq, dependency.result.clone().unwrap_or_default())),
        }
    }

    /// What a new dependant can be told at once, because no later news would change it. `None` if the dependency has to
    /// note the dependant instead. A dependency that is not stored has been purged since the dependant was added.
    pub fn at_once(dependency: Option<&Job>) -> Option<Self> {
        match dependency {
            Some(job) if job.state == State::Completed => Some(Self::completion_of(job)),
            Some(job) if job.is_visible() => None,
            Some(job) => Some(Self::Failed(ChildFailure::of(job))),
            None => {
                let reason = "A dependency was removed before this job had been linked to it".into();
                Some(Self::Failed(ChildFailure { reason, on_failure: Some(OnFailure::Fail) }))
            }
        }
    }
}

/// Each dependency's queue, id and result. `entries` are the job's lists of dependencies, and its copies of results.
pub fn results_of(entries: &[Entry]) -> serde_json::Result<Vec<(Text, Text, Option<Json>)>> {
    let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
    let read =
        |entry: &Entry| serde_json::from_str(entry.body.as_str()).map(|DependencyResult(seq, result)| (seq, result));
    let mut results = of_kind(EntryKind::DependencyResult).map(read).collect::<serde_json::Result<HashMap<_, _>>>()?;
    let all = of_kind(EntryKind::Dependencies).flat_map(Dependency::in_entry);
    Ok(all.map(|Dependency(queue, id, seq)| (queue, id, results.remove(&seq))).collect())
}

impl Job {
    /// Whether `dependsOn` may name this job. A job that its own option removed as it ended still counts for as long as
    /// its row lasts, because the caller cannot know whether it has run yet.
    pub fn can_be_depended_on(&self) -> bool {
        self.is_visible() || (!self.is_cancelled() && (self.removal().age().is_some() || self.trims_to().is_some()))
    }

    /// Gives a job that is yet to be inserted its list of dependencies, of which none is linked yet.
    pub fn depend_on(&mut self, all: &[Dependency], at: Moment) {
        self.opts = Arc::new(JobOptions { depends_on: None, ..JobOptions::clone(&self.opts) });
        let (details, count) = (self.details_mut(), all.len() as u32);
        for page in all.chunks(DEPENDENCIES_PER_ENTRY as usize) {
            details.append(EntryKind::Dependencies, Json::of(&page));
        }
        let key = at.ids.random() as i64;
        details.dependencies = Some(Dependencies { key, count, pending: count, ..Dependencies::default() });
    }

    pub fn take_result(&mut self, result: &DependencyResult) {
        self.details_mut().append(EntryKind::DependencyResult, Json::of(result));
        self.change_dependencies(|dependencies| dependencies.pending = dependencies.pending.saturating_sub(1));
    }

    /// Settles the state of a job that is yet to be inserted, of whose dependencies the first `linked` are linked.
    pub fn begin_waiting(&mut self, linked: u32) {
        self.note_linked(linked);
        if self.pending_children() > 0 {
            self.state = State::WaitingChildren;
        }
    }

    fn change_dependencies(&mut self, change: impl FnOnce(&mut Dependencies)) {
        self.details_mut().dependencies.as_mut().map(change);
    }

    pub(in crate::job) fn note_linked(&mut self, count: u32) {
        self.change_dependencies(|dependencies| dependencies.linked += count);
    }

    /// The index of the first dependency that is not linked yet. A job that has ended is linked all the same, since it
    /// may be retried.
    pub fn unlinked_from(&self) -> Option<u32> {
        let dependencies = self.details().dependencies.as_ref().filter(|_| self.is_visible())?;
        Some(dependencies.linked).filter(|linked| *linked < dependencies.count)
    }

    pub(in crate::job) fn hear_of_dependency(&mut self, news: &DependencyNews, at: Moment) -> Change {
        let failure = match news {
            DependencyNews::Completed(result) => {
                self.take_result(result);
                None
            }
            DependencyNews::Failed(failure) => Some((self.count_failure(failure.on_failure, 1), &*failure.reason)),
            DependencyNews::Retried(on_failure) => {
                self.count_failure(*on_failure, -1);
                return Change::Quiet;
            }
        };
        if !self.is_waiting_for_children() {
            return Change::Quiet;
        }
        match failure {
            Some((Effect::Fail | Effect::Defer, reason)) => self.fail_through_dependency(reason, at),
            _ => self.go_on(failure, at),
        }
    }

    pub(in crate::job) fn fail_through_dependency(&mut self, reason: &str, at: Moment) -> Change {
        let delay_until = self.details().delay_until;
        self.change_dependencies(|it| (it.has_failed_job, it.delayed_until) = (true, delay_until));
        self.fail_through_child(reason, at)
    }

    pub fn failed_dependencies(&self) -> u32 {
        self.details().dependencies.as_ref().map_or(0, |dependencies| dependencies.failed)
    }

    fn count_failure(&mut self, on_failure: Option<OnFailure>, change: i32) -> Effect {
        let effect = self.effect_of(on_failure);
        self.change_dependencies(|Dependencies { pending, failed, .. }| match effect {
            Effect::Fail | Effect::Remove | Effect::Defer => *failed = failed.saturating_add_signed(change),
            Effect::Ignore | Effect::Continue => *pending = pending.saturating_add_signed(-change),
            Effect::Wait => {}
        });
        effect
    }

    /// Whether the job failed only because of dependencies that have all been retried since.
    pub fn is_to_be_revived(&self) -> bool {
        let has_cause_gone = self.details().dependencies.as_ref().is_some_and(|it| it.has_failed_job && it.failed == 0);
        has_cause_gone && self.has_failed() && self.is_visible()
    }

    /// Other jobs may depend on the same job, so a retry of this one does not retry it.
    pub fn check_dependencies_for_retry(&self) -> Result<()> {
        match self.failed_dependencies() {
            failed @ 1.. if self.state.is_finished() => Err(Error::Conflict(format!(
                "Cannot retry job {:?}: {failed} of its dependencies have failed. Retry those, or if they have been removed, add the job again",
                self.id
            ))),
            _ => Ok(()),
        }
    }
}
