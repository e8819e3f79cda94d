//! The memory store's rows, and the writes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;

use super::events::EventLogs;
use super::heap::Heap;
use super::index::{Entry, QueueIndex};
use super::sorted::Sorted;
use crate::Few;
use crate::clock::{Clock, Ms};
use crate::job::{EntryKind, Job, Json, Position, Presence, Seq, Text};
use crate::store::event_lines::NewEvent;
use crate::store::placement::Lane;
use crate::store::{Claim, Inserted, Lease, MOST_TOMBSTONES, Obstacle, OnDuplicate, Record, RecordKind, Write};

#[derive(Default)]
pub struct Tables {
    last_seq: Seq,
    pub rows: Heap,
    pub queues: HashMap<Text, QueueIndex>,
    /// Pairs of a parent's flow key and a child's seq.
    pub children: BTreeSet<(i64, Seq)>,
    pub entries: HashMap<Seq, BTreeMap<(EntryKind, i64), Json>>,
    pub event_logs: EventLogs,
    tombstones: Sorted<(Position, Seq)>,
    /// The tombstones that last until a key's window ends. They are apart, because they are never purged early.
    lasting_tombstones: Sorted<(Position, Seq)>,
}

impl Tables {
    pub fn insert(&mut self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Vec<Inserted> {
        let refuse =
            on_duplicate == OnDuplicate::InsertNothing && jobs.iter().any(|job| self.duplicate_of(job).is_some());
        let insert_one = |mut job: Job| {
            if let Some(existing) = self.duplicate_of(&job) {
                return Inserted { job: existing, is_new: false };
            }
            if refuse {
                return Inserted { job: Arc::new(job), is_new: true };
            }
            self.last_seq += 1;
            job.seq = self.last_seq;
            let index = self.queues.entry_ref(&job.queue).or_default();
            let generated_id = job.generated_id();
            index.ids.insert(&job, generated_id, &self.rows);
            index.update(&job, true);
            index.rows += 1;
            self.children.extend(job.parent().map(|parent| (parent.key, job.seq)));
            let job = Arc::new(job);
            self.rows.insert(&job, generated_id);
            Inserted { job, is_new: true }
        };
        let rows = Vec::from_iter(jobs.into_iter().map(insert_one));
        if let Some(first) = rows.iter().find(|row| !self.event_logs.is_empty() && row.is_new && !refuse) {
            let events = rows.iter().filter(|row| row.is_new).filter_map(|row| NewEvent::of_insert(&row.job));
            self.event_logs.append(events.collect(), first.job.created_at);
        }
        rows
    }

    fn duplicate_of(&self, job: &Job) -> Option<Arc<Job>> {
        let index = job.may_be_duplicate().then(|| self.queues.get(&job.queue))??;
        let same_id =
            index.ids.get(&job.id, &self.rows).and_then(|seq| self.rows.get(&seq)).filter(|row| row.is_visible());
        same_id.or_else(|| self.rows.get(index.keys.get(job.held_key()?)?))
    }

    /// Applies the writes, and returns the seqs of the rows that were skipped because their version had changed.
    pub fn write(&mut self, writes: Vec<Write>, clock: &dyn Clock) -> Vec<Seq> {
        if !self.event_logs.is_empty() {
            let mut is_current = |job: &Job| self.rows.get_mut(&job.seq).is_some_and(|row| row.version == job.version);
            let events = NewEvent::of_writes(writes.iter().filter(|write| is_current(&write.before)));
            self.event_logs.append(events, clock.wall());
        }
        let mut stale = Vec::new();
        for write in writes {
            let before = &write.before;
            let row = self.rows.get_mut(&before.seq).filter(|row| row.version == before.version);
            let (Some(row), Some(index)) = (row, self.queues.get_mut(&before.queue)) else {
                stale.push(before.seq);
                continue;
            };
            for entry in write.new_entries() {
                self.entries.entry(before.seq).or_default().insert((entry.kind, entry.number), entry.body.clone());
            }
            for (kind, from, to) in write.dropped_entries() {
                let entries = self.entries.entry(before.seq).or_default();
                (from..to).for_each(|number| drop(entries.remove(&(kind, number))));
            }
            if let Some(parent) = before.parent().filter(|_| write.detaches()) {
                self.children.remove(&(parent.key, before.seq));
            }
            let mut after = write.after;
            if after.lock_until.is_some() && row.lock_until > after.lock_until {
                Arc::make_mut(&mut after).lock_until = row.lock_until;
            }
            if row.is_visible() {
                index.update(row, false);
            }
            match after.presence {
                Presence::Visible => index.update(&after, true),
                Presence::Tombstone if after.opts.key_window().is_some() => {
                    self.lasting_tombstones.insert((after.position, after.seq))
                }
                Presence::Tombstone => self.tombstones.insert((after.position, after.seq)),
                Presence::Kept => {}
            }
            *row = after;
        }
        while self.tombstones.len() > MOST_TOMBSTONES
            && let Some((_, seq)) = self.tombstones.pop_first()
        {
            self.purge_row(seq);
        }
        stale
    }

    pub(in crate::store) fn claim(&mut self, claim: &Claim, now: Ms) -> Result<Vec<Arc<Job>>, Obstacle> {
        let Some(index) = self.queues.get_mut(&claim.queue).filter(|index| !index.paused.contains("")) else {
            return Ok(Vec::new());
        };
        if !index.lane(Lane::Grouped).is_empty() {
            return Err(Obstacle::Groups);
        }
        let mut is_live = |seq: &Seq| {
            let row = self.rows.get_mut(seq);
            row.is_some_and(|row| row.due_at().is_none_or(|due_at| due_at > now) && !index.paused.contains(&row.name))
        };
        let mut front = |line: &Sorted<Entry>| -> Few<Entry> {
            line.iter().filter(|entry| is_live(&entry.2)).take(claim.limit).copied().collect()
        };
        let picked = match claim.indexed_names() {
            None => front(index.lane(Lane::Ready)),
            Some(names) => {
                let lines = names.iter().filter_map(|name| index.names.get(&(Lane::Ready, name.clone())));
                let mut fronts: Few<_> = lines.flat_map(front).collect();
                fronts.sort_unstable();
                fronts.truncate(claim.limit);
                fronts
            }
        };
        if claim.names.is_some()
            && picked.iter().any(|entry| self.rows.get_mut(&entry.2).is_some_and(|row| claim.is_other_name(&row.name)))
        {
            return Err(Obstacle::OtherNames);
        }
        let lease = |(_, _, seq)| {
            let row = self.rows.get_mut(&seq)?;
            index.update(row, false);
            Arc::make_mut(row).lease(&claim.holder, now, claim.duration);
            index.update(row, true);
            Some(row.clone())
        };
        let claimed = Vec::from_iter(picked.into_iter().filter_map(lease));
        if !self.event_logs.is_empty() {
            self.event_logs.append(claimed.iter().filter_map(|job| NewEvent::of_claim(job)).collect(), now);
        }
        Ok(claimed)
    }

    pub fn renew(&mut self, lease: Lease, until: Ms) -> Option<i64> {
        let row = self.rows.get_mut(&lease.seq).filter(|row| row.is_leased_under(lease.token))?;
        Arc::make_mut(row).lock_until = Some(until);
        Some(row.version)
    }

    pub fn put_record(&mut self, record: Record) {
        if record.kind == RecordKind::EventLog {
            self.event_logs.follow(&record);
        }
        self.queues.entry_ref(&record.queue).or_default().put_record(record);
    }

    pub fn set_paused(&mut self, queue: &Text, name: Text, paused: bool) {
        let index = self.queues.entry_ref(queue).or_default();
        if paused {
            index.paused.insert(name);
        } else {
            index.paused.remove(&name);
        }
    }

    /// Re-indexes these rows according to their queue's current pauses and its index by name.
    pub fn index_again(&mut self, rows: &[Seq], is_wanted: impl Fn(&Job) -> bool) {
        for job in rows.iter().filter_map(|seq| self.rows.get(seq)).filter(|job| job.is_visible() && is_wanted(job)) {
            if let Some(index) = self.queues.get_mut(&job.queue) {
                index.update(&job, false);
                index.update(&job, true);
            }
        }
    }

    pub fn purge(&mut self, now: Ms, limit: usize) -> usize {
        let mut over = Vec::new();
        for tombstones in [&mut self.tombstones, &mut self.lasting_tombstones] {
            let count = tombstones.range(..(Position::first_of(now), 0)).take(limit - over.len()).count();
            over.extend((0..count).filter_map(|_| tombstones.pop_first()));
        }
        over.iter().for_each(|(_, seq)| self.purge_row(*seq));
        self.queues.retain(|_, index| {
            let spent = |kind| index.timed_records(kind).take_while(|record| record.due_at <= Some(now));
            let deletions: Vec<_> = RecordKind::expiring().flat_map(spent).cloned().map(Record::deletion).collect();
            deletions.into_iter().for_each(|deletion| index.put_record(deletion));
            index.is_listed() || index.rows > 0
        });
        over.len()
    }

    fn purge_row(&mut self, seq: Seq) {
        let Some(job) = self.rows.remove(&seq) else { return };
        if let Some(index) = self.queues.get_mut(&job.queue) {
            index.ids.remove(&job);
            index.rows -= 1;
        }
        if job.details.is_some() {
            self.entries.remove(&job.seq);
        }
        if let Some(parent) = job.parent() {
            self.children.remove(&(parent.key, job.seq));
        }
    }
}
