//! The writes. Any number of rows is one statement.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use super::Names;
use super::binary::{Fields, Grid};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Json, Seq, limits};
use crate::store::sql::row::{self, Cells, Decoder, damaged};
use crate::store::{Claim, Depth, Exchanged, Inserted, OnDuplicate, Record, Write};

/// How long an insert waits for another transaction that has the same id or key. That may be a
/// user's, open for minutes, and the strangers merged into this batch must not wait with it.
const INSERT_LOCK_TIMEOUT: &str = "250ms";

/// Returns what [`read_inserted`] takes.
pub async fn insert(client: &Client, names: &Names, jobs: &[Job], on_duplicate: OnDuplicate) -> Result<String> {
    let rows: Vec<_> = jobs.iter().map(row::new_cells).collect();
    let grid = Grid(&rows);
    let may_conflict = jobs.iter().any(Job::may_be_duplicate);
    let all_or_none = on_duplicate == OnDuplicate::InsertNothing;
    let mut params = Vec::from(grid.params());
    params.extend([
        (&may_conflict as _, Type::BOOL),
        (&all_or_none as _, Type::BOOL),
        (&INSERT_LOCK_TIMEOUT as _, Type::TEXT),
    ]);
    let sql = format!("SELECT {}.insert_jobs($1,$2,$3,$4,$5)", names.schema);
    Ok(client.query_typed_one(&sql, &params).await?.try_get(0)?)
}

pub fn read_inserted(jobs: Vec<Job>, reply: &str) -> Result<Vec<Inserted>> {
    #[derive(Deserialize)]
    struct Reply {
        seqs: Vec<Seq>,
        existing: Option<Vec<(usize, Vec<Value>)>>,
    }
    let Reply { seqs, existing } = serde_json::from_str(reply).map_err(damaged)?;
    let new = jobs.into_iter().zip(seqs).map(|(job, seq)| Inserted { job: Arc::new(Job { seq, ..job }), is_new: true });
    let (mut inserted, mut decoder) = (new.collect::<Vec<_>>(), Decoder::default());
    for (nth, cells) in existing.unwrap_or_default() {
        let slot = inserted.get_mut(nth).ok_or_else(|| damaged("a duplicate of no row"))?;
        *slot = Inserted { job: Arc::new(decoder.job(&cells, Depth::Whole)?), is_new: false };
    }
    Ok(inserted)
}

/// The stretch at the front of a lane that recent claims have emptied.
#[derive(Clone, Copy)]
pub struct Gap {
    tier: i64,
    place: i64,
}

impl Gap {
    pub fn up_to(job: &Job) -> Option<Self> {
        (!job.opts.is_lifo()).then(|| Self { tier: job.opts.priority().into(), place: job.position.0 })
    }
}

/// A claim, the time, and what it may skip.
type Claiming<'a> = (&'a Claim, Ms, Option<Gap>);

pub async fn exchange(
    client: &Client,
    names: &Names,
    writes: &[Write],
    claim: Option<Claiming<'_>>,
) -> Result<Exchanged> {
    read_exchanged(&exchange_after(client, names, None, writes, claim).await?, writes)
}

/// For jobs that cannot be duplicates. It returns what [`read_inserted`] takes, and what was claimed.
pub async fn insert_and_claim(
    client: &Client,
    names: &Names,
    jobs: &[Job],
    claim: Claiming<'_>,
) -> Result<(String, Result<Exchanged>)> {
    let rows: Vec<_> = jobs.iter().map(row::new_cells).collect();
    let records = exchange_after(client, names, Some(Grid(&rows)), &[], Some(claim)).await?;
    let (inserted, exchanged) = records.split_first().ok_or_else(|| damaged("an insert returned nothing"))?;
    Ok((String::from_utf8(inserted.try_get(0)?).map_err(damaged)?, read_exchanged(exchanged, &[])))
}

