//! Gives a job's dependants the news of its end or retry, as far as one transaction should. What is left over becomes
//! [backlog](crate::engine::backlog).

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Draft;
use crate::job::graph::{Dependant, News};
use crate::job::{EngineEdit, Entry, EntryKind, Job, RetryFrom, Seq, UserEdit};
use crate::store::EntryRange;
use crate::{Error, Result};

/// Each link of a chain takes trips to the store of its own, and so counts as this many rows.
const ROWS_PER_LEVEL: i64 = 25;
const MOST_RESULT_BYTES: i64 = 16 << 20;

/// How many more rows a transaction may change for links between jobs, and how many bytes of results it may copy.
pub struct Budget {
    rows: i64,
    bytes: i64,
    is_unused: bool,
}

impl Budget {
    pub(super) fn new(rows: usize) -> Self {
        Self { rows: rows as i64, bytes: MOST_RESULT_BYTES, is_unused: true }
    }

    /// Allows for work that is in proportion to what the transaction was asked to do anyway.
    pub fn allow(&mut self, rows: usize) {
        self.rows += rows as i64;
    }

    /// How many jobs may be given this result, or none. The first is always allowed, so that the work advances.
    pub fn room_for(&self, result_bytes: usize) -> i64 {
        self.rows.min(self.bytes / result_bytes.max(1) as i64).max(self.is_unused.into())
    }

    pub fn spend(&mut self, rows: i64, result_bytes: usize) {
        (self.rows, self.bytes) = (self.rows - rows, self.bytes - rows * result_bytes as i64);
        self.is_unused &= rows == 0;
    }
}

pub fn result_bytes(job: &Job) -> usize {
    job.result.as_ref().map_or(0, |result| result.as_str().len())
}

impl Draft<'_> {
    pub(in crate::engine) async fn tell_dependants(&mut self, jobs: Vec<Arc<Job>>) -> Result<()> {
        if self.budget.is_unused {
            self.budget.allow(jobs.len());
        }
        let mut notifiers = BTreeMap::new();
        for job in BTreeMap::from_iter(jobs.iter().map(|job| (job.seq, job))).into_values() {
            let job = self.current(job);
            // A dependant that this transaction adds is not stored yet, so it is told by the next.
            let stored = self.jobs.get(&job.seq).map_or(0, |write| write.before.waiting_dependants().next);
            let notification =
                job.news_for_dependants().map(|it| it.first_part(self.budget.room_for(result_bytes(&job)), stored));
            if let Some(notification) = notification.filter(|notification| !notification.to.is_empty()) {
                self.budget.spend(notification.to.len(), result_bytes(&job));
                self.apply(&job, &EngineEdit::Notified(notification).into())?;
                notifiers.insert(job.seq, (job, notification));
            }
        }
        if notifiers.is_empty() {
            return Ok(());
        }
        self.budget.spend(ROWS_PER_LEVEL, 0);
        let mut revived = Vec::new();
        let ranges = notifiers
            .values()
            .map(|(job, notification)| EntryRange::of(job, EntryKind::Dependant, notification.to))
            .collect();
        for (notifier, dependant, job) in self.load_dependants(ranges).await? {
            let (notifier, notification) = &notifiers[&notifier];
            if let Some(edit) =
                dependant.edit_for(notification.news, notifier).filter(|_| self.current(&job).is_visible())
            {
                revived.extend(Some(self.apply(&job, &edit)?).filter(|_| notification.news == News::Retried));
            }
        }
        for job in revived {
            if self.current(&job).is_to_be_revived() {
                self.revive(&job).await?;
            }
        }
        Ok(())
    }

    async fn revive(&mut self, job: &Arc<Job>) -> Result<()> {
        if job.flow_key().is_none() {
            let job = self.apply(job, &UserEdit::Retry(RetryFrom::Failure).into())?;
            return self.reclaim_key(&job).await;
        }
        // A parent whose own children cannot be retried stays failed, and must not keep the dependency from its retry.
        match Box::pin(self.retry_with_descendants(job, &RetryFrom::Failure)).await {
            Err(Error::Conflict(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Locks the dependants in these entries that still exist. Each comes after the seq of the job that it waits for.
    pub(super) async fn load_dependants(&mut self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Dependant, Arc<Job>)>> {
        let entries = self.rows.entries(ranges).await?;
        let parse = |(seq, entry): (Seq, Entry)| Some((seq, Dependant::in_entry(&entry)?));
        let listed = Vec::from_iter(entries.into_iter().filter_map(parse));
        let jobs = self.load_by_ids(Vec::from_iter(listed.iter().map(|(_, it)| (&it.queue, &it.id))), false).await?;
        let with_job = |(seq, dependant): (Seq, Dependant)| {
            let job = jobs.get(&(dependant.queue.clone(), dependant.id.clone())).filter(|job| dependant.is(job))?;
            Some((seq, dependant, job.clone()))
        };
        Ok(listed.into_iter().filter_map(with_job).collect())
    }
}
