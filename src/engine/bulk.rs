//! Operations on many jobs. They go a page at a time, so no transaction grows with the queue.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Engine;
use super::operations::{Walk, depth_for};
use crate::clock::Ms;
use crate::engine::CLAIMS;
use crate::input::check_name;
use crate::job::filter::{Filter, FilterOptions, Status};
use crate::job::{Edit, Job, RetryFrom, State, Text, UserEdit};
use crate::store::{Cursor, Record, RecordKind, Records, Select};
use crate::{Error, Result};

/// The states in the order in which a job normally passes through them. A bulk action visits them in this order, so
/// that a job that advances meanwhile moves into a state that is still to be visited.
const LIFECYCLE_ORDER: [State; 6] =
    [State::WaitingChildren, State::Delayed, State::Waiting, State::Active, State::Completed, State::Failed];

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BulkAction {
    Retry,
    Cancel,
    Remove,
}

impl BulkAction {
    fn applies_to(self, status: Status) -> bool {
        self == Self::Remove || status.state().is_finished() == (self == Self::Retry)
    }

    /// The states that the action applies to when the filter names none.
    pub fn usual(self) -> impl Iterator<Item = Status> {
        Status::all()
            .filter(move |it| self.applies_to(*it) && (self != Self::Retry || *it == Status::Is(State::Failed)))
    }

    pub fn check(self, filter: &FilterOptions) -> Result<()> {
        if filter.text.as_deref() == Some("") {
            return Err(Error::Range(
                "Invalid text: an empty one would match every job; leave it out to mean that".into(),
            ));
        }
        let allowed = match self {
            Self::Retry => "failed or completed jobs can be retried",
            _ => "unfinished jobs can be cancelled",
        };
        let refuse =
            |status: &Status| Err(Error::Range(format!("Invalid state: only {allowed}, not {} ones", status.as_str())));
        filter.states.iter().flatten().find(|status| !self.applies_to(**status)).map_or(Ok(()), refuse)
    }
}

impl Engine {
    pub async fn drain(&self, queue: Text) -> Result<usize> {
        let mut filter = Filter::any_of([State::Delayed, State::Waiting].into_iter().map(Status::Is));
        // Jobs with recorded steps are kept, because their work is partly done. That is so whether the job is sleeping,
        // has just been woken or is waiting for its next attempt.
        filter.except = Some(Job::has_steps);
        self.edit_all(&queue, filter, UserEdit::Remove.into(), usize::MAX).await
    }

    /// Removes the jobs in `state` that are at least `older_than` old. A finished job's age counts from when it
    /// finished, and any other job's age from when it was created.
    pub async fn clean(&self, queue: Text, state: State, older_than: Ms) -> Result<usize> {
        let mut filter = Filter::whole(state);
        if older_than > 0 {
            filter.period.end = self.store.now() - older_than + 1;
        }
        self.edit_all(&queue, filter, UserEdit::Remove.into(), usize::MAX).await
    }

    /// Applies the action to at most `most` jobs that match the filter, and returns how many jobs it changed.
    pub async fn bulk(
        &self,
        queue: Text,
        action: BulkAction,
        filter: FilterOptions,
        most: Option<usize>,
    ) -> Result<usize> {
        action.check(&filter)?;
        let edit = match action {
            BulkAction::Retry => UserEdit::Retry(RetryFrom::Failure).into(),
            BulkAction::Cancel => UserEdit::Cancel.into(),
            BulkAction::Remove => UserEdit::Remove.into(),
        };
        let filter = Filter::new(filter, action.usual(), self.store.now())?;
        self.edit_all(&queue, filter, edit, most.unwrap_or(usize::MAX)).await
    }

    pub async fn promote_jobs(&self, queue: Text) -> Result<usize> {
        let mut filter = Filter::whole(State::Delayed);
        filter.except = Some(Job::is_suspended);
        self.edit_all(&queue, filter, UserEdit::Promote.into(), usize::MAX).await
    }

