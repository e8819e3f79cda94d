//! Finds the jobs that have waited for an erased job, and takes its result and errors out of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{JOBS_PER_STEP, Name, found_of};
use crate::Result;
use crate::engine::scan::{Scan, Stride};
use crate::engine::{Draft, Engine};
use crate::job::erasure::Copies;
use crate::job::graph::Dependency;
use crate::job::{EngineEdit, EntryKind, Job, Seq, Text, steps};
use crate::store::{Depth, EntryRange, Select};

/// A job that has waited for another, with the number of its call if it waited in one.
type Waiter = (Seq, Option<i64>);

/// Who has waited for which job, other than as its parent. A job that had ended already has no note of those that came
/// for its result, so these links are read from the other side.
#[derive(Default)]
struct Waiters {
    dependants: HashMap<Seq, Vec<Waiter>>,
    callers: HashMap<Name, Vec<Waiter>>,
}

impl Engine {
    /// Returns the names of the jobs that have had a copy of an error.
    pub(super) async fn erase_copies(&self, erased: &[Seq]) -> Result<HashSet<Name>> {
        if erased.is_empty() {
            return Ok(HashSet::new());
        }
        let (waiters, mut level) = (self.read_waiters().await?, BTreeMap::<(Seq, Name), Copies>::new());
        for page in erased.chunks(JOBS_PER_STEP) {
            for job in self.still_erased(page, Depth::WithoutPayload).await? {
                let errors = job.errors_to_erase();
                for (holder, call) in self.jobs_that_waited_for(&job, &waiters).await? {
                    let copies = level.entry(found_of(&holder)).or_default();
                    copies.add_result(&job, &holder, call);
                    copies.errors.extend(errors.iter().cloned());
                }
            }
        }
        // An error goes on to whoever waits for a job that the error has failed.
        let (mut holders, mut seen) = (HashSet::new(), HashMap::<Seq, BTreeSet<Text>>::new());
        let mut reported = HashMap::<Name, Copies>::new();
        while !level.is_empty() {
            for (holder, copies) in std::mem::take(&mut level).into_iter().filter(|(_, copies)| !copies.is_empty()) {
                let seen = seen.entry(holder.0).or_default();
                let errors =
                    Vec::from_iter(copies.errors.iter().filter(|error| seen.insert(Text::clone(error))).cloned());
                let edited =
                    self.change(move |draft| Box::pin(erase_in(draft, holder, Depth::Outline, copies))).await?;
                let has_had_copy = |job: &Arc<Job>| job.details().copies_erased_at.is_some() && job.has_had_an_error();
                let Some(job) = edited.filter(|job| has_had_copy(job) && !errors.is_empty()) else { continue };
                let name = (job.queue.clone(), job.id.clone());
                if job.opts.on_outcome.is_some() {
                    reported.entry(name.clone()).or_default().errors.extend(errors.iter().cloned());
                }
                holders.insert(name);
                for (holder, _) in self.jobs_that_waited_for(&job, &waiters).await? {
                    level.entry(found_of(&holder)).or_default().errors.extend(errors.iter().cloned());
                }
                self.move_to_runtime_thread().await;
            }
        }
        self.erase_in_reports(reported).await.and(Ok(holders))
    }

    /// A job that an erased job's error has failed has put that error in the data of its own `onOutcome` job.
    async fn erase_in_reports(&self, reported: HashMap<Name, Copies>) -> Result<()> {
        if reported.is_empty() {
            return Ok(());
        }
        let copies_in = |job: &Job| job.reported_jobs().find_map(|source| reported.get(&(source.queue, source.id)));
        let has_copy = |job: &Job| copies_in(job).is_some_and(|copies| copies.report_without_errors(job).is_some());
        for report in self.scan_for(Stride::for_payloads(), Depth::Whole, has_copy).await? {
            let job = self.select(vec![Select::Unlocked(vec![report.0])], Depth::Whole).await?.pop();
            if let Some(copies) = job.as_deref().and_then(copies_in).cloned() {
                self.change(move |draft| Box::pin(erase_in(draft, report, Depth::Whole, copies))).await?;
            }
        }
        Ok(())
    }

    /// The job's parent and dependants, removed or not, except those that are being erased themselves. Each comes with the
    /// number of its call, if it waited in one.
    async fn jobs_that_waited_for(&self, job: &Job, waiters: &Waiters) -> Result<Vec<(Arc<Job>, Option<i64>)>> {
        let mut found = Vec::new();
        if let Some(link) = job.parent() {
            let select = Select::Latest { queue: link.queue.clone(), ids: vec![link.id.clone()] };
            let parent = self.select(vec![select], Depth::Outline).await?.pop();
            found.extend(parent.filter(|parent| parent.flow_key() == Some(link.key)).map(|parent| (parent, link.call)));
        }
        let others = [waiters.dependants.get(&job.seq), waiters.callers.get(&(job.queue.clone(), job.id.clone()))];
        for page in others.into_iter().flatten().flat_map(|all| all.chunks(JOBS_PER_STEP)) {
            let jobs =
                self.select(vec![Select::Unlocked(page.iter().map(|it| it.0).collect())], Depth::Outline).await?;
            let jobs = HashMap::<_, _>::from_iter(jobs.into_iter().map(|job| (job.seq, job)));
            found.extend(page.iter().filter_map(|(seq, call)| Some((jobs.get(seq)?.clone(), *call))));
        }
        found.retain(|(job, _)| !job.is_erased());
        Ok(found)
    }

    async fn read_waiters(&self) -> Result<Waiters> {
        let (mut scan, mut waiters) = (Scan::new(Stride::for_outlines()), Waiters::default());
        while let Some(seqs) = scan.next(self).await? {
            let jobs = self.select(vec![Select::Unlocked(seqs)], Depth::Outline).await?;
            let lists = jobs.iter().map(|job| EntryRange::all(job, EntryKind::Dependencies));
            let lists = Vec::from_iter(lists.filter(|range| !range.extent.is_empty()));
            for (dependant, entry) in self.read(move |rows| rows.entries(lists)).await? {
                for Dependency(.., seq) in Dependency::in_entry(&entry) {
                    waiters.dependants.entry(seq).or_default().push((dependant, None));
                }
            }
            for caller in jobs.iter().filter(|job| job.details().workflow.has_shared_calls) {
                let ranges = [EntryKind::Step, EntryKind::Message].map(|kind| EntryRange::all(caller, kind));
                let entries = self.read(move |rows| rows.entries(ranges.into())).await?;
                for (call, name) in steps::shared_calls(&Vec::from_iter(entries.into_iter().map(|(_, entry)| entry))) {
                    waiters.callers.entry(name).or_default().push((caller.seq, Some(call)));
                }
            }
        }
        Ok(waiters)
    }
}

async fn erase_in(
    draft: &mut Draft<'_>,
    holder: (Seq, Name),
    depth: Depth,
    copies: Copies,
) -> Result<Option<Arc<Job>>> {
    use EntryKind::*;
    let job = draft.load(Select::Seqs(vec![holder.0]), depth).await?.pop();
    let Some(job) = job.filter(|job| found_of(job) == holder) else { return Ok(None) };
    let ranges = [Attempt, Step, Message, DependencyResult].map(|kind| EntryRange::all(&job, kind));
    let entries = Vec::from_iter(draft.rows.entries(ranges.into()).await?.into_iter().map(|(_, entry)| entry));
    match copies.erasure_in(&job, &entries) {
        Some(erasure) => draft.apply(&job, &EngineEdit::EraseCopies(Arc::new(erasure)).into()).map(Some),
        None => Ok(Some(job)),
    }
}
