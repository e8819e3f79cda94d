//! The queues' event logs, whose SQL is in `0003_events.sql`. A statement carries the lines of its events only if the
//! node knows that one of its queues has a log. The server refuses a statement that lacks them, and the node then
//! learns of the log and repeats the statement.

use std::collections::HashSet;

use parking_lot::RwLock;
use tokio_postgres::types::Type;

use super::PgStore;
use super::client::Client;
use super::pool::Share;
use crate::clock::Ms;
use crate::job::event_log::{BATCHES_PER_PAGE, EventLog, StoredEvents};
use crate::job::{Job, PublishedLine, Text};
use crate::store::Write;
use crate::store::event_lines::NewEvent;
use crate::store::sql::row::Cell;
use crate::{Error, Result};

#[derive(Default)]
pub struct LoggedQueues(RwLock<HashSet<Text>>);

/// One item per job, which is `None` for a job whose add causes no event.
pub fn lines_of_inserts(jobs: &[Job]) -> Vec<Option<String>> {
    jobs.iter().map(|job| NewEvent::of_insert(job).map(|event| event.line(job.created_at))).collect()
}

impl LoggedQueues {
    fn has_any<'a>(&self, mut jobs: impl Iterator<Item = &'a Job>) -> bool {
        let queues = self.0.read();
        !queues.is_empty() && jobs.any(|job| queues.contains(&job.queue))
    }

    pub fn lines_of_inserts(&self, jobs: &[Job]) -> Option<Vec<Option<String>>> {
        self.has_any(jobs.iter()).then(|| lines_of_inserts(jobs))
    }

    /// The seq, the queue and the line of each event.
    pub fn cells_of_writes<'a>(&self, writes: &'a [Write], now: Ms) -> Option<Vec<[Cell<'a>; 3]>> {
        let cells = |event: NewEvent<'a>| {
            let (queue, line) = (event.queue().as_str().into(), event.line(now).into());
            [Cell::Int(event.seq()), Cell::Text(Some(queue)), Cell::Text(Some(line))]
        };
        let is_logged = self.has_any(writes.iter().map(|write| &*write.after));
        is_logged.then(|| NewEvent::of_writes(writes).into_iter().map(cells).collect())
    }
}

pub async fn publish(client: &Client, event: &PublishedLine) -> Result<()> {
    let (queue, line) = (event.queue.as_str(), event.line.as_str());
    let params = [(&queue as _, Type::TEXT), (&line as _, Type::TEXT)];
    client.query_typed("SELECT log_events(NULL, ARRAY[$1], ARRAY[$2])", &params).await?;
    Ok(())
}

impl PgStore {
    pub(super) async fn learn_of_event_logs(&self) -> Result<()> {
        let sql = format!("SELECT queue FROM {}.records WHERE kind = 12", self.names.schema);
        let rows = self.pool.run(async |client| Ok(client.query_typed(&sql, &[]).await?)).await?;
        let queues = rows.iter().map(|row| Ok(row.try_get::<_, &str>(0)?.into())).collect::<Result<_>>()?;
        *self.logged.0.write() = queues;
        Ok(())
    }

    /// Makes a call, and makes it again if it lacked its events.
    pub(super) async fn with_events<T, F: Future<Output = Result<T>>>(&self, call: impl Fn() -> F) -> Result<T> {
        loop {
            match call().await {
                Err(Error::UnknownEventLog) => Box::pin(self.learn_of_event_logs()).await?,
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn replace_batch(&self, queue: &str, last: i64, old: &str, new: &str) -> Result<bool> {
        let schema = &self.names.schema;
        let sql =
            format!("UPDATE {schema}.events SET lines = $4 WHERE queue = $1 AND last = $2 AND lines = $3 RETURNING 1");
        let replacing = self.pool.run(async |client| {
            let params =
                [(&queue as _, Type::TEXT), (&last as _, Type::INT8), (&old as _, Type::TEXT), (&new as _, Type::TEXT)];
            Ok(!client.query_typed(&sql, &params).await?.is_empty())
        });
        replacing.await
    }

    pub(super) async fn read_events(&self, queue: &str, from: i64) -> Result<StoredEvents> {
        let sql = format!("SELECT * FROM {}.read_events($1, $2, {BATCHES_PER_PAGE})", self.names.schema);
        let reading = self.pool.run(async |client| {
            let params = [(&queue as _, Type::TEXT), (&from as _, Type::INT8)];
            Ok(client.query_typed(&sql, &params).await?)
        });
        let mut stored = StoredEvents::default();
        for row in self.pool.within(Share::Reads, reading).await? {
            match row.try_get(0)? {
                true => stored.batches.push((row.try_get(1)?, row.try_get(2)?)),
                false => (stored.newest, stored.log) = (row.try_get(1)?, EventLog::parse(row.try_get(2)?)),
            }
        }
        stored.batches.sort_unstable_by_key(|(last, _)| *last);
        Ok(stored)
    }
}
