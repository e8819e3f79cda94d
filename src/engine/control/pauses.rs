//! Pauses of a queue, a job name or a group, either for a set time or until a resume.
//!
//! Each pause has a record, which falls due when the pause ends and is deleted once its jobs can be claimed again. So
//! if a process dies during a resume, a worker's upkeep finishes the resume. The stores themselves keep paused names
//! out of claims, whereas a paused group's jobs are parked by the claims that come across them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join;
use serde::Serialize;

use crate::clock::Ms;
use crate::engine::CLAIMS;
use crate::engine::{Draft, Engine};
use crate::events::Signal;
use crate::input::{Instant, check_name};
use crate::job::{EngineEdit, Job, Json, Seq, Text};
use crate::store::{Depth, Line, Placement, Record, RecordKind, Records, Rows, Select};
use crate::{Error, Result};

const PAUSES_PER_SWEEP: usize = 100;

#[derive(Clone, Debug)]
pub enum Scope {
    /// A job name. An empty name stands for the whole queue.
    Name(Text),
    Group(Text),
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PauseInfo {
    job_name: Option<String>,
    group: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Instant>,
}

impl Scope {
    pub fn of(job_name: Option<Text>, group: Option<Text>) -> Result<Self> {
        match (job_name, group) {
            (Some(_), Some(_)) => Err(Error::Type("Invalid pause: give a jobName or a group, not both".into())),
            (Some(name), None) => check_name("job name", &name).map(|()| Self::Name(name)),
            (None, Some(group)) => check_name("group", &group).map(|()| Self::Group(group)),
            (None, None) => Ok(Self::Name(Text::default())),
        }
    }

    /// The key of the pause's record. The format is stored, and PostgreSQL's purge recognises a group's pause by the
    /// `group ` prefix.
    fn key(&self) -> Text {
        match self {
            Self::Name(name) => arcstr::format!("name {name}"),
            Self::Group(group) => arcstr::format!("group {group}"),
        }
    }

