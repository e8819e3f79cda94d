//! The ways in which a job forgets recorded steps so that they run again: all of its steps, the steps from a named step
//! on, or the steps that were undone.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::recorded::{Forgetting, Records};
use super::{StepKind, StepRecord, StepState, Workflow, damaged_steps};
use crate::job::output::Mark;
use crate::job::{AttemptStatus, Change, Entry, EntryKind, EventType, Job, Json, Moment, State};
use crate::{Error, Result};

/// The steps that a retry forgets and runs again: every step from the index `from` on.
#[derive(Clone, Copy, Debug)]
pub struct Forget {
    from: u32,
    output: Mark,
    /// How many of the remaining steps have an `undo`.
    undoable: u32,
}

impl Forget {
    /// Works out from a finished job's step entries what a retry must forget, or returns `None` if nothing. `from_step`
    /// is the name of a step or of a scope.
    pub fn of(job: &Job, entries: &[Entry], from_step: Option<&str>) -> Result<Option<Self>> {
        let records = Records::read(entries).map_err(|error| damaged_steps(job, &error))?.by_index;
        let named = from_step.map(|name| {
            let found = records.values().find(|it| it.name == name || it.scope.iter().any(|scope| scope.name == name));
            let unknown = || Error::Range(format!("Invalid fromStep: job {:?} has no step named {name:?}", job.id));
            found.map(|record| record.index).ok_or_else(unknown)
        });
        // A step whose undo succeeded is forgotten. If the undo did not succeed, only the undo's record is forgotten.
        let undos = records.values().filter(|record| record.kind == StepKind::Undo);
        let first_tried = undos.clone().filter_map(|undo| undo.undoes).min();
        let undone = undos.map(|undo| undo.undoes.filter(|_| undo.state == StepState::Completed).unwrap_or(undo.index));
        let named = named.transpose()?;
        let from = undone.chain(named).min();
        if let Some(from) = from {
            // A user who names a step has chosen to repeat the steps from there on, and to keep the earlier ones.
            let unchosen = named.map_or(first_tried.unwrap_or(from).min(from)..u32::MAX, |named| from..named);
            refuse_uncertain_step(job, &records, unchosen)?;
        }
        Ok(from.map(|from| Self {
            from,
            output: records.get(&from).map(|record| record.output).unwrap_or_default(),
            undoable: records.range(..from).filter(|(_, record)| record.has_undo).count() as u32,
        }))
    }
}

/// Refuses a retry past a step whose undo has not succeeded. Running the step again could charge twice, and keeping it
/// could ship an order whose refund did go through. So the user must choose, with `fromStep` or `fromStart`.
fn refuse_uncertain_step(job: &Job, records: &BTreeMap<u32, StepRecord>, among: Range<u32>) -> Result<()> {
    let completed = records.values().filter(|record| record.state == StepState::Completed);
    let undone: HashSet<_> = completed.filter_map(|undo| undo.undoes).collect();
    let left = records.range(among).find(|(index, record)| record.has_undo && !undone.contains(index));
    left.map_or(Ok(()), |(_, step)| {
        Err(Error::Conflict(format!(
            "Cannot retry job {:?}: step {} was not undone, or only in part. Check whether it is still in effect, and \
             then retry with fromStep or fromStart. It can be kept only if no older step has been undone",
            job.id,
            step.title()
        )))
    })
}

/// What `job.restart` asks for.
#[derive(Debug)]
pub struct Restart {
    pub(super) data: Json,
    /// The deliveries before this entry number are dropped. The unread messages among them are in `carried_messages`, and
    /// are appended to the inbox again.
    pub(super) deliveries_from: i64,
    pub(super) carried_messages: Vec<Json>,
}

impl Job {
    pub(in crate::job) fn forget_from(&mut self, Forget { from, output, undoable }: Forget) -> Change {
        let details = self.details_mut();
        let entry = details.append(EntryKind::Step, Json::of(&Forgetting { forget: from }));
        (details.workflow.undoable, details.workflow.has_undone) = (undoable, false);
        self.withdraw_from(from, output, entry);
        Change::Output
    }

    /// Forgets the job's steps, messages and output.
    pub(in crate::job) fn forget_all(&mut self) {
        let details = self.details_mut();
        details.drop_entries(EntryKind::Step);
        details.drop_entries(EntryKind::Message);
        details.workflow = Workflow { ids_from: details.entries.of(EntryKind::Message).next, ..Workflow::default() };
        self.withdraw_all();
    }

    pub(in crate::job) fn restart(&mut self, restart: &Restart, at: Moment) -> EventType {
        self.end_run(AttemptStatus::Postponed, None, at);
        self.data = restart.data.clone();
        let details = self.details_mut();
        details.drop_entries(EntryKind::Step);
        details.entries.of_mut(EntryKind::Message).first = restart.deliveries_from;
        restart.carried_messages.iter().for_each(|delivery| _ = details.append(EntryKind::Message, delivery.clone()));
        let Workflow { unread, ids_from, revivals, .. } = details.workflow;
        details.workflow = Workflow { unread, ids_from, revivals, ..Workflow::default() };
        // Each restart gets all of the job's attempts afresh. Otherwise an endless loop would run out of attempts.
        (details.attempts_forgiven, details.stalls, details.failure) = (details.attempts_made, 0, None);
        self.withdraw_all();
        self.enter(State::Waiting, at);
        EventType::Released
    }
}
