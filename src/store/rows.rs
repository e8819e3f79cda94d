//! The queries that a rule can make on a store.

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::Lane;
use crate::Result;
use crate::clock::Ms;
use crate::job::settings::Settings;
use crate::job::{Entry, EntryKind, Extent, Holder, Identity, Job, Json, Position, Seq, State, Text};

/// A rule's view of a store. Queries that are awaited together, as with `try_join`, share one round trip to the server.
#[async_trait]
pub trait Rows: Send + Sync {
    fn now(&self) -> Ms;

    /// Whether this is a transaction that other transactions can run concurrently with. If not, locks have no effect.
    fn has_locks(&self) -> bool;

    /// The same rows with their content as it is stored, if this view decrypts it.
    fn undecrypted(&self) -> Option<&dyn Rows> {
        None
    }

    /// Takes named locks, in the order given, and holds them until the transaction ends.
    async fn lock(&self, locks: Vec<Lock>) -> Result<()>;

    /// Returns entries in the order of `ranges`. Entries are not locked, because a job's entries are written only
    /// together with the job's row, so the lock on the row covers them.
    async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>>;

    /// The size of each entry in bytes, so that a caller can limit how much it reads at once.
    async fn entry_sizes(&self, range: EntryRange) -> Result<Vec<u64>>;

