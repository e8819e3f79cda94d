//! Real stores under a clock that the test moves.
#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod postgres;
pub mod redis;

use std::sync::Arc;

use conveyor::clock::{Clock, Ms};
use conveyor::engine::{Engine, EngineOptions, Host};
use conveyor::job::flow::FlowNode;
use conveyor::job::{Edit, Holder, Job, JobOptions, Json, NewJob, State, Target, Text, WorkerEdit};
use conveyor::store::postgres::Connection;
use conveyor::store::{
    Claim, Depth, MemoryStore, Page, PgOptions, PgStore, RedisOptions, RedisStore, SqliteOptions, SqliteStore, Store,
    Synchronous,
};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::watch;

pub const QUEUE: &str = "q";
pub const LEASE: Ms = 30_000;
/// 2027-01-01T00:00:00Z.
pub const START: Ms = 1_798_761_600_000;

pub struct TestClock(watch::Sender<Ms>);

impl TestClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(watch::Sender::new(0)))
    }

    pub fn advance(&self, ms: Ms) {
        self.0.send_modify(|elapsed| *elapsed += ms);
    }
}

impl Clock for TestClock {
    fn wall(&self) -> Ms {
        START + self.uptime()
    }

    fn uptime(&self) -> Ms {
        *self.0.borrow()
    }

    fn sleep_until(&self, uptime: Ms) -> BoxFuture<'static, ()> {
        let mut elapsed = self.0.subscribe();
        Box::pin(async move { drop(elapsed.wait_for(|elapsed| *elapsed >= uptime).await) })
    }
}

/// An empty database. Each call of `open` returns a new connection to it, as another process would have.
pub struct TestDatabase {
    pub clock: Arc<TestClock>,
    pub open: Box<dyn Fn() -> Arc<dyn Store>>,
}

pub fn memory() -> Option<TestDatabase> {
    let clock = TestClock::new();
    let store = Arc::new(MemoryStore::new(clock.clone()));
    Some(TestDatabase { clock, open: Box::new(move || store.clone()) })
}

pub fn sqlite() -> Option<TestDatabase> {
    let (clock, folder) = (TestClock::new(), tempfile::tempdir().unwrap());
    let shared = clock.clone();
    let open = move || -> Arc<dyn Store> {
        let filename = folder.path().join("jobs.db").display().to_string();
        let options = SqliteOptions { filename, synchronous: Synchronous::Normal, migrating: Default::default() };
        Arc::new(SqliteStore::new(options, shared.clone()))
    };
    Some(TestDatabase { clock, open: Box::new(open) })
}

/// `None` where no server is installed.
pub fn postgres() -> Option<TestDatabase> {
    Some(postgres_in(postgres::url()?, format!("test_{}", uuid::Uuid::now_v7().simple())))
}

pub fn postgres_in(url: &str, schema: String) -> TestDatabase {
    let clock = TestClock::new();
    let options = PgOptions { schema, trust_host_clock: true, ..PgOptions::new(Connection::Url(url.into())) };
    let shared = clock.clone();
    TestDatabase { clock, open: Box::new(move || Arc::new(PgStore::new(options.clone(), shared.clone()).unwrap())) }
}

/// `None` where no server is installed.
pub fn redis() -> Option<TestDatabase> {
    let (clock, connection) = (TestClock::new(), conveyor::store::redis::Connection::Url(redis::url()?.into()));
    let options = RedisOptions {
        prefix: uuid::Uuid::now_v7().to_string(),
        trust_host_clock: true,
        ..RedisOptions::new(connection)
    };
    let shared = clock.clone();
    Some(TestDatabase {
        clock,
        open: Box::new(move || Arc::new(RedisStore::new(options.clone(), shared.clone()).unwrap())),
    })
}

impl TestDatabase {
    pub async fn node(&self) -> Node {
        let seed = uuid::Uuid::now_v7().as_u64_pair().1;
        let host = Host {
            runtime: tokio::runtime::Handle::current(),
            clock: self.clock.clone(),
            seed,
            warn: Arc::new(|_| {}),
            error: Arc::new(|_| {}),
        };
        let store = (self.open)();
        let engine = Engine::new(store.clone(), EngineOptions::default(), host).unwrap();
        engine.connect().await.unwrap();
        Node { engine, store, clock: self.clock.clone() }
    }
}

pub fn new_job(queue: &str, name: &str, opts: Value) -> NewJob {
    NewJob {
        queue: queue.into(),
        name: name.into(),
        data: Json::null(),
        opts: JobOptions::parse(&opts.to_string()).unwrap(),
    }
}

pub fn with_id(id: &str, mut opts: Value) -> NewJob {
    opts["jobId"] = id.into();
    new_job(QUEUE, "job", opts)
}

pub fn target(id: &str) -> Target {
    Target { queue: QUEUE.into(), id: id.into(), seq: None }
}

pub fn ids(jobs: &[Arc<Job>]) -> Vec<&str> {
    jobs.iter().map(|job| &*job.id).collect()
}

/// An engine with no worker. Its methods claim, complete and sweep, so that a test can do a worker's actions one at a
/// time.
pub struct Node {
    pub engine: Arc<Engine>,
    pub store: Arc<dyn Store>,
    pub clock: Arc<TestClock>,
}

impl Node {
    pub async fn add(&self, id: &str, opts: Value) -> Arc<Job> {
        self.engine.add(vec![with_id(id, opts)]).await.unwrap().rows.remove(0).job
    }

    /// Each item of `nodes` is a job's id, its options and the index of its parent.
    pub async fn add_flow(&self, nodes: Vec<(&str, Value, Option<usize>)>) -> conveyor::Result<()> {
        let nodes = nodes.into_iter().map(|(id, opts, parent)| FlowNode { job: with_id(id, opts), parent });
        self.engine.add_flow(nodes.collect()).await.map(drop)
    }

    pub async fn claim(&self, limit: usize) -> Vec<Arc<Job>> {
        let claim = Claim {
            queue: QUEUE.into(),
            holder: Holder::running("worker".into()),
            limit,
            duration: LEASE,
            names: None,
            is_indexed: false,
        };
        self.store.exchange(Vec::new(), Some(claim)).await.unwrap().claimed
    }

    pub async fn edit(&self, id: &str, edit: Edit) -> Arc<Job> {
        self.engine.edit(target(id), edit).await.unwrap()
    }

    pub async fn complete(&self, id: &str) -> Arc<Job> {
        self.edit(id, WorkerEdit::Complete(Json::of(&id)).into()).await
    }

    pub async fn get(&self, id: &str) -> Option<Arc<Job>> {
        self.engine.job(&target(id)).await.unwrap()
    }

    pub async fn state(&self, id: &str) -> Option<State> {
        self.get(id).await.map(|job| job.state)
    }

    pub async fn list(&self, state: State) -> Vec<Arc<Job>> {
        self.engine.list(Page::first(QUEUE.into(), state, 10_000), Depth::Whole).await.unwrap().0
    }

    /// Moves the clock, then does the upkeep that is due.
    pub async fn pass(&self, ms: Ms) {
        self.clock.advance(ms);
        let queue = Text::from(QUEUE);
        self.engine.sweep_due(queue.clone()).await.unwrap();
        self.engine.tick_schedules(queue.clone()).await.unwrap();
        self.engine.sweep_stalled(queue, 1, Default::default()).await.unwrap();
        self.store.purge(10_000).await.unwrap();
    }
}
