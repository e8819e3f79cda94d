//! The statements that write. A batch is one statement, however many rows it has.

use std::sync::Arc;

use futures::future::{join, join_all};
use serde::Deserialize;
use serde_json::Value;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::binary::{Fields, Grid};
use super::client::Client;
use super::gaps::Gap;
use super::{Names, PgStore};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Entry, Job, Json, Seq, claim};
use crate::store::decode::{Cells, Decoder, unreadable};
use crate::store::sql::row::{self, Cell};
use crate::store::{Claim, Depth, Exchanged, Inserted, OnDuplicate, Record, RecordKind, Write};

/// How long an insert waits for another transaction that has inserted the same id or key. That transaction may be a
/// user's and stay open for minutes, and the unrelated adds that were merged into this batch must not wait so long.
const INSERT_LOCK_TIMEOUT: &str = "10ms";

/// Inserts the jobs, and returns the JSON reply for [`read_inserted`] to parse.
pub async fn insert(client: &Client, store: &PgStore, jobs: &[Job], on_duplicate: OnDuplicate) -> Result<String> {
    let rows: Vec<_> = jobs.iter().map(row::new_cells).collect();
    let grid = Grid(&rows);
    let lock_timeout = jobs.iter().any(Job::may_be_duplicate).then_some(INSERT_LOCK_TIMEOUT);
    let may_conflict = lock_timeout.is_some() && on_duplicate != OnDuplicate::TryAgain;
    let all_or_none = on_duplicate == OnDuplicate::InsertNothing;
    let mut params = Vec::from(grid.params());
    params.extend([
        (&may_conflict as _, Type::BOOL),
        (&all_or_none as _, Type::BOOL),
        (&lock_timeout as _, Type::TEXT),
    ]);
    let lines = store.logged.lines_of_inserts(jobs);
    params.extend(lines.as_ref().map(|lines| (lines as _, Type::TEXT_ARRAY)));
    let more = if lines.is_some() { ",$6" } else { "" };
    let sql = format!("SELECT {}.add_jobs($1,$2,$3,$4,$5{more})", store.names.schema);
    let rows = client.query_often(sql, &params).await?;
    Ok(rows.first().ok_or_else(|| unreadable("an insert returned nothing"))?.try_get(0)?)
}

pub fn read_inserted(jobs: Vec<Job>, reply: &str) -> Result<Vec<Inserted>> {
    #[derive(Deserialize)]
    struct Reply {
        seqs: Vec<Seq>,
        existing: Option<Vec<(usize, Vec<Value>)>>,
    }
    let Reply { seqs, existing } = serde_json::from_str(reply).map_err(unreadable)?;
    let new = jobs.into_iter().zip(seqs).map(|(job, seq)| Inserted { job: Arc::new(Job { seq, ..job }), is_new: true });
    let (mut inserted, mut decoder) = (new.collect::<Vec<_>>(), Decoder::default());
    for (nth, cells) in existing.unwrap_or_default() {
        let slot = inserted.get_mut(nth).ok_or_else(|| unreadable("a duplicate of no row"))?;
        *slot = Inserted { job: Arc::new(decoder.job(&cells, Depth::Whole)?), is_new: false };
    }
    Ok(inserted)
}

/// A claim, the current time, and the gap at the front of the lane that the claim may skip.
type Claiming<'a> = (&'a Claim, Ms, Option<Gap>);

pub async fn exchange(
    client: &Client,
    store: &PgStore,
    writes: &[Write],
    claim: Option<Claiming<'_>>,
) -> Result<Exchanged> {
    read_exchanged(&exchange_after(client, store, None, writes, claim).await?)
}

/// Inserts and claims in one statement. The jobs must not be possible duplicates. Returns the JSON reply for
/// [`read_inserted`] to parse, and the result of the claim.
pub async fn insert_and_claim(
    client: &Client,
    store: &PgStore,
    jobs: &[Job],
    claim: Claiming<'_>,
) -> Result<(String, Result<Exchanged>)> {
    let records = exchange_after(client, store, Some(jobs), &[], Some(claim)).await?;
    let (inserted, exchanged) = records.split_first().ok_or_else(|| unreadable("an insert returned nothing"))?;
    Ok((String::from_utf8(inserted.try_get(0)?).map_err(unreadable)?, read_exchanged(exchanged)))
}

