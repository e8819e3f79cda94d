//! The contract between the rules and a backend. A backend knows rows, order and uniqueness, and
//! decides nothing about a job.

mod memory;
mod placement;
pub mod postgres;
mod rows;
mod sql;
mod sqlite;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

pub use memory::MemoryStore;
pub use postgres::{PgOptions, PgStore};
pub use rows::{Cursor, Depth, Line, Page, Record, RecordKind, Records, Rows, Select};
pub use sqlite::{SqliteOptions, SqliteStore, Synchronous};

use crate::clock::Ms;
use crate::job::{Job, Seq, Text};
use crate::{Error, Result};

/// The most that one signal holds: what PostgreSQL's `NOTIFY` takes.
pub const MAX_SIGNAL_BYTES: usize = 7_999;

#[async_trait]
pub trait Store: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn reach(&self) -> Reach;

    /// The number of rows below which a call's own cost outweighs theirs.
    fn worthwhile_batch(&self) -> usize {
        32
    }

    /// Whether a claim that is made right after an insert of these jobs has begun can share its commit.
    fn shares_commit_with_claim(&self, _jobs: &[Job]) -> bool {
        false
    }

    /// The time that all users of this store agree on.
    fn now(&self) -> Ms;

    /// Connects, migrates and starts listening. After a failure it may be called again.
    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()>;

    /// Adds rows atomically. A row whose id or deduplication key is taken yields the row that has it.
    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>>;

    /// Makes each write whose row is still at its version, and claims. After an error,
    /// either or both may have been committed.
    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged>;

    /// Extends the leases that are still held, and returns their rows' versions.
    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>>;

    /// Runs `rule`, locking the rows that it selects, and commits its plan.
    async fn transact(&self, rule: Rule) -> Result<Vec<Inserted>>;

    /// Runs `rule` without locks, and ignores its plan.
    async fn read(&self, rule: Rule) -> Result<()>;

    /// Pauses a job name, or with an empty one the queue. While a name is paused, its waiting rows
    /// are parked out of the way of claims.
    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()>;

    /// Deletes up to `limit` lapsed rows, and lapsed records. Returns the number of rows.
    async fn purge(&self, limit: usize) -> Result<usize>;

    /// Tells every listening process, this one included. Signals may be lost.
    async fn signal(&self, messages: Vec<String>) -> Result<()>;

    async fn close(&self);
}

/// Who else may use a store, and how this process learns of what they do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Private,
    Signalled,
    Polled,
}

/// Where a store delivers what it hears.
pub trait Inbox: Send + Sync {
    fn receive(&self, message: &str);

    /// Signals may have been missed.
    fn resync(&self);

    /// Whether someone is waiting on a signal, so that polling for one is worth doing often.
    fn is_expecting(&self) -> bool;

    fn warn(&self, message: String);
}

pub type Rule = Box<dyn for<'a> FnOnce(&'a mut dyn Rows) -> BoxFuture<'a, Result<Plan>> + Send>;

/// For a store whose rows never keep a rule waiting.
fn plan_at_once(rule: Rule, rows: &mut dyn Rows) -> Result<Plan> {
    rule(rows).now_or_never().unwrap_or_else(|| Err(Error::Internal("a rule waited on more than its rows".into())))
}

#[derive(Default)]
pub struct Plan {
    pub writes: Vec<Write>,
    pub inserts: Vec<Job>,
    pub on_duplicate: OnDuplicate,
    /// A record without a value is deleted.
    pub records: Vec<Record>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnDuplicate {
    #[default]
    InsertTheRest,
    InsertNothing,
}

#[derive(Clone, Debug)]
pub struct Inserted {
    pub job: Arc<Job>,
    pub is_new: bool,
}

/// Replaces `before` with `after`. It never shortens a lease, since renewals change no version.
#[derive(Clone, Debug)]
pub struct Write {
    pub before: Arc<Job>,
    pub after: Arc<Job>,
}

impl Write {
    /// Compares by address, so that data which was not touched, or not even read, is not written.
    fn changes_data(&self) -> bool {
        !Text::ptr_eq(self.before.data.text(), self.after.data.text())
    }
}

/// Leases the first jobs in claim order, unless the queue is paused or has grouped jobs waiting.
/// It passes over a job whose `due_at` has come.
#[derive(Clone, Debug)]
pub struct Claim {
    pub queue: Text,
    pub worker: Text,
    pub limit: usize,
    pub duration: Ms,
}

#[derive(Debug, Default)]
pub struct Exchanged {
    /// The rows whose writes were refused.
    pub stale: Vec<Seq>,
    pub claimed: Vec<Arc<Job>>,
    /// Nothing was claimed because grouped jobs are waiting, which takes a rule.
    pub has_groups: bool,
}

impl Exchanged {
    /// `claimed` is `None` when grouped jobs are waiting.
    fn new(stale: Vec<Seq>, claimed: Option<Vec<Arc<Job>>>) -> Self {
        Self { stale, has_groups: claimed.is_none(), claimed: claimed.unwrap_or_default() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub seq: Seq,
    pub token: i64,
}

/// Compares a store's schema version with the latest that this code knows, and returns the
/// migrations that are still to run.
fn migrations_due<'a>(all: &'a [&'a str], version: i64, may_migrate: bool) -> Result<&'a [&'a str]> {
    let latest = all.len();
    let fault = match usize::try_from(version).ok().and_then(|version| all.get(version..)) {
        Some(due) if may_migrate || due.is_empty() => return Ok(due),
        Some(_) => format!("needs version {latest}, and autoMigrate is off; run `conveyor migrate`"),
        None => format!("knows only up to {latest}; upgrade @conveyor/core to use this newer schema"),
    };
    Err(Error::Store(format!("The store's schema is at version {version}, but this Conveyor {fault}")))
}
