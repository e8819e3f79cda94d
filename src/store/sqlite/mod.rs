//! The SQLite store: one file, shared by the processes of one host. Each connection has its own thread, so a caller's
//! thread never blocks on a file lock or on the disk.

mod backup;
mod busy;
mod by_name;
mod checkpoint;
mod events;
mod file;
mod insert;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod locks;
mod pauses;
mod payloads;
mod purge;
mod reader;
mod session;
mod statements;
mod update;
mod writer;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::future::join;
use parking_lot::RwLock;
use rusqlite::Connection;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::backup::back_up;

use self::writer::{Durability, Task};
use super::event_lines::NewEvent;
use super::{Claim, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Reach, Rule, Store, Write};
use crate::clock::{Clock, Ms};
use crate::job::event_log::StoredEvents;
use crate::job::{Job, Seq, Text};
use crate::store::Migrating;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct SqliteOptions {
    pub filename: String,
    pub synchronous: Synchronous,
    pub migrating: Migrating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Synchronous {
    /// A commit survives the loss of power.
    #[default]
    Full,
    /// A commit survives the crash of a process.
    Normal,
}

/// Accepts any letter case, since SQLite's own manual writes these values in capitals.
impl<'de> Deserialize<'de> for Synchronous {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match String::deserialize(source)?.to_lowercase().as_str() {
            "full" => Ok(Self::Full),
            "normal" => Ok(Self::Normal),
            _ => Err(de::Error::custom("it must be 'full' or 'normal'")),
        }
    }
}

pub struct SqliteStore {
    options: SqliteOptions,
    clock: Arc<dyn Clock>,
    threads: RwLock<Option<Threads>>,
}

struct Threads {
    writer: Thread,
    /// An in-memory database has only the writer thread, and no reader or checkpointer.
    reader: Option<Thread>,
    checkpointer: Option<Thread>,
}

/// A thread that owns one connection. The thread ends once `tasks` is dropped and the queued tasks have run.
struct Thread {
    tasks: std::sync::mpsc::Sender<Task>,
    ended: oneshot::Receiver<()>,
}

impl Thread {
    fn spawn(name: &str, work: impl FnOnce(std::sync::mpsc::Receiver<Task>) + Send + 'static) -> Result<Self> {
        let ((tasks, queue), (end, ended)) = (std::sync::mpsc::channel(), oneshot::channel());
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            work(queue);
            drop(end);
        });
        thread.map_err(|error| Error::Unavailable(format!("Cannot start a thread for SQLite: {error}")))?;
        Ok(Self { tasks, ended })
    }
}

impl SqliteStore {
    pub fn new(options: SqliteOptions, clock: Arc<dyn Clock>) -> Self {
        Self { options, clock, threads: RwLock::default() }
    }

    /// Runs `work` in a transaction on the writer's thread. A `durability` of `None` marks a read, which runs on the
    /// reader's thread if there is one.
    async fn run<T: Send + 'static>(
        &self,
        durability: Option<Durability>,
        work: impl FnOnce(&mut Connection, Ms) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let clock = self.clock.clone();
        let (task, reply) = Task::new(durability.unwrap_or(Durability::Hint), move |db| work(db, clock.wall()));
        let sent = self.threads.read().as_ref().is_some_and(|threads| {
            let reader = threads.reader.as_ref().filter(|_| durability.is_none());
            reader.unwrap_or(&threads.writer).tasks.send(task).is_ok()
        });
        if sent { reply.await.unwrap_or(Err(Error::Closed)) } else { Err(Error::Closed) }
    }
}

const DURABLE: Option<Durability> = Some(Durability::Durable);
const HINT: Option<Durability> = Some(Durability::Hint);

#[async_trait]
impl Store for SqliteStore {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    fn reach(&self) -> Reach {
        if self.options.filename == file::IN_MEMORY { Reach::Private } else { Reach::Signalled }
    }

    /// Sharing a commit saves one sync to disk. When commits do not sync, it is faster to answer the add first and
    /// make the claim meanwhile.
    fn shares_commit_with_claim(&self, _: &[Job]) -> bool {
        self.options.synchronous == Synchronous::Full
    }

