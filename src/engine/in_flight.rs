//! Keeps a reader from overtaking this node's own writes.
//!
//! A claim or a read on one connection can see a commit before the writer on another has heard back.
//! It would then dispatch a job before its `add` resolved, or show an outcome before the progress
//! that led to it. So a write holds a ticket for its rows until it is announced, and those who
//! come across such a row wait for that.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::Few;
use crate::job::{Job, Position};

#[derive(Default)]
pub struct InFlight(Arc<Mutex<Vec<Arc<Pending>>>>);

struct Pending {
    /// Sorted. A position names a row from before its insert to after its claim.
    positions: Few<Position>,
    announced: SetOnce<()>,
}

pub struct Ticket {
    all: Arc<Mutex<Vec<Arc<Pending>>>>,
    mine: Arc<Pending>,
}

impl InFlight {
    pub fn ticket(&self, positions: impl Iterator<Item = Position>) -> Ticket {
        let mut positions: Few<_> = positions.collect();
        positions.sort_unstable();
        let mine = Arc::new(Pending { positions, announced: SetOnce::new() });
        self.0.lock().push(mine.clone());
        Ticket { all: self.0.clone(), mine }
    }

    /// The caller must hold no ticket itself, or two of them could wait for each other.
    pub async fn wait_for(&self, jobs: &[Arc<Job>]) {
        let covers =
            |write: &&Arc<Pending>| jobs.iter().any(|job| write.positions.binary_search(&job.position).is_ok());
        let ahead: Few<_> = self.0.lock().iter().filter(covers).cloned().collect();
        for write in ahead {
            write.announced.wait().await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.all.lock().retain(|write| !Arc::ptr_eq(write, &self.mine));
        // Now that it is off the list, only those who wait for it can have it too.
        if Arc::strong_count(&self.mine) > 1 {
            let _ = self.mine.announced.set(());
        }
    }
}
