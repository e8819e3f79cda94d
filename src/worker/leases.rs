//! The jobs that a worker has leased, each with the edits that have not been stored yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::DeterministicMap;
use super::runner::SlotRef;
use crate::clock::Ms;
use crate::job::{Edit, Job, Seq, Transition, UserEdit};
use crate::store::Lease;
use crate::{Few, Result};

/// Once a job has this many edits queued, its further progress updates and log lines are dropped, so that a store
/// outage cannot exhaust memory.
const MOST_UNRECORDED: usize = 50_000;
/// A round stops taking more jobs' edits once their payloads reach this size. The rest go in the next round.
const MOST_BYTES_PER_ROUND: usize = 64 << 20;

/// An entry stays in `lost_tokens` for ever if another worker takes its job, so the map is cleared at this size.
const MOST_LOST_TOKENS: usize = 100_000;

/// Answers a handler that awaits an edit. If the lease is gone, the sender is dropped, and the edit fails with
/// `LockLost`.
pub type Reply = oneshot::Sender<Result<Arc<Job>>>;

/// The jobs that a round has to write or read again, each with its queued edits.
pub type Work = Vec<(Arc<Job>, PendingEdits)>;

#[derive(Default)]
pub struct Leases {
    held: DeterministicMap<Seq, Held>,
    /// The jobs that have edits to store, or whose rows must be read again.
    dirty: Vec<Seq>,
    /// Jobs that someone else changed while a round was under way. If the round's claim returns one of these jobs, the
    /// returned row may already be out of date, so it is read again.
    changed_during_round: HashSet<Seq>,
    /// The tokens of claims that the store has lost, and may give out again.
    lost_tokens: HashMap<Seq, i64>,
    /// Replies that are to be dropped. Dropping a reply wakes its task, which may run at once and need the worker's
    /// lock, so the replies wait here until that lock is released.
    unanswered: Vec<Reply>,
}

struct Held {
    /// The latest stored version of the job that this worker has seen.
    job: Arc<Job>,
    slot_ref: Option<SlotRef>,
    pending: PendingEdits,
    is_dirty: bool,
    /// The job is being stopped, so its handler may no longer decide how the job ends.
    is_stopped: bool,
    /// When the lease expires by the store's clock, as of the claim or the last successful renewal.
    valid_until: Ms,
}

/// The work that is queued for one lease until the next round.
#[derive(Default)]
pub struct PendingEdits {
    pub edits: Few<Edit>,
    /// The callers that await an edit, each with the index of its edit in `edits`.
    pub replies: Vec<(usize, Reply)>,
    /// The stored row may differ from the worker's copy, so the row must be read before it is written.
    pub is_in_doubt: bool,
    /// A write whose reply was lost. The next round compares the row with this, so that a write which was committed is
    /// not applied twice.
    pub unconfirmed: Option<UnconfirmedWrite>,
}

#[derive(Clone)]
pub struct UnconfirmedWrite {
    pub transitions: Few<Transition>,
    /// How many of the pending edits the write covered.
    pub edits: usize,
}

impl Leases {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub fn has(&self, job: &Job) -> bool {
        self.held.get(&job.seq).is_some_and(|held| held.job.token == job.token)
    }

    pub fn slot_ref_and_job(&self, lease: Lease) -> Option<(SlotRef, &Arc<Job>)> {
        let held = self.held.get(&lease.seq).filter(|held| held.job.token == lease.token)?;
        Some((held.slot_ref?, &held.job))
    }

    pub fn job(&self, lease: Lease) -> Option<&Arc<Job>> {
        self.held.get(&lease.seq).map(|held| &held.job).filter(|job| job.token == lease.token)
    }

    /// The earliest expiry among the leases whose jobs are not already being stopped.
    pub fn first_expiry(&self) -> Option<Ms> {
        self.held.values().filter(|held| !held.is_stopped).map(|held| held.valid_until).min()
    }

    /// Locates the running jobs whose leases have expired.
    pub fn expired(&self, now: Ms) -> Vec<SlotRef> {
        self.held.values().filter(|held| held.valid_until <= now).filter_map(|held| held.slot_ref).collect()
    }

