//! Erases the content that is kept apart from jobs: in event logs, in the recent failures, in mail and in signals.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Name;
use crate::Result;
use crate::clock::Ms;
use crate::engine::operations::{Stored, failure_records};
use crate::engine::transaction::selects_by_id;
use crate::engine::{Draft, Engine, HISTORY};
use crate::events::activity::Failures;
use crate::job::erasure::erase_from_event;
use crate::job::filter::Filter;
use crate::job::{Event, EventType, Job, JobOptions, Json, NewJob, Text};
use crate::store::{Depth, Record, RecordKind, Records, Rows};

/// The key of the record with the time of the last erasure. The mark keeps it apart from the windows of throttles.
const LAST_ERASURE: Text = arcstr::literal!("\u{4}erased");
/// A node keeps the failures that it could not write for as long as those would have been stored.
const LAST_ERASURE_LIFETIME: Ms = 2 * 86_400_000;

impl Engine {
    /// `holders` are the jobs that are not erased, but have had an erased job's error.
    pub(super) async fn erase_traces(
        &self,
        filter: &Filter,
        erased: HashSet<Name>,
        holders: HashSet<Name>,
    ) -> Result<()> {
        let mut queues = BTreeSet::from_iter(self.queue_names().await?);
        queues.extend(erased.iter().map(|(queue, _)| queue.clone()));
        for queue in queues {
            // Mail for a job that has been removed is dropped.
            self.deliver_earlier_mail(&queue).await?;
            let mut codec = self.encryption.codec();
            let erase_line = |stored: &str| {
                let line = codec.decrypt_line(&queue, stored)?;
                let Some(event) = Event::from_line(&queue, &line) else { return Ok(stored.into()) };
                let name = (queue.clone(), event.id.clone());
                let is_all = erased.contains(&name) || self.is_published_match(&event, filter)?;
                let is_wanted = is_all || holders.contains(&name);
                let new = Event::map_content(&line, |kind, json| {
                    Ok::<_, crate::Error>(is_wanted.then(|| erase_from_event(kind, json, is_all)).flatten())
                })?;
                Ok(if new == line { stored.into() } else { codec.encrypt_line(&queue, &new) })
            };
            self.rewrite_events(&queue, erase_line).await?;
        }
        self.erase_failures().await?;
        self.forget_signalled_errors().await
    }

    /// A published event has only a name, a time and data, so it is tested as a job that has nothing else.
    fn is_published_match(&self, event: &Event, filter: &Filter) -> Result<bool> {
        if event.event_type != EventType::Published || !filter.is_only_of_content() {
            return Ok(false);
        }
        let (queue, name, data) = (event.queue.clone(), event.name.clone(), event.details.clone().unwrap_or_default());
        let job = NewJob { queue, name, data, opts: JobOptions::parse_shared("{}")? }.into_job(self.at());
        Ok(filter.matches(&Job { id: Text::new(), created_at: event.occurred_at.0, ..job }))
    }

    async fn erase_failures(&self) -> Result<()> {
        let noting = self.change(|draft| {
            Box::pin(async move {
                draft.lock(HISTORY, "").await?;
                let now = draft.rows.now();
                let (value, due_at) = (Some(Json::of(&now)), Some(now + LAST_ERASURE_LIFETIME));
                draft.plan.records.push(Record {
                    queue: Text::new(),
                    kind: RecordKind::Window,
                    key: LAST_ERASURE,
                    value,
                    due_at,
                });
                Ok(())
            })
        });
        noting.await?;
        self.change_records(failure_records(), false, |draft, page| Box::pin(erase_in_records(draft, page)))
            .await
            .map(drop)
    }
}

async fn erase_in_records(draft: &mut Draft<'_>, page: Vec<Record>) -> Result<()> {
    for record in page {
        let stored = record.value_as();
        let (Some(Stored { mut sum }), Some((queue, _))) = (stored, record.key.split_once('\t')) else { continue };
        if forget_failures_before(draft.rows, &queue.into(), &mut sum, Ms::MAX).await? {
            draft.plan.records.push(Record { value: Some(Json::of(&Stored { sum })), ..record });
        }
    }
    Ok(())
}

/// A node counts failures for some seconds before it writes them, so an erasure may have come in between.
pub(in crate::engine) async fn forget_failures_since_erased(
    rows: &dyn Rows,
    counted: &mut [(&Text, Ms, Failures)],
) -> Result<()> {
    if counted.is_empty() {
        return Ok(());
    }
    let last = rows.records(&Text::new(), RecordKind::Window, Records::Keys(vec![LAST_ERASURE])).await?.pop();
    let Some(erased_at) = last.and_then(|record| record.value?.as_str().parse().ok()) else { return Ok(()) };
    for (queue, _, failures) in counted {
        forget_failures_before(rows, queue, failures, erased_at).await?;
    }
    Ok(())
}

/// Drops the text of each error that last occurred by `until`, unless the job that had it last is still stored and has it
/// as its own. Nothing can show that a job which is gone did not match the filter. Returns whether any text was dropped.
async fn forget_failures_before(rows: &dyn Rows, queue: &Text, failures: &mut Failures, until: Ms) -> Result<bool> {
    let early = failures.0.iter().filter(|(error, attempts)| !error.is_empty() && attempts.last.0 <= until);
    let early =
        Vec::from_iter(early.map(|(error, attempts)| (error.clone(), attempts.last.0, attempts.last.1.clone())));
    let mut jobs = HashMap::new();
    for select in selects_by_id(early.iter().map(|(.., id)| (queue, id)), true) {
        jobs.extend(rows.jobs(select, Depth::Outline).await?.into_iter().map(|job| (job.id.clone(), job)));
    }
    let mut has_dropped = false;
    for (error, at, id) in early {
        let is_own = |job: &Job| job.created_at <= at && !job.is_erased() && job.details().copies_erased_at < Some(at);
        if !jobs.get(&id).is_some_and(|job| is_own(job)) {
            failures.forget(&error);
            has_dropped = true;
        }
    }
    Ok(has_dropped)
}
