//! How a change to one job of a flow reaches its relatives, within the same transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Draft;
use crate::job::{Edit, Job, Presence, State, Text, Transition, flow};
use crate::store::{Depth, Select};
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

    /// Retries a job after the failed descendants that it needs, so that it waits for them again.
    pub(super) async fn retry_with_descendants(&mut self, job: &Arc<Job>) -> Result<()> {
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
                let job = self.apply(job, &Edit::Retry)?;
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
            self.settled = self.transitions.len();
            self.need_lock_of(level.iter().map(|change| &*change.job).collect::<Vec<_>>())?;
            self.load_parents(&level).await?;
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

    async fn load_parents(&mut self, children: &[Transition]) -> Result<()> {
        let mut by_queue: BTreeMap<Text, Vec<Text>> = BTreeMap::new();
        for parent in children.iter().filter_map(|change| change.job.parent()) {
            self.parents.entry(parent.key).or_insert_with(|| {
                by_queue.entry(parent.queue.clone()).or_default().push(parent.id.clone());
                None
            });
        }
        for (queue, ids) in by_queue {
            for job in self.load(Select::Ids { queue, ids }, Depth::Outline).await? {
                self.parents.extend(job.flow_key().map(|key| (key, Some(job.seq))));
            }
        }
        Ok(())
    }
}
