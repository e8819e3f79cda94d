//! The context in which an operation runs: the engine, and who the caller is. The transport sets the caller, so that an
//! HTTP client cannot pass itself off as a handler.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::JobRef;
use crate::access::Access;
use crate::engine::{Engine, IdempotencyKey};
use crate::job::filter::Status;
use crate::job::{Job, State, Target, Text, UserEdit};
use crate::store::Lease;
use crate::worker::Worker;
use crate::{Error, Result};

pub struct Context {
    pub engine: Arc<Engine>,
    pub caller: Caller,
    pub access: Arc<Access>,
    /// Cancelled once the caller no longer waits for the reply. Only an operation that waits need look.
    pub abandoned: CancellationToken,
}

pub enum Caller {
    /// A client of the HTTP API, or the CLI.
    Client {
        /// The client is `@conveyor/core/client`, whose job objects need what those of this process do.
        is_javascript: bool,
        key: Option<IdempotencyKey>,
    },
    /// JavaScript in this process.
    Application,
    /// JavaScript in this process, through the job object that a handler was given.
    Handler(HandlerLease),
}

pub struct HandlerLease {
    /// `None` once the worker has closed.
    pub worker: Option<Arc<Worker>>,
    pub token: i64,
    /// The handler has returned or thrown, and was not aborted.
    pub has_ended: bool,
    pub is_in_step: bool,
}

impl Context {
    pub(super) fn is_over_http(&self) -> bool {
        matches!(self.caller, Caller::Client { .. })
    }

    pub(super) fn is_for_javascript(&self) -> bool {
        !matches!(self.caller, Caller::Client { is_javascript: false, .. })
    }

    pub(super) fn idempotency_key(&self) -> Option<&IdempotencyKey> {
        if let Caller::Client { key, .. } = &self.caller { key.as_ref() } else { None }
    }

    pub(super) async fn queue_names(&self) -> Result<Vec<Text>> {
        Ok(self.engine.queue_names().await?.into_iter().filter(|queue| self.access.reaches(queue)).collect())
    }

    /// Applies a user's edit to a job. A handler's edit goes through its worker, which keeps the edits in order and
    /// checks the lease. Any other edit goes straight to the engine. Returns `None` when a replay repeats an edit that
    /// an earlier run has made.
    pub(super) async fn edit(&self, job: JobRef, edit: UserEdit, if_state: Vec<Status>) -> Result<Option<Arc<Job>>> {
        let target = Target::from(job);
        match &self.caller {
            Caller::Handler(lease) if !(lease.has_ended && edit.outlives_handler()) => {
                let edit = edit.into();
                self.engine.check_edit(&edit)?;
                // The worker applies the edit only under the lease, so the job can be in no other state.
                Status::Is(State::Active).expect_among(&if_state, &target.id)?;
                let worker = lease.worker.as_ref().ok_or_else(|| Error::LockLost { id: target.id.to_string() })?;
                let held = Lease { seq: target.seq.unwrap_or_default(), token: lease.token };
                worker.edit(held, &target.id, edit, lease.is_in_step).await
            }
            _ => self.engine.edit_if(target, edit.into(), if_state).await.map(Some),
        }
    }
}