    fn now(&self) -> Ms {
        self.clock.wall()
    }

    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()> {
        let (options, (opened, opening)) = (self.options.clone(), oneshot::channel());
        let writer = Thread::spawn("conveyor-write", move |tasks| match file::open(&options) {
            Ok((db, others)) => {
                let _ = opened.send(Ok(others));
                writer::serve(db, options.synchronous, tasks);
            }
            Err(error) => drop(opened.send(Err(error))),
        })?;
        let (reader, checkpointer) = opening.await.unwrap_or(Err(Error::Closed))?.unzip();
        let reader = reader.map(|reader| Thread::spawn("conveyor-read", move |tasks| reader.serve(inbox, tasks)));
        let checkpointer = checkpointer.map(|checkpointer| {
            Thread::spawn("conveyor-fold", move |tasks| {
                checkpointer.serve();
                // Keep the connection open until `close` reaches this thread, so that connections close one at a time.
                let _ = tasks.recv();
            })
        });
        *self.threads.write() =
            Some(Threads { writer, reader: reader.transpose()?, checkpointer: checkpointer.transpose()? });
        Ok(())
    }

    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        self.run(DURABLE, move |db, now| insert::insert(db, jobs, on_duplicate, now)).await
    }

    async fn insert_and_claim(&self, jobs: Vec<Job>, claim: Claim) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
        // The writer runs the two tasks in order, usually in the same commit. If the claim fails, a
        // savepoint keeps the insert.
        join(self.insert(jobs, OnDuplicate::InsertTheRest), self.exchange(Vec::new(), Some(claim))).await
    }

    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        self.run(DURABLE, move |db, now| {
            let stale = update::write(db, &writes, now)?;
            let claimed = claim.map_or(Ok(Ok(Vec::new())), |claim| statements::claim(db, &claim, now))?;
            Ok(Exchanged::new(stale, claimed))
        })
        .await
    }

    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        self.run(HINT, move |db, _| statements::renew(db, &leases, until)).await
    }

    async fn transact(&self, rule: Rule, _: bool) -> Result<Vec<Inserted>> {
        self.run(DURABLE, move |db, now| {
            let plan = session::plan(db, now, rule)?;
            update::write(db, &plan.writes, now)?;
            statements::put_records(db, &plan.records)?;
            events::append(db, plan.published.iter().map(NewEvent::Published).collect(), now)?;
            let inserted = insert::insert(db, plan.inserts, plan.on_duplicate, now)?;
            for (nth, entry) in &plan.first_entries {
                update::put_entry(db, inserted[*nth].job.seq, entry)?;
            }
            Ok(inserted)
        })
        .await
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        self.run(None, move |db, now| session::plan(db, now, rule).map(drop)).await
    }

    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        self.run(None, move |db, _| events::read(db, &queue, from)).await
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        self.run(DURABLE, move |db, _| events::replace(db, &queue, last, &old, &new)).await
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        self.run(DURABLE, move |db, _| pauses::set_paused(db, &queue, &name, paused)).await
    }

    async fn repark(&self, queue: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        self.run(HINT, move |db, _| pauses::repark(db, &queue, &name, &rows)).await
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.run(HINT, move |db, _| by_name::index(db, rows.into_iter())).await
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        self.run(Some(Durability::Cleanup), move |db, now| purge::purge(db, now, limit)).await
    }

    async fn signal(&self, messages: Vec<String>) -> Result<()> {
        self.run(HINT, move |db, _| statements::signal(db, &messages)).await
    }

    /// The rows stay, because a reader would miss a message that got the seq of a deleted one.
    async fn forget_signals(&self, containing: &'static str) -> Result<()> {
        let sql = "UPDATE signals SET message = '' WHERE instr(message, ?1)";
        self.run(DURABLE, move |db, _| Ok(db.execute(sql, [containing]).map(drop)?)).await
    }

    async fn close(&self) {
        let Some(Threads { writer, reader, checkpointer }) = self.threads.write().take() else { return };
        // Close the connections one at a time. SQLite checkpoints the WAL into the file only when a connection finds
        // that it is the last to close, and connections that close together could each see another still open.
        for Thread { tasks, ended } in reader.into_iter().chain([writer]).chain(checkpointer) {
            drop(tasks);
            let _ = ended.await;
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked) => {
                Self::Unavailable("SQLite: the database is locked by another process, which may be frozen".into())
            }
            Some(SystemIoFailure) => Self::Unavailable(format!("SQLite: {error}; is the disk full?")),
            Some(DiskFull | OutOfMemory) => Self::Unavailable(format!("SQLite: {error}")),
            _ => Self::Store(format!("SQLite: {error}")),
        }
    }
}
