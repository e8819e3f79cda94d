//! Registering schedules and running their ticks. Both hold the queue's schedule lock, so that any number of processes
//! produce only one schedule, and only one job per tick.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::add::{Adder, Planned, lock_group_sizes};
use super::{Added, Author, Draft, Engine, IdempotencyKey, SCHEDULES};
use crate::events::Signal;
use crate::input::{as_stored, check_name};
use crate::job::schedule::{Schedule, ScheduleData, Step};
use crate::job::{Job, NewJob, Text, UserEdit};
use crate::store::{Depth, Record, RecordKind, Records, Rows, Select};
use crate::{Error, Result};

const TICK_PAGE: usize = 200;

/// Returns the queue and name of a schedule that has no `repeat.key`, and so uses its name as its key.
fn name_as_key(job: &NewJob) -> Option<(Text, Text)> {
    job.opts.repeat.as_ref().filter(|repeat| repeat.key.is_none()).map(|_| (job.queue.clone(), job.name.clone()))
}

impl Engine {
    /// Adds jobs of which some, or all, have `repeat`.
    pub(super) async fn add_with_schedules(&self, jobs: Vec<NewJob>, adder: Adder<'_>) -> Result<Added> {
        let mut added = match adder {
            Adder::Application => self.adds.schedules.add(jobs, None, |jobs| self.register(jobs, adder)).await?,
            Adder::Client(_) => self.register(jobs, adder).await?,
        };
        self.attach_to_existing(&mut added.rows).await?;
        Ok(added)
    }

    async fn register(&self, jobs: Vec<NewJob>, adder: Adder<'_>) -> Result<Added> {
        let plain: Vec<_> =
            jobs.iter().filter(|job| job.opts.repeat.is_none()).map(|job| job.clone().into_job(self.at())).collect();
        self.release_expired_keys(&plain).await?;
        let queues: BTreeSet<_> = jobs.iter().map(|job| job.queue.clone()).collect();
        let locked = queues.clone();
        let mut by_name = HashSet::<_>::from_iter(jobs.iter().filter_map(name_as_key));
        let registered_before = match adder {
            Adder::Application => &by_name & &*self.adds.schedule_names.lock(),
            // Nothing tells a restarted client from one that has just registered the schedule.
            Adder::Client(_) => std::mem::take(&mut by_name),
        };
        let committed = self.commit_add(adder.key(), move |draft| {
            Box::pin(async move {
                let mut stored = HashMap::new();
                for queue in locked {
                    draft.lock(SCHEDULES, &queue).await?;
                    let keys = jobs.iter().filter(|job| job.queue == queue).filter_map(Schedule::key_of).cloned();
                    let (schedules, _) = load(draft.rows, &queue, Records::Keys(keys.collect())).await?;
                    let runs = load_runs(draft, &queue, &schedules, Depth::Whole).await?;
                    let schedules: HashMap<_, _> = schedules.into_iter().map(|each| (each.key.clone(), each)).collect();
                    stored.insert(queue, (schedules, runs));
                }
                let (mut answers, mut plain, mut registered) = (Vec::new(), plain.into_iter(), BTreeSet::new());
                for job in jobs {
                    if job.opts.repeat.is_none() {
                        answers.extend(plain.next().map(|job| Planned::insert(draft, job)));
                        continue;
                    }
                    let schedule = Schedule::define(job)?;
                    let identity = (schedule.queue().clone(), schedule.key.clone());
                    if !registered.insert(identity.clone()) {
                        let fault = format!(
                            "one call registers the schedule {:?} twice; give each its own repeat.key",
                            schedule.key
                        );
                        return Err(Error::Range(format!("Invalid repeat: {fault}")));
                    }
                    let (schedules, runs) = stored.entry(schedule.queue().clone()).or_default();
                    let earlier = schedules.remove(&schedule.key);
                    if let Some(earlier) = earlier.as_ref().filter(|_| registered_before.contains(&identity)) {
                        schedule.refuse_second_timing(earlier)?;
                    }
                    answers.push(register(draft, earlier, schedule, runs)?);
                }
                lock_group_sizes(draft.rows, &draft.plan.inserts).await?;
                Ok(answers)
            })
        });
        let committed = committed.await?;
        self.announce(&committed.transitions, Author::Other);
        let now = self.store.now();
        queues.iter().for_each(|queue| self.tell_due(queue, now));
        self.adds.schedule_names.lock().extend(by_name);
        let rows = committed.output.iter().map(|answer| answer.resolve(&committed.inserted));
        Ok(Added::holding(rows.collect(), committed.guard))
    }

    pub async fn schedules(&self, queue: Text) -> Result<Vec<ScheduleData>> {
        let now = self.at().now;
        check_name("queue name", &queue)?;
        self.read(move |rows| {
            Box::pin(async move {
                let (schedules, _) = load(rows, &queue, Records::All).await?;
                let ids = schedules.iter().filter_map(Schedule::newest_id).cloned().collect();
                let runs = by_id(rows.jobs(Select::Latest { queue, ids }, Depth::Outline).await?);
                let pending = |schedule: &Schedule| runs.get(schedule.newest_id()?).map(Arc::as_ref);
                Ok(schedules.iter().map(|schedule| schedule.view(pending(schedule), now)).collect())
            })
        })
        .await
    }

