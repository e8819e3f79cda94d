//! The state that all of this node's readers of one job's output share: an observer of the job, and a cache of the most
//! recently read entries.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::engine::Engine;
use crate::engine::combiner::Combiner;
use crate::events::{ObserverId, Start};
use crate::job::output::{Pack, Withdrawal};
use crate::job::{EntryKind, Extent, Job, Seq, Target};
use crate::store::{Depth, EntryRange};
use crate::{Error, Result};

const PAGE_ENTRIES: i64 = 512;
const PAGE_BYTES: u64 = 256 << 10;
/// A range of up to this many entries is read without first asking for the entries' sizes.
const FEW_ENTRIES: i64 = 4;
const MOST_KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Feeds {
    by_job: Mutex<HashMap<Seq, Weak<Feed>>>,
    finding: Combiner<Target, Option<Arc<Job>>>,
}

pub struct Feed {
    pub engine: Arc<Engine>,
    seq: Seq,
    observer: ObserverId,
    /// The newest known version of the job, or `None` once the job has been purged. The sender is dropped when the job
    /// ends or the store closes.
    pub latest: watch::Receiver<Option<Arc<Job>>>,
    /// The cache. Its lock is held during a read from the store, so that another reader who wants the same entries
    /// waits and then finds them cached.
    read: tokio::sync::Mutex<Read>,
}

#[derive(Default)]
struct Read {
    /// The version of the job for which this cache was started.
    of: Option<Arc<Job>>,
    withdrawals: Arc<Vec<Withdrawal>>,
    packs: HashMap<i64, Arc<Pack>>,
    /// The entry number and size of each cached pack, in the order in which they were read, which is the order of
    /// eviction.
    order: VecDeque<(i64, usize)>,
    bytes: usize,
}

impl Engine {
    /// Returns the job's outline, from a read that began after this call. Concurrent callers share one read.
    pub(super) async fn find_for_output(&self, target: Target) -> Result<Option<Arc<Job>>> {
        let find_all = |targets: Vec<Target>| async move {
            let found = self.read_targets(&targets.iter().cloned().collect(), Depth::Outline).await;
            let found = found.map(|jobs| HashMap::<_, _>::from_iter(jobs.into_iter().flat_map(Target::each_for)));
            targets
                .iter()
                .map(|target| found.as_ref().map(|found| found.get(target).cloned()).map_err(Clone::clone))
                .collect()
        };
        self.feeds.finding.ask(target, find_all).await
    }

    pub(super) fn feed_of(&self, job: &Arc<Job>) -> Arc<Feed> {
        let shared = self.feeds.by_job.lock().get(&job.seq).and_then(Weak::upgrade);
        // A feed that has seen the job finish no longer observes it, so the feed cannot be reused after a retry.
        let is_current = |feed: &Arc<Feed>| {
            let is_live = |seen: &Job| !seen.state.is_finished() || seen.version == job.version;
            feed.latest.borrow().as_ref().is_some_and(|seen| seen.is_same_job(job) && is_live(seen))
        };
        if let Some(feed) = shared.filter(is_current) {
            return feed;
        }
        let (sender, latest) = watch::channel(Some(job.clone()));
        let target = Target::of(job);
        let (seq, first) = (job.seq, job.clone());
        let sink = move |_, job: Option<&Arc<Job>>| {
            drop(sender.send_replace(job.filter(|job| job.is_same_job(&first)).cloned()))
        };
        let observer = self.add_observer(target, Box::new(sink), Start::ReadOutline);
        let feed = Arc::new(Feed { engine: self.shared(), seq, observer, latest, read: Default::default() });
        self.feeds.by_job.lock().insert(seq, Arc::downgrade(&feed));
        feed
    }
}

impl Feed {
    /// Locks the cache, and empties it if it was filled during another run of the job. The store may have lost those
    /// entries in a failover, and given their numbers to others.
    async fn read_for(&self, job: &Arc<Job>) -> tokio::sync::MutexGuard<'_, Read> {
        let mut read = self.read.lock().await;
        if !read.of.as_ref().is_some_and(|earlier| earlier.is_same_run(job)) {
            *read = Read { of: Some(job.clone()), ..Read::default() };
        }
        read
    }

    /// Returns all withdrawals up to this version of the job, and perhaps later withdrawals too.
    pub async fn withdrawals(&self, job: &Arc<Job>) -> Result<Arc<Vec<Withdrawal>>> {
        let (mut read, count) = (self.read_for(job).await, job.details().entries.of(EntryKind::Withdrawal).next);
        let extent = Extent { first: read.withdrawals.len() as i64, next: count };
        if !extent.is_empty() {
            let range = EntryRange::of(job, EntryKind::Withdrawal, extent);
            for (_, entry) in self.engine.read(move |rows| rows.entries(vec![range])).await? {
                Arc::make_mut(&mut read.withdrawals).push(serde_json::from_str(entry.body.as_str()).map_err(damaged)?);
            }
        }
        Ok(read.withdrawals.clone())
    }

    /// Returns one page of entries from the start of `wanted`. The page is empty if the first entry has been deleted.
    pub async fn page(&self, job: &Arc<Job>, wanted: Extent) -> Result<Vec<Arc<Pack>>> {
        let mut read = self.read_for(job).await;
        if !read.packs.contains_key(&wanted.first) {
            let extent = Extent { next: wanted.next.min(wanted.first + PAGE_ENTRIES), ..wanted };
            let mut range = EntryRange::of(job, EntryKind::Chunk, extent);
            let entries = self.engine.read(move |rows| {
                Box::pin(async move {
                    if range.extent.len() > FEW_ENTRIES {
                        range.extent.next =
                            range.extent.first + page_length(rows.entry_sizes(range.clone()).await?) as i64;
                    }
                    rows.entries(vec![range]).await
                })
            });
            let entries = entries.await?;
            read.make_room();
            for (_, entry) in entries {
                let (pack, size) =
                    (serde_json::from_str(entry.body.as_str()).map_err(damaged)?, entry.body.as_str().len());
                if read.packs.insert(entry.number, Arc::new(pack)).is_none() {
                    read.order.push_back((entry.number, size));
                    read.bytes += size;
                }
            }
        }
        let known = (wanted.first..wanted.next).take(PAGE_ENTRIES as usize).map_while(|number| read.packs.get(&number));
        let mut packs: Vec<_> = known.cloned().collect();
        packs.truncate(page_length(packs.iter().map(|pack| pack.1.iter().map(|it| it.as_str().len() as u64).sum())));
        Ok(packs)
    }
}

impl Read {
    fn make_room(&mut self) {
        while self.bytes > MOST_KEPT_BYTES
            && let Some((number, size)) = self.order.pop_front()
        {
            self.packs.remove(&number);
            self.bytes -= size;
        }
    }
}

/// Returns how many entries of these sizes fit in a page. A page takes at least one entry, however large.
fn page_length(sizes: impl IntoIterator<Item = u64>) -> usize {
    let starts = sizes.into_iter().scan(0, |bytes, size| Some(std::mem::replace(bytes, *bytes + size)));
    starts.take_while(|start| *start < PAGE_BYTES).count()
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::Store(format!("A stored part of the output is damaged: {cause}"))
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.engine.unobserve(&self.observer);
        let mut feeds = self.engine.feeds.by_job.lock();
        if feeds.get(&self.seq).is_some_and(|feed| feed.strong_count() == 0) {
            feeds.remove(&self.seq);
        }
    }
}
