//! How a change to one job of a flow reaches its relatives, within the same transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{try_join, try_join_all};

use super::Draft;
use crate::job::steps::Letter;
use crate::job::{Edit, Job, NewJob, Presence, Seq, State, Text, Transition, flow};
use crate::store::{Depth, OnDuplicate, Select};
use crate::{Error, Result};

impl Draft<'_> {
    pub async fn cancel_descendants(&mut self, job: &Job) -> Result<()> {
        let mut keys = Vec::from_iter(job.flow_key());
        while !keys.is_empty() {
            self.need_lock_of([job])?;
            let mut children = self.load(Select::Children(keys), Depth::Outline).await?;
            children.sort_by_key(|child| child.seq);
            // A child that has ended may still have unfinished children of its own.
            keys = children.iter().filter_map(|child| child.flow_key()).collect();
            for child in children.iter().filter(|child| child.is_visible()) {
                self.apply(child, &Edit::Cancel)?;
            }
        }
        Ok(())
    }

    /// Adds the children of calls that have been recorded. One whose id or key is taken fails its call.
    pub async fn add_called(&mut self, parent: &Arc<Job>, calls: Vec<(i64, NewJob)>) -> Result<()> {
        let parent = self.current(parent);
        for (call, child) in calls {
            let Some(child) = parent.called_child(child, call, self.at()) else { continue };
            if child.may_be_duplicate() && !self.make_way_for(&child).await? {
                let fault =
                    format!("Invalid call: queue {:?} has a job with its jobId or deduplication key", child.queue);
                self.apply(&parent, &Edit::Deliver(Arc::new(Letter::refusal(&Error::Conflict(fault), call))))?;
            } else {
                self.plan.on_duplicate = OnDuplicate::TryAgain;
                self.plan.inserts.push(child);
            }
        }
        Ok(())
    }

    /// A call that is made afresh takes its id from the child that failed it. Returns whether the way is clear.
    async fn make_way_for(&mut self, child: &Job) -> Result<bool> {
        let queue = || child.queue.clone();
        let mut holders =
            self.load(Select::Ids { queue: queue(), ids: vec![child.id.clone()] }, Depth::Outline).await?;
        let keys = Vec::from_iter(child.held_key().cloned());
        holders.extend(self.load(Select::Keys { queue: queue(), keys }, Depth::Outline).await?);
        let parent_key = |job: &Job| job.parent().filter(|link| link.call.is_some()).map(|link| link.key);
        let is_own_failure = |job: &Arc<Job>| job.state == State::Failed && parent_key(job) == parent_key(child);
        let is_twin = |other: &Job| {
            let has_key = child.held_key().is_some() && other.held_key() == child.held_key();
            other.queue == child.queue && (other.id == child.id || has_key)
        };
        if !holders.iter().all(is_own_failure) || self.plan.inserts.iter().any(is_twin) {
            return Ok(false);
        }
        holders
            .iter()
            .filter(|job| job.is_visible())
            .try_for_each(|job| self.apply(job, &Edit::Remove).map(drop))
            .map(|()| true)
    }

    /// Retries a job after the failed descendants that it needs, so that it waits for them again.
    pub(super) async fn retry_with_descendants(&mut self, job: &Arc<Job>, retry: &Edit) -> Result<()> {
        let mut levels = vec![vec![self.current(job)]];
        while let Some(level) = levels.last().filter(|level| level.iter().any(|job| job.flow_key().is_some())) {
            let failed = level.iter().filter(|job| job.state == State::Failed);
            let parents: BTreeMap<_, _> = failed.filter_map(|job| Some((job.flow_key()?, job.clone()))).collect();
            self.need_lock_of([&**job])?;
            let mut children = self.load(Select::Children(parents.keys().copied().collect()), Depth::Outline).await?;
            children
                .retain(|child| child.parent().is_some_and(|link| flow::is_retried_with(&parents[&link.key], child)));
            children.sort_by_key(|child| child.seq);
            if let Some(gone) = children.iter().find(|child| !child.is_visible()) {
                return Err(Error::Conflict(format!(
                    "Cannot retry job {:?}: its descendant {:?} in queue {:?} failed and has been removed; add the flow again",
                    job.id, gone.id, gone.queue
                )));
            }
            levels.push(children);
        }
        for level in levels.iter().rev() {
            for job in level {
                let job = self.apply(job, retry)?;
                self.reclaim_key(&job).await?;
            }
            // A parent that is retried next must already be waiting for these.
            self.settle().await?;
        }
        Ok(())
    }

    /// A flow's lock comes before its rows. So finding one missing starts the transaction again, with it.
    fn need_lock_of<'j>(&mut self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        let missing = jobs.into_iter().filter(|job| self.rows.has_locks() && self.locks.add(job)).count();
        if missing == 0 { Ok(()) } else { Err(Error::Contended) }
    }

    /// Carries ends and removals to relatives, a level at a time, until nothing more follows.
    pub(super) async fn settle(&mut self) -> Result<()> {
        while self.settled < self.transitions.len() {
            let is_removal = |change: &Transition| change.was(Job::is_visible) && !change.job.is_visible();
            let reaches_others = |change: &&Transition| {
                change.job.flow().is_some() && (is_removal(change) || flow::edit_for_parent(change).is_some())
            };
            let level: Vec<_> = self.transitions[self.settled..].iter().filter(reaches_others).cloned().collect();
            let has_sequel = |change: &&Transition| change.ends_the_job() && change.job.reaches_others();
            let ended: Vec<_> =
                self.transitions[self.settled..].iter().filter(has_sequel).map(|it| it.job.clone()).collect();
            self.settled = self.transitions.len();
            self.add_outcomes(&ended).await?;
            self.start_follow_ups(&ended).await?;
            self.need_lock_of(level.iter().map(|change| &*change.job).collect::<Vec<_>>())?;
            self.load_with_parents(Vec::new(), level.iter().map(|change| &*change.job).collect()).await?;
            for change in &level {
                let parent = change.job.parent().and_then(|parent| self.jobs.get(&(*self.parents.get(&parent.key)?)?));
                match (
                    parent.map(|write| write.after.clone()).filter(|parent| parent.is_visible()),
                    flow::edit_for_parent(change),
                ) {
                    (Some(parent), Some(edit)) => drop(self.apply(&parent, &edit)?),
                    (None, _) => drop(self.apply(&change.job, &Edit::Orphan)?),
                    (Some(_), None) => {}
                }
            }
            let removed =
                level.iter().filter(|change| is_removal(change)).filter_map(|change| change.job.flow_key()).collect();
            for child in self.load(Select::Children(removed), Depth::Outline).await? {
                if child.presence == Presence::Kept {
                    self.apply(&child, &Edit::Orphan)?;
                }
            }
        }
        Ok(())
    }

    /// Loads rows and, in the same trip, the parents of `children`. Their flows must be locked.
    pub async fn load_with_parents(&mut self, seqs: Vec<Seq>, children: Vec<&Job>) -> Result<Vec<Arc<Job>>> {
        let mut by_queue: BTreeMap<Text, Vec<Text>> = BTreeMap::new();
        for parent in children.into_iter().filter_map(Job::parent) {
            self.parents.entry(parent.key).or_insert_with(|| {
                by_queue.entry(parent.queue.clone()).or_default().push(parent.id.clone());
                None
            });
        }
        let parents = by_queue.into_iter().map(|(queue, ids)| self.fetch(Select::Ids { queue, ids }, Depth::Outline));
        let parents = try_join_all(Vec::from_iter(parents));
        let (rows, parents) = try_join(self.fetch(Select::Seqs(seqs), Depth::Whole), parents).await?;
        let rows = self.adopt(rows);
        for job in self.adopt(parents.concat()) {
            self.parents.extend(job.flow_key().map(|key| (key, Some(job.seq))));
        }
        Ok(rows)
    }
}
