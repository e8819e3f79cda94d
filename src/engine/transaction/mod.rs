//! Runs transactions and read-only queries on the store, retries them where that is safe, and returns their results.

mod calls;
mod cycles;
mod dependants;
mod dependencies;
mod draft;
mod endings;
mod flows;
mod guests;
mod in_flight;
mod locks;
mod trimming;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

pub(super) use self::dependencies::{KnownDependencies, dependencies_of, most_links_at_once, name_of};
pub use self::draft::Draft;
pub(super) use self::draft::{JobsById, selects_by_id};
pub use self::in_flight::{InFlight, WriteGuard};
pub use self::locks::FlowLocks;

use super::{Author, Engine};
use crate::clock::{Ms, doubling, duration};
use crate::job::{Job, Text, Transition};
use crate::store::{Depth, Inserted, OnDuplicate, Plan, RecordKind, Rows, Rule, Select};
use crate::{Error, Result};

const MOST_CONTENDED_TRIES: u32 = 30;
const QUICK_FAILURE: Ms = 1_000;

/// The result of a committed transaction. Its rows count as in flight until `guard` is dropped.
pub struct Committed<T> {
    pub output: T,
    pub transitions: Vec<Transition>,
    pub inserted: Vec<Inserted>,
    pub guard: WriteGuard,
    on_duplicate: OnDuplicate,
    /// The queues whose throttle timers were set, and when those fall due.
    timers: Vec<(Text, Ms)>,
}

impl Engine {
    /// Runs `rule` in a transaction, and announces the resulting transitions.
    pub async fn change<T, R>(&self, rule: R) -> Result<T>
    where
        T: Send + 'static,
        R: for<'a> FnOnce(&'a mut Draft<'_>) -> BoxFuture<'a, Result<T>> + Clone + Send + 'static,
    {
        let committed = self.commit(FlowLocks::NONE, rule).await?;
        self.announce(&committed.transitions, Author::Other);
        Ok(committed.output)
    }

    /// Runs `rule` in a transaction, retrying on contention up to `MOST_CONTENDED_TRIES` times. `locks` are the flow
    /// locks that the rule is known to need. The caller must announce the transitions.
    pub async fn commit<T, R>(&self, mut locks: FlowLocks, rule: R) -> Result<Committed<T>>
    where
        T: Send + 'static,
        R: for<'a> FnOnce(&'a mut Draft<'_>) -> BoxFuture<'a, Result<T>> + Clone + Send + 'static,
    {
        self.ensure_connected()?;
        let mut failures = 0;
        loop {
            let report = Arc::new(Mutex::new((locks.clone(), None)));
            let attempt = self.as_store_rule(locks.clone(), rule.clone(), report.clone());
            let stored = self.store.transact(attempt, failures > 0).await;
            let (needed, committed) = std::mem::take(&mut *report.lock());
            match (stored, committed) {
                (Ok(inserted), Some(mut committed)) => {
                    committed.transitions.extend(Inserted::transitions(&inserted, committed.on_duplicate));
                    committed.timers.iter().for_each(|(queue, due_at)| self.tell_due(queue, *due_at));
                    return Ok(Committed { inserted, ..committed });
                }
                (Ok(_), None) => return Err(Error::Internal("a store committed a rule that it did not run".into())),
                (Err(Error::Contended), _) if needed != locks => locks = needed,
                (Err(Error::Contended), unfinished) if failures < MOST_CONTENDED_TRIES => {
                    drop(unfinished);
                    if failures > 0 {
                        tokio::time::sleep(duration(self.ids.jitter(doubling(4, 500, failures)))).await;
                    }
                    failures += 1;
                }
                (Err(error), _) => return Err(error),
            }
        }
    }

    fn as_store_rule<T, R>(
        &self,
        locks: FlowLocks,
        rule: R,
        report: Arc<Mutex<(FlowLocks, Option<Committed<T>>)>>,
    ) -> Rule
    where
        T: Send + 'static,
        R: for<'a> FnOnce(&'a mut Draft<'_>) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let engine = self.shared();
        Box::new(move |rows| {
            Box::pin(async move {
                let mut draft = Draft::begin(rows, &engine, locks).await?;
                let mut output = rule(&mut draft).await;
                if output.is_ok() {
                    output = draft.settle().await.and(output);
                }
                report.lock().0 = draft.locks.clone();
                let (output, (plan, transitions)) = (output?, draft.finish());
                let positions = transitions
                    .iter()
                    .map(|change| change.job.position)
                    .chain(plan.inserts.iter().map(|job| job.position));
                let guard = engine.in_flight.guard(positions);
                let timers = plan.records.iter().filter(|record| record.kind == RecordKind::ThrottleTimer);
                report.lock().1 = Some(Committed {
                    timers: timers
                        .filter_map(|timer| Some((timer.queue.clone(), timer.value.as_ref().and(timer.due_at)?)))
                        .collect(),
                    output,
                    transitions,
                    inserted: Vec::new(),
                    guard,
                    on_duplicate: plan.on_duplicate,
                });
                Ok(plan)
            })
        })
    }

    /// Runs `query` on the store, with no locks. A connection that died while idle fails only when it is next used, so
    /// a read that fails quickly is tried once more.
    pub async fn read<T, Q>(&self, query: Q) -> Result<T>
    where
        T: Send + 'static,
        Q: for<'a> FnOnce(&'a dyn Rows) -> BoxFuture<'a, Result<T>> + Clone + Send + 'static,
    {
        if self.is_shared() {
            let began = self.host.clock.uptime();
            match self.read_once(query.clone()).await {
                Err(Error::Unavailable(_)) if self.host.clock.uptime() - began < QUICK_FAILURE => {}
                outcome => return outcome,
            }
        }
        self.read_once(query).await
    }

    async fn read_once<T, Q>(&self, query: Q) -> Result<T>
    where
        T: Send + 'static,
        Q: for<'a> FnOnce(&'a dyn Rows) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        self.ensure_connected()?;
        let answer = Arc::new(Mutex::new(None));
        let slot = answer.clone();
        let rule: Rule = Box::new(move |rows| {
            Box::pin(async move {
                let found = query(rows).await?;
                *slot.lock() = Some(found);
                Ok(Plan::default())
            })
        });
        self.store.read(rule).await?;
        answer.lock().take().ok_or_else(|| Error::Internal("a store answered a query that it did not run".into()))
    }

    pub async fn select(&self, selects: Vec<Select>, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let engine = self.shared();
        let jobs = self.read(move |rows| {
            Box::pin(async move {
                let mut jobs = Vec::new();
                for select in selects {
                    jobs.extend(engine.load(rows, select, depth).await?);
                }
                Ok(jobs)
            })
        });
        jobs.await.inspect(|jobs| self.journals.remember(jobs))
    }
}
