//! The routes that answer with server-sent events.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::Event as Frame;
use axum::response::{IntoResponse, Response};
use axum_extra::extract::Query;
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use utoipa::IntoParams;

use super::hints::Hints;
use super::output::{FailureText, event_stream, output_events};
use super::problem::{Answer, Problem};
use super::{Api, ApiState, Identified};
use crate::api::{Context, LoggedEvent, LoggedEvents, Permission};
use crate::clock::Ms;
use crate::engine::LogStart;
use crate::events::{Event, Filter};
use crate::input::{List, Name, check_name};
use crate::job::{EventType, Json, Target, Text};

const LOG_WAIT: Ms = 3_600_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct OneJob {
    queue: String,
    id: String,
}

impl OneJob {
    pub(super) fn target(self, hints: Hints) -> Target {
        Target { queue: self.queue.into(), id: self.id.into(), seq: hints.seq }
    }
}

impl Api {
    pub(super) fn admit_watcher(&self) -> Answer<OwnedSemaphorePermit> {
        self.watchers.clone().try_acquire_owned().map_err(|_| {
            let message =
                format!("This server already has its limit of {} watchers (api.max_streams)", self.max_streams);
            Problem::new(StatusCode::TOO_MANY_REQUESTS, "too_many_watchers", message)
        })
    }

