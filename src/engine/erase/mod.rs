//! `store.erase`, which deletes the jobs that match a filter together with every copy of their content. See
//! [the rules](crate::job::erasure) for why an erasure that is cut off loses track of nothing.

mod copies;
mod traces;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::traces::forget_failures_since_erased;

use super::Engine;
use super::operations::{depth_for, stride_for};
use super::scan::{Scan, Stride};
use super::schedules::load;
use crate::job::filter::{Filter, FilterOptions, Status};
use crate::job::{Edit, EngineEdit, Job, Seq, Text, UserEdit};
use crate::store::{Depth, Records, Select};
use crate::{Error, Result};

const JOBS_PER_STEP: usize = 100;
/// Another node's purge may have locked a row that this node's purge then skips.
const PURGE_PAUSE: Duration = Duration::from_millis(20);
const MOST_PURGE_PAUSES: u32 = 1_500;

type Name = (Text, Text);
/// Jobs by their seqs. Each has its name too, because a failover may give a lost job's seq to another job.
type Found = BTreeMap<Seq, Name>;

fn found_of(job: &Arc<Job>) -> (Seq, Name) {
    (job.seq, (job.queue.clone(), job.id.clone()))
}

fn take_page(found: &mut Found, most: usize) -> Found {
    std::iter::from_fn(|| found.pop_first()).take(most).collect()
}

/// The jobs that one call has marked.
#[derive(Default)]
struct Marked {
    names: Found,
    /// How many of them had not been removed before.
    visible: usize,
    /// Those that may have added an `onOutcome` job which has not been looked for yet.
    reported: HashMap<Name, Vec<Seq>>,
}

impl Engine {
    /// Returns how many jobs it erased, not counting those that had been removed already.
    pub async fn erase(&self, options: FilterOptions) -> Result<usize> {
        options.refuse_empty()?;
        let (filter, mut marked) = (Filter::new(options, Status::all(), self.now())?, Marked::default());
        if filter.applies_to_schedules() {
            self.erase_schedules(&filter).await?;
        }
        let found = self.scan_for(stride_for(&filter), depth_for(&filter), |job| filter.is_to_be_erased(job)).await?;
        let mut found = self.mark_matches(found, &filter).await?;
        while !found.is_empty() {
            self.mark_and_remove(found, &mut marked).await?;
            found = self.find_reports(&mut marked).await?;
        }
        let seqs = Vec::from_iter(marked.names.keys().copied());
        self.finish_notifying(&seqs).await?;
        let holders = self.erase_copies(&seqs).await?;
        self.erase_traces(&filter, marked.names.values().cloned().collect(), holders).await?;
        while !marked.names.is_empty() {
            self.delete_erased(take_page(&mut marked.names, JOBS_PER_STEP)).await?;
        }
        Ok(marked.visible)
    }

    async fn erase_schedules(&self, filter: &Filter) -> Result<()> {
        for queue in self.queue_names().await? {
            let name = queue.clone();
            let (mut all, _) =
                self.read(move |rows| Box::pin(async move { load(rows, &name, Records::All).await })).await?;
            all.retain(|schedule| filter.matches(&schedule.sample_run(self.at())));
            if !all.is_empty() {
                self.remove_schedules(queue, Records::Keys(all.into_iter().map(|it| it.key).collect())).await?;
            }
        }
        Ok(())
    }

    async fn scan_for(&self, stride: Stride, depth: Depth, is_wanted: impl Fn(&Job) -> bool) -> Result<Found> {
        let (mut scan, mut found) = (Scan::new(stride), Found::new());
        while let Some(seqs) = scan.next(self).await? {
            let jobs = self.read(move |rows| rows.jobs(Select::Unlocked(seqs), depth)).await?;
            scan.stride.adapt_to(&jobs);
            found.extend(jobs.iter().filter(|job| is_wanted(job)).map(found_of));
        }
        Ok(found)
    }

    /// A job may have changed since the scan, so each is tested again in the transaction that marks it.
    async fn mark_matches(&self, mut found: Found, filter: &Filter) -> Result<Found> {
        let (mut stride, mut marked) = (stride_for(filter), Found::new());
        while !found.is_empty() {
            let page = Vec::from_iter(take_page(&mut found, stride.size.min(JOBS_PER_STEP)).into_keys());
            let filter = filter.clone();
            self.move_to_runtime_thread().await;
            let marking = self.change(move |draft| {
                Box::pin(async move {
                    let jobs = draft.load(Select::Seqs(page), depth_for(&filter)).await?;
                    let matches = jobs.iter().filter(|job| filter.is_to_be_erased(job));
                    matches.map(|job| draft.apply(job, &EngineEdit::MarkErased.into())).collect::<Result<Vec<_>>>()
                })
            });
            let jobs = marking.await?;
            stride.adapt_to(&jobs);
            marked.extend(jobs.iter().map(found_of));
        }
        Ok(marked)
    }

