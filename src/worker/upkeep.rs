//! A queue's upkeep: moving due jobs, ticking schedules, ending timed pauses and recovering jobs whose leases have
//! expired. There is no leader. Every worker does the upkeep of its own queue, so each sweep is bounded and is safe to
//! run twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Worker, WorkerEvent};
use crate::clock::Ms;
use crate::job::{EventType, Job, Transition};
use crate::store::{Depth, Select};
use crate::{Error, Result};

/// The pause between sweeps, so that jobs which fall due in quick succession are swept together.
const SWEEP_GAP: Duration = Duration::from_millis(1);
/// The longer pause after a sweep that changed nothing, which usually means that another worker has locked the due
/// rows.
const LOCKED_GAP: Duration = Duration::from_millis(20);

impl Worker {
    /// The upkeep loop. It ends when the worker closes, but never in the middle of a sweep, because a commit would then
    /// go unannounced.
    pub(super) async fn run_upkeep(self: Arc<Self>) {
        let (mut is_registered, mut sweep_at) = (false, self.uptime());
        let mut stall_check_at = if self.engine.clock().is_manual() { Ms::MAX } else { self.uptime() };
        while !self.closing.is_cancelled() {
            let pass = async {
                if !is_registered {
                    self.engine.register_queue(self.queue.clone()).await?;
                    is_registered = true;
                }
                if stall_check_at <= self.uptime() {
                    let interval = self.options.stalled_interval.0;
                    let next = self.uptime() + self.engine.jitter(interval).clamp(1, interval);
                    // The check for stalled jobs is skipped if the last poll found no active job. With a
                    // `stalledInterval` of two poll intervals or less, the poll may be too old to rely on, so the check
                    // always runs.
                    let is_needless =
                        self.state.lock().last_poll.found_no_active && interval > 2 * self.engine.poll_interval();
                    while !is_needless && self.take_back_stalled().await? {}
                    stall_check_at = next;
                }
                if sweep_at <= self.uptime() {
                    self.upkeep_at.store(Ms::MAX, Relaxed);
                    let due_at = self.sweep_due().await?;
                    self.upkeep_at.store(due_at.unwrap_or(Ms::MAX), Relaxed);
                    sweep_at = due_at.map_or(Ms::MAX, |at| self.uptime() + at - self.engine.now());
                }
                Ok(sweep_at.min(stall_check_at))
            };
            let after_failure = |_| self.uptime() + self.engine.jitter(self.engine.poll_interval());
            let wake_at = pass.await.inspect_err(|error| self.report(error)).unwrap_or_else(after_failure);
            tokio::select! {
                biased;
                () = self.closing.cancelled() => {}
                () = self.wake_upkeep.notified() => {
                    sweep_at = Ms::MIN;
                    self.engine.gather(SWEEP_GAP).await;
                }
                () = self.engine.clock().sleep_until(wake_at) => {}
            }
        }
    }

    /// Handles whatever is due, and returns the queue's earliest due time as it was before the sweep. If that time has
    /// passed, the caller sweeps again at once.
    pub(super) async fn sweep_due(&self) -> Result<Option<Ms>> {
        let due_at = self.engine.next_due(self.queue.clone()).await?;
        if due_at.is_some_and(|at| at <= self.engine.now()) {
            let report = |swept: Vec<Transition>| async move { self.report_swept(&swept).await };
            let handled = self.engine.sweep_all_due(&self.queue, report).await?;
            self.engine.gather(if handled > 0 { SWEEP_GAP } else { LOCKED_GAP }).await;
        }
        Ok(due_at)
    }

    /// Recovers one page of the jobs whose leases have expired. Returns whether there were any.
    pub(super) async fn take_back_stalled(&self) -> Result<bool> {
        // After an outage this worker's own leases have expired too. Its handlers are still running, so its own jobs
        // are left out of the sweep, unless the runner is stuck.
        let alive = Some(self.state.lock().leases.tokens()).filter(|held| !held.is_empty() && !self.is_runner_stuck());
        let allowed = self.options.max_stalled_count.0;
        let swept = self.engine.sweep_stalled(self.queue.clone(), allowed, alive.unwrap_or_default()).await?;
        for change in swept.iter().filter(|change| change.was(|job| job.details().stalls < change.job.details().stalls))
        {
            self.runner.send(WorkerEvent::Stalled(&change.job.id));
        }
        self.report_swept(&swept).await;
        Ok(!swept.is_empty())
    }

    /// Emits an `error` event if the job's row could not be read. This is called as the job is failed, so each damaged
    /// row is reported once.
    pub(super) fn report_damage(&self, job: &Job) {
        if let Some(damage) = job.damage() {
            let error = Error::Store(format!("Job {:?} in queue {:?} has failed. {damage}", job.id, job.queue));
            self.runner.send(WorkerEvent::Error(&error));
        }
    }

    /// Tells this worker's listeners about the jobs that one of its own sweeps has failed.
    pub(super) async fn report_swept(&self, swept: &[Transition]) {
        let is_failure =
            |change: &&Transition| change.event_type() == Some(EventType::Archived) && change.job.queue == self.queue;
        let failures: HashMap<_, _> = swept.iter().filter(is_failure).map(|change| (change.job.seq, change)).collect();
        if failures.is_empty() {
            return;
        }
        failures.values().for_each(|change| self.state.lock().tally.count(change));
        for job in swept.iter().filter(is_failure).filter_map(|change| change.before.as_deref()) {
            self.report_damage(job);
        }
        // A sweep reads rows without their payloads, but a listener needs the job's data and journal too.
        let seqs = swept.iter().filter(is_failure).map(|change| change.job.seq).collect();
        for whole in self.engine.select(vec![Select::Seqs(seqs)], Depth::Whole).await.unwrap_or_default() {
            let change = failures[&whole.seq];
            let mut job = Job { data: whole.data.clone(), children: whole.children.clone(), ..(*change.job).clone() };
            job.reuse_journal(whole.details());
            let job = Arc::new(job);
            self.runner.send(WorkerEvent::Changed(&Transition { job, ..change.clone() }));
        }
    }
}
