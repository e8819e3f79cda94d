//! A transaction in progress: the rows that it has locked, and the changes that the rules have made to them so far.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;

use super::FlowLocks;
use super::cycles::Waits;
use super::dependants::Budget;
use crate::engine::Engine;
use crate::engine::backlog::backlog_record;
use crate::engine::control::guest_records;
use crate::job::steps::{Delivery, Forget};
use crate::job::{Edit, EngineEdit, EntryKind, Job, Moment, RetryFrom, Seq, Text, Transition, UserEdit};
use crate::store::{Depth, EntryRange, Lock, Plan, Rows, Select, Write, WrittenEvent};
use crate::{Error, Result};

pub type JobsById = HashMap<(Text, Text), Arc<Job>>;

/// One selection for each queue. Queues and ids are sorted, so that transactions lock the same rows in the same order.
pub fn selects_by_id<'t>(names: impl IntoIterator<Item = (&'t Text, &'t Text)>, or_removed: bool) -> Vec<Select> {
    let mut by_queue = BTreeMap::<&Text, BTreeSet<&Text>>::new();
    names.into_iter().for_each(|(queue, id)| _ = by_queue.entry(queue).or_default().insert(id));
    let select = |(queue, ids): (&Text, BTreeSet<&Text>)| {
        let (queue, ids) = (queue.clone(), ids.into_iter().cloned().collect());
        if or_removed { Select::Latest { queue, ids } } else { Select::Ids { queue, ids } }
    };
    by_queue.into_iter().map(select).collect()
}

pub struct Draft<'a> {
    pub rows: &'a dyn Rows,
    /// The inserts and records to commit. `finish` adds the writes that follow from the edits.
    pub plan: Plan,
    pub engine: &'a Engine,
    /// The flow locks that the transaction holds, plus any that it has found to be missing and will take on its next
    /// try.
    pub(super) locks: FlowLocks,
    pub(super) jobs: BTreeMap<Seq, Write>,
    pub(super) transitions: Vec<Transition>,
    /// How many of `transitions` have been propagated to parents, children and other affected jobs.
    pub(super) settled: usize,
    /// The seq of each parent that was looked up, by flow key. `None` for a parent that no longer exists.
    pub(super) parents: HashMap<i64, Option<Seq>>,
    /// How much more work on links between jobs the transaction may do.
    pub(super) budget: Budget,
    pub(super) waits: Waits,
    reclaimed_keys: HashSet<(Text, Text)>,
}

impl<'a> Draft<'a> {
    pub(super) async fn begin(rows: &'a dyn Rows, engine: &'a Engine, locks: FlowLocks) -> Result<Self> {
        rows.lock(locks.in_order()).await?;
        let (plan, jobs, transitions, parents, waits, reclaimed_keys) = Default::default();
        let budget = Budget::new(engine.rows_per_step());
        Ok(Self { rows, plan, engine, locks, jobs, transitions, settled: 0, parents, budget, waits, reclaimed_keys })
    }

    pub(super) fn finish(mut self) -> (Plan, Vec<Transition>) {
        let mut writes: Vec<_> =
            self.jobs.into_values().filter(|write| !Arc::ptr_eq(&write.before, &write.after)).collect();
        writes.sort_by_key(Write::takes_a_key);
        let Plan { inserts, first_entries, records, .. } = &mut self.plan;
        for (nth, job) in inserts.iter_mut().enumerate() {
            first_entries.extend(job.take_unsaved_entries().into_iter().map(|entry| (nth, entry)));
        }
        // These records follow from the rows, so they are written under the rows' locks and cannot disagree with them.
        let changes = writes.iter().map(|write| (Some(&*write.before), &*write.after));
        for (before, after) in changes.chain(inserts.iter().map(|job| (None, job))) {
            records.extend(guest_records(before, after));
            if after.has_backlog() || before.is_some_and(Job::has_backlog) {
                records.push(backlog_record(after, self.rows.now()));
            }
        }
        writes.append(&mut self.plan.writes);
        (Plan { writes, ..self.plan }, self.transitions)
    }

