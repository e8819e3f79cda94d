//! A job's inbox, which holds its deliveries: messages, the outcomes of the children that it called, the answers
//! of throttles, and promotions.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::record::Call;
use super::{Restart, StepError, StepRecord, StepState};
use crate::clock::Ms;
use crate::input::{Name, check_name};
use crate::job::details::is_default;
use crate::job::throttle::Invitation;
use crate::job::{Change, Entry, EntryKind, Job, Json, Moment, State, Text, check_payload};
use crate::{Error, Result};

const MOST_UNREAD: u32 = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Message {
        name: Text,
        value: Json,
        id: Option<Text>,
        /// For a message that a restart has appended again, the entry number that the message first had. That number
        /// keeps the message's place in the order.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first: Option<i64>,
    },
    Outcome {
        call: i64,
        outcome: Result<Json, StepError>,
        /// The child's id.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        child: Option<Text>,
        /// The call added no child, and waited for the job that had its id or key.
        #[serde(default, skip_serializing_if = "is_default")]
        is_shared: bool,
    },
    /// The answer to the throttle step that asked with this record: leave to pass, or else an invitation to ask again.
    Throttle { record: i64, invitation: Option<Invitation> },
    /// The job was promoted while it was suspended. This ends the sleeps and backoffs that were recorded before the
    /// step entry `before`.
    Promotion { before: i64 },
}

/// A delivery as it is stored: the time at which it was sent, the job's epoch when it arrived, and the delivery itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Stamped<L>(pub Ms, pub u32, pub L);

impl Delivery {
    pub fn message(name: Text, value: Json, id: Option<Name>, max_payload_bytes: usize) -> Result<Self> {
        check_name("message name", &name)?;
        check_payload("message", &value, max_payload_bytes)?;
        Ok(Self::Message { name, value, id: id.map(|id| id.0), first: None })
    }

    pub fn outcome_of(child: &Job, call: i64) -> Self {
        Self::outcome(child, call, false)
    }

    pub fn shared_outcome_of(job: &Job, call: i64) -> Self {
        Self::outcome(job, call, true)
    }

    fn outcome(child: &Job, call: i64, is_shared: bool) -> Self {
        let failed = child.failed_for_damaged_result();
        let child = failed.as_ref().unwrap_or(child);
        let failure = child.details().failure.as_ref();
        let error = || match child.is_cancelled() {
            true => StepError::new("JobCancelledError", "Job was cancelled".into(), "job_cancelled"),
            false => StepError {
                unrecoverable: failure.is_some_and(|failure| failure.is_unrecoverable),
                ..StepError::new("JobFailedError", failure.map_or("Job failed", |it| &it.reason).into(), "job_failed")
            },
        };
        Self::Outcome {
            call,
            outcome: child.result.clone().ok_or_else(error),
            child: Some(child.id.clone()),
            is_shared,
        }
    }

    /// The outcome for a call whose child could not be added.
    pub fn refusal(error: &Error, call: i64) -> Self {
        Self::Outcome { call, outcome: Err(StepError::of(error)), child: None, is_shared: false }
    }

    pub fn is_message(&self) -> bool {
        matches!(self, Self::Message { .. })
    }

    /// The number of the entry by which a job remembers this message's id.
    pub fn id_entry(&self) -> Option<i64> {
        if let Self::Message { id: Some(id), .. } = self { Some(Entry::number_for(id)) } else { None }
    }
}

impl Job {
    /// Whether the job has already received a message with some id. `id_entry` is the entry that [`Delivery::id_entry`]
    /// names, and its body is the number of the earlier message.
    pub fn has_had(&self, id_entry: &Entry) -> bool {
        id_entry.body.as_str().parse().is_ok_and(|number: i64| number >= self.details().workflow.ids_from)
    }

