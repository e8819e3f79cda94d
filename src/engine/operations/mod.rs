//! Queries for operators: finding jobs, listing groups and workers, and reading a queue's health and history.

mod audit;
mod groups;
mod history;
mod overview;
mod runnable;
mod search;
mod walk;
mod workers;

pub use self::audit::{AuditEntry, DEFAULT_AUDIT_RETENTION};
pub use self::groups::GroupInfo;
pub use self::history::{FailureInfo, HistoryRange, HistoryStep};
pub use self::overview::Overview;
pub use self::search::Found;
pub use self::workers::{WorkerInfo, WorkerReport};

pub(super) use self::history::{History, Stored, failure_records};
pub(super) use self::walk::{Walk, depth_for, stride_for};
pub(super) use self::workers::Roster;
