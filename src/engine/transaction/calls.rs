//! Adds or resumes the child of a `job.call`, in the same transaction that stores the call's step record.

use std::collections::HashMap;
use std::sync::Arc;

use super::Draft;
use crate::job::graph::{Dependant, Dependency};
use crate::job::steps::{CallStart, Delivery, Recording, Resumption};
use crate::job::{EngineEdit, Job, NewJob, RetryFrom, State, UserEdit};
use crate::store::{Depth, OnDuplicate, Select};
use crate::{Error, Result};

impl Draft<'_> {
    /// Adds or resumes the child of each call that this transaction has just recorded.
    pub async fn start_calls(&mut self, parent: &Arc<Job>, calls: Vec<&Recording>) -> Result<()> {
        let parent = self.current(parent);
        let mut resumed = Vec::new();
        for Recording { record, call: start, .. } in calls {
            let Some(call) = record.call.as_ref().map(|call| call.number) else { continue };
            match start {
                // The parent was cancelled before this child existed, so the cancel could not reach the child. The call
                // is refused instead.
                Some(CallStart::Add(_)) if parent.is_cancelled() => {
                    self.tell(&parent, Delivery::refusal(&Error::Conflict("The job was cancelled".into()), call))?
                }
                Some(CallStart::Add(child)) => self.add_called(&parent, Job::clone(child), call).await?,
                Some(CallStart::Resume) if !parent.is_cancelled() => resumed.push(call),
                _ => {}
            }
        }
        if resumed.is_empty() { Ok(()) } else { self.resume_called(&parent, resumed).await }
    }

    fn tell(&mut self, parent: &Arc<Job>, delivery: Delivery) -> Result<()> {
        match self.current(parent).is_visible() {
            true => self.apply(parent, &UserEdit::Deliver(Arc::new(delivery)).into()).map(drop),
            false => Ok(()),
        }
    }

    /// Adds the child of a call. If the child's id or deduplication key is taken, the call waits for that job instead.
    async fn add_called(&mut self, parent: &Arc<Job>, mut child: Job, call: i64) -> Result<()> {
        parent.take_under(std::slice::from_mut(&mut child), Some(call), self.at());
        let Some(dependant) = Dependant::of_call(parent, call) else { return Ok(()) };
        if child.may_be_duplicate() {
            let (hosts, at) = (parent.grouped_ancestors_of_children(), self.engine.ids.at(self.rows.now()));
            if let Some(twin) = self.plan.inserts.iter_mut().find(|other| is_twin(other, &child)) {
                twin.add_dependant(&dependant, &hosts, at);
                return Ok(());
            }
            match self.holder_of_id_or_key(&child).await? {
                Some(holder) if holder.state.is_finished() => {
                    return self.tell(parent, Delivery::shared_outcome_of(&holder, call));
                }
                Some(holder) => {
                    match self.add_waits(parent, &[Dependency::of(&holder)]).await {
                        Err(cycle @ Error::Conflict(_)) => return self.tell(parent, Delivery::refusal(&cycle, call)),
                        outcome => outcome?,
                    }
                    self.apply(&holder, &EngineEdit::DependantAdded(dependant, hosts.clone()).into())?;
                    return Box::pin(self.pass_on_hosts(vec![holder], &hosts)).await;
                }
                None => {}
            }
        }
        self.plan.on_duplicate = OnDuplicate::TryAgain;
        self.plan.inserts.push(child);
        Ok(())
    }

    async fn resume_called(&mut self, parent: &Arc<Job>, calls: Vec<i64>) -> Result<()> {
        let mut children = self.load(Select::Children(Vec::from_iter(parent.flow_key())), Depth::Outline).await?;
        // A child that was added again has a higher seq than the child that it replaced, so the newer child wins in the
        // map.
        children.sort_by_key(|child| child.seq);
        let by_call: HashMap<_, _> = children.iter().filter_map(|it| Some((it.parent()?.call?, it))).collect();
        for call in calls {
            let child = by_call.get(&call).copied();
            match (Resumption::of(child.map(|child| &**child), call), child) {
                (Resumption::Tell(delivery), _) => self.tell(parent, delivery)?,
                (Resumption::Retry, Some(child)) => {
                    match self.perform(child, &UserEdit::Retry(RetryFrom::Failure).into()).await {
                        Err(refusal @ Error::Conflict(_)) => self.tell(parent, Resumption::refusal(&refusal, call))?,
                        outcome => drop(outcome?),
                    }
                }
                (Resumption::AddAgain, Some(child)) => {
                    for whole in self.rows.jobs(Select::Unlocked(vec![child.seq]), Depth::Whole).await? {
                        let Job { queue, name, data, opts, .. } = Job::clone(&whole);
                        self.add_called(parent, NewJob { queue, name, data, opts }.into_job(self.at()), call).await?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the job that has the child's id or deduplication key. A call that is made afresh after a retry may find
    /// them held by its parent's own failed child, which is then removed to free them.
    async fn holder_of_id_or_key(&mut self, child: &Job) -> Result<Option<Arc<Job>>> {
        let queue = || child.queue.clone();
        let mut holders =
            self.load(Select::Ids { queue: queue(), ids: vec![child.id.clone()] }, Depth::Outline).await?;
        let earlier_key = self.engine.has_plain_hashes().then(|| child.plain_hash()).flatten();
        let keys = Vec::from_iter(child.held_key().cloned().into_iter().chain(earlier_key));
        holders.extend(self.load(Select::Keys { queue: queue(), keys }, Depth::Outline).await?);
        holders.retain(|job| job.is_visible());
        let parent_key = |job: &Job| job.parent().filter(|link| link.call.is_some()).map(|link| link.key);
        let is_own_failure = |job: &Job| job.state == State::Failed && parent_key(job) == parent_key(child);
        if let Some(other) = holders.iter().find(|job| !is_own_failure(job)) {
            return Ok(Some(other.clone()));
        }
        for job in &holders {
            if self.current(job).is_visible() {
                self.apply(job, &UserEdit::Remove.into())?;
            }
        }
        Ok(None)
    }
}

fn is_twin(job: &Job, other: &Job) -> bool {
    job.queue == other.queue && (job.id == other.id || (job.held_key().is_some() && job.held_key() == other.held_key()))
}
