//! Copies the queues of BullMQ 5 or 6 into a store, in the form in which `@conveyor/bullmq` stores its own jobs. The
//! source is only read, a page at a time.

mod flows;
mod options;
mod schedulers;
mod source;
mod stored_job;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

pub use self::source::Source;
use self::source::{LISTS, List};
use crate::engine::{Engine, Restorable, Restored, Scope};
use crate::job::Text;
use crate::{Error, Result};

const PAGE: usize = 250;
/// Conveyor's numeric ids start at least this far above BullMQ's, so that the jobs of a late producer can still follow.
const ID_GAP: u64 = 1_000_000;

/// What an import tells its caller as it goes.
pub trait Watcher: Send {
    fn on_progress(&mut self, queue: &str, jobs_read: u64);

    /// `what` names a job or a scheduler that stays behind.
    fn on_refusal(&mut self, queue: &str, what: &str, reason: &str);
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueReport {
    pub queue: String,
    /// How many jobs BullMQ has in each state, in Conveyor's terms.
    pub source: BTreeMap<&'static str, u64>,
    pub schedulers: u64,
    pub is_paused: bool,
    /// Flows count under the queue of their root. Without a store, this is what would be imported.
    pub imported: u64,
    pub imported_earlier: u64,
    pub refused: u64,
}

pub struct Import<'a> {
    pub source: &'a Source,
    pub queues: &'a [String],
    /// The zone of cron patterns that name none.
    pub time_zone: &'a str,
    /// Without a store, the import only reads and reports.
    pub engine: Option<&'a Engine>,
    pub max_payload_bytes: usize,
    pub watcher: &'a mut dyn Watcher,
}

