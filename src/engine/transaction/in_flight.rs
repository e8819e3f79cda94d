//! Keeps a reader from overtaking this node's own writes.
//!
//! A claim or a read on one connection can see a commit before the writer on another has heard back.
//! It would then dispatch a job before its `add` resolved, or show an outcome before the progress
//! that led to it. So a write holds a ticket for its rows until it is announced, and those who
//! come across such a row wait for that.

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
    /// Sorted. A position names a row from before its insert to after its claim.
    positions: Few<Position>,
    /// Woken by being dropped.
    waiting: Vec<oneshot::Sender<()>>,
}

pub struct Ticket {
    all: InFlight,
    number: u64,
}

impl InFlight {
    pub fn ticket(&self, positions: impl Iterator<Item = Position>) -> Ticket {
        let mut positions: Few<_> = positions.collect();
        positions.sort_unstable();
        let Writes { last_number, pending } = &mut *self.0.lock();
        *last_number += 1;
        pending.push(Pending { number: *last_number, positions, waiting: Vec::new() });
        Ticket { all: self.clone(), number: *last_number }
    }

    /// The caller must hold no ticket itself, or two of them could wait for each other.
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

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut writes = self.all.0.lock();
        let mine = writes.pending.iter().position(|write| write.number == self.number);
        let mine = mine.map(|nth| writes.pending.swap_remove(nth));
        drop((writes, mine));
    }
}
