//! The handler calls (runs) that are under way. Each run takes one of the worker's `concurrency` slots, and has either
//! one job or a batch of jobs.

use std::sync::Arc;

use super::leases::Leases;
use super::runner::{AbortReason, RunId, SlotRef};
use super::{DeterministicMap, Runner, WorkerEvent};
use crate::Few;
use crate::clock::Ms;
use crate::job::{Edit, Job, WorkerEdit};
use crate::store::Lease;

#[derive(Default)]
pub struct Slots {
    runs: DeterministicMap<RunId, Slot>,
    pub last_run: RunId,
    /// A lower bound on the deadlines of all running jobs. It may be too early, which only costs a needless check.
    earliest: Option<Ms>,
}

struct Slot {
    members: Few<Member>,
    /// How many of the jobs are still [`Stage::Running`]. A batch shares one abort signal, which fires only when this
    /// reaches zero.
    running: usize,
}

struct Member {
    lease: Lease,
    /// The job as it was when the run started, kept only if it had a journal. The handler may read that journal even
    /// after the lease is lost.
    started: Option<Arc<Job>>,
    timeout: Option<Ms>,
    stage: Stage,
    deadline: Option<Ms>,
    /// The edit to store in place of the handler's result, once an aborted handler has stopped. If there is no such
    /// edit, the job is released back to the queue.
    verdict: Option<Box<Edit>>,
}

impl Member {
    fn take_verdict(&mut self) -> Edit {
        self.verdict.take().map_or(WorkerEdit::Release.into(), |verdict| *verdict)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Running,
    /// The handler's result for this job will be ignored, but the handler has until the deadline to stop.
    Stopping,
    /// The worker has stopped waiting for the handler, and has queued the edit that ends this job's run.
    Left,
}

impl Slots {
    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The number of jobs whose handlers the worker is still waiting for.
    pub fn jobs(&self) -> usize {
        self.runs.values().flat_map(|run| &run.members).filter(|member| member.stage != Stage::Left).count()
    }

    pub fn next_deadline(&self) -> Ms {
        self.earliest.unwrap_or(Ms::MAX)
    }

    pub fn open(&mut self, jobs: &[Arc<Job>]) -> RunId {
        let member = |job: &Arc<Job>| Member {
            lease: Lease::of(job),
            started: (job.journal_len() > 0).then(|| job.clone()),
            // The timeout is for the work, and must not cut the undoing of that work short.
            timeout: job.opts.timeout.filter(|_| !job.is_undoing()).map(|timeout| timeout.0),
            stage: Stage::Running,
            deadline: None,
            verdict: None,
        };
        self.last_run += 1;
        self.runs.insert(self.last_run, Slot { members: jobs.iter().map(member).collect(), running: jobs.len() });
        self.last_run
    }

    pub fn started_under(&self, lease: Lease) -> Option<&Arc<Job>> {
        self.runs.values().flat_map(|run| &run.members).find(|member| member.lease == lease)?.started.as_ref()
    }

    pub fn begin(&mut self, run: RunId, now: Ms) {
        let members = self.runs.get_mut(&run).into_iter().flat_map(|run| &mut run.members);
        for member in members.filter(|member| member.stage == Stage::Running) {
            member.deadline = member.timeout.map(|timeout| now + timeout);
            self.earliest = self.earliest.into_iter().chain(member.deadline).min();
        }
    }

    /// Frees the slot of a handler that has returned or thrown. `edits` is given the number of jobs in the run, and
    /// returns one edit for each job. A job that was being stopped gets its verdict recorded instead.
    pub fn finish(&mut self, run: RunId, edits: impl FnOnce(usize) -> Few<Edit>, mut record: impl FnMut(Lease, Edit)) {
        let Some(Slot { mut members, .. }) = self.runs.remove(&run) else { return };
        let edits = edits(members.len());
        for (member, edit) in members.iter_mut().zip(edits) {
            match member.stage {
                Stage::Running => record(member.lease, edit),
                Stage::Stopping => record(member.lease, member.take_verdict()),
                Stage::Left => {}
            }
        }
    }

