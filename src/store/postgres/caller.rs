//! SQL for a user's own connection to run.

use serde::Serialize;
use serde_json::{Value, json};

use super::Names;
use crate::job::Job;
use crate::store::OnDuplicate;
use crate::store::sql::row::{self, Cell};

const XID: &str = "CAST(txid_current() AS text) AS xid";

/// Its one parameter is text, and so are its columns: `result`, and `xid`, by which two statements
/// show whether they ran in one transaction.
#[derive(Serialize)]
pub struct CallerStatement {
    pub sql: String,
    pub param: String,
}

impl CallerStatement {
    /// Its result is what [`super::read_inserted`] takes.
    pub fn insert(names: &Names, jobs: &[Job], on_duplicate: OnDuplicate) -> Self {
        let to_value = |cell| match cell {
            Cell::Int(number) => json!(number),
            Cell::Text(text) => json!(text),
        };
        let to_object = |job| Value::from_iter(row::NEW_COLUMNS.into_iter().zip(row::new_cells(job).map(to_value)));
        let rows = Value::from_iter(jobs.iter().map(to_object));
        let param = format!(r#"{{"all_or_none":{},"rows":{rows}}}"#, on_duplicate == OnDuplicate::InsertNothing);
        Self { sql: format!("SELECT {}.insert_json_v2($1) AS result, {XID}", names.schema), param }
    }

    /// The server holds these signals back until the caller commits.
    pub fn signal(names: &Names, messages: &[String]) -> Self {
        let each = "json_array_elements_text(CAST(CAST($1 AS text) AS json)) message";
        let sql =
            format!("SELECT CAST(count(pg_notify('{}', message)) AS text) AS result, {XID} FROM {each}", names.tag);
        Self { sql, param: json!(messages).to_string() }
    }
}
