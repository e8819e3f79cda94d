//! The queries that a rule can make on a store.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Lane, Record, RecordKind, Records};
use crate::Result;
use crate::clock::Ms;
use crate::job::settings::Settings;
use crate::job::{Entry, EntryKind, Extent, Holder, Identity, Job, Position, Seq, State, Text};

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
