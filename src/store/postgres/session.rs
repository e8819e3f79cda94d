//! A rule's transaction. To save round trips, `BEGIN` and advisory locks are pipelined with the next query, and
//! `COMMIT` with the writes.

use std::fmt::Write;
use std::sync::LazyLock;

use async_trait::async_trait;
use futures::future::{OptionFuture, join, join_all, join5};
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::client::Client;
use super::{PgStore, calls, events, read_inserted};
use crate::Result;
use crate::clock::Ms;
use crate::store::decode::{Cells, LEADING_COLUMNS, unreadable};
use crate::store::sql::{Param, Query, RowReader, Session};
use crate::store::{Depth, Inserted, Lock, Plan};

/// The timeout releases the locks of a client that froze in mid-transaction. The other settings turn off JIT
/// compilation and make the planner use the indexes.
const SETTINGS: &str = "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL jit = off; \
                        SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off";

pub struct PgSession<'a> {
    client: &'a Client,
    store: &'a PgStore,
    locks_rows: bool,
    /// Statements whose results are not needed, which are held back and sent along with the next query.
    preamble: Mutex<String>,
}

impl<'a> PgSession<'a> {
    pub fn new(client: &'a Client, store: &'a PgStore, locks_rows: bool) -> Self {
        let preamble =
            format!("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = {}; {SETTINGS}", store.names.schema);
        Self { client, store, locks_rows, preamble: preamble.into() }
    }

    async fn after_preamble<T>(&self, next: impl Future<Output = Result<T>>) -> Result<T> {
        let preamble = std::mem::take(&mut *self.preamble.lock());
        let sending = OptionFuture::from((!preamble.is_empty()).then(|| self.client.batch_execute(&preamble)));
        let (sent, outcome) = join(sending, next).await;
        sent.transpose()?;
        outcome
    }

    pub async fn finish(self, plan: Result<Plan>) -> Result<Vec<Inserted>> {
        let (client, store) = (self.client, self.store);
        let plan = match plan {
            Ok(plan) => plan,
            Err(error) => {
                // If the rollback fails, the connection is gone, and the server rolls the transaction back itself.
                let _ = self.after_preamble(async { Ok(client.batch_execute("ROLLBACK").await?) }).await;
                return Err(error);
            }
        };
        let Plan { writes, inserts, on_duplicate, first_entries, records, published, .. } = plan;
        // A statement updates its rows in no fixed order. So writes that take a deduplication key go in a second
        // statement, after the writes that may release the key.
        let (first, later) = writes.split_at(writes.partition_point(|write| !write.takes_a_key()));
        let parts = [first, later].into_iter().filter(|part| !part.is_empty());
        let renamed = Vec::from_iter(writes.iter().filter(|write| write.changes_name()).map(|write| &*write.after));
        let detached = Vec::from_iter(writes.iter().filter(|write| write.detaches()).map(|write| write.after.seq));
        let pipeline = async {
            // Each future sends its request when first polled, so the statements are pipelined in this order. If a
            // statement fails, the server turns the COMMIT into a rollback.
            let ((renamed, detached), written, (recorded, logged), (inserted, appended), committed) = join5(
                join(
                    if_any(&renamed, || calls::rename(client, &renamed)),
                    if_any(&detached, || calls::detach(client, &detached)),
                ),
                join_all(Vec::from_iter(parts.map(|part| calls::exchange(client, store, part, None)))),
                join(
                    if_any(&records, || calls::put_records(client, &records)),
                    OptionFuture::from(published.as_ref().map(|event| events::publish(client, event))),
                ),
                join(
                    if_any(&inserts, || calls::insert(client, store, &inserts, on_duplicate)),
                    if_any(&first_entries, || calls::put_first_entries(client, &inserts, &first_entries)),
                ),
                client.batch_execute("COMMIT"),
            )
            .await;
            renamed.transpose()?;
            detached.transpose()?;
            written.into_iter().try_for_each(|written| written.map(drop))?;
            recorded.transpose()?;
            logged.transpose()?;
            let reply = inserted.transpose()?;
            appended.transpose()?;
            committed?;
            Ok(reply)
        };
        let reply = self.after_preamble(pipeline).await?;
        reply.map_or(Ok(Vec::new()), |reply| read_inserted(inserts, &reply))
    }
}

fn if_any<T, F: Future>(items: &[T], statement: impl FnOnce() -> F) -> OptionFuture<F> {
    (!items.is_empty()).then(statement).into()
}

#[async_trait]
impl Session for PgSession<'_> {
    const NAMES_INDEXES: bool = false;

    fn columns(depth: Depth) -> &'static str {
        static COLUMNS: LazyLock<[String; 2]> =
            LazyLock::new(|| ["result", "result, children, data"].map(|last| format!("{LEADING_COLUMNS}, {last}")));
        &COLUMNS[usize::from(depth == Depth::Whole)]
    }

    fn locks_rows(&self) -> bool {
        self.locks_rows
    }

    fn now(&self) -> Ms {
        self.store.clock.now()
    }

    async fn lock(&self, locks: Vec<Lock>) -> Result<()> {
        for Lock { name, is_shared } in locks {
            let (mode, number) = (if is_shared { "_shared" } else { "" }, self.store.names.number_for(&name));
            let _ = write!(self.preamble.lock(), "; SELECT pg_advisory_xact_lock{mode}('{number}'::bigint)");
        }
        Ok(())
    }

    async fn fetch(&self, query: Query, each: RowReader<'_>) -> Result<()> {
        let mut sql = query.sql.replace('?', "$");
        let mut values: Vec<(Box<dyn ToSql + Send + Sync>, Type)> = Vec::new();
        for param in query.params {
            values.push(match param {
                Param::Int(number) => (Box::new(number), Type::INT8),
                Param::Text(text) => (Box::new(text.to_string()), Type::TEXT),
            });
        }
        let (mut arrays, mut items) = (Vec::new(), Vec::new());
        for (name, keys) in query.keys {
            let (mut numbers, mut texts) = (Vec::new(), Vec::new());
            for key in keys {
                match key {
                    Param::Int(number) => numbers.push(number),
                    Param::Text(text) => texts.push(text.to_string()),
                }
            }
            values.push(if texts.is_empty() {
                (Box::new(numbers), Type::INT8_ARRAY)
            } else {
                (Box::new(texts), Type::TEXT_ARRAY)
            });
            let item = format!("item_{}", values.len());
            sql = sql.replace(name, &format!("each.{item}"));
            arrays.push(format!("${}", values.len()));
            items.push(item);
        }
        if !items.is_empty() {
            // OFFSET 0 keeps the planner from turning the per-key index lookups into a join.
            sql = format!(
                "SELECT found.* FROM unnest({}) WITH ORDINALITY each ({}, nth), \
                 LATERAL (SELECT * FROM ({sql}) one OFFSET 0) found ORDER BY each.nth",
                arrays.join(", "),
                items.join(", "),
            );
        }
        let params: Vec<_> =
            values.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
        let client = self.client;
        let rows = self.after_preamble(async { Ok(client.query_typed(&sql, &params).await?) }).await?;
        rows.iter().try_for_each(|row| each(row))
    }
}

impl Cells for Row {
    fn int(&self, column: usize) -> Result<Option<i64>> {
        self.try_get(column).map_err(unreadable)
    }

    fn text(&self, column: usize) -> Result<Option<&str>> {
        self.try_get(column).map_err(unreadable)
    }
}
