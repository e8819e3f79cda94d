//! Turns the edits that are queued under a lease into a write. An edit applies only while the row still has the lease's
//! fencing token and holder.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Worker;
use super::leases::{PendingEdits, UnconfirmedWrite};
use crate::engine::{Committed, FlowLocks};
use crate::job::{Edit, EntryKind, Job, Moment, Transition, UserEdit, WorkerEdit};
use crate::store::{EntryRange, Rows};
use crate::{Error, Few, Result};

/// The result of applying a lease's queued edits to the job's row, one after another.
#[derive(Clone, Default)]
pub struct AppliedEdits {
    /// The job after the edits, or `None` if its row no longer exists.
    pub job: Option<Arc<Job>>,
    pub transitions: Few<Transition>,
    /// The edits that were refused, by index.
    pub refused: Vec<(usize, Error)>,
    /// How many of the queued edits this result covers. The remaining edits go in the next round.
    pub edits: usize,
    /// The transitions were committed earlier, by a write whose reply was lost.
    pub is_recognised: bool,
    /// The store had lost some of the run's work, so the job was released in place of the edits.
    pub is_given_up: bool,
}

pub fn apply_edits(row: Option<Arc<Job>>, held: &Job, edits: &[Edit], at: Moment) -> AppliedEdits {
    let mut applied = AppliedEdits { job: row, edits: edits.len(), ..AppliedEdits::default() };
    for (nth, edit) in edits.iter().enumerate() {
        let leased = applied.job.as_ref().filter(|job| job.is_leased_like(held));
        match leased.ok_or_else(|| Error::LockLost { id: held.id.to_string() }).and_then(|job| edit.apply(job, at)) {
            Ok(Some(transition)) => {
                applied.job = Some(transition.job.clone());
                applied.transitions.push(transition);
            }
            Ok(None) => {}
            Err(error) => applied.refused.push((nth, error)),
        }
    }
    applied
}

impl AppliedEdits {
    pub fn attempted(&self) -> Option<UnconfirmedWrite> {
        (!self.transitions.is_empty() && !self.is_given_up)
            .then(|| UnconfirmedWrite { transitions: self.transitions.clone(), edits: self.edits })
    }

    fn recognise(row: &Arc<Job>, attempted: &UnconfirmedWrite) -> Option<Self> {
        // A renewal changes `lock_until` without changing the version, so that field is left out of the comparison.
        let written = Job { lock_until: row.lock_until, ..Job::clone(&attempted.transitions.last()?.job) };
        let UnconfirmedWrite { transitions, edits } = attempted.clone();
        (written == **row).then(|| Self {
            job: Some(row.clone()),
            transitions,
            edits,
            is_recognised: true,
            ..Self::default()
        })
    }

    /// Refuses all the edits and releases the job. The store has lost work that this run relies on, so a new run must
    /// continue from what is stored.
    fn give_up(row: Option<Arc<Job>>, held: &Job, edits: &[Edit], at: Moment) -> Self {
        let refused = (0..edits.len()).map(|nth| (nth, Error::LockLost { id: held.id.to_string() })).collect();
        Self {
            refused,
            edits: edits.len(),
            is_given_up: true,
            ..apply_edits(row, held, &[WorkerEdit::Release.into()], at)
        }
    }
}

/// Whether the row is still under the run's lease but lacks something that the run has already seen, such as a step or
/// a delivery. That happens when the store loses its last writes, for example in a failover.
async fn has_lost_work(rows: &dyn Rows, row: Option<&Job>, held: &Job) -> Result<bool> {
    let Some(row) = row.filter(|row| row.version != held.version && row.is_leased_like(held)) else { return Ok(false) };
    let range = EntryRange::of(row, EntryKind::Message, row.deliveries_to_check(held));
    let deliveries = if range.extent.is_empty() { Vec::new() } else { rows.entries(vec![range]).await? };
    Ok(row.has_lost_work_of(held, &Vec::from_iter(deliveries.into_iter().map(|(_, delivery)| delivery))))
}

fn step_count(job: &Job) -> i64 {
    job.details().entries.of(EntryKind::Step).next
}

