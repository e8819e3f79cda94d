//! The rules of `store.erase`. A job is first marked. From then on it has no undo and no outcome job, and its row is
//! kept, so that an erasure which is cut off can be finished by the next. The row is deleted last, after the copies that
//! other jobs and the event log have of its content.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::filter::{Filter, Status};
use super::graph::DependencyResult;
use super::waiting::Effect;
use super::{
    Attempt, AttemptStatus, Change, Entry, EntryKind, EventContent, EventType, FailureCode, Job, Json, Moment,
    Position, Presence, Seq, Text, steps,
};
use crate::input::cut;

pub const ERASED_ERROR: &str = "The error has been erased";
/// A copy of an error may have been shortened, so only this much of the error's start is looked for.
const COMPARED_BYTES: usize = 200;
/// How far a chain of `onOutcome` jobs is followed into its data.
const MOST_NESTED_REPORTS: usize = 16;

/// What one job may have of the content of erased jobs.
#[derive(Clone, Debug, Default)]
pub struct Copies {
    /// The starts of the erased jobs' errors.
    pub errors: BTreeSet<Text>,
    /// The job's calls that an erased job has answered with a result.
    pub(super) calls: HashSet<i64>,
    /// The erased jobs whose results the job has as a dependant.
    pub(super) dependencies: HashSet<Seq>,
    /// The job has been promised the result of an erased child or dependency.
    is_result_needed: bool,
}

impl Copies {
    /// Notes the result of `erased`, for which `holder` has waited as a parent, as a dependant or with the call `call`.
    pub fn add_result(&mut self, erased: &Job, holder: &Job, call: Option<i64>) {
        if erased.result.as_ref().is_none_or(|result| result.as_str() == "null") {
            return;
        }
        if let Some(call) = call {
            self.calls.insert(call);
        } else {
            self.dependencies.insert(erased.seq);
            self.is_result_needed |=
                !matches!(holder.effect_of(erased.opts.on_failure), Effect::Ignore | Effect::Continue);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.errors.is_empty() && self.calls.is_empty() && self.dependencies.is_empty()
    }

    pub(super) fn has_error(&self, text: &str) -> bool {
        self.errors.iter().any(|error| text.contains(&**error))
    }

    fn without_copies(&self, entry: &Entry) -> Option<Json> {
        match entry.kind {
            EntryKind::Attempt => {
                let attempt: Attempt = serde_json::from_str(entry.body.as_str()).ok()?;
                attempt.error.iter().chain(&attempt.stack).any(|text| self.has_error(text)).then(|| {
                    Json::of(&Attempt { error: Some(ERASED_ERROR.into()), stack: Some(ERASED_ERROR.into()), ..attempt })
                })
            }
            EntryKind::DependencyResult => DependencyResult::erased(entry, &self.dependencies),
            _ => steps::without_copies(entry, self),
        }
    }

    /// The data of an `onOutcome` job without the erased errors, or `None` if it has none. A report of a report has the
    /// earlier report as its data.
    pub fn report_without_errors(&self, job: &Job) -> Option<Json> {
        let jobs = std::iter::once(job.clone()).chain(job.reported_jobs());
        let mut rewritten = None;
        for mut report in Vec::from_iter(jobs.filter_map(|job| job.report())).into_iter().rev() {
            let error = report.error.as_mut().filter(|error| self.has_error(error) && *error != ERASED_ERROR);
            if error.map(|error| *error = ERASED_ERROR.into()).is_some() || rewritten.is_some() {
                report.data = rewritten.unwrap_or(report.data);
                rewritten = Some(Json::of(&report));
            }
        }
        rewritten
    }

    /// Works out the edit for a job with these entries. Returns `None` if the job needs none.
    pub fn erasure_in(self, job: &Job, entries: &[Entry]) -> Option<CopyErasure> {
        let rewrite = |entry: &Entry| Some(Entry { body: self.without_copies(entry)?, ..*entry });
        let rewritten = Vec::from_iter(entries.iter().filter_map(rewrite));
        let has_lost_call = !self.calls.is_empty() && rewritten.iter().any(|entry| entry.kind == EntryKind::Message);
        let must_fail = (self.is_result_needed || has_lost_call) && !job.state.is_finished();
        let has_reason = job.reasons().any(|reason| self.has_error(reason));
        let data = self.report_without_errors(job);
        let is_needed = must_fail || has_reason || !rewritten.is_empty() || data.is_some();
        is_needed.then_some(CopyErasure { copies: self, rewritten, data, must_fail })
    }
}

#[derive(Debug)]
pub struct CopyErasure {
    copies: Copies,
    rewritten: Vec<Entry>,
    data: Option<Json>,
    /// The job could only go on with a result that is gone.
    must_fail: bool,
}

impl Filter {
    /// Also matches a job that is being erased, and an `onOutcome` job whose source matches and may be long gone.
    pub fn is_to_be_erased(&self, job: &Job) -> bool {
        job.is_erased()
            || self.matches_even_if_removed(job)
            || (self.is_only_of_content() && job.reported_jobs().any(|source| self.matches_even_if_removed(&source)))
    }

