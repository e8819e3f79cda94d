//! The simulated world, and each node's unreliable connection to the shared database.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use conveyor::clock::{Clock, Ms, SystemClock};
use conveyor::job::event_log::StoredEvents;
use conveyor::job::{Job, Seq, Text};
use conveyor::store::{Claim, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Plan, Reach, Rule, Store, Write};
use conveyor::{Error, Result};
use fastrand::Rng;
use futures::TryFutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::audit::Audit;
use crate::database::{Database, at_once};

/// Tokio's paused time, which jumps to the next timer whenever every task is waiting.
#[derive(Default)]
pub struct VirtualClock(SystemClock);

impl Clock for VirtualClock {
    fn wall(&self) -> Ms {
        1_800_000_000_000 + self.uptime()
    }

    fn uptime(&self) -> Ms {
        self.0.uptime()
    }

    fn sleep_until(&self, uptime: Ms) -> BoxFuture<'static, ()> {
        self.0.sleep_until(uptime)
    }
}

pub struct World {
    /// The engine of the node that started most recently.
    pub newest_engine: Mutex<Option<Arc<conveyor::engine::Engine>>>,
    pub clock: Arc<VirtualClock>,
    pub database: Database,
    pub audit: Mutex<Audit>,
    pub is_faulty: AtomicBool,
    pub steps: AtomicU64,
    /// This is small in half of the runs, so that a few dependants are enough to leave a backlog.
    rows_per_step: usize,
    random: Mutex<Rng>,
    inboxes: Mutex<Vec<Weak<dyn Inbox>>>,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let clock = Arc::new(VirtualClock::default());
        let (database, random) = (Database::new(clock.clone()), Mutex::new(Rng::with_seed(seed)));
        Arc::new(Self {
            newest_engine: Mutex::default(),
            clock,
            database,
            random,
            audit: Mutex::default(),
            is_faulty: true.into(),
            steps: 0.into(),
            rows_per_step: if seed % 4 < 2 { 1_000 } else { 3 },
            inboxes: Mutex::default(),
        })
    }

    pub fn below(&self, limit: Ms) -> Ms {
        self.random.lock().i64(0..limit)
    }

    pub fn one_in(&self, odds: Ms) -> bool {
        self.below(odds) == 0
    }

    /// Waits for a random time, and then fails over, so that the database loses everything written during the wait.
    pub async fn lose_writes(&self) {
        let (writes, earlier) = (self.database.writes(), self.audit.lock().clone());
        self.clock.sleep(1 + self.below(300)).await;
        self.database.fail_over(writes);
        self.audit.lock().go_back_to(earlier);
    }

    fn fault(&self, odds: Ms) -> bool {
        self.is_faulty.load(Relaxed) && self.one_in(odds)
    }

    async fn travel(&self) {
        self.steps.fetch_add(1, Relaxed);
        self.clock.sleep(self.below(if self.fault(40) { 400 } else { 4 })).await;
    }
}

fn seqs_of(writes: &[Write]) -> Vec<Seq> {
    writes.iter().map(|write| write.before.seq).collect()
}

pub struct Link {
    world: Arc<World>,
    /// No request or reply gets through until this uptime, as when a process is frozen. After a crash it is set so far
    /// ahead that the link never recovers.
    pub cut_until: AtomicI64,
}

impl Link {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), cut_until: 0.into() })
    }

    /// Makes one call on the database. The request can be delayed or lost. So can the reply, after the call has taken
    /// effect.
    async fn carry<T>(&self, call: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        self.cross("request").await?;
        let outcome = call(&self.world.database);
        self.cross("reply").await?;
        outcome
    }

    fn inspect(&self, written: Vec<Seq>, others: impl Iterator<Item = Seq>) {
        self.world.audit.lock().inspect(&*self.world.database.primary(), written, others.collect());
    }

    async fn cross(&self, what: &str) -> Result<()> {
        self.world.travel().await;
        self.world.clock.sleep_until(self.cut_until.load(Relaxed)).await;
        if self.world.fault(30) { Err(Error::Unavailable(format!("the {what} was lost"))) } else { Ok(()) }
    }
}

#[async_trait]
impl Store for Link {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn reach(&self) -> Reach {
        Reach::Signalled
    }

    /// True for single jobs, so that the simulation also covers claims that are made together with an insert.
    fn shares_commit_with_claim(&self, jobs: &[Job]) -> bool {
        jobs.len() == 1
    }

    fn rows_per_step(&self) -> usize {
        self.world.rows_per_step
    }

    fn now(&self) -> Ms {
        self.world.clock.wall()
    }

    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()> {
        self.world.inboxes.lock().push(inbox);
        Ok(())
    }

    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        let insert = move |store: &dyn Store| at_once(store.insert(jobs.clone(), on_duplicate));
        let inspect = |rows: &Vec<Inserted>| self.inspect(Vec::new(), rows.iter().map(|row| row.job.seq));
        self.carry(|database| database.write(insert).inspect(inspect)).await
    }

    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        let mut written = seqs_of(&writes);
        let exchange = move |store: &dyn Store| at_once(store.exchange(writes.clone(), claim.clone()));
        let inspect = |exchanged: &Exchanged| {
            written.retain(|seq| !exchanged.stale.contains(seq));
            self.inspect(written, exchanged.claimed.iter().map(|job| job.seq));
        };
        self.carry(|database| database.write(exchange).inspect(inspect)).await
    }

    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        self.carry(|database| database.write(move |store| at_once(store.renew(leases.clone(), until)))).await
    }

    async fn transact(&self, rule: Rule, is_retry: bool) -> Result<Vec<Inserted>> {
        let planned = Arc::new(Mutex::new(Plan::default()));
        let report = planned.clone();
        let rule: Rule =
            Box::new(move |rows| Box::pin(rule(rows).inspect_ok(move |plan| *report.lock() = plan.clone())));
        self.carry(|database| {
            let inserted = at_once(database.primary().transact(rule, is_retry))?;
            let plan = planned.lock().clone();
            self.world.audit.lock().count_passes(&plan.writes);
            self.inspect(seqs_of(&plan.writes), inserted.iter().map(|row| row.job.seq));
            database.note(move |store| {
                let plan = plan.clone();
                at_once(store.transact(Box::new(|_| Box::pin(async { Ok(plan) })), false))
            });
            Ok(inserted)
        })
        .await
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        self.carry(|database| at_once(database.primary().read(rule))).await
    }

    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        self.carry(|database| at_once(database.primary().events(queue, from))).await
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        let replace =
            move |store: &dyn Store| at_once(store.replace_events(queue.clone(), last, old.clone(), new.clone()));
        self.carry(|database| database.write(replace)).await
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        let set = move |store: &dyn Store| at_once(store.set_paused(queue.clone(), name.clone(), paused));
        self.carry(|database| database.write(set)).await
    }

    async fn repark(&self, queue: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        let repark = move |store: &dyn Store| at_once(store.repark(queue.clone(), name.clone(), rows.clone()));
        self.carry(|database| database.write(repark)).await
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.carry(|database| database.write(move |store| at_once(store.index_by_name(rows.clone())))).await
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        self.carry(|database| database.write(move |store| at_once(store.purge(limit)))).await
    }

    async fn signal(&self, messages: Vec<String>) -> Result<()> {
        self.cross("signal").await?;
        let inboxes: Vec<_> = self.world.inboxes.lock().iter().filter_map(Weak::upgrade).collect();
        for inbox in inboxes.into_iter().filter(|_| !self.world.fault(5)) {
            messages.iter().for_each(|message| inbox.receive(message));
        }
        Ok(())
    }

    async fn close(&self) {}
}
