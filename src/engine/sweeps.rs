//! The sweeps that workers run to find due jobs and expired leases.

use std::collections::HashMap;

use futures::future::try_join_all;

use super::{Author, Engine, FlowLocks};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Edit, EngineEdit, Seq, Text, Transition};
use crate::store::{Depth, Record, RecordKind, Records, Select};

const THROTTLES_PER_SWEEP: usize = 100;

impl Engine {
    pub async fn next_due(&self, queue: Text) -> Result<Option<Ms>> {
        self.read(move |rows| Box::pin(async move { rows.next_due(&queue).await })).await
    }

    /// Handles a page of each kind of thing that is due. Returns how many things were handled. `report` gets the
    /// transitions of the due jobs, even if a later part fails.
    pub async fn sweep_all_due<F: Future>(
        &self,
        queue: &Text,
        report: impl FnOnce(Vec<Transition>) -> F,
    ) -> Result<usize> {
        let (due, mut handled) = (self.due_kinds(queue).await?, 0);
        // Messages that were sent in callers' transactions are delivered first. Otherwise a `waitFor` could time out
        // although its message was sent in time.
        if due.contains(&RecordKind::Mail) {
            handled += self.deliver_mail(queue.clone()).await?;
        }
        let swept = self.sweep_due(queue.clone()).await?;
        handled += swept.len();
        report(swept).await;
        for kind in due {
            handled += match kind {
                RecordKind::Schedule => self.tick_schedules(queue.clone()).await?,
                RecordKind::Pause => self.end_due_pauses(queue).await?,
                RecordKind::Head => self.review_heads(queue.clone()).await?,
                RecordKind::ThrottleTimer => {
                    self.serve_throttles(queue, Records::Due { limit: THROTTLES_PER_SWEEP }).await?.0
                }
                RecordKind::Backlog => self.take_over_backlog().await?,
                _ => 0,
            };
        }
        Ok(handled)
    }

    /// The timed kinds of record of which one is due, in one trip to the store.
    async fn due_kinds(&self, queue: &Text) -> Result<Vec<RecordKind>> {
        let owners =
            RecordKind::TIMED.map(|kind| (kind, if kind.is_for_any_queue() { Text::default() } else { queue.clone() }));
        self.read(move |rows| {
            Box::pin(async move {
                let firsts = owners.iter().map(|(kind, owner)| rows.records(owner, *kind, Records::Due { limit: 1 }));
                Ok(try_join_all(Vec::from_iter(firsts)).await?.concat().iter().map(|record| record.kind).collect())
            })
        })
        .await
    }

    pub(super) async fn due_records(&self, queue: &Text, kind: RecordKind, limit: usize) -> Result<Vec<Record>> {
        let queue = queue.clone();
        self.read(move |rows| Box::pin(async move { rows.records(&queue, kind, Records::Due { limit }).await })).await
    }

    /// Processes a page of the due jobs: each becomes waiting, expires or is removed.
    pub async fn sweep_due(&self, queue: Text) -> Result<Vec<Transition>> {
        let limit = self.store.rows_per_step();
        let mut swept =
            self.sweep(Select::Due { queue: queue.clone(), limit }, EngineEdit::Due.into(), HashMap::new()).await?;
        // When there is a backlog of due jobs, a more urgent job must not wait behind all the jobs that fell due before
        // it.
        let least_urgent = swept.iter().filter_map(|change| change.before.as_ref()?.urgency()).max();
        if let Some(than) = least_urgent.filter(|_| swept.len() >= limit) {
            let urgent = Select::DueAndMoreUrgent { queue, than, limit };
            swept.extend(self.sweep(urgent, EngineEdit::Due.into(), HashMap::new()).await?);
        }
        Ok(swept)
    }

    /// Recovers a page of the jobs whose leases have expired. The leases in `held` (tokens by seq) are skipped, because
    /// their holder is known to be alive.
    pub async fn sweep_stalled(&self, queue: Text, allowed: u32, held: HashMap<Seq, i64>) -> Result<Vec<Transition>> {
        self.sweep(
            Select::Stalled { queue, limit: self.store.rows_per_step() + held.len() },
            EngineEdit::Stall { allowed }.into(),
            held,
        )
        .await
    }

    async fn sweep(&self, select: Select, edit: Edit, spared: HashMap<Seq, i64>) -> Result<Vec<Transition>> {
        let committed = self.commit(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                let jobs = draft.load(select, Depth::Outline).await?;
                let mut swept = jobs.iter().filter(|job| spared.get(&job.seq) != Some(&job.token));
                swept.try_for_each(|job| draft.apply(job, &edit).map(drop))
            })
        });
        let committed = committed.await?;
        self.announce(&committed.transitions, Author::Other);
        Ok(committed.transitions)
    }
}