    /// Responds with an event stream. `held` is dropped when the stream ends, which frees the client's watcher permit
    /// and any observer. A ticket's stream ends when the ticket expires.
    pub(super) fn respond(
        &self,
        context: &Context,
        held: impl Send + 'static,
        frames: impl Stream<Item = Frame> + Send + 'static,
    ) -> Response {
        let frames = stream::iter([Frame::default().comment("subscribed")]).chain(frames);
        let frames = frames.inspect(move |_| _ = &held);
        let frames = frames.take_until(self.closing.clone().cancelled_owned());
        let Some(ticket) = &context.access.ticket else { return event_stream(frames) };
        let (engine, left) = (self.engine.clone(), ticket.expires_at - self.engine.now());
        event_stream(frames.take_until(Box::pin(async move { engine.clock().sleep(left).await })))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filters {
    /// May be given several times. If it is left out, there is no such filter.
    #[serde(default)]
    queue: Vec<String>,
    /// May be given several times. If it is left out, there is no such filter.
    #[serde(default, rename = "type")]
    #[param(value_type = Option<Vec<EventType>>)]
    event_type: Vec<String>,
}

/// WatchEvents: every transition from now on. A `dropped` event carries the number lost so far.
#[utoipa::path(
    get,
    path = "/v1/events",
    extensions(("x-permission" = json!("read"))),
    params(Filters),
    responses(
        (status = OK, body = Event, content_type = "text/event-stream"),
        (status = SERVICE_UNAVAILABLE, body = Problem, description = "Events are off"),
    )
)]
pub async fn watch_events(api: ApiState, caller: Identified, Query(mut filters): Query<Filters>) -> Answer<Response> {
    let context = api.context_of(caller);
    context.access.require(Permission::Read)?;
    filters.queue.iter().try_for_each(|queue| context.access.require_queue(queue))?;
    match context.access.queues().filter(|_| filters.queue.is_empty()) {
        // An empty filter would match every queue.
        Some([]) => context.access.require_all_queues()?,
        Some(own) => filters.queue.extend(own.iter().map(ToString::to_string)),
        None => {}
    }
    let queues =
        filters.queue.iter().map(|queue| check_name("queue name", queue).map(|()| Name(queue.as_str().into())));
    let event_types = filters.event_type.iter().map(|name| name.parse::<EventType>());
    let filter = Filter {
        queues: List(queues.collect::<Result<_, _>>()?),
        event_types: List(event_types.collect::<Result<_, _>>()?),
    };
    let (watch, permit) = (api.engine.watch_events(filter)?, api.admit_watcher()?);
    let batches = stream::unfold((watch, context.clone(), 0), |(watch, context, told)| async move {
        let (events, dropped) = (watch.next().await?, watch.dropped());
        let events = Vec::from_iter(events.into_iter().map(|event| context.show_event(Event::clone(&event))));
        let notice =
            (dropped > told).then(|| Frame::default().event("dropped").data(format!("{{\"dropped\":{dropped}}}")));
        let frames = events.into_iter().map(|event| Frame::default().data(Json::string_of(&event)));
        Some((stream::iter(frames.chain(notice)), (watch, context, dropped)))
    });
    Ok(api.respond(&context, permit, batches.flatten()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogPlace {
    /// A cursor, or `oldest`. `Last-Event-ID` wins over it. With neither, the stream starts now.
    after: Option<String>,
}

/// A queue's event log. Each event's id is its cursor, and so is the id of the `start` event that opens the stream.
#[utoipa::path(
    get,
    path = "/v1/queues/{queue}/events",
    extensions(("x-permission" = json!("read"))),
    params(("queue" = String, Path), LogPlace),
    responses(
        (status = OK, body = LoggedEvent, content_type = "text/event-stream"),
        (status = CONFLICT, body = Problem, description = "The queue has no event log"),
        (status = GONE, body = Problem, description = "The cursor has been trimmed away"),
    )
)]
pub async fn follow_event_log(
    api: ApiState,
    caller: Identified,
    Path(queue): Path<String>,
    Query(place): Query<LogPlace>,
    headers: HeaderMap,
) -> Answer<Response> {
    let context = api.context_of(caller);
    context.access.require(Permission::Read).and(context.access.require_queue(&queue))?;
    let start = LogStart::parse(last_event_id(&headers).or(place.after.as_deref()))?;
    let (permit, queue, engine) = (api.admit_watcher()?, Text::from(queue), api.engine.clone());
    let first = engine.read_events(&queue, start, 0, &api.closing).await?;
    // Without this id, a client that lost the connection before its first event would start over at a later "now".
    let opening =
        first.events.is_empty().then(|| Frame::default().id(first.cursor.to_string()).event("start").data("{}"));
    // An error ends the stream. The client then reconnects, and gets the error as the response to that request. Each
    // read is a task of its own, because a reader that was left in mid-poll would hold up the queue's other readers.
    let later = stream::unfold(first.cursor, move |cursor| {
        let (engine, queue) = (engine.clone(), queue.clone());
        let reading = tokio::spawn(async move {
            engine.read_events(&queue, LogStart::After(cursor), LOG_WAIT, &CancellationToken::new()).await
        });
        let reading = AbortOnDropHandle::new(reading);
        async move {
            let page = reading.await.ok()?.ok()?;
            let cursor = page.cursor;
            Some((page, cursor))
        }
    });
    let reader = context.clone();
    let events =
        stream::iter([first]).chain(later).flat_map(move |page| stream::iter(LoggedEvents::of(page, &reader).events));
    let frames = events.map(|event| Frame::default().id(&event.cursor).data(Json::string_of(&event)));
    Ok(api.respond(&context, permit, stream::iter(opening).chain(frames)))
}

pub(super) fn last_event_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?")).filter(|id| !id.is_empty())
}

/// A job's output, state and outcome, from the start or after `Last-Event-ID`.
#[utoipa::path(
    get,
    path = "/v1/queues/{queue}/jobs/{id}/output",
    extensions(("x-permission" = json!("payloads"))),
    params(OneJob),
    responses(
        (status = OK, body = String, content_type = "text/event-stream"),
        (status = NO_CONTENT, description = "Last-Event-ID is that of the outcome"),
        (status = NOT_FOUND, body = Problem),
    )
)]
pub async fn read_output(
    api: ApiState,
    caller: Identified,
    Path(job): Path<OneJob>,
    headers: HeaderMap,
) -> Answer<Response> {
    let (after, hints) = (last_event_id(&headers), Hints::of(&headers));
    let (context, mut target) = (api.context_of(caller), job.target(hints));
    target.seq = context.admit_to_job(&target, None).await?.or(target.seq);
    let (permit, reader) = (api.admit_watcher()?, api.engine.read_output(target, after).await?);
    if reader.has_had_all && hints.is_javascript {
        return Ok(api.respond(&context, permit, stream::iter([Frame::default().event("completed").data("{}")])));
    } else if reader.has_had_all {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(api.respond(&context, permit, output_events(reader, FailureText::for_caller(hints, &context))))
}
