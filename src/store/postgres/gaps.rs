//! Claimed rows leave dead index entries at the front of their lane until the next vacuum, and every later claim has to
//! scan past them. This module remembers where the last claim ended, so that the next claim can start there, and
//! decides when to vacuum.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::clock::Ms;
use crate::job::{Job, Text};
use crate::store::{Claim, Exchanged};

/// How long claims may skip the front of a lane. After this time a claim scans from the start again, to find rows that
/// were committed late and sort inside the gap.
const GAP_LIFETIME: Ms = 200;
/// This many dead index entries slow a claim noticeably.
const WORTH_A_VACUUM: usize = 50_000;

/// The stretch at the front of a lane that recent claims have emptied, given as the last claimed job's tier and place.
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
    /// Each queue's gap, with the uptime at which the gap expires.
    known: Mutex<HashMap<Text, (Gap, Ms)>>,
    /// The number of jobs claimed since the last vacuum, and that number as of the last call to `should_vacuum`.
    claimed: AtomicUsize,
    claimed_before: AtomicUsize,
}

impl Gaps {
    pub fn take(&self, queue: &str, uptime: Ms) -> Option<(Gap, Ms)> {
        self.known.lock().remove(queue).filter(|(_, expires)| uptime < *expires)
    }

    /// Records where a claim ended. `earlier` is what [`take`](Self::take) returned for this claim.
    pub fn note(&self, claim: Claim, exchanged: &Exchanged, earlier: Option<(Gap, Ms)>, uptime: Ms) {
        // A claim by the index of names skips jobs with other names, so it does not leave an empty stretch behind.
        let is_full = claim.limit == exchanged.claimed.len() && claim.indexed_names().is_none();
        self.count(exchanged.claimed.len());
        if let Some(gap) = exchanged.claimed.last().filter(|_| is_full).and_then(|job| Gap::up_to(job)) {
            let expires = earlier.map_or(uptime + GAP_LIFETIME, |(_, expires)| expires);
            self.known.lock().insert(claim.queue, (gap, expires));
        }
    }

    pub fn count(&self, claimed: usize) {
        self.claimed.fetch_add(claimed, Relaxed);
    }

    /// Forgets all gaps. Call this when a row may have been put back at the front of its lane.
    pub fn forget(&self) {
        self.known.lock().clear();
    }

    /// True once many jobs have been claimed and claims have slowed down, as after a large backlog has drained. Without
    /// a vacuum then, the idle queue would be slow to start each job until autovacuum ran.
    pub fn should_vacuum(&self) -> bool {
        let claimed = self.claimed.load(Relaxed);
        let is_calm = claimed.saturating_sub(self.claimed_before.swap(claimed, Relaxed)) < WORTH_A_VACUUM / 50;
        is_calm && claimed >= WORTH_A_VACUUM && self.claimed.swap(0, Relaxed) > 0
    }
}
