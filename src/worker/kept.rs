//! The runs that this worker has suspended. When a job is suspended, its handler may still have async work under way
//! outside any step. So the worker keeps each run for a *quiet period*, and only a run that stays silent for that long
//! is taken to be really waiting. If this worker claims the job again in that time, it can resume the kept run in
//! place, without a replay.

use std::collections::VecDeque;
use std::sync::Arc;

use super::leases::Leases;
use super::{DeterministicMap, State, Worker, WorkerEvent};
use crate::Result;
use crate::clock::Ms;
use crate::job::steps::{Answer, Replay};
use crate::job::{Edit, Job, Seq, WorkerEdit};
use crate::store::Lease;

/// Bounds on the memory that kept runs use. Past either bound, the oldest runs are dropped and their jobs will be
/// replayed. The newest run is never dropped.
const MOST_RESUMABLE: usize = 1_000;
const MOST_RESUMABLE_BYTES: usize = 8 << 20;
/// The end of a quiet period is rounded up to a multiple of this, so that the edits for many runs share a commit.
const TICK: Ms = 250;

#[derive(Default)]
pub struct KeptRuns {
    by_job: DeterministicMap<Seq, Kept>,
    /// The uptime at which each quiet period ends, earliest first. This list and `resumable` may still name runs that
    /// are no longer kept.
    periods: VecDeque<(Ms, Lease)>,
    resumable: VecDeque<Lease>,
    resumable_count: usize,
    resumable_bytes: usize,
    /// Edits for suspended jobs. A round writes each edit once the suspension itself is stored, and only if the job is
    /// still suspended.
    edits: Vec<(Lease, Edit)>,
}

struct Kept {
    token: i64,
    /// The run's state machine, and the job as the run last saw it. `None` once the run can no longer be resumed.
    resumable: Option<(Box<Replay>, Arc<Job>)>,
}

impl KeptRuns {
    pub fn next_deadline(&self) -> Option<Ms> {
        self.periods.front().map(|(until, _)| *until)
    }

    /// An edit whose lease is still held does not count, or rounds that can do nothing would follow each other without end.
    pub fn has_edits_to_write(&self, leases: &Leases) -> bool {
        self.edits.iter().any(|(lease, _)| leases.job(*lease).is_none())
    }

    /// Whether the run is within its quiet period.
    pub fn is_quiet(&self, lease: Lease) -> bool {
        self.by_job.get(&lease.seq).is_some_and(|kept| kept.token == lease.token)
    }

    pub fn has_had_token(&self, claimed: &Job) -> bool {
        let is_kept =
            !self.by_job.is_empty() && self.by_job.get(&claimed.seq).is_some_and(|kept| kept.token >= claimed.token);
        is_kept || self.edits.iter().any(|(lease, _)| *lease == Lease::of(claimed))
    }

    pub fn edit(&mut self, lease: Lease, edit: Edit) {
        self.edits.push((lease, edit));
    }

    fn take_resumable(&mut self, lease: Lease) -> Option<(Box<Replay>, Arc<Job>)> {
        let kept = self.by_job.get_mut(&lease.seq).filter(|kept| kept.token == lease.token)?;
        let (replay, job) = kept.resumable.take()?;
        (self.resumable_count, self.resumable_bytes) =
            (self.resumable_count - 1, self.resumable_bytes - replay.bytes());
        Some((replay, job))
    }
}

impl Worker {
    pub(super) fn quiet_period(&self) -> Ms {
        self.options.lock_duration.0.clamp(1_000, 10_000)
    }

