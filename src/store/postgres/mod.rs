//! The store for PostgreSQL 13 and later. Behind a connection pooler the store keeps no session state, so the pooler
//! may run in transaction mode.

mod binary;
mod caller;
mod calls;
mod client;
mod connection;
mod errors;
mod events;
mod gaps;
mod health;
mod listen;
mod migrate;
mod pool;
mod session;
mod settings;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::future::join;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_postgres::types::Type;
use tokio_util::task::AbortOnDropHandle;

pub use self::caller::CallerStatement;
pub use self::calls::read_inserted;
pub use self::connection::Connection;
pub use self::settings::{Listen, PgOptions};

use self::connection::Endpoint;
use self::events::LoggedQueues;
use self::gaps::Gaps;
use self::pool::{Pool, Share};
use self::session::PgSession;
use super::server_clock::ServerClock;
use super::sql::SqlRows;
use super::{Claim, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Reach, Rule, Store, Write};
use crate::clock::{Clock, Ms};
use crate::job::event_log::StoredEvents;
use crate::job::{Job, Position, Seq, State, Text};
use crate::store::Migrating;
use crate::{Error, Result};

const WORTH_SPLITTING: usize = 32;

pub struct PgStore {
    pool: Pool,
    clock: Arc<ServerClock>,
    names: Names,
    migrating: Migrating,
    listen_at: Option<Endpoint>,
    /// Whether signals arrive by `LISTEN`. If listening is configured, this is true until the test in `open` fails.
    is_listening: AtomicBool,
    /// The background tasks: the listener, the closing of idle connections, and the health check.
    tasks: Mutex<Vec<AbortOnDropHandle<()>>>,
    gaps: Gaps,
    logged: LoggedQueues,
}

/// The names that distinguish this store from other stores in the same database.
#[derive(Clone)]
pub struct Names {
    /// The schema's name, quoted for SQL.
    schema: String,
    /// The `NOTIFY` channel for this store's signals.
    tag: String,
}

impl Names {
    fn of(schema: &str) -> Self {
        let mut names = Self { schema: format!("\"{}\"", schema.replace('"', "\"\"")), tag: String::new() };
        names.tag = format!("conveyor_{:016x}", names.number_for("signals"));
        names
    }

    /// Hashes the schema and `name` to a number. Advisory locks use these numbers, so the result must be the same in
    /// every process and release.
    fn number_for(&self, name: &str) -> i64 {
        let digest = Sha256::new().chain_update(&self.schema).chain_update(name).finalize();
        digest.iter().take(8).fold(0, |bits, byte| bits << 8 | i64::from(*byte))
    }
}

impl PgStore {
    pub fn new(options: PgOptions, clock: Arc<dyn Clock>) -> Result<Self> {
        let schema = options.schema_name()?;
        let mut endpoint = options.connection.endpoint()?;
        endpoint.password_source = options.password_source.clone().filter(|_| !options.connection.has_password());
        let listen_at = match &options.listen {
            Listen::Off => None,
            Listen::On => Some(endpoint.clone()),
            Listen::At(url) => {
                let connection = Connection::Url(url.0.clone());
                let mut direct = connection.endpoint()?;
                direct.password_source = options.password_source.clone().filter(|_| !connection.has_password());
                direct.newest_server = endpoint.newest_server.clone();
                Some(direct)
            }
        };
        let clock = Arc::new(ServerClock::new(clock, options.trust_host_clock));
        Ok(Self {
            pool: Pool::new(endpoint, options.pool_size, clock.clone())?,
            names: Names::of(schema),
            migrating: options.migrating,
            tasks: Mutex::default(),
            gaps: Gaps::default(),
            logged: LoggedQueues::default(),
            is_listening: listen_at.is_some().into(),
            clock,
            listen_at,
        })
    }

    pub fn names(&self) -> &Names {
        &self.names
    }
}

