//! The audit log. Each entry is a record whose key sorts the newest first, and that is purged when it is too old.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::Found;
use super::search::invalid_cursor;
use crate::clock::Ms;
use crate::engine::Engine;
use crate::input::{Instant, When};
use crate::job::{Json, Position, Text};
use crate::store::{Record, RecordKind, Records};
use crate::{Error, Result};

pub const DEFAULT_AUDIT_RETENTION: Ms = 90 * 86_400_000;
/// One call reads at most this many entries, however few of them its caller may see.
const MOST_READ: usize = 1_000;

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    #[schema(value_type = String, format = DateTime)]
    pub at: Instant,
    /// The name of the token or the user.
    pub actor: String,
    /// The name of the operation, such as `RetryJobs`.
    pub action: String,
    pub queue_name: Option<String>,
    pub job_id: Option<String>,
    /// What selected the jobs, the schedule or the pause. Text that was searched for is left out.
    #[schema(value_type = Option<Object>)]
    pub filter: Option<Map<String, Value>>,
    /// How many jobs a bulk change has changed. It is null for other changes, and for one that was cut off.
    pub count: Option<u64>,
}

fn key_at(position: Position) -> String {
    format!("{:016x}", i64::MAX - position.0)
}

impl Engine {
    /// The random part keeps two nodes' entries apart.
    pub fn new_audit_key(&self) -> Text {
        arcstr::format!("{}{:016x}", key_at(self.at().next_position()), self.ids.random())
    }

    /// Stores an entry, or with `None` deletes it.
    pub async fn put_audit_entry(&self, key: Text, entry: Option<&AuditEntry>) -> Result<()> {
        let due_at = entry.map(|entry| entry.at.0 + self.options.audit_retention);
        let record = Record { queue: Text::new(), kind: RecordKind::Audit, key, value: entry.map(Json::of), due_at };
        self.change(move |draft| {
            draft.plan.records.push(record);
            Box::pin(async { Ok(()) })
        })
        .await
    }

    /// The newest entries first. A page may be short or empty even though more entries follow.
    pub async fn audit_log(
        &self,
        since: Option<When>,
        (cursor, limit): (Option<String>, usize),
        is_shown: impl Fn(&AuditEntry) -> bool,
    ) -> Result<Found<Vec<AuditEntry>>> {
        if cursor.as_ref().is_some_and(|key| key.len() != 32 || !key.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(invalid_cursor());
        }
        let now = self.now();
        let oldest = since.map_or(0, |since| since.at(now).min(now + 86_400_000));
        let (from, to) =
            (cursor.unwrap_or_default().into(), arcstr::format!("{}~", key_at(Position::first_of(oldest))));
        let between = Records::Between { from, to, limit: MOST_READ + 1 };
        let read = self
            .read(move |rows| Box::pin(async move { rows.records(&Text::new(), RecordKind::Audit, between).await }));
        let mut found = Vec::new();
        for (nth, Record { key, value, due_at, .. }) in read.await?.into_iter().enumerate() {
            if nth == MOST_READ || found.len() == limit {
                return Ok(Found { found, cursor: Some(key.to_string()) });
            }
            let damaged = |_| Error::Store(format!("The audit log's entry {key} is damaged"));
            let entry = serde_json::from_str(value.unwrap_or_default().as_str()).map_err(damaged)?;
            found.extend(Some(entry).filter(|entry| due_at > Some(now) && is_shown(entry)));
        }
        Ok(Found { found, cursor: None })
    }
}
