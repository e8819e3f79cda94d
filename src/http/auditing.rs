//! Records the changes that come through the HTTP API, and so through the dashboard and the CLI too.

use serde_json::{Map, Value};

use crate::api::{Context, Fields, Operation, Permission, address_in, name_of};
use crate::engine::operations::AuditEntry;
use crate::input::Instant;
use crate::{Error, Result};

/// The fields beside `filter` that say what a change applies to.
const SELECTING: [&str; 7] = ["state", "olderThan", "limit", "jobName", "group", "key", "descendants"];

/// Returns `None` for a read, an add or the use of a lease.
pub(super) fn entry_for<O: Operation>(fields: &Fields, context: &Context) -> Option<AuditEntry> {
    let (queue, id) = address_in(fields);
    if O::PERMISSION != Permission::Change && (id.is_none() || O::PERMISSION.only_reads()) {
        return None;
    }
    let mut filter = fields.get("filter").and_then(Value::as_object).cloned().unwrap_or_default();
    filter.extend(SELECTING.iter().filter_map(|name| Some((name.to_string(), fields.get(*name)?.clone()))));
    // Text and data that are searched for are content, and a deduplication key can be a hash of content.
    let action = name_of::<O>();
    for hidden in if action == "ReleaseKey" { &["key"][..] } else { &["text", "data"] } {
        filter.entry(*hidden).and_modify(|it| *it = "(hidden)".into());
    }
    Some(AuditEntry {
        at: Instant(context.engine.now()),
        actor: context.access.name.to_string(),
        action,
        queue_name: queue.map(Into::into),
        job_id: id.map(Into::into),
        filter: Some(filter).filter(|filter| !Map::is_empty(filter)),
        count: None,
    })
}

/// The entry is stored first, so that no crash can leave a change without one.
pub(super) async fn run_recorded<O: Operation>(request: O, entry: AuditEntry, context: &Context) -> Result<O::Reply> {
    let (engine, key) = (&context.engine, context.engine.new_audit_key());
    engine.put_audit_entry(key.clone(), Some(&entry)).await?;
    let outcome = request.run(context).await;
    let amended = match outcome.as_ref().map(O::jobs_changed) {
        Ok(Some(count)) => Some(AuditEntry { count: Some(count), ..entry }),
        Err(error) if is_refusal(error, entry.job_id.is_some()) => None,
        _ => return outcome,
    };
    // The caller must hear what became of the change, even if the entry now stays as it was.
    if let Err(error) = engine.put_audit_entry(key, amended.as_ref()).await {
        engine.warn(format!("An entry of the audit log could not be completed: {error}"));
    }
    outcome
}

/// Whether the error shows that nothing has changed. A change of many jobs may meet a conflict after its first page.
fn is_refusal(error: &Error, is_of_one_job: bool) -> bool {
    match error {
        Error::Type(_) | Error::Range(_) | Error::Forbidden(_) | Error::NotFound(_) | Error::JobNotFound { .. } => true,
        Error::InvalidState { .. } | Error::Moved(_) | Error::Conflict(_) => is_of_one_job,
        _ => false,
    }
}
