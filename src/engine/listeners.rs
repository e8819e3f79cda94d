//! This node's workers, by queue.

use std::sync::Arc;

use super::Engine;
use crate::clock::Ms;
use crate::job::{Seq, Text};

/// A worker, as the engine sees it. Its methods are called with no lock held.
pub trait Listener: Send + Sync {
    /// There may be a job to claim.
    fn wake(&self);

    /// A job is being inserted, and a plain claim that is made at once can share the commit.
    fn anticipate(&self);

    /// A job has stopped being active, which may leave room under a limit.
    fn vacate(&self);

    /// Something falls due at this time, or at one that is not known.
    fn due(&self, at: Option<Ms>);

    /// Someone else has changed this active job, or with `None` perhaps any.
    fn interrupt(&self, seq: Option<Seq>);

    fn has_leases(&self) -> bool;

    fn holds(&self, seq: Seq) -> bool;

    /// Whether it is at the store now, or about to be.
    fn is_in_round(&self) -> bool;
}

impl Engine {
    pub fn listen(&self, queue: &Text, listener: Arc<dyn Listener>) {
        let mut listeners = self.listeners.write();
        let others = listeners.entry(queue.clone()).or_default();
        *others = others.iter().cloned().chain([listener]).collect();
    }

    pub fn unlisten(&self, queue: &Text, listener: &Arc<dyn Listener>) {
        let mut listeners = self.listeners.write();
        let all = listeners.remove(queue).unwrap_or_default();
        let others: Arc<[_]> = all.iter().filter(|other| !Arc::ptr_eq(other, listener)).cloned().collect();
        if !others.is_empty() {
            listeners.insert(queue.clone(), others);
        }
    }

    pub(super) fn wake_workers(&self, queue: &str) {
        self.each_listener(queue, |listener| listener.wake());
    }

    pub(super) fn has_worker_in_round(&self, queue: &str) -> bool {
        self.any_listener(queue, |listener| listener.is_in_round())
    }

    pub(super) fn any_listener(&self, queue: &str, is_so: impl Fn(&dyn Listener) -> bool) -> bool {
        let listeners = self.listeners.read().get(queue).cloned();
        listeners.is_some_and(|listeners| listeners.iter().any(|listener| is_so(&**listener)))
    }

    pub(super) fn each_listener(&self, queue: &str, visit: impl Fn(&dyn Listener)) {
        let listeners = self.listeners.read().get(queue).cloned();
        listeners.iter().flat_map(|listeners| listeners.iter()).for_each(|listener| visit(&**listener));
    }

    pub(super) fn all_listeners(&self) -> Vec<Arc<dyn Listener>> {
        self.listeners.read().values().flat_map(|listeners| listeners.iter().cloned()).collect()
    }
}
