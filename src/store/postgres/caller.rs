//! Statements that run on a user's own connection, inside the user's transaction (the `tx` option).

use serde::Serialize;
use serde_json::{Value, json};

use super::Names;
use super::events::lines_of_inserts;
use crate::job::steps::Delivery;
use crate::job::{Entry, EntryKind, Job, Json, Seq, State, Target};
use crate::store::sql::row::{self, Cell};
use crate::store::{Lane, OnDuplicate, Record};
use crate::{Error, Result};

const XID: &str = "CAST(txid_current() AS text) AS xid";
/// A CTE that parses the parameter as JSON. The CTE is empty unless the statement runs in the transaction whose id is
/// the parameter's `xid`, so nothing is written outside that transaction.
const GIVEN: &str = "given AS (SELECT it FROM CAST(CAST($1 AS text) AS json) it \
                     WHERE it ->> 'xid' = CAST(txid_current() AS text))";

/// A statement with one text parameter and two text columns: `result`, and the transaction id `xid`. Comparing the
/// `xid` of two statements shows whether they ran in the same transaction.
#[derive(Serialize)]
pub struct CallerStatement {
    pub sql: String,
    pub param: String,
}

impl CallerStatement {
    /// Inserts jobs. The result is the JSON reply for [`super::read_inserted`] to parse. The parameter can be large, so
    /// the SQL checks the transaction id by comparing the start of the text, without parsing the JSON.
    pub fn insert(names: &Names, jobs: &[Job], on_duplicate: OnDuplicate, xid: &str) -> Self {
        let to_value = |cell| match cell {
            Cell::Int(number) => json!(number),
            Cell::Text(text) => json!(text),
        };
        let to_object = |job| Value::from_iter(row::NEW_COLUMNS.into_iter().zip(row::new_cells(job).map(to_value)));
        let rows = Value::from_iter(jobs.iter().map(to_object));
        // A refusal would abort the user's transaction, so the events are sent whether or not their queues have a log.
        let events = json!(lines_of_inserts(jobs));
        let (xid, all_or_none) = (json!(xid), on_duplicate == OnDuplicate::InsertNothing);
        let sql = format!(
            r#"SELECT CASE WHEN starts_with(it, '{{"xid":"' || txid_current() || '"') THEN {}.add_jobs_json(it) ELSE '' END
               AS result, {XID} FROM CAST($1 AS text) it"#,
            names.schema
        );
        Self { sql, param: format!(r#"{{"xid":{xid},"all_or_none":{all_or_none},"rows":{rows},"events":{events}}}"#) }
    }

    /// Reads the transaction id, before a statement that must not be committed on its own. That statement is given the
    /// id, and writes only if it runs in the same transaction.
    pub fn transaction_id() -> Self {
        Self { sql: format!("SELECT CAST($1 AS text) AS result, {XID}"), param: String::new() }
    }

    /// Writes the marker of `job.once`. The result is `true` unless the job already has the marker. If another
    /// transaction is writing the same marker, the statement waits for that transaction to end.
    pub fn mark(names: &Names, job: Seq, name: &str, xid: &str) -> Self {
        let (schema, kind) = (&names.schema, EntryKind::Marker as i64);
        let sql = format!(
            "WITH {GIVEN}, written AS (
               INSERT INTO {schema}.entries (job, kind, seq, body)
               SELECT CAST(it ->> 'job' AS bigint), {kind}, CAST(it ->> 'number' AS bigint), 'null' FROM given
               ON CONFLICT DO NOTHING RETURNING 1
             ) SELECT CAST(count(*) > 0 AS text) AS result, {XID} FROM written"
        );
        Self { sql, param: json!({ "job": job, "number": Entry::number_for(name), "xid": xid }).to_string() }
    }

    /// Stores `mail` if the job is unfinished. Pass the result to [`check_sent`](Self::check_sent).
    pub fn send(names: &Names, to: &Target, delivery: &Delivery, mail: &Record, signals: &[String], xid: &str) -> Self {
        let (Names { schema, tag, .. }, finished) = (names, Lane::Completed as u8);
        let (mail_kind, id_kind) = (mail.kind as i64, EntryKind::MessageId as i64);
        let sql = format!(
            "WITH {GIVEN}, job AS (
               SELECT seq, lane FROM {schema}.jobs, given WHERE id = it ->> 'id' AND queue = it ->> 'queue' AND gone = 0
                 AND seq = coalesce(CAST(it ->> 'seq' AS bigint), seq)
             ), sent AS (
               INSERT INTO {schema}.records (kind, queue, key, due_at, value)
               SELECT {mail_kind}, it ->> 'queue', it ->> 'key', CAST(it ->> 'at' AS bigint),
                 '[' || seq || ',' || (it ->> 'delivery') || ']'
               FROM given, job WHERE lane < {finished} AND {schema}.refuse_clear_text(it ->> 'delivery') RETURNING 1
             ) SELECT CAST(json_build_array(
               (SELECT lane FROM job),
               EXISTS (SELECT FROM {schema}.entries e, job, given
                 WHERE e.job = job.seq AND kind = {id_kind} AND e.seq = CAST(it ->> 'idEntry' AS bigint)),
               (SELECT count(pg_notify('{tag}', signal)) FROM sent, given, json_array_elements_text(it -> 'signals') signal)
             ) AS text) AS result, {XID}"
        );
        let param = json!({
            "queue": to.queue, "id": to.id, "seq": to.seq, "key": mail.key, "at": mail.due_at,
            "delivery": mail.value.as_ref().map(Json::as_str), "idEntry": delivery.id_entry(), "signals": signals, "xid": xid,
        });
        Self { sql, param: param.to_string() }
    }

    /// Turns the result of [`send`](Self::send) into the error, if any, that a send outside a transaction would give.
    pub fn check_sent(to: &Target, result: &str) -> Result<()> {
        let (lane, is_repeat, _): (Option<usize>, bool, i64) = serde_json::from_str(result)
            .map_err(|_| Error::Type("Invalid tx: it must resolve with the query's rows, as objects".into()))?;
        let lane = lane.and_then(|lane| Lane::ALL.get(lane)).ok_or_else(|| to.not_found())?;
        match lane.meaning(*lane == Lane::Completed).0 {
            current if current.is_finished() && !is_repeat => {
                Err(Error::InvalidState { id: to.id.to_string(), current, expected: State::UNFINISHED })
            }
            _ => Ok(()),
        }
    }

    /// Sends signals. The server holds them back until the user's transaction commits.
    pub fn signal(names: &Names, messages: &[String]) -> Self {
        let each = "json_array_elements_text(CAST(CAST($1 AS text) AS json)) message";
        let sql =
            format!("SELECT CAST(count(pg_notify('{}', message)) AS text) AS result, {XID} FROM {each}", names.tag);
        Self { sql, param: json!(messages).to_string() }
    }
}