    pub(in crate::engine) fn of_key(key: &str) -> Self {
        match key.split_once(' ').unwrap_or_default() {
            ("group", group) => Self::Group(group.into()),
            (_, name) => Self::Name(name.into()),
        }
    }
}

pub fn is_pause_in_force(record: &Record, now: Ms) -> bool {
    record.due_at.is_none_or(|until| until > now)
}

async fn read_record(rows: &dyn Rows, queue: &Text, scope: &Scope) -> Result<Option<Record>> {
    Ok(rows.records(queue, RecordKind::Pause, Records::Keys(vec![scope.key()])).await?.pop())
}

/// Returns when the pause ends, or `None` if no pause is in force. A pause with no end gives [`Ms::MAX`].
async fn paused_until(rows: &dyn Rows, queue: &Text, scope: &Scope) -> Result<Option<Ms>> {
    let until = read_record(rows, queue, scope).await?.map(|record| record.due_at.unwrap_or(Ms::MAX));
    let until = match scope {
        Scope::Group(_) => until,
        // The store's list of paused names decides, because a pause that was made in format 1 has no record.
        Scope::Name(name) => rows.pauses(queue).await?.contains(name).then(|| until.unwrap_or(Ms::MAX)),
    };
    Ok(until.filter(|until| *until > rows.now()))
}

/// The seqs of those jobs whose queue, name or group is paused.
pub async fn paused_jobs(rows: &dyn Rows, jobs: &[Arc<Job>]) -> Result<BTreeSet<Seq>> {
    let mut paused = BTreeSet::new();
    for queue in BTreeSet::from_iter(jobs.iter().map(|job| &job.queue)) {
        let own = Vec::from_iter(jobs.iter().filter(|job| job.queue == *queue));
        let groups = Vec::from_iter(own.iter().filter_map(|job| job.group().cloned()));
        let (names, groups) = try_join(rows.pauses(queue), paused_among(rows, queue, &groups)).await?;
        for job in own {
            let is_named = names.iter().any(|name| name.is_empty() || *name == job.name);
            paused.extend((is_named || job.group().is_some_and(|group| groups.contains(group))).then_some(job.seq));
        }
    }
    Ok(paused)
}

pub async fn paused_among(rows: &dyn Rows, queue: &Text, groups: &[Text]) -> Result<BTreeSet<Text>> {
    let keys: BTreeMap<_, _> = groups.iter().map(|group| (Scope::Group(group.clone()).key(), group)).collect();
    let records = rows.records(queue, RecordKind::Pause, Records::Keys(keys.keys().cloned().collect())).await?;
    let holding = records.iter().filter(|record| is_pause_in_force(record, rows.now()));
    Ok(holding.filter_map(|record| keys.get(&record.key).copied().cloned()).collect())
}

/// Returns the first `limit` groups after `after` that have a pause record, each with the time its pause ends.
pub async fn paused_groups_after(
    rows: &dyn Rows,
    queue: &Text,
    after: &str,
    limit: usize,
) -> Result<BTreeMap<Text, Ms>> {
    // A tab sorts before every character that a name may contain, so the range starts just past `after`. "!" is the
    // character after a space, so the range ends past the last group.
    let between = Records::Between { from: arcstr::format!("group {after}\t"), to: "group!".into(), limit };
    let end = |record: Record| Some((record.key.strip_prefix("group ")?.into(), record.due_at.unwrap_or(Ms::MAX)));
    Ok(rows.records(queue, RecordKind::Pause, between).await?.into_iter().filter_map(end).collect())
}

impl Draft<'_> {
    /// Parks about `most` jobs in all from the fronts of these groups, and returns whether it parked any.
    pub(in crate::engine) async fn park(&mut self, queue: &Text, groups: Vec<Text>, most: usize) -> Result<bool> {
        let (limit, line) = (most.div_ceil(groups.len().max(1)), Line::Groups(groups));
        let fronts = Select::Next { queue: queue.clone(), line, limit, newest_first: false, names: None };
        let jobs = self.load(fronts, Depth::Outline).await?;
        jobs.iter().try_for_each(|job| self.apply(job, &EngineEdit::Park.into()).map(drop))?;
        Ok(!jobs.is_empty())
    }

    fn put_pause(&mut self, queue: &Text, scope: &Scope, until: Option<Ms>) {
        // The value is a random stamp, by which a resume notices that the record has been written again meanwhile.
        let value = until.map(|_| Json::of(&self.at().ids.random()));
        let due_at = until.filter(|until| *until < Ms::MAX);
        self.plan.records.push(Record {
            queue: queue.clone(),
            kind: RecordKind::Pause,
            key: scope.key(),
            value,
            due_at,
        });
    }
}

impl Engine {
    /// Pauses the scope for `duration`, or until a resume. A pause that is already in force is never shortened.
    pub async fn pause(&self, queue: Text, scope: Scope, duration: Option<Ms>) -> Result<()> {
        check_name("queue name", &queue)?;
        let asked = (queue.clone(), scope.clone());
        let until = self.change(move |draft| {
            Box::pin(async move {
                let (queue, scope) = asked;
                draft.lock(CLAIMS, &queue).await?;
                let wanted = duration.map_or(Ms::MAX, |duration| draft.at().now + duration);
                let until = paused_until(draft.rows, &queue, &scope).await?.map_or(wanted, |until| until.max(wanted));
                draft.put_pause(&queue, &scope, Some(until));
                if let Scope::Group(group) = scope {
                    draft.park(&queue, vec![group], draft.engine.store.rows_per_step()).await?;
                }
                Ok(until)
            })
        });
        let until = until.await?;
        if let Scope::Name(name) = scope {
            self.set_paused(queue.clone(), name, true).await?;
            // The poll that this triggers also makes workers recheck their prefetched jobs before starting them.
            self.announce_settings(queue.clone()).await;
        }
        if until < Ms::MAX {
            self.tell_due(&queue, until);
        }
        Ok(())
    }

