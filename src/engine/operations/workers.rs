//! The list of live workers. Each node keeps one record that lists all of its workers, and readers leave out the
//! workers whose entries have expired.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::Result;
use crate::clock::Ms;
use crate::engine::Engine;
use crate::input::Instant;
use crate::job::claim::OwnLimits;
use crate::job::{Json, Text};
use crate::store::{Record, RecordKind, Records};

/// How often the node checks whether its workers' reports have changed. A worker's active count changes with every job,
/// so changes are written at this interval rather than as they happen.
const CHECK_REPORTS_EVERY: Ms = 2_000;
const LEAST_INTERVAL: Ms = 20;

/// A worker's description of itself. The field names are stored, so they must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerReport {
    pub id: Text,
    pub queue: Text,
    pub names: Option<Arc<[Text]>>,
    pub concurrency: usize,
    pub active: usize,
    /// Whether the worker takes new jobs, which means that it is neither paused nor closing.
    pub is_claiming: bool,
    pub started_at: Ms,
    pub lock_duration: Ms,
    #[serde(default)]
    pub limits: OwnLimits,
}

/// The record that lists a node's workers. The field names are stored, so they must not change.
#[derive(Serialize, Deserialize)]
pub struct Node {
    host: String,
    pid: u32,
    version: String,
    seen_at: Ms,
    pub workers: Vec<WorkerReport>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerInfo {
    id: String,
    pub queue_name: String,
    /// The job names that the worker handles, or null if it handles every name.
    names: Option<Vec<String>>,
    host: String,
    pid: u32,
    version: String,
    concurrency: usize,
    active: usize,
    /// The worker takes no new jobs, because it has been paused or is closing.
    paused: bool,
    #[schema(value_type = String, format = DateTime)]
    started_at: Instant,
    #[schema(value_type = String, format = DateTime)]
    seen_at: Instant,
}

#[derive(Default)]
pub struct Roster {
    pub changed: Notify,
    /// The reports that were last written (`None` if it is unknown what the store has), and the uptime at which the
    /// record must be written again.
    written: tokio::sync::Mutex<(Option<Vec<WorkerReport>>, Ms)>,
}

fn interval(workers: &[WorkerReport]) -> Option<Ms> {
    workers.iter().map(|worker| (worker.lock_duration / 3).max(LEAST_INTERVAL)).min()
}

impl Engine {
    fn own_node(&self) -> Node {
        let mut workers: Vec<_> = self.listeners.all().iter().filter_map(|worker| worker.describe()).collect();
        workers.extend(self.by_hand.consumers.describe(self.store.now()));
        workers.sort_by(|a, b| a.id.cmp(&b.id));
        let (host, version) = (gethostname::gethostname().to_string_lossy().into(), env!("CARGO_PKG_VERSION").into());
        Node { host, pid: std::process::id(), version, seen_at: self.store.now(), workers }
    }

    fn own_key(&self) -> Text {
        arcstr::format!("{:016x}", self.outbox.node)
    }

    pub fn note_worker_started(&self) {
        self.roster.changed.notify_one();
    }

    pub(in crate::engine) async fn keep_publishing_workers(&self) {
        loop {
            let Some(interval) = interval(&self.own_node().workers) else {
                self.roster.changed.notified().await;
                continue;
            };
            self.publish_workers().await;
            let until_stale = self.roster.written.lock().await.1 - self.host.clock.uptime();
            tokio::select! {
                biased;
                () = self.roster.changed.notified() => {}
                () = self.host.clock.sleep(if until_stale > 0 { until_stale } else { interval }.min(CHECK_REPORTS_EVERY)) => {}
            }
        }
    }

    /// Writes this node's record if it is out of date. A failure is ignored: either the next call writes the record, or
    /// the old record expires.
    pub async fn publish_workers(&self) {
        if !self.is_shared() {
            return;
        }
        let mut written = self.roster.written.lock().await;
        let (node, now) = (self.own_node(), self.host.clock.uptime());
        if written.0.as_ref() == Some(&node.workers) && now < written.1 {
            return;
        }
        *written = (None, now);
        let due_at = node.workers.iter().map(|worker| node.seen_at + worker.lock_duration).max();
        let (kind, key, value) = (RecordKind::Workers, self.own_key(), due_at.map(|_| Json::of(&node)));
        let record = Record { queue: Text::default(), kind, key, value, due_at };
        let writing = self.change(move |draft| {
            draft.plan.records.push(record);
            Box::pin(async { Ok(()) })
        });
        if writing.await.is_ok() {
            *written = (Some(node.workers.clone()), interval(&node.workers).map_or(Ms::MAX, |wait| now + wait));
        }
    }

    /// Returns every node's record, including this node's, with only the workers that are still alive.
    pub(super) async fn nodes(&self) -> Result<Vec<Node>> {
        let all = self
            .read(|rows| Box::pin(async { rows.records(&Text::default(), RecordKind::Workers, Records::All).await }));
        let (records, own, now) = (all.await?, self.own_key(), self.store.now());
        let others = records.into_iter().filter(|record| record.key != own).filter_map(|record| {
            let mut node: Node = record.value_as()?;
            node.workers.retain(|worker| node.seen_at.saturating_add(worker.lock_duration) > now);
            Some(node)
        });
        Ok(others.chain([self.own_node()]).collect())
    }

    /// Lists the live workers, ordered by queue and then by start time.
    pub async fn list_workers(&self) -> Result<Vec<WorkerInfo>> {
        let mut infos = Vec::new();
        for node in self.nodes().await? {
            infos.extend(node.workers.iter().map(|worker| WorkerInfo {
                id: worker.id.to_string(),
                queue_name: worker.queue.to_string(),
                names: worker.names.as_ref().map(|names| names.iter().map(ToString::to_string).collect()),
                host: node.host.clone(),
                pid: node.pid,
                version: node.version.clone(),
                concurrency: worker.concurrency,
                active: worker.active,
                paused: !worker.is_claiming,
                started_at: Instant(worker.started_at),
                seen_at: Instant(node.seen_at),
            }));
        }
        // Behind a load balancer, one consumer by hand claims through several nodes.
        infos.sort_by(|a, b| (&a.queue_name, &a.id).cmp(&(&b.queue_name, &b.id)));
        infos.dedup_by(|twin, kept| {
            let is_twin = (&twin.queue_name, &twin.id) == (&kept.queue_name, &kept.id);
            kept.active += if is_twin { twin.active } else { 0 };
            is_twin
        });
        infos.sort_by(|a, b| (&a.queue_name, a.started_at.0, &a.id).cmp(&(&b.queue_name, b.started_at.0, &b.id)));
        Ok(infos)
    }
}
