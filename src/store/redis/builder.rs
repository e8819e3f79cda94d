//! Translates changes to rows, entries and records into the checks and commands of a [`WriteCall`].

use std::sync::Arc;

use hashbrown::HashMap;

use super::RedisStore;
use super::keys::{self, IndexFields, Keys, Listing, Part};
use super::layout::{Layout, stamp};
use super::row;
use super::write_call::{Mismatch, Role, Unique, Verb, WriteCall};
use crate::Few;
use crate::job::event_log::EventLog;
use crate::job::{EntryKind, Job, Seq, State, Text};
use crate::store::event_lines::{NewEvent, batches, by_queue};
use crate::store::placement::{Lane, Placement};
use crate::store::{Record, RecordKind, Write};

pub struct Builder<'a> {
    pub request: WriteCall,
    store: &'a RedisStore,
    pub keys: &'a Keys,
    /// The layouts that the call depends on. The call has a check for each of them.
    layouts: HashMap<Text, Arc<Layout>>,
    last_marked: Option<Text>,
}

pub fn entry_field(kind: EntryKind, number: i64) -> String {
    format!("{}:{number}", kind as u8)
}

/// The id and the deduplication key that a job holds, which no other job in its queue may have.
pub fn uniques(job: &Job) -> impl Iterator<Item = Unique> + use<> {
    uniques_with(job, job.held_key())
}

