//! What a worker does by the clock: deadlines, polling and renewal. None of it needs the runner's thread.

use std::collections::HashMap;
use std::sync::Arc;

use super::{State, Worker};
use crate::clock::Ms;
use crate::store::Reach;

/// A renewal that takes longer than this, and than its interval, is given up for a fresh one.
const LEAST_RENEWAL_PATIENCE: Ms = 5_000;

impl Worker {
    pub(super) async fn connect_and_run(self: Arc<Self>) {
        let connecting = self.engine.connect_patiently(|error| self.report(error));
        if self.closing.run_until_cancelled(connecting).await.is_none() {
            return;
        }
        self.engine.listen(&self.queue, self.clone());
        if self.closed.is_cancelled() {
            return self.halt();
        }
        self.engine.start_purging();
        let runtime = &self.engine.host.runtime;
        runtime.spawn(self.closed.clone().run_until_cancelled_owned(self.clone().keep_time()));
        runtime.spawn(self.closed.clone().run_until_cancelled_owned(self.clone().keep_renewing()));
        runtime.spawn(self.clone().keep_up());
        self.update(|state| (state.is_connected, state.may_have_work) = (true, true));
    }

    async fn keep_time(self: Arc<Self>) {
        let mut next_poll = self.uptime() + self.engine.poll_interval();
        loop {
            let now = self.uptime();
            let alarm = self.update(|state| {
                state.slots.expire(now, &mut state.leases, &*self.runner);
                state.may_have_work |= state.held_back_until.take_if(|until| *until <= now).is_some();
                if next_poll <= now {
                    next_poll = now + self.engine.mint.jitter(self.engine.poll_interval());
                    state.may_have_work = true;
                    self.runner.probe();
                }
                state.alarm = state.next_deadline().min(next_poll);
                state.alarm
            });
            tokio::select! {
                biased;
                () = self.rearm.notified() => {}
                () = self.engine.host.clock.sleep_until(alarm) => {}
            }
        }
    }

    async fn keep_renewing(self: Arc<Self>) {
        let (store, clock, lease) = (&self.engine.store, &self.engine.host.clock, self.options.lock_duration.0);
        // Without signals, a renewal is also how a cancel arrives.
        let interval = (lease / 3).clamp(1, if store.reach() == Reach::Polled { 500 } else { Ms::MAX });
        let mut wait = interval;
        loop {
            clock.sleep(std::mem::replace(&mut wait, interval)).await;
            let leases = self.state.lock().leases.all();
            if leases.is_empty() || self.is_runner_stuck() {
                continue;
            }
            self.runner.probe();
            let renewed = tokio::select! {
                biased;
                renewed = store.renew(leases.clone(), store.now() + lease) => renewed,
                () = clock.sleep(interval.max(LEAST_RENEWAL_PATIENCE)) => continue,
            };
            match renewed {
                Ok(versions) => {
                    self.update(|State { leases: held, .. }| held.compare(&leases, &HashMap::from_iter(versions)))
                }
                Err(error) => {
                    self.report(&error);
                    wait = interval.min(250);
                }
            }
        }
    }

    /// Then its leases are left to run out, so that a healthy worker can take the jobs.
    pub(super) fn is_runner_stuck(&self) -> bool {
        self.runner.blocked_for() >= self.options.max_blocked_time.0
    }
}
