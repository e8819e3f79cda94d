//! Each queue's history: its counts over time. A node counts in memory, and adds its counts to the stored counts every
//! few seconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::engine::erase::forget_failures_since_erased;
use crate::engine::scan::RecordSet;
use crate::engine::{Chore, Draft, Engine, HISTORY};
use crate::events::activity::{Activity, Attempts, Durations, Failures, Merge, OutcomeCounts};
use crate::input::{Instant, Period, When, check_name};
use crate::job::{Change, Json, Text, Transition};
use crate::store::{Record, RecordKind, Records, Rows};
use crate::{Error, Result};

pub const MINUTE: Ms = 60_000;
const HOUR: Ms = 60 * MINUTE;
const DAY: Ms = 24 * HOUR;
const WRITE_EVERY: Ms = 5_000;

/// A time series: its kind of record, how much time one record covers, and how long a record is kept.
#[derive(Clone, Copy)]
struct Series(RecordKind, Ms, Ms);

const MINUTES: Series = Series(RecordKind::Minute, MINUTE, 2 * DAY);
const HOURS: Series = Series(RecordKind::Hour, HOUR, 30 * DAY);
const FAILURES: Series = Series(RecordKind::Failures, MINUTE, 2 * DAY);

/// Counts that are not stored yet, by queue and by the start of their minute.
type Counted = HashMap<Text, BTreeMap<Ms, (Activity, Failures)>>;

#[derive(Default)]
pub struct History {
    counted: Mutex<Counted>,
    /// The batch that is being written, with its random id. The batch is kept until the store confirms the write, so
    /// that a failed write can be retried.
    writing: tokio::sync::Mutex<Option<(u32, Arc<Counted>)>>,
}

/// The value of a history record. The field names are stored, so they must not change.
#[derive(Default, Serialize, Deserialize)]
pub struct Stored<T> {
    pub sum: T,
}

