//! Large data, results and lists of children, which go in the `payloads` table. SQLite copies a whole row to change any
//! column, so a large value in the job's row would be copied at every state change.

use std::sync::LazyLock;

use rusqlite::{Connection, params};

use crate::Result;
use crate::job::{Job, Json};
use crate::store::decode::LEADING_COLUMNS;
use crate::store::sql::row::Cell;
use crate::store::{Depth, Write};

/// The largest value that stays in the job's row. This is about what fits in a page beside the other columns.
const MOST_INLINE_BYTES: usize = 3_000;

/// The placeholder for a value that is in `payloads`. It is stored as an empty blob, which a format 1 process refuses
/// to read and so cannot mistake for the value.
pub const ELSEWHERE: &str = "\0";

pub fn columns(depth: Depth) -> &'static str {
    static COLUMNS: LazyLock<[String; 2]> = LazyLock::new(|| {
        let [result, children, data] = ["result", "children", "data"].map(|part| {
            let apart = format!("SELECT body FROM payloads WHERE job = jobs.seq AND part = '{part}'");
            format!("CASE typeof({part}) WHEN 'blob' THEN coalesce(({apart}), {part}) ELSE {part} END")
        });
        [format!("{LEADING_COLUMNS}, {result}"), format!("{LEADING_COLUMNS}, {result}, {children}, {data}")]
    });
    &COLUMNS[usize::from(depth == Depth::Whole)]
}

fn is_large(text: &str) -> bool {
    text.len() > MOST_INLINE_BYTES
}

/// Replaces each large payload among a row's cells with [`ELSEWHERE`]. `payloads` holds the indexes of those cells.
pub fn leave_out(cells: &mut [Cell], payloads: [usize; 2]) {
    for nth in payloads {
        if matches!(&cells[nth], Cell::Text(Some(text)) if is_large(text)) {
            cells[nth] = Cell::Text(Some(ELSEWHERE.into()));
        }
    }
}

pub fn insert(db: &Connection, job: &Job) -> Result<()> {
    put(db, job, "data", Some(&job.data))?;
    put(db, job, "children", job.children.as_ref())
}

pub fn update(db: &Connection, write: &Write) -> Result<()> {
    let Write { before, after, .. } = write;
    let parts = [
        ("data", write.changes_data(), Some(&before.data), Some(&after.data)),
        ("result", write.changes_result(), before.result.as_ref(), after.result.as_ref()),
    ];
    for (part, _, old, new) in parts.into_iter().filter(|(_, is_changed, ..)| *is_changed) {
        // The old value's size says nothing, since it may have been read as an outline, or be larger when encrypted.
        if old.is_some() {
            db.prepare_cached("DELETE FROM payloads WHERE job = ?1 AND part = ?2")?
                .execute(params![after.seq, part])?;
        }
        put(db, after, part, new)?;
    }
    Ok(())
}

fn put(db: &Connection, job: &Job, part: &str, value: Option<&Json>) -> Result<()> {
    if let Some(body) = value.map(Json::as_str).filter(|body| is_large(body)) {
        db.prepare_cached("REPLACE INTO payloads VALUES (?1, ?2, ?3)")?.execute(params![job.seq, part, body])?;
    }
    Ok(())
}
