//! Durable steps. Only the holder of a job's lease records steps, so it works out a run in a [`Replay`]
//! of its own. Everyone else reaches a job through its inbox.

mod inbox;
mod opening;
mod protocol;
mod record;
mod replay;
mod suspension;
mod tries;
mod waits;

use serde::{Deserialize, Serialize};

pub use self::inbox::Letter;
pub use self::protocol::{Answer, Request};
pub use self::record::{Recording, StepData, StepError, StepKind, StepRecord, StepState, view};
pub use self::replay::{Effects, Replay};
pub use self::suspension::{Suspend, Suspension};

use super::{EntryKind, Job};

/// What a job's row knows of its steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// Messages that no step has taken.
    pub unread: u32,
    /// Retries by hand.
    pub revivals: u32,
    /// Runs in a row that suspended without having begun a step.
    pub idle_runs: u32,
}

impl Job {
    /// Grows when an attempt fails or the job is retried by hand. A step's failure that the
    /// handler has not caught holds only within its epoch.
    pub fn epoch(&self) -> u32 {
        self.details().attempts_made + self.details().workflow.revivals
    }

    pub(super) fn forget_steps(&mut self) {
        let details = self.details_mut();
        details.drop_entries(EntryKind::Step);
        details.drop_entries(EntryKind::Message);
        details.workflow = Workflow::default();
    }
}