async fn exchange_after(
    client: &Client,
    store: &PgStore,
    inserts: Option<&[Job]>,
    writes: &[Write],
    claim: Option<Claiming<'_>>,
) -> Result<Vec<Row>> {
    // Sort by seq so that writes lock rows in the same order as renewals do, which avoids deadlocks.
    let mut sorted: Vec<_> = writes.iter().collect();
    sorted.sort_unstable_by_key(|write| write.before.seq);
    let rows: Vec<_> = sorted.into_iter().map(row::changed_cells).collect();
    let grid = Grid(&rows);
    let mut params = Vec::from(grid.params());
    let (texts, numbers) = claim.map_or((["", ""], [Some(0), None, None, None, None]), |(claim, now, gap)| {
        let (tier, place) = gap.map(|gap| (gap.tier, gap.place)).unzip();
        (
            [&*claim.queue, claim.holder.as_stored().as_str()],
            [Some(claim.limit as i64), Some(now), Some(claim.duration), tier, place],
        )
    });
    params.extend(texts.iter().map(|text| (text as _, Type::TEXT)));
    params.extend(numbers.iter().map(|number| (number as _, Type::INT8)));

    let schema = &store.names.schema;
    let entries: Vec<_> = writes.iter().flat_map(entry_cells).collect();
    let only_names = claim.and_then(|(claim, ..)| claim.names.as_deref());
    let only_names = only_names.map(|names| Vec::from_iter(names.iter().map(|name| name.as_str())));
    // Extra parameters cost the server more time than a plain job does, so the parameters for entries, names and
    // events are sent only when they are needed.
    let (entry_grid, mut more) = (Grid(&entries), String::new());
    if !entries.is_empty() {
        params.extend(entry_grid.params());
        more += ",$10,$11";
    }
    if let Some(only_names) = &only_names {
        params.push((only_names as _, Type::TEXT_ARRAY));
        more += &format!(",only_names => ${}", params.len());
    }
    if claim.is_some_and(|(claim, ..)| claim.indexed_names().is_some()) {
        more += ",is_indexed => true";
    }
    let events = store.logged.cells_of_writes(writes, store.clock.now());
    let event_grid = events.as_deref().map(Grid);
    if let Some(event_grid) = &event_grid {
        params.extend(event_grid.params());
        more += &format!(",event_seqs => ${},event_texts => ${}", params.len() - 1, params.len());
    }
    let mut sql = format!("SELECT {schema}.write_and_claim($1,$2,$3,$4,$5,$6,$7,$8,$9{more})");
    let new_rows = Vec::from_iter(inserts.into_iter().flatten().map(row::new_cells));
    let (new_grid, lines) = (Grid(&new_rows), inserts.and_then(|jobs| store.logged.lines_of_inserts(jobs)));
    if inserts.is_some() {
        params.extend(new_grid.params());
        let mut arguments = format!("${},${},false,false,NULL", params.len() - 1, params.len());
        if let Some(lines) = &lines {
            params.push((lines as _, Type::TEXT_ARRAY));
            arguments += &format!(",${}", params.len());
        }
        sql = format!("SELECT textsend({schema}.add_jobs({arguments})) UNION ALL {sql}");
    }
    client.query_often(sql, &params).await
}

/// A write's new and dropped entries, as the rows that the SQL function `write_entries` expects.
fn entry_cells(write: &Write) -> impl Iterator<Item = [Cell<'_>; 5]> {
    let new = write.new_entries().map(|entry| (entry.kind, entry.number, 0, Some(entry.body.as_str().into())));
    new.chain(write.dropped_entries().map(|(kind, from, to)| (kind, from, to, None))).map(|(kind, from, to, body)| {
        let [job, kind, from, to] = [write.after.seq, kind as i64, from, to].map(|number| Cell::Int(Some(number)));
        [job, kind, from, to, Cell::Text(body)]
    })
}

