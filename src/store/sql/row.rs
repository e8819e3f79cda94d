//! A job as columns, and back.

use std::borrow::Cow;
use std::sync::Arc;

use crate::job::{Details, Job, JobOptions, Json, Position, Text};
use crate::store::placement::{Lane, Placement};
use crate::store::{Depth, Write};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
}

fn int(value: i64) -> Cell<'static> {
    Cell::Int(Some(value))
}

fn text(value: &str) -> Cell<'_> {
    Cell::Text(Some(value.into()))
}

fn maybe(value: Option<&Text>) -> Cell<'_> {
    Cell::Text(value.map(|value| Cow::Borrowed(&**value)))
}

fn details(job: &Job) -> Cell<'static> {
    Cell::Text(job.details.as_deref().map(|details| Json::string_of(details).into()))
}

/// A row's position, from its `place`.
/// Not `abs`: SQLite keeps an undo journal for a write of many rows if it calls any function.
pub const POSITION: &str = "(CASE WHEN place < 0 THEN -place ELSE place END)";

pub const NEW_COLUMNS: [&str; 15] = [
    "queue",
    "id",
    "name",
    "lane",
    "tier",
    "place",
    "due_at",
    "created_at",
    "group_id",
    "dedup_key",
    "parent_key",
    "opts",
    "details",
    "children",
    "data",
];

/// In the order of [`NEW_COLUMNS`].
pub fn new_cells(job: &Job) -> [Cell<'_>; 15] {
    let at = Placement::of(job);
    [
        text(&job.queue),
        text(&job.id),
        text(&job.name),
        int(at.lane as i64),
        int(at.tier),
        int(at.place),
        Cell::Int(job.due_at()),
        int(job.created_at),
        maybe(job.group()),
        maybe(job.held_key()),
        Cell::Int(job.parent().map(|parent| parent.key)),
        text(job.opts.text.as_str()),
        details(job),
        maybe(job.children.as_ref().map(Json::text)),
        text(job.data.as_str()),
    ]
}

/// The parameters of both stores' `UPDATE`. `opts` and `data` are null when they stay as they are.
pub fn changed_cells(write: &Write) -> [Cell<'_>; 17] {
    let (job, at) = (&write.after, Placement::of(&write.after));
    [
        int(job.seq),
        int(write.before.version),
        int(job.version),
        int(at.lane as i64),
        // Without a tier, a removed row is left out of the ordered index.
        Cell::Int(job.is_visible().then_some(at.tier)),
        int(at.place),
        int(job.token),
        maybe(job.locked_by.as_ref()),
        Cell::Int(job.lock_until),
        Cell::Int(job.due_at()),
        Cell::Int(job.started_at),
        Cell::Int(job.finished_at),
        maybe(job.held_key()),
        details(job),
        maybe(job.result.as_ref().map(Json::text)),
        maybe(Some(job.opts.text.text()).filter(|_| !Arc::ptr_eq(&job.opts, &write.before.opts))),
        maybe(Some(job.data.text()).filter(|_| write.changes_data())),
    ]
}

/// What [`Decoder`] reads.
pub fn columns(depth: Depth) -> &'static str {
    macro_rules! outline {
        () => {
            "seq, version, queue, id, name, lane, place, token, locked_by, lock_until, created_at, started_at, \
             finished_at, opts, details, result"
        };
    }
    match depth {
        Depth::Whole => concat!(outline!(), ", children, data"),
        Depth::Outline => outline!(),
    }
}

/// One row of a result.
pub trait Cells {
    fn int(&self, column: usize) -> Result<Option<i64>>;

    fn text(&self, column: usize) -> Result<Option<&str>>;

    fn some_int(&self, column: usize) -> Result<i64> {
        self.int(column)?.ok_or_else(|| damaged(format_args!("column {column} is null")))
    }

    fn some_text(&self, column: usize) -> Result<&str> {
        self.text(column)?.ok_or_else(|| damaged(format_args!("column {column} is null")))
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Store(format!("A stored row is damaged: {cause}"))
}

/// Remembers the last row, since its neighbours mostly repeat its queue, name and worker.
#[derive(Default)]
pub struct Decoder {
    queue: Text,
    name: Text,
    worker: Text,
}

impl Decoder {
    pub fn job(&mut self, cells: &dyn Cells, depth: Depth) -> Result<Job> {
        let lane = Lane::ALL.get(cells.some_int(5)? as usize).ok_or_else(|| damaged("unknown lane"))?;
        let result = cells.text(15)?.map(Json::trusted);
        let (state, presence) = lane.meaning(result.is_some());
        let (children, data) = match depth {
            Depth::Whole => (cells.text(16)?.map(Json::trusted), Json::trusted(cells.some_text(17)?)),
            Depth::Outline => (None, Json::null()),
        };
        Ok(Job {
            seq: cells.some_int(0)?,
            version: cells.some_int(1)?,
            queue: reuse(&mut self.queue, cells.some_text(2)?),
            id: cells.some_text(3)?.into(),
            name: reuse(&mut self.name, cells.some_text(4)?),
            position: Position(cells.some_int(6)?.saturating_abs()),
            token: cells.some_int(7)?,
            locked_by: cells.text(8)?.map(|worker| reuse(&mut self.worker, worker)),
            lock_until: cells.int(9)?,
            created_at: cells.some_int(10)?,
            started_at: cells.int(11)?,
            finished_at: cells.int(12)?,
            opts: JobOptions::parse_shared(cells.some_text(13)?).map_err(damaged)?,
            details: cells.text(14)?.map(serde_json::from_str::<Details>).transpose().map_err(damaged)?.map(Arc::new),
            is_outline: depth == Depth::Outline,
            state,
            presence,
            result,
            children,
            data,
        })
    }
}

/// `text`, sharing the allocation of `last` when they are equal.
fn reuse(last: &mut Text, text: &str) -> Text {
    if **last != *text {
        *last = text.into();
    }
    last.clone()
}
