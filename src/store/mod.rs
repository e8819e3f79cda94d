//! The contract between the rules and a store. A store knows about rows, their order and their uniqueness, and makes no
//! decisions about a job. Each store's folder has a README that says how the store works.

mod decode;
pub mod encryption;
mod event_lines;
mod format;
mod memory;
mod password;
mod placement;
pub mod postgres;
mod records;
pub mod redis;
mod rows;
mod server_clock;
mod sql;
mod sqlite;
mod tls;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

pub use self::redis::{RedisOptions, RedisStore};
pub use event_lines::WrittenEvent;
pub use format::Migrating;
pub use memory::MemoryStore;
pub use password::PasswordSource;
pub use placement::{Lane, Placement};
pub use postgres::{PgOptions, PgStore};
pub use records::{Record, RecordKind, Records};
pub use rows::{Cursor, Depth, EntryRange, Line, Lock, Names, Page, QueueStatus, Rows, Scanned, Select, Tiers};
pub use sqlite::{SqliteOptions, SqliteStore, Synchronous, back_up};

use crate::clock::{Ms, doubling, duration};
use crate::job::event_log::StoredEvents;
use crate::job::{Entry, EntryKind, Holder, Job, Json, PublishedLine, Seq, State, Text, Transition};
use crate::{Error, Few, Result};

/// The largest size of one signal. This is the payload limit of PostgreSQL's `NOTIFY`.
pub const MAX_SIGNAL_BYTES: usize = 7_999;

/// When a sweep looks for the most urgent due jobs, the SQL and Redis stores check at most this many distinct values of
/// [`Job::urgency`], lowest first.
const MOST_URGENCIES: usize = 64;
/// The most tombstones that the memory and Redis stores keep. Beyond this number the oldest tombstones are purged
/// early, so that a fast queue cannot fill the memory with the outcomes of removed jobs.
const MOST_TOMBSTONES: usize = 100_000;

#[async_trait]
pub trait Store: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn reach(&self) -> Reach;

    /// The smallest batch that is worth a call of its own. With fewer rows, the fixed cost of the call outweighs
    /// the cost of the rows.
    fn worthwhile_batch(&self) -> usize {
        32
    }

    /// How many rows one step of a sweep or a bulk action should change. Steps are bounded because other writers may
    /// have to wait for each step.
    fn rows_per_step(&self) -> usize {
        1_000
    }

    /// Refuses a call so large that it would block the server for too long. `bytes` is the size of the jobs' data.
    fn check_call_size(&self, _jobs: usize, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Whether [`insert_and_claim`](Self::insert_and_claim) is worth calling for these jobs.
    fn shares_commit_with_claim(&self, _jobs: &[Job]) -> bool {
        false
    }

    /// Whether a user can send a message to a job inside the user's own database transaction. Such a message is stored
    /// as a [`RecordKind::Mail`].
    fn takes_mail(&self) -> bool {
        false
    }

    /// The time that all users of this store agree on.
    fn now(&self) -> Ms;

    /// Connects, migrates and starts listening for signals. If opening fails, this method may be called again.
    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()>;

    /// Adds jobs atomically. For a job whose id or deduplication key is already taken, the result
    /// holds the existing job. Once the store has a [`RecordKind::Key`] record, every insert of data in clear fails.
    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>>;

    /// Inserts, then claims, in one commit where the store can. A claim that is refused does not fail the insert.
    async fn insert_and_claim(&self, jobs: Vec<Job>, claim: Claim) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
        let inserted = self.insert(jobs, OnDuplicate::InsertTheRest).await;
        (inserted, self.exchange(Vec::new(), Some(claim)).await)
    }

    /// Applies each write whose row is still at the expected version, and claims jobs. After an error the caller cannot
    /// know what was committed: the writes, the claim, both or neither.
    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged>;

    /// Extends the leases that are still held, and returns their rows' versions.
    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>>;

    /// Runs `rule` in a transaction, locking the rows that the rule selects, and commits the rule's plan.
    ///
    /// Instead of locking, a store may check at commit that the rows have not changed, and fail with
    /// [`Error::Contended`] if they have. `is_retry` is true after such a failure. The store must then keep other
    /// writers from starving the rule.
    async fn transact(&self, rule: Rule, is_retry: bool) -> Result<Vec<Inserted>>;

    /// Runs `rule` without locks, and ignores its plan.
    async fn read(&self, rule: Rule) -> Result<()>;

    /// Reads a page of the batches of a queue's event log that end at or after the event `from`, and the log's state at
    /// that moment.
    ///
    /// While a queue has a [`RecordKind::EventLog`] record, each insert, write and claim appends its events to that log
    /// in its own commit. Deleting the record deletes the events.
    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents>;

    /// Replaces the lines of the batch that ends at the event `last`, if they are still `old`. Returns whether they were.
    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool>;

    /// Pauses or resumes a job name, or the whole queue if `name` is empty. While a name is paused, claims skip
    /// jobs of that name. Its waiting rows also move to the parked lane as they are written, so that claims do not
    /// have to scan past them.
    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()>;

    /// Among `rows`, parks the waiting jobs called `name` if that name is paused, and unparks them if it is not.
    async fn repark(&self, queue: Text, name: Text, rows: Vec<Seq>) -> Result<()>;

    /// Adds the waiting jobs among `rows` to the index by name. This is needed only for a queue's existing backlog,
    /// since later inserts and writes maintain the index themselves.
    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()>;

    /// Does one bounded step of cleanup: deletes expired tombstones and records, and frees space. A store whose writes
    /// can overlap a resume also unparks the rows that the resume missed. A result of `limit` or more means that there
    /// is more to do.
    async fn purge(&self, limit: usize) -> Result<usize>;

    /// Sends signals to every listening process, including this process. Signals may be lost.
    async fn signal(&self, messages: Vec<String>) -> Result<()>;

    /// A store that keeps the messages that it has sent empties those that contain this text.
    async fn forget_signals(&self, _containing: &'static str) -> Result<()> {
        Ok(())
    }

    async fn close(&self);
}