impl Import<'_> {
    pub async fn run(&mut self) -> Result<Vec<QueueReport>> {
        self.refuse_if_in_use().await?;
        let (before, mut reports) = (self.source.fingerprint(self.queues).await?, Vec::new());
        // A flow can put jobs into any of the queues, so all pauses and limits come before the first job.
        for queue in self.queues {
            reports.push(QueueReport {
                queue: queue.clone(),
                is_paused: self.copy_settings(queue).await?,
                ..Default::default()
            });
        }
        self.copy_keys(&mut reports).await?;
        for report in &mut reports {
            let queue = report.queue.clone();
            report.schedulers = self.copy_schedulers(&queue, report).await?;
            for list in LISTS {
                self.copy_list(&queue, list, report).await?;
            }
        }
        // A worker that has connected meanwhile may have run jobs that are now in both places.
        self.refuse_if_in_use().await?;
        // The lists are read by index, so a removal in BullMQ makes the reading skip a job.
        if self.source.fingerprint(self.queues).await? != before {
            let fix = "Stop BullMQ's producers, and run this command again; it doubles nothing";
            return Err(Error::Conflict(format!(
                "BullMQ's jobs changed while they were read, so some may be missing. {fix}"
            )));
        }
        for report in &mut reports {
            self.report_half_imported(report).await?;
        }
        Ok(reports)
    }

    /// A killed import leaves jobs in transit, and the next finishes only those that BullMQ still has.
    async fn report_half_imported(&mut self, report: &mut QueueReport) -> Result<()> {
        let Some(engine) = self.engine else { return Ok(()) };
        for id in engine.ids_in_transit(self.source.native_name(&report.queue)).await? {
            let reason = "an earlier import was stopped partway through it, and it has changed in BullMQ since; remove it from the store, and import again";
            self.refuse(report, &format!("job {id:?}"), reason, 1);
        }
        Ok(())
    }

    async fn refuse_if_in_use(&self) -> Result<()> {
        match self.source.queues_with_workers(self.queues).await?.as_slice() {
            [] => Ok(()),
            busy => Err(Error::Conflict(format!(
                "BullMQ workers are connected to {busy:?}, and both they and Conveyor would run those jobs. Stop the workers first"
            ))),
        }
    }

    /// Returns whether the queue is paused. A later import leaves the settings alone, since they may have been changed.
    async fn copy_settings(&self, queue: &str) -> Result<bool> {
        let (meta, name) = (self.source.meta(queue).await?, self.source.native_name(queue));
        let Some(engine) = self.engine else { return Ok(meta.is_paused) };
        engine.take_numbers(name.clone(), 0, (meta.last_id / ID_GAP + 2) * ID_GAP).await?;
        let copy = async {
            let mut settings = serde_json::Map::new();
            settings.extend(meta.concurrency.map(|most| ("maxGlobalConcurrency".into(), most.into())));
            settings.extend(
                meta.limiter.map(|(max, ms)| ("limiter".into(), json!({ "max": max, "duration": format!("{ms}ms") }))),
            );
            if !settings.is_empty() {
                engine.configure(Some(name.clone()), settings.into()).await?;
            }
            if meta.is_paused {
                engine.pause(name.clone(), Scope::Name(Text::default()), None).await?;
            }
            Ok(())
        };
        engine.restore_once(name.clone(), "settings", copy).await.and(Ok(meta.is_paused))
    }

    /// Copies the deduplication keys that have a time to live. Any other key comes with the job that holds it.
    async fn copy_keys(&mut self, reports: &mut [QueueReport]) -> Result<()> {
        let mut cursor = Some(0);
        while let Some(from) = cursor {
            let (keys, next) = self.source.deduplication_keys(from).await?;
            for report in &mut *reports {
                let queue = report.queue.clone();
                let (mut windows, now) = (Vec::new(), self.engine.map_or(0, Engine::now));
                for key in keys.iter().filter(|key| key.queue == queue) {
                    if key.has_next_job {
                        let reason =
                            "it waits for a job that was still active; let a BullMQ worker finish that job first";
                        self.refuse(report, &format!("the next job of the deduplication id {:?}", key.id), reason, 1);
                    }
                    windows.extend(
                        key.time_to_live.map(|left| (key.id.as_str().into(), key.job_id.as_str().into(), now + left)),
                    );
                }
                if let Some(engine) = self.engine.filter(|_| !windows.is_empty()) {
                    engine.restore_key_windows(self.source.native_name(&queue), windows).await?;
                }
            }
            cursor = next;
        }
        Ok(())
    }

    async fn copy_list(&mut self, queue: &str, list: List, report: &mut QueueReport) -> Result<()> {
        for start in (0..).step_by(PAGE) {
            let page = self.source.page(queue, list, start, PAGE).await?;
            *report.source.entry(list.state().as_str()).or_default() += page.len() as u64;
            let is_last = page.len() < PAGE;
            let (mut ids, mut flows) = (Vec::new(), Vec::new());
            for job in self.source.jobs(page).await?.into_iter().flatten() {
                let id = format!("job {:?}", job.key.id);
                match self.flow_rooted_at(job).await? {
                    Ok(None) => {}
                    Ok(Some(flow)) => (ids.push(id), flows.push(flow)).1,
                    Err(reason) => self.refuse(report, &id, &reason, 1),
                }
            }
            self.store(ids, flows, report).await?;
            self.watcher.on_progress(queue, report.source.values().sum());
            if is_last {
                break;
            }
        }
        Ok(())
    }

    async fn store(&mut self, roots: Vec<String>, flows: Vec<Vec<Restorable>>, report: &mut QueueReport) -> Result<()> {
        let sizes =
            Vec::from_iter(flows.iter().map(|flow| flow.iter().filter(|it| !it.past.is_removed).count() as u64));
        let outcomes = match self.engine.filter(|_| !flows.is_empty()) {
            Some(engine) => engine.restore(flows).await?,
            None => Vec::from_iter(flows.iter().map(|flow| {
                let checked = flow.iter().try_for_each(|it| it.job.check(self.max_payload_bytes));
                checked.map_or_else(|error| Restored::Refused(error.to_string()), |()| Restored::Now)
            })),
        };
        for ((root, size), outcome) in roots.iter().zip(sizes).zip(outcomes) {
            match outcome {
                Restored::Now => report.imported += size,
                Restored::Earlier => report.imported_earlier += size,
                Restored::Refused(reason) if size > 1 => {
                    self.refuse(report, &format!("the flow of {root}"), &reason, size)
                }
                Restored::Refused(reason) => self.refuse(report, root, &reason, size),
            }
        }
        Ok(())
    }

    fn refuse(&mut self, report: &mut QueueReport, what: &str, reason: &str, count: u64) {
        report.refused += count;
        self.watcher.on_refusal(&report.queue, what, reason);
    }
}
