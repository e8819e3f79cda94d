//! Durable steps. Only the worker that holds a job's lease records steps, so that worker can decide everything about a
//! run in its own [`Replay`]. Any other process reaches the job by putting a [`Delivery`] in the job's inbox.

mod calls;
mod check;
mod divergence;
mod ending;
mod erasure;
mod failures;
mod forgetting;
mod inbox;
mod opening;
mod order;
mod protocol;
mod record;
mod recorded;
mod replay;
mod scopes;
mod suspension;
mod throttles;
mod tries;
mod undo;
mod view;
mod waits;

use serde::{Deserialize, Serialize};

pub use self::calls::{CallStart, Resumption};
pub use self::erasure::shared_calls;
pub(in crate::job) use self::erasure::without_copies;
pub use self::forgetting::{Forget, Restart};
pub use self::inbox::Delivery;
pub use self::protocol::{Answer, StepCommand};
pub use self::record::{Recording, StepError, StepKind, StepRecord, StepState};
pub use self::replay::{Effects, Limits, Replay};
pub use self::suspension::{Suspend, Suspension};
pub use self::view::{StepData, damaged_steps, expect_open_wait, view};

use super::details::is_default;
use super::{EntryKind, Job};
use crate::clock::Ms;

/// What a job's row stores about the job's steps. The field names are part of the storage format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// How many messages no `waitFor` has taken yet.
    #[serde(skip_serializing_if = "is_default")]
    pub unread: u32,
    /// The ids of the messages before this entry number no longer count as duplicates, because the job has since been
    /// retried from the start.
    #[serde(skip_serializing_if = "is_default")]
    pub ids_from: i64,
    /// How many times the job has been retried manually while it had recorded steps.
    #[serde(skip_serializing_if = "is_default")]
    pub revivals: u32,
    /// The last run failed, so the next run must follow the path that the recorded steps took.
    #[serde(skip_serializing_if = "is_default")]
    pub is_retrying: bool,
    /// The last run was suspended in the middle of plain async work. To give that work time to finish, the next run is
    /// not suspended for this long, unless it gets further first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stay: Option<Ms>,
    /// How many completed steps have an `undo` that has not completed.
    #[serde(skip_serializing_if = "is_default")]
    pub undoable: u32,
    /// Set while the job's failure is decided and its steps are being undone. The number counts the runs that failed to
    /// find every `undo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoing: Option<u32>,
    /// An `undo` has begun, so a retry must first forget the steps that were undone.
    #[serde(skip_serializing_if = "is_default")]
    pub has_undone: bool,
    /// A call has been answered by a job that is not this job's child. An erasure of that job must look here for copies.
    #[serde(skip_serializing_if = "is_default")]
    pub has_shared_calls: bool,
}

impl Job {
    /// The job's *epoch*, a number that grows when an attempt fails or the job is retried manually. A step's failure
    /// that the handler has not caught is replayed only within the same epoch. In a later epoch the step runs again.
    pub fn epoch(&self) -> u32 {
        self.details().attempts_made + self.details().workflow.revivals
    }

    pub fn has_steps(&self) -> bool {
        !self.details().entries.of(EntryKind::Step).is_empty()
    }

    pub fn is_suspended(&self) -> bool {
        self.details().workflow.suspension.is_some()
    }
}
