//! Reading and changing single jobs.

use std::sync::Arc;

use super::{Draft, Engine};
use crate::Result;
use crate::input::check_name;
use crate::job::filter::Status;
use crate::job::{Edit, Job, State, Target, Text, UserEdit, check_payload};
use crate::store::{Cursor, Depth, Page, Rows, Select};

impl Target {
    /// Returns the selection that finds this job. An invalid id gives `None`: no job can have it, and a store might
    /// fail on it.
    fn select(&self) -> Result<Option<Select>> {
        check_name("queue name", &self.queue)?;
        let by_id = || Select::Ids { queue: self.queue.clone(), ids: vec![self.id.clone()] };
        Ok(check_name("id", &self.id).ok().map(|()| self.seq.map_or_else(by_id, |seq| Select::Seqs(vec![seq]))))
    }
}

impl Draft<'_> {
    pub(super) async fn load_target(&mut self, target: &Target, depth: Depth) -> Result<Arc<Job>> {
        let found = self.load(target.select()?.ok_or_else(|| target.not_found())?, depth).await?.pop();
        found.filter(|job| target.names(job)).ok_or_else(|| target.not_found())
    }
}

impl Engine {
    pub async fn job(&self, target: &Target) -> Result<Option<Arc<Job>>> {
        let found = self.select(Vec::from_iter(target.select()?), Depth::Whole).await?;
        Ok(found.into_iter().find(|job| job.is_visible() && target.names(job)))
    }

    /// Returns the job with this id, or else the most recently removed job with the id, until its tombstone is purged.
    pub async fn latest(&self, target: &Target) -> Result<Option<Arc<Job>>> {
        let latest =
            target.select()?.map(|_| Select::Latest { queue: target.queue.clone(), ids: vec![target.id.clone()] });
        Ok(self.select(Vec::from_iter(latest), Depth::Whole).await?.pop())
    }

    /// Returns a page of jobs, and the cursor for the next page if there is one.
    pub async fn list(&self, page: Page, depth: Depth) -> Result<(Vec<Arc<Job>>, Option<Cursor>)> {
        check_name("queue name", &page.queue)?;
        let engine = self.shared();
        self.read(move |rows| {
            Box::pin(async move {
                let (state, limit) = (page.state, page.limit);
                let mut found = rows.page(Page { limit: limit.saturating_add(1), ..page }).await?;
                let has_more = found.len() > limit;
                found.truncate(limit);
                let mut jobs = engine.load(rows, Select::Seqs(found.iter().map(|at| at.seq).collect()), depth).await?;
                jobs.retain(|job| job.state == state && job.is_visible());
                Ok((jobs, found.last().copied().filter(|_| has_more)))
            })
        })
        .await
    }

    /// Reads the outlines of all of a queue's jobs in one state, a page at a time, and collects what `pick` returns.
    pub(super) async fn pick_from_state<T>(
        &self,
        queue: Text,
        state: State,
        pick: fn(&Job) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (mut page, mut picked) = (Some(Page::first(queue, state, self.rows_per_step())), Vec::new());
        while let Some(asked) = page {
            let (jobs, after) = self.list(asked.clone(), Depth::Outline).await?;
            picked.extend(jobs.iter().filter_map(|job| pick(job)));
            page = after.map(|after| Page { after: Some(after), ..asked });
            self.move_to_runtime_thread().await;
        }
        Ok(picked)
    }

    /// Returns one page of a job's children as outlines, and the total number of matching children. Removed children
    /// are left out of both.
    pub async fn page_of_children(
        &self,
        parent: &Target,
        only_failed: bool,
        skip: usize,
        limit: usize,
    ) -> Result<(Vec<Arc<Job>>, u64)> {
        let Some(key) = self.outline(parent).await?.flow_key() else { return Ok((Vec::new(), 0)) };
        self.read(move |rows| {
            Box::pin(async move {
                let page = rows.jobs(Select::ChildPage { key, only_failed, skip, limit }, Depth::Outline).await?;
                Ok((page, rows.count_children(key, only_failed).await?))
            })
        })
        .await
    }

    pub(super) async fn outline(&self, target: &Target) -> Result<Arc<Job>> {
        let found = self.select(Vec::from_iter(target.select()?), Depth::Outline).await?;
        found.into_iter().find(|job| job.is_visible() && target.names(job)).ok_or_else(|| target.not_found())
    }

    pub async fn parent(&self, child: &Target) -> Result<Option<Arc<Job>>> {
        let child = self.outline(child).await?;
        let Some(link) = child.parent() else { return Ok(None) };
        let parent = self.job(&Target { queue: link.queue.clone(), id: link.id.clone(), seq: None }).await?;
        Ok(parent.filter(|parent| parent.flow_key() == Some(link.key)))
    }

    /// Refuses an edit that is invalid for any job, before a transaction is spent on it.
    pub fn check_edit(&self, edit: &Edit) -> Result<()> {
        if let Edit::User(UserEdit::UpdateData(data)) = edit {
            check_payload("data", data, self.options.max_payload_bytes)?;
        }
        edit.check()
    }

    pub async fn edit(&self, target: Target, edit: Edit) -> Result<Arc<Job>> {
        self.edit_if(target, edit, Vec::new()).await
    }

    /// Applies `removal` to a job, and removes all of the job's descendants in the same commit.
    pub async fn remove_tree(&self, target: Target, removal: UserEdit, meant_for: Vec<Status>) -> Result<Arc<Job>> {
        self.change(move |draft| {
            Box::pin(async move {
                let job = draft.load_target(&target, Depth::Whole).await?;
                Status::expect(&job, &meant_for)?;
                let removed = draft.apply(&job, &removal.into())?;
                draft.remove_descendants(&job).await.and(Ok(removed))
            })
        })
        .await
    }

    /// Applies the edit only if the job is in one of the states in `meant_for`. An empty list allows any state.
    pub async fn edit_if(&self, target: Target, edit: Edit, meant_for: Vec<Status>) -> Result<Arc<Job>> {
        self.check_edit(&edit)?;
        // The caller of a progress update, a log edit or a delivery does not use the returned job, so the payload is
        // read only if an observer on this node needs it.
        let depth = if (edit.is_note() || matches!(edit, Edit::User(UserEdit::Deliver(_))))
            && !self.observers.any_needs_whole_job(&target.id)
        {
            Depth::WithoutPayload
        } else {
            Depth::Whole
        };
        self.change(move |draft| {
            Box::pin(async move {
                let job = draft.load_target(&target, depth).await?;
                Status::expect(&job, &meant_for)?;
                draft.plan.is_adding = matches!(
                    edit,
                    Edit::User(UserEdit::Deliver(_))
                        | Edit::User(UserEdit::UpdateData(_))
                        | Edit::User(UserEdit::Log(_))
                );
                draft.perform(&job, &edit).await
            })
        })
        .await
    }
}

/// Reads the outlines of a page of jobs, without locking their rows.
pub(super) async fn outlines_of(rows: &dyn Rows, page: Page) -> Result<Vec<Arc<Job>>> {
    let seqs = rows.page(page).await?.iter().map(|at| at.seq).collect();
    rows.jobs(Select::Unlocked(seqs), Depth::Outline).await
}
