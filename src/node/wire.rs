//! The format of the messages that Rust sends to JavaScript: JSON arrays with positional fields, into which payloads
//! are copied as text. One `JSON.parse` of a batch is several times faster than building the same values through
//! Node-API. `js/bridge/pump.ts` and `js/bridge/wire.ts` read the messages.

use std::borrow::Cow;

use serde::Serialize;

use crate::clock::Ms;
use crate::error::ForJavaScript;
use crate::job::view::Extras;
use crate::job::{Job, Seq, State};
use crate::store::Inserted;
use crate::{Error, Result};

pub type Out = Vec<u8>;

/// The size limit of one reply. A reply may be appended to a nearly full mailbox chunk, and the two together must still
/// fit in V8's maximum string length.
const MOST_REPLY_BYTES: usize = 448 << 20;

/// A number that JavaScript chooses to identify a pending call, or an open object such as a worker or an observer.
pub type Handle = i64;

/// A message is `[kind, handle, ...]`.
#[derive(Clone, Copy)]
pub enum Kind {
    Resolve = 0,
    Reject = 1,
    Run = 2,
    Notice = 3,
    /// One job of the batch that the next `Run` message starts. Each job has its own message, so that no message
    /// exceeds V8's maximum string length.
    Member = 4,
}

pub fn put(out: &mut Out, value: &(impl Serialize + ?Sized)) {
    let start = out.len();
    if serde_json::to_writer(&mut *out, value).is_err() {
        // Only a payload that was damaged in the store can fail to serialise. It is written as null, so that the other
        // messages in the chunk can still be parsed.
        out.truncate(start);
        out.extend(b"null");
    }
}

pub fn message(out: &mut Out, kind: Kind, handle: Handle, rest: impl FnOnce(&mut Out)) {
    out.extend([b'[', b'0' + kind as u8, b',']);
    put(out, &handle);
    out.push(b',');
    rest(out);
    out.push(b']');
}

pub fn resolution(out: &mut Out, ticket: Handle, value: impl FnOnce(&mut Out)) {
    let start = out.len();
    message(out, Kind::Resolve, ticket, value);
    if out.len() - start > MOST_REPLY_BYTES {
        out.truncate(start);
        rejection(out, ticket, &Error::Range("The answer is too large for one call; ask for less".into()));
    }
}

pub fn rejection(out: &mut Out, ticket: Handle, error: &Error) {
    message(out, Kind::Reject, ticket, |out| put(out, &ForJavaScript::of(error)));
}

/// Writes an event for the object with this handle, as `[Notice, handle, name, value]`.
pub fn notice(out: &mut Out, handle: Handle, name: &(impl Serialize + ?Sized), value: impl FnOnce(&mut Out)) {
    message(out, Kind::Notice, handle, |out| {
        put(out, name);
        out.push(b',');
        value(out);
    });
}

pub fn list<T>(out: &mut Out, items: impl IntoIterator<Item = T>, mut each: impl FnMut(&mut Out, T)) {
    out.push(b'[');
    for (nth, item) in items.into_iter().enumerate() {
        if nth > 0 {
            out.push(b',');
        }
        each(out, item);
    }
    out.push(b']');
}

pub fn row(out: &mut Out, job: &Job) {
    row_with(out, job, true);
}

pub fn row_with(out: &mut Out, job: &Job, has_data: bool) {
    row_of(out, job, (!job.is_plain()).then(|| Extras::of(job)), has_data);
}

/// Writes a job without its journal. A trailing `true` tells JavaScript to fetch the journal if the handler reads it.
pub fn row_without_journal(out: &mut Out, job: &Job) {
    row_of(out, job, Some(Extras::without_journal(job)), true);
    out.pop();
    out.extend(b",true]");
}

fn row_of(out: &mut Out, job: &Job, extras: Option<Extras>, has_data: bool) {
    let times = (job.created_at, job.processed_at(), job.finished_at, job.lock_until);
    put(
        out,
        &(
            job.seq,
            job.token,
            &job.id,
            &job.name,
            &job.queue,
            job.state,
            times.0,
            times.1,
            times.2,
            times.3,
            job.holder_text(),
            extras,
        ),
    );
    out.pop();
    let result = job.result.as_ref().map_or("null", |result| result.as_str());
    for json in [result, job.opts.text.as_str()].into_iter().chain(has_data.then(|| job.data.as_str())) {
        out.push(b',');
        out.extend(json.as_bytes());
    }
    out.push(b']');
}

/// Writes the short form of a plain job that has just been claimed. Its times are offsets from `epoch`, because small
/// numbers parse faster.
pub fn slim_row(out: &mut Out, job: &Job, epoch: Ms) {
    out.push(b'[');
    let started_at = job.started_at.unwrap_or_default();
    for number in [job.seq, job.token, job.created_at - epoch, started_at - epoch] {
        put(out, &number);
        out.push(b',');
    }
    put(out, &job.id);
    out.push(b',');
    out.extend_from_slice(job.data.as_str().as_bytes());
    out.push(b']');
}

/// Writes the job's result if it has one, or else the reason for its failure, or else null.
pub fn outcome(out: &mut Out, job: Option<&Job>) {
    match job.and_then(|job| job.result.as_ref()) {
        Some(result) => out.extend_from_slice(result.as_str().as_bytes()),
        None => put(out, &job.and_then(|job| job.details().failure.as_ref()).map(|failure| &failure.reason)),
    }
}

fn is_just_added(Inserted { job, is_new }: &Inserted) -> bool {
    *is_new && job.state == State::Waiting && job.is_plain()
}

/// The reply to an add that completed synchronously. For a new plain job this is its id, `seq` and `createdAt`, so
/// JavaScript has no JSON to parse. For any other job it is the JSON from [`added`] and two zeros.
pub fn added_at_once(row: &Inserted) -> Result<(Cow<'_, str>, Seq, Ms)> {
    if is_just_added(row) {
        return Ok((Cow::Borrowed(&row.job.id), row.job.seq, row.job.created_at));
    }
    let mut out = Out::new();
    added(&mut out, row);
    Ok((into_string(out)?.into(), 0, 0))
}

/// Writes the reply to a bulk add, as a list of [`added`] entries. New plain jobs with consecutive seqs and the same
/// creation time share one entry, `[seq, ids, createdAt]`, because large numbers parse slowly.
pub fn all_added(out: &mut Out, rows: &[Inserted]) {
    let is_next = |a: &Inserted, b: &Inserted| {
        is_just_added(a) && is_just_added(b) && (a.job.seq + 1, a.job.created_at) == (b.job.seq, b.job.created_at)
    };
    list(out, rows.chunk_by(is_next), |out, rows| match rows {
        [only] => added(out, only),
        _ => put(out, &(rows[0].job.seq, Vec::from_iter(rows.iter().map(|row| &row.job.id)), rows[0].job.created_at)),
    });
}

/// Writes `[seq, id, createdAt]` for a new plain job, because JavaScript already knows its other fields. For any other
/// job it writes `[isNew, row]`.
pub fn added(out: &mut Out, row @ Inserted { job, is_new }: &Inserted) {
    if is_just_added(row) {
        return put(out, &(job.seq, &job.id, job.created_at));
    }
    out.extend(if *is_new { &b"[true,"[..] } else { b"[false," });
    row_with(out, job, !is_new);
    out.push(b']');
}

pub fn into_string(out: Out) -> Result<String> {
    String::from_utf8(out).map_err(|error| Error::Internal(error.to_string()))
}
