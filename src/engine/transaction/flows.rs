//! Propagates a change to one job of a flow to its parent and descendants, within the same transaction.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::future::{try_join, try_join_all};

use super::Draft;
use crate::job::{EngineEdit, Job, Presence, RetryFrom, Seq, State, Text, Transition, UserEdit, flow};
use crate::store::{Depth, Select};
use crate::{Error, Result};

impl Draft<'_> {
    pub async fn cancel_descendants(&mut self, job: &Job) -> Result<()> {
        let mut keys = Vec::from_iter(job.flow_key());
        while !keys.is_empty() {
            self.need_lock_of([job])?;
            let mut children = self.load(Select::Children(keys), Depth::Outline).await?;
            // Other jobs still need a child that they share, unless the steps that it relies on are to be undone.
            children.retain(|child| job.is_undoing() || !child.is_shared_call());
            children.sort_by_key(|child| child.seq);
            // A child that has ended may still have unfinished children of its own.
            keys = children.iter().filter_map(|child| child.flow_key()).collect();
            for child in children.iter().filter(|child| child.is_visible()) {
                self.apply(child, &UserEdit::Cancel.into())?;
            }
        }
        Ok(())
    }

    /// Removes all that is below a job which has just been removed. An active descendant refuses the whole removal.
    pub async fn remove_descendants(&mut self, job: &Job) -> Result<()> {
        let mut keys = Vec::from_iter(job.flow_key());
        while !keys.is_empty() {
            self.need_lock_of([job])?;
            let children = self.load(Select::Children(keys), Depth::Outline).await?;
            keys = children.iter().filter_map(|child| child.flow_key()).collect();
            for child in children.iter().filter(|child| child.is_visible() && !child.is_shared_call()) {
                if child.state == State::Active {
                    return Err(Error::Conflict(format!(
                        "Cannot remove job {:?}: its descendant {:?} in queue {:?} is active",
                        job.id, child.id, child.queue
                    )));
                }
                self.apply(child, &UserEdit::Remove.into())?;
            }
        }
        Ok(())
    }

    /// Retries a job together with the failed descendants that it depends on. The deepest are retried first, so that
    /// each parent waits for its children again.
    pub(super) async fn retry_with_descendants(&mut self, job: &Arc<Job>, from: &RetryFrom) -> Result<()> {
        let mut levels = vec![vec![self.current(job)]];
        while let Some(level) = levels.last().filter(|level| level.iter().any(|job| job.flow_key().is_some())) {
            let failed = level.iter().filter(|job| job.state == State::Failed);
            let parents: BTreeMap<_, _> = failed.filter_map(|job| Some((job.flow_key()?, job.clone()))).collect();
            self.need_lock_of([&**job])?;
            let mut children = self.load(Select::Children(parents.keys().copied().collect()), Depth::Outline).await?;
            if let Some(child) = children.iter().find(|child| child.is_bound_for_undoing()) {
                return Err(Error::Conflict(format!(
                    "Cannot retry job {:?}: its descendant {:?} in queue {:?} is being undone; wait until it has ended",
                    job.id, child.id, child.queue
                )));
            }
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
        self.check_dependencies_of_descendants(&levels).await?;
        for (depth, level) in levels.iter().enumerate().rev() {
            // A step name applies only to the job itself, so its descendants are retried from their failures.
            let from = if depth > 0 && *from != RetryFrom::Start { &RetryFrom::Failure } else { from };
            for job in level {
                // The retry of a deeper job that this one depends on has revived this one already.
                if depth > 0 && !self.current(job).state.is_finished() {
                    continue;
                }
                if job.state.is_finished()
                    && let Some(forget) = self.steps_to_forget(job, from).await?
                {
                    self.apply(job, &EngineEdit::Forget(forget).into())?;
                }
                let job = self.apply(job, &UserEdit::Retry(from.clone()).into())?;
                self.reclaim_key(&job).await?;
            }
            // Settling updates the parents' counts of pending children, which must be right before the parents are
            // retried next.
            self.settle().await?;
        }
        Ok(())
    }

    /// A descendant would wait in vain for a failed dependency, unless that dependency is retried along with it.
    async fn check_dependencies_of_descendants(&self, levels: &[Vec<Arc<Job>>]) -> Result<()> {
        let held_up = levels.iter().skip(1).flatten().filter(|job| job.failed_dependencies() > 0);
        let held_up = Vec::from_iter(held_up.cloned());
        if held_up.is_empty() {
            return Ok(());
        }
        let retried = HashSet::<_>::from_iter(levels.iter().flatten().map(|job| job.seq));
        let mut counts = HashMap::<Seq, u32>::new();
        for (dependant, dependency) in self.listed_dependencies(&held_up).await? {
            *counts.entry(dependant).or_default() += u32::from(retried.contains(&dependency.2));
        }
        let mut stuck = held_up.iter().filter(|job| counts.get(&job.seq) < Some(&job.failed_dependencies()));
        stuck.try_for_each(|job| job.check_dependencies_for_retry())
    }

    /// Checks that the jobs' flows are locked. A flow's lock must be taken before its rows, so a missing lock is noted
    /// and `Contended` is returned, which restarts the transaction with that lock.
    pub(in crate::engine) fn need_lock_of<'j>(&mut self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        let missing = jobs.into_iter().filter(|job| self.rows.has_locks() && self.locks.add(job)).count();
        if missing == 0 { Ok(()) } else { Err(Error::Contended) }
    }

    /// Propagates the ends and removals of jobs to the other jobs that they affect, one level at a time, until no more
    /// changes follow.
    pub(super) async fn settle(&mut self) -> Result<()> {
        while self.settled < self.transitions.len() {
            let is_removal = |change: &Transition| change.was(Job::is_visible) && !change.job.is_visible();
            let reaches_others = |change: &&Transition| {
                change.job.flow().is_some() && (is_removal(change) || flow::edit_for_parent(change).is_some())
            };
            let level: Vec<_> = self.transitions[self.settled..].iter().filter(reaches_others).cloned().collect();
            let affects_other_jobs = |change: &&Transition| change.ends_the_job() && change.job.reaches_others();
            let ended: Vec<_> =
                self.transitions[self.settled..].iter().filter(affects_other_jobs).map(|it| it.job.clone()).collect();
            let begins_undoing = |change: &&Transition| change.job.is_undoing() && !change.was(Job::is_undoing);
            let undoing: Vec<_> = self.transitions[self.settled..].iter().filter(begins_undoing).cloned().collect();
            let with_news = self.transitions[self.settled..].iter().filter(|it| it.job.news_for_dependants().is_some());
            let with_news = Vec::from_iter(with_news.map(|change| change.job.clone()));
            self.settled = self.transitions.len();
            // A parent that starts undoing its steps cancels its descendants, because a called child's work may depend
            // on those steps.
            for change in undoing {
                self.cancel_descendants(&change.job).await?;
            }
            self.add_outcomes(&ended).await?;
            self.start_follow_ups(&ended).await?;
            self.trim_after(&ended).await?;
            self.need_lock_of(level.iter().map(|change| &*change.job).collect::<Vec<_>>())?;
            // The link to the parent is taken from before the change, which may have detached the child.
            self.load_with_parents(Vec::new(), level.iter().filter_map(|change| change.before.as_deref()).collect())
                .await?;
            for change in &level {
                let link = change.before.as_deref().and_then(Job::parent);
                let parent = link.and_then(|parent| self.jobs.get(&(*self.parents.get(&parent.key)?)?));
                match (
                    parent.map(|write| write.after.clone()).filter(|parent| parent.is_visible()),
                    flow::edit_for_parent(change),
                ) {
                    (Some(parent), Some(edit)) => drop(self.apply(&parent, &edit)?),
                    (None, _) => drop(self.apply(&change.job, &EngineEdit::Orphan.into())?),
                    (Some(_), None) => {}
                }
            }
            let removed =
                level.iter().filter(|change| is_removal(change)).filter_map(|change| change.job.flow_key()).collect();
            for child in self.load(Select::Children(removed), Depth::Outline).await? {
                if child.presence == Presence::Kept {
                    self.apply(&child, &EngineEdit::Orphan.into())?;
                }
            }
            if !with_news.is_empty() {
                Box::pin(self.tell_dependants(with_news)).await?;
            }
        }
        Ok(())
    }

    /// Loads the jobs in `seqs` and, in the same trip, the parents of `children`. The children's flows must be locked
    /// already.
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