    async fn find_reports(&self, marked: &mut Marked) -> Result<Found> {
        let reported = std::mem::take(&mut marked.reported);
        if reported.is_empty() {
            return Ok(Found::new());
        }
        let reports = |job: &Job| {
            let sources = job.reported_job().and_then(|source| reported.get(&(source.queue, source.id)));
            sources.into_iter().flatten().any(|source| job.is_report_of(*source))
        };
        self.scan_for(Stride::for_payloads(), Depth::Whole, |job| !marked.names.contains_key(&job.seq) && reports(job))
            .await
    }

    /// All the jobs are marked before any is removed, since removing one can end another, which must then add no outcome
    /// job and undo nothing. A job can add children until it is removed, so those are looked for again afterwards.
    async fn mark_and_remove(&self, mut unmarked: Found, marked: &mut Marked) -> Result<()> {
        while !unmarked.is_empty() {
            let mut to_remove = Found::new();
            while !unmarked.is_empty() {
                let page = take_page(&mut unmarked, JOBS_PER_STEP);
                let jobs = self.edit_erased(page, EngineEdit::MarkErased.into()).await?;
                for job in &jobs {
                    let name = (job.queue.clone(), job.id.clone());
                    if job.opts.on_outcome.is_some() {
                        marked.reported.entry(name.clone()).or_default().push(job.seq);
                    }
                    marked.names.insert(job.seq, name.clone());
                    marked.visible += usize::from(job.is_visible());
                    to_remove.insert(job.seq, name);
                }
                unmarked.extend(self.unmarked_children(&jobs, marked).await?);
            }
            while !to_remove.is_empty() {
                let jobs =
                    self.edit_erased(take_page(&mut to_remove, JOBS_PER_STEP), UserEdit::Obliterate.into()).await?;
                unmarked.extend(self.unmarked_children(&jobs, marked).await?);
            }
        }
        Ok(())
    }

    async fn unmarked_children(&self, jobs: &[Arc<Job>], marked: &Marked) -> Result<Found> {
        let keys = Vec::from_iter(jobs.iter().filter_map(|job| job.flow_key()));
        let children =
            self.select(Vec::from_iter((!keys.is_empty()).then_some(Select::Children(keys))), Depth::Outline).await?;
        Ok(children.iter().map(found_of).filter(|(seq, _)| !marked.names.contains_key(seq)).collect())
    }

    /// Returns the jobs as the edit has left them.
    async fn edit_erased(&self, page: Found, edit: Edit) -> Result<Vec<Arc<Job>>> {
        self.move_to_runtime_thread().await;
        self.change(move |draft| {
            Box::pin(async move {
                let mut jobs = draft.load(Select::Seqs(page.keys().copied().collect()), Depth::Outline).await?;
                jobs.retain(|job| page[&job.seq] == found_of(job).1);
                let apply = |job: &Arc<Job>| match draft.apply(job, &edit) {
                    Err(Error::JobNotFound { .. }) => Ok(job.clone()),
                    outcome => outcome,
                };
                jobs.iter().map(apply).collect()
            })
        })
        .await
    }

    /// A dependant that has not heard of an erased job's end would wait for ever, or get its result later.
    async fn finish_notifying(&self, seqs: &[Seq]) -> Result<()> {
        let mut notifying = HashSet::new();
        for page in seqs.chunks(JOBS_PER_STEP) {
            for job in self.still_erased(page, Depth::Outline).await? {
                notifying.extend(job.has_backlog().then_some(job.seq));
                if let Some(key) = job.details().dedup_key.clone().filter(|_| job.opts.key_window().is_some()) {
                    self.release_key(job.queue.clone(), key, Some(job.id.clone())).await?;
                }
            }
        }
        self.work_off_backlog(notifying.iter().copied());
        self.backlog_worked_off(&notifying).await;
        Ok(())
    }

    async fn still_erased(&self, seqs: &[Seq], depth: Depth) -> Result<Vec<Arc<Job>>> {
        let mut jobs = self.select(vec![Select::Unlocked(seqs.into())], depth).await?;
        jobs.retain(|job| job.is_erased());
        Ok(jobs)
    }

    async fn delete_erased(&self, page: Found) -> Result<()> {
        let seqs = Vec::from_iter(page.keys().copied());
        self.edit_erased(page, EngineEdit::ExpireErased.into()).await?;
        for _ in 0..MOST_PURGE_PAUSES {
            loop {
                let has_more = self.store.purge(JOBS_PER_STEP * 2).await? >= JOBS_PER_STEP * 2;
                if self.still_erased(&seqs, Depth::Outline).await?.is_empty() {
                    return Ok(());
                } else if !has_more {
                    break;
                }
            }
            tokio::time::sleep(PURGE_PAUSE).await;
        }
        Err(Error::Unavailable("Another transaction has locked some of the erased jobs. Call erase again".into()))
    }
}
