//! The writes. Any number of rows is one statement.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::Names;
use super::binary::{Fields, Grid};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Json, Seq, limits};
use crate::store::sql::row::{self, Cell, Cells, Decoder, damaged};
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

/// SQL for a user's own connection to run. Its one parameter is text, and so is its `result` column.
#[derive(Serialize)]
pub struct CallerStatement {
    pub sql: String,
    pub param: String,
}

impl CallerStatement {
    /// Its result is what [`read_inserted`] takes.
    pub fn insert(names: &Names, jobs: &[Job], on_duplicate: OnDuplicate) -> Self {
        let to_value = |cell| match cell {
            Cell::Int(number) => json!(number),
            Cell::Text(text) => json!(text),
        };
        let to_object = |job| Value::from_iter(row::NEW_COLUMNS.into_iter().zip(row::new_cells(job).map(to_value)));
        let rows = Value::from_iter(jobs.iter().map(to_object));
        let param = format!(r#"{{"all_or_none":{},"rows":{rows}}}"#, on_duplicate == OnDuplicate::InsertNothing);
        Self { sql: format!("SELECT {}.insert_json($1) AS result", names.schema), param }
    }

    /// The server holds these signals back until the caller commits.
    pub fn signal(names: &Names, messages: &[String]) -> Self {
        let each = "json_array_elements_text(CAST(CAST($1 AS text) AS json)) message";
        let sql = format!("SELECT CAST(count(pg_notify('{}', message)) AS text) AS result FROM {each}", names.tag);
        Self { sql, param: json!(messages).to_string() }
    }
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

pub async fn exchange(
    client: &Client,
    names: &Names,
    writes: &[Write],
    claim: Option<(&Claim, Ms, Option<Gap>)>,
) -> Result<Exchanged> {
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

    let sql = format!("SELECT {}.exchange($1,$2,$3,$4,$5,$6,$7,$8,$9)", names.schema);
    let (mut exchanged, mut written, mut decoder) = (Exchanged::default(), HashSet::new(), Decoder::default());
    for record in client.query_typed(&sql, &params).await? {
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