    pub(in crate::job) fn deliver(&mut self, delivery: &Delivery, sent_at: Option<Ms>, at: Moment) -> Result<Change> {
        if delivery.is_message() {
            // The limit does not apply to a message from a caller's transaction. That transaction has already
            // committed, so the sender can no longer be told of a refusal.
            if self.details().workflow.unread >= MOST_UNREAD && sent_at.is_none() {
                return Err(Error::Range(format!(
                    "Too many messages: job {:?} has {MOST_UNREAD} that it has not read",
                    self.id
                )));
            }
            self.details_mut().workflow.unread += 1;
        }
        if matches!(delivery, Delivery::Outcome { is_shared: true, .. }) {
            self.details_mut().workflow.has_shared_calls = true;
        }
        let number = self.file(delivery, sent_at.unwrap_or(at.now));
        delivery.id_entry().inspect(|id| self.details_mut().put(EntryKind::MessageId, *id, Json::of(&number)));
        Ok(match (self.state, delivery) {
            // The worker that asked sees this answer in its own commit, so it needs no signal.
            (State::Active, Delivery::Throttle { invitation: None, .. }) => Change::Quiet,
            (State::Active, _) => Change::Delivery,
            _ => self.wake_for(delivery, at),
        })
    }

    pub(super) fn file(&mut self, delivery: &Delivery, sent_at: Ms) -> i64 {
        let body = Json::of(&Stamped(sent_at, self.epoch(), delivery));
        self.details_mut().append(EntryKind::Message, body)
    }
}

pub(super) struct Message {
    pub number: i64,
    /// The message's place among the messages of the same name. It differs from `number` only after a restart.
    pub order: i64,
    pub at: Ms,
    pub value: Json,
}

pub(super) struct ChildOutcome {
    pub at: Ms,
    epoch: u32,
    outcome: Result<Json, StepError>,
    child: Option<Text>,
    is_shared: bool,
}

/// What kind of delivery has just been read, so that the waits which it may end can be checked.
pub(super) enum DeliveryNotice {
    Message(Text),
    /// The outcome of the call, or the answer to the throttle, that has this number.
    Outcome(i64),
    Promotion,
}

/// The deliveries that a run has read so far.
#[derive(Default)]
pub(super) struct Inbox {
    unread: HashMap<Text, VecDeque<Message>>,
    unread_count: u32,
    /// The total size of the unread messages.
    pub bytes: usize,
    /// The outcomes of called children, by the number of their call.
    outcomes: HashMap<i64, ChildOutcome>,
    /// When each throttle was answered and with which invitation, by the number of the record that asked.
    pub throttle_answers: HashMap<i64, (Ms, Option<Invitation>)>,
    /// The time of the last promotion, and the step entry number before which that promotion ends sleeps and backoffs.
    pub promotion: Option<(Ms, i64)>,
    /// The numbers of the messages that recorded steps have taken.
    pub taken: HashSet<i64>,
    ids: HashSet<Text>,
    /// By number, the `order` of each message that `job.restart` has carried over, for when a wait gives one back.
    pub carried_over: HashMap<i64, i64>,
}

impl Inbox {
    pub fn read(&mut self, entries: &[Entry]) -> serde_json::Result<Vec<DeliveryNotice>> {
        let mut news = Vec::new();
        for Entry { number, body, .. } in entries.iter().filter(|entry| entry.kind == EntryKind::Message) {
            let Stamped(at, epoch, delivery) = serde_json::from_str(body.as_str())?;
            match delivery {
                // Format 2 stored every repeat of a message id, and wrote no `MessageId` entry by which a sender could
                // detect a repeat. So repeats are also skipped here.
                Delivery::Message { id: Some(id), .. } if self.ids.contains(&id) => {}
                Delivery::Message { name, value, id, first } => {
                    self.ids.extend(id);
                    self.carried_over.extend(first.map(|first| (*number, first)));
                    if !self.taken.contains(number) {
                        self.put(name.clone(), Message { number: *number, order: first.unwrap_or(*number), at, value });
                        news.push(DeliveryNotice::Message(name));
                    }
                }
                // A child that is retried ends more than once. The child's first result counts, or else its last
                // failure.
                Delivery::Outcome { call, .. } if self.outcomes.get(&call).is_some_and(|it| it.outcome.is_ok()) => {}
                Delivery::Outcome { call, outcome, child, is_shared } => {
                    self.outcomes.insert(call, ChildOutcome { at, epoch, outcome, child, is_shared });
                    news.push(DeliveryNotice::Outcome(call));
                }
                Delivery::Throttle { record, invitation } => {
                    self.throttle_answers.insert(record, (at, invitation));
                    news.push(DeliveryNotice::Outcome(record));
                }
                Delivery::Promotion { before } => {
                    self.promotion = Some((at, before));
                    news.push(DeliveryNotice::Promotion);
                }
            }
        }
        Ok(news)
    }