async fn exchange_after(
    client: &Client,
    names: &Names,
    inserts: Option<Grid<'_, { row::NEW_COLUMNS.len() }>>,
    writes: &[Write],
    claim: Option<Claiming<'_>>,
) -> Result<Vec<Row>> {
    // Renewals lock rows in this order too.
    let mut sorted: Vec<_> = writes.iter().collect();
    sorted.sort_unstable_by_key(|write| write.before.seq);
    let rows: Vec<_> = sorted.into_iter().map(row::changed_cells).collect();
    let grid = Grid(&rows);
    let mut params = Vec::from(grid.params());
    let (texts, numbers) = claim.map_or((["", ""], [Some(0), None, None, None, None]), |(claim, now, gap)| {
        let (tier, place) = gap.map(|gap| (gap.tier, gap.place)).unzip();
        ([&*claim.queue, &*claim.worker], [Some(claim.limit as i64), Some(now), Some(claim.duration), tier, place])
    });
    params.extend(texts.iter().map(|text| (text as _, Type::TEXT)));
    params.extend(numbers.iter().map(|number| (number as _, Type::INT8)));

    let schema = &names.schema;
    let mut sql = format!("SELECT {schema}.exchange($1,$2,$3,$4,$5,$6,$7,$8,$9)");
    if let Some(inserts) = &inserts {
        params.extend(inserts.params());
        sql = format!("SELECT textsend({schema}.insert_jobs($10,$11,false,false,NULL)) UNION ALL {sql}");
    }
    Ok(client.query_typed(&sql, &params).await?)
}

fn read_exchanged(records: &[Row], writes: &[Write]) -> Result<Exchanged> {
    let (mut exchanged, mut written, mut decoder) = (Exchanged::default(), HashSet::new(), Decoder::default());
    for record in records {
        let fields = Fields::of(record.try_get(0)?)?;
        match fields.0.len() {
            0 => exchanged.has_groups = true,
            1 => drop(written.insert(fields.some_int(0)?)),
            _ => exchanged.claimed.push(Arc::new(decoder.job(&fields, Depth::Whole)?)),
        }
    }
    limits::sort_for_claim(&mut exchanged.claimed, false);
    exchanged.stale.extend(writes.iter().map(|write| write.before.seq).filter(|seq| !written.contains(seq)));
    Ok(exchanged)
}

/// Runs inside a session, which has set the search path.
pub async fn put_records(client: &Client, records: &[Record]) -> Result<()> {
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
    let sql = "WITH given (kind, queue, key, due_at, value) AS (SELECT * FROM unnest($1, $2, $3, $4, $5)),
               deleted AS (
                 DELETE FROM records r USING given g
                 WHERE g.value IS NULL AND (r.kind, r.queue, r.key) = (g.kind, g.queue, g.key)
               )
               INSERT INTO records SELECT * FROM given WHERE value IS NOT NULL
               ON CONFLICT (kind, queue, key) DO UPDATE SET due_at = excluded.due_at, value = excluded.value";
    client.query_typed(sql, &params).await?;
    Ok(())
}

pub async fn set_paused(client: &Client, names: &Names, queue: &str, name: &str, paused: bool) -> Result<()> {
    let (schema, params) = (&names.schema, [(&queue as _, Type::TEXT), (&name as _, Type::TEXT)]);
    let flag = match paused {
        true => format!(
            "INSERT INTO {schema}.pauses VALUES ($1, $2, true) ON CONFLICT (queue, name) DO UPDATE SET paused = true"
        ),
        false => format!("UPDATE {schema}.pauses SET paused = false WHERE queue = $1 AND name = $2"),
    };
    client.query_typed(&flag, &params).await?;
    if !name.is_empty() {
        // A locked row is left to whoever has it: claims check the name, and `purge` unparks strays.
        let (from, to) =
            if paused { ("lane < 2 AND tier >= 0", "2") } else { ("lane = 2", "(group_id IS NOT NULL)::int") };
        let found =
            format!("SELECT ctid FROM {schema}.jobs WHERE queue = $1 AND name = $2 AND {from} FOR UPDATE SKIP LOCKED");
        client
            .query_typed(&format!("UPDATE {schema}.jobs SET lane = {to} WHERE ctid = ANY (ARRAY({found}))"), &params)
            .await?;
    }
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