    pub async fn resume(&self, queue: Text, scope: Scope) -> Result<()> {
        check_name("queue name", &queue)?;
        let asked = (queue.clone(), scope.clone());
        let fall_due = self.change(move |draft| {
            Box::pin(async move {
                draft.lock(CLAIMS, &asked.0).await?;
                draft.put_pause(&asked.0, &asked.1, Some(0));
                Ok(())
            })
        });
        fall_due.await?;
        self.end_pause(&queue, scope).await
    }

    pub async fn is_paused(&self, queue: Text, scope: Scope) -> Result<bool> {
        self.read(move |rows| Box::pin(async move { Ok(paused_until(rows, &queue, &scope).await?.is_some()) })).await
    }

    /// Lists the pauses that are in force, with the pauses of groups first.
    pub async fn list_pauses(&self, queue: Text) -> Result<Vec<PauseInfo>> {
        let all = self.pause_ends(queue, true).await?.into_iter().filter(|(_, until)| *until > self.store.now());
        let show = |(scope, until): (Scope, Ms)| {
            let until = (until < Ms::MAX).then_some(Instant(until));
            match scope {
                Scope::Name(name) => {
                    PauseInfo { job_name: (!name.is_empty()).then(|| name.to_string()), group: None, until }
                }
                Scope::Group(group) => PauseInfo { job_name: None, group: Some(group.to_string()), until },
            }
        };
        Ok(all.map(show).collect())
    }

    /// Returns each pause with its end time. That time may be in the past if no worker has been running to end the
    /// pause.
    pub(in crate::engine) async fn pause_ends(&self, queue: Text, with_groups: bool) -> Result<Vec<(Scope, Ms)>> {
        check_name("queue name", &queue)?;
        self.read(move |rows| {
            Box::pin(async move {
                let names = rows.pauses(&queue).await?.into_iter().map(|name| (Scope::Name(name).key(), Ms::MAX));
                let mut ends: BTreeMap<_, _> = names.collect();
                let which = if with_groups { Records::All } else { Records::Keys(ends.keys().cloned().collect()) };
                for record in rows.records(&queue, RecordKind::Pause, which).await? {
                    if ends.contains_key(&record.key) || matches!(Scope::of_key(&record.key), Scope::Group(_)) {
                        ends.insert(record.key, record.due_at.unwrap_or(Ms::MAX));
                    }
                }
                Ok(ends.into_iter().map(|(key, until)| (Scope::of_key(&key), until)).collect())
            })
        })
        .await
    }

    /// Ends a page of the pauses whose time is up, and returns how many it found.
    pub async fn end_due_pauses(&self, queue: &Text) -> Result<usize> {
        let due = self.due_records(queue, RecordKind::Pause, PAUSES_PER_SWEEP).await?;
        for record in &due {
            self.end_pause(queue, Scope::of_key(&record.key)).await?;
        }
        Ok(due.len())
    }

    async fn end_pause(&self, queue: &Text, scope: Scope) -> Result<()> {
        let mut unparking = self.begin_unparking(queue, &scope).await?;
        loop {
            let step = self.change(move |draft| Box::pin(unparking.unpark_page(draft)));
            unparking = match (step.await?, &scope) {
                (UnparkProgress::MoreToUnpark(next), _) => next,
                (UnparkProgress::Superseded, _) => self.begin_unparking(queue, &scope).await?,
                (UnparkProgress::PausedAgain, Scope::Name(name)) => {
                    self.set_paused(queue.clone(), name.clone(), true).await?;
                    // That pause may have been resumed in turn, before the name was paused here.
                    if self
                        .stored_pause(queue, &scope)
                        .await?
                        .is_some_and(|record| is_pause_in_force(&record, self.now()))
                    {
                        return Ok(());
                    }
                    self.begin_unparking(queue, &scope).await?
                }
                (UnparkProgress::PausedAgain | UnparkProgress::Done, _) => break,
            };
            self.move_to_runtime_thread().await;
        }
        self.tell(Signal::Wake(queue.clone()));
        Ok(())
    }

