//! Attaches jobs' logs and attempts to their rows. An entry never changes, so a long history is
//! kept for a while, and only what has been added since is read.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Engine, FlowLocks};
use crate::Result;
use crate::job::{Details, Job, Seq};
use crate::store::{Depth, EntryRange, Rows, Select};

/// A shorter history costs no more to read than its row.
const LEAST_REMEMBERED: i64 = 16;
const MOST_BYTES_PER_GENERATION: usize = 8 << 20;

#[derive(Default)]
pub struct Histories(Mutex<Generations>);

/// When the newer one is full the older one is dropped, so what is in use stays.
#[derive(Default)]
struct Generations {
    newer: HashMap<Seq, (Arc<Details>, usize)>,
    older: HashMap<Seq, (Arc<Details>, usize)>,
    bytes: usize,
}

impl Histories {
    /// Only for versions that are committed: the numbers of a write that failed are used again.
    pub fn remember<'a>(&self, jobs: impl IntoIterator<Item = &'a Arc<Job>>) {
        for job in jobs {
            if let Some(details) = job.details.as_ref().filter(|_| job.history_len() >= LEAST_REMEMBERED)
                && job.has_history_attached()
            {
                let (Generations { newer, older, bytes }, size) = (&mut *self.0.lock(), job.history_bytes());
                let replaced = newer.insert(job.seq, (details.clone(), size));
                *bytes = *bytes + size - replaced.map_or(0, |(_, size)| size);
                if *bytes > MOST_BYTES_PER_GENERATION {
                    (*older, *bytes) = (std::mem::take(newer), 0);
                }
            }
        }
    }

    /// Completes those jobs whose history is all remembered, and returns what is to be read for the others.
    fn recall(&self, jobs: &mut [Arc<Job>]) -> Vec<EntryRange> {
        let mut missing = Vec::new();
        for job in jobs.iter_mut().filter(|job| !job.has_history_attached()) {
            let known = {
                let Generations { newer, older, .. } = &*self.0.lock();
                newer.get(&job.seq).or(older.get(&job.seq)).map(|(details, _)| details.clone())
            };
            let ranges = Arc::make_mut(job).reuse_history(&known.unwrap_or_default());
            let ranges = ranges.into_iter().filter(|(_, extent)| !extent.is_empty());
            missing.extend(ranges.map(|(kind, extent)| EntryRange { job: job.seq, kind, extent }));
        }
        missing
    }

    async fn attach(&self, rows: &dyn Rows, jobs: &mut [Arc<Job>]) -> Result<()> {
        let missing = self.recall(jobs);
        if missing.is_empty() {
            return Ok(());
        }
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        rows.entries(missing).await?.into_iter().for_each(|(job, entry)| found.entry(job).or_default().push(entry));
        for job in jobs.iter_mut().filter(|job| !job.has_history_attached()) {
            let entries = found.get(&job.seq).map_or(&[][..], Vec::as_slice);
            Arc::make_mut(job).complete_history(entries);
        }
        Ok(())
    }
}

impl Engine {
    /// For rows that a claim or an insert has returned. It goes as a transaction, which never waits behind reads.
    pub async fn with_history(&self, mut jobs: Vec<Arc<Job>>) -> Result<Vec<Arc<Job>>> {
        if self.histories.recall(&mut jobs).is_empty() {
            return Ok(jobs);
        }
        self.change(FlowLocks::NONE, move |draft| {
            Box::pin(async move { draft.engine.histories.attach(draft.rows, &mut jobs).await.map(|()| jobs) })
        })
        .await
    }

    /// Reads jobs, with their history unless `depth` is an outline.
    pub(super) async fn load(&self, rows: &dyn Rows, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let mut jobs = rows.jobs(select, depth).await?;
        if depth != Depth::Outline {
            self.histories.attach(rows, &mut jobs).await?;
        }
        Ok(jobs)
    }
}
