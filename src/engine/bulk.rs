//! Operations on all the jobs of a state. They go a page at a time, so no transaction grows with the queue.

use super::{Engine, FlowLocks};
use crate::clock::Ms;
use crate::input::check_name;
use crate::job::{Edit, Job, State, Text};
use crate::store::{Cursor, Depth, Page, Record, RecordKind, Records, Select};
use crate::{Error, Result};

const PAGE: usize = 1_000;

impl Engine {
    pub async fn drain(&self, queue: Text) -> Result<usize> {
        let delayed = self.edit_all(&queue, State::Delayed, Edit::Remove, |_| true).await?;
        Ok(delayed + self.edit_all(&queue, State::Waiting, Edit::Remove, |_| true).await?)
    }

    /// A finished job's age counts from its end, any other's from its creation.
    pub async fn clean(&self, queue: Text, state: State, older_than: Ms) -> Result<usize> {
        let limit = self.store.now() - older_than;
        self.edit_all(&queue, state, Edit::Remove, move |job| {
            older_than == 0 || job.finished_at.unwrap_or(job.created_at) <= limit
        })
        .await
    }

    pub async fn retry_jobs(&self, queue: Text, state: State) -> Result<usize> {
        if !state.is_finished() {
            return Err(Error::Range(format!(
                "Invalid state: only failed or completed jobs can be retried, not {state} ones"
            )));
        }
        self.edit_all(&queue, state, Edit::Retry, |job| !job.is_cancelled()).await
    }

    pub async fn promote_jobs(&self, queue: Text) -> Result<usize> {
        self.edit_all(&queue, State::Delayed, Edit::Promote, |_| true).await
    }

    pub async fn obliterate(&self, queue: Text, force: bool) -> Result<()> {
        use State::*;
        if let (false, active @ 1..) = (force, self.count(queue.clone(), Active).await?) {
            return Err(Error::Conflict(format!(
                "Cannot obliterate queue {queue:?} while it has active jobs ({active}); wait for them, or pass force: true"
            )));
        }
        self.remove_schedules(queue.clone(), Records::All).await?;
        // In the order in which jobs move, so that none slips behind; then again for those that were retried meanwhile.
        for state in [WaitingChildren, Delayed, Waiting, Active, Delayed, Waiting, Completed, Failed] {
            if force || state != Active {
                self.edit_all(&queue, state, Edit::Remove, |_| true).await?;
            }
        }
        for (scope, _) in self.pause_ends(queue.clone(), true).await? {
            self.resume(queue.clone(), scope).await?;
        }
        let name = queue.clone();
        self.change(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                draft.lock("claims", &queue).await?;
                for kind in [RecordKind::Queue, RecordKind::Window, RecordKind::Settings, RecordKind::Head] {
                    let records = draft.rows.records(&queue, kind, Records::All).await?;
                    draft.plan.records.extend(records.into_iter().map(|record| Record { value: None, ..record }));
                }
                // A worker that is running here still needs the index by name.
                let by_name = draft.rows.records(&queue, RecordKind::ByName, Records::All).await?;
                let unused = by_name.into_iter().filter(|_| !draft.engine.listeners.any(&queue, |_| true));
                draft.plan.records.extend(unused.map(|record| Record { value: None, ..record }));
                Ok(())
            })
        })
        .await?;
        self.announce_settings(name).await;
        Ok(())
    }

    /// A walk stops at the job that was newest when it began, so it ends however fast jobs arrive.
    pub(super) async fn first_page_and_end(
        &self,
        queue: &Text,
        state: State,
        limit: usize,
    ) -> Result<Option<(Page, Cursor)>> {
        let page = Page { newest_first: false, ..Page::first(queue.clone(), state, limit) };
        let newest = Page { newest_first: true, limit: 1, ..page.clone() };
        Ok(self.read(move |rows| rows.page(newest)).await?.pop().map(|last| (page, last)))
    }

    async fn edit_all<F>(&self, queue: &Text, state: State, edit: Edit, is_wanted: F) -> Result<usize>
    where
        F: Fn(&Job) -> bool + Clone + Send + Sync + 'static,
    {
        check_name("queue name", queue)?;
        let Some((mut page, last)) = self.first_page_and_end(queue, state, PAGE).await? else { return Ok(0) };
        let mut total = 0;
        loop {
            let (next, edit, is_wanted) = (page.clone(), edit.clone(), is_wanted.clone());
            let edited = self.change(FlowLocks::NONE, move |draft| {
                Box::pin(async move {
                    let found = draft.rows.page(next).await?;
                    let mut seqs: Vec<_> = found.iter().filter(|at| **at <= last).map(|at| at.seq).collect();
                    seqs.sort_unstable();
                    let mut jobs = draft.load(Select::Seqs(seqs), Depth::Outline).await?;
                    jobs.sort_by_key(|job| job.position);
                    let mut count = 0;
                    for job in jobs {
                        let job = draft.current(&job);
                        if job.state == state && job.is_visible() && is_wanted(&job) {
                            match draft.perform(&job, &edit).await {
                                // A parent that cannot be retried must not keep the others from it.
                                Err(Error::Conflict(_)) => {}
                                outcome => count += outcome.map(|_| 1)?,
                            }
                        }
                    }
                    Ok((count, found.last().copied().filter(|end| *end < last)))
                })
            });
            let count;
            (count, page.after) = edited.await?;
            total += count;
            if page.after.is_none() {
                return Ok(total);
            }
            self.leave_thread().await;
        }
    }
}
