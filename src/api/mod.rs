//! Every operation that a user can ask for, written once: its request, its reply, its permission and its call into the
//! engine. The Node.js binding, the HTTP routes and the CLI only carry requests and replies, and the TypeScript types
//! in `js/model/operations.ts` are generated from here.
//!
//! To add an operation, write its struct, list it in `operations!` below, give it a line in `http/routes.rs`, and run
//! `npm run build:operations`. `docs/architecture.md` has the full steps.

mod adding;
mod admission;
mod bulk;
mod context;
mod control;
mod editing;
mod event_log;
mod jobs;
mod leases;
mod monitoring;
mod queues;
mod request;
mod schedules;
mod schema;
mod search;
mod views;

use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

pub use adding::*;
pub use admission::address_in;
pub use bulk::*;
pub use context::{Caller, Context, HandlerLease};
pub use control::*;
pub use editing::*;
pub use event_log::*;
pub use jobs::*;
pub use leases::*;
pub use monitoring::*;
pub use queues::*;
pub use request::{Content, Fields, JobRef, MOST_PER_PAGE, read_request};
pub use schedules::*;
pub use search::*;

use crate::Result;
pub use crate::access::Permission;
use crate::access::TicketRight;

/// An operation. The implementing type is the request, and the type's name is the operation's name. Doc comments on the
/// request, the reply and their fields are published in the OpenAPI document and the generated TypeScript types.
pub trait Operation: DeserializeOwned + ToSchema + Send + 'static {
    const PERMISSION: Permission;
    const ALSO_ALLOWED_BY: Option<Permission> = None;
    /// The right with which a ticket's holder may ask for the operation, on the ticket's job.
    const TICKET_RIGHT: Option<TicketRight> = None;
    /// The request names no queue, and `run` itself leaves out or refuses the queues that the caller does not have. Any
    /// other operation without a queue is only for callers that have all queues.
    const KEEPS_TO_CALLERS_QUEUES: bool = false;
    const TAKES_IDEMPOTENCY_KEY: bool = matches!(Self::PERMISSION, Permission::Add);
    /// The request's fields that have the type [`Content`].
    const CONTENT: &[&str] = &[];
    type Reply: Serialize + ToSchema + Send + 'static;

    fn run(self, context: &Context) -> impl Future<Output = Result<Self::Reply>> + Send;

    /// The count that the audit log records for a bulk change.
    fn jobs_changed(_: &Self::Reply) -> Option<u64> {
        None
    }
}

pub fn name_of<O: Operation>() -> String {
    O::name().into()
}

/// A callback that is generic over the operation. [`find`] calls it, so that a transport which has only an operation's
/// name can get at the operation's type.
pub trait WithOperation {
    type Output;

    fn with<O: Operation>(self) -> Self::Output;
}

macro_rules! operations {
    ($($operation:ident)*) => {
        pub const NAMES: &[&str] = &[$(stringify!($operation)),*];

        /// Returns `None` if no operation has this name.
        pub fn find<W: WithOperation>(name: &str, transport: W) -> Option<W::Output> {
            match name {
                $(stringify!($operation) => Some(transport.with::<$operation>()),)*
                _ => None,
            }
        }
    };
}

operations! {
    AddJob AddJobs AddFlow AddFlows SendMessage
    GetJob ListJobs PeekJobs GetParent ListChildren ListDependencies GetChildrenValues GetGraph ListSteps
    CancelJob RetryJob PromoteJob RemoveJob UpdateData UpdateOptions ChangePriority ChangeDelay DetachJob
    UpdateProgress AddLog ClearLogs PostponeJob MoveToDelayed ReleaseJob WaitForChildren DiscardJob MoveToFailed
    FindJobs CountJobs LocateJobs
    RetryJobs CancelJobs RemoveJobs PromoteJobs DrainQueue CleanQueue ObliterateQueue EraseJobs
    ListQueues ListQueueNames GetQueue GetJobCounts CountInState GetLimiterUse
    GetKeyHolder ReleaseKey TakeNumbers ReadEvents PublishEvent
    ListSchedules RunSchedule RemoveSchedule PauseSchedule ResumeSchedule
    ClaimJobs GetLease RenewLease CompleteLease CompleteLeases FailLease ReleaseLease
    PauseQueue ResumeQueue IsPaused ListPauses GetSettings ConfigureQueue GetStoreSettings ConfigureStore
    GetGroupSettings ConfigureGroup
    ListOverviews GetOverview GetOldestWaitingAge GetHistory ListFailures ListGroups ListWorkers CollectMetrics
    GetAuditLog
}
