//! Going through all of a store's rows or records in bounded steps, while the store is in use.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Draft, Engine};
use crate::Result;
use crate::job::{Job, Seq, Text};
use crate::store::{Record, RecordKind, Records};

const BYTES_PER_STEP: usize = 4 << 20;
const RECORDS_PER_STEP: usize = 32;

/// How many values to read in one step. Their sizes are not known beforehand, so the steps start small, and grow for as
/// long as they stay below [`BYTES_PER_STEP`].
pub struct Stride {
    pub size: usize,
    most: usize,
}

impl Stride {
    pub fn for_payloads() -> Self {
        Self { size: 4, most: 64 }
    }

    pub fn for_outlines() -> Self {
        Self { size: 1_000, most: 1_000 }
    }

    pub fn adapt(&mut self, count: usize, bytes: usize) {
        let affordable = BYTES_PER_STEP / (bytes / count.max(1)).max(1);
        self.size = affordable.min(self.size * 4).clamp(1, self.most);
    }

    pub fn adapt_to(&mut self, jobs: &[Arc<Job>]) {
        self.adapt(jobs.len(), jobs.iter().map(|job| job.payload_bytes()).sum());
    }
}

/// Gives the seq of every row that exists throughout the scan, at least once.
pub struct Scan {
    pub stride: Stride,
    found: VecDeque<Seq>,
    next: Option<u64>,
}

impl Scan {
    pub fn new(stride: Stride) -> Self {
        Self { stride, found: VecDeque::new(), next: Some(0) }
    }

    pub async fn next(&mut self, engine: &Engine) -> Result<Option<Vec<Seq>>> {
        engine.move_to_runtime_thread().await;
        while let Some(from) = self.next.filter(|_| self.found.len() < self.stride.size) {
            let page = engine.read(move |rows| rows.scan(from)).await?;
            self.found.extend(page.seqs);
            self.next = page.next;
        }
        let mut seqs = Vec::from_iter(self.found.drain(..self.stride.size.min(self.found.len())));
        seqs.sort_unstable();
        seqs.dedup();
        Ok(Some(seqs).filter(|seqs| !seqs.is_empty()))
    }
}

/// Some records of one kind, and the lock that guards them.
#[derive(Clone)]
pub struct RecordSet {
    pub lock: &'static str,
    pub queue: Text,
    pub kind: RecordKind,
    /// The start of the records' keys.
    pub prefix: &'static str,
}

impl Engine {
    /// Passes each page of the records to `rule`, in a transaction of its own. With `as_stored` they are not decrypted.
    /// Returns how many records the rule wrote.
    pub(super) async fn change_records<R>(&self, set: RecordSet, as_stored: bool, rule: R) -> Result<usize>
    where
        R: for<'a> Fn(&'a mut Draft<'_>, Vec<Record>) -> BoxFuture<'a, Result<()>> + Clone + Send + 'static,
    {
        let (mut after, mut written) = (None::<Text>, 0);
        loop {
            let (RecordSet { lock, queue, kind, prefix }, rule) = (set.clone(), rule.clone());
            let step = self.change(move |draft| {
                Box::pin(async move {
                    draft.lock(lock, &queue).await?;
                    let rows = draft.rows.undecrypted().filter(|_| as_stored).unwrap_or(draft.rows);
                    let (from, to) =
                        (after.clone().unwrap_or(prefix.into()), arcstr::format!("{prefix}{}", Records::LAST_KEY));
                    let mut page =
                        rows.records(&queue, kind, Records::Between { from, to, limit: RECORDS_PER_STEP }).await?;
                    page.retain(|record| Some(&record.key) != after.as_ref());
                    let last = page.last().map(|record| record.key.clone());
                    rule(draft, page).await?;
                    Ok((last, draft.plan.records.len()))
                })
            });
            let (last @ Some(_), count) = step.await? else { return Ok(written) };
            (after, written) = (last, written + count);
            self.move_to_runtime_thread().await;
        }
    }
}
