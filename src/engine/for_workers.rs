//! What a worker needs of its node. A worker reaches the store only through the engine.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::transaction::WriteGuard;
use super::{Engine, Listener};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Seq, Text};
use crate::store::{Claim, Exchanged, Lease, Reach, Write};

impl Engine {
    pub fn new_worker_id(&self, name: &str) -> Text {
        arcstr::format!("{name}-{:016x}", self.ids.random())
    }

    pub fn add_listener(&self, queue: &Text, worker: Arc<dyn Listener>) {
        self.listeners.add(queue, worker);
    }

    pub fn remove_listener(&self, queue: &Text, worker: &Arc<dyn Listener>) {
        self.listeners.remove(queue, worker);
    }

    /// Writes results and claims more jobs, in one trip to the store.
    pub fn exchange(&self, writes: Vec<Write>, claim: Option<Claim>) -> BoxFuture<'_, Result<Exchanged>> {
        self.store.exchange(writes, claim)
    }

    /// Returns the version of each row whose lease still holds.
    pub fn renew(&self, leases: Vec<Lease>, until: Ms) -> BoxFuture<'_, Result<Vec<(Seq, i64)>>> {
        self.store.renew(leases, until)
    }

    /// Marks these writes as in flight. Until the guard is dropped, a read of their rows is not shown to this node's
    /// observers, so that the read cannot overtake the writes' own announcement.
    pub fn hold_readers_of(&self, writes: &[Write]) -> Option<WriteGuard> {
        (!writes.is_empty()).then(|| self.in_flight.guard(writes.iter().map(|write| write.after.position)))
    }

    /// Waits until this node's in-flight writes to these jobs have been announced and their callers have been answered.
    pub async fn wait_for_announcement(&self, jobs: &[Arc<Job>]) {
        self.in_flight.wait_for(jobs).await;
    }

    /// The most rows that one call on the store should change.
    pub fn rows_per_step(&self) -> usize {
        self.store.rows_per_step()
    }

    /// The fewest jobs that are worth a trip to the store of their own.
    pub fn worthwhile_batch(&self) -> usize {
        self.store.worthwhile_batch()
    }

    /// Whether the store has no way to push signals to this node.
    pub fn is_polling(&self) -> bool {
        self.store.reach() == Reach::Polled
    }
}
