//! The store for Redis 7 and later, and for Valkey. Rust works out which commands a write needs. A Lua script then
//! checks that the data behind those commands has not changed, and runs them atomically.

mod address;
mod builder;
mod commit;
mod endpoint;
mod errors;
mod foreign;
mod health;
mod keys;
mod layout;
mod link;
mod listen;
mod login;
mod migrate;
mod purge;
mod replicas;
mod row;
mod rows;
mod script;
mod selects;
mod sentinels;
mod server;
mod session;
mod settings;
mod write_call;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{join, try_join_all};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use self::foreign::ForeignRedis;
pub use self::server::Durability;
pub use self::settings::{Connection, RedisOptions};

use self::builder::Builder;
use self::commit::{Committed, Sent};
use self::keys::Keys;
use self::layout::{Layout, Layouts};
use self::link::{Links, Traffic};
use self::script::{PAGE, RENEW, REPLACE_EVENTS, items, parse};
use self::session::Session;
use self::write_call::WriteCall;
use super::server_clock::ServerClock;
use super::{Claim, Depth, Exchanged, Inbox, Inserted, Lease, OnDuplicate, Plan, Reach, Rule, Select, Store, Write};
use crate::clock::{Clock, Ms};
use crate::job::event_log::StoredEvents;
use crate::job::{Job, Seq, State, Text};
use crate::store::Migrating;
use crate::task::yield_in_place;
use crate::{Error, Result};

/// A call that must be atomic runs as one script, and meanwhile the server answers no other client, not even its
/// sentinels. At these limits the script takes one or two seconds.
const MOST_JOBS_PER_CALL: usize = 50_000;
const MOST_BYTES_PER_CALL: usize = 128 << 20;
/// With fewer writes than this, a second script call costs more than its overlap with the first saves.
const WORTH_TWO_CALLS: usize = 16;

pub struct RedisStore {
    keys: Keys,
    links: Arc<Links>,
    clock: Arc<ServerClock>,
    layouts: Layouts,
    migrating: Migrating,
    /// This node's transactions queue here for the store's gate (see `session.rs`), so that only one of them at a time
    /// polls Redis for the gate.
    gate: tokio::sync::Mutex<()>,
    /// The background tasks: the listener and the health check.
    tasks: Mutex<Vec<AbortOnDropHandle<()>>>,
}

/// Waits a short random time, to let the transaction that holds the gate finish.
async fn pause_briefly() {
    tokio::time::sleep(Duration::from_micros(fastrand::u64(0..2_000))).await;
}

impl RedisStore {
    pub fn new(options: RedisOptions, clock: Arc<dyn Clock>) -> Result<Self> {
        let keys = Keys::new(options.checked_prefix()?);
        let clock = Arc::new(ServerClock::new(clock, options.trust_host_clock));
        Ok(Self {
            links: Arc::new(Links::new(options.endpoint(keys.root.clone())?, clock.clone())),
            layouts: Layouts::default(),
            migrating: options.migrating,
            gate: Default::default(),
            tasks: Mutex::default(),
            keys,
            clock,
        })
    }

    /// The channel for signals. Its name includes the database number, because all of a server's databases
    /// share their channels.
    fn channel(&self) -> String {
        self.keys.of_store(&format!("signals:{}", self.links.endpoint.login.info.db()))
    }

    /// Makes a change that depends only on queue layouts, and retries if a cached layout was out of date.
    async fn edit(&self, describe: impl Fn(&mut Builder)) -> Result<()> {
        loop {
            let mut builder = Builder::new(self);
            describe(&mut builder);
            if let Sent::Done(..) = self.send(&builder.request, "", None).await? {
                return Ok(());
            }
        }
    }

    /// Re-indexes waiting rows according to their queue's current layout. A row that changes meanwhile is skipped,
    /// because the write that changed the row has indexed it correctly.
    async fn relist(&self, rows: Vec<Seq>, is_wanted: impl Fn(&Job) -> bool) -> Result<()> {
        for page in rows.chunks(PAGE) {
            let mut jobs =
                Session::reading(self, Traffic::Writes).select(Select::Unlocked(page.into()), Depth::Outline).await?;
            jobs.retain(|job| job.state == State::Waiting && job.damage().is_none() && is_wanted(job));
            while !jobs.is_empty() {
                let mut builder = Builder::new(self);
                for job in &jobs {
                    builder.expect_revision(job.seq, row::revision(job));
                    builder.relist(job, &keys::IndexFields::of(job), Some(job));
                }
                match self.send(&builder.request, "", None).await? {
                    Sent::Done(..) => break,
                    Sent::Busy => pause_briefly().await,
                    Sent::Differs(mismatches) => {
                        jobs.retain(|job| {
                            !mismatches
                                .iter()
                                .any(|it| matches!(it.0, write_call::Mismatch::Row(seq) if seq == job.seq))
                        });
                    }
                }
            }
        }
        Ok(())
    }

