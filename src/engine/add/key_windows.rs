//! Adds with a deduplication `window` or `supersede`. A job holds its key only until it ends, so a record holds the key for the
//! window. The record names the job, and is purged when the window is over.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::try_join;

use super::admission::lock_group_sizes;
use super::{Added, IdempotencyKey, Planned};
use crate::clock::Ms;
use crate::engine::transaction::selects_by_id;
use crate::engine::{Author, Draft, Engine};
use crate::input::check_name;
use crate::job::{EngineEdit, Job, Json, NewJob, Text, UserEdit};
use crate::store::{Depth, OnDuplicate, Record, RecordKind, Records, Rows, Select};
use crate::{Error, Result};

/// The name of the lock on a queue's windows.
pub(in crate::engine) const KEY_WINDOWS: &str = "key windows";

/// The mark keeps the record apart from the windows of rate limits, whose keys are group ids.
fn record_key(key: &str) -> Text {
    arcstr::format!("\u{2}{key}")
}

/// A key's window that is not over.
#[derive(Clone)]
pub(super) struct Window {
    holder_id: Text,
    until: Ms,
}

/// What an add knows of one key.
#[derive(Default)]
struct KeyState {
    holder: Option<Planned>,
    window: Option<Window>,
    is_window_changed: bool,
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
        let rows = committed.output.iter().map(|answer| answer.resolve(&committed.inserted));
        Ok(Added::holding(rows.collect(), committed.guard))
    }

    /// Frees a deduplication key, both from its window and from an unfinished job. Returns whether either held it.
    pub async fn release_key(&self, queue: Text, key: Text, held_by: Option<Text>) -> Result<bool> {
        check_name("queue name", &queue)?;
        check_name("deduplication key", &key)?;
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock(KEY_WINDOWS, &queue).await?;
                let is_meant = |id: &Text| held_by.as_ref().is_none_or(|meant| meant == id);
                let window = read_windows(draft.rows, &queue, [&key]).await?.remove(&key);
                let window = window.filter(|window| is_meant(&window.holder_id));
                draft.plan.records.extend(window.as_ref().map(|window| window.record(&queue, &key).deletion()));
                let mut holders = draft.load(Select::Keys { queue, keys: vec![key] }, Depth::Outline).await?;
                holders.retain(|holder| is_meant(&holder.id));
                holders.iter().try_for_each(|holder| draft.apply(holder, &EngineEdit::ReleaseKey.into()).map(drop))?;
                Ok(window.is_some() || holders.iter().any(|holder| !holder.opts.holds_key_only_in_window()))
            })
        })
        .await
    }

    pub async fn key_holder(&self, queue: Text, key: Text) -> Result<Option<Text>> {
        check_name("queue name", &queue)?;
        check_name("deduplication key", &key)?;
        self.read(move |rows| {
            Box::pin(async move {
                let unfinished =
                    rows.jobs(Select::Keys { queue: queue.clone(), keys: vec![key.clone()] }, Depth::Outline);
                let (mut windows, mut unfinished) = try_join(read_windows(rows, &queue, [&key]), unfinished).await?;
                let unfinished = unfinished.pop().filter(|job| !job.opts.holds_key_only_in_window());
                Ok(unfinished.map(|job| job.id.clone()).or(windows.remove(&key).map(|window| window.holder_id)))
            })
        })
        .await
    }
}

impl Window {
    fn record(&self, queue: &Text, key: &str) -> Record {
        let (value, due_at) = (Some(Json::of(&self.holder_id)), Some(self.until));
        Record { queue: queue.clone(), kind: RecordKind::Window, key: record_key(key), value, due_at }
    }
}

/// The record that holds `key` for the job with this id until the given time.
pub(in crate::engine) fn window_record(queue: &Text, key: &str, holder_id: Text, until: Ms) -> Record {
    Window { holder_id, until }.record(queue, key)
}

pub(super) async fn read_windows<'k>(
    rows: &dyn Rows,
    queue: &Text,
    keys: impl IntoIterator<Item = &'k Text>,
) -> Result<HashMap<Text, Window>> {
    let keys = Records::Keys(keys.into_iter().map(|key| record_key(key)).collect());
    let open = |record: Record| {
        let (holder_id, until) = (record.value_as()?, record.due_at?);
        (until > rows.now()).then(|| (record.key[1..].into(), Window { holder_id, until }))
    };
    Ok(rows.records(queue, RecordKind::Window, keys).await?.into_iter().filter_map(open).collect())
}

/// Reads each key's window and holder: an unfinished job, or else the job that the window names.
async fn read_keys(draft: &mut Draft<'_>, queue: &Text, keys: Vec<Text>) -> Result<HashMap<Text, KeyState>> {
    let unfinished = draft.fetch(Select::Keys { queue: queue.clone(), keys: keys.clone() }, Depth::Whole);
    let (mut windows, unfinished) = try_join(read_windows(draft.rows, queue, &keys), unfinished).await?;
    let ids = BTreeSet::from_iter(windows.values().map(|window| window.holder_id.clone())).into_iter().collect();
    let named = draft.load(Select::Latest { queue: queue.clone(), ids }, Depth::Whole).await?;
    let with_key = |job: Arc<Job>| Some((job.details().dedup_key.clone()?, job));
    // Another job may have taken the id that a window names.
    let is_named = |(key, job): &(Text, Arc<Job>)| windows.get(key).is_some_and(|window| window.holder_id == job.id);
    let mut holders = HashMap::<_, _>::from_iter(named.into_iter().filter_map(with_key).filter(is_named));
    holders.extend(draft.adopt(unfinished).into_iter().filter_map(with_key));
    let mut states = HashMap::new();
    for key in keys {
        let (mut holder, window) = (holders.remove(&key), windows.remove(&key));
        if let Some(late) = holder.take_if(|job| window.is_none() && job.opts.holds_key_only_in_window()) {
            draft.apply(&late, &EngineEdit::ReleaseKey.into())?;
        }
        states.insert(key, KeyState { holder: holder.map(Planned::Stored), window, is_window_changed: false });
    }
    Ok(states)
}

