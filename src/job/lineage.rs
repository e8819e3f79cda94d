//! Tells a job's versions apart even when the store has gone back in time.
//!
//! A failover or a restore loses a store's last writes, while the processes that saw those writes keep running. The
//! store then gives out the same row numbers, tokens and entry numbers again, for different content. So a process
//! cannot trust what it remembers of a job just because the numbers match. Workers, observers, output readers and
//! caches all use the checks in this module instead.

use serde::{Deserialize, Serialize};

use super::details::is_default;
use super::{Entry, EntryKind, Extent, Job, Seq, Text};
use crate::clock::Ms;

/// The version that follows `version`. A version is never less than the current time in microseconds, so a version that
/// the store has lost is never used again, and every change after the loss has a higher version than the lost changes.
/// The stores follow the same rule when they claim jobs.
pub fn next_version(version: i64, now: Ms) -> i64 {
    (version + 1).max(least_version_at(now))
}

pub fn least_version_at(now: Ms) -> i64 {
    now.saturating_mul(1_000)
}

/// For each kind of entry that any process may append, the sum of the hashes of all the entries ever appended. A
/// process that has cached the earlier entries and reads the later ones uses the sum to check that the two parts belong
/// together. The field names are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checksums {
    #[serde(skip_serializing_if = "is_default")]
    logs: u32,
    #[serde(skip_serializing_if = "is_default")]
    attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    deliveries: u32,
}

impl Checksums {
    fn of(&mut self, kind: EntryKind) -> Option<&mut u32> {
        match kind {
            EntryKind::Log => Some(&mut self.logs),
            EntryKind::Attempt => Some(&mut self.attempts),
            EntryKind::Message => Some(&mut self.deliveries),
            _ => None,
        }
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        if let Some(sum) = self.of(entry.kind) {
            let hash = Entry::number_for(entry.body.as_str()).wrapping_mul(2 * entry.number + 1);
            *sum = sum.wrapping_add(hash as u32);
        }
    }

    /// Whether the entries of this kind in `between` are exactly those appended since the checksums were `earlier`.
    pub(super) fn follows<'a>(
        mut self,
        mut earlier: Self,
        kind: EntryKind,
        between: impl IntoIterator<Item = &'a Entry>,
    ) -> bool {
        between.into_iter().for_each(|entry| earlier.add(entry));
        self.of(kind) == earlier.of(kind)
    }
}

/// What never changes about a job, and together belongs to no other job.
#[derive(Clone, Debug)]
pub struct Identity {
    pub seq: Seq,
    pub queue: Text,
    pub id: Text,
    pub created_at: Ms,
}

impl Job {
    pub fn identity(&self) -> Identity {
        Identity { seq: self.seq, queue: self.queue.clone(), id: self.id.clone(), created_at: self.created_at }
    }

    /// Whether both values are versions of one job. Equal row numbers are not enough, because PostgreSQL can give a
    /// lost row's number to another job.
    pub fn is_same_job(&self, other: &Job) -> bool {
        (self.seq, self.created_at) == (other.seq, other.created_at) && self.id == other.id
    }

    /// Whether no run began between the two versions. Only a run writes output, and a run stops writing once the store
    /// has lost any of its writes. So the output of two such versions can differ only in its length.
    pub fn is_same_run(&self, other: &Job) -> bool {
        (self.token, self.started_at) == (other.token, other.started_at)
    }

    /// The range of deliveries that the caller must read and pass to [`has_lost_work_of`](Self::has_lost_work_of).
    pub fn deliveries_to_check(&self, held: &Job) -> Extent {
        let [had, has] = [held, self].map(|job| job.details().entries.of(EntryKind::Message));
        if had.is_empty() { Extent::default() } else { Extent { first: had.next, next: has.next } }
    }

    /// Whether the store has lost work of a run. `self` is the stored row, and `held` is the version that the run last
    /// saw. The work that counts is the run's start, its steps, its deliveries and its output. Lost progress and log
    /// lines do not count, because they are no reason to stop a run.
    pub fn has_lost_work_of(&self, held: &Job, new_deliveries: &[Entry]) -> bool {
        let has_lost_start = self.is_reserved() && !held.is_reserved();
        let (stored, held) = (self.details(), held.details());
        let is_behind = |kind| stored.entries.of(kind).next < held.entries.of(kind).next;
        let has_other_deliveries = !held.entries.of(EntryKind::Message).is_empty()
            && !stored.checksums.follows(held.checksums, EntryKind::Message, new_deliveries);
        has_lost_start
            || has_other_deliveries
            || [EntryKind::Step, EntryKind::Message, EntryKind::Chunk, EntryKind::Withdrawal].into_iter().any(is_behind)
    }

    /// Whether this version is in the very next run after the run that last saw `earlier`, with no other run between.
    pub fn follows_run_of(&self, earlier: &Job) -> bool {
        let last = self.details().attempts.iter().next_back();
        self.is_same_job(earlier)
            && self.runs() == earlier.runs() + 1
            && last.is_some_and(|run| run.token == earlier.token && run.worker.as_deref() == earlier.holder())
    }
}