    pub(super) fn keep(&self, state: &mut State, lease: Lease, replay: Box<Replay>, job: Arc<Job>) {
        self.forget_earlier_run(state, lease.seq);
        if state.is_closing() {
            return self.tell_forgotten(lease);
        }
        let kept = &mut state.kept;
        let until = self.uptime() + self.quiet_period();
        kept.periods.push_back((until + TICK - until.rem_euclid(TICK), lease));
        kept.resumable.push_back(lease);
        (kept.resumable_count, kept.resumable_bytes) =
            (kept.resumable_count + 1, kept.resumable_bytes + replay.bytes());
        kept.by_job.insert(lease.seq, Kept { token: lease.token, resumable: Some((replay, job)) });
        while kept.resumable_count > 1
            && (kept.resumable_count > MOST_RESUMABLE || kept.resumable_bytes > MOST_RESUMABLE_BYTES)
            && let Some(oldest) = kept.resumable.pop_front()
        {
            kept.take_resumable(oldest).inspect(|_| self.tell_forgotten(oldest));
        }
    }

    fn tell_forgotten(&self, lease: Lease) {
        self.runner.send(WorkerEvent::Answers(lease, &[Answer::Forgotten(())]));
    }

    /// Drops the job's kept run, if it has one. Called when a newer run of the job takes its place.
    pub(super) fn forget_earlier_run(&self, state: &mut State, seq: Seq) {
        if let Some(token) = state.kept.by_job.get(&seq).map(|kept| kept.token) {
            self.forget(state, Lease { seq, token });
        }
    }

    fn forget(&self, state: &mut State, lease: Lease) {
        state.kept.take_resumable(lease).inspect(|_| self.tell_forgotten(lease));
        state.kept.by_job.remove(&lease.seq);
    }

    /// Resumes the run that was suspended under `earlier_token`, under this new lease. Returns false if the run cannot
    /// be resumed, and the runner must then call the handler again from the top.
    pub fn resume(&self, lease: Lease, earlier_token: i64) -> bool {
        self.update(|state| {
            let earlier = Lease { token: earlier_token, ..lease };
            // Under a test clock a run is never resumed in place, so that users' tests always exercise the replay.
            let kept = state.kept.take_resumable(earlier).filter(|_| !self.engine.clock().is_manual());
            self.forget_earlier_run(state, lease.seq);
            let (Some((mut replay, before)), Some(job)) = (kept, state.leases.job(lease)) else { return false };
            let is_resumed = replay.resume(&before, job);
            if is_resumed {
                state.replays.insert(lease, replay);
            }
            is_resumed
        })
    }

    /// Puts a suspended job back in the queue, because its handler has continued by itself after async work outside any
    /// step. This applies even after the quiet period has ended.
    pub fn wake_suspended(&self, lease: Lease) {
        self.update(|state| {
            state.kept.edits.extend((!state.is_closing()).then_some((lease, WorkerEdit::WakeForLateWork.into())))
        });
    }

    pub(super) fn end_quiet_periods(&self, state: &mut State, now: Ms) {
        while let Some((_, lease)) = state.kept.periods.pop_front_if(|(until, _)| *until <= now) {
            state.kept.resumable.pop_front_if(|oldest| *oldest == lease);
            if state.kept.is_quiet(lease) {
                self.forget(state, lease);
                state.kept.edit(lease, WorkerEdit::ReplayAt(None).into());
            }
        }
    }

    /// Has the jobs of all kept runs replayed at once. A closing worker cannot wait out the quiet periods, so it cannot
    /// tell whether those runs had async work under way.
    pub(super) fn replay_kept_runs(&self, state: &mut State) {
        for (_, lease) in std::mem::take(&mut state.kept.periods) {
            if state.kept.is_quiet(lease) {
                self.forget(state, lease);
                state.kept.edit(lease, WorkerEdit::ReplayAt(Some(self.engine.now())).into());
            }
        }
    }

    pub(super) async fn edit_suspended_jobs(&self) -> Result<()> {
        let mut edits: Vec<_> = {
            let State { kept, leases, .. } = &mut *self.state.lock();
            kept.edits.extract_if(.., |(lease, _)| leases.job(*lease).is_none()).collect()
        };
        while !edits.is_empty() {
            let count = edits.len().min(self.engine.rows_per_step());
            if let Err(error) = self.engine.edit_suspended(edits[..count].to_vec()).await {
                self.state.lock().kept.edits.splice(..0, edits);
                return Err(error);
            }
            edits.drain(..count);
        }
        Ok(())
    }
}
