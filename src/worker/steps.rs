//! Drives the [`Replay`] of each run that uses steps or writes output. A replay's edits are stored by the worker's
//! rounds like any other edits, so the steps of many runs share a commit.

use std::collections::{BTreeSet, HashMap};

use super::leases::Leases;
use super::slots::Stage;
use super::{AbortReason, DeterministicMap, State, Worker, WorkerEvent};
use crate::Result;
use crate::clock::Ms;
use crate::job::steps::{Answer, Limits, Replay, StepCommand};
use crate::job::{Edit, Job, Moment, Seq, UserEdit};
use crate::store::{EntryRange, Lease};

#[derive(Default)]
pub struct Replays {
    by_job: DeterministicMap<Seq, ActiveReplay>,
    /// The uptime at which each replay next has something to do, such as timing out a step.
    wakes: BTreeSet<(Ms, Seq)>,
    /// The jobs whose replay cannot go on until their recorded steps or new messages have been read from the store.
    behind: BTreeSet<Seq>,
}

struct ActiveReplay {
    token: i64,
    replay: Box<Replay>,
    wake_at: Option<Ms>,
}

impl Replays {
    pub fn first_wake(&self) -> Ms {
        self.wakes.first().map_or(Ms::MAX, |(at, _)| *at)
    }

    pub fn is_any_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn has_running_steps(&self, lease: Lease) -> bool {
        self.of(lease).is_some_and(Replay::has_running_steps)
    }

    /// Lets the run's replay adjust the edit for what the handler returned or threw. A failure is made final if the
    /// recorded steps show that another attempt would be of no use.
    pub fn conclude(&self, lease: Lease, outcome: Edit, leases: &Leases) -> Edit {
        let Some(replay) = self.of(lease) else { return outcome };
        replay.conclude(outcome, leases.job(lease).is_some_and(|job| job.has_attempts_left()))
    }

    pub fn insert(&mut self, lease: Lease, replay: Box<Replay>) {
        self.remove(lease.seq);
        self.by_job.insert(lease.seq, ActiveReplay { token: lease.token, replay, wake_at: None });
    }

    fn of(&self, lease: Lease) -> Option<&Replay> {
        self.by_job.get(&lease.seq).filter(|active| active.token == lease.token).map(|active| &*active.replay)
    }

    fn lease_of(&self, seq: Seq) -> Option<Lease> {
        self.by_job.get(&seq).map(|active| Lease { seq, token: active.token })
    }

    fn remove(&mut self, seq: Seq) -> Option<ActiveReplay> {
        self.behind.remove(&seq);
        self.by_job.remove(&seq).inspect(|active| _ = active.wake_at.map(|at| self.wakes.remove(&(at, seq))))
    }
}

impl Worker {
    /// Passes a handler's step commands to its replay, and returns the answers that are ready at once. Answers that
    /// must wait, for example for a commit, reach the runner later as [`WorkerEvent::Answers`].
    pub fn request(&self, lease: Lease, requests: Vec<StepCommand>) -> Vec<Answer> {
        self.update(|state| {
            if !self.open_replay(state, lease) {
                return vec![Answer::Gone(())];
            }
            state.linger = None;
            self.drive(state, lease, |replay, at| replay.take(requests, at))
        })
    }

    /// Creates the run's replay if it does not exist yet. Returns false if the lease is gone.
    fn open_replay(&self, state: &mut State, lease: Lease) -> bool {
        let Some((_, job)) = state.leases.slot_ref_and_job(lease) else { return false };
        if state.replays.of(lease).is_none() {
            let limits = Limits {
                cancel_timeout: self.options.cancel_timeout.0,
                quiet_period: self.quiet_period(),
                ..self.engine.step_limits()
            };
            state.replays.insert(lease, Box::new(Replay::new(job, limits, self.engine.now())));
            self.forget_earlier_run(state, lease.seq);
        }
        true
    }

    /// Whether an edit that a handler makes outside any step should be stored. A replayed handler repeats the log lines
    /// and progress updates of earlier runs, so those are skipped. The run that undoes a job repeats all the edits of
    /// earlier runs, perhaps including the edit that failed the job, so its edits are skipped too.
    pub(super) fn is_new_edit(&self, state: &mut State, lease: Lease, edit: &Edit) -> bool {
        let Some(job) = state.leases.job(lease).filter(|job| job.has_steps()) else { return true };
        if job.is_undoing() {
            // The exception is a postponement before the run has reached any step, because middleware may postpone an
            // undo run as it may postpone any other run.
            return matches!(edit, Edit::User(UserEdit::Postpone(_)) | Edit::User(UserEdit::PostponeUntil(_)))
                && state.replays.of(lease).is_none();
        }
        if !edit.is_note() || state.kept.is_quiet(lease) || !self.open_replay(state, lease) {
            return true;
        }
        state.replays.by_job.get_mut(&lease.seq).is_none_or(|active| active.replay.takes_note(edit))
    }

