//! A queue's counter, which hands out numbers for an application to use, such as for job ids.

use super::Engine;
use crate::input::check_name;
use crate::job::{Json, Text};
use crate::store::{Record, RecordKind, Records};
use crate::{Error, Result};

const KEY: Text = arcstr::literal!("counter");
/// JavaScript's numbers are exact only up to here.
const HIGHEST: u64 = (1 << 53) - 1;

impl Engine {
    /// Takes the next `count` numbers that are above `after`, and returns the first.
    pub async fn take_numbers(&self, queue: Text, count: u32, after: u64) -> Result<u64> {
        check_name("queue name", &queue)?;
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock("counter", &queue).await?;
                let stored = draft.rows.records(&queue, RecordKind::Queue, Records::Keys(vec![KEY])).await?.pop();
                let damaged = |_| Error::Store(format!("The counter of queue {queue:?} is damaged"));
                let taken = stored.and_then(|record| record.value).map_or(Ok(0), |value| value.as_str().parse());
                let taken: u64 = after.max(taken.map_err(damaged)?);
                let last = taken.saturating_add(count.into());
                if last > HIGHEST {
                    return Err(Error::Range(format!("Invalid count: the counter ends at {HIGHEST}")));
                }
                let value = Some(Json::of(&last));
                draft.plan.records.push(Record { queue, kind: RecordKind::Queue, key: KEY, value, due_at: None });
                Ok(taken + 1)
            })
        })
        .await
    }
}
