//! A job's inbox: messages, the outcomes of the children that it called, and promotions.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::{StepError, StepKind, StepRecord, StepState};
use crate::clock::Ms;
use crate::input::{Name, check_name};
use crate::job::{Change, Entry, EntryKind, Job, Json, Moment, State, Text, check_payload};
use crate::{Error, Result};

const MOST_UNREAD: u32 = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Letter {
    Message {
        name: Text,
        value: Json,
        id: Option<Text>,
    },
    Outcome {
        call: i64,
        outcome: Result<Json, StepError>,
    },
    /// Ends the sleeps and backoffs that were recorded before this step entry.
    Promotion {
        before: i64,
    },
}

/// A letter as it is stored: when it came, and in which of the job's epochs.
#[derive(Serialize, Deserialize)]
struct Stamped<L>(Ms, u32, L);

impl Letter {
    pub fn message(name: Text, value: Json, id: Option<Name>, max_payload_bytes: usize) -> Result<Self> {
        check_name("message name", &name)?;
        check_payload("message", &value, max_payload_bytes)?;
        Ok(Self::Message { name, value, id: id.map(|id| id.0) })
    }

    pub fn outcome_of(child: &Job, call: i64) -> Self {
        let reason = child.details().failure.as_ref().map_or("Job failed", |failure| &failure.reason);
        let error = || match child.is_cancelled() {
            true => StepError::new("JobCancelledError", "Job was cancelled".into(), "job_cancelled"),
            false => StepError::new("JobFailedError", reason.into(), "job_failed"),
        };
        Self::Outcome { call, outcome: child.result.clone().ok_or_else(error) }
    }

    /// For a call whose child could not be added.
    pub fn refusal(error: &Error, call: i64) -> Self {
        Self::Outcome { call, outcome: Err(StepError::new("ConveyorError", error.to_string(), error.code())) }
    }

    pub fn is_message(&self) -> bool {
        matches!(self, Self::Message { .. })
    }
}

impl Job {
    pub(in crate::job) fn deliver(&mut self, letter: &Letter, at: Moment) -> Result<Change> {
        if letter.is_message() {
            if self.details().workflow.unread >= MOST_UNREAD {
                return Err(Error::Range(format!(
                    "Too many messages: job {:?} has {MOST_UNREAD} that it has not read",
                    self.id
                )));
            }
            self.details_mut().workflow.unread += 1;
        }
        self.file(letter, at);
        Ok(if self.state == State::Active { Change::Letter } else { self.wake_for(letter, at) })
    }

    pub(super) fn file(&mut self, letter: &Letter, at: Moment) {
        let body = Json::of(&Stamped(at.now, self.epoch(), letter));
        self.details_mut().append(EntryKind::Message, body);
    }
}

pub(super) struct Message {
    pub number: i64,
    pub at: Ms,
    pub value: Json,
}

pub(super) struct Outcome {
    pub at: Ms,
    pub epoch: u32,
    pub outcome: Result<Json, StepError>,
}

/// The letters that a run has read so far.
#[derive(Default)]
pub(super) struct Inbox {
    pub unread: HashMap<Text, VecDeque<Message>>,
    /// By call.
    pub outcomes: HashMap<i64, Outcome>,
    /// The last promotion's moment, and the step entry before which it counts.
    pub promotion: Option<(Ms, i64)>,
    /// The numbers of the messages that recorded steps have taken.
    pub taken: HashSet<i64>,
    ids: HashSet<Text>,
}

impl Inbox {
    /// Its child failed in an earlier epoch, as when it was cancelled with this job.
    pub fn is_spent_call(&self, record: &StepRecord, epoch: u32) -> bool {
        let is_open = record.kind == StepKind::Call && record.state == StepState::Waiting;
        is_open && self.outcomes.get(&record.since).is_some_and(|ended| ended.outcome.is_err() && ended.epoch != epoch)
    }

    pub fn read(&mut self, entries: &[Entry]) -> serde_json::Result<()> {
        for Entry { number, body, .. } in entries.iter().filter(|entry| entry.kind == EntryKind::Message) {
            let Stamped(at, epoch, letter) = serde_json::from_str(body.as_str())?;
            match letter {
                // Telling a repeat here spares the sender from reading the whole inbox.
                Letter::Message { id: Some(id), .. } if self.ids.contains(&id) => {}
                Letter::Message { name, value, id } => {
                    self.ids.extend(id);
                    if !self.taken.contains(number) {
                        self.unread.entry(name).or_default().push_back(Message { number: *number, at, value });
                    }
                }
                Letter::Outcome { call, outcome } => {
                    _ = self.outcomes.entry(call).or_insert(Outcome { at, epoch, outcome })
                }
                Letter::Promotion { before } => self.promotion = Some((at, before)),
            }
        }
        Ok(())
    }

    pub fn count_unread(&self) -> u32 {
        self.unread.values().map(|messages| messages.len() as u32).sum()
    }
}
