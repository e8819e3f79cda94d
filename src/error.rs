//! The crate's only error type. Its codes are public, because both JavaScript and the HTTP API expose them.

use crate::state::{State, UnknownState};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An argument of the wrong kind or shape.
    #[error("{0}")]
    Type(String),
    /// An argument of the right kind with a value that is not allowed.
    #[error("{0}")]
    Range(String),
    #[error("Job {id:?} not found in queue {queue:?}")]
    JobNotFound { queue: String, id: String },
    /// Something other than a job is missing.
    #[error("{0}")]
    NotFound(String),
    #[error("Job {id:?} is {current}, but must be {}", list(expected))]
    InvalidState { id: String, current: State, expected: &'static [State] },
    /// The caller made its change conditional on the job's state (`ifState`), and the job is in another state.
    #[error("{0}")]
    Moved(String),
    #[error("The lease on job {id:?} is gone, so its handler can no longer change it")]
    LockLost { id: String },
    /// Like `LockLost`, for a lease that was taken by hand. The job is not named, because the token may be forged.
    #[error("The lease is gone: its job has ended, timed out or been taken back, or the token is wrong")]
    LeaseGone,
    #[error("Group {group:?} is full: it allows at most {max} waiting jobs")]
    GroupFull { group: String, max: u32 },
    #[error("{0}")]
    Conflict(String),
    /// A cursor points at events that are no longer stored.
    #[error("{0}")]
    Gone(String),
    /// The caller of the HTTP API lacks a permission.
    #[error("{0}")]
    Forbidden(String),
    /// Trying again later may work. A write that fails this way may still have been committed.
    #[error("{0}")]
    Unavailable(String),
    /// The call conflicted with another transaction, and the store gave it up. Nothing was written, so it is safe to
    /// try again.
    #[error("The store is busy with another transaction")]
    Contended,
    /// A write lacked the events of a queue whose event log is new to this node. Nothing was written.
    #[error("The store has an event log that this process did not know of")]
    UnknownEventLog,
    /// An add's idempotency key has been used before. The text is the stored receipt, from which the add is answered.
    #[error("The request has been carried out already")]
    Repeated(String),
    /// The store refused, and will go on refusing until someone fixes the cause.
    #[error("{0}")]
    Store(String),
    #[error("The store is closed")]
    Closed,
    #[error("Internal error, please report it: {0}")]
    Internal(String),
}

impl Error {
    /// Whether a write that has failed with this error may have been committed all the same.
    pub(crate) fn may_have_committed(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Closed)
    }

    /// Changes the message of an error about invalid input. Any other error is returned unchanged.
    pub(crate) fn reword_invalid_input(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Type(message) => Self::Type(reword(message)),
            Self::Range(message) => Self::Range(reword(message)),
            other => other,
        }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Type(_) | Self::Range(_) => "invalid_argument",
            Self::JobNotFound { .. } => "job_not_found",
            Self::NotFound(_) => "not_found",
            Self::InvalidState { .. } | Self::Moved(_) => "invalid_job_state",
            Self::LockLost { .. } | Self::LeaseGone => "lock_lost",
            Self::GroupFull { .. } => "group_full",
            Self::Conflict(_) | Self::Repeated(_) => "conflict",
            Self::Gone(_) => "gone",
            Self::Forbidden(_) => "forbidden",
            Self::Unavailable(_) | Self::Contended | Self::UnknownEventLog => "unavailable",
            Self::Store(_) => "store_error",
            Self::Closed => "closed",
            Self::Internal(_) => "internal",
        }
    }

    pub fn not_found(queue: &str, id: &str) -> Self {
        Self::JobNotFound { queue: queue.into(), id: id.into() }
    }

    pub(crate) fn from_panic(payload: Box<dyn std::any::Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::Internal(text.unwrap_or("panic").into())
    }
}

/// An error with what JavaScript needs to make it an object of the right class.
#[derive(Clone, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ForJavaScript {
    /// The error's code, or `type` or `range` for a bad argument.
    kind: &'static str,
    message: String,
    current_state: Option<State>,
    expected_states: &'static [State],
}

impl ForJavaScript {
    pub fn of(error: &Error) -> Self {
        let (kind, current_state, expected_states) = match error {
            Error::Type(_) => ("type", None, &[][..]),
            Error::Range(_) => ("range", None, &[][..]),
            Error::InvalidState { current, expected, .. } => (error.code(), Some(*current), *expected),
            _ => (error.code(), None, &[][..]),
        };
        Self { kind, message: error.to_string(), current_state, expected_states }
    }
}

impl From<UnknownState> for Error {
    fn from(error: UnknownState) -> Self {
        Self::Range(error.to_string())
    }
}

fn list(states: &[State]) -> String {
    states.iter().map(State::to_string).collect::<Vec<_>>().join(" or ")
}

/// Formats an error and all its causes on one line. Network libraries put the useful detail in the innermost cause.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let mut parts: Vec<_> = chain.map(ToString::to_string).collect();
    parts.dedup();
    parts.join(": ")
}

/// Quotes a path for a message. Control characters are escaped as `{:?}` escapes them, but a backslash stays single, so
/// that a Windows path reads as the user typed it.
pub(crate) fn quoted_path(path: impl AsRef<std::path::Path>) -> String {
    format!("{:?}", path.as_ref()).replace("\\\\", "\\")
}
