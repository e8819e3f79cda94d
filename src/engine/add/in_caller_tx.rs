//! The engine's part in an add whose statement runs in the caller's own transaction.

use std::collections::HashSet;

use super::admission::{check_group_sizes, max_size};
use super::{Prepared, check_flows_are_whole};
use crate::Result;
use crate::engine::Engine;
use crate::events::{Origin, Signal};
use crate::job::{Json, State};
use crate::store::{Inserted, OnDuplicate};

impl Engine {
    /// Prepares for an insert in a caller's transaction: releases expired deduplication keys, and checks group sizes.
    /// It holds no lock after it returns, because the caller's transaction may stay open for a long time.
    pub async fn prepare_caller_insert(&self, prepared: &Prepared) -> Result<()> {
        // The other jobs' rows would stay locked until the caller's commit, and their workers could not end them.
        prepared.jobs.iter().try_for_each(|job| job.opts.refuse_links("with tx"))?;
        self.release_expired_keys(&prepared.jobs).await?;
        if prepared.jobs.iter().any(|job| max_size(job).is_some()) {
            let jobs = prepared.jobs.clone();
            self.read(move |rows| Box::pin(async move { check_group_sizes(rows, &jobs).await })).await?;
        }
        Ok(())
    }

    /// The signals that a caller's transaction should send when it commits these rows.
    pub fn deferred_signals(
        &self,
        rows: &[Inserted],
        on_duplicate: OnDuplicate,
        roots: &[usize],
    ) -> Result<Vec<String>> {
        if on_duplicate == OnDuplicate::InsertNothing {
            check_flows_are_whole(rows, roots)?;
        }
        let added = Inserted::transitions(rows, on_duplicate);
        let queues: HashSet<_> =
            added.iter().map(|change| (&change.job.queue, change.job.state == State::Waiting)).collect();
        let hints = queues
            .into_iter()
            .map(|(queue, is_waiting)| if is_waiting { Signal::Wake } else { Signal::Due }(queue.clone()));
        let events = self.events_of(&added).into_iter().map(Signal::Event);
        Ok(Origin { node: self.outbox.node, deferred: true }
            .pack(events.chain(hints).map(|signal| Json::string_of(&signal)))
            .0)
    }
}
