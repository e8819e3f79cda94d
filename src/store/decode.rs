//! Decodes a row's columns into a job. An unreadable column is replaced with a default and the job is marked as
//! damaged, so that one bad row does not fail the query for the other jobs.

use std::fmt::Display;
use std::sync::Arc;

use crate::job::{Details, Holder, Job, JobOptions, Json, Position, Text, describe_damage};
use crate::store::Depth;
use crate::store::encryption::is_ciphertext;
use crate::store::placement::Lane;
use crate::{Error, Result};

/// The first columns that [`Decoder`] reads. The payload columns follow: `result`, and for a whole job also
/// `children` and `data`.
pub const LEADING_COLUMNS: &str = "seq, version, queue, id, name, lane, place, token, locked_by, lock_until, created_at, \
                                   started_at, finished_at, opts, details";

/// One row of a query's result.
pub trait Cells {
    fn int(&self, column: usize) -> Result<Option<i64>>;

    fn text(&self, column: usize) -> Result<Option<&str>>;

    fn some_int(&self, column: usize) -> Result<i64> {
        self.int(column)?.ok_or_else(|| Error::Store("it is null".into()))
    }

    fn some_text(&self, column: usize) -> Result<&str> {
        self.text(column)?.ok_or_else(|| Error::Store("it is null".into()))
    }
}

pub fn unreadable(cause: impl Display) -> Error {
    Error::Store(format!("unreadable value: {cause}"))
}

/// Ciphertext passes as it is, since decrypting it checks it.
pub fn stored_json(text: &str) -> serde_json::Result<Json> {
    if is_ciphertext(text) { Ok(Json::trusted(text)) } else { Json::checked(text) }
}

/// Describes the first unreadable column in a row, if there is any.
#[derive(Default)]
struct Damage(Option<Text>);

impl Damage {
    fn check<T>(&mut self, column: &str, read: Result<T, impl Display>) -> Option<T> {
        read.map_err(|cause| _ = self.0.get_or_insert_with(|| describe_damage(column, cause))).ok()
    }

    fn or_default<T: Default>(&mut self, column: &str, read: Result<T>) -> T {
        self.check(column, read).unwrap_or_default()
    }

    /// Checks that a payload is valid JSON. Payloads are spliced unparsed into the messages for JavaScript, so an
    /// invalid payload would also break the messages of the other jobs in the batch.
    fn json(&mut self, column: &str, read: Result<Option<&str>>) -> Option<Json> {
        let Some(text) = self.check(column, read) else { return Some(Json::null()) };
        text.map(|text| self.check(column, stored_json(text)).unwrap_or_default())
    }

    fn options(&mut self, read: Result<&str>) -> Result<Arc<JobOptions>> {
        self.check("opts", read.and_then(JobOptions::parse_stored)).map_or_else(|| JobOptions::parse("{}"), Ok)
    }

    fn details(&mut self, read: Result<Option<&str>>) -> Option<Arc<Details>> {
        let (details, fault) = Details::parse(self.or_default("details", read)?);
        self.check("details", fault.map_or(Ok(()), Err));
        Some(Arc::new(details))
    }
}

/// Decodes rows into jobs. Neighbouring rows mostly have the same queue, name and lease holder, so the decoder keeps
/// those strings from the last row and reuses their allocations.
#[derive(Default)]
pub struct Decoder {
    queue: Text,
    name: Text,
    worker: Text,
}

impl Decoder {
    pub fn job(&mut self, cells: &dyn Cells, depth: Depth) -> Result<Job> {
        let mut damage = Damage::default();
        let lane = cells.int(5).ok().flatten().and_then(|lane| Lane::ALL.get(lane as usize)).ok_or("it is unknown");
        let result = damage.json("result", cells.text(15));
        let (state, presence) = damage.check("lane", lane).unwrap_or(&Lane::Failed).meaning(result.is_some());
        let (children, data) = match depth {
            Depth::Whole => {
                (damage.json("children", cells.text(16)), damage.json("data", cells.some_text(17).map(Some)))
            }
            _ => (None, None),
        };
        let mut job = Job {
            seq: cells.some_int(0)?,
            version: cells.some_int(1)?,
            queue: reuse(&mut self.queue, damage.or_default("queue", cells.some_text(2))),
            id: damage.or_default("id", cells.some_text(3)).into(),
            name: reuse(&mut self.name, damage.or_default("name", cells.some_text(4))),
            position: Position(damage.or_default("place", cells.some_int(6)).saturating_abs()),
            token: damage.or_default("token", cells.some_int(7)),
            locked_by: damage
                .or_default("locked_by", cells.text(8))
                .map(|worker| Holder::from_stored(reuse(&mut self.worker, worker))),
            lock_until: damage.or_default("lock_until", cells.int(9)),
            created_at: damage.or_default("created_at", cells.some_int(10)),
            started_at: damage.or_default("started_at", cells.int(11)),
            finished_at: damage.or_default("finished_at", cells.int(12)),
            opts: damage.options(cells.some_text(13))?,
            details: damage.details(cells.text(14)),
            is_outline: depth != Depth::Whole,
            data: data.unwrap_or_default(),
            state,
            presence,
            result,
            children,
        };
        if damage.0.is_some() {
            Arc::make_mut(job.details.get_or_insert_default()).damage = damage.0;
        }
        Ok(job)
    }
}

/// Returns `text`, sharing the allocation of `last` if the two are equal.
fn reuse(last: &mut Text, text: &str) -> Text {
    if **last != *text {
        *last = text.into();
    }
    last.clone()
}
