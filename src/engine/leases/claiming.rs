//! A claim by hand. Its queue may have no worker, so the claim also does the queue's upkeep, as often as a worker would.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::consumers::LONGEST_LISTING;
use crate::clock::Ms;
use crate::engine::operations::WorkerReport;
use crate::engine::{Author, ClaimRequest, Engine, Listener};
use crate::input::check_name;
use crate::job::claim::OwnLimits;
use crate::job::settings::Limiter;
use crate::job::{Edit, Job, LeaseSecret, Text, Transition, UserEdit, WorkerEdit};
use crate::store::{Claim, Cursor, Names, QueueStatus};
use crate::{Error, Result};

/// A node does each of a queue's [`QueueChores`] this often, however many claims it serves.
const CHORES_EVERY: Ms = 1_000;
/// The pause before looking again at work that another transaction may have locked.
const LOCKED_GAP: Ms = 20;
const UNDOING_GAP: Ms = 5_000;

pub struct HandClaim {
    pub queue: Text,
    pub secret: LeaseSecret,
    pub max: usize,
    pub names: Option<Names>,
    pub wait: Ms,
    pub limiter: Option<Limiter>,
    pub max_stalled_count: u32,
    /// The name under which the consumer is listed among the workers, if it is to be listed.
    pub worker: Option<Text>,
}

impl HandClaim {
    fn report(&self, now: Ms) -> Option<WorkerReport> {
        Some(WorkerReport {
            id: self.worker.clone()?,
            queue: self.queue.clone(),
            names: self.names.clone(),
            concurrency: self.max,
            active: 0,
            is_claiming: true,
            started_at: now,
            lock_duration: self.secret.duration.min(LONGEST_LISTING),
            limits: OwnLimits::default(),
        })
    }
}

/// When this node last did the chores that claims by hand share, by queue.
#[derive(Default)]
pub struct ClaimChores(Mutex<HashMap<Text, QueueChores>>);

#[derive(Clone, Copy, Default)]
struct QueueChores {
    stalls_checked_at: Option<Ms>,
    names_indexed_at: Option<Ms>,
    /// How far the search for rows that are missing from the index by name has got.
    indexed_up_to: Option<Cursor>,
}

impl ClaimChores {
    fn of(&self, queue: &Text) -> QueueChores {
        self.0.lock().get(queue).copied().unwrap_or_default()
    }

    fn note(&self, queue: &Text, change: impl FnOnce(&mut QueueChores)) {
        change(self.0.lock().entry(queue.clone()).or_default());
    }
}

/// What one try at a claim has found: the jobs, and how soon it is worth trying again without a signal.
type Tried = (Vec<Arc<Job>>, Option<Ms>);

impl Engine {
    /// Returns as soon as there is any job, or with none once `wait` has passed. Once `abandoned` is cancelled, nobody
    /// would receive the jobs, so the claim keeps none.
    pub async fn claim_by_hand(&self, claim: HandClaim, abandoned: &CancellationToken) -> Result<Vec<Arc<Job>>> {
        check_name("queue name", &claim.queue)?;
        self.start_purging();
        let open = claim.report(self.now()).and_then(|report| self.by_hand.consumers.begin_claim(report));
        if open.as_ref().is_some_and(|(_, is_new)| *is_new) {
            self.note_worker_started();
        }
        let jobs = self.wait_for_jobs(&claim, abandoned).await?;
        if let Some((open, _)) = open {
            open.answered(jobs.iter().map(|job| job.seq), self.now() + claim.secret.duration.min(LONGEST_LISTING));
        }
        Ok(jobs)
    }

    async fn wait_for_jobs(&self, claim: &HandClaim, abandoned: &CancellationToken) -> Result<Vec<Arc<Job>>> {
        let deadline = self.clock().uptime() + claim.wait;
        // The claim listens before it first looks, so that a job which is added in between is not missed.
        let waiter = Arc::new(Waiter::default());
        let _listening = (claim.wait > 0).then(|| Listening::begin(self, &claim.queue, waiter.clone()));
        loop {
            let (mut jobs, again_after) = self.try_claim(claim).await?;
            if abandoned.is_cancelled() {
                return self.end_all(claim, jobs, WorkerEdit::HandBack.into()).await.and(Err(Error::Closed));
            }
            // Only a worker's handler can undo a job's steps, so such a job is put aside for a worker.
            let undoing = Vec::from_iter(jobs.extract_if(.., |job| job.is_undoing()));
            let were_all_undoing = jobs.is_empty() && !undoing.is_empty();
            self.end_all(claim, undoing, UserEdit::Postpone(UNDOING_GAP).into()).await?;
            if were_all_undoing {
                continue;
            }
            let now = self.clock().uptime();
            if !jobs.is_empty() || now >= deadline {
                return Ok(jobs);
            }
            let wake_at = again_after.map_or(deadline, |after| deadline.min(now + after.max(1)));
            tokio::select! {
                biased;
                () = self.life.stopped.cancelled() => return Err(Error::Closed),
                () = abandoned.cancelled() => return Err(Error::Closed),
                () = waiter.0.notified() => {}
                () = self.clock().sleep_until(wake_at) => {}
            }
        }
    }