    /// Advances a job's replay, and shows it the row that has just been written or read. `job` is `None` if there is no
    /// new row to show, because the lease has ended or only a timer has fired.
    pub(super) fn follow_with_replay(&self, state: &mut State, seq: Seq, job: Option<&Job>) {
        let Some(lease) = state.replays.lease_of(seq) else { return };
        self.drive_and_tell(state, lease, |replay, _| job.into_iter().for_each(|job| replay.follow(job)));
    }

    pub(super) fn wake_replays(&self, state: &mut State, now: Ms) {
        let due: Vec<_> = state.replays.wakes.range(..=(now, Seq::MAX)).map(|(_, seq)| *seq).collect();
        due.into_iter().for_each(|seq| self.follow_with_replay(state, seq, None));
    }

    /// Reads the entries that replays are waiting for, which are their recorded steps and their new deliveries. One
    /// store call serves all the replays.
    pub(super) async fn read_for_replays(&self) -> Result<()> {
        let mut ranges = Vec::new();
        let asked: Vec<_> = {
            let State { replays, leases, .. } = &mut *self.state.lock();
            let mut wanted = |seq: Seq| {
                let lease = replays.lease_of(seq)?;
                let job = leases.job(lease)?;
                let wanted = replays.by_job[&seq].replay.wants(job);
                ranges.extend(wanted.iter().map(|&(kind, extent)| EntryRange::of(job, kind, extent)));
                Some((lease, wanted))
            };
            replays.behind.iter().copied().map(|seq| (seq, wanted(seq))).collect()
        };
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for (seq, entry) in self.engine.entries(ranges).await? {
            found.entry(seq).or_default().push(entry);
        }
        self.update(|state| {
            for (seq, wanted) in asked {
                state.replays.behind.remove(&seq);
                let (Some((lease, wanted)), entries) = (wanted, found.remove(&seq).unwrap_or_default()) else {
                    continue;
                };
                self.drive_and_tell(state, lease, |replay, at| replay.read(&wanted, &entries, at));
            }
        });
        Ok(())
    }

    fn drive_and_tell(&self, state: &mut State, lease: Lease, feed: impl FnOnce(&mut Replay, Moment)) {
        let answers = self.drive(state, lease, feed);
        if !answers.is_empty() {
            self.runner.send(WorkerEvent::Answers(lease, &answers));
        }
    }

    /// Calls `feed` to give the replay its input, advances the replay, and carries out its effects: queues its edits,
    /// sets its timer, and suspends or stops the run. Returns the answers for the handler.
    fn drive(&self, state: &mut State, lease: Lease, feed: impl FnOnce(&mut Replay, Moment)) -> Vec<Answer> {
        let is_closing = state.is_closing();
        let State { replays, leases, slots, .. } = state;
        let Some(active) = replays.by_job.get_mut(&lease.seq).filter(|active| active.token == lease.token) else {
            return Vec::new();
        };
        let held = leases.slot_ref_and_job(lease);
        let Some((slot_ref, job)) = held.filter(|(slot_ref, _)| slots.stage(*slot_ref) != Stage::Left) else {
            replays.remove(lease.seq);
            // If the worker still holds the lease, the run was stopped, and the handler learns of that from its abort
            // signal, which also carries the reason. So `Gone` is sent only when the lease has ended.
            return Vec::from_iter(held.is_none().then_some(Answer::Gone(())));
        };
        let at = self.engine.at();
        active.replay.is_closing = is_closing;
        if slots.stage(slot_ref) == Stage::Stopping {
            active.replay.note_aborted();
        }
        feed(&mut active.replay, at);
        let effects = active.replay.advance(at);
        replays.behind.extend((!active.replay.wants(job).is_empty()).then_some(lease.seq));
        let wake_at = active.replay.next_wake().map(|wake| self.uptime() + (wake - at.now).max(1));
        std::mem::replace(&mut active.wake_at, wake_at).map(|at| replays.wakes.remove(&(at, lease.seq)));
        replays.wakes.extend(wake_at.map(|at| (at, lease.seq)));
        let job = job.clone();
        effects.edits.into_iter().for_each(|edit| leases.push(lease, edit, None));
        if effects.has_returned {
            slots.lift_timeout(slot_ref);
        }
        if effects.has_left {
            slots.leave(slot_ref);
            if let Some(active) = replays.remove(lease.seq).filter(|active| active.replay.is_suspended()) {
                self.keep(state, lease, active.replay, job);
            }
        } else if let Some(verdict) = effects.verdict {
            slots.set_verdict(slot_ref, verdict);
            self.stop(state, slot_ref, AbortReason::LockLost);
        }
        effects.answers
    }
}
