//! Takes the results and errors of erased jobs out of another job's steps and inbox.

use std::collections::HashMap;

use super::inbox::Stamped;
use super::{Delivery, StepError, StepRecord, StepState};
use crate::job::erasure::{Copies, ERASED_ERROR};
use crate::job::{Entry, EntryKind, Json, Text};

fn erased_result() -> StepError {
    let error = StepError::new("JobCancelledError", "The job has been erased".into(), "job_cancelled");
    StepError { unrecoverable: true, ..error }
}

/// Returns the error without its text, if it has the text of an erased job's error, perhaps as its cause.
fn without_text(error: &StepError, copies: &Copies) -> Option<StepError> {
    let is_in_details = |details: &Json| {
        copies.errors.iter().any(|error| details.as_str().contains(Json::string_of(error).trim_matches('"')))
    };
    (copies.has_error(&error.message) || error.details.as_ref().is_some_and(is_in_details)).then(|| StepError {
        message: ERASED_ERROR.into(),
        details: None,
        ..error.clone()
    })
}

/// Returns the entry's new body, or `None` if it has nothing to erase.
pub(in crate::job) fn without_copies(entry: &Entry, copies: &Copies) -> Option<Json> {
    if entry.kind == EntryKind::Message {
        let Stamped(at, epoch, mut delivery) = serde_json::from_str(entry.body.as_str()).ok()?;
        let Delivery::Outcome { call, outcome, .. } = &mut delivery else { return None };
        *outcome = Err(match outcome {
            Ok(_) => copies.calls.contains(call).then(erased_result)?,
            Err(error) => without_text(error, copies)?,
        });
        return Some(Json::of(&Stamped(at, epoch, delivery)));
    }
    let mut record: StepRecord = serde_json::from_str(entry.body.as_str()).ok()?;
    if record.result.is_some() && record.call.as_ref().is_some_and(|call| copies.calls.contains(&call.number)) {
        (record.state, record.result, record.error) = (StepState::Failed, None, Some(erased_result()));
    } else {
        record.error = Some(without_text(record.error.as_ref()?, copies)?);
    }
    Some(Json::of(&record))
}

/// The calls that were answered by a job which is not the caller's child, each with that job's queue and id. `entries`
/// are the caller's steps and inbox.
pub fn shared_calls(entries: &[Entry]) -> Vec<(i64, (Text, Text))> {
    let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind).map(|entry| entry.body.as_str());
    let calls = of_kind(EntryKind::Step).filter_map(|body| serde_json::from_str::<StepRecord>(body).ok()?.call);
    let queues = HashMap::<_, _>::from_iter(calls.filter_map(|call| Some((call.number, call.child?.0))));
    let shared = |body| match serde_json::from_str(body).ok()? {
        Stamped(_, _, Delivery::Outcome { call, child, is_shared: true, .. }) => {
            Some((call, (queues.get(&call)?.clone(), child?)))
        }
        _ => None,
    };
    of_kind(EntryKind::Message).filter_map(shared).collect()
}
