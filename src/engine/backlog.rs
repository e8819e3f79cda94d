//! The work on links between jobs that one transaction leaves to the next: telling a job's dependants, or linking its
//! dependencies. The node that made the commit goes on at once. In case that node dies, the commit also writes a record,
//! which falls due for the workers of every queue.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Chore, Draft, Engine};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Json, Seq, Text};
use crate::store::{Depth, Record, RecordKind, Records, Select};

const TAKE_OVER_AFTER: Ms = 5_000;
const JOBS_PER_STEP: usize = 100;

/// The jobs whose backlogs this node is working off.
#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    stepped: Notify,
}

#[derive(Default)]
struct State {
    line: VecDeque<Seq>,
    in_line: HashSet<Seq>,
    in_step: Vec<Seq>,
    is_running: bool,
}

/// The record of a job that has a backlog, or its deletion if the job has none. A new job has no seq yet, so the key has
/// the job's name.
pub(super) fn backlog_record(job: &Job, now: Ms) -> Record {
    let key = arcstr::format!("{}\t{}\t{}", job.queue, job.id, job.created_at);
    let (value, due_at) = (job.has_backlog().then(|| Json::of(&job.seq)), Some(now + TAKE_OVER_AFTER));
    Record { queue: Text::default(), kind: RecordKind::Backlog, key, value, due_at }
}

fn select_for(record: &Record) -> Option<Select> {
    match record.value.as_ref()?.as_str().parse().ok()? {
        0 => {
            let mut parts = record.key.split('\t');
            Some(Select::Ids { queue: parts.next()?.into(), ids: vec![parts.next()?.into()] })
        }
        seq => Some(Select::Seqs(vec![seq])),
    }
}

impl Engine {
    pub(super) fn work_off_backlog(&self, jobs: impl IntoIterator<Item = Seq>) {
        let mut state = self.backlog.state.lock();
        for seq in jobs {
            if state.in_line.insert(seq) {
                state.line.push_back(seq);
            }
        }
        if !state.line.is_empty() && !std::mem::replace(&mut state.is_running, true) {
            drop(state);
            let engine = self.shared();
            self.run_in_place(async move { engine.keep_working_off().await });
        }
    }

    /// Returns once this node has no more to do for these jobs, or has left the rest to upkeep after an error.
    pub(super) async fn backlog_worked_off(&self, jobs: &HashSet<Seq>) {
        loop {
            let stepped = self.backlog.stepped.notified();
            let is_busy = |state: &State| state.line.iter().chain(&state.in_step).any(|seq| jobs.contains(seq));
            if !is_busy(&self.backlog.state.lock()) {
                return;
            }
            stepped.await;
        }
    }

    async fn keep_working_off(&self) {
        while let Some(seqs) = self.next_step() {
            self.move_to_runtime_thread().await;
            let left = self.change(move |draft| Box::pin(take_step(draft, seqs))).await;
            self.work_off_backlog(self.note_chore(Chore::Backlog, left).unwrap_or_default());
        }
    }

    fn next_step(&self) -> Option<Vec<Seq>> {
        let State { line, in_line, in_step, is_running } = &mut *self.backlog.state.lock();
        *in_step = line.drain(..line.len().min(JOBS_PER_STEP)).collect();
        in_step.iter().for_each(|seq| _ = in_line.remove(seq));
        *is_running = !in_step.is_empty();
        self.backlog.stepped.notify_waiters();
        is_running.then(|| in_step.clone())
    }

    /// Takes up the backlogs that their nodes have left, and returns how many records it handled.
    pub(super) async fn take_over_backlog(&self) -> Result<usize> {
        let taking = self.change(|draft| {
            Box::pin(async move {
                let due = Records::Due { limit: JOBS_PER_STEP };
                let mut seqs = Vec::new();
                for record in draft.rows.records(&Text::default(), RecordKind::Backlog, due).await? {
                    let job = match select_for(&record) {
                        Some(select) => draft.load(select, Depth::Outline).await?.pop(),
                        None => None,
                    };
                    let renewed = job.as_ref().map(|job| backlog_record(job, draft.at().now));
                    let renewed = renewed.filter(|renewed| renewed.key == record.key);
                    seqs.extend(job.filter(|_| renewed.is_some()).map(|job| job.seq));
                    draft.plan.records.push(renewed.unwrap_or(record.deletion()));
                }
                Ok((draft.plan.records.len(), seqs))
            })
        });
        let (count, seqs) = taking.await?;
        self.work_off_backlog(seqs);
        Ok(count)
    }
}

/// Returns the jobs that still have a backlog.
async fn take_step(draft: &mut Draft<'_>, mut seqs: Vec<Seq>) -> Result<Vec<Seq>> {
    seqs.sort_unstable();
    let mut jobs = draft.fetch(Select::Unlocked(seqs), Depth::Outline).await?;
    jobs.retain(|job| job.has_backlog());
    let notifiers = jobs.iter().filter(|job| job.news_for_dependants().is_some()).map(|job| job.seq).collect();
    let notifiers = draft.load(Select::Seqs(notifiers), Depth::Outline).await?;
    draft.tell_dependants(notifiers).await?;
    for job in &jobs {
        draft.link_more(job).await?;
    }
    Ok(jobs.iter().filter(|job| draft.current(job).has_backlog()).map(|job| job.seq).collect())
}
