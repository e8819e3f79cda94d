//! This node's Prometheus metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashbrown::HashMap;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry};
use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::job::{EventType, State, Text, Transition};

/// Queues past this many share one label, so that a queue per tenant cannot exhaust memory.
const MOST_QUEUES: usize = 1_000;
const OTHER_QUEUES: &str = "(other)";
const SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3_600.0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consumer {
    Watcher,
    Webhook,
    /// The buffer of events on their way to other nodes.
    Outgoing,
}

/// Jobs that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Totals {
    pub completed: u64,
    pub failed: u64,
}

pub struct Metrics {
    registry: Registry,
    dropped: IntCounterVec,
    deliveries: IntCounterVec,
    transitions: IntCounterVec,
    jobs: IntGaugeVec,
    wait: HistogramVec,
    run: HistogramVec,
    queues: RwLock<HashMap<Text, QueueMetrics>>,
}

struct QueueMetrics {
    transitions: [IntCounter; 8],
    wait: Histogram,
    run: Histogram,
    /// On every node, as far as this one has heard.
    completed: AtomicU64,
    failed: AtomicU64,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let seconds = |name, help| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &["queue"]))
        };
        let jobs = Opts::new("conveyor_jobs", "Jobs in the store.");
        let metrics = Self {
            dropped: counter(
                "conveyor_events_dropped_total",
                "Lifecycle events lost to a full buffer.",
                &["consumer"][..],
            ),
            deliveries: counter("conveyor_webhook_deliveries_total", "Webhook requests by their result.", &["result"]),
            transitions: counter("conveyor_transitions_total", "Transitions made by this node.", &["queue", "type"]),
            jobs: register(&registry, IntGaugeVec::new(jobs, &["queue", "state"])),
            wait: seconds("conveyor_job_wait_seconds", "Time from becoming runnable to being claimed."),
            run: seconds("conveyor_job_run_seconds", "Time from being claimed to the end of the attempt."),
            queues: RwLock::default(),
            registry,
        };
        for consumer in [Consumer::Watcher, Consumer::Webhook, Consumer::Outgoing] {
            metrics.dropped(consumer);
        }
        metrics
    }
}

fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("metric names are valid and distinct")
}

impl Metrics {
    pub fn dropped(&self, consumer: Consumer) -> IntCounter {
        self.dropped.with_label_values(&[["watcher", "webhook", "outgoing"][consumer as usize]])
    }

    pub(super) fn count_delivery(&self, result: &str) {
        self.deliveries.with_label_values(&[result]).inc();
    }

    /// Counts transitions of one queue, and returns how many of them ended a job.
    pub fn record(&self, queue: &Text, transitions: &[Transition], now: impl Fn() -> Ms) -> Totals {
        use EventType::*;
        let (metrics, mut ended) = (self.of(queue), Totals::default());
        let seconds = |from: Ms, until: Ms| (until - from).max(0) as f64 / 1e3;
        for transition @ Transition { job, .. } in transitions {
            let Some(event_type) = transition.event_type() else { continue };
            metrics.transitions[event_type as usize].inc();
            match job.started_at {
                Some(start) if event_type == Leased => metrics.wait.observe(seconds(job.position.ms(), start)),
                Some(start) if transition.was(|job| job.state == State::Active) => {
                    metrics.run.observe(seconds(start, job.finished_at.unwrap_or_else(&now)));
                }
                _ => {}
            }
            ended.completed += u64::from(event_type == Completed);
            ended.failed += u64::from(matches!(event_type, Archived | Canceled));
        }
        metrics.add(ended);
        ended
    }

    pub fn add_foreign_totals(&self, queue: &Text, ended: Totals) {
        self.of(queue).add(ended);
    }

    pub fn totals(&self, queue: &str) -> Totals {
        let read = |queue: &QueueMetrics| Totals {
            completed: queue.completed.load(Relaxed),
            failed: queue.failed.load(Relaxed),
        };
        self.queues.read().get(queue).map(read).unwrap_or_default()
    }

    pub fn set_jobs<'a>(&self, queues: impl Iterator<Item = (&'a str, &'a [u64])>) {
        self.jobs.reset();
        for (queue, counts) in queues.take(MOST_QUEUES) {
            for (state, count) in State::ALL.iter().zip(counts) {
                self.jobs.with_label_values(&[queue, state.as_str()]).set(*count as i64);
            }
        }
    }

    pub fn render(&self) -> String {
        prometheus::TextEncoder.encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    fn of(&self, queue: &Text) -> MappedRwLockReadGuard<'_, QueueMetrics> {
        let known = self.queues.read();
        let label = if known.len() < MOST_QUEUES { queue } else { OTHER_QUEUES };
        if let Ok(metrics) = RwLockReadGuard::try_map(known, |known| known.get(queue).or_else(|| known.get(label))) {
            return metrics;
        }
        let create = || QueueMetrics {
            transitions: EventType::ALL
                .map(|event_type| self.transitions.with_label_values(&[label, event_type.as_str()])),
            wait: self.wait.with_label_values(&[label]),
            run: self.run.with_label_values(&[label]),
            completed: 0.into(),
            failed: 0.into(),
        };
        self.queues.write().entry(label.into()).or_insert_with(create);
        self.of(queue)
    }
}

impl QueueMetrics {
    fn add(&self, ended: Totals) {
        for (total, more) in [(&self.completed, ended.completed), (&self.failed, ended.failed)] {
            if more > 0 {
                total.fetch_add(more, Relaxed);
            }
        }
    }
}