    /// A row that cannot be fully decoded does not fail the query. The job is returned with [`Job::damage`] set.
    async fn jobs(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>>;

    /// Returns some of the store's rows, removed jobs included. A scan starts from 0. Whatever happens to a row meanwhile,
    /// the scan returns it at least once if it exists throughout.
    async fn scan(&self, from: u64) -> Result<Scanned>;

    /// Returns a cursor for each job of a page, without loading or locking the jobs.
    async fn page(&self, page: Page) -> Result<Vec<Cursor>>;

    /// The first `limit` waiting jobs of a lane that have one of these priorities, in claim order or else from its end.
    /// Each is its [tier, place](super::Placement) and seq.
    async fn peek(
        &self,
        queue: &Text,
        lane: Lane,
        tiers: Tiers,
        is_reversed: bool,
        limit: usize,
    ) -> Result<Vec<(i64, i64, Seq)>>;

    /// Counts the waiting jobs that have one of these priorities.
    async fn count_waiting(&self, queue: &Text, tiers: Tiers) -> Result<u64>;

    async fn count(&self, queue: &Text, states: &[State]) -> Result<Vec<u64>>;

    async fn count_lane(&self, queue: &Text, lane: Lane) -> Result<u64>;

    /// How many of the failed jobs were cancelled.
    async fn count_cancelled(&self, queue: &Text) -> Result<u64>;

    /// Counts each group's jobs in `state`, which must be waiting or active.
    async fn count_in_groups(&self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>>;

    /// Counts the children of the parent with this flow key, leaving out removed children.
    async fn count_children(&self, key: i64, only_failed: bool) -> Result<u64>;

    /// The groups that have a job in `lane`, sorted by name and starting after `after`. `lane` must be the grouped, the
    /// parked or the active lane.
    async fn groups(&self, queue: &Text, lane: Lane, after: &Text, limit: usize) -> Result<Vec<Text>>;

    /// The queues that have a visible job, a record or a pause, sorted by name.
    async fn queues(&self) -> Result<Vec<Text>>;

    /// The paused job names. An empty name means that the whole queue is paused.
    async fn pauses(&self, queue: &Text) -> Result<Vec<Text>>;

    /// The earliest `due_at` among the queue's jobs and [timed](RecordKind::TIMED) records.
    async fn next_due(&self, queue: &Text) -> Result<Option<Ms>>;

    /// The status of each of these queues, which tells its workers whether they have anything to do. All the queues
    /// are read in one batch.
    async fn queue_statuses(&self, queues: &[Text]) -> Result<Vec<QueueStatus>>;

    /// Records are not locked, so a rule that writes records must take a named lock first.
    async fn records(&self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>>;
}

#[derive(Clone, Debug)]
pub struct Lock {
    pub name: String,
    /// Several transactions may hold a shared lock at once, but not while another holds the lock exclusively.
    pub is_shared: bool,
}

impl Lock {
    pub fn exclusive(name: String) -> Self {
        Self { name, is_shared: false }
    }
}

pub struct Scanned {
    pub seqs: Vec<Seq>,
    /// Where the scan goes on, or `None` at its end.
    pub next: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct EntryRange {
    pub job: Identity,
    pub kind: EntryKind,
    pub extent: Extent,
}

impl EntryRange {
    pub fn of(job: &Job, kind: EntryKind, extent: impl Into<Extent>) -> Self {
        Self { job: job.identity(), kind, extent: extent.into() }
    }

    pub fn all(job: &Job, kind: EntryKind) -> Self {
        Self::of(job, kind, job.details().entries.of(kind))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueStatus {
    /// The queue is not paused, and has a waiting job that is not parked.
    pub has_waiting: bool,
    pub has_active: bool,
    pub next_due: Option<Ms>,
    pub settings: Settings,
}

/// Which jobs to load. On PostgreSQL, the selections that look for work skip rows that another transaction has locked:
/// `Due`, `DueAndMoreUrgent`, `Stalled`, and `Next` except for ordered groups. `Unlocked` and `ChildPage` take no
/// locks, and the other selections wait for a locked row.
#[derive(Clone, Debug)]
pub enum Select {
    /// The jobs with these seqs, in the order given, including removed jobs.
    Seqs(Vec<Seq>),
    /// Like `Seqs`, but without locking the rows, so a rule must not write these jobs.
    Unlocked(Vec<Seq>),
    /// For each id, the visible job.
    Ids {
        queue: Text,
        ids: Vec<Text>,
    },
    /// For each id, the visible job, or else the most recently removed job that had the id.
    Latest {
        queue: Text,
        ids: Vec<Text>,
    },
    /// The jobs that hold these deduplication keys.
    Keys {
        queue: Text,
        keys: Vec<Text>,
    },
    /// The children of the parents with these flow keys, including removed children.
    Children(Vec<i64>),
    /// A page of one parent's children, oldest first, leaving out removed children.
    ChildPage {
        key: i64,
        only_failed: bool,
        skip: usize,
        limit: usize,
    },
    /// The jobs whose `due_at` has passed, earliest first.
    Due {
        queue: Text,
        limit: usize,
    },
    /// Like `Due`, but only delayed jobs, and only of one [`Job::urgency`]: the lowest that has a due job. Selects
    /// nothing unless that urgency is below `than`.
    DueAndMoreUrgent {
        queue: Text,
        than: i64,
        limit: usize,
    },
    /// Active jobs whose lease has run out.
    Stalled {
        queue: Text,
        limit: usize,
    },
    HeldBy {
        queue: Text,
        holder: Holder,
    },
    /// A page of each group's parked jobs, in claim order.
    Parked {
        queue: Text,
        groups: Vec<Text>,
        skip: usize,
        limit: usize,
    },
    /// The first `limit` claimable jobs of each line. The store may return more jobs, and in any order, so the caller
    /// sorts them. With `newest_first`, only the jobs of each line's most urgent priority are considered.
    Next {
        queue: Text,
        line: Line,
        limit: usize,
        newest_first: bool,
        /// If given, `line` is split into one line per name, and jobs with other names are left out.
        names: Option<Names>,
    },
}

/// The lowest and the highest of some priorities.
pub type Tiers = [i64; 2];

pub type Names = Arc<[Text]>;

/// A line is a sequence of waiting jobs in claim order. This says which line or lines to read.
#[derive(Clone, Debug)]
pub enum Line {
    Ungrouped,
    AllGrouped,
    /// One line per group.
    Groups(Vec<Text>),
    /// Like `Groups`, but the selection waits for a locked row. Skipping the row would break the group's order.
    OrderedGroups(Vec<Text>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    /// The whole job. The engine also attaches the job's journal, which the store does not read by itself.
    Whole,
    /// Like `Outline`, but the engine attaches the job's journal.
    WithoutPayload,
    /// The store may leave out `data` and `children`: see [`Job::is_outline`].
    Outline,
}

/// A page of the visible jobs in one state, ordered by when they entered that state.
#[derive(Clone, Debug)]
pub struct Page {
    pub queue: Text,
    pub state: State,
    /// Lists only cancelled jobs. This applies to the failed state.
    pub only_cancelled: bool,
    pub newest_first: bool,
    pub after: Option<Cursor>,
    pub skip: usize,
    pub limit: usize,
}

impl Page {
    /// The start of a state's listing: finished jobs newest first, the others oldest first.
    pub fn first(queue: Text, state: State, limit: usize) -> Self {
        Self { queue, state, only_cancelled: false, newest_first: state.is_finished(), after: None, skip: 0, limit }
    }

    pub(super) fn start(&self) -> Cursor {
        let edge = if self.newest_first { i64::MAX } else { 0 };
        self.after.unwrap_or(Cursor { position: Position(edge), seq: edge })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub position: Position,
    pub seq: Seq,
}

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
    /// queue, claims go by [`Rows::pauses`] instead of this record.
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
    /// Names a job that [has a backlog](Job::has_backlog), and falls due if no node goes on with it. The record is kept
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