fn read_exchanged(records: &[Row]) -> Result<Exchanged> {
    let (mut exchanged, mut decoder) = (Exchanged::default(), Decoder::default());
    for record in records {
        let fields = Fields::of(record.try_get(0)?)?;
        match fields.0.len() {
            0 => exchanged.has_groups = true,
            1 => exchanged.stale.push(fields.some_int(0)?),
            2 => exchanged.has_other_names = true,
            _ => exchanged.claimed.push(Arc::new(decoder.job(&fields, Depth::Whole)?)),
        }
    }
    claim::sort_for_claim(&mut exchanged.claimed, false);
    Ok(exchanged)
}

/// Stores the jobs' new names, inside a transaction that has locked their rows. This must run before the jobs' other
/// writes, because those decide by the stored name whether to park a row.
pub async fn rename(client: &Client, jobs: &[&Job]) -> Result<()> {
    let (seqs, names): (Vec<_>, Vec<_>) = jobs.iter().map(|job| (job.seq, job.name.as_str())).unzip();
    let sql = "UPDATE jobs SET name = ($2)[array_position($1, seq)] WHERE seq = ANY ($1)";
    client.query_typed(sql, &[(&seqs, Type::INT8_ARRAY), (&names, Type::TEXT_ARRAY)]).await?;
    Ok(())
}

/// Takes jobs out of the index by parent, inside a transaction that has locked their rows.
pub async fn detach(client: &Client, seqs: &[Seq]) -> Result<()> {
    client.query_typed("UPDATE jobs SET parent_key = NULL WHERE seq = ANY ($1)", &[(&seqs, Type::INT8_ARRAY)]).await?;
    Ok(())
}

/// Must follow the insert of `jobs` in the same transaction. The statement is sent before their seqs are known, so it
/// finds them by id.
pub async fn put_first_entries(client: &Client, jobs: &[Job], entries: &[(usize, Entry)]) -> Result<()> {
    let (queues, ids, kinds, numbers, bodies): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = entries
        .iter()
        .map(|(nth, it)| {
            (jobs[*nth].queue.as_str(), jobs[*nth].id.as_str(), it.kind as i64, it.number, it.body.as_str())
        })
        .collect();
    let sql = "INSERT INTO entries
               SELECT (SELECT seq FROM jobs j WHERE j.id = new.id AND j.queue = new.queue AND gone = 0), kind, number, body
               FROM unnest($1, $2, $3, $4, $5) new (queue, id, kind, number, body)";
    let params = [
        (&queues as _, Type::TEXT_ARRAY),
        (&ids as _, Type::TEXT_ARRAY),
        (&kinds as _, Type::INT8_ARRAY),
        (&numbers as _, Type::INT8_ARRAY),
        (&bodies as _, Type::TEXT_ARRAY),
    ];
    client.query_typed(sql, &params).await?;
    Ok(())
}

/// Must run inside a rule's transaction, which has set the search path, because the SQL does not name the schema.
pub async fn put_records(client: &Client, records: &[Record]) -> Result<()> {
    let tables = records.chunk_by(|record, next| record.kind.table() == next.kind.table());
    let puts = join_all(Vec::from_iter(tables.map(|records| put_in_table(client, records))));
    // The record is deleted first, since its lock keeps `number_events` away from the log.
    let ended_logs = records.iter().filter(|record| record.kind == RecordKind::EventLog && record.value.is_none());
    let (put, dropped) =
        join(puts, join_all(Vec::from_iter(ended_logs.map(|log| drop_events(client, &log.queue))))).await;
    put.into_iter().chain(dropped).collect()
}

async fn drop_events(client: &Client, queue: &str) -> Result<()> {
    let sql = "WITH numbered AS (DELETE FROM events WHERE queue = $1 AND last IS NOT NULL)
               DELETE FROM events WHERE queue = $1 AND last IS NULL";
    client.query_typed(sql, &[(&queue, Type::TEXT)]).await?;
    Ok(())
}