    async fn end_all(&self, claim: &HandClaim, jobs: Vec<Arc<Job>>, ending: Edit) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        self.end_leases(jobs.iter().map(|job| (claim.secret.token_for(job), ending.clone())).collect()).await.map(drop)
    }

    async fn try_claim(&self, claim: &HandClaim) -> Result<Tried> {
        loop {
            if let Some(tried) = self.claim_once(claim).await? {
                return Ok(tried);
            }
        }
    }

    /// Returns `None` if the claim has found only jobs that it had to fail, so that there may be others behind them.
    async fn claim_once(&self, claim: &HandClaim) -> Result<Option<Tried>> {
        let status = self.status_after_upkeep(claim).await?;
        if status.settings.retention.is_some() {
            self.start_retaining();
        }
        let due_in = status.next_due.map(|at| at - self.now()).map(|wait| if wait > 0 { wait } else { LOCKED_GAP });
        // Nothing signals that a lease has run out.
        let due_in = due_in.into_iter().chain(status.has_active.then_some(CHORES_EVERY)).min();
        if !status.has_waiting {
            return Ok(Some((Vec::new(), due_in)));
        }
        let HandClaim { queue, secret, names, .. } = claim;
        let limit = claim.max.min(self.rows_per_step());
        let request = ClaimRequest {
            claim: Claim {
                queue: queue.clone(),
                holder: secret.holder(),
                limit,
                duration: secret.duration,
                names: names.clone(),
                is_indexed: true,
            },
            policy: OwnLimits { limiter: claim.limiter, ..OwnLimits::default() }.policy(&status.settings),
            vacated: Vec::new(),
            turn: Text::default(),
            was_held_back: false,
        };
        let claimed = loop {
            // A claim that has only expired or parked jobs has more to look at.
            match self.claim_by_rule(request.clone()).await? {
                (claimed, passed_over) if claimed.jobs.is_empty() && !passed_over.is_empty() && claimed.has_more => {}
                (claimed, _) => break claimed,
            }
        };
        self.wait_for_announcement(&claimed.jobs).await;
        self.announce(&Vec::from_iter(claimed.jobs.iter().cloned().map(Transition::leased)), Author::Holder);
        let (failing, jobs): (Vec<_>, Vec<_>) =
            claimed.jobs.into_iter().partition(|job| job.deferred_failure().is_some());
        let has_more = jobs.is_empty() && !failing.is_empty();
        self.end_all(claim, failing, WorkerEdit::FailAsDeferred.into()).await?;
        Ok((!has_more).then(|| (jobs, claimed.held_back_for.into_iter().chain(due_in).min())))
    }

    async fn status_after_upkeep(&self, claim: &HandClaim) -> Result<QueueStatus> {
        let queue = &claim.queue;
        let (status, mut changes) = (self.status_of(queue).await?, 0);
        let (chores, now) = (self.by_hand.chores.of(queue), self.clock().uptime());
        let is_due = |done_at: Option<Ms>| done_at.is_none_or(|at| now >= at + CHORES_EVERY);
        if status.has_active && is_due(chores.stalls_checked_at) {
            self.by_hand.chores.note(queue, |chores| chores.stalls_checked_at = Some(now));
            changes += self.sweep_stalled(queue.clone(), claim.max_stalled_count, HashMap::new()).await?.len();
        }
        if status.next_due.is_some_and(|at| at <= self.now()) {
            changes += self.sweep_all_due(queue, async |_| ()).await?;
        }
        let status = if changes > 0 { self.status_of(queue).await? } else { status };
        if claim.names.is_some() && status.has_waiting && is_due(chores.names_indexed_at) {
            let after = self.keep_index_by_name(queue.clone(), chores.indexed_up_to).await?;
            self.by_hand
                .chores
                .note(queue, |chores| (chores.names_indexed_at, chores.indexed_up_to) = (Some(now), after));
        }
        Ok(status)
    }

    pub async fn status_of(&self, queue: &Text) -> Result<QueueStatus> {
        let queues = [queue.clone()];
        let mut statuses = self.read(move |rows| Box::pin(async move { rows.queue_statuses(&queues).await })).await?;
        statuses.pop().ok_or_else(|| Error::Internal("a store gave no status for a queue".into()))
    }
}

/// Wakes a waiting claim at any news of its queue.
#[derive(Default)]
struct Waiter(Notify);

impl Listener for Waiter {
    fn wake(&self) {
        self.0.notify_one();
    }

    fn vacate(&self) {
        self.wake();
    }

    fn due(&self, _: Option<Ms>) {
        self.wake();
    }

    fn on_poll(&self, _: u64, status: Result<QueueStatus, &Error>) {
        if status.is_ok_and(|status| status.has_waiting || status.has_active || status.next_due.is_some()) {
            self.wake();
        }
    }
}

/// Removes the listener however the claim ends, even if its caller has gone and the claim is dropped.
struct Listening<'a>(&'a Engine, &'a Text, Arc<dyn Listener>);

impl<'a> Listening<'a> {
    fn begin(engine: &'a Engine, queue: &'a Text, waiter: Arc<dyn Listener>) -> Self {
        engine.add_listener(queue, waiter.clone());
        Self(engine, queue, waiter)
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.remove_listener(self.1, &self.2);
    }
}
