//! Routes about queues and their schedules.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::problem::{Answer, Problem};
use super::{ApiState, NoQuery};
use crate::engine::QueueInfo;
use crate::job::schedule::ScheduleData;
use crate::job::view::JobData;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct InQueue {
    pub queue: String,
}

#[derive(Serialize, ToSchema)]
pub struct Queues {
    queues: Vec<QueueInfo>,
}

/// All queues, with their counts.
#[utoipa::path(get, path = "/v1/queues", responses((status = OK, body = Queues)))]
pub async fn list_queues(api: ApiState) -> Answer<Json<Queues>> {
    Ok(Json(Queues { queues: api.engine.queue_infos().await? }))
}

/// One queue. A queue that was never used is empty.
#[utoipa::path(get, path = "/v1/queues/{queue}", params(InQueue), responses((status = OK, body = QueueInfo)))]
pub async fn get_queue(api: ApiState, Path(at): Path<InQueue>) -> Answer<Json<QueueInfo>> {
    Ok(Json(api.engine.queue_info(at.queue.into()).await?))
}

#[derive(Serialize, ToSchema)]
pub struct Schedules {
    schedules: Vec<ScheduleData>,
}

/// The queue's schedules.
#[utoipa::path(get, path = "/v1/queues/{queue}/schedules", params(InQueue), responses((status = OK, body = Schedules)))]
pub async fn list_schedules(api: ApiState, Path(at): Path<InQueue>) -> Answer<Json<Schedules>> {
    Ok(Json(Schedules { schedules: api.engine.schedules(at.queue.into()).await? }))
}

/// Removes a schedule and its pending run.
#[utoipa::path(
    delete,
    path = "/v1/queues/{queue}/schedules/{key}",
    params(InQueue, ("key" = String, Path)),
    responses((status = NO_CONTENT), (status = NOT_FOUND, body = Problem))
)]
pub async fn remove_schedule(
    api: ApiState,
    _: NoQuery,
    Path((queue, key)): Path<(String, String)>,
) -> Answer<StatusCode> {
    match api.engine.remove_schedule(queue.as_str().into(), key.as_str().into()).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(no_schedule(&queue, &key)),
    }
}

fn no_schedule(queue: &str, key: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "not_found", format!("Schedule {key:?} not found in queue {queue:?}"))
}

/// Adds a job as the schedule would, now. Its ticks stay as they are.
#[utoipa::path(
    post,
    path = "/v1/queues/{queue}/schedules/{key}/run",
    params(InQueue, ("key" = String, Path)),
    responses((status = CREATED, body = JobData), (status = NOT_FOUND, body = Problem))
)]
pub async fn run_schedule(api: ApiState, _: NoQuery, Path((queue, key)): Path<(String, String)>) -> Answer<Response> {
    let added = api.engine.run_schedule(queue.as_str().into(), key.as_str().into()).await?;
    let added = added.ok_or_else(|| no_schedule(&queue, &key))?;
    Ok((StatusCode::CREATED, Json(JobData::of(&added.rows[0].job))).into_response())
}
