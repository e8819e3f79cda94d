//! A summary of each queue's health, for the overview and for the metrics' gauges.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::WorkerReport;
use super::history::{MINUTE, outcomes_since};
use super::runnable::{count_runnable, find_overdue};
use crate::Result;
use crate::clock::Ms;
use crate::engine::control::is_pause_in_force;
use crate::engine::jobs::outlines_of;
use crate::engine::{Engine, QueueInfo, Scope};
use crate::events::Gauges;
use crate::events::activity::OutcomeCounts;
use crate::input::check_name;
use crate::job::{Job, State, Text};
use crate::store::{Page, Record, RecordKind, Records, Rows};

const RECENT: Ms = 15 * MINUTE;
/// How many jobs are sampled. A small sample is enough, because jobs that no worker takes collect at the front of the
/// waiting jobs, and recent retries are at the back of the delayed jobs.
const SAMPLE: usize = 100;
const QUEUES_AT_ONCE: usize = 3;

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    #[serde(flatten)]
    pub info: QueueInfo,
    /// Present, and `true`, only with `quick`: the queue is still being counted, and a count of 10,000 means at least that.
    #[serde(skip_serializing_if = "Option::is_none")]
    counting: Option<bool>,
    /// How many of the failed jobs were cancelled.
    cancelled: u64,
    oldest_waiting_ms: i64,
    paused_groups: usize,
    workers: usize,
    /// How many delayed or sleeping jobs, schedule ticks and expired leases are past their time. Only a running worker
    /// processes these.
    overdue: u64,
    /// Whether the queue has waiting or overdue jobs that no live worker would take.
    unserved: bool,
    /// The job names that no worker handles, among the 100 oldest waiting jobs. Empty unless the queue has workers for
    /// other names.
    unserved_names: BTreeSet<String>,
    /// Whether any of the 100 most recently delayed jobs is waiting to be retried after a failure.
    backing_off: bool,
    /// The queue's counts for the last 15 minutes.
    recent: OutcomeCounts,
}

async fn oldest_waiting(rows: &dyn Rows, queue: &Text) -> Result<Ms> {
    let oldest = rows.page(Page::first(queue.clone(), State::Waiting, 1)).await?.pop();
    Ok(oldest.map_or(0, |at| (rows.now() - at.position.ms()).max(0)))
}

/// Returns the number of cancelled jobs, and how long the oldest waiting job has waited.
async fn gauges(rows: &dyn Rows, queue: &Text, [failed, waiting]: [u64; 2]) -> Result<(u64, Ms)> {
    // `failed` may come from a cache that is some seconds old, so the fresh number is capped to stay consistent with
    // it.
    let cancelled = if failed > 0 { rows.count_cancelled(queue).await?.min(failed) } else { 0 };
    Ok((cancelled, if waiting > 0 { oldest_waiting(rows, queue).await? } else { 0 }))
}

impl QueueInfo {
    fn failed_and_waiting(&self) -> [u64; 2] {
        [State::Failed, State::Waiting].map(|state| self.counts.of(state))
    }
}

impl Engine {
    pub async fn oldest_waiting(&self, queue: Text) -> Result<Ms> {
        check_name("queue name", &queue)?;
        self.read(move |rows| Box::pin(async move { oldest_waiting(rows, &queue).await })).await
    }

    /// Refreshes the gauges that are read from the store. If the read fails, those gauges are cleared and no error is
    /// returned, because the other metrics matter most during an outage.
    pub async fn refresh_gauges(&self) {
        self.metrics.set_gauges(self.read_gauges().await.unwrap_or_default());
    }

    async fn read_gauges(&self) -> Result<Vec<Gauges>> {
        let workers: Vec<_> = self.nodes().await?.into_iter().flat_map(|node| node.workers).collect();
        let of_queue = async |queue: Text| {
            let (info, own) = (self.queue_info(queue.clone()).await?, workers.iter().filter(|it| it.queue == queue));
            let newest = own.max_by_key(|worker| worker.started_at).cloned();
            self.read(move |rows| {
                Box::pin(async move {
                    let (cancelled, oldest_waiting) = gauges(rows, &queue, info.failed_and_waiting()).await?;
                    let runnable = count_runnable(rows, &info, newest.as_ref()).await?;
                    Ok(Gauges { queue, counts: info.counts.0, cancelled, runnable, oldest_waiting })
                })
            })
            .await
        };
        let mut all = Vec::new();
        for queue in self.queue_names().await? {
            all.push(of_queue(queue).await?);
        }
        Ok(all)
    }

    /// Returns the overview of the queue `only`, or of every queue if that is `None`.
    pub async fn overviews(&self, only: Option<Text>, is_quick: bool) -> Result<Vec<Overview>> {
        let queues = if let Some(queue) = only { vec![queue] } else { self.queue_names().await? };
        let workers: Vec<_> = self.nodes().await?.into_iter().flat_map(|node| node.workers).collect();
        let _ = self.write_history().await;
        let of_queue = |queue: Text| {
            let own = workers.iter().filter(|worker| worker.queue == queue).cloned().collect();
            self.overview(queue, own, is_quick)
        };
        stream::iter(queues).map(of_queue).buffered(QUEUES_AT_ONCE).try_collect().await
    }

    async fn overview(&self, queue: Text, workers: Vec<WorkerReport>, is_quick: bool) -> Result<Overview> {
        let (counts, is_counting) = match is_quick {
            true => self.quick_counts(queue.clone()).await?,
            false => (self.recent_counts(queue.clone()).await?, false),
        };
        let info = self.queue_info_with(counts, queue.clone()).await?;
        self.read(move |rows| {
            Box::pin(async move {
                let (cancelled, oldest_waiting_ms) = gauges(rows, &queue, info.failed_and_waiting()).await?;
                let takers = Vec::from_iter(workers.iter().filter(|worker| worker.is_claiming));
                let (is_waiting, mut unserved_names) = (info.counts.of(State::Waiting) > 0, BTreeSet::new());
                if is_waiting && !takers.is_empty() && takers.iter().all(|worker| worker.names.is_some()) {
                    let is_taken =
                        |job: &Job| takers.iter().any(|it| it.names.iter().any(|all| all.contains(&job.name)));
                    let oldest = outlines_of(rows, Page::first(queue.clone(), State::Waiting, SAMPLE)).await?;
                    unserved_names.extend(oldest.iter().filter(|job| !is_taken(job)).map(|job| job.name.to_string()));
                }
                let latest = Page { newest_first: true, ..Page::first(queue.clone(), State::Delayed, SAMPLE) };
                let backing_off = info.counts.of(State::Delayed) > 0
                    && outlines_of(rows, latest).await?.iter().any(|job| job.is_backing_off());
                let since = rows.now() - RECENT + MINUTE;
                let overdue = find_overdue(rows, &info).await?.len() as u64;
                let pauses = rows.records(&queue, RecordKind::Pause, Records::All).await?;
                let is_in_force = |pause: &&Record| is_pause_in_force(pause, rows.now());
                let scopes = pauses.iter().filter(is_in_force).map(|pause| Scope::of_key(&pause.key));
                Ok(Overview {
                    paused_groups: scopes.filter(|scope| matches!(scope, Scope::Group(_))).count(),
                    counting: is_counting.then_some(true),
                    overdue,
                    unserved: ((is_waiting || overdue > 0) && takers.is_empty()) || !unserved_names.is_empty(),
                    recent: outcomes_since(rows, &queue, since).await?,
                    workers: workers.len(),
                    info,
                    cancelled,
                    oldest_waiting_ms,
                    unserved_names,
                    backing_off,
                })
            })
        })
        .await
    }
}
