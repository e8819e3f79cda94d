//! Classifies the driver's errors as contention, temporary unavailability or a permanent failure.

use tokio_postgres::error::SqlState;

use crate::Error;
use crate::error::with_causes;

/// PgBouncer uses one error code for all its errors, so its permanent errors can be recognised only by their text.
const POOLER_REFUSALS: [&str; 7] = [
    "authentication failed",
    "login rejected",
    "no such ",
    "does not exist",
    "not allowed",
    "unsupported startup",
    "SSL required",
];

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        const LOST_A_RACE: [SqlState; 5] = [
            // The error of the statements that were pipelined behind a statement that lost a race.
            SqlState::IN_FAILED_SQL_TRANSACTION,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::T_R_SERIALIZATION_FAILURE,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::UNIQUE_VIOLATION,
        ];
        match error.code() {
            Some(code) if LOST_A_RACE.contains(code) => Self::Contended,
            Some(code) if code.code() == "CV001" => Self::UnknownEventLog,
            Some(&SqlState::INVALID_SCHEMA_NAME | &SqlState::UNDEFINED_TABLE) => Self::Store(format!(
                "PostgreSQL has lost this store's tables, or this role may not use its schema: {}",
                describe(&error)
            )),
            _ if is_temporary(&error) => Self::Unavailable(format!("PostgreSQL is unavailable: {}", describe(&error))),
            _ => Self::Store(format!("PostgreSQL: {}", describe(&error))),
        }
    }
}

pub fn is_temporary(error: &tokio_postgres::Error) -> bool {
    // The SQLSTATE classes of temporary errors: connection, transaction state (as on a read-only standby), insufficient
    // resources, operator intervention and system error.
    const CLASSES: [&str; 5] = ["08", "25", "53", "57", "58"];
    match error.code() {
        Some(&SqlState::PROTOCOL_VIOLATION) => !POOLER_REFUSALS.iter().any(|words| describe(error).contains(words)),
        Some(code) => CLASSES.iter().any(|class| code.code().starts_with(class)),
        None => {
            let io = std::error::Error::source(error).and_then(|source| source.downcast_ref::<std::io::Error>());
            // A rejected certificate is reported as `InvalidData`, and is not temporary.
            error.is_closed() || io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData)
        }
    }
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    // Use only the server's message. The error's detail can quote a row, which would leak a job's data.
    error.as_db_error().map_or_else(|| with_causes(error), |db| db.message().into())
}
