//! Bringing in jobs and schedules from another system, so that doing it again brings in nothing twice. The commit that
//! restores a job also adds the job to a *ledger* in its queue's records, which outlives the job.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::add::window_record;
use super::transaction::selects_by_id;
use super::{Draft, Engine, SCHEDULES};
use crate::clock::Ms;
use crate::job::flow::{self, FlowNode};
use crate::job::restore::Past;
use crate::job::schedule::Schedule;
use crate::job::{EngineEdit, Entry, Job, Json, NewJob, State, Text};
use crate::store::{Depth, OnDuplicate, Record, RecordKind, Records, Rows};
use crate::{Error, Result};

const LEDGER_LOCK: &str = "ledger";

/// One job of a flow, in which each parent comes before its children, or a job by itself. It must have a `jobId`.
#[derive(Clone)]
pub struct Restorable {
    pub job: NewJob,
    pub parent: Option<usize>,
    pub past: Arc<Past>,
}

#[derive(Clone, Debug)]
pub enum Restored {
    Now,
    Earlier,
    Refused(String),
}

/// What the ledger notes of one job or schedule.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    queue: Text,
    /// The key of the record that has the mark. Jobs that are listed together mostly share a record.
    page: Text,
    hash: i64,
}

impl Mark {
    /// The time tells a job from a later one that has reused its id.
    fn of(queue: &Text, id: &str, created_at: Ms) -> Self {
        let hash = Entry::number_for(&format!("{created_at} {id}"));
        let page = match id.parse::<u64>() {
            Ok(number) => arcstr::format!("restored {}", number / 256),
            Err(_) => arcstr::format!("restored at {} {}", created_at / 1_000, hash % 16),
        };
        Self { queue: queue.clone(), page, hash }
    }
}

impl Restorable {
    fn id(&self) -> Text {
        self.job.opts.job_id.as_ref().map(|id| id.0.clone()).unwrap_or_default()
    }

    fn mark(&self) -> Mark {
        Mark::of(&self.job.queue, &self.id(), self.past.created_at)
    }
}

/// The pages of the ledger that some marks belong in.
struct Ledger(BTreeMap<(Text, Text), BTreeSet<i64>>);

impl Ledger {
    async fn read(rows: &dyn Rows, marks: &[Mark]) -> Result<Self> {
        let (mut wanted, mut pages) = (BTreeMap::<&Text, BTreeSet<Text>>::new(), BTreeMap::new());
        marks.iter().for_each(|mark| _ = wanted.entry(&mark.queue).or_default().insert(mark.page.clone()));
        for (queue, keys) in wanted {
            for Record { key, value, .. } in
                rows.records(queue, RecordKind::Queue, Records::Keys(Vec::from_iter(keys))).await?
            {
                let hashes = serde_json::from_str(value.unwrap_or_default().as_str());
                let damaged =
                    |_| Error::Store(format!("The record of what was imported into queue {queue:?} is damaged"));
                pages.insert((queue.clone(), key), hashes.map_err(damaged)?);
            }
        }
        Ok(Self(pages))
    }

    async fn lock_and_read(draft: &mut Draft<'_>, marks: &[Mark]) -> Result<Self> {
        for queue in BTreeSet::from_iter(marks.iter().map(|mark| &mark.queue)) {
            draft.lock(LEDGER_LOCK, queue).await?;
        }
        Self::read(draft.rows, marks).await
    }

    fn has(&self, Mark { queue, page, hash }: &Mark) -> bool {
        self.0.get(&(queue.clone(), page.clone())).is_some_and(|hashes| hashes.contains(hash))
    }

    fn write(mut self, draft: &mut Draft, marks: Vec<Mark>) {
        marks
            .into_iter()
            .for_each(|Mark { queue, page, hash }| _ = self.0.entry((queue, page)).or_default().insert(hash));
        let record = |((queue, key), hashes)| Record {
            queue,
            kind: RecordKind::Queue,
            key,
            value: Some(Json::of(&hashes)),
            due_at: None,
        };
        draft.plan.records.extend(self.0.into_iter().map(record));
    }
}

