//! Rewrites all that is stored in clear or under another key, while the queues run. Each step is a transaction that leaves
//! the store whole, so the work can be cut off at any time and started again.
//!
//! Values are read as they are stored, and are written without an edit, since to the rules nothing has changed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use crate::engine::operations::failure_records;
use crate::engine::scan::{RecordSet, Scan, Stride};
use crate::engine::{Draft, Engine, MAIL, RECEIPTS, SCHEDULES};
use crate::job::lineage::next_version;
use crate::job::{Entry, EntryKind, Job, Moment, Seq, Text};
use crate::store::encryption::{Codec, is_ciphertext, is_encrypted_kind};
use crate::store::{Depth, EntryRange, Record, RecordKind, Rows, Select, Write};
use crate::{Error, Result};

/// One pass rewrites, and the next finds nothing left. Only a process that writes with another key makes more necessary.
const MOST_PASSES: usize = 4;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reencrypted {
    pub key: Text,
    /// How many rows, entries, records and batches of events were rewritten.
    pub rewritten: usize,
    pub retired_keys: Vec<Text>,
    /// How many jobs still use a `hash: true` key from before the store was encrypted.
    pub plain_hashes: usize,
}

fn as_stored(rows: &dyn Rows) -> &dyn Rows {
    rows.undecrypted().unwrap_or(rows)
}

impl Engine {
    /// `progress` is told how many rows each step has looked at.
    pub async fn reencrypt(&self, progress: impl Fn(usize)) -> Result<Reencrypted> {
        let lacking =
            || Error::Range("There is nothing to encrypt with: give a durable store and store.encryption.keys".into());
        let mut report =
            Reencrypted { key: self.encryption.keys.first().ok_or_else(lacking)?.id.clone(), ..Default::default() };
        for _ in 0..MOST_PASSES {
            let (rows, plain_hashes) = self.reencrypt_rows(&progress).await?;
            let rewritten = rows + self.reencrypt_records_and_events().await?;
            (report.rewritten, report.plain_hashes) = (report.rewritten + rewritten, plain_hashes);
            if rewritten == 0 {
                self.forget_signalled_errors().await?;
                return Ok(Reencrypted { retired_keys: self.retire_other_keys(plain_hashes > 0).await?, ..report });
            }
        }
        Err(Error::Conflict(format!(
            "Another process keeps writing in clear or with another key. Put the key {:?} first in every process, and run this again",
            report.key
        )))
    }

    /// Returns how many rows and entries were rewritten, and how many plain hashes had to stay.
    async fn reencrypt_rows(&self, progress: &impl Fn(usize)) -> Result<(usize, usize)> {
        let (mut scan, mut entry_stride) = (Scan::new(Stride::for_payloads()), Stride::for_payloads());
        let (mut rewritten, mut plain_hashes) = (0, 0);
        while let Some(seqs) = scan.next(self).await? {
            let jobs = self.read(move |rows| as_stored(rows).jobs(Select::Unlocked(seqs), Depth::Whole)).await?;
            scan.stride.adapt_to(&jobs);
            let (mut codec, mut stale) = (self.encryption.codec(), Vec::new());
            for job in &jobs {
                plain_hashes += usize::from(job.has_plain_hash() && job.is_key_in_use(self.now()));
                stale.extend(rewrite_of(&mut codec, job, self.at())?.map(|_| job.seq));
            }
            if !stale.is_empty() {
                rewritten += self.change(move |draft| Box::pin(rewrite_rows(draft, stale))).await?;
            }
            rewritten += self.reencrypt_entries(&jobs, &mut entry_stride).await?;
            progress(jobs.len());
        }
        Ok((rewritten, plain_hashes))
    }

    async fn reencrypt_entries(&self, jobs: &[Arc<Job>], stride: &mut Stride) -> Result<usize> {
        let mut left = VecDeque::new();
        for (job, kind) in jobs.iter().flat_map(|job| EntryKind::ALL.map(|kind| (job, kind))) {
            if is_encrypted_kind(kind) && !job.details().entries.of(kind).is_empty() {
                left.push_back(EntryRange::all(job, kind));
            }
        }
        let mut rewritten = 0;
        while !left.is_empty() {
            let ranges = take_entries(&mut left, stride.size as i64);
            let asked = ranges.clone();
            let entries = self.read(move |rows| as_stored(rows).entries(asked)).await?;
            stride.adapt(entries.len(), entries.iter().map(|(_, entry)| entry.body.as_str().len()).sum());
            if !rewrites_of(&mut self.encryption.codec(), &ranges, entries)?.is_empty() {
                rewritten += self.change(move |draft| Box::pin(rewrite_entries(draft, ranges))).await?;
            }
        }
        Ok(rewritten)
    }

