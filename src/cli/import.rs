//! `conveyor import bullmq`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::args::{ImportBullmq, Shared};
use super::output::{Output, printable};
use super::{Stop, load, note};
use crate::config::{StoreUrl, Variables};
use crate::engine::{Engine, Host};
use crate::import::{Import, QueueReport, Source, Watcher};
use crate::job::State;

const PROGRESS_EVERY: Duration = Duration::from_secs(2);
/// An imported job is never active.
const STATES: [State; 5] = [State::Waiting, State::Delayed, State::WaitingChildren, State::Completed, State::Failed];

struct Notes {
    last_progress: Instant,
}

impl Watcher for Notes {
    fn on_progress(&mut self, queue: &str, jobs_read: u64) {
        if self.last_progress.elapsed() >= PROGRESS_EVERY {
            self.last_progress = Instant::now();
            note(&format!("{queue}: {jobs_read} jobs so far"));
        }
    }

    fn on_refusal(&mut self, queue: &str, what: &str, reason: &str) {
        note(&printable(&format!("{queue}: cannot import {what}: {reason}")));
    }
}

/// Returns the exit status.
pub(super) async fn bullmq(args: ImportBullmq, shared: &Shared, env: &Variables, host: Host) -> Result<i32, Stop> {
    let config = load(shared, env, |_| {})?;
    if shared.prefix.is_some() {
        let fix = "The store's own prefix must be the same for your program, so set that as CONVEYOR_STORE__PREFIX";
        return Err(Stop::Failed(format!("For BullMQ's prefix, give --bull-prefix in place of --prefix. {fix}")));
    }
    if config.store.url.is_none() || matches!(config.store.parse_url()?, StoreUrl::Memory) {
        return Err(Stop::Failed(
            "Give the store to fill as --store, such as redis://localhost or sqlite:jobs.db".into(),
        ));
    }
    let source = Source::connect(args.from, args.bull_prefix, &args.queue).await?;
    let queues = chosen_queues(&source, args.queue).await?;
    let options = config.store.for_engine(config.events);
    let engine = Engine::new(config.store.into_store(host.clock.clone())?, options, host)?;
    let target = args.yes.then_some(&*engine);
    // JavaScript passes the local zone, so that the command and `@conveyor/bullmq` agree on its name.
    let time_zone = args.tz.or(env.get("TZ").cloned()).unwrap_or_else(|| "UTC".into());
    let importing = async {
        if args.yes {
            engine.connect().await?;
        }
        let watcher = &mut Notes { last_progress: Instant::now() };
        let reports = Import {
            source: &source,
            queues: &queues,
            time_zone: &time_zone,
            engine: target,
            max_payload_bytes: engine.max_payload_bytes(),
            watcher,
        }
        .run()
        .await?;
        print(&Output::new(shared.json), &source, &reports, target).await?;
        Ok(reports.iter().any(|report| report.refused > 0).into())
    };
    let status = importing.await;
    engine.close().await;
    status
}

async fn chosen_queues(source: &Source, mut named: Vec<String>) -> Result<Vec<String>, Stop> {
    let (found, prefix) = (source.queues().await?, &source.prefix);
    named.sort_unstable();
    named.dedup();
    match named.iter().find(|queue| !found.contains(queue)) {
        Some(unknown) => Err(Stop::Failed(format!("BullMQ has no queue {unknown:?} under the prefix {prefix:?}"))),
        None if found.is_empty() => Err(Stop::Failed(format!(
            "BullMQ has no queue under the prefix {prefix:?}; check --from and --bull-prefix"
        ))),
        None => Ok(if named.is_empty() { found } else { named }),
    }
}

async fn print(out: &Output, source: &Source, reports: &[QueueReport], engine: Option<&Engine>) -> Result<(), Stop> {
    let (mut rows, mut all) = (Vec::new(), Vec::new());
    for report in reports {
        let mut stored = BTreeMap::new();
        let mut cells = vec![printable(&report.queue)];
        for state in STATES {
            let in_source = report.source.get(state.as_str()).copied().unwrap_or(0);
            cells.push(match engine {
                Some(engine) => {
                    let count = engine.count(source.native_name(&report.queue), state).await?;
                    stored.insert(state.as_str(), count);
                    format!("{in_source} / {count}")
                }
                None => in_source.to_string(),
            });
        }
        cells.extend([report.schedulers.to_string(), if report.is_paused { "yes" } else { "no" }.into()]);
        rows.push(cells);
        let mut fields = json!(report);
        fields["store"] = json!(engine.map(|_| stored));
        all.push(fields);
    }
    if out.is_json {
        return out.json(&json!({ "isDone": engine.is_some(), "queues": all }).to_string());
    }
    let total = |count: fn(&QueueReport) -> u64| reports.iter().map(count).sum::<u64>();
    let (imported, earlier, refused) =
        (total(|it| it.imported), total(|it| it.imported_earlier), total(|it| it.refused));
    out.line(if engine.is_some() { "Jobs in BullMQ / in Conveyor:" } else { "Jobs in BullMQ:" })?;
    out.table(
        &["QUEUE", "WAITING", "DELAYED", "WAITING-CHILDREN", "COMPLETED", "FAILED", "SCHEDULERS", "PAUSED"],
        rows,
    )?;
    out.line(&match engine {
        Some(_) => format!("Imported: {imported}. Imported earlier: {earlier}. Left behind: {refused}."),
        None => format!(
            "To import: {imported}. Would be left behind: {refused}. Nothing has been changed; to import, add --yes."
        ),
    })
}
