//! Access to a job's steps and messages from outside its handler.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Engine;
use crate::Result;
use crate::input::Name;
use crate::job::steps::{self, Delivery, Limits, Replay, StepData};
use crate::job::{Edit, Entry, EntryKind, Job, Json, Seq, Target, Text, UserEdit};
use crate::store::{Depth, EntryRange, Lease, Select};

impl Engine {
    pub async fn send(&self, target: Target, name: Text, value: Json, id: Option<Name>) -> Result<()> {
        let delivery = Delivery::message(name, value, id, self.options.max_payload_bytes)?;
        self.deliver_earlier_mail(&target.queue).await?;
        self.edit(target, UserEdit::Deliver(Arc::new(delivery)).into()).await.map(drop)
    }

    /// Like [`send`](Self::send), but only while the `waitFor` with the index `step` still needs a message.
    pub async fn answer(&self, target: Target, step: u32, name: Text, value: Json, id: Option<Name>) -> Result<()> {
        let delivery = Arc::new(Delivery::message(name.clone(), value, id, self.options.max_payload_bytes)?);
        self.deliver_earlier_mail(&target.queue).await?;
        self.change(move |draft| {
            Box::pin(async move {
                let job = draft.load_target(&target, Depth::WithoutPayload).await?;
                if draft.is_repeat(&job, &delivery).await? {
                    return Ok(());
                }
                let ranges = [EntryKind::Step, EntryKind::Message].map(|kind| EntryRange::all(&job, kind));
                let entries = Vec::from_iter(draft.rows.entries(ranges.into()).await?.into_iter().map(|it| it.1));
                steps::expect_open_wait(&job, &entries, step, &name)?;
                draft.plan.is_adding = true;
                draft.apply(&job, &UserEdit::Deliver(delivery).into()).map(drop)
            })
        })
        .await
    }

    pub async fn steps(&self, target: &Target) -> Result<Vec<StepData>> {
        let job = self.outline(target).await?;
        // The inbox is read only for a job that has been retried. Only such a job can have a `job.call` that has ended
        // without a step record that says so.
        let kinds = [EntryKind::Step].into_iter().chain((job.epoch() > 0).then_some(EntryKind::Message));
        let ranges = kinds.map(|kind| EntryRange::all(&job, kind)).collect();
        let entries = self.read(move |rows| rows.entries(ranges)).await?;
        steps::view(&job, &Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))
            .map_err(|error| steps::damaged_steps(&job, &error))
    }

    /// Notes in the job's row that `job.once` may write markers, so that the purge deletes them. Returns the job's seq.
    pub async fn expect_markers(&self, target: Target) -> Result<Seq> {
        let job = self.outline(&target).await?;
        if !job.details().has_markers {
            self.edit(target, UserEdit::ExpectMarkers.into()).await?;
        }
        Ok(job.seq)
    }

    /// Returns the step limits that do not depend on a worker's options.
    pub fn step_limits(&self) -> Limits {
        // A test clock waits only briefly for a running handler before it advances, so under a test clock a replay must
        // give up sooner on a branch that is behind.
        let patience = if self.host.clock.is_manual() { 250 } else { 2_000 };
        Limits { max_payload_bytes: self.options.max_payload_bytes, patience, ..Limits::default() }
    }

    /// Returns the job, and a replay that has loaded the job's recorded steps and is ready to be compared with a
    /// handler.
    pub async fn check_replay(&self, target: &Target) -> Result<(Arc<Job>, Replay)> {
        let job = self.job(target).await?.ok_or_else(|| target.not_found())?;
        let mut replay = Replay::checking(&job, self.step_limits(), self.store.now());
        let wanted = replay.wants(&job);
        let ranges = wanted.iter().map(|&(kind, extent)| EntryRange::of(&job, kind, extent)).collect();
        let entries = self.read(move |rows| rows.entries(ranges)).await?;
        replay.read(&wanted, &Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)), self.at());
        Ok((job, replay))
    }

    /// Applies each edit only if its job is still suspended by the run that held the lease paired with the edit.
    pub async fn edit_suspended(&self, edits: Vec<(Lease, Edit)>) -> Result<()> {
        self.change(move |draft| {
            Box::pin(async move {
                let seqs = BTreeSet::from_iter(edits.iter().map(|(lease, _)| lease.seq));
                let jobs = draft.load(Select::Seqs(Vec::from_iter(seqs)), Depth::WithoutPayload).await?;
                let jobs: HashMap<_, _> = jobs.into_iter().map(|job| (job.seq, job)).collect();
                for (lease, edit) in &edits {
                    let job = jobs.get(&lease.seq).map(|job| draft.current(job));
                    if let Some(job) = job.filter(|job| job.token == lease.token && job.is_suspended()) {
                        draft.apply(&job, edit)?;
                    }
                }
                Ok(())
            })
        })
        .await
    }

    /// Reads entries for a worker. The read runs as a transaction, because a transaction never waits behind queued
    /// reads.
    pub async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>> {
        self.change(move |draft| draft.rows.entries(ranges)).await
    }
}