impl Engine {
    /// Restores each flow whole or not at all.
    pub async fn restore(&self, flows: Vec<Vec<Restorable>>) -> Result<Vec<Restored>> {
        let flows = Arc::new(flows);
        let asked = flows.clone();
        let outcomes =
            self.change(move |draft| Box::pin(async move { insert_in_transit(draft, &asked).await })).await?;
        let wanted = Arc::new(Vec::from_iter(outcomes.iter().map(|outcome| matches!(outcome, Restored::Now))));
        if wanted.contains(&true) {
            self.change(move |draft| {
                Box::pin(async move {
                    let flows = flows.iter().zip(&*wanted).filter(|(_, is_wanted)| **is_wanted);
                    give_past(draft, flows.map(|(flow, _)| &flow[..]).collect()).await
                })
            })
            .await?;
        }
        Ok(outcomes)
    }

    /// Registers a schedule that has had `runs` runs, with its next run at `tick`. A schedule that exists is kept.
    pub async fn restore_schedule(&self, template: NewJob, runs: u32, tick: Ms) -> Result<Restored> {
        template.check(self.options.max_payload_bytes)?;
        let queue = template.queue.clone();
        let restoring = self.change(move |draft| {
            Box::pin(async move {
                let mut schedule = Schedule::define(template)?;
                let (queue, key) = (schedule.queue().clone(), schedule.key.clone());
                let marks = vec![Mark::of(&queue, &format!("schedule {key}"), 0)];
                let ledger = Ledger::lock_and_read(draft, &marks).await?;
                draft.lock(SCHEDULES, &queue).await?;
                let exists =
                    !draft.rows.records(&queue, RecordKind::Schedule, Records::Keys(vec![key])).await?.is_empty();
                let is_new = !exists && !ledger.has(&marks[0]);
                if is_new {
                    let run = schedule.resume_at(runs, tick, draft.at());
                    draft.plan.inserts.extend(run);
                    draft.plan.records.push(super::schedules::record_of(&schedule));
                }
                ledger.write(draft, marks);
                Ok(if is_new { Restored::Now } else { Restored::Earlier })
            })
        });
        restoring.await.inspect(|_| self.tell_due(&queue, tick))
    }

    /// Holds deduplication keys for the jobs with these ids, each until its time. A key that is held stays as it is.
    pub async fn restore_key_windows(&self, queue: Text, windows: Vec<(Text, Text, Ms)>) -> Result<()> {
        // A key has no time of its own, so its hash stands in for one, which spreads the keys over the ledger's pages.
        let mark = |key: &str, id: &str| {
            Mark::of(&queue, &format!("key {key} {id}"), Entry::number_for(key).rem_euclid(64_000))
        };
        let marks = Vec::from_iter(windows.iter().map(|(key, id, _)| mark(key, id)));
        let records =
            Vec::from_iter(windows.into_iter().map(|(key, id, until)| window_record(&queue, &key, id, until)));
        self.change(move |draft| {
            Box::pin(async move {
                let ledger = Ledger::lock_and_read(draft, &marks).await?;
                draft.lock(super::add::KEY_WINDOWS, &queue).await?;
                let keys = Records::Keys(records.iter().map(|record| record.key.clone()).collect());
                let stored = draft.rows.records(&queue, RecordKind::Window, keys).await?;
                let open =
                    BTreeSet::from_iter(stored.iter().filter(|it| it.due_at > Some(draft.at().now)).map(|it| &it.key));
                let new =
                    records.into_iter().zip(&marks).filter(|(it, mark)| !open.contains(&it.key) && !ledger.has(mark));
                draft.plan.records.extend(Vec::from_iter(new.map(|(record, _)| record)));
                ledger.write(draft, marks);
                Ok(())
            })
        })
        .await
    }

    pub async fn ids_in_transit(&self, queue: Text) -> Result<Vec<Text>> {
        self.pick_from_state(queue, State::WaitingChildren, |job| job.is_in_transit().then(|| job.id.clone())).await
    }

    /// Calls `restore` only if it has not run to its end for this queue and name before.
    pub async fn restore_once(&self, queue: Text, name: &str, restore: impl Future<Output = Result<()>>) -> Result<()> {
        let marks = vec![Mark::of(&queue, name, 0)];
        let asked = marks.clone();
        if self.read(move |rows| Box::pin(async move { Ok(Ledger::read(rows, &asked).await?.has(&asked[0])) })).await? {
            return Ok(());
        }
        restore.await?;
        self.change(move |draft| {
            Box::pin(async move { Ledger::lock_and_read(draft, &marks).await.map(|ledger| ledger.write(draft, marks)) })
        })
        .await
    }
}