    pub fn at(&self) -> Moment<'_> {
        self.engine.ids.at(self.rows.now())
    }

    pub async fn lock(&mut self, what: &str, name: &str) -> Result<()> {
        self.rows.lock(vec![Lock::exclusive(format!("{what} {name}"))]).await
    }

    /// Locks rows and returns their jobs, including any changes that this draft has already made to them.
    pub async fn load(&mut self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let found = self.fetch(select, depth).await?;
        Ok(self.adopt(found))
    }

    /// Locks and returns the visible jobs with these queues and ids. With `or_removed`, an id that no visible job has
    /// gives the job that had it last.
    pub async fn load_by_ids<'t>(
        &mut self,
        names: impl IntoIterator<Item = (&'t Text, &'t Text)>,
        or_removed: bool,
    ) -> Result<JobsById> {
        let selects = selects_by_id(names, or_removed);
        let found = try_join_all(Vec::from_iter(selects.into_iter().map(|it| self.fetch(it, Depth::Outline)))).await?;
        Ok(self.adopt(found.concat()).into_iter().map(|job| ((job.queue.clone(), job.id.clone()), job)).collect())
    }

    /// The read half of [`load`](Self::load). It takes `&self`, so that several reads can share one trip to the store.
    /// Pass the result to [`adopt`](Self::adopt) before editing the jobs.
    pub async fn fetch(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        self.engine.load(self.rows, select, depth).await
    }

    pub fn adopt(&mut self, found: Vec<Arc<Job>>) -> Vec<Arc<Job>> {
        let current = |job: Arc<Job>| self.jobs.entry(job.seq).or_insert_with(|| Write::unchanged(job)).after.clone();
        found.into_iter().map(current).collect()
    }

    /// Returns this draft's latest version of a loaded job.
    pub fn current(&self, job: &Arc<Job>) -> Arc<Job> {
        self.jobs.get(&job.seq).map_or(job, |write| &write.after).clone()
    }

    /// Applies an edit to a loaded job. Any effect on the job's parent is applied later, before the commit.
    pub fn apply(&mut self, job: &Arc<Job>, edit: &Edit) -> Result<Arc<Job>> {
        let transition = edit.apply(&self.current(job), self.at())?;
        transition.into_iter().for_each(|transition| self.record(transition));
        Ok(self.current(job))
    }

    /// Adds a transition to the draft. The transition must have been made from the current version of a loaded job.
    pub fn record(&mut self, transition: Transition) {
        if let Some(write) = self.jobs.get_mut(&transition.job.seq) {
            write.after = transition.job.clone();
            write.entries.extend(transition.entries.iter().cloned());
            write.events.extend(WrittenEvent::of(&transition, self.transitions.len()));
            self.transitions.push(transition);
        }
    }

    /// Like [`apply`](Self::apply), but also handles the edits that must read or change other rows at once: retries,
    /// cancels and deliveries.
    pub async fn perform(&mut self, job: &Arc<Job>, edit: &Edit) -> Result<Arc<Job>> {
        match edit {
            Edit::User(UserEdit::Retry(from)) => {
                self.current(job).check_dependencies_for_retry()?;
                self.refuse_second_run(job).await?;
                self.retry_with_descendants(job, from).await?;
            }
            Edit::User(UserEdit::Deliver(delivery)) | Edit::User(UserEdit::DeliverSent(delivery, _))
                if self.is_repeat(job, delivery).await? => {}
            Edit::User(UserEdit::Cancel) if !self.current(job).state.is_finished() => {
                let job = self.apply(job, edit)?;
                self.cancel_descendants(&job).await?;
            }
            _ => drop(self.apply(job, edit)?),
        }
        Ok(self.current(job))
    }

    /// Returns whether the job has already received a message with the same id as this delivery.
    pub async fn is_repeat(&self, job: &Arc<Job>, delivery: &Delivery) -> Result<bool> {
        let Some(number) = delivery.id_entry().filter(|_| job.is_visible()) else { return Ok(false) };
        let (kind, job) = (EntryKind::MessageId, self.current(job));
        let range = EntryRange::of(&job, kind, (number, number + 1));
        let stored = self.rows.entries(vec![range]).await?;
        let unsaved = self.jobs.get(&job.seq).into_iter().flat_map(|write| &write.entries);
        let mut all = stored.iter().map(|(_, entry)| entry).chain(unsaved);
        Ok(all.any(|entry| (entry.kind, entry.number) == (kind, number) && job.has_had(entry)))
    }

    /// Returns the recorded steps that a retry must forget so that they run again, if there are any.
    pub(super) async fn steps_to_forget(&self, job: &Job, from: &RetryFrom) -> Result<Option<Forget>> {
        let from_step = match from {
            RetryFrom::Step(name) => Some(&**name),
            RetryFrom::Failure if job.details().workflow.has_undone => None,
            RetryFrom::Failure | RetryFrom::Start => return Ok(None),
        };
        let range = EntryRange::all(job, EntryKind::Step);
        let entries = Vec::from_iter(self.rows.entries(vec![range]).await?.into_iter().map(|(_, entry)| entry));
        Forget::of(job, &entries, from_step)
    }

    /// Refuses to retry a job with `replace` or `debounce` if an unfinished job has its deduplication key, because the
    /// retry would run stale data alongside the newer job.
    async fn refuse_second_run(&mut self, job: &Job) -> Result<()> {
        let key = job.details().dedup_key.clone().filter(|_| job.opts.replaces() && job.state.is_finished());
        let Some(key) = key else { return Ok(()) };
        let is_held = self.holder_and_follow_up(&job.queue, &key).await?.iter().any(Option::is_some);
        if is_held || self.reclaimed_keys.contains(&(job.queue.clone(), key)) {
            return Err(Error::Conflict(format!(
                "Cannot retry job {:?}: an unfinished job has its deduplication key",
                job.id
            )));
        }
        Ok(())
    }

    pub async fn reclaim_key(&mut self, job: &Arc<Job>) -> Result<()> {
        let Some(key) = job.details().dedup_key.clone() else { return Ok(()) };
        let holders = Select::Keys { queue: job.queue.clone(), keys: vec![key.clone()] };
        if self.load(holders, Depth::Outline).await?.is_empty() && self.reclaimed_keys.insert((job.queue.clone(), key))
        {
            self.apply(job, &EngineEdit::ReclaimKey.into())?;
        }
        Ok(())
    }
}
