//! A rule's view of an encrypted store.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::Encryption;
use crate::Result;
use crate::clock::Ms;
use crate::job::{Entry, Job, Seq, State, Text};
use crate::store::{
    Cursor, Depth, EntryRange, Lane, Lock, Page, QueueStatus, Record, RecordKind, Records, Rows, Scanned, Select, Tiers,
};

pub(super) struct DecryptedRows<'a> {
    pub stored: &'a dyn Rows,
    pub encryption: &'a Encryption,
}

#[async_trait]
impl Rows for DecryptedRows<'_> {
    fn undecrypted(&self) -> Option<&dyn Rows> {
        Some(self.stored)
    }

    async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>> {
        let owners = HashMap::<_, _>::from_iter(ranges.iter().map(|range| (range.job.seq, range.job.clone())));
        let (mut entries, mut codec) = (self.stored.entries(ranges).await?, self.encryption.codec());
        entries.iter_mut().try_for_each(|(seq, entry)| codec.decrypt_entry(&owners[seq], entry))?;
        Ok(entries)
    }

    async fn jobs(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let (mut jobs, mut codec) = (self.stored.jobs(select, depth).await?, self.encryption.codec());
        jobs.iter_mut().try_for_each(|job| codec.decrypt_job(job))?;
        Ok(jobs)
    }

    async fn records(&self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>> {
        let (mut records, mut codec) = (self.stored.records(queue, kind, which).await?, self.encryption.codec());
        records.iter_mut().try_for_each(|record| codec.decrypt_record(record))?;
        Ok(records)
    }

    fn now(&self) -> Ms {
        self.stored.now()
    }

    fn has_locks(&self) -> bool {
        self.stored.has_locks()
    }

    async fn lock(&self, locks: Vec<Lock>) -> Result<()> {
        self.stored.lock(locks).await
    }

    async fn entry_sizes(&self, range: EntryRange) -> Result<Vec<u64>> {
        self.stored.entry_sizes(range).await
    }

    async fn scan(&self, from: u64) -> Result<Scanned> {
        self.stored.scan(from).await
    }

    async fn page(&self, page: Page) -> Result<Vec<Cursor>> {
        self.stored.page(page).await
    }

    async fn peek(
        &self,
        queue: &Text,
        lane: Lane,
        tiers: Tiers,
        is_reversed: bool,
        limit: usize,
    ) -> Result<Vec<(i64, i64, Seq)>> {
        self.stored.peek(queue, lane, tiers, is_reversed, limit).await
    }

    async fn count_waiting(&self, queue: &Text, tiers: Tiers) -> Result<u64> {
        self.stored.count_waiting(queue, tiers).await
    }

    async fn count(&self, queue: &Text, states: &[State]) -> Result<Vec<u64>> {
        self.stored.count(queue, states).await
    }

    async fn count_lane(&self, queue: &Text, lane: Lane) -> Result<u64> {
        self.stored.count_lane(queue, lane).await
    }

    async fn count_cancelled(&self, queue: &Text) -> Result<u64> {
        self.stored.count_cancelled(queue).await
    }

    async fn count_in_groups(&self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>> {
        self.stored.count_in_groups(queue, state, groups).await
    }

    async fn count_children(&self, key: i64, only_failed: bool) -> Result<u64> {
        self.stored.count_children(key, only_failed).await
    }

    async fn groups(&self, queue: &Text, lane: Lane, after: &Text, limit: usize) -> Result<Vec<Text>> {
        self.stored.groups(queue, lane, after, limit).await
    }

    async fn queues(&self) -> Result<Vec<Text>> {
        self.stored.queues().await
    }

    async fn pauses(&self, queue: &Text) -> Result<Vec<Text>> {
        self.stored.pauses(queue).await
    }

    async fn next_due(&self, queue: &Text) -> Result<Option<Ms>> {
        self.stored.next_due(queue).await
    }

    async fn queue_statuses(&self, queues: &[Text]) -> Result<Vec<QueueStatus>> {
        self.stored.queue_statuses(queues).await
    }
}
