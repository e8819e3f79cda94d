//! What a reader is told, and the same as server-sent events.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::json;

use crate::job::output::{Cursor, Pack};
use crate::job::{Job, Progress};

pub enum Part {
    /// The chunks of a pack that come after the cursor.
    Chunks(Cursor, Arc<Pack>),
    Reset(Cursor),
    Active,
    Waiting,
    Progress(Progress),
    Outcome(Arc<Job>),
}

impl Part {
    /// These are for end users, so they hold no data, logs or error text. JSON has no line break, so each is one event.
    pub fn to_events(parts: &[Self]) -> String {
        let mut text = String::new();
        let mut event = |name: &str, id: Option<Cursor>, data: &dyn std::fmt::Display| {
            let _ = id.map(|id| writeln!(text, "id: {id}"));
            let _ = write!(text, "event: {name}\ndata: {data}\n\n");
        };
        for part in parts {
            match part {
                Self::Chunks(cursor, pack) => {
                    let mut cursor = *cursor;
                    for chunk in &pack.1[cursor.taken..] {
                        cursor.taken += 1;
                        event("chunk", Some(cursor), &chunk.as_str());
                    }
                }
                Self::Reset(cursor) => event("reset", Some(*cursor), &"{}"),
                Self::Active => event("active", None, &"{}"),
                Self::Waiting => event("waiting", None, &"{}"),
                Self::Progress(Progress { percent, message, .. }) => {
                    event("progress", None, &format_args!(r#"{{"progress":{percent},"message":{}}}"#, json!(message)));
                }
                Self::Outcome(job) => match (&job.result, Cursor::end_of(job)) {
                    (Some(result), id) => event("completed", id, &format_args!(r#"{{"result":{}}}"#, result.as_str())),
                    (None, id) if job.is_cancelled() => event("cancelled", id, &"{}"),
                    (None, id) => {
                        event("failed", id, &json!({ "code": job.details().failure.as_ref().map(|it| it.code) }))
                    }
                },
            }
        }
        text
    }
}