    async fn reencrypt_records_and_events(&self) -> Result<usize> {
        let receipts =
            RecordSet { lock: RECEIPTS, queue: Text::new(), kind: RecordKind::Window, prefix: Record::RECEIPT };
        let (mut sets, mut rewritten) = (vec![receipts, failure_records()], 0);
        for queue in self.queue_names().await? {
            let mut codec = self.encryption.codec();
            rewritten += self.rewrite_events(&queue, |line| codec.reencrypt_line(&queue, line)).await?;
            let of_queue = |(lock, kind)| RecordSet { lock, queue: queue.clone(), kind, prefix: "" };
            sets.extend([(SCHEDULES, RecordKind::Schedule), (MAIL, RecordKind::Mail)].map(of_queue));
        }
        for set in sets {
            rewritten += self.change_records(set, true, |draft, page| Box::pin(rewrite_records(draft, page))).await?;
        }
        Ok(rewritten)
    }
}

/// Takes ranges of at most `most` entries in all from the front.
fn take_entries(left: &mut VecDeque<EntryRange>, mut most: i64) -> Vec<EntryRange> {
    let mut taken = Vec::new();
    while let Some(range) = left.front_mut().filter(|_| most > 0) {
        let extent = (range.extent.first, range.extent.first + range.extent.len().min(most));
        taken.push(EntryRange { extent: extent.into(), ..range.clone() });
        (most, range.extent.first) = (most - (extent.1 - extent.0), extent.1);
        left.pop_front_if(|range| range.extent.is_empty());
    }
    taken
}

fn rewrite_of(codec: &mut Codec, stored: &Arc<Job>, at: Moment) -> Result<Option<Write>> {
    let has_spent_hash = stored.has_plain_hash() && !stored.is_key_in_use(at.now);
    let Some(mut job) = codec.reencrypt_job(stored)?.or_else(|| has_spent_hash.then(|| Job::clone(stored))) else {
        return Ok(None);
    };
    if has_spent_hash {
        job.replace_plain_hash(at);
    }
    // A worker without keys may be running a job that was in clear. A new version keeps it from storing a result in
    // clear. Any other row keeps its version, so that its worker's next write is not refused.
    if !is_ciphertext(stored.data.as_str()) {
        job.version = next_version(job.version, at.now);
    }
    let entries = job.take_unsaved_entries();
    Ok(Some(Write { after: Arc::new(job), entries, ..Write::unchanged(stored.clone()) }))
}

async fn rewrite_rows(draft: &mut Draft<'_>, seqs: Vec<Seq>) -> Result<usize> {
    let (jobs, engine) = (as_stored(draft.rows).jobs(Select::Seqs(seqs), Depth::Whole).await?, draft.engine);
    let mut codec = engine.encryption.codec();
    for job in &jobs {
        draft.plan.writes.extend(rewrite_of(&mut codec, job, engine.at())?);
    }
    Ok(draft.plan.writes.len())
}

fn rewrites_of(
    codec: &mut Codec,
    ranges: &[EntryRange],
    entries: Vec<(Seq, Entry)>,
) -> Result<BTreeMap<Seq, Vec<Entry>>> {
    let owners = HashMap::<_, _>::from_iter(ranges.iter().map(|range| (range.job.seq, &range.job)));
    let mut by_job = BTreeMap::<_, Vec<_>>::new();
    for (seq, entry) in entries {
        if let Some(entry) = codec.reencrypt_entry(owners[&seq], &entry)? {
            by_job.entry(seq).or_default().push(entry);
        }
    }
    Ok(by_job)
}

async fn rewrite_entries(draft: &mut Draft<'_>, ranges: Vec<EntryRange>) -> Result<usize> {
    let (rows, mut seqs) = (as_stored(draft.rows), Vec::from_iter(ranges.iter().map(|range| range.job.seq)));
    seqs.dedup();
    let jobs = rows.jobs(Select::Seqs(seqs), Depth::Outline).await?;
    let entries = rows.entries(ranges.clone()).await?;
    let mut by_job = rewrites_of(&mut draft.engine.encryption.codec(), &ranges, entries)?;
    let write = |job: Arc<Job>| Some(Write { entries: by_job.remove(&job.seq)?, ..Write::unchanged(job) });
    draft.plan.writes = jobs.into_iter().filter_map(write).collect();
    Ok(draft.plan.writes.iter().map(|write| write.entries.len()).sum())
}

async fn rewrite_records(draft: &mut Draft<'_>, page: Vec<Record>) -> Result<()> {
    let mut codec = draft.engine.encryption.codec();
    for record in &page {
        draft.plan.records.extend(codec.reencrypt_record(record)?);
    }
    Ok(())
}