/// Whether the edits can be written without reading the row first, guarded only by the row's version. They cannot if
/// the worker's copy of the row may be out of date, or if the edits may change other jobs too.
pub fn can_write_without_reading(job: &Job, pending: &PendingEdits) -> bool {
    // New options may make the job's end reach other jobs.
    let changes_options = pending.edits.iter().any(|edit| matches!(edit, Edit::User(UserEdit::UpdateOptions(_))));
    let is_alone = !(job.reaches_others() || changes_options) || pending.edits.iter().all(Edit::affects_only_its_job);
    !pending.is_in_doubt && is_alone && pending.edits.iter().all(|edit| edit.call().is_none())
}

impl Worker {
    /// Stores edits in a transaction that reads each row first, and that also updates related jobs, such as a flow's
    /// parent. What the transaction tried to write is returned even after an error, so that the next round can tell
    /// whether a commit whose reply was lost took effect.
    pub(super) async fn record_in_transaction(
        &self,
        work: &[(Arc<Job>, PendingEdits)],
    ) -> (Result<Committed<()>>, Vec<AppliedEdits>) {
        let mut locks = FlowLocks::NONE;
        for (job, _) in work.iter().filter(|(_, pending)| !pending.edits.is_empty()) {
            locks.add(job);
        }
        let asked: Arc<[_]> = work
            .iter()
            .map(|(job, pending)| (job.clone(), pending.edits.clone(), pending.unconfirmed.clone()))
            .collect();
        let tried = Arc::new(Mutex::new(Vec::new()));
        let report = tried.clone();
        let committed = self.engine.commit(locks, move |draft| {
            Box::pin(async move {
                let recordings = asked.iter().flat_map(|(_, edits, _)| edits).filter_map(Edit::call);
                draft.lock_throttles(recordings.filter_map(|it| Some(it.ask()?.name.clone())).collect()).await?;
                let mut seqs: Vec<_> = asked.iter().map(|(job, ..)| job.seq).collect();
                seqs.sort_unstable();
                let ending = asked.iter().filter(|(_, edits, _)| {
                    edits.iter().any(|edit| matches!(edit, Edit::Worker(WorkerEdit::Complete(_))))
                });
                let rows = draft.load_with_parents(seqs, ending.map(|(job, ..)| &**job).collect()).await?;
                let rows: HashMap<_, _> = rows.into_iter().map(|row| (row.seq, row)).collect();
                let (mut all, mut asks) = (Vec::with_capacity(asked.len()), Vec::new());
                for (held, edits, unconfirmed) in asked.iter() {
                    let row = rows.get(&held.seq).filter(|row| row.is_same_job(held)).map(|row| draft.current(row));
                    let steps_before = row.as_deref().map_or(0, step_count);
                    let recognised = row
                        .as_ref()
                        .zip(unconfirmed.as_ref())
                        .and_then(|(row, attempted)| AppliedEdits::recognise(row, attempted));
                    let applied = match recognised {
                        Some(recognised) => recognised,
                        None if has_lost_work(draft.rows, row.as_deref(), held).await? => {
                            AppliedEdits::give_up(row, held, edits, draft.at())
                        }
                        None => apply_edits(row, held, edits, draft.at()),
                    };
                    if !applied.is_recognised {
                        applied.transitions.iter().for_each(|transition| draft.record(transition.clone()));
                        let recorded = steps_before..applied.job.as_deref().map_or(0, step_count);
                        let calls = edits.iter().filter_map(Edit::call).filter(|call| recorded.contains(&call.number));
                        let calls = Vec::from_iter(calls);
                        asks.extend(calls.iter().filter_map(|it| Some((held.clone(), it.number, it.ask()?))));
                        draft.start_calls(held, calls).await?;
                    }
                    if edits.iter().any(|edit| matches!(edit, Edit::User(UserEdit::Cancel)))
                        && applied.job.as_ref().is_some_and(|job| job.is_cancelled())
                    {
                        draft.cancel_descendants(held).await?;
                    }
                    all.push(applied);
                }
                if !asks.is_empty() {
                    draft.answer_throttles(asks).await?;
                    // A run must see its record and the answer together, or it would take itself to be in line.
                    all.iter_mut().flat_map(|applied| &mut applied.job).for_each(|job| *job = draft.current(job));
                }
                *report.lock() = all;
                Ok(())
            })
        });
        (committed.await, std::mem::take(&mut *tried.lock()))
    }
}
