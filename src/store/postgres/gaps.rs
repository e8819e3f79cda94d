//! Claimed rows leave dead entries at the front of their lane, which each later claim has to walk.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::clock::Ms;
use crate::job::{Job, Text};
use crate::store::{Claim, Exchanged};

/// How long claims may skip the front of a lane before one looks for rows that were committed late.
const GAP_LIFETIME: Ms = 200;
/// So many dead entries cost a claim a noticeable time.
const WORTH_A_VACUUM: usize = 50_000;

/// The stretch at the front of a lane that recent claims have emptied.
#[derive(Clone, Copy)]
pub struct Gap {
    pub tier: i64,
    pub place: i64,
}

impl Gap {
    fn up_to(job: &Job) -> Option<Self> {
        (!job.opts.is_lifo()).then(|| Self { tier: job.opts.priority().into(), place: job.position.0 })
    }
}

#[derive(Default)]
pub struct Gaps {
    /// By queue, each with the uptime at which it is forgotten.
    known: Mutex<HashMap<Text, (Gap, Ms)>>,
    /// Since the last vacuum, and as of the last look.
    claimed: AtomicUsize,
    claimed_before: AtomicUsize,
}

impl Gaps {
    pub fn take(&self, queue: &str, uptime: Ms) -> Option<(Gap, Ms)> {
        self.known.lock().remove(queue).filter(|(_, expires)| uptime < *expires)
    }

    /// `earlier` is what [`take`](Self::take) gave for this claim.
    pub fn note(&self, claim: Claim, exchanged: &Exchanged, earlier: Option<(Gap, Ms)>, uptime: Ms) {
        // A claim by name leaves other jobs behind it.
        let is_full = claim.limit == exchanged.claimed.len() && claim.names.is_none();
        self.count(exchanged.claimed.len());
        if let Some(gap) = exchanged.claimed.last().filter(|_| is_full).and_then(|job| Gap::up_to(job)) {
            let expires = earlier.map_or(uptime + GAP_LIFETIME, |(_, expires)| expires);
            self.known.lock().insert(claim.queue, (gap, expires));
        }
    }

    pub fn count(&self, claimed: usize) {
        self.claimed.fetch_add(claimed, Relaxed);
    }

    /// For when a row may have been put back at the front of its lane.
    pub fn forget(&self) {
        self.known.lock().clear();
    }

    /// True once a large backlog has been drained. Until autovacuum came by, an idle queue would be slow to start a job.
    pub fn should_vacuum(&self) -> bool {
        let claimed = self.claimed.load(Relaxed);
        let is_calm = claimed.saturating_sub(self.claimed_before.swap(claimed, Relaxed)) < WORTH_A_VACUUM / 50;
        is_calm && claimed >= WORTH_A_VACUUM && self.claimed.swap(0, Relaxed) > 0
    }
}