    /// Starts to stop a job. Its handler's result will be ignored, and after `deadline` the worker no longer waits for
    /// the handler. The handler's signal is aborted once every job of the run has been stopped.
    pub fn stop(
        &mut self,
        slot_ref: SlotRef,
        reason: AbortReason,
        deadline: Ms,
        leases: &mut Leases,
        runner: &dyn Runner,
    ) {
        let Some(run) = self.runs.get_mut(&slot_ref.run) else { return };
        let member = &mut run.members[slot_ref.nth];
        if member.stage == Stage::Running {
            (member.stage, member.deadline) = (Stage::Stopping, Some(deadline));
            leases.mark_stopped(member.lease);
            self.earliest = Some(self.earliest.map_or(deadline, |earliest| earliest.min(deadline)));
            run.running -= 1;
            if run.running == 0 {
                runner.send(WorkerEvent::Abort { run: slot_ref.run, reason });
            }
        }
    }

    pub fn set_verdict(&mut self, slot_ref: SlotRef, verdict: Edit) {
        self.runs.entry(slot_ref.run).and_modify(|run| run.members[slot_ref.nth].verdict = Some(Box::new(verdict)));
    }

    pub fn lift_timeout(&mut self, slot_ref: SlotRef) {
        if let Some(run) =
            self.runs.get_mut(&slot_ref.run).filter(|run| run.members[slot_ref.nth].stage == Stage::Running)
        {
            run.members[slot_ref.nth].deadline = None;
        }
    }

    /// Frees the slot of a handler whose result will not be waited for, for example because its job has been suspended.
    pub fn leave(&mut self, slot_ref: SlotRef) {
        self.runs.remove(&slot_ref.run);
    }

    pub fn stage(&self, slot_ref: SlotRef) -> Stage {
        self.runs.get(&slot_ref.run).map_or(Stage::Left, |run| run.members[slot_ref.nth].stage)
    }

    pub fn ids(&self) -> impl Iterator<Item = RunId> {
        self.runs.keys().copied()
    }

    pub fn stop_all(&mut self, deadline: Ms, leases: &mut Leases, runner: &dyn Runner) {
        let mut sizes = Vec::from_iter(self.runs.iter().map(|(id, run)| (*id, run.members.len())));
        sizes.sort_unstable();
        for slot_ref in sizes.into_iter().flat_map(|(run, size)| (0..size).map(move |nth| SlotRef { run, nth })) {
            self.stop(slot_ref, AbortReason::Shutdown, deadline, leases, runner);
        }
    }

    /// Ends every run without waiting for its handler. If a job's outcome is already decided, as by a timeout, that
    /// outcome is stored. Any other job goes back to the queue.
    pub fn give_up(&mut self, leases: &mut Leases) {
        let mut runs = Vec::from_iter(self.runs.drain());
        // The jobs return to the queue in the order in which they were started.
        runs.sort_unstable_by_key(|(id, _)| *id);
        runs.into_iter()
            .flat_map(|(_, run)| run.members)
            .filter(|member| member.stage != Stage::Left)
            .for_each(|mut member| leases.push(member.lease, member.take_verdict(), None));
    }

    /// Times out the running jobs whose deadlines have passed, and stops waiting for aborted handlers that have not
    /// returned in time. A slot is freed once all of its jobs are [`Stage::Left`]. For a job that times out, `grace`
    /// returns the time until which its running steps may still be recorded, or `None` if no step is running.
    pub fn expire(&mut self, now: Ms, grace: impl Fn(Lease) -> Option<Ms>, leases: &mut Leases, runner: &dyn Runner) {
        if self.next_deadline() > now {
            return;
        }
        self.runs.retain(|&id, Slot { members, running }| {
            for member in members.iter_mut().filter(|member| member.deadline.is_some_and(|deadline| deadline <= now)) {
                let has_timed_out = member.stage == Stage::Running;
                if has_timed_out {
                    member.verdict = Some(Box::new(WorkerEdit::TimeOut.into()));
                }
                member.deadline = grace(member.lease).filter(|_| has_timed_out);
                if member.deadline.is_some() {
                    member.stage = Stage::Stopping;
                    leases.mark_stopped(member.lease);
                } else {
                    member.stage = Stage::Left;
                    leases.push(member.lease, member.take_verdict(), None);
                }
                *running -= usize::from(has_timed_out);
                if has_timed_out && *running == 0 {
                    runner.send(WorkerEvent::Abort { run: id, reason: AbortReason::Timeout });
                }
            }
            members.iter().any(|member| member.stage != Stage::Left)
        });
        self.earliest = self.runs.values().flat_map(|run| &run.members).filter_map(|member| member.deadline).min();
    }
}