fn uniques_with(job: &Job, key: Option<&Text>) -> impl Iterator<Item = Unique> + use<> {
    let unique = |among, text: &Text| Unique { queue: job.queue.clone(), among, text: text.clone() };
    job.is_visible().then(|| unique("ids", &job.id)).into_iter().chain(key.map(|key| unique("keys", key)))
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a RedisStore) -> Self {
        Self { request: WriteCall::default(), store, keys: &store.keys, layouts: HashMap::new(), last_marked: None }
    }

    pub fn layout(&mut self, queue: &Text) -> Arc<Layout> {
        if let Some(layout) = self.layouts.get(queue) {
            return layout.clone();
        }
        let layout = self.store.layouts.of(queue);
        let (key, mismatch) = (self.keys.of_store("layout"), Mismatch::Layout(queue.clone()));
        self.request.expect(key, queue.to_string(), layout.stamp.clone(), mismatch);
        self.layouts.entry(queue.clone()).or_insert(layout).clone()
    }

    pub fn change_layout(&mut self, queue: &Text, change: impl FnOnce(&mut Layout)) {
        let mut layout = Layout::clone(&self.layout(queue));
        change(&mut layout);
        self.mark_queue(queue);
        self.set(self.keys.of_store("layout"), queue.to_string(), layout.encode());
    }

    pub fn expect_revision(&mut self, seq: Seq, revision: String) {
        let (bucket, field) = self.keys.part(seq, Part::Row);
        self.request.expect(bucket, field, revision, Mismatch::Row(seq));
    }

    pub fn set_part(&mut self, seq: Seq, part: Part, value: Option<String>) {
        let (bucket, field) = self.keys.part(seq, part);
        self.set(bucket, field, value);
    }

    pub fn expect_free(&mut self, unique: Unique, or_else: Mismatch) {
        self.request.expect(
            self.keys.of_queue(&unique.queue, unique.among),
            unique.text.to_string(),
            String::new(),
            or_else,
        );
    }

    pub fn set(&mut self, hash: String, field: String, value: Option<String>) {
        match value {
            Some(value) => self.request.run(Verb::Hset, hash, [field, value]),
            None => self.request.run(Verb::Hdel, hash, [field]),
        }
    }

    fn rank(&mut self, set: String, member: String, score: Option<i64>) {
        match score {
            Some(score) => self.request.run(Verb::Zadd, set, [score.to_string(), member]),
            None => self.request.run(Verb::Zrem, set, [member]),
        }
    }

    /// Lists the queue in the store's `queues` hash. The new stamp fails the check of a concurrent purge that has just
    /// found the queue empty, so that purge cannot remove the queue from the list.
    fn mark_queue(&mut self, queue: &Text) {
        if !queue.is_empty() && self.last_marked.replace(queue.clone()).as_ref() != Some(queue) {
            self.set(self.keys.of_store("queues"), queue.to_string(), Some(stamp()));
        }
    }

    fn listings(&mut self, job: &Job) -> Vec<Listing> {
        if job.state != State::Waiting {
            return self.keys.listings(job, &IndexFields::of(job), Placement::of(job).lane, false);
        }
        let layout = self.layout(&job.queue);
        self.keys.listings(job, &IndexFields::of(job), layout.lane_of(job), layout.is_by_name)
    }

    /// Every index entry that the job may have now. A row does not record whether it is parked under a paused name, so
    /// for a waiting job this includes the entries of both its usual lane and the parked lane.
    fn possible_listings(&mut self, job: &Job, fields: &IndexFields) -> Vec<Listing> {
        if job.state != State::Waiting {
            return self.keys.listings(job, fields, Placement::of(job).lane, false);
        }
        let is_by_name = self.layout(&job.queue).is_by_name;
        let lanes = [if fields.group.is_some() { Lane::Grouped } else { Lane::Ready }, Lane::Parked];
        let mut all = lanes.map(|lane| self.keys.listings(job, fields, lane, is_by_name)).concat();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Moves a job's index entries from where `before` is listed to where `after` belongs. `after` is `None` for a row
    /// that is being deleted.
    pub fn relist(&mut self, before: &Job, fields: &IndexFields, after: Option<&Job>) {
        let (old, new) =
            (self.possible_listings(before, fields), after.map(|job| self.listings(job)).unwrap_or_default());
        let (seq, is_old_sure) = (keys::seq(before.seq), before.state != State::Waiting);
        for (set, member) in old.iter().filter(|listing| !new.contains(listing)) {
            self.rank(set.clone(), [member, &*seq].concat(), None);
        }
        for (set, member) in new.into_iter().filter(|listing| !(is_old_sure && old.contains(listing))) {
            self.rank(set, member + &seq, Some(0));
        }
    }

    pub fn insert(&mut self, job: &Job) {
        self.request.new_rows.push((row::encode(job, job.opts.text.as_str()), job.data.text().clone()));
        if let Some(ids) = &job.children {
            self.request.new_parts.push((self.request.new_rows.len(), String::new(), ids.as_str().into()));
        }
        self.mark_queue(&job.queue);
        for Unique { queue, among, text } in uniques(job) {
            self.request.number(Role::Value, self.keys.of_queue(&queue, among), text.to_string());
        }
        self.listings(job).into_iter().for_each(|(set, member)| self.request.number(Role::Member, set, member));
    }

    /// Adds the commands for one write. `damaged` is the row's stored text, if the row could not be fully decoded.
    pub fn write(&mut self, write: &Write, damaged: Option<&str>) {
        let (Write { before, after, .. }, keys, seq) = (write, self.keys, keys::seq(write.before.seq));
        let (opts, fields) = damaged.map_or_else(|| (after.opts.text.as_str(), IndexFields::of(before)), row::salvage);
        self.set_part(before.seq, Part::Row, Some(row::encode(after, opts)));
        if write.changes_data() {
            self.set_part(before.seq, Part::Data, Some(after.data.as_str().into()));
        }
        if write.changes_result() && (before.result.is_some() || after.result.is_some()) {
            self.set_part(before.seq, Part::Result, after.result.as_ref().map(|result| result.as_str().into()));
        }
        // A renewal must not prolong the job's next lease. Most jobs have no next lease, so a job that ends keeps its
        // renewal, if it has one, until it is retried or purged.
        let has_had_lease = before.lock_until.is_some() || before.state.is_finished();
        if has_had_lease && !after.state.is_finished() && !after.is_leased_under(before.token) {
            self.set_part(before.seq, Part::Renewal, None);
        }
        if before.is_visible() && !after.is_visible() {
            self.set(keys.of_store("removed"), keys::within(&after.queue, &after.id), Some(seq.clone()));
        }
        let [old, new]: [Few<_>; 2] = [uniques_with(before, fields.key.as_ref()).collect(), uniques(after).collect()];
        for (from, to, value) in [(&old, &new, None), (&new, &old, Some(&seq))] {
            for unique in from.iter().filter(|unique| !to.contains(unique)) {
                self.set(keys.of_queue(&unique.queue, unique.among), unique.text.to_string(), value.cloned());
            }
        }
        self.relist(before, &fields, Some(after));
        for (kind, from, to) in write.dropped_entries() {
            (from..to).for_each(|number| self.set(keys.entries(before.seq), entry_field(kind, number), None));
        }
        for entry in write.new_entries() {
            self.set(keys.entries(before.seq), entry_field(entry.kind, entry.number), Some(entry.body.as_str().into()));
        }
    }

    pub fn log_events(&mut self, mut events: Vec<NewEvent>) {
        for (queue, events) in by_queue(&mut events) {
            let Some(log) = self.layout(queue).event_log else { continue };
            let batch = |(size, lines)| (self.keys.of_queue(queue, ""), log.count, size, lines);
            self.request.events.extend(batches(events, log, self.store.clock.now()).map(batch));
        }
    }

    /// A record is stored as its due time followed by its value, so that the purge can check that the due time has not
    /// changed before it deletes the record.
    pub fn put_record(&mut self, Record { queue, kind, key, value, due_at }: &Record) {
        let ([values, in_order, due], due_at) = (self.keys.records(queue, *kind), due_at.filter(|_| value.is_some()));
        let start = due_at.map_or("never".into(), |at| at.to_string());
        self.set(values, key.to_string(), value.as_ref().map(|value| keys::within(&start, value.as_str())));
        self.rank(in_order, key.to_string(), value.as_ref().map(|_| 0));
        self.rank(due, key.to_string(), due_at);
        if RecordKind::expiring().any(|expiring| expiring == *kind) {
            let member = keys::within(&(*kind as u8).to_string(), &keys::within(queue, key));
            self.rank(self.keys.of_store("expiring"), member, due_at);
        }
        if value.is_some() {
            self.mark_queue(queue);
        }
        if *kind == RecordKind::EventLog {
            let log = value.as_ref().and_then(|value| EventLog::parse(value.as_str()));
            self.change_layout(queue, |layout| layout.event_log = log);
            for key in self.keys.event_log(queue).into_iter().filter(|_| log.is_none()) {
                self.request.run(Verb::Unlink, key, []);
            }
        }
        if *kind == RecordKind::Key && value.is_some() {
            self.change_layout(queue, |layout| layout.key = Some(key.clone()));
        }
        if *kind == RecordKind::ByName {
            self.change_layout(queue, |layout| layout.is_by_name = value.is_some());
            let indexes = [
                self.keys.names(queue, Lane::Ready),
                self.keys.names(queue, Lane::Grouped),
                self.keys.names_in_groups(queue),
            ];
            for index in indexes.into_iter().filter(|_| value.is_none()) {
                self.request.run(Verb::Unlink, index, []);
            }
        }
    }
}
