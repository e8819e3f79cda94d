//! The checks that an add needs beyond the store's unique ids and keys: a deduplication key's `ttl`, and a group's
//! `maxSize`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::engine::Engine;
use crate::job::{EngineEdit, Job, State, Text, key_has_expired};
use crate::store::{Depth, Lock, Rows, Select};
use crate::{Error, Result};

impl Engine {
    /// Releases the deduplication key of each stored job that is older than the `ttl` of an incoming job with the same
    /// key, so that the incoming job is not treated as a duplicate.
    pub(in crate::engine) async fn release_expired_keys(&self, jobs: &[Job]) -> Result<()> {
        let incoming: HashMap<_, _> =
            jobs.iter().filter(|job| has_ttl(job)).map(|job| ((&job.queue, job.held_key()), job)).collect();
        let selects: Vec<_> = by_queue(incoming.values().copied(), Job::held_key)
            .map(|(queue, keys)| Select::Keys { queue, keys })
            .collect();
        if selects.is_empty() {
            return Ok(());
        }
        let (holders, now) = (self.select(selects, Depth::Outline).await?, self.store.now());
        let has_expired = |holder: &&Arc<Job>| {
            incoming.get(&(&holder.queue, holder.held_key())).is_some_and(|job| key_has_expired(holder, job, now))
        };
        let expired = BTreeMap::from_iter(holders.iter().filter(has_expired).map(|job| (job.seq, job.clone())));
        if expired.is_empty() {
            return Ok(());
        }
        self.change(move |draft| {
            Box::pin(async move {
                let holders = draft.load(Select::Seqs(expired.keys().copied().collect()), Depth::Outline).await?;
                holders
                    .iter()
                    .filter(|job| job.is_visible() && job.is_same_job(&expired[&job.seq]))
                    .try_for_each(|job| draft.apply(job, &EngineEdit::ReleaseKey.into()).map(drop))
            })
        })
        .await
    }
}

pub(in crate::engine) fn has_ttl(job: &Job) -> bool {
    job.opts.deduplication.as_ref().is_some_and(|dedup| dedup.ttl.is_some())
}

pub(in crate::engine) fn max_size(job: &Job) -> Option<u32> {
    Some(job.opts.group.as_ref()?.max_size?.0)
}

/// Collects the distinct values that `text` picks from the jobs, such as their ids or keys, grouped by queue.
fn by_queue<'a>(
    jobs: impl Iterator<Item = &'a Job>,
    text: fn(&Job) -> Option<&Text>,
) -> impl Iterator<Item = (Text, Vec<Text>)> + Send + 'static {
    let mut queues: BTreeMap<Text, BTreeSet<Text>> = BTreeMap::new();
    for (job, text) in jobs.filter_map(|job| Some((job, text(job)?))) {
        queues.entry(job.queue.clone()).or_default().insert(text.clone());
    }
    queues.into_iter().map(|(queue, texts)| (queue, Vec::from_iter(texts)))
}

/// Checks the groups' sizes under a lock per queue. The lock lasts until the commit, so that two adds cannot both take
/// a group's last place.
pub(in crate::engine) async fn lock_group_sizes(rows: &dyn Rows, jobs: &[Job]) -> Result<()> {
    let queues = by_queue(jobs.iter().filter(|job| max_size(job).is_some()), Job::group);
    rows.lock(queues.map(|(queue, _)| Lock::exclusive(format!("group sizes {queue}"))).collect()).await?;
    check_group_sizes(rows, jobs).await
}

pub(in crate::engine) async fn check_group_sizes(rows: &dyn Rows, jobs: &[Job]) -> Result<()> {
    let mut sizes = HashMap::new();
    for (queue, groups) in by_queue(jobs.iter().filter(|job| max_size(job).is_some()), Job::group) {
        let counts = rows.count_in_groups(&queue, State::Waiting, &groups).await?;
        sizes.extend(groups.into_iter().map(|group| (queue.clone(), group)).zip(counts));
    }
    // A duplicate inserts no row, so it is accepted even if its group is full.
    let keyed = || jobs.iter().filter(|job| job.group().is_some() && job.may_be_duplicate());
    let mut selects: Vec<_> =
        by_queue(keyed(), |job| Some(&job.id)).map(|(queue, ids)| Select::Ids { queue, ids }).collect();
    selects.extend(by_queue(keyed(), Job::held_key).map(|(queue, keys)| Select::Keys { queue, keys }));
    let marks = |job: &Job| {
        [("id", Some(job.id.clone())), ("key", job.held_key().cloned())]
            .map(|(what, text)| Some((job.queue.clone(), what, text?)))
    };
    let mut taken = HashSet::new();
    for select in selects {
        taken.extend(rows.jobs(select, Depth::Outline).await?.iter().flat_map(|job| marks(job)).flatten());
    }
    for job in jobs {
        let Some(group) = job.group() else { continue };
        let Some(size) = sizes.get_mut(&(job.queue.clone(), group.clone())) else { continue };
        if marks(job).iter().flatten().any(|mark| taken.contains(mark)) {
            continue;
        }
        taken.extend(marks(job).into_iter().flatten());
        if let Some(max) = max_size(job).filter(|max| *size >= u64::from(*max)) {
            return Err(Error::GroupFull { group: group.to_string(), max });
        }
        *size += u64::from(job.state == State::Waiting);
    }
    Ok(())
}
