//! Keeps a reader from overtaking this node's own writes.
//!
//! A claim or a read on one connection can see a commit before the writer on another connection has had its reply. The
//! node would then start a job before its `add` resolved, or show an outcome before the progress that led to it. So
//! each write holds a guard for its rows until the write has been announced, and any claim or read that returns one of
//! those rows waits until the guard is dropped.

use std::sync::Arc;

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::Few;
use crate::job::{Job, Position};

#[derive(Clone, Default)]
pub struct InFlight(Arc<Mutex<Writes>>);

#[derive(Default)]
struct Writes {
    last_number: u64,
    pending: Vec<Pending>,
}

struct Pending {
    number: u64,
    /// The positions of the written rows, sorted. Rows are identified by position because a job has one before its
    /// insert gives it a seq, and keeps the same position when it is claimed.
    positions: Few<Position>,
    /// One sender for each waiting task. Dropping a sender wakes its task.
    waiting: Vec<oneshot::Sender<()>>,
}

pub struct WriteGuard {
    all: InFlight,
    number: u64,
}

impl InFlight {
    pub fn guard(&self, positions: impl Iterator<Item = Position>) -> WriteGuard {
        let mut positions: Few<_> = positions.collect();
        positions.sort_unstable();
        let Writes { last_number, pending } = &mut *self.0.lock();
        *last_number += 1;
        pending.push(Pending { number: *last_number, positions, waiting: Vec::new() });
        WriteGuard { all: self.clone(), number: *last_number }
    }

    /// Waits until the writes now in flight for these jobs have dropped their guards. The caller must not hold a
    /// guard itself, or two callers could deadlock waiting for each other.
    pub async fn wait_for(&self, jobs: &[Arc<Job>]) {
        let mut ahead = Few::new();
        for write in &mut self.0.lock().pending {
            if jobs.iter().any(|job| write.positions.binary_search(&job.position).is_ok()) {
                let (announce, announced) = oneshot::channel();
                write.waiting.push(announce);
                ahead.push(announced);
            }
        }
        for announced in ahead {
            let _ = announced.await;
        }
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        let mut writes = self.all.0.lock();
        let mine = writes.pending.iter().position(|write| write.number == self.number);
        let mine = mine.map(|nth| writes.pending.swap_remove(nth));
        drop((writes, mine));
    }
}