    pub fn tokens(&self) -> HashMap<Seq, i64> {
        self.held.iter().map(|(seq, held)| (*seq, held.job.token)).collect()
    }

    pub fn all(&self) -> Vec<Lease> {
        self.held.values().map(|held| Lease::of(&held.job)).collect()
    }

    pub fn contains(&self, seq: Seq) -> bool {
        self.held.contains_key(&seq)
    }

    pub fn note_token_lost(&mut self, job: &Job) {
        if self.lost_tokens.len() >= MOST_LOST_TOKENS {
            self.lost_tokens.clear();
        }
        let token = self.lost_tokens.entry(job.seq).or_default();
        *token = job.token.max(*token);
    }

    /// Whether this worker has already held the job under this new claim's token, or under a higher token. That happens
    /// only when the store has lost a claim.
    pub fn has_had_token(&mut self, claimed: &Job) -> bool {
        if let Some(held) = self.held.get(&claimed.seq).filter(|held| held.job.token >= claimed.token) {
            self.note_token_lost(&held.job.clone());
        }
        if self.lost_tokens.is_empty() {
            return false;
        }
        let has_had = self.lost_tokens.get(&claimed.seq).is_some_and(|token| *token >= claimed.token);
        if !has_had {
            self.lost_tokens.remove(&claimed.seq);
        }
        has_had
    }

    /// Adds a newly claimed job. If the worker is still running the same job under an earlier lease, the new claim
    /// proves that lease lost, and the earlier run's slot is returned so that the caller can abort it.
    pub fn add(&mut self, job: Arc<Job>) -> Option<SlotRef> {
        let (seq, valid_until) = (job.seq, job.lock_until.unwrap_or(Ms::MAX));
        let held = Held {
            job,
            slot_ref: None,
            valid_until,
            pending: PendingEdits::default(),
            is_dirty: false,
            is_stopped: false,
        };
        let earlier = self.held.insert(seq, held).and_then(|earlier| self.end(earlier));
        if self.changed_during_round.contains(&seq) {
            self.doubt(Some(seq), false);
        }
        earlier
    }

    pub fn set_slot_ref(&mut self, seq: Seq, slot_ref: SlotRef) {
        self.held.get_mut(&seq).into_iter().for_each(|held| held.slot_ref = Some(slot_ref));
    }

    pub fn is_in_doubt(&self, lease: Lease) -> bool {
        self.held.get(&lease.seq).is_some_and(|held| held.pending.is_in_doubt)
    }

    pub fn remove(&mut self, seq: Seq) -> Option<SlotRef> {
        self.held.remove(&seq).and_then(|held| self.end(held))
    }

    fn end(&mut self, held: Held) -> Option<SlotRef> {
        self.unanswered.extend(held.pending.replies.into_iter().map(|(_, reply)| reply));
        held.slot_ref
    }

    /// Replaces the worker's copy of a leased job with a newer version. Returns the job's slot, if the job has started.
    pub fn refresh(&mut self, job: Arc<Job>) -> Option<SlotRef> {
        let held = self.held.get_mut(&job.seq)?;
        held.job = job;
        held.slot_ref
    }

    pub fn mark_stopped(&mut self, lease: Lease) {
        if let Some(held) = self.held.get_mut(&lease.seq).filter(|held| held.job.token == lease.token) {
            held.is_stopped = true;
        }
    }

    /// Queues an edit for the next round. The edit is dropped if the lease is gone, if it is a `moveToFailed` from a
    /// handler that is being stopped, or if it is progress or a log line beyond [`MOST_UNRECORDED`].
    pub fn push(&mut self, lease: Lease, edit: Edit, reply: Option<Reply>) {
        let takes = |held: &&mut Held| {
            let is_overruled = held.is_stopped && matches!(edit, Edit::User(UserEdit::MoveToFailed(_)));
            let is_excess = edit.is_note() && held.pending.edits.len() >= MOST_UNRECORDED;
            held.job.token == lease.token && !is_overruled && !is_excess
        };
        let Some(held) = self.held.get_mut(&lease.seq).filter(takes) else { return self.unanswered.extend(reply) };
        held.pending.replies.extend(reply.map(|reply| (held.pending.edits.len(), reply)));
        held.pending.edits.push(edit);
        held.mark(&mut self.dirty);
    }