async fn put_in_table(client: &Client, records: &[Record]) -> Result<()> {
    let table = records[0].kind.table();
    let (kinds, queues, keys, due_ats, values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = records
        .iter()
        .map(|Record { queue, kind, key, value, due_at }| {
            (*kind as i64, queue.as_str(), key.as_str(), *due_at, value.as_ref().map(Json::as_str))
        })
        .collect();
    let params = [
        (&kinds as _, Type::INT8_ARRAY),
        (&queues as _, Type::TEXT_ARRAY),
        (&keys as _, Type::TEXT_ARRAY),
        (&due_ats as _, Type::INT8_ARRAY),
        (&values as _, Type::TEXT_ARRAY),
    ];
    let sql = format!(
        "WITH given (kind, queue, key, due_at, value) AS (SELECT * FROM unnest($1, $2, $3, $4, $5)),
               deleted AS (
                 DELETE FROM {table} r USING given g
                 WHERE g.value IS NULL AND (r.kind, r.queue, r.key) = (g.kind, g.queue, g.key)
               )
               INSERT INTO {table} SELECT * FROM given WHERE value IS NOT NULL
               ON CONFLICT (kind, queue, key) DO UPDATE SET due_at = excluded.due_at, value = excluded.value"
    );
    client.query_typed(&sql, &params).await?;
    Ok(())
}

pub async fn set_paused(client: &Client, names: &Names, queue: &str, name: &str, paused: bool) -> Result<()> {
    let (schema, params) = (&names.schema, [(&queue as _, Type::TEXT), (&name as _, Type::TEXT)]);
    let flag = match paused {
        true => format!("INSERT INTO {schema}.name_pauses VALUES ($1, $2) ON CONFLICT DO NOTHING"),
        false => format!("DELETE FROM {schema}.name_pauses WHERE queue = $1 AND name = $2"),
    };
    client.query_typed(&flag, &params).await?;
    Ok(())
}

/// Parks or unparks rows, skipping any that another transaction has locked. Skipping is safe because claims also check
/// for paused names, and the purge unparks rows that a resume missed.
pub async fn repark(client: &Client, names: &Names, queue: &str, name: &str, rows: &[Seq]) -> Result<()> {
    let schema = &names.schema;
    let is_paused = format!("EXISTS (SELECT FROM {schema}.name_pauses WHERE queue = $1 AND name = $2)");
    // OFFSET 0 forces one index lookup per row, whatever the planner's statistics say.
    let sql = format!(
        "UPDATE {schema}.jobs SET lane = CASE lane WHEN 2 THEN (group_id IS NOT NULL)::int ELSE 2 END
         WHERE ctid = ANY (ARRAY(SELECT misplaced.ctid FROM unnest($3) each, LATERAL (
           SELECT ctid FROM {schema}.jobs WHERE seq = each AND name = $2 AND lane + 0 <= 2 AND (lane = 2) <> {is_paused}
           OFFSET 0 FOR UPDATE SKIP LOCKED
         ) misplaced))"
    );
    client.query_typed(&sql, &[(&queue, Type::TEXT), (&name, Type::TEXT), (&rows, Type::INT8_ARRAY)]).await?;
    Ok(())
}

/// Skips rows that another transaction has locked. The workers' next pass over the queue indexes those rows.
pub async fn index_by_name(client: &Client, names: &Names, rows: &[Seq]) -> Result<()> {
    let schema = &names.schema;
    let sql = format!(
        "UPDATE {schema}.jobs SET by_name = 1 WHERE ctid = ANY (ARRAY(SELECT missed.ctid FROM unnest($1) each, LATERAL (
           SELECT ctid FROM {schema}.jobs WHERE seq = each AND by_name IS NULL AND lane + 0 <= 2
           OFFSET 0 FOR UPDATE SKIP LOCKED
         ) missed))"
    );
    client.query_typed(&sql, &[(&rows, Type::INT8_ARRAY)]).await?;
    Ok(())
}

impl Cells for Vec<Value> {
    fn int(&self, column: usize) -> Result<Option<i64>> {
        Ok(self.get(column).and_then(Value::as_i64))
    }

    fn text(&self, column: usize) -> Result<Option<&str>> {
        Ok(self.get(column).and_then(Value::as_str))
    }
}
