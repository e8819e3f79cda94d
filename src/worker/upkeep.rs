//! A queue's upkeep: due jobs, schedules and lost leases. There is no leader. Every worker does it,
//! and each sweep is bounded and safe to run twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Worker, WorkerEvent};
use crate::Result;
use crate::clock::Ms;
use crate::job::{AttemptStatus, EventType, Job, State, Transition};
use crate::store::{Depth, Select};

/// Between sweeps, so that jobs which fall due one after another are swept together.
const SWEEP_GAP: Duration = Duration::from_millis(1);
/// After a sweep that found what is due locked by someone else.
const LOCKED_GAP: Duration = Duration::from_millis(20);

impl Worker {
    /// Ends when the worker closes, but never in mid-sweep, which would leave a commit unannounced.
    pub(super) async fn keep_up(self: Arc<Self>) {
        let (mut is_registered, mut next_stall_check) = (false, self.uptime());
        while !self.closing.is_cancelled() {
            self.upkeep_at.store(Ms::MAX, Relaxed);
            let pass = async {
                if !is_registered {
                    self.engine.register_queue(self.queue.clone()).await?;
                    is_registered = true;
                }
                if next_stall_check <= self.uptime() {
                    let interval = self.options.stalled_interval.0;
                    let next = self.uptime() + self.engine.mint.jitter(interval).clamp(1, interval);
                    while self.take_back_stalled().await? {}
                    next_stall_check = next;
                }
                self.sweep_due().await.map(|wait| wait.min(next_stall_check - self.uptime()))
            };
            let poll = self.engine.mint.jitter(self.engine.poll_interval());
            let wait = pass.await.inspect_err(|error| self.report(error)).map_or(poll, |wait| wait.min(poll));
            self.upkeep_at.store(self.engine.store.now() + wait, Relaxed);
            tokio::select! {
                biased;
                () = self.closing.cancelled() => {}
                () = self.nudge.notified() => tokio::time::sleep(SWEEP_GAP).await,
                () = self.engine.host.clock.sleep(wait) => {}
            }
        }
    }

    /// Returns how long it is until something next falls due.
    async fn sweep_due(&self) -> Result<Ms> {
        let Some(due_at) = self.engine.next_due(self.queue.clone()).await? else { return Ok(Ms::MAX) };
        if let wait @ 1.. = due_at - self.engine.store.now() {
            return Ok(wait);
        }
        let swept = self.engine.sweep_due(self.queue.clone()).await?;
        self.report_swept(&swept).await;
        let ticked = self.engine.tick_schedules(self.queue.clone()).await?;
        tokio::time::sleep(if swept.len() + ticked > 0 { SWEEP_GAP } else { LOCKED_GAP }).await;
        Ok(0)
    }

    /// Returns whether it found any.
    async fn take_back_stalled(&self) -> Result<bool> {
        // After an outage this worker's own leases have run out too, but its handlers are still at work.
        let alive = Some(self.state.lock().leases.tokens()).filter(|held| !held.is_empty() && !self.is_runner_stuck());
        let allowed = self.options.max_stalled_count.0;
        let swept = self.engine.sweep_stalled(self.queue.clone(), allowed, alive.unwrap_or_default()).await?;
        for Transition { job, .. } in swept.iter().filter(|transition| transition.was(|job| job.state == State::Active))
        {
            if job.details().history.back().is_some_and(|attempt| attempt.status == AttemptStatus::Stalled) {
                self.runner.send(WorkerEvent::Stalled(&job.id));
            }
        }
        self.report_swept(&swept).await;
        Ok(!swept.is_empty())
    }

    /// Tells this worker's listeners of the jobs that a sweep of its own has failed.
    pub(super) async fn report_swept(&self, swept: &[Transition]) {
        let is_failure =
            |change: &&Transition| change.event_type() == Some(EventType::Archived) && change.job.queue == self.queue;
        let failures: HashMap<_, _> = swept.iter().filter(is_failure).map(|change| (change.job.seq, change)).collect();
        if failures.is_empty() {
            return;
        }
        // Sweeps read outlines, and a listener wants the data too.
        let seqs = swept.iter().filter(is_failure).map(|change| change.job.seq).collect();
        for whole in self.engine.select(vec![Select::Seqs(seqs)], Depth::Whole).await.unwrap_or_default() {
            let change = failures[&whole.seq];
            let job =
                Arc::new(Job { data: whole.data.clone(), children: whole.children.clone(), ..(*change.job).clone() });
            self.runner.send(WorkerEvent::Changed(&Transition { job, ..change.clone() }));
        }
    }
}
