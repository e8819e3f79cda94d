//! A job's steps and messages, as anyone outside its handler reaches them.

use std::sync::Arc;

use super::{Engine, FlowLocks};
use crate::events::Target;
use crate::input::Name;
use crate::job::steps::{self, Letter, StepData};
use crate::job::{Edit, Entry, EntryKind, Json, Seq, Text};
use crate::store::EntryRange;
use crate::{Error, Result};

impl Engine {
    pub async fn send(&self, target: Target, name: Text, value: Json, id: Option<Name>) -> Result<()> {
        let letter = Letter::message(name, value, id, self.options.max_payload_bytes)?;
        self.edit(target, Edit::Deliver(Arc::new(letter))).await.map(drop)
    }

    pub async fn steps(&self, target: &Target) -> Result<Vec<StepData>> {
        let job = self.outline(target).await?;
        let range = |kind| EntryRange { job: job.seq, kind, extent: job.details().entries.of(kind) };
        // Only a job that has been retried can have a call that is over without a record of that.
        let kinds = [EntryKind::Step].into_iter().chain((job.epoch() > 0).then_some(EntryKind::Message));
        let ranges = kinds.map(range).collect();
        let entries = self.read(move |rows| rows.entries(ranges)).await?;
        steps::view(&job, &Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)))
            .map_err(|error| Error::Store(format!("A stored step of job {:?} is damaged: {error}", job.id)))
    }

    /// For a worker. It goes as a transaction, which never waits behind reads.
    pub async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>> {
        self.change(FlowLocks::NONE, move |draft| draft.rows.entries(ranges)).await
    }
}