/// Whether other processes may use a store, and how this process learns of their changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Private,
    Signalled,
    Polled,
}

/// Receives the signals, warnings and alarms from a store. This is unrelated to a job's inbox of deliveries.
pub trait Inbox: Send + Sync {
    fn receive(&self, message: &str);

    /// Called when signals may have been missed, so that the node re-reads whatever it is waiting for.
    fn resync(&self);

    /// Whether the node is waiting for a signal. While it is, a store that polls for signals polls more often.
    fn is_expecting(&self) -> bool;

    fn warn(&self, message: String);

    /// Reports that jobs have been lost, or are at risk of being lost.
    fn alarm(&self, error: &Error);
}

pub type Rule = Box<dyn for<'a> FnOnce(&'a dyn Rows) -> BoxFuture<'a, Result<Plan>> + Send>;

/// Runs a rule synchronously. This is for the stores whose reads never have to wait: memory and SQLite.
fn plan_at_once(rule: Rule, rows: &dyn Rows) -> Result<Plan> {
    rule(rows).now_or_never().unwrap_or_else(|| Err(Error::Internal("a rule waited on more than its rows".into())))
}

fn lost_everything(server: &str) -> Error {
    Error::Store(format!(
        "{server} has lost this store, with all its jobs, schedules and settings. It was emptied, or has restarted \
         without its data"
    ))
}

/// Backs off with jitter, so that nodes that lost their server at the same time do not all reconnect at once.
async fn wait_to_listen_again(failures: u32) {
    tokio::time::sleep(duration(doubling(50, 3_000, failures) + fastrand::i64(0..50))).await;
}

#[derive(Clone, Default)]
pub struct Plan {
    pub writes: Vec<Write>,
    pub inserts: Vec<Job>,
    pub on_duplicate: OnDuplicate,
    /// The entries that new jobs start with, each with its job's index in `inserts`. A plan that has any must insert
    /// all its jobs, by [`OnDuplicate::TryAgain`].
    pub first_entries: Vec<(usize, Entry)>,
    /// A record without a value is deleted.
    pub records: Vec<Record>,
    /// An application's own event, for its queue's log.
    pub published: Option<PublishedLine>,
    /// Whether the plan stores new content from a user, such as a message or new job data. A store that is full refuses
    /// such a plan, as it would refuse an add.
    pub is_adding: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnDuplicate {
    #[default]
    InsertTheRest,
    InsertNothing,
    /// For a rule that has already checked that there is no duplicate. If a duplicate appears before the commit, the
    /// transaction fails with [`Error::Contended`] and the rule runs again.
    TryAgain,
}

#[derive(Clone, Debug)]
pub struct Inserted {
    pub job: Arc<Job>,
    pub is_new: bool,
}

/// Replaces the row `before` with `after`. A renewal does not change the row's version, so `after` may hold an outdated
/// lease expiry. Stores therefore keep the later expiry, and a write never shortens a lease.
#[derive(Clone, Debug)]
pub struct Write {
    pub before: Arc<Job>,
    pub after: Arc<Job>,
    /// These entries are appended if, and only if, the row is written.
    pub entries: Vec<Entry>,
    /// So are these events, if the queue has an event log.
    pub events: Few<WrittenEvent>,
}

impl Write {
    pub fn unchanged(job: Arc<Job>) -> Self {
        Self { before: job.clone(), after: job, entries: Vec::new(), events: Few::new() }
    }

