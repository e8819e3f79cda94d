//! A worker's start-up and its timed loops, which enforce deadlines and renew leases. None of them needs the runner's
//! thread, so they continue while the event loop is blocked.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{Either, select};

use super::{AbortReason, Phase, State, Worker};
use crate::clock::Ms;

/// A renewal is abandoned and tried again once it has taken longer than both this and the renewal interval.
const LEAST_RENEWAL_PATIENCE: Ms = 5_000;
const LONGEST_SLEEP: Ms = 1 << 42;
/// A process that was frozen may wake to find that its leases have expired, although no other worker has taken the jobs
/// yet. It gets this long to renew the leases before its handlers are aborted.
const LATE_RENEWAL_GRACE: Ms = 1_000;

impl Worker {
    pub(super) async fn connect_and_run(self: Arc<Self>) {
        let connecting = self.engine.connect_patiently(|error| self.report(error));
        if self.closing.run_until_cancelled(connecting).await.is_none() {
            return;
        }
        self.state.lock().connected_at = Some(self.engine.now());
        self.engine.add_listener(&self.queue, self.clone());
        if self.closed.is_cancelled() {
            return self.halt();
        }
        self.engine.start_purging();
        self.engine.note_worker_started();
        if self.closing.run_until_cancelled(self.read_limits()).await.is_none() {
            return;
        }
        self.engine.spawn(self.closed.clone().run_until_cancelled_owned(self.guarded(self.clone().run_timers())));
        self.engine.spawn(self.closed.clone().run_until_cancelled_owned(self.guarded(self.clone().keep_renewing())));
        self.engine.spawn(self.guarded(self.clone().run_upkeep()));
        self.update(|state| state.may_have_work = state.advance(Phase::Starting, Phase::Running));
    }

    /// The queue's stored limits must be known before the first claim.
    async fn read_limits(&self) {
        while !self.engine.poll_queues(vec![self.queue.clone()], true).await {
            self.engine.clock().sleep_at_least(self.engine.jitter(self.engine.poll_interval())).await;
        }
    }

    async fn run_timers(self: Arc<Self>) {
        loop {
            let now = self.uptime();
            let alarm = self.update(|state| {
                let grace =
                    |lease| state.replays.has_running_steps(lease).then_some(now + self.options.cancel_timeout.0);
                state.slots.expire(now, grace, &mut state.leases, &*self.runner);
                self.end_quiet_periods(state, now);
                state.linger.take_if(|linger| linger.until <= now);
                self.wake_replays(state, now);
                state.may_have_work |= state.last_claim.held_back_until.take_if(|until| *until <= now).is_some();
                state.alarm = state.next_deadline();
                state.alarm
            });
            tokio::select! {
                biased;
                () = self.wake_timers.notified() => {}
                () = self.engine.clock().sleep_until(alarm.min(now + LONGEST_SLEEP)) => {}
            }
        }
    }

    async fn keep_renewing(self: Arc<Self>) {
        let (engine, clock, lease) = (&self.engine, self.engine.clock(), self.options.lock_duration.0);
        // If the store cannot send signals, a renewal is how the worker learns of a cancel, so it renews at least every
        // 500 ms.
        let interval = (lease / 3).clamp(1, if engine.is_polling() { 500 } else { Ms::MAX });
        let mut wait = interval;
        loop {
            clock.sleep_at_least(std::mem::replace(&mut wait, interval)).await;
            let leases = self.state.lock().leases.all();
            if leases.is_empty() || self.is_runner_stuck() {
                continue;
            }
            self.runner.probe();
            let until = engine.now() + lease;
            let renewing =
                select(engine.renew(leases.clone(), until), clock.sleep(interval.max(LEAST_RENEWAL_PATIENCE)));
            let renewed = tokio::select! {
                biased;
                renewed = renewing => renewed,
                never = self.abort_as_leases_run_out() => match never {},
            };
            if let Either::Left((Ok(versions), _)) = renewed {
                self.update(|State { leases: held, .. }| held.compare(&leases, until, &HashMap::from_iter(versions)));
                continue;
            }
            if let Either::Left((Err(error), _)) = renewed {
                self.report(&error);
            }
            self.abort_expired();
            wait = interval.min(250);
        }
    }

    /// Runs while a renewal is in flight, and aborts each handler as its lease expires. Another worker may then take
    /// the job, and a worker that cannot reach the store would not be told.
    async fn abort_as_leases_run_out(&self) -> std::convert::Infallible {
        loop {
            let first = self.state.lock().leases.first_expiry();
            let left = first.map_or(0, |expiry| expiry - self.engine.now());
            self.engine.clock().sleep(if left > 0 { left } else { LATE_RENEWAL_GRACE }).await;
            self.abort_expired();
        }
    }

    fn abort_expired(&self) {
        self.update(|state| {
            for slot_ref in state.leases.expired(self.engine.now()) {
                self.stop(state, slot_ref, AbortReason::LockLost);
            }
        });
    }

    /// Whether the runner has been blocked for `maxBlockedTime`. If so, the worker lets its leases expire, so that a
    /// healthy worker can take the jobs.
    pub(super) fn is_runner_stuck(&self) -> bool {
        self.runner.blocked_for() >= self.options.max_blocked_time.0
    }
}
