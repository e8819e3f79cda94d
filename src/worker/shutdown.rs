//! The ways in which a worker stops.

use std::sync::Arc;

use futures::future::select;

use super::{Phase, State, Worker};
use crate::clock::{Clock, Ms, SystemClock};
use crate::engine::Listener;

pub const DEFAULT_CLOSE_TIMEOUT: Ms = 20_000;

/// How long `close` goes on waiting for a store that does not answer.
const STORE_GRACE: Ms = 2_000;
/// How long `close` waits for the worker to be removed from the stored list of workers. The wait is short, because a
/// worker's entry also expires by itself.
const SIGN_OFF_GRACE: Ms = 500;

impl Worker {
    /// Stops claiming, and waits up to `timeout` for the running jobs. Any handlers that are still running are then
    /// aborted, and their jobs are released back to the queue.
    pub async fn close(self: &Arc<Self>, timeout: Ms) {
        self.update(|state| {
            state.phase = Phase::Closing;
            self.replay_kept_runs(state);
        });
        self.closing.cancel();
        if !self.wait_until(timeout, State::is_at_rest).await {
            let deadline = self.uptime() + self.options.cancel_timeout.0;
            self.update(|state| state.slots.stop_all(deadline, &mut state.leases, &*self.runner));
            self.wait_until(self.options.cancel_timeout.0, |state| state.slots.is_empty()).await;
            self.update(|state| state.slots.give_up(&mut state.leases));
            self.wait_until(STORE_GRACE, State::is_at_rest).await;
        }
        self.sign_off().await;
    }

    /// Aborts the handlers and stops at once. Their jobs run again only when their leases have run out, so a handler
    /// that ignores its signal has that long before a second run begins beside it.
    pub async fn close_by_force(self: &Arc<Self>) {
        self.update(|state| {
            state.phase = Phase::Closing;
            state.slots.stop_all(Ms::MAX, &mut state.leases, &*self.runner);
        });
        self.sign_off().await;
    }

    async fn sign_off(self: &Arc<Self>) {
        self.halt();
        if self.state.lock().connected_at.is_some() {
            select(Box::pin(self.engine.publish_workers()), self.engine.clock().sleep(SIGN_OFF_GRACE)).await;
        }
    }

    /// Closes a worker whose runner has died. Its handlers will never return, so their jobs are released at once.
    pub async fn abandon(self: &Arc<Self>) {
        self.update(|state| {
            state.phase = Phase::Closing;
            state.slots.give_up(&mut state.leases);
        });
        self.close(0).await;
    }

    /// Stops the worker without writing anything more to the store, as a crash would. Any leases are left to expire.
    pub fn halt(self: &Arc<Self>) {
        self.closing.cancel();
        self.closed.cancel();
        self.engine.remove_listener(&self.queue, &(self.clone() as Arc<dyn Listener>));
        let mut state = self.state.lock();
        state.phase = Phase::Closing;
        let unanswered = (std::mem::take(&mut state.leases), std::mem::take(&mut state.slots));
        (state.replays, state.kept, state.reserve) = Default::default();
        drop(state);
        drop(unanswered);
        self.progress.notify_waiters();
    }

    /// Returns once no handler is running, no claim is under way, and every result has been stored.
    pub async fn until_at_rest(&self) {
        self.state.lock().is_awaited = true;
        self.wait_for(State::is_at_rest).await;
    }

    async fn wait_until(&self, patience: Ms, is_met: impl Fn(&State) -> bool) -> bool {
        let deadline = self.real_time_sleep(patience);
        tokio::select! {
            biased;
            () = self.wait_for(is_met) => true,
            () = deadline => false,
        }
    }

    /// A test that is awaiting the worker no longer advances its clock, so under a test clock the wait uses real time.
    pub(super) fn real_time_sleep(&self, ms: Ms) -> impl Future<Output = ()> {
        let clock = self.engine.clock();
        if clock.is_manual() { SystemClock::default().sleep(ms) } else { clock.sleep(ms) }
    }

    /// Also returns if the worker has stopped.
    pub(super) async fn wait_for(&self, is_met: impl Fn(&State) -> bool) {
        loop {
            let progress = self.progress.notified();
            if self.closed.is_cancelled() || is_met(&self.state.lock()) {
                return;
            }
            progress.await;
        }
    }
}
