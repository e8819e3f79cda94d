//! Adds with a deduplication `window`. A job holds its key only until it ends, so a record holds the key for the
//! window. The record names the job, and is purged when the window is over.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join;

use super::admission::lock_group_sizes;
use super::{Added, IdempotencyKey, Planned};
use crate::engine::{Author, Draft, Engine, FlowLocks};
use crate::input::check_name;
use crate::job::{EngineEdit, Job, Json, NewJob, Text};
use crate::store::{Depth, Record, RecordKind, Records, Select};
use crate::{Error, Result};

const LOCK: &str = "key windows";

/// The mark keeps the record apart from the windows of rate limits, whose keys are group ids.
fn record_key(key: &str) -> Text {
    arcstr::format!("\u{2}{key}")
}

fn windowed_key(job: &Job) -> Option<&Text> {
    job.held_key().filter(|_| job.opts.key_window().is_some())
}

impl Engine {
    pub(super) async fn add_with_windows(&self, jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        self.start_purging();
        self.adds.windowed.add(jobs, key, |jobs| self.insert_outside_windows(jobs, key)).await
    }

    async fn insert_outside_windows(&self, jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        let jobs = Vec::from_iter(jobs.into_iter().map(|job| job.into_job(self.at())));
        self.release_expired_keys(&jobs).await?;
        let committed = self.commit_add(key, move |draft| Box::pin(plan_inserts(draft, jobs))).await?;
        self.announce(&committed.transitions, Author::Other);
        let (answers, mut windows) = committed.output;
        // An add without a window has taken the key first, so these windows name jobs that were not inserted.
        windows.retain(|(insert, _)| !committed.inserted[*insert].is_new);
        for (_, window) in windows {
            self.change(FlowLocks::NONE, move |draft| Box::pin(withdraw(draft, window))).await?;
        }
        let rows = answers.iter().map(|answer| answer.resolve(&committed.inserted));
        Ok(Added::holding(rows.collect(), committed.ticket))
    }

    /// Frees a deduplication key, both from its window and from an unfinished job. Returns whether either held it.
    pub async fn release_key(&self, queue: Text, key: Text) -> Result<bool> {
        check_name("queue name", &queue)?;
        check_name("deduplication key", &key)?;
        self.change(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                draft.lock(LOCK, &queue).await?;
                let records =
                    draft.rows.records(&queue, RecordKind::Window, Records::Keys(vec![record_key(&key)])).await?;
                let is_in_window = records.iter().any(|record| record.due_at > Some(draft.at().now));
                draft.plan.records.extend(records.into_iter().map(Record::deletion));
                let holders = draft.load(Select::Keys { queue, keys: vec![key] }, Depth::Outline).await?;
                holders.iter().try_for_each(|holder| draft.apply(holder, &EngineEdit::ReleaseKey.into()).map(drop))?;
                Ok(is_in_window || !holders.is_empty())
            })
        })
        .await
    }
}

/// Returns each add's answer, and each new window with the index of its job among the inserts.
async fn plan_inserts(draft: &mut Draft<'_>, jobs: Vec<Job>) -> Result<(Vec<Planned>, Vec<(usize, Record)>)> {
    let mut by_queue = BTreeMap::<Text, BTreeSet<Text>>::new();
    for (job, key) in jobs.iter().filter_map(|job| Some((job, windowed_key(job)?))) {
        by_queue.entry(job.queue.clone()).or_default().insert(key.clone());
    }
    let mut known = HashMap::new();
    for (queue, keys) in by_queue {
        draft.lock(LOCK, &queue).await?;
        let holders = read_holders(draft, &queue, Vec::from_iter(keys)).await?;
        known.extend(holders.into_iter().map(|(key, job)| ((queue.clone(), key), Planned::Stored(job))));
    }
    let (mut answers, mut windows) = (Vec::with_capacity(jobs.len()), Vec::new());
    for job in jobs {
        let (key, insert) = (windowed_key(&job).map(|key| (job.queue.clone(), key.clone())), draft.plan.inserts.len());
        if let Some(answer) = key.as_ref().and_then(|key| known.get(key)) {
            answers.push(answer.clone());
            continue;
        }
        if let Some((queue, key)) = key {
            let (value, due_at) =
                (Some(Json::of(&job.id)), job.opts.key_window().map(|window| job.created_at + window));
            windows.push((
                insert,
                Record { queue: queue.clone(), kind: RecordKind::Window, key: record_key(&key), value, due_at },
            ));
            known.insert((queue, key), Planned::New(insert, false));
        }
        draft.plan.inserts.push(job);
        answers.push(Planned::New(insert, true));
    }
    draft.plan.records.extend(windows.iter().map(|(_, window)| window.clone()));
    draft.plan.is_adding = true;
    lock_group_sizes(draft.rows, &draft.plan.inserts).await?;
    Ok((answers, windows))
}

/// Returns the job that holds each key: an unfinished job, or else the job that the key's open window names.
async fn read_holders(draft: &Draft<'_>, queue: &Text, keys: Vec<Text>) -> Result<HashMap<Text, Arc<Job>>> {
    let (mut windows, unfinished) = try_join(
        draft.rows.records(queue, RecordKind::Window, Records::Keys(keys.iter().map(|key| record_key(key)).collect())),
        draft.fetch(Select::Keys { queue: queue.clone(), keys }, Depth::Whole),
    )
    .await?;
    windows.retain(|window| window.due_at > Some(draft.at().now));
    let ids = windows.iter().filter_map(|window| serde_json::from_str(window.value.as_ref()?.as_str()).ok()).collect();
    let named = draft.fetch(Select::Latest { queue: queue.clone(), ids }, Depth::Whole).await?;
    let with_key = |job: Arc<Job>| Some((job.details().dedup_key.clone()?, job));
    let holders = HashMap::<_, _>::from_iter(named.into_iter().chain(unfinished).filter_map(with_key));
    // A store that is short of room may purge a removed job just before its window ends. The add must then neither run
    // the job again nor make up its result.
    match windows.iter().map(|window| &window.key[1..]).find(|key| !holders.contains_key(*key)) {
        Some(key) => Err(Error::Conflict(format!(
            "The deduplication key {key:?} is within its window, but its job is no longer stored. To add a new job, call releaseKey"
        ))),
        None => Ok(holders),
    }
}

async fn withdraw(draft: &mut Draft<'_>, window: Record) -> Result<()> {
    draft.lock(LOCK, &window.queue).await?;
    let stored = draft.rows.records(&window.queue, window.kind, Records::Keys(vec![window.key])).await?;
    draft.plan.records.extend(stored.into_iter().filter(|stored| stored.value == window.value).map(Record::deletion));
    Ok(())
}
