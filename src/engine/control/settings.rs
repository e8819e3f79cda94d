//! Reading and changing stored settings. A queue's record has an empty key, and a group's record has the group's id.
//! Store-wide settings are kept under an empty queue name.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;

use futures::future::try_join;
use serde_json::{Value, json};

use crate::Result;
use crate::engine::Engine;
use crate::events::Signal;
use crate::input::{check_name, from_stored_json};
use crate::job::claim::GroupPolicy;
use crate::job::settings::{CONFIGURED_GROUPS, OwnGroupSettings, Settings};
use crate::job::{Json, Text};
use crate::store::{Record, RecordKind, Records, Rows};

fn owner(queue: Option<Text>) -> Result<Text> {
    queue.iter().try_for_each(|queue| check_name("queue name", queue))?;
    Ok(queue.unwrap_or_default())
}

fn value_of(record: Record) -> Option<Value> {
    record.value_as().filter(Value::is_object)
}

async fn read(rows: &dyn Rows, queue: &Text, group: &str) -> Result<Value> {
    let record = rows.records(queue, RecordKind::Settings, Records::Keys(vec![group.into()])).await?.pop();
    Ok(record.and_then(value_of).unwrap_or(json!({})))
}

fn record_of(queue: &Text, group: &str, settings: &Value) -> Record {
    let value = (*settings != json!({})).then(|| Json::of(settings));
    Record { queue: queue.clone(), kind: RecordKind::Settings, key: group.into(), value, due_at: None }
}

fn without_group_count(mut settings: Value) -> Value {
    settings.as_object_mut().map(|fields| fields.remove(CONFIGURED_GROUPS));
    settings
}

/// Reads the settings of those of `groups` that have their own. A queue with no such group makes no query.
pub async fn read_exceptions(
    rows: &dyn Rows,
    queue: &Text,
    groups: &[Text],
    common: GroupPolicy,
) -> Result<Vec<(Text, OwnGroupSettings)>> {
    if !common.has_exceptions || groups.is_empty() {
        return Ok(Vec::new());
    }
    let records = rows.records(queue, RecordKind::Settings, Records::Keys(groups.into())).await?;
    Ok(records.into_iter().filter_map(|it| Some((it.key, from_stored_json(it.value?.as_str()).ok()?))).collect())
}

/// Returns the first `limit` groups after `after` that have settings of their own, with those settings.
pub async fn configured_groups_after(
    rows: &dyn Rows,
    queue: &Text,
    after: &str,
    limit: usize,
) -> Result<BTreeMap<Text, Value>> {
    // A tab sorts before every character that an id may contain, so the range starts just past `after`.
    let between = Records::Between { from: arcstr::format!("{after}\t"), to: Records::LAST_KEY, limit };
    let records = rows.records(queue, RecordKind::Settings, between).await?;
    Ok(records.into_iter().filter_map(|record| Some((record.key.clone(), value_of(record)?))).collect())
}

impl Engine {
    pub async fn settings(&self, queue: Option<Text>) -> Result<Value> {
        let queue = owner(queue)?;
        self.read(move |rows| Box::pin(async move { read(rows, &queue, "").await })).await.map(without_group_count)
    }

    pub async fn group_settings(&self, queue: Text, group: Text) -> Result<Value> {
        check_name("queue name", &queue).and(check_name("group", &group))?;
        self.read(move |rows| Box::pin(async move { read(rows, &queue, &group).await })).await
    }

    /// Merges `change` into a group's own settings, and keeps the queue's count of such groups.
    pub async fn configure_group(&self, queue: Text, group: Text, change: Value) -> Result<Value> {
        check_name("queue name", &queue).and(check_name("group", &group))?;
        let changed = queue.clone();
        let committed = self.change(move |draft| {
            Box::pin(async move {
                draft.lock("settings", &queue).await?;
                let (stored, of_queue) =
                    try_join(read(draft.rows, &queue, &group), read(draft.rows, &queue, "")).await?;
                let counted = of_queue[CONFIGURED_GROUPS].as_u64().unwrap_or(0);
                let others = counted.saturating_sub((stored != json!({})).into());
                let merged = OwnGroupSettings::merged(stored, change)?;
                let (count, mut of_queue) = (others + u64::from(merged != json!({})), without_group_count(of_queue));
                if count > 0 {
                    of_queue[CONFIGURED_GROUPS] = count.into();
                }
                draft.plan.records.extend([record_of(&queue, &group, &merged), record_of(&queue, "", &of_queue)]);
                Ok((merged, (counted > 0) != (count > 0)))
            })
        });
        let (settings, changes_policy) = committed.await?;
        if changes_policy {
            self.announce_settings(changed.clone()).await;
        }
        // The new settings may give the group room that a waiting claim would otherwise find only later.
        self.tell(Signal::Wake(changed));
        Ok(settings)
    }

    /// Merges `change` into the stored settings. This node's workers are given the new settings before the call
    /// returns.
    pub async fn configure(&self, queue: Option<Text>, change: Value) -> Result<Value> {
        let queue = owner(queue)?;
        let changed = queue.clone();
        let settings = self.change(move |draft| {
            Box::pin(async move {
                draft.lock("settings", &queue).await?;
                let merged = Settings::merged(read(draft.rows, &queue, "").await?, change, queue.is_empty())?;
                draft.plan.records.push(record_of(&queue, "", &merged));
                draft.set_event_log(&queue, Settings::in_force(Some(&merged.to_string()), None).event_log).await?;
                Ok(without_group_count(merged))
            })
        });
        let settings = settings.await?;
        if settings.get("retention").is_some() {
            self.life.was_configured.store(true, SeqCst);
            self.start_retaining();
        }
        self.announce_settings(changed).await;
        Ok(settings)
    }

    pub(in crate::engine) async fn announce_settings(&self, queue: Text) {
        self.log_readers.wake(&queue);
        self.hint(Signal::Configured(queue.clone()));
        self.reread_settings(&queue).await;
    }

    /// Polls at once, so that this node's workers get the changed settings. If this poll fails, the next regular poll
    /// delivers them.
    pub(in crate::engine) async fn reread_settings(&self, changed: &str) {
        let mut queues = self.listeners.queues();
        queues.retain(|queue| changed.is_empty() || queue == changed);
        self.poll_queues(queues, true).await;
    }
}
