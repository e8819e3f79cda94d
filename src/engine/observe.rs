//! The store reads that keep observers up to date. The row is the source of truth, and a signal only says when to read
//! it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::transaction::selects_by_id;
use crate::Result;
use crate::events::{ObserverId, Reading, Sink, Start, Update};
use crate::job::{EngineEdit, Job, Target};
use crate::store::{Depth, Select};

const READ_PAGE: usize = 500;

/// How long a node that has workers waits before it marks a row as watched. Marking costs a write, and raises the row's
/// version, so the worker's next write is refused and has to be repeated. A short job may well finish on this node
/// during the wait, and then needs no mark.
const MARK_DELAY: Duration = Duration::from_millis(10);

/// Ends an observer when it is dropped.
pub struct Observing(Arc<Engine>, ObserverId);

impl Drop for Observing {
    fn drop(&mut self) {
        self.0.unobserve(&self.1);
    }
}

impl Engine {
    pub fn observing(&self, id: ObserverId) -> Observing {
        Observing(self.shared(), id)
    }

    pub fn observe(&self, target: Target, sink: Sink) -> ObserverId {
        self.add_observer(target, sink, Start::Read)
    }

    /// Observes a job, but reports only its outcome or that it was not found.
    pub fn observe_outcome(
        &self,
        target: Target,
        mut tell: impl FnMut(Update, Option<&Arc<Job>>) + Send + 'static,
    ) -> ObserverId {
        let sink = move |update, job: Option<&Arc<Job>>| {
            if !matches!(update, Update::Active | Update::Progress | Update::Waiting) {
                tell(update, job);
            }
        };
        // A job that a local worker holds will usually finish on this node, where the observer is told directly. So the
        // first read is skipped, and the write that marks the row as watched serves in its place.
        let is_held = self.is_shared()
            && target.seq.is_some_and(|seq| self.listeners.any(&target.queue, |worker| worker.holds(seq)));
        self.add_observer(target, Box::new(sink), if is_held { Start::Mark } else { Start::ReadIfEnded })
    }

    pub(super) fn add_observer(&self, target: Target, sink: Sink, start: Start) -> ObserverId {
        let id = self.observers.add(target, sink, start);
        self.catch_up_observers();
        id
    }

    pub fn unobserve(&self, id: &ObserverId) {
        self.observers.remove(id);
    }

    pub(super) fn catch_up_observers(&self) {
        self.ask_for_marks();
        if !self.observers.start_reading() {
            return;
        }
        let engine = self.shared();
        self.run_in_place(async move {
            engine
                .connect_patiently(|error| engine.warn(format!("{error}; an observer is waiting for the store")))
                .await;
            while let Some(reading) = engine.observers.next_to_read(READ_PAGE) {
                // If the read fails, the next poll finds that these observers are behind, and reads again.
                if let Ok(jobs) = engine
                    .read_targets(
                        &reading.targets,
                        if reading.is_outline_enough { Depth::Outline } else { Depth::Whole },
                    )
                    .await
                {
                    engine.show(&reading, &jobs).await;
                }
            }
            engine.ask_for_marks();
        });
    }

    /// Compares each observer's version of its job with the stored version, to find changes whose signals were lost.
    pub(super) async fn poll_observed(&self) {
        let versions = Vec::from_iter(self.observers.versions());
        for page in versions.chunks(READ_PAGE * 4) {
            let pinned = page.iter().filter(|(_, seen)| seen.is_some()).map(|(target, _)| target.clone()).collect();
            let jobs = self.read_targets(&pinned, Depth::Outline).await.unwrap_or_default();
            let settled = jobs.iter().filter(|job| job.details().watched);
            let current: HashMap<_, _> = settled.map(|job| (Some(job.seq), job.version)).collect();
            for (target, seen) in page {
                if seen.is_none() || current.get(&target.seq) != seen.as_ref() {
                    self.observers.schedule_read(&target.id);
                }
            }
        }
        self.catch_up_observers();
    }

    fn ask_for_marks(&self) {
        if self.is_shared() && self.observers.has_unmarked() {
            self.observers.marks_wanted.notify_one();
        }
    }

    /// Marks observed rows as watched, so that other nodes send a signal when they change those rows.
    pub(super) async fn keep_marking(&self) {
        loop {
            self.observers.marks_wanted.notified().await;
            if !self.listeners.is_empty() {
                tokio::time::sleep(MARK_DELAY).await;
            }
            while let Some(reading) = self.observers.take_unmarked(READ_PAGE) {
                if let Ok(jobs) = self.mark(&reading.targets).await {
                    self.show(&reading, &jobs).await;
                }
            }
        }
    }

    async fn mark(&self, targets: &BTreeSet<Target>) -> Result<Vec<Arc<Job>>> {
        let seqs = Vec::from_iter(targets.iter().filter_map(|target| target.seq).collect::<BTreeSet<_>>());
        self.change(move |draft| {
            Box::pin(async move {
                let jobs = draft.load(Select::Seqs(seqs), Depth::Whole).await?;
                Ok(jobs.into_iter().map(|job| draft.apply(&job, &EngineEdit::Watch.into()).unwrap_or(job)).collect())
            })
        })
        .await
    }

    pub(super) async fn read_targets(&self, targets: &BTreeSet<Target>, depth: Depth) -> Result<Vec<Arc<Job>>> {
        if targets.is_empty() {
            return Ok(Vec::new());
        }
        let mut selects = vec![Select::Seqs(targets.iter().filter_map(|target| target.seq).collect())];
        selects.extend(selects_by_id(targets.iter().filter(|it| it.seq.is_none()).map(|it| (&it.queue, &it.id)), true));
        self.select(selects, depth).await
    }

    async fn show(&self, reading: &Reading, jobs: &[Arc<Job>]) {
        self.in_flight.wait_for(jobs).await;
        // The jobs that were read by id come last and overwrite earlier map entries. So a target with no seq gets the
        // newest job that has its id.
        let found: HashMap<_, _> = jobs.iter().cloned().flat_map(Target::each_for).collect();
        for target in &reading.targets {
            self.observers.show_read(reading, target, found.get(target));
        }
    }
}