    async fn write_then_claim(&self, mut writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        let mut stale = Vec::new();
        while writes.len() > PAGE {
            let page = Plan { writes: writes.drain(..PAGE).collect(), ..Plan::default() };
            stale.extend(self.commit(page, None, None).await?.exchanged.stale);
        }
        let mut last = self.commit(Plan { writes, ..Plan::default() }, None, claim.as_ref()).await?;
        last.exchanged.stale.extend(stale);
        match claim {
            Some(claim) => self.finish_claim(last, claim).await,
            None => Ok(last.exchanged),
        }
    }

    /// Claims the jobs that `claim` still lacks after `first`. One script claims at most a page of jobs, and claims
    /// nothing if the transaction with the gate holds one of the rows, so a claim can take several calls.
    async fn finish_claim(&self, first: Committed, claim: Claim) -> Result<Exchanged> {
        let (mut all, mut is_claim_pending) = (first.exchanged, first.is_claim_pending);
        let mut last = all.claimed.len();
        while is_claim_pending || (last == PAGE && all.claimed.len() < claim.limit) {
            if is_claim_pending {
                pause_briefly().await;
            }
            let rest = Claim { limit: claim.limit - all.claimed.len(), ..claim.clone() };
            let next = self.commit(Plan::default(), None, Some(&rest)).await?;
            (last, is_claim_pending) = (next.exchanged.claimed.len(), next.is_claim_pending);
            (all.has_groups, all.has_other_names) = (next.exchanged.has_groups, next.exchanged.has_other_names);
            all.claimed.extend(next.exchanged.claimed);
        }
        Ok(all)
    }
}

