//! Records the changes that come through the HTTP API, and so through the dashboard and the CLI too.

use serde_json::{Map, Value};

use crate::api::{Context, Fields, Operation, Permission, address_in, name_of};
use crate::engine::operations::AuditEntry;
use crate::input::Instant;
use crate::{Error, Result};

/// The fields beside `filter` that say what a change applies to. None of them can hold a job's content.
const SELECTING: [&str; 7] = ["state", "olderThan", "limit", "jobName", "group", "key", "descendants"];

/// Returns `None` for a read, an add or the use of a lease.
pub(super) fn entry_for<O: Operation>(fields: &Fields, context: &Context) -> Option<AuditEntry> {
    let (queue, id) = address_in(fields);
    if O::PERMISSION != Permission::Change && (id.is_none() || O::PERMISSION.only_reads()) {
        return None;
    }
    let mut filter = fields.get("filter").and_then(Value::as_object).cloned().unwrap_or_default();
    filter.entry("text").and_modify(|text| *text = "(hidden)".into());
    filter.extend(SELECTING.iter().filter_map(|name| Some((name.to_string(), fields.get(*name)?.clone()))));
    Some(AuditEntry {
        at: Instant(context.engine.now()),
        actor: context.access.name.to_string(),
        action: name_of::<O>(),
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
        Err(error) if is_refusal(error) => None,
        _ => return outcome,
    };
    // The caller must hear what became of the change, even if the entry now stays as it was.
    if let Err(error) = engine.put_audit_entry(key, amended.as_ref()).await {
        engine.warn(format!("An entry of the audit log could not be completed: {error}"));
    }
    outcome
}

/// After any other error, some or all of the change may have been made.
fn is_refusal(error: &Error) -> bool {
    !matches!(error.code(), "unavailable" | "store_error" | "closed" | "internal")
}