#[derive(Clone, Copy)]
pub struct HistoryRange {
    pub since: When,
    pub until: Option<When>,
    pub step: Option<Period>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryStep {
    #[schema(value_type = String, format = DateTime)]
    at: Instant,
    #[serde(flatten)]
    counts: OutcomeCounts,
    wait_ms: Percentiles,
    run_ms: Percentiles,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Percentiles {
    p50: Option<i64>,
    p95: Option<i64>,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureInfo {
    /// The first line of the error message, cut to 200 bytes. Null for the entry that combines all other errors: those
    /// beyond the 100 most frequent, and those beyond the 20 most frequent of their minute.
    error: Option<String>,
    count: u64,
    retried: u64,
    #[schema(value_type = String, format = DateTime)]
    last_at: Instant,
    job_id: String,
    job_name: String,
}

impl History {
    pub fn count(&self, queue: &Text, transitions: &[Transition], now: Ms) {
        let counts = |it: &&Transition| it.before.is_none() || matches!(it.change, Change::Lifecycle(_));
        let mut transitions = transitions.iter().filter(counts).peekable();
        if transitions.peek().is_some() {
            let mut counted = self.counted.lock();
            let (activity, failures) = counted.entry_ref(queue).or_default().entry(now - now % MINUTE).or_default();
            for transition in transitions {
                activity.count(transition, now);
                failures.count(transition, now);
            }
        }
    }
}

pub fn failure_records() -> RecordSet {
    RecordSet { lock: HISTORY, queue: Text::new(), kind: RecordKind::Failures, prefix: "" }
}

/// Returns the key of a queue's record for a time. A tab is a safe separator because no queue name contains one, and
/// the minute is padded with zeros so that keys sort by time.
fn key(queue: &str, at: Ms) -> Text {
    arcstr::format!("{queue}\t{:010}", at / MINUTE)
}

impl Series {
    /// Returns each record from `since` up to `until`, with its start time. Unreadable records are left out.
    async fn read<T: DeserializeOwned>(
        self,
        rows: &dyn Rows,
        queue: &str,
        since: Ms,
        until: Ms,
    ) -> Result<Vec<(Ms, T)>> {
        let between =
            Records::Between { from: key(queue, since), to: key(queue, until + MINUTE - 1), limit: usize::MAX };
        let decode = |record: Record| {
            let minute: Ms = record.key.rsplit('\t').next()?.parse().ok()?;
            Some((minute * MINUTE, record.value_as::<Stored<T>>()?.sum))
        };
        Ok(rows.records(&Text::default(), self.0, between).await?.into_iter().filter_map(decode).collect())
    }

    async fn add<T>(self, draft: &mut Draft<'_>, parts: Vec<(&Text, Ms, &T)>) -> Result<()>
    where
        T: Merge + Default + Serialize + DeserializeOwned,
    {
        let Self(kind, length, kept_for) = self;
        let mut sums: BTreeMap<Text, (Ms, T)> = BTreeMap::new();
        for (queue, minute, part) in parts {
            let start = minute - minute % length;
            sums.entry(key(queue, start)).or_insert_with(|| (start, T::default())).1.merge(part);
        }
        let found = draft.rows.records(&Text::default(), kind, Records::Keys(sums.keys().cloned().collect())).await?;
        let found: HashMap<_, _> = found.into_iter().filter_map(|record| Some((record.key, record.value?))).collect();
        for (key, (start, sum)) in sums {
            let mut stored: Stored<T> =
                found.get(&key).and_then(|value| serde_json::from_str(value.as_str()).ok()).unwrap_or_default();
            stored.sum.merge(&sum);
            let (value, due_at) = (Some(Json::of(&stored)), Some(start + length + kept_for));
            draft.plan.records.push(Record { queue: Text::default(), kind, key, value, due_at });
        }
        Ok(())
    }
}

/// Returns whether this batch is yet to be stored, and records it as the node's last batch. This keeps a batch from
/// being counted twice when the reply to its commit was lost. The record's key starts with an empty queue name, which
/// no queue has, so it cannot clash with the key of a series.
async fn is_new_batch(draft: &mut Draft<'_>, batch: u32) -> Result<bool> {
    let (queue, kind, value) = (Text::default(), RecordKind::Minute, Some(Json::of(&batch)));
    let key = arcstr::format!("\t{:x}", draft.engine.outbox.node);
    let last = draft.rows.records(&queue, kind, Records::Keys(vec![key.clone()])).await?.pop();
    let is_new = last.is_none_or(|last| last.value != value);
    draft.plan.records.push(Record { queue, kind, key, value, due_at: Some(draft.at().now + DAY) });
    Ok(is_new)
}

impl Engine {
    pub(in crate::engine) async fn keep_writing_history(&self) {
        loop {
            self.host.clock.sleep_at_least(WRITE_EVERY).await;
            // Counts that could not be written are kept for the next attempt.
            self.note_chore(Chore::History, self.write_history().await);
        }
    }

    pub(in crate::engine) async fn write_history(&self) -> Result<()> {
        let mut writing = self.history.writing.lock().await;
        if let Some(unconfirmed) = writing.clone() {
            self.write_batch(unconfirmed).await?;
            *writing = None;
        }
        let counted = std::mem::take(&mut *self.history.counted.lock());
        if !counted.is_empty() {
            self.write_batch(writing.insert((self.ids.random() as u32, Arc::new(counted))).clone()).await?;
            *writing = None;
        }
        Ok(())
    }

    async fn write_batch(&self, (batch, counted): (u32, Arc<Counted>)) -> Result<()> {
        self.change(move |draft| {
            Box::pin(async move {
                let parts = || counted.iter().flat_map(|(queue, all)| all.iter().map(move |(at, it)| (queue, *at, it)));
                let activity = Vec::from_iter(parts().map(|(queue, at, (activity, _))| (queue, at, activity)));
                let failures = parts().map(|(queue, at, (_, failures))| (queue, at, failures.clone()));
                let mut failures = Vec::from_iter(failures.filter(|(.., failures)| !failures.0.is_empty()));
                draft.lock(HISTORY, "").await?;
                if !is_new_batch(draft, batch).await? {
                    return Ok(());
                }
                MINUTES.add(draft, activity.clone()).await?;
                HOURS.add(draft, activity).await?;
                forget_failures_since_erased(draft.rows, &mut failures).await?;
                FAILURES
                    .add(draft, failures.iter().map(|(queue, at, failures)| (*queue, *at, failures)).collect())
                    .await
            })
        })
        .await
    }

    async fn read_series<T>(&self, series: Series, queue: Text, since: Ms, until: Ms) -> Result<Vec<(Ms, T)>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        check_name("queue name", &queue)?;
        // This node's latest counts are written first. A failure is ignored, so that history can still be read from a
        // store that refuses writes.
        let _ = self.write_history().await;
        self.read(move |rows| Box::pin(async move { series.read(rows, &queue, since, until).await })).await
    }

    pub async fn history(&self, queue: Text, range: HistoryRange) -> Result<Vec<HistoryStep>> {
        let now = self.store.now();
        let (since, until) = (range.since.at(now), range.until.map_or(Ms::MAX, |until| until.at(now)).min(now + 1));
        // The extra minute keeps the step at one minute for a caller who computed "two days ago" just before the call.
        let step = range.step.map_or(if since >= now - MINUTES.2 - MINUTE { MINUTE } else { HOUR }, |step| step.0);
        if step % MINUTE != 0 {
            return Err(Error::Range(format!("Invalid step: it must be a whole number of minutes, got {step} ms")));
        }
        let series = if step % HOUR == 0 { HOURS } else { MINUTES };
        let since = since.max(now - series.2);
        let first = since - since % step;
        let starts = (first..if since < until { until } else { first }).step_by(step as usize);
        let mut steps: Vec<_> = starts.map(|at| (at, Activity::default())).collect();
        for (at, activity) in self.read_series(series, queue, first, until.max(first)).await? {
            steps.get_mut(((at - first) / step) as usize).into_iter().for_each(|(_, sum)| sum.merge(&activity));
        }
        let percentiles = |of: &Durations| Percentiles { p50: of.percentile(50), p95: of.percentile(95) };
        let show = |(at, Activity { counts, wait, run })| HistoryStep {
            at: Instant(at),
            counts,
            wait_ms: percentiles(&wait),
            run_ms: percentiles(&run),
        };
        Ok(steps.into_iter().map(show).collect())
    }

    /// Returns failed attempts grouped by error, with the most frequent error first.
    pub async fn failures(&self, queue: Text, since: Option<When>) -> Result<Vec<FailureInfo>> {
        const MOST: usize = 100;
        let now = self.store.now();
        let since = since.unwrap_or(When::Ago(HOUR)).at(now).clamp(now - FAILURES.2, now + MINUTE);
        let mut by_error: BTreeMap<String, Attempts> = BTreeMap::new();
        for (_, failures) in self.read_series::<Failures>(FAILURES, queue, since, now + 1).await? {
            failures.0.into_iter().for_each(|(error, attempts)| by_error.entry(error).or_default().merge(&attempts));
        }
        let mut rest = by_error.remove("").unwrap_or_default();
        let mut all = Vec::from_iter(by_error);
        all.sort_by_key(|(_, attempts)| std::cmp::Reverse((attempts.count, attempts.last.0)));
        all.drain(MOST.min(all.len())..).for_each(|(_, attempts)| rest.merge(&attempts));
        all.extend((rest.count > 0).then(|| (String::new(), rest)));
        let show = |(error, Attempts { count, retried, last, .. }): (String, _)| FailureInfo {
            error: Some(error).filter(|error| !error.is_empty()),
            count,
            retried,
            last_at: Instant(last.0),
            job_id: last.1.to_string(),
            job_name: last.2.to_string(),
        };
        Ok(all.into_iter().map(show).collect())
    }

    pub(in crate::engine) async fn delete_history(&self, queue: &Text) -> Result<()> {
        self.write_history().await?;
        for Series(kind, ..) in [MINUTES, HOURS, FAILURES] {
            let keys = key(queue, 0)..arcstr::format!("{queue}\n");
            self.delete_records((HISTORY, &Text::default()), kind, keys).await?;
        }
        Ok(())
    }
}

/// Sums a queue's counts from the minute that contains `since` until now.
pub async fn outcomes_since(rows: &dyn Rows, queue: &str, since: Ms) -> Result<OutcomeCounts> {
    let (mut sum, until) = (OutcomeCounts::default(), rows.now() + 1);
    MINUTES.read::<Activity>(rows, queue, since, until).await?.iter().for_each(|(_, minute)| sum.merge(&minute.counts));
    Ok(sum)
}
