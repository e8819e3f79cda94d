//! Records, which hold all that a store keeps besides jobs and their entries.

use serde::de::DeserializeOwned;

use crate::clock::Ms;
use crate::job::{Json, Text};

/// A queue's state that is not a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub queue: Text,
    pub kind: RecordKind,
    pub key: Text,
    pub value: Option<Json>,
    pub due_at: Option<Ms>,
}

impl Record {
    /// The start of the key of an add's receipt. It keeps receipts apart from the windows of throttles, whose keys are names.
    pub const RECEIPT: &str = "\u{3}";

    /// Whether the value is encrypted in an encrypted store. A receipt has a hash of content.
    pub fn has_content(&self) -> bool {
        use RecordKind::*;
        matches!(self.kind, Schedule | Failures | Mail | Encryption)
            || (self.kind == Window && self.queue.is_empty() && self.key.starts_with(Self::RECEIPT))
    }

    /// Parses the value. Returns `None` if the record has no value, or if the value is damaged.
    pub fn value_as<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.value.as_ref()?.as_str()).ok()
    }

    pub fn deletion(self) -> Self {
        Self { value: None, ..self }
    }
}

/// The numeric values are stored, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordKind {
    /// The queue's own record, which keeps the queue listed even while it has no jobs. Its value is the group
    /// that was served last. The queue's counter and the importer's ledger are of this kind too.
    Queue = 0,
    Schedule = 1,
    /// The recent job starts that count against a rate limit. The key is the group, or empty for the queue's own limit.
    /// The record is purged when it falls due, so other short-lived state is of this kind too: the windows of
    /// deduplication keys and throttles, the receipts of adds, and the time of the last erasure.
    Window = 2,
    /// Marks a queue that has had a worker that claims by name. The queue's waiting rows are then also indexed by name.
    ByName = 3,
    /// A queue's stored settings. The store-wide settings are kept under an empty queue name.
    Settings = 4,
    /// The pause of a group, a job name or the queue. The record falls due when the pause ends. For a name or the
    /// queue, claims go by [`Rows::pauses`](super::Rows::pauses) instead of this record.
    Pause = 5,
    /// For each ordered group, the job that the group started last. A strict group's [guests](crate::job::guests) are
    /// listed under this kind too.
    Head = 6,
    /// What happened in a queue in one minute. This kind and the next three are [telemetry](Self::TELEMETRY).
    Minute = 7,
    Hour = 8,
    /// A queue's failed attempts in one minute, grouped by error.
    Failures = 9,
    /// A node's workers.
    Workers = 10,
    /// A message that was sent in a user's own transaction. The record exists until the queue's upkeep has moved the
    /// message to the job's inbox.
    Mail = 11,
    /// Turns on the queue's [event log](super::Store::events).
    EventLog = 12,
    /// Falls due when the throttle that the key names may have room for a job in its line.
    ThrottleTimer = 13,
    /// A job in a throttle's line. Like the throttle's window, it is kept under an empty queue name.
    ThrottleWaiter = 14,
    /// Names a job that [has a backlog](crate::job::Job::has_backlog), and falls due if no node goes on with it. The record is kept
    /// under an empty queue name, so that a worker of any queue takes it up.
    Backlog = 15,
    /// An entry of the audit log, which is telemetry too.
    Audit = 16,
    /// An encryption key under which the store may hold values. The record's key is the id, and its value the check.
    Key = 17,
    /// What all the nodes of an encrypted store must agree on. Like the keys, it is kept under an empty queue name.
    Encryption = 18,
}

impl RecordKind {
    /// The kinds that the queue's upkeep acts on when a record's `due_at` has passed.
    pub const TIMED: [Self; 6] =
        [Self::Schedule, Self::Pause, Self::Head, Self::Mail, Self::ThrottleTimer, Self::Backlog];

    /// Whether the upkeep of every queue acts on this timed kind.
    pub fn is_for_any_queue(self) -> bool {
        self == Self::Backlog
    }

    /// The kinds that show that a queue is in use.
    pub(super) const OF_A_QUEUE: [Self; 7] =
        [Self::Queue, Self::Schedule, Self::Window, Self::ByName, Self::Settings, Self::Pause, Self::Head];

    /// The kinds that need no more than to be deleted when their queue is obliterated.
    pub const OBLITERATED: [Self; 7] =
        [Self::Queue, Self::Window, Self::EventLog, Self::Settings, Self::Head, Self::Mail, Self::ThrottleTimer];

    /// The kinds that only operators read. These records are stored under an empty queue name, and are
    /// purged when they fall due.
    pub const TELEMETRY: [Self; 5] = [Self::Minute, Self::Hour, Self::Failures, Self::Workers, Self::Audit];

    /// The SQL table for this kind. Telemetry has its own table because format 1 lists a queue for
    /// every row of `records`.
    pub(super) fn table(self) -> &'static str {
        if Self::TELEMETRY.contains(&self) { "telemetry" } else { "records" }
    }

    pub(super) fn expiring() -> impl Iterator<Item = Self> {
        [Self::Window].into_iter().chain(Self::TELEMETRY)
    }
}

#[derive(Clone, Debug)]
pub enum Records {
    All,
    Keys(Vec<Text>),
    Due {
        limit: usize,
    },
    /// The records whose keys are at least `from` and less than `to`, in key order.
    Between {
        from: Text,
        to: Text,
        limit: usize,
    },
}

impl Records {
    /// Sorts after every key.
    pub const LAST_KEY: Text = arcstr::literal!("\u{10ffff}\u{10ffff}");
}