#[async_trait]
impl Store for PgStore {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn reach(&self) -> Reach {
        if self.is_listening.load(Relaxed) { Reach::Signalled } else { Reach::Polled }
    }

    fn takes_mail(&self) -> bool {
        true
    }

    /// Only a single job with no `jobId`, deduplication key or group shares the claim's commit. A larger insert, or an
    /// insert that may wait for a lock, would delay the claim. A grouped job has to be claimed by a rule.
    fn shares_commit_with_claim(&self, jobs: &[Job]) -> bool {
        matches!(jobs, [only] if !only.may_be_duplicate() && only.group().is_none())
    }

    fn worthwhile_batch(&self) -> usize {
        250
    }

    fn now(&self) -> Ms {
        self.clock.now()
    }

    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()> {
        let (pool, names, migrating) = (self.pool.clone(), self.names.clone(), self.migrating);
        let made_at = pool.run_slowly(async |client| migrate::run(client, &names, migrating).await).await?;
        self.learn_of_event_logs().await?;
        let mut tasks = vec![pool.close_idle_in_time()];
        if let Some(endpoint) = &self.listen_at {
            // The test notification is empty, so the other nodes that receive it ignore it.
            let send_test = || self.signal(vec![String::new()]);
            let listener = listen::start(endpoint.clone(), names.tag.clone(), inbox.clone(), send_test).await?;
            self.is_listening.store(listener.is_some(), Relaxed);
            tasks.extend(listener);
        }
        tasks.push(health::Watch { pool, names, inbox, migrating, made_at }.start());
        *self.tasks.lock() = tasks;
        Ok(())
    }

    async fn insert(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        let new = &jobs[..];
        let insert = self
            .with_events(|| self.pool.run(async move |client| calls::insert(client, self, new, on_duplicate).await));
        let reply = match jobs.iter().any(Job::may_be_duplicate) {
            true => self.pool.within(Share::Conflicts, insert).await?,
            false => insert.await?,
        };
        read_inserted(jobs, &reply)
    }