    /// Adds an extra run of a schedule now. Returns `None` if there is no such schedule.
    pub async fn run_schedule(
        &self,
        queue: Text,
        key: Text,
        request: Option<&IdempotencyKey>,
    ) -> Result<Option<Added>> {
        check_name("queue name", &queue)?;
        check_name("schedule key", &key)?;
        let found = self.read(move |rows| Box::pin(async move { load(rows, &queue, Records::Keys(vec![key])).await }));
        let Some(schedule) = found.await?.0.pop() else { return Ok(None) };
        if request.is_some() {
            return self.add_for_client(vec![as_stored(|| schedule.extra_run())?], request).await.map(Some);
        }
        // The options are checked leniently, because they were accepted when the schedule was stored, perhaps by an
        // earlier release.
        let run = as_stored(|| self.prepare(vec![schedule.extra_run()?]))?;
        self.insert(run).await.map(Some)
    }

    /// Pauses or resumes a schedule, and returns whether it exists.
    pub async fn set_schedule_paused(&self, queue: Text, key: Text, paused: bool) -> Result<bool> {
        check_name("queue name", &queue)?;
        check_name("schedule key", &key)?;
        let changed = queue.clone();
        let exists = self.change(move |draft| {
            Box::pin(async move {
                draft.lock(SCHEDULES, &queue).await?;
                let (mut schedules, _) = load(draft.rows, &queue, Records::Keys(vec![key])).await?;
                let runs = load_runs(draft, &queue, &schedules, Depth::Outline).await?;
                let Some(schedule) = schedules.first_mut() else { return Ok(false) };
                let pending = schedule.newest_id().and_then(|id| runs.get(id));
                if paused {
                    schedule.pause();
                } else if let Some((edit, job)) = schedule.resume(pending.map(Arc::as_ref), draft.at().now).zip(pending)
                {
                    draft.apply(job, &edit)?;
                }
                put_record(draft, schedule);
                Ok(true)
            })
        });
        exists.await.inspect(|_| self.tell_due(&changed, self.store.now()))
    }

    /// Removes a schedule, and returns whether it existed.
    pub async fn remove_schedule(&self, queue: Text, key: Text) -> Result<bool> {
        check_name("queue name", &queue)?;
        check_name("schedule key", &key)?;
        Ok(self.remove_schedules(queue, Records::Keys(vec![key])).await? > 0)
    }

    /// Removes schedules together with their pending runs, and returns how many schedules it removed.
    pub(super) async fn remove_schedules(&self, queue: Text, which: Records) -> Result<usize> {
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock(SCHEDULES, &queue).await?;
                let (schedules, damaged) = load(draft.rows, &queue, which).await?;
                let runs = load_runs(draft, &queue, &schedules, Depth::Outline).await?;
                for schedule in &schedules {
                    for id in [schedule.newest_id(), schedule.previous_id()] {
                        remove_unless_started(draft, id, &runs)?;
                    }
                    draft.plan.records.push(record_of(schedule).deletion());
                }
                draft.plan.records.extend(damaged.iter().map(|(record, _)| record.clone().deletion()));
                Ok(schedules.len() + damaged.len())
            })
        })
        .await
    }

    /// Ticks a page of the schedules that are due, and returns how many it ticked.
    pub async fn tick_schedules(&self, queue: Text) -> Result<usize> {
        // Workers are woken afterwards, because a claim may have skipped a waiting run while this transaction had it
        // locked.
        let wake = Signal::Wake(queue.clone());
        let ticked = self.change(move |draft| {
            Box::pin(async move {
                draft.lock(SCHEDULES, &queue).await?;
                let (mut schedules, damaged) = load(draft.rows, &queue, Records::Due { limit: TICK_PAGE }).await?;
                let runs = load_runs(draft, &queue, &schedules, Depth::Outline).await?;
                for schedule in &mut schedules {
                    tick(draft, schedule, &runs)?;
                }
                for (record, cause) in damaged {
                    draft.engine.warn(format!("The schedule {:?} of queue {queue:?} has stopped. {cause}", record.key));
                    draft.plan.records.push(Record { due_at: None, ..record });
                }
                Ok(schedules.len())
            })
        });
        ticked.await.inspect(|ticked| {
            if *ticked > 0 {
                self.tell(wake);
            }
        })
    }
}

/// Schedules' newest and previous runs, by id.
type RunsById = HashMap<Text, Arc<Job>>;

