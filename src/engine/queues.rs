//! Queues as a whole: listing them, their counts, and whether they are paused.

use serde::Serialize;

use super::claim::{read_turn, turn_record};
use super::{Counts, Engine, Scope};
use crate::Result;
use crate::clock::Ms;
use crate::engine::CLAIMS;
use crate::events::{Signal, Totals};
use crate::input::check_name;
use crate::job::claim::{Limiters, Window};
use crate::job::{State, Text};
use crate::store::{Page, Record, RecordKind, Records};

const PARKING_PAGE: usize = 2_000;

#[derive(Clone, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueInfo {
    pub name: String,
    pub paused: bool,
    pub paused_names: Vec<String>,
    pub counts: Counts,
    /// How many of the queue's jobs have finished, in any process, since the process that answers this request started.
    pub totals: Totals,
}

impl Engine {
    pub async fn queue_names(&self) -> Result<Vec<Text>> {
        // Store-wide settings are kept under an empty queue name, which is not a real queue.
        Ok(self.read(|rows| rows.queues()).await?.into_iter().filter(|name| !name.is_empty()).collect())
    }

    /// The counts of a large queue may be some seconds old.
    pub async fn queue_info(&self, queue: Text) -> Result<QueueInfo> {
        self.queue_info_with(self.recent_counts(queue.clone()).await?, queue).await
    }

    pub(super) async fn queue_info_with(&self, counts: Counts, queue: Text) -> Result<QueueInfo> {
        let totals = self.metrics.totals(&queue);
        let names = self.pause_ends(queue.clone(), false).await?.into_iter().filter_map(|pause| match pause {
            (Scope::Name(name), until) if until > self.store.now() => Some(name.to_string()),
            _ => None,
        });
        let (whole, paused_names): (Vec<_>, _) = names.partition(String::is_empty);
        Ok(QueueInfo { name: queue.to_string(), paused: !whole.is_empty(), paused_names, counts, totals })
    }

    pub async fn queue_infos(&self) -> Result<Vec<QueueInfo>> {
        let mut infos = Vec::new();
        for queue in self.queue_names().await? {
            infos.push(self.queue_info(queue).await?);
        }
        Ok(infos)
    }

    /// Pauses or resumes a job name in the store, and parks or unparks its waiting jobs. An empty name stands for the
    /// whole queue.
    pub(super) async fn set_paused(&self, queue: Text, name: Text, paused: bool) -> Result<()> {
        self.store.set_paused(queue.clone(), name.clone(), paused).await?;
        if !name.is_empty() {
            self.repark(&queue, name).await?;
            // PostgreSQL's `repark` skips the rows that other transactions have locked, and its purge unparks those.
            if !paused {
                self.purge_once().await;
            }
        }
        self.tell(Signal::Wake(queue));
        Ok(())
    }

    /// Parks or unparks the waiting jobs of this name, a page at a time. Jobs that arrive later need no visit, because
    /// the store puts them in the right lane as it writes them.
    async fn repark(&self, queue: &Text, name: Text) -> Result<()> {
        let Some(last) = self.last_of(queue, State::Waiting).await? else { return Ok(()) };
        let mut page = Page::first(queue.clone(), State::Waiting, PARKING_PAGE);
        loop {
            let next = page.clone();
            let found = self.read(move |rows| rows.page(next)).await?;
            self.store.repark(queue.clone(), name.clone(), found.iter().map(|at| at.seq).collect()).await?;
            page.after = found.last().copied().filter(|end| *end < last);
            if page.after.is_none() {
                return Ok(());
            }
            self.tell(Signal::Wake(queue.clone()));
            self.move_to_runtime_thread().await;
        }
    }

    /// How many starts count against the queue's rate limit now, and when the oldest of them stops counting. If
    /// both a worker's limit and a stored one apply, this is of the one with more starts.
    pub async fn limited_starts(&self, queue: Text) -> Result<(u64, Option<Ms>)> {
        check_name("queue name", &queue)?;
        let own = Records::Keys(Limiters::window_names("").into());
        let stored =
            self.read(move |rows| Box::pin(async move { rows.records(&queue, RecordKind::Window, own).await }));
        let use_of = |record: Record| {
            let window: Window = record.value_as()?;
            let starts = Vec::from_iter(window.remembered(self.store.now()));
            Some((starts.iter().map(|(_, count)| u64::from(*count)).sum(), starts.first().map(|(until, _)| *until)))
        };
        Ok(stored.await?.into_iter().filter_map(use_of).max().unwrap_or_default())
    }

    /// Keeps a queue that has a worker in the list of queues, even while it is empty.
    pub async fn register_queue(&self, queue: Text) -> Result<()> {
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock(CLAIMS, &queue).await?;
                if read_turn(draft.rows, &queue).await?.is_none() {
                    draft.plan.records.push(turn_record(&queue, ""));
                }
                Ok(())
            })
        })
        .await
    }
}