    async fn insert_and_claim(&self, jobs: Vec<Job>, claim: Claim) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
        let known = self.gaps.take(&claim.queue, self.clock.host.uptime());
        let both = self.pool.run(async |client| {
            calls::insert_and_claim(client, self, &jobs, (&claim, self.now(), known.map(|(gap, _)| gap))).await
        });
        match both.await {
            Ok((reply, exchanged)) => {
                let note = |exchanged: &Exchanged| self.gaps.note(claim, exchanged, known, self.clock.host.uptime());
                (read_inserted(jobs, &reply), exchanged.inspect(note))
            }
            Err(error) if error.may_have_committed() => (Err(error.clone()), Err(error)),
            // The server rejected the combined statement. Run the insert and the claim separately, so that an error in
            // one does not fail the other.
            Err(_) => {
                (self.insert(jobs, OnDuplicate::InsertTheRest).await, self.exchange(Vec::new(), Some(claim)).await)
            }
        }
    }

    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        let hands_back = writes.iter().any(Write::hands_back);
        if hands_back {
            self.gaps.forget();
        }
        let known = claim.as_ref().and_then(|claim| self.gaps.take(&claim.queue, self.clock.host.uptime()));
        let call = |writes, claim: Option<Claim>| {
            self.with_events(move || {
                let claim = claim.clone();
                self.pool.run(async move |client| {
                    let claim = claim.as_ref().map(|claim| (claim, self.now(), known.map(|(gap, _)| gap)));
                    calls::exchange(client, self, writes, claim).await
                })
            })
        };
        let exchanged =
            if !hands_back && claim.as_ref().is_some_and(|claim| claim.limit.min(writes.len()) >= WORTH_SPLITTING) {
                // A statement runs on one server core. When the writes and the claim are both large, running them in
                // parallel on two connections is worth the second commit.
                let (written, claimed) = join(call(&writes, None), call(&[], claim.clone())).await;
                Exchanged { stale: written?.stale, ..claimed? }
            } else {
                call(&writes, claim.clone()).await?
            };
        if let Some(claim) = claim {
            self.gaps.note(claim, &exchanged, known, self.clock.host.uptime());
        }
        Ok(exchanged)
    }

    async fn renew(&self, mut leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        leases.sort_unstable_by_key(|lease| lease.seq);
        let (seqs, tokens): (Vec<_>, Vec<_>) = leases.iter().map(|lease| (lease.seq, lease.token)).unzip();
        let sql = format!("SELECT * FROM {}.renew_leases($1, $2, $3)", self.names.schema);
        self.pool
            .run(async |client| {
                let params =
                    [(&seqs as _, Type::INT8_ARRAY), (&tokens as _, Type::INT8_ARRAY), (&until as _, Type::INT8)];
                client
                    .query_typed(&sql, &params)
                    .await?
                    .iter()
                    .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
                    .collect()
            })
            .await
    }

    async fn transact(&self, rule: Rule, _: bool) -> Result<Vec<Inserted>> {
        let inserted = self.pool.run_transaction(async |client| {
            let rows = SqlRows(PgSession::new(client, self, true));
            let plan = rule(&rows).await;
            let writes = plan.iter().flat_map(|plan| &plan.writes);
            self.gaps.count(writes.filter(|write| write.before.state == State::Waiting).count());
            rows.0.finish(plan).await
        });
        let inserted = inserted.await;
        // A rule may have put a row back at the front of its lane, where a claim that skips a gap would miss it.
        self.gaps.forget();
        match inserted {
            Err(Error::UnknownEventLog) => self.learn_of_event_logs().await.and(Err(Error::Contended)),
            outcome => outcome,
        }
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        let reading = self.pool.run_transaction(async |client| {
            let rows = SqlRows(PgSession::new(client, self, false));
            let nothing = rule(&rows).await.map(|_| Default::default());
            rows.0.finish(nothing).await.map(drop)
        });
        self.pool.within(Share::Reads, reading).await
    }

    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        self.read_events(&queue, from).await
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        self.replace_batch(&queue, last, &old, &new).await
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        self.pool.run(async |client| calls::set_paused(client, &self.names, &queue, &name, paused).await).await?;
        self.gaps.forget();
        Ok(())
    }

    async fn repark(&self, queue: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        self.pool.run(async |client| calls::repark(client, &self.names, &queue, &name, &rows).await).await?;
        self.gaps.forget();
        Ok(())
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.pool.run(async |client| calls::index_by_name(client, &self.names, &rows).await).await
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        if self.gaps.should_vacuum() {
            // If the role does not own the table, VACUUM only warns, and autovacuum cleans the table later.
            let sql = format!("VACUUM (SKIP_LOCKED, TRUNCATE false) {}.jobs", self.names.schema);
            self.pool.run_slowly(async |client| Ok(client.batch_execute(&sql).await?)).await?;
        }
        let (sql, now) = (format!("SELECT {}.purge_tombstones($1, $2, $3)", self.names.schema), self.now());
        let (place, limit) = (Position::first_of(now).0, limit as i64);
        self.pool
            .run(async |client| {
                let params = [(&now as _, Type::INT8), (&place as _, Type::INT8), (&limit as _, Type::INT8)];
                Ok(client.query_typed_one(&sql, &params).await?.try_get::<_, i64>(0)? as usize)
            })
            .await
    }

    // NOTIFY takes a global lock at commit, which would make job writes commit one at a time. So signals are sent in
    // their own transaction.
    async fn signal(&self, messages: Vec<String>) -> Result<()> {
        self.pool
            .run(async |client| {
                let params = [(&self.names.tag as _, Type::TEXT), (&messages as _, Type::TEXT_ARRAY)];
                client.query_typed("SELECT pg_notify($1, unnest($2))", &params).await?;
                Ok(())
            })
            .await
    }

    async fn close(&self) {
        self.tasks.lock().clear();
        self.pool.close();
    }
}