fn register(draft: &mut Draft, stored: Option<Schedule>, mut schedule: Schedule, runs: &RunsById) -> Result<Planned> {
    let mut running = None;
    if let Some(mut stored) = stored {
        if !schedule.replaces(&stored)? {
            return next_run(draft, &mut stored, runs);
        }
        if schedule.continue_from(&stored) {
            let newest = stored.newest_id().and_then(|id| runs.get(id)).filter(|job| is_unstarted(job));
            let remade = newest.and_then(|job| schedule.remake_run(job, draft.at()));
            remove_unless_started(draft, stored.newest_id(), runs)?;
            put_record(draft, &schedule);
            return match remade {
                Some(job) => Ok(Planned::insert(draft, job)),
                None => next_run(draft, &mut schedule, runs),
            };
        }
        remove_unless_started(draft, stored.newest_id(), runs)?;
        let own = [stored.newest_id(), stored.previous_id()].into_iter().filter_map(|id| runs.get(id?));
        running = own.filter(|job| !draft.current(job).state.is_finished()).map(|job| job.id.clone()).max();
    }
    let first = schedule.begin(running, draft.at())?;
    put_record(draft, &schedule);
    Ok(Planned::insert(draft, first))
}

/// Returns the next run of a schedule that was registered again and keeps its timing.
fn next_run(draft: &mut Draft, schedule: &mut Schedule, runs: &RunsById) -> Result<Planned> {
    let newest = schedule.newest_id().and_then(|id| runs.get(id)).filter(|job| job.is_visible());
    if let Some(job) = newest.filter(|job| !job.state.is_finished() || schedule.next_tick().is_none()) {
        return Ok(Planned::Stored(job.clone()));
    }
    // The pending run has finished or was removed, so the next run belongs to the following tick. But if a future tick
    // has been skipped in this way already, the pending run is recreated instead of skipping another.
    if let Some(job) = schedule.restore_pending(draft.at()) {
        put_record(draft, schedule);
        return Ok(Planned::insert(draft, job));
    }
    Ok(tick(draft, schedule, runs)?.unwrap_or_else(|| Planned::Stored(schedule.spent_run(draft.at()))))
}

/// Adds the schedule's record to the plan. If the plan's last record is for the same schedule it is replaced, because a
/// plan may have only one record per key.
fn put_record(draft: &mut Draft, schedule: &Schedule) {
    let record = record_of(schedule);
    draft.plan.records.pop_if(|last| (&last.queue, last.kind, &last.key) == (&record.queue, record.kind, &record.key));
    draft.plan.records.push(record);
}

fn is_unstarted(job: &Job) -> bool {
    job.started_at.is_none() && !job.state.is_finished()
}

fn tick(draft: &mut Draft, schedule: &mut Schedule, runs: &RunsById) -> Result<Option<Planned>> {
    let [pending, previous] = [schedule.newest_id(), schedule.previous_id()].map(|id| runs.get(id?));
    let Step { edit_pending, add } = schedule.tick(pending.map(Arc::as_ref), previous.map(Arc::as_ref), draft.at());
    if let Some((job, edit)) = pending.zip(edit_pending) {
        draft.apply(job, &edit)?;
    }
    put_record(draft, schedule);
    Ok(add.map(|job| Planned::insert(draft, job)))
}

/// A run that has started is left to finish.
fn remove_unless_started(draft: &mut Draft, id: Option<&Text>, runs: &RunsById) -> Result<()> {
    match id.and_then(|id| runs.get(id)).map(|job| draft.current(job)) {
        Some(job) if is_unstarted(&job) => draft.apply(&job, &UserEdit::Remove.into()).map(drop),
        _ => Ok(()),
    }
}

/// Reads schedules. Unreadable schedules are returned separately, with their errors, so that one bad record does not
/// block the rest.
pub(super) async fn load(
    rows: &dyn Rows,
    queue: &Text,
    which: Records,
) -> Result<(Vec<Schedule>, Vec<(Record, Error)>)> {
    let (mut schedules, mut damaged) = (Vec::new(), Vec::new());
    for record in rows.records(queue, RecordKind::Schedule, which).await? {
        match Schedule::decode(queue, record.value.clone().unwrap_or_default().as_str()) {
            Ok(schedule) => schedules.push(schedule),
            Err(cause) => damaged.push((record, cause)),
        }
    }
    Ok((schedules, damaged))
}

async fn load_runs(draft: &mut Draft<'_>, queue: &Text, schedules: &[Schedule], depth: Depth) -> Result<RunsById> {
    let ids = schedules
        .iter()
        .flat_map(|schedule| [schedule.previous_id(), schedule.newest_id()])
        .flatten()
        .cloned()
        .collect();
    draft.load(Select::Latest { queue: queue.clone(), ids }, depth).await.map(by_id)
}

fn by_id(jobs: Vec<Arc<Job>>) -> RunsById {
    jobs.into_iter().map(|job| (job.id.clone(), job)).collect()
}

pub(super) fn record_of(schedule: &Schedule) -> Record {
    let (queue, key) = (schedule.queue().clone(), schedule.key.clone());
    Record { queue, kind: RecordKind::Schedule, key, value: Some(schedule.encode()), due_at: schedule.due_at() }
}
