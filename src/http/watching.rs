//! One job's updates as server-sent events.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::Event as Frame;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;
use utoipa::ToSchema;

use super::hints::Hints;
use super::problem::{Answer, Problem};
use super::streams::{OneJob, last_event_id};
use super::{ApiState, Identified};
use crate::events::Update;
use crate::job::view::JobData;
use crate::job::{Job, Json, Seq, Target};
use crate::store::Depth;

/// A client that falls more than this many updates behind on a job loses the oldest updates. It never loses the
/// outcome, which is the last update.
const MOST_UPDATES_BEHIND: usize = 64;

#[derive(Serialize, ToSchema)]
struct JobUpdate<'a> {
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    update: Update,
    job: JobData<'a>,
}

/// The updates that a client has not read yet. A channel would allocate room for all of them in every idle stream.
#[derive(Default)]
struct Unread {
    updates: Mutex<VecDeque<(Update, Option<Arc<Job>>)>>,
    arrived: Notify,
}

impl Unread {
    fn push(&self, update: Update, job: Option<Arc<Job>>) {
        let mut updates = self.updates.lock();
        if updates.len() == MOST_UPDATES_BEHIND {
            updates.pop_front();
        }
        updates.push_back((update, job));
        self.arrived.notify_one();
    }

    async fn next(&self) -> (Update, Option<Arc<Job>>) {
        loop {
            if let Some(update) = self.updates.lock().pop_front() {
                return update;
            }
            self.arrived.notified().await;
        }
    }
}

/// What the JavaScript client has been told. It is each event's id, so that a stream which resumes repeats nothing.
#[derive(Default)]
struct Delivered {
    seq: Option<Seq>,
    /// The token of the run that the client takes to be under way.
    running: Option<i64>,
    progress: Option<i64>,
}

impl Delivered {
    fn parse(id: &str) -> Self {
        let mut numbers = id.split('.').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        Self { seq: next(), running: next(), progress: next() }
    }

    /// Returns the event's id, or `None` if the client has had this update.
    fn note(&mut self, update: Update, job: &Job) -> Option<String> {
        let progress = job.progress().map(|progress| progress.version);
        let is_new = match update {
            Update::Active => self.running.replace(job.token) != Some(job.token),
            Update::Progress => std::mem::replace(&mut self.progress, progress) != progress,
            Update::Waiting => self.running.take().is_some(),
            _ => true,
        };
        let text = |number: Option<i64>| number.map(|number| number.to_string()).unwrap_or_default();
        is_new.then(|| format!("{}.{}.{}", job.seq, text(self.running), text(self.progress)))
    }
}

fn outcome_id(job: &Job) -> Option<String> {
    Some(format!("ended-{}-{}", job.seq, job.finished_at?))
}

/// One job's updates, ending with its outcome. This works even when lifecycle events are off.
#[utoipa::path(
    get,
    path = "/v1/queues/{queue}/jobs/{id}/watch",
    extensions(("x-permission" = json!("payloads"))),
    params(OneJob),
    responses((status = OK, body = JobUpdate, content_type = "text/event-stream"), (status = NO_CONTENT, description = "Last-Event-ID is that of the outcome"), (status = NOT_FOUND, body = Problem))
)]
pub async fn watch_job(
    api: ApiState,
    caller: Identified,
    Path(job): Path<OneJob>,
    headers: HeaderMap,
) -> Answer<Response> {
    let (hints, last_id, permit) = (Hints::of(&headers), last_event_id(&headers), api.admit_watcher()?);
    let delivered = hints.is_javascript.then(|| last_id.map(Delivered::parse).unwrap_or_default());
    // A client that resumes follows the job that it was told of last.
    let seq = if last_id.is_some() { delivered.as_ref().and_then(|delivered| delivered.seq) } else { hints.seq };
    let (context, mut target) = (api.context_of(caller), job.target(Hints { seq, ..hints }));
    target.seq = context.admit_to_job(&target, None).await?.or(target.seq);
    let latest = api.engine.latest(&target).await?.filter(|job| target.seq.is_none_or(|seq| seq == job.seq));
    let unread = Arc::new(Unread::default());
    match &latest {
        // An observer in JavaScript stays subscribed to an unknown job, in case the job is added.
        None if !hints.is_javascript => return Err(target.not_found().into()),
        // An EventSource reconnects whenever a stream ends, unless it gets a 204. So a client that has already received
        // the outcome is given a 204.
        Some(job) if last_id.is_some() && outcome_id(job).as_deref() == last_id => {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        // The run that the client knows of may have ended while the client was away.
        Some(job)
            if delivered
                .as_ref()
                .and_then(|delivered| delivered.running)
                .is_some_and(|token| has_moved_on(job, token)) =>
        {
            unread.push(Update::Waiting, Some(job.clone()));
        }
        _ => {}
    }
    let (target, sender) = (Target { seq: latest.map(|job| job.seq).or(target.seq), ..target }, unread.clone());
    // A waiting job has no update to send, so this id tells the client which job it follows.
    let is_news = delivered.as_ref().is_some_and(|delivered| delivered.seq.is_none());
    let opening = target.seq.filter(|_| is_news).map(|seq| Frame::default().id(seq.to_string()));
    let observer = api.engine.observe(target, Box::new(move |update, job| sender.push(update, job.cloned())));
    let frames = stream::unfold(Some((unread, delivered, context.clone())), |open| async move {
        let (unread, mut delivered, context) = open?;
        loop {
            let (update, job) = unread.next().await;
            let Some(job) = job else {
                // Any other client's stream ends here, and its next request gets a 404.
                delivered.filter(|_| context.access.ticket.is_none())?;
                return Some((
                    Frame::default().id("-").data(r#"{"type":"notFound"}"#),
                    Some((unread, Some(Delivered::default()), context)),
                ));
            };
            let is_outcome = Update::outcome_of(&job) == Some(update);
            let id = match delivered.as_mut().map(|delivered| delivered.note(update, &job)) {
                Some(None) => continue,
                Some(id) => id,
                None => outcome_id(&job).filter(|_| is_outcome),
            };
            let shown = context.show(job, Depth::Whole);
            let frame = Frame::default().data(Json::string_of(&JobUpdate { update, job: shown.data() }));
            return Some((
                id.into_iter().fold(frame, Frame::id),
                (!is_outcome).then_some((unread, delivered, context)),
            ));
        }
    });
    Ok(api.respond(&context, (permit, api.engine.observing(observer)), stream::iter(opening).chain(frames)))
}

fn has_moved_on(job: &Job, token: i64) -> bool {
    !job.state.is_finished() && (job.token != token || !job.is_running())
}