    pub fn put(&mut self, name: Text, message: Message) {
        self.bytes += message.value.as_str().len();
        let line = self.unread.entry(name).or_default();
        line.insert(line.partition_point(|other| other.order < message.order), message);
        self.unread_count += 1;
    }

    pub fn oldest(&self, name: &Text) -> Option<&Message> {
        self.unread.get(name)?.front()
    }

    pub fn take(&mut self, name: &Text) -> Option<Message> {
        self.unread.get_mut(name)?.pop_front().inspect(|message| {
            (self.unread_count, self.bytes) = (self.unread_count - 1, self.bytes - message.value.as_str().len());
        })
    }

    pub fn count_unread_called(&self, name: &Text) -> usize {
        self.unread.get(name).map_or(0, VecDeque::len)
    }

    pub fn count_unread(&self) -> u32 {
        self.unread_count
    }

    /// The outcome of a call's child, if there is one. A failure counts only in the epoch in which it arrived, because
    /// a retry of the parent resumes the child.
    pub fn outcome_for(&self, call: &Call, epoch: u32) -> Option<&ChildOutcome> {
        self.outcomes.get(&call.number).filter(|ended| ended.outcome.is_ok() || ended.epoch == epoch)
    }

    pub fn take_outcome(&mut self, call: &mut Call) -> Result<Option<Json>, StepError> {
        let Some(ChildOutcome { outcome, child, .. }) = self.outcomes.remove(&call.number) else { return Ok(None) };
        // A child that was added again has a new id, and a call that was refused has no child.
        call.child = call.child.take().zip(child).map(|((queue, _), id)| (queue, id));
        outcome.map(Some)
    }

    /// Whether the call is still waiting although its child failed in an earlier epoch, as happens when the child was
    /// cancelled together with this job.
    pub fn child_failed_before(&self, record: &StepRecord, epoch: u32) -> bool {
        let call =
            record.call.as_ref().filter(|call| record.state == StepState::Waiting && call.resumed_in != Some(epoch));
        call.is_some_and(|call| self.outcomes.contains_key(&call.number) && self.outcome_for(call, epoch).is_none())
    }

    /// Whether the call has failed without adding a child: it was refused, or the job that it waited for has failed.
    pub fn has_no_own_child(&self, call: i64) -> bool {
        self.outcomes.get(&call).is_some_and(|ended| {
            let was_refused = |error: &StepError| error.name == "ConveyorError" && !error.unrecoverable;
            ended.outcome.as_ref().is_err_and(|error| ended.is_shared || was_refused(error))
        })
    }

    /// Builds a restart that carries the unread messages over. The unread messages at the end of the inbox stay where
    /// they are, and only earlier ones are appended again, so that a backlog is not copied at every restart.
    pub fn restart(&self, data: Json, deliveries_read: i64) -> Restart {
        let all = self.unread.iter().flat_map(|(name, line)| line.iter().map(move |it| (it.number, (name, it))));
        let (mut unread, mut deliveries_from): (BTreeMap<_, _>, _) = (all.collect(), deliveries_read);
        while unread.remove(&(deliveries_from - 1)).is_some() {
            deliveries_from -= 1;
        }
        let file_again = |(name, Message { order, at, value, .. }): (&Text, &Message)| {
            let delivery =
                Delivery::Message { name: name.clone(), value: value.clone(), id: None, first: Some(*order) };
            Json::of(&Stamped(*at, 0, delivery))
        };
        Restart { data, deliveries_from, carried_messages: unread.into_values().map(file_again).collect() }
    }
}