    /// Whether the filter selects jobs by their content, whatever their state, so that it also applies to a published event.
    pub fn is_only_of_content(&self) -> bool {
        self.reads_data() && self.has_every_state()
    }

    /// A schedule has no state and no time of its own, so a filter that asks for either is not about schedules.
    pub fn applies_to_schedules(&self) -> bool {
        self.has_every_state() && self.period == Self::ALWAYS
    }

    fn has_every_state(&self) -> bool {
        self.statuses.len() == Status::all().count()
    }
}

impl Job {
    pub fn is_erased(&self) -> bool {
        self.details().erased_at.is_some()
    }

    /// The job that this one reports, the job that that one reports, and so on.
    pub fn reported_jobs(&self) -> impl Iterator<Item = Job> {
        std::iter::successors(self.reported_job(), Job::reported_job).take(MOST_NESTED_REPORTS)
    }

    /// Whether this `onOutcome` job, whose data has the source's id, reports that very job. A report that format 2 has
    /// stored lacks the seq.
    pub fn is_report_of(&self, source: Seq) -> bool {
        self.details().report_of.map_or(self.seq > source, |seq| seq == source)
    }

    pub fn has_had_an_error(&self) -> bool {
        self.details().attempts_made > 0 || self.reasons().next().is_some()
    }

    fn reasons(&self) -> impl Iterator<Item = &Text> {
        let failure = self.details().failure.as_ref().filter(|failure| failure.code != FailureCode::Cancelled);
        let early = self.flow().and_then(|links| links.early_failures.as_ref());
        failure.map(|failure| &failure.reason).into_iter().chain(early.map(|early| &early.reason))
    }

    /// The starts of all the errors that this job may have passed on. Its journal must be attached.
    pub fn errors_to_erase(&self) -> BTreeSet<Text> {
        let earlier = self.details().attempts.iter().filter_map(|attempt| attempt.error.as_ref());
        let all = self.reasons().chain(earlier).filter(|error| !error.is_empty() && *error != ERASED_ERROR);
        all.map(|error| cut(error, COMPARED_BYTES).into()).collect()
    }

    pub(super) fn mark_erased(&mut self, at: Moment) {
        self.details_mut().erased_at.get_or_insert(at.now);
        if self.presence == Presence::Tombstone {
            self.presence = Presence::Kept;
        }
    }

    /// Makes the row a tombstone that is older than any other, so that the next purge deletes it.
    pub(super) fn expire_erased(&mut self) {
        (self.presence, self.position) = (Presence::Tombstone, Position(1));
    }

    pub(super) fn erase_copies(
        &mut self,
        CopyErasure { copies, rewritten, data, must_fail }: &CopyErasure,
        at: Moment,
    ) -> Change {
        data.iter().for_each(|data| self.data = data.clone());
        let details = self.details_mut();
        // Putting an entry changes the row's checksums, so no node goes on using its cached journal.
        rewritten.iter().for_each(|entry| details.put(entry.kind, entry.number, entry.body.clone()));
        (details.attempts, details.copies_erased_at) = (Default::default(), Some(at.now));
        let early =
            details.flow.as_mut().and_then(|links| links.early_failures.as_mut()).map(|early| &mut early.reason);
        for reason in details.failure.as_mut().map(|failure| &mut failure.reason).into_iter().chain(early) {
            if copies.has_error(reason) {
                *reason = ERASED_ERROR.into();
            }
        }
        if !must_fail {
            return Change::Quiet;
        }
        // No step is undone, because finding the `undo` functions takes a replay, which would need the result.
        self.end_run(AttemptStatus::Released, None, at);
        self.fail_now(FailureCode::ChildFailed, "A job whose result this job needs has been erased", at);
        self.mark_unrecoverable();
        Change::Lifecycle(EventType::Archived)
    }
}

/// A piece of an event's content without its error and, with `is_all`, without its result and progress too.
pub fn erase_from_event(kind: EventContent, json: &str, is_all: bool) -> Option<String> {
    match kind {
        EventContent::Failure => {
            let (code, error): (Value, String) = serde_json::from_str(json).ok()?;
            (!error.is_empty()).then(|| Json::string_of(&(code, ERASED_ERROR)))
        }
        EventContent::Details => {
            let mut fields: std::collections::BTreeMap<String, Json> = serde_json::from_str(json).ok()?;
            let dropped = ["result", "progress_details"].map(|name| is_all && fields.remove(name).is_some());
            let error = fields.get_mut("error").map(|error| *error = Json::of(&ERASED_ERROR));
            (dropped.contains(&true) || error.is_some()).then(|| Json::string_of(&fields))
        }
        EventContent::PublishedData => Some("null".into()),
    }
}
