//! Entries are the items that a job accumulates outside its row, such as log lines, steps and output. An entry never
//! changes: new entries are appended, and the oldest are dropped.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::job::{Details, Json};

/// The kinds of entry. Their numbers are stored, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum EntryKind {
    Log = 0,
    Attempt = 1,
    Step = 2,
    Message = 3,
    Chunk = 4,
    Withdrawal = 5,
    /// The id of a message that the job has received. Entries of this kind and of `Marker` are numbered by the hash of
    /// a text (see [`Entry::number_for`]), so the row keeps no range of their numbers.
    MessageId = 6,
    /// The marker that `job.once` writes in a caller's transaction.
    Marker = 7,
    /// A job that waits for this one without being its parent.
    Dependant = 8,
    /// A page of the jobs that this one depends on.
    Dependencies = 9,
    /// A copy of the result of one of those jobs.
    DependencyResult = 10,
}

impl EntryKind {
    pub const ALL: [Self; 11] = [
        Self::Log,
        Self::Attempt,
        Self::Step,
        Self::Message,
        Self::Chunk,
        Self::Withdrawal,
        Self::MessageId,
        Self::Marker,
        Self::Dependant,
        Self::Dependencies,
        Self::DependencyResult,
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub kind: EntryKind,
    /// The entry's number among the job's entries of this kind, from 0. The row hands the numbers out, so they have no
    /// gaps. `MessageId` and `Marker` entries have a hash here instead.
    pub number: i64,
    pub body: Json,
}

impl Entry {
    /// The number of an entry that is looked up by a text: the first 62 bits of the text's SHA-256. If a job has
    /// 100,000 such texts, the chance that two of them collide is about one in a billion.
    pub fn number_for(text: &str) -> i64 {
        (Sha256::digest(text).iter().take(8).fold(0, |bits, byte| bits << 8 | u64::from(*byte)) >> 2) as i64
    }
}

/// The entries from `first` up to, but not including, `next`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i64, i64)", into = "(i64, i64)")]
pub struct Extent {
    pub first: i64,
    pub next: i64,
}

impl Extent {
    pub fn len(self) -> i64 {
        self.next.saturating_sub(self.first).max(0)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

impl From<(i64, i64)> for Extent {
    fn from((first, next): (i64, i64)) -> Self {
        Self { first, next }
    }
}

impl From<Extent> for (i64, i64) {
    fn from(extent: Extent) -> Self {
        (extent.first, extent.next)
    }
}

/// A job's extent for each kind of entry. The list is indexed by the kind's number, so that the extents of kinds from a
/// later release are preserved too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extents(Vec<Extent>);

impl Extents {
    pub fn of(&self, kind: EntryKind) -> Extent {
        self.0.get(kind as usize).copied().unwrap_or_default()
    }

    pub(in crate::job) fn of_mut(&mut self, kind: EntryKind) -> &mut Extent {
        self.0.resize(self.0.len().max(kind as usize + 1), Extent::default());
        &mut self.0[kind as usize]
    }
}

impl Details {
    /// Appends an entry, and returns its number.
    pub(in crate::job) fn append(&mut self, kind: EntryKind, body: Json) -> i64 {
        let extent = self.entries.of_mut(kind);
        let number = extent.next;
        extent.next += 1;
        self.put(kind, number, body);
        number
    }

    pub(in crate::job) fn put(&mut self, kind: EntryKind, number: i64, body: Json) {
        let entry = Entry { kind, number, body };
        self.checksums.add(&entry);
        self.unsaved.push(entry);
    }

    /// Drops all the entries of this kind. The store deletes them in the same write as the row.
    pub(in crate::job) fn drop_entries(&mut self, kind: EntryKind) {
        if !self.entries.of(kind).is_empty() {
            let extent = self.entries.of_mut(kind);
            extent.first = extent.next;
        }
    }
}