#[async_trait]
impl Store for RedisStore {
    fn name(&self) -> &'static str {
        "redis"
    }

    fn reach(&self) -> Reach {
        Reach::Signalled
    }

    fn rows_per_step(&self) -> usize {
        PAGE
    }

    fn check_call_size(&self, jobs: usize, bytes: usize) -> Result<()> {
        if jobs <= MOST_JOBS_PER_CALL && (bytes <= MOST_BYTES_PER_CALL || jobs == 1) {
            return Ok(());
        }
        Err(Error::Range(format!(
            "Too many jobs: on Redis one call takes at most {MOST_JOBS_PER_CALL} jobs and {} MiB of data, since the \
             server does nothing else meanwhile. Add them in several calls",
            MOST_BYTES_PER_CALL >> 20
        )))
    }

    fn shares_commit_with_claim(&self, jobs: &[Job]) -> bool {
        matches!(jobs, [only] if only.group().is_none())
    }

    fn now(&self) -> Ms {
        self.clock.now()
    }

    async fn open(&self, inbox: Weak<dyn Inbox>) -> Result<()> {
        self.links.is_closed.store(false, SeqCst);
        self.links.check_server().await?;
        let (links, migrating) = (self.links.clone(), self.migrating);
        let store_id = migrate::run(&links, migrating).await?;
        let listener = listen::start(links.clone(), self.channel(), inbox.clone()).await?;
        let watch = health::Watch { links, inbox, migrating, store_id, is_evicting: false, is_durable: true };
        *self.tasks.lock() = vec![listener, watch.start()];
        Ok(())
    }

    async fn insert(&self, inserts: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Vec<Inserted>> {
        Ok(self.commit(Plan { inserts, on_duplicate, ..Plan::default() }, None, None).await?.inserted)
    }

    async fn insert_and_claim(&self, inserts: Vec<Job>, claim: Claim) -> (Result<Vec<Inserted>>, Result<Exchanged>) {
        match self.commit(Plan { inserts, ..Plan::default() }, None, Some(&claim)).await {
            Ok(mut both) => (Ok(std::mem::take(&mut both.inserted)), self.finish_claim(both, claim).await),
            Err(error) => (Err(error.clone()), Err(error)),
        }
    }

    async fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> Result<Exchanged> {
        let only_ends_jobs = || writes.iter().all(|write| write.after.state.is_finished());
        if claim.is_none() || writes.len() < WORTH_TWO_CALLS || !only_ends_jobs() {
            return self.write_then_claim(writes, claim).await;
        }
        // Jobs that end cannot change what a claim finds, so the claim goes first. The server then runs the claim while
        // the writes are being encoded, and the writes while the claim's reply is being decoded.
        let writing = async {
            yield_in_place().await;
            self.write_then_claim(writes, None).await
        };
        let (claimed, written) = Box::pin(join(self.write_then_claim(Vec::new(), claim), writing)).await;
        Ok(Exchanged { stale: written?.stale, ..claimed? })
    }

    async fn renew(&self, leases: Vec<Lease>, until: Ms) -> Result<Vec<(Seq, i64)>> {
        let pages = leases.chunks(PAGE).map(|leases| {
            let mut call = RENEW.call(&self.keys.root);
            call.put(until).list(leases.iter().map(|lease| keys::seq(lease.seq)));
            leases.iter().for_each(|lease| _ = call.put(lease.token));
            self.links.call(Traffic::Urgent, call)
        });
        let read = |held| parse(held).map(|(seq, version): (String, i64)| (keys::seq_in(&seq).unwrap_or(0), version));
        try_join_all(Vec::from_iter(pages)).await?.into_iter().flat_map(items).map(read).collect()
    }

    async fn transact(&self, rule: Rule, is_retry: bool) -> Result<Vec<Inserted>> {
        let _turn = if is_retry { Some(self.gate.lock().await) } else { None };
        let session = Session::transaction(self, if is_retry { layout::stamp() } else { String::new() });
        let (plan, seen) = (rule(&session).await, session.seen.into_inner());
        let outcome = match plan {
            Ok(plan) if plan.writes.len() + plan.inserts.len() + plan.records.len() > 0 || plan.published.is_some() => {
                match self.commit(plan, Some(&seen), None).await {
                    Ok(committed) => return Ok(committed.inserted),
                    Err(error) => Err(error),
                }
            }
            nothing => nothing.map(|_| Vec::new()),
        };
        let mut closing = WriteCall::default();
        if outcome.is_ok() {
            self.vouch_for_earlier_writes(&mut closing);
        }
        if !closing.is_empty() {
            self.send(&closing, &seen.owner, None).await?;
        } else if is_retry {
            // This only gives the gate back. If it fails, the gate runs out by itself.
            let _ = self.send(&closing, &seen.owner, None).await;
        }
        outcome
    }

    async fn read(&self, rule: Rule) -> Result<()> {
        rule(&Session::reading(self, Traffic::Reads)).await.map(drop)
    }

    async fn events(&self, queue: Text, from: i64) -> Result<StoredEvents> {
        Session::reading(self, Traffic::Reads).events(&queue, from).await
    }

    async fn replace_events(&self, queue: Text, last: i64, old: String, new: String) -> Result<bool> {
        let mut call = REPLACE_EVENTS.call(&self.keys.root);
        call.put(&self.keys.event_log(&queue)[0]).put(last).put(old).put(new);
        let (link, reply) = self.links.call_on(Traffic::Writes, call).await?;
        self.links.confirm(&link).await.and(parse(reply))
    }

    async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        let set = |layout: &mut Layout| {
            _ = if paused { layout.paused.insert(name.clone()) } else { layout.paused.remove(&name) }
        };
        self.edit(|builder| builder.change_layout(&queue, set)).await
    }

    async fn repark(&self, _: Text, name: Text, rows: Vec<Seq>) -> Result<()> {
        self.relist(rows, |job| job.name == name).await
    }

    async fn index_by_name(&self, rows: Vec<Seq>) -> Result<()> {
        self.relist(rows, |_| true).await
    }

    async fn purge(&self, limit: usize) -> Result<usize> {
        self.purge_up_to(limit).await
    }

    async fn signal(&self, messages: Vec<String>) -> Result<()> {
        let commands = Vec::from_iter(
            messages.iter().map(|message| redis::cmd("PUBLISH").arg(self.channel()).arg(message).take()),
        );
        try_join_all(Vec::from_iter(commands.iter().map(|command| self.links.send(Traffic::Urgent, command))))
            .await
            .map(drop)
    }

    async fn close(&self) {
        self.links.is_closed.store(true, SeqCst);
        self.tasks.lock().clear();
        self.links.endpoint.sentinels.iter().for_each(sentinels::Sentinels::close);
        self.links.cut();
    }
}