    /// Has the next round read this job's row again, or with `None` the rows of all leased jobs.
    pub fn doubt(&mut self, seq: Option<Seq>, is_claiming: bool) {
        let doubt = |held: &mut Held| {
            held.pending.is_in_doubt = true;
            held.mark(&mut self.dirty);
        };
        match seq {
            Some(seq) => self.held.get_mut(&seq).into_iter().for_each(doubt),
            None => self.held.values_mut().for_each(doubt),
        }
        self.changed_during_round.extend(seq.filter(|_| is_claiming));
    }

    /// Applies the result of a renewal, in which `versions` has the row version of each lease that still holds. A job
    /// whose lease was not renewed, or whose row has a newer version, is read again in the next round.
    pub fn compare(&mut self, renewed: &[Lease], until: Ms, versions: &HashMap<Seq, i64>) {
        for lease in renewed {
            if let Some(held) = self.held.get_mut(&lease.seq).filter(|_| versions.contains_key(&lease.seq)) {
                held.valid_until = held.valid_until.max(until);
            }
            let is_unchanged =
                |held: &Held| versions.get(&lease.seq).is_some_and(|version| *version <= held.job.version);
            if self.held.get(&lease.seq).is_some_and(|held| held.job.token == lease.token && !is_unchanged(held)) {
                self.doubt(Some(lease.seq), false);
            }
        }
    }

    pub fn start_round(&mut self) {
        self.changed_during_round.clear();
    }

    pub fn take_dirty(&mut self) -> Work {
        self.start_round();
        let (mut taken, mut bytes) = (Vec::with_capacity(self.dirty.len()), 0);
        self.dirty.retain(|seq| {
            let is_full = bytes >= MOST_BYTES_PER_ROUND;
            if let Some(held) = self.held.get_mut(seq).filter(|held| held.is_dirty && !is_full) {
                held.is_dirty = false;
                bytes += held.pending.edits.iter().map(Edit::payload_bytes).sum::<usize>();
                taken.push((held.job.clone(), std::mem::take(&mut held.pending)));
            }
            is_full
        });
        taken
    }

    /// Requeues the edits that a round could not store, ahead of any that have been queued since. The row will be read
    /// before the next write.
    pub fn put_back(&mut self, job: &Job, mut pending: PendingEdits) {
        let Some(held) = self.held.get_mut(&job.seq).filter(|held| held.job.token == job.token) else {
            return self.unanswered.extend(pending.replies.into_iter().map(|(_, reply)| reply));
        };
        let newer = std::mem::take(&mut held.pending);
        pending.replies.extend(newer.replies.into_iter().map(|(nth, reply)| (nth + pending.edits.len(), reply)));
        pending.edits.extend(newer.edits);
        held.pending = PendingEdits { is_in_doubt: true, ..pending };
        held.mark(&mut self.dirty);
    }

    /// Stops handlers from waiting for their progress updates and log lines, so that they can continue during a store
    /// outage. The edits stay queued, and are stored later.
    pub fn stop_awaiting_notes(&mut self) {
        for Held { pending: PendingEdits { edits, replies, .. }, .. } in self.held.values_mut() {
            self.unanswered.extend(replies.extract_if(.., |(nth, _)| edits[*nth].is_note()).map(|(_, reply)| reply));
        }
    }

    pub fn take_unanswered(&mut self) -> Vec<Reply> {
        std::mem::take(&mut self.unanswered)
    }
}

impl Held {
    fn mark(&mut self, dirty: &mut Vec<Seq>) {
        if !std::mem::replace(&mut self.is_dirty, true) {
            dirty.push(self.job.seq);
        }
    }
}