    pub async fn obliterate(&self, queue: Text, force: bool) -> Result<()> {
        use State::*;
        if let (false, active @ 1..) = (force, self.count(queue.clone(), Active).await?) {
            return Err(Error::Conflict(format!(
                "Cannot obliterate queue {queue:?} while it has active jobs ({active}); wait for them, or pass force: true"
            )));
        }
        self.remove_schedules(queue.clone(), Records::All).await?;
        // The delayed and waiting states are visited twice, to catch active jobs that went back for a retry meanwhile.
        for state in [WaitingChildren, Delayed, Waiting, Active, Delayed, Waiting, Completed, Failed] {
            if force || state != Active {
                self.edit_all(&queue, Filter::whole(state), UserEdit::Obliterate.into(), usize::MAX).await?;
            }
        }
        for (scope, _) in self.pause_ends(queue.clone(), true).await? {
            self.resume(queue.clone(), scope).await?;
        }
        // Once the queue's timers are gone, nothing else may come to drop its jobs from the throttles' lines.
        while self.serve_throttles(&queue, Records::All).await?.1 > 0 {}
        // The record that enables the index by name is kept if this node has a worker on the queue, since that worker
        // may still claim by name.
        let by_name = (!self.listeners.any(&queue, |_| true)).then_some(RecordKind::ByName);
        for kind in RecordKind::OBLITERATED.into_iter().chain(by_name) {
            self.delete_records((CLAIMS, &queue), kind, Text::default()..Records::LAST_KEY).await?;
        }
        self.delete_history(&queue).await?;
        self.announce_settings(queue).await;
        Ok(())
    }

    /// Deletes a queue's records of one kind within a range of keys, a page at a time. `lock` is the name of the lock
    /// that guards those records.
    pub(super) async fn delete_records(
        &self,
        (lock, queue): (&'static str, &Text),
        kind: RecordKind,
        keys: Range<Text>,
    ) -> Result<()> {
        let limit = self.store.rows_per_step();
        loop {
            let (queue, page) =
                (queue.clone(), Records::Between { from: keys.start.clone(), to: keys.end.clone(), limit });
            let deleting = self.change(move |draft| {
                Box::pin(async move {
                    draft.lock(lock, &queue).await?;
                    draft.plan.records =
                        draft.rows.records(&queue, kind, page).await?.into_iter().map(Record::deletion).collect();
                    Ok(draft.plan.records.len())
                })
            });
            if deleting.await? < limit {
                return Ok(());
            }
        }
    }

    async fn edit_all(&self, queue: &Text, filter: Filter, edit: Edit, most: usize) -> Result<usize> {
        check_name("queue name", queue)?;
        let (filter, mut total) = (Arc::new(filter), 0);
        let states = Vec::from_iter(LIFECYCLE_ORDER.into_iter().filter(|state| filter.has_state(*state)));
        // The action can itself finish a job, as a cancel does, and that job must not then match the filter as a
        // finished job. So the last job of each finished state is noted before any job is changed.
        let mut ends = HashMap::new();
        for state in states.iter().filter(|state| state.is_finished() && states.len() < LIFECYCLE_ORDER.len()) {
            ends.insert(*state, self.last_of(queue, *state).await?);
        }
        for state in states {
            let end = match ends.remove(&state) {
                Some(end) => end,
                None => self.last_of(queue, state).await?,
            };
            let Some(last) = end else { continue };
            let mut walk = Walk::new(queue.clone(), state, filter.clone(), false);
            walk.bounds = *walk.bounds.start()..=last.min(*walk.bounds.end());
            while total < most
                && let Some(matches) = walk.next(self).await?
            {
                for matches in matches.chunks(self.store.rows_per_step()) {
                    total +=
                        self.edit_matches(queue.clone(), matches, filter.clone(), edit.clone(), most - total).await?;
                }
            }
        }
        Ok(total)
    }

    /// Edits the matched jobs in one transaction. The filter is checked again once the rows are locked, because a job
    /// may have changed since it was found, and a failover may have given its seq to a job of another queue.
    async fn edit_matches(
        &self,
        queue: Text,
        matches: &[Cursor],
        filter: Arc<Filter>,
        edit: Edit,
        most: usize,
    ) -> Result<usize> {
        let mut seqs: Vec<_> = matches.iter().map(|at| at.seq).collect();
        seqs.sort_unstable();
        self.change(move |draft| {
            Box::pin(async move {
                let mut jobs = draft.load(Select::Seqs(seqs), depth_for(&filter)).await?;
                jobs.retain(|job| job.queue == queue && filter.matches(job));
                jobs.sort_by_key(|job| job.position);
                let mut count = 0;
                for job in &jobs {
                    if count < most && filter.matches(&draft.current(job)) {
                        match draft.perform(job, &edit).await {
                            // A job that cannot be retried or removed is skipped, so that it does not block the rest.
                            Ok(_) | Err(Error::Conflict(_)) => {}
                            Err(error) => return Err(error),
                        }
                    }
                    // A job also counts if it changed as a result of the edit to another job in its flow.
                    count += usize::from(count < most && draft.current(job).version != job.version);
                }
                Ok(count)
            })
        })
        .await
    }
}
