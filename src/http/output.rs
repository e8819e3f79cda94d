//! A job's output as server-sent events, for the output route and for `toResponse`.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::hints::Hints;
use crate::api::Context;
use crate::engine::output::{Part, Reader};
use crate::job::Progress;
use crate::job::output::Cursor;
use crate::job::view::HIDDEN_ERROR;

/// What a `failed` event says of the error. Only `@conveyor/core/client` gets a text, for the error that it throws.
#[derive(Clone, Copy)]
pub enum FailureText {
    None,
    Hidden,
    Shown,
}

impl FailureText {
    pub(super) fn for_caller(hints: Hints, context: &Context) -> Self {
        match (hints.is_javascript, context.sees_content()) {
            (false, _) => Self::None,
            (true, false) => Self::Hidden,
            (true, true) => Self::Shown,
        }
    }
}

/// Sends a comment every 15 s while nothing else is sent, so that proxies keep the connection open.
pub fn event_stream(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}

/// A read error ends the stream without an event. The client then reconnects, and gets the error as the response to
/// that request.
pub fn output_events(reader: Reader, failure_text: FailureText) -> impl Stream<Item = Event> + Send {
    // Each read is a task of its own. A job's readers share their reads, so one that was left half done because its
    // client is slow would hold up all the others.
    let pages = stream::unfold(reader, |mut reader| async {
        let reading = tokio::spawn(async { Some((reader.next().await.ok()??, reader)) });
        AbortOnDropHandle::new(reading).await.ok()?
    });
    pages.flat_map(move |parts| {
        stream::iter(Vec::from_iter(parts.iter().flat_map(|part| events_of(part, failure_text))))
    })
}

/// End users see these events, so they hold none of the job's data, logs or error text, unless `failure_text` says so.
fn events_of(part: &Part, failure_text: FailureText) -> Vec<Event> {
    let event = |name: &str, cursor: Option<Cursor>, data: &str| {
        cursor.iter().fold(Event::default(), |event, cursor| event.id(cursor.to_string())).event(name).data(data)
    };
    vec![match part {
        Part::Chunks(cursor, pack) => {
            let after = |nth: usize| Cursor::after_taking(*cursor, nth + 1);
            let unread = pack.1.iter().enumerate().skip(cursor.taken);
            return unread.map(|(nth, chunk)| event("chunk", Some(after(nth)), chunk.as_str())).collect();
        }
        Part::Reset(cursor) => event("reset", Some(*cursor), "{}"),
        Part::Active => event("active", None, "{}"),
        Part::Waiting => event("waiting", None, "{}"),
        Part::Progress(progress @ Progress { percent, message, .. }) => {
            let details =
                progress.details_as_json().map(|it| format!(r#","details":{}"#, it.as_str())).unwrap_or_default();
            event("progress", None, &format!(r#"{{"progress":{percent},"message":{}{details}}}"#, json!(message)))
        }
        Part::Outcome(job) => match (&job.result, Cursor::end_of(job)) {
            (Some(result), end) => event("completed", end, &format!(r#"{{"result":{}}}"#, result.as_str())),
            (None, end) if job.is_cancelled() => event("cancelled", end, "{}"),
            (None, end) => {
                let failure = job.details().failure.as_ref();
                let mut data = json!({ "code": failure.map(|failure| failure.code) });
                match failure_text {
                    FailureText::None => {}
                    FailureText::Hidden => data["reason"] = HIDDEN_ERROR.into(),
                    FailureText::Shown => data["reason"] = json!(failure.map(|failure| &failure.reason)),
                }
                event("failed", end, &data.to_string())
            }
        },
    }]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_stream_sends_a_comment_every_15_seconds() {
        let (began, mut body) =
            (tokio::time::Instant::now(), event_stream(stream::pending()).into_body().into_data_stream());
        for nth in 1..=3 {
            assert_eq!(body.next().await.unwrap().unwrap(), ":\n\n");
            assert_eq!(began.elapsed(), Duration::from_secs(15 * nth));
        }
    }
}
