//! Finding the moment at which a worker has run all that is due, for a process that is to stop then.

use std::sync::Arc;

use serde::Serialize;

use super::{Phase, State, Worker};
use crate::clock::Ms;
use crate::job::{State as JobState, Transition};
use crate::{Error, Result};

/// Jobs that a limit holds back count as due if the limit may have room within this time.
const LONGEST_WAIT_FOR_ROOM: Ms = 10_000;
const CHECK_FOR_ROOM_EVERY: Ms = 250;
const RETRY_AFTER: Ms = 500;

/// How many jobs have ended on a worker, without those that were cancelled.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    completed: u64,
    failed: u64,
}

impl Tally {
    pub(super) fn count(&mut self, change: &Transition) {
        if change.ends_the_job() {
            self.completed += u64::from(change.job.state == JobState::Completed);
            self.failed += u64::from(change.job.has_failed());
        }
    }
}

impl Worker {
    pub fn tally(&self) -> Tally {
        self.state.lock().tally
    }

    /// Returns once nothing is running and nothing more is due, once the worker is closing, or after `timeout`.
    pub async fn until_idle(self: &Arc<Self>, timeout: Option<Ms>) {
        self.state.lock().is_awaited = true;
        let settling = async {
            loop {
                match self.has_nothing_due().await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(error) => {
                        self.report(&error);
                        self.real_time_sleep(RETRY_AFTER).await;
                    }
                }
            }
        };
        let timer = async {
            match timeout {
                Some(timeout) => self.real_time_sleep(timeout).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.closing.cancelled() => {}
            () = timer => {}
            () = settling => {}
        }
    }

    /// Does the upkeep that a worker does in time, and then one more claim. Returns whether neither found anything.
    async fn has_nothing_due(self: &Arc<Self>) -> Result<bool> {
        self.until_quiet().await;
        let runs = self.runs_begun();
        let worker = self.clone();
        // The sweep is a task of its own, because a sweep that was dropped midway would leave a commit unannounced.
        let sweeping = self.engine.runtime().spawn(async move {
            let has_stalled = worker.take_back_stalled().await?;
            Result::Ok(has_stalled || worker.sweep_due().await?.is_some_and(|at| at <= worker.engine.now()))
        });
        let has_swept = sweeping.await.unwrap_or(Err(Error::Closed))?;
        self.update(|state| state.may_have_work = true);
        self.until_quiet().await;
        if has_swept || self.runs_begun() != runs {
            return Ok(false);
        }
        let Some(wait) = self.wait_for_room().await? else { return Ok(true) };
        self.real_time_sleep(wait.min(CHECK_FOR_ROOM_EVERY)).await;
        Ok(false)
    }

    /// How long a limit may go on holding back a waiting job, unless that is too long to wait.
    async fn wait_for_room(&self) -> Result<Option<Ms>> {
        let (held_back_until, limits_concurrency) = {
            let state = self.state.lock();
            (state.last_claim.held_back_until.filter(|_| !state.is_paused), state.policy.limits_concurrency())
        };
        let Some(until) = held_back_until else { return Ok(None) };
        let (status, wait) = (self.engine.status_of(&self.queue).await?, (until - self.uptime()).max(1));
        let has_room_soon = wait <= LONGEST_WAIT_FOR_ROOM || (limits_concurrency && status.has_active);
        Ok((status.has_waiting && has_room_soon).then_some(wait))
    }

    async fn until_quiet(&self) {
        let may_claim = |state: &State| !state.is_paused && state.may_have_work;
        self.wait_for(|state| state.phase == Phase::Running && state.is_at_rest() && !may_claim(state)).await;
    }
}
