//! The readers of a job's output that JavaScript has open.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::RUNTIME;
use super::admin::OpenBody;
use super::reply::{Reply, reply, reply_with};
use super::wire::{self, Out, put};
use crate::engine::output::{Part, Reader};
use crate::events::Update;
use crate::http::{event_stream, output_events};
use crate::{Error, Result};

#[derive(Clone)]
pub enum OpenReader {
    Parts(Arc<tokio::sync::Mutex<Reader>>, CancellationToken),
    /// A reader for `toResponse`, which yields the output as the text of server-sent events.
    Events(OpenBody),
}

impl OpenReader {
    pub fn new(reader: Reader, is_for_browser: bool) -> Self {
        if !is_for_browser {
            return Self::Parts(Arc::new(reader.into()), CancellationToken::new());
        }
        // The stream creates its keep-alive timer at once, and a timer can be created only inside the Tokio runtime.
        let _runtime = RUNTIME.enter();
        Self::Events(OpenBody::new(event_stream(output_events(reader, crate::http::FailureText::None)).into_body()))
    }

    pub fn close(&self) {
        let (Self::Parts(_, closed) | Self::Events(OpenBody { closed, .. })) = self;
        closed.cancel();
    }

    /// Replies with null at the end, and once the reader is closed.
    pub async fn next(self) -> Result<Reply> {
        let (reader, closed) = match self {
            Self::Parts(reader, closed) => (reader, closed),
            Self::Events(body) => return body.next().await.map(reply),
        };
        let reading = closed.run_until_cancelled_owned(async move { reader.lock().await.next().await });
        let parts = RUNTIME.spawn(reading).await.map_err(|error| Error::Internal(error.to_string()))?;
        Ok(match parts.transpose()?.flatten() {
            None => reply(()),
            Some(parts) => reply_with(parts, |out, parts| wire::list(out, parts, write_part)),
        })
    }
}

/// Writes one part in the form that `js/api/job-output.ts` reads.
fn write_part(out: &mut Out, part: &Part) {
    match part {
        Part::Chunks(cursor, pack) => {
            put(out, &("chunks", cursor.prefix(), cursor.taken));
            out.pop();
            out.push(b',');
            wire::list(out, &pack.1[cursor.taken..], |out, chunk| out.extend(chunk.as_str().as_bytes()));
            out.push(b']');
        }
        Part::Reset(cursor) => put(out, &("reset", cursor.to_string())),
        Part::Outcome(job) => put(out, &(Update::outcome_of(job), job.details().failure.as_ref().map(|it| &it.reason))),
        Part::Active | Part::Waiting | Part::Progress(_) => put(out, &["state"]),
    }
}