    async fn stored_pause(&self, queue: &Text, scope: &Scope) -> Result<Option<Record>> {
        let (queue, scope) = (queue.clone(), scope.clone());
        self.read(move |rows| Box::pin(async move { read_record(rows, &queue, &scope).await })).await
    }

    async fn begin_unparking(&self, queue: &Text, scope: &Scope) -> Result<Unparking> {
        let record = self.stored_pause(queue, scope).await?;
        if record.as_ref().is_some_and(|record| is_pause_in_force(record, self.now())) {
            // With no stamp, the first page starts over if the pause has ended by then.
            return Ok(Unparking { queue: queue.clone(), scope: scope.clone(), stamp: None, kept: None });
        }
        if let Scope::Name(name) = scope {
            self.set_paused(queue.clone(), name.clone(), false).await?;
        }
        Ok(Unparking { queue: queue.clone(), scope: scope.clone(), stamp: record.and_then(|it| it.value), kept: None })
    }
}

/// How far a resume has got.
#[derive(Clone)]
struct Unparking {
    queue: Text,
    scope: Scope,
    stamp: Option<Json>,
    /// The last of a group's jobs that stays parked because its name is paused too: its index among the group's parked
    /// jobs, and its rank in their order. The next page starts with that job.
    kept: Option<(usize, Rank)>,
}

type Rank = (i64, i64);

fn rank_of(job: &Job) -> Rank {
    let Placement { tier, place, .. } = Placement::of(job);
    (tier, place)
}

enum UnparkProgress {
    MoreToUnpark(Unparking),
    /// Another pause and resume have come in between. That pause may have parked jobs that this resume had passed, and
    /// the other resume's process may have died.
    Superseded,
    PausedAgain,
    Done,
}

impl Unparking {
    async fn unpark_page(self, draft: &mut Draft<'_>) -> Result<UnparkProgress> {
        let Self { queue, scope, .. } = &self;
        draft.lock(CLAIMS, queue).await?;
        match read_record(draft.rows, queue, scope).await? {
            Some(record) if is_pause_in_force(&record, draft.at().now) => return Ok(UnparkProgress::PausedAgain),
            Some(record) if record.value != self.stamp => return Ok(UnparkProgress::Superseded),
            _ => {}
        }
        if let Scope::Group(group) = scope {
            let (skip, limit) = (self.kept.map_or(0, |(index, _)| index), draft.engine.store.rows_per_step());
            let parked = Select::Parked { queue: queue.clone(), groups: vec![group.clone()], skip, limit };
            let (mut jobs, names) = (draft.load(parked, Depth::Outline).await?, draft.rows.pauses(queue).await?);
            jobs.sort_by_key(|job| rank_of(job));
            // Kept jobs have been resumed or removed since the last page, so this page has skipped other jobs.
            if self.kept.is_some_and(|(_, rank)| jobs.first().is_none_or(|first| rank_of(first) > rank)) {
                return Ok(UnparkProgress::MoreToUnpark(Self { kept: None, ..self }));
            }
            jobs.iter().try_for_each(|job| draft.apply(job, &EngineEdit::Touch.into()).map(drop))?;
            if jobs.len() == limit {
                let kept = jobs.iter().filter(|job| names.contains(&job.name)).enumerate().last();
                let kept = kept.map(|(nth, job)| (skip + nth, rank_of(job)));
                return Ok(UnparkProgress::MoreToUnpark(Self { kept, ..self }));
            }
        }
        draft.put_pause(queue, scope, None);
        Ok(UnparkProgress::Done)
    }
}