fn marks_of<'a>(jobs: impl Iterator<Item = &'a Restorable>) -> Vec<Mark> {
    jobs.filter(|it| !it.past.is_removed).map(Restorable::mark).collect()
}

async fn insert_in_transit(draft: &mut Draft<'_>, flows: &[Vec<Restorable>]) -> Result<Vec<Restored>> {
    let ledger = Ledger::lock_and_read(draft, &marks_of(flows.iter().flatten())).await?;
    let new = flows.iter().filter(|flow| !ledger.has(&flow[0].mark()));
    let names = Vec::from_iter(new.flatten().map(|it| (it.job.queue.clone(), it.id())));
    let mut stored = HashMap::new();
    for select in selects_by_id(names.iter().map(|(queue, id)| (queue, id)), false) {
        let found = draft.fetch(select, Depth::Outline).await?;
        stored.extend(found.into_iter().map(|job| ((job.queue.clone(), job.id.clone()), job.is_in_transit())));
    }
    let mut outcomes = Vec::with_capacity(flows.len());
    for flow in flows {
        let is_earlier = ledger.has(&flow[0].mark());
        let latecomer = flow.iter().find(|it| !it.past.is_removed && ledger.has(&it.mark()) != is_earlier);
        let is_in_transit = |it: &Restorable| stored.get(&(it.job.queue.clone(), it.id())).copied();
        outcomes.push(match flow.iter().find(|it| is_in_transit(it).is_some()) {
            _ if let Some(it) = latecomer => Restored::Refused(format!(
                "job {:?} of queue {:?} has joined the flow since an earlier import; add what is missing by hand",
                it.id(),
                it.job.queue
            )),
            _ if is_earlier => Restored::Earlier,
            // An earlier import was stopped between its two steps.
            Some(_) if flow.iter().all(|it| is_in_transit(it) == Some(true)) => Restored::Now,
            Some(taken) => {
                Restored::Refused(format!("another job in queue {:?} has the id {:?}", taken.job.queue, taken.id()))
            }
            None => match build(draft, flow) {
                Ok(jobs) => {
                    // A job that is listed twice, because it has moved meanwhile, must not be inserted twice.
                    stored.extend(jobs.iter().map(|job| ((job.queue.clone(), job.id.clone()), true)));
                    draft.plan.inserts.extend(jobs);
                    Restored::Now
                }
                Err(error) => Restored::Refused(error.to_string()),
            },
        });
    }
    (draft.plan.on_duplicate, draft.plan.is_adding) = (OnDuplicate::TryAgain, true);
    Ok(outcomes)
}

fn build(draft: &Draft, flow: &[Restorable]) -> Result<Vec<Job>> {
    flow.iter().try_for_each(|it| it.job.check(draft.engine.options.max_payload_bytes))?;
    let jobs = match flow {
        [alone] => vec![alone.job.clone().into_job(draft.at())],
        _ => flow::build_all(
            flow.iter().map(|it| FlowNode { job: it.job.clone(), parent: it.parent }).collect(),
            draft.at(),
        )?
        .concat(),
    };
    Ok(jobs.into_iter().zip(flow).map(|(job, it)| job.into_transit(&it.past)).collect())
}

async fn give_past(draft: &mut Draft<'_>, flows: Vec<&[Restorable]>) -> Result<()> {
    let marks = marks_of(flows.iter().copied().flatten());
    let ledger = Ledger::lock_and_read(draft, &marks).await?;
    let names = Vec::from_iter(flows.iter().copied().flatten().map(|it| (it.job.queue.clone(), it.id())));
    let jobs = draft.load_by_ids(names.iter().map(|(queue, id)| (queue, id)), false).await?;
    draft.need_lock_of(jobs.values().map(|job| &**job))?;
    // Each parent has its own state before the ends of its children reach it.
    for (name, Restorable { past, .. }) in names.iter().zip(flows.into_iter().flatten()) {
        let Some(job) = jobs.get(name).filter(|job| draft.current(job).is_in_transit()) else { continue };
        let job = draft.apply(job, &EngineEdit::Restore(past.clone()).into())?;
        if past.holds_key && !job.state.is_finished() {
            draft.reclaim_key(&job).await?;
        }
    }
    ledger.write(draft, marks);
    Ok(())
}