/// Returns each add's answer. The plan inserts no duplicate, because a window must not name a job that was refused.
async fn plan_inserts(draft: &mut Draft<'_>, jobs: Vec<Job>) -> Result<Vec<Planned>> {
    let mut by_queue = BTreeMap::<Text, BTreeSet<Text>>::new();
    for (job, key) in jobs.iter().filter_map(|job| Some((job, job.held_key()?))) {
        by_queue.entry(job.queue.clone()).or_default().insert(key.clone());
    }
    let mut keys = BTreeMap::new();
    for (queue, of_queue) in by_queue {
        draft.lock(KEY_WINDOWS, &queue).await?;
        let states = read_keys(draft, &queue, Vec::from_iter(of_queue)).await?;
        keys.extend(states.into_iter().map(|(key, state)| ((queue.clone(), key), state)));
    }
    let mut ids = HashMap::new();
    for select in
        selects_by_id(jobs.iter().filter(|job| job.opts.job_id.is_some()).map(|job| (&job.queue, &job.id)), false)
    {
        let stored = draft.fetch(select, Depth::Whole).await?;
        ids.extend(stored.into_iter().map(|job| ((job.queue.clone(), job.id.clone()), Planned::Stored(job))));
    }
    let (mut answers, mut makers) = (Vec::with_capacity(jobs.len()), HashMap::new());
    for job in jobs {
        let id = (job.queue.clone(), job.id.clone());
        let state = job.held_key().and_then(|key| keys.get_mut(&(job.queue.clone(), key.clone())));
        let answer = match (ids.get(&id), state) {
            (Some(same_id), _) => same_id.clone(),
            (None, Some(state)) => state.add(draft, job)?,
            (None, None) => Planned::insert(draft, job),
        };
        if let Planned::New(nth, true) = answer {
            ids.insert(id, Planned::New(nth, false));
            // An earlier add of this batch has been superseded if it made the same insert.
            makers
                .insert(nth, answers.len())
                .into_iter()
                .for_each(|earlier| answers[earlier] = Planned::New(nth, false));
        }
        answers.push(answer);
    }
    for ((queue, key), state) in keys.iter().filter(|(_, state)| state.is_window_changed) {
        draft.plan.records.extend(state.window.as_ref().map(|window| window.record(queue, key)));
    }
    (draft.plan.is_adding, draft.plan.on_duplicate) = (true, OnDuplicate::TryAgain);
    lock_group_sizes(draft.rows, &draft.plan.inserts).await?;
    Ok(answers)
}

impl KeyState {
    fn add(&mut self, draft: &mut Draft, job: Job) -> Result<Planned> {
        let own_until = job.opts.key_window().map(|window| job.created_at + window);
        let (id, extends, supersedes) = (job.id.clone(), job.opts.extends_window(), job.opts.supersedes());
        let window = self.window.as_ref().filter(|_| own_until.is_some());
        let kept_until = window.filter(|_| !extends).map(|window| window.until);
        let answer = match (self.holder.clone(), window) {
            (Some(Planned::Stored(holder)), _) if supersedes && holder.can_be_superseded() => {
                draft.apply(&holder, &UserEdit::Remove.into())?;
                Planned::insert(draft, job)
            }
            (Some(Planned::New(nth, _)), _) if supersedes && draft.plan.inserts[nth].can_be_superseded() => {
                draft.plan.inserts[nth] = job;
                Planned::New(nth, true)
            }
            // A window holds a key only against the adds that have a window too.
            (Some(Planned::Stored(holder)), None) if holder.held_key().is_none() => Planned::insert(draft, job),
            (Some(holder), _) => holder,
            (None, None) => Planned::insert(draft, job),
            // An extended or an imported window can outlast the row of its removed job.
            (None, Some(window)) if extends || job.opts.holds_key_only_in_window() => {
                Planned::Stored(Arc::new(Job { id: window.holder_id.clone(), ..job }))
            }
            // A store that is short of room may purge a removed job just before its window ends. The add must then
            // neither run the job again nor make up its result.
            (None, Some(_)) => {
                return Err(Error::Conflict(format!(
                    "The deduplication key {:?} is within its window, but its job is no longer stored. To add a new job, call releaseKey",
                    job.held_key().map_or("", |key| key)
                )));
            }
        };
        if let Planned::New(nth, true) = answer {
            self.holder = Some(Planned::New(nth, false));
            self.set_window(kept_until.or(own_until).map(|until| Window { holder_id: id, until }));
        } else if extends && let Some((window, until)) = self.window.clone().zip(own_until) {
            self.set_window(Some(Window { until: until.max(window.until), ..window }));
        }
        Ok(answer)
    }

    fn set_window(&mut self, window: Option<Window>) {
        if window.is_some() {
            (self.window, self.is_window_changed) = (window, true);
        }
    }
}
