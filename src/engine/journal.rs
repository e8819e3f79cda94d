//! Attaches each job's journal (its logs and attempts) to its row. An entry never changes, so long journals are cached,
//! and only the entries added since are read. Checksums in the row show whether the cached entries and the new entries
//! belong together, which they may not after a failover.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Engine;
use crate::Result;
use crate::job::{Details, Job, Seq};
use crate::store::{Depth, EntryRange, Rows, Select};

/// A journal with fewer entries is not cached, because it costs no more to read than its row.
const MIN_CACHED_ENTRIES: i64 = 16;
const MOST_BYTES_PER_GENERATION: usize = 8 << 20;

#[derive(Default)]
pub struct Journals(Mutex<Generations>);

/// A cache in two generations. When the newer generation is full, it replaces the older one, so journals that are in
/// use stay cached.
#[derive(Default)]
struct Generations {
    newer: HashMap<Seq, (Arc<Details>, usize)>,
    older: HashMap<Seq, (Arc<Details>, usize)>,
    bytes: usize,
}

impl Journals {
    /// Caches the jobs' journals. Pass only committed versions, because the entry numbers of a failed write are used
    /// again for other entries.
    pub fn remember<'a>(&self, jobs: impl IntoIterator<Item = &'a Arc<Job>>) {
        for job in jobs {
            if let Some(details) = job.details.as_ref().filter(|_| job.journal_len() >= MIN_CACHED_ENTRIES)
                && job.has_journal_attached()
            {
                let (Generations { newer, older, bytes }, size) = (&mut *self.0.lock(), job.journal_bytes());
                let replaced = newer.insert(job.seq, (details.clone(), size));
                *bytes = *bytes + size - replaced.map_or(0, |(_, size)| size);
                if *bytes > MOST_BYTES_PER_GENERATION {
                    (*older, *bytes) = (std::mem::take(newer), 0);
                }
            }
        }
    }

    fn of(&self, job: &Job) -> Arc<Details> {
        let Generations { newer, older, .. } = &*self.0.lock();
        newer.get(&job.seq).or(older.get(&job.seq)).map(|(details, _)| details.clone()).unwrap_or_default()
    }

    /// Attaches the journals that are wholly in the cache, and returns whether every job now has its journal.
    fn recall(&self, jobs: &mut [Arc<Job>]) -> bool {
        for job in jobs.iter_mut().filter(|job| !job.has_journal_attached()) {
            let known = self.of(job);
            Arc::make_mut(job).reuse_journal(&known);
        }
        jobs.iter().all(|job| job.has_journal_attached())
    }

    async fn attach(&self, rows: &dyn Rows, jobs: &mut [Arc<Job>]) -> Result<()> {
        let lacking = jobs.iter_mut().filter(|job| !job.has_journal_attached());
        let failed_checksum = complete(rows, lacking.map(|job| (self.of(job), Arc::make_mut(job))).collect()).await?;
        complete(rows, failed_checksum.into_iter().map(|job| (Arc::default(), job)).collect()).await.map(drop)
    }
}

/// Completes each job's journal from the cached entries that are paired with the job, reading the rest from the store.
/// Returns the jobs whose cached entries failed the checksum.
async fn complete<'a>(rows: &dyn Rows, mut jobs: Vec<(Arc<Details>, &'a mut Job)>) -> Result<Vec<&'a mut Job>> {
    let mut missing = Vec::new();
    for (known, job) in &mut jobs {
        let ranges = job.reuse_journal(known).into_iter().filter(|(_, extent)| !extent.is_empty());
        missing.extend(ranges.map(|(kind, extent)| EntryRange::of(job, kind, extent)));
    }
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    rows.entries(missing).await?.into_iter().for_each(|(job, entry)| found.entry(job).or_default().push(entry));
    let fails_checksum = |(known, job): &mut (Arc<Details>, &mut Job)| {
        !job.complete_journal(found.get(&job.seq).map_or(&[][..], Vec::as_slice), known)
    };
    Ok(jobs.extract_if(.., fails_checksum).map(|(_, job)| job).collect())
}

impl Engine {
    /// Attaches journals to the rows that a claim or an insert has returned. The read runs as a transaction, because a
    /// transaction never waits behind queued reads.
    pub async fn with_journal(&self, mut jobs: Vec<Arc<Job>>) -> Result<Vec<Arc<Job>>> {
        if self.journals.recall(&mut jobs) {
            return Ok(jobs);
        }
        self.change(move |draft| {
            Box::pin(async move { draft.engine.journals.attach(draft.rows, &mut jobs).await.map(|()| jobs) })
        })
        .await
    }

    /// Reads jobs, and attaches their journals unless `depth` is [`Depth::Outline`].
    pub(super) async fn load(&self, rows: &dyn Rows, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let mut jobs = rows.jobs(select, depth).await?;
        if depth != Depth::Outline {
            self.journals.attach(rows, &mut jobs).await?;
        }
        Ok(jobs)
    }
}
