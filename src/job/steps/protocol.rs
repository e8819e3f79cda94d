//! What a handler's runner and its [`Replay`](super::Replay) say to each other. A step's *handle* is
//! its number among those that the run has opened. `js/steps/protocol.ts` is the other side.

use serde::{Deserialize, Serialize};

use super::{StepError, StepKind};
use crate::input::{Delay, Instant, Period, Positive};
use crate::job::backoff::Backoff;
use crate::job::{Json, Text};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// A kind, a name and options.
    Open(StepKind, Text, Json),
    /// A name, and the child's queue, name, options and data.
    Call(Text, Option<Text>, Text, Json, Json),
    /// A handle, a try, and its result unless that is `undefined`.
    Returned(usize, u32, Vec<Json>),
    /// A handle, a try, the error, and whether another try would be of no use.
    Threw(usize, u32, StepError, bool),
    /// The handler has gone on after this step's failure.
    Caught(usize),
    /// Whether anything awaits this step now.
    Heeded(usize, bool),
    /// The handle and try of the step that wrote them, if any; a size to acknowledge; and the chunks.
    Write(Option<(usize, u32)>, u64, Vec<Json>),
    /// The writes that follow come after the handler was given the outcome with this place in the order.
    Reached(i64),
    /// The handler can do no more with the outcomes that it has had, which are this many. It may
    /// still be busy with a call on its job.
    Idle { outcomes: u64, is_busy: bool },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    /// Call the step's function, as this try.
    Run(usize, u32),
    /// Abort that call: its time is up.
    TimedOut(usize, StepError),
    /// A handle, its place in the order of settling, and its result unless that is `undefined`.
    Resolved(usize, i64, Vec<Json>),
    Rejected(usize, i64, StepError),
    /// Output of this size is stored, or dropped.
    Written(u64),
    /// The run is over, and none of its promises is to settle.
    Suspended(()),
    /// The lease is gone, so nothing more will be answered.
    Gone(()),
}

/// The options of `job.step`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StepOptions {
    pub attempts: Option<Positive>,
    pub backoff: Option<Backoff>,
    pub timeout: Option<Period>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitOptions {
    pub timeout: Option<Delay>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum SleepOptions {
    Duration(Delay),
    Date(Instant),
}