    /// Merges consecutive transitions of one job into a single write.
    pub fn of(transitions: &[Transition]) -> Option<Self> {
        let (before, after) = (transitions.first()?.before.clone()?, transitions.last()?.job.clone());
        let entries = transitions.iter().flat_map(|transition| &transition.entries).cloned().collect();
        let events = transitions.iter().filter_map(|transition| WrittenEvent::of(transition, 0)).collect();
        Some(Self { before, after, entries, events })
    }

    /// Whether the job acquires a deduplication key in this write. A key must be unique at every moment, so this write
    /// has to come after the write that releases the key.
    pub fn takes_a_key(&self) -> bool {
        self.after.held_key().is_some() && self.after.held_key() != self.before.held_key()
    }

    /// Whether this write returns an active job to the place in the queue from which it was claimed.
    fn hands_back(&self) -> bool {
        self.before.state == State::Active
            && self.after.state == State::Waiting
            && self.before.position == self.after.position
    }

    /// Stores rewrite a job's data only if this is true. Data that the rule left alone, or never read, is skipped.
    fn changes_data(&self) -> bool {
        !self.before.data.is_same(&self.after.data)
    }

    fn changes_name(&self) -> bool {
        self.before.name != self.after.name
    }

    /// A job's link to its parent changes only in this way, and only in a transaction.
    fn detaches(&self) -> bool {
        self.before.parent().is_some() && self.after.parent().is_none() && self.after.damage().is_none()
    }

    fn changes_result(&self) -> bool {
        !self.before.result.as_ref().zip(self.after.result.as_ref()).is_some_and(|(old, new)| Json::is_same(old, new))
    }

    /// The entries to insert. An entry that this same write both appends and drops is left out.
    fn new_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.number >= self.after.details().entries.of(entry.kind).first)
    }

    /// The entries to delete, as a kind and a range of numbers.
    fn dropped_entries(&self) -> impl Iterator<Item = (EntryKind, i64, i64)> {
        let first = |job: &Job, kind| job.details().entries.of(kind).first;
        let kinds = self.after.details.iter().flat_map(|_| EntryKind::ALL);
        kinds
            .map(move |kind| (kind, first(&self.before, kind), first(&self.after, kind)))
            .filter(|(_, from, to)| from < to)
    }
}

/// A request to lease the first waiting jobs in claim order. Nothing is claimed if the queue is paused or has grouped
/// jobs waiting. A job whose `due_at` has passed is skipped, because for a waiting job that means it has expired.
#[derive(Clone, Debug)]
pub struct Claim {
    pub queue: Text,
    pub holder: Holder,
    pub limit: usize,
    pub duration: Ms,
    /// Restricts the claim to jobs with these names.
    pub names: Option<Names>,
    /// The queue has a [`RecordKind::ByName`] record, so the claim can go past jobs with other names. Otherwise it takes
    /// nothing if it meets one.
    pub is_indexed: bool,
}

impl Claim {
    fn indexed_names(&self) -> Option<&Names> {
        self.names.as_ref().filter(|_| self.is_indexed)
    }

    fn is_other_name(&self, name: &Text) -> bool {
        self.names.as_ref().is_some_and(|names| !names.contains(name))
    }
}

/// Why a claim has taken nothing, although jobs are waiting.
enum Obstacle {
    Groups,
    OtherNames,
}

#[derive(Debug, Default)]
pub struct Exchanged {
    /// The rows whose writes were refused because the row was no longer at the expected version.
    pub stale: Vec<Seq>,
    pub claimed: Vec<Arc<Job>>,
    /// True if nothing was claimed because grouped jobs are waiting. The caller must then claim through
    /// [`Store::transact`], where a rule lets the groups take turns.
    pub has_groups: bool,
    /// True if nothing was claimed because the claim has met a job with another name, and [needs the index](Claim::is_indexed).
    pub has_other_names: bool,
}

impl Exchanged {
    fn new(stale: Vec<Seq>, claimed: Result<Vec<Arc<Job>>, Obstacle>) -> Self {
        let (has_groups, has_other_names) =
            (matches!(claimed, Err(Obstacle::Groups)), matches!(claimed, Err(Obstacle::OtherNames)));
        Self { stale, has_groups, has_other_names, claimed: claimed.unwrap_or_default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub seq: Seq,
    pub token: i64,
}

impl Lease {
    /// The lease of the job's latest claim.
    pub fn of(job: &Job) -> Self {
        Self { seq: job.seq, token: job.token }
    }
}
