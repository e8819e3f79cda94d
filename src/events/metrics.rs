//! This node's Prometheus metrics.

use hashbrown::HashMap;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::local::{LocalHistogram, LocalIntCounter};
use prometheus::proto::LabelPair;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry};
use serde::{Deserialize, Serialize};

use super::activity::OutcomeCounts;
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

/// Numbers of finished jobs. `failed` includes cancelled jobs.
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
    ended: IntCounterVec,
    jobs: IntGaugeVec,
    cancelled: IntGaugeVec,
    runnable: IntGaugeVec,
    oldest_waiting: GaugeVec,
    wait: HistogramVec,
    run: HistogramVec,
    queues: Mutex<HashMap<Text, QueueMetrics>>,
}

/// One queue's metrics. Local counters under a single lock cost less per job than Prometheus's atomic counters. They
/// are flushed to the registry when the metrics are rendered.
struct QueueMetrics {
    transitions: [LocalIntCounter; 8],
    ended: [LocalIntCounter; 3],
    wait: LocalHistogram,
    run: LocalHistogram,
    /// The jobs that have finished on any node, as far as signals have told this node.
    totals: Totals,
}

/// The figures for one queue that are read from the store.
pub struct Gauges {
    pub queue: Text,
    /// The number of jobs in each state, in the order of [`State::ALL`].
    pub counts: Vec<u64>,
    pub cancelled: u64,
    pub runnable: u64,
    pub oldest_waiting: Ms,
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let seconds = |name, help| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &["queue"]))
        };
        let jobs = Opts::new("conveyor_jobs", "Jobs in the store.");
        let cancelled =
            Opts::new("conveyor_jobs_cancelled", "How many of the failed jobs in the store were cancelled.");
        let runnable = Opts::new("conveyor_jobs_runnable", "Jobs that a new worker could start now.");
        let oldest = Opts::new("conveyor_oldest_waiting_seconds", "How long the oldest waiting job has waited.");
        let metrics = Self {
            dropped: counter(
                "conveyor_events_dropped_total",
                "Lifecycle events lost to a full buffer.",
                &["consumer"][..],
            ),
            deliveries: counter("conveyor_webhook_deliveries_total", "Webhook requests by their result.", &["result"]),
            transitions: counter("conveyor_transitions_total", "Transitions made by this node.", &["queue", "type"]),
            jobs: register(&registry, IntGaugeVec::new(jobs, &["queue", "state"])),
            ended: counter("conveyor_jobs_ended_total", "Jobs that this node has ended.", &["queue", "outcome"]),
            cancelled: register(&registry, IntGaugeVec::new(cancelled, &["queue"])),
            runnable: register(&registry, IntGaugeVec::new(runnable, &["queue"])),
            oldest_waiting: register(&registry, GaugeVec::new(oldest, &["queue"])),
            wait: seconds("conveyor_job_wait_seconds", "Time from becoming runnable to being claimed."),
            run: seconds("conveyor_job_run_seconds", "Time from being claimed to the end of the attempt."),
            queues: Mutex::default(),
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
    pub fn record(&self, queue: &Text, transitions: &[Transition], now: Ms) -> Totals {
        self.with(queue, |metrics| {
            let mut counts = OutcomeCounts::default();
            for transition in transitions {
                let Some(event_type) = transition.event_type() else { continue };
                counts.count(transition);
                metrics.transitions[event_type as usize].inc();
                transition.wait_time().inspect(|time| metrics.wait.observe(seconds(*time)));
                transition.run_time(now).inspect(|time| metrics.run.observe(seconds(*time)));
            }
            let OutcomeCounts { completed, failed, cancelled, .. } = counts;
            metrics.ended.iter().zip([completed, failed, cancelled]).for_each(|(ended, more)| ended.inc_by(more));
            let ended = Totals { completed, failed: failed + cancelled };
            metrics.totals += ended;
            ended
        })
    }

    pub fn add_foreign_totals(&self, queue: &Text, ended: Totals) {
        self.with(queue, |metrics| metrics.totals += ended);
    }

    pub fn totals(&self, queue: &str) -> Totals {
        self.queues.lock().get(queue).map(|metrics| metrics.totals).unwrap_or_default()
    }

    pub fn set_gauges(&self, queues: Vec<Gauges>) {
        let _in_one_go = self.queues.lock();
        self.jobs.reset();
        self.cancelled.reset();
        self.runnable.reset();
        self.oldest_waiting.reset();
        for Gauges { queue, counts, cancelled, runnable, oldest_waiting } in queues.iter().take(MOST_QUEUES) {
            let queue = queue.as_str();
            for (state, count) in State::ALL.iter().zip(counts) {
                self.jobs.with_label_values(&[queue, state.as_str()]).set(*count as i64);
            }
            self.cancelled.with_label_values(&[queue]).set(*cancelled as i64);
            self.runnable.with_label_values(&[queue]).set(*runnable as i64);
            self.oldest_waiting.with_label_values(&[queue]).set(seconds(*oldest_waiting));
        }
    }

    /// With `only`, the figures of other queues are left out.
    pub fn render(&self, only: Option<&[Text]>) -> String {
        let queues = self.queues.lock();
        for metrics in queues.values() {
            metrics.transitions.iter().chain(&metrics.ended).for_each(LocalIntCounter::flush);
            metrics.wait.flush();
            metrics.run.flush();
        }
        let mut families = self.registry.gather();
        drop(queues);
        if let Some(only) = only {
            let is_other = |label: &LabelPair| label.name() == "queue" && !only.iter().any(|it| it == label.value());
            families.iter_mut().for_each(|it| it.mut_metric().retain(|it| !it.get_label().iter().any(is_other)));
            families.retain(|family| !family.get_metric().is_empty());
        }
        prometheus::TextEncoder.encode_to_string(&families).unwrap_or_default()
    }

    fn with<T>(&self, queue: &Text, change: impl FnOnce(&mut QueueMetrics) -> T) -> T {
        let mut known = self.queues.lock();
        let label = if known.len() < MOST_QUEUES || known.contains_key(queue) { queue } else { OTHER_QUEUES };
        let create = || QueueMetrics {
            transitions: EventType::ALL.map(|it| self.transitions.with_label_values(&[label, it.as_str()]).local()),
            ended: ["completed", "failed", "cancelled"].map(|it| self.ended.with_label_values(&[label, it]).local()),
            wait: self.wait.with_label_values(&[label]).local(),
            run: self.run.with_label_values(&[label]).local(),
            totals: Totals::default(),
        };
        match known.get_mut(label) {
            Some(metrics) => change(metrics),
            None => change(known.entry(label.into()).or_insert_with(create)),
        }
    }
}

fn seconds(time: Ms) -> f64 {
    time as f64 / 1e3
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.completed += more.completed;
        self.failed += more.failed;
    }
}
